"""Whose cases an outbreak counts, and where its line is drawn."""

import pytest

import stochcomp as sc

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
STRAINS = sc.Model(
    {"S": 2000, "I1": 20, "E2": 3, "I2": 0, "R": 0},
    {},
    {
        "first": "S -> I1 @ 0.15 * S * I1 / N",
        "second": "S -> E2 @ 0.3 * S * I2 / N",
        "onset": "E2 -> I2 @ E2",
        "end1": "I1 -> R @ 0.1 * I1",
        "end2": "I2 -> R @ 0.1 * I2",
    },
)


@pytest.mark.parametrize(("solver", "n_runs"), [("gillespie", 20), ("ode", 1)])
def test_the_final_size_is_that_of_the_selected_strain(solver, n_runs):
    runs = sc.ensemble(STRAINS, 200, n_runs, solver=solver, seed=1)
    first, second = (
        runs.flows.sel(transition=name).sum("time").values + initial
        for name, initial in (("first", 20), ("second", 3))
    )
    for states, cases in (
        ("I1", first),
        (["I2", "R"], second),
        (["I1", "I2"], first + second),
        ("R", first + second),
    ):
        assert sc.outbreaks(runs.sel(state=states)).final_size.values == pytest.approx(cases)


@pytest.mark.parametrize(("beta", "is_major"), [(0.3, True), (0.05, False)])
def test_a_curve_in_fractions_can_be_major(beta, is_major):
    transitions = [f"S -> I @ {beta} * S * I", "I -> R @ 0.1 * I"]
    model = sc.Model({"S": 0.999, "I": 0.001, "R": 0}, {}, transitions)
    assert sc.outbreaks(sc.simulate(model, 300, solver="ode")).major == is_major

"""Guards beside exact dwell times, against stages, closed forms and large runs of individuals."""

import numpy as np
import pytest
from sampling_error import assert_mean

import stochcomp as sc

EXACT, Do, AGES = sc.solvers.ode(dwells="exact"), sc.Intervention, {"age": ["young", "old"]}


def hospital(stay, scale=1, **more):
    transitions = {
        "infection": "S -> I @ 0.3 * S * I / N",
        "recovery": "I -> R @ 0.1 * I",
        "admission": "I -> H @ 0.05 * I * (H < beds)",
        "discharge": f"H -> R after {stay}",
    }
    states = {"S": 9900 * scale, "I": 100 * scale, "H": 0, "R": 0}
    return sc.Model(states, {"beds": 50 * scale}, transitions).extend(**more)


def campaign(latent, scale=1):
    transitions = {
        "infection": "S -> E @ 0.3 * S * sum(I[j] for j in age) / sum(N[j] for j in age)",
        "onset": f"E -> I after {latent}",
        "recovery": "I -> R @ 0.2 * I",
        "dose": 'S -> V @ doses * (S > 0) * (is_old or S["old"] == 0)',
        "waning": f"V -> S after {latent.replace('mean=4', 'mean=30')}",
    }
    states = {"S": [6000 * scale, 300 * scale], "E": 0, "I": 20 * scale, "R": 0, "V": 0}
    return sc.Model(states, {"is_old": [0, 1], "doses": 40 * scale}, transitions, dims=AGES)


GAMMA = "Gamma(mean=8, shape=3)"
WHOLE_SHAPES = {
    "beds": hospital(GAMMA),
    "beds, with an exponential stay and deaths": hospital(
        "Exponential(mean=8)", transitions={"death": "H -> @ 0.03 * H"}
    ),
    "those turned away": hospital(
        GAMMA, params={"full": "H >= beds"}, transitions={"loss": "I -> @ 0.02 * I * full"}
    ),
    "beds that change": hospital(
        GAMMA,
        params={"beds": sc.steps({0: 50, 20: 90, 41.3: 30})},
        interventions={"clear": Do(at=30, move="H -> R", share=0.5)},
    ),
    "beds for two ages": hospital(
        GAMMA,
        dims=AGES,
        states={"I": [100, 20]},
        transitions={"admission": "I -> H @ 0.05 * I * (sum(H[j] for j in age) < beds)"},
    ),
    "doses by priority": campaign("Gamma(mean=4, shape=2)"),
    "an empty total": campaign("Gamma(mean=4, shape=2)").extend(
        transitions={"dose": "S -> V @ 300 * S / sum(S[j] for j in age)"}
    ),
    "a stay that is drained": sc.Model(
        {"E": 200, "I": 30, "R": 0, "T": 0},
        {},
        [f"E -> I after {GAMMA}", "I -> R after Exponential(mean=5)", "I -> T @ 12 * (I > 0)"],
    ),
    "a threshold on the infected": sc.models.seir(S=9900, I=100)
    .replace(beta="0.4 if I < 1500 else 0.05")
    .extend(transitions={"onset": "E -> I after Gamma(mean=4, shape=3)"}),
}


@pytest.mark.parametrize("model", WHOLE_SHAPES.values(), ids=WHOLE_SHAPES)
def test_whole_shapes_agree_with_stages(model):
    exact, stages = (sc.simulate(model, 80, solver=solver) for solver in (EXACT, "ode"))
    for name in ("counts", "flows"):
        scale = stages[name].max(stages[name].dims[::2])
        assert (abs(exact[name] - stages[name]) <= 2e-5 * scale).all()
    assert exact.attrs["notes"] == ""


@pytest.mark.parametrize("stay", ["LogNormal(mean=8, sd=4)", "Fixed(8)"])
def test_a_full_ward_is_exactly_full(stay):
    model = hospital(stay, params={"full": "H >= beds"})
    run = sc.simulate(model, 150, record=["counts", "flows", "full"])
    patients = run.counts.sel(state="H")
    assert patients.max() == 50 and patients[-1] < 1
    assert (patients.sel(time=slice(25, 45)) > (49.999 if "Log" in stay else 0)).all()
    np.testing.assert_allclose(run.counts.sum("state"), 10_000, rtol=1e-6)
    assert run.full[0] == 0 and run.full.max() > 0.5
    filled = sc.simulate(model, 150, until="H >= beds").stop_time
    assert patients.sel(time=np.floor(filled)) < 50 == patients.sel(time=np.ceil(filled))
    assert np.isnan(sc.simulate(model, 150, until="H > beds").stop_time)


def test_doses_in_turn_beside_a_stay():
    transitions = [
        "A -> V @ 40 * (A > 0)",
        "B -> V @ 40 * (B > 0) * (A == 0)",
        "V -> P after Fixed(3)",
    ]
    run = sc.simulate(
        sc.Model({"A": 300, "B": 600, "V": 0, "P": 0}, {}, transitions), [0, 5, 15, 30]
    )
    np.testing.assert_allclose(run.counts.sel(state="P"), [0, 80, 480, 900], rtol=1e-5)
    assert (run.counts.sel(state="A")[2:] == 0).all() and run.counts.sel(state="V")[3] == 0


@pytest.mark.parametrize(
    "make, law", [(hospital, "LogNormal(mean=8, sd=4)"), (campaign, "Gamma(mean=4, shape=2.5)")]
)
def test_it_is_the_limit_of_large_runs(make, law):
    """The bias of the runs is of order 1 / N, and far below the sampling error."""
    model, times = make(law, scale=20), [0, 20, 45]
    curve = sc.simulate(model, times, solver=EXACT).flows[1:]
    runs = sc.ensemble(model, times, 30, solver="abm", seed=1).flows[:, 1:]
    is_common = curve.values >= 5  # the mean of a rare count is far from normal
    assert is_common.sum() >= 8
    for sample, expected in zip(runs.values[:, is_common].T, curve.values[is_common], strict=True):
        assert_mean(sample, expected)

"""Two spellings of one cut in the whole numbers are one threshold under the ODE."""

import numpy as np
import pytest

import stochcomp as sc

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NAMED = {"beds": 50, "last": 49, "spare": "beds - H", "has_room": "H <= beds - 1"}


def ward(free, full, **more):
    transitions = {
        "in": f"-> H @ 5 * ({free})",
        "over": f"-> X @ 5 * ({full})",
        "out": "H -> @ H / 25",
    }
    return sc.Model({"H": 0, "X": 0}, NAMED, transitions, **more)


@pytest.mark.parametrize(
    "free, full",
    [
        ("H <= beds - 1", "H >= beds"),
        ("H < beds", "H > beds - 1"),
        ("H + 1 <= beds", "H >= beds"),
        ("H <= last", "H >= 50"),
        ("H <= 49", "H == beds"),
        ("spare >= 1", "spare <= 0"),
        ("has_room", "beds <= H"),
    ],
)
def test_everyone_is_admitted_or_turned_away(free, full):
    found = sc.simulate(ward(free, full), [0, 900, 1000], solver="ode")
    np.testing.assert_allclose(found.counts.sel(state="H")[1:], 50)
    np.testing.assert_allclose(found.flows.sel(time=1000), [200, 300, 200])


def test_the_values_decide_whether_two_levels_are_one_cut():
    model, lasts = ward("H <= last", "H >= beds"), [49, 30, 48.5]
    found = sc.ensemble(model, [0, 900, 1000], 1, solver="ode", sweep={"last": lasts})
    end = found.sel(time=1000)
    np.testing.assert_allclose(end.counts.sel(state="H").squeeze(), [50, 30, 48.5])
    np.testing.assert_allclose(end.flows.sel(transition="over").squeeze(), [300, 0, 0])


@pytest.mark.parametrize(
    "count, beds, over", [("H", [50, 25], [300, 400]), ("sum(H[j] for j in age)", 50, [400, 400])]
)
def test_levels_by_stratum_and_totals(count, beds, over):
    model = ward(f"{count} <= beds - 1", f"{count} >= beds", dims={"age": ["young", "old"]})
    found = sc.simulate(model.replace(beds=beds), [0, 900, 1000], solver="ode")
    np.testing.assert_allclose(found.flows.sel(time=1000, transition="over"), over)


def test_the_cut_follows_an_intervention():
    more = {"more": sc.Intervention(at=100, set={"beds": 75})}
    found = sc.simulate(
        ward("has_room", "H >= beds", interventions=more), [0, 900, 1000], solver="ode"
    )
    np.testing.assert_allclose(found.flows.sel(time=1000), [300, 200, 300])


def test_at_least_one_is_not_empty():
    transitions = ["S -> V @ 40 * (S >= least)", "-> idle @ S == 0"]
    model = sc.Model({"S": 400, "V": 0, "idle": 0}, {"least": 1}, transitions)
    np.testing.assert_allclose(sc.simulate(model, 30, solver="ode").counts[-1], [0, 400, 20])


@pytest.mark.parametrize(
    ("guard", "overflow", "is_noted"),
    [("H <= 9", "0", True), ("H < 10", "0", False), ("H <= 9", "H >= 10", False)],
)
def test_a_small_ward_that_the_runs_fill_further_gets_a_note(guard, overflow, is_noted):
    flows = [f"I -> H @ I * ({guard})", f"I -> R @ 0.1 * I * ({overflow})"]
    run = sc.simulate(sc.Model({"I": 500, "H": 0, "R": 0}, {}, flows), 5, solver="ode")
    assert ("'H < 10'" in run.attrs["notes"]) == is_noted
    assert np.isclose(run.counts.sel(state="H", time=5), 10) != is_noted

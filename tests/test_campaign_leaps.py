"""A leap is short enough for what its doses set going."""

import numpy as np
import pytest
from scipy import stats

import stochcomp as sc

pytestmark = [
    pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning"),
    pytest.mark.parametrize("solver", ["tau", "binomial"]),
]


def dosed(states, transitions, move, rate, **keywords):
    doses = {"doses": sc.Intervention(at=0, move=move, rate=rate)}
    return sc.Model(states, {}, transitions, interventions=doses, **{"infected": []} | keywords)


def run(model, end, solver, n=400, **options):
    return sc.ensemble(model, [0, end], n, solver=solver, seed=1, **options)


def last(model, state, end, solver, n=400):
    return run(model, end, solver, n).counts.sel(state=state, time=end).values


def dose_times(rate, end):
    return (np.arange(round(rate * end)) + 0.5) / rate


def assert_mean(sample, wanted, bias=0.0):
    assert abs(sample.mean() - wanted) <= 4.5 * sample.std() / np.sqrt(len(sample)) + bias * wanted


def test_cases_that_are_seeded_grow_from_their_own_times(solver):
    model = dosed({"S": 10**9, "I": 0}, ["I -> 2 I @ I", "I -> @ 0.5 * I"], "S -> I", 0.5)
    assert_mean(last(model, "I", 12, solver, 2000), np.exp((12 - dose_times(0.5, 12)) / 2).sum())


def test_an_empty_stratum_is_seeded_beside_a_full_one(solver):
    states, dims = {"S": 10**9, "I": [10**6, 0]}, {"patch": ["full", "empty"]}
    model = dosed(states, ['I["empty"] -> 2 I["empty"] @ I["empty"]'], "S -> I", 20, dims=dims)
    assert_mean(last(model, "I", 4, solver)[:, 1], np.exp(4 - dose_times(20, 4)).sum() / 2)


def test_those_who_pass_through_an_emptied_group_grow_from_their_own_times(solver):
    model = dosed({"S": 0, "I": 0}, ["-> S @ 500", "I -> 2 I @ I"], "S -> I", 10**5)
    assert_mean(last(model, "I", 4, solver), 500 * np.expm1(4), bias=0.01)


@pytest.mark.parametrize("beds", [50, 2000])
def test_a_full_ward_fills_each_bed_that_a_campaign_frees(solver, beds):
    ward = [f"I -> H @ 0.1 * I * (H < {beds})", "H -> R @ 0.2 * H"]
    model = dosed({"I": 200 * beds, "H": beds, "R": 10**6}, ward, "H -> R", beds / 10)
    left = last(model, "R", 10, solver, 100) - 10**6
    assert_mean(left, 3 * beds, bias=0.002)


def test_a_threshold_that_only_doses_cross(solver):
    model = dosed({"S": 10**7, "V": 10**6, "C": 0}, ["-> C @ 100 * (V < 1001000)"], "S -> V", 500)
    assert_mean(last(model, "C", 30, solver), 200)


def test_a_short_queue_is_served_at_the_next_dose(solver):
    model = dosed({"S": 0, "V": 1000, "P": 0}, ["-> S @ 5", "S -> P @ 2 * S"], "S -> V", 5)
    leapt, exact = (last(model, "P", 20, each, 2000) for each in (solver, "gillespie"))
    assert abs(leapt.mean() - exact.mean()) < 4.5 * exact.std() * np.sqrt(2 / 2000)


@pytest.mark.parametrize(
    ("exits", "survival"),
    [
        (["I -> @ 0.1 * I"], stats.expon(scale=10).sf),
        (
            [f"I -> {s} after Gamma(mean=8, shape=2) with 0.5" for s in "AB"],
            stats.gamma(2, 0, 4).sf,
        ),
    ],
)
def test_the_state_that_is_filled_empties_meanwhile(solver, exits, survival):
    model = dosed({"S": 10**7, "I": 0, "A": 0, "B": 0}, exits, "S -> I", 1000)
    assert_mean(last(model, "I", 10, solver), survival(10 - dose_times(1000, 10)).sum(), 0.002)


def test_the_last_case_leaves_at_its_dose(solver):
    model = dosed({"I": 1000, "Q": 10**6}, [], "I -> Q", 100, infected=["I"])
    np.testing.assert_allclose(run(model, 100, solver, 2).extinction_time, 9.995)


@pytest.mark.parametrize("until", ["cumulative(doses) == 1234", "V == 1234", "1230 < V < 1235"])
def test_a_condition_is_not_jumped_over(solver, until):
    runs = run(dosed({"S": 10**5, "V": 0}, [], "S -> V", 100), 100, solver, 2, until=until)
    np.testing.assert_allclose(runs.stop_time, 12.305 if "<" in until else 12.335)

"""`tau` and `binomial` on many strata of small counts, where runs are lent to the exact kernel."""

import numpy as np
import pytest
import xarray as xr
from sampling_error import assert_chance, assert_mean
from scipy import stats

import stochcomp as sc

pytestmark = [
    pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning"),
    pytest.mark.parametrize("solver", ["tau", "binomial"]),
]
PATCHES = {"patch": range(200)}


def leaving(n=8, rate="k * I", k=0.1, **more):
    return sc.Model({"I": n, "R": 0}, {"k": k}, {"exit": f"I -> R @ {rate}"}, dims=PATCHES, **more)


def lent(model, times, solver, n_runs=100, **options):
    runs = sc.ensemble(model, times, n_runs, solver=solver, seed=1, **options)
    assert runs.attrs["share_by_gillespie"] > 0
    return runs


def last(runs, state="I"):
    return runs.counts.sel(state=state).isel(time=-1).values.ravel()


def test_small_counts_keep_their_exact_law_and_their_flows(solver):
    runs = lent(leaving(), np.linspace(0, 10, 201), solver)
    assert runs.attrs["share_by_gillespie"] == 1
    assert_chance(last(runs) == 3, stats.binom.pmf(3, 8, np.exp(-1)))
    assert (runs.flows.sel(transition="exit").cumsum("time") == runs.counts.sel(state="R")).all()


def test_a_run_passes_from_exact_events_to_leaps_and_back(solver):
    """Each of the 400 lines of descent is a Yule process, and then everyone dies."""
    turn = {"birth": sc.steps({0: 1, 6: 0}), "death": sc.steps({0: 0, 6: 1})}
    model = sc.Model({"I": 2}, turn, ["I -> 2 I @ birth * I", "I -> @ death * I"], dims=PATCHES)
    runs = lent(model, [0, 3, 6, 13], solver, 30)
    assert runs.attrs["share_leapt"] > 0.1
    for time, growth in [(3, 3), (6, 6), (13, -1)]:
        assert_mean(runs.counts.sel(time=time).values.ravel(), 2 * np.exp(growth))


def test_rates_that_follow_the_time(solver):
    runs = lent(leaving(rate="k * (1 + sin(t)) * I"), [0, 3, 10], solver)
    assert_mean(last(runs), 8 * np.exp(-0.1 * (11 - np.cos(10))))


def test_a_reservoir_in_each_patch(solver):
    transitions = ["I -> @ 0.1 * I", "-> W @ I", "W -> @ 0.5 * W", "-> X @ 0.01 * W"]
    model = sc.Model({"I": 8, "W": 0, "X": 0}, {}, transitions, dims=PATCHES, not_people=["W"])
    runs = lent(model, [0, 3, 10], solver, 20)
    assert_mean(last(runs, "W"), 20 * (np.exp(-1) - np.exp(-5)))
    assert_mean(last(runs, "X"), 0.2 * (10 * -np.expm1(-1) - 2 * -np.expm1(-5)))


def test_interventions_and_conditions_act_at_their_own_moment(solver):
    cull = sc.Intervention(at=4, move="I -> R", share=0.5)
    assert_mean(last(lent(leaving(interventions={"cull": cull}), 10, solver)), 4 * np.exp(-1))
    halt = sc.Intervention(when="R >= 700", set={"k": 0})
    runs = lent(leaving(interventions={"halt": halt}), 30, solver)
    assert (runs.counts.sel(state="R", time=30).sum("patch") == 700).all()
    runs = lent(leaving(), 30, solver, until="R >= 700")
    assert (runs.flows.sum(["time", "patch"]) == 700).all()
    assert_mean(runs.stop_time, np.sum(10 / np.arange(901, 1601)))


def test_the_time_of_extinction(solver):
    runs = lent(leaving(2, infected=["I"]), [0, 300], solver, 400)
    assert_mean(runs.extinction_time, np.sum(10 / np.arange(1, 401)))


def test_a_run_depends_on_neither_its_neighbours_nor_the_threads(solver):
    model = sc.models.sir(S=3000, I=1).extend(dims=PATCHES)
    many = lent(model, 60, solver, 20, threads=2, sweep={"beta": [0.15, 0.4]})
    assert many.attrs["share_leapt"] > 0
    few = lent(model, 60, solver, 2, sweep={"beta": [0.4]})
    xr.testing.assert_equal(few.counts, many.counts.sel(beta=[0.4]).isel(run=[0, 1]))


def test_a_lent_run_can_be_continued(solver):
    first = lent(leaving(), [0, 4], solver, record=["counts", "snapshot"])
    assert_mean(last(lent(leaving(), [4, 10], solver, start=first)), 8 * np.exp(-1))


def test_a_bad_rate_is_named(solver):
    with pytest.raises(sc.ModelError, match="'exit'.*negative"):
        lent(leaving(rate="k * I * (I - 2.5)"), 100, solver)


def test_an_endless_run_is_still_refused(solver):
    transitions = {"out": "A -> B @ 1e9 * A", "back": "B -> A @ 1e9 * B"}
    with pytest.raises(sc.ModelError, match="too short for the run to end"):
        sc.simulate(sc.Model({"A": 3, "B": 0}, {}, transitions, dims=PATCHES), 100, solver=solver)


def test_a_few_small_closed_strata_are_lent_whole_unless_their_counts_are_given(solver):
    model = sc.Model({"I": 150}, {}, ["I -> @ 0.1 * I"], dims={"patch": range(20)})
    small = sc.ensemble(model, 10, 200, solver=solver, seed=1)
    swept = sc.ensemble(model, 10, 200, solver=solver, seed=1, sweep={"I": [150, 10**9]})
    assert small.attrs["share_by_gillespie"] == 1 and swept.attrs["share_leapt"] > 0.99
    assert_mean(small.counts.sel(time=10), 150 * np.exp(-1))

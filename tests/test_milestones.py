"""Each run keeps its own peak and fade-outs, whatever the reporting times."""

import numpy as np
import pytest
import xarray as xr
from sampling_error import assert_chance, assert_law

import stochcomp as sc

RANDOM = ["gillespie", "tau", "binomial", "abm"]
KEPT = ["peak", "peak_time", "fade_out_time", "fade_outs"]


def from_the_log(model, end, run):
    log = sc.event_log(model, [0, end], seed=1, run=run)
    infected = log.counts.sel(state=list(model.infected)).sum(["state", *model.dims]).values
    fades = log.time.values[1:][(infected[:-1] > 0) & (infected[1:] == 0)]
    return [infected.max(), log.time[infected.argmax()], min(fades, default=np.nan), len(fades)]


@pytest.mark.parametrize("n_patches", [1, 3, 150])
def test_they_are_those_of_the_event_log(n_patches):
    model = sc.Model(
        {"S": 20, "E": 0, "I": 0},
        {"imports": 0.002 / n_patches},
        [
            "S -> E @ S * (0.2 * I / N + imports)",
            "E -> I after Gamma(mean=2, shape=2)",
            "I -> S @ 0.25 * I",
        ],
        dims={"patch": range(n_patches)},
        interventions={"cull": sc.Intervention(at=[70, 140], set={"E": 0, "I": 0})},
    )
    runs = sc.ensemble(model, [0, 200], 70, solver="gillespie", seed=1)
    for run in (0, 9, 69):
        np.testing.assert_array_equal(
            runs[KEPT].sel(run=run).to_array(), from_the_log(model, 200, run)
        )


@pytest.mark.parametrize("solver", RANDOM)
def test_the_highest_count_is_a_gamblers_ruin(solver):
    model = sc.Model({"I": 1}, {}, ["I -> 2 I @ 0.06 * I", "I -> @ 0.1 * I"])
    runs = sc.ensemble(model, [0, 900], 4000, solver=solver, seed=1, record=[])
    reaches = np.r_[1, (0.1 / 0.06 - 1) / ((0.1 / 0.06) ** np.arange(1, 40) - 1)]
    assert_law(runs.peak, -np.diff(reaches))
    xr.testing.assert_equal(runs.fade_out_time, runs.extinction_time)


@pytest.mark.parametrize("solver", RANDOM)
def test_a_fade_out_is_kept_when_a_case_comes_after_it(solver):
    again = {"again": sc.Intervention(at=[10, 20], move="-> I", count=1)}
    model = sc.Model({"I": 1}, {}, ["I -> @ 0.1 * I"], infected=["I"], interventions=again)
    runs = sc.ensemble(model, [0, 25], 4000, solver=solver, seed=1)
    assert_chance(runs.fade_out_time <= 10, 1 - np.exp(-1))
    assert_chance(runs.fade_outs == 3, (1 - np.exp(-1)) ** 2 * (1 - np.exp(-0.5)))


@pytest.mark.parametrize("solver", RANDOM)
def test_a_run_that_never_had_a_case_has_no_fade_out(solver):
    run = sc.simulate(sc.models.sir(I=0), [5, 9], solver=solver)
    np.testing.assert_array_equal(run[[*KEPT, "extinction_time"]].to_array(), [0, 5, np.nan, 0, 5])


@pytest.mark.parametrize("solver", RANDOM)
def test_people_moved_at_the_stop_are_in_the_peak(solver):
    bring = {"bring": sc.Intervention(at=1, move="-> I", count=500)}
    model = sc.models.sir().extend(interventions=bring)
    runs = sc.ensemble(model, [0, 9], 5, solver=solver, seed=1, until="I > 400")
    assert (runs.peak >= 500).all() and (runs.peak_time == 1).all()


@pytest.mark.parametrize("solver", RANDOM)
def test_a_spell_that_a_reservoir_bridges_is_no_fade_out(solver):
    transitions = ["S -> I @ 0.002 * S * W", "I -> R @ I", "-> W @ 2 * I", "W -> @ 0.2 * W"]
    again = {"again": sc.Intervention(at=600, move="-> I", count=1)}
    model = sc.Model(
        {"S": 50, "I": 1, "R": 0, "W": 0}, {}, transitions, not_people=["W"], interventions=again
    )
    runs = sc.ensemble(model, [0, 1200], 40, solver=solver, seed=1)
    assert (runs.fade_outs == 2).all() and (runs.counts.sel(state="R", time=1200) > 8).any()


def test_the_users_own_names_come_first():
    model = sc.models.sir().extend(params={"beta": "0.3 + 0.1 * cos(t - peak)", "peak": 0})
    runs = sc.ensemble(model, 9, 2, solver="gillespie", sweep={"peak": [0, 1]})
    assert runs["peak"].values.tolist() == [0, 1] and runs["peak_"].dims == ("peak", "run")


def test_a_lazy_result_has_them_too():
    eager, lazy = (
        sc.ensemble(sc.models.sir(), 99, 9, solver="gillespie", seed=1, chunks=n) for n in (None, 4)
    )
    xr.testing.assert_equal(eager[KEPT], lazy[KEPT].compute())

"""A condition fires when its value is passed, however long the solver's steps are."""

import numpy as np
import pytest
from sampling_error import assert_mean

import stochcomp as sc

SOLVERS = ["gillespie", "tau", "binomial", "abm", "ode"]


def runs_of(model, times, solver, n_runs=20, **more):
    return sc.ensemble(
        model, times, 1 if solver == "ode" else n_runs, solver=solver, seed=1, **more
    )


def locked_down(when, **params):
    lockdown = {"lockdown": sc.Intervention(when=when, set={"beta": 0})}
    return sc.models.sir(S=1e6, I=100).extend(params=params, interventions=lockdown)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    "when",
    [
        "I == 5000",
        "5000 <= I <= 5100",
        "5000 < I and I < 5002",
        "not (I < 5000 or I > 5001)",
        "abs(I - 5000.5) < 0.1",
        "I / N == 0.005",
        "I % 5000 == 0",
        "band",
        "t > 1e4 or I == 5000",
    ],
)
def test_a_value_that_is_passed_fires(solver, when):
    runs = runs_of(locked_down(when, band="5000 <= I <= 5001"), [0, 300], solver)
    # Two thirds of the growth in cases is still infected, so 5,000 of them make about 7,450.
    assert 7200 < runs.counts.sel(state="R", time=300).mean() < 7750
    assert (runs.peak >= 4999).all() and (runs.peak < 5100).all()


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("when", ["t == 5.3", "5.3 <= t <= 5.3", "due"])
def test_an_instant_fires(solver, when):
    bring = {"bring": sc.Intervention(when=when, move="-> X", count=1, repeat=True)}
    model = sc.Model(
        {"X": 0, "Y": 500}, {"due": "2 * t == 10.6"}, ["Y -> @ Y / 9"], interventions=bring
    )
    counts = runs_of(model, [0, 5.2999, 5.3001, 50], solver).counts.sel(state="X")
    assert (counts == [0, 0, 1, 1]).all()


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("when", "times"), [("t % 7 == 3", 7), ("t % 7 == 0", 8), ("t % 7 == 7", 0)]
)
def test_a_recurring_instant_fires_once_each_time(solver, when, times):
    bring = {"bring": sc.Intervention(when=when, move="-> X", count=1, repeat=True)}
    model = sc.Model({"X": 0, "Y": 500}, {}, ["Y -> @ Y / 9"], interventions=bring)
    assert (runs_of(model, [0, 50], solver).counts.sel(state="X", time=50) == times).all()


@pytest.mark.parametrize("solver", SOLVERS)
def test_two_crossings_apart_are_not_a_coincidence(solver):
    runs = runs_of(locked_down("I == 5000 and S < 500000 and I > R"), [0, 300], solver, 2)
    assert (runs.counts.sel(state="R", time=300) > 9e5).all()


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_reservoir_passes_a_level(solver):
    well = sc.Model({"W": 0, "X": 50}, {}, ["-> W @ 10", "W -> @ W", "X -> @ X"], not_people=["W"])
    stops = runs_of(well, [0, 9], solver, until="W == 5").stop_time
    np.testing.assert_allclose(stops, np.log(2), rtol=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_value_is_passed_in_one_of_the_strata(solver):
    model = sc.Model({"X": 0}, {"r": [1e3, 1e4]}, ["-> X @ r"], dims={"place": ["a", "b"]})
    until = "sum(X[j] == 20000.5 for j in place) > 0"
    stops = runs_of(model, [0, 9], solver, until=until).stop_time
    assert (abs(stops - 2) < 0.1).all()


def test_a_crossing_stops_at_the_event_that_makes_it():
    threes = sc.Model({"X": 0}, {}, ["-> 3 X @ 2"])
    assert_mean(runs_of(threes, [0, 99], "gillespie", 5000, until="X == 10").stop_time, 4 / 2)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_repeat_is_armed_by_passing_its_only_false_value(solver):
    tick = {"tick": sc.Intervention(when="X != 300.5", move="-> Y", count=1, repeat=True)}
    model = sc.Model({"X": 0, "Y": 0}, {}, ["-> X @ 100"], interventions=tick)
    assert (runs_of(model, [0, 9], solver).counts.sel(state="Y", time=9) == 2).all()


@pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
@pytest.mark.parametrize("solver", ["gillespie", "tau", "binomial", "abm"])
@pytest.mark.parametrize(
    "corner", ["A > 5 and B > 5", "A >= 5.2 and B >= 5.2", "share > 0.5 and 2 * B > 10.5"]
)
def test_one_event_does_not_pass_through_a_corner(solver, corner):
    """Eleven people go from A to B, and no state has more than 5 in both. Twelve have one."""
    mark = {"mark": sc.Intervention(when=corner, move="-> X", count=1)}
    for start, holds in ((10, False), (11, True)):
        model = sc.Model({"A": start, "B": 1, "X": 0}, {"share": "A / 11"}, ["A -> B @ A"])
        marked = sc.ensemble(model.extend(interventions=mark), [0, 30], 20, solver=solver, seed=1)
        stopped = sc.ensemble(model, [0, 30], 20, solver=solver, seed=1, until=corner)
        assert (marked.counts.sel(state="X", time=30) == holds).all()
        assert (stopped.stop_time.notnull() == holds).all()


@pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
@pytest.mark.parametrize(
    "corner", ["A > 499_990 and B > 499_990", "w * A > 999_980 and w * B > 999_980"]
)
def test_a_leap_does_not_step_over_a_corner(corner):
    model = sc.Model({"A": [10**6, 0], "B": 0}, {"w": [2, 1]}, ["A -> B @ A"], dims={"age": [0, 1]})
    runs = sc.ensemble(model, [0, 9], 20, solver="tau", seed=1, until=corner)
    assert (runs.flows.sum(["time", "age"]) == 499_991).all()

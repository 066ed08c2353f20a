"""Interventions that act some time after their trigger."""

import numpy as np
import pandas as pd
import pytest

import stochcomp as sc

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
SOLVERS = ["ode", "gillespie", "tau", "binomial", "abm"]


def door(delay=3, **more):
    shut = sc.Intervention(when="X >= 20", delay=delay, set={"rate": 0}, **more)
    return sc.Model({"X": 0}, {"rate": 10, "lag": 3}, ["-> X @ rate"], interventions={"shut": shut})


def counted(times, solver="ode", **arguments):
    """How often an intervention has acted by each time."""
    mark = sc.Intervention(move="-> X", **{"count": 1} | arguments)
    model = sc.Model({"X": 0}, {"lag": 2.5}, interventions={"mark": mark})
    return sc.simulate(model, times, solver=solver, seed=1).counts.values.ravel().tolist()


@pytest.mark.parametrize("solver", SOLVERS)
def test_arrivals_stop_three_days_after_the_twentieth(solver):
    n = 1 if solver == "ode" else 2000
    ends = sc.ensemble(door(), [0, 30], n, solver=solver, seed=1).counts[:, -1, 0]
    assert abs(ends.mean() - 50) < (1e-6 if n == 1 else 4 * np.sqrt(30 / n))


def test_a_delay_can_be_swept_and_be_zero():
    ends = sc.ensemble(door("lag"), [0, 30], 1, solver="ode", sweep={"lag": [0, 1, 4]}).counts
    assert np.allclose(ends.sel(time=30).values.ravel(), [20, 30, 60])


def test_lasts_counts_from_the_action():
    curve = sc.simulate(door(lasts=4), [0, 5, 9, 10], solver="ode").counts
    assert np.allclose(curve.values.ravel(), [0, 50, 50, 60])


@pytest.mark.parametrize("solver", SOLVERS)
def test_each_trigger_acts_in_its_turn(solver):
    seen = counted(range(7), solver, when="0.2 < t % 1 < 0.6", delay="lag", repeat=True)
    assert seen == [0, 0, 0, 1, 2, 3, 4]


def test_one_that_will_expire_is_not_armed_while_it_waits():
    seen = counted(range(9), when="0.2 < t % 1 < 0.6", delay=2.5, lasts=1, repeat=True)
    assert seen == [0, 0, 0, 1, 1, 1, 1, 2, 2]


def test_a_later_trigger_may_act_first():
    arguments = {"when": "t % 1 > 0.5 and t < 2", "repeat": True, "delay": "5 if t < 1 else 1"}
    seen = counted([0, 3, 6], count="floor(t) + 1", amounts_at="trigger", **arguments)
    assert seen == [0, 2, 3]


def test_amounts_are_read_when_it_acts():
    assert np.allclose(counted([0, 9], when="t >= 2", delay=3, count="t"), [0, 5])


@pytest.mark.parametrize("delay", [2.5, "lag"])
def test_given_times_are_delayed(delay):
    assert counted([0, 3.4, 3.5, 5], at=[1, "lag"], delay=delay) == [0, 0, 1, 2]


def test_a_duration_is_a_delay_and_survives_json():
    model = door(pd.Timedelta(hours=72))
    assert model == door(3) == sc.Model.from_json(model.to_json())


@pytest.mark.parametrize("join", [1, 2, 4, 5, 6])
def test_what_is_pending_survives_a_snapshot(join):
    first = sc.simulate(door(), [0, join], solver="ode", record=["snapshot"])
    later = sc.simulate(door(), [join, 20], solver="ode", start=first)
    assert np.isclose(later.counts[-1, 0], 50)


def test_a_delay_cannot_change_while_a_firing_is_pending():
    first = sc.simulate(door("lag"), [0, 3], solver="ode", record=["snapshot"])
    for changed in (door("lag").replace(lag=5), door(None)):
        with pytest.raises(sc.ModelError, match="'shut'"):
            sc.simulate(changed, [3, 20], solver="ode", start=first)


def test_bad_delays_are_refused():
    for make in (lambda: door(-1), lambda: door("lag").replace(lag=-1), lambda: door([1, 2])):
        with pytest.raises(sc.ModelError):
            make()
    with pytest.raises(sc.ModelError, match="delay .* is -1"):
        counted([0, 9], when="t >= 2", delay="1 - floor(t)")
    with pytest.raises(sc.ModelError, match="lasts="):
        counted([0, 90], when="t % 1 > 0.5", delay=80, repeat=True)

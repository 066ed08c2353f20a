"""Going on from a result: two legs have the law of one whole run."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sampling_error import assert_mean, assert_same_law
from scipy import stats

import stochcomp as sc

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
RECORD = ["counts", "flows", "snapshot"]
STEPPED = sc.solvers.binomial(dt=0.3)
CONTINUOUS = ["gillespie", "tau", "binomial"]
EVERY = [*CONTINUOUS, "ode"]
ARRIVALS = sc.Model({"X": 0}, {"rate": 10}, {"arrival": "-> X @ rate"})


def leg(model, times, solver, n_runs=1000, start=None, **options):
    options = {"seed": 1, "record": RECORD, "solver": solver, "start": start} | options
    return sc.ensemble(model, times, 1 if solver == "ode" else n_runs, **options)


def in_legs(model, times, solver, n_runs=1000, **options):
    legs = [leg(model, times[:2], solver, n_runs, **options)]
    for k in range(1, len(times) - 1):
        legs.append(leg(model, times[k : k + 2], solver, n_runs, legs[-1], **options))
    return legs


def last(result, state):
    return result.counts.sel(state=state).isel(time=-1).values


def assert_expected(sample, expected):
    if sample.size == 1:
        np.testing.assert_allclose(sample, expected, rtol=1e-6)
    else:
        assert_mean(sample, expected)


@pytest.mark.parametrize("first", CONTINUOUS)
@pytest.mark.parametrize("second", EVERY)
def test_dwell_clocks_go_on(first, second):
    model = sc.Model({"I": 1000}, {}, ["I -> after Gamma(mean=10, shape=10)"])
    later = sc.ensemble(model, [8, 12], 40, solver=second, seed=1, start=leg(model, 8, first, 40))
    assert_mean(last(later, "I"), 1000 * stats.gamma.sf(12, 10))


def test_a_curve_goes_on():
    model = sc.Model({"I": 1000}, {}, ["I -> after Gamma(mean=10, shape=10)"])
    assert_expected(last(in_legs(model, [0, 8, 12], "ode")[-1], "I"), 1000 * stats.gamma.sf(12, 10))


DOSES = {"doses": sc.Intervention(at=5, move="S -> V", count=100)}
STILL = sc.Model({"S": 1000, "V": 0}, {}, ["S -> V @ 0 * S"])


@pytest.mark.parametrize("solver", [*EVERY, STEPPED])
@pytest.mark.parametrize("is_new", [False, True])
def test_a_move_at_the_join_happens_once(solver, is_new):
    model = STILL.extend(interventions=DOSES)
    legs = [leg(STILL if is_new else model, 5, solver, 3)]
    for times in ([5], [5, 6], [6, 9]):
        legs.append(leg(model, times, solver, 3, legs[-1]))
        assert (legs[-1].counts.sel(state="V") == 100).all() and "moved nobody" not in legs[
            -1
        ].notes
    moved = [each.flows.sel(transition="doses").sum("time").max() for each in legs[is_new:]]
    assert moved[0] == 100 == sum(moved)


@pytest.mark.parametrize("solver", EVERY)
@pytest.mark.parametrize("join", [1, 3, 6])
def test_a_trigger_is_not_armed_again(solver, join):
    pause = sc.Intervention(when="t >= 2", set={"rate": 0}, lasts=3)
    legs = in_legs(ARRIVALS.extend(interventions={"pause": pause}), [0, join, 10], solver)
    assert_expected(last(legs[-1], "X"), 70)


@pytest.mark.parametrize("solver", EVERY)
@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_t_keeps_its_origin_with_dates(solver, zone):
    model = ARRIVALS.replace(rate="exp(-0.1 * max(t - 69, 0))")
    dates = pd.date_range("2024-01-20", periods=101, tz=zone)[[0, 60, 80, 100]]
    legs = in_legs(model, dates, solver)
    assert_expected(last(legs[-1], "X"), 69 + 10 * (1 - np.exp(-3.1)))
    assert legs[-1].origin == legs[0].origin


@pytest.mark.parametrize("solver", [*CONTINUOUS, sc.solvers.binomial(dt=0.4)])
def test_legs_are_independent_under_one_seed(solver):
    arrived = last(in_legs(ARRIVALS, range(11), solver, 2000)[-1], "X")
    assert_mean(arrived, 100), assert_mean((arrived - 100) ** 2, 100)


@pytest.mark.parametrize("solver", CONTINUOUS)
def test_copies_part_ways_and_what_ifs_are_paired(solver):
    one = leg(ARRIVALS, 3, solver, 5).sel(run=2)
    same, again = (
        leg(m, [3, 6], solver, start=one) for m in (ARRIVALS, ARRIVALS.replace(rate=10.1))
    )
    gained = last(same, "X") - last(one, "X")
    assert_mean(gained, 30), assert_mean((gained - 30) ** 2, 30)
    assert (last(again, "X") - last(same, "X")).var() < 30  # 60 if they were independent


def test_a_given_step_loses_no_time_at_a_join():
    model = sc.Model({"X": 1000}, {}, ["X -> @ 0.2 * X"])
    legs = in_legs(model, [0, 1, 2, 4], sc.solvers.binomial(dt=1.5), 200)
    assert_mean(last(legs[-1], "X"), 1000 * np.exp(-0.2 * 3))
    assert "step is lost" not in legs[-1].notes
    assert "taken 1 into a step of 1.5" in leg(model, [1, 2], "tau", 3, legs[0]).notes


@pytest.mark.parametrize("first", ["binomial", sc.solvers.binomial(dt=0.5)])
def test_a_fixed_stay_ends_on_time(first):
    model = sc.Model({"X": 9}, {}, ["X -> after Fixed(3)"])
    legs = in_legs(model, [0, 0.7, 1.234, 2.9, 3], first, 5)
    assert (last(legs[-2], "X") == 9).all() and (last(legs[-1], "X") == 0).all()
    later = leg(model, [1, 2.9, 3], "binomial", 5, leg(model, 1, first, 5))
    assert (later.counts.values[..., 0] == [9, 9, 0]).all()


@pytest.mark.parametrize("solver", CONTINUOUS)
def test_a_stopped_run_stays_stopped(solver):
    model = ARRIVALS.replace(rate=1)
    first, second, third = in_legs(model, [0, 2, 3, 99], solver, until="X >= 3")
    early = first.stop_time.notnull()
    assert (third.stop_time == first.stop_time)[early].all() and second.counts[early].isnull().all()
    assert not third.flows[early].any()
    assert_mean(third.stop_time, 3)
    assert (leg(model, [2, 3], solver, start=first).stop_time.notnull() == early).all()


@pytest.mark.parametrize("solver", CONTINUOUS)
def test_an_extinction_keeps_its_time_and_the_peak_is_the_legs(solver):
    model = sc.Model({"I": 1}, {}, ["I -> @ 0.5 * I"], infected=["I"])
    legs = in_legs(model, [0, 1, 2, 99], solver)
    assert_mean(legs[-1].extinction_time, 2)
    assert (legs[-1].peak == last(legs[1], "I")).all()
    assert (legs[-1].fade_outs == legs[-1].peak).all()


def random_model(rng, has_fixed):
    """Strata, stays, branches, movers, a reservoir, schedules and interventions, each by chance."""

    def pick(*options):
        return options[rng.integers(len(options))]

    stays = ["Gamma(mean=3, shape=3)", "LogNormal(mean=3, sd=2)", "Gamma(mean=2, shape=0.7)"]
    stay = "Fixed(2.4)" if has_fixed else pick(*stays)
    force = pick("beta", "beta * (1 + 0.5 * cos(t))", "beta * exp(-0.1 * max(t - 3, 0))")
    transitions = {
        "infection": f"S -> I @ open * S * ({force} * I / N + 2e-3 * W)",
        "shedding": "-> W @ 0.5 * I",
        "decay": "W -> @ 0.4 * W",
        "waning": pick("R -> S @ 0.1 * R", "R -> S after Gamma(mean=5, shape=2)"),
    } | pick(
        {"recovery": f"I -> R after {stay}"},
        {
            "recovery": f"I -> R after {stay} with 0.7",
            "cure": "I -> V after Gamma(mean=1, shape=2) with 0.3",
        },
    )
    dims = pick({}, {"age": ["young", "old"]})
    transitions |= {"ageing": "I -> I[age + 1] @ 0.1 * I"} if dims else {}
    interventions = {
        "doses": sc.Intervention(at=[0, 3, 3, 4.5, 7], move="S -> V", share=0.05),
        "closure": sc.Intervention(
            when="I > 25", set={"open": 0.3}, lasts=2, repeat=pick(True, False)
        ),
        "masks": sc.Intervention(at=pick(2, 3), set={"open": 0.7}, lasts=pick(1, 2.5)),
        "imports": sc.Intervention(when=pick("R > 15", "R == 12"), move="S -> I", share=0.1),
    }
    return sc.Model(
        {"S": 120, "I": 12, "R": 0, "V": 0, "W": 0},
        {"beta": pick(0.7, sc.steps({0: 0.9, 3: 0.5}), sc.linear({1: 1, 6: 0.3})), "open": 1},
        transitions,
        dims=dims,
        not_people=["W"],
        interventions={name: it for name, it in interventions.items() if rng.random() < 0.75},
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("solver", [*EVERY, STEPPED], ids=str)
def test_two_legs_have_the_law_of_one_run(solver, seed):
    rng = np.random.default_rng([seed, len(str(solver)), ord(str(solver)[0])])
    model = random_model(rng, has_fixed=solver in ("binomial", STEPPED) and seed == 0)
    join = [3, rng.uniform(1, 7), 4.5][seed]
    whole = leg(model, [0, join, 9], solver, 600, seed=2)
    first, later = in_legs(model, [0, join, 9], solver, 600)
    xr.testing.assert_allclose(later.counts.isel(time=0), first.counts.isel(time=-1))
    ends = [each.counts.isel(time=-1).sum(list(model.dims)).values for each in (whole, later)]
    flows = [each.flows.isel(time=-1).sum(list(model.dims)).values for each in (whole, later)]
    for one, two in (ends, flows):
        if solver == "ode":
            np.testing.assert_allclose(two, one, rtol=1e-5, atol=1e-6)
        else:
            for k in range(one.shape[1]):
                assert_same_law(one[:, k].round(6), two[:, k].round(6))

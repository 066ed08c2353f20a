"""Every solver on every feature, against answers that are known in closed form."""

import itertools

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sampling_error import Z, assert_chance, assert_law, assert_mean
from scipy import integrate, stats

import stochcomp as sc
from benchmarks.kernels import ByRejection
from stochcomp.run.results.series import series

# Approximate solvers have steps small enough for their bias to be well under the sampling error.
STOCHASTIC = {
    "gillespie": "gillespie",
    "rejection": ByRejection(),
    "tau": "tau",
    "binomial": sc.solvers.binomial(dt=0.01),
    "binomial, no dt": "binomial",
    "abm": "abm",
}
ALL = {**STOCHASTIC, "ode": "ode"}
stochastic = pytest.mark.parametrize("solver", STOCHASTIC.values(), ids=STOCHASTIC)
every_solver = pytest.mark.parametrize("solver", ALL.values(), ids=ALL)
EXACT_DWELLS = sc.solvers.ode(dwells="exact")  # the same as "ode" where there are no dwell times
every_kind_of_stay = pytest.mark.parametrize(
    "solver", [*ALL.values(), EXACT_DWELLS], ids=[*ALL, "exact dwells"]
)
N_RUNS = 10_000
Do = sc.Intervention


def run(model, times, solver, n_runs=N_RUNS, **options):
    return sc.ensemble(
        model,
        times,
        1 if solver in ("ode", EXACT_DWELLS) else n_runs,
        solver=solver,
        seed=1,
        **options,
    )


def with_step(solver, dt):
    """Where the chain-binomial is right at a longer step, or needs a shorter one."""
    return sc.solvers.binomial(dt=dt) if isinstance(solver, sc.solvers.binomial) else solver


def last(result, state):
    return result.counts.sel(state=state).isel(time=-1)


def assert_average(values, expected):
    """In a linear model the ODE is the mean."""
    if values.size == 1:
        assert values.item() == pytest.approx(expected, rel=3e-6)
    else:
        assert_mean(values, expected)


def decay(n, rate, **more):
    return sc.Model({"I": n, "R": 0}, {"k": rate}, {"recovery": "I -> R @ k * I"}, **more)


# Counts and times


@every_solver
def test_no_count_is_overdrawn(solver):
    result = run(decay(5, 3), 1, solver)
    assert result.counts.min() >= 0
    assert_average(last(result, "I"), 0.248935)
    if solver != "ode":
        assert_chance(last(result, "I") == 0, 0.774649)


@every_solver
def test_a_total_rate_stops_at_nothing(solver):
    result = run(sc.Model({"S": 12, "V": 0}, {}, ["S -> V @ 2 * (S > 0)"]), 8, solver)
    left = result.counts.sel(state="S")
    assert left.min() >= 0
    if solver == "ode":
        np.testing.assert_allclose(left[0], [12, 10, 8, 6, 4, 2, 0, 0, 0], atol=1e-6)
    else:
        assert_mean(left.sel(time=5), 2.530916)
        assert_chance(left.sel(time=5) == 0, 0.303224)


@every_solver
def test_exits_compete(solver):
    model = sc.Model({"I": 100, "R": 0, "D": 0}, {}, ["I -> R @ 1.5 * I", "I -> D @ 0.5 * I"])
    result = run(model, 1, solver)
    for state, mean in {"I": 13.533528, "R": 64.849854, "D": 21.616618}.items():
        assert_average(last(result, state), mean)


@every_solver
@pytest.mark.parametrize(
    "rate",
    [
        "0.3 * S * I / N",
        "0.3 / N * S * I",
        "each * S * I",
        "0.3 * S * sum(C[g, j] * I[j] / N[j] for j in g)",
    ],
)
def test_an_empty_group_is_harmless(solver, rate):
    params = {"each": "0.3 / N", "C": [[1, 1], [1, 1]]}
    model = sc.Model(
        {"S": [90, 0], "I": [10, 0]}, params, [f"S -> I @ {rate}"], dims={"g": ["full", "empty"]}
    )
    result = run(model, 10, solver, n_runs=2000)
    assert (result.counts.sel(g="empty") == 0).all()
    if solver == "ode":
        assert_average(last(result, "I").sel(g="full"), 100 / (1 + 9 * np.exp(-3)))
    else:  # nothing happens for as long as the first infection takes
        assert_chance(result.counts.sel(time=1, state="I", g="full") == 10, np.exp(-2.7))


@every_solver
def test_fractional_people(solver):
    if solver == "ode":
        assert_average(last(run(decay(0.4, 0.1), 1, solver), "I"), 0.4 * np.exp(-0.1))
        return
    with pytest.raises(sc.ModelError, match="0.4.*whole people"):
        run(decay(0.4, 0.1), 1, solver)
    assert (run(decay(24.999999999999996, 0.1), 1, solver, 10).counts.sum("state") == 25).all()


@stochastic
def test_the_next_event_does_not_leak_into_a_report(solver):
    solver = with_step(solver, 1)
    ill = run(decay(1, 0.01), [0, 1, 100], solver).counts.sel(state="I")
    assert (ill.sel(time=0) == 1).all()
    assert_chance(ill.sel(time=1), 0.990050)
    assert_chance(ill.sel(time=100), 0.367879)


@every_solver
def test_uneven_and_negative_times(solver):
    solver = with_step(solver, 0.1)
    result = run(decay(100, 0.1), [-5, 0, 0.1, 5], solver)
    assert result.time.values.tolist() == [-5, 0, 0.1, 5]
    assert_average(result.counts.sel(state="I", time=0), 60.653066)
    assert_average(last(result, "I"), 36.787944)


@every_solver
def test_the_users_names_win(solver):
    solver = with_step(solver, 0.25)
    params = {"lambda": 0.1, "gamma": 2, "pi": 0.5, "β": 3, "infectivity": 1, "exp": 1, "N": 1}
    model = sc.Model(
        {"E": 100, "S": 0}, params, ["E -> S @ lambda * gamma * pi * β * infectivity * exp * E / N"]
    )
    assert_average(last(run(model, 2, solver), "E"), 100 * np.exp(-0.6))


@every_solver
def test_a_state_named_twice(solver):
    twice, once = (
        sc.Model({"S": 99, "I": 1}, {}, {"i": f"S + I -> {to} @ S * I / N"})
        for to in ("I + I", "2 I")
    )
    xr.testing.assert_equal(run(twice, 5, solver, 50), run(once, 5, solver, 50))


@stochastic
def test_threads_do_not_repeat_each_other(solver):
    result = run(decay(100, 0.1), 5, solver, threads=2)
    assert_law(last(result, "I"), stats.binom.pmf(range(101), 100, np.exp(-0.5)))
    xr.testing.assert_equal(
        sc.simulate(decay(100, 0.1), 5, solver=solver, seed=1, run=7), result.sel(run=7)
    )


@every_solver
def test_overrides_do_not_stick(solver):
    model = sc.models.sir().extend(params={"R0": 2, "gamma": 0.25, "beta": "R0 * gamma"})
    assert (run(model.replace(R0=3), 1, solver, 2, record=["beta"]).beta == 0.75).all()
    assert (run(model, 1, solver, 2, record=["beta"]).beta == 0.5).all()


@stochastic
def test_extinct_so_far_is_not_extinct_for_ever(solver):
    result = run(sc.models.birth_death(), 10, solver, record=[])
    assert_chance(result.extinction_time.notnull(), 0.558351)


@every_solver
@pytest.mark.parametrize(
    "rate, kind",
    [("1 - t", "negative"), ("1 / (X > 100)", "infinite"), ("log(X - 1)", "undefined")],
)
def test_a_bad_rate_stops_the_call(solver, rate, kind):
    with pytest.raises(sc.ModelError, match=f"'arrival' is {kind}.* at time .* in run"):
        run(sc.Model({"X": 0}, {}, {"arrival": f"-> X @ {rate}"}), 1.5, solver, 1)


@every_solver
@pytest.mark.parametrize("root", ["sqrt(5 - t)", "(5 - t) ** 0.5"])
def test_a_rate_that_time_alone_makes_undefined_stops_every_run(solver, root):
    model = sc.Model({"X": 0}, {}, {"arrival": f"-> X @ 1 + {root}"})
    for seed in range(8):
        with pytest.raises(sc.ModelError, match="'arrival' is undefined.* at time [45]"):
            sc.simulate(model, [0, 5.1], solver=solver, seed=seed)


@every_solver
def test_until(solver):
    result = run(decay(100, 0.1), 40, solver, 500, until="R >= 50")
    after = result.time > result.stop_time
    assert (result.counts.isnull() == after).all()
    assert (result.flows.where(result.time > result.stop_time + 1, 0) == 0).all()
    assert (result.flows.sum("time") >= 50 - 1e-6).all() and (result.flows.sum("time") < 55).all()
    assert_average(
        result.stop_time, 10 * np.log(2) if solver == "ode" else (10 / np.arange(51, 101)).sum()
    )


# Rates that vary in time

PULSES = {
    "schedule": (sc.steps({0: 0, 200: 8, 200.25: 0}), 2),
    "ramps": (sc.linear({200: 0, 200.125: 16, 200.25: 0}), 2),
    "comparison": ("8 * (200 <= t < 200.25)", 2),
    "weekends": ("0.02 * (t % 7 >= 5)", 0.02 * 104),
    "sundays": ("0.04 * (floor(t) % 7 == 6)", 0.04 * 52),
    "crests": ("0.02 * (cos(2 * pi * t / 5) > 0.5)", 0.02 * 365 / 3),
    "before a step": ("(300 < t < 301) or t > 364", 2),
    "with a count between": ("8 * (t > 200 and I >= 0 and t < 200.25)", 2),
    "gaussian": ("10 * exp(-((t - 200.1) / 0.1)^2)", np.sqrt(np.pi)),
    "on a season": (
        "0.001 * (1 + cos(2 * pi * t / 365)) + (8 if 200 < t and t < 200.25 else 0)",
        2.365,
    ),
}


@every_solver
@pytest.mark.parametrize("pulse, mean", PULSES.values(), ids=PULSES)
def test_no_pulse_is_missed(solver, pulse, mean):
    solver = with_step(solver, 1)
    result = run(sc.Model({"I": 0}, {"pulse": pulse}, ["-> I @ pulse"]), [0, 365], solver, 2000)
    assert_average(last(result, "I"), mean)


@every_solver
@pytest.mark.parametrize("switch, days", [("t > 6", 8), ("t >= 6", 8), ("t % 7 > 6", 2)])
def test_an_empty_reservoir_waits_for_its_inflow(solver, switch, days):
    transitions = [f"-> W @ ({switch})", "-> I @ 0.1 * W"]
    model = sc.Model({"I": 0, "W": 0}, {}, transitions, not_people=["W"])
    result = run(model, [0, 14], with_step(solver, 1), 500)
    np.testing.assert_allclose(last(result, "W"), days, rtol=1e-5)
    assert_average(last(result, "I"), {8: 3.2, 2: 0.8}[days])


@every_solver
def test_a_large_reservoir_may_drift_by_less_than_its_rounding(solver):
    transitions = ["-> W @ 1e8 + 0.001 * (t > 6)", "W -> @ W / 10", "-> I @ 1e-9 * W"]
    model = sc.Model({"I": 0, "W": 1e9}, {}, transitions, not_people=["W"])
    assert_average(last(run(model, [0, 14], with_step(solver, 1), 200), "I"), 14)


@every_solver
def test_a_rate_is_not_frozen_between_events(solver):
    solver = with_step(solver, 1)
    arrivals = last(run(sc.Model({"I": 0}, {}, ["-> I @ 0.05 * t"]), [0, 10], solver), "I")
    assert_average(arrivals, 2.5)
    if solver != "ode":
        assert_law(arrivals, stats.poisson.pmf(range(30), 2.5))


@every_solver
def test_dates(solver):
    solver = with_step(solver, 0.25)
    rate = sc.steps({"2024-02-01": 0.1, "2024-03-01": 0.3})
    model = decay(0, rate, interventions={"import": Do(at="2024-02-28", move="-> I", count=100)})
    dates = pd.date_range("2024-02-25", "2024-03-03")
    result = run(model, dates, solver)
    assert (result.time.values == dates).all()
    assert_average(last(result, "I"), 100 * np.exp(-2 * 0.1 - 2 * 0.3))


# Interventions


@every_solver
def test_a_quiet_model_keeps_its_future(solver):
    solver = with_step(solver, 0.25)
    model = decay(0, 0.2, infected=["I"], interventions={"import": Do(at=20, move="-> I", count=3)})
    result = run(model, 25, solver)
    assert (result.flows.sel(transition="import") == 3 * (result.time == 20)).all()
    assert_average(last(result, "I"), 1.103638)
    if solver != "ode":
        assert_chance(last(result, "I") > 0, 0.747420)
        assert (result.extinction_time.isnull() == (last(result, "I") > 0)).all()
        assert result.extinction_time.min() > 20


@every_solver
def test_moves_apply_in_the_order_written(solver):
    moves = {move: Do(at=1, move=move, share=1) for move in ("A -> B", "B -> C")}
    result = run(sc.Model({"A": 100, "B": 0, "C": 0}, interventions=moves), 1, solver, 5)
    assert (last(result, "C") == 100).all()


@every_solver
def test_a_share_is_taken_by_chance_and_can_be_swept(solver):
    campaign = Do(at=[1, "again"], move="S -> V", share="coverage")
    model = sc.Model(
        {"S": 50, "V": 0}, {"coverage": 0.1, "again": 2}, interventions={"campaign": campaign}
    )
    vaccinated = last(run(model, 3, solver, sweep={"coverage": [0, 0.4], "again": [2, 9]}), "V")
    assert (vaccinated.sel(coverage=0) == 0).all()
    assert_average(vaccinated.sel(coverage=0.4, again=2), 32)
    if solver != "ode":
        assert_law(vaccinated.sel(coverage=0.4, again=9), stats.binom.pmf(range(51), 50, 0.4))


@every_solver
def test_a_move_takes_those_there_are_and_says_so(solver):
    model = sc.Model({"S": 5, "V": 0}, interventions={"doses": Do(at=1, move="S -> V", count=8)})
    with pytest.warns(sc.ValidityWarning, match="'doses' asked for more"):
        result = run(model, 2, solver, 3)
    assert (last(result, "V") == 5).all() and "doses" in result.attrs["notes"]


@every_solver
def test_the_latest_set_wins_and_expiry_removes_only_its_own(solver):
    solver = with_step(solver, 0.25)
    measures = {
        "past": Do(at=-1, set={"k": "k / 2"}, lasts=2),
        "long": Do(at=2, set={"k": 0.3}, lasts=6),
        "short": Do(at=3, set={"k": 0.0}, lasts=1),
        "late": Do(at=7, set={"k": 0.05}, lasts=2),
    }
    result = run(decay(100, 0.1, interventions=measures), 10, solver, record=["counts", "k"])
    rates = [0.05, 0.1, 0.3, 0, 0.3, 0.3, 0.3, 0.05, 0.05, 0.1, 0.1]
    assert (result.k == rates).all()
    assert_average(last(result, "I"), 100 * np.exp(-sum(rates[:-1])))


@every_solver
def test_a_condition_fires_once_at_its_first_instant(solver):
    measures = {
        "freeze": Do(when="R >= 30", set={"k": 0}),
        "at once": Do(when="I > 0", move="-> I", count=10),
    }
    result = run(decay(90, 0.1, interventions=measures), 60, solver, 200)
    assert (result.counts.sel(time=0, state="I") == 100).all()
    assert np.allclose(result.counts.sum("state"), 100)
    assert last(result, "R").median() == pytest.approx(30)


@every_solver
def test_a_condition_on_the_time_is_met_exactly_and_may_repeat(solver):
    weekly = Do(when="t % 7 >= 5", move="-> X", count=1, repeat=True)
    result = run(sc.Model({"X": 0}, interventions={"weekly": weekly}), 20, solver, 3)
    assert (result.flows.sel(transition="weekly") == (result.time % 7 == 5)).all()


@every_solver
def test_a_repeat_waits_for_its_expiry(solver):
    measure = Do(when="t % 2 < 1", set={"k": 1}, lasts=2.5, repeat=True)
    result = run(
        decay(0, 0, interventions={"measure": measure}),
        np.arange(0, 7, 0.25),
        solver,
        2,
        record=["k"],
    )
    assert (result.k == ((result.time < 5) | (result.time >= 6))).all()


@every_solver
def test_states_are_set_and_moved_in_one_stratum_or_all(solver):
    solver = with_step(solver, 0.125)
    measures = {
        "seed": Do(at=1, move="-> I['old']", count=4),
        "cull": Do(at=2, set={"I": 3, "R['young']": "I['young'] + 7"}),
        "birthday": Do(at=3, move="I -> I[age + 1]", share=1),
        "clinic": Do(at=4, set={"k['old']": 0.5}),
    }
    model = decay(0, 0, dims={"age": ["young", "middle", "old"]}, interventions=measures)
    result = run(model, 5, solver)
    assert (result.counts.sel(state="I", time=[1, 2, 3]) == [[0, 0, 4], [3, 3, 3], [0, 3, 6]]).all()
    assert (result.counts.sel(state="R", time=2) == [7, 0, 0]).all()
    assert (last(result, "I").sel(age="middle") == 3).all()
    assert_average(last(result, "I").sel(age="old"), 6 * np.exp(-0.5))


@every_solver
def test_a_register_draws_without_replacement(solver):
    table = pd.DataFrame({"time": [2, 1], "from": ["b", "a"], "to": ["c", "b"], "count": [4, 12]})
    states = {"S": {"a": 15}, "I": {"a": 5}, "R": {"a": 9}}
    model = sc.Model(
        states,
        dims={"farm": list("abc")},
        interventions={"trade": Do(table=table, move=["S", "I"])},
    )
    result = run(model, 2, solver)
    assert np.allclose(result.counts.sum("state").sel(time=2), [17, 8, 4])
    assert np.allclose(result.flows.sum("time").sel(transition="trade"), [12, 4, 0])
    assert_average(last(result, "I").sel(farm="c"), 1)
    if solver != "ode":
        assert_law(last(result, "I").sel(farm="c"), stats.hypergeom.pmf(range(5), 20, 5, 4))


# States that are not people


@every_solver
def test_a_reservoir_is_not_held_still(solver):
    solver = with_step(solver, 0.5)
    transitions = {
        "fill": "-> W @ 100",
        "decay": "W -> @ 0.5 * W",
        "infection": "S -> I @ 0.001 * W * S",
    }
    result = run(sc.Model({"W": 0, "S": 1, "I": 0}, {}, transitions, not_people=["W"]), 10, solver)
    assert np.allclose(
        result.counts.sel(state="W"), 200 * (1 - np.exp(-result.time / 2)), rtol=2e-6
    )
    assert np.allclose(result.flows.sel(transition="fill")[:, 1:], 100)
    assert_average(last(result, "S"), 0.201353)


@every_solver
def test_shedding_follows_the_cases(solver):
    transitions = ["I -> @ 0.2 * I", "-> W @ 1e12 * I", "W -> @ 0.5 * W"]
    result = run(sc.Model({"I": 5, "W": 0}, {}, transitions, not_people=["W"]), 6, solver)
    assert_average(last(result, "W"), 5e12 * (np.exp(-1.2) - np.exp(-3)) / 0.3)


@every_solver
def test_a_pulse_into_a_reservoir_trips_a_condition(solver):
    solver = with_step(solver, 1)
    transitions = ["-> W @ 1 + 400 * (200 < t < 200.25)"]
    result = run(
        sc.Model({"W": 0, "S": 1}, {}, transitions, not_people=["W"]),
        [0, 365],
        solver,
        2,
        until="W > 250",
    )
    np.testing.assert_allclose(result.stop_time, 200 + 50 / 401, rtol=1e-6)


@stochastic
def test_a_reservoir_delays_extinction(solver):
    solver = with_step(solver, 0.2)
    model = sc.models.cholera(beta=0.01, I=3)
    early, late = (run(model, end, solver, 500) for end in (30, 400))
    assert (last(early, "I") == 0).mean() > 0.9 and early.extinction_time.notnull().mean() < 0.05
    assert late.extinction_time.notnull().all() and late.extinction_time.median() < 15


# Dwell times


@every_kind_of_stay
def test_a_stay_begins_at_the_start(solver):
    model = sc.Model({"E": 1, "I": 0}, {}, {"onset": "E -> I after Gamma(mean=6, shape=3)"})
    result = run(model, 3, solver)
    assert_average(last(result, "E"), 0.808847)
    assert np.allclose(result.flows.sum("time").squeeze(), last(result, "I").squeeze())


@every_kind_of_stay
def test_splits_and_competing_death(solver):
    solver = with_step(solver, 0.02)
    transitions = {
        "onset": "E -> I @ 5 * E",
        "admission": "I -> H after Gamma(mean=4, shape=2) with severe",
        "recovery": "I -> R after Gamma(mean=9, shape=3) with 1 - severe",
        "death": "I -> @ 0.05 * I",
    }
    imports = {"import": Do(at=1, move="-> I", count=10)}
    model = sc.Model(
        {"E": 10, "I": 10, "H": 0, "R": 0}, {"severe": 0.3}, transitions, interventions=imports
    )
    result = run(model, [0, 120], solver, 2000)
    assert_average(last(result, "H"), 30 * 0.3 / (1 + 0.05 * 2) ** 2)
    assert_average(last(result, "R"), 30 * 0.7 / (1 + 0.05 * 3) ** 3)


@every_kind_of_stay
def test_movement_keeps_the_clock_and_the_exit(solver):
    transitions = [
        "I -> H after Gamma(mean=6, shape=3) with severe",
        "I -> R after Gamma(mean=6, shape=3) with 1 - severe",
        "I -> I[age + 1] @ 2 * I",
    ]
    model = sc.Model(
        {"I": [20, 0], "H": 0, "R": 0},
        {"severe": [0.2, 0.9]},
        transitions,
        dims={"age": ["young", "old"]},
    )
    result = run(model, 3, solver).sum("age")
    assert_average(last(result, "I"), 20 * 0.80884683)
    assert_average(last(result, "H"), 20 * 0.2 * (1 - 0.80884683))


@every_solver
@pytest.mark.parametrize("law, sd", [("LogNormal", 3), ("Weibull", 4.5), ("Gamma", 7)])
def test_any_stay_has_its_mean_and_sd(solver, law, sd):
    model = sc.Model({"E": 1}, {}, [f"E -> after {law}(mean=5, sd={sd})"], infected=["E"])
    if solver == "ode":
        left = run(model, np.linspace(0, 400, 8001), solver).counts.squeeze()
        moments = [integrate.simpson(left * weight, x=left.time) for weight in (1, 2 * left.time)]
        np.testing.assert_allclose(moments, [5, 25 + sd**2], rtol=1e-5)
    else:
        stays = run(model, [0, 400], solver).extinction_time
        assert_mean(stays, 5)
        assert_mean((stays - 5) ** 2, sd**2)


@stochastic
@pytest.mark.parametrize("shape, chance", [(1, 0.5), (3, 0.330533)])
def test_the_shape_of_a_stay_changes_extinction(solver, shape, chance):
    transitions = ["-> I @ 0.4 * I", f"I -> after Gamma(mean=5, shape={shape})"]
    result = run(sc.Model({"I": 1}, {}, transitions), [0, 150], solver, 4000, until="I >= 25")
    assert_chance(result.extinction_time.notnull(), chance)


# States with their own dimensions

STRAINS, PLACES = {"strain": ["a", "b"]}, {"age": ["young", "old"], "patch": [1, 2, 3]}


def final(result, state):
    return series(result, "counts", state).isel(time=-1)


@every_solver
def test_strains_compete_for_one_pool(solver):
    model = sc.Model(
        {"S": 100, "I": 0},
        {"k": [0.5, 1.5]},
        {"infection": "S -> I @ k * S"},
        dims=STRAINS,
        state_dims={"S": []},
    )
    result = run(model, 1, with_step(solver, 0.5), 2000)
    assert np.allclose(result.S + result.counts.sum(["state", "strain"]), 100)
    assert np.allclose(result.flows.sum(["time", "transition"]), last(result, "I"))
    assert_average(last(result, "I").sel(strain="b"), 75 * (1 - np.exp(-2)))


@every_solver
def test_a_shared_state_is_drained_once_and_filled_by_all(solver):
    model = sc.Model(
        {"I": [4, 6], "R": 50, "W": 0},
        {},
        ["I -> R @ 0.2 * I", "R -> @ 0.5 * R", "-> W @ total(I)", "W -> @ 0.5 * W"],
        dims=STRAINS,
        state_dims={"R": [], "W": []},
        not_people=["W"],
    )
    result, passing = run(model, [0, 3], solver, 1000), 10 * (np.exp(-0.6) - np.exp(-1.5)) / 0.3
    assert_average(final(result, "R"), 50 * np.exp(-1.5) + 0.2 * passing)
    assert_average(final(result, "W"), passing)


@every_kind_of_stay
def test_stays_in_states_of_different_dimensions(solver):
    transitions = {
        "onset": "E -> I after Gamma(mean=m, shape=2) with p",
        "hatching": "L -> M after Gamma(mean=6, shape=3)",
        "death": "L -> @ 0.1 * L",
        "flight": "L -> L[patch + 1] @ 0.3 * L",
    }
    model = sc.Model(
        {"E": [10, 20], "I": 0, "L": [30, 0, 0], "M": 0},
        {"m": {"young": 2, "old": 4}, "p": {1: 0.5, 2: 0.3, 3: 0.2}},
        transitions,
        dims=PLACES,
        state_dims={"E": ["age"], "L": ["patch"], "M": []},
    )
    result = run(model, [0, 3], solver, 1000)
    assert_average(last(result, "I").sel(age="old", patch=2), 6 * stats.gamma.cdf(3, 2, scale=2))
    assert np.allclose(series(result, "flows", "onset").sum("time"), last(result, "I"))
    assert_average(final(result, "L").sum("patch"), 30 * 0.80884683 * np.exp(-0.3))
    assert_average(final(result, "M"), 30 * stats.gamma.cdf(3, 3, scale=1 / 0.6) / 1.2**3)


@pytest.mark.parametrize("solver", [sc.solvers.binomial(dt=0.5), "binomial", "abm", "ode"])
def test_a_fixed_stay_in_a_shared_state(solver):
    model = sc.Model(
        {"Q": 40, "I": 0},
        {"p": [0.25, 0.75]},
        ["Q -> I after Fixed(2) with p"],
        dims=STRAINS,
        state_dims={"Q": []},
    )
    result = run(model, [0, 1.9, 2.1], solver, 500)
    assert np.allclose(result.Q, [40, 40, 0])
    assert_average(last(result, "I").sel(strain="a"), 10)


@every_kind_of_stay
def test_interventions_on_states_of_different_dimensions(solver):
    table = pd.DataFrame({"time": [3], "from": [1], "to": [2], "count": [15]})
    measures = {
        "release": Do(at=1, move="-> M[1]", count=10),
        "cull": Do(at=2, set={"W": "total(H)"}),
        "trade": Do(table=table, move=["H", "M"]),
        "rest": Do(at=4, move="H -> R", share=1),
    }
    model = sc.Model(
        {"H": {1: 10}, "M": 0, "W": 0, "R": 0},
        {},
        ["M -> after Gamma(mean=1e9, shape=2)"],
        dims=PLACES,
        state_dims={"M": ["patch"], "W": [], "R": ["age"]},
        interventions=measures,
    )
    result = run(model, 4, with_step(solver, 1), 500)
    assert np.allclose(result.W, [0, 0, 20, 20, 20])
    assert np.allclose(result.trade.sum("time"), [15, 0, 0])
    assert np.allclose(final(result, "R"), 10)
    assert_average(final(result, "M").sel(patch=2), 5)


@stochastic
def test_many_strata_share_one_pool(solver):
    model = sc.Model(
        {"S": 3, "I": 1},
        {},
        ["S -> I @ 0.001 * S * I"],
        dims={"strain": range(200)},
        state_dims={"S": []},
    )
    assert_chance(run(model, [0, 1], solver, 1000).S[:, -1] == 3, np.exp(-0.6))


# Initial counts that are expressions


@every_kind_of_stay
def test_initial_counts_follow_sweeps_draws_and_the_first_time(solver):
    model = sc.Model(
        {"I": "round(share * people)", "R": "ceil(t)", "W": "share / 3"},
        {"share": 0.5, "k": 1, "people": sc.steps({0: [100, 200], 4: [300, 407]})},
        ["I -> after Gamma(mean=6 * k, shape=3)"],
        dims=STRAINS,
        state_dims={"W": []},
        not_people=["W"],
    )
    options = {"solver": with_step(solver, 0.01), "seed": 1}
    swept = sc.ensemble(
        model, [4.5, 5], 2, **options, sweep={"share": [0.1, 0.2]}, draws={"k": [1, 2]}
    )
    drawn = sc.ensemble(model, [4.5, 5], 2, **options, draws={"share": [0.1, 0.2]})
    for result in (swept.sel(run=1), drawn):
        assert (result.counts.sel(time=4.5) == [[[30, 41], [5, 5]], [[60, 81], [5, 5]]]).all()
        assert np.allclose(result.W.sel(time=5), [0.1 / 3, 0.2 / 3])
    result = run(model.replace(share=0.1), [0, 3], solver, 500)
    assert_average(last(result, "I").sum("strain"), 30 * 0.80884683)


@every_solver
def test_an_initial_count_must_be_a_count(solver):
    model = sc.Model({"X": "10 * n"}, {"n": 0.7}, ["X -> @ X"])
    assert (run(model, 1, solver, 2).counts.sel(time=0) == pytest.approx(7)).all()
    with pytest.raises(sc.ModelError, match="initial count"):
        run(model, 1, solver, 2, sweep={"n": [1, -1]})
    if solver != "ode":
        with pytest.raises(sc.ModelError, match="round"):
            run(model, 1, solver, 2, sweep={"n": [1, 1.25]})


# Cumulative flows, totals and rounding


@every_solver
def test_a_stock_of_doses_runs_out(solver):
    rules = {"jab": "S -> V @ 0.2 * S * (total(cumulative(jab)) < 300)", "waning": "V -> S @ V"}
    result = run(sc.Model({"S": 200, "V": 0}, {}, rules, dims=STRAINS), [0, 20], solver, 100)
    given = result.flows.sel(transition="jab").sum(["time", "strain"])
    overshoot = 8 if solver == STOCHASTIC["binomial"] else 1e-4  # a given step is taken whole
    assert (given > 300 - 1e-4).all() and (given < 300 + overshoot).all()


@every_solver
def test_a_rate_grows_with_its_own_events(solver):
    model = sc.Model(
        {"X": 0}, {}, {"arrival": "-> X @ 1 + cumulative(arrival)", "loss": "X -> @ X"}
    )
    result = run(model, [0, 1], solver, 2000, record=["flows", "cumulative(arrival)"])
    assert np.allclose(result["cumulative(arrival)"], result.flows.sel(transition="arrival"))
    assert_average(result["cumulative(arrival)"][:, -1], np.e - 1)


@every_kind_of_stay
def test_cumulative_flows_of_stays_reservoirs_and_moves(solver):
    flows = {
        "onset": "E -> I after Gamma(mean=2, shape=2)",
        "travel": "I -> I[q] @ 0.3 * I for q in strain",
        "shedding": "-> W @ total(I)",
    }
    measures = {"visit": Do(when="cumulative(onset) >= 8", move="-> E['b']", count=3)}
    dims = {"dims": STRAINS, "state_dims": {"W": []}, "not_people": ["W"]}
    model = sc.Model({"E": 6, "I": 0, "W": 0}, {}, flows, **dims, interventions=measures)
    names = {name: f"cumulative({name})" for name in [*flows, *measures]}
    result = run(model, 12, with_step(solver, 0.1), 20, record=["flows", *names.values()])
    for name, cumulative in names.items():
        so_far = series(result, "flows", name).cumsum("time")
        np.testing.assert_allclose(result[cumulative], so_far, rtol=1e-4, atol=1e-4)
    assert np.allclose(result["cumulative(visit)"][:, -1], [0, 3])


@stochastic
def test_recording_a_cumulative_flow_or_a_snapshot_changes_no_run(solver):
    model, more = sc.models.sir(S=9900, I=100), ["cumulative(infection)"]
    more += ["snapshot"] * (solver != "abm")
    plain, fuller = (run(model, 5, solver, 5, record=["counts", *each]) for each in ([], more))
    xr.testing.assert_equal(plain.counts, fuller.counts)


@every_solver
@pytest.mark.parametrize("rate, mean", [("round(t)", 4.5), ("ceil(t)", 6)])
def test_a_rate_may_round_the_time(solver, rate, mean):
    result = run(sc.Model({"X": 0}, {}, [f"-> X @ {rate}"]), [0, 3], with_step(solver, 0.5), 2000)
    assert_average(last(result, "X"), mean)


@every_solver
def test_rates_are_per_unit_of_time_beside_dates(solver):
    model = decay(100, sc.steps({"2024-01-01": 0.1, "2024-01-15": 0.3}), time_unit="week")
    result = run(model, ["2024-01-01", "2024-01-22"], with_step(solver, 0.25), 1000)
    assert_average(last(result, "I"), 100 * np.exp(-0.5))


# Studies


@every_solver
def test_a_sweep_is_its_separate_calls(solver):
    model, values = sc.models.sir(S=95), {"beta": [0.2, 0.5], "I": [2, 5]}
    swept = run(model, 20, solver, 30, sweep=values)
    xr.testing.assert_allclose(
        swept.sel(beta=0.2, I=5, drop=True), run(model.replace(beta=0.2, I=5), 20, solver, 30)
    )
    assert (swept.counts.sel(time=0, state="I") == swept.I).all()


@every_solver
def test_draws_give_each_run_its_value(solver):
    result = sc.ensemble(
        decay(1000, 1), 2, 100, solver=solver, seed=1, draws={"k": stats.uniform(0.1, 1)}
    )
    chance = np.exp(-2 * result.k)
    errors = (last(result, "I") - 1000 * chance) / np.sqrt(1000 * chance * (1 - chance))
    assert abs(errors).max() < (1e-5 if solver == "ode" else Z + 1)
    assert result.k.dims == ("run",) and result.k.std() > 0.2


@every_kind_of_stay
def test_all_features_at_once_are_the_same_in_any_ensemble(solver, monkeypatch):
    if isinstance(solver, ByRejection):  # a result names only its solver, which must choose alike
        monkeypatch.setattr(sc.solvers.gillespie, "rejects", ByRejection.rejects)
    model = sc.Model(
        {"S": 60, "E": 0, "I": {"a": 4}, "R": 0, "W": 0},
        {
            "beta": "0.5 * season * (1 + 0.3 * cos(t))",
            "season": sc.linear({0: 1, 20: 0.5}),
            "M": [[0, 0.1], [0.2, 0]],
        },
        {
            "infection": "S -> E @ beta * S * (I / N + W / 1e3)",
            "onset": "E -> I after Gamma(mean=3, shape=2)",
            "recovery": "I -> R @ 0.2 * I",
            "travel": "E -> E[q] @ M[patch, q] * E for q in patch",
            "shedding": "-> W @ I",
            "decay": "W -> @ 0.3 * W",
        },
        dims={"patch": ["a", "b"]},
        not_people=["W"],
        interventions={
            "lockdown": Do(when="I > 8", set={"beta": 0.05}, lasts=4),
            "doses": Do(at=6, move="S -> R", share=0.3),
        },
    )
    n_runs, options = (
        10 if solver in ("ode", EXACT_DWELLS) else 70,
        {"solver": solver, "seed": 1, "draws": {"S": np.arange(40, 110)}},
    )
    many = sc.ensemble(model, 25, n_runs, **options, threads=1)
    xr.testing.assert_equal(
        many, sc.ensemble(model, 25, n_runs, **options, threads=2, chunks=n_runs // 2 - 2).compute()
    )
    xr.testing.assert_equal(many.sel(run=[9]), sc.rerun(many.sel(run=[9])))
    people = many.counts.drop_sel(state="W").sum(["state", "patch"])
    assert abs(people - 2 * many.S - 4).max() < 1e-6
    lost = many.flows.sel(transition=["infection", "doses"]).sum("transition")[:, 1:]
    assert np.allclose(-many.counts.sel(state="S").diff("time"), lost, atol=1e-6)


# Delays and campaigns


@every_solver
def test_an_intervention_acts_after_its_delay(solver):
    shut = Do(when="X >= 20", delay=3, set={"k": 0})
    model = sc.Model({"X": 0}, {"k": 10}, ["-> X @ k"], interventions={"shut": shut})
    assert_average(last(run(model, [0, 12], solver, 1000), "X"), 50)


@every_solver
def test_doses_do_not_multiply_with_the_strata(solver):
    doses = {"doses": Do(at=0, move="S -> V", rate=40, order=["old", "young"])}
    model = sc.Model({"S": [600, 300], "V": 0}, dims={"age": ["young", "old"]}, interventions=doses)
    waiting = run(model, [0, 7.25, 7.5, 22.25, 22.5], solver, 5).counts.sel(state="S")
    assert np.allclose(waiting, [[600, 300], [600, 10], [600, 0], [10, 0], [0, 0]], atol=1e-6)


# Noise


@every_solver
@pytest.mark.parametrize("every", [0.5, 4])
def test_noise_is_not_scaled_by_the_step(solver, every):
    params = {"noise": sc.gamma_noise(sd=0.5**0.5, every=every)}
    model = sc.Model({"S": 100}, params, ["S -> @ 0.3 * S * noise"])
    result = sc.ensemble(model, [0, 4], 2000, solver=with_step(solver, 0.5), seed=1)
    assert_mean(last(result, "S"), 100 * 1.15**-8)


@every_solver
def test_a_random_walk_is_followed_exactly(solver):
    model = sc.Model({"X": 0}, {"walk": sc.random_walk(sd=0.4, every=1)}, ["-> X @ exp(walk)"])
    result = sc.ensemble(model, [0, 4], 2000, solver=with_step(solver, 0.5), seed=1)
    assert_mean(last(result, "X"), np.exp(0.08 * np.arange(4)).sum())


# Going on

RESUMABLE = {name: solver for name, solver in ALL.items() if name != "abm"}
resumable = pytest.mark.parametrize("solver", RESUMABLE.values(), ids=RESUMABLE)


def in_legs(model, times, solver, n_runs):
    result = None
    for span in itertools.pairwise(times):
        result = run(model, span, solver, n_runs, start=result, record=["counts", "snapshot"])
    return result


@resumable
def test_clocks_moves_and_triggers_outlive_a_join(solver):
    measures = {
        "doses": Do(at=8, move="-> V", count=100),
        "lockdown": Do(when="t % 4 >= 3", move="-> L", count=1),
    }
    stay = ["I -> after Gamma(mean=10, shape=10)"]
    model = sc.Model({"I": 100, "V": 0, "L": 0}, {}, stay, interventions=measures)
    result = in_legs(model, [0, 8, 12], solver, 200)
    assert_average(last(result, "I"), 24.239216)
    assert (last(result, "V") == 100).all() and (last(result, "L") == 1).all()


@resumable
def test_one_seed_serves_every_leg(solver):
    arrived = last(in_legs(sc.Model({"X": 0}, {}, ["-> X @ 10"]), range(11), solver, 500), "X")
    assert_average(arrived if solver == "ode" else (arrived - 100) ** 2, 100)

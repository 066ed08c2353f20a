"""Branching runs and theory where the uninfected move, or the rates turn on the first cases."""

import warnings

import numpy as np
import pytest
import xarray as xr
from sampling_error import assert_chance, assert_mean
from test_theory import kendall
from test_theory_limits import FATES, MEANS, households, only_note, with_infection
from test_uninfected import VACCINATION, WANING, branch, sirv

import stochcomp as sc
from stochcomp.theory import growth_rate, p_extinct, r0, rt

Do, approx = sc.Intervention, pytest.approx
strict = pytest.mark.filterwarnings("error::stochcomp.ValidityWarning")


@pytest.mark.parametrize("nu", [0.1, 0.007, 0.002])
@strict
def test_slow_vaccination_agrees_with_full_runs(nu):
    model = sirv(VACCINATION, nu=nu)
    full = sc.ensemble(model, [0, 3000], 600, solver="gillespie", seed=1, until="I + R > 464")
    assert_chance(full.extinction_time.notnull(), p_extinct(model))
    assert_chance(branch(model, [0, 3000], record=[]).stop_time.isnull(), p_extinct(model))


def test_theory_and_runs_draw_the_line_at_the_population():
    """The lines have some 200,000 cases: far more than a village has, and few in a country."""
    village, country = (sirv(VACCINATION, nu=0.01, S=people) for people in (1000, 10**8))
    full = sc.ensemble(village, [0, 3000], 600, solver="gillespie", seed=1, until="I + R > 100")
    for runs in (full, branch(village, [0, 3000], record=[])):
        assert_chance(runs.stop_time.isnull(), p_extinct(village))
    assert p_extinct(country) == approx(1)
    assert branch(country, [0, 3000], 20, record=[]).stop_time.isnull().all()


@pytest.mark.parametrize("question", [p_extinct, lambda model: branch(model, [0, 400], 5)])
def test_a_major_outbreak_that_is_ended_later_gets_a_note(question):
    def locked(day):
        return sc.models.sir(S=10_000, beta=sc.steps({0: 0.3, day: 0.03}))

    for model in (sirv(VACCINATION, nu=0.02), locked(40)):
        with pytest.warns(sc.ValidityWarning, match="major outbreak, of over 464 cases"):
            question(model)
    with warnings.catch_warnings(action="error"):
        question(locked(5))


def test_a_swept_pulse_is_seen_by_the_take_off_weights():
    """The pulse ends nearly every line, so a run that is stopped before it is stopped too soon."""
    model = sc.models.sir(S=10**6).extend(
        params={"day": 20, "gamma": "0.1 + 900 * (day < t < day + 0.01)"}
    )
    runs = branch(model, [0, 300], 2000, sweep={"day": [20, 25.5]}, record=[])
    for day in (20, 25.5):
        growth, spared = np.exp(0.2 * day), np.exp(-9) * 2 / 3
        survives = growth * spared / (1 + 1.5 * (growth - 1) * spared)
        assert_chance(runs.stop_time.sel(day=day).notnull(), survives)


def test_a_drawn_switch_is_seen_by_the_take_off_weights():
    model = sc.models.sir(S=10**6).extend(params={"day": 20, "beta": "0.3 if t < day else 0.05"})
    runs = branch(model, [0, 30], 900, draws={"day": np.resize([20, 25, 29], 900)}, record=[])
    assert runs.stop_time.isnull().all()
    known = kendall(lambda t: 0.3 if t < 20 else 0.05, 0.1, 0, 30, [20])
    assert_chance(runs.extinction_time[::3].notnull(), known)


def test_a_named_amount_reads_the_counts_before_the_move():
    meal = {"meal": Do(at=10, move="S -> I", count="exposed")}
    model = sirv(VACCINATION, I=0, beta=0, gamma=0).extend(params={"exposed": "floor(S / 100)"})
    model = model.extend(
        interventions={"campaign": Do(at=10, move="S -> V", count="half"), **meal},
        params={"half": "S / 2"},
    )
    runs = branch(model, [0, 11], 3, record=["flows", "half"])
    left = 10_000 / np.e
    np.testing.assert_allclose(runs.flows.sel(transition="campaign").sum("time"), left / 2, atol=1)
    assert (runs.flows.sel(transition="meal").sum("time") == left // 200).all()


def test_a_pilot_follows_each_swept_mean():
    """Nothing happens in the first case, and the second needs short steps."""
    model = sirv({}, S=0, V=10**9, beta=2, gamma=0, I=0).extend(
        params={"omega": 0.0}, transitions={"waning": "V -> S @ omega * V"}, states={"I": 1}
    )
    lockdown = model.extend(interventions={"end": Do(at=3, set={"beta": 0, "gamma": 1})})
    runs = branch(lockdown, [0, 2], 4000, "binomial", sweep={"omega": [0, 5]}, record=["counts"])
    assert_mean(runs.counts.sel(state="I", time=2, omega=5), np.exp(2 * (2 - 0.2)))


def isolating(rate, **states):
    return sc.models.sir(S=20_000).extend(states=states, transitions={"isolation": rate})


@pytest.mark.parametrize("question", FATES)
@strict
def test_guards_on_what_the_first_cases_fill_or_use_up(question):
    beds = isolating("I -> H @ 0.3 * I * (H < 20)", H=0, I=10)
    stock = isolating("I + Z -> R @ 0.3 * I * (Z > 0)", Z=3).extend(not_people=["Z"])
    alarm = with_infection("S * I / N * (0.3 if R < 3 else 0.05)")
    for model, state in [(beds, "H"), (stock, "Z"), (alarm, "R")]:
        assert f"changed {state!r}" in only_note(question, model)
    question(isolating("I -> H @ 0.3 * I * (H < 2000)", H=0))
    question(isolating("I -> H @ 0.05 * I * (H < 50)", H=0))
    question(with_infection("beta * S * I / N * (1 - 0.5 * R / N)"))


@strict
def test_a_missing_n_where_no_one_recovers():
    def si(rate):
        return sc.models.si().extend(transitions={"infection": f"S -> I @ {rate} * S * I"})

    with pytest.warns(sc.ValidityWarning, match="/ N"):
        sc.simulate(si(0.3), 1, solver="gillespie", seed=1)
    for question in (r0, growth_rate, p_extinct):
        assert "/ N" in only_note(question, si(0.3))
        question(si(3e-4))


@pytest.mark.parametrize("question", MEANS + FATES)
def test_households_where_no_one_recovers_are_refused(question):
    with pytest.raises(sc.ModelError, match="full runs"):
        question(households(n=20, gamma=0))


def test_each_answer_is_refused_once_the_infected_move_it_by_a_fifth():
    near_critical = sc.models.sir(S=960, I=40, beta=0.12)
    assert r0(near_critical) == approx(1.2)
    doomed = sc.models.sir(S=100, I=400, R=500)
    for question in (
        lambda: growth_rate(near_critical),
        lambda: growth_rate(sc.models.si(S=300, I=700)),
        lambda: p_extinct(doomed, by=100),
        lambda: sc.theory.outbreak_size(doomed, 500),
    ):
        with pytest.raises(sc.ModelError, match=r"theory\.rt"):
            question()


@strict
def test_cases_removed_day_by_day_get_a_note():
    tests = Do(at=np.arange(1, 50), move="I -> R", share=0.3)
    model = sc.models.sir(S=10**5, I=100).extend(interventions={"tests": tests})
    with warnings.catch_warnings(action="ignore"):
        run = sc.simulate(model, 20, solver="ode")
    for question in (r0, growth_rate):
        assert "'tests'" in only_note(question, model)
    with pytest.warns(sc.ValidityWarning, match="'tests'"):
        rt(run)


def test_models_of_one_shape_keep_their_own_numbers():
    stay = {"recovery": "I -> R after Gamma(mean=10, shape=k)"}
    closure = {"closure": Do(at="day", set={"beta": "low"})}
    model = sc.models.sir().extend(
        params={"k": 1, "day": 5, "low": 0.2}, transitions=stay, interventions=closure
    )
    assert [r0(model.replace(day=day, low=0.15)) for day in (5, 0)] == approx([3, 1.5])
    assert growth_rate(model) == approx(0.2)
    rate = growth_rate(model.replace(k=2))
    assert 0.3 * (1 - (1 + 5 * rate) ** -2) / rate == approx(1)
    for first in (0.3, 0.5):
        assert r0(sc.models.sir(beta=sc.steps({0: first, 9: 0.1}), S=500, R=500)) == approx(
            5 * first
        )


@pytest.mark.parametrize("dims", [{}, {"age": range(2)}])
def test_rt_where_the_ode_slides_along_a_guard(dims):
    """Full beds take in as many as they let out: 0.05 * 50 a day."""
    model = isolating("I -> H @ 0.3 * I * (H < 50)", H=0, I=200).extend(
        dims=dims, transitions={"discharge": "H -> R @ 0.05 * H"}
    )
    run = sc.simulate(model, [0, 0.1, 10, 20], solver="ode")
    np.testing.assert_allclose(rt(run.isel(time=[0, 1])), 0.75, rtol=0.02)
    with pytest.raises(sc.ModelError, match="'isolation'.*record="):
        rt(run)
    named = model.extend(
        params={"free": "H < 50"}, transitions={"isolation": "I -> H @ 0.3 * I * free"}
    )
    run = sc.simulate(named, [0, 10, 20], solver="ode", record=["counts", "free"])
    counts = run.counts.isel(time=[1, 2]).mean(list(dims))
    share = counts.sel(state="S") / counts.sum("state")
    known = 0.3 * share / (0.1 + 2.5 / counts.sel(state="I"))
    np.testing.assert_allclose(rt(run)[1:], known, rtol=1e-5)


def test_the_uninfected_have_their_mean_flows():
    model = sirv(VACCINATION | WANING, I=5, V=1000).extend(dims={"age": range(2)})
    options = {"sweep": {"nu": [0.001, 0.1]}, "draws": {"S": np.resize([10_000, 20_000], 6)}}
    runs = branch(model, [0, 3, 40], 6, **options)
    net = runs.flows.sel(transition="vaccination") - runs.flows.sel(transition="waning")
    stop = runs.stop_time.fillna(40)
    assert (stop < 40).any() and (stop == 40).any()
    rate, level = runs.nu + 0.02, runs.nu / (runs.nu + 0.02) * (runs.S + 1000)
    gained = (level - 1000) * -np.expm1(-rate * stop)
    assert abs(net.sum("time") / gained - 1).max() < 1e-3
    xr.testing.assert_equal(branch(model, [0, 3, 40], 6, chunks=4, **options).compute(), runs)
    balanced = branch(sc.models.open_sir(mu=0.02, beta=0), [0, 10], 2)
    np.testing.assert_allclose(balanced.flows.sel(transition="birth", time=10), 199.8)


@strict
def test_a_date_after_the_origin_is_not_the_start_of_a_run():
    model = sirv(VACCINATION, nu=0.01).extend(origin="2024-01-01")
    days = {"start": "2024-04-01", "by": "2024-05-01"}
    with pytest.warns(sc.ValidityWarning, match="origin at the start"):
        p_extinct(model, **days)
    with warnings.catch_warnings(action="ignore"):
        runs = branch(model, list(days.values()), record=[])
    chance = p_extinct(model.extend(origin=days["start"]), **days)
    assert_chance(runs.extinction_time.notnull(), chance)

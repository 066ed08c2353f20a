"""Theory and branching runs when the uninfected move, against Kendall's formula."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sampling_error import assert_chance, assert_law, assert_mean
from scipy import integrate, stats
from test_conformance import stochastic
from test_theory import kendall

import stochcomp as sc
from stochcomp.theory import growth_rate, outbreak_size, p_extinct, p_extinct_now, r0

Do, approx = sc.Intervention, pytest.approx


def sirv(transitions, interventions=None, **values):
    model = sc.models.sir(S=10_000).extend(
        states={"V": 0},
        params={"nu": 0.1},
        transitions=transitions,
        interventions=interventions or {},
    )
    return model.replace(**values)


def branch(model, times, n_runs=4000, solver="gillespie", **options):
    return sc.ensemble(model, times, n_runs, solver=solver, branching=True, seed=1, **options)


def extinct(share, start, end, kinks=()):
    """SIR's chance of extinction, with this susceptible share at each time."""
    return kendall(lambda t: 0.3 * share(t), 0.1, start, end, [k for k in kinks if start < k < end])


VACCINATION = {"vaccination": "S -> V @ nu * S"}
WANING = {"waning": "V -> S @ 0.02 * V"}
HALF = {"campaign": Do(at=10, move="S -> V", share=0.5)}
# Each model, its susceptible share in closed form, and the times at which that has a corner.
MOVING = {
    "rate": (sirv(VACCINATION), lambda t: np.exp(-0.1 * t), []),
    "doses": (sirv({"doses": "S -> V @ 400 * (S > 0)"}), lambda t: max(1 - t / 25, 0), [25]),
    "doses to a target": (
        sirv({"doses": "S -> V @ 400 * (S > 0) * (V < 5000)", **WANING}),
        lambda t: max(2 * np.exp(-0.02 * t) - 1, 0.5),
        [50 * np.log(4 / 3)],
    ),
    "waning": (sirv(WANING, S=2000, V=8000), lambda t: 1 - 0.8 * np.exp(-0.02 * t), []),
    "campaign": (
        sirv(WANING, HALF),
        lambda t: 1 - 0.5 * np.exp(-0.02 * (t - 10)) * (t >= 10),
        [10],
    ),
    "switched on": (
        sirv(VACCINATION, {"rollout": Do(at=5, set={"nu": 0.1}, lasts=4)}, nu=0),
        lambda t: np.exp(-0.1 * np.clip(t - 5, 0, 4)),
        [5, 9],
    ),
    "births": (
        sirv({"birth": "-> S @ 100"}, S=2000, V=8000),
        lambda t: 1 - 8000 / (10_000 + 100 * t),
        [],
    ),
    "gamma stay": (
        sirv({"waning": "V -> S after Gamma(mean=20, shape=3)"}, S=2000, V=8000),
        lambda t: 1 - 0.8 * stats.gamma.sf(t, 3, scale=20 / 3),
        [],
    ),
    "fixed stay": (
        sirv({"waning": "V -> S after Fixed(20)"}, HALF),
        lambda t: 1 - 0.5 * (10 <= t < 30),
        [10, 30],
    ),
}


@pytest.mark.parametrize("name", MOVING)
def test_the_uninfected_follow_their_mean(name):
    model, share, kinks = MOVING[name]
    for at in (0, 12, 40):
        assert r0(model, at=at) == approx(3 * share(at), abs=1e-4)
    known = [[extinct(share, start, end, kinks) for end in (20, 100)] for start in (0, 15)]
    np.testing.assert_allclose(p_extinct(model, by=[20, 100], start=[0, 15]), known, atol=1e-5)
    assert p_extinct(model) == approx(extinct(share, 0, 1000, kinks), abs=1e-5)


@pytest.mark.parametrize("name", MOVING)
def test_branching_runs_follow_the_same_mean(name):
    model, share, kinks = MOVING[name]
    runs = branch(model, [0, 12, 40], record=["counts"])
    assert_chance(runs.extinction_time.notnull(), extinct(share, 0, 40, kinks))
    counts = runs.counts.where(runs.extinction_time.notnull()).mean("run")
    found = counts.sel(state="S") / counts.sum("state")
    np.testing.assert_allclose(found[1:], [share(12), share(40)], atol=1e-3)


@stochastic
def test_every_solver_sees_vaccination(solver):
    model, share, _ = MOVING["rate"]
    runs = branch(model, [0, 20, 100], solver=solver, record=["counts"])
    assert runs.stop_time.isnull().all()
    assert_chance(runs.extinction_time <= 30, extinct(share, 0, 30))
    assert_mean(runs.counts.sel(state="I", time=20), np.exp(3 * (1 - np.exp(-2)) - 2))


@stochastic
def test_runs_take_off_once_immunity_has_waned(solver):
    model, share, _ = MOVING["waning"]
    runs = branch(model, [0, 400], solver=solver, record=[])
    assert (runs.extinction_time.notnull() != runs.stop_time.notnull()).all()
    assert_chance(runs.extinction_time.notnull(), extinct(share, 0, 1000))


def test_each_swept_and_drawn_value_has_its_own_mean():
    model = sirv(VACCINATION | WANING)
    nus = np.resize([0.0, 0.01, 0.1], 6000)
    options = {"sweep": {"V": [0, 10_000]}, "draws": {"nu": nus}, "record": ["counts"]}
    runs = branch(model, [0, 30], 6000, **options)
    for nu in nus[:3]:
        for immune in (0, 10_000):

            def share(t, nu=nu, first=10_000 / (10_000 + immune)):
                last = 0.02 / (0.02 + nu)
                return last + (first - last) * np.exp(-(0.02 + nu) * t)

            some = runs.sel(V=immune).isel(run=nus == nu)
            assert_chance(some.extinction_time.notnull(), extinct(share, 0, 30))
            left = some.counts.sel(state="S", time=30).mean()
            assert left == approx((10_000 + immune) * share(30), rel=1e-3)
    few = branch(model, [0, 30], 2, **options)
    xr.testing.assert_equal(few, runs.isel(run=slice(2)))
    xr.testing.assert_equal(sc.rerun(few), few)
    xr.testing.assert_equal(branch(model, [0, 30], 2, chunks=1, **options).compute(), few)


def test_interventions_draw_on_the_uninfected_who_are_left():
    model = sirv(VACCINATION, I=0, beta=0).extend(
        params={"day": 10}, interventions={"meal": Do(at="day", move="S -> I", share=1e-3)}
    )
    runs = branch(model, [0, 60], sweep={"day": [10, 20]}, record=["flows"])
    for day in (10, 20):
        exposed = 10 * np.exp(-0.1 * day)
        assert_mean(runs.flows.sel(day=day, transition="meal").sum("time"), exposed)
        lasting = np.exp(-exposed * np.exp(-1))
        assert p_extinct(model.replace(day=day), by=day + 10) == approx(lasting, rel=1e-3)


def test_ageing_and_a_table_of_moves():
    model = sc.models.sir().extend(
        dims={"age": ["young", "old"]},
        states={"S": [10_000, 0], "I": [0, 1]},
        params={"beta": [0, 0.3], "N": 10_000},
    )
    ageing = model.extend(transitions={"ageing": "S -> S[age + 1] @ 0.05 * S"})
    known = extinct(lambda t: 1 - np.exp(-0.05 * t), 0, 1000)
    assert p_extinct(ageing) == approx(known, rel=1e-6)
    assert_chance(branch(ageing, [0, 500], record=[]).extinction_time.notnull(), known)
    table = pd.DataFrame({"time": [5], "from": "young", "to": "old", "count": 4000})
    moved = model.extend(interventions={"register": Do(table=table, move=["S", "I"])})
    assert (r0(moved, at=4), r0(moved, at=5)) == approx((0, 1.2))


def test_a_season_of_vectors():
    model = sc.models.host_vector(S=100_000, Sv=200_000).extend(
        transitions={
            "hatching": "-> Sv @ 20_000 * (1 + 0.8 * sin(t / 10))",
            "vector_death": "Sv -> @ mu * Sv",
            "vector_turnover": "Iv -> @ mu * Iv",
        }
    )

    def vectors(t):
        return 2 + 0.8 * (np.sin(t / 10) - np.cos(t / 10) + np.exp(-t / 10))

    def backward(t, q):
        person, vector = q
        return [
            -0.1 * (1 - person) - 0.125 * vectors(t) * person * (vector - 1),
            -0.1 * (1 - vector) - 0.125 * vector * (person - 1),
        ]

    known = integrate.solve_ivp(backward, (900, 0), [0, 0], rtol=1e-9, atol=1e-12).y[0, -1]
    assert r0(model, at=50) ** 2 == approx(1.25**2 * vectors(50))
    assert p_extinct(model) == approx(known, rel=1e-6)
    assert_chance(branch(model, [0, 600], record=[]).extinction_time.notnull(), known)
    with pytest.raises(sc.ModelError, match="no equilibrium"):
        r0(model, at="equilibrium")


def test_a_reservoir_among_people_who_are_vaccinated():
    model = sc.models.cholera(I=0, W=2e7).extend(transitions={"jab": "S -> R @ 0.05 * S"})
    assert p_extinct(model, by=0) == approx(np.exp(-9999 * 2e-5 / 0.25), rel=1e-6)
    runs = branch(model, [0, 30, 300], record=[])
    assert_chance(runs.extinction_time <= 30, p_extinct(model, by=30))


def test_equilibrium():
    model = sirv(VACCINATION | WANING, nu=0.01)
    at = "equilibrium"
    assert (r0(model, at=at), growth_rate(model, at=at)) == approx((2, 0.1))
    assert (p_extinct(model, start=at), p_extinct_now(model, start=at)) == approx((0.5, 0.5))
    assert p_extinct(model, by=10, start=at) == approx(extinct(lambda t: 2 / 3, 0, 10))
    assert outbreak_size(model, 3, start=at)[1] == approx(1 / 3)
    slow = {"birth": "-> S @ 0.4 * mu * N", "vaccinated_birth": "-> R @ 0.6 * mu * N"}
    assert r0(sc.models.open_sir(gamma=0.1 - 1 / 25_550).extend(transitions=slow), at=at) == approx(
        1.2
    )
    assert r0(sirv({}, HALF), at=at) == approx(1.5)
    assert r0(sirv({"waning": "V -> S after Fixed(200)"}, HALF), at=at) == approx(3)


def test_the_far_future_does_not_undo_an_outbreak():
    assert p_extinct(sirv(VACCINATION, nu=1e-5)) == approx(1 / 3, rel=1e-3)
    runs = branch(sirv(VACCINATION, nu=1e-5), [0, 1000], record=[])
    assert_chance(runs.stop_time.isnull(), 1 / 3)


def test_near_the_threshold_the_equilibrium_closes_the_question():
    assert p_extinct(sirv(WANING, V=1, S=1e14, beta=0.100001)) == approx(1 / 1.00001, abs=1e-8)


def test_a_model_at_rest_but_for_its_first_case_keeps_the_textbook_answer():
    model = sc.models.open_sir(mu=0.02).extend(transitions={"birth": "-> S @ mu * 1000"})
    assert p_extinct(model) == approx(0.12 / 0.3)
    assert (branch(model, [0, 50], 10).counts.sel(state="S").max("run") == 999).all()


def test_sizes_of_outbreaks_during_vaccination():
    runs = branch(MOVING["rate"][0], [0, 300], record=["flows"])
    cases = 1 + runs.flows.sel(transition="infection").sum("time")
    assert_law(cases, outbreak_size(MOVING["rate"][0], 10))


def test_a_start_does_not_depend_on_those_beside_it():
    model, share, _ = MOVING["waning"]
    known = [extinct(share, 0, 1000), extinct(share, 0, 1000), extinct(share, 30, 1000)]
    np.testing.assert_allclose(p_extinct(model, start=[-20, 0, 30]), known, rtol=1e-6)
    dated = model.extend(origin="2024-01-01")
    assert p_extinct(dated, start="2024-01-31") == approx(known[2])
    with pytest.raises(sc.ModelError, match="uninfected move.*origin="):
        p_extinct(model, start="2024-01-31")

"""`sc.theory.rt` against closed forms and next-generation matrices written by hand."""

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse, stats

import stochcomp as sc
from stochcomp.theory import rt

Do, SIR = sc.Intervention, sc.models.sir(S=990, I=10)
CONTACTS = np.array([[1.0, 0.6, 0.1], [0.3, 0.8, 0.2], [0.0, 0.4, 0.5]])


def runs_of(model, times=60, n_runs=3, **options):
    return sc.ensemble(model, times, n_runs, **{"solver": "gillespie", "seed": 1} | options)


def count(runs, state):
    return runs.counts.sel(state=state, drop=True)


def susceptible_share(runs):
    return count(runs, "S") / runs.counts.sum("state", skipna=False)


def assert_same(found, known, rtol=1e-9):
    assert set(found.dims) == set(known.dims)
    np.testing.assert_allclose(found, known.transpose(*found.dims), rtol=rtol, atol=1e-12)


def ages(**more):
    return (
        sc.models.seir()
        .extend(
            dims={"age": ["young", "middle", "old"]},
            states={"S": [500, 300, 200], "I": [5, 0, 0]},
            params={"C": CONTACTS, "gamma": [0.2, 0.1, 0.05]},
            transitions={
                "infection": "S -> E @ beta * S * sum(C[age, j] * I[j] / N[j] for j in age)"
            },
        )
        .extend(**more)
    )


def by_hand(runs, contacts=CONTACTS):
    s, n = count(runs, "S").values, runs.counts.sum("state").values
    matrices = 0.3 * s[..., None] * contacts / (n * [0.2, 0.1, 0.05])[..., None, :]
    return abs(np.linalg.eigvals(matrices)).max(-1)


@pytest.mark.parametrize("solver", ["gillespie", "tau", "binomial", "abm", "ode"])
def test_sir_under_every_solver(solver):
    run = sc.simulate(SIR, 80, solver=solver, seed=1)
    assert_same(rt(run), 3 * susceptible_share(run))


def test_many_infected_are_in_n():
    run = sc.simulate(sc.models.sir(S=300, I=300, R=400), 1, solver="ode")
    assert rt(run)[0] == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("infection", "recovery"),
    [
        ("beta * S * I / N", "gamma * I"),
        ("beta * exp(-I / 200) * S * I / (S + I + R)", "gamma * I"),
        ("(1 - I / N) * S * (1 - exp(-beta * I / N))", "gamma * I * (1 + I / 500)"),
        ("beta * S * I**1.1 / N", "0.05 * I + min(gamma * I, 3)"),
        ("beta * S * I / N * (0.9 if I > 50 else 1)", "gamma * I + 0.5 * (I > 0)"),
    ],
)
def test_it_is_one_at_the_peak(infection, recovery):
    transitions = {"infection": f"S -> I @ {infection}", "recovery": f"I -> R @ {recovery}"}
    model = SIR.extend(transitions=transitions, infected=["I"])
    run = sc.simulate(model, np.linspace(0, 70, 7001), solver="ode")
    assert rt(run)[count(run, "I").values.argmax()] == pytest.approx(1, abs=2e-3)


def test_it_is_one_when_endemic():
    waning = {"waning": "R -> S @ 0.05 * R"}
    for model in (sc.models.cholera(kappa=1e10), sc.models.host_vector(), sc.models.sis()):
        model = model.extend(transitions=waning) if "R" in model.states else model
        assert rt(sc.simulate(model, [0, 4000], solver="ode"))[-1] == pytest.approx(1, abs=1e-4)


def test_reservoirs_and_vectors():
    runs = runs_of(sc.models.cholera(S=999, I=5, kappa=1e11))
    assert_same(rt(runs), count(runs, "S") / (1e11 + count(runs, "W")) * 1e7 / 0.04)
    runs = runs_of(sc.models.host_vector(I=11))
    assert_same(rt(runs), (1.25**2 * count(runs, "S") * count(runs, "Sv")) ** 0.5 / 1010)


def test_the_unit_of_a_reservoir_does_not_matter():
    model = sc.models.cholera(xi=1e17, kappa=1e22)
    first = rt(sc.simulate(model, 1, solver="ode"))[0]
    assert (first, sc.theory.r0(model)) == pytest.approx((2.49975, 2.49975), rel=1e-12)


def test_joined_results():
    first = runs_of(SIR)
    seeds = xr.concat([first, runs_of(SIR, seed=2)], "run", data_vars="all")
    assert_same(rt(seeds), 3 * susceptible_share(seeds))
    with pytest.raises(sc.ModelError):
        rt(xr.concat([first, runs_of(SIR.replace(beta=0.5))], "run", data_vars="all"))


def test_imported_cases_are_no_ones_offspring():
    model = SIR.extend(transitions={"infection": "S -> I @ beta * S * (I + 2) / N"}).replace(I=0)
    assert_same(rt(runs := runs_of(model)), 3 * susceptible_share(runs))


def test_strata_in_any_order():
    runs = runs_of(ages())
    np.testing.assert_allclose(rt(runs), by_hand(runs), rtol=1e-9)
    np.testing.assert_allclose(rt(runs.isel(age=[2, 0, 1])), by_hand(runs), rtol=1e-9)


def test_an_empty_stratum_does_no_harm():
    runs = runs_of(ages(states={"S": [500, 300, 0]}))
    s, n = count(runs, "S").values[..., :2], np.array([505, 300])
    matrices = 0.3 * s[..., None] * CONTACTS[:2, :2] / (n * [0.2, 0.1])
    np.testing.assert_allclose(rt(runs), abs(np.linalg.eigvals(matrices)).max(-1))


@pytest.mark.parametrize("n", [4, 250])
def test_patches_between_which_cases_move(n):
    here = np.arange(n)
    moves = sparse.coo_array((np.full(n, 0.05), (here, (here + 1) % n))).toarray()
    model = SIR.extend(
        dims={"patch": range(n)},
        states={"S": 500 + 10 * (here % 4), "R": 100 * (here % 3)},
        params={"M": moves},
        transitions={"travel": "I -> I[q] @ M[patch, q] * I for q in patch"},
    )
    run = sc.simulate(model, [0, 20], solver="ode")
    stays = np.linalg.inv(0.15 * np.eye(n) - moves.T)
    matrices = 0.3 * susceptible_share(run).values[..., None] * stays
    np.testing.assert_allclose(rt(run), abs(np.linalg.eigvals(matrices)).max(-1), rtol=1e-8)


def test_dwell_times_with_drawn_means_and_shapes():
    stay = {"recovery": "I -> R after Gamma(mean=m, shape=k)", "removal": "I -> R @ 0.05 * I"}
    model = SIR.extend(params={"m": 10, "k": 2}, transitions=stay)
    runs = runs_of(model, solver="abm", draws={"m": [8, 10, 12], "k": [1, 2, 3]})
    lasts = (1 - (1 + 0.05 * runs.m / runs.k) ** -runs.k) / 0.05
    assert_same(rt(runs), 0.3 * lasts * susceptible_share(runs), 1e-6)


def test_offspring_at_the_end_of_a_stay():
    model = sc.Model(
        {"X": 3},
        {},
        ["X -> 2 X after Gamma(mean=1, shape=2) with 0.4", "X -> after Fixed(1) with 0.6"],
        infected=["X"],
    )
    assert rt(sc.simulate(model, 1, solver="ode")).values == pytest.approx(sc.theory.r0(model))


def test_sweeps_draws_and_selections():
    sweep = {"beta": {"low": 0.2, "high": 0.4}, "I": [5, 50]}
    runs = runs_of(SIR, sweep=sweep, draws={"gamma": stats.uniform(0.05, 0.1)})
    beta = runs.beta.copy(data=[0.2, 0.4])
    assert_same(found := rt(runs), beta / runs.gamma * susceptible_share(runs))
    assert found.dims == ("beta", "I", "run", "time")
    for where in ({"beta": "high", "run": [2, 0]}, {"time": 7, "run": 1}, {"time": [9, 3]}):
        xr.testing.assert_allclose(rt(runs.sel(where)), found.sel(where))


def test_swept_values_by_stratum():
    runs = runs_of(ages(), sweep={"beta": {"flat": [0.3] * 3, "shielded": [0.3, 0.3, 0.0]}})
    for label, rows in {"flat": 1, "shielded": [[1], [1], [0]]}.items():
        known = by_hand(runs.sel(beta=label), CONTACTS * rows)
        np.testing.assert_allclose(rt(runs).sel(beta=label), known, rtol=1e-9)


def test_a_matrix_that_is_set_or_scheduled():
    for change in (
        {"interventions": {"closure": Do(at=20, set={"C": "C / 2"})}},
        {"params": {"C": sc.steps({0: CONTACTS, 20: CONTACTS / 2})}},
    ):
        runs = runs_of(ages(**change))
        np.testing.assert_allclose(rt(runs), by_hand(runs) / (1 + (runs.time.values >= 20)))


def test_timed_interventions_are_those_of_the_run():
    model = SIR.extend(
        params={"beta": "b * (1 + 0.2 * sin(t))", "b": sc.linear({0: 0.3, 50: 0.2}), "day": 5},
        interventions={
            "first": Do(at=[10, 30], set={"beta": 0.05}, lasts=10),
            "second": Do(at="day", set={"beta": "beta / 2", "gamma": 0.2}, lasts="day"),
            "jabs": Do(at=12, move="S -> R", share=0.3),
        },
    )
    runs = runs_of(model, sweep={"day": [0, 7, 10, 15.5]}, record=["counts", "beta", "gamma"])
    known = runs.beta / runs.gamma * susceptible_share(runs)
    assert_same(rt(runs.drop_vars(["beta", "gamma"])), known)


def test_a_condition_needs_the_record():
    lockdown = Do(when="I > 50", set={"R0": 0.8}, lasts=15)
    model = SIR.extend(params={"R0": 3, "beta": "R0 * gamma"}, interventions={"lock": lockdown})
    with pytest.raises(sc.ModelError, match=r"'lock'.*record=\['counts', 'R0'\]"):
        rt(runs_of(model))
    both = runs_of(model, record=["counts", "R0", "beta"])
    for kept in ("R0", "beta"):
        assert_same(rt(both.drop_vars({"R0", "beta"} - {kept})), both.R0 * susceptible_share(both))
    jabs = SIR.extend(interventions={"jabs": Do(when="I > 50", move="S -> R", share=0.5)})
    assert_same(rt(runs := runs_of(jabs)), 3 * susceptible_share(runs))


def test_a_recorded_force_does_not_say_who_made_it():
    model = SIR.extend(
        params={"force": "beta * I / N"},
        transitions={"infection": "S -> I @ force * S"},
        interventions={"lock": Do(when="I > 50", set={"force": "force / 2"})},
    )
    with pytest.raises(sc.ModelError, match=r"plain factor.*record="):
        rt(runs_of(model, record=["counts", "force"]))


def test_dates_count_from_the_origin():
    model = SIR.extend(
        params={"beta": "b * (1 + 0.5 * cos(t / 20))", "b": sc.steps({"2024-01-01": 0.3})},
        interventions={"lock": Do(at="2024-03-11", set={"b": 0.1})},
        origin="2024-01-01",
    )
    runs, t = runs_of(model, pd.date_range("2024-03-01", periods=30)), np.arange(60, 90)
    known = np.where(t < 70, 3, 1) * (1 + 0.5 * np.cos(t / 20)) * susceptible_share(runs)
    assert_same(rt(runs), known)
    assert_same(rt(runs.isel(time=slice(15, None))), known.isel(time=slice(15, None)))


def test_stopped_and_branching_runs():
    runs = runs_of(SIR, until="I > 100")
    assert rt(runs).isnull().any()
    assert_same(rt(runs), 3 * susceptible_share(runs))
    runs = runs_of(sc.models.sir(), n_runs=10, branching=True)
    assert_same(rt(runs), 3 + 0 * count(runs, "I"))


def test_saved_and_lazy_results(tmp_path):
    options = {"sweep": {"beta": {"a": 0.2, "b": 0.3}}, "draws": {"sigma": [0.2, 0.3, 0.4]}}
    known = rt(runs := runs_of(ages(), **options))
    runs.to_netcdf(tmp_path / "runs.nc")
    np.testing.assert_allclose(rt(xr.load_dataset(tmp_path / "runs.nc")), known)
    for lazy in (runs_of(ages(), chunks=2, **options), runs.chunk(time=20, age=1, state=2)):
        assert (found := rt(lazy)).chunks
        np.testing.assert_allclose(cloudpickle.loads(cloudpickle.dumps(found)), known)


def test_cases_that_never_end():
    assert rt(sc.simulate(sc.models.si(), 2, solver="ode"))[0] == np.inf


def test_what_is_missing_is_named():
    runs = runs_of(ages(), draws={"beta": [0.2, 0.3, 0.4]})
    for edited, message in [
        (runs.sel(age="old"), "'age'"),
        (runs.sel(age=["young", "old"]), "'age'"),
        (runs.sum("age", keep_attrs=True), "'age'|changed"),
        (runs.sel(state=["S", "I"]), "counts of"),
        (runs.drop_vars("counts"), "record="),
        (runs.drop_vars("beta"), "'beta' was varied"),
        (runs.counts, "Dataset"),
        (SIR, "Dataset"),
    ]:
        with pytest.raises(sc.ModelError, match=message):
            rt(edited)

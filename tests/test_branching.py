"""Branching runs against the theory of the same model, and against closed forms."""

import numpy as np
import pytest
import xarray as xr
from sampling_error import assert_chance, assert_law, assert_mean
from scipy import stats
from test_conformance import stochastic

import stochcomp as sc

Do = sc.Intervention
LIBRARY = ["si", "sis", "sir", "sirs", "seir", "open_sir", "birth_death", "cholera", "host_vector"]


def branch(model, end=2000, n_runs=20_000, solver="gillespie", record=(), **options):
    return sc.ensemble(
        model, [0, end], n_runs, solver=solver, branching=True, seed=1, record=record, **options
    )


def died(runs):
    return runs.extinction_time.notnull()


@pytest.mark.parametrize("name", [*LIBRARY, "galton_watson"])
def test_a_million_runs_agree_with_theory(name):
    model = getattr(sc.models, name)(*([] if name in LIBRARY else [1, stats.poisson(2)]))
    # A reservoir is followed to the end, at a cost for each day.
    runs = branch(model, 250 if model.not_people else 2000, n_runs=1_000_000)
    assert (died(runs) != runs.stop_time.notnull()).all()
    assert_chance(died(runs), sc.theory.p_extinct(model))
    assert_chance(runs.extinction_time <= 8, sc.theory.p_extinct(model, by=8))


@stochastic
def test_every_solver_branches(solver):
    model = sc.models.seir(beta=0.2).extend(
        transitions={"recovery": "I -> R after Gamma(mean=10, shape=3)"}
    )
    runs = branch(model, 500, 4000, solver, ["counts"])
    assert_chance(died(runs), 0.330533)
    assert (died(runs) != runs.stop_time.notnull()).all()
    assert (runs.counts.sel(state=["S", "R"]).where(died(runs), drop=True) == [999, 0]).all()


def test_a_run_stops_when_its_chance_is_a_millionth_or_at_until():
    for until, cases in [(None, 13), ("I >= 5", 5), ("I >= 50", 13)]:
        runs = branch(sc.models.sir(), n_runs=500, record=["flows"], until=until)
        net = 1 - runs.flows.sum("time").diff("transition").squeeze()
        assert (net == xr.where(died(runs), 0, cases)).all()


def test_sizes_of_small_outbreaks_through_vectors_and_seasons():
    for model in (sc.models.host_vector(), sc.models.sir(beta="0.2 + 0.15 * cos(t / 3)")):
        runs = branch(model, record=["flows"])
        cases = 1 + runs.flows.isel(transition=runs.transition.str.endswith("infection")).sum(
            ["time", "transition"]
        )
        assert_law(cases.where(died(runs), 99), sc.theory.outbreak_size(model, 12))


def test_strata_splits_ageing_and_a_calendar():
    model = sc.models.seir().extend(
        dims={"age": ["young", "old"]},
        states={"S": [300, 700], "I": [1, 0]},
        params={"C": [[1, 0.2], [0.7, 0.5]], "severe": [0.1, 0.6]},
        transitions={
            "infection": "S -> E @ beta * S * sum(C[age, j] * I[j] / N[j] for j in age)",
            "recovery": "I -> R after Gamma(mean=10, shape=2) with 1 - severe",
            "isolation": "I -> R after Exponential(mean=3) with severe",
            "ageing": "I -> I[age + 1] @ 0.1 * I",
            "waning": "R -> S after Gamma(mean=9, shape=2)",
        },
        interventions={
            "closure": Do(at=3, set={"beta": 0.1}, lasts=6),
            "screen": Do(at=[5, 12], move="I -> R", share=0.3),
            "flight": Do(at=7, move="-> E['old']", count=1),
        },
    )
    runs = branch(model, n_runs=200_000)
    assert_chance(died(runs), sc.theory.p_extinct(model))
    assert_chance(runs.extinction_time <= 20, sc.theory.p_extinct(model, by=20))


def test_many_patches():
    model = sc.models.sir().extend(
        dims={"patch": range(300)},
        states={"I": np.arange(300) == 0},
        params={"beta": np.resize([0.12, 0.4], 300), "M": 0.05 * np.roll(np.eye(300), 1, 1)},
        transitions={"travel": "I -> I[q] @ M[patch, q] * I for q in patch"},
    )
    assert_chance(died(branch(model, n_runs=5000)), sc.theory.p_extinct(model))


@pytest.mark.parametrize("stay", ["Fixed(10)", "LogNormal(mean=10, sd=12)"])
def test_individuals_follow_the_stated_stay(stay):
    transitions = {"recovery": f"I -> R after {stay}", "death": "I -> @ 0.02 * I"}
    model = sc.models.seir(beta=0.2).extend(transitions=transitions)
    runs = branch(model, n_runs=100_000, solver="abm")
    assert_chance(died(runs), sc.theory.p_extinct(model))
    assert_chance(runs.extinction_time <= 15, sc.theory.p_extinct(model, by=15))


def test_the_mean_grows_exponentially_and_held_people_stay():
    model = sc.models.open_sir(S=9, beta=0.1, gamma=0.1, mu=0.02, I=20)
    counts = branch(model, 10, record=["counts"]).counts.isel(time=-1)
    assert_mean(counts.sel(state="I"), 20 * np.exp(-0.2))
    assert (counts.sel(state=["S", "R"]) == [9, 0]).all()


def test_sweeps_and_draws_have_their_own_thresholds():
    model, gammas = sc.models.sir(), np.resize([0.1, 0.2], 8000)
    options = {"record": ["flows"], "sweep": {"beta": [0.05, 0.3, 0.8], "R": [0, 999]}}
    runs = branch(model, n_runs=8000, draws={"gamma": gammas}, **options)
    r0 = runs.beta * 999 / (999 + runs.R) / runs.gamma
    net = 1 - runs.flows.sum("time").diff("transition").squeeze()
    assert (net == xr.where(died(runs), 0, np.ceil(np.log(1e6) / np.log(r0)))).all()
    assert_chance(died(runs).sel(beta=0.8, R=999)[1::2], 0.5)
    few = branch(model, n_runs=5, draws={"gamma": gammas}, **options)
    xr.testing.assert_equal(few, runs.isel(run=slice(5)))
    xr.testing.assert_equal(sc.rerun(few), few)
    xr.testing.assert_equal(
        branch(model, n_runs=5, **options).sel(run=[0, 2]).stop_time,
        few.sel(run=[0, 2]).stop_time.drop_vars("gamma"),
    )


def test_a_swept_lockdown_that_ends_every_line_stops_no_run():
    model = sc.models.sir().extend(
        params={"day": 5, "low": 0}, interventions={"lockdown": Do(at="day", set={"beta": "low"})}
    )
    runs = branch(model, n_runs=4000, sweep={"day": [5, 15], "low": [0, 0.2]})
    assert died(runs).sel(low=0).all()
    assert_chance(
        died(runs).sel(day=15, low=0.2), sc.theory.p_extinct(model.replace(day=15, low=0.2))
    )


def test_refusals():
    model = sc.models.sir()
    with pytest.raises(sc.ModelError, match="network"):
        branch(model.replace(S=2).extend(network=np.ones((3, 3)) - np.eye(3)), solver="abm")
    with pytest.raises(sc.ModelError, match="ODE"):
        sc.simulate(model, 10, solver="ode", branching=True)
    with pytest.raises(sc.ModelError, match="until depends on 'R'"):
        branch(model, until="R > 5")
    with pytest.raises(sc.ModelError, match="waits for a condition"):
        branch(model.extend(interventions={"lockdown": Do(when="I > 5", set={"beta": 0})}))
    with pytest.raises(sc.ModelError, match="importation"):
        branch(
            model.extend(params={"rate": 0}, transitions={"import": "-> I @ rate"}),
            sweep={"rate": [0, 1]},
        )

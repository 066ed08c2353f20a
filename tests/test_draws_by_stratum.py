"""Draws that differ by stratum: how they are given, and that they stay with their runs."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import stochcomp as sc

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
DIMS = {"age": ["young", "old"], "place": ["a", "b", "c"]}
MODEL = sc.Model({"X": 0}, {"rate": 1}, {"in": "-> X @ rate"}, dims=DIMS)
RATES = np.array([[1.0, 2], [3, 4], [5, 6], [7, 8]])
KEEP = ["counts", "snapshot"]
OLD_FIRST = xr.DataArray(RATES[:, ::-1], {"age": ["old", "young"]}, ["sample", "age"])
FORMS = {
    "dict": {"old": RATES[:, 1], "young": RATES[:, 0]},
    "array": RATES,
    "lists": RATES.tolist(),
    "frame": pd.DataFrame({"old": RATES[:, 1], "young": RATES[:, 0]}),
    "labelled": OLD_FIRST,
    "runs last": OLD_FIRST.T,
    "chains": xr.DataArray(RATES.reshape(2, 2, 2), dims=["draw", "chain", "age"]).T,
}


def arrived(runs):
    return runs.counts.isel(time=-1, state=0, place=0).values


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_each_stratum_its_value(form):
    runs = sc.ensemble(MODEL, 10, 4, solver="ode", draws={"rate": FORMS[form]})
    assert runs.rate.dims == ("run", "age") and (runs.rate == RATES).all()
    np.testing.assert_allclose(arrived(runs), 10 * RATES)


@pytest.mark.parametrize("solver", ["gillespie", "tau", "binomial", "abm"])
def test_distributions_under_each_solver(solver):
    draws = {"rate": {"young": stats.uniform(1, 1), "old": 30}, "X": {"old": stats.randint(1, 9)}}
    runs = sc.ensemble(MODEL, 2, 500, solver=solver, seed=1, draws=draws)
    assert (runs.counts.isel(time=0, state=0) == runs.X).all() and not runs.X.sel(age="young").any()
    mean = (2 * runs.rate).sum("run")
    made = runs.flows.sum(["run", "time", "transition"])
    assert (abs(made - mean) < 4 * np.sqrt(mean)).all()


def test_strata_are_independent_whatever_the_order_or_the_runs():
    prior = stats.uniform(1, 1)
    given = [
        {"young": prior, "old": prior},
        {"old": prior, "young": prior},
        stats.uniform([1, 1], 1),
    ]
    first, *others = (
        sc.ensemble(MODEL, 1, n, solver="tau", seed=1, draws={"rate": each}, record=[]).rate
        for n, each in zip((2000, 5, 5), given, strict=True)
    )
    assert all((each == first[:5]).all() for each in others)
    assert abs(np.corrcoef(first.values.T)[0, 1]) < 4 / np.sqrt(2000)


def test_files_blocks_and_selections(tmp_path):
    options = {"solver": "tau", "seed": 1, "draws": {"rate": RATES}, "sweep": {"X": [0, 5]}}
    runs = sc.ensemble(MODEL, 5, 4, **options)
    xr.testing.assert_equal(sc.ensemble(MODEL, 5, 4, chunks=3, **options).compute(), runs)
    runs.to_netcdf(tmp_path / "runs.nc")
    stored = xr.load_dataset(tmp_path / "runs.nc")
    for chosen in ({}, {"run": 2}, {"run": [3, 1]}, {"age": ["old", "young"]}):
        xr.testing.assert_equal(sc.rerun(stored.sel(chosen)), runs.sel(chosen))
    for chosen in (["old"], "old"):
        with pytest.raises(sc.ModelError, match="Rerun each result"):
            sc.rerun(stored.sel(age=chosen))


def test_values_stay_with_their_runs_and_scenarios_change_them():
    first = sc.ensemble(MODEL, 10, 4, solver="ode", draws={"rate": RATES}, record=KEEP)
    later = sc.ensemble(MODEL, 20, 4, solver="ode", start=first.sel(run=[3, 0]), record=KEEP)
    np.testing.assert_allclose(arrived(later), 20 * RATES[[3, 0, 3, 0]])
    xr.testing.assert_equal(sc.rerun(later), later)
    turned = sc.Model(**MODEL.arguments() | {"dims": DIMS | {"age": ["old", "young"]}})
    one = sc.simulate(turned, 20, solver="ode", start=first.sel(run=1))
    np.testing.assert_allclose(arrived(one), [80, 60])
    plans = {"half": {"rate": "rate / 2"}, "late": {"rate": "rate * (t > 15)"}}
    both = sc.ensemble(MODEL, 20, 4, solver="ode", start=first, scenarios=plans, record=KEEP)
    np.testing.assert_allclose(arrived(both), [15 * RATES] * 2)
    np.testing.assert_allclose(
        arrived(sc.ensemble(MODEL, 22, 4, solver="ode", start=both))[1], 17 * RATES
    )
    with pytest.raises(sc.ModelError, match="each run keeps"):
        sc.ensemble(MODEL.replace(rate=2), 20, 4, solver="ode", start=first)


SIR = sc.Model(
    {"S": 300, "I": 1, "R": 0},
    {"beta": [0.2, 0.3]},
    ["S -> I @ beta * S * total(I) / total(N)", "I -> R @ 0.1 * I"],
    dims={"age": DIMS["age"]},
)


def test_questions_know_the_drawn_counts():
    draws = {"I": RATES, "beta": RATES / 20}
    whole = sc.ensemble(SIR, 900, 4, solver="gillespie", seed=1, draws=draws)
    ever = whole.counts.sel(state="R", time=900)
    assert (sc.outbreaks(whole.drop_vars("counts")).final_size == ever.sum("age")).all()
    assert (sc.outbreaks(whole.sel(age="old")).final_size == ever.sel(age="old")).all()
    sc.plot(whole, facet="age")


def test_branching_takes_them():
    draws = {"beta": {"young": [0.1] * 2000, "old": [0.3] * 2000}}
    model = SIR.replace(S=10**6)
    runs = sc.ensemble(model, 2000, 2000, solver="gillespie", seed=1, draws=draws, branching=True)
    assert abs(sc.extinction(runs).p_extinct - 0.25) < 4 * np.sqrt(0.25 * 0.75 / 2000)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"young": RATES[:, 0]}, "missing: 'old'"),
        ({"young": [1, 2], "old": [1, 2]}, "there are 4 runs"),
        (np.ones((4, 5)), "fits no dimension"),
        (np.ones((4, 2, 2)), "a matrix"),
        (xr.DataArray([1, 2], dims="age"), "no dimension of runs"),
        ({"young": [1, 2, 3, np.nan], "old": 1}, "young.*finite"),
    ],
)
def test_mistakes(given, message):
    with pytest.raises(sc.ModelError, match=message):
        sc.ensemble(MODEL, 1, 4, solver="tau", draws={"rate": given})

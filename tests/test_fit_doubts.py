"""A fit says when the model misses the data, and when a prior has the last word."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stochcomp as sc

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
ARRIVALS = sc.Model(
    {"X": 0},
    {"rate": 100, "idle": 1},
    {"arrival": "-> X @ rate", "departure": "X -> @ idle * X"},
    observations={"cases": "Poisson(flow(arrival))"},
)
STEADY = [104, 91, 99, 112, 95, 88, 107, 101]
WAVE = [10, 20, 40, 80, 160, 320, 160, 80]
WIDE = {"rate": stats.lognorm(1, scale=100)}


def daily(**columns):
    return pd.DataFrame(columns).assign(time=lambda rows: rows.index + 1)


def notes_of_fit(cases, priors=WIDE):
    return sc.fit(ARRIVALS, daily(cases=cases), priors, solver="ode", seed=1).attrs["notes"]


def notes_of_maximum(cases):
    best = sc.maximize(ARRIVALS, daily(cases=cases), {"rate": (1, 1000)}, 2, solver="ode", seed=1)
    return best.attrs["notes"]


@pytest.mark.parametrize("notes_of", [notes_of_fit, notes_of_maximum])
def test_a_curve_that_misses_the_data_is_noted_with_its_worst_row(notes_of):
    assert not notes_of(STEADY)
    assert "does not fit 'cases'" in (notes := notes_of(WAVE)) and "at 6, which is 320" in notes
    assert "at 3, which is 9 " in notes_of([*STEADY[:2], 9, np.nan, *STEADY[4:]])


def test_the_stream_and_stratum_that_miss_are_named():
    laws = {"beds": "Normal(50, 5)", "cases": "Poisson(flow(arrival))"}
    model = sc.Model(
        {"X": 0},
        {"rate": 1},
        {"arrival": "-> X @ rate"},
        dims={"age": ["young", "old"]},
        observations=laws,
    )
    data = daily(beds=[52, 47] * 4, cases_young=STEADY, cases_old=WAVE)
    notes = sc.maximize(model, data, {"rate": (1, 1000)}, 2, solver="ode", seed=1).attrs["notes"]
    assert "'cases' in age 'old' at 6, which is 320" in notes and "beds" not in notes


@pytest.mark.parametrize("solver", ["gillespie", "master"])
def test_a_random_model_that_misses_the_data_is_noted(solver):
    model = sc.Model({"X": 9}, {"mean": 9}, ["X -> @ 0.1 * X"], observations={"y": "Poisson(mean)"})
    for y, misses in [([9, 12, 7, 10, 8, 13], False), ([1, 2, 40, 0, 25, 3], True)]:
        found = sc.fit(model, daily(y=y), {"mean": stats.gamma(9)}, 2, 100, solver=solver, seed=1)
        assert ("does not fit 'y'" in found.attrs["notes"]) == misses
        best = sc.maximize(model, daily(y=y), {"mean": (1, 50)}, 2, solver=solver, seed=1)
        assert ("does not fit 'y'" in best.attrs["notes"]) == misses


def test_a_value_that_the_data_cannot_see_is_noted():
    notes = notes_of_fit(STEADY, WIDE | {"idle": stats.gamma(2)})
    assert "nearly the prior for 'idle'," in notes and "'rate'" not in notes


def test_a_prior_that_conflicts_with_the_data_is_noted_and_a_vague_one_is_not():
    weekly = {"rate": stats.lognorm(0.3, scale=700)}
    assert "conflict with the prior of 'rate'" in notes_of_fit(STEADY, weekly)
    assert "conflict" not in notes_of_fit(STEADY, {"rate": stats.uniform(0, 1e6)})


def test_a_fit_cannot_go_on_with_another_start_or_label():
    first = sc.fit(ARRIVALS, daily(cases=STEADY), WIDE, 2, 10, solver="ode", t0=-3, seed=1)
    assert sc.fit(start=first, n_draws=5, t0=-3).posterior.sizes["draw"] == 15
    for change in ({"t0": 0}, {"label": "start"}):
        with pytest.raises(sc.ModelError, match="other t0 or label"):
            sc.fit(start=first, **change)
    with pytest.raises(sc.ModelError, match="this is a fit, and no forecast"):
        sc.score(first, daily(cases=STEADY))

"""Scores against closed forms and their definitions, and the periods that they compare."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sampling_error import assert_mean
from scipy import special, stats
from test_forecast import arrivals, filtered, rows, with_exact_dwells

import stochcomp as sc

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
EXACT = arrivals(cases="Exact(flow(arrival))")


def runs_of(model, times, n=200, **options):
    record = list(model.observations)
    return sc.ensemble(model, times, n, solver="gillespie", seed=1, record=record, **options)


def table(times, cases=4, **columns):
    return pd.DataFrame({"time": times, "cases": cases, **columns})


@pytest.mark.parametrize("y", [0, 4, 9])
def test_crps_of_a_poisson_forecast(y):
    law, n = stats.poisson(4), 500
    pairs = 4 * (special.ive(0, 8) + special.ive(1, 8))  # half of E|X - X'|
    exact = (y - 4) * (2 * law.cdf(y) - 1) + 8 * law.pmf(y) - pairs
    assert_mean(sc.score(runs_of(EXACT, 100, n), table(range(1, 101), y)).crps, exact + pairs / n)


def test_wis_and_coverage_follow_their_definitions():
    runs, y = runs_of(arrivals(cases="Normal(flow(arrival), 3)"), 3), np.array([4.5, -2, 20])
    alphas = np.array([0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9])[:, None]
    x = runs.cases.values[:, 1:]
    low, high = (np.quantile(x, p.ravel(), axis=0) for p in (alphas / 2, 1 - alphas / 2))
    intervals = high - low + 2 / alphas * ((low - y) * (y < low) + (y - high) * (y > high))
    wis = (abs(y - np.median(x, axis=0)) / 2 + (alphas / 2 * intervals).sum(axis=0)) / 11.5
    scores = sc.score(runs, table([1, 2, 3], y), level=1 - alphas.ravel())
    assert np.allclose(scores.wis, wis)
    assert (scores.coverage.transpose("level", ...) == ((low <= y) & (y <= high))).all()


def test_one_run_scores_its_absolute_error():
    run = runs_of(EXACT, 2).isel(run=0)
    scores = sc.score(run, table([1, 2], 40))
    assert np.allclose([scores.crps, scores.wis], 40 - run.cases[1:].values)


@pytest.mark.parametrize(
    ("past", "later"),
    [([7, 14], range(15, 29)), ([1, 2], [9, 16]), ([7, 14], [15, 16]), ([7, 14], [21, 22])],
)
def test_other_windows_are_refused(past, later):
    with pytest.raises(sc.ModelError, match="Give rows like the forecast's"):
        sc.score(sc.forecast(rows(past), 14, 50), table(later))


@pytest.mark.parametrize("label", ["end", "start"])
@pytest.mark.parametrize("weeks", [slice(None), slice(2, None), slice(3, 4)])
def test_the_fits_label_and_dates_are_followed(label, weeks):
    data = table(pd.date_range("2031-03-02", periods=5, freq="W"), [28, 28, 28, 500, 28])
    ahead = sc.forecast(filtered(arrivals(), data[:2], label=label), 21, 200, seed=1)
    worst = sc.score(ahead, data[weeks]).crps.idxmax().values
    assert worst == data.time[3 + (label == "start")]


def test_uneven_rows_are_scored_by_a_forecast_of_them():
    later = table([9, 10, 14])
    scores = sc.score(sc.forecast(rows([1, 2, 4, 7]), later, 200), later)
    assert scores.time.values.tolist() == [9, 10, 14] and scores.crps.notnull().all()


def test_a_survey_of_another_size_is_refused():
    data = pd.DataFrame({"time": [1, 2, 3], "positive": 5, "tested": [10, 10, 50]})
    found = filtered(arrivals(positive="Binomial(tested, 0.5)"), data[:2])
    with pytest.raises(sc.ModelError, match="'tested' of 50"):
        sc.score(sc.forecast(found, 1), data)
    assert sc.score(sc.forecast(found, data, seed=1), data).coverage.values.tolist() == [0]


def test_scenarios_strata_streams_and_missing_values():
    laws = {"cases": "Poisson(flow(arrival))", "beds": "Poisson(X)", "all": "Poisson(total(X))"}
    model = sc.Model(
        {"X": 0},
        {"rate": [1, 50]},
        {"arrival": "-> X @ rate"},
        dims={"age": ["y", "o"]},
        observations=laws,
    )
    runs = runs_of(model, 2, scenarios={"a": {}, "b": {"rate": 1}})
    data = pd.DataFrame(
        {
            "time": [1, 2],
            "cases_y": [1, np.nan],
            "cases_o": 50,
            "beds_y": 1,
            "beds_o": [50, 100],
            "all": [np.nan, 102],
        }
    )
    scores = sc.score(runs, data)
    assert scores.crps.dims == ("observation", "scenario", "time", "age")
    assert scores.crps_all.dims == ("scenario", "time")
    assert scores.coverage.sel(age="o").mean(["time", "observation"]).values.tolist() == [1, 0]
    assert scores.wis.isnull().sum() == scores.coverage.isnull().sum() == 2
    chosen = {"age": "o", "scenario": "b", "time": [2]}
    part = sc.score(runs.sel(chosen), data, "beds")
    assert np.allclose(part.crps, scores.crps.sel(chosen).sel(observation="beds"))
    assert sc.score(runs.chunk(run=50), data).equals(scores)


def test_stopped_runs_give_no_score():
    runs = runs_of(EXACT, 6, until="X >= 20")
    with pytest.warns(sc.ValidityWarning, match="no fair sample"):
        scores = sc.score(runs, table(range(1, 7)))
    assert (scores.to_array().isnull() == runs.cases[:, 1:].isnull().any("run")).all()


def test_values_with_no_draw_get_a_note():
    ahead = sc.forecast(rows([1, 2]), [3, 5], 50)
    with pytest.warns(sc.ValidityWarning, match="no draw of 'cases' at 4"):
        assert sc.score(ahead, table([3, 4, 5])).time.values.tolist() == [3, 5]


def test_a_stored_forecast_of_a_whole_curve(tmp_path):
    sc.forecast(with_exact_dwells()[1], 2, 8, seed=1).to_netcdf(tmp_path / "ahead.nc")
    data = pd.DataFrame({"left": 25}, pd.date_range("2031-01-07", periods=4))
    scores = sc.score(xr.load_dataset(tmp_path / "ahead.nc"), data)
    assert scores.crps.notnull().sum() == 2 and not scores.attrs["notes"]


@pytest.mark.parametrize(
    ("edit", "data", "options", "text"),
    [
        (lambda r: r, table([8, 9]), {}, "no value at any time"),
        (lambda r: r, table(pd.date_range("2031-01-01", periods=2)), {}, "are dates"),
        (lambda r: r, table([1, 2]), {"level": 90}, "level"),
        (lambda r: r, table([1, 2]), {"names": "case"}, "cases"),
        (lambda r: r.drop_vars("cases"), table([1, 2]), {}, "record="),
        (lambda r: r.mean("run", keep_attrs=True), table([1, 2]), {}, "lost"),
        (lambda r: r.coarsen(time=2).sum(keep_attrs=True), table([1, 3]), {}, "summed"),
        (lambda r: rows([1, 2]), table([1, 2]), {}, "no forecast"),
    ],
)
def test_refusals(edit, data, options, text):
    with pytest.raises(sc.ModelError, match=text):
        sc.score(edit(runs_of(EXACT, 3)), data, **options)

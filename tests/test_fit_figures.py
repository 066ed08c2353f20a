"""The figures of fits and forecasts draw the right numbers."""

import functools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from test_forecast import arrivals, fitted, rows

import stochcomp as sc

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
DATA = pd.DataFrame(
    {
        "time": [7, 14, 21, 28],
        "cases_a": [5, 9, 8, 6],
        "cases_b": [60, np.nan, 70, 75],
        "cases_c": 20,
    }
)


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


@functools.cache
def by_age():
    model = sc.Model(
        {"X": 0},
        {"rate": 4, "n": 1},
        {"arrival": "-> X @ rate"},
        dims={"age": [*"abc"]},
        observations={"cases": "Poisson(n * flow(arrival))"},
    )
    priors = {"rate": dict.fromkeys("abc", stats.gamma(2, scale=2)), "n": stats.randint(1, 4)}
    return sc.fit(model, DATA[:3], priors, n_draws=100, solver="ode", seed=1)


def points(ax):
    return [list(line.get_ydata()) for line in ax.lines if line.get_marker() == "o"]


def curves(ax):
    lines = [line for line in ax.lines if line.get_marker() != "o" and line.get_linestyle() != ":"]
    return [line.get_ydata() for line in lines]


def test_a_fit_has_its_data_predictive_prior_and_posterior(tmp_path):
    fitted("ode").to_netcdf(tmp_path / "fit.nc")
    stream, rate = sc.plot(fit := xr.load_datatree(tmp_path / "fit.nc"))
    assert points(stream) == [[1, 3]]
    assert np.allclose(curves(stream), fit.posterior_predictive["cases"].median(["chain", "draw"]))
    assert np.allclose(rate.lines[0].get_ydata(), stats.gamma(2).pdf(rate.lines[0].get_xdata()))
    heights, edges, _ = rate.patches[0].get_data()
    assert np.allclose(
        heights * np.diff(edges) * 6000, np.histogram(fit.posterior["rate"], edges)[0]
    )


def test_a_fit_by_stratum():
    stream, rate, _ = sc.plot(fit := by_age())
    assert points(stream) == [[85, 29, 98]]
    assert np.allclose(curves(rate), fit.posterior["rate"].median(["chain", "draw"]))
    assert points(sc.plot(fit, "cases", facet="age")[0]) == [[5, 9, 8]]
    assert points(sc.plot(fit.sel(age=["a", "c"]), "cases")) == [[25, 29, 28]]
    assert sc.plot(fit, "X").get_ylabel() == "count"
    assert len(sc.plot(fit.sel(chain=2, draw=slice(50, None)))) == 3
    with pytest.raises(sc.ModelError, match="sex"):
        sc.plot(fit, facet="sex")


def test_a_forecast_follows_its_past(tmp_path):
    plans = {"as now": {}, "half": {"rate": "0.5 * rate"}}
    sc.forecast(by_age(), range(21, 36), 400, plans, seed=1).to_netcdf(tmp_path / "ahead.nc")
    ahead = xr.load_dataset(tmp_path / "ahead.nc")
    ax = sc.plot(ahead, data=DATA)
    assert points(ax) == [[85, 29, 98], [101]]
    medians = ahead.cases.sel(time=[28, 35]).sum("age").median("run")
    assert np.allclose(curves(ax)[1:], medians)
    past = (
        by_age()["paths"]["cases"].sel(age="a")[:, 1:].quantile(0.5, "run", method="inverted_cdf")
    )
    for ax in (sc.plot(ahead, facet="age")[0], sc.plot(ahead.sel(age="a"))):
        assert points(ax) == [[5, 9, 8]] and np.allclose(curves(ax)[0], past)
    assert len(curves(sc.plot(ahead.sel(age=["a", "c"], scenario="half")))) == 1
    assert len(sc.plot(ahead, facet="scenario", lines=True)) == 2
    assert len(sc.plot(ahead, "X")) == 2


def test_later_data_of_other_periods_get_a_note():
    ahead = sc.forecast(rows([7, 14]), 14, 50)
    with pytest.warns(sc.ValidityWarning, match="cannot be compared"):
        sc.plot(ahead, data=pd.DataFrame({"time": range(15, 29), "cases": 4}))


def test_later_data_follow_the_fits_label():
    ahead = sc.forecast(rows([0, 7], label="start"), 14, 50)
    ax = sc.plot(ahead, data=pd.DataFrame({"time": [14, 21], "cases": 30}))
    assert [list(line.get_xdata()) for line in ax.lines if line.get_marker() == "o"] == [
        [7, 14],
        [21, 28],
    ]


def test_a_maximum_and_its_profile():
    data = pd.DataFrame({"time": [1, 2], "cases": [1, 3]})
    best = sc.maximize(arrivals(), data, {"rate": (0.1, 20)}, solver="ode", seed=1)
    heights, rate = sc.plot(best)
    assert np.nanmax(heights.lines[-1].get_ydata()) == pytest.approx(0, abs=1e-3)
    assert pd.Series(rate.lines[-1].get_ydata()).dropna().iloc[-1] == pytest.approx(2, abs=0.05)
    x, y = sc.plot(sc.profile(best, "rate")).lines[0].get_data()
    assert np.allclose(
        y.astype(float), stats.poisson.logpmf([[1], [3]], x.astype(float)).sum(axis=0), atol=1e-3
    )

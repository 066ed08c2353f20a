"""Forecasts go on from each draw's own state, and keep the data's periods."""

import functools
import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sampling_error import Z, assert_law, assert_mean
from scipy import stats

import stochcomp as sc

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
RANDOM = ["gillespie", "tau", "binomial"]
PRIOR = {"rate": stats.gamma(2)}


def arrivals(**laws):
    laws = laws or {"cases": "Poisson(flow(arrival))"}
    return sc.Model({"X": 0}, {"rate": 4}, {"arrival": "-> X @ rate"}, observations=laws)


def filtered(model, data, solver="gillespie", n=300, **options):
    return sc.particle_filter(model, data, n, solver=solver, seed=1, n_paths=n, **options)


def rows(times, **options):
    """A filter on arrivals, seen at these times."""
    return filtered(arrivals(), pd.DataFrame({"time": times, "cases": 4}), **options)


def drawn_at(ahead, name="cases"):
    return ahead[name].dropna("time", how="all").time.values.tolist()


def days(ahead, name="cases"):
    return [str(each)[:10] for each in ahead[name].dropna("time", how="all").time.values]


@functools.cache
def fitted(solver="gillespie"):
    """The posterior of the rate is Gamma(6, rate 3)."""
    model = arrivals() if solver == "ode" else arrivals(cases="Exact(flow(arrival))")
    data = pd.DataFrame({"time": [1, 2], "cases": [1, 3]})
    return sc.fit(model, data, PRIOR, n_draws=1500, solver=solver, seed=1)


SURVIVORS = sc.Model(
    {"I": 2},
    {"rate": np.log(2)},
    {"recovery": "I -> @ rate * I"},
    observations={"seen": "Binomial(I, 0.5)"},
)
SEEN = pd.DataFrame({"time": [1, 2], "seen": [1, 1]})


@pytest.mark.parametrize("solver", RANDOM)
def test_a_forecast_remembers_the_state(solver):
    found = sc.particle_filter(SURVIVORS, SEEN, 20_000, solver=solver, seed=1)
    first, second = (sc.forecast(found, 1, 2000, seed=2) for _ in range(2))
    assert_law(first.counts.sel(time=3), [13 / 28, 14 / 28, 1 / 28])
    assert_mean(first.seen.sel(time=3), 2 / 7)
    assert first.identical(second)


@pytest.mark.parametrize("solver", ["gillespie", "master"])
def test_a_fit_remembers_the_state(solver):
    narrow = {"rate": stats.norm(np.log(2), 1e-4)}
    fit = sc.fit(SURVIVORS, SEEN, narrow, n_draws=1000, solver=solver, seed=1)
    ahead = sc.forecast(fit, [3], 1000, seed=1)
    assert_mean(ahead.counts.sel(time=3), 4 / 7)
    assert ahead.attrs["solver"] == "gillespie"


@pytest.mark.parametrize("solver", ["gillespie", "ode"])
def test_the_predictive_law_is_the_conjugate_one(solver):
    ahead = sc.forecast(fitted(solver), 1, 1000, seed=1)
    assert_law(ahead.cases.sel(time=3), stats.nbinom(6, 3 / 4).pmf(np.arange(30)))


@pytest.mark.parametrize("kept", [slice(None), slice(None, None, 3)])
def test_a_fit_by_abc_goes_on_from_its_own_simulations(kept):
    model, data = (
        arrivals(cases="Exact(flow(arrival))"),
        pd.DataFrame({"time": [1, 2], "cases": [1, 3]}),
    )
    fit = sc.abc(model, data, PRIOR, solver="gillespie", budget=20_000, seed=1).sel(draw=kept)
    ahead = sc.forecast(fit, 50, 300, seed=1)
    assert np.isin(ahead.rate, fit.posterior["rate"]).all()
    assert abs(ahead.counts.sel(time=2).mean() - 4) < 1
    assert ahead.counts.sel(time=2).std() < 1.5  # under the prior it is 3.5
    assert_mean((ahead.cases.sum("time") - 50 * ahead.rate) ** 2 / (50 * ahead.rate), 1)


def test_a_fit_under_abm_is_refused():
    model = sc.models.sir().replace(S=20).extend(observations={"ill": "Exact(I)"})
    data = pd.DataFrame({"time": [1, 2], "ill": [1, 2]})
    fit = sc.abc(model, data, {"beta": stats.uniform(0, 1)}, solver="abm", budget=3000, seed=1)
    with pytest.raises(sc.ModelError, match="solver='abm'"):
        sc.forecast(fit, 1)


def test_each_draw_keeps_its_own_state():
    """The data say only that few were reported, so the count tells of the rate."""
    model = arrivals(cases="Poisson(1e-6 * flow(arrival) + 1)")
    data = pd.DataFrame({"time": [50, 100], "cases": [1, 1]})
    fit = sc.fit(model, data, PRIOR, n_draws=200, solver="tau", seed=1)
    ahead = sc.forecast(fit, 100, 800, seed=1)
    for time in (100, 200):
        mean = time * ahead.rate
        assert_mean((ahead.counts.sel(time=time, state="X") - mean) ** 2 / mean, 1)


def test_runs_use_as_many_draws_as_there_are():
    fit = fitted()
    everything = sc.forecast(fit, 1, 6000, seed=1, record=[])
    assert sorted(everything.rate.values) == sorted(fit.posterior["rate"].values.ravel())


@pytest.mark.parametrize(
    "selection", [{"chain": [1, 2]}, {"chain": 3}, {"draw": slice(700, None, 7)}]
)
def test_a_selection_of_the_posterior_is_followed(selection):
    fit = fitted().sel(selection)
    ahead = sc.forecast(fit, 1, 200, seed=1)
    assert np.isin(ahead.rate, fit.posterior["rate"]).all() and len(np.unique(ahead.rate)) > 100


def test_files_threads_and_chunks_change_nothing(tmp_path):
    fitted().to_netcdf(tmp_path / "fit.nc")
    ahead = sc.forecast(fitted(), 3, 500, {"a": {}, "b": {"rate": "2 * rate"}}, seed=1, threads=1)
    read = xr.load_datatree(tmp_path / "fit.nc")
    for options in ({"threads": 2}, {"chunks": 200}):
        again = sc.forecast(read, 3, 500, {"a": {}, "b": {"rate": "2 * rate"}}, seed=1, **options)
        assert again.compute().equals(ahead)


def test_a_forecast_is_an_ordinary_result(tmp_path):
    ahead = sc.forecast(rows([7, 14]), range(14, 29), 300, seed=1, record=["cases", "snapshot"])
    ahead.to_netcdf(tmp_path / "ahead.nc")
    assert sc.rerun(xr.load_dataset(tmp_path / "ahead.nc")).equals(ahead)
    assert sc.ensemble(arrivals(), 30, 300, solver="tau", start=ahead).time[0] == 28


def test_scenarios_change_each_draws_own_value_from_the_join():
    ahead = sc.forecast(fitted("ode"), 2, 50, {"as now": {}, "half": {"rate": "0.5 * rate"}})
    assert np.allclose(ahead.counts.sel(time=4, state="X"), np.outer([4, 3], ahead.rate))


def test_another_model_may_add_an_intervention_but_not_ignore_the_fit():
    model = arrivals().extend(interventions={"stop": sc.Intervention(at=3, set={"rate": 0})})
    ahead = sc.forecast(fitted("ode"), 3, 50, model=model)
    assert np.allclose(ahead.counts.sel(time=5, state="X"), 3 * ahead.rate)
    with pytest.raises(sc.ModelError, match="scenarios="):
        sc.forecast(fitted("ode"), 3, 50, model=arrivals().replace(rate=1))


@pytest.mark.parametrize(
    ("solver", "remaining"),  # in steps, a stage is left with the same chance at each of 240
    [
        ("gillespie", 242.39),
        (sc.solvers.binomial(dt=0.05), 1000 * stats.binom.cdf(9, 240, -np.expm1(-0.05))),
    ],
)
def test_stages_noise_and_pending_firings_go_on(solver, remaining):
    model = sc.Model(
        {"E": 1000, "I": 0, "X": 0, "V": 0},
        {"rate": 10, "walk": sc.random_walk(0.5, 1)},
        {"onset": "E -> I after Gamma(mean=10, shape=10)", "arrival": "-> X @ rate"},
        interventions={"stop": sc.Intervention(when="X >= 70", delay=3, set={"rate": 0})},
        observations={"gauge": "Normal(0 * walk, 1)"},
        infected=[],
    )
    found = filtered(model, pd.DataFrame({"time": [4, 8], "gauge": 0.0}), solver, 200)
    ahead = sc.forecast(found, [12, 20], 200, seed=1)
    assert_mean(ahead.counts.sel(time=12, state="E"), remaining)
    assert_mean(ahead.counts.sel(time=20, state="X"), 100)
    assert (ahead.walk.sel(time=8) == found.walk.sel(time=8)).all()


def test_the_solvers_options_are_inherited():
    found = rows([1, 2], solver=sc.solvers.binomial(dt=0.25))
    for solver in ("auto", "binomial"):
        assert json.loads(sc.forecast(found, 1, solver=solver).solver_options)["dt"] == 0.25
    assert sc.forecast(found, 1, solver="tau").attrs["solver"] == "tau"


@pytest.mark.parametrize("times", [14, range(14, 29), pd.Timedelta(weeks=2)])
def test_weekly_data_give_weekly_draws(times):
    model = arrivals(cases="NegativeBinomial(flow(arrival), 2)")
    found = filtered(model, pd.DataFrame({"time": [7, 14], "cases": [30, 25]}))
    ahead = sc.forecast(found, times, 4000, seed=1)
    assert drawn_at(ahead) == [21, 28] and not ahead.attrs["notes"]
    assert_mean((ahead.cases.sel(time=[21, 28]) - 28) ** 2, 28 + 28 + (28**2 + 28) / 2)
    assert ahead.cases.attrs["window"] == (7 if len(ahead.time) > 3 else "since the previous time")


@pytest.mark.parametrize(
    ("times", "horizon", "expected"),
    [
        ([7, 14], 16, [21, 28]),
        ([1], 2, [2, 3]),
        ([1, 2, 3, 4, 5, 8, 9, 10, 11, 12, 15, 16], 7, [17, 18, 19, 22, 23]),
        ([1, 2, 3, 4, 6], 2, [7, 8]),
        ([1, 2, 4, 7], 4, [9, 11]),
        (np.arange(1, 8) / 10, 0.3, [0.8, 0.9, 1]),
    ],
)
def test_the_rows_go_on_in_their_rhythm(times, horizon, expected):
    ahead = sc.forecast(rows(times), horizon, 2000, seed=1)
    assert drawn_at(ahead) == pytest.approx(expected)
    for time, gap in zip(drawn_at(ahead), np.diff([times[-1], *expected]), strict=True):
        assert_mean(ahead.cases.sel(time=time), 4 * gap)


def test_uneven_data_take_the_given_times_as_rows():
    ahead = sc.forecast(rows([1, 2, 4, 7]), [8, 11], 2000, seed=1)
    assert_mean(ahead.cases.sel(time=11), 12)


@pytest.mark.parametrize(
    ("past", "times", "text"),
    [([7, 14], 3, "NaN throughout"), ([1, 2], [9], "not the 7"), ([2, 5, 9], [30], "fitted to")],
)
def test_times_that_do_not_suit_the_data_get_a_note(past, times, text):
    found = rows(past)
    with pytest.warns(sc.ValidityWarning, match=text):
        sc.forecast(found, times, 10)


@pytest.mark.parametrize("zone", [None, "Europe/London"])
@pytest.mark.parametrize("times", [14, "2031-04-06", ["2031-03-30", "2031-04-06"]])
def test_dates(times, zone):
    ahead = sc.forecast(rows(pd.date_range("2031-03-16", periods=2, freq="W", tz=zone)), times)
    assert days(ahead) == ["2031-03-30", "2031-04-06"]


def test_months_go_by_the_calendar():
    model = arrivals().replace(rate=0.2)
    months = pd.DataFrame({"cases": 6}, pd.date_range("2030-10-01", periods=3, freq="MS"))
    ahead = sc.forecast(filtered(model, months, label="start"), "2031-03-01", 4000, seed=1)
    assert days(ahead) == ["2031-02-01", "2031-03-01"]
    assert_mean(ahead.cases.isel(time=-1), 0.2 * 28)


@pytest.mark.parametrize("label", ["end", "start"])
def test_each_stream_keeps_its_own_days_and_its_windows_past(label):
    model = arrivals(cases="Exact(flow(arrival))", weekly="Exact(flow(arrival, 7))")
    data = pd.DataFrame({"time": np.arange(10) + (label == "end"), "cases": 1.0, "weekly": np.nan})
    data.loc[6 if label == "end" else 0, "weekly"] = 7
    found = filtered(model.replace(rate=1), data, n=2000, label=label)
    ahead = sc.forecast(found, 12, 50, seed=1)
    assert drawn_at(ahead, "weekly") == [14, 21]
    assert (ahead.weekly.sel(time=14) == 3 + ahead.cases.sel(time=slice(11, 14)).sum("time")).all()


def test_a_surveys_size():
    model = arrivals(positive="Binomial(tested, 0.5)")
    found = filtered(model, pd.DataFrame({"time": [1, 2], "positive": 5, "tested": [10, 20]}))
    with pytest.warns(sc.ValidityWarning, match="last value, 20"):
        assert_mean(sc.forecast(found, 1, seed=1).positive[:, 1], 10)
    ahead = sc.forecast(found, pd.DataFrame({"time": [3, 5], "tested": [100, 400]}), seed=1)
    assert_mean(ahead.positive.sel(time=5), 200)
    assert not ahead.attrs["notes"]
    given = sc.forecast(found, 1, seed=1, model=model.extend(params={"tested": 60}))
    assert_mean(given.positive[:, 1], 30)


@pytest.mark.parametrize("label", ["end", "start"])
def test_a_table_gives_its_rows(label):
    later = pd.DataFrame({"time": [28, 35], "cases": 30})
    ahead = sc.forecast(rows([7, 14], label=label), later, 2000, seed=1)
    assert drawn_at(ahead)[-1] == (35 if label == "end" else 42)
    assert_mean(ahead.cases[:, 1:], 28)


def test_a_series_of_an_observation_is_a_table_and_not_times():
    later = pd.Series([30, 40], pd.Index([21, 28], name="time"), name="cases")
    assert drawn_at(sc.forecast(rows([7, 14]), later, 10)) == [21, 28]


def test_a_campaign_goes_on_from_where_it_was():
    campaign = sc.Intervention(at=1, move="S -> V", rate=40, lasts=5)
    model = arrivals().extend(states={"S": 900, "V": 0}, interventions={"doses": campaign})
    ahead = sc.forecast(filtered(model, pd.DataFrame({"time": [1, 2, 3], "cases": 4})), 9, seed=1)
    assert abs(ahead.counts.sel(state="V", time=12).mean() - 200) <= Z * (200 / 300) ** 0.5


def test_values_by_stratum():
    model = sc.Model(
        {"X": 0},
        {"rate": 4},
        {"arrival": "-> X @ rate"},
        dims={"age": ["young", "old"]},
        observations={"cases": "Poisson(flow(arrival))"},
    )
    data = pd.DataFrame({"time": [1, 2], "cases_young": [1, 3], "cases_old": [9, 12]})
    priors = {"rate": dict.fromkeys(["young", "old"], PRIOR["rate"])}
    fit = sc.fit(model, data, priors, n_draws=600, solver="ode", seed=1)
    ahead = sc.forecast(fit, 1, 500, seed=1)
    assert_mean(ahead.cases.sel(time=3, age="old"), 23 / 3)
    assert np.allclose(ahead.counts.sel(time=3, state="X"), 3 * ahead.rate)


def test_the_fits_doubts_are_raised_again():
    data = pd.DataFrame({"time": [1, 2], "cases": [1, 3]})
    short = sc.fit(arrivals(), data, PRIOR, n_draws=10, solver="ode", seed=1)
    with pytest.warns(sc.ValidityWarning, match="From the fit: The chains are too short"):
        ahead = sc.forecast(short, 1)
    assert "too short" in ahead.attrs["notes"] and "only 40 paths" in ahead.attrs["notes"]


def test_an_observation_with_no_data_is_drawn_if_it_can_be():
    laws = {"cases": "Poisson(flow(arrival))", "beds": "Poisson(X)", "sero": "Binomial(m, 0.1)"}
    ahead = sc.forecast(filtered(arrivals(**laws), pd.DataFrame({"time": [1, 2], "cases": 4})), 1)
    assert "beds" in ahead and "sero" not in ahead


def test_until_stops_runs():
    ahead = sc.forecast(fitted(), 30, 100, seed=1, until="X >= 6")
    assert (ahead.stop_time > 2).all() and ahead.cases.isel(time=-1).isnull().all()


@functools.cache
def with_exact_dwells():
    steps = {"onset": "E -> I after Fixed(stay)", "recovery": "I -> @ rate * I"}
    model = sc.Model(
        {"E": 100, "I": 0},
        {"rate": 0.2, "stay": 5, "day": 99},
        steps,
        interventions={"cure": sc.Intervention(at="day", set={"I": 0})},
        observations={"left": "Poisson(flow(recovery, 2))"},
    )
    data = pd.DataFrame({"left": [20, 30]}, pd.to_datetime(["2031-01-07", "2031-01-08"]))
    priors = {"rate": stats.gamma(4, scale=0.05)}
    options = {"solver": "ode", "t0": "2031-01-01", "seed": 1, "n_paths": 8}
    return model, sc.fit(model, data, priors, n_draws=4, budget=400, **options)


def test_a_curve_with_exact_dwell_times_is_run_whole():
    scenarios = {"as now": {}, "faster": {"rate": "2 * rate"}, "cure": {"day": 9}}
    ahead = sc.forecast(with_exact_dwells()[1], 3, 8, scenarios, seed=1)
    expected = 100 * np.exp(-np.outer([5, 8, np.inf], ahead.rate))
    assert np.allclose(ahead.counts.sel(state="I").isel(time=-1), expected, 1e-3, 1e-9)
    assert days(ahead, "left") == ["2031-01-09", "2031-01-10", "2031-01-11"]
    assert not ahead.flows.isel(time=0).any()
    mean = 100 * (np.exp(-ahead.rate) - np.exp(-3 * ahead.rate)).sum()
    assert abs(ahead.left.sel(scenario="as now").isel(time=1).sum() - mean) < Z * mean**0.5


@pytest.mark.parametrize(
    ("changes", "text"), [({"day": 6}, "fitted past"), ({"stay": 4}, "sets a stay")]
)
def test_a_curve_that_is_run_whole_keeps_its_past(changes, text):
    model, fit = with_exact_dwells()
    with pytest.raises(sc.ModelError, match=text):
        sc.forecast(fit, 3, 8, {"other": changes})
    with pytest.raises(sc.ModelError, match="fitted past"):
        sc.forecast(fit, 3, 8, model=model.replace(**changes))


@pytest.mark.parametrize(
    ("times", "text"),
    [
        (0, "horizon"),
        (np.inf, "horizon"),
        (1e12, "sooner"),
        ([1, 2, 3], "last row, at 2"),
        ([2], "last row"),
        ("2031-01-01", "are dates"),
        (pd.DataFrame({"time": [1, 2]}), "table ends"),
    ],
)
def test_bad_times_are_refused(times, text):
    with pytest.raises(sc.ModelError, match=text):
        sc.forecast(fitted(), times, 10)


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: fitted().posterior, "not the result"),
        (lambda: fitted()["paths"].to_dataset(), "whole tree"),
        (lambda: sc.ensemble(arrivals(), 2, 3, solver="tau"), "start="),
        (lambda: fitted().sel(time=slice(0, 1)), "left out"),
        (lambda: fitted().isel(draw=slice(0)), "no draws"),
        (lambda: rows([1, 2]).isel(time=[0, 1]), "left out"),
        (lambda: rows([1, 2], record=[]), "record="),
        (lambda: filtered(SURVIVORS, SEEN * [1, 3]), "collapsed"),
    ],
)
def test_what_cannot_be_forecast_is_refused(make, text):
    with pytest.raises(sc.ModelError, match=text):
        sc.forecast(make(), 1, 10)


@pytest.mark.parametrize(
    "times",
    [
        "2024-03",
        ["2024-02", "2024-03"],
        pd.period_range("2024-02", periods=2, freq="M"),
        pd.DateOffset(months=2),
    ],
    ids=["a month", "months", "periods", "an offset"],
)
def test_a_month_that_is_named_is_forecast_whole(times):
    model = arrivals().extend(time_unit="year").replace(rate=50)
    found = filtered(model, pd.DataFrame({"date": ["2023-11", "2023-12", "2024-01"], "cases": 4}))
    assert days(sc.forecast(found, times, 10, seed=1)) == ["2024-03-01", "2024-04-01"]

"""Tables that have a likely wrong reading get the right one, or are refused."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stochcomp as sc
from stochcomp.inference.data.reader import read_data


def arrivals(observations=None, params=None, **more):
    observations = observations or {"cases": "Poisson(flow(arrival))"}
    return sc.Model(
        {"X": 0}, params or {}, {"arrival": "-> X @ 2"}, observations=observations, **more
    )


def exact(model, data, **options):
    return sc.log_likelihood(model, data, solver="ode", **options)()


@pytest.mark.parametrize(
    "headers", [["tested_a", "tested_b"], ["A tested", "B tested"], ["tested-a"], ["Tested"]]
)
def test_a_parameter_does_not_hide_a_surveys_sizes(headers):
    table = pd.DataFrame({"time": [1, 2], "pos_a": 1, "pos_b": 3})
    model = arrivals(
        {"pos": "Binomial(tested, p)"}, {"tested": 50, "p": [0.1, 0.3]}, dims={"age": ["a", "b"]}
    )
    with pytest.raises(sc.ModelError, match=r"both a parameter and a column.*data\(tested\)"):
        read_data(model, table.assign(**dict.fromkeys(headers, 10)))
    expected = 2 * stats.binom(50, [0.1, 0.3]).logpmf([1, 3]).sum()
    assert exact(model, table.assign(tested_by="lab")) == pytest.approx(expected)


@pytest.mark.parametrize("days", [[7, 14, 28], [7, 14, 22, 28], [7, 14, 21, 22, 29]])
def test_weekly_totals_with_a_week_missing_or_late(days):
    table = pd.Series(14, days).reindex(range(1, 30))
    with pytest.raises(sc.ModelError, match=r"flow\(arrival, 7\) for totals"):
        read_data(arrivals(), table)


def test_no_window_is_advised_for_months():
    days = pd.date_range("2031-01-01", "2031-06-30")
    with pytest.raises(sc.ModelError, match="their own rows for totals over unequal periods"):
        read_data(arrivals(), pd.Series(60, days).where(days.is_month_end))


@pytest.mark.parametrize(
    ("day", "label"), [(3, "end"), (10, "end"), (27, "end"), (10, "start"), (30, "start")]
)
def test_a_survey_does_not_cut_a_week_short(day, label):
    table = pd.DataFrame({"cases": pd.Series(14, [7, 14, 21, 28]), "seen": pd.Series(20, [day])})
    model = arrivals({"cases": "Poisson(flow(arrival))", "seen": "Poisson(X)"})
    with pytest.raises(sc.ModelError, match=r"cuts this one's period.*flow\(arrival, 7\)"):
        read_data(model, table, label=label)
    if label == "end":
        weekly = model.extend(observations={"cases": "Poisson(flow(arrival, 7))"})
        expected = 4 * stats.poisson(14).logpmf(14) + stats.poisson(2 * day).logpmf(20)
        assert exact(weekly, table, t0=0) == pytest.approx(expected)


@pytest.mark.parametrize("days", [[1, 2, 3, 4, 5, 8, 9], [2, 3, 6, 7, 10], [1, 3, 4], [9, 10]])
def test_days_that_are_missing_are_just_missing(days):
    table = pd.Series(3, days).reindex(range(1, 11))
    assert exact(arrivals(), table) == pytest.approx(len(days) * stats.poisson(2).logpmf(3))


@pytest.mark.parametrize(
    ("unit", "columns"),
    [
        ("week", {"Year": [2030, 2030, 2031, 2031], "Week": [51, 52, 1, 2]}),
        ("week", {"week": [203051, 203052, 203101, 203102]}),
        ("day", {"month": [1, 1, 2, 2], "day": [30, 31, 1, 2]}),
        ("day", {"month": [12, 12, 1, 1], "day": [30, 31, 1, 2]}),
        ("day", {"date": ["2031-01-01", "2031-01-02", "2031-01-03"], "time": [930, 900, 1100]}),
    ],
)
def test_a_part_of_the_time_is_not_the_time(unit, columns):
    with pytest.raises(sc.ModelError, match="one column of dates"):
        read_data(arrivals(time_unit=unit), pd.DataFrame(columns).assign(cases=2))


def test_times_that_run_on_may_stand_beside_their_calendar():
    dates = pd.date_range("2030-12-20", periods=400)
    columns = {"date": dates.astype(str), "year": dates.year, "month": dates.month}
    table = pd.DataFrame(columns).assign(day=range(1, 401), cases=2).sample(frac=1, random_state=1)
    assert read_data(arrivals(), table, t0=0).times.tolist() == list(range(1, 401))


@pytest.mark.parametrize("is_dated", [False, True])
@pytest.mark.parametrize("days", [[0, 5, 6, 7], [3, 4, 6, 7], [0, 31, 59, 90]])
def test_a_simulation_keeps_its_own_periods(days, is_dated):
    times = pd.Timestamp("2031-01-01") + pd.to_timedelta(days, "D") if is_dated else days
    run = sc.simulate(arrivals(), times, solver="gillespie", seed=1, record=["cases"])
    function = sc.log_likelihood(arrivals(), run, solver="ode")
    expected = stats.poisson(2 * np.diff(days)).logpmf(run.cases[1:]).sum()
    assert function() == pytest.approx(expected) and not function.notes
    assert pickle.loads(pickle.dumps(function))() == pytest.approx(expected)


def test_a_row_at_the_start_is_no_loss_of_ancestors():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for table in pd.Series([1, 3, 5]), pd.Series([1]):
            model = arrivals({"seen": "Poisson(X + 1)"})
            sc.particle_filter(model, table, 2000, solver="gillespie", t0=0, seed=1)


def test_a_filter_that_died_says_why_it_cannot_go_on():
    model = arrivals({"seen": "Poisson(0 * X)"})
    with pytest.warns(sc.ValidityWarning, match="collapsed"):
        found = sc.particle_filter(model, pd.Series(1, [1, 2]), 10, solver="gillespie", seed=1)
    with pytest.raises(sc.ModelError, match="no particle could give the data"):
        sc.ensemble(model, 5, 2, solver="gillespie", start=found)


def test_the_note_on_lost_particles_names_a_fractional_start():
    model = arrivals(params={"first": 1}).replace(X="first")
    function = sc.log_likelihood(model, pd.Series(1, [1, 2]), 10, solver="gillespie", seed=1)
    with pytest.warns(sc.ValidityWarning):
        assert function(first=1.5) == -np.inf
    assert "fraction of a person" in function.notes[0]


def test_the_example_for_an_ambiguous_matrix_has_two_dimensions():
    with pytest.raises(sc.ModelError, match=r"dims=\['home', 'work'\]"):
        arrivals(params={"M": np.eye(2)}, dims={"home": ["n", "s"], "work": ["n", "s"]})

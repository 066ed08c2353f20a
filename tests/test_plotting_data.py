"""Data over a result, and a filter's figure."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num

import stochcomp as sc
from stochcomp.model.errors import ModelError

MODEL = sc.Model(
    states={"E": 200, "I": 0},
    transitions={"onset": "E -> I @ 0.2 * E"},
    dims={"age": ["young", "old"]},
    observations={"cases": "Poisson(flow(onset))", "beds": "Poisson(total(I))"},
)
DATES = pd.date_range("2031-03-13", periods=4)
TABLE = pd.DataFrame(
    {"cases_young": [36, 30, 25], "cases_old": [38, np.nan, 22], "beds": [70, 130, 180]}, DATES[1:]
)


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def runs():
    record = ["counts", "flows", "cases", "beds"]
    return sc.ensemble(MODEL, DATES, 20, solver="gillespie", seed=1, record=record)


def dots(ax):
    return [line for line in ax.lines if line.get_marker() == "o"]


def assert_dots(ax, *expected):
    np.testing.assert_array_equal([line.get_ydata() for line in dots(ax)], expected)


def legend(ax):
    return [text.get_text() for text in (ax.get_legend() or ax.figure.legends[0]).get_texts()]


def test_points_are_of_the_same_strata_as_the_bands(runs):
    ax = sc.plot(runs, data=TABLE)
    assert_dots(ax, [74, np.nan, 47], [70, 130, 180])
    assert legend(ax)[:2] == ["cases", "beds"] and "beds, data" in legend(ax)
    np.testing.assert_array_equal(dots(ax)[0].get_xdata(), date2num(DATES[1:]))
    young, old = sc.plot(runs, "cases", data=TABLE, facet="age")
    assert_dots(young, [36, 30, 25])
    assert_dots(old, [38, np.nan, 22])
    assert_dots(sc.plot(runs.sel(age="young"), "cases", data=TABLE), [36, 30, 25])
    assert_dots(sc.plot(runs, data=TABLE, facet="state")[1], [70, 130, 180])


def test_a_model_needs_no_observation():
    plain = sc.Model(**MODEL.arguments() | {"observations": {}})
    curves = sc.ensemble(plain, 3, 1, solver="ode", scenarios={"a": {}, "b": {"E": 100}})
    totals = pd.DataFrame({"day": [1, 2], "I": [70, 130]})
    for ax in sc.plot(curves, data=totals):
        assert_dots(ax, [70, 130])
    curve = curves.sel(scenario="a")
    assert not dots(sc.plot(curve.sel(age="old"), data=totals))
    assert "ill, data" in legend(sc.plot(curve, data=totals.rename(columns={"I": "ill"})))
    assert_dots(sc.plot(curve, data=pd.Series([1, 2])), [1, 2])
    with pytest.raises(ModelError, match="none of the columns"):
        sc.plot(curve, data=pd.DataFrame({"day": [1], "a": 1, "b": 2}))
    with pytest.raises(ModelError, match="their times are dates"):
        sc.plot(curve, data=pd.Series(1, DATES))


def test_rows_that_open_their_period_stand_at_its_end(runs):
    for table in (TABLE, TABLE[["beds"]].rename(columns={"beds": "onset"})):
        ax = sc.plot(runs, data=table.set_axis(DATES[:-1]), label="start")
        np.testing.assert_array_equal(dots(ax)[0].get_xdata(), date2num(DATES[1:]))


def test_weekly_data_over_daily_flows_get_a_note(runs):
    with pytest.warns(sc.ValidityWarning, match="7 times as far apart"):
        sc.plot(runs, data=TABLE.set_axis(pd.date_range(DATES[1], periods=3, freq="7D")))


def test_a_filter_has_its_data_over_its_sample_size():
    found = sc.particle_filter(MODEL, TABLE, 200, solver="gillespie", seed=1)
    cases, beds, beneath = sc.plot(found)
    assert_dots(cases, [np.nan, 74, 30, 47])
    assert len(beds.collections) == 2
    np.testing.assert_array_equal(beneath.lines[0].get_ydata(), found.ess)
    assert [ax.get_title() for ax in sc.plot(found, "cases", facet="age")[:2]] == [
        "age = young",
        "age = old",
    ]
    assert sc.plot(found, "I").get_ylabel() == "count"


def test_a_filter_that_collapses_shows_where():
    model = MODEL.extend(observations={"beds": "Binomial(total(I), 0.99)"})
    table = TABLE.assign(beds=[70, 500, 180])
    axes = sc.plot(sc.particle_filter(model, table, 200, solver="gillespie", seed=1))
    assert "no particle fits" in legend(axes[0])
    assert axes[-1].lines[-1].get_xdata()[0] == date2num(DATES[2])

"""Scenarios, differences, periods, thresholds, ticks and legends, read back from the figure."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba
from matplotlib.dates import date2num
from matplotlib.lines import Line2D

import stochcomp as sc

pytestmark = pytest.mark.filterwarnings("error")
SIR = sc.models.sir(beta=0.3, I=20)
PLANS = {"as now": {}, "less": {"beta": "0.5 * beta"}, "none": {"beta": 0}}
DAYS = pd.date_range("2025-01-05", periods=43)


def run(model=SIR, times=DAYS, n_runs=40, **options):
    return sc.ensemble(model, times, n_runs, solver="gillespie", seed=1, **options)


def legend_of(ax):
    return ax.get_legend() or ax.figure.legends[0]


def entries(ax):
    return [text.get_text() for text in legend_of(ax).get_texts()]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def runs():
    return run(scenarios=PLANS)


def test_scenarios_stand_side_by_side_on_one_scale_that_reaches_the_threshold(runs):
    axes = sc.plot(runs, "I", threshold={"beds": 40_000}, major=0)
    assert [ax.get_title().splitlines()[0] for ax in axes] == list(PLANS)
    assert len({ax.get_ylim() for ax in axes}) == 1 and axes[0].get_ylim()[1] > 40_000
    assert all(list(ax.lines[-1].get_ydata()) == [40_000] * 2 for ax in axes)
    assert "beds (40,000)" in entries(axes[0])


@pytest.mark.parametrize("chunks", [None, 20])
def test_weekly_differences_are_taken_run_by_run(runs, chunks):
    given = run(scenarios=PLANS, chunks=chunks)
    axes = sc.plot(given, "infection", every="W", baseline="as now")
    weeks = runs.flows.values[:, :, 1:, 0].reshape(3, 40, 6, 7).sum(-1)
    assert [ax.get_title() for ax in axes] == ["less", "none"]
    assert axes[0].get_ylabel() == "infection per week\nminus as now"
    for ax, own in zip(axes, weeks[1:] - weeks[0], strict=True):
        np.testing.assert_allclose(ax.lines[0].get_ydata(), np.median(own, axis=0))
        band = ax.collections[0].get_paths()[0].vertices[:, 1]
        assert band.min() == pytest.approx(np.quantile(own, 0.05, axis=0).min())


def test_a_count_by_week_is_its_last_value():
    curve = sc.simulate(SIR, DAYS, solver="ode")
    ax = sc.plot(curve, "I", every="W")
    np.testing.assert_allclose(ax.lines[0].get_ydata(), curve.counts.sel(state="I")[7::7])
    assert ax.get_ylabel() == "count"


def test_the_tail_of_a_large_epidemic_is_not_called_persistence():
    draws = {"gamma": np.linspace(0.08, 0.2, 40)}
    model = sc.models.sir(S=1e6, I=100, beta=0.6)
    runs = sc.ensemble(model, 110, 40, solver="tau", seed=1, draws=draws)
    left = runs.counts.sel(state="I", time=110)
    assert (left == 0).mean() > 0.05 and left[left > 0].median() > 10
    ax = sc.plot(runs, "I")
    np.testing.assert_allclose(ax.lines[0].get_ydata(), runs.counts.sel(state="I").median("run"))


def test_ticks_say_their_whole_value():
    ax = sc.plot(sc.simulate(sc.models.sir(S=6e7, I=1e4), 200, solver="ode"))
    ax.figure.canvas.draw()
    assert "20 million" in [label.get_text() for label in ax.get_yticklabels()]
    assert not ax.yaxis.get_offset_text().get_text()


def has_mark(handle):
    if isinstance(handle, Line2D):
        return to_rgba(handle.get_color())[3] > 0 and (handle.get_ls(), handle.get_marker()) != (
            "None",
            "None",
        )
    return handle.get_facecolor()[3] > 0


def filtered():
    model = SIR.extend(observations={"cases": "Poisson(flow(infection) + 1)"})
    data = pd.DataFrame({"time": range(1, 7), "cases": [7, 8, 9, 11, 14, 15]})
    return sc.particle_filter(model, data, 200, solver="gillespie", seed=1)


def some_die_out():
    return run(sc.models.sir(beta=0.2), 150)


@pytest.mark.parametrize(
    ("make", "n_given"),
    [
        (some_die_out, 0),
        (some_die_out, 1),
        (lambda: run(sweep={"beta": [0.3, 0.4]}), 0),
        (lambda: run(sweep={"beta": [0.3, 0.4]}), 1),
        (filtered, 2),
    ],
)
def test_a_legend_is_real_marks_and_covers_no_data(make, n_given):
    given = plt.subplots(n_given, figsize=(5, 4))[1] if n_given else None
    axes = np.ravel(sc.plot(make(), ax=given))
    axes[0].figure.canvas.draw()
    assert all(map(has_mark, legend_of(axes[0]).legend_handles))
    for ax in axes:
        data = ax.dataLim.transformed(ax.transData)
        assert not legend_of(axes[0]).get_window_extent().overlaps(data)


def test_mistakes_are_named(runs):
    for options, message in [
        ({"threshold": "high"}, "threshold is 'high'"),
        ({"baseline": "as know"}, "'as now'"),
        ({"every": "fortnight"}, "every is"),
        ({"baseline": "as now", "data": pd.Series([1], DAYS[:1])}, "differences"),
    ]:
        with pytest.raises(sc.ModelError, match=message):
            sc.plot(runs, "I", **options)


@pytest.mark.parametrize("baseline", [None, "none"])
def test_the_flows_of_a_stopped_run_are_not_drawn_as_zero(baseline):
    runs = run(scenarios=PLANS, until="I >= 100")
    ax = sc.plot(runs, "infection", baseline=baseline, major=0)[0]
    (median,) = (line.get_ydata() for line in ax.lines if len(line.get_ydata()) == len(DAYS))
    assert (np.isnan(median) == (np.arange(len(DAYS)) > runs.stop_time[0].min().item())).all()
    assert "first stop" in entries(ax)


def test_each_scenario_has_its_own_mask(runs):
    two = runs.isel(scenario=[0, 1])
    kept = two.peak > two.peak.median("run")
    for k, ax in enumerate(sc.plot(two.where(kept), "I", major=0)):
        expected = two.counts.sel(state="I").where(kept)[k].median("run")
        np.testing.assert_allclose(ax.lines[0].get_ydata(), expected)


@pytest.mark.parametrize("times", [DAYS, 42])
def test_daily_data_are_summed_over_the_weeks_that_are_drawn(times):
    runs = run(SIR.extend(origin=DAYS[0]), times)
    data = pd.DataFrame({"date": DAYS[3:30], "infection": np.arange(27)})
    ax = sc.plot(runs, "infection", every="W", data=data)
    weeks = data.set_index("date").infection.resample("W").sum().iloc[1:-1]
    assert ax.lines[-1].get_ydata().tolist() == weeks.tolist()
    assert ax.lines[-1].get_xdata().tolist() == date2num(weeks.index).tolist()
    assert ax.get_xlabel() == "date"


def test_runs_that_died_out_are_marked_on_the_calendars_axis():
    runs = run(SIR.replace(I=1).extend(origin=DAYS[0]), 42)
    ax = sc.plot(runs, "I", every="W", lines=True)
    ends = ax.lines[-1].get_xdata() - date2num(DAYS[0])
    assert len(ends) and np.isin(ends.round(6), runs.extinction_time.round(6)).all()


def test_the_axis_names_the_period_and_a_later_leg_does_not_rise_from_zero():
    first = run(times=DAYS[:15], record=["flows", "snapshot"])
    for every, name in [(None, "day"), (7, "week"), ("2D", "2 days"), ("2W", "2 weeks")]:
        ax = sc.plot(first, "infection", every=every)
        assert ax.get_ylabel() == f"infection per {name}"
    with pytest.warns(sc.ValidityWarning, match="leave out 86%"):
        sc.plot(first.isel(time=[0, 7, 14]), "infection")
    with warnings.catch_warnings(action="ignore"):
        ax = sc.plot(run(times=DAYS[14:29:7], start=first), "infection")
    assert ax.lines[0].get_xdata().tolist() == date2num(DAYS[21:29:7]).tolist()


def test_long_titles_stay_apart_and_within_the_figure():
    names = [f"schools and shops shut for {n} weeks, with masks on all buses" for n in (2, 4, 8)]
    axes = sc.plot(run(n_runs=1, scenarios={name: {} for name in names}), "I")
    axes[0].figure.canvas.draw()
    edges = [x for ax in axes for x in ax.title.get_window_extent().intervalx]
    assert (np.diff([0, *edges, axes[0].figure.bbox.width]) > 0).all()
    assert [ax.get_title().replace("\n", " ") for ax in axes] == names

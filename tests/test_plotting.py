"""What `plot` draws is read back from the axes and compared with the result."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

import stochcomp as sc

pytestmark = pytest.mark.filterwarnings("error", "ignore:The initial cases have")
SIR = sc.models.sir(beta=0.18)
AGES = sc.models.sir(S=300, I=5).extend(dims={"income": ["$0-$50k", "_other", r"$\frac$"]})


def run(model, times=250, n_runs=200, **options):
    return sc.ensemble(model, times, n_runs, solver="gillespie", seed=1, **options)


def legend(ax):
    return [text.get_text() for text in (ax.get_legend() or ax.figure.legends[0]).get_texts()]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def runs():
    return run(SIR)


@pytest.mark.parametrize(("solver", "style"), [("gillespie", "steps-post"), ("ode", "default")])
def test_one_run_is_steps_or_a_curve(solver, style):
    one = sc.simulate(SIR, 50, solver=solver, seed=1)
    ax = sc.plot(one)
    assert legend(ax) == ["S", "I", "R"] and {line.get_drawstyle() for line in ax.lines} == {style}
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], one.counts.T)


@pytest.mark.parametrize("dropped", [[], ["flows"]])
def test_a_split_ensemble_has_two_medians(runs, dropped):
    major = runs.counts.sel(state="S", time=250).values < 899
    ax = sc.plot(runs.drop_vars(dropped), "I")
    for line, members in zip(ax.lines, (major, ~major), strict=True):
        median = runs.counts.sel(state="I")[members].median("run")
        np.testing.assert_allclose(line.get_ydata(), median)
    assert f"died out early ({float(1 - major.mean()):.0%})" in legend(ax)


def test_the_split_is_shown_where_cases_cannot_be_counted():
    endemic = run(sc.models.sis(S=199), 200, record=["counts"])
    ax = sc.plot(endemic, "I")
    assert (
        f"died out below √N infected ({endemic.extinction_time.count().item() / 200:.0%})"
        in legend(ax)
    )
    assert ax.lines[0].get_ydata()[-1] > 120


def test_lines_are_every_run(runs):
    ax = sc.plot(runs, "I", lines=True)
    major, minor = (c for c in ax.collections if isinstance(c, LineCollection))
    assert len(major.get_paths()) == sc.outbreaks(runs).major.sum() == 200 - len(minor.get_paths())
    assert (major.get_color() != minor.get_color()).any()


def test_a_crowd_keeps_its_one_odd_run():
    crowd = run(sc.Model({"A": 100}, {}, ["A -> @ 0.1 * A"]), 20, 3000)
    crowd.counts[1234] = 500
    (image,) = sc.plot(crowd, lines=True).images
    ink = image.get_array()[..., 3]
    assert (ink[-1] > 0.05).all() and not ink[len(ink) // 4 : -1].any()


def test_no_band_passes_the_first_stop():
    stopped = run(SIR, until="I >= 50")
    ax = sc.plot(stopped, "I")
    band = ax.collections[0].get_paths()[0].vertices
    assert band[:, 0].max() == np.floor(stopped.stop_time.min())


def test_branching_runs_show_the_undecided():
    early = run(sc.models.sir(), 15, branching=True)
    undecided = (early.stop_time.isnull() & early.extinction_time.isnull()).mean()
    entries = legend(sc.plot(early, lines=True))
    assert f"undecided ({float(undecided):.0%})" in entries and "S" not in entries


def test_strata_are_summed_or_faceted_and_labels_stay_text():
    one = sc.simulate(AGES, 30, solver="gillespie", seed=1)
    infected = one.counts.sel(state="I")
    np.testing.assert_array_equal(sc.plot(one, "I").lines[0].get_ydata(), infected.sum("income"))
    panels = sc.plot(one, "I", facet="income")
    for ax, label in zip(panels, one.income.values, strict=True):
        assert ax.get_title() == f"income = {label}"
        np.testing.assert_array_equal(ax.lines[0].get_ydata(), infected.sel(income=label))
    panels[0].figure.canvas.draw()


def test_each_stratum_is_split_by_its_own_outbreaks():
    apart = run(SIR.extend(dims={"town": ["a", "b"]}), 600, 100)
    for ax, town in zip(sc.plot(apart, "R", facet="town"), "ab", strict=True):
        small = (apart.counts.sel(state="R", town=town, time=600) <= 101).mean()
        assert ax.get_title() == f"town = {town}\n{float(small):.0%} stayed small"


def test_a_sweep_has_panels_or_colours():
    swept = run(SIR, 400, 50, sweep={"beta": [0.2, 0.4], "I": [1, 2, 3]})
    share = float(sc.extinction(swept).p_minor.sel(beta=0.2, I=2))
    panels = sc.plot(swept, "I")
    assert panels.shape == (2, 3)
    assert panels[0, 1].get_title() == f"beta = 0.2, I = 2\n{share:.0%} died out early"
    ax = sc.plot(swept.sel(I=2), "I", ax=Figure().subplots())
    assert legend(ax)[0] == f"I, beta = 0.2 ({share:.0%} died out early)"


def test_dates_are_on_the_axis():
    days = pd.date_range("2025-03-01", periods=100)
    dated = run(SIR, days, 60)
    ax = sc.plot(dated, "I", lines=True)
    assert ax.get_xlabel() == "date"
    first_end = dates.date2num(days[0]) + dated.extinction_time.min().item()
    assert ax.lines[0].get_xdata().min() == pytest.approx(first_end, abs=1e-6)


def test_a_second_plot_adds_to_the_first(runs):
    ax = sc.plot(runs, "I")
    sc.plot(sc.simulate(SIR, 250, solver="ode"), "R", ax=ax)
    assert {"I", "R"} <= set(legend(ax))


def test_flows_and_recorded_parameters_can_be_drawn():
    model = SIR.extend(params={"_force": "beta * I / N"})
    one = sc.simulate(model, 20, solver="ode", record=["flows", "_force"])
    ax = sc.plot(one, ["infection", "_force"])
    assert legend(ax) == ["infection", "_force"]
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), one["_force"])


@pytest.mark.parametrize("lines", [False, True])
@pytest.mark.parametrize(
    "select",
    [
        lambda ds: ds.sel(state="I"),
        lambda ds: ds.isel(run=3),
        lambda ds: ds.isel(run=[1, 2, 3]),
        lambda ds: ds.sel(time=80),
        lambda ds: ds.sel(time=slice(50, 90)).transpose(),
        lambda ds: ds.mean("run", keep_attrs=True),
        lambda ds: ds.chunk(run=64),
    ],
)
def test_any_selection_is_drawn_within_the_axes(runs, select, lines):
    chosen = select(runs)
    ax = sc.plot(chosen, lines=lines, ax=Figure().subplots())
    assert "I" in legend(ax) and ax.get_ylim()[1] >= np.median(chosen.counts.values)


def test_bad_input_is_refused(runs):
    many = sc.simulate(SIR.extend(dims={"place": range(100)}), 1, solver="ode")
    for call, message in [
        (lambda: sc.plot(runs, "i"), "Did you mean 'I'"),
        (lambda: sc.plot(runs, facet="age"), "facet"),
        (lambda: sc.plot(runs.drop_vars(["counts", "flows"])), "Record 'counts'"),
        (lambda: sc.plot(runs, facet="state", ax=Figure().subplots()), "3 panels"),
        (lambda: sc.plot(many, facet="place"), "100 panels"),
        (lambda: sc.plot(SIR), "Give the Dataset"),
    ]:
        with pytest.raises(sc.ModelError, match=message):
            call()


def test_a_controlled_epidemic_is_not_called_minor_in_silence():
    control = sc.Intervention(at=20, set={"beta": 0.0})
    runs = run(sc.models.sir(S=199_995, I=5).extend(interventions={"control": control}), 250, 20)
    for ask in (sc.outbreaks, sc.extinction, sc.plot):
        with pytest.warns(sc.ValidityWarning, match=r"N\^\(2/3\) = 3,419.*major="):
            answer = ask(runs)
    assert "Early: at most 3,419 further cases" in answer.figure.get_supxlabel()
    assert "at most 5,000 further cases" in sc.plot(runs, major=5000).figure.get_supxlabel()

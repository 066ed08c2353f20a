"""Events averted and tables for a report, against closed forms and plain pandas."""

import csv
import io
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.callbacks import Callback
from sampling_error import ALARM, assert_chance
from scipy import stats

import stochcomp as sc

SOLVERS = ["gillespie", "tau", "binomial", "abm", "ode"]
SIR = sc.models.sir(I=20)
PLANS = {"as now": {}, "less": {"beta": sc.steps({0: 0.3, 20: 0.1})}}
LABELS = ["5-9", "=x", "+65"]
AGES = sc.Model(
    dims={"age": LABELS},
    state_dims={"W": []},
    states={"S": 200, "I": 5, "R": 0, "W": 0},
    params={"beta": 0.3},
    transitions={
        "infection": "S -> I @ beta * S * total(I) / 615",
        "recovery": "I -> R @ 0.1 * I",
        "alarm": "-> W @ 0.1 * total(I)",
    },
)
ARRIVALS = sc.Model(
    {"X": 0},
    {"rate": 4},
    {"arrival": "-> X @ rate"},
    observations={
        "cases": "Poisson(flow(arrival))",
        "rolling": "Poisson(flow(arrival, 7))",
        "seen": "Poisson(X)",
    },
)
DAYS = pd.date_range("2025-01-01", "2025-03-05")


def run(model=SIR, times=40, n_runs=50, solver="gillespie", seed=1, **options):
    return sc.ensemble(model, times, n_runs, solver=solver, seed=seed, **options)


@pytest.mark.parametrize("solver", SOLVERS)
def test_averted_is_the_paired_difference_and_nothing_before_the_date(solver):
    draws = {"gamma": stats.uniform(0.08, 0.04)}
    runs = run(SIR.replace(beta=0.3), solver=solver, scenarios=PLANS, draws=draws)
    cases = runs.flows.values[..., 0].sum(-1)
    saved, found = cases[0] - cases[1], sc.averted(runs, "infection", baseline="as now")
    assert found.scenario.values.tolist() == ["less"] and "gamma" in found.coords
    found = found.sel(scenario="less")
    np.testing.assert_allclose(found.averted, saved)
    np.testing.assert_allclose([found.low, found.high], np.quantile(saved, [0.025, 0.975]))
    interval = stats.ttest_1samp(saved, 0).confidence_interval()
    np.testing.assert_allclose([found.mean_low, found.mean_high], interval)
    assert found.share == pytest.approx(saved.mean() / cases[0].mean()) and found.share > 0
    assert not sc.averted(runs.sel(time=slice(20)), "infection", "as now").averted.any()


def test_averted_over_strata_sweeps_and_lazily():
    options = {"scenarios": PLANS, "sweep": {"I": [1, 5]}}
    runs, lazy = run(AGES, **options), run(AGES, chunks=20, **options)
    found = sc.averted(runs, "infection", "as now", by="age")
    assert found.averted.dims == ("scenario", "I", "run", "age")
    xr.testing.assert_equal(
        found.averted.sum("age"), sc.averted(runs, "infection", "as now").averted
    )
    computes = []
    with Callback(start=computes.append):
        later = sc.averted(lazy, "infection", "as now", by="age")
        assert not computes
        sc.summary(lazy, ["infection", "I"], every=10)
        assert len(computes) == 1
    assert all(each.chunks for each in later.data_vars.values())
    xr.testing.assert_allclose(later.compute(), found)
    alarms = runs.alarm.sum("time")
    expected = alarms.sel(I=5) - alarms.sel(I=1)
    np.testing.assert_array_equal(sc.averted(runs, "alarm", {"I": 5}).averted.sel(I=1), expected)
    with pytest.raises(sc.ModelError, match="no dimension 'age'"):
        sc.averted(runs, "alarm", "as now", by="age")


def test_only_paired_runs_are_compared():
    base, less, other = run(), run(SIR.replace(beta=0.1)), run(SIR.replace(beta=0.1), seed=2)
    together = run(scenarios={"base": {}, "less": {"beta": 0.1}})
    expected = sc.averted(together, "infection", "base").averted.values[0]
    np.testing.assert_array_equal(sc.averted(less, "infection", base).averted, expected)
    policy = pd.Index(["base", "less"], name="policy")
    joined = sc.averted(xr.concat([base, less], policy), "infection", "base")
    np.testing.assert_array_equal(joined.averted[0], expected)
    drawn = [run(draws={"gamma": np.linspace(0.1, top, 50)}) for top in (0.2, 0.3)]
    for runs, baseline in [
        (other, base),
        (xr.concat([base, other], policy), "base"),
        (run(solver="tau"), base),
        (run(times=30), base),
        (less.sortby("peak"), base),
        drawn,
    ]:
        with pytest.raises(sc.ModelError, match="not paired"):
            sc.averted(runs, "infection", baseline)
    for name, baseline, message in [("I", "base", "level"), ("infection", "bse", "'base'")]:
        with pytest.raises(sc.ModelError, match=message):
            sc.averted(together, name, baseline)
    with pytest.raises(sc.ModelError):
        sc.averted(together.mean("run"), "infection", "base")


def test_the_means_interval_covers_when_starts_are_used_again():
    """Each swept value has rates of its own, so each is a repeat."""
    model = sc.Model({"X": 0, "Y": 0}, {"on": 0}, ["-> X @ 10 * (t < 1)", "-> Y @ on * X"])
    first = run(model, 1, 20 * 60, record=["snapshot"])
    name, covered = list(model.transitions)[1], []
    for k in range(60):
        start = first.isel(run=slice(20 * k, 20 * k + 20))
        runs = run(model, 2, 400, seed=k, start=start, scenarios={"on": {"on": 9}, "off": {}})
        found = sc.averted(runs, name, "on")
        covered.append((found.mean_low < 90).item() and (found.mean_high > 90).item())
    assert_chance(covered, 0.95)


@pytest.mark.parametrize("chunks", [None, 25])
def test_stopped_runs_are_remarked(chunks):
    runs = run(SIR.replace(beta=0.3), scenarios=PLANS, until="I >= 150", chunks=chunks)
    with pytest.warns(sc.ValidityWarning, match="stopped early"):
        assert sc.averted(runs, "infection", "as now").averted.notnull().all()
    one = runs.sel(scenario="as now")
    for name, every in [("I", None), ("infection", None), ("infection", 2)]:
        with pytest.warns(sc.ValidityWarning, match="had stopped"):
            table = sc.summary(one, name, every=every)
        assert (table.q50.isna() == (table.time > float(one.stop_time.min()))).all()


def test_masked_runs_are_left_out():
    runs = run(scenarios=PLANS)
    masked, chosen = runs.where(runs.run % 2 == 0), runs.isel(run=slice(0, None, 2))
    pd.testing.assert_frame_equal(sc.summary(masked, "I"), sc.summary(chosen, "I"))
    ours, theirs = (sc.averted(r, "infection", "as now").drop_dims("run") for r in (masked, chosen))
    xr.testing.assert_allclose(ours, theirs)


def test_one_run_has_an_interval_only_if_it_is_certain():
    with warnings.catch_warnings(action="error"):
        curve = sc.averted(sc.simulate(SIR, 40, solver="ode", scenarios=PLANS), "infection", "less")
    assert curve.low == curve.mean_high == curve.averted
    with pytest.warns(sc.ValidityWarning, match="1 pair of"):
        one = sc.averted(run(n_runs=1, scenarios=PLANS), "infection", "less")
    assert one.low.isnull() and one.mean_low.isnull()


@pytest.mark.parametrize("every", ["W", "W-SAT", "ME"])
def test_periods_are_those_of_pandas_without_the_stumps(every):
    names = ["arrival", "cases", "X", "seen", "rolling", "cumulative(arrival)"]
    runs = run(ARRIVALS, DAYS, record=["counts", "flows", *names[1:2], *names[3:]])
    with pytest.warns(sc.ValidityWarning, match="Incomplete periods"):
        table = sc.summary(runs, names, [0.1], every).set_index(["name", "time"])
    given = {"arrival": runs.flows[..., 0], "X": runs.counts[..., 0]}
    for name in names:
        periods = given.get(name, runs.get(name)).to_pandas().T.resample(every)
        expected = (periods.sum() if name in names[:2] else periods.last()).iloc[1:-1]
        assert (table.loc[name].index == expected.index).all()
        np.testing.assert_allclose(table.loc[name].q10, expected.quantile(0.1, axis=1))


def test_periods_of_other_times():
    def weeks(times, model=ARRIVALS, every="W", keep=slice(None)):
        curve = sc.simulate(model, times, solver="ode").isel(time=keep)
        return sc.summary(curve, "arrival", every=every).set_index("time")["mean"].round(6)

    assert weeks(pd.date_range("2025-01-01", periods=4, freq="7D")).tolist() == [28] * 3
    assert weeks(pd.date_range("2025-03-23", periods=15, tz="Europe/Paris")).tolist() == [28] * 2
    assert weeks(pd.date_range("2025-03-23 12:00", periods=15)).tolist() == [28] * 2
    assert weeks(np.arange(141) / 10).to_dict() == {7: 28, 14: 28}
    assert weeks(3, ARRIVALS.extend(time_unit="week")).to_dict() == {1: 4, 2: 4, 3: 4}
    assert weeks(60, ARRIVALS.extend(origin="2025-01-01"), "MS").tolist() == [124, 112]
    assert weeks(21, keep=np.delete(np.arange(22), 10)).to_dict() == {7: 28, 21: 28}
    assert weeks(21, every=pd.Timedelta("10D")).to_dict() == {10: 40, 20: 40}
    seeded = ARRIVALS.extend(interventions={"seed": sc.Intervention(at=0, move="-> X", count=5)})
    assert sc.summary(run(seeded, 14), "seed", every=7)["mean"].tolist() == [5, 0]
    for times, every in [(21, "ME"), (21, "fortnight"), (21, 0), ([0, 5, 10], "W"), (21, 1e-9)]:
        with pytest.raises(sc.ModelError, match="every"):
            weeks(times, every=every)


def test_strata_get_rows_or_are_summed_first_and_lazily():
    options = {"scenarios": PLANS, "sweep": {"I": [1, 5]}, "times": 14}
    runs, names = run(AGES, **options), ["infection", "W"]
    table = sc.summary(runs, names, every="W")
    assert list(table)[:6] == ["name", "scenario", "I", "age", "time", "mean"]
    assert table.age.isna().tolist() == [False] * 24 + [True] * 8
    lazy = sc.summary(run(AGES, chunks=20, **options), names, every="W")
    pd.testing.assert_frame_equal(lazy, table)
    whole = runs.counts.sel(state="S").sum("age").quantile(0.75, "run")
    np.testing.assert_allclose(sc.summary(runs, "S", by=[]).q75, whole.values.ravel())
    one = sc.summary(runs.sel(scenario="less", I=5, age="=x", time=14), ["S", "W"], 0.5)
    assert one.iloc[0].tolist()[:5] == ["S", "less", 5, "=x", 14] and pd.isna(one.age[1])


def test_labels_stay_text_in_a_csv():
    table = sc.summary(run(AGES, 2, scenarios={"-10%": {}}), "I")
    rows = list(csv.DictReader(io.StringIO(table[table.time == 2].round(1).to_csv())))
    assert [(r["scenario"], r["age"]) for r in rows] == [("'-10%", f"'{a}") for a in LABELS]
    back = pd.read_csv(io.StringIO(table.to_csv(mark_text=False)))
    assert list(back) == list(table) and back.age.tolist() == table.age.tolist()


def test_the_hub_layout_follows_the_hubverse():
    runs = run(AGES, DAYS, scenarios=PLANS)
    options = {"every": "W-SAT", "layout": "hub"}
    table = sc.summary(runs, "infection", **options)
    tasks = ["origin_date", "target", "horizon", "target_end_date", "scenario_id", "age_group"]
    assert list(table) == [*tasks, "output_type", "output_type_id", "value"]
    late = sc.summary(runs, "infection", origin_date="2025-01-18", **options)
    daily = sc.summary(runs, "infection", layout="hub")
    for each, days, first in [(table, 7, 2), (late, 7, -1), (daily, 1, 1)]:
        ahead = pd.to_timedelta(days * each.horizon, "D")
        assert (each.target_end_date == each.origin_date + ahead).all()
        assert each.horizon.min() == first
    quantiles = table[table.output_type == "quantile"].groupby(tasks)
    assert (quantiles.size() == 23).all() and quantiles.value.is_monotonic_increasing.all()
    assert (
        table.to_csv()
        .splitlines()[1]
        .startswith("2024-12-28,infection,2,2025-01-11,as now,5-9,mean,NA,")
    )
    with pytest.raises(sc.ModelError, match="not the end of a period"):
        sc.summary(runs, "infection", origin_date="2025-01-19", **options)


@pytest.mark.parametrize(("label", "gap"), [("end", 1), ("start", 1), ("end", 7), ("start", 7)])
def test_a_forecast_keeps_the_datas_weeks(label, gap):
    dates = pd.date_range(end="2025-02-02", periods=4, freq=f"{gap}D")
    data = pd.DataFrame({"date": dates, "cases": 4 * gap})
    found = sc.particle_filter(ARRIVALS, data, 200, solver="tau", seed=1, label=label)
    times = found.time.values[-1] + np.arange(1, 15) * np.timedelta64(1, "D")
    ahead = sc.forecast(found, times, 400, {"as now": {}, "half": {"rate": 2}}, seed=1)
    with warnings.catch_warnings(action="error"):
        table = sc.summary(ahead.sel(scenario="as now"), "cases", every="W")
    assert len(table) == 2 and (abs(table["mean"] - 28) < stats.norm.isf(ALARM) * 0.375).all()
    assert gap == 7 or (table.time.dt.day_name() == "Sunday").all()
    hub = sc.summary(ahead, "cases", layout="hub")
    assert sorted(set(hub.horizon)) == list(range(1, 14 // gap + 1))
    saved = sc.averted(ahead, "cases", "as now", level=1 - ALARM)
    assert saved.mean_low < 28 < saved.mean_high
    with pytest.raises(sc.ModelError, match="Give it the fit"):
        sc.chance(ahead, 14, "X > 500")


def test_copies_and_masked_runs_are_no_evidence():
    runs = run(n_runs=30, scenarios=PLANS)
    twice, other = (
        xr.concat([runs, run(n_runs=30, seed=seed, scenarios=PLANS)], "run", data_vars="all")
        for seed in (1, 2)
    )
    with pytest.warns(sc.ValidityWarning, match="With 30 pairs"):
        found = sc.averted(twice, "infection", "as now").squeeze()
    saved = found.averted.values[:30]
    expected = stats.t.interval(0.95, 29, saved.mean(), stats.sem(saved))
    np.testing.assert_allclose([found.mean_low, found.mean_high], expected)
    assert not sc.averted(other, "infection", "as now").attrs["notes"]
    with pytest.warns(sc.ValidityWarning, match="With 6 pairs"):
        sc.averted(other.where(other.run < 3), "infection", "as now")


def test_rows_that_are_not_what_they_seem_are_remarked():
    daily = run(ARRIVALS, DAYS, 2)
    with pytest.warns(sc.ValidityWarning, match="leave out 86%"):
        sc.summary(daily.isel(time=slice(None, None, 7)), "arrival")
    with pytest.warns(sc.ValidityWarning, match="from 1 to 7 units"):
        sc.summary(run(ARRIVALS, DAYS[[0, 1, 8]], 2), "arrival", layout="hub")
    with pytest.raises(sc.ModelError, match="'cases' in record="):
        sc.summary(daily, "cases")


def test_a_hubs_origin_is_one_date_that_ends_a_period():
    weekly = run(ARRIVALS, DAYS[::7], 2)
    for origin in ["2025-01-10", "01/08/2025", 20250108]:
        with pytest.raises(sc.ModelError, match="origin_date"):
            sc.summary(weekly, "arrival", layout="hub", origin_date=origin)
    one_week = run(ARRIVALS.extend(time_unit="week"), DAYS[[0, 7]], 2)
    assert set(sc.summary(one_week, "arrival", layout="hub").horizon) == {1}


def test_the_row_of_no_length_joins_the_next():
    seeded = ARRIVALS.extend(interventions={"seed": sc.Intervention(at=0, move="-> X", count=9)})
    first = run(seeded, 2, 2, record=["flows", "snapshot"])
    assert sc.summary(first, "seed", [], layout="hub").value.tolist() == [9, 0]
    assert sc.summary(first, "seed")["mean"].tolist() == [9, 0, 0]
    assert sc.summary(run(seeded, 4, 2, start=first), "arrival").time.tolist() == [3, 4]


def test_a_csv_keeps_whole_labels_and_a_joined_hub_stays_one():
    model = sc.Model(
        {"X": 1, "W": 2},
        {},
        ["-> X @ 0"],
        dims={"strain": [1, 2], "place": ["01"]},
        state_dims={"W": []},
    )
    runs = run(model, 1, 2)
    rows = csv.DictReader(io.StringIO(sc.summary(runs, ["X", "W"], every=1).to_csv()))
    assert [row["strain"] for row in rows] == ["1", "2", ""]
    hub = sc.summary(runs, "X", [], 1, layout="hub")
    (other := hub.copy()).attrs["notes"] = "another note"
    assert pd.concat([hub, other]).to_csv().splitlines()[1] == "X,1,1,01,mean,NA,1.0"

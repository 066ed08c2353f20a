"""An edited result gives the right answer where it still holds one, and is refused otherwise."""

import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import stochcomp as sc
from stochcomp.run.rerun import check_one_model

pytestmark = pytest.mark.filterwarnings(
    "ignore:All-NaN slice",
    "error::stochcomp.ValidityWarning",
    "ignore:The initial cases have",
    "ignore:.*undecided",
)
DAYS = pd.date_range("2025-03-01", periods=210)
SIRS = sc.models.sirs(S=297, I=3, omega=0.01)
AGES = sc.models.sir(S=150, I=2).extend(dims={"age": ["a", "b", "c"]})
NEW = ["peak", "peak_time", "fade_out_time", "fade_outs", "run_seal", "run_seed", "time_seal"]


def run(model=SIRS, times=DAYS, n_runs=20, seed=1, solver="gillespie", **options):
    return sc.ensemble(model, times, n_runs, solver=solver, seed=seed, **options)


def join(results, dim="run"):
    return xr.concat(
        results, dim, data_vars="all", coords="different", compat="equals", join="outer"
    )


def as_format_1(ds):
    return ds.drop_vars(NEW).assign_attrs(format=1, stochcomp_version="0.1.0")


def infections(ds):
    return ds.flows.sel(transition="infection").sum("time").values


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def runs():
    return run()


HARMLESS = {
    "weeks": lambda ds: ds.resample(time="W").sum(),
    "seven days": lambda ds: ds.resample(time="7D").sum(),
    "months": lambda ds: ds.resample(time="MS").sum(),
    "half days": lambda ds: ds.resample(time="12h").sum(),
    "coarsened": lambda ds: ds.coarsen(time=7).sum(),
    "one period": lambda ds: ds.coarsen(time=210).sum(),
    "lazy weeks": lambda ds: ds.chunk(run=10).coarsen(time=7).sum(),
    "filled": lambda ds: ds.fillna(0),
    "single precision": lambda ds: ds.astype("float32"),
    "other runs": lambda ds: ds.assign_coords(run=[f"run {k}" for k in range(20)]),
    "repeated times": lambda ds: ds.isel(time=np.arange(210).repeat(2)),
}


@pytest.mark.parametrize("edit", HARMLESS.values(), ids=HARMLESS)
def test_an_edit_that_keeps_the_answer(runs, edit):
    table = sc.outbreaks(edit(runs))
    assert (table.final_size.values == 3 + infections(runs)).all()
    assert (table.peak.values == runs.peak.values).all()
    assert sc.extinction(edit(runs)).p_extinct == runs.extinction_time.notnull().mean()
    sc.plot(edit(runs), "infection", lines=True)


HARMFUL = {
    "weekly mean": (lambda ds: ds.resample(time="7D").mean(), "averaged"),
    "weekly most": (lambda ds: ds.resample(time="7D").max(), "averaged"),
    "coarse mean": (lambda ds: ds.coarsen(time=7).mean(), "averaged"),
    "late weeks": (lambda ds: ds.isel(time=slice(7, None)).coarsen(time=7).sum(), "from the first"),
    "rolling": (lambda ds: ds.rolling(time=7, min_periods=1).sum(), "accumulated"),
    "cumsum": (lambda ds: ds.cumsum("time"), "accumulated|times"),
    "diff": (lambda ds: ds.diff("time"), "differenced"),
    "interp": (lambda ds: ds.interp(time=DAYS[:-1] + pd.Timedelta("6h")), "interpolated"),
    "months": (lambda ds: ds.groupby("time.month").sum(), "times"),
    "doubled": (lambda ds: 2 * ds, "arithmetic"),
    "shares": (lambda ds: ds / 300, "arithmetic"),
    "one more": (lambda ds: ds + 1, "arithmetic"),
    "sum of runs": (lambda ds: ds.sum("run"), "summed or averaged"),
    "mean": (lambda ds: ds.mean("run"), "lost 'run'"),
    "quantile": (lambda ds: ds.quantile(0.5, "run", method="nearest"), "lost 'run'"),
    "pairs of runs": (lambda ds: ds.coarsen(run=2).mean(), "whole"),
    "masked counts": (lambda ds: ds.where(ds.counts > 0), "missing"),
    "running flows": (lambda ds: ds.assign(flows=ds.flows.cumsum("time")), "balance"),
    "scaled counts": (lambda ds: ds.assign(counts=ds.counts / 300), "whole"),
    "doubled counts": (lambda ds: ds.assign(counts=2 * ds.counts).drop_vars("flows"), "peak"),
    "swapped states": (lambda ds: ds.assign_coords(state=["I", "S", "R"]), "peak"),
    "merged": (lambda ds: ds.assign(flows=run(seed=2).flows), "balance"),
    "end to end": (lambda ds: join([ds, run(times=DAYS.shift(210), seed=2)], "time"), "join|time"),
}


@pytest.mark.parametrize(("edit", "cause"), HARMFUL.values(), ids=HARMFUL)
def test_an_edit_that_loses_the_answer_is_named(runs, edit, cause):
    with xr.set_options(keep_attrs=True):
        edited = edit(runs)
    for question in (sc.outbreaks, sc.extinction):
        with pytest.raises(sc.ModelError, match=cause):
            question(edited)


@pytest.mark.parametrize("name", ["seven days", "coarsened", "filled"])
def test_a_result_with_no_seals_is_audited(runs, name):
    with pytest.raises(sc.ModelError, match="resampled|whole|first count|balance|filled|after"):
        sc.outbreaks(HARMLESS[name](as_format_1(run(sc.models.sir(S=297, I=3), DAYS[:35]))))


def test_a_lazy_result_is_audited_when_it_is_computed():
    lazy = run(chunks=10)
    for question in (sc.outbreaks, sc.extinction):
        answer = question(lazy.assign(flows=lazy.flows.cumsum("time")))
        with pytest.raises(sc.ModelError, match="balance"):
            answer.compute()


def test_accumulated_flows_are_found_without_counts():
    flows = run(sc.models.sir(), record=["flows"])
    with pytest.raises(sc.ModelError, match="accumulated"):
        sc.outbreaks(flows.assign(flows=flows.flows.cumsum("time")))


def test_sums_over_periods_are_dated_by_their_ends(runs):
    weekly = runs.coarsen(time=8, boundary="trim").sum()
    daily = sc.extinction(runs).p_extinct_by
    xr.testing.assert_equal(sc.extinction(weekly).p_extinct_by, daily.isel(time=slice(7, None, 8)))
    ax = sc.plot(weekly.isel(run=0), "infection")
    assert ax.get_ylabel() == "events in the period"
    assert ax.lines[0].get_ydata().sum() == infections(runs.isel(run=0, time=slice(208)))


def test_new_labels_for_the_times_are_kept(runs):
    in_weeks = sc.outbreaks(runs.assign_coords(time=np.arange(210) / 7))
    np.testing.assert_allclose(in_weeks.peak_time, runs.peak_time / 7)
    shifted = sc.outbreaks(runs.shift(time=10))
    assert (shifted.final_size == 3 + infections(runs.isel(time=slice(200)))).all()
    early = sc.outbreaks(runs.where(runs.time < DAYS[100]))
    assert (early.final_size == 3 + infections(runs.isel(time=slice(100)))).all()


def test_what_cannot_be_sorted_is_drawn_with_a_note(runs):
    smooth = runs.rolling(time=7, min_periods=1).mean()
    with pytest.warns(sc.ValidityWarning, match="drawn with the rest.*averaged"):
        ax = sc.plot(smooth, "I")
    median = smooth.counts.sel(state="I").median("run")
    np.testing.assert_allclose(ax.lines[0].get_ydata(), median)


def test_masked_runs_are_left_out():
    runs = run(sc.models.sir(S=299), 300, 40, sweep={"beta": [0.15, 0.3]})
    large = runs.peak > 5
    masked = runs.where(large)
    xr.testing.assert_equal(
        sc.outbreaks(masked).final_size, sc.outbreaks(runs).final_size.where(large)
    )
    chance = sc.extinction(masked)
    for beta in (0.15, 0.3):
        alone = runs.sel(beta=beta).isel(run=large.sel(beta=beta).values)
        xr.testing.assert_allclose(chance.sel(beta=beta), sc.extinction(alone))
    assert not np.isnan(sc.plot(masked, "I")[0].lines[0].get_ydata()).any()


def test_a_sum_over_strata():
    runs = run(AGES, 200, until="I >= 60")
    xr.testing.assert_equal(sc.outbreaks(runs.sum("age")), sc.outbreaks(runs))
    xr.testing.assert_equal(sc.outbreaks(runs.assign_coords(age=[1, 2, 3])), sc.outbreaks(runs))
    two = runs.sel(age=["a", "c"])
    expected = 4 + infections(two).sum(axis=1)
    band = xr.DataArray(["x", "y", "x"], dims="age", name="band")
    for edited in (two.sum("age"), runs.groupby(band).sum().sel(band="x")):
        assert (sc.outbreaks(edited).final_size == expected).all()
    with pytest.raises(sc.ModelError, match="whole"):
        sc.outbreaks(runs.mean("age"))
    with pytest.raises(sc.ModelError, match="labels of 'age' are gone"):
        sc.outbreaks(two.drop_vars("counts").sum("age"))


def test_strata_that_are_laid_along_another_dimension():
    runs = run(AGES, 200)
    apart = join([runs.sel(age=age) for age in "abc"], "group")
    table = sc.outbreaks(apart)
    assert (table.final_size.transpose("run", ...) == 2 + infections(runs)).all()
    assert not (table.peak > apart.counts.sel(state="I").max("time")).any()


def test_a_label_may_be_dropped_but_not_averaged_over():
    runs = run(sweep={"I": [1, 5]})
    table = sc.outbreaks(runs.sel(I=5, drop=True))
    assert (table.final_size == 5 + infections(runs.sel(I=5))).all()
    with pytest.raises(sc.ModelError):
        sc.outbreaks(runs.mean("I"))


PARTNERS = {
    "seed": lambda: run(seed=2),
    "rate": lambda: run(SIRS.replace(beta=0.5)),
    "start": lambda: run(SIRS.replace(I=9)),
    "solver": lambda: run(solver="tau"),
    "stop": lambda: run(until="I >= 80"),
    "vaccine": lambda: run(SIRS.extend(transitions={"jab": "S -> R @ 0.01 * S"})),
    "fewer runs": lambda: run(n_runs=7, seed=2),
}


@pytest.mark.parametrize("dim", ["run", "scenario"])
@pytest.mark.parametrize("name", PARTNERS)
def test_joined_calls(runs, name, dim):
    other = PARTNERS[name]()
    both = join([runs, other], dim)
    table = sc.outbreaks(both)
    second = table.isel(run=slice(20, None)) if dim == "run" else table.isel(scenario=1)
    alone = sc.outbreaks(other)
    for variable in ("final_size", "peak", "major"):
        np.testing.assert_array_equal(second[variable][: other.sizes["run"]], alone[variable])
    if name == "seed" or (name, dim) == ("fewer runs", "run"):
        xr.testing.assert_equal(sc.rerun(both), both)
        check_one_model(both)
    else:
        with pytest.raises(sc.ModelError, match="joins calls|masked"):
            sc.rerun(both)


def test_other_rates_in_a_join_are_found(runs):
    both = join([runs, PARTNERS["rate"]()], pd.Index(["low", "high"], name="scenario"))
    for mixed in (both, both.sel(scenario="high"), join([runs, PARTNERS["rate"]()])):
        for ask in (check_one_model, sc.rerun):
            with pytest.raises(sc.ModelError, match="joins calls"):
                ask(mixed)


def test_joins_that_cannot_be_read_together(runs):
    sir = sc.models.sir(S=297, I=3)
    for other in (run(sc.models.seir()), run(times=DAYS[:100]), run(times=DAYS[::11])):
        with pytest.raises(sc.ModelError, match="join"):
            sc.outbreaks(join([runs, other]))
    flows = [run(sir.replace(I=n), record=["flows"]) for n in (3, 9)]
    with pytest.raises(sc.ModelError, match="began from other counts"):
        sc.outbreaks(join(flows))
    immune = run(SIRS.extend(states={"V": 5000}))
    with pytest.raises(sc.ModelError, match="Give major="):
        sc.outbreaks(join([runs, immune]))
    with pytest.raises(sc.ModelError, match="ODE"):
        sc.extinction(join([runs, run(n_runs=1, solver="ode")]))


def test_joined_sweeps():
    both = join([run(n_runs=3, sweep={"I": values}) for values in ([1, 2], [7])], "I")
    flows_only = sc.outbreaks(both.drop_vars("counts")).final_size
    assert (flows_only.values == np.c_[[1, 2, 7]] + infections(both)).all()
    xr.testing.assert_equal(sc.rerun(both), both)


@pytest.mark.parametrize("name", ["weeks", "doubled", "mean", "diff", "other runs"])
def test_rerun_refuses_an_edit(runs, name):
    with pytest.raises(sc.ModelError, match="Rerun each|Ask about"):
        sc.rerun((HARMLESS.get(name) or HARMFUL[name][0])(runs))


def test_rerun_undoes_an_edit_to_the_counts(runs):
    with pytest.warns(sc.ValidityWarning, match="'counts' had been edited"):
        xr.testing.assert_equal(sc.rerun(runs.assign(counts=0 * runs.counts)), runs)


def test_rerun_names_another_release(runs):
    with pytest.warns(sc.ValidityWarning, match="made by stochcomp 0.1.0"):
        again = sc.rerun(xr.load_dataset(Path(__file__).parent / "stored" / "result-1.nc"))
    assert "made by" in again.attrs["notes"] and "peak" in again
    with pytest.warns(sc.ValidityWarning, match="0.0.9.*'counts'.* differ"):
        sc.rerun(runs.assign_attrs(stochcomp_version="0.0.9").assign(counts=runs.counts + 1))


NANOSECONDS = pd.date_range("2025-03-01 00:00:00.000000007", periods=60, freq="86400000000003ns")
TIMES = {
    "nanoseconds": (SIRS, NANOSECONDS),
    "origin": (SIRS.extend(origin="2025-01-01"), DAYS[:60]),
    "zone": (SIRS, pd.date_range("2025-03-20", periods=60, tz="Pacific/Auckland")),
    "hours": (SIRS, pd.date_range("2025-04-05", periods=60, freq="h", tz="Pacific/Auckland")),
}


@pytest.mark.parametrize(("model", "times"), TIMES.values(), ids=TIMES)
def test_dated_results_work_everywhere(model, times):
    ds = run(model, times, 8)
    stored = xr.load_dataset(ds.to_netcdf())
    xr.testing.assert_equal(sc.rerun(stored.isel(time=[3, 1])), ds.isel(time=[3, 1]))
    plain = run(SIRS, np.asarray((times - times[0]) / pd.Timedelta("1D")).round(9), 8)
    if times.freq == "D":
        plain = run(SIRS, 59, 8)
    table = sc.outbreaks(stored)
    assert (table.final_size == 3 + infections(plain)).all()
    nearest = np.searchsorted(ds.time.values, table.peak_time.values + np.timedelta64(1, "us"))
    assert (nearest == np.searchsorted(plain.time.values, plain.peak_time, "right")).all()
    by = sc.extinction(stored).p_extinct_by
    assert (by.values == (plain.extinction_time <= plain.time).mean("run").values).all()
    ax = sc.plot(stored, lines=True)
    assert ax.get_xlabel() == ("date (Pacific/Auckland)" if times.tz else "date")


DAMAGE = ["", "{", "[1, 2]", '{"x": 1}', "null", -3, 1.5, np.array([1, 2])]


def test_damaged_attrs_are_refused_or_harmless():
    ds = run(times=5, n_runs=2, sweep={"I": [1, 2]}, draws={"beta": [0.2, 0.3]})
    right = {sc.rerun: ds.counts, sc.outbreaks: sc.outbreaks(ds).final_size}
    warnings.filterwarnings("ignore", "The result was made by")
    for name in ds.attrs:
        for attrs in [
            {k: v for k, v in ds.attrs.items() if k != name},
            *(ds.attrs | {name: value} for value in DAMAGE),
        ]:
            damaged = ds.drop_attrs(deep=False).assign_attrs(attrs)
            for ask, expected in right.items():
                try:
                    found = ask(damaged)
                except sc.ModelError:
                    continue
                np.testing.assert_array_equal(found[expected.name], expected, name)

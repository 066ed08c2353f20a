"""A snapshot through selections, files, Dask and the summaries; and what is refused."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import stochcomp as sc

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
RECORD = ["counts", "flows", "snapshot"]
PLAIN = sc.Model(
    {"S": 200, "I": 10, "R": 0},
    {"beta": 0.5, "open": 1, "mean": 4},
    {
        "infection": "S -> I @ open * beta * S * I / N",
        "recovery": "I -> R after Gamma(mean=mean, shape=2)",
    },
    dims={"age": ["young", "old"]},
)
MODEL = PLAIN.extend(interventions={"closure": sc.Intervention(at=3, set={"open": 0.8}, lasts=4)})
STUDY = {"sweep": {"beta": [0.4, 0.6]}, "draws": {"mean": stats.uniform(3, 2)}}


def run(times, n_runs=6, model=MODEL, **options):
    options = {"solver": "gillespie", "seed": 1, "record": RECORD} | options
    return sc.ensemble(model, times, n_runs, **options)


@pytest.fixture(scope="module")
def first():
    return run(5)


@pytest.fixture(scope="module")
def study():
    return run(5, **STUDY)


def assert_goes_on(later, earlier):
    assert np.array_equal(later.counts.isel(time=0), earlier.counts.isel(time=-1))


def test_a_snapshot_changes_no_number_and_holds_the_counts(first):
    xr.testing.assert_equal(run(5, record=["counts"]).counts, first.counts)
    assert first.snapshot.dims == ("run", "snapshot_part", "age")
    assert (first.snapshot[:, 1:3].sum("snapshot_part") == first.counts[:, -1, 1]).all()


def test_run_k_continues_run_k_modulo_their_number(first):
    picks = [4, 4, 0, 2]
    later = run(8, 10, start=first.isel(run=picks))
    assert later.time.values.tolist() == [5, 6, 7, 8]
    assert_goes_on(later, first.isel(run=np.resize(picks, 10)))
    alone = sc.simulate(MODEL, 8, solver="gillespie", seed=1, run=7, start=first.isel(run=picks))
    xr.testing.assert_equal(alone.counts, later.counts.sel(run=7))


@pytest.mark.parametrize(
    "edit",
    [
        lambda ds: ds.sortby("age").transpose(..., "run").sortby("snapshot_part"),
        lambda ds: ds[["snapshot", "snapshot_memory"]],
        lambda ds: ds.sel(time=2, state="I"),
        lambda ds: xr.load_dataset(ds.to_netcdf()),
        lambda ds: ds.chunk(run=2),
        lambda ds: xr.concat([ds.isel(run=[0, 1]), ds.isel(run=slice(2, None))], "run"),
        lambda ds: ds.isel(run=xr.DataArray(range(6), dims="particle")),
        lambda ds: ds.drop_vars(["beta", "mean"]),
        lambda ds: ds.coarsen(time=2).sum(),
    ],
)
def test_edits_that_keep_each_run_change_nothing(study, edit):
    xr.testing.assert_equal(*(run(8, start=ds)[RECORD] for ds in (edit(study), study)))


@pytest.mark.parametrize(
    ("edit", "says"),
    [
        (lambda ds: ds.mean("run", keep_attrs=True), "not those of any run"),
        (lambda ds: ds.where(ds.run > 2), "not those of any run"),
        (lambda ds: ds.where(ds.run > 2, 0), "not those of any run"),
        (lambda ds: ds.assign(snapshot=ds.snapshot + 1), "not those of any run"),
        (lambda ds: ds.assign_coords(age=["old", "young"]), "not those of any run"),
        (lambda ds: ds.sum("age", keep_attrs=True), "only the model has 'age'"),
        (lambda ds: ds.sel(age="old"), "only the model has 'young'"),
        (lambda ds: ds.isel(run=[]), "no run"),
        (lambda ds: ds.drop_vars("snapshot"), "no snapshot"),
        (lambda ds: ds.snapshot, "whole Dataset"),
        (lambda ds: xr.concat([ds, ds], "plan"), "lie along 'plan'"),
        (lambda ds: xr.concat([ds, run(4)], "run", join="outer"), "times from 4 to 5"),
    ],
)
def test_other_edits_are_refused(first, edit, says):
    with pytest.raises(sc.ModelError, match=says):
        run([5, 6], start=edit(first))


def test_joined_runs_may_have_had_other_interventions(first):
    joined = xr.concat([first, plain := run(5, model=PLAIN)], "run", join="outer")
    later = run(8, 12, start=joined)
    xr.testing.assert_equal(later.counts[:6], run(8, start=first).counts)
    xr.testing.assert_equal(later.counts[6:], run(8, 12, start=plain).counts[6:])


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"model": MODEL.extend(states={"V": 0})}, "only the model has 'V'"),
        ({"model": MODEL.extend(dims={"age": ["young", "adult"]})}, "has 'old', and .* 'adult'"),
        ({"model": MODEL.extend(dims={"patch": [1, 2]})}, "only the model has 'patch'"),
        (
            {
                "model": MODEL.extend(
                    transitions={"recovery": "I -> R after Gamma(mean=mean, shape=3)"}
                )
            },
            "'recovery' changes its shape",
        ),
        ({"model": MODEL.extend(transitions={"recovery": "I -> R @ I / mean"})}, "in no stages"),
        ({"model": PLAIN}, "lacks the intervention 'closure'"),
        ({"model": MODEL.replace(I=50)}, "the initial I another value"),
        ({"model": MODEL.replace(beta=0.1)}, "gives 'beta' another value"),
        ({"model": MODEL.replace(mean="2 * open")}, "gives 'mean' another value"),
        ({"sweep": {"I": [1, 2]}}, "the initial I another value"),
        ({"draws": {"S": [1] * 6}}, "the initial S another value"),
        ({"sweep": {"beta": [0.1, 0.2]}}, "gives 'beta' another value"),
        ({"draws": {"mean": [4] * 6}}, "gives 'mean' another value"),
        ({"times": [0, 9]}, "the snapshot is at 5"),
        ({"times": [6, 9]}, "the snapshot is at 5"),
        ({"times": 3}, "the snapshot is at 5"),
        ({"times": pd.date_range("2024-01-01", periods=3)}, "has no dates"),
        ({"solver": "abm", "record": []}, "snapshot"),
        ({"solver": sc.solvers.ode(dwells="exact"), "record": []}, "snapshot"),
        ({"branching": True}, "branching=True"),
    ],
)
def test_what_does_not_fit_is_refused(study, options, says):
    with pytest.raises(sc.ModelError, match=says):
        run(**{"times": 8, "start": study} | options)


@pytest.mark.parametrize("solver", ["abm", sc.solvers.ode(dwells="exact")])
def test_solvers_with_no_snapshot_say_so_at_once(solver):
    with pytest.raises(sc.ModelError, match="snapshot"):
        run(5, 1, solver=solver, chunks=1)


def test_whole_people_cannot_go_on_from_a_curve():
    with pytest.raises(sc.ModelError, match="needs whole people"):
        run(8, start=run(5, 1, solver="ode"))


def test_another_origin_is_refused():
    first = run(dates := pd.date_range("2024-01-01", periods=3))
    with pytest.raises(sc.ModelError, match="counts from 2024-01-01"):
        run(dates[-1:], model=MODEL.extend(origin="2023-01-01"), start=first)


def test_the_same_study_may_be_given_again(study):
    xr.testing.assert_identical(run(8, start=study, **STUDY), run(8, start=study))


GROWTH = sc.Model({"X": 0}, {"a": 1, "b": 1, "c": 1}, ["-> X @ a * b * c"], dims={"k": ["p", "q"]})


@pytest.mark.parametrize(
    "values", [[2, 3], {"low": 2, "high": 3}, [{"p": 5, "q": 2}, {"p": 5, "q": 3}]]
)
def test_varied_values_stay_with_their_runs(values):
    def curve(times, n_runs=3, **options):
        return run(times, n_runs, GROWTH, solver="ode", **options)

    def gains(result):
        return result.counts.sel(k="q", state="X").diff("time").isel(time=-1).values

    first = curve(1, sweep={"a": values}, draws={"b": [1, 10, 100]})
    later = curve(2, 4, start=first.isel(run=[2, 0]), sweep={"c": [1, 7]})
    assert later.counts.dims[:3] == ("a", "c", "run") and later.a.equals(first.a)
    assert np.allclose(gains(later), np.multiply.outer([[2, 14], [3, 21]], [100, 1, 100, 1]))
    xr.testing.assert_equal(sc.rerun(later.isel(a=1, run=[3, 0])), later.isel(a=1, run=[3, 0]))
    third = curve(3, start=curve(2, start=first.isel(a=1)))
    assert third.a == first.a[1] and np.allclose(gains(third), [3, 30, 300])
    with pytest.raises(sc.ModelError, match="gives 'a' another value"):
        run(4, 3, GROWTH.replace(a=9), solver="ode", start=third)


def test_a_swept_count_is_not_set_again():
    first = run(5, sweep={"I": [5, 50]}, draws={"R": np.arange(6)})
    assert_goes_on(later := run(8, start=first), first)
    assert later.I.values.tolist() == [5, 50] and (later.R == first.R).all()
    infected = first.counts.sel(time=5, state="I").sum("age")
    cases = later.flows.sel(transition="infection").sum(["time", "age"])
    assert (sc.outbreaks(later).final_size == infected + cases).all()


@pytest.mark.parametrize("solver", ["gillespie", "tau", sc.solvers.binomial(dt=0.3)])
def test_files_dask_and_rerun(solver):
    options = {"solver": solver, "until": "R > 60"}
    first = run(5, **options, **STUDY)
    later = run(8, 9, start=first, **options)
    lazy = run(8, 9, start=run(5, chunks=4, **options, **STUDY), chunks=2, threads=2, **options)
    xr.testing.assert_equal(lazy.compute(), later)
    stored = xr.load_dataset(later.to_netcdf())
    xr.testing.assert_identical(sc.rerun(stored), later)
    for some in ({"run": [7, 2, 2]}, {"beta": 1, "run": 8}, {"age": 0, "time": [1, 2]}):
        xr.testing.assert_equal(sc.rerun(stored.isel(some)), later.isel(some))


def test_rerun_needs_the_start_and_joins_seeds(first):
    both = xr.concat([run(8, start=first, seed=seed) for seed in (1, 2)], "run")
    xr.testing.assert_equal(sc.rerun(both), both)
    with pytest.raises(sc.ModelError, match="went on from is gone"):
        sc.rerun(both.drop_vars("continued_from"))


def test_a_stored_snapshot_goes_on():
    stored = xr.load_dataset(Path(__file__).parent / "stored" / "snapshot-2.nc")
    model = sc.Model.from_json(stored.attrs["model"])
    later = run([stored.time.values[-1], np.datetime64("2024-01-20")], 3, model, start=stored)
    assert_goes_on(later, stored)
    assert not later.flows.sel(transition="doses").any() and later["mean"].equals(stored["mean"])
    assert np.array_equal(sc.rerun(stored).counts[:, :, 0], stored.counts[:, :, 0])


@pytest.mark.parametrize("end", [7, np.float32(7), xr.DataArray(7), pd.Timedelta(days=7)])
def test_an_end_time_counts_from_the_snapshot(first, end):
    assert run(end, start=first).time.values.tolist() == [5, 6, 7]


def test_a_lazy_start_has_a_task_for_each_block(first):
    assert run(6, 10**5, start=first, chunks=50_000).continued_from.chunks[0] == (50_000, 50_000)


def test_a_step_is_judged_from_the_snapshot():
    model, solver = sc.models.sir(I=10), sc.solvers.binomial(dt=0.3)
    assert "A step of 0.3" in run([150, 200], 2, model, solver=solver).notes
    assert not run([150, 200], 2, model, solver=solver, start=run([0, 150], 4, model)).notes


def test_exact_means_every_leg(first):
    assert run(8, start=first).exact and not run(8, start=run(5, solver="tau")).exact


@pytest.mark.parametrize("chunks", [None, 4])
@pytest.mark.parametrize("record", [RECORD, ["flows"]])
def test_summaries_are_those_of_the_leg(study, record, chunks):
    later = run(30, start=study, record=record, chunks=chunks)
    infected = study.counts.sel(time=5, state="I")
    cases = infected + later.flows.sel(transition="infection").sum("time")
    with pytest.warns(sc.ValidityWarning, match="go on from a snapshot at 5"):
        assert (sc.outbreaks(later).final_size.compute() == cases.sum("age")).all()
    old = sc.outbreaks(later.sel(age="old")).final_size.compute()
    assert (old == cases.sel(age="old")).all()
    extinct = (later.extinction_time <= 30).mean("run").compute()
    assert (sc.extinction(later).p_extinct.compute() == extinct).all()


def test_a_snapshot_does_not_disturb_the_summaries(study):
    without = run(5, record=RECORD[:2], **STUDY)
    for ask in (sc.outbreaks, sc.extinction, sc.theory.rt):
        xr.testing.assert_equal(ask(study), ask(without))


def test_legs_joined_in_time(first):
    later = run(8, start=first)
    joined = xr.concat([first, later.isel(time=slice(1, None))], "time", "all")
    for ask in (sc.outbreaks, sc.extinction, sc.rerun):
        with pytest.raises(sc.ModelError, match="joined end to end"):
            ask(joined)
    xr.testing.assert_equal(run(9, start=joined), run(9, start=later))
    assert sc.plot(joined).get_xlim()[1] >= 8
    plt.close("all")


def test_runs_that_had_stopped_are_not_summarised_in_silence():
    first = run(5, 20, until="I > 55")
    later, going = run(8, 20, start=first), first.stop_time.isnull()
    with pytest.raises(sc.ModelError, match=f"{int((~going).sum())} of the runs had stopped"):
        sc.extinction(later)
    assert sc.outbreaks(later.isel(run=going)).final_size.notnull().all()
    assert (sc.theory.rt(later).notnull() == going).all()
    sc.plot(later), plt.close("all")


def test_rt_and_plots_go_on(study):
    later = run(9, start=study)
    share = later.counts.sel(state="S", drop=True) / 210
    expected = (share * later.beta * later["mean"] * xr.where(later.time < 7, 0.8, 1)).max("age")
    np.testing.assert_allclose(sc.theory.rt(later), expected)
    assert (
        sc.plot(later).shape == (2,) and sc.plot(later.sel(beta=0.4, run=0), facet="age").size == 2
    )
    plt.close("all")


def test_the_log_of_a_continued_run(study):
    start = study.sel(beta=0.6)
    log, daily = sc.event_log(MODEL, 8, seed=1, run=3, start=start), run(8, start=start).sel(run=3)
    assert (log.counts.sel(time=daily.time, method="ffill").values == daily.counts.values).all()
    xr.testing.assert_equal(sc.rerun(log), log)
    with pytest.raises(sc.ModelError, match="several values of 'beta'"):
        sc.event_log(MODEL, 8, start=study)


def test_no_note_speaks_of_the_models_initial_cases():
    model = sc.models.sir(I=1)
    first = sc.simulate(model, 40, solver="ode", record=RECORD)
    assert "initial cases" in first.notes
    assert not sc.simulate(model, 60, solver="ode", start=first).notes

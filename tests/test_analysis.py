"""`outbreaks` and `extinction`, against known answers and on every kind of selection."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sampling_error import assert_chance, assert_law
from scipy import optimize, stats

import stochcomp as sc

pytestmark = pytest.mark.filterwarnings(
    "error::stochcomp.ValidityWarning", "ignore:The initial cases have"
)
SIR = sc.models.sir()
PLACES = SIR.extend(
    dims={"place": ["a", "b", "c"]},
    states={"S": [300, 200, 100], "I": {"a": 2}},
    transitions={"travel": "I -> I[q] @ 0.01 * I for q in place"},
)


def run(model, times=300, n_runs=200, **options):
    return sc.ensemble(model, times, n_runs, solver="gillespie", seed=1, **options)


def noted(question, ds, match):
    with pytest.warns(sc.ValidityWarning, match=match):
        answer = question(ds)
    assert match in answer.attrs["notes"]
    return answer


@pytest.fixture(scope="module")
def runs():
    return run(SIR)


def test_final_sizes_have_the_exact_law():
    table = sc.outbreaks(run(sc.models.sir(S=9, beta=20 / 9, gamma=1), [0, 100], 50_000))
    law = [0.33333, 0.08640, 0.04908, 0.03814, 0.03638, 0.04079, 0.05256, 0.07614, 0.11862, 0.16854]
    assert_law(table.final_size, [0, *law])


def test_the_table_agrees_with_plain_xarray(runs):
    table, infected = sc.outbreaks(runs), runs.counts.sel(state="I")
    assert (table.final_size == 1000 - runs.counts.sel(state="S", time=300)).all()
    assert (table.peak == runs.peak).all() and (table.peak >= infected.max("time")).all()
    assert (table.peak_time == runs.peak_time).all()
    assert (table.major == (table.final_size > 101)).all()
    assert (sc.outbreaks(runs, major=2).major == (table.final_size > 3)).all()


def test_the_line_is_passed_and_not_just_reached():
    def major(count):
        imports = {"import": sc.Intervention(at=1, move="S -> I", count=count)}
        model = SIR.replace(beta=0).extend(interventions=imports)
        return bool(sc.outbreaks(sc.simulate(model, 2, solver="gillespie", seed=1)).major)

    assert major(101) and not major(100)


def test_dying_out_early_is_told_from_ending():
    chance = sc.extinction(run(sc.models.sir(beta=0.15), [0, 2000], 20_000))
    assert chance.p_extinct == chance.p_extinct_high == 1 and chance.p_ongoing == 0
    minor = round(float(chance.p_minor) * 20_000)
    assert_chance(np.arange(20_000) < minor, 0.6732)
    wilson = stats.binomtest(minor, 20_000).proportion_ci(method="wilson")
    assert (float(chance.p_minor_low), float(chance.p_minor_high)) == pytest.approx(wilson)


def test_a_short_run_is_undecided_and_not_minor(runs):
    chance = noted(sc.extinction, runs.sel(time=slice(0, 10)), "undecided")
    assert chance.p_minor == (runs.extinction_time <= 10).mean()
    assert chance.p_undecided == chance.p_ongoing > 0.5


def test_branching_runs_keep_the_undecided_apart():
    early = run(sc.models.birth_death(), 10, 20_000, branching=True, record=[])
    chance = noted(sc.extinction, early, "undecided")
    assert_chance(early.extinction_time.notnull(), 0.558351)
    assert chance.p_minor == chance.p_extinct == early.extinction_time.notnull().mean()
    assert chance.p_took_off == early.stop_time.notnull().mean()
    assert chance.p_minor + chance.p_took_off + chance.p_ongoing == pytest.approx(1)
    late = run(sc.models.birth_death(), [0, 500], 20_000, branching=True, until="X >= 100")
    assert sc.extinction(late).p_ongoing == 0
    assert_chance(sc.outbreaks(late).major, 1 / 3)


SELECTIONS = {
    "no flows": lambda ds: ds.drop_vars("flows"),
    "weekly": lambda ds: ds.isel(time=slice(None, None, 6)),
    "late": lambda ds: ds.sel(time=slice(100, None)),
    "last": lambda ds: ds.isel(time=-1),
    "backwards": lambda ds: ds.isel(time=slice(None, None, -1)),
    "one state": lambda ds: ds.sel(state="I"),
    "one transition": lambda ds: ds.sel(transition="recovery"),
    "transposed": lambda ds: ds.transpose(),
    "lazy": lambda ds: ds.chunk(run=64),
}


@pytest.mark.parametrize("select", SELECTIONS.values(), ids=SELECTIONS)
def test_a_selection_keeps_the_answer(runs, select):
    xr.testing.assert_equal(sc.outbreaks(select(runs)).final_size, sc.outbreaks(runs).final_size)
    xr.testing.assert_equal(sc.extinction(select(runs)).p_minor, sc.extinction(runs).p_minor)


def test_one_run_of_many(runs):
    xr.testing.assert_equal(sc.outbreaks(runs.isel(run=7)), sc.outbreaks(runs).isel(run=7))
    assert sc.extinction(runs.isel(run=7)).p_extinct == 1


def test_what_cannot_be_told_is_left_out(runs):
    bare = noted(sc.extinction, runs.drop_vars(["counts", "flows"]), "Record 'flows'")
    assert "p_minor" not in bare and bare.p_extinct == sc.extinction(runs).p_extinct
    flows_only = noted(sc.outbreaks, runs.drop_vars(["counts", "peak"]), "Record the 'counts'")
    xr.testing.assert_equal(flows_only.final_size, sc.outbreaks(runs).final_size)
    endemic = run(sc.models.sis(), 100, 20)
    for lossy in (endemic.drop_vars("flows"), endemic.isel(time=slice(None, None, 10))):
        assert set(noted(sc.outbreaks, lossy, "Record 'flows'")) == {"peak", "peak_time"}


def test_strata_add_up_with_or_without_flows():
    runs = run(PLACES, 400, 50)
    for ds in (runs, runs.drop_vars("flows")):
        each = [sc.outbreaks(ds.sel(place=p), major=0).final_size for p in ("a", ["c", "b"])]
        susceptible = runs.counts.sel(state="S", time=400)
        assert (each[0] == 302 - susceptible.sel(place="a")).all()
        assert (sum(each) == sc.outbreaks(ds).final_size).all()


def test_swept_and_drawn_initial_cases_count():
    options = {"sweep": {"I": [1, 4]}, "draws": {"S": np.arange(500, 550)}}
    runs = run(SIR, 400, 50, **options)
    infected = runs.counts.sel(state="R", time=400)
    assert (sc.outbreaks(runs).final_size == infected).all()
    assert (sc.outbreaks(runs.drop_vars("counts")).final_size == infected).all()
    chance = sc.extinction(runs)
    assert chance.p_extinct_by.dims == ("I", "time")
    xr.testing.assert_equal(chance.sel(I=4), sc.extinction(runs.sel(I=4)))


@pytest.mark.parametrize("at", [0, 5])
def test_imports_are_cases(at):
    imports = {"import": sc.Intervention(at=at, move="-> I", count=3)}
    runs = run(SIR.replace(I=0).extend(interventions=imports), [0, 1000], 20)
    recovered = runs.counts.sel(state="R", time=1000)
    for ds in (runs, runs.drop_vars("flows"), runs.drop_vars("counts"), runs.isel(time=-1)):
        assert (sc.outbreaks(ds).final_size == recovered).all()


def test_swept_scenarios_of_initial_cases_count():
    runs = run(PLACES, 400, 5, sweep={"I": {"few": {"a": 1}, "many": [2, 3, 4]}})
    from_flows = sc.outbreaks(runs.drop_vars("counts")).final_size
    assert (from_flows == runs.counts.sel(state="R", time=400).sum("place")).all()


def test_stopped_runs(runs):
    stopped = run(SIR, until="I >= 150")
    table = sc.outbreaks(stopped)
    assert (table.major == sc.outbreaks(runs).major).all() and table.peak.max() < 150
    assert sc.extinction(stopped).p_ongoing == 0
    from_counts = sc.outbreaks(stopped.drop_vars("flows"))
    assert (from_counts.final_size.isnull() == stopped.stop_time.notnull()).all()
    assert (from_counts.major == table.major).all()
    noted(sc.outbreaks, run(SIR, until="I >= 10"), "smaller major=")


def test_dates_give_the_same_answer(runs):
    days = pd.date_range("2025-03-01", periods=301)
    dated = run(SIR, days)
    elapsed = (sc.outbreaks(dated).peak_time - days[0].to_datetime64()) / np.timedelta64(1, "D")
    np.testing.assert_allclose(elapsed, sc.outbreaks(runs).peak_time, atol=1e-10)
    later = sc.extinction(dated.isel(time=slice(5, None)))
    assert (later.p_extinct_by.values == sc.extinction(runs).p_extinct_by.values[5:]).all()
    lazy = sc.outbreaks(dated.chunk(run=64))
    xr.testing.assert_equal(lazy.compute(), sc.outbreaks(dated))


def test_the_ode_has_a_final_size_and_no_chance():
    curve = sc.simulate(SIR, 1000, solver="ode")
    left = optimize.brentq(lambda s: s - 999 * np.exp(-3 * (1 - s / 1000)), 1, 900)
    assert sc.outbreaks(curve).final_size == pytest.approx(1000 - left, rel=1e-4)
    with pytest.raises(sc.ModelError, match="gillespie"):
        sc.extinction(curve)


def test_a_lazy_result_is_not_computed_until_asked(runs):
    import dask

    def refuse(*_, **__):
        raise AssertionError("computed")

    with dask.config.set(scheduler=refuse):
        table = sc.outbreaks(run(SIR, chunks=64))
        chance = sc.extinction(run(SIR, chunks=64))
        early = sc.extinction(run(SIR, 10, chunks=64))
    xr.testing.assert_equal(table.compute(), sc.outbreaks(runs))
    xr.testing.assert_allclose(chance.compute(), sc.extinction(runs))
    with pytest.warns(sc.ValidityWarning, match="undecided"):
        early.compute(scheduler="synchronous")


def test_a_saved_result_gives_the_same_answer(runs, tmp_path):
    runs.to_netcdf(tmp_path / "runs.nc")
    loaded = xr.load_dataset(tmp_path / "runs.nc")
    for question in (sc.outbreaks, sc.extinction):
        question(loaded).to_netcdf(tmp_path / "answer.nc")
        xr.testing.assert_equal(xr.load_dataset(tmp_path / "answer.nc"), question(runs))


def test_a_swept_name_gives_way_to_a_variable():
    model = SIR.extend(params={"peak": 0.3, "beta": "peak"})
    assert sc.outbreaks(run(model, sweep={"peak": [0.3, 0.4]})).peak.dims == ("peak_", "run")


@pytest.mark.parametrize("question", [sc.outbreaks, sc.extinction])
def test_bad_input_is_refused(runs, question):
    decay = sc.Model({"A": 5}, {}, ["A -> @ A"])
    for ds, major, message in [
        (runs.counts, None, "Give the Dataset"),
        (runs.isel(run=[]), None, "no run"),
        (runs, -1, "major is -1"),
        (runs, np.nan, "major is nan"),
        (run(decay, 1, 2), None, "infected="),
    ]:
        with pytest.raises(sc.ModelError, match=message):
            question(ds, major=major)


def test_vectors_are_counted_apart():
    transitions = {
        "bite": "S -> I @ V * S / N",
        "feed": "U -> V @ U * I / N",
        "recovery": "I -> R @ I / 5",
        "death": "V -> @ V / 5",
    }
    model = sc.Model({"S": 50, "I": 5, "R": 0, "U": 80, "V": 0}, {"N": "S + I + R"}, transitions)
    ds = sc.simulate(model, 200, solver="gillespie", seed=1)
    table, left = sc.outbreaks(ds), ds.counts.isel(time=-1)
    assert table.final_size == 55 - left.sel(state="S")
    assert table.vector_cases == 80 - left.sel(state="U") > 0

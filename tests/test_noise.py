"""Gamma noise and random walks: their laws, and that every solver follows the same ones."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sampling_error import ALARM, assert_law, assert_mean
from scipy import stats

import stochcomp as sc
from stochcomp.compiler.binding import program_of
from stochcomp.compiler.program import CallNeeds, SolverNeeds
from stochcomp.engine.noise import parting_hook
from stochcomp.native.jit import kernel
from stochcomp.sampling.streams import LANES
from stochcomp.sampling.variates import gammas, normals

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
STEPS = sc.solvers.binomial(0.5)
SOLVERS = ["gillespie", "tau", "binomial", STEPS, "abm", "ode"]
every_solver = pytest.mark.parametrize("solver", SOLVERS, ids=str)


def deaths(noise, people=20, rate="0.3 * S * x", **more):
    return sc.Model(
        {"S": people}, {"x": noise, **more.pop("params", {})}, [f"S -> @ {rate}"], **more
    )


def paths(model, times, n_runs, solver=STEPS, **options):
    return sc.ensemble(model, times, n_runs, solver=solver, seed=1, record=["x"], **options).x


def assert_follows(sample, law):
    assert stats.kstest(np.ravel(sample), law.cdf).pvalue > ALARM


@kernel
def fill(seeds, variances, out, is_normal):
    for row in range(out.shape[0]):
        if is_normal:
            normals(seeds[row], out[row], LANES)
        else:
            gammas(seeds[row], variances[row], out[row], LANES)


def sample(variance, is_normal=False, rows=3000):
    seeds = np.random.default_rng(1).integers(2**64, size=(rows, LANES), dtype=np.uint64)
    fill(seeds.view(float), np.full(seeds.shape, variance), out := np.empty(seeds.shape), is_normal)
    return out.ravel()


@pytest.mark.parametrize("shape", [0.02, 0.355, 0.999, 1, 1.001, 3, 1e3, 1e5, 1e9])
def test_gamma_numbers(shape):
    assert_follows(sample(1 / shape), stats.gamma(shape, scale=1 / shape))


def test_gamma_numbers_of_extreme_shapes():
    assert_follows((sample(1e-20) - 1) * 1e10, stats.norm())
    assert (sample(0.0, rows=10) == 1).all()
    edges = 10.0 ** np.array([-250, -100, -30, -3, 0, 3, 4])
    chances = np.diff([0, *stats.gamma(1e-4, scale=1e4).cdf(edges), 1])
    assert_law(np.searchsorted(edges, sample(1e4)), chances)


def test_normal_numbers_and_their_tails():
    assert_follows(drawn := sample(0.0, is_normal=True, rows=10_000), stats.norm())
    edges = np.array([-4, -3.5, -3, 3, 3.5, 4])
    assert_law(np.searchsorted(edges, drawn), np.diff([0, *stats.norm.cdf(edges), 1]))


@every_solver
@pytest.mark.parametrize("every", [4, 1, 0.4, 1 / 3])
def test_noise_is_not_scaled_by_the_step(solver, every):
    model = deaths(sc.gamma_noise(0.5**0.5, every), 1000)
    runs = sc.ensemble(model, [0, 4], 1500, solver=solver, seed=1)
    assert_mean(runs.counts[:, -1], 1000 * 1.15**-8)


@every_solver
def test_each_run_follows_its_own_noise(solver):
    model = deaths(sc.gamma_noise(0.6, 0.7), 2000)
    runs = sc.ensemble(
        model, 0.7 * np.arange(6), 300, solver=solver, seed=1, record=["counts", "x"]
    )
    chance, left = np.exp(-0.21 * runs.x.values[:, :4].sum(1)), runs.counts.values[:, 4, 0]
    if solver == STEPS:  # the state at 2.8 is that of the step which ended at 2.5
        chance *= np.exp(0.3 * 0.3 * runs.x.values[:, 3])
    if solver == "ode":
        np.testing.assert_allclose(left, 2000 * chance, rtol=1e-5)
    else:
        errors = (left - 2000 * chance) / np.sqrt(2000 * chance * (1 - chance))
        assert_mean(errors**2, 1)


def test_the_law_of_gamma_noise():
    x = paths(deaths(sc.gamma_noise(0.4, 2)), np.arange(3, 12), 4000).values
    assert (x[:, 0:8:2] == x[:, 1::2]).all()  # from the first time, and new at each redraw
    assert_follows(x[:, ::2], stats.gamma(2 / 0.16, scale=0.08))
    assert_mean((x[:, 0] - 1) * (x[:, 2] - 1), 0)


def test_the_law_of_a_walk():
    model = deaths(sc.random_walk(0.3, 0.5, start=2), rate="0.1 * S * exp(x - 2)")
    x = paths(model, [1, 1.25, 1.5, 9], 4000).values
    assert (x[:, :2] == 2).all()
    assert_follows(x[:, 2], stats.norm(2, 0.3 * 0.5**0.5))
    assert_follows(x[:, 3] - x[:, 2], stats.norm(0, 0.3 * 7.5**0.5))


@pytest.mark.parametrize("every", [0.25, 2])
def test_a_walk_that_reverts(every):
    model = deaths(sc.random_walk(0.3, every, -1, reverts=3), rate="0.1 * S * exp(x)")
    x = paths(model, [0, 30, 32], 4000).values + 1
    assert_follows(x[:, 1], stats.norm(0, 0.3 * 1.5**0.5))
    assert_mean(x[:, 1] * x[:, 2], 0.09 * 1.5 * np.exp(-2 / 3))


def two_noises(**more):
    return sc.Model(
        {"S": 50, "I": 3, "R": 0},
        {
            "b": 0.5,
            "x": sc.gamma_noise(0.5, 0.3, over="patch"),
            "drift": sc.random_walk("0.1 * 2", 1, reverts=5),
        },
        ["S -> I @ b * x * exp(drift) * S * I / N", "I -> R after Gamma(mean=3, shape=2)"],
        dims={"age": ["young", "old"], "patch": list("abc")},
        **more,
    )


@every_solver
def test_noise_depends_on_the_run_alone(solver):
    options = {"seed": 1, "record": ["x", "drift"]}
    times, model = np.arange(31) / 10, two_noises()
    expected = sc.ensemble(model, times, 70, solver=STEPS, threads=1, **options)
    runs = sc.ensemble(model, times, 70, solver=solver, threads=2, sweep={"b": [0, 2]}, **options)
    lone = sc.simulate(model, times[[0, 9, 30]], solver=solver, run=66, **options)
    for name in ("x", "drift"):
        assert (runs[name] == expected[name]).all()
        assert (lone[name] == expected[name].isel(run=66)).all()
    assert expected.x.dims == ("run", "time", "patch")
    assert (np.flatnonzero(expected.x[0, :, 0].diff("time")) == np.arange(2, 30, 3)).all()
    assert np.unique(expected.x[:, ::3]).size == 70 * 11 * 3


@every_solver
def test_a_run_does_not_depend_on_its_neighbours(solver):
    runs = sc.ensemble(two_noises(), 6, 70, solver=solver, seed=1, threads=1)
    lone = sc.simulate(two_noises(), 6, solver=solver, seed=1, run=40)
    np.testing.assert_array_equal(lone.counts, runs.counts[40])


def test_another_noise_changes_nothing():
    model = deaths(sc.gamma_noise(0.5, 1))
    more = sc.Model(**model.arguments() | {"params": {"y": sc.gamma_noise(0.5, 1), **model.params}})
    both = sc.ensemble(more, 5, 2000, solver=STEPS, seed=1, record=["x", "y"])
    assert (both.x == paths(model, 5, 2000)).all()
    assert_mean((both.x - 1) * (both.y - 1), 0)


def test_arguments_that_name_parameters():
    model = deaths(sc.gamma_noise("s", "gap"), params={"s": 0.1, "gap": 2})
    x = paths(model, [0, 2], 3000, sweep={"s": [0, 0.5]})
    assert (x.sel(s=0) == 1).all()
    assert_follows(x.sel(s=0.5), stats.gamma(8, scale=1 / 8))
    assert (paths(model.replace(s=0.5), [0, 2], 3000) == x.sel(s=0.5)).all()
    assert (paths(model.replace(x=sc.gamma_noise(0.5, 2)), [0, 2], 3000) == x.sel(s=0.5)).all()
    assert_follows(paths(model.replace(gap=0.5), [0, 0.5], 3000), stats.gamma(50, scale=0.02))


def test_an_sd_by_stratum():
    noise = sc.gamma_noise({"a": 0.2, "b": 2}, 1, over=["patch"])
    x = paths(deaths(noise, dims={"patch": ["a", "b"]}), 3, 2000)
    assert_follows(x.sel(patch="a"), stats.gamma(25, scale=0.04))
    assert_follows(x.sel(patch="b"), stats.gamma(0.25, scale=4))


@pytest.mark.parametrize("solver", [STEPS, "gillespie", "ode"], ids=str)
@pytest.mark.parametrize("how", ["steps", "intervention", "t"])
def test_an_sd_that_changes(solver, how):
    sd = {"steps": sc.steps({-5: 9, -1: 0.5, 2: 0}), "intervention": 0.5, "t": "0.5 * (t < 2)"}[how]
    calm = {"calm": sc.Intervention(at=2, set={"s": 0})} if how == "intervention" else {}
    model = deaths(sc.gamma_noise("s", 1), params={"s": sd}, interventions=calm)
    x = paths(model, 3, 20, solver)
    assert (x[:, 2:] == 1).all()
    assert (x[:, :2] == paths(deaths(sc.gamma_noise(0.5, 1)), 1, 20)).all()


@every_solver
def test_conditions_see_the_new_value(solver):
    model = deaths(sc.gamma_noise(0.5, 0.75), people=0)
    x = paths(model, 0.75 * np.arange(40), 30).values
    runs = sc.ensemble(model, [0, 29.25], 30, solver=solver, seed=1, until="x > 1.2")
    np.testing.assert_allclose(runs.stop_time, 0.75 * (x > 1.2).argmax(1))


@pytest.mark.parametrize("solver", ["gillespie", "tau", STEPS, "ode"], ids=str)
def test_going_on(solver):
    model = deaths(sc.random_walk(0.3, 2), rate="0.01 * S * exp(x)")
    options = {"solver": solver, "seed": 1, "record": ["x", "snapshot"]}
    first = sc.ensemble(model, [0, 3], 2000, **options)
    later = sc.ensemble(model, [3, 3.5, 4, 8], 2000, start=first, **options).x.values
    assert (later[:, :2] == first.x.values[:, 1:]).all()
    assert_follows(later[:, 2], stats.norm(0, 0.6))
    assert_mean(later[:, 0] * (later[:, 2] - later[:, 0]), 0)
    copies = sc.ensemble(model, [3, 4], 2000, start=first.isel(run=[0]), **options).x.values
    assert_follows(copies[:, 1], stats.norm(later[0, 0], 0.3 * 2**0.5))


def test_going_on_with_other_noise():
    options = {"solver": STEPS, "seed": 1, "record": ["x", "snapshot"]}
    first = sc.ensemble(deaths(sc.gamma_noise(0.5, 2)), [0, 3], 5, **options)
    times = np.arange(3, 6, 0.5)
    quicker = sc.ensemble(deaths(sc.gamma_noise(0.5, 1)), times, 5, start=first, **options)
    assert (quicker.x.diff("time").values.astype(bool) == [0, 1, 0, 1, 0]).all()


def test_exact_dwell_times_follow_noise():
    model = sc.Model(
        {"I": 0}, {"x": sc.gamma_noise(0.5, 1)}, ["-> I @ 100 * x", "I -> after Fixed(2)"]
    )
    runs = sc.ensemble(model, 6, 3, solver="ode", seed=1, record=["counts", "x"])
    assert (runs.x == paths(model, 6, 3)).all()
    np.testing.assert_allclose(runs.counts[:, 6, 0], 100 * runs.x[:, 4:6].sum("time"), rtol=1e-4)


@pytest.mark.parametrize("solver", ["gillespie", "tau", STEPS, "ode"], ids=str)
def test_noise_on_a_reservoir_and_a_season(solver):
    model = sc.Model(
        {"W": 0, "X": 0},
        {"x": sc.gamma_noise(0.5, 0.75)},
        ["-> W @ 10 * x", "-> X @ 10 * x * t"],
        not_people=["W"],
    )
    runs = sc.ensemble(
        model, 0.75 * np.arange(5), 200, solver=solver, seed=1, record=["counts", "x"]
    )
    x = runs.x.values[:, :4]
    np.testing.assert_allclose(runs.counts[:, -1, 0], 7.5 * x.sum(1), rtol=1e-5)
    mean = x @ (5 * np.diff(runs.time**2))
    if solver == "ode":
        np.testing.assert_allclose(runs.counts[:, -1, 1], mean, rtol=1e-5)
    else:
        assert_mean((runs.counts[:, -1, 1] - mean) ** 2 / mean, 1)


def test_dates_and_durations():
    model = deaths(sc.gamma_noise(0.5, pd.Timedelta(days=7)), time_unit="week")
    x = paths(model, pd.date_range("2024-01-01", periods=22), 3, "gillespie")
    assert (np.flatnonzero(x[0].diff("time")) == [6, 13, 20]).all()


def test_storing_and_showing(tmp_path):
    model = two_noises()
    assert sc.Model.from_json(model.to_json()) == model != model.replace(x=sc.gamma_noise(1, 1))
    assert "random_walk(sd=0.1 * 2, every=1, start=0, reverts=5)" in repr(model)
    assert "reverts" in model._repr_html_()
    runs = sc.ensemble(model, 3, 4, solver="ode", record=["counts", "x"])
    runs.to_netcdf(tmp_path / "runs.nc")
    xr.testing.assert_equal(sc.rerun(xr.load_dataset(tmp_path / "runs.nc")).x, runs.x)


@pytest.mark.parametrize(
    "noise, message",
    [
        (sc.gamma_noise(-1, 1), "its sd is -1"),
        (sc.gamma_noise(1, 0), "its every is 0"),
        (sc.gamma_noise(np.nan, 1), "its sd"),
        (sc.gamma_noise("sigma", 1), "sigma"),
        (sc.gamma_noise("x", 1), "circular"),
        (sc.gamma_noise("S", 1), "its sd depends on 'S'"),
        (sc.gamma_noise(1, "1 + t"), "its every depends on 't'"),
        (sc.gamma_noise([1, 2], 1), "over=\\['age'\\]"),
        (sc.gamma_noise(1, [1, 2], over="age"), "Give one number"),
        (sc.gamma_noise(1, 1, over="ages"), "dimension in over"),
        (sc.random_walk(1, 1, reverts=0), "its reverts is 0"),
        (sc.random_walk(sc.gamma_noise(1, 1), 1), "itself a noise"),
    ],
)
def test_mistakes(noise, message):
    with pytest.raises(sc.ModelError, match=message):
        deaths(noise, dims={"age": ["young", "old"]})


def test_mistakes_in_a_call():
    model = deaths(sc.gamma_noise("s", "gap"), params={"s": 0.1, "gap": 1})
    with pytest.raises(sc.ModelError, match="its sd is -1"):
        model.replace(s=-1)
    with pytest.raises(sc.ModelError, match="its every is 0"):
        paths(model, 3, 2, sweep={"gap": [1, 0]})
    with pytest.raises(sc.ModelError, match="too often"):
        paths(model.replace(gap=1e-12), 3, 2)
    with pytest.raises(sc.ModelError, match="changes during a run"):
        sc.ensemble(model, 3, 2, solver="tau", sweep={"x": [1, 2]})


@every_solver
def test_a_walk_that_makes_a_rate_negative(solver):
    with pytest.raises(sc.ModelError, match="rate"):
        model = sc.Model({"X": 0}, {"x": sc.random_walk(1, 1, 0.5)}, ["-> X @ x"])
        sc.ensemble(model, 50, 10, solver=solver, seed=1)


@every_solver
def test_an_intervention_sets_a_noise_and_lifts_it(solver):
    noisy = sc.Intervention(at=1, set={"x": sc.gamma_noise(0.5, 1)}, lasts=2)
    x = paths(deaths(1.0, interventions={"storm": noisy}), 4, 500, solver).values
    assert (x[:, [0, 3, 4]] == 1).all()
    assert_follows(x[:, 1:3], stats.gamma(4, scale=0.25))


@pytest.mark.parametrize("solver", ["gillespie", STEPS, "ode"], ids=str)
def test_a_guard_on_a_walk_that_may_be_negative(solver):
    model = sc.Model({"X": 0, "Y": 1}, {"x": sc.random_walk(1, 1)}, ["-> X @ 50 * (x * Y > 0)"])
    runs = sc.ensemble(model, 5, 40, solver=solver, seed=1, record=["counts", "x"])
    np.testing.assert_array_equal(runs.counts[..., 0].diff("time") > 0, runs.x[:, :-1] > 0)


def test_noise_in_the_mean_of_a_stay():
    model = sc.Model(
        {"I": 100},
        {"x": sc.random_walk(0.1, 1)},
        ["I -> after Weibull(mean=5 * exp(x), shape=2)"],
    )
    runs = sc.ensemble(model, 3, 30, solver=STEPS, seed=1, threads=1)
    assert (sc.simulate(model, 3, solver=STEPS, seed=1, run=7).counts == runs.counts[7]).all()


def test_blocks_and_logs_are_of_the_same_runs():
    model = deaths(sc.gamma_noise(0.5, 1))
    whole = sc.ensemble(model, 4, 9, solver="gillespie", seed=1, record=["counts", "x"])
    lazy = sc.ensemble(model, 4, 9, solver="gillespie", seed=1, record=["counts", "x"], chunks=4)
    xr.testing.assert_equal(lazy.x.compute(), whole.x)
    assert sc.event_log(model, 4, seed=1, run=3).time.size - 1 == 20 - whole.counts[3, -1, 0]


def test_copies_part_ways_only_in_noise_that_nothing_has_read():
    def hook(**more):
        model = deaths(sc.gamma_noise(0.5, 1), **more)
        return parting_hook(program_of(model, SolverNeeds(), CallNeeds()), np.empty(0, np.uint32))

    assert hook()
    assert not hook(interventions={"cull": sc.Intervention(when="x > 2", move="S ->", count=1)})
    assert not hook(interventions={"cull": sc.Intervention(at=2, move="S ->", count="round(x)")})

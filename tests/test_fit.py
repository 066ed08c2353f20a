"""The posterior, against closed forms and quadrature; and fits that are stopped and go on."""

import os
import signal
import threading
from concurrent import futures

import numpy as np
import pytest
import xarray as xr
from arviz_stats.base import array_stats
from sampling_error import Z
from scipy import stats
from test_filter import ARRIVALS, IN_BED, QUARTERS, SCHOOL, TWO, table

import stochcomp as sc
from stochcomp.inference.fitting import sampler

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
COUNTED = ARRIVALS.extend(observations={"cases": "Exact(flow(arrival))"})
ONE_AND_THREE, GAMMA = table([1, 2], cases=[1, 3]), {"rate": stats.gamma(2)}
RATES = {"beta": stats.lognorm(0.5, scale=2), "gamma": stats.lognorm(0.5, scale=0.5)}


def assert_chain_mean(values, expected, least_ess=300):
    values = np.asarray(values, float)
    ess = array_stats.ess(values, method="mean")
    assert ess > least_ess and abs(values.mean() - expected) < Z * values.std() / ess**0.5


def assert_posterior(values, law):
    for chance in (0.1, 0.5, 0.9):
        assert_chain_mean(values < law.ppf(chance), chance)
    assert_chain_mean(values, law.mean())


def given_directly(params, observed, value, sd):
    """A model whose data are normal about some expressions of the parameters."""
    laws = {f"y{k}": f"Normal({text}, {sd})" for k, text in enumerate(observed)}
    model = sc.Model({"X": 1000}, dict.fromkeys(params, 1), ["-> X @ 1"], observations=laws)
    return model, table([1], **dict(zip(laws, np.broadcast_to(value, len(laws)), strict=True)))


@pytest.mark.parametrize(
    ("solver", "n_particles"), [("gillespie", None), ("binomial", None), ("gillespie", 2)]
)
def test_the_posterior_is_exact_with_any_number_of_particles(solver, n_particles):
    options = {
        "n_draws": 25_000 if n_particles else 2000,
        "n_particles": n_particles,
        "n_paths": 40,
    }
    found = sc.fit(COUNTED, ONE_AND_THREE, GAMMA, solver=solver, seed=1, **options)
    assert_posterior(found.posterior["rate"], stats.gamma(6, scale=1 / 3))
    assert (found.paths["flows"].isel(transition=0) == [0, 1, 3]).all()


def test_a_whole_numbered_parameter():
    model = sc.Model(
        {"X": "n"}, {"n": 4}, ["X -> @ 0 * X"], observations={"seen": "Binomial(X, 0.5)"}
    )
    found = sc.fit(model, table([1], seen=[2]), {"n": stats.randint(1, 5)}, solver="tau", seed=1)
    assert not (found.posterior["n"] == 1).any() and not found.attrs["notes"]
    for n, chance in {2: 1 / 4, 3: 3 / 8, 4: 3 / 8}.items():
        assert_chain_mean(found.posterior["n"] == n, chance)


def test_the_boarding_school():
    found = sc.fit(SCHOOL, IN_BED, RATES, n_draws=2500, solver=QUARTERS, seed=1)
    for name, mean, sd in [("beta", 1.9853, 0.1770), ("gamma", 0.5310, 0.0393)]:
        assert_chain_mean(found.posterior[name], mean, 1500)
        assert_chain_mean((found.posterior[name] - mean) ** 2, sd**2)
    assert "At the fitted values: A step of 0.25" in found.attrs["notes"]
    assert found.posterior_predictive["in_bed"].shape == (4, 100, 14)
    at = found.posterior["beta"].sel(draw=found.posterior_predictive["draw"])
    assert sorted(at.values.ravel()) == sorted(found.paths["beta"].values)


def test_each_path_belongs_with_its_draw():
    """With one particle, a fresh filter's path would know nothing of the data."""
    priors = {"mu": stats.uniform(np.log(2) - 1e-9, 2e-9)}
    options = {"n_draws": 10_000, "n_particles": 1, "n_paths": 2000, "solver": "gillespie"}
    found = sc.fit(TWO, table([1, 2], seen=[1, 1]), priors, seed=1, **options)
    assert_chain_mean(found.paths["counts"].sel(time=1).values.reshape(-1, 4).T, 10 / 7)


def test_a_mode_far_out_in_the_prior_with_densities_above_one():
    model, data = given_directly(["a"], ["a"], 12, 0.01)
    found = sc.fit(model, data, {"a": stats.norm()}, solver="ode", seed=1)
    assert_posterior(found.posterior["a"], stats.norm(12 / (1 + 1e-4), (1 + 1e4) ** -0.5))


def test_a_narrow_curved_ridge():
    model, data = given_directly("ab", ["b - a**2"], 0, 0.02)
    found = sc.fit(model, data, {"a": stats.norm(), "b": stats.norm(0, 3)}, solver="ode", seed=1)
    a = np.linspace(-5, 5, 2001)
    density = stats.norm.pdf(a) * stats.norm(0, np.hypot(3, 0.02)).pdf(a**2)
    assert_chain_mean(found.posterior["a"] ** 2, np.average(a**2, weights=density), 200)
    assert_chain_mean(found.posterior["a"], 0)
    assert "chains" not in found.attrs["notes"] and "modes" not in found.attrs["notes"]


def test_twelve_correlated_parameters():
    names, design = (
        [f"p{k}" for k in range(12)],
        np.random.default_rng(1).normal(size=(10, 12)).round(2),
    )
    rows = [
        " + ".join(f"({c}) * {name}" for c, name in zip(row, names, strict=True)) for row in design
    ]
    found = sc.fit(
        *given_directly(names, rows, 1, 0.05),
        dict.fromkeys(names, stats.norm()),
        solver="ode",
        seed=1,
    )
    spread = np.linalg.inv(np.eye(12) + design.T @ design / 0.05**2)
    means = spread @ design.sum(axis=0) / 0.05**2
    for name, mean, variance in zip(names, means, np.diag(spread), strict=True):
        assert_chain_mean(found.posterior[name], mean)
        assert_chain_mean((found.posterior[name] - mean) ** 2, variance, 200)
    assert "cannot tell" in found.attrs["notes"] and "chains" not in found.attrs["notes"]


def test_a_second_mode_gets_its_weight_and_a_note():
    model, data = given_directly("ab", ["a**2", "b - a"], [4, 0], 0.1)
    priors = {"a": stats.norm(1, 1.5), "b": stats.norm(0, 10)}
    with pytest.warns(sc.ValidityWarning, match="2 separate modes"):
        found = sc.fit(model, data, priors, solver="ode", seed=1)
    assert_chain_mean(found.posterior["a"] < 0, 1 / (1 + np.exp(4 / 1.5**2)))


@pytest.mark.parametrize(
    ("observed", "priors", "note"),
    [
        (["a * b"], dict.fromkeys("ab", stats.lognorm(1)), "cannot tell 'a' and 'b' apart"),
        (["a * b * c"], dict.fromkeys("abc", stats.uniform(0, 4)), "'a', 'b' and 'c' apart"),
        (["a"], {"a": stats.uniform(0, 1.9)}, "against its prior's bound of 1.9"),
        (["a", "b"], dict.fromkeys("abc", stats.uniform(0, 4)), "nearly the prior for 'c',"),
        (["a", "b"], dict.fromkeys("ab", stats.uniform(0, 4)), None),
    ],
)
def test_notes_on_what_the_data_can_tell(observed, priors, note):
    notes = sc.fit(*given_directly(priors, observed, 2, 0.05), priors, solver="ode", seed=1).attrs[
        "notes"
    ]
    assert note in notes if note else not notes


def test_priors_by_stratum():
    model = ARRIVALS.extend(
        dims={"age": ["young", "old"]}, observations={"cases": "Poisson(flow(arrival))"}
    )
    data = table(1, age=["young", "old"], cases=[1, 20])
    priors = {"rate": {"old": stats.gamma(5), "young": stats.gamma(2)}}
    found = sc.fit(model, data, priors, n_draws=1000, solver="ode", seed=1)
    assert_posterior(found.posterior["rate"].sel(age="young"), stats.gamma(3, scale=0.5))
    assert_posterior(found.posterior["rate"].sel(age="old"), stats.gamma(25, scale=0.5))
    assert found.paths["rate"].dims == ("run", "age")


def short_fit(n_draws=160, **options):
    options = {"solver": "gillespie", "seed": 1, "n_paths": 8} | options
    return sc.fit(COUNTED, ONE_AND_THREE, GAMMA, n_draws=n_draws, **options)


def assert_same_fit(one, other):
    for group in ("posterior", "sample_stats", "paths"):
        xr.testing.assert_equal(one[group].to_dataset(), other[group].to_dataset())


@pytest.mark.parametrize("share_of_jumps", [None, 0.3])
def test_the_same_on_any_threads_in_any_pieces_and_from_a_file(
    tmp_path, monkeypatch, share_of_jumps
):
    first = short_fit(80, threads=1)
    if share_of_jumps:
        first["sampler"]["share_of_jumps"] = share_of_jumps
    first.to_netcdf(tmp_path / "fit.nc")
    whole = sc.fit(start=first, n_draws=80, n_paths=8) if share_of_jumps else short_fit(threads=2)
    monkeypatch.setattr(sampler, "LONGEST_PIECE", 7)
    with futures.ThreadPoolExecutor(2) as pool:
        assert_same_fit(
            short_fit(80, start=xr.load_datatree(tmp_path / "fit.nc"), executor=pool), whole
        )
    assert not whole.posterior.equals(short_fit(seed=2).posterior)


@pytest.mark.parametrize("stage", ["next_turn", "run_chains"])
def test_ctrl_c_loses_nothing(stage, monkeypatch, tmp_path):
    real, calls = getattr(sampler, stage), []

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 3:
            signal.raise_signal(signal.SIGINT)
        return real(*arguments)

    monkeypatch.setattr(sampler, stage, interrupted)
    monkeypatch.setattr(sampler, "LONGEST_PIECE", 20)
    with pytest.warns(sc.ValidityWarning, match="interrupted"):
        cut = short_fit()
    assert (n_draws := cut.posterior.sizes["draw"]) == (24 if stage == "run_chains" else 0)
    cut.to_netcdf(tmp_path / "fit.nc")
    rest = sc.fit(start=xr.load_datatree(tmp_path / "fit.nc"), n_draws=160 - n_draws, n_paths=8)
    assert_same_fit(rest, short_fit())


def test_a_killed_worker_of_a_dask_cluster_loses_nothing(monkeypatch):
    from distributed import Client, LocalCluster

    real, killed = sampler.draw_piece, threading.Event()
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": None,
        "host": "127.0.0.1",
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        victim = next(iter(client.run(os.getpid).values()))

        def with_a_death(*arguments):
            if not killed.is_set():
                killed.set()
                threading.Timer(
                    0.005, os.kill, (victim, getattr(signal, "SIGKILL", signal.SIGTERM))
                ).start()
            real(*arguments)

        monkeypatch.setattr(sampler, "draw_piece", with_a_death)
        found = short_fit(executor=client.get_executor())
        assert victim not in client.run(os.getpid, on_error="ignore").values()
    assert "executor" not in found.attrs["notes"]
    assert_same_fit(found, short_fit())


def test_a_broken_executor_is_left_behind():
    pool = futures.ThreadPoolExecutor(1)
    pool.shutdown()
    with pytest.warns(sc.ValidityWarning, match="executor failed"):
        assert_same_fit(short_fit(executor=pool), short_fit())


def test_a_budget_ends_the_fit_with_a_note():
    with pytest.warns(sc.ValidityWarning, match="budget ended the warm-up"):
        found = short_fit(None, budget=1500)
    assert found.attrs["n_evaluations"] <= 1500 and "too short" in found.attrs["notes"]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_reads_the_tree():
    import arviz
    import arviz_stats

    found = short_fit()
    as_of_old = arviz.from_datatree(found) if arviz.__version__ < "1" else found
    for summary, tree in [(arviz.summary, as_of_old), (arviz_stats.summary, found)]:
        mean = float(summary(tree, round_to=6).loc["rate", "mean"])
        assert mean == pytest.approx(float(found.posterior["rate"].mean()), abs=1e-3)


def test_emcee_runs_on_the_likelihood():
    import emcee

    model = ARRIVALS.extend(observations={"cases": "Poisson(flow(arrival))"})
    likelihood = sc.log_likelihood(model, ONE_AND_THREE, solver="ode")

    def log_posterior(x):
        return likelihood(rate=x[:, 0]) + GAMMA["rate"].logpdf(x[:, 0])

    walkers = emcee.EnsembleSampler(16, 1, log_posterior, vectorize=True)
    start = emcee.State(
        np.linspace(1, 3, 16)[:, None], random_state=np.random.RandomState(1).get_state()
    )
    walkers.run_mcmc(start, 1200)
    assert_chain_mean(walkers.get_chain(discard=100)[..., 0].T, 2)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"I": stats.uniform(1, 5)}, "round"),
        ({"beta": 2.0}, "give it to the model"),
        ({"beta": stats.lognorm}, "no parameters"),
        ({"beta": stats.lognorm(-1)}, "out of range"),
        ({"bta": stats.norm()}, "beta"),
        ({}, "empty"),
        ({"beta": stats.uniform(-2, 1)}, "impossible at every draw"),
    ],
)
def test_bad_priors(priors, message):
    with pytest.raises(sc.ModelError, match=message):
        sc.fit(SCHOOL, IN_BED, priors, n_particles=2, solver="gillespie")


def test_an_initial_expression_must_be_rounded():
    model = SCHOOL.extend(params={"first": 1}, states={"I": "first"})
    with pytest.raises(sc.ModelError, match=r"round\(first\)"):
        sc.fit(model, IN_BED, {"first": stats.uniform(1, 5)}, solver="tau")


def test_impossible_data_name_the_row():
    with pytest.raises(sc.ModelError, match="past the row at 2"):
        sc.fit(
            TWO,
            table([1, 2], seen=[1, 3]),
            {"mu": stats.expon()},
            n_particles=8,
            solver="gillespie",
        )


def test_a_fit_goes_on_only_as_it_was():
    first = short_fit(10)
    changes = {"model": COUNTED.replace(rate=1), "data": table([1, 2], cases=[1, 4]), "seed": 2}
    changes |= {"priors": {"rate": stats.gamma(3)}, "solver": "tau", "n_chains": 2}
    for name, value in changes.items():
        with pytest.raises(sc.ModelError, match=f"other {name}"):
            sc.fit(start=first, **{name: value})
    with pytest.raises(sc.ModelError, match="selection"):
        sc.fit(start=first.isel(draw=slice(5, None)))

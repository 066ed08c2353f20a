"""Posteriors: effective draws a second, beside a tuned random walk on a NumPy filter."""

import time

import numpy as np
from arviz_stats.base import array_stats
from scipy import stats

import stochcomp as sc
from benchmarks.filter_workloads import long_seir, school
from benchmarks.harness import Row, benchmark, check, duration

RATES = {"beta": stats.lognorm(0.5, scale=2), "gamma": stats.lognorm(0.5, scale=0.5)}
MEANS, SDS = np.array([1.9853, 0.5310]), np.array([0.1770, 0.0393])


def timed_fit(model, data, priors, **options):
    """The CPU seconds, the draws as [value, chain, draw], and the fit."""
    options |= {"seed": 1, "threads": 1, "progress": False}
    sc.fit(model, data, priors, **options | {"n_draws": 4, "budget": 1})
    began = time.process_time()
    fit = sc.fit(model, data, priors, **options)
    seconds, shape = time.process_time() - began, fit.sample_stats["lp"].shape
    values = [fit.posterior[name].values.reshape(*shape, -1) for name in priors]
    return seconds, np.concatenate(values, axis=2).transpose(2, 0, 1), fit


def least_ess(chains):
    """Of the boarding school's two rates, whose means are checked."""
    for values, ess, mean, sd in zip(
        chains, both := array_stats.ess(chains), MEANS, SDS, strict=True
    ):
        check("a posterior mean", values.mean(), mean, 4 * sd / ess**0.5)
    return both.min()


def random_walk(log_likelihood, spread, n_draws):
    """On the logarithms, with the best step for the posterior's own covariance."""
    rng, middle, step = (
        np.random.default_rng(1),
        np.log([2, 0.5]),
        2.38 / 2**0.5 * np.linalg.cholesky(spread),
    )

    def height(z):
        return -2 * (z - middle) @ (z - middle) + log_likelihood(*np.exp(z))

    z, draws = np.log(MEANS), np.empty((2, 1, n_draws))
    now = height(z)
    for k in range(n_draws):
        new = height(there := z + step @ rng.normal(size=2))
        z, now = (there, new) if np.log(rng.random()) < new - now else (z, now)
        draws[:, 0, k] = np.exp(z)
    return draws


@benchmark
def posterior():
    model, data, dt, *_, numpy_filter = school()
    solver, rng = sc.solvers.binomial(dt), np.random.default_rng(2)
    seconds, chains, fit = timed_fit(model, data, RATES, solver=solver, n_draws=10_000)
    ours, spread, paces = least_ess(chains) / seconds, np.cov(np.log(chains).reshape(2, -1)), []
    small = sc.log_likelihood(model, data, 25, solver=solver, seed=1, threads=1)
    for estimate, n in [
        (lambda *rates: numpy_filter(200, rng, *rates), 4000),
        (lambda b, g: small(beta=b, gamma=g), 20_000),
    ]:
        began = time.process_time()
        draws = random_walk(estimate, spread, n)
        spent = time.process_time() - began
        paces.append(least_ess(draws) / spent)
    measured = (
        f"{ours:,.0f} a second, with {fit.attrs['n_particles']} particles; NumPy {paces[0]:.0f}"
    )
    yield Row(
        "`posterior`, the least bulk ESS",
        f"{measured}; {ours / paces[0]:.0f}×",
        "50×",
        ours > 50 * paces[0],
    )
    yield Row("the same by a tuned random walk on our filter", f"{paces[1]:,.0f} a second")


def whole_fit(what, model, data, priors, truth, solver):
    seconds, chains, fit = timed_fit(model, data, priors, solver=solver)
    for values, true in zip(chains, truth, strict=True):
        check(f"a fitted value of {what}", values.mean(), true, 4 * values.std())
    assert "chains" not in fit.attrs["notes"], fit.attrs["notes"]
    return Row(
        f"a fit of {what}, to an ESS of 400",
        f"{duration(seconds)}; {fit.attrs['n_evaluations']:,} evaluations",
    )


@benchmark
def fit_ridge():
    model, data, dt, *_ = long_seir()
    model = model.extend(
        states={"I": "round(first)"},
        params={"R0": 3, "first": 100, "rho": 0.4, "beta": "R0 * gamma"},
        observations={"cases": "NegativeBinomial(rho * flow(onset), 10)"},
    )
    priors = {
        "R0": stats.lognorm(1, scale=1.5),
        "first": stats.lognorm(2, scale=10),
        "rho": stats.uniform(),
    }
    for solver in ("ode", sc.solvers.binomial(dt)):
        what = (
            f"R0, the first cases and the reporting share under `{getattr(solver, 'name', solver)}`"
        )
        yield whole_fit(what, model, data, priors, [3, 100, 0.4], solver)


@benchmark
def fit_ages():
    scales = {f"u{k}": 0.7 + 0.1 * k for k in range(6)}
    truth = {"beta": 0.5, "sigma": 0.25, "gamma": 0.2, "rho": 0.3, **scales}
    model = sc.Model(
        {"S": 100_000, "E": 0, "I": 5, "R": 0},
        truth
        | {"band": np.arange(16) // 2, "C": 0.3 * np.eye(16) + 0.7 / 16}
        | {"u": "(band > 5) + " + " + ".join(f"u{k} * (band == {k})" for k in range(6))},
        {
            "infection": "S -> E @ beta * u * S * sum(C[age, j] * I[j] / N[j] for j in age)",
            "onset": "E -> I @ sigma * E",
            "recovery": "I -> R @ gamma * I",
        },
        dims={"age": range(16)},
        observations={"cases": "NegativeBinomial(rho * flow(onset), 20)"},
    )
    data = sc.simulate(model, range(0, 141, 7), solver="ode", seed=2, record=["cases"])["cases"][1:]
    priors = {name: stats.lognorm(0.5, scale=1.3 * value) for name, value in truth.items()} | {
        "rho": stats.beta(2, 2)
    }
    yield whole_fit(
        "ten values of an ODE with 16 ages", model, data.to_dataset(), priors, truth.values(), "ode"
    )

"""Maxima and profiles, beside one filter in NumPy."""

import numpy as np
from scipy import stats

import stochcomp as sc
from benchmarks.filter_workloads import long_seir, school
from benchmarks.harness import Row, benchmark, best_of, check, duration

QUIET = {"seed": 1, "threads": 1, "progress": False}
QUARTERS = sc.solvers.binomial(0.25)


@benchmark
def maximum():
    workload, bounds = school(), {"beta": (0.2, 10), "gamma": (0.05, 5)}
    model = workload.model.replace(beta=1, gamma=1)
    numpy, _ = best_of(lambda: workload.numpy_filter(10_000, np.random.default_rng(1)), 5)
    judge = sc.log_likelihood(model, workload.data, 200_000, solver=QUARTERS, seed=2)  # sd 0.008
    for n in (1, 8):
        seconds, best = best_of(
            lambda n=n: sc.maximize(model, workload.data, bounds, n, solver=QUARTERS, **QUIET)
        )
        lowest = judge(beta=best.end_beta.values, gamma=best.end_gamma.values).min()
        check("the lowest start's log-likelihood", lowest, -59.1737, 0.05)
        measured = f"{duration(seconds / n)}; {seconds / n / numpy:.2f}× NumPy's `filter`"
        yield Row(f"`maximum`, each start of {n}", measured, "under 2×", seconds / n < 2 * numpy)
    seconds, found = best_of(lambda: sc.profile(best, "beta", **QUIET))
    check("the profile's top", float(found.smoothed.max()), -59.1737, 0.1)
    yield Row("`maximum`, the profile of beta", duration(seconds))


@benchmark
def maximum_long():
    workload = long_seir()
    model = workload.model.extend(
        states={"S": "1_000_000 - round(I0)", "I": "round(I0)"},
        params={"beta": 1, "gamma": 0.5, "I0": 10, "rho": 0.8, "size": 3},
        observations={"cases": "NegativeBinomial(rho * flow(onset), size)"},
    )
    bounds = {
        "beta": (0.05, 2),
        "gamma": (0.02, 0.5),
        "I0": (1, 2000),
        "rho": (0, 1),
        "size": (1, 99),
    }
    seconds, best = best_of(
        lambda: sc.maximize(model, workload.data, bounds, 4, solver=QUARTERS, **QUIET), 1
    )
    most = stats.chi2.isf(1e-4, len(bounds)) / 2  # that it may gain over the true values
    check("the gain", float(best.log_likelihood) - workload.log_likelihood, most / 2, most / 2)
    spread = np.ptp(best.end_log_likelihood.values)
    yield Row(
        "`filter_long`, five values, each start", f"{duration(seconds / 4)}; within {spread:.2f}"
    )


@benchmark
def maximum_ode():
    ages, truth = [f"{5 * k}+" for k in range(16)], np.linspace(0.6, 1.4, 8)
    mixing = 0.02 + 0.2 * np.eye(16)
    risks = {f"risk{k}": risk for k, risk in enumerate(truth)}
    bands = {f"band{k}": np.arange(16) // 2 == k for k in range(8)}
    model = sc.Model(
        {"S": 100_000, "E": 0, "I": 10, "R": 0},
        {"C": mixing, "gamma": 0.2, "rho": 0.4, **risks}
        | {name: 1.0 * band for name, band in bands.items()}
        | {"risk": " + ".join(f"risk{k} * band{k}" for k in range(8))},
        {
            "infection": "S -> E @ risk * S * sum(C[age, b] * I[b] / N[b] for b in age)",
            "onset": "E -> I @ 0.25 * E",
            "recovery": "I -> R @ gamma * I",
        },
        dims={"age": ages},
        observations={"cases": "NegativeBinomial(rho * flow(onset), 50)"},
    )
    data = sc.simulate(model, range(0, 141, 7), solver="ode", seed=1, record=["cases"])
    bounds = dict.fromkeys(risks, (0.1, 5)) | {"gamma": (0.05, 1), "rho": (0, 1)}
    poor = model.replace(gamma=0.5, rho=0.9, **dict.fromkeys(risks, 2))
    seconds, best = best_of(lambda: sc.maximize(poor, data, bounds, solver="ode", **QUIET), 1)
    most = stats.chi2.isf(1e-4, len(bounds)) / 2
    gain = float(best.log_likelihood) - sc.log_likelihood(model, data, solver="ode")()
    check("the gain", gain, most / 2, most / 2)
    yield Row(
        "the ODE of 16 ages, ten values, 8 starts", duration(seconds), "seconds", seconds < 10
    )

"""Simulation-based calibration: fit data that were drawn from the prior, and place the truth.

If the values come from the prior and the data from the model, the truth is one more draw from the
posterior. So its place among the draws is uniform, for any quantity, and so is that of a later
count among its forecasts.
"""

import time
import warnings
from typing import NamedTuple

import numpy as np
from scipy import stats

import stochcomp as sc

MODEL = sc.Model(
    {"S": "20_000 - round(first)", "I": "round(first)", "R": 0},
    {"R0": 2, "first": 20, "rho": 0.4},
    {"infection": "S -> I @ R0 * 0.2 * S * I / N", "recovery": "I -> R @ 0.2 * I"},
    observations={"cases": "NegativeBinomial(rho * flow(infection), 20)"},
)
PRIORS = {
    "R0": stats.lognorm(0.2, scale=1.8),
    "first": stats.lognorm(0.7, scale=20),
    "rho": stats.beta(4, 6),
}
SOLVERS = {"ode": "ode", "binomial": sc.solvers.binomial(dt=0.5)}
TIMES, LAST_ROW, N_DRAWS = range(0, 43, 2), 28, 99
HORIZONS = {"the next report": 30, "the report in 14 days": 42}


class Trial(NamedTuple):
    places: dict[str, float]  # of the truth, from 0 to 1
    covered: dict[str, bool]  # by the 5% and 95% quantiles, ends included
    narrowing: dict[str, float]  # the posterior's sd of each logarithm, over the prior's
    notes: list[str]
    seconds: float


def place(truth, draws, rng):
    """Exactly uniform if the truth is like the draws: it falls at random among those that tie."""
    draws = np.ravel(draws)
    return ((draws < truth).sum() + rng.random() * ((draws == truth).sum() + 1)) / (draws.size + 1)


def with_ridge(values):
    """The product is what the early data fix, so a fit that ignored them would misplace it."""
    return {**values, "first × rho": values["first"] * values["rho"]}


def trial(solver, number, method=sc.fit, **options):
    rng, quiet = np.random.default_rng(number), {"threads": 1, "progress": False}
    truth = {name: prior.rvs(random_state=rng) for name, prior in PRIORS.items()}
    seeds = (3 * number + np.arange(3)).tolist()
    run = sc.simulate(
        MODEL.replace(**truth), TIMES, solver=solver, seed=seeds[0], record=["counts", "cases"]
    )
    data = run["cases"].sel(time=slice(1, LAST_ROW)).to_series()
    began = time.process_time()
    fit = method(
        MODEL,
        data,
        PRIORS,
        solver=solver,
        seed=seeds[1],
        n_paths=0 if method is sc.fit else 1000,
        **quiet,
        **options,
    )
    seconds = time.process_time() - began
    ahead = sc.forecast(fit, 14, N_DRAWS, seed=seeds[2], **quiet)
    draws = with_ridge({name: ahead[name].values for name in PRIORS})
    pairs = {name: (value, draws[name]) for name, value in with_ridge(truth).items()}
    pairs["I at the last row"] = [
        each["counts"].sel(state="I", time=LAST_ROW).values for each in (run, ahead)
    ]
    for name, day in HORIZONS.items():
        pairs[name] = [each["cases"].sel(time=day).values for each in (run, ahead)]
    ends = {name: np.sort(each)[[4, -5]] for name, (_, each) in pairs.items()}
    prior = with_ridge({name: each.rvs(2000, random_state=rng) for name, each in PRIORS.items()})
    return Trial(
        {name: place(*pair, rng) for name, pair in pairs.items()},
        {name: bool(low <= pairs[name][0] <= high) for name, (low, high) in ends.items()},
        {name: np.log(each).std() / np.log(prior[name]).std() for name, each in draws.items()},
        fit.attrs["notes"].splitlines(),
        seconds,
    )


def trials(solver, n, method=sc.fit, **options):
    with warnings.catch_warnings(action="ignore", category=sc.ValidityWarning):
        return [trial(SOLVERS[solver], number, method, **options) for number in range(n)]


def p_values(places):
    """Of uniformity, and of 90% being from 0.05 to 0.95."""
    inside = int((abs(np.asarray(places) - 0.5) < 0.45).sum())
    return stats.kstest(places, "uniform").pvalue, stats.binomtest(inside, len(places), 0.9).pvalue

"""The exact likelihood of a small population, by the forward algorithm."""

import numpy as np
import pandas as pd
from scipy import stats

import stochcomp as sc
from benchmarks.filter_workloads import school
from benchmarks.harness import Row, benchmark, best_of, check, duration

ARRIVALS = sc.Model(
    {"X": 0},
    {"rate": 4.0},
    {"arrival": "-> X @ rate"},
    observations={"y": "Binomial(flow(arrival), 0.5)"},
)
DEATHS = sc.Model(
    {"X": 2}, {"rate": 1.0}, {"death": "X -> @ rate * X"}, observations={"y": "Binomial(X, 0.5)"}
)


def exact(model, **columns):
    times = np.arange(1, len(next(iter(columns.values()))) + 1)
    return sc.log_likelihood(model, pd.DataFrame({"time": times, **columns}), solver="master", t0=0)


def small_row(what, f, rate, known):
    one, found = best_of(lambda: [f(rate=rate) for _ in range(100)], 9)
    many, others = best_of(lambda: f(rate=np.full(1000, rate)), 9)
    check(what, abs(np.r_[found, others] - known).max(), 0, 1e-9)
    measured = f"{one * 1e4:.0f} µs; {many * 1e3:.1f} µs each in an array"
    return Row(f"the exact likelihood of {what}", measured)


def seen_exactly_row(n=5000):
    """With no infection, each day's recoveries are binomial, which is the check."""
    rules = {"infection": "S -> I @ beta * S * I / N", "recovery": "I -> R @ 0.2 * I"}
    model = sc.Model({"S": n - 20, "I": 20, "R": 0}, {"beta": 0.4}, rules)
    model = model.extend(observations={"s": "Exact(S)", "i": "Exact(I)"})
    s, i, _ = sc.simulate(model, 60, solver="gillespie", seed=1).counts.values.T
    f = exact(model, s=s[1:], i=i[1:])
    seconds, _ = best_of(lambda: f(beta=0.4))
    ill = np.array([20, 15, 13])
    known = stats.binom.logpmf(ill[1:], ill[:-1], np.exp(-0.2)).sum()
    check("recoveries alone", exact(model, s=[n - 20] * 2, i=ill[1:])(beta=0.0), known, 1e-9)
    return Row(f"the exact likelihood of SIR, N {n:,}, seen exactly for 60 days", duration(seconds))


@benchmark
def forward():
    known = stats.poisson.logpmf([1, 3], 2).sum()
    yield small_row("two counts of arrivals", exact(ARRIVALS, y=[1, 3]), 4.0, known)
    yield small_row("two people on two days", exact(DEATHS, y=[1, 1]), np.log(2), np.log(7 / 64))
    yield seen_exactly_row()
    workload = school()
    seconds, found = best_of(sc.log_likelihood(workload.model, workload.data, solver="master"), 1)
    check("the boarding school", found, -60.956322, 1e-6)
    what = "the exact likelihood of the boarding school"
    yield Row(what, duration(seconds), "a few seconds", seconds < 5)

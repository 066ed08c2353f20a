"""The simulations inside three particle filters, beside the same steps in NumPy."""

import numpy as np
import pandas as pd

import stochcomp as sc
from benchmarks.harness import benchmark, best_of, check_mean, speed_up

DAY = 1 / 365.25
TERMS = [(7, 100), (115, 199), (252, 300), (308, 356)]
# Round figures for London in the 1950s.
PEOPLE = pd.Series(np.linspace(3.39e6, 3.18e6, 15), np.arange(1950, 1965))
BIRTHS = pd.Series(53_000 + 4000 * np.cos(np.arange(15) / 2), PEOPLE.index)
WEEKS = 1950 + 7 * DAY * np.arange(731)


def school():
    return sc.Model(
        {"S": 762, "I": 1, "R": 0}, {}, ["S -> I @ 2 * S * I / 763", "I -> R @ 0.5 * I"]
    )


def numpy_school(n_runs, dt=0.25):
    rng, s, i = np.random.default_rng(1), np.full(n_runs, 762), np.full(n_runs, 1)
    for _ in range(round(14 / dt)):
        infections = rng.binomial(s, -np.expm1(-2 * dt / 763 * i))
        recoveries = rng.binomial(i, -np.expm1(-0.5 * dt))
        s -= infections
        i += infections - recoveries
    return s


def seir():
    return sc.Model(
        {"S": 999_900, "E": 0, "I": 100, "R": 0},
        {},
        ["S -> E @ 0.3 * S * I / N", "E -> I @ 0.25 * E", "I -> R @ 0.1 * I"],
    )


def numpy_seir(n_runs, dt=0.25):
    rng = np.random.default_rng(1)
    s, e, i = (np.full(n_runs, count) for count in (999_900, 0, 100))
    for _ in range(round(150 / dt)):
        infections = rng.binomial(s, -np.expm1(-0.3 * dt / 10**6 * i))
        onsets = rng.binomial(e, -np.expm1(-0.25 * dt))
        recoveries = rng.binomial(i, -np.expm1(-0.1 * dt))
        s -= infections
        e += infections - onsets
        i += onsets - recoveries
    return s


def measles():
    in_term = " or ".join(f"{opens} <= d <= {closes}" for opens, closes in TERMS)
    return sc.Model(
        {"S": 100_700, "E": 175, "I": 174},
        {
            "P": sc.linear(PEOPLE),
            "B": sc.linear(BIRTHS),
            "dt": DAY,
            "alpha": 0.976,
            "d": "365.25 * (t % 1)",
            "season": f"1 + 0.554 * 0.2411 / 0.7589 if {in_term} else 1 - 0.554",
            "beta": "56.8 * season * (1 - exp(-30.42 * dt)) / dt",
            "cohort": "(abs(t % 1 - 251 / 365) < dt / 2) / dt",
            "noise": sc.gamma_noise(0.0878, "dt"),
        },
        {
            "birth": "-> S @ B * (0.443 + 0.557 * cohort)",
            "infection": "S -> E @ beta * noise * S * (I + 2.9) ** alpha / P",
            "onset": "E -> I @ 28.9 * E",
            "recovery": "I -> @ 30.4 * I",
            **{f"death in {state}": f"{state} -> @ 0.02 * {state}" for state in "SEI"},
        },
    )


def numpy_exits(rng, count, rate):
    """Those who leave, and those of them who do not die."""
    leavers = rng.binomial(count, -np.expm1(-(rate + 0.02) * DAY))
    return leavers, rng.binomial(leavers, rate / (rate + 0.02))


def numpy_measles(n_runs):
    rng, variance = np.random.default_rng(1), 0.0878**2 / DAY
    s, e, i = (np.full(n_runs, count) for count in (100_700, 175, 174))
    times = WEEKS[0] + DAY * (np.arange(7 * 730) + 0.5)
    covariates = (np.interp(times, each.index, each) for each in (PEOPLE, BIRTHS))
    for t, people, births in zip(times, *covariates, strict=True):
        in_term = any(opens <= 365.25 * (t % 1) <= closes for opens, closes in TERMS)
        season = 1 + 0.554 * 0.2411 / 0.7589 if in_term else 1 - 0.554
        beta = 56.8 * season * -np.expm1(-30.42 * DAY) / DAY / people
        force = beta * (i + 2.9) ** 0.976 * rng.gamma(1 / variance, variance, n_runs)
        is_cohort = abs(t % 1 - 251 / 365) < DAY / 2
        born = rng.poisson(births * (0.443 * DAY + 0.557 * is_cohort), n_runs)
        (from_s, to_e), (from_e, to_i) = numpy_exits(rng, s, force), numpy_exits(rng, e, 28.9)
        from_i, _ = numpy_exits(rng, i, 30.4)
        s += born - from_s
        e += to_e - from_e
        i += to_i - from_i
    return s


WORKLOADS = {
    "filter": (school, np.arange(15), 0.25, 10_000, numpy_school),
    "filter_long": (seir, np.arange(151), 0.25, 1000, numpy_seir),
    "measles": (measles, WEEKS, DAY, 1000, numpy_measles),
}


def susceptibles_left(model, times, dt, n_runs):
    options = {"seed": 1, "record": ["counts"], "threads": 1, "progress": False}
    runs = sc.ensemble(model, times, n_runs, solver=sc.solvers.binomial(dt), **options)
    return runs.counts[:, -1, 0].values


@benchmark
def bare_steps():
    for name, (build, times, dt, n_runs, peer) in WORKLOADS.items():
        arguments = build(), times[[0, -1]], dt, n_runs
        seconds, ours = best_of(lambda arguments=arguments: susceptibles_left(*arguments), 5)
        theirs, left = best_of(lambda peer=peer, n_runs=n_runs: peer(n_runs), 1)
        check_mean("the susceptibles left", ours, left.mean(), left.std() / n_runs**0.5)
        yield speed_up(f"the steps of `{name}`, with no data", seconds, "NumPy", theirs, 8)

"""Rates that raise a count to a power, or take its exponential."""

import numpy as np

import stochcomp as sc
from benchmarks import workloads
from benchmarks.harness import Row, benchmark, best_of, check_mean

DAYS = 200
FORCES = {
    "(I + 1) ** 0.97": lambda i: (i + 1) ** 0.97,
    "I * exp(-I / 500)": lambda i: i * np.exp(-i / 500),
}


def cost_of_an_event(model):
    options = {"solver": "gillespie", "seed": 1, "threads": 1, "progress": False}
    seconds, runs = best_of(lambda: sc.ensemble(model, DAYS, 2000, **options), repeats=5)
    return seconds / runs.flows.sum().item(), runs.counts.sel(time=DAYS, state="S").values


def susceptibles_left(force, n_runs=500):
    """The direct method in NumPy, for `sir` with another force of infection."""
    rng = np.random.default_rng(1)
    s, i, now = np.full(n_runs, 9990.0), np.full(n_runs, 10.0), np.zeros(n_runs)
    while (now < DAYS).any():
        infection = 0.3 * s * force(i) / 10_000
        total = np.maximum(infection + 0.1 * i, 1e-300)
        now += rng.exponential(1 / total)
        is_infection, happens = rng.random(n_runs) * total < infection, now < DAYS
        s -= happens & is_infection
        i += happens * np.where(is_infection, 1, -1)
    return s


@benchmark
def power():
    plain, _ = cost_of_an_event(workloads.sir())
    for text, force in FORCES.items():
        rule = {"infection": f"S -> I @ beta * S * {text} / N"}
        cost, left = cost_of_an_event(workloads.sir().extend(transitions=rule))
        theirs = susceptibles_left(force)
        check_mean("the susceptibles left", left, theirs.mean(), theirs.std() / theirs.size**0.5)
        measured = f"{1e9 * cost:.1f} ns an event; plain {1e9 * plain:.1f}; {cost / plain:.2f}×"
        yield Row(f"`sir` with `{text}`", measured, "at most 2×", cost <= 2 * plain)

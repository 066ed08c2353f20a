"""What it costs to go on from a result, beside a call that starts afresh."""

import functools

import numpy as np

import stochcomp as sc
from benchmarks.harness import Row, benchmark, best_of, check_mean, duration

KEPT = ["counts", "flows", "snapshot"]


def one_day(model, solver, day):
    options = {"solver": solver, "seed": 1, "threads": 1}
    first = sc.ensemble(model, [0, day], 2000, record=KEPT, **options)
    calls = [
        functools.partial(sc.ensemble, model, [day, day + 1], 2000, **options, **more)
        for more in ({}, {"start": first}, {"start": first, "record": KEPT})
    ]
    whole = sc.ensemble(model, [0, day + 1], 20_000, **options).counts.values[:, -1, 1]
    known_to = np.sqrt(whole.var() / whole.size)
    check_mean("I after two legs", calls[1]().counts.values[:, -1, 1], whole.mean(), known_to)
    return np.min([[best_of(call, 10)[0] for call in calls] for _ in range(30)], axis=0)


@benchmark
def continuing():
    sir = sc.models.sir(I=10)
    daily = sir.replace(beta=sc.steps({k: 0.1 + 0.01 * np.sin(k) for k in range(365)}))
    cases = {f"`{solver}`": (sir, solver, 1) for solver in ("gillespie", "tau", "binomial")}
    cases["after 300 days of a daily schedule"] = daily, "gillespie", 300
    for name, case in cases.items():
        plain, later, kept = one_day(*case)
        yield Row(
            f"one more day of 2,000 runs, {name}",
            f"{duration(later)}; {later / plain:.2f}× a plain call, and {kept / plain:.2f}× with "
            "a new snapshot",
            "at most 1.5×",
            later <= 1.5 * plain,
        )

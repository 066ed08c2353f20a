"""What scenarios cost, beside a separate call for each."""

import functools

import numpy as np
from scipy import stats

import stochcomp as sc
from benchmarks.harness import Row, benchmark, best_of, check, duration

SIR = sc.Model(
    states={"S": 99_900, "I": 100, "R": 0},
    params={"R0": 2.0, "gamma": 0.2, "contact": 1},
    transitions=["S -> I @ contact * R0 * gamma * S * I / N", "I -> R @ gamma * I"],
)
CHANGES = {
    "numbers": lambda share: share,
    "schedules from day 30": lambda share: sc.steps({0: 1, 30: share}),
    "formulas in `t` from day 30": lambda share: f"{share} ** min(max(t - 30, 0) / 10, 1)",
}
SIZES = {"small": (2, 100, 10), "large": (8, 10_000, 2)}  # scenarios, runs and repeats


def each_alone(plans, *arguments, **options):
    return [sc.ensemble(SIR.replace(**each), *arguments, **options) for each in plans.values()]


def timed(change, n_scenarios, n_runs, repeats):
    shares = np.linspace(0.9, 0.5, n_scenarios).round(3).tolist()
    plans = {str(share): {"contact": change(share)} for share in shares}
    options = {"solver": "tau", "seed": 1, "threads": 1, "draws": {"R0": stats.uniform(1.8, 0.4)}}
    together = functools.partial(sc.ensemble, SIR, 100, n_runs, scenarios=plans, **options)
    ours, runs = best_of(together, repeats)
    plain, alone = best_of(functools.partial(each_alone, plans, 100, n_runs, **options), repeats)
    ever, expected = runs.counts.values[-1, :, -1, 2], alone[-1].counts.values[:, -1, 2]
    check("the last scenario's R", ever.mean(), expected.mean(), 6 * expected.std() / n_runs**0.5)
    return ours, plain


@benchmark
def scenarios():
    for size in SIZES.values():
        for kind, change in CHANGES.items():
            ours, plain = timed(change, *size)
            yield Row(
                f"{size[0]} scenarios of {size[1]:,} runs, {kind}",
                f"{duration(ours)}; {ours / plain:.2f}× a call for each",
            )

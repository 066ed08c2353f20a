"""A call with new values, `replace` included, beside the same call repeated."""

import itertools
import time

import numpy as np

import stochcomp as sc
from benchmarks.harness import Row, benchmark, duration
from stochcomp.compiler.binding import program_of, template

SOLVERS = {
    **{name: name for name in ("gillespie", "tau", "binomial", "abm", "ode")},
    "binomial(dt=0.25)": sc.solvers.binomial(dt=0.25),
}
CONTACTS = np.random.default_rng(0).random((16, 16)) / 8


def kinds_of_value():
    """A model for each, and its values as a function of a factor near 1."""
    sir = sc.models.sir(I=10)
    seasonal = sir.extend(params={"b": 0.3, "beta": "b * (1 + 0.2 * sin(2 * pi * t / 365))"})
    staged = sir.extend(
        params={"stay": 10}, transitions={"recovery": "I -> R after Gamma(mean=stay, shape=3)"}
    )
    ages = sir.replace(S=60, I=1).extend(
        dims={"age": range(16)},
        params={"C": CONTACTS},
        transitions={"infection": "S -> I @ beta * S * sum(C[age, j] * I[j] / N[j] for j in age)"},
    )
    return {
        "a rate that reads `t`": (seasonal, lambda x: {"b": 0.3 * x}),
        "an initial count": (seasonal, lambda x: {"S": round(1e5 * (x - 0.99))}),
        "a schedule": (sir, lambda x: {"beta": sc.steps({0: 0.3 * x, 30: 0.2})}),
        "a stay's mean": (staged, lambda x: {"stay": 10 * x}),
        "an array": (ages, lambda x: {"gamma": np.linspace(0.1, 0.2, 16) * x}),
        "a matrix": (ages, lambda x: {"C": CONTACTS * x}),
    }


def seconds_of(model, values, solver, factors):
    """With the same values, and with new ones."""

    def run(model):
        n_runs = 1 if solver == "ode" else 20
        return sc.ensemble(model, 100, n_runs, solver=solver, seed=1, threads=1)

    same, least = model.replace(**values(next(factors))), [np.inf, np.inf]
    for _ in range(15):  # in turn, so that both meet the same machine
        new, began = values(next(factors)), time.process_time()
        run(same)
        between = time.process_time()
        result = run(same.replace(**new))
        least = np.minimum(least, [between - began, time.process_time() - between])
    program_of.cache_clear(), template.cache_clear()
    if not result.identical(run(sc.Model(**model.replace(**new).arguments()))):
        raise AssertionError("the result is not that of a program built afresh")
    return least


@benchmark
def new_values():
    kinds = kinds_of_value()
    for name, solver in SOLVERS.items():
        times = {
            kind: seconds_of(*case, solver, (1 + 1e-5 * k for k in itertools.count()))
            for kind, case in kinds.items()
        }
        ratios = {kind: new / same for kind, (same, new) in times.items()}
        first, worst = next(iter(kinds)), max(ratios, key=ratios.get)
        yield Row(
            f"new values, `{name}`",
            f"{first}: {duration(times[first][1])}, {ratios[first]:.2f}× a repeated call; "
            f"at worst, {worst}: {ratios[worst]:.2f}×",
            "at most 1.5×",
            ratios[worst] <= 1.5,
        )

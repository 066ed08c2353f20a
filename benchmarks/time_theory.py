"""The branching approximation, branching runs and the master equation."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import stochcomp as sc
from benchmarks import workloads
from benchmarks.harness import Row, benchmark, best_of, check, check_mean, duration

NUDGES = itertools.count(1)


def afresh(question: Callable[[sc.Model], Any], model: sc.Model) -> tuple[float, Any]:
    """The time for a model that has not been seen, so that no cache helps."""
    models = [model.replace(gamma=0.1 + 1e-14 * next(NUDGES)) for _ in range(4)]
    return best_of(lambda: question(models.pop()))


@benchmark
def theory() -> Iterator[Row]:
    stay = {"recovery": "I -> R after LogNormal(mean=1 / gamma, sd=5)"}
    models = {
        "SIR": sc.models.sir(),
        "16 ages": workloads.age(),
        "16 ages with a log-normal stay": workloads.age().extend(transitions=stay),
        "10,000 patches": workloads.patches(10_000),
    }
    for name, model in models.items():
        for question in (sc.theory.r0, sc.theory.growth_rate, sc.theory.p_extinct):
            seconds, value = afresh(question, model)
            if question is sc.theory.r0:
                check(f"R0 of {name}", value, 3, 0.01)
            target = (
                ("under 10 ms", seconds < 0.01)
                if name == "16 ages" and question is not sc.theory.growth_rate
                else ()
            )
            yield Row(f"`theory.{question.__name__}`, {name}", duration(seconds), *target)
    seasonal = sc.models.sir(beta="0.15 * (1 + 0.5 * cos(2 * pi * t / 365))")
    seconds, _ = afresh(lambda model: sc.theory.p_extinct(model, start=range(365)), seasonal)
    yield Row("`theory.p_extinct`, seasonal SIR, 365 dates", duration(seconds))
    seconds, law = afresh(lambda model: sc.theory.outbreak_size(model, 1000), sc.models.sir())
    check("the chance of a small outbreak", float(law.sum()), 1 / 3, 1e-9)
    yield Row("`theory.outbreak_size`, SIR, to 1,000", duration(seconds))


@benchmark
def rt() -> Iterator[Row]:
    jobs = {
        "SIR, 10,000 runs of 366 times": (workloads.sir(), 10_000, 1),
        "16 ages, 1,000 runs of 366 times": (workloads.age(), 1000, 10),
    }
    for name, (model, n_runs, most) in jobs.items():
        runs = sc.ensemble(model, 365, n_runs, solver="tau", seed=1, record=["counts"])
        seconds, numbers = best_of(functools.partial(sc.theory.rt, runs), 2)
        check(f"the first Rt of {name}", float(numbers[0, 0]), 3, 0.01)
        yield Row(f"`theory.rt`, {name}", duration(seconds), f"under {most} s", seconds < most)


@benchmark
def branching() -> Iterator[Row]:
    model, options = (
        workloads.extinction(),
        {"solver": "gillespie", "seed": 1, "threads": 1, "record": []},
    )
    seconds, runs = best_of(
        lambda: sc.ensemble(model, [0, 2000], 1_000_000, branching=True, **options)
    )
    check_mean("the chance of extinction", runs.extinction_time.notnull(), 2 / 3)
    yield Row("a million branching runs of `extinction`", duration(seconds))


@benchmark
def master() -> Iterator[Row]:
    seconds, law = best_of(lambda: sc.master.final_size(workloads.extinction()), 1)
    check("the chance of under 100 cases", float(law[:100].sum()), 0.6732, 5e-5)
    yield Row("`master.final_size`, SIR, N 1,000", duration(seconds), "a few seconds", seconds < 5)

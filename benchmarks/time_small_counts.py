"""`tau` and the default `binomial` beside `gillespie`: many small counts, and a first call."""

import os
import subprocess
import sys
import tempfile

import numpy as np

import stochcomp as sc
from benchmarks import workloads
from benchmarks.harness import Row, benchmark, best_of, check, duration

MIXING = "S -> I @ beta * S * sum(C[age, j] * I[j] / N[j] for j in age)"
FIRST_CALL = """
import sys, time, stochcomp as sc
began = time.process_time()
runs = sc.ensemble(sc.models.sir(S=9900, I=100), 300, 100, solver=sys.argv[1], seed=1)
print(time.process_time() - began, runs.counts.sel(state="R", time=300).mean().item())
"""


def apart(sizes):
    sizes = np.asarray(sizes)
    cases = np.maximum(sizes // 1000, 2)
    states = {"S": sizes - cases, "I": cases}
    return sc.models.sir().extend(dims={"patch": range(len(sizes))}, states=states)


def households(n=5000):
    cases = 1 * (np.arange(n) % 100 == 0)
    mixing = f"S -> I @ S * (0.1 * I + 0.15 * sum(I[j] for j in home) / {4 * n})"
    return sc.models.sir().extend(
        dims={"home": range(n)},
        states={"S": 4 - cases, "I": cases},
        transitions={"infection": mixing},
    )


def ages(n, size):
    return sc.models.sir(S=size, I=1).extend(
        dims={"age": range(n)},
        params={"C": workloads.contacts(n)},
        transitions={"infection": MIXING},
    )


def wave(size):
    return workloads.patches(scale=size // 1000).replace(M=10 * workloads.ring(1000))


SHAPES = {
    "600 patches of 100": (lambda: apart([100] * 600), 150, 10),
    "600 patches of 5,000": (lambda: apart([5000] * 600), 150, 1),
    "30 patches of 100": (lambda: apart([100] * 30), 150, 256),
    "5,000 households": (households, 200, 4),
    "85 ages of 100": (lambda: ages(85, 100), 150, 64),
    "85 ages of 100, one run": (lambda: ages(85, 100), 150, 1),
    "85 ages of 10,000": (lambda: ages(85, 10**4), 150, 4),
    "16 ages of 100": (lambda: ages(16, 100), 150, 200),
    "a wave through 1,000 patches of 1,000": (lambda: wave(1000), 365, 4),
    "a wave through 1,000 patches of 100,000": (lambda: wave(10**5), 200, 1),
    "3 cities of a million and 600 patches of 100": (
        lambda: apart([10**6] * 3 + [100] * 600),
        150,
        1,
    ),
    "3 cities of ten million and 60 patches of 100": (
        lambda: apart([10**7] * 3 + [100] * 60),
        150,
        1,
    ),
}


def timed(model, solver, days, n_runs):
    options = {"solver": solver, "seed": 1, "record": ["counts"], "progress": False, "threads": 1}
    seconds, runs = best_of(lambda: sc.ensemble(model, days, n_runs, **options), repeats=1)
    return seconds, runs.counts.sel(state="R", time=days).sum().item(), runs.attrs


@benchmark
def small_counts():
    for name, (build, days, n_runs) in SHAPES.items():
        exact, expected, _ = timed(model := build(), "gillespie", days, n_runs)
        for solver in ("tau", "binomial"):
            seconds, recovered, attrs = timed(model, solver, days, n_runs)
            check(f"the number recovered in {name}", recovered / expected, 1, 0.1)
            measured = f"{duration(seconds)}; {seconds / exact:.2g}× `gillespie`'s time; "
            measured += f"{attrs['share_leapt']:.0%} leapt"
            yield Row(f"`{solver}`, {name}", measured, "at most 2×", seconds <= 2 * exact)


def first_call(solver):
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        command = [sys.executable, "-c", FIRST_CALL, solver]
        seconds, size = map(float, subprocess.check_output(command, env=environment).split())
    check("the final size", size, 9412, 20)
    return seconds


@benchmark
def first_leap():
    exact = first_call("gillespie")
    for solver, most in (("tau", 1.5), ("binomial", None)):
        seconds = first_call(solver)
        what = f"the first `{solver}` call with an empty cache"
        measured = f"{duration(seconds)}; {seconds / exact:.1f}× `gillespie`'s"
        yield Row(what, measured, *((f"at most {most}×", seconds <= most * exact) if most else ()))

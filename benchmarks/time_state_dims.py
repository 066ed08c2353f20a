"""What states with fewer dimensions cost, beside a model that has only their dimensions."""

import functools
import tracemalloc

import numpy as np

import stochcomp as sc
from benchmarks.harness import Row, benchmark, best_of, check_mean, duration

N_PATCHES, DAYS = 200, 20
RUNS = {"gillespie": 8, "tau": 64, "binomial": 64, "abm": 8, "ode": 1}
MOST_EXTRA = 1.25


def insects(dims, **more):
    """Larvae by patch, which hatch and die."""
    transitions = ["-> L @ 20", "L -> M after Gamma(mean=4, shape=2)", "M -> @ 0.2 * M"]
    return sc.Model({"L": 0, "M": 0}, {}, transitions, dims=dims, **more)


def peak_memory(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measured(model, solver):
    options = {"solver": solver, "seed": 1, "threads": 1}
    call = functools.partial(sc.ensemble, model, DAYS, RUNS[solver], **options)
    seconds, runs = best_of(call, 5)
    larvae = runs.L if "L" in runs else runs.counts.sel(state="L")
    check_mean("larvae", larvae.isel(time=-1), 80 * (1 - 6 * np.exp(-10)), known_to=0.4)
    return seconds, peak_memory(call)


@benchmark
def state_dims():
    patches = {"patch": range(N_PATCHES)}
    own = insects({"age": range(100), **patches}, state_dims={"L": ["patch"], "M": ["patch"]})
    for solver in RUNS:
        (ours, held), (plain, plain_held) = (measured(m, solver) for m in (own, insects(patches)))
        yield Row(
            f"states by {N_PATCHES} patches in a model that also has 100 ages, `{solver}`",
            f"{duration(ours)}; {ours / plain:.2f}× the time and {held / plain_held:.2f}× the "
            "memory of a model with no ages",
            f"at most {MOST_EXTRA}×",
            max(ours / plain, held / plain_held) <= MOST_EXTRA,
        )

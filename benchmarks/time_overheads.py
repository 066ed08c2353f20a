"""What a call costs beside its events: starting up, a new model, and memory."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc

import stochcomp as sc
from benchmarks import workloads
from benchmarks.harness import Row, benchmark, best_of, duration

FIRST_RESULT = "import stochcomp as sc; sc.ensemble(sc.models.sir(), 160, 100, solver='gillespie')"


def process_seconds(code, **environment):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | environment)
    return time.perf_counter() - began


@benchmark
def startup():
    floor, imported, warm = (
        min(process_seconds(code) for _ in range(4))
        for code in ("import numba, xarray", "import stochcomp", FIRST_RESULT)
    )
    with tempfile.TemporaryDirectory() as folder:
        cold = process_seconds(FIRST_RESULT, NUMBA_CACHE_DIR=folder)
    yield Row(
        "`import stochcomp`", f"{duration(imported)}; `import numba, xarray` {duration(floor)}"
    )
    for what, seconds, most in (
        ("first result in a new process", warm, 3),
        ("the same with an empty cache", cold, 12),
    ):
        yield Row(
            what,
            f"{duration(seconds)}; {seconds / floor:.1f}× that import",
            f"at most {most}×",
            seconds <= most * floor,
        )


def thirty_transitions():
    """No two rates have the same shape, so each needs its own code."""
    rates = (f"k * X{k % 10} * (1 + {k + 1} * X{(k + 3) % 10} / N)" for k in range(30))
    return sc.Model(
        {f"X{k}": 100 for k in range(10)},
        {"k": 0.01},
        [f"X{k % 10} -> X{(k + 1 + k // 10) % 10} @ {rate}" for k, rate in enumerate(rates)],
    )


def seconds_to_be_ready(build):
    began = time.process_time()
    sc.ensemble(build(), [0, 0.01], 20, solver="gillespie", record=[], threads=1)
    return time.process_time() - began


def peak_bytes(call):
    tracemalloc.start()
    result = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, result


@benchmark
def new_model():
    # A live notebook has loaded the kernels, and has code for none of these models.
    warm_up = sc.Model({"X": 1}, {}, ["-> X @ 1 + 2 * X"])
    for model in (warm_up, warm_up.extend(dims={"patch": range(200)})):
        seconds_to_be_ready(lambda model=model: model)
    models = {
        "30 transitions": thirty_transitions,
        "1,000 patches": workloads.patches,
        "16 ages by 100 patches": workloads.ages_in_patches,
    }
    for name, build in models.items():
        seconds = seconds_to_be_ready(build)
        yield Row(f"a new model, {name}", duration(seconds), "under 0.7 s", seconds < 0.7)
    yield Row(
        "the same model with new values",
        duration(seconds_to_be_ready(lambda: thirty_transitions().replace(k=0.02))),
    )
    for n in (100, 1000, 10_000, 100_000):
        seconds = seconds_to_be_ready(lambda n=n: workloads.patches(n).replace(beta=0.31))
        peak = peak_bytes(
            lambda n=n: seconds_to_be_ready(lambda: workloads.patches(n).replace(beta=0.32))
        )[0]
        yield Row(f"building {n:,} patches", f"{duration(seconds)}; {peak / 1e6:.1f} MB")


@benchmark
def memory():
    options = {"solver": "gillespie", "seed": 1, "progress": False}
    peak, result = peak_bytes(lambda: sc.ensemble(workloads.extinction(), 365, 20_000, **options))
    yield Row(
        "peak memory over the result's",
        f"{peak / result.nbytes:.3f}×",
        "at most 1.1×",
        peak <= 1.1 * result.nbytes,
    )
    peak = peak_bytes(
        lambda: sc.ensemble(workloads.extinction(), 365, 10**6, record=[], **options)
    )[0]
    yield Row(
        "memory with `record=[]`", f"{peak / 1e6:.0f} bytes a run", "at most 100", peak <= 100e6
    )


@benchmark
def saving():
    runs = sc.ensemble(workloads.sir(), 200, 10_000, solver="gillespie", seed=1)
    with tempfile.TemporaryDirectory() as folder:
        seconds = best_of(lambda: runs.to_netcdf(f"{folder}/runs.nc"))[0]
    yield Row(f"`to_netcdf`, {runs.nbytes / 1e6:.0f} MB", duration(seconds))

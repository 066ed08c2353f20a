"""Particle filters and likelihoods, beside NumPy, pypomp and SciPy."""

import functools
import time
import tracemalloc

import numpy as np
from scipy import integrate

import stochcomp as sc
from benchmarks.filter_workloads import london, long_seir, negative_binomial, school
from benchmarks.harness import Row, benchmark, best_of, check, duration, speed_up


def filtered(model, data, n_particles, solver, threads=1, record=()):
    options = {"seed": 1, "record": record, "threads": threads, "progress": False}
    found = sc.particle_filter(model, data, n_particles, solver=solver, **options)
    return float(found.log_likelihood)


def timed(what, call, expected, error, repeats):
    seconds, found = best_of(call, repeats)
    check(f"the log-likelihood of {what}", found, expected, 4 * error)
    return seconds


def beside_peers(name, workload, target, repeats):
    from benchmarks.pypomp_filters import pypomp_filter

    model, data, dt, n, expected, error, numpy_filter = workload
    ours = functools.partial(filtered, model, data, n, sc.solvers.binomial(dt))
    seconds = timed(name, ours, expected, error, 3 * repeats)
    numpy = timed(
        "NumPy", lambda: numpy_filter(n, np.random.default_rng(1)), expected, error, repeats
    )
    yield speed_up(f"`{name}`", seconds, "NumPy", numpy, target)
    yield speed_up(
        f"`{name}`",
        seconds,
        "pypomp",
        timed("pypomp", pypomp_filter(name, workload), expected, 2 * error, repeats),
        2,
    )
    whole, _ = best_of(functools.partial(ours, record=None), repeats)
    yield Row(f"`{name}`, with 200 paths", f"{duration(whole)}; {whole / seconds:.2f}× without")
    two, _ = best_of(functools.partial(ours, threads=2), 3 * repeats, time.perf_counter)
    yield Row(f"`{name}` on two threads", f"{duration(two)}; {seconds / two:.2f}× one")


@benchmark
def filter():
    yield from beside_peers("filter", school(), 6, 5)


@benchmark
def filter_exact():
    model, data, _, n, _, error, numpy_filter = school()
    seconds = timed(
        "filter_exact", lambda: filtered(model, data, n, "gillespie"), -60.956322, 2 * error, 5
    )
    numpy, _ = best_of(lambda: numpy_filter(n, np.random.default_rng(1)), 5)
    yield speed_up("`filter_exact`", seconds, "NumPy's `filter`", numpy, 2)


@benchmark
def filter_long():
    yield from beside_peers("filter_long", long_seir(), 7, 3)


@benchmark
def measles():
    if workload := london():
        yield from beside_peers("measles", workload, 7, 1)
    else:
        yield Row("`measles`", "not run: STOCHCOMP_SBML_CASES names no folder with its data")


def mean_of(call, repeats):
    return best_of(lambda: [call() for _ in range(repeats)])[0] / repeats


@benchmark
def filter_small():
    model, data, dt, n, *_ = school()
    solver = sc.solvers.binomial(dt)
    small, large = (
        sc.log_likelihood(model, data, size, solver=solver, seed=1, threads=1) for size in (25, n)
    )
    work, one = mean_of(large, 3) * 25 / n, mean_of(lambda: small(beta=2.0), 500)
    many = mean_of(lambda: small(beta=np.full(1000, 2.0)), 1) / 1000
    whole = mean_of(lambda: filtered(model, data, 25, solver), 50)
    for what, seconds in [
        ("`log_likelihood`", one),
        ("in an array", many),
        ("`particle_filter`", whole),
    ]:
        yield Row(
            f"25 particles, {what}",
            f"{seconds * 1e6:.0f} µs; {seconds / work:.1f}× their share of `filter`",
        )


@benchmark
def ode_likelihood():
    model, data, *_ = school()
    days, seen = np.arange(15.0), data["in_bed"].to_numpy()

    def slope(y, _):
        infections = 2 * y[0] * y[1] / 763
        return -infections, infections - 0.5 * y[1]

    ours = sc.log_likelihood(model, data, solver="ode", threads=1)
    expected = negative_binomial(seen, integrate.odeint(slope, (762, 1), days)[1:, 1], 20).sum()
    check("the ODE's log-likelihood", ours(), expected, 1e-4)
    theirs = mean_of(lambda: integrate.odeint(slope, (762, 1), days), 200)
    yield speed_up(
        "one likelihood of the ODE",
        mean_of(lambda: ours(beta=2.0), 500),
        "`odeint` alone",
        theirs,
        2,
    )
    many = mean_of(lambda: ours(beta=np.linspace(1.5, 2.5, 1000)), 1) / 1000
    yield speed_up("each of 1,000 likelihoods of the ODE", many, "`odeint` alone", theirs)


def strata_model(dim, mixing, people):
    size = len(mixing)
    return sc.Model(
        {"S": people, "E": 0, "I": 5, "R": 0},
        {"beta": 0.4, "C": mixing},
        {
            "infection": f"S -> E @ beta * S * sum(C[{dim}, j] * I[j] / N[j] for j in {dim})",
            "onset": "E -> I @ 0.25 * E",
            "recovery": "I -> R @ 0.2 * I",
        },
        dims={dim: range(size)},
        observations={"cases": "NegativeBinomial(0.3 * flow(onset) + 0.5, 2)"},
    )


@benchmark
def filter_strata():
    """Each beside an ensemble of as many runs, which is the least that it could cost."""
    ring = 0.9 * np.eye(100) + 0.05 * (np.eye(100, k=1) + np.eye(100, k=-1))
    shapes = {
        "16 ages": ("age", 0.3 * np.eye(16) + 0.7 / 16, 2000),
        "100 patches": ("patch", ring, 300),
    }
    for name, shape in shapes.items():
        model = strata_model(*shape)
        seen = sc.simulate(model, 60, solver="gillespie", seed=2, record=["cases"])["cases"][1:]
        for solver in (sc.solvers.binomial(0.5), "tau", "gillespie"):
            n, label = 128 if isinstance(solver, str) else 1024, getattr(solver, "name", solver)
            seconds, found = best_of(
                functools.partial(filtered, model, seen.to_dataset(), n, solver), 1
            )
            assert found > -np.inf
            options = {"solver": solver, "seed": 1, "record": [], "threads": 1, "progress": False}
            bare, _ = best_of(functools.partial(sc.ensemble, model, 60, n, **options), 1)
            yield Row(
                f"a filter of {name} under `{label}`",
                f"{duration(seconds)}; {seconds / bare:.2f}× its simulations",
            )


@benchmark
def filter_memory():
    model = sc.Model(
        {"X": 10}, {}, ["-> X @ 5", "X -> @ 0.5 * X"], observations={"seen": "Poisson(X + 1)"}
    )
    solver = sc.solvers.binomial(1)
    for n_times in (500, 5000):
        data = sc.simulate(model, n_times, solver=solver, seed=2, record=["seen"])["seen"][
            1:
        ].to_dataset()
        sc.particle_filter(model, data, 100, solver=solver, n_paths=10)
        tracemalloc.start()
        sc.particle_filter(model, data, 10_000, solver=solver, n_paths=10, seed=1, progress=False)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield Row(
            f"memory of 10,000 particles with paths, over {n_times:,} times", f"{peak / 1e6:.0f} MB"
        )

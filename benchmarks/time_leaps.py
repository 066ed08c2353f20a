"""`tau` beside GillesPy2's C++ tau-leaping, and `binomial` beside NumPy."""

import functools
import os
import sys
import time
from pathlib import Path

import numpy as np

import stochcomp as sc
from benchmarks import workloads
from benchmarks.harness import Row, benchmark, best_of, check, check_mean, duration, speed_up
from benchmarks.time_dsmts import suite

LARGE_FINAL_SIZE = 9_404_800


def ours(model, solver, days, n_runs):
    options = {"solver": solver, "seed": 1, "record": ["counts"], "progress": False}
    return lambda: sc.ensemble(model, days, n_runs, threads=1, **options).counts


def cpu_with_children():
    return sum(os.times()[:4])


@functools.cache
def gillespy2_solver():
    import gillespy2

    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    model = gillespy2.Model(name="large")
    for name, count in {"S": 10**7 - 100, "E": 0, "I": 100, "R": 0}.items():
        model.add_species(gillespy2.Species(name, count, mode="discrete"))
    for name, rate, left, right in [
        ("infection", 0.3 / 10**7, {"S": 1, "I": 1}, {"E": 1, "I": 1}),
        ("onset", 0.25, {"E": 1}, {"I": 1}),
        ("recovery", 0.1, {"I": 1}, {"R": 1}),
    ]:
        model.add_parameter(gillespy2.Parameter(f"{name}_rate", rate))
        model.add_reaction(gillespy2.Reaction(name, left, right, rate=f"{name}_rate"))
    model.timespan(np.arange(366))
    return gillespy2.TauLeapingCSolver(model=model)


def gillespy2_runs(n_runs, **options):
    """CPU seconds for 1,000 runs, its C++ process included but not its build; and the results."""
    solver = gillespy2_solver()
    seconds, results = best_of(
        lambda: solver.run(number_of_trajectories=n_runs, seed=1, **options), 1, cpu_with_children
    )
    return 1000 * seconds / n_runs, np.array([run["R"][-1] for run in results])


def bias(sizes):
    error = float(sizes.std()) / sizes.size**0.5
    return f"final size off by {float(sizes.mean()) - LARGE_FINAL_SIZE:+,.0f} ± {error:,.0f}"


@benchmark
def large():
    seconds, counts = best_of(ours(workloads.large(), "tau", 365, 1000), repeats=7)
    sizes = counts.sel(state="R", time=365)
    check("final size", float(sizes.mean()), LARGE_FINAL_SIZE, 300)
    theirs, their_sizes = gillespy2_runs(100)
    yield speed_up("`large`", seconds, "GillesPy2", theirs, 200)
    yield Row("`large`, the answer", f"{bias(sizes)}; GillesPy2's {bias(their_sizes)}", "300", True)


@benchmark
def leap_bias():
    """Bias against time on `large`, for 1,000 runs. Daily reports cap a leap at one day."""
    for tolerance in (0.4, 0.2, 0.1, 0.05, 0.025):
        seconds, counts = best_of(ours(workloads.large(), sc.solvers.tau(tolerance), 365, 1000))
        yield Row(
            f"`tau`, tolerance {tolerance}", f"{duration(seconds)}; {bias(counts[:, -1, -1])}"
        )
    for tolerance in (0.1, 0.03, 0.01):
        seconds, sizes = gillespy2_runs(30, tau_tol=tolerance)
        yield Row(f"GillesPy2, tau_tol {tolerance}", f"{duration(seconds)}; {bias(sizes)}")


def numpy_steps(n_runs, dt=0.25):
    rng, out = np.random.default_rng(1), np.empty((366, 4, n_runs))
    s, e, i, r = (np.full(n_runs, count) for count in (10**6 - 100, 0, 100, 0))
    out[0] = s, e, i, r
    for day in range(1, 366):
        for _ in range(round(1 / dt)):
            infections = rng.binomial(s, -np.expm1(-0.3 * dt / 10**6 * i))
            onsets = rng.binomial(e, -np.expm1(-0.25 * dt))
            recoveries = rng.binomial(i, -np.expm1(-0.1 * dt))
            s -= infections
            e += infections - onsets
            i += onsets - recoveries
            r += recoveries
        out[day] = s, e, i, r
    return out


@benchmark
def steps():
    seconds, counts = best_of(ours(workloads.steps(), sc.solvers.binomial(0.25), 365, 10_000), 5)
    theirs, their_counts = best_of(lambda: numpy_steps(10_000), repeats=2)
    for sizes in (counts.sel(state="R", time=365), their_counts[-1, -1]):
        check_mean("final size", sizes, 942_990, known_to=3)
    yield speed_up("`steps`", seconds, "NumPy", theirs, 5)


@benchmark
def daily_noise():
    """`steps` at a step of a day, with and without gamma noise on transmission."""
    plain, solver = workloads.steps(), sc.solvers.binomial(1)
    noisy = plain.extend(params={"x": sc.gamma_noise(0.2, 1), "beta": "0.3 * x"})
    (without, theirs), (seconds, counts) = (
        best_of(ours(model, solver, 365, 4000), 7) for model in (plain, noisy)
    )
    # On the first day, those who are infected vary as the noise does, and by chance.
    first = (counts[:, 0, 0] - counts[:, 1, 0]).values
    mean = float((theirs[:, 0, 0] - theirs[:, 1, 0]).mean())
    check_mean("the variance of the first infections", (first - mean) ** 2, 30 + 0.04 * 30**2)
    measured = f"{duration(seconds)}; {seconds / without:.2f}× without"
    yield Row("`steps` with daily noise", measured, "1.5×", seconds <= 1.5 * without)


def ever_infected(counts):
    left = counts.sel(state="S").sum(counts.dims[-1])
    return float((left.isel(time=0) - left.isel(time=-1)).mean())


@benchmark
def thousandfold():
    """`age` and `patches` with 1,000 times the people, beside one exact run of each."""
    for name, model, days, n_runs, tolerance in [
        ("age", workloads.age(1000), 300, 100, 0.005),
        ("patches", workloads.patches(scale=1000), 365, 3, 0.06),
    ]:
        began = time.process_time()
        expected = ever_infected(ours(model, "gillespie", days, 1)())
        yield Row(
            f"`{name}` × 1,000, one run of `gillespie`", duration(time.process_time() - began)
        )
        for solver in ("tau", sc.solvers.binomial(0.25)):
            seconds, counts = best_of(ours(model, solver, days, n_runs), repeats=2)
            check("the number infected", ever_infected(counts) / expected, 1, tolerance)
            what = f"`{name}` × 1,000, {n_runs} runs of `{getattr(solver, 'name', solver)}`"
            yield Row(
                what, f"{duration(seconds)}; {ever_infected(counts) / expected - 1:+.2%} infected"
            )


@benchmark
def dsmts_tau():
    yield from suite("tau", 100_000, bias=0.02)

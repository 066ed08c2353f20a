"""`averted`, `summary`, `plot` and `sensitivity`, on small and large inputs with known answers."""

import functools

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import stochcomp as sc
from benchmarks.harness import Row, benchmark, best_of, check, check_mean, duration

SIZES = [(1, 28, 200), (16, 364, 1000)]  # ages, days and runs


def arrivals(n_ages, n_days, n_runs):
    """Each age's arrivals are Poisson, at 2 a day or at 1."""
    model = sc.Model({"X": 0}, {"r": 2}, {"arrival": "-> X @ r"}, dims={"age": range(n_ages)})
    plans = {"as now": {}, "half": {"r": 1}}
    runs = sc.ensemble(
        model, n_days, n_runs, solver="gillespie", seed=1, scenarios=plans, progress=False
    )
    return runs, f"2 scenarios of {n_runs:,} runs, {n_days} days, ages: {n_ages}"


@benchmark
def averted():
    for n_ages, n_days, n_runs in SIZES:
        runs, size = arrivals(n_ages, n_days, n_runs)
        seconds, found = best_of(functools.partial(sc.averted, runs, "arrival", "as now"))
        check_mean("the number averted", found.averted, n_ages * n_days)
        yield Row(f"`averted`, {size}", duration(seconds))


@benchmark
def summary():
    for n_ages, n_days, n_runs in SIZES:
        runs, size = arrivals(n_ages, n_days, n_runs)
        weekly = functools.partial(sc.summary, runs, "arrival", every="W")
        seconds, table = best_of(weekly)
        weeks = table[table.scenario == "as now"]
        check("a week's mean", weeks["mean"].mean(), 14, 4 * (14 / n_runs / len(weeks)) ** 0.5)
        check("a week's median", weeks.q50.median(), stats.poisson(14).median(), 0.5)
        yield Row(f"`summary` by week, {size}", f"{duration(seconds)}; {len(table):,} rows")
        seconds, table = best_of(lambda weekly=weekly: weekly(layout="hub").to_csv())
        yield Row("the same as a hub's CSV", f"{duration(seconds)}; {len(table) / 1e6:.2g} MB")


@benchmark
def differences():
    for n_ages, n_days, n_runs in SIZES:
        runs, size = arrivals(n_ages, n_days, n_runs)
        draw = functools.partial(sc.plot, runs, "arrival", every="W", baseline="as now")
        seconds, ax = best_of(draw)
        medians = ax.lines[0].get_ydata()
        error = 1.25 * (21 * n_ages / n_runs / len(medians)) ** 0.5  # of a mean of medians
        check("a week's difference", medians.mean(), -7 * n_ages, 4 * error + 0.5)
        plt.close("all")
        yield Row(f"`plot` of weekly differences, {size}", duration(seconds))


@benchmark
def sensitivity():
    """The rate is a sum of uniform inputs, so each share is a variance over their total."""
    for n_inputs, n in [(2, 1024), (16, 8192)]:
        tops = {f"a{k}": k for k in range(1, n_inputs + 1)}
        model = sc.Model({"X": 0}, tops, {"arrival": f"-> X @ {' + '.join(tops)}"})
        ranges = {name: (0, top) for name, top in tops.items()}
        options = {"solver": "gillespie", "seed": 1, "threads": 1, "level": 0.9999}
        seconds, found = best_of(
            functools.partial(sc.sensitivity, model, 1, ranges, "X", n, **options), 1
        )
        parts, luck = np.square([*tops.values()]) / 12, sum(tops.values()) / 2
        for name, known in [("first_order", parts), ("total_order", parts), ("chance", luck)]:
            share = known / (parts.sum() + luck)
            missed = (share < found[f"{name}_low"]) | (share > found[f"{name}_high"])
            check(f"the intervals of {name} that miss", int(missed.sum()), 0, 0)
        what = f"`sensitivity`, {n_inputs} inputs, {found.attrs['n_runs']:,} runs"
        yield Row(what, duration(seconds))

"""Questions of a result, figures, the dice and the sliders."""

import io
import itertools

import matplotlib.pyplot as plt

import stochcomp as sc
from benchmarks.harness import Row, benchmark, best_of, check, duration

SIR = sc.models.sir()


def runs_of(model, times, n_runs, **options):
    return sc.ensemble(model, times, n_runs, solver="gillespie", seed=1, progress=False, **options)


@benchmark
def questions():
    for n_runs, times in [
        (10_000, 365),
        (100_000, range(0, 1001, 100)),
        (10**6, range(0, 1001, 100)),
    ]:
        runs = runs_of(sc.models.sir(beta=0.15), times, n_runs)
        size = f"{n_runs:,} runs of {runs.sizes['time']} times"
        seconds, table = best_of(lambda runs=runs: sc.outbreaks(runs))
        check("P(size < 100)", float((table.final_size < 100).mean()), 0.6732, 2 / n_runs**0.5)
        yield Row(f"`outbreaks`, {size}", duration(seconds))
        yield Row(
            f"`extinction`, {size}", duration(best_of(lambda runs=runs: sc.extinction(runs))[0])
        )


def plot_and_save(runs, lines):
    figure = sc.plot(runs, lines=lines).figure
    figure.savefig(io.BytesIO(), format="png")
    plt.close(figure)


@benchmark
def plot():
    for n_runs, lines in itertools.product([1000, 10_000], [False, True]):
        runs = runs_of(SIR, 160, n_runs)
        seconds, _ = best_of(lambda runs=runs, lines=lines: plot_and_save(runs, lines))
        what = f"`plot` as {'lines' if lines else 'bands'}, {n_runs:,} runs, saved as PNG"
        yield Row(what, duration(seconds))


@benchmark
def dice():
    seconds, rolls = best_of(lambda: sc.poisson.dice([6, 10, 20, 100], 3, 40_000, seed=1))
    check("the mean number of reds", float(rolls.total_reds.mean()), 3, 4 * (3 / 160_000) ** 0.5)
    yield Row("four dice, 40,000 runs each", duration(seconds), "under 1 s", seconds < 1)


@benchmark
def explore():
    slider, values = sc.explore(SIR).controls["beta"], itertools.count(0.31, 0.01)
    seconds, _ = best_of(lambda: setattr(slider, "value", next(values)))
    yield Row("`explore` redraw, 200 runs", duration(seconds), "under 0.25 s", seconds < 0.25)

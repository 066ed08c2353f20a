"""A forecast beside the fit that it comes from, and its score."""

import functools
import warnings

import numpy as np
import pandas as pd
from scipy import stats

import stochcomp as sc
from benchmarks.harness import Row, benchmark, best_of, check, duration

SIZES = {"small": (1, 14, 400, 10), "large": (16, 180, 2000, 1)}  # ages, days ahead, runs, repeats


def fitted(n_ages):
    """Arrivals in each age, of which a tenth are reported."""
    model = sc.Model(
        {"X": 0},
        {"rate": 4},
        {"arrival": "-> X @ rate"},
        dims={"age": list(range(n_ages))},
        observations={"cases": "Poisson(0.1 * flow(arrival))"},
    )
    later = np.random.default_rng(1).poisson(0.4, (400, n_ages))
    table = pd.DataFrame(later, pd.RangeIndex(1, 401, name="time")).add_prefix("cases_")
    fit = functools.partial(sc.fit, model, table[:5], {"rate": stats.gamma(2)}, n_draws=1000)
    return *best_of(lambda: fit(solver="tau", seed=1, threads=1), 1), table


@benchmark
def forecasts():
    warnings.simplefilter("ignore", sc.ValidityWarning)
    for n_ages, horizon, n_runs, repeats in SIZES.values():
        fitting, fit, table = fitted(n_ages)
        go_on = functools.partial(sc.forecast, fit, horizon, n_runs, seed=1, threads=1)
        ours, ahead = best_of(go_on, repeats)
        last, expected = ahead.cases[:, -1].mean("age"), 0.1 * float(fit.posterior["rate"].mean())
        check(
            "the last day's mean", float(last.mean()), expected, 6 * float(last.std()) / n_runs**0.5
        )
        scoring, scores = best_of(functools.partial(sc.score, ahead, table), repeats)
        x, y = ahead.cases.values[:, -1, 0], table.iloc[4 + horizon, 0]
        pairs = abs(x - y).mean() - abs(x[:, None] - x).mean() / 2
        check("the last CRPS", float(scores.crps[-1, 0]), pairs, 1e-9)
        yield Row(
            f"{n_runs:,} runs for {horizon} days, {n_ages} age{'s' * (n_ages > 1)}",
            f"{duration(ours)}, {ours / fitting:.2f}× its fit; scored in {duration(scoring)}",
        )

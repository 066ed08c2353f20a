"""Densities beside SciPy's, the reading of data, and reports drawn in an ensemble."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import stochcomp as sc
from benchmarks.harness import Row, benchmark, best_of, check, check_mean, duration
from stochcomp.inference.data.reader import read_data
from stochcomp.model.observations.laws import LAWS
from stochcomp.sampling.densities import add_log_densities

SCHOOL = sc.Model(
    states={"S": 762, "I": 1, "R": 0},
    transitions={"infection": "S -> I @ 2 * S * I / N", "recovery": "I -> R @ 0.5 * I"},
    observations={"in_bed": "NegativeBinomial(mean=I, size=20)"},
)
PEERS = {
    ("Poisson",): stats.poisson.logpmf,
    ("NegativeBinomial", 10): lambda k, m: stats.nbinom.logpmf(k, 10, 10 / (10 + m)),
    ("Binomial", 0.5): lambda k, n: stats.binom.logpmf(k, n, 0.5),
    ("RoundedNormal", 6): lambda k, m: np.log(
        np.subtract(*stats.norm.cdf([k + 0.5, k - 0.5], m, 6))
    ),
}


def density_row(law, others, peer, n=64 * 1000):
    """A new datum for every 64 particles, as in a filter."""
    columns = np.zeros((5, n))
    columns[0], columns[1], columns[2] = LAWS.index(law), 20 + np.arange(n) // 64 % 2, 25
    columns[2] += np.arange(n) % 17
    columns[3 : 3 + len(others)] = np.reshape(others, (-1, 1))

    def weigh():
        add_log_densities(columns, total := np.zeros(n))
        return total

    (ours, found), (theirs, known) = best_of(weigh, 9), best_of(lambda: peer(*columns[1:3]))
    check(law, abs(found - known).max(), 0, 1e-9)
    measured = f"{ours / n * 1e9:.1f} ns; SciPy {theirs / n * 1e9:.0f} ns"
    return Row(f"the density of a `{law}`, for one particle", measured)


@benchmark
def observations():
    for (law, *others), peer in PEERS.items():
        yield density_row(law, others, peer)
    table = pd.read_csv(Path(__file__).parents[1] / "data" / "boarding_school_1978.csv")
    seconds, data = best_of(lambda: read_data(SCHOOL, table), 200)
    check("boys in bed", data.values.sum(), table.in_bed.sum(), 0)
    yield Row("reading 14 rows of data", duration(seconds), "1 ms", seconds < 1e-3)

    def runs(*record):
        return lambda: sc.ensemble(
            SCHOOL, 14, 20_000, solver="tau", seed=1, record=record, threads=1
        )

    (plain, _), (seconds, result) = best_of(runs("counts")), best_of(runs("counts", "in_bed"))
    errors = (result.in_bed - result.counts.sel(state="I"))[:, 1:]
    check_mean("the error of a report", errors, 0)
    yield Row(
        "drawing one report in an ensemble", f"{(seconds - plain) / errors.size * 1e9:.0f} ns"
    )

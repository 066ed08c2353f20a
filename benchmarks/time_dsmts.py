"""The Discrete Stochastic Model Test Suite (Evans, Gillespie and Wilkinson 2008), on any solver.

Its cases are read from `dsmts/` in the folder that STOCHCOMP_SBML_CASES names.
"""

import os
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import stochcomp as sc
from benchmarks.harness import Row, benchmark, duration
from benchmarks.kernels import ByRejection

FOLDER = os.environ.get("STOCHCOMP_SBML_CASES")
CASES = sorted(Path(FOLDER).glob("dsmts/[0-9]*")) if FOLDER else []
N_POINTS = 39 * 50 * 2 * 2  # at most: cases, times, outputs, statistics


class Score(NamedTuple):
    """A case at each time and output that has a spread."""

    z: np.ndarray  # the error of the mean, in standard errors
    y: np.ndarray  # that of the variance, in the standard errors of a normal sample
    y_spread: np.ndarray  # the true standard error of y, from the sample's fourth moment
    mean_ratio: np.ndarray
    sd_ratio: np.ndarray
    mean_error: np.ndarray  # the standard errors of those two ratios
    sd_error: np.ndarray
    certain_values_agree: bool

    def passes(self, false_alarm_rate: float, bias: float = 0.0) -> bool:
        """Whether both ratios are within `bias` of 1, give or take chance over the whole suite.

        The suite allows an exact solver no bias, and an approximate one 0.02.
        """
        limit = stats.norm.isf(false_alarm_rate / N_POINTS / 2)
        return bool(
            self.certain_values_agree
            and (abs(self.mean_ratio - 1) <= bias + limit * self.mean_error).all()
            and (abs(self.sd_ratio - 1) <= bias + limit * self.sd_error).all()
        )


def score(case: Path, solver, n_runs: int, seed: int = 1) -> Score:
    """Run one case. Each has its own seed, or those that differ only in notation would be one."""
    model = sc.read_sbml(case / f"{case.name}-sbml-l3v2.xml")
    truth = pd.read_csv(case / f"{case.name}-results.csv", index_col="time")
    names = [column.removesuffix("-mean") for column in truth if column.endswith("-mean")]
    record = ["counts", *(name for name in names if name not in model.states)]
    options = {"solver": solver, "seed": 100 * seed + int(case.name), "progress": False}
    result = sc.ensemble(model, truth.index, n_runs, record=record, **options)
    sample = np.hstack([result[n] if n in record else result.counts.sel(state=n) for n in names])
    mu, sigma = (np.hstack([truth[f"{n}-{part}"] for n in names]) for part in ("mean", "sd"))
    agree = bool((sample[:, sigma == 0] == mu[sigma == 0]).all())
    sample, mu, sigma = sample[:, sigma > 0], mu[sigma > 0], sigma[sigma > 0]
    mean, ratio = sample.mean(0), sample.std(0, ddof=1) / sigma
    y_spread = np.sqrt((stats.kurtosis(sample) + 2) / 2)
    return Score(
        z=np.sqrt(n_runs) * (mean - mu) / sigma,
        y=np.sqrt(n_runs / 2) * (ratio**2 - 1),
        y_spread=y_spread,
        mean_ratio=mean / mu,
        sd_ratio=ratio,
        mean_error=sigma / mu / np.sqrt(n_runs),
        sd_error=y_spread / np.sqrt(2 * n_runs),
        certain_values_agree=agree,
    )


def suite(solver, n_runs: int, bias: float = 0.0):
    """The rows of the report for one solver."""
    title = f"DSMTS, `{getattr(solver, 'name', solver)}`, {n_runs:,} runs a case"
    if not CASES:
        yield Row(title, "not run: set STOCHCOMP_SBML_CASES to the folder that holds dsmts/")
        return
    began = time.process_time()
    scores = {case.name: score(case, solver, n_runs) for case in CASES}
    failed = [name for name, each in scores.items() if not each.passes(1e-2, bias)]
    passed = f"{len(CASES) - len(failed)} of {len(CASES)} cases pass"
    measured = [passed, *failed, duration(time.process_time() - began)]
    yield Row(title, "; ".join(measured), "all", not failed)
    ranges = (
        {"mean_ratio": (1, bias), "sd_ratio": (1, bias)} if bias else {"z": (0, 3), "y": (0, 5)}
    )
    missed = set()
    for part, (centre, limit) in ranges.items():
        errors = {name: abs(getattr(each, part) - centre) for name, each in scores.items()}
        misses = {name: n for name, each in errors.items() if (n := int((each >= limit).sum()))}
        missed |= set(misses)
        where = ", ".join(f"{n} in case {int(name)}" for name, n in misses.items()) or "none"
        every = np.concatenate(list(errors.values()))
        yield Row(
            f"points with {part} outside {centre} ± {limit}",
            f"{where}, of {every.size:,}; the furthest is {every.max():.3g} off",
        )
    yield Row("with every point in the suite's own range", f"{len(CASES) - len(missed)} cases")


@benchmark
def dsmts():
    yield from suite("gillespie", 100_000)


@benchmark
def dsmts_by_rejection():
    yield from suite(ByRejection(), 100_000)

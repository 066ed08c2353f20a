"""Statistical checks whose tolerances come from the sampling error and one false-alarm rate."""

import configparser
from pathlib import Path

import numpy as np
from scipy import stats

SETTINGS = configparser.ConfigParser()
SETTINGS.read(Path(__file__).parents[1] / "settings.ini")
ALARM = SETTINGS.getfloat("statistics", "false_alarm_rate")
Z = stats.norm.isf(ALARM / 2)


def standard_error(sample):
    """Of the mean, but at most twice what it is without the wildest few values.

    Up to Z**2 equal outliers would otherwise widen the tolerance by more than they move the mean.
    """
    n_wild = min(int(Z**2) + 1, sample.size // 10)
    tame = sample[np.argsort(abs(sample - np.median(sample)))[: sample.size - n_wild]]
    return min(sample.std(ddof=1), 2 * tame.std(ddof=1)) / np.sqrt(sample.size)


def assert_mean(sample, expected):
    sample = np.asarray(sample, float).ravel()
    error = standard_error(sample)
    assert abs(sample.mean() - expected) <= Z * error, f"{sample.mean()} ± {error}, not {expected}"


def assert_chance(happened, expected):
    happened = np.asarray(happened, bool).ravel()
    test = stats.binomtest(int(happened.sum()), happened.size, expected)
    assert test.pvalue > ALARM, f"{happened.mean()} of {happened.size}, not {expected}"


def assert_law(sample, chances):
    """Chi-squared test of whole numbers against `chances[k]`, pooling the rare ones."""
    sample, chances = np.asarray(sample).astype(int).ravel(), np.asarray(chances, float)
    seen = np.bincount(sample, minlength=chances.size)[: chances.size]
    common = chances * sample.size >= 10
    seen, expected = seen[common], chances[common] * sample.size
    rest, expected_rest = sample.size - seen.sum(), max(sample.size - expected.sum(), 0)
    assert stats.poisson.sf(rest - 1, expected_rest + 1e-9) > ALARM, f"{rest} rare values"
    distance = ((seen - expected) ** 2 / expected).sum()
    freedom = max(common.sum() - (expected_rest < 10), 1)
    assert stats.chi2.sf(distance, freedom) > ALARM, f"chi-squared {distance} on {freedom}"


def assert_same_law(first, second):
    test = stats.ks_2samp(np.ravel(first), np.ravel(second), method="asymp")
    assert test.pvalue > ALARM, f"means {np.mean(first)} and {np.mean(second)}, p {test.pvalue}"

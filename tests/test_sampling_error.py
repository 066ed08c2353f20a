"""The statistical checks can fail."""

import numpy as np
import pytest
from sampling_error import assert_chance, assert_law, assert_mean, assert_same_law
from scipy import stats

RNG = np.random.default_rng(1)
WAITS, COUNTS = RNG.exponential(size=10_000), RNG.poisson(3, 10_000)


@pytest.mark.parametrize("n_outliers", [1, 2, 15])
@pytest.mark.parametrize("expected", [0.25, 5.0])
def test_outliers_do_not_widen_their_own_tolerance(n_outliers, expected):
    with pytest.raises(AssertionError):
        assert_mean([5.0] * (10_000 - n_outliers) + [1e9] * n_outliers, expected)


@pytest.mark.parametrize(
    ("check", "sample", "right", "wrong"),
    [
        (assert_mean, WAITS, 1, 1.07),
        (assert_mean, np.r_[WAITS, np.nan], None, 1),
        (assert_chance, WAITS > 1, np.exp(-1), 0.4),
        (assert_law, COUNTS, stats.poisson.pmf(range(30), 3), stats.poisson.pmf(range(30), 3.2)),
        (assert_same_law, WAITS[:5000], WAITS[5000:], 1.2 * WAITS[5000:]),
    ],
)
def test_each_check_tells_right_from_wrong(check, sample, right, wrong):
    if right is not None:
        check(sample, right)
    with pytest.raises(AssertionError):
        check(sample, wrong)

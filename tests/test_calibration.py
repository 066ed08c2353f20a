"""A small simulation-based calibration. The benchmark `calibration` is the full one."""

import numpy as np
import pytest
from sampling_error import ALARM
from scipy import stats

from benchmarks.calibration import p_values, place, trials


@pytest.mark.parametrize(("solver", "n"), [("ode", 30), ("binomial", 15)])
def test_the_truth_is_placed_uniformly_among_draws_and_forecasts(solver, n):
    found = trials(solver, n)
    for name in found[0].places:
        assert min(p_values([each.places[name] for each in found])) > ALARM, name
    assert (
        np.median([each.narrowing["first × rho"] for each in found]) < 0.5
    )  # the prior would pass


def test_ties_leave_places_uniform_and_a_narrow_sample_does_not():
    rng = np.random.default_rng(1)
    tied = [place(rng.poisson(0.5), rng.poisson(0.5, 99), rng) for _ in range(2000)]
    narrow = [place(rng.normal(), 0.7 * rng.normal(size=99), rng) for _ in range(400)]
    assert stats.kstest(tied, "uniform").pvalue > ALARM > p_values(narrow)[1]

"""A step that is given as a duration is not the plain number of its days."""

import pandas as pd
import pytest

import stochcomp as sc

DAY, ONE = sc.solvers.binomial(dt=pd.Timedelta("1D")), sc.solvers.binomial(dt=1)


def test_a_day_is_not_the_number_one():
    assert len({DAY, ONE, sc.solvers.binomial(dt=pd.Timedelta("24h"))}) == 2
    assert repr(pd.Timedelta("2h")) in repr(sc.solvers.binomial(dt=pd.Timedelta("2h")))


@pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
def test_both_are_compared():
    hourly = sc.models.sir(beta=0.02, gamma=0.01).extend(time_unit="hour")
    labels = sc.compare(hourly, 48, [DAY, ONE], n_runs=5, seed=1).solver.values
    assert len(labels) == 3 and "1 days" in labels[1]

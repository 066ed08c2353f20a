"""A parameter that is another date in each stratum."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import stochcomp as sc

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
DAYS = pd.to_datetime(["2024-03-20", "2024-04-05"])


def doses(launch, origin="2024-03-01"):
    return sc.Model(
        {"V": 0}, {"L": launch}, ["-> V @ 24 * (t > L)"], dims={"region": ["a", "b"]}, origin=origin
    )


def given_by(model, times=("2024-03-01", "2024-04-10")):
    return sc.simulate(model, times, solver="ode").counts[-1].values.ravel()


@pytest.mark.parametrize(
    "launch",
    [
        {"b": "2024-04-05", "a": "20 March 2024"},
        ["2024-03-20", "2024-04-05"],
        DAYS,
        DAYS.to_numpy(),
        pd.Series(DAYS[::-1], ["b", "a"]),
        pd.DataFrame({"region": ["b", "a"], "launch": ["2024-04-05", "2024-03-20"]}),
        xr.DataArray(DAYS.to_numpy(), dims="region"),
    ],
    ids=lambda launch: type(launch).__name__,
)
def test_each_stratum_begins_on_its_date(launch):
    model = doses(launch)
    assert model == doses(list(DAYS)) == sc.Model.from_json(model.to_json())
    np.testing.assert_allclose(given_by(model), [21 * 24, 5 * 24])


def test_they_follow_the_origin_new_values_and_the_clock():
    model = doses(DAYS)
    np.testing.assert_allclose(given_by(model.extend(origin="2024-03-20")), [21 * 24, 5 * 24])
    np.testing.assert_allclose(given_by(model.replace(L=DAYS[::-1])), [5 * 24, 21 * 24])
    hours = pd.date_range("2024-03-01", "2024-04-10", freq="h", tz="Europe/London")
    np.testing.assert_allclose(given_by(model, hours), [21 * 24 - 1, 5 * 24])


@pytest.mark.parametrize(
    "launch, origin, message",
    [
        (DAYS, None, "origin="),
        ({"a": "2024-03-20", "b": 1}, "2024-03-01", "no numbers"),
        ({"a": "2024-03-20"}, "2024-03-01", "missing: 'b'"),
        (pd.to_datetime(["2024-03-20", None]), "2024-03-01", "parameter 'L'"),
    ],
)
def test_slips_are_named(launch, origin, message):
    with pytest.raises(sc.ModelError, match=message):
        doses(launch, origin)

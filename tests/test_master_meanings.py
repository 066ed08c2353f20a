"""`sc.master` on tallies, the dead, quarantine, importation, dates and pulses."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stochcomp as sc
from stochcomp.theory.master.equation import (
    distribution,
    final_size,
    mean_extinction_time,
    quasi_stationary,
)

pytestmark = pytest.mark.filterwarnings("error::stochcomp.ValidityWarning")
SIR = sc.models.sir(S=24)


def known_sizes(n, quarantined=0.0, dying=0.0):
    """The law of the final size from one case, by conditioning on the first event."""

    @functools.cache
    def law(s, i, dead):
        if not i:
            return np.eye(n + 1)[n - s]
        infection = 0.3 * s / (n - dead)
        after = (1 - dying) * law(s, i - 1, dead) + (dying and dying * law(s, i - 1, dead + 1))
        if not s:
            return after
        spread = (1 - quarantined) * law(s - 1, i + 1, dead) + quarantined * law(s - 1, i, dead)
        return (infection * spread + 0.1 * after) / (infection + 0.1)

    return law(n - 1, 1, 0)


def with_tally(model):
    infection = {"infection": "S -> I + C @ beta * S * I / N"}
    return model.extend(states={"C": 0}, transitions=infection)


def test_a_tally_is_no_person():
    np.testing.assert_allclose(final_size(with_tally(SIR)), known_sizes(25), atol=1e-13)
    law = distribution(with_tally(SIR), [0, 600])
    np.testing.assert_allclose(law.marginal.sel(state="C")[-1, :25], known_sizes(25)[1:], atol=1e-9)
    assert distribution(with_tally(SIR), [0, 50], max_count=25).lost[-1] == 0


def test_a_tally_without_bound_does_not_hide_the_mean_time():
    i = np.arange(1, 26)
    known = (np.cumprod(np.r_[1, (3 * (25 - i) / 25)[:-1]]) / (0.1 * i)).sum()
    assert mean_extinction_time(with_tally(sc.models.sis(S=24))) == pytest.approx(known)


def test_the_quarantined_are_cases():
    transitions = {
        "infection": "S -> I @ 0.6 * beta * S * I / N",
        "caught": "S -> Q @ 0.4 * beta * S * I / N",
        "release": "Q -> R @ 0.2 * Q",
    }
    found = final_size(SIR.extend(states={"Q": 0}, transitions=transitions))
    np.testing.assert_allclose(found, known_sizes(25, quarantined=0.4), atol=1e-13)


def test_the_dead():
    transitions = {"recovery": "I -> R @ 0.07 * I", "death": "I -> D @ 0.03 * I"}
    for people, known in {"S + I + R": known_sizes(25, dying=0.3), "25": known_sizes(25)}.items():
        model = SIR.extend(states={"D": 0}, params={"N": people}, transitions=transitions)
        np.testing.assert_allclose(final_size(model), known, atol=1e-13)


def test_feedback_from_the_recovered_does_not_prolong_the_outbreak():
    model = SIR.extend(transitions={"infection": "S -> I @ beta * S * I / N * (1 - 0.5 * R / N)"})
    assert final_size(model).sum() == pytest.approx(1)
    assert mean_extinction_time(model) < 100


def test_importation():
    model = SIR.extend(transitions={"import": "S -> I @ 0.01 * S"})
    with pytest.raises(sc.ModelError, match="importation"):
        final_size(model)
    left = distribution(model.replace(beta=0), [0, 30]).marginal.sel(state="S")[-1]
    np.testing.assert_allclose(left, stats.binom.pmf(left["count"], 24, np.exp(-0.3)), atol=1e-12)


def test_dates_count_from_the_origin():
    model = sc.Model({"A": 1}, {}, ["A -> @ 0.02 * A * (1 + cos(t / 50))"])
    days = pd.to_datetime(["2024-07-01", "2024-07-31"])
    with pytest.raises(sc.ModelError, match="origin="):
        distribution(model, days)
    known = np.exp(-0.6 - np.sin(212 / 50) + np.sin(182 / 50))
    for times in (days, [182, 212], days.tz_localize("Pacific/Auckland")):
        law = distribution(model.extend(origin="2024-01-01"), times)
        assert law.marginal.values[-1, 0, 1] == pytest.approx(known)


def test_a_dated_schedule_needs_no_origin():
    model = sc.Model(
        {"A": 1}, {"k": sc.steps({"2024-01-01": 0, "2024-07-21": 0.1})}, ["A -> @ k * A"]
    )
    law = distribution(model, ["2024-07-01", "2024-07-31"])
    assert law.marginal.values[-1, 0, 1] == pytest.approx(np.exp(-1))


@pytest.mark.parametrize(
    ("rate", "area"),
    [
        ("1000 * (77.3 < t < 77.301)", 1),
        ("500 * exp(-((t - 41.237) / 0.001) ** 2)", 0.5 * np.pi**0.5),
    ],
)
def test_a_narrow_pulse(rate, area):
    law = distribution(sc.Model({"A": 1}, {}, [f"A -> @ A * {rate}"]), [0, 200])
    assert law.marginal.values[-1, 0, 1] == pytest.approx(np.exp(-area), rel=1e-5)


def test_notes_are_kept_with_the_law():
    careless = sc.models.sis(S=39).extend(transitions={"infection": "S -> I @ beta * S * I"})
    with pytest.warns(sc.ValidityWarning, match="/ N") as caught:
        assert "/ N" in quasi_stationary(careless).attrs["notes"]
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(sc.ValidityWarning, match="max_count"):
        assert "lost" in final_size(sc.models.birth_death(), max_count=20).attrs["notes"]

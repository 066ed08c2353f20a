"""Theory's dates, pulses, stays and cases, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from test_theory import kendall

import stochcomp as sc
from stochcomp.theory import outbreak_size, p_extinct, p_extinct_now, r0

Do, approx = sc.Intervention, pytest.approx


def test_t_counts_from_the_origin():
    model = sc.models.sir(beta="0.2 * (1 + 0.8 * cos(2 * pi * t / 365))").extend(
        origin="2023-01-01"
    )

    def birth(t):
        return 0.2 * (1 + 0.8 * np.cos(2 * np.pi * t / 365))

    dates, days = ["2023-01-01", "2023-07-01", "2022-12-01"], [0, 181, -31]
    known = [kendall(birth, 0.1, day, 1000) for day in days]
    assert [r0(model, at=date) for date in dates] == approx(10 * birth(np.array(days)))
    assert p_extinct(model, start=dates[1]) == approx(known[1])
    together = p_extinct(model, start=dates)
    np.testing.assert_allclose(together, known, rtol=1e-6)
    assert (together.start == pd.to_datetime(dates)).all()
    assert p_extinct(model, by="2023-01-21") == approx(kendall(birth, 0.1, 0, 20))
    with pytest.raises(sc.ModelError, match="both as dates"):
        p_extinct(model, by=20, start=dates[1])


@pytest.mark.parametrize(
    "change",
    [
        {"params": {"beta": "0.2 + 0.1 * cos(t)"}},
        {"params": {"beta": sc.steps({0: 0.3, 20: 0.2})}},
        {"interventions": {"closure": Do(at=20, set={"beta": 0.2})}},
    ],
)
def test_a_date_needs_an_origin_where_it_matters(change):
    model = sc.models.sir()
    assert p_extinct(model, start="2024-07-01") == approx(1 / 3)
    for ask in (
        r0,
        p_extinct_now,
        lambda m, d: p_extinct(m, None, d),
        lambda m, d: outbreak_size(m, 3, d),
    ):
        with pytest.raises(sc.ModelError, match="origin="):
            ask(model.extend(**change), "2024-07-01")


@pytest.mark.parametrize(
    ("pulse", "area"),
    [
        ("1e4 * (40.003 < t < 40.0031)", 1),
        ("5e5 * (abs(t - 40.003) < 1e-6)", 1),
        ("1e4 * exp(-((t - 40.003) / 1e-4) ** 2)", np.sqrt(np.pi)),
        ("1e4 * max(0, 1 - abs(t - 40.003) / 1e-4)", 1),
        ("1e3 * (0.503 < t % 7 < 0.5031)", 1.5),
        ("(2 + cos(t)) * 1e4 * (40.003 < t < 40.0031)", 2 + np.cos(40.00305)),
    ],
)
def test_a_pulse_narrower_than_the_sampling(pulse, area):
    model = sc.Model({"I": 1}, {}, {"end": f"I -> @ I * {pulse}"}, infected=["I"])
    assert p_extinct(model, by=100) == approx(1 - np.exp(-area), rel=1e-4)
    if "%" not in pulse:
        assert p_extinct(model) == approx(1 - np.exp(-area), rel=1e-4)
    assert sc.master.distribution(model, [0, 100]).marginal[-1, 0, 1] == approx(
        np.exp(-area), rel=1e-4
    )


def test_a_lone_pulse_among_seasons():
    model = sc.models.sir(beta="0.3 + 0.1 * cos(t)", gamma="0.1 + 1e4 * (9.003 < t < 9.0031)")
    assert p_extinct(model) == approx(p_extinct(model, by=300), rel=1e-6)


@pytest.mark.parametrize(
    ("first", "second", "by"), [(2, 5, 3.2), (5, 2, 3.2), (2, 5, 2), (3, 3.7, 3.5)]
)
def test_the_share_of_a_fixed_stay_that_is_served_is_kept(first, second, by):
    """Someone who moves at time s leaves at s + second * (1 - s / first)."""
    model = sc.Model(
        {"I": [1, 0], "R": 0},
        {"m": [first, second]},
        ["I -> R after Fixed(m)", "I -> I[age + 1] @ 0.3 * I"],
        dims={"age": ["young", "old"]},
        infected=["I"],
    )
    stayed = np.exp(-0.3 * first * (second - by) / (second - first))
    assert p_extinct(model, by=by) == approx(stayed if first < second else 1 - stayed, abs=2e-3)


def test_those_who_never_transmit_are_cases():
    model = sc.models.sir(beta=0.05).extend(
        states={"Q": 0}, transitions={"quarantine": "S -> Q @ 0.15 * S * I / N"}
    )
    found = outbreak_size(model, 1500)
    assert found[1:3].values == approx([1 / 3, 1 / 3 * (1 / 2 + 1 / 6 / 3)])
    assert (found * found["size"]).sum() == approx(1 + 2 / (1 - 0.5))
    assert r0(model) == approx(0.5)


def test_the_served_share_is_kept_when_a_fixed_stay_changes():
    """A case of day s ends at e(s), and its line has q(s) = exp(-b * integral to e(s) of 1 - q)."""
    stay = {"recovery": "I -> R after Fixed(m)"}
    model = sc.models.sir(beta=0.2).extend(params={"m": sc.steps({0: 5, 1: 2})}, transitions=stay)
    s, known = np.linspace(0, 6, 60_001), []
    ends = np.where(s < 1, 1 + 2 * (1 - (1 - s) / 5), s + 2)
    for by in (2.5, 2.8, 3.5):
        q = np.zeros(len(s))
        for _ in range(30):
            lost = np.cumsum(1 - q) * s[1]
            q = (ends <= by) * np.exp(-0.2 * (np.interp(ends, s, lost) - lost))
        known.append(q[0])
    np.testing.assert_allclose(p_extinct(model, by=[2.5, 2.8, 3.5]), known, atol=1e-3)
    with pytest.raises(sc.ModelError, match="only by steps"):
        p_extinct(model.replace(m="5 - t / 100"), by=3)


def test_times_that_only_rounding_parts_are_one_instant():
    model = sc.models.sir().extend(
        interventions={"jabs": Do(at=0.1 + 0.2, move="S -> R", share=0.5)}
    )
    assert r0(model, at=0.3) == approx(1.5)
    flight = sc.models.sir().extend(interventions={"flight": Do(at=0.3, move="-> I", count=1)})
    assert p_extinct(flight, start=0.1 + 0.2) == approx(1 / 9)


def test_a_name_is_its_expression_in_the_tangent():
    names = {"sick": "I", "least": 1, "others": "sick - 1"}
    transitions = {
        "infection": "S -> I @ beta * S * I / N * (sick >= least)",
        "fight": "2 I -> I @ 0.01 * sick * others",
    }
    assert p_extinct(sc.models.sir().extend(params=names, transitions=transitions)) == approx(1 / 3)


def test_frozen_rates_count_the_cases_of_that_instant():
    model = sc.models.sirs(I=0).extend(interventions={"seed": Do(at=[0, 9], move="-> I", count=1)})
    assert (p_extinct_now(model), p_extinct_now(model, 5)) == approx((1 / 3, 1))
    assert p_extinct_now(model.replace(R=999), 9) == approx(1 / (3 - 1.5 * np.exp(-0.09)))
    with pytest.raises(sc.ModelError, match="sets an infected count"):
        p_extinct_now(model.extend(interventions={"seed": Do(at=0, set={"I": 1})}))

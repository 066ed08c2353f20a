"""The master equation with own dimensions, initial expressions, totals, and events so far."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stochcomp as sc


def marginal(model, time, state):
    return sc.master.distribution(model, [0, time]).marginal.sel(state=state).values[-1]


def test_two_strains_share_their_susceptibles():
    model = sc.Model(
        {"S": 6, "I": 0},
        {"force": {"a": 0.2, "b": 0.6}},
        {"infection": "S -> I @ force * S"},
        dims={"strain": ["a", "b"]},
        state_dims={"S": []},
    )
    law = sc.master.distribution(model, [0, 1]).isel(time=-1)
    ill = law.counts.sel(state="I")
    assert law.S.dims == ("configuration",) and law.counts.sel(state="S").isnull().all()
    left, shares = np.exp(-0.8), np.array([0.25, 0.75])
    known = stats.multinomial.pmf(np.c_[law.S, ill], 6, [left, *(1 - left) * shares])
    assert np.allclose(law.probability, known) and np.isclose(known.sum(), 1)
    assert np.allclose(law.marginal.sel(state="S"), stats.binom.pmf(range(7), 6, left))


def test_a_stay_shares_people_among_strata_that_it_lacks():
    model = sc.Model(
        {"E": 3, "I": 0},
        {"p": {"mild": 0.7, "severe": 0.3}},
        {"onset": "E -> I after Gamma(mean=2, shape=2) with p"},
        dims={"kind": ["mild", "severe"]},
        state_dims={"E": []},
    )
    law = sc.master.distribution(model, [0, 2]).isel(time=-1)
    found = np.bincount(law.counts.sel(state="I", kind="severe").astype(int), law.probability)
    assert np.allclose(found, stats.binom.pmf(range(4), 3, 0.3 * stats.gamma.cdf(2, 2)))


def test_a_total_feeds_one_count():
    model = sc.Model(
        {"I": {"a": 1, "b": 2}, "W": 0},
        transitions={"shedding": "-> W @ 0.5 * total(I)"},
        dims={"patch": ["a", "b"]},
        state_dims={"W": []},
    )
    assert np.allclose(marginal(model, 2, "W")[:12], stats.poisson.pmf(range(12), 3))


def test_initial_counts_follow_parameters_and_the_first_time():
    model = sc.Model({"X": "round(n + t)"}, {"n": 2.2}, {"death": "X -> @ X"})
    law = sc.master.distribution(model.replace(n=3.2), [2, 3]).marginal[-1, 0]
    assert np.allclose(law, stats.binom.pmf(range(6), 5, np.exp(-1)))
    with pytest.raises(sc.ModelError, match="not whole: 2.2 in X"):
        sc.master.distribution(sc.Model({"X": "n"}, {"n": 2.2}, {"death": "X -> @ X"}), 1)


def test_a_final_size_with_shared_susceptibles():
    model = sc.Model(
        {"S": "n - 2", "I": 1, "R": 0},
        {"n": 3},
        {"infection": "S -> I @ S * I", "recovery": "I -> R @ I"},
        dims={"strain": ["a", "b"]},
        state_dims={"S": []},
    )
    assert np.allclose(sc.master.final_size(model), [0, 0, 1 / 4, 3 / 4])


def test_a_rate_reads_the_events_so_far():
    rules = {"arrival": "-> X @ 2 * (cumulative(arrival) < 3)", "death": "X -> Y @ X"}
    law = sc.master.distribution(sc.Model({"X": 0, "Y": 0}, transitions=rules), [0, 1])
    found = np.bincount(law.counts.sum("state"), law.probability[-1])
    assert np.allclose(found, [*stats.poisson.pmf(range(3), 2), stats.poisson.sf(2, 2)])


def test_events_that_change_nothing_are_counted_and_configurations_are_distinct():
    rules = {"test": "X -> X @ 2 * (cumulative(test) < 1)", "exit": "X -> @ cumulative(test) * X"}
    law = sc.master.distribution(sc.Model({"X": 1}, transitions=rules), [0, 1])
    assert law.sizes["configuration"] == 2
    assert np.isclose(law.marginal[-1, 0, 1], 2 * np.exp(-1) - np.exp(-2))


def test_what_only_an_observation_reads_is_not_listed():
    seen = {"cases": "Poisson(cumulative(infection))"}
    law = sc.master.quasi_stationary(sc.models.sis(S=9, I=1).extend(observations=seen))
    assert np.isclose(
        law.decay_rate, sc.master.quasi_stationary(sc.models.sis(S=9, I=1)).decay_rate
    )


@pytest.mark.parametrize(
    "times",
    [pd.to_datetime(["2024-01-01", "2024-01-15"]), pd.to_timedelta([0, 14], "D"), [0, 2]],
)
def test_rates_are_in_the_unit_of_time(times):
    model = sc.Model({"X": 1}, transitions={"death": "X -> @ 0.5 * X"}, time_unit="week")
    assert np.isclose(sc.master.distribution(model, times).marginal[-1, 0, 1], np.exp(-1))


def decay(r=1.0, **action):
    actions = {"act": sc.Intervention(**action)} if action else {}
    return sc.Model({"X": 1, "Y": 0}, {"r": r}, {"d": "X -> Y @ r * X"}, interventions=actions)


def test_a_delay_after_a_time_is_followed():
    assert np.isclose(marginal(decay(at=1, delay=0.5, set={"r": 0}), 3, "X")[1], np.exp(-1.5))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (decay(sc.gamma_noise(0.1, 1)), "noise, in 'r'"),
        (decay(at=1, move="X -> Y", rate=1), "campaign, 'act'"),
        (decay(when="Y > 0", delay=1, set={"r": 0}), "delay after a condition, in 'act'"),
    ],
)
def test_what_is_no_chain_is_refused_by_name(model, words):
    with pytest.raises(sc.ModelError, match=words):
        sc.master.distribution(model, 2)

"""The line list and networks: every case is listed, and a name or a tally changes nothing."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sampling_error import assert_chance, assert_mean

import stochcomp as sc

RING = np.roll(np.eye(200), 1, 0) + np.roll(np.eye(200), 7, 0)
PLACES = {"well mixed": {}, "network": {"network": RING + RING.T}}
ON_EACH = pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)


def sir(infection="S -> I @ 0.6 * S * I / N", *more, states=None, params=None, **others):
    transitions = [infection, "I -> R after LogNormal(mean=5, sd=2)", *more]
    return sc.Model(
        {"S": 195, "I": 5, "R": 0} | (states or {}), params or {}, transitions, **others
    )


@ON_EACH
def test_infections_that_go_straight_to_quarantine_are_cases(place):
    model = sir(
        "S -> I @ 0.7 * beta * S * I / N",
        "S -> Q @ 0.3 * beta * S * I / N",
        "Q -> R after Fixed(14)",
        states={"Q": 0},
        params={"beta": 2},
        **place,
    )
    cases, run = sc.line_list(model, 300, seed=1), sc.simulate(model, 300, solver="abm", seed=1)
    assert (
        cases.sizes["case"] == 200 - run.counts.sel(state="S")[-1] == sc.outbreaks(run).final_size
    )
    apart = cases.sel(case=cases.state == "Q")
    assert_chance(cases.state[5:] == "Q", 0.3)
    assert (apart.offspring == 0).all() and (apart.end == apart.start).all()
    np.testing.assert_allclose(apart.times.isel(transition=-1) - apart.start, 14)
    infectors = cases.isel(case=apart.infector.values.astype(int))
    assert (infectors.start.values < apart.start).all() and (
        apart.start < infectors.end.values
    ).all()
    assert cases.offspring.sum() == cases.sizes["case"] - 5


@ON_EACH
@pytest.mark.parametrize("right", ["I + C", "C + I"])
def test_a_tally_is_not_a_person(place, right):
    plain = sir(**place)
    counted = sir(f"S -> {right} @ 0.6 * S * I / N", states={"C": 0}, **place)
    runs = [sc.simulate(model, 90, solver="abm", seed=2).counts for model in (plain, counted)]
    xr.testing.assert_equal(runs[0], runs[1].drop_sel(state="C"))
    assert (runs[1].sel(state="C") == 195 - runs[0].sel(state="S")).all()
    lists = [sc.line_list(m, 90, seed=2).drop_dims("transition") for m in (plain, counted)]
    xr.testing.assert_equal(*lists)


@pytest.mark.parametrize(
    "rate",
    [
        "S * I / N",
        "S * I / (S + I + R)",
        "S * I / everyone",
        "S * I / (I + others)",
        "S * prevalence",
        "pressure",
        "(S > 0) * I / (R + S + I)",
        "S * (1 - (S + R) / N)",
        "S * I / (S + I + 0.5 * R)",
    ],
)
def test_a_name_on_a_network_is_its_expression(rate):
    """The hub of a star has one infectious neighbour, and three who are nearly never infected."""
    star = np.zeros((5, 5))
    star[0, 1:] = star[1:, 0] = 1
    names = {"everyone": "S + I + R", "others": "S + R", "prevalence": "I / everyone"}
    model = sc.Model(
        {"S": 4, "I": 1, "R": 0},
        names | {"pressure": "S * prevalence"},
        [f"S -> I @ {rate}"],
        network=star,
        nodes={"I": [1]},
        infected=["I"],
    )
    runs = sc.ensemble(model, [0, 200], 2000, solver="abm", seed=1, until="prevalence > 0.3")
    assert_mean(runs.stop_time, 4)


def test_a_second_mention_of_the_drained_state_counts_neighbours():
    """On a complete graph of five, each of k cases leaves at the rate k - 1."""
    model = sc.Model({"I": 5, "R": 0}, {"near": "I"}, ["I -> R @ I * near"], network=1 - np.eye(5))
    runs = sc.ensemble(model, [0, 99], 2000, solver="abm", seed=1, until="I == 1")
    assert_mean(runs.stop_time, sum(1 / (k * (k - 1)) for k in range(2, 6)))


def test_feedback_is_not_blamed():
    model = sir(
        "S -> I @ (1 + A / N) * 0.6 * S * I / N", "S -> A @ 0.01 * S", states={"A": 0}
    ).extend(infected=["I", "A"])
    cases = sc.line_list(model, 90, seed=1)
    infectors = cases.infector.dropna("case").values.astype(int)
    assert len(infectors) > 50 and (cases.state[infectors] == "I").all()


def test_dates_count_from_the_origin():
    model = sir("S -> I @ (t > 40) * S * I / N", origin="2024-01-01")
    dated = sc.line_list(model, pd.date_range("2024-02-08", periods=61), seed=1)
    numbered = sc.line_list(model, np.arange(38, 99), seed=1)
    assert (dated.start[:5] == np.datetime64("2024-02-08")).all() and numbered.start[5] > 40
    for name in ("start", "end", "times"):
        days = (dated[name] - np.datetime64("2024-01-01")) / np.timedelta64(1, "D")
        np.testing.assert_allclose(days, numbered[name], atol=1e-9)


@ON_EACH
@pytest.mark.parametrize("seed", range(4))
def test_the_peak_and_the_fade_outs_are_those_of_the_line_list(place, seed):
    orders = {
        "bring": sc.Intervention(at=[150, 300], move="S -> I", count=20),
        "cure": sc.Intervention(at=301, move="I -> R", share=1),
    }
    model = sir(
        "S -> I @ S * (0.15 * I / N + 3e-4)",
        "R -> S after Fixed(20)",
        interventions=orders,
        **place,
    )
    cases = sc.line_list(model, [0, 400], seed=seed)
    run = sc.simulate(model, [0, 400], solver="abm", seed=seed)
    changes = pd.Series(1, cases.start.values), pd.Series(-1, cases.end.values)
    infected = pd.concat(changes).groupby(level=0).sum().cumsum()
    fades = infected.index[infected == 0]
    assert (run.peak, run.peak_time) == (infected.max(), infected.idxmax())
    assert (run.fade_outs, run.fade_out_time) == (len(fades), fades[0])


def test_stays_that_end_together_make_no_peak_and_no_fade_out():
    model = sc.Model({"I": 3, "R": 0}, {}, ["I -> R after Fixed(2)"], infected=["I"])
    again = model.extend(transitions=["R -> I after Fixed(2)"], states={"R": 3})
    run = sc.simulate(again, [0, 9], solver="abm")
    assert (run.peak, run.fade_outs) == (3, 0)

"""Initial counts that are expressions of parameters."""

import pickle

import networkx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stochcomp as sc

SOLVERS = ["ode", "gillespie", "tau", "binomial", "abm"]
SEEDED = sc.models.sir().extend(
    states={"S": "1000 - round(I0)", "I": "round(I0)"}, params={"I0": 3.2}
)
RING = networkx.cycle_graph(100)


def first(runs, state):
    return runs.counts.sel(state=state).isel(time=0).values


@pytest.mark.parametrize("solver", SOLVERS)
def test_they_follow_replace_sweeps_and_draws(solver):
    run = sc.simulate(SEEDED.replace(I0=7.6), 1, solver=solver, seed=1)
    assert (first(run, "S"), first(run, "I")) == (992, 8)
    swept = sc.ensemble(SEEDED, 1, 1, solver=solver, seed=1, sweep={"I0": [0, 2.5, 40]})
    assert first(swept.isel(run=0), "I").tolist() == [0, 2, 40]
    drawn = sc.ensemble(SEEDED, 1, 20, solver=solver, seed=1, draws={"I0": stats.uniform(0, 50)})
    np.testing.assert_array_equal(first(drawn, "S"), 1000 - np.round(drawn.I0))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("times", [[5, 6], pd.date_range("2024-01-06", periods=2)])
def test_they_are_read_at_the_first_time(solver, times):
    town = sc.models.sir().extend(
        origin="2024-01-01",
        states={"S": "round(0.1 * people)", "R": "t"},
        params={"people": sc.linear({"2024-01-01": 1000, "2024-01-11": 2000})},
    )
    run = sc.simulate(town, times, solver=solver, seed=1)
    assert (first(run, "S"), first(run, "R")) == (150, 5)


def test_they_run_over_strata_and_hold_before_interventions():
    model = sc.models.sir().extend(
        dims={"age": ["young", "old"]},
        states={"S": "people - seeds", "I": "seeds"},
        params={"people": [100, 200], "I0": 2, "seeds": "2 * I0"},
        interventions={"more": sc.Intervention(at=-1, set={"I0": 9, "people['old']": 5})},
    )
    run = sc.simulate(model, 1, solver="gillespie", seed=1)
    assert first(run, "S").tolist() == [96, 196] and first(run, "I").tolist() == [4, 4]


@pytest.mark.parametrize("solver", ["ode", "gillespie"])
def test_arithmetic_may_miss_a_whole_number_by_rounding(solver):
    model = sc.models.sir(S="0.07 * 100", R="100 * (1 - 0.9 - 0.1)")
    run = sc.simulate(model, 1, solver=solver, seed=1)
    assert first(run, "S") == pytest.approx(7) and first(run, "R") == 0


def test_they_are_stored_and_compared():
    assert SEEDED == sc.Model.from_json(SEEDED.to_json()) == pickle.loads(pickle.dumps(SEEDED))
    assert SEEDED.shape == SEEDED.replace(I0=5).shape != SEEDED.replace(I="ceil(I0)").shape
    assert SEEDED.replace(S=999, I="1").states == sc.models.sir().states
    assert "I = round(I0) (3)" in repr(SEEDED)


def test_what_is_inferred_from_empty_states_follows_the_parameters():
    """A way from R to I is a relapse if R starts empty, and otherwise an importation."""
    contacts = {"again": "R -> I @ R * I / N", "relapse": "R -> I @ 0.01 * R"}
    numbers = sc.models.sir().extend(params={"immune": 0}, transitions=contacts)
    assert numbers.infected != numbers.replace(R=5).infected
    for text in ("immune", "round(immune * (1 + t))", "immune * t"):
        model = numbers.replace(R=text)
        assert model.infected == numbers.infected
        assert model.replace(immune=5).infected == numbers.replace(R=5).infected
        assert model.replace(immune=5).replace(immune=0) == model


@pytest.mark.parametrize("susceptible", [97, "100 - round(I0)"])
def test_a_network_keeps_its_head_count(susceptible):
    model = SEEDED.replace(S=susceptible).extend(network=RING)
    assert first(sc.simulate(model.replace(I0=10), 1, seed=1), "S") == 90
    assert first(sc.simulate(model.replace(I="round(I0)", I0=1), 1, seed=1), "S") == 99
    swept = sc.ensemble(model, 1, 1, seed=1, sweep={"I0": [1, 70]})
    assert first(swept, "S").ravel().tolist() == [99, 30]
    with pytest.raises(sc.ModelError, match="nodes|0 or more"):
        model.replace(I0=101)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: SEEDED.replace(I0=1001), "state 'S': its initial count is -1. Give 'I0' values"),
        (lambda: SEEDED.replace(I="1 / (I0 - 3.2)"), "is inf"),
        (lambda: SEEDED.replace(S="1000 - I"), "reads 'I'.*'people - I0'"),
        (lambda: SEEDED.replace(S="N - 1"), "through N"),
        (lambda: SEEDED.replace(S="cumulative(infection)"), "only a run gives"),
        (lambda: SEEDED.replace(I0=sc.gamma_noise(1, 1)), "only a run gives"),
        (lambda: SEEDED.replace(S="peeple"), "state 'S': unknown name 'peeple'"),
        (lambda: SEEDED.extend(dims={"a": [1, 2]}, states={"I": {1: "I0"}}), r"'I0 \* where'"),
        (lambda: SEEDED.extend(network=RING), "add up to 1,000"),
        (lambda: SEEDED.replace(S="97 + t").extend(network=RING), "depends on the time"),
        (lambda: SEEDED.replace(S="97").extend(network=RING).replace(S="I0 * 100"), "nodes"),
        (lambda: sc.simulate(SEEDED.replace(I="I0"), 1, solver="gillespie"), r"round\("),
        (lambda: sc.simulate(SEEDED.replace(S="5 - t"), [9, 10]), "is -4"),
        (lambda: sc.ensemble(SEEDED, 1, 2, solver="tau", sweep={"I0": [1, 2000]}), "is -1000"),
        (lambda: sc.ensemble(SEEDED, 1, 2, solver="ode", draws={"I0": [1, 2000]}), "is -1000"),
    ],
)
def test_mistakes(attempt, message):
    with pytest.raises(sc.ModelError, match=message):
        attempt()

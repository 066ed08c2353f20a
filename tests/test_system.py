"""A system that is put down and picked up again has the law of one whole run."""

import numpy as np
import pytest
from sampling_error import assert_mean, assert_same_law
from scipy import stats

import stochcomp as sc
from stochcomp.run.call import checked, system_of
from stochcomp.run.ensemble import read_call

RANDOM = ["gillespie", "tau", "binomial", sc.solvers.binomial(dt=0.3)]


def system_for(model, end, solver, n_runs=2000, until=None, **study):
    runs = range(1 if solver == "ode" else n_runs)
    call = read_call(model, [0, end], runs, solver, 1, until, False, ["counts", "flows"], **study)
    return system_of(checked(call)[0])


def in_legs(system, times):
    legs = [system.advance(times[k : k + 2]) for k in range(len(times) - 1)]
    return legs[-1].counts[:, -1], sum(leg.flows.sum(axis=1) for leg in legs)


BUSY = sc.Model(
    {"S": 300, "I": 20, "R": 0, "V": 0, "W": 0},
    {"beta": sc.steps({0: 0.5, 4: 0.3}), "open": 1},
    {
        "infection": "S -> I @ open * S * (beta * (1 + 0.3 * cos(t)) * I / N + 1e-3 * W)",
        "recovery": "I -> R after Gamma(mean=4, shape=3)",
        "shedding": "-> W @ 0.5 * I",
        "decay": "W -> @ 0.5 * W",
    },
    not_people=["W"],
    interventions={
        "doses": sc.Intervention(at=[0, 4, 4, 7], move="S -> V", count=10),
        "closure": sc.Intervention(when="I > 40", set={"open": 0.2}, lasts=3),
    },
)


@pytest.mark.parametrize("solver", [*RANDOM, "ode"])
def test_legs_have_the_law_of_the_whole(solver):
    whole, _ = in_legs(system_for(BUSY, 12, solver), [0, 12])
    counts, flows = in_legs(system_for(BUSY, 12, solver), [0, 0.5, 1, 2.5, 4, 5, 7, 8, 10, 12])
    assert (counts[:, 3] == 40).all() and np.allclose(flows[:, 1], counts[:, 2])
    if solver == "ode":
        return np.testing.assert_allclose(counts, whole, rtol=1e-6)
    for state in range(3):
        assert_same_law(counts[:1000, state], whole[1000:, state])


@pytest.mark.parametrize("solver", RANDOM[:3])
def test_stays_go_on(solver):
    model = sc.Model({"I": 1000}, {}, ["I -> after Gamma(mean=10, shape=10)"])
    counts, _ = in_legs(system_for(model, 12, solver, 50), [0, 8, 12])
    assert_mean(counts, 1000 * stats.gamma.sf(12, 10))


def test_a_fixed_step_keeps_its_grid_across_a_join():
    model = sc.Model({"X": 1000}, {}, ["X -> @ 0.2 * X"])
    counts, _ = in_legs(system_for(model, 4, sc.solvers.binomial(dt=1.5)), [0, 1, 2, 4])
    assert_mean(counts, 1000 * np.exp(-0.2 * 3))


@pytest.mark.parametrize("solver", ["binomial", sc.solvers.binomial(dt=0.5)])
def test_a_fixed_stay_ends_on_time(solver):
    system = system_for(sc.Model({"X": 9}, {}, ["X -> after Fixed(3)"]), 4, solver, 5)
    assert (in_legs(system, [0, 0.7, 1.234, 2.9])[0] == 9).all()
    assert (in_legs(system, [2.9, 3])[0] == 0).all()


@pytest.mark.parametrize("solver", RANDOM)
def test_keeping_the_state_changes_no_number(solver):
    kept, not_kept = (system_for(BUSY, 12, solver, 70).advance([0, 5, 12], keep=k) for k in (1, 0))
    np.testing.assert_allclose(kept.counts, not_kept.counts, rtol=1e-6)


@pytest.mark.parametrize("solver", RANDOM)
def test_copies_keep_their_values_and_part_ways(solver):
    model = sc.Model({"X": 0}, {"rate": 1}, ["-> X @ rate"])
    system = system_for(model, 6, solver, draws={"rate": np.arange(2000.0)})
    first = system.advance([0, 3]).counts[10, 1, 0]
    system.reorder(np.full(2000, 10))
    gained = system.advance([3, 6]).counts[:, 1, 0] - first
    assert_mean(gained, 30), assert_mean((gained - 30) ** 2, 30)


def test_new_values_take_effect_in_each_case_of_a_sweep():
    model = sc.Model({"X": 0}, {"a": 1, "b": 1}, ["-> X @ a * b"])
    system = system_for(model, 2, "ode", sweep={"a": [1, 2]})
    system.advance([0, 1])
    system.set({"b": np.array([[10.0]])})
    np.testing.assert_allclose(system.advance([1, 2]).counts[:, 1, 0], [11, 22])


def test_a_stopped_run_stays_stopped():
    system = system_for(sc.Model({"X": 0}, {}, ["-> X @ 1"]), 9, "gillespie", until="X >= 3")
    first, _, last = (system.advance(times) for times in ([0, 2], [2, 3], [3, 99]))
    early = ~np.isnan(first.stop_time)
    assert (last.stop_time[early] == first.stop_time[early]).all() and not last.flows[early].any()
    assert_mean(last.stop_time, 3)


def test_individuals_refuse_to_be_kept():
    with pytest.raises(sc.ModelError, match="each person's own clock"):
        system_for(sc.models.sir(), 9, "abm").advance([0, 9])

"""What holds for every model, on random small ones."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import stochcomp as sc

STATES = "ABC"
sides = st.lists(st.integers(0, 2), min_size=3, max_size=3)
FACTORS = ["1", "1 / (1 + N)", "(1 + sin(t))", "(t < 2)", "exp(-B / 10)", "min(A, 3)", "pace"]


@st.composite
def models(draw):
    """A model, and the change that each of its transitions makes."""
    transitions, changes = {}, []
    for k in range(draw(st.integers(1, 5))):
        left, right = draw(st.tuples(sides, sides).filter(lambda pair: pair[0] != pair[1]))
        text = [
            " + ".join(f"{n} {s}" for n, s in zip(side, STATES, strict=True) if n)
            for side in (left, right)
        ]
        reactants = [f"min({state}, 4)" for n, state in zip(left, STATES, strict=True) if n]
        rate = " * ".join(
            [str(draw(st.sampled_from([0.1, 0.5, 2]))), draw(st.sampled_from(FACTORS)), *reactants]
        )
        transitions[f"t{k}"] = f"{text[0]} -> {text[1]} @ {rate}"
        changes.append(np.subtract(right, left))
    states = dict(
        zip(STATES, draw(st.lists(st.integers(0, 12), min_size=3, max_size=3)), strict=True)
    )
    params = {"pace": sc.linear({1: 0, 3: 2}), "N": "A + B + C"}
    return sc.Model(states, params, transitions), np.array(changes)


@settings(max_examples=25)
@given(models(), st.integers(0, 2**64))
def test_gillespie(model_and_changes, seed):
    model, changes = model_and_changes
    options = {"solver": "gillespie", "seed": seed}
    runs = sc.ensemble(model, 4, 70, threads=1, **options)
    counts = runs.counts.values
    assert (counts >= 0).all() and (counts % 1 == 0).all()
    assert (np.diff(counts, axis=1) == runs.flows.values[:, 1:] @ changes).all()
    xr.testing.assert_equal(
        runs.isel(run=slice(37)), sc.ensemble(model, 4, 37, threads=2, **options)
    )
    alone = sc.simulate(model, [0, 0.3, 3, 7.5], run=66, record=["counts"], **options)
    assert (alone.counts.sel(time=3) == counts[66, 3]).all()
    log = sc.event_log(model, 4, run=66, seed=seed)
    assert (log.counts[np.searchsorted(log.time, runs.time, "right") - 1] == counts[66]).all()


@pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
@pytest.mark.parametrize("solver", [sc.solvers.tau(0.5), sc.solvers.binomial(0.3)], ids=str)
@settings(max_examples=12)
@given(models(), st.integers(0, 2**64))
def test_leaping(solver, model_and_changes, seed):
    model, changes = model_and_changes
    assume(solver.name == "tau" or changes.clip(max=0).sum(axis=1).min() >= -1)
    runs = sc.ensemble(model, 4, 70, threads=1, solver=solver, seed=seed)
    counts = runs.counts.values
    assert (counts >= 0).all() and (counts % 1 == 0).all()
    assert (np.diff(counts, axis=1) == runs.flows.values[:, 1:] @ changes).all()
    assert (sc.simulate(model, 4, run=66, solver=solver, seed=seed).counts == counts[66]).all()


@settings(max_examples=10)
@given(models())
def test_ode(model_and_changes):
    model, changes = model_and_changes
    curve = sc.simulate(model, 4, solver="ode")
    assert (curve.counts >= 0).all() and (curve.flows >= 0).all()
    np.testing.assert_allclose(
        curve.counts.diff("time"), curve.flows.values[1:] @ changes, atol=1e-5
    )

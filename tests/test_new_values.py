"""New values bind to a program that is kept, and give the numbers of one that is built afresh."""

import json

import numpy as np
import pytest
import xarray as xr

import stochcomp as sc
from stochcomp.compiler import binding
from stochcomp.compiler.lowering import Lowering
from stochcomp.model import declaration
from stochcomp.model.storage import encode
from stochcomp.native import machine

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
SOLVERS = {
    "gillespie": "gillespie",
    "tau": "tau",
    "binomial": "binomial",
    "given step": sc.solvers.binomial(dt=0.25),
    "abm": "abm",
    "ode": "ode",
    "cohorts": sc.solvers.ode(dwells="exact", tolerance=1e-2),
}


def random_values(rng):
    def some(low, high, *size):
        return rng.uniform(low, high, size or None)

    return {
        "S": rng.integers(100, 200, 2),
        "I": int(rng.integers(2, 9)),
        "W": some(1, 2, 2),
        "beta": some(0.3, 0.6),
        "swing": some(0.1, 0.5),
        "care": some(0.5, 1, 2),
        "C": some(0.5, 1, 2, 2) * [[1, 1], [0, 1]],
        "D": sc.steps({0: some(0, 1, 2, 2) * np.eye(2), 3: 0}),
        "term": sc.steps({0: some(0.5, 1), 2: some(0.5, 1, 2)}),
        "ramp": sc.linear({1: some(0, 1), 5: some(0, 1)}),
        "stay": some(2, 5),
        "mild": some(0.2, 0.8),
        "day": some(1, 4),
        "launch": f"2024-01-0{rng.integers(2, 6)}",
        "cover": some(0.1, 0.5),
        "limit": float(rng.integers(10, 20)),
    }


FACTORS = [
    "(1 + swing * sin(t))",
    "care",
    "term",
    "ramp",
    "(t > launch)",
    "sum((C[age, j] + D[age, j]) * care[j] for j in age)",
]
EXITS = [
    {"out": "I -> R @ I / stay"},
    {"out": "I -> R after Gamma(mean=stay, shape=2)"},
    {
        "out": "I -> R after Gamma(mean=stay, shape=2) with mild",
        "back": "I -> S after Exponential(mean=2 * stay) with 1 - mild",
    },
]
EXTRAS = {
    "travel": "I[age] -> I[j] @ 0.1 * C[age, j] * I[age] for j in age",
    "doses": "S -> R @ 3 * cover * (S > 0) * (I < limit)",
    "shed": "-> W @ 0.1 * I",
    "decay": "W -> @ mild * W",
}


def random_model(number, values):
    """Its structure follows from the number."""
    rng = np.random.default_rng(number)
    factors = [f for k, f in enumerate(FACTORS) if (k + number) % 3 != 2]
    transitions = {"infection": f"S -> I @ beta * S * I / N * {' * '.join(factors)}"}
    transitions |= EXITS[number % 3] | {k: v for k, v in EXTRAS.items() if rng.random() < 0.6}
    interventions = {
        "jab": sc.Intervention(at="day", move="S -> R", share="cover"),
        "close": sc.Intervention(when="I > limit", set={"beta": "beta * mild"}, lasts="day"),
    }
    return sc.Model(
        {state: values.get(state, 0) for state in "SIRW"},
        {name: value for name, value in values.items() if name not in "SIRW"},
        transitions,
        dims={"age": ["young", "old"]},
        not_people=["W"],
        infected=["I"],
        interventions={name: it for name, it in interventions.items() if rng.random() < 0.7},
        origin="2024-01-01",
    )


def run(model, solver, **options):
    n_runs = 1 if getattr(solver, "name", solver) == "ode" else 3
    options = {"record": ["counts", "flows"], "seed": 1} | options
    return sc.ensemble(model, 6, n_runs, solver=solver, **options)


def afresh(model, solver, **options):
    binding.program_of.cache_clear(), binding.template.cache_clear()
    return run(sc.Model(**model.arguments()), solver, **options)


@pytest.fixture
def work(monkeypatch):
    """What has been resolved, lowered or compiled."""
    done = []

    def count(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: done.append(owner) or original(*a, **k))

    count(declaration, "build_structure")
    count(Lowering, "__init__")
    count(machine.Code, "__init__")
    return done


@pytest.mark.parametrize("number", range(3))
@pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)
def test_bound_values_give_the_numbers_of_a_fresh_program(solver, number, work):
    rng = np.random.default_rng([1, number])
    model, values = random_model(number, random_values(rng)), random_values(rng)
    before = run(model, solver)
    assert work
    work.clear()
    result = run(other := model.replace(**values), solver)
    xr.testing.assert_identical(run(model, solver), before)
    assert not work and not result.counts.equals(before.counts)
    assert other == random_model(number, values) != model
    xr.testing.assert_identical(result, afresh(other, solver))


@pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)
def test_a_model_that_is_built_anew_is_not_lowered(solver, work):
    def build(recovered, share, beta):
        closing = sc.Intervention(at=2, move="S -> R", share=share, set={"beta": beta})
        return sc.models.sir(I=20, R=recovered).extend(interventions={"closing": closing})

    run(build(0, 0.1, 0.2), solver, until="I > 500")
    other = build(50, 0.3, 0.9)
    work.clear()
    result = run(other, solver, until="I > 500")
    assert not work
    xr.testing.assert_identical(result, afresh(other, solver, until="I > 500"))


def with_exit(text, **params):
    return sc.models.sir(I=50).extend(params=params, transitions={"recovery": text})


def with_ages(model, **more):
    return model.extend(dims={"age": [0, 1]}, **more)


AGEING = {"ageing": "I[age] -> I[age + 1] @ 0.3 * I[age]"}
DECIDING = {
    "stages": (with_exit("I -> R after Gamma(mean=4, shape=k)", k=2), {"k": 3}, "gillespie"),
    "steps": (with_exit("I -> R after Fixed(d)", d=2), {"d": 3}, SOLVERS["given step"]),
    "spreads": (
        with_ages(
            with_exit("I -> R after Gamma(mean=4, shape=k)", k=1), transitions=AGEING
        ).replace(k=[2.5, 2.5]),
        {"k": [2.2, 2.8]},
        "gillespie",
    ),
    "cells": (
        with_ages(
            sc.models.sir(I=50),
            params={"M": [[0, 1], [0, 0]]},
            transitions={"go": "I[age] -> I[j] @ M[age, j] * I[age] for j in age"},
        ),
        {"M": [[0, 0], [1, 0]]},
        "gillespie",
    ),
    "times": (sc.models.sir(beta=sc.steps({0: 0, 1: 1})), {"beta": sc.steps({0: 0, 3: 1})}, "ode"),
    "signs": (with_exit("I -> R @ I * (R + w * S > 0)", w=1), {"w": -1}, "ode"),
    "axes": (with_ages(sc.models.sir(I=50)), {"beta": [0.1, 0.9]}, "tau"),
}


@pytest.mark.parametrize("model, values, solver", DECIDING.values(), ids=DECIDING)
def test_values_that_decide_the_structure_get_their_own(model, values, solver, work):
    run(model, solver)
    work.clear()
    result = run(other := model.replace(**values), solver)
    assert Lowering in work
    xr.testing.assert_identical(result, afresh(other, solver))


def test_branching_runs_and_networks_take_new_values(work):
    nx = pytest.importorskip("networkx")
    ring = sc.models.sir(S=97, I=3).extend(network=nx.cycle_graph(100))
    for model, solver, options in (
        (sc.models.sir(), "gillespie", {"branching": True}),
        (ring, "abm", {}),
    ):
        run(model, solver, **options)
        work.clear()
        result = run(other := model.replace(beta=0.9, I=4), solver, **options)
        assert not work
        xr.testing.assert_identical(result, afresh(other, solver, **options))


@pytest.mark.parametrize(
    "values",
    [
        {"beta": -1.0},
        {"beta": np.nan},
        {"I": -1},
        {"stay": 0.0},
        {"mild": 1.5},
        {"cover": 1.5},
        {"care": [1, 2, 3]},
        {"launch": "2024-13-45"},
        {"beta": np.inf, "S": -1},
    ],
    ids=str,
)
def test_replace_refuses_as_the_constructor_does(values):
    model = random_model(2, random_values(np.random.default_rng(1))).extend(
        transitions={"infection": "S -> I @ beta * S * I / N"},
        interventions={"jab": sc.Intervention(at="day", move="S -> R", share="cover")},
    )
    arguments = model.arguments()
    for name, value in values.items():
        arguments["states" if name in model.states else "params"][name] = value
    with pytest.raises(sc.ModelError) as expected:
        sc.Model(**arguments)
    with pytest.raises(sc.ModelError) as found:
        model.replace(**values)
    assert str(found.value) == str(expected.value)


def test_the_pieces_of_json_make_the_whole():
    rng = np.random.default_rng(2)
    model = random_model(1, random_values(rng))
    assert model.to_json()
    other = model.replace(**random_values(rng))
    assert other.to_json() == json.dumps({"format": 2, **other.arguments()}, default=encode)
    assert sc.Model.from_json(other.to_json()) == other


def test_a_formula_with_nan_is_compiled_once(work):
    seasonal = sc.models.sir(beta="0.3 * (1 + 0.2 * sin(t))")
    run(seasonal, "gillespie")
    work.clear()
    afresh(seasonal, "gillespie")
    assert Lowering in work and machine.Code not in work


def test_a_shared_lowering_holds_no_numbers():
    model = sc.models.sir(beta=0.123)
    program = binding.program_of(model, binding.SolverNeeds(), binding.CallNeeds())
    assert np.isnan(program.lowering.scope.definitions["beta"])
    assert program.structure.scope.definitions["beta"] == 0.123
    assert program.staged.scope.definitions["beta"] == 0.123


@pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)
def test_no_choice_of_kernel_is_kept_from_other_values(solver, work):
    ring = np.roll(np.eye(60), 1, axis=1)
    model = sc.models.sir(S=2, I=1).extend(
        dims={"patch": range(60)},
        params={"M": ring},
        transitions={"infection": "S -> I @ beta * S * sum(M[patch, q] * I[q] for q in patch) / N"},
    )
    run(model, solver, until="I > 5000")
    work.clear()
    result = run(other := model.replace(S=3000, I=30, M=2 * ring), solver, until="I > 5000")
    assert not work
    xr.testing.assert_identical(result, afresh(other, solver, until="I > 5000"))


def test_thresholds_that_meet_only_for_some_values():
    guards = ["-> H @ 5 * (H < beds)", "H -> @ 0.1 * H", "-> W @ H >= full"]
    model = sc.Model({"H": 2, "W": 0}, {"beds": 9, "full": 9}, guards)
    for values in ({}, {"full": 12}, {"beds": 12, "full": 12}, {"beds": 9.5}):
        run(model, "ode")
        result = run(other := model.replace(**values), "ode")
        xr.testing.assert_identical(result, afresh(other, "ode"))
        binding.program_of.cache_clear(), binding.template.cache_clear()


def test_replace_asks_again_whether_a_condition_can_be_totalled():
    closing = sc.Intervention(when="I / N > 0.01", set={"beta": 0.1})
    model = sc.models.sir().extend(
        dims={"age": ["young", "old"]}, params={"N": 1000}, interventions={"closing": closing}
    )
    for argument, values in (("params", {"N": 2000}), ("states", {"S": 499})):
        with pytest.raises(sc.ModelError) as expected:
            model.extend(**{argument: values})
        with pytest.raises(sc.ModelError) as found:
            model.replace(**values)
        assert str(found.value) == str(expected.value)

"""Seeded output under every solver, so that a rearrangement can be shown to change nothing.

These numbers come from the code itself, and say nothing of whether it is right. After a change
that is meant to use the seed differently, write them again with `python tests/test_pinned.py`.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import stochcomp as sc

PINS = Path(__file__).with_name("pinned.json")
SIR = sc.models.sir(S=2000, I=10)
RING = sparse.eye_array(60, k=1) + sparse.eye_array(60, k=-1)
CLOSURE = sc.Intervention(when="I > 50", set={"beta": 0.1}, lasts=5, repeat=True)
DOSES = sc.Intervention(at=[5, 10], move="S -> R", share=0.1)
MODELS = {
    "plain": SIR,
    "stages": SIR.extend(transitions={"recovery": "I -> R after Gamma(mean=10, shape=3)"}),
    "schedule": SIR.replace(beta=sc.linear({0: 0.5, 20: 0.1})),
    "interventions": SIR.extend(interventions={"closure": CLOSURE, "doses": DOSES}),
    "guard": SIR.extend(transitions={"doses": "S -> R @ 90 * (S > 0)"}),
    "reservoir": sc.models.cholera(I=20),
    "patches": SIR.extend(
        states={"S": 50, "I": 2},
        dims={"patch": range(60)},
        params={"M": 0.02 * RING},
        transitions={"travel": "I -> I[q] @ M[patch, q] * I for q in patch"},
    ),
}
SOLVERS = {name: name for name in ("gillespie", "tau", "binomial", "abm", "ode")}
SOLVERS["binomial(dt)"] = sc.solvers.binomial(dt=0.5)
CASES = {f"{m}, {s}": (MODELS[m], SOLVERS[s]) for m in MODELS for s in SOLVERS}
CASES["stages, exact dwells"] = MODELS["stages"], sc.solvers.ode(dwells="exact")
CASES["network, abm"] = sc.models.sir(S=55, I=5).extend(network=RING), "abm"


def outcome(model, solver):
    is_curve = getattr(solver, "name", solver) == "ode"
    runs = sc.ensemble(model, [0, 7, 30], 1 if is_curve else 20, solver=solver, seed=1)
    totals = runs.flows.sum([dim for dim in runs.flows.dims if dim != "transition"])
    return [*totals.values.tolist(), float(runs.peak.sum())]


@pytest.mark.parametrize("case", CASES)
def test_the_numbers_are_those_that_were_pinned(case):
    np.testing.assert_allclose(outcome(*CASES[case]), json.loads(PINS.read_text())[case], rtol=1e-6)


if __name__ == "__main__":
    warnings.simplefilter("ignore", sc.ValidityWarning)
    lines = [f"{json.dumps(name)}: {json.dumps(outcome(*case))}" for name, case in CASES.items()]
    PINS.write_text("{\n" + ",\n".join(lines) + "\n}\n")

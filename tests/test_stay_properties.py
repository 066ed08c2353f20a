"""Random small models with stays and movement hold abm, stages and the exact ODE to each other.

Every rate is linear, so the mean of the runs is the ODE at any size.
"""

import numpy as np
import pandas as pd
import pytest
from sampling_error import ALARM
from scipy import stats

import stochcomp as sc

EXACT, Do, TIMES = sc.solvers.ode(dwells="exact"), sc.Intervention, [0, 1.7, 4, 7.3]
WHOLE = ["Gamma(mean={m}, shape=k)", "Gamma(mean={m}, shape=3)", "Exponential(mean={m})"]
OTHERS = [
    "Fixed({m})",
    "Fixed({m})",
    "LogNormal(mean={m}, shape=k / 5)",
    "Weibull(mean={m}, shape=k)",
]


def random_model(seed, laws):
    rng = np.random.default_rng(seed)

    def some(options):
        return {name: value for name, value in options.items() if rng.random() < 0.6}

    def stay(mean):
        return rng.choice(laws).format(m=mean)

    params = {name: rng.uniform(1, 5, 3).round(2) for name in ("a", "b", "c")} | {
        "k": rng.integers(1, 5, 3),
        "p": rng.uniform(0, 1, 3),
        "M": rng.uniform(0, 0.3, (3, 3)),
        "pace": sc.steps({0: 1, 2.6: rng.choice([0.6, 1, 1.5])}),
    }
    transitions = {
        "onset": f"E -> I after {stay('a')}",
        "recovery": f"I -> R after {stay('b * pace')} with p",
        "relapse": f"I -> E after {stay('c')} with 1 - p",
    } | some(
        {
            "infection": "-> E @ 0.2 * I",
            "death": "I -> @ 0.1 * I",
            "ageing": "E -> E[place + 1] @ 0.3 * E",
            "travel": "I -> I[q] @ M[place, q] * I for q in place",
        }
    )
    trade = pd.DataFrame({"time": [0.4, 0.9], "from": [0, 2], "to": [1, 0], "count": 40})
    interventions = some(
        {
            "birthday": Do(at=[1.1, 3.3], move="I -> I[place + 1]", share=0.5),
            "import": Do(at=2.2, move="-> E[1]", count=30),
            "trade": Do(table=trade, move=["E"]),
        }
    )
    states = {"E": rng.integers(300, 500, 3), "I": rng.integers(0, 200, 3), "R": 0}
    return sc.Model(
        states, params, transitions, dims={"place": range(3)}, interventions=interventions
    )


def assert_means(runs, curve):
    counts, n = runs.counts[:, 1:], runs.sizes["run"]
    # A count that is nearly always the same is no less uncertain than a rare event.
    errors = (counts.mean("run") - curve.counts[1:]) / np.sqrt(
        counts.var("run", ddof=1) / n + n**-2
    )
    assert abs(errors).max() < stats.t.isf(ALARM / 2 / errors.size, n - 1)


@pytest.mark.parametrize("seed", range(6))
def test_whole_shapes_agree_under_every_solver(seed):
    model = random_model(seed, WHOLE)
    stages, exact = (sc.simulate(model, TIMES, solver=solver) for solver in ("ode", EXACT))
    for name in ("counts", "flows"):
        np.testing.assert_allclose(exact[name], stages[name], atol=1e-5 * float(stages[name].max()))
    for solver in ("abm", "gillespie"):
        assert_means(sc.ensemble(model, TIMES, 200, solver=solver, seed=seed), stages)


@pytest.mark.parametrize("seed", range(8))
def test_the_exact_ode_is_the_mean_of_individuals(seed):
    model = random_model(seed, OTHERS)
    curve = sc.simulate(model, TIMES, solver=sc.solvers.ode(dwells="exact", tolerance=1e-4))
    assert_means(sc.ensemble(model, TIMES, 400, solver="abm", seed=seed), curve)

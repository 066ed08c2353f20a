"""Over random small models, the ODE is the mean of large runs."""

import numpy as np
import pytest
from sampling_error import Z

import stochcomp as sc

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
SCALE, N_RUNS, TIMES = 20_000, 8, np.arange(0, 25, 4)
STATES = ["A", "B", "C", "D"]


def random_guard(rng, source, target):
    other = rng.choice([state for state in STATES if state != source])
    level = int(SCALE * rng.uniform(0.2, 1.2))
    return rng.choice(
        [
            f"({target} < {level})",
            f"({source} >= {level})",
            f"({other} == 0)",
            f"({source} > 0 and not {other})",
            f"(1 if {target} <= {level} else 0.1)",
            f"({target} < {level} * (1 + t / 30))",
            f"({target} < {level} * course)",
            f"(sum({target}[j] for j in age) < {2 * level})",
            f"({source} > 1.1 * {target})",
            f"({source}[age - 1] == 0)",
            f"({target} < {level} or t % 7 >= 5)",
        ]
    )


def random_transition(rng):
    source, target = rng.choice(STATES, 2, replace=False)
    pace = round(rng.uniform(0.05, 0.3), 3)
    rate = rng.choice(
        [
            f"{pace} * {source} * by_age",
            f"{pace} * {source} * course",
            f"{2 * pace} * {source} * {target} / {SCALE}",
            f"{pace * SCALE:.0f} * ({source} > 0)",
            f"{pace * SCALE:.0f} * {source} / sum({source}[j] for j in age)",
        ]
    )
    guard = random_guard(rng, source, target) if rng.random() < 0.6 else 1
    return f"{source} -> {target} @ {rate} * {guard}"


def random_model(seed):
    rng = np.random.default_rng(seed)
    transitions = [random_transition(rng) for _ in range(4)]
    transitions.append(rng.choice(["D -> A @ D / 9", "D -> A after Gamma(mean=9, shape=3)"]))
    schedule = sc.steps if rng.random() < 0.5 else sc.linear
    params = {"by_age": [1, 0.6], "course": schedule({3: 1, 9: 0.5, 17: 1.4})}
    interventions = {
        "campaign": sc.Intervention(at=rng.uniform(1, 20), move="A -> C", share=0.5),
        "slowing": sc.Intervention(when=f"B > {SCALE * 1.37}", set={"by_age": 0.3}, lasts=5),
    }
    states = {state: rng.integers(SCALE // 10, SCALE, 2) for state in STATES}
    return sc.Model(
        states,
        params,
        {f"number {k}": str(text) for k, text in enumerate(transitions)},
        dims={"age": ["old", "young"]},
        interventions=interventions,
        infected=[],
    )


def errors_of(model, curve):
    """In standard errors. A count that a guard holds still has a queue, of up to the root of the
    scale, so that much is added to each spread."""
    runs = sc.ensemble(model, TIMES, N_RUNS, solver="gillespie", seed=1)
    for name in ("counts", "flows"):
        error = np.sqrt((runs[name].var("run", ddof=1) + SCALE) / N_RUNS)
        yield (abs(runs[name].mean("run") - curve[name]) / error).values.max()


def undoubted_curve(model):
    """None if the ODE says that a guard is beyond it."""
    try:
        curve = sc.simulate(model, TIMES, solver="ode")
    except sc.ModelError as error:
        if "guard" not in str(error):
            raise
        return None
    return None if "only dwindles" in curve.attrs["notes"] else curve


def test_the_curve_is_the_mean_of_large_runs():
    models = [random_model(seed) for seed in range(24)]
    curves = [(model, curve) for model in models if (curve := undoubted_curve(model)) is not None]
    assert len(curves) >= 18
    for model, curve in curves:
        assert all(error < Z for error in errors_of(model, curve)), model.transitions

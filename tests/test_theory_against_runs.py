"""Random small models: theory, branching runs and full runs in a large population must agree."""

import numpy as np
import pytest
from sampling_error import assert_chance, assert_law

import stochcomp as sc

PEOPLE, DEADLINE, MANY = 10_000_000, 25, 400


def random_model(seed):
    """Some of: strata, latency, stays, seasons, quarantine, vaccination, waning and births."""
    rng = np.random.default_rng(seed)

    def number(low, high):
        return round(rng.uniform(low, high), 3)

    def stay(state, mean):
        return rng.choice(
            [f"@ {state} / {mean}", f"after Gamma(mean={mean}, shape={rng.integers(2, 4)})"]
        )

    n, first = rng.integers(1, 3), rng.choice(["E", "I"])
    force = "beta * S * sum(C[age, j] * I[j] / N[j] for j in age)"
    transitions = {
        "infection": f"S -> {first} @ {force}",
        "recovery": f"I -> R {stay('I', number(3, 6))}",
        **({"onset": f"E -> I {stay('E', number(1, 3))}"} if first == "E" else {}),
    }
    doses = f"S -> V @ {PEOPLE * number(0.02, 0.08):.0f} * (S > 0)"
    extras = [
        {"quarantine": f"S -> Q @ {number(0.1, 0.5)} * {force}"},
        {"vaccination": rng.choice([f"S -> V @ {number(0.01, 0.1)} * S", doses])},
        {"waning": f"V -> S {stay('V', number(10, 40))}"},
        {
            "birth": f"-> S @ {number(0.01, 0.05)} * N",
            **{f"{s} dies": f"{s} -> @ 0.02 * {s}" for s in "SIV"},
        },
        {f"{s} ages": f"{s} -> {s}[age + 1] @ 0.05 * {s}" for s in "SIV"},
    ]
    for extra in extras:
        transitions |= extra if rng.random() < 0.6 else {}
    beta = number(0.4, 0.8)
    betas = [beta, f"{beta} * (1 + 0.5 * cos(t / 3))", sc.steps({0: beta, 8: beta / 2})]
    immune = np.rint(PEOPLE * rng.uniform(0, 0.6, n))
    campaign = sc.Intervention(at=number(1, 10), move="S -> V", share=number(0.1, 0.5))
    return sc.Model(
        {"S": PEOPLE - immune, "V": immune, first: 0, "I": np.eye(n)[0], "Q": 0, "R": 0},
        {"beta": betas[rng.integers(3)], "C": rng.uniform(0.5, 1.5, (n, n)) / n},
        {name: str(text) for name, text in transitions.items()},
        dims={"age": range(n)},
        interventions={"campaign": campaign} if rng.random() < 0.5 else {},
    )


@pytest.mark.parametrize("seed", range(8))
def test_theory_agrees_with_branching_runs(seed):
    model = random_model(seed)
    runs = sc.ensemble(
        model,
        [0, DEADLINE],
        10_000,
        solver="gillespie",
        branching=True,
        seed=seed,
        record=["flows"],
    )
    for by, chance in zip((6, DEADLINE), sc.theory.p_extinct(model, by=[6, DEADLINE]), strict=True):
        assert_chance(runs.extinction_time <= by, float(chance))
    runs = sc.ensemble(
        model,
        [0, 100],
        3000,
        solver="gillespie",
        branching=True,
        seed=seed,
        record=["flows"],
        until="I > 100",
    )
    infections = runs.flows.isel(transition=runs.transition.isin(["infection", "quarantine"]))
    cases = 1 + infections.sum(["time", "transition", "age"])
    assert_law(cases.where(runs.extinction_time.notnull(), 99), sc.theory.outbreak_size(model, 6))


@pytest.mark.parametrize("seed", range(4))
def test_theory_agrees_with_full_runs(seed):
    """Small steps leap over the doses and births. No run comes back from so many cases."""
    model, solver = random_model(seed), sc.solvers.binomial(dt=0.02)
    runs = sc.ensemble(
        model, [0, 10], 1000, solver=solver, seed=seed, record=[], until=f"I > {MANY}"
    )
    assert_chance(runs.extinction_time.notnull(), sc.theory.p_extinct(model, by=10))

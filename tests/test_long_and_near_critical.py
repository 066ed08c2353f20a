"""Where steps could be wrong in silence: many cycles, a near-critical draw, a stock run dry."""

import numpy as np
import pytest
from sampling_error import assert_mean
from scipy import integrate

import stochcomp as sc

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
both = pytest.mark.parametrize("solver", ["tau", "binomial"])
HUGE = 1e15


def assert_follows(model, slopes, end, solver):
    times, start = np.linspace(0, end, 101), np.array(list(model.states.values()), float)
    exact = integrate.odeint(slopes, start / HUGE, times, rtol=1e-11, atol=1e-18, mxstep=10**6)
    counts = sc.simulate(model, times, solver=solver, seed=1).counts
    np.testing.assert_allclose(counts / HUGE, exact, rtol=0.02)


@both
@pytest.mark.parametrize("prey, end", [(1.3, 3000), (2, 1100), (5, 500)])
def test_cycles_that_nothing_damps_keep_their_phase(solver, prey, end):
    transitions = ["X -> 2 X @ X", f"X -> Y @ X * Y / {HUGE}", "Y -> @ Y"]
    model = sc.Model({"X": prey * HUGE, "Y": HUGE}, {}, transitions)
    assert_follows(model, lambda x, _: [x[0] * (1 - x[1]), x[1] * (x[0] - 1)], end, solver)


@both
def test_a_weakly_damped_seasonal_disease_over_sixty_years(solver):
    mu, states = 4e-5, {"S": 0.275 * HUGE, "E": 2e11, "I": 1.5e11}
    infection = f"S -> E @ 0.8 * (1 + 0.05 * cos(2 * pi * t / 365)) * S * I / {HUGE}"
    others = [f"-> S @ {mu * HUGE}", "E -> I @ E / 8", "I -> @ I / 5", f"S -> @ {mu} * S"]

    def slopes(x, t):
        new = 0.8 * (1 + 0.05 * np.cos(2 * np.pi * t / 365)) * x[0] * x[2]
        return [mu - new - mu * x[0], new - x[1] / 8, x[1] / 8 - x[2] / 5]

    assert_follows(sc.Model(states, {}, [infection, *others]), slopes, 60 * 365, solver)


def notes_on(beta, gamma):
    model = sc.models.sis(S=10**6, I=10**5)
    draws = {"beta": beta, "gamma": gamma}
    solver = sc.solvers.binomial(dt=0.02)
    return sc.ensemble(model, [0, 250], len(beta), solver=solver, seed=1, draws=draws).notes


def test_one_near_critical_draw_earns_the_note_on_a_given_step():
    """It is at no extreme of either value, nor at any round rank."""
    gamma = np.linspace(0.1, 0.2, 100)
    beta = 1.6 * gamma
    assert not notes_on(beta, gamma)
    beta[93] = gamma[93] * 1.001
    assert "moves the mean-field" in notes_on(beta, gamma)


@pytest.mark.parametrize("solver", ["tau", "binomial", sc.solvers.binomial(dt=0.5)], ids=str)
def test_no_dose_is_given_that_does_not_exist_and_groups_share_alike(solver):
    transitions = [f"{x} + Z -> V @ 750 * ({x} > 0) * (Z >= 1)" for x in "AB"] + ["-> Z @ 300"]
    model = sc.Model({"A": 10**5, "B": 10**5, "V": 0, "Z": 500}, {}, transitions, not_people=["Z"])
    counts = sc.ensemble(model, [0, 4], 40, solver=solver, seed=1).counts.sel(time=4)
    a, b, vaccinated, left = counts.values.T
    np.testing.assert_allclose(vaccinated + left, 1700)
    assert left.min() >= 0 and vaccinated.min() > 1500
    assert_mean(a - b, 0)

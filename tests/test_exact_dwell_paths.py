"""The ODE with exact dwell times between its reports: peaks, conditions, troughs and guards."""

import numpy as np
import pytest
from scipy import integrate

import stochcomp as sc

EXACT, Do = sc.solvers.ode(dwells="exact"), sc.Intervention


def sir(stay="Gamma(mean=2, shape=3)", *, S=9990, cases=10, beta=1.5, **more):
    transitions = {"infection": "S -> I @ beta * S * I / N", "recovery": f"I -> R after {stay}"}
    return sc.Model({"S": S, "I": cases, "R": 0}, {"beta": beta}, transitions).extend(**more)


@pytest.mark.parametrize("times", [[0, 600], np.arange(0, 70, 7)], ids=["ends", "weekly"])
def test_the_peak_of_the_plain_epidemic(times):
    run = sc.simulate(sir("Exponential(mean=2)"), times, solver=EXACT)
    assert run.peak == pytest.approx(1e4 - 1e4 / 3 * (1 + np.log(3 * 0.999)), rel=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        sir("LogNormal(mean=2, sd=1)"),
        sir("Fixed(2)"),
        sir("Weibull(mean=2, shape=2)", beta=sc.steps({0: 1.5, 4.37: 0.1})),
        sir("Weibull(mean=2, shape=2)", beta="1.5 if t < 4.37 else 0.1"),
        sir("Fixed(2.3)", beta=0.2),
    ],
    ids=["smooth", "fixed", "a corner", "a corner inside a step", "a jump"],
)
def test_the_peak_does_not_depend_on_the_reports(model):
    coarse = sc.simulate(model, [0, 30], solver=EXACT)
    around = float(coarse.peak_time) + np.r_[-0.1, -0.01, -1e-7, 0.01, 0.1]
    fine = sc.simulate(model, np.union1d(np.arange(0, 30, 0.25), around), solver=EXACT)
    infected = fine.counts.sel(state="I")
    assert coarse.peak == pytest.approx(float(infected.max()), rel=3e-5)
    assert infected.idxmax() == around[2]


def test_a_tail_is_no_fade_out_and_a_fixed_stay_is():
    bring = {"interventions": {"bring": Do(at=[100, 200], move="-> I", count=1)}}
    tailed, fixed = (sir(law, beta=0, **bring) for law in ("Gamma(mean=2, sd=0.9)", "Fixed(2)"))
    run = quietly(tailed, 300)
    assert run.fade_outs == 0 and np.isnan(run.fade_out_time) and np.isnan(run.extinction_time)
    run = sc.simulate(fixed, [0, 300], solver=EXACT)
    np.testing.assert_allclose([run.fade_outs, run.fade_out_time, run.extinction_time], [3, 2, 202])
    culled = sir(interventions={"cull": Do(at=60, set={"I": 0})})
    assert sc.simulate(culled, [0, 99], solver=EXACT).extinction_time == 60


def quietly(model, end):
    with pytest.warns(sc.ValidityWarning, match="rises again"):
        return sc.simulate(model, [0, end], solver=EXACT)


def test_small_amounts_keep_their_precision():
    transitions = ["A -> B @ 3 * A", "B -> C after Exponential(mean=1)"]
    run = sc.simulate(sc.Model({"A": 1e-12, "B": 0, "C": 0}, {}, transitions), [0, 3], solver=EXACT)
    expected = 1.5e-12 * (np.exp(-3) - np.exp(-9))
    np.testing.assert_allclose(run.counts.sel(state="B")[1], expected, rtol=1e-5)


def test_the_infection_comes_back_from_the_tail_of_a_stay():
    model = sir("Exponential(mean=2)", S=1e6, cases=100, beta=sc.steps({0: 0, 150: 1.5}))
    with pytest.warns(sc.ValidityWarning, match="rises again"):
        infected = sc.simulate(model, [0, 150, 225], solver=EXACT).counts.sel(state="I")
    np.testing.assert_allclose(infected[1], 100 * np.exp(-75), rtol=1e-5)

    def slopes(_, y):  # of S and of log I
        return [-1.5 * y[0] * np.exp(y[1]) / 1_000_100, 1.5 * y[0] / 1_000_100 - 0.5]

    path = integrate.solve_ivp(slopes, [0, 75], [1e6, np.log(100) - 75], rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(infected[2], np.exp(path.y[1, -1]), rtol=1e-5)


@pytest.mark.parametrize("when", ["I == 5000", "5000 <= I <= 5100", "I % 5000 == 0"])
def test_a_value_that_is_passed_fires(when):
    more = {"S": 1e6, "cases": 100, "beta": 0.3}
    model = sir("LogNormal(mean=10, sd=5)", **more)
    passed, exceeded = (
        sc.simulate(model.extend(interventions={"stop": Do(when=text, set={"beta": 0})}), [0, 300])
        for text in (when, "I > 5000")
    )
    assert passed.peak == pytest.approx(5000) and passed.counts.sel(state="R")[-1] < 7500
    np.testing.assert_allclose(passed.counts, exceeded.counts, rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize(
    "when, n", [("t == 5.3", 1), ("t % 7 == 3", 14), ("t % 7 == 0", 15), ("t % 7 > 6.9", 14)]
)
def test_an_instant_fires_within_a_long_step(when, n):
    bring = {"bring": Do(when=when, move="-> X", count=1, repeat=True)}
    model = sc.Model({"X": 0, "Y": 9}, {}, ["Y -> after Fixed(500)"], interventions=bring)
    assert sc.simulate(model, [0, 100], solver="ode").counts.sel(state="X")[1] == n

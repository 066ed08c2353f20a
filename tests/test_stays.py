"""One rule for a stay under every solver: the share that has been served is kept."""

import numpy as np
import pandas as pd
import pytest
from sampling_error import assert_chance, assert_mean
from scipy import integrate, stats

import stochcomp as sc

EXACT, Do, AGES = sc.solvers.ode(dwells="exact"), sc.Intervention, {"age": ["young", "old"]}
AGEING = "I -> I[age + 1] @ 0.3 * I"


def ill(law, *more, n=1, params=None, **others):
    transitions = [f"I -> R after {law}", *more]
    return sc.Model({"I": [n, 0], "R": 0}, params or {}, transitions, dims=AGES, **others)


def recovered(result):
    return result.counts.sel(state="R").sum("age")


def recovered_by(time, means, cdf):
    """For someone who starts young and ages at the rate 0.3."""
    young, old = means

    def moving_at(age):
        return 0.3 * np.exp(-0.3 * age) * cdf(age / young + (time - age) / old)

    corner = np.clip((time - old) / (1 - old / young), 0, time)
    moved = integrate.quad(moving_at, 0, time, points=[corner])[0]
    return moved + np.exp(-0.3 * time) * cdf(time / young)


def fixed(progress):
    return float(progress >= 1)


@pytest.mark.parametrize("means", [[2, 5], [5, 2], [4.3, 1.7]])
@pytest.mark.parametrize("times", [[0, 3.2], [0, 2, 3.2, 5, 7]])
def test_ageing_out_of_a_fixed_stay_under_the_ode(means, times):
    curve = sc.simulate(ill("Fixed(m)", AGEING, params={"m": means}), times, solver="ode")
    expected = [recovered_by(time, means, fixed) for time in times[1:]]
    np.testing.assert_allclose(recovered(curve)[1:], expected, atol=1e-5)


@pytest.mark.parametrize("means", [[2, 5], [5, 2]])
def test_ageing_out_of_a_fixed_stay_in_runs(means):
    model, chance = ill("Fixed(m)", AGEING, params={"m": means}), recovered_by(3.2, means, fixed)
    runs = sc.ensemble(model, [0, 3.2], 20_000, solver="abm", seed=1)
    assert_chance(recovered(runs)[:, 1], chance)
    # A step errs by at most the chance of ageing within it.
    crowd = ill("Fixed(m)", AGEING, n=1e9, params={"m": means})
    run = sc.simulate(crowd, [0, 3.2, 5], solver=sc.solvers.binomial(dt=0.05), seed=1)
    assert abs(recovered(run)[1] / 1e9 - chance) < 0.3 * 0.05
    assert recovered(run)[2] == 1e9


MOVES = {
    "an intervention": {"interventions": {"move": Do(at=2, move="I -> I[age + 1]", share=1)}},
    "a register": {
        "interventions": {
            "move": Do(
                table=pd.DataFrame({"time": [2], "from": "young", "to": "old", "count": 10}),
                move=["I"],
            )
        }
    },
    "a schedule": {"params": {"m": sc.steps({0: 5, 2: 2})}},
    "a setting": {"params": {"m": 5}, "interventions": {"cure": Do(at=2, set={"m": 2})}},
}


@pytest.mark.parametrize("change", MOVES)
@pytest.mark.parametrize("solver", ["abm", "ode", sc.solvers.binomial(dt=0.1)], ids=str)
def test_two_fifths_of_a_fixed_stay_are_kept(change, solver):
    model = ill("Fixed(m)", n=10, **{"params": {"m": [5, 2]}} | MOVES[change])
    if not isinstance(solver, str) and change in ("a schedule", "a setting"):
        with pytest.raises(sc.ModelError, match="cannot change.*'abm' or 'ode'"):
            sc.simulate(model, 4, solver=solver)
        return
    run = sc.simulate(model, [0, 2, 3.1, 3.2, 6], solver=solver)
    np.testing.assert_allclose(recovered(run), [0, 0, 0, 10, 10], atol=1e-9)


def test_fixed_stays_with_no_short_ladder_keep_their_lengths():
    more = {"params": {"m": [29, 17]}, **MOVES["an intervention"]}
    stayers = ill("Fixed(m)", n=10, **more).extend(
        states={"I": [10, 3]},
        interventions={"move": Do(at=10, move="I['young'] -> I['old']", count=4)},
    )
    run = sc.simulate(stayers, 30, solver=sc.solvers.binomial(dt=1))
    left = recovered(run).diff("time")
    assert left.sel(time=17) == 3 and left.sel(time=29) == 6
    assert left.sel(time=[21, 22]).sum() == 4  # 10 + 17 * 19 / 29 is 21.1


@pytest.mark.parametrize("solver", ["gillespie", "tau", "abm", "ode", EXACT], ids=str)
@pytest.mark.parametrize("shapes", [[6, 1], [1, 4]])
def test_a_mover_keeps_the_spread_that_they_entered_with(solver, shapes):
    model = ill("Gamma(mean=m, shape=k)", AGEING, n=20, params={"m": [5, 2], "k": shapes})
    chance = recovered_by(3.2, [5, 2], stats.gamma(shapes[0], scale=1 / shapes[0]).cdf)
    if solver in ("ode", EXACT):
        curve = sc.simulate(model, [0, 3.2], solver=solver)
        assert recovered(curve)[1] == pytest.approx(20 * chance, rel=1e-5)
    else:
        runs = sc.ensemble(model, [0, 3.2], 2000, solver=solver, seed=1)
        assert_mean(recovered(runs)[:, 1], 20 * chance)


def test_a_sweep_cannot_part_spreads_that_share_stages():
    model = ill("Gamma(mean=5, sd=2.4 + d * old)", AGEING, params={"d": 0, "old": [0, 1]})
    with pytest.raises(sc.ModelError, match="different spreads"):
        sc.ensemble(model, 3, 2, solver="gillespie", sweep={"d": [0, 0.05]})


@pytest.mark.parametrize("solver", ["abm", EXACT], ids=str)
@pytest.mark.parametrize("law", ["Fixed(m)", "LogNormal(mean=m, shape=0.5)"])
def test_a_mean_that_falls_to_zero_is_refused(solver, law):
    with pytest.raises(sc.ModelError, match="Keep a mean above 0"):
        sc.simulate(ill(law, params={"m": sc.steps({0: 5, 2: 0})}), 4, solver=solver)


@pytest.mark.parametrize("solver", ["abm", "ode"])
def test_rounding_does_not_move_the_end_of_a_fixed_stay(solver):
    orders = {"bring": Do(at=np.arange(1, 8) / 10, move="-> I", count=1)}
    model = sc.Model({"I": 0, "R": 0}, {}, ["I -> R after Fixed(0.2)"], interventions=orders)
    run = sc.simulate(model, np.arange(11) / 10, solver=solver)
    np.testing.assert_allclose(run.counts.sel(state="R"), [0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 7])
    culled = model.extend(
        states={"Q": 0}, interventions={"cull": Do(at=0.3, move="I -> Q", share=1)}
    )
    assert np.isclose(sc.simulate(culled, [0, 0.35], solver=solver).counts.sel(state="R")[1], 1)

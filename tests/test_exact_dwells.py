"""The ODE with exact dwell times, against stages, closed forms and the renewal equation."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sampling_error import ALARM
from scipy import integrate, optimize, stats

import stochcomp as sc
from stochcomp.engine.threads import runs_done
from stochcomp.methods.ode.exact_dwells import passes, refinement

EXACT, TOLERANCE, Do = sc.solvers.ode(dwells="exact"), 1e-5, sc.Intervention
LAWS = {
    "LogNormal(mean=5, shape=0.6)": stats.lognorm(0.6, scale=5 * np.exp(-0.18)),
    "Weibull(mean=5, shape=2)": stats.weibull_min(2, scale=10 / np.sqrt(np.pi)),
    "Gamma(mean=5, sd=2.2)": stats.gamma(25 / 2.2**2, scale=2.2**2 / 5),
    "Gamma(mean=5, shape=0.5)": stats.gamma(0.5, scale=10),
}


def assert_close(values, expected, tolerance=TOLERANCE):
    assert np.max(abs(np.squeeze(values) - expected)) <= tolerance * np.max(expected)


def seir(latent="Gamma(mean=4, shape=2)", ill="Gamma(mean=6, shape=3)", **more):
    transitions = {
        "infection": "S -> E @ beta * S * I / N",
        "onset": f"E -> I after {latent}",
        "recovery": f"I -> R after {ill}",
    }
    states = {"S": 9900, "E": 0, "I": 100, "R": 0}
    return sc.Model(states, {"beta": 0.4, "days": 6, "k": 2}, transitions).extend(**more)


TRADE = pd.DataFrame({"time": [9.5, 20, 20], "from": [*"aba"], "to": [*"bab"], "count": 900})
FEATURES = {
    "plain": seir(),
    "exponential": seir("Exponential(mean=4)", "Exponential(mean=6)"),
    "splits, births and deaths": seir(
        params={"severe": sc.linear({0: 0.1, 40: 0.6})},
        transitions={
            "recovery": "I -> R after Gamma(mean=6, shape=3) with 1 - severe",
            "loss": "I -> after Gamma(mean=9, shape=2) with severe",
            "death": "I -> @ 0.2 * I * I / N + 0.02 * I",
            "birth": "-> S @ 0.01 * N",
        },
    ),
    "ageing, with means by age": seir(
        ill="Gamma(mean=days, shape=3)",
        dims={"age": range(3)},
        params={"days": [3, 8, 5]},
        transitions={f"ageing {x}": f"{x} -> {x}[age + 1] @ 0.1 * {x}" for x in "SEI"},
    ),
    "travel and a register": seir(
        dims={"farm": ["a", "b"]},
        states={"I": [100, 0]},
        params={"M": [[0, 0.05], [0.3, 0]]},
        transitions={"travel": "E -> E[q] @ M[farm, q] * E for q in farm"},
        interventions={"trade": Do(table=TRADE, move=["S", "E", "I"])},
    ),
    "changing rates and means": seir(
        ill="Gamma(mean=days, shape=3)",
        params={
            "beta": "0.4 + 0.1 * cos(t / 5) + 3 * (20.1 < t < 20.35)",
            "days": "care * (6 + sin(t / 7))",
            "care": sc.steps({0: 1, 30.3: 0.6}),
        },
    ),
    "interventions": seir(
        interventions={
            "import": Do(at=3.3, move="-> E", count=50),
            "tracing": Do(at=[25, 31.7], move="E -> R", share=0.5),
            "lockdown": Do(when="I > 600", set={"beta": 0.1}, lasts=8),
            "cull": Do(at=50, set={"I": 20}),
        }
    ),
    "a quick reservoir": seir(
        states={"W": 0},
        not_people=["W"],
        transitions={
            "infection": "S -> E @ beta * S * W / (1e11 + W)",
            "shedding": "-> W @ 1e9 * I",
            "decay": "W -> @ 50 * W",
        },
    ),
    "a stay that begins again": sc.Model(
        {"X": 1}, {}, ["X -> 2 X after Gamma(mean=10, shape=4)", "X -> @ 0.01 * X"]
    ),
}


@pytest.mark.parametrize("model", FEATURES.values(), ids=FEATURES)
def test_whole_shape_gammas_agree_with_stages(model):
    exact, stages = (sc.simulate(model, 60, solver=solver) for solver in (EXACT, "ode"))
    assert exact.attrs["estimated_error"] <= TOLERANCE
    for name, dim in (("counts", "state"), ("flows", "transition")):
        for label in stages[dim]:
            assert_close(exact[name].sel({dim: label}), stages[name].sel({dim: label}))


def test_until_and_a_sweep_over_the_shape():
    model = seir(ill="Gamma(mean=6, shape=k)")
    swept = sc.ensemble(model, 60, 1, solver=EXACT, sweep={"k": [1, 4]}, until="R > 3000")
    for k in (1, 4):
        stages = sc.ensemble(model.replace(k=k), 60, 1, solver="ode", until="R > 3000")
        xr.testing.assert_allclose(swept.sel(k=k, drop=True), stages, rtol=TOLERANCE)


@pytest.mark.parametrize("law, stay", LAWS.items(), ids=LAWS)
def test_a_stay_has_its_own_law(law, stay):
    transitions = ["-> I @ 3", "I -> @ 0.1 * I", f"I -> after {law}"]
    result = sc.simulate(sc.Model({"I": 100}, {}, transitions), 30, solver=EXACT)

    def left(age):
        return stay.sf(age) * np.exp(-0.1 * age)

    expected = [100 * left(t) + 3 * integrate.quad(left, 0, t)[0] for t in range(31)]
    assert_close(result.counts, expected)
    assert result.attrs["notes"] == ""


@pytest.mark.parametrize("law, stay", LAWS.items(), ids=LAWS)
def test_the_growth_rate_solves_the_euler_lotka_equation(law, stay):
    transitions = ["-> E @ 0.6 * I", "E -> I after Fixed(2.3)", f"I -> after {law}"]
    cases = sc.simulate(sc.Model({"E": 0, "I": 1}, {}, transitions), [0, 60, 70]).counts

    def offspring(r):
        infectious = integrate.quad(lambda age: np.exp(-r * age) * stay.sf(age), 0, np.inf)[0]
        return 0.6 * np.exp(-2.3 * r) * infectious

    rate = optimize.brentq(lambda r: offspring(r) - 1, 0.01, 1)
    assert np.log(cases[2] / cases[1]).values / 10 == pytest.approx(rate, rel=TOLERANCE)


def test_the_final_size_depends_on_the_mean_alone():
    result = sc.simulate(seir("LogNormal(mean=4, sd=2)", "Fixed(6)"), [0, 300], record=["counts"])
    share = optimize.brentq(lambda z: 1 - z - 0.99 * np.exp(-2.4 * z), 0.1, 1)
    assert_close(result.counts.sel(time=300, state="R"), 10_000 * share)
    assert np.isnan(result.extinction_time)


def test_fixed_stays_end_at_their_instant():
    transitions = ["E -> I after Fixed(2.5)", "I -> R after Fixed(0.5)", "I -> @ I"]
    model = sc.Model({"E": 8, "I": 0, "R": 0}, {}, transitions, infected=["E", "I"])
    result = sc.simulate(model, [0, 2.499, 2.5, 2.75, 3, 9], solver="ode")
    assert_close(result.counts.sel(state="I"), [0, 0, 8, 8 * np.exp(-0.25), 0, 0])
    assert_close(result.counts.sel(state="R", time=3), 8 * np.exp(-0.5))
    assert result.extinction_time == pytest.approx(3)
    assert sc.simulate(model, [0, 9], solver="ode", until="I > 1").stop_time == pytest.approx(2.5)


def test_a_delay_equation_by_its_steps():
    """X' = X(t) - X(t - 1) + ..., for births at rate 1 and a life of exactly 1."""
    model = sc.Model({"X": 1}, {}, ["-> X @ X", "X -> after Fixed(1)"])
    times = np.array([0, 0.3, 1, 1.4, 1.9])
    expected = np.exp(times) - (times >= 1) * times * np.exp(times - 1)
    tight = sc.solvers.ode(tolerance=1e-7)
    assert_close(sc.simulate(model, times, solver=tight).counts, expected, 1e-7)


def test_movers_keep_the_spread_that_they_entered_with():
    transitions = ["I -> after Gamma(mean=5, shape=k)", "I -> I[age + 1] @ 0.4 * I"]
    model = sc.Model({"I": [10, 1]}, {"k": [4.5, 1.5]}, transitions, dims={"age": ["young", "old"]})
    left = [stats.gamma(k, scale=5 / k).sf(range(16)) for k in (4.5, 1.5)]
    assert_close(sc.simulate(model, 15).counts.sum("age"), 10 * left[0] + left[1])


def test_auto_and_fixed_stays_select_it_and_the_result_says_so(capsys):
    def dwells(result):
        return json.loads(result.attrs["solver_options"])["dwells"]

    assert dwells(sc.simulate(seir(), 5)) == "stages"
    assert "dwell" not in capsys.readouterr().out
    assert dwells(result := sc.simulate(seir("LogNormal(mean=4, sd=2)"), 5)) == "exact"
    assert "dwell times are exact" in capsys.readouterr().out
    xr.testing.assert_identical(sc.rerun(result), result)
    assert dwells(sc.simulate(seir("Fixed(4)"), 5, solver="ode")) == "exact"
    by_shape = seir("Gamma(mean=4, shape=k)")
    assert dwells(sc.ensemble(by_shape, 5, 1, sweep={"k": [2, 2.5]})) == "exact"
    with pytest.raises(sc.ModelError, match="Did you mean 'exact'"):
        sc.solvers.ode(dwells="exakt")


def test_a_bad_rate_names_its_run():
    model = seir("Fixed(4)", transitions={"import": "-> E @ k - t"})
    with pytest.raises(sc.ModelError, match="'import' is negative.* in run 1"):
        sc.ensemble(model, 5, 2, draws={"k": [9, 2]})


def test_a_tolerance_out_of_reach_is_said_or_refused(monkeypatch):
    tight = sc.solvers.ode(dwells="exact", tolerance=1e-13)
    monkeypatch.setattr(refinement, "PATIENCE", 1e6)
    with pytest.warns(sc.ValidityWarning, match="estimated error is"):
        sc.simulate(seir(), 30, solver=tight)
    monkeypatch.setattr(refinement, "PATIENCE", np.inf)
    monkeypatch.setattr(refinement, "MOST_WORK", 1e7)
    with pytest.raises(sc.ModelError, match="beyond reach"):
        sc.simulate(seir(), 30, solver=tight)


@pytest.mark.parametrize("n_places, n_times", [(3000, 10_000), (1, 100_000)])
def test_too_large_a_call_is_refused_before_any_pass(monkeypatch, n_places, n_times):
    monkeypatch.delattr(passes, "new_pass")
    model = sc.Model(
        {"I": 1}, {}, ["I -> after LogNormal(mean=9, sd=4)"], dims={"at": range(n_places)}
    )
    with pytest.raises(sc.ModelError, match="dwells='stages'"):
        sc.simulate(model, np.linspace(0, 50, n_times), solver=EXACT)


def test_progress_rises_within_a_run_and_pauses_change_nothing(monkeypatch):
    whole, shown = sc.simulate(seir(), [0, 60], solver=EXACT), []
    show = passes.show_progress

    def watch(outer, *where):
        show(outer, *where)
        shown.append(runs_done([outer]))

    monkeypatch.setattr(passes, "show_progress", watch)
    monkeypatch.setattr(passes, "WORK_BETWEEN_PAUSES", 1e4)
    xr.testing.assert_allclose(sc.simulate(seir(), [0, 60], solver=EXACT), whole, rtol=1e-9)
    assert shown == sorted(shown) and 0 < shown[0] < 0.1 and 0.4 < shown[-1] < 1


def test_the_mean_of_many_individuals_approaches_it():
    """The bias is of order 1 / N, and here far below the sampling error."""
    model = seir(
        "Fixed(3)",
        "LogNormal(mean=days, shape=0.7)",
        dims={"age": ["young", "old"]},
        states={"S": 20_000, "I": 1000},
        params={"days": [4, 8]},
        transitions={f"ageing {x}": f"{x} -> {x}[age + 1] @ 0.03 * {x}" for x in "EI"},
        interventions={"tracing": Do(at=10, move="E -> R", share=0.5)},
    )
    limit = sc.simulate(model, [0, 12, 25]).counts[1:]
    runs = sc.ensemble(model, [0, 12, 25], 60, solver="abm", seed=1).counts[:, 1:]
    errors = (runs.mean("run") - limit) / runs.std("run", ddof=1) * np.sqrt(60)
    assert abs(errors).max() < stats.t.isf(ALARM / 2 / errors.size, 59)


def test_a_total_rate_keeps_a_state_empty_and_loses_nobody():
    transitions = ["V -> S after Fixed(4)", "-> S @ 30", "S -> R @ 100 * (S > 0)"]
    result = sc.simulate(sc.Model({"V": 70, "S": 140, "R": 0}, {}, transitions), 8, solver="ode")
    assert_close(result.counts.sum("state"), 210 + 30 * np.arange(9))
    assert_close(result.counts.sel(state="S"), [140, 70, 0, 0, 70, 0, 0, 0, 0])

"""Calls, summaries and plots of models with own dimensions, computed counts, noise and units."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import stochcomp as sc

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
STRAINS = sc.Model(
    dims={"strain": ["a", "b"]},
    state_dims={"S": [], "R": []},
    states={"S": 400, "I": [3, 2], "R": 0},
    params={"beta": [0.25, 0.3], "N": "S + total(I) + R"},
    transitions={"infect": "S -> I @ beta * S * I / N", "recover": "I -> R @ 0.1 * I"},
)
VECTORS = sc.Model(
    dims={"age": ["young", "old"], "patch": ["x", "y", "z"]},
    state_dims={"S": ["age"], "I": ["age"], "R": ["age"], "U": ["patch"], "V": ["patch"]},
    states={"S": 200, "I": 2, "R": 0, "U": 300, "V": 1},
    params={"N": "total(S) + total(I) + total(R)"},
    transitions={
        "bite": "S -> I @ 0.2 * S * total(V) / N",
        "recover": "I -> R @ 0.2 * I",
        "feed": "U -> V @ 0.2 * U * total(I) / N",
        "die": "V -> U @ 0.2 * V",
    },
)
COMPUTED = sc.Model(
    states={"S": "people - I0", "I": "I0", "R": 0},
    params={"people": 500, "I0": 4, "beta": 0.3},
    transitions={"infect": "S -> I @ beta * S * I / N", "recover": "I -> R @ 0.1 * I"},
)
NOISY = COMPUTED.extend(params={"w": sc.gamma_noise(0.5, 1), "beta": "0.3 * w"})


def runs_of(model, times=900, n_runs=20, solver="gillespie", **more):
    return sc.ensemble(model, times, n_runs, solver=solver, seed=1, **more)


@pytest.mark.parametrize("record", [["counts", "flows"], ["counts"], ["flows"]])
@pytest.mark.parametrize("solver", ["gillespie", "tau", "binomial", "abm"])
def test_a_pooled_state_is_counted_once(solver, record):
    whole, runs = runs_of(STRAINS, solver=solver), runs_of(STRAINS, solver=solver, record=record)
    each = sc.outbreaks(runs)
    assert (each.final_size == whole.R.sel(time=900)).all()
    assert (each.major == (each.final_size - 5 > 405 ** (2 / 3))).all()
    assert sc.extinction(runs).p_extinct == 1


def test_one_strain_has_its_own_cases():
    runs = runs_of(STRAINS)
    of_b = runs.flows.sel(strain="b", transition="recover").sum("time")
    assert (sc.outbreaks(runs.sel(strain="b")).final_size == of_b).all()
    assert "final_size" not in sc.outbreaks(runs.sel(strain="b").drop_vars("flows"))
    weekly = runs.coarsen(time=53).sum(keep_attrs=True)
    assert (sc.outbreaks(weekly).final_size == runs.R.sel(time=900)).all()
    with pytest.raises(sc.ModelError, match="balance|first count"):
        sc.outbreaks(runs.assign(S=runs.S * 2))


def test_hosts_and_vectors_with_no_dimension_in_common():
    runs = runs_of(VECTORS, 1500, 6)
    each, ever = sc.outbreaks(runs), runs.R.sel(time=1500)
    assert (each.final_size == ever.sum("age")).all()
    assert (each.vector_cases == runs.die.sum(["time", "patch"])).all()
    assert (each.peak == runs.peak).all()
    assert (sc.outbreaks(runs.sel(age="old")).final_size == ever.sel(age="old")).all()
    xr.testing.assert_equal(sc.rerun(runs.sel(run=[2], patch="y")), runs.sel(run=[2], patch="y"))


def test_plots_draw_a_pooled_state_once():
    run = sc.simulate(STRAINS, 50, solver="gillespie", seed=1)
    assert [line.get_ydata()[0] for line in sc.plot(run).lines] == [400, 5, 0]
    panels = sc.plot(run, facet="strain")
    assert [line.get_ydata()[0] for line in panels[1].lines] == [400, 2, 0]
    assert "S (every strain)" in [text.get_text() for text in panels[0].figure.legends[0].texts]
    sc.plot(runs_of(VECTORS, 60), ["I", "V", "bite"], facet="patch")


@pytest.mark.parametrize("model", [STRAINS, VECTORS, COMPUTED, NOISY])
def test_check_compare_and_explore(model):
    assert "refused" not in sc.check(model, 30).verdict
    assert np.isfinite(sc.compare(model, 30, ["ode"], 20, seed=1).estimate).all()
    assert sc.explore(model, n_runs=5).picture.value


def test_the_note_on_a_small_population_counts_each_person_once():
    notes = sc.simulate(STRAINS.replace(S=60), 5, solver="ode").attrs["notes"]
    assert "population of 65 " in notes


def test_questions_work_out_each_runs_initial_counts():
    study = {"draws": {"I0": np.arange(1, 21)}, "sweep": {"people": [100, 900]}}
    whole = runs_of(COMPUTED, **study)
    each = sc.outbreaks(runs_of(COMPUTED, record=["flows"], **study))
    assert (each.final_size == whole.counts.sel(state="R", time=900)).all()
    assert (each.major == (each.final_size - each.I0 > each.people ** (2 / 3))).all()


def test_a_computed_count_must_be_whole_and_not_negative():
    with pytest.raises(sc.ModelError, match=r"round\(people - I0\)"):
        runs_of(COMPUTED, draws={"I0": [1] * 19 + [1.5]})
    with pytest.raises(sc.ModelError, match="initial count is -1"):
        runs_of(COMPUTED, 5, 1, "ode", sweep={"I0": [1, 501]})
    first = runs_of(COMPUTED, 5, record=["snapshot"])
    with pytest.raises(sc.ModelError, match="only initial counts"):
        runs_of(COMPUTED, 10, start=first, scenarios={"more": {"I0": 9}})


def test_cumulative_flows_are_recorded_and_drawn():
    runs = runs_of(STRAINS, 30, record=["flows", "cumulative( 'infect' )"])
    so_far = runs.flows.sel(transition="infect", drop=True).cumsum("time")
    assert (runs["cumulative(infect)"] == so_far).all()
    line = sc.plot(runs.sel(run=0), "cumulative(infect)").lines[0]
    assert (line.get_ydata() == so_far.sel(run=0).sum("strain")).all()


def test_noise_makes_the_ode_an_ensemble():
    runs = runs_of(NOISY, 200, 30, "ode")
    assert sc.outbreaks(runs).final_size.std() > 1
    xr.testing.assert_equal(sc.rerun(runs.sel(run=[4, 5])), runs.sel(run=[4, 5]))
    assert sc.plot(runs).collections
    bias = sc.compare(NOISY, 100, ["ode"], 50, seed=1).sel(solver="ode", quantity="peak")
    assert bias.bias_low < bias.bias < bias.bias_high
    with pytest.raises(sc.ModelError, match="never dies out"):
        sc.extinction(runs)
    with pytest.raises(sc.ModelError, match="no noise"):
        runs_of(NOISY, branching=True)


@pytest.mark.parametrize("solver", ["gillespie", "binomial", "ode"])
def test_a_runs_noise_is_the_same_in_every_scenario(solver):
    plans = {"base": {}, "slow": {"beta": "beta / 2"}, "shifted": {"w": "w + (t > 5)"}}
    runs = runs_of(NOISY, 10, 4, solver, scenarios=plans, record=["w", "counts"])
    base, slow, shifted = runs.w.values
    assert (base == slow).all() and np.allclose(shifted - base, runs.time > 5)
    base, _, shifted = runs.counts.sel(time=slice(5)).values
    assert (base == shifted).all()


def test_the_time_unit_is_that_of_durations_and_labels():
    weekly, days = COMPUTED.extend(time_unit="week"), pd.Timedelta(days=14)
    runs = runs_of(weekly, days, 2, sweep={"beta": [days]}, draws={"I0": [days, 2 * days]})
    assert runs.time.values.tolist() == [0, 1, 2] and runs.beta == 2 and runs.I0[1] == 4
    assert sc.plot(runs).get_xlabel() == "time (weeks)"
    dates = pd.date_range("2024-01-01", periods=81, freq="7D")
    by_date, by_number = (sc.compare(weekly, each, ["ode"], 10, seed=1) for each in (dates, 80))
    xr.testing.assert_allclose(by_date.estimate, by_number.estimate)


def test_compare_and_check_go_on_from_a_start():
    plans = {"a": {}, "b": {"beta": 0}}
    first = runs_of(COMPUTED.replace(I0=50), 5, record=["counts", "snapshot"], scenarios=plans)
    model, last = COMPUTED.replace(I0=50), first.sel(scenario="b")
    found = sc.compare(model, 20, ["tau", "ode"], 20, seed=1, start=last, major=0).estimate
    assert np.allclose(found.sel(quantity="peak"), last.counts.sel(state="I", time=5).mean())
    assert sc.check(model, 20, "tau", start=first).verdict.dims == ("scenario", "solver")
    verdict = sc.check(model, 20, "ode", scenarios={"many": {}, "one": {"I0": 1}}).verdict
    assert verdict.values.ravel().tolist() == ["sound", "in doubt"]


def test_filtered_paths_are_not_taken_for_independent_runs():
    model = COMPUTED.extend(observations={"seen": "Poisson(flow(infect) + 0.1)"})
    data = pd.DataFrame({"time": [1, 2, 3], "seen": [1, 2, 2]})
    paths = sc.particle_filter(model, data, 300, solver="binomial", seed=1)
    chances = sc.extinction(paths)
    assert "p_extinct_low" not in chances and "share ancestors" in chances.attrs["notes"]
    assert (sc.outbreaks(paths).final_size == 500 - paths.counts.sel(state="S", time=3)).all()
    with pytest.raises(sc.ModelError, match="made by particle_filter"):
        sc.rerun(paths)

"""Scenarios: what they mean, that they are paired, and that they share their past exactly."""

import warnings

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import stochcomp as sc
from stochcomp.compiler.binding import template

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
RANDOM = ["gillespie", "tau", "binomial", sc.solvers.binomial(dt=0.25), "abm"]
SOLVERS = [*RANDOM, "ode"]
SIR = sc.Model(
    states={"S": 990, "I": 10, "R": 0},
    params={"beta": 0.3, "gamma": 0.1},
    transitions={"infect": "S -> I @ beta * S * I / N", "recover": "I -> R @ gamma * I"},
)
ARRIVALS = sc.Model(states={"X": 0}, params={"a": 1, "b": 0}, transitions={"in": "-> X @ a + b"})
AGES = sc.Model(
    dims={"age": ["young", "old"]},
    states={"S": 500, "I": 5, "R": 0},
    params={"C": [[0.2, 0.1], [0.1, 0.2]], "gamma": 0.1},
    transitions={
        "infect": "S -> I @ S * sum(C[age, j] * I[j] / N[j] for j in age)",
        "recover": "I -> R @ gamma * I",
    },
)
KEEP = ["counts", "flows", "snapshot"]


def runs_of(model, solver, times=40, n_runs=12, **more):
    n_runs = n_runs if solver != "ode" or "draws" in more else 1
    return sc.ensemble(model, times, n_runs, solver=solver, seed=1, **more)


def last(runs):
    return runs.counts.isel(time=-1, state=0)


def stored(runs, path):
    runs.to_netcdf(path / "runs.nc")
    return xr.load_dataset(path / "runs.nc")


@pytest.mark.parametrize("solver", SOLVERS, ids=str)
def test_a_scenario_is_its_model_alone(solver):
    plans = {"base": {}, "both": {"gamma": {"young": 0.2, "old": 0.1}, "I": 20}}
    plans["closed"] = {"C": [[0.1, 0], [0, 0.2]]}
    runs = runs_of(AGES, solver, scenarios=plans)
    assert runs.counts.dims == ("scenario", "run", "time", "state", "age")
    for name, changes in plans.items():
        alone, own = runs_of(AGES.replace(**changes), solver), runs.sel(scenario=name, drop=True)
        xr.testing.assert_allclose(own[list(alone)], alone, rtol=0, atol=1e-9)


def test_a_name_in_its_own_change_is_the_own_value():
    plans = {"own": {}, "half": {"a": "a / 2"}, "fixed": {"a": 7}, "sum": {"a": "a + b", "b": 1}}
    plans["later"] = {"a": sc.steps({0: 0, 5: 1})}
    expected = np.array([[20, 40], [10, 20], [70, 70], [40, 60], [5, 5]])
    drawn = runs_of(ARRIVALS, "ode", 10, 2, draws={"a": [2, 4]}, scenarios=plans)
    swept = runs_of(ARRIVALS, "ode", 10, sweep={"a": [2, 4]}, scenarios=plans)
    plain = runs_of(ARRIVALS.replace(a="2 + 0 * b"), "ode", 10, scenarios=plans)
    np.testing.assert_allclose(last(drawn), expected)
    np.testing.assert_allclose(last(swept).squeeze("run"), expected)
    np.testing.assert_allclose(last(plain).squeeze("run"), expected[:, 0])
    assert drawn.a.values.tolist() == swept.a.values.tolist() == [2, 4]


def test_numbers_compile_nothing():
    options = {"draws": {"beta": stats.uniform(0.2, 0.2)}}
    runs_of(SIR, "tau", **options)
    before = template.cache_info().misses
    plans = {"a": {"beta": "0.7 * beta"}, "b": {"beta": 0.1, "gamma": "gamma * 2", "I": "2 * I"}}
    runs_of(SIR, "tau", scenarios=plans, **options)
    assert template.cache_info().misses == before


LOCKED = SIR.extend(
    params={"day": 20, "cut": 0},
    interventions={"lock": sc.Intervention(at="day", set={"beta": "beta * (1 - cut)"}, lasts=9)},
)
FADING = SIR.extend(params={"q": 0, "day": 20, "beta": "0.3 * exp(-q * max(t - day, 0))"})
STAYS = {"recover": "I -> R after Fixed(8)"}
FROM_20 = {
    "steps": (SIR, {"beta": sc.steps({0: 0.3, 20: 0.1})}),
    "idle steps": (SIR, {"beta": sc.steps({0: 0.3, 7.3: 0.3, 20: 0.1})}),
    "linear": (SIR, {"beta": sc.linear({20: 0.3, 25: 0.05})}),
    "formula": (SIR, {"beta": "beta * (0.3 if t >= 20 else 1)"}),
    "number in a formula": (FADING, {"q": 0.2}),
    "date in a formula": (FADING.replace(q=0.2, day=33), {"day": 20}),
    "strength": (LOCKED, {"cut": 0.7}),
    "date": (LOCKED.replace(cut=0.7, day=1000), {"day": 20}),
    "matrix": (AGES, {"C": sc.steps({0: [[0.2, 0.1], [0.1, 0.2]], 20: [[0.1, 0], [0, 0.1]]})}),
    "by stratum": (AGES, {"gamma": sc.steps({0: [0.1, 0.1], 20: [0.1, 0.4]})}),
}


@pytest.mark.parametrize("solver", SOLVERS, ids=str)
@pytest.mark.parametrize("way", FROM_20)
def test_scenarios_agree_exactly_until_they_part(way, solver):
    model, changes = FROM_20[way]
    runs = runs_of(model, solver, scenarios={"base": {}, "other": changes})
    for name in ("counts", "flows"):
        gap = runs[name].diff("scenario")
        assert not gap.sel(time=slice(20)).any() and gap.any()
    assert "in law" not in runs.attrs["notes"]


@pytest.mark.parametrize("solver", ["binomial", "abm", "ode"])
def test_fixed_stays_share_their_past(solver):
    plans = {"base": {}, "fast": {"beta": sc.steps({0: 0.3, 20: 3})}}
    gap = runs_of(SIR.extend(transitions=STAYS), solver, scenarios=plans).counts.diff("scenario")
    assert not gap.sel(time=slice(20)).any() and gap.any()


def test_sharing_a_past_keeps_each_law():
    plans = {"base": {}, "at 4": {"a": "a * (1 + (t > 4))"}, "at 7": {"a": "a + max(t - 7, 0)"}}
    runs = runs_of(ARRIVALS, "gillespie", 10, 4000, draws={"a": [2] * 4000}, scenarios=plans)
    means = np.array([20, 32, 24.5])
    assert (abs(last(runs).mean("run") - means) < 4 * np.sqrt(means / 4000)).all()
    gap = runs.counts - runs.counts.sel(scenario="base")
    assert not gap.sel(time=slice(4)).any() and not gap.sel(scenario="at 7", time=slice(7)).any()


def test_a_recorded_number_stays_the_scenarios_own():
    runs = runs_of(FADING, "tau", scenarios={"a": {}, "b": {"q": 0.2}}, record=["q"])
    assert (runs.q.sel(scenario="b") == 0.2).all() and "in law" in runs.attrs["notes"]


def test_pairs_differ_less_than_strangers():
    runs = runs_of(SIR, "gillespie", 150, 200, scenarios={"a": {}, "b": {"beta": 0.299}})
    a, b = runs.counts.sel(state="R", time=30).values
    assert np.std(a - b) < np.std(a - np.roll(b, 1)) / 2


PLANS = {"base": {}, "less": {"beta": "0.7 * beta", "S": 400}, "late": FROM_20["formula"][1]}
STUDY = {"draws": {"beta": stats.uniform(0.2, 0.2)}, "sweep": {"gamma": [0.1, 0.2]}}


@pytest.mark.parametrize("solver", ["tau", "ode"])
def test_files_blocks_and_reruns_have_the_same_numbers(solver, tmp_path):
    options = {"scenarios": PLANS, "record": KEEP, "until": "R > 600", **STUDY}
    runs = runs_of(SIR, solver, **options)
    xr.testing.assert_equal(runs_of(SIR, solver, chunks=5, **options).compute(), runs)
    again = stored(runs, tmp_path)
    xr.testing.assert_equal(sc.rerun(again), runs)
    for chosen in ({"scenario": "late", "run": [3, 4]}, {"scenario": ["late", "less"]}):
        xr.testing.assert_equal(sc.rerun(again.sel(chosen)), runs.sel(chosen))
    one = sc.simulate(SIR, 40, solver=solver, seed=1, run=0, scenarios=PLANS)
    xr.testing.assert_equal(one, runs_of(SIR, solver, scenarios=PLANS).sel(run=0))


@pytest.mark.parametrize("chunks", [None, 5])
def test_questions_know_each_scenarios_model(chunks):
    plans = {"big": {"S": 99_990}, "small": {"S": 200, "beta": "beta + gamma"}}
    options = {"times": 300, "record": ["flows"], "sweep": {"beta": [0.2, 0.3]}}
    runs = runs_of(SIR, "tau", scenarios=plans, chunks=chunks, **options)
    alone = runs_of(SIR.replace(S=200), "tau", **options | {"sweep": {"beta": [0.2 + 0.1, 0.4]}})
    for question in (sc.outbreaks, sc.extinction):
        expected = question(alone).assign_coords(beta=[0.2, 0.3])
        xr.testing.assert_equal(question(runs).sel(scenario="small", drop=True), expected)
        xr.testing.assert_equal(question(runs.sel(scenario="small", drop=True)), expected)
    relabelled = sc.outbreaks(runs.assign_coords(scenario=["small", "big"]))
    assert relabelled.final_size.sel(scenario="big").max() <= 210
    with pytest.raises(sc.ModelError, match="not those of one of the scenarios"):
        sc.outbreaks(runs.mean("scenario", keep_attrs=True))


def test_plot_has_a_panel_for_each_scenario():
    runs = runs_of(SIR, "tau", scenarios=PLANS, sweep={"beta": [0.05, 0.3]})
    panels = sc.plot(runs, "I")
    assert panels.shape == (3, 2) and panels[1, 0].get_title().startswith("less, beta = 0.05")
    sc.plot(runs.sel(scenario="late"), lines=True)


def test_a_scenario_stays_with_its_runs(tmp_path):
    plans = {"all": {}, "half": {"a": "a / 2"}, "more": {"a": "a + b", "b": 1}}
    options = {"solver": "ode", "record": KEEP}
    first = sc.ensemble(ARRIVALS, 10, 2, draws={"a": [2, 4]}, scenarios=plans, **options)
    first = stored(first, tmp_path)
    for again in (None, plans):
        later = sc.ensemble(ARRIVALS, 20, 2, start=first, scenarios=again, **options)
        np.testing.assert_allclose(last(later), [[40, 80], [20, 40], [80, 120]])
        xr.testing.assert_equal(sc.rerun(stored(later, tmp_path)), later)
    half = first.sel(scenario="half", drop=True)
    assert sc.simulate(ARRIVALS, 20, start=half, solver="ode").scenario == "half"
    ways = {"kept": {}, "lifted": {"a": "a"}, "none": {"a": 0}}
    branches = sc.ensemble(ARRIVALS, 20, 2, start=half, scenarios=ways, **options)
    np.testing.assert_allclose(last(branches), [[20, 40], [30, 60], [10, 20]])
    with pytest.raises(sc.ModelError, match="which of them 'kept'"):
        sc.ensemble(ARRIVALS, 20, 2, start=first, scenarios=ways, **options)
    with pytest.raises(sc.ModelError, match="scenario 'more': the model gives 'b' another"):
        sc.ensemble(ARRIVALS.replace(b=5), 20, 2, start=first, **options)


def test_scenarios_change_what_a_start_has_drawn():
    first = runs_of(ARRIVALS, "ode", 10, 2, draws={"a": [2, 4]}, record=KEEP)
    plans = {"as now": {}, "half": {"a": "a / 2"}}
    later = sc.ensemble(ARRIVALS, 20, 4, solver="ode", start=first, scenarios=plans)
    np.testing.assert_allclose(last(later), [[40, 80] * 2, [30, 60] * 2])
    with pytest.raises(sc.ModelError, match="initial X"):
        sc.ensemble(ARRIVALS, 20, 2, solver="ode", start=first, scenarios={"a": {"X": 5}})


def test_a_change_that_comes_too_late_is_refused():
    first = runs_of(LOCKED, "tau", 30, 4, draws={"day": [20, 21, 22, 23]}, record=KEEP)
    with pytest.raises(sc.ModelError, match="scenario 'late'.*too late"):
        runs_of(LOCKED, "tau", 60, 4, start=first, scenarios={"late": {"day": "day + 20"}})


def test_snapshots_with_other_stages_go_on():
    model = SIR.extend(
        params={"k": 2}, transitions={"recover": "I -> R after Gamma(mean=8, shape=k)"}
    )
    first = runs_of(model, "tau", 10, scenarios={"two": {}, "three": {"k": 3}}, record=KEEP)
    later = runs_of(model, "tau", 20, start=first)
    alone = runs_of(model.replace(k=3), "tau", 10, record=KEEP)
    alone = runs_of(model.replace(k=3), "tau", 20, start=alone)
    xr.testing.assert_equal(later.counts.sel(scenario="three", drop=True), alone.counts)
    xr.testing.assert_equal(
        sc.outbreaks(later).sel(scenario="two", drop=True).major * 0, sc.outbreaks(alone).major * 0
    )


def test_branching_follows_each_scenario():
    plans = {"low": {"beta": 0.15}, "high": {"beta": 0.5}}
    model = SIR.replace(I=1, S=10**6)
    runs = runs_of(model, "gillespie", 1000, 2000, branching=True, record=[], scenarios=plans)
    p = np.array([0.1 / 0.15, 0.1 / 0.5])
    assert (abs(sc.extinction(runs).p_extinct - p) < 4 * np.sqrt(p * (1 - p) / 2000)).all()


def test_notes_name_the_scenario_once():
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        runs = runs_of(SIR, "ode", scenarios={"a": {"I": 1}, "b": {"I": 100}, "c": {"I": 1}})
    (note,) = (str(each.message) for each in raised)
    assert note.startswith("Scenarios 'a', 'c': The initial cases") and note == runs.attrs["notes"]


@pytest.mark.parametrize(
    ("scenarios", "message"),
    [
        ({}, "empty"),
        ([{"beta": 1}], "Give a dict"),
        ({"beta": 0.2}, "scenario 'beta': it is a float"),
        ({"a": {"bta": 1}}, "scenario 'a': unknown.*'beta'"),
        ({"a": {"lock": None}}, "is an intervention"),
        ({"a": {"beta": "0.5 * "}}, "scenario 'a'"),
        ({"a": {"gamma": "1 / (gamma - gamma)"}}, "scenario 'a'.*finite"),
        ({"a": {"I": 0.5}}, "scenario 'a'.*whole people"),
    ],
)
def test_mistakes_name_the_scenario(scenarios, message):
    with pytest.raises(sc.ModelError, match=message):
        runs_of(LOCKED, "tau", scenarios=scenarios)


CAMPAIGN = SIR.extend(
    params={"doses": 0, "wait": 30},
    interventions={
        "jab": sc.Intervention(at=20, move="S -> R", rate="doses"),
        "lock": sc.Intervention(when="t >= 5", delay="wait", set={"beta": 0.1}),
    },
)
SEASONS = LOCKED.extend(params={"beta": "0.3 + 0.1 * cos(t / 5)"})
WATER = SIR.extend(
    states={"W": 0},
    not_people=["W"],
    params={"shed": 0.01},
    transitions=["-> W @ shed * I", "W -> @ 0.3 * W", "S -> I @ 0.001 * W * S"],
)
NOISY = SIR.extend(params={"sd": 0.2, "w": sc.gamma_noise("sd", 1), "beta": "0.3 * w"})
PATCHES = sc.Model(
    dims={"patch": list(range(60))},
    states={"S": 30, "I": 1, "R": 0},
    params={"beta": 0.3},
    transitions=["S -> I @ beta * S * (I + total(I) / 99) / N", "I -> R @ 0.1 * I"],
)
OTHER_KINDS = {
    "campaign": (CAMPAIGN, {"doses": 20}),
    "delay": (CAMPAIGN, {"wait": 15}),
    "seasons": (SEASONS, {"cut": 0.5}),
    "reservoir": (WATER, {"shed": "shed * exp(-max(t - 20, 0))"}),
    "noise": (NOISY, {"beta": "beta / (1 + (t > 20))"}),
    "strength of noise": (NOISY, {"sd": sc.steps({0: 0.2, 20: 1})}),
    "many strata": (PATCHES, {"beta": sc.steps({0: 0.3, 20: 0.0})}),
}


@pytest.mark.parametrize("solver", SOLVERS, ids=str)
@pytest.mark.parametrize("kind", OTHER_KINDS)
def test_every_kind_of_model_shares_its_past(kind, solver):
    model, changes = OTHER_KINDS[kind]
    runs = runs_of(model, solver, 25, 6, scenarios={"base": {}, "other": changes})
    gap = runs.counts.diff("scenario")
    assert not gap.sel(time=slice(19)).any() and gap.any()


@pytest.mark.parametrize("solver", ["tau", "ode"])
def test_dates_and_observations(solver):
    model = SIR.extend(origin="2024-01-01", observations={"seen": "Poisson(0.5 * flow(infect))"})
    plans = {"base": {}, "other": {"beta": sc.linear({"2024-01-21": 0.3, "2024-01-25": 0.0})}}
    days = np.arange("2024-01-01", "2024-02-01", dtype="M8[D]")
    runs = runs_of(model, solver, days, scenarios=plans, record=["seen", "counts"])
    gap = runs[["seen", "counts"]].diff("scenario").isel(time=slice(1, None))
    assert not gap.sel(time=slice("2024-01-21")).to_dataarray().any() and gap.seen.any()
    xr.testing.assert_equal(sc.rerun(runs), runs)
    sc.plot(runs, "seen")


def test_a_noise_goes_on_in_a_scenario_that_builds_on_it():
    walk = ARRIVALS.extend(params={"b": sc.random_walk(1, every=5), "a": 100})
    first = runs_of(walk, "tau", 12, record=["snapshot", "b"])
    plans = {"same": {}, "up": {"b": "b + 1"}}
    later = runs_of(walk, "tau", 20, start=first, scenarios=plans, record=["b"])
    assert (later.b.sel(scenario="same", time=12) == first.b.sel(time=12)).all()
    np.testing.assert_allclose(later.b.diff("scenario"), 1)


def test_a_change_that_a_draw_would_hide_is_refused():
    model = SIR.extend(params={"R0": 3, "beta": "R0 * gamma"})
    with pytest.raises(sc.ModelError, match="'R0' would have no effect.*Change 'beta'"):
        runs_of(model, "tau", draws={"beta": stats.uniform(0.2, 0.1)}, scenarios={"a": {"R0": 1}})


def test_a_past_that_cannot_be_shared_gets_a_note():
    model = LOCKED.extend(params={"gamma": "0.1 * (1 + (t > day))"})
    runs = runs_of(model, "gillespie", scenarios={"early": {}, "late": {"day": 30}})
    assert "agree in law" in runs.attrs["notes"]


def test_rt_has_each_scenarios_rates():
    runs = runs_of(SIR, "tau", scenarios=PLANS, draws={"beta": stats.uniform(0.2, 0.2)})
    factor = xr.ones_like(runs.counts.sel(state="S", drop=True))
    factor.loc["less"], factor.loc["late", :, 20:] = 0.7, 0.3
    susceptible = runs.counts.sel(state="S", drop=True) / runs.counts.sum("state")
    xr.testing.assert_allclose(sc.theory.rt(runs), factor * susceptible * runs.beta / 0.1)

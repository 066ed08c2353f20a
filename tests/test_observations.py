"""Observations in a model, and drawn in its results."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sampling_error import assert_law, assert_mean
from scipy import stats

import stochcomp as sc
from stochcomp.model.errors import ModelError

SOLVERS = {name: name for name in ("gillespie", "tau", "binomial", "abm")}
SOLVERS["fixed steps"] = sc.solvers.binomial(dt=0.25)
each_solver = pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)
AGES = {"age": ["young", "old"]}


def arrivals(**observations):
    params = {"rate": 4, "rho": 0.5}
    return sc.Model({"X": 0}, params, {"arrival": "-> X @ rate"}, observations=observations)


def outbreak(observations, **more):
    transitions = {
        "infection": "S -> E @ beta * S * I / N",
        "onset": "E -> I after Gamma(mean=3, shape=2)",
        "recovery": "I -> R @ 0.25 * I",
    }
    states, params = {"S": 3000, "E": 0, "I": 30, "R": 0}, {"beta": 0.6, "rho": 0.4}
    return sc.Model(states, params, transitions, observations=observations, **more)


def runs_of(model, times, n_runs, record, solver="gillespie", **more):
    return sc.ensemble(model, times, n_runs, solver=solver, seed=3, record=record, **more)


@pytest.mark.parametrize(
    "text, message",
    [
        ("rho * flow(onset)", "does not begin with a law"),
        ("flow(onset)", "does not begin with a law"),
        ("Poison(I)", "Did you mean 'Poisson'"),
        ("Poisson()", r"Write Poisson\(mean=...\)"),
        ("NegativeBinomial(mu=I, size=3)", "variance is mean"),
        ("NegativeBinomial(I, mean=3)", "not the arguments"),
        ("Normal(sd=1, I)", "not the arguments"),
        ("LogNormal(meanlog=1, sdlog=2)", "sd of its logarithm"),
        ("Poisson(I) + 1", "expected nothing more"),
        ("Poisson(rh0 * I)", "Did you mean 'rho'"),
        ("Poisson(flow(onsets))", "Did you mean 'onset'"),
        ("Poisson(flow(I))", "leave flow out"),
        ("Poisson(flow(onset, beta))", "window of a flow reads beta"),
        ("Poisson(flow(onset, -7))", "above 0"),
        ("Poisson(flow(onset['65+']))", "unknown label"),
        ("Poisson(data(1))", "name of a column"),
        ("Poisson(data(", "name of a column"),
        ("Binomial(I, 40 * rho)", "its p is 16"),
        ("Binomial(2.5, rho)", "its n is 2.5"),
        ("NegativeBinomial(I, 0)", "its size is 0"),
        ("Normal(I, 0)", "its sd is 0"),
    ],
)
def test_slips_are_named(text, message):
    with pytest.raises(ModelError, match=f"observation 'cases': .*{message}"):
        outbreak({"cases": text}, dims=AGES)


@pytest.mark.parametrize("name", ["beta", "age", "time", "Date", "counts", "N", "a/b"])
def test_a_name_must_be_free(name):
    with pytest.raises(ModelError):
        outbreak({name: "Poisson(I)"}, dims=AGES)


def test_an_observation_has_the_dimensions_that_it_leaves_unsummed():
    texts = {
        "both": "Exact(flow(onset))",
        "old": "Exact(flow(onset['old']))",
        "by_age": "Exact(sum(flow(onset[p]) for p in place))",
        "all": "Exact(total(flow(onset)))",
        "I": "Exact(I['a'])",
    }
    model = outbreak(texts, dims=AGES | {"place": ["a", "b", "c"]})
    runs = runs_of(model, 5, 3, ["counts", "flows", *texts]).isel(time=slice(1, None))
    onsets = runs.flows.sel(transition="onset", drop=True)
    known = [onsets, onsets.sel(age="old", drop=True), onsets.sum("place")]
    known += [onsets.sum(["age", "place"]), runs.counts.sel(state="I", place="a", drop=True)]
    for name, expected in zip(texts, known, strict=True):
        xr.testing.assert_equal(runs[name], expected)


def test_they_are_shown_stored_replaced_and_extended():
    model = outbreak({"cases": "Binomial(flow(onset, 7), p=rho)"})
    assert "cases ~" in repr(model) and "Binomial(flow(onset, 7), p=rho)" in repr(model)
    assert "<mi>Binomial</mi>" in model._repr_html_()
    assert sc.Model.from_json(model.to_json()) == model != outbreak({})
    wider = model.extend(observations={"beds": "Poisson(I)"})
    assert list(wider.replace(rho=1).structure.observations) == ["cases", "beds"]
    assert not runs_of(model.replace(rho=0), 9, 5, "cases").cases.sum()
    with pytest.raises(ModelError, match="observation 'cases': its p is 1.2"):
        model.replace(rho=1.2)


@pytest.mark.parametrize("solver", [*SOLVERS.values(), "ode"], ids=[*SOLVERS, "ode"])
def test_they_change_no_run(solver):
    texts = {"cases": "Poisson(rho * flow(onset, 7))", "beds": "Normal(total(E + I) * t / N, 1)"}
    plain = runs_of(outbreak({}), 30, 1 if solver == "ode" else 9, ["counts", "flows"], solver)
    runs = runs_of(outbreak(texts), 30, plain.run.size, ["counts", "flows", *texts], solver)
    for name in ("counts", "flows", "peak"):
        xr.testing.assert_equal(runs[name], plain[name])
    alone = runs_of(outbreak(texts), 30, plain.run.size, "beds", solver)
    xr.testing.assert_allclose(alone.beds, runs.beds, rtol=0, atol=1e-5 * (solver == "ode"))
    assert "counts" not in alone and "flows" not in alone


@each_solver
def test_reports_follow_their_law_in_any_window(solver):
    model = arrivals(daily="Binomial(flow(arrival), rho)", long="Exact(flow(arrival, 2.5))")
    runs = runs_of(model, [0, 1, 2, 4], 4000, ["daily", "long", "counts", "flows"], solver)
    assert runs.daily[:, 0].isnull().all()
    for time, daily, long in ((1, 2, 4), (2, 2, 8), (4, 4, 10)):
        assert_law(runs.daily.sel(time=time), stats.poisson(daily).pmf(range(60)))
        assert_law(runs.long.sel(time=time), stats.poisson(long).pmf(range(60)))
    assert (runs.flows.cumsum("time").squeeze() == runs.counts.squeeze()).all()


@pytest.mark.parametrize("solver", ["gillespie", SOLVERS["fixed steps"]])
def test_looking_between_the_times_changes_no_run(solver):
    model = outbreak({"cases": "Exact(flow(onset, 1.5))"})
    runs = runs_of(model, range(0, 21, 5), 9, ["counts", "flows", "cases"], solver)
    fine = runs_of(model, np.arange(0, 20.1, 0.5), 9, ["counts", "flows"], solver)
    xr.testing.assert_equal(runs.counts, fine.counts.sel(time=runs.time))
    onsets = fine.flows.sel(transition="onset", drop=True).rolling(time=3).sum()
    xr.testing.assert_equal(runs.cases, onsets.sel(time=runs.time))


def test_the_ode_has_reports_but_no_whole_counts():
    model = arrivals(cases="Poisson(flow(arrival, 0.3))", survey="Binomial(50, X / 8)")
    runs = runs_of(model, 1, 4000, ["cases", "survey"], "ode")
    assert_law(runs.cases[:, 1], stats.poisson(1.2).pmf(range(30)))
    assert_law(runs.survey[:, 1], stats.binom(50, 0.5).pmf(range(51)))
    for text in ("Binomial(X, rho)", "BetaBinomial(flow(arrival), rho, 3)", "Exact(2 * X)"):
        assert sc.simulate(arrivals(seen=text), 1, solver="ode").counts[1] == pytest.approx(4)
        with pytest.raises(ModelError, match="'seen'.*Poisson.*NegativeBinomial"):
            sc.simulate(arrivals(seen=text), 1, solver="ode", record="seen")


def test_arguments_see_the_runs_own_values():
    model = sc.Model(
        {"X": 0},
        {"rho": 0.5, "share": "2 * rho", "a": sc.steps({0: 10, 2: 20}), "b": 0, "c": 0}
        | {"drift": sc.random_walk(sd=1, every=1)},
        {"arrival": "-> X @ 4"},
        interventions={"more": sc.Intervention(when="X >= 6", set={"rho": 50})},
        observations={"seen": "Exact(share + a + b + c + drift + t + cumulative(arrival))"},
    )
    varied = {"sweep": {"b": [100, 200]}, "draws": {"c": np.arange(6) * 1e3}}
    runs = runs_of(model, 3, 6, ["counts", "drift"], **varied)
    X = runs.counts.sel(state="X", drop=True)
    known = xr.where(X >= 6, 100, 1) + xr.where(runs.time < 2, 10, 20) + runs.b + runs.c
    known = (known + runs.drift + runs.time + X).where(runs.time > 0)
    seen = runs_of(model, 3, 6, "seen", **varied).seen
    xr.testing.assert_allclose(seen, known.transpose(*seen.dims))


def test_a_log_normal_takes_its_shape_as_a_dwell_time_does():
    runs = runs_of(arrivals(load="LogNormal(mean=5, shape=0.7)"), 1, 4000, "load")
    assert_mean(runs["load"][:, 1], 5)
    assert_mean((np.log(runs["load"][:, 1] / 5) + 0.245) ** 2, 0.49)


def test_the_same_draws_on_any_threads_or_chunks_and_from_a_file(tmp_path):
    model = outbreak({"cases": "NegativeBinomial(rho * flow(onset, 1.5), 5)"}, dims=AGES)
    times, how = pd.date_range("2031-01-01", periods=6), {"sweep": {"rho": [0.2, 0.9]}}
    runs = runs_of(model, times, 70, "cases", threads=1, **how)
    xr.testing.assert_equal(runs.cases, runs_of(model, times, 70, "cases", threads=2, **how).cases)
    lazy = runs_of(model, times, 70, "cases", chunks=32, **how)
    xr.testing.assert_identical(runs.cases, lazy.cases.compute(scheduler="synchronous"))
    one = sc.simulate(
        model.replace(rho=0.9), times, solver="gillespie", seed=3, run=41, record="cases"
    )
    np.testing.assert_array_equal(one.cases, runs.cases.sel(rho=0.9, run=41))
    runs.to_netcdf(tmp_path / "runs.nc")
    stored = xr.load_dataset(tmp_path / "runs.nc")
    xr.testing.assert_identical(stored.cases, runs.cases)
    xr.testing.assert_equal(sc.rerun(stored).cases, runs.cases)


def test_the_result_says_what_each_is_of():
    texts = {"a": "Poisson(X)", "b": "Poisson(flow(arrival))", "c": "Poisson(flow(arrival, 7))"}
    texts["d"] = "Poisson(flow(arrival, 7) - flow(arrival))"
    runs = runs_of(arrivals(**texts), 2, 2, list(texts))
    assert [runs[name].attrs["of"] for name in texts] == ["counts", "flows", "flows", "flows"]
    assert [runs[name].attrs["window"] for name in "bcd"] == ["since the previous time", 7, "mixed"]


def test_nothing_is_seen_after_a_stop():
    runs = runs_of(arrivals(cases="Exact(flow(arrival))"), 5, 50, "cases", until="X >= 9")
    assert runs.stop_time.notnull().any() and not runs.attrs["notes"]
    assert (runs.cases.isnull() == ((runs.time > runs.stop_time) | (runs.time == 0))).all()


@pytest.mark.parametrize("solver", ["gillespie", "ode"])
def test_scenarios_have_their_own_reports(solver):
    scenarios = {"none": {"rho": 0}, "half": {}, "later": {"rate": sc.steps({0: 4, 2: 40})}}
    model = arrivals(cases="Poisson(rho * flow(arrival))")
    cases = runs_of(model, 3, 500, "cases", solver, scenarios=scenarios).cases
    assert not cases.sel(scenario="none").sum()
    np.testing.assert_array_equal(cases[1, :, :3], cases[2, :, :3])
    assert_mean(cases.sel(scenario="half", time=1), 2)
    assert_mean(cases.sel(scenario="later", time=3), 20)


@pytest.mark.parametrize("solver", ["gillespie", "tau", "binomial"])
def test_windows_reach_back_through_earlier_legs(solver, tmp_path):
    model = outbreak({"week": "Exact(flow(onset, 7))"}, dims=AGES)
    legs = [runs_of(model, range(4), 6, ["flows", "snapshot"], solver, sweep={"beta": [0.5, 1]})]
    for times in (range(3, 6), range(5, 16)):
        legs[-1].to_netcdf(path := tmp_path / f"{len(legs)}.nc")
        record = ["flows", "week", "snapshot"]
        legs.append(runs_of(model, times, 6, record, solver, start=xr.load_dataset(path)))
    onsets = xr.concat(
        [leg.flows.sel(transition="onset", drop=True)[:, :, 1:] for leg in legs], "time"
    )
    known = onsets.rolling(time=7, min_periods=1).sum()
    for leg in legs[1:]:
        np.testing.assert_array_equal(leg.week[:, :, 1:], known.sel(time=leg.time[1:]))


def test_a_past_follows_its_run_and_is_kept_day_by_day():
    model = arrivals(week="Exact(flow(arrival, 7))")
    first = runs_of(model, [0, 30], 5, ["week", "snapshot"]).isel(run=[4, 1])
    later = runs_of(model.replace(rate=0), range(30, 38), 4, "week", start=first, chunks=3)
    weeks = later.week.compute(scheduler="synchronous")[:, 1:]
    assert (weeks[:2].values == weeks[2:].values).all() and (weeks.diff("time") <= 0).all()
    assert (weeks[:2, 0].values <= first.week[:, 1].values).all() and weeks[:, 0].all()
    assert not weeks[:, -1].any()


def test_an_unknown_past_is_nan_and_says_so():
    first = runs_of(arrivals(), 10, 5, "snapshot")
    with pytest.warns(sc.ValidityWarning, match="NaN at 2 times, up to 12"):
        later = runs_of(
            arrivals(seen="Exact(flow(arrival, 3))"), range(10, 15), 5, "seen", start=first
        )
    assert later.seen.isnull().all("run").values.tolist() == [True, True, True, False, False]


def test_legs_under_one_seed_have_independent_reports():
    model = arrivals(noise="Normal(0, 1)")
    first = runs_of(model, 1, 2000, ["noise", "snapshot"])
    later = runs_of(model, [1, 2], 2000, "noise", start=first)
    assert_mean(first.noise[:, 1].values * later.noise[:, 1].values, 0)


def test_a_bad_argument_is_nan_and_says_so():
    with pytest.warns(sc.ValidityWarning, match=r"'seen' is NaN in \d+ of 60 draws.*its p was 1\."):
        runs = runs_of(arrivals(seen="Binomial(9, X / 10)"), 3, 20, ["seen", "counts"])
    assert (runs.seen.isnull() == (runs.counts.squeeze() > 10))[:, 1:].all()


@pytest.mark.parametrize("n", ["tested", "data(tested)"])
def test_a_survey_without_data_needs_its_size(n):
    model = arrivals(positive=f"Binomial({n}, 1)")
    with pytest.raises(ModelError, match="column 'tested'.*extend"):
        runs_of(model, 1, 2, "positive")
    sized = runs_of(model.extend(params={"tested": 30}), 1, 2, "positive", draws={"tested": [7, 9]})
    assert sized.positive[:, 1].values.tolist() == [7, 9]


def assert_is_flow(runs, name, transition):
    flows = runs.flows.sel(transition=transition, drop=True)
    xr.testing.assert_allclose(runs[name], flows.where(runs.time > runs.time[0]), rtol=1e-9)


def test_on_a_network_and_in_a_branching_process():
    transitions = {"infection": "S -> I @ 0.5 * S * I", "recovery": "I -> R @ I"}
    seen = {"cases": "Exact(flow(infection))", "ill": "Exact(I)"}
    model = sc.Model({"S": 45, "I": 5, "R": 0}, {}, transitions, observations=seen)
    record = ["counts", "flows", *seen]
    ring = model.extend(network=nx.cycle_graph(50))
    assert_is_flow(runs_of(ring, 3, 5, record, "abm"), "cases", "infection")
    first_cases = model.extend(transitions={"infection": "S -> I @ 1.5 * S * I / N"})
    runs = runs_of(first_cases, 3, 50, record, branching=True).isel(time=slice(1, None))
    xr.testing.assert_equal(runs.ill, runs.counts.sel(state="I", drop=True))


@pytest.mark.parametrize("solver", ["gillespie", "tau", sc.solvers.ode(dwells="exact")])
def test_with_reservoirs_moves_and_states_of_their_own_dimensions(solver):
    model = sc.Model(
        {"I": 40, "V": 0, "W": 0},
        {"weight": [1, 3]},
        {"shed": "-> W @ 0.3 * total(I)", "recovery": "I -> after Gamma(mean=4, shape=2)"},
        dims=AGES,
        state_dims={"W": []},
        not_people=["W"],
        interventions={"dose": sc.Intervention(at=1.5, move="I -> V", count=[5, 5])},
        observations={
            "water": "Normal(W + total(weight * I), 1e-12)",
            "doses": "Normal(flow(dose, 1), 1e-12)",
        },
    )
    runs = runs_of(
        model,
        3,
        2,
        ["counts", "water", "doses"],
        solver,
        draws={"weight": {"young": [1, 2], "old": [3, 4]}},
    )
    known = runs.W + (runs.weight * runs.counts.sel(state="I", drop=True)).sum("age")
    np.testing.assert_allclose(runs.water[:, 1:], known[:, 1:])
    np.testing.assert_allclose(runs.doses[0, 1:], [[0, 0], [5, 5], [0, 0]], atol=1e-6)


def test_windows_are_in_the_models_unit():
    model = arrivals(week="Exact(flow(arrival, 1))").extend(time_unit="week").replace(rate=70)
    days = pd.date_range("2031-03-20", periods=22, tz="Europe/London")
    first = runs_of(model, days[:11], 3, ["flows", "snapshot"])
    later = runs_of(model, days[10:], 3, ["flows", "week"], start=first)
    daily = np.concatenate([leg.flows[:, 1:, 0] for leg in (first, later)], axis=1)
    known = np.lib.stride_tricks.sliding_window_view(daily, 7, axis=1).sum(-1)
    np.testing.assert_array_equal(later.week[:, 1:], known[:, 4:])


def test_a_drawn_share_stays_with_its_run():
    model = arrivals(seen="Exact(rho)")
    first = runs_of(model, 1, 2, "snapshot", draws={"rho": [0.1, 0.2]})
    later = runs_of(model, [1, 2], 4, "seen", start=first, scenarios={"twice": {"rho": "2 * rho"}})
    assert later.seen.sel(time=2).values.ravel().tolist() == [0.2, 0.4, 0.2, 0.4]


def test_questions_are_answered_as_without_them():
    record = ["counts", "flows"]
    model = outbreak({"I": "Poisson(I)", "peak": "Poisson(flow(onset, 0.5))"})
    runs, plain = (
        runs_of(model, 90, 9, [*record, "I", "peak"]),
        runs_of(outbreak({}), 90, 9, record),
    )
    xr.testing.assert_equal(sc.outbreaks(runs), sc.outbreaks(plain))
    assert sc.theory.r0(model) == sc.theory.r0(outbreak({}))

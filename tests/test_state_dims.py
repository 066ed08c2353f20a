"""States with their own dimensions, initial expressions and cumulative flows, in results and legs.

What each solver makes of them is in test_conformance.py.
"""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sampling_error import assert_mean

import stochcomp as sc
from stochcomp.compiler.binding import program_of
from stochcomp.compiler.graph import Kind
from stochcomp.compiler.program import CallNeeds, SolverNeeds
from stochcomp.run.results.series import series, series_names

Do = sc.Intervention
RESUMABLE = ["gillespie", "tau", sc.solvers.binomial(dt=0.3), "ode"]
resumable = pytest.mark.parametrize("solver", RESUMABLE, ids=["gillespie", "tau", "steps", "ode"])
KEEP = ["counts", "flows", "snapshot"]


def vectors(ages=("young", "old"), patches=(1, 2, 3), order=1):
    """No state has every dimension."""
    biting = {age: 0.3 if age == "old" else 0.1 for age in ages}
    return sc.Model(
        {"S": 50, "I": {"young": 5}, "M": {1: 40, 2: 10}, "V": 0, "W": 0},
        {"bite": biting},
        {
            "infection": "S -> I @ bite * S * total(V) / 50",
            "recovery": "I -> S after Gamma(mean=4, shape=2)",
            "uptake": "M -> V @ 0.01 * M * total(I)",
            "shedding": "-> W @ total(I)",
        },
        dims=dict([("age", list(ages)), ("patch", list(patches))][::order]),
        state_dims={"S": ["age"], "I": ["age"], "M": ["patch"], "V": ["patch"], "W": []},
        not_people=["W"],
        infected=["I", "V"],
    )


def run(model, times, n_runs=6, solver="gillespie", **options):
    n_runs = 1 if solver == "ode" else n_runs
    return sc.ensemble(model, times, n_runs, solver=solver, **{"seed": 1, **options})


# The result


def test_what_lacks_a_dimension_is_a_variable_of_its_own():
    runs = run(vectors(), 5)
    assert not {"counts", "flows", "state", "transition"} & runs.variables.keys()
    assert runs.S.dims == runs.infection.dims == ("run", "time", "age")
    assert runs.V.dims == ("run", "time", "patch") and runs.shedding.dims == ("run", "time")
    assert (runs.V.isel(time=-1) == runs.uptake.sum("time")).all() and runs.uptake.sum() > 0
    assert series_names(runs.drop_vars("W"), "counts") == ["S", "I", "M", "V"]
    with pytest.raises(sc.ModelError, match="no counts of 'W'"):
        series(runs.drop_vars("W"), "counts", "W")


@pytest.mark.parametrize("chunks", [None, 4])
@pytest.mark.parametrize("solver", ["gillespie", "abm", "ode"])
def test_states_with_every_dimension_are_joined_across_one_without(solver, chunks):
    model = sc.Model(
        {"A": [1, 2], "pool": 7, "B": [3, 4]},
        {},
        {"in": "-> A @ 0", "fill": "-> pool @ 5", "out": "B -> @ 1000 * B"},
        dims={"g": ["x", "y"]},
        state_dims={"pool": []},
    )
    runs = run(model, 1, solver=solver, chunks=chunks)
    assert runs.state.values.tolist() == ["A", "B"]
    assert np.allclose(runs.counts, [[[1, 2], [3, 4]], [[1, 2], [0, 0]]], atol=1e-6)
    assert np.allclose(runs.flows[:, 1], [[0, 0], [3, 4]]) and runs.fill.sum() > 0
    assert np.allclose(runs.pool, 7 + runs.fill)
    assert chunks or np.may_share_memory(runs.pool.values, runs.counts.values)
    assert (sc.event_log(model, 1, seed=1).counts[0] == [[1, 2], [3, 4]]).all()


def test_a_lazy_result_may_have_strata_and_no_transitions():
    assert (run(sc.Model({"A": [1, 2]}, dims={"g": [0, 1]}), 1, chunks=4).counts == [1, 2]).all()


def test_names_that_are_taken(tmp_path):
    model = sc.Model(
        {"X": 9, "peak": 0, "run": 0, "Y": 0},
        {"loss": 0.5},
        {"loss": "X -> peak @ loss * X", "X": "-> run @ 1", "-> X @ 1 / 2": "-> X @ 1 / 2"},
        dims={"g": [1, 2]},
        state_dims={"X": [], "peak": [], "run": []},
        infected=["X"],
    )
    runs = run(model, 3, sweep={"X": [5, 8]}, record=["counts", "flows", "loss"])
    runs.to_netcdf(tmp_path / "runs.nc")
    runs = xr.load_dataset(tmp_path / "runs.nc")
    last = {name: series(runs, "counts", name).isel(time=-1) for name in model.states}
    events = {name: series(runs, "flows", name).sum("time") for name in model.transitions}
    assert (last["X"] == runs.X - events["loss"] + events["-> X @ 1 / 2"]).all()
    assert (last["peak"] == events["loss"]).all() and (last["run"] == events["X"]).all()
    assert (runs.loss == 0.5).all() and (runs.peak >= runs.X).all()


def test_a_lazy_result_and_a_rerun_are_the_same():
    runs = run(vectors(), 5, record=KEEP)
    xr.testing.assert_identical(run(vectors(), 5, record=KEEP, chunks=4).compute(), runs)
    xr.testing.assert_equal(sc.rerun(runs.sel(run=[4])), runs.sel(run=[4]))


def test_a_state_takes_only_its_own_slots():
    def n_slots(n_ages, n_patches):
        model = vectors(["young", *range(n_ages)], range(1, n_patches))
        return len(program_of(model, SolverNeeds(), CallNeeds(flows=True)).tables.tape.start)

    assert n_slots(30, 40) - n_slots(30, 20) == n_slots(10, 40) - n_slots(10, 20)


def test_a_closed_population_is_fixed_although_its_states_differ():
    model = sc.Model(
        {"S": 90, "I": 5},
        {"all": "S + total(I)"},
        ["S -> I @ S * I / all"],
        dims={"strain": ["a", "b"]},
        state_dims={"S": []},
    )
    births = model.extend(transitions={"birth": "-> I['a'] @ 1"})
    kinds = [
        program_of(m, SolverNeeds(), CallNeeds()).everywhere("all").kind for m in (model, births)
    ]
    assert kinds == [Kind.FIXED, Kind.COUNTS]
    runs = run(births, 3, record=["counts", "all"])
    assert (runs["all"] == runs.S + runs.counts.sum(["state", "strain"])).all()


def test_the_log_and_the_line_list_are_those_of_the_run():
    model = vectors().replace(S="round(100 * bite)")
    log, daily = sc.event_log(model, 6, seed=1), sc.simulate(model, 6, solver="gillespie", seed=1)
    for state in "SIMV":
        assert (log[state].sel(time=daily.time, method="ffill").values == daily[state]).all()
    cases, daily = sc.line_list(model, 6, seed=1), sc.simulate(model, 6, solver="abm", seed=1)
    hosts, insects = (cases.isel(case=cases.state == state) for state in "IV")
    assert (hosts.age == "old").sum() == daily.infection.sel(age="old").sum() > 0
    assert (insects.patch == 1).sum() == daily.uptake.sel(patch=1).sum() > 0
    assert hosts.patch.isnull().all() and (insects.age == "").all()
    assert (cases.state[insects.infector.astype(int).values] == "I").all()


def test_a_fault_names_only_the_strata_that_the_transition_has():
    with pytest.raises(sc.ModelError, match="'loss' in patch 2 is negative"):
        run(vectors().extend(transitions={"loss": "M -> @ M - 20"}), 1)


# Initial expressions


def test_the_seal_of_a_computed_start_is_that_of_its_numbers():
    plain = sc.models.sir(S=750, I=3)
    computed = plain.extend(states={"S": "round(s0 * 1000)"}, params={"s0": 0.1})
    swept = run(computed, 2, sweep={"s0": [0.5, 0.75]}).sel(s0=0.75, drop=True)
    xr.testing.assert_equal(swept, run(plain, 2))
    drawn = run(computed, 2, draws={"s0": [0.1, 0.75] * 3}).drop_vars("s0")
    xr.testing.assert_equal(drawn.sel(run=[1, 3]), run(plain, 2).sel(run=[1, 3]))


def test_a_network_is_filled_around_a_computed_count():
    ring = np.roll(np.eye(20), 1, 0) + np.roll(np.eye(20), -1, 0)
    model = sc.Model({"S": 18, "I": "round(I0)"}, {"I0": 2}, ["S -> I @ S * I"], network=ring)
    runs = run(model, 1, solver="abm", sweep={"I0": [1, 19]})
    assert (runs.counts.sel(time=0).sel(run=0) == [[19, 1], [1, 19]]).all()


# Going on


@resumable
def test_a_leg_begins_where_the_last_ended(solver, tmp_path):
    first = run(vectors(), 4, solver=solver, record=KEEP)
    first.to_netcdf(tmp_path / "first.nc")
    picks = [0] if solver == "ode" else [5, 5, 2]
    start = xr.load_dataset(tmp_path / "first.nc").isel(run=picks).sortby("age")
    turned = vectors(("old", "young"), (3, 1, 2), order=-1)
    later = run(turned, [4, 6], 3, solver, start=start, record=KEEP)
    for state in turned.states:
        was = (
            first[state].isel(run=picks).sel(time=4).reindex_like(later.drop_vars(["run", "time"]))
        )
        np.testing.assert_allclose(later[state].sel(time=4), was, rtol=1e-12)


def test_a_join_within_a_step_keeps_each_hazard_with_its_label():
    def model(*ages):
        dims, rates = {"age": ages, "patch": [1, 2]}, {"k": {"young": 0, "old": 100}}
        return sc.Model(
            {"X": 9, "Y": 0}, rates, ["X -> @ k * X"], dims=dims, state_dims={"X": ["age"]}
        )

    steps = sc.solvers.binomial(dt=1)
    with pytest.warns(sc.ValidityWarning):
        first = run(model("young", "old"), [0, 0.5], solver=steps, record="snapshot")
        later = run(model("old", "young"), [0.5, 1], solver=steps, start=first)
    assert (later.X.sel(time=1, age=["young", "old"]) == [9, 0]).all()


def test_two_legs_of_a_curve_are_the_whole():
    model = vectors().extend(transitions={"cull": "V -> @ V * (total(cumulative(uptake)) > 12)"})
    whole = run(model, [0, 3, 12], solver="ode")
    later = run(model, [3, 12], solver="ode", start=run(model, 3, solver="ode", record="snapshot"))
    for name in [*model.states, *model.transitions]:
        np.testing.assert_allclose(later[name][:, -1], whole[name][:, -1], rtol=1e-5, atol=1e-7)
    assert whole.cull.sum() > 1


@pytest.mark.parametrize(
    "model, message",
    [
        (vectors(("young", "old", "older")), "labels of 'age'.*only the model has 'older'"),
        (vectors(patches=(1, 2)), "labels of 'patch'.*only the snapshot has"),
        (vectors().extend(state_dims={"W": ["age"]}), "dimensions of W"),
        (vectors().extend(time_unit="week"), "counts days.*weeks"),
    ],
)
def test_a_snapshot_of_other_strata_is_refused(model, message):
    with pytest.raises(sc.ModelError, match=message):
        run(model, 5, start=run(vectors(), 2, record="snapshot"))


def test_an_edit_to_a_variable_of_its_own_is_noted():
    first = run(vectors(), 2, record=KEEP)
    with pytest.warns(sc.ValidityWarning, match="not from the 'S'"):
        run(vectors(), 3, start=first.assign(S=first.S + 1))


@resumable
@pytest.mark.parametrize("record", [KEEP, ["counts", "snapshot"]], ids=["flows", "no flows"])
def test_a_later_model_is_the_first_to_read_a_cumulative_flow(solver, record):
    model = vectors().extend(interventions={"seed": Do(at=1, move="-> V[3]", count=2)})
    leg = None
    for times in ([0, 0.7, 2], [2, 2.5, 3.1]):
        leg = run(model, times, 6, solver, start=leg, record=record)
    reads = {name: f"cumulative({name})" for name in ("uptake", "shedding", "seed")}
    reading = model.extend(params={f"all_{name}": text for name, text in reads.items()})
    names = [f"all_{name}" for name in reads]
    later = run(reading, [3.1, 4, 5], 6, solver, start=leg, record=["counts", *names])
    assert (later.all_seed == [0, 0, 2]).all()
    np.testing.assert_allclose(later.all_uptake + later.all_seed, later.V, rtol=1e-6)
    np.testing.assert_allclose(later.all_shedding, later.W, rtol=1e-6)


def test_a_cumulative_flow_that_has_other_dimensions_is_refused():
    first = run(vectors(), 2, record="snapshot")
    other = vectors().extend(transitions={"shedding": "-> V @ cumulative(shedding)"})
    with pytest.raises(sc.ModelError, match=r"cumulative\(shedding\).*rename 'shedding'"):
        run(other, 3, start=first)


@resumable
def test_initial_counts_are_not_computed_again(solver):
    model = sc.Model({"X": "round(n)"}, {"n": 1000}, ["X -> @ 0.5 * X"])
    first = run(model, 3, 400, solver, record=KEEP, sweep={"n": [1000, 2000]})
    later = run(model, [3, 6], 400, solver, start=first)
    assert (later.counts.sel(time=3) == first.counts.sel(time=3)).all()
    left = later.counts.sel(time=6, n=2000, state="X")
    if solver != "ode":
        assert_mean(left, 2000 * np.exp(-3))


def test_a_parameter_of_the_initial_counts_cannot_change_at_a_join():
    model = sc.Model({"X": "a + b"}, {"a": 10, "b": 5}, ["-> X @ b"])
    first = run(model, 1, record="snapshot")
    for changed in ({"model": model.replace(a=20)}, {"model": model, "sweep": {"a": [1, 2]}}):
        with pytest.raises(sc.ModelError, match="'a' has another value.*only the initial counts"):
            run(times=2, start=first, **changed)
    with pytest.warns(sc.ValidityWarning, match="do not follow the new 'b'"):
        run(model.replace(b=6), 2, start=first)


def test_a_leg_in_weeks_ends_after_a_duration():
    model = sc.Model({"X": 0}, {}, ["-> X @ 1"], time_unit="week")
    first = run(model, 2, solver="ode", record="snapshot")
    later = run(model, pd.Timedelta(days=28), solver="ode", start=first)
    assert later.time.values.tolist() == [2, 3, 4]


@pytest.mark.parametrize("solver", ["ode", "gillespie", "tau", "binomial", "abm"])
def test_counts_from_a_pooled_state_take_only_those_there_are(solver):
    model = sc.Model(
        {"S": 0, "R": 1000},
        {},
        ["S -> R @ 0 * S"],
        dims={"age": ["young", "adult", "old"]},
        state_dims={"R": []},
        interventions={"return": Do(at=1, move="R -> S", count=[600, 600, 600])},
    )
    with pytest.warns(sc.ValidityWarning, match="'return'"):
        run = sc.simulate(model, [0, 2], solver=solver, seed=1)
    assert run.counts.sel(state="S")[-1].values.tolist() == [600, 400, 0]
    assert run.R[-1] == 0

"""One model that says all that a model can, so that each feature meets every other."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sampling_error import assert_mean

import stochcomp as sc
from stochcomp.run.results.series import series

Do = sc.Intervention
RESUMABLE = {
    "gillespie": "gillespie",
    "tau": "tau",
    "binomial": sc.solvers.binomial(dt=0.01),
    "binomial, no dt": "binomial",
    "ode": "ode",
}
ALL = {**RESUMABLE, "abm": "abm", "exact dwells": sc.solvers.ode(dwells="exact")}
resumable = pytest.mark.parametrize("solver", RESUMABLE.values(), ids=RESUMABLE)
every_solver = pytest.mark.parametrize("solver", ALL.values(), ids=ALL)
RECORD = ["counts", "flows", "noise", "drift", "doses"]
WEEKS = pd.date_range("2024-01-01", periods=7, freq="7D")


def everything(ages=("young", "old"), patches=("a", "b")):
    """Its parts are linear, or do not feed back, so that each has a known answer."""
    return sc.Model(
        {"S": "round(share * people)", "V": 0, "M": "ceil(total(people) / 9)", "E": 0, "W": 0},
        {
            "people": {"young": 600, "old": 300},
            "share": 0.5,
            "noise": sc.gamma_noise(sd=0.5**0.5, every=2, over=["patch"]),
            "drift": sc.random_walk(sd=0.3, every=1),
            "inflow": 10,
            "doses": "total(cumulative(campaign))",
        },
        {
            "death": "M -> @ 0.3 * M * noise",
            "arrival": "-> E['old', 'b'] @ inflow",
            "leaving": "E -> after Gamma(mean=1, shape=2)",
            "shedding": "-> W @ exp(drift)",
        },
        dims={"age": list(ages), "patch": list(patches)},
        state_dims={"S": ["age"], "V": ["age"], "M": ["patch"], "W": []},
        not_people=["W"],
        origin="2024-01-01",
        time_unit="week",
        interventions={
            "campaign": Do(at="2024-01-08", move="S -> V", rate=80, order=["old", "young"]),
            "closure": Do(when="doses >= 100", delay=pd.Timedelta(days=14), set={"inflow": 0}),
        },
    )


def run(model, times, solver, n_runs=100, **options):
    return sc.ensemble(
        model, times, n_runs, solver=solver, **{"seed": 1, "record": RECORD} | options
    )


def assert_answers(runs, arrivals):
    """`runs` end at week 6."""
    end, is_curve = runs.isel(time=-1), runs.attrs["solver"] == "ode"
    assert np.allclose(end.V.sel(age=["old", "young"]), [150, 250]) and np.allclose(end.doses, 400)
    assert np.allclose((end.S + end.V).sel(age=["old", "young"]), [150, 300])
    assert_mean(end.M, 100 * 1.15**-12)
    if is_curve:
        np.testing.assert_allclose(arrivals, 42.5, rtol=1e-5)
    else:  # the hundredth dose is given when the supply reaches 99.5
        assert_mean(arrivals, 10 * (3 + 99.5 / 80))


def arrivals_in(runs):
    return series(runs, "flows", "arrival").sum(["time", "age", "patch"])


@every_solver
def test_each_part_has_its_own_answer(solver):
    runs = run(sc.Model.from_json(everything().to_json()), WEEKS, solver)
    assert_answers(runs, arrivals_in(runs))
    shed = np.exp(runs.drift).isel(time=slice(-1)).sum("time")
    np.testing.assert_allclose(runs.W.isel(time=-1), shed, rtol=1e-5)
    same = run(everything(), WEEKS, "gillespie")
    assert (runs.noise == same.noise).all() and (runs.drift == same.drift).all()


@resumable
def test_legs_join_within_a_redraw_a_delay_and_a_campaign(solver, tmp_path):
    first = run(everything(), WEEKS[:4], solver, record=[*RECORD, "snapshot"], chunks=60)
    first.to_netcdf(tmp_path / "first.nc")
    first = xr.load_dataset(tmp_path / "first.nc")
    later = run(everything(("old", "young"), ("b", "a")), WEEKS[3:], solver, start=first)
    assert_answers(later, arrivals_in(first) + arrivals_in(later))
    for name in ("noise", "drift", "doses", "M", "S"):
        assert np.allclose(later[name].isel(time=0) - first[name].isel(time=-1), 0)


@resumable
def test_copies_keep_their_noise_until_its_redraw_and_then_part_ways(solver):
    first = run(everything(), WEEKS[:2], solver, 2, record="snapshot")
    copies = run(everything(), WEEKS[1:3], solver, 6, start=first.isel(run=[1, 1]))
    noise = copies.noise.sel(patch="a")
    assert [len(np.unique(noise.isel(time=k))) for k in range(2)] == [1, 6]


@every_solver
def test_scenarios_sweeps_and_draws_by_stratum_set_the_initial_counts(solver):
    people = xr.DataArray([[600, 300], [40, 20]], {"age": ["young", "old"]}, ("run", "age"))
    options = {"draws": {"people": people}, "sweep": {"inflow": [5, 10]}}
    scenarios = {"base": {}, "half": {"share": "share / 2"}}
    runs = run(everything(), WEEKS[:4], solver, 2, **options, scenarios=scenarios)
    assert (runs.S.isel(time=0) == people * xr.DataArray([0.5, 0.25], dims="scenario")).all()
    assert (runs.M.isel(time=0) == xr.DataArray([100, 7], dims="run")).all()
    assert np.allclose(runs.doses.isel(time=-1).sel(scenario="half"), [160, 15])
    assert (runs.noise.sel(scenario="base") == runs.noise.sel(scenario="half")).all()


@pytest.mark.parametrize("solver", ["tau", "ode"])
def test_draws_by_stratum_stay_with_their_runs_into_scenarios(solver):
    model = everything().extend(
        params={"loss": {"young": 0, "old": 0}}, transitions={"waning": "V -> @ loss * V"}
    )
    loss = xr.DataArray([[0.0, 1e3], [1e3, 0.0]], {"age": ["young", "old"]}, ("run", "age"))
    first = run(model, WEEKS[:2], solver, 2, draws={"loss": loss / 100}, record="snapshot")
    scenarios = {"base": {}, "lasting": {"loss": "0 * loss"}}
    later = run(model, WEEKS[1:], solver, 2, start=first.isel(run=[1, 0]), scenarios=scenarios)
    protected = later.V.isel(time=-1).sel(age="old")
    assert np.allclose(protected, [[150, 0], [150, 150]], atol=1e-3)


@pytest.mark.parametrize(
    "walk, note",
    [
        ({"over": "age"}, "'drift' has another kind or over="),
        ({"start": 2}, "start= has no effect"),
    ],
)
def test_a_change_of_noise_that_does_less_than_it_seems_is_noted(walk, note):
    first = run(everything(), WEEKS[:2], "ode", 1, record="snapshot")
    params = {"drift": sc.random_walk(sd=0.3, every=1, **walk)}
    changed = everything().extend(params=params, transitions={"shedding": "-> W @ 1"})
    with pytest.warns(sc.ValidityWarning, match=note):
        run(changed, WEEKS[1:3], "ode", 1, start=first)


def test_amounts_that_wait_need_the_strata_in_their_order():
    def model(*ages):
        move = Do(when="t >= 1", delay=2, move="-> X", count="n", amounts_at="trigger")
        counts = {"n": {"young": 1, "old": 5}}
        return sc.Model({"X": 0}, counts, dims={"age": ages}, interventions={"visit": move})

    first = sc.simulate(model("young", "old"), 2, solver="ode", record="snapshot")
    later = sc.simulate(model("young", "old"), 4, solver="ode", start=first)
    assert later.counts[-1, 0].values.tolist() == [1, 5]
    with pytest.raises(sc.ModelError, match="order of its strata"):
        sc.simulate(model("old", "young"), 4, solver="ode", start=first)

"""Theory, branching runs and rt with own dimensions, noise, campaigns, scenarios and units."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import integrate, optimize, stats

import stochcomp as sc
from stochcomp import theory

pytestmark = pytest.mark.filterwarnings("error::stochcomp.ValidityWarning")
lenient = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
SIR = {"infection": "S -> I @ beta * S * I / N", "recovery": "I -> R @ 0.1 * I"}
AGES = {"age": ["young", "old"]}


def sir(params=(), transitions=(), states=(), **more):
    return sc.Model(
        states={"S": 100_000, "I": 1, "R": 0} | dict(states),
        params={"beta": 0.3} | dict(params),
        transitions=SIR | dict(transitions),
        **more,
    )


def check_share_extinct(model, chance, end=400, n_runs=3000, solver="gillespie"):
    runs = sc.ensemble(model, [0, end], n_runs, solver=solver, seed=1, branching=True)
    died = int(runs.extinction_time.notnull().sum())
    assert stats.binomtest(died, n_runs, chance).pvalue > 1e-3
    return runs


def kendall(birth, end=300):
    """The chance that one line dies out, at a changing birth rate and a death rate of 0.1."""

    def slope(t, y):
        return [0.1 - birth(t), 0.1 * np.exp(y[0])]

    solved = integrate.solve_ivp(slope, (0, end), [0, 0], rtol=1e-10, atol=1e-12, max_step=0.5)
    return solved.y[1, -1] / (1 + solved.y[1, -1])


def test_two_strains_share_their_susceptibles():
    model = sc.models.two_strains(I=[2, 1])
    matrix = theory.next_generation(model)
    assert matrix.infected.values.tolist() == ["I[resident]", "I[variant]"]
    assert matrix.values == pytest.approx(np.diag([2, 3]))
    assert theory.growth_rate(model) == pytest.approx(0.2)
    assert theory.p_extinct(model) == pytest.approx(1 / 12)
    check_share_extinct(model, 1 / 12)
    with pytest.warns(sc.ValidityWarning, match="8.3% chance of dying out"):
        curve = sc.simulate(model, 60, solver="ode")
    everyone = curve.S + curve.counts.sum(["state", "strain"])
    assert theory.rt(curve).values == pytest.approx((3 * curve.S / everyone).values)


def test_hosts_by_age_and_vectors_by_patch():
    model = sc.models.host_vector_patches(I=0).replace(I=[0, 1])
    a, b, c, gamma, mu = (model.params[name] for name in ("a", "b", "c", "gamma", "mu"))
    visits, hosts = np.array(model.params["visits"]), np.array([400, 599])
    present = hosts @ visits
    to_vectors = a * c * visits * np.array([800, 600, 600]) / present / gamma
    to_hosts = (a * b * hosts[:, None] * visits / present).T / mu
    assert theory.r0(model) ** 2 == pytest.approx(max(np.linalg.eigvals(to_vectors @ to_hosts)))
    chances = optimize.fixed_point(
        lambda q: 1 / (1 + to_vectors @ (1 - 1 / (1 + to_hosts @ (1 - q)))),
        np.zeros(2),
        method="iteration",
    )
    assert theory.p_extinct(model) == pytest.approx(chances[1], rel=1e-6)
    assert theory.next_generation(model).shape == (5, 5)
    check_share_extinct(model, chances[1])


def test_one_reservoir_fed_by_every_age():
    model = sir(
        {"beta": [1e-6, 3e-6], "N": "S + I + R"},
        {
            "infection": "S -> I @ beta * S * W",
            "shed": "-> W @ 2 * total(I)",
            "decay": "W -> @ 4 * W",
        },
        {"I": [1, 0], "W": 0},
        dims=AGES,
        state_dims={"W": []},
        not_people=["W"],
    )
    assert theory.r0(model) == pytest.approx(2)
    assert theory.p_extinct(model) == pytest.approx(0.5)
    assert theory.outbreak_size(model, 3).values[1] == pytest.approx(1 / 3)
    check_share_extinct(model, 0.5, n_runs=1000)


def by_severity(stay):
    return sc.Model(
        dims={"severity": ["mild", "grave"]},
        state_dims={"S": [], "E": []},
        states={"S": 100_000, "E": 1, "I": 0, "R": 0},
        params={"p": [0.75, 0.25], "beta": [0.2, 0.6], "N": "S + E + total(I + R)"},
        transitions={
            "infection": "S -> E @ S * total(beta * I) / N",
            "onset": f"E -> I after {stay} with p",
            "recovery": "I -> R @ 0.1 * I",
        },
    )


@pytest.mark.parametrize("stay", ["Gamma(mean=3, shape=2)", "Fixed(3)"])
def test_a_stay_that_leads_into_a_dimension(stay):
    model = by_severity(stay)
    chance = optimize.brentq(lambda q: 0.75 / (3 - 2 * q) + 0.25 / (7 - 6 * q) - q, 0, 0.9)
    assert theory.r0(model) == pytest.approx(3)
    assert theory.p_extinct(model) == pytest.approx(chance)
    assert theory.p_extinct(model, by=90) == pytest.approx(chance, abs=1e-3)
    check_share_extinct(model, chance, solver="abm" if "Fixed" in stay else "gillespie")


@pytest.mark.parametrize("recovery", ["after Gamma(mean=10, shape=2)", "@ 0.1 * I"])
def test_branching_flows_keep_a_dimension_that_only_the_uninfected_have(recovery):
    model = sir(
        {"N": "total(S) + I + total(R)"},
        {"recovery": f"I -> R['old'] {recovery}"},
        {"S": [75_000, 25_000]},
        dims=AGES,
        state_dims={"I": []},
    )
    runs = sc.ensemble(model, [0, 50], 300, solver="gillespie", seed=1, branching=True)
    flows = runs.flows.sum(["run", "time"]).astype(int)
    young, old = flows.sel(transition="infection").values
    assert stats.binomtest(young, young + old, 0.75).pvalue > 1e-3
    assert (flows.sel(transition="recovery") > 0).values.tolist() == [False, True]
    assert runs.counts.sel(state="R").max() == 0


@lenient
def test_shared_susceptibles_who_move():
    model = sir(
        {"beta": [0.3, 0.2], "N": "S + V + total(I + R)"},
        {"doses": "S -> V @ 0.01 * S * (t < 30)"},
        {"I": [1, 0], "V": 0},
        dims={"strain": ["a", "b"]},
        state_dims={"S": [], "V": []},
    )
    chance = kendall(lambda t: 0.3 * np.exp(-0.01 * min(t, 30)))
    assert theory.r0(model, at=20) == pytest.approx(3 * np.exp(-0.2))
    assert theory.r0(model, at="equilibrium") == pytest.approx(3 * np.exp(-0.3))
    assert theory.p_extinct(model) == pytest.approx(chance, abs=1e-4)
    runs = check_share_extinct(model, chance)
    ended = runs.isel(run=runs.stop_time.isnull().values, time=-1)
    assert ended.doses.values == pytest.approx(100_000 * (1 - np.exp(-0.3)), rel=1e-3)


def test_notes_with_own_dimensions():
    with pytest.warns(sc.ValidityWarning, match="3 of the 25 susceptibles"):
        theory.r0(sc.models.two_strains(S=25, I=[1, 0]))
    with pytest.raises(sc.ModelError, match="leaves the 4,000 infected out"):
        theory.r0(sc.models.two_strains(I=2000))
    forgetful = sc.models.two_strains().extend(transitions={"infection": "S -> I @ beta * S * I"})
    with pytest.warns(sc.ValidityWarning, match="lacks a `/ N`"):
        sc.simulate(forgetful, 5, solver="ode")


@pytest.mark.parametrize("asked", [pd.Timedelta("14D"), np.timedelta64(14, "D")])
def test_durations_are_in_the_models_unit(asked):
    model = sir({"beta": "0.3 + 0.01 * min(t, 5)"}, time_unit="week")
    assert theory.r0(model, at=asked) == pytest.approx(3.2)
    assert theory.p_extinct(model, by=asked) == theory.p_extinct(model, by=2)
    assert theory.p_extinct(model, start=[asked]).item() == theory.p_extinct(model, start=2)
    dated = model.extend(origin="2024-01-01")
    assert theory.growth_rate(dated, at="2024-01-15") == pytest.approx(0.22)
    assert theory.p_extinct(dated, by="2024-01-15") == pytest.approx(theory.p_extinct(model, by=2))


@lenient
def test_initial_expressions_hold_at_the_beginning_and_follow_sweeps():
    model = sir(
        {"immune": 0.2, "first": 1.2},
        {"waning": "R -> S @ 0.01 * R"},
        {"S": "round(1e5 * (1 - immune))", "R": "round(1e5 * immune)", "I": "ceil(first + t)"},
        observations={"cases": "Poisson(flow(infection))"},
    )
    r0 = 3 * (1 - 0.2 * np.exp(-0.5))
    assert theory.r0(model, at=50) == pytest.approx(r0)
    assert theory.p_extinct_now(model, start=50) == pytest.approx(r0**-2)
    runs = sc.ensemble(
        model, [0, 1], 3, solver="gillespie", seed=1, branching=True, sweep={"immune": [0.2, 0.5]}
    )
    immune = runs.counts.sel(state="R", time=1).mean("run")
    assert immune.values == pytest.approx(np.array([2e4, 5e4]) * np.exp(-0.01), rel=1e-3)


def campaign(**more):
    doses = sc.Intervention(**{"at": 2, "move": "S -> V", "rate": 2000, "lasts": 20} | more)
    return {"states": {"V": 0}, "interventions": {"doses": doses}}


@pytest.mark.parametrize("timing", [{}, {"at": 0, "delay": 2}])
def test_a_campaign_changes_the_path_of_the_uninfected(timing):
    model = sir(**campaign(**timing))
    chance = kendall(lambda t: 0.3 * (1 - 0.02 * np.clip(t - 2, 0, 20)))
    assert [theory.r0(model, at) for at in (2, 12, "equilibrium")] == pytest.approx([3, 2.4, 1.8])
    assert theory.p_extinct(model) == pytest.approx(chance, abs=1e-4)
    runs = check_share_extinct(model, chance)
    ended = runs.isel(run=runs.stop_time.isnull().values, time=-1)
    assert ended.flows.sel(transition="doses").values == pytest.approx(40_000)
    assert ended.counts.sel(state="V").values == pytest.approx(40_000)


@lenient
def test_a_campaign_by_priority_with_cases_of_no_age():
    model = sir(
        {"beta": [0.4, 0.2], "N": "total(S + V) + I + R"},
        dims=AGES,
        state_dims={"I": [], "R": []},
        **campaign(order=["old", "young"], rate=10_000, lasts=12),
    )
    assert [theory.r0(model, at) for at in (7, 14)] == pytest.approx([2.5, 1.6])
    check_share_extinct(model, theory.p_extinct(model))


@lenient
@pytest.mark.parametrize("kind, given", [("rate", 10), ("count", 1)])
def test_each_swept_value_keeps_its_own_path_past_an_intervention(kind, given):
    timing = {"rate": None, "lasts": None} if kind == "count" else {"lasts": 10}
    model = sir({"n": 1}, {"waning": "V -> S @ 1e-9 * V"}, **campaign(**timing | {kind: "n"}))
    sweep = {"n": np.array([0, 70_000, 90_000]) / given}
    runs = sc.ensemble(model, [0, 13], 20, solver="gillespie", seed=1, branching=True, sweep=sweep)
    doses = runs.counts.sel(state="V", time=13)
    assert doses.min("run").values == pytest.approx([0, 70_000, 90_000], rel=1e-3)
    assert doses.max("run").values == pytest.approx([0, 70_000, 90_000], rel=1e-3)


@pytest.mark.parametrize(
    "asked",
    [{"until": "cumulative(doses) > 5"}, {"record": ["cumulative(doses)"]}, {"record": ["seen"]}],
)
def test_a_branching_run_refuses_a_count_that_it_does_not_keep(asked):
    model = sir(observations={"seen": "Poisson(cumulative(doses))"}, **campaign())
    with pytest.raises(sc.ModelError, match=r"cumulative\(doses\)"):
        sc.ensemble(model, 5, 2, solver="gillespie", branching=True, **asked)


@pytest.mark.parametrize("move", ["I -> V", "S -> I"])
def test_a_campaign_that_moves_the_infected_is_refused(move):
    model = sir(**campaign(move=move, rate=1))
    for ask in (theory.p_extinct, lambda m: theory.p_extinct_now(m, 5)):
        with pytest.raises(sc.ModelError, match="'doses' is a campaign"):
            ask(model)
    with pytest.raises(sc.ModelError, match="'doses' is a campaign"):
        sc.ensemble(model, 5, 2, solver="gillespie", branching=True)


def test_a_cumulative_count_of_cases():
    model = sir({"beta": "0.3 * exp(-cumulative(infection) / 10)"})
    assert theory.r0(model) == pytest.approx(3)
    with pytest.warns(sc.ValidityWarning, match=r"changed .*cumulative\(infection\)"):
        assert theory.p_extinct(model) == pytest.approx(1 / 3)
    with pytest.raises(sc.ModelError, match=r"reads .*cumulative\(infection\)"):
        sc.ensemble(model, 5, 2, solver="gillespie", branching=True)
    call = {"solver": "gillespie", "seed": 1}
    with pytest.raises(sc.ModelError, match=r"record=\['counts', 'cumulative\(infection\)'\]"):
        theory.rt(sc.ensemble(model, 30, 5, **call))
    runs = sc.ensemble(model, 30, 5, record=["counts", "cumulative(infection)"], **call)
    left = runs.counts.sel(state="S")
    right = 3 * np.exp((left - 100_000) / 10) * left / 100_001
    assert theory.rt(runs).values == pytest.approx(right.values)


@pytest.mark.parametrize(
    "more, doses",
    [
        (campaign(), lambda t: 2000 * np.clip(t - 2, 0, 20)),
        (campaign(rate=None, lasts=None, count=30_000), lambda t: 30_000 * (t >= 2)),
        (
            {"states": {"V": 0}, "transitions": {"doses": "S -> V @ 0.01 * S * (t < 20)"}},
            lambda t: 1e5 * (1 - np.exp(-0.01 * min(t, 20))),
        ),
    ],
)
def test_a_cumulative_count_of_the_uninfected_follows_their_mean(more, doses):
    model = sir({"beta": "0.3 * (1 + cumulative(doses) / 1e5)"}, **more)
    chance = kendall(lambda t: 0.3 * (1 - (doses(t) / 1e5) ** 2))
    assert theory.r0(model, at=12) == pytest.approx(3 * (1 - (doses(12) / 1e5) ** 2))
    assert theory.p_extinct(model) == pytest.approx(chance, abs=1e-4)
    check_share_extinct(model, chance)


NOISY = {"beta": "R0 * 0.1 * shock * exp(drift)", "R0": 3}
NOISY |= {"shock": sc.gamma_noise(0.3, 1), "drift": sc.random_walk(0.05, 1)}


def test_noise_is_at_its_mean_in_r0_and_refused_in_chances():
    model = sir(NOISY, {"doses": "S -> V @ 0.01 * shock * S"}, {"V": 0})
    with pytest.warns(sc.ValidityWarning, match="held at its mean"):
        assert theory.r0(model, at=10) == pytest.approx(3 * np.exp(-0.1))
    for ask in (theory.p_extinct, theory.p_extinct_now, lambda m: theory.outbreak_size(m, 3)):
        with pytest.raises(sc.ModelError, match="share the noise"):
            ask(model)
    seen = sir({"shock": NOISY["shock"]}, observations={"y": "Poisson(shock * flow(infection))"})
    assert theory.p_extinct(seen) == pytest.approx(1 / 3)


def noisy_rt(runs, r0):
    share = runs.counts.sel(state="S", drop=True) / runs.counts.sum("state")
    return r0 * runs.shock * np.exp(runs.drift) * share


def check_same(found, right):
    assert found.values == pytest.approx(right.transpose(*found.dims).values)


@lenient
@pytest.mark.parametrize("solver", ["gillespie", "binomial", "ode"])
def test_rt_has_each_runs_noise_draws_and_scenario(solver):
    model = sir(NOISY, states={"I": 50, "S": 2000})
    call = {"solver": solver, "seed": 1, "draws": {"R0": [2.0, 3.0, 4.0]}}
    runs = sc.ensemble(
        model,
        10,
        3,
        record=["counts", "shock", "drift"],
        scenarios={"base": {}, "less": {"R0": "0.5 * R0"}},
        **call,
    )
    r0 = xr.DataArray([[2, 3, 4], [1, 1.5, 2]], dims=["scenario", "run"])
    check_same(theory.rt(runs), noisy_rt(runs, r0))
    check_same(theory.rt(runs.sel(scenario="less")), noisy_rt(runs, r0).sel(scenario="less"))
    whole = sc.ensemble(model, 10, 3, record=["counts", "beta"], **call)
    share = whole.counts.sel(state="S") / 2050
    check_same(theory.rt(whole), 10 * whole.beta * share)
    with pytest.raises(sc.ModelError, match=r"record=\['counts', 'drift', 'shock'\]"):
        theory.rt(sc.ensemble(model, 10, 3, **call))


def test_rt_with_draws_and_noise_by_strain():
    model = sc.models.two_strains().extend(
        params={"shock": sc.gamma_noise(0.3, 1, over="strain")},
        transitions={"infection": "S -> I @ beta * shock * S * I / N"},
    )
    beta = xr.DataArray(
        [[0.2, 0.3], [0.5, 0.1]], {"strain": ["resident", "variant"]}, ["run", "strain"]
    )
    runs = sc.ensemble(
        model, 10, 2, solver="gillespie", seed=1, draws={"beta": beta}, record=["counts", "shock"]
    )
    right = (10 * beta * runs.shock).max("strain") * runs.S / 10_000
    check_same(theory.rt(runs), right)
    check_same(theory.rt(runs.isel(run=1, strain=[1, 0])), right.isel(run=1))
    check_same(theory.rt(runs.chunk(run=1)), right)


@lenient
@pytest.mark.parametrize("label", [np.arange(1, 9), pd.date_range("2024-01-02", periods=8)])
def test_rt_of_a_filters_paths(label, tmp_path):
    model = sir(
        NOISY, states={"I": 20}, observations={"cases": "Poisson(0.5 * flow(infection) + 0.1)"}
    )
    data = pd.DataFrame({"cases": [3, 4, 4, 6, 5, 9, 10, 12]}, index=label)
    paths = sc.particle_filter(model, data, 200, solver="binomial", seed=1, n_paths=20)
    check_same(theory.rt(paths), noisy_rt(paths, 3))
    paths.to_netcdf(tmp_path / "paths.nc")
    check_same(theory.rt(xr.load_dataset(tmp_path / "paths.nc")), noisy_rt(paths, 3))


@lenient
def test_rt_of_a_second_leg_with_a_delayed_lockdown():
    lockdown = sc.Intervention(at=3, delay=4, set={"R0": 1})
    model = sir(NOISY, states={"I": 50}, interventions={"lockdown": lockdown})
    call = {"solver": "gillespie", "seed": 1, "record": ["counts", "shock", "drift", "snapshot"]}
    first = sc.ensemble(model, range(6), 3, draws={"R0": [2.0, 3.0, 4.0]}, **call)
    later = sc.ensemble(model, range(5, 11), 3, start=first, **call)
    r0 = xr.where(later.time < 7, xr.DataArray([2, 3, 4], dims="run"), 1)
    check_same(theory.rt(later), noisy_rt(later, r0))

"""`tau` and `binomial`: their orders, their known biases, their choices and their notes."""

import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sampling_error import ALARM, Z, assert_chance, assert_law, assert_mean, assert_same_law
from scipy import integrate, stats

import stochcomp as sc
from benchmarks import workloads
from benchmarks.time_dsmts import CASES, score
from stochcomp.engine.solver import Study

tau, binomial = sc.solvers.tau, sc.solvers.binomial
both = pytest.mark.parametrize("solver", ["tau", "binomial"])
pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")


def run(model, times, solver, n_runs=10_000, **options):
    return sc.ensemble(model, times, n_runs, solver=solver, seed=1, **options)


def last(result, state):
    return result.counts.sel(state=state).isel(time=-1)


def notes_of(model, times, solver, n_runs=20):
    return run(model, times, solver, n_runs).attrs["notes"]


@pytest.mark.parametrize("by_register", [True, False])
def test_moves_by_chance_do_not_disturb_the_pilot(by_register):
    register = pd.DataFrame({"time": range(1, 40), "from": "a", "to": "b", "count": 4})
    moves = (
        sc.Intervention(table=register, move=["S", "I"])
        if by_register
        else sc.Intervention(at=range(1, 40, 3), move="I -> S", share=0.1)
    )
    model = sc.Model(
        {"S": 200, "I": {"a": 2}, "W": 0},
        {},
        ["S -> I @ 0.02 * W * S", "I -> S @ I / 5", "-> W @ 4 * I / N", "W -> @ W / 5"],
        dims={"farm": ["a", "b"]},
        not_people=["W"],
        interventions={"moves": moves},
    )
    assert not notes_of(model, 100, binomial(0.005))


# Orders of convergence


@pytest.mark.parametrize("solver, order", [(tau, 2), (binomial, 1)])
@pytest.mark.parametrize("season", [0, 0.01])
def test_the_order_of_the_mean(solver, order, season):
    """Among so many people one run is the mean, to one part in a million."""
    size, steps = 10**14, np.array([0.2, 0.1, 0.05, 0.025])

    def slopes(t, x):
        infection = 0.3 * (1 + season * t) * x[0] * x[2]
        return [-infection, infection - 0.25 * x[1], 0.25 * x[1] - 0.1 * x[2]]

    path = integrate.solve_ivp(slopes, (0, 20), [0.98, 0.01, 0.01], rtol=1e-11, atol=1e-13)
    model = sc.models.seir(S=98 * size // 100, E=size // 100, I=size // 100)
    model = model.replace(beta=f"0.3 * (1 + {season} * t)") if season else model
    ours = np.array([last(run(model, [0, 20], solver(step), 1), "I").item() for step in steps])
    slope = np.polyfit(np.log(steps), np.log(abs(ours / size - path.y[2, -1])), 1)[0]
    highest = 3 if solver is tau else 1  # tau follows plain growth and decay to third order
    assert order - 0.2 < slope < highest + 0.2


def test_tau_has_the_variance_of_an_equilibrium():
    """A first-order leap of this length would inflate it by 5%, and a plain midpoint by 10%."""
    model = sc.Model({"X": 10**4}, {}, ["-> X @ 10_000", "X -> @ X"])
    assert_mean((last(run(model, [0, 6], "tau", 60_000), "X") - 10**4) ** 2, 10**4)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_tau_passes_the_stochastic_test_suite(case):
    assert score(case, "tau", 2000).passes(ALARM, bias=0.02)


# tau


@pytest.mark.parametrize("beta", [0.12, 0.3])
def test_one_case_in_ten_million_dies_out_with_the_right_chance(beta):
    result = run(
        sc.models.sir(S=10**7, beta=beta), [0, 2000], "tau", 20_000, until="I >= 100", record=[]
    )
    assert_chance(result.extinction_time.notnull(), 0.1 / beta)


def test_single_events_follow_a_rate_that_is_being_leapt():
    """The hazard on one person grows tenfold while the leaps go by."""
    model = sc.Model({"X": 10**6, "S": 1}, {}, ["X -> 2 X @ X", "S -> @ 1e-7 * X * S"])
    result = run(model, [0, 2.3], "tau", 200_000, record=["counts"])
    assert_chance(last(result, "S"), np.exp(-0.1 * np.expm1(2.3)))


def test_an_overdraw_is_split_without_bias():
    model = sc.Model(
        {"S": 20, "A": 0, "B": 0}, {}, ["S -> A @ 7 * (S > 0)", "S -> B @ 3 * (S > 0)"]
    )
    result = run(model, [0, 1.8, 50], tau(1), 50_000)
    assert result.counts.min() == 0 and (result.counts.sum("state") == 20).all()
    assert_law(last(result, "A"), stats.binom.pmf(range(21), 20, 0.7))


def test_a_leap_stops_short_of_a_capacity():
    """A leap past 1,000 would make the rate negative."""
    model = sc.Model({"I": 900}, {}, ["-> I @ 0.01 * I * (1000 - I)", "I -> @ 0.05 * I"])
    assert_same_law(*(last(run(model, 2, solver, 2000), "I") for solver in ("tau", "gillespie")))


def test_a_lockdown_starts_on_time():
    lockdown = sc.Intervention(when="I > 5000", set={"beta": 0.05})
    model = sc.models.sir(S=10**6, I=1000).extend(interventions={"lockdown": lockdown})
    assert_same_law(*(last(run(model, 20, solver, 1000), "I") for solver in ("tau", "gillespie")))


def test_the_large_workload():
    result = run(workloads.large(), 365, "tau", 300, record=["counts"])
    sizes = last(result, "R")
    assert abs(sizes.mean() - 9_404_800) < 300 and sizes.std() / 300**0.5 < 300 / Z
    assert result.attrs["share_leapt"] > 0.999 and not result.attrs["notes"]
    assert result.attrs["exact"] == 0 and result.extinction_time.notnull().any()


def test_the_notes_of_tau():
    assert "gillespie" in notes_of(sc.models.sir(S=5), 100, "tau", 1000)
    assert "tau(tolerance=0." in notes_of(sc.models.sir(S=10**6, I=100), [0, 99], tau(0.7))
    assert not notes_of(sc.models.sir(), 160, "tau", 200)


# binomial


def test_a_rate_is_not_a_probability():
    model = sc.Model({"I": 1000}, {}, ["I -> @ 0.5 * I"])
    assert_law(last(run(model, 4, binomial(1)), "I"), stats.binom.pmf(range(1001), 1000, np.e**-2))


def test_many_exits_share_one_draw():
    rates = {"A": 1.5, "B": 0.0, "C": 0.4, "D": 0.1}
    exits = [f"I -> {state} @ {rate} * I" for state, rate in rates.items()]
    result = run(sc.Model({"I": 100} | dict.fromkeys(rates, 0), {}, exits), 1, binomial(1))
    assert not last(result, "B").any() and (result.counts.sum("state") == 100).all()
    for state in "ACD":
        chance = rates[state] / 2 * -np.expm1(-2)
        assert_law(last(result, state), stats.binom.pmf(range(101), 100, chance))


@pytest.mark.parametrize("dt, chance", [(1, 0.102224), (0.25, 0.137173)])
def test_the_known_bias_in_extinction(dt, chance):
    model = sc.models.sis(S=195, I=5, beta=0.15, gamma=0.1)
    assert_chance(run(model, [0, 365], binomial(dt)).extinction_time.notnull(), chance)


def test_reed_frost():
    transitions = ["S -> I @ -log(0.77) * S * I", "I -> R after Fixed(1)"]
    result = run(sc.Model({"S": 3, "I": 1, "R": 0}, {}, transitions), 5, binomial(1), 200_000)
    assert_law(last(result, "R") - 1, [0.4565330, 0.2425560, 0.1840275, 0.1168835])


def test_a_fixed_stay_changes_extinction():
    model = sc.Model({"I": 1}, {}, ["-> I @ 0.4 * I", "I -> after Fixed(5)"])
    result = run(model, [0, 200], binomial(0.5), 20_000, until="I >= 30")
    assert_chance(result.extinction_time.notnull(), 0.203188)


def test_a_fixed_stay_with_travel_death_and_a_split():
    transitions = [
        "I -> H after Fixed(2) with 0.25",
        "I -> R after Fixed(3) with 0.75",
        "I -> I[q] @ M[patch, q] * I for q in patch",
    ]
    states, params = {"I": [40, 0], "H": 0, "R": 0}, {"M": [[0, 2], [1, 0]]}
    model = sc.Model(states, params, transitions, dims={"patch": ["a", "b"]})
    counts = run(model, [0, 1.5, 2, 2.5, 3], binomial(0.5), 4000).counts.sum("patch")
    assert (counts.sel(state="I", time=[1.5, 3]) == [40, 0]).all()
    assert_law(counts.sel(state="H", time=2), stats.binom.pmf(range(41), 40, 0.25))
    dying = sc.Model({"I": 40, "R": 0}, {}, ["I -> R after Fixed(2)", "I -> @ 0.3 * I"])
    assert_law(last(run(dying, 2, binomial(0.5)), "R"), stats.binom.pmf(range(41), 40, np.e**-0.6))


@pytest.mark.parametrize("dt", [0.1, 0.3, 0.7])
def test_the_state_holds_between_steps_that_land_on_reports(dt):
    tenths, model = np.arange(100), sc.Model({"X": 0}, {}, ["-> X @ 1e9"])
    counts = run(model, tenths / 10, binomial(dt), 1).counts.squeeze()
    assert (np.rint(counts / (1e9 * dt)) == tenths // round(10 * dt)).all()
    alone = run(model, [0, 9.9], binomial(dt), 1)
    assert last(alone, "X") == counts[-1]


@pytest.mark.parametrize("name", ["sir", "seir", "sirs", "cholera", "host_vector", "birth_death"])
def test_the_default_step_has_no_notes(name):
    assert not notes_of(getattr(sc.models, name)(), 50, "binomial")


def test_a_coarse_step_is_remarked_on_and_the_remedy_works():
    model = sc.models.sir(S=9900, I=100, beta=1, gamma=0.5)
    with pytest.warns(sc.ValidityWarning):
        notes = notes_of(model, 60, binomial(1))
    assert "lasts 2.54, not 2" in notes and "transmission by 'I'" in notes
    notes = notes_of(sc.models.sir(S=10**6, I=10, beta=0.11), 2000, binomial(0.05))
    assert "moves the mean-field" in notes and "times dt" not in notes
    better = float(notes.rpartition("dt=")[2].split()[0])
    assert not notes_of(sc.models.sir(S=10**6, I=10, beta=0.11), 2000, binomial(better), 1)


# Both


@both
def test_counts_of_many_billions(solver):
    solver = binomial(0.1) if solver == "binomial" else tau(2e-4)  # a bias of 60 people
    left = last(run(sc.Model({"I": 10**11}, {}, ["I -> @ 0.1 * I"]), 1, solver, 4000), "I")
    law = stats.binom(10**11, np.exp(-0.1))
    assert_mean(left, law.mean())
    assert_mean((left - law.mean()) ** 2, law.var())
    with pytest.raises(sc.ModelError, match="9e15.*until="):
        run(sc.Model({"X": 1}, {}, ["X -> 2 X @ X"]), 50, solver, 1)


@pytest.mark.parametrize("solver", ["tau", binomial(0.05)], ids=["tau", "binomial"])
def test_a_large_sparse_model_spreads_as_the_linear_equations_say(solver):
    model = workloads.patches(400, scale=10).replace(beta=0)
    result = run(model, [0, 10], solver, 150)
    # Each person makes a difference of two Poisson numbers of moves.
    assert_mean(last(result, "I").sel(patch=399), 100 * np.exp(-1) * stats.skellam.pmf(1, 0.1, 0.1))
    assert (result.counts.sum(["state", "patch"]) == 4 * 10**6).all()
    alone = sc.simulate(model, [0, 10], solver=solver, seed=1, run=77)
    xr.testing.assert_equal(alone, result.sel(run=77))


@both
def test_a_run_is_the_same_beside_any_number_of_others(solver):
    model = sc.models.seir(S=10**5, I=3, beta=1, gamma=0.5)
    many = run(model, 120, solver, 150, threads=1)
    for n_runs in (1, 11, 13, 70):
        xr.testing.assert_equal(run(model, 120, solver, n_runs), many.isel(run=slice(n_runs)))


@both
def test_branching(solver):
    result = run(sc.models.sir(), 100, solver, branching=True, record=[])
    assert_chance(result.extinction_time.notnull(), 1 / 3)
    assert (result.extinction_time.notnull() != result.stop_time.notnull()).all()


@both
def test_an_event_needs_a_whole_unit_of_a_continuous_stock(solver):
    model = sc.Model(
        {"S": 100, "I": 0, "W": 20.5}, {}, ["S + W -> I @ 0.02 * S * W"], not_people=["W"]
    )
    result = run(model, 30, solver, 100)
    assert (last(result, "W") == 0.5).all() and (last(result, "I") == 20).all()


@pytest.mark.parametrize("solver, error", [("tau", 0.005), ("binomial", 0.02)])
def test_a_large_epidemic_through_a_reservoir_follows_the_ode(solver, error):
    """Each is within the bias that its default promises."""
    transitions = ["S -> I @ 1e-12 * S * W", "I -> @ 0.2 * I", "-> W @ I", "W -> @ 2 * W"]
    model = sc.Model({"S": 10**12, "I": 10**10, "W": 0}, {}, transitions, not_people=["W"])
    ours, ode = (run(model, 40, each, 1).counts.sel(state="I") for each in (solver, "ode"))
    assert abs(ours - ode).max() < error * ode.max()


def test_assessments():
    def assess(solver, model):
        return solver.assess(Study(model, np.arange(101.0)))

    assert assess(binomial(0.002), sc.models.sir())[1:] == ([], 50_000)
    assert "2.54" in assess(binomial(1), sc.models.sir(gamma=0.5)).doubts[0]
    leaps = assess(tau(), workloads.large())
    assert not leaps.doubts and 300 < leaps.work < 600
    assert (
        "gillespie" in assess(tau(), sc.Model({"X": 2}, {}, ["-> X @ 5", "X -> @ 2 * X"])).doubts[0]
    )


def test_refusals():
    pairs = sc.Model({"A": 10}, {}, {"pairing": "2 A -> @ A * (A - 1)"})
    with pytest.raises(sc.ModelError, match="'pairing' takes 2.*'tau'"):
        run(pairs, 1, "binomial")
    with pytest.raises(sc.ModelError, match="whole number of steps"):
        run(sc.Model({"I": 1}, {}, ["I -> after Fixed(1)"]), 2, binomial(0.3))
    with pytest.raises(sc.ModelError, match="Fixed.*'binomial'"):
        run(sc.Model({"I": 1}, {}, ["I -> after Fixed(1)"]), 2, "tau")
    with pytest.raises(sc.ModelError, match="steps a run"):
        run(sc.models.sir(), 100, binomial(1e-12))
    with pytest.raises(sc.ModelError, match="small counts.*'tau'"):
        run(sc.models.sir(), 1, "sde")
    for solver in (tau, binomial):
        for value in (0, -1, np.nan, np.inf, "1", True):
            with pytest.raises(sc.ModelError, match="Give a"):
                solver(value)


@both
def test_one_reporting_time_and_a_saved_result(solver, tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert (run(sc.models.sir(), [3], solver, 2).counts == [999, 1, 0]).all()
    result = run(sc.models.sir(I=30), 30, solver, 5)
    result.to_netcdf(tmp_path / "runs.nc")
    xr.testing.assert_identical(sc.rerun(xr.load_dataset(tmp_path / "runs.nc")), result)

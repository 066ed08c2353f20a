"""With no options, `binomial` and `tau` keep every reported mean within 2% of continuous time's."""

import json

import numpy as np
import pytest
import xarray as xr
from sampling_error import Z, assert_chance, assert_mean
from scipy import integrate, linalg, stats

import stochcomp as sc

binomial = sc.solvers.binomial
both = pytest.mark.parametrize("solver", ["tau", "binomial"])
pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
PROMISE = 0.02


def run(model, times, solver, n_runs=1, **options):
    return sc.ensemble(model, times, n_runs, solver=solver, seed=1, **options)


def assert_promised(sample, expected, error=0.0):
    """Within the promise, give or take the sampling error over the first axis, and `error`."""
    sample = np.asarray(sample, float)
    chance = np.hypot(sample.std(axis=0) / np.sqrt(len(sample)), error)
    excess = abs(sample.mean(axis=0) - expected) - Z * chance - PROMISE * np.abs(expected)
    assert excess.max() <= 1e-9, f"{sample.mean(axis=0)}, not {expected}"


def assert_as_exact(model, times, solver, n_runs, exact="gillespie"):
    ours, theirs = run(model, times, solver, n_runs), run(model, times, exact, n_runs)
    for name in ("counts", "flows"):
        runs = theirs[name].values
        assert_promised(ours[name], runs.mean(axis=0), runs.std(axis=0) / np.sqrt(n_runs))
    return ours


def logistic(beta, size, first, time):
    level = size * (1 - 0.1 / beta)
    return level / (1 + (level / first - 1) * np.exp((0.1 - beta) * time))


# Near the threshold, and over long horizons


@both
def test_an_endemic_level_near_the_threshold(solver):
    result = run(sc.models.sis(S=10**6, I=10**4, beta=0.102, gamma=0.1), [0, 3000], solver, 400)
    assert_promised(result.counts.sel(state="I", time=3000), logistic(0.102, 1.01e6, 1e4, 3000))
    assert not result.attrs["notes"]


@both
@pytest.mark.parametrize("beta", [0.095, 0.099])
def test_a_final_size_just_below_the_threshold(solver, beta):
    result = run(sc.models.sir(S=10**9, I=10**4, beta=beta, gamma=0.1), [0, 10**4], solver, 300)
    infected = integrate.solve_ivp(
        lambda _, x: [beta * (1 - x.sum() / 1e9) * x[0] - 0.1 * x[0], 0.1 * x[0]],
        (0, 10**4),
        [1e4, 0],
        rtol=1e-9,
    )
    assert_promised(result.counts.sel(state="R", time=10**4), infected.y[1, -1])


@both
def test_draws_on_both_sides_of_the_threshold(solver):
    betas = np.array([0.5, 0.1001, 0.102, 0.099, 0.3])
    model = sc.models.sis(S=10**14, I=10**12, gamma=0.1)
    result = run(model, [0, 3000], solver, 5, draws={"beta": betas})
    infected = result.counts.sel(state="I", time=3000)
    assert_promised([infected], logistic(betas, 1.01e14, 1e12, 3000))


@both
def test_many_strata_near_the_threshold(solver):
    model = sc.models.sis(S=10**12, I=10**10, beta=0.102, gamma=0.1)
    result = run(model.extend(dims={"patch": range(150)}), [0, 3000], solver)
    assert_promised(result.counts.sel(state="I", time=3000), logistic(0.102, 1.01e12, 1e10, 3000))


@both
@pytest.mark.parametrize("rule, first, rate", [("X -> 2 X", 10**6, 1), ("X ->", 10**15, -1)])
def test_twenty_foldings(solver, rule, first, rate):
    result = run(sc.Model({"X": first}, {}, [f"{rule} @ X"]), [0, 20], solver, 20)
    assert_promised(result.counts.sel(time=20), first * np.exp(20 * rate))


@both
def test_a_critical_process_has_the_right_spread_and_chance_of_dying_out(solver):
    model = sc.Model({"X": 40}, {}, ["X -> 2 X @ X", "X -> @ X"])
    left = run(model, [0, 20], solver, 30_000).counts.sel(time=20)
    assert_mean(left, 40)
    assert_mean((left - 40) ** 2, 2 * 40 * 20)
    assert_chance(left == 0, (20 / 21) ** 40)


def test_the_variance_of_an_equilibrium():
    model = sc.Model({"X": 10**4}, {}, ["-> X @ 10_000", "X -> @ 0.3 * X", "X -> @ 0.7 * X"])
    left = run(model, [0, 4], "binomial", 200_000, record=["counts"]).counts.sel(time=4)
    assert_mean((left - 10**4) ** 2, 10**4 * -np.expm1(-8))


# Short steps, only while they are needed


@both
def test_a_burst(solver):
    rate = sc.steps({0: 0, 10: 5000, 10.001: 0})
    model = sc.Model({"S": 10**9, "V": 0}, {"rate": rate}, ["S -> V @ rate * S", "V -> @ V / 50"])
    left = run(model, 100, solver, 5).counts.sel(time=100)
    assert_promised(left, [1e9 * np.exp(-5), 1e9 * -np.expm1(-5) * np.exp(-1.8)])
    assert sc.check(model, 100, solver).work.item() < 2000


@both
def test_doses_by_priority(solver):
    doses = ["A -> V @ 40 * (A > 0)", "B -> V @ 40 * (B > 0) * (A == 0)"]
    model = sc.Model({"A": 300, "B": 600, "V": 0}, {}, doses)
    counts = run(model, [0, 5, 7, 15, 30], solver, 2000).counts
    assert_mean(counts.sel(state="V", time=15), 600)
    assert (counts.sel(state="V", time=30) == 900).all()
    assert not ((counts.sel(state="A") > 0) & (counts.sel(state="B") < 600)).any()
    assert sc.check(model, 30, solver).work.item() < 500


@both
def test_a_bed_limit_is_never_passed_and_does_not_stop_the_leaps(solver):
    rules = ["-> H @ 1e-5 * I * (H < 50)", "H -> @ 0.1 * H", "I -> @ 0.1 * I", "-> I @ 1e6"]
    model = sc.Model({"I": 10**7, "H": 0}, {}, rules)
    beds = run(model, 20, solver, 2000).counts.sel(state="H")
    weights = np.exp(stats.poisson.logpmf(np.arange(51), 1000) + 800)  # Erlang's loss system
    assert beds.max() == 50
    assert_chance(beds.sel(time=20) == 50, weights[-1] / weights.sum())
    assert sc.check(model, 20, solver).work.item() < 2000


@both
@pytest.mark.parametrize("band", ["(5000 < X <= 5050)", "(abs(X - 5025.5) < 25)"])
def test_a_narrow_band_is_not_leapt_over(solver, band):
    model = sc.Model({"X": 1000, "Y": 0}, {}, ["X -> 2 X @ X", f"-> Y @ 1e4 * {band}"])
    made = run(model, [0, 2], solver, 2000).counts.sel(state="Y", time=2)
    assert_mean(made, (1e4 / np.arange(5001, 5051)).sum())


@both
def test_a_condition_between_two_moving_counts_acts_on_time(solver):
    halt = sc.Intervention(when="A > B", set={"on": 0})
    rules = ["A -> 2 A @ on * A", "B -> @ on * B"]
    model = sc.Model({"A": 10**8, "B": 10**10}, {"on": 1}, rules, interventions={"halt": halt})
    counts = run(model, [0, 5], solver, 20).counts.sel(time=5)
    assert (counts.sel(state="A") - counts.sel(state="B") == 1).all()
    assert_promised(counts, 1e9)


@both
def test_a_condition_on_a_reservoir_acts_on_time(solver):
    halt = sc.Intervention(when="W > 1e9", set={"on": 0})
    rules, states = ["X -> 2 X @ on * X", "-> W @ X"], {"X": 10**7, "W": 10**7}
    model = sc.Model(states, {"on": 1}, rules, not_people=["W"], interventions={"halt": halt})
    assert_promised(run(model, [0, 6], solver, 5).counts.sel(time=6, state="X"), 1e9)


@both
def test_a_run_that_would_never_end_names_the_transition(solver):
    rules = {"slow": "-> A @ 1", "hop": "A -> B @ 1e9 * A", "back": "B -> A @ 1e9 * B"}
    verdict = sc.check(sc.Model({"A": 1000, "B": 0}, {}, rules), 100, solver)
    with pytest.raises(sc.ModelError, match=r"transition '(hop|back)' needs steps of"):
        run(sc.Model({"A": 1000, "B": 0}, {}, rules), 100, solver)
    assert verdict.verdict == "refused" and verdict.notes.item().split()[1] in ("'hop'", "'back'")


# Fixed stays


def test_a_fixed_stay_just_below_the_threshold():
    rules = ["-> I @ 0.198 * I", "I -> R after Fixed(5)"]
    result = run(sc.Model({"I": 10**10, "R": 0}, {}, rules), [0, 3000], "binomial")
    assert_promised(result.counts.sel(state="R", time=3000), 1e10 / (1 - 0.99))


def test_a_cohort_leaves_on_time_wherever_it_travels():
    rules = ["I -> R after Fixed(2)", "I -> I[q] @ 3 * I for q in patch", "I -> @ 0.3 * I"]
    more = sc.Intervention(at=3, move="-> I", count=[500, 500])
    model = sc.Model(
        {"I": [1000, 0], "R": 0}, {}, rules, dims={"patch": [0, 1]}, interventions={"more": more}
    )
    counts = run(model, [0, 1.99, 2, 4.99, 5], "binomial", 50).counts.sum("patch")
    assert not counts.sel(state="I", time=[2, 5]).any() and not counts[:, 1].sel(state="R").any()
    assert_mean(counts.sel(state="R", time=5), 2000 * np.exp(-0.6))


def test_fixed_stays_with_few_people_agree_with_individuals():
    rules = ["S -> E @ 0.8 * S * I / N", "E -> I after Fixed(2)", "I -> R after Fixed(3)"]
    model = sc.Model({"S": 100, "E": 0, "I": 2, "R": 0}, {}, rules)
    assert_as_exact(model, [0, 10, 20], "binomial", 2000, exact="abm")


def test_a_fixed_stay_that_changes_as_people_age():
    """Who ages at time a < 2 has served a / 2 of the stay, and so leaves at 5 - 1.5 a."""
    rules = ["I -> R after Fixed(m)", "I -> I[age + 1] @ 0.3 * I"]
    model = sc.Model({"I": [10**12, 0], "R": 0}, {"m": [2, 5]}, rules, dims={"age": [0, 1]})
    times = np.array([2, 3.2, 4, 5])
    old = run(model, np.r_[0, 1, times], "binomial").counts.sel(state="R", age=1, time=times)
    assert_promised(np.diff(old), 1e12 * np.diff(np.exp(-0.2 * (5 - times))))


def test_ticks_that_cannot_be_short_enough_are_remarked_on():
    model = sc.Model({"E": 9, "I": 0}, {}, ["E -> I after Fixed(100)", "I -> @ 5 * I"])
    assert "ticks of 0.1" in sc.check(model, 110, "binomial").notes.item()


# What a run depends on


@pytest.mark.parametrize("recovery", ["@ 0.2 * I * (R < 5000)", "after Fixed(5)"])
def test_a_run_depends_on_its_own_draw_alone(recovery):
    model = sc.models.sir(S=10**4, I=20).extend(transitions={"recovery": f"I -> R {recovery}"})
    betas = np.linspace(0.1, 2, 14)
    many = run(model, [0, 8], "binomial", 14, draws={"beta": betas})
    few = run(model, [0, 8], "binomial", 2, draws={"beta": [5, betas[1]]})
    xr.testing.assert_equal(few.isel(run=1), many.isel(run=1))
    xr.testing.assert_equal(sc.rerun(many.isel(run=[5, 6]), chunks=1), many.isel(run=[5, 6]))


def test_a_result_that_stored_only_its_dt_is_computed_again():
    result = run(sc.models.sir(I=30), 30, binomial(0.025), 3)
    stored = result.assign_attrs(solver_options=json.dumps({"dt": 0.025}))
    xr.testing.assert_equal(sc.rerun(stored), result)


# The notes on a given step


@pytest.mark.parametrize("n_patches", [1, 150])
@pytest.mark.parametrize("infected", [["X"], []])
def test_a_biased_step_is_in_doubt_at_any_size(n_patches, infected):
    rules = ["X -> 2 X @ 0.099 * X", "X -> @ 0.1 * X"]
    model = sc.Model({"X": 10**6}, {}, rules, dims={"patch": range(n_patches)}, infected=infected)
    table = sc.check(model, [0, 200], [binomial(0.1), binomial(0.005), "binomial"])
    assert table.verdict.values.tolist() == ["in doubt", "sound", "sound"]
    shift = (0.0099 + np.exp(-0.01)) ** 2000 / np.exp(-0.2) - 1
    stated = float(table.notes[0].item().partition("about ")[2].partition("%")[0]) / 100
    assert stated == pytest.approx(shift, rel=0.05)


def test_a_report_between_given_steps_is_remarked_on():
    model = sc.Model({"X": 0}, {}, ["-> X @ 1000"])
    assert not run(model, [0, 0.9], binomial(0.3)).attrs["notes"]
    assert "-10.0%" in run(model, [0, 1], binomial(0.3)).attrs["notes"]


def test_a_study_that_passes_the_threshold_is_remarked_on():
    model, times = sc.models.sis(S=10**6, I=10**4, gamma=0.1), [0, 3000]
    assert not run(model, times, binomial(0.02), sweep={"beta": [0.01, 0.4]}).attrs["notes"]
    assert run(model, times, binomial(0.02), sweep={"beta": [0.01, 0.101, 0.4]}).attrs["notes"]


# Random models


def random_linear_model(rng, size):
    """People move, multiply, die and arrive, so the means solve a linear equation exactly."""
    moves = 10 ** rng.uniform(-1.5, 0.5, (3, 3)) * (rng.random((3, 3)) < 0.6) * (1 - np.eye(3))
    deaths, arrivals = 10 ** rng.uniform(-1.5, 0, 3), rng.choice([0, 0.02]) * size
    births = deaths * rng.uniform(0.97, 1.03)  # near the threshold
    names, rules = "ABC", [f"-> A @ {arrivals}"]
    for i, name in enumerate(names):
        rules += [f"{name} -> @ {deaths[i]} * {name}", f"-> A @ {births[i]} * {name}"]
        rules += [
            f"{name} -> {to} @ {moves[i, j]} * {name}" for j, to in enumerate(names) if i != j
        ]
    slopes = np.zeros((4, 4))
    slopes[:3, :3] = moves.T - np.diag(moves.sum(axis=1) + deaths)
    slopes[0] += [*births, arrivals]
    transitions = {f"rule{k}": rule for k, rule in enumerate(rules)}
    return sc.Model({"A": size, "B": size // 3, "C": 0}, {}, transitions, infected=[]), slopes


@both
@pytest.mark.parametrize("seed", range(8))
def test_random_linear_models_have_the_exact_means(solver, seed):
    rng, (size, n_runs, end) = (
        np.random.default_rng(seed),
        [(10**13, 4, 500), (30, 1000, 20)][seed % 2],
    )
    model, slopes = random_linear_model(rng, size)
    times = np.r_[0, np.sort(rng.uniform(0, end, 4))]
    exact = np.array([linalg.expm(slopes * t)[:3] @ [size, size // 3, 0, 1] for t in times])
    counts = run(model, times, solver, n_runs).counts
    assert_promised(counts, exact, np.sqrt(exact.clip(0) / n_runs))


@both
@pytest.mark.parametrize("seed", range(6))
def test_random_epidemics_follow_their_equations(solver, seed):
    rng, size = np.random.default_rng(seed), 10**14
    sigma, gamma, waning = 10 ** rng.uniform([-1, -1, -2], [0, 0, -1])
    beta, season = gamma * (1 + 10 ** rng.uniform(-2.5, 0.5)), rng.choice([0, 0.1])
    times = np.r_[0, np.sort(rng.uniform(0, 1000, 6))]

    def slopes(t, x):
        infection = beta * (1 + season * np.cos(t / 20)) * x[0] * x[2]
        flows = np.array([infection, sigma * x[1], gamma * x[2], waning * x[3]])
        return np.r_[np.roll(flows, 1) - flows, flows]

    first = np.array([0.999, 0, 0.001, 0, 0, 0, 0, 0])
    path = size * integrate.odeint(
        slopes, first, times, tfirst=True, rtol=1e-10, atol=1e-18, mxstep=10**5
    )
    model = sc.Model(
        dict(zip("SEIR", np.rint(size * first[:4]), strict=True)),
        {"beta": beta, "season": season, "sigma": sigma, "gamma": gamma, "waning": waning},
        [
            "S -> E @ beta * (1 + season * cos(t / 20)) * S * I / N",
            "E -> I @ sigma * E",
            "I -> R @ gamma * I",
            "R -> S @ waning * R",
        ],
    )
    result = run(model, times, solver, 4)
    assert_promised(result.counts, path[:, :4])
    assert_promised(result.flows[:, 1:], np.diff(path[:, 4:], axis=0))

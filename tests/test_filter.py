"""The particle filter and the likelihood, against closed forms, under every solver."""

import itertools
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sampling_error import assert_mean
from scipy import integrate, stats

import stochcomp as sc
from stochcomp.inference.filtering import ancestry, paths
from stochcomp.inference.filtering.filters import Filters
from stochcomp.inference.inquiry import call_of, read_inquiry, setting_of

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
DATA = Path(__file__).parents[1] / "data"
DAILY, QUARTERS = sc.solvers.binomial(dt=1), sc.solvers.binomial(dt=0.25)
# Each is exact for arrivals at a constant rate.
SOLVERS = ["gillespie", "tau", "binomial", DAILY, sc.solvers.binomial(dt=0.5)]
every_solver = pytest.mark.parametrize("solver", SOLVERS, ids=str)

ARRIVALS = sc.Model(
    {"X": 0},
    {"rate": 4},
    {"arrival": "-> X @ rate"},
    observations={"cases": "Binomial(flow(arrival), 0.5)"},
)
TWO = sc.Model(
    {"X": 2},
    {"mu": np.log(2)},
    {"death": "X -> @ mu * X"},
    observations={"seen": "Binomial(X, 0.5)"},
)
SCHOOL = sc.Model(
    {"S": 762, "I": 1, "R": 0},
    {"beta": 2.0, "gamma": 0.5},
    {"infection": "S -> I @ beta * S * I / N", "recovery": "I -> R @ gamma * I"},
    observations={"in_bed": "NegativeBinomial(I, 20)"},
)
IN_BED = pd.read_csv(DATA / "boarding_school_1978.csv")[["date", "in_bed"]]


def table(times, **columns):
    return pd.DataFrame({"time": times, **columns})


def assert_likelihood(model, data, expected, solver, n=100, repeats=300, **options):
    """The mean of many small filters' likelihoods, which is unbiased."""
    function = sc.log_likelihood(
        model.extend(params={"idle": 0}), data, n, solver=solver, seed=1, **options
    )
    ratios = np.exp(function(idle=np.zeros(repeats)) - expected)
    assert stats.sem(ratios) < 0.04
    assert_mean(ratios, 1)


@every_solver
@pytest.mark.parametrize(
    ("times", "cases", "t0", "expected"),
    [
        ([1, 2, 3], [1, np.nan, 3], None, -3.01917),
        ([1, 2], [2, 2], -50, -2.61371),
        ([1, 2, 4], [1, 3, 4], None, -4.65205),
    ],
    ids=["missing", "burn-in", "uneven"],
)
def test_reported_arrivals(solver, times, cases, t0, expected):
    assert_likelihood(ARRIVALS, table(times, cases=cases), expected, solver, t0=t0)


def test_missing_data_say_nothing_and_spoil_nothing():
    nothing = table([1, 2], cases=[np.nan, np.nan])
    assert sc.particle_filter(ARRIVALS, nothing, 37, solver="gillespie").log_likelihood == 0
    both = ARRIVALS.extend(observations={"other": "Poisson(X + 1)"})
    assert_likelihood(both, table([1, 2], cases=[1, 3], other=np.nan), -3.01917, "gillespie")


@pytest.mark.parametrize("solver", ["gillespie", DAILY], ids=str)
@pytest.mark.parametrize("n", [2, 3, 10, 70])
def test_the_likelihood_is_unbiased_with_any_number_of_particles(solver, n):
    assert_likelihood(TWO, table([1, 2], seen=[1, 1]), np.log(7 / 64), solver, n, 40_000 // n)


@every_solver
def test_impossible_data_give_minus_infinity_and_name_the_row(solver):
    data = table([1, 2, 3], seen=[1, 3, 0])
    with pytest.warns(sc.ValidityWarning, match=r"collapsed on 'seen' at 2.*3 was seen.*n 0 to 2"):
        found = sc.particle_filter(TWO, data, 500, solver=solver, seed=1)
    assert found.log_likelihood == -np.inf and not found.conditional.isnull().any()
    assert found.ess.values[2:].tolist() == [0, 0] and "run" not in found.dims
    with pytest.warns(sc.ValidityWarning, match="-inf at mu=0.5.* at 2"):
        assert sc.log_likelihood(TWO, data, solver=solver, seed=1)(mu=0.5) == -np.inf


def test_an_outlier_is_shown_beside_what_was_expected():
    data = IN_BED.assign(in_bed=IN_BED.in_bed.where(IN_BED.index != 12, 600))
    with pytest.warns(
        sc.ValidityWarning, match="collapsed on 'in_bed' at 1978-02-03: 600 was seen"
    ):
        assert (
            sc.particle_filter(SCHOOL, data, 500, solver=QUARTERS, seed=1).log_likelihood > -np.inf
        )
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        sc.particle_filter(SCHOOL, IN_BED, 2000, solver="gillespie", seed=1)


@pytest.mark.parametrize("solver", ["gillespie", DAILY], ids=str)
def test_filtering_smoothing_and_going_on(solver):
    data, runs = table([1, 2], seen=[1, 1]), []
    for seed in range(40):
        found = sc.particle_filter(TWO, data, 1000, solver=solver, seed=seed, n_paths=100)
        later = sc.ensemble(TWO, [2, 3], 100, solver=solver, seed=seed, start=found)
        means = found.filtered.sel(time=1), found.counts.sel(time=1), later.counts.sel(time=3)
        runs.append([float(each.mean()) for each in means])
    for sample, expected in zip(np.transpose(runs), [4 / 3, 10 / 7, 4 / 7], strict=True):
        assert_mean(sample, expected)


def test_densities_above_one():
    model = ARRIVALS.extend(observations={"cases": "Normal(1 + 0 * X, 0.01)"})
    found = sc.particle_filter(model, table([1, 2], cases=1.0), 10, solver="gillespie")
    np.testing.assert_allclose(found.conditional, [0, 3.68623, 3.68623], atol=1e-5)


@pytest.mark.parametrize(
    ("solver", "expected"), [(QUARTERS, -59.515165), ("gillespie", -60.956322)], ids=str
)
def test_the_boarding_school(solver, expected):
    assert_likelihood(SCHOOL, IN_BED, expected, solver, 500, 100)


def test_a_long_seir():
    model = sc.Model(
        {"S": 999_900, "E": 0, "I": 100, "R": 0},
        {},
        {
            "infection": "S -> E @ 0.3 * S * I / N",
            "onset": "E -> I @ 0.25 * E",
            "recovery": "I -> R @ 0.1 * I",
        },
        observations={"cases": "NegativeBinomial(0.4 * flow(onset), 10)"},
    )
    data = pd.read_csv(DATA / "seir_long.csv").rename(columns={"day": "time"})
    found = sc.particle_filter(model, data, 2000, solver=QUARTERS, seed=1, record=[])
    assert abs(found.log_likelihood + 1011.22) < 4 * np.hypot(0.12 / 2**0.5, 0.02)
    assert set(found.data_vars) == {"log_likelihood", "conditional", "ess"}


@every_solver
def test_overlapping_windows_and_windows_between_rows(solver):
    model = ARRIVALS.replace(rate=1).extend(observations={"cases": "Exact(flow(arrival, 2))"})
    p = stats.poisson(1).pmf  # the days' arrivals a, b, c, d give a + b, b + c and c + d
    expected = sum(p(2 - b) * p(b) * p(3 - b) * p(1 - (3 - b)) for b in range(3))
    assert_likelihood(model, table([2, 3, 4], cases=[2, 3, 1]), np.log(expected), solver, 400, t0=0)
    apart = stats.poisson(2).logpmf([2, 3]).sum()
    assert_likelihood(model, table([3, 7], cases=[2, 3]), apart, solver, t0=0)


@every_solver
def test_strata_schedules_interventions_and_dates(solver):
    model = sc.Model(
        {"X": 0},
        {"rate": [2, 4], "course": sc.steps({"2024-01-01": 1, "2024-01-03": 2})},
        {"arrival": "-> X @ rate * course"},
        dims={"age": ["young", "old"]},
        interventions={"half": sc.Intervention(at="2024-01-02", set={"rate": "rate / 2"}, lasts=1)},
        observations={"cases": "Binomial(flow(arrival), 0.5)"},
    )
    dates, cases = pd.date_range("2024-01-02", periods=3).repeat(2), [1, 2, 0, 1, 3, 3]
    data = pd.DataFrame({"date": dates, "age": ["young", "old"] * 3, "cases": cases})
    expected = stats.poisson([1, 2, 0.5, 1, 2, 4]).logpmf(cases).sum()
    assert_likelihood(model, data.iloc[::-1], expected, solver)


def test_a_condition_and_a_move_belong_to_each_particle():
    model = ARRIVALS.replace(rate=2).extend(
        interventions={
            "stop": sc.Intervention(when="X >= 3", set={"rate": 0}, move="-> X", count=10)
        },
        observations={"cases": "Exact(X)"},
    )
    expected = stats.poisson(2).logpmf(1) + stats.poisson(2).logsf(1)
    assert_likelihood(model, table([1, 2, 3], cases=[1, 13, 13]), expected, "gillespie")


def test_stages_are_inherited():
    model = sc.Model(
        {"E": 3, "I": 0},
        {},
        {"onset": "E -> I after Gamma(mean=2, shape=3)"},
        observations={"cases": "Exact(flow(onset))"},
    )
    chances = np.diff(stats.gamma(3, scale=2 / 3).cdf([0, 1, 2, 3, np.inf]))
    expected = stats.multinomial(3, chances).logpmf([0, 2, 1, 0])
    assert_likelihood(model, table([1, 2, 3], cases=[0, 2, 1]), expected, "gillespie")


def test_a_reservoir_is_brought_up_to_date():
    model = sc.Model(
        {"W": 10.0, "X": 0},
        {},
        {"decay": "W -> @ 0.5 * W", "spill": "-> X @ W"},
        not_people=["W"],
        observations={"cases": "Exact(flow(spill))", "level": "Normal(W, 0.1)"},
    )
    levels = 10 * np.exp(-0.5 * np.arange(4))
    expected = stats.poisson(-2 * np.diff(levels)).logpmf([8, 4, 3]).sum() + 3 * stats.norm(
        0, 0.1
    ).logpdf(0)
    assert_likelihood(
        model, table([1, 2, 3], cases=[8, 4, 3], level=levels[1:]), expected, "gillespie"
    )


NOISY = ARRIVALS.extend(
    params={"noise": sc.gamma_noise(0.5, 1)},
    transitions={"arrival": "-> X @ rate * noise"},
    observations={"cases": "Poisson(flow(arrival))"},
)


@pytest.mark.parametrize("solver", [*SOLVERS, "ode"], ids=str)
def test_gamma_noise_makes_arrivals_negative_binomial(solver):
    cases = [1, 7, 3]
    model = (
        NOISY if solver == "ode" else NOISY.extend(observations={"cases": "Exact(flow(arrival))"})
    )
    expected = stats.nbinom(4, 0.5).logpmf(cases).sum()
    assert_likelihood(model, table([1, 2, 3], cases=cases), expected, solver, 400)


@pytest.mark.parametrize("solver", ["gillespie", DAILY, "ode"], ids=str)
def test_a_random_walk_gives_the_kalman_filters_likelihood(solver):
    model = ARRIVALS.extend(
        params={"walk": sc.random_walk(0.5, 1)}, observations={"cases": "Normal(walk, 0.4)"}
    )
    days, seen = np.arange(1, 6), [0.2, 0.9, 0.4, 1.3, 1.0]
    law = stats.multivariate_normal(cov=0.25 * np.minimum.outer(days, days) + 0.16 * np.eye(5))
    assert_likelihood(model, table(days, cases=seen), law.logpdf(seen), solver)


@every_solver
def test_a_bad_rate_loses_that_particle_alone(solver):
    model = ARRIVALS.extend(
        params={"walk": sc.random_walk(1, 1)},
        transitions={"arrival": "-> X @ walk"},
        observations={"cases": "Poisson(0 * X)"},
    )
    # The walk must be positive at times 1 and 2, and the last row falls before its third step.
    data = table([0.5, 1.5, 2.5], cases=0)
    assert_likelihood(model, data, np.log(3 / 8), solver, t0=0)
    with pytest.warns(sc.ValidityWarning, match="particles had a rate"):
        sc.particle_filter(model, data, 100, solver=solver, seed=1, t0=0)


def test_a_bad_argument_loses_that_particle_alone():
    model = ARRIVALS.replace(rate=1).extend(observations={"cases": "Poisson(1 - X)"})
    assert_likelihood(
        model, table([1], cases=[0]), np.log(np.exp(-2) + np.exp(-1)), "gillespie", t0=0
    )
    with pytest.warns(sc.ValidityWarning, match="argument out of its range"):
        sc.particle_filter(model, table([1], cases=[0]), solver="gillespie", t0=0, record=[])


def busy_model(n_ages):
    ages = list(range(n_ages))
    return sc.Model(
        {"S": "round(people)", "E": 0, "I": 4, "R": 0, "W": 0},
        {
            "people": 300,
            "beta": 0.6,
            "noise": sc.gamma_noise(0.2, 0.75),
            "C": np.full((n_ages, n_ages), 1 / n_ages),
        },
        {
            "infection": "S -> E @ noise * (1 + 0.2 * sin(t)) * S * "
            "(beta * sum(C[age, j] * I[j] / N[j] for j in age) + 1e-5 * W)",
            "onset": "E -> I after Gamma(mean=2, shape=2)",
            "recovery": "I -> R @ 0.25 * I",
            "shedding": "-> W @ I",
            "decay": "W -> @ 0.3 * W",
        },
        dims={"age": ages},
        not_people=["W"],
        interventions={
            "lockdown": sc.Intervention(
                when=f"I > {8 * n_ages}", delay=1, set={"beta": 0.2}, lasts=3
            ),
            "doses": sc.Intervention(at=2.5, move="S -> R", share=0.1),
        },
        observations={"cases": "NegativeBinomial(total(flow(onset, 3)), 5)"},
    )


CASES = [(s, 2) for s in ("gillespie", "tau", "binomial", sc.solvers.binomial(dt=0.3), "ode")]


@pytest.mark.parametrize(("solver", "n_ages"), [*CASES, ("gillespie", 30), ("tau", 30)], ids=str)
def test_a_line_run_again_ends_in_its_particle_on_any_threads(solver, n_ages, monkeypatch):
    monkeypatch.setattr(ancestry, "SMALL_TREE", 300)
    monkeypatch.setattr(paths, "PARENTS_IN_A_STRETCH", 900)
    monkeypatch.setattr("stochcomp.inference.filtering.filters.LEAST_WORK_FOR_A_THREAD", 1)
    data = table([4, 6, 8, 10], cases=n_ages * np.array([5, 8, 9, 10]))
    inquiry = read_inquiry(busy_model(n_ages), data, solver, 0, "end", 1, None)
    call, _ = call_of(inquiry, {}, ("counts", "flows"))
    setting, found, n = setting_of(call, inquiry.data), [], 140 if n_ages == 2 else 64
    for threads in (1, 2):
        filters = Filters(setting, 2, n, threads)
        filters.swarm.keys[:] = 1, 2
        tree = paths.run_with_ancestry(filters, 2)
        found.append(filters.swarm.findings.conditional.copy())
    assert len(filters.workers) == 2 and np.isfinite(found[0]).all()
    np.testing.assert_array_equal(*found)
    lines, swarm = paths.chosen_lines(filters, tree, 9), filters.swarm
    batch = paths.replay(setting, lines, True, 1)
    stocks = np.concatenate(
        [s for each in call.program.layout.stocks.values() for s in each.values()]
    )
    particles = swarm.state[filters.last_stop & 1][swarm.luggage.carried.searchsorted(stocks)]
    ends = particles[:, lines.filters * n + lines.positions[-1]]
    np.testing.assert_array_equal(batch.kept[:, batch.kept_slots.searchsorted(stocks)].T, ends)


def test_a_filter_of_exact_counts_has_paths_that_pass_through_them(tmp_path):
    model = SCHOOL.replace(S=20, I=2, beta=1).extend(
        observations={"cases": "Exact(flow(infection))"}
    )
    data = table([1, 2, 3], cases=[2, 3, 1])
    found = sc.particle_filter(model, data, 3000, solver="gillespie", seed=1)
    assert (found.flows.sel(transition="infection") == [0, 2, 3, 1]).all()
    assert (found.cases == found.observed_cases).sel(time=[1, 2, 3]).all()
    assert (found.counts.sum("state") == 22).all() and (
        found.peak >= found.counts.sel(state="I")
    ).all()
    found.to_netcdf(tmp_path / "filter.nc")
    stored = xr.load_dataset(tmp_path / "filter.nc")
    later = sc.ensemble(model, [3, 4], 200, solver="tau", seed=1, start=stored)
    np.testing.assert_array_equal(later.counts.sel(time=3), found.counts.sel(time=3))


def test_an_array_of_values_equals_a_loop_and_successive_estimates_differ():
    betas = [1.8, -1.0, 2.0, 2.0, 0.0, 2.2]
    one, other = (sc.log_likelihood(SCHOOL, IN_BED, 30, solver=QUARTERS, seed=1) for _ in range(2))
    found = one(beta=betas)
    np.testing.assert_array_equal(found, [other(beta=beta) for beta in betas])
    assert found[1] == -np.inf and found[2] != found[3]
    copies = [[pickle.loads(pickle.dumps(f))(beta=2.0) for _ in range(3)] for f in (one, other)]
    assert copies[0] == copies[1] and len({*copies[0], one({"beta": 2.0})}) == 4
    assert one(beta=np.full((2, 1), 2), gamma=[0.4, 0.5, 0.6]).shape == (2, 3)


def curve_likelihood(beta, first):
    def slope(_, y):
        return [
            -beta * y[0] * y[1] / (762 + first),
            beta * y[0] * y[1] / (762 + first) - 0.5 * y[1],
        ]

    ill = integrate.solve_ivp(
        slope, (0, 14), [762, first], t_eval=range(1, 15), rtol=1e-11, atol=1e-11
    ).y[1]
    return stats.nbinom(20, 20 / (20 + ill)).logpmf(IN_BED.in_bed).sum()


def test_the_likelihood_of_the_ode_is_exact():
    points = list(itertools.product([1.5, 1.8, 2.5], [0.5, 1, 3.2]))
    found = sc.log_likelihood(SCHOOL, IN_BED, solver="ode")
    (betas, firsts), expected = np.transpose(points), [curve_likelihood(*p) for p in points]
    np.testing.assert_allclose(found(beta=betas, I=firsts), expected, atol=1e-5)
    for n in range(1, 7):  # a solver may take a few curves one at a time
        np.testing.assert_allclose(found(beta=betas[:n], I=firsts[:n]), expected[:n], atol=1e-5)
    assert found(I=-1.0) == -np.inf == found(gamma=-1.0)


@pytest.mark.parametrize(
    ("stay", "values", "law"),
    [
        ("Gamma(mean=m, shape=k)", {"m": 3.0, "k": 4.0}, stats.gamma(4, scale=0.75)),
        ("Gamma(mean=m, shape=k)", {"k": 2.5}, stats.gamma(2.5, scale=0.8)),
        ("LogNormal(mean=m, shape=0.5)", {"m": 3.0}, stats.lognorm(0.5, scale=3 * np.exp(-0.125))),
    ],
)
def test_the_ode_with_any_dwell_time(stay, values, law):
    model = sc.Model(
        {"E": 100, "I": 0},
        {"m": 2, "k": 2},
        {"onset": f"E -> I after {stay}"},
        observations={"cases": "Poisson(flow(onset))"},
    )
    cases = [5, 25, 30, 20]
    expected = stats.poisson(100 * np.diff(law.cdf(range(5)))).logpmf(cases).sum()
    assert sc.log_likelihood(model, table([1, 2, 3, 4], cases=cases))(**values) == pytest.approx(
        expected, abs=0.01
    )


def test_a_stiff_curve():
    model = sc.Model(
        {"A": 100, "B": 0, "C": 0},
        {"fast": 1e7},
        {"there": "A -> B @ fast * A", "back": "B -> A @ fast * B", "out": "B -> C @ B"},
        observations={"cases": "Poisson(flow(out))"},
    )
    expected = stats.poisson(-100 * np.diff(np.exp(-np.arange(4) / 2))).logpmf([40, 25, 12]).sum()
    found = sc.log_likelihood(model, table([1, 2, 3], cases=[40, 25, 12]), solver="ode")
    np.testing.assert_allclose(found(fast=[1e7, 2e7]), expected, atol=1e-4)


def test_a_value_may_be_a_date():
    model = ARRIVALS.extend(
        params={"opens": "2031-01-01"},
        origin="2031-01-01",
        transitions={"arrival": "-> X @ t > opens"},
        observations={"cases": "Poisson(flow(arrival))"},
    )
    found = sc.log_likelihood(model, table([10], cases=[5]), solver="ode", t0=0)
    dates, expected = pd.date_range("2031-01-03", periods=2), stats.poisson([8, 7]).logpmf(5)
    for given in (dates, dates.to_numpy(), ["2031-01-03", "2031-01-04"]):
        np.testing.assert_allclose(found(opens=given), expected)
    assert found(opens="3 Jan 2031") == found(opens=dates[0]) == pytest.approx(expected[0])


def test_values_by_stratum():
    model = ARRIVALS.extend(
        dims={"age": ["young", "old"]},
        params={"rate": [1, 2]},
        observations={"cases": "Poisson(flow(arrival))"},
    )
    data = pd.DataFrame({"time": 1, "age": ["young", "old"], "cases": [1, 5]})
    found, expected = (
        sc.log_likelihood(model, data, solver="ode", t0=0),
        stats.poisson([2, 4]).logpmf([1, 5]).sum(),
    )
    for rate in ([2, 4], {"old": 4, "young": 2}, pd.Series({"old": 4, "young": 2})):
        assert found(rate=rate) == pytest.approx(expected)
    assert found(rate=[[2, 4], [1, 2]]) == pytest.approx([expected, found()])
    with pytest.raises(sc.ModelError, match="differs by age"):
        found(rate=2.0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "same curve"),
        ({"solver": "abm"}, "abc"),
        ({"solver": "master"}, "log_likelihood"),
        ({"solver": "tau", "n_particles": 0}, "n_particles"),
        ({"solver": "tau", "n_particles": 10**13}, "fewer particles"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(sc.ModelError, match=message):
        sc.particle_filter(SCHOOL, IN_BED, **options)


def test_a_fractional_count_or_an_unknown_name_is_refused():
    found = sc.log_likelihood(SCHOOL, IN_BED, 10, solver="gillespie")
    for values, message in [({"I": 1.5}, "Round it"), ({"bta": 1.0}, "beta")]:
        with pytest.raises(sc.ModelError, match=message):
            found(**values)

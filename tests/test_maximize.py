"""Maxima and profiles, against closed forms."""

import warnings
from concurrent import futures
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sampling_error import Z, assert_mean
from scipy import optimize, stats
from test_filter import IN_BED, SCHOOL

import stochcomp as sc
from stochcomp.inference.filtering.perturbing import PerturbedFilter, Scales
from stochcomp.inference.inquiry import read_inquiry
from stochcomp.inference.maximizing import search
from stochcomp.inference.maximizing.bounds import Box
from stochcomp.inference.maximizing.iterated import are_read_on_the_way
from stochcomp.inference.maximizing.maximize import surface_of

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
DAILY, FALL = sc.solvers.binomial(dt=1), stats.chi2.ppf(0.95, 1) / 2
SHORTFALL = 0.05  # of the true log-likelihood at a random model's estimate
every_random_solver = pytest.mark.parametrize("solver", ["gillespie", "tau", DAILY], ids=str)
both_kinds = pytest.mark.parametrize("solver", ["ode", DAILY], ids=str)
COUNTS = [11, 13, 9, 14, 8, 12]


def table(**columns):
    return pd.DataFrame(columns).assign(time=lambda rows: rows.index + 1)


def arrivals(solver, speed="rate", **params):
    """The reports are Poisson under either kind of solver."""
    law = "Poisson(flow(arrival) / 2)" if solver == "ode" else "Binomial(flow(arrival), 0.5)"
    observations = {"cases": law}
    return sc.Model(
        {"X": 0}, params or {"rate": 1}, {"arrival": f"-> X @ {speed}"}, observations=observations
    )


def poisson(counts, mean):
    return stats.poisson.logpmf(counts, mean).sum()


def poisson_interval(counts):
    mean = np.mean(counts)
    threshold = poisson(counts, mean) - FALL
    ends = (1e-9, 1e4)
    return np.array(
        [optimize.brentq(lambda m: poisson(counts, m) - threshold, mean, e) for e in ends]
    )


def assert_summit(best, true_there, true_top):
    error = float(best.log_likelihood_error)
    assert true_top - true_there < (SHORTFALL if error else 1e-5)
    assert abs(best.log_likelihood - true_there) < Z * error + 1e-5 and error < 0.04


def assert_ends(found, expected):
    """An error of s in a height moves an end by about s / (4 FALL) of the interval."""
    error = Z * np.sqrt(2) * float(found.log_likelihood_error.median()) / (4 * FALL)
    assert np.allclose([found.low, found.high], expected, 0, (error + 1e-3) * np.ptp(expected))


@pytest.mark.parametrize("solver", ["gillespie", "tau", "binomial", DAILY, "ode"], ids=str)
def test_the_estimate_and_its_unperturbed_likelihood(solver):
    best = sc.maximize(
        arrivals(solver), table(cases=[1, 3]), {"rate": (0.1, 20)}, 2, solver=solver, seed=1
    )
    assert_summit(best, poisson([1, 3], best.rate / 2), -3.01917)
    assert (solver == "tau" or not best.notes) and best.trace_rate.dims == ("start", "iteration")
    assert_ends(sc.profile(best, "rate"), 2 * poisson_interval([1, 3]))


def test_the_master_equation_gives_the_exact_maximum():
    two = sc.Model(
        {"X": 2}, {"mu": 2}, {"death": "X -> @ mu * X"}, observations={"seen": "Binomial(X, 0.5)"}
    )

    def exact(mu):
        step = stats.binom.pmf(np.arange(3), np.arange(3)[:, None], np.exp(-mu))
        seen = stats.binom.pmf(1, np.arange(3), 0.5)
        return np.log(step[2] * seen @ step @ seen)

    data = table(seen=[1, 1])
    best = sc.maximize(two, data, {"mu": (0, 5)}, 2, solver="master", seed=1)
    top = optimize.minimize_scalar(lambda mu: -exact(mu), bounds=(0, 5))
    assert abs(best.mu - top.x) < 1e-3 and abs(best.log_likelihood + top.fun) < 1e-6
    found = sc.profile(best, "mu")
    assert found.low_is_open and not found.log_likelihood_error.any()
    assert abs(exact(float(found.high)) + top.fun + FALL) < 0.005


def test_every_start_finds_the_boarding_schools_maximum():
    data = pd.read_csv(Path(__file__).parents[1] / "data/boarding_school_1978.csv")
    model = sc.Model(
        {"S": 762, "I": 1, "R": 0},
        {"beta": 1.0, "gamma": 1.0},
        {"infection": "S -> I @ beta * S * I / N", "recovery": "I -> R @ gamma * I"},
        observations={"in_bed": "NegativeBinomial(I, 20)"},
    )
    bounds = {"beta": (0.2, 10), "gamma": (0.05, 5)}
    best = sc.maximize(model, data, bounds, solver=sc.solvers.binomial(dt=0.25), seed=1)
    assert abs(best.log_likelihood + 59.1737) < Z * best.log_likelihood_error
    distances = ((best.end_beta - 1.966) / 0.177) ** 2 + ((best.end_gamma - 0.532) / 0.0393) ** 2
    assert (distances / 2 < SHORTFALL).all()
    assert "At the fitted values: The rate of transmission by 'I' times dt is 0." in best.notes


@every_random_solver
def test_a_perturbed_filter_follows_its_values_through_what_is_worked_out_from_them(solver):
    model = arrivals(solver, "twice", rate_=1, twice="2 * rate_")
    inquiry = read_inquiry(model, table(cases=[9]), solver, 0, "end", 1, 1)
    surface = surface_of(inquiry, {"rate_": (0.1, 100)}, None)
    box, estimator = surface.box, surface.estimator(32)
    filters = PerturbedFilter(estimator.setting, 500, 1, Scales(**box.scales), estimator.columns)
    filters.step_sizes[:], z = 0.08, np.full((500, 1), 0.5)
    found = [filters.evolve(z, box.points(z), key, int) for key in np.arange(100, dtype=np.uint64)]
    grid = 0.5 + 0.08 * np.linspace(-6, 6, 1001)
    joint = stats.norm.pdf(grid, 0.5, 0.08) * stats.poisson.pmf(9, box.points(grid[:, None])[:, 0])
    weights = np.exp([height for _, height in found]) / np.trapezoid(joint, grid)
    assert_mean(weights, 1)
    assert_mean(weights * [cloud.mean() - joint @ grid / joint.sum() for cloud, _ in found], 0)


@every_random_solver
def test_a_perturbed_filter_is_the_same_on_two_threads(solver):
    inquiry = read_inquiry(arrivals(solver), table(cases=COUNTS), solver, 0, "end", 1, 1)
    surface, z, found = surface_of(inquiry, {"rate": (1, 99)}, None), np.full((4000, 1), 0.7), []
    box, estimator = surface.box, surface.estimator(32)
    for n in (1, 2):
        filters = PerturbedFilter(
            estimator.setting, 4000, n, Scales(**box.scales), estimator.columns
        )
        filters.step_sizes[:] = 0.05
        found.append(filters.evolve(z, box.points(z), np.uint64(1), int)[0])
    assert len(filters.workers) == 2 and (found[0] == found[1]).all() and found[0].std() > 0.02


def test_a_value_that_only_sets_a_count_steps_only_at_the_start():
    model = sc.Model(
        {"X": "round(x0)"},
        {"x0": 5, "half": 1, "mu": "0.7 / half", "p": 0.5},
        {"death": "X -> @ mu * X"},
        observations={"seen": "Binomial(X, p)"},
    )
    inquiry = read_inquiry(model, table(seen=[1, 1]), DAILY, None, "end", 1, 1)
    surface = surface_of(inquiry, {"x0": (1, 9), "half": (1, 9), "p": (0, 1)}, None)
    assert list(are_read_on_the_way(surface.estimator(32))) == [False, True, True]


@both_kinds
def test_no_value_outside_the_bounds_is_tried_and_an_estimate_at_one_is_noted(solver, monkeypatch):
    tried, points = [], Box.points
    monkeypatch.setattr(Box, "points", lambda *given: tried.append(points(*given)) or tried[-1])
    with pytest.warns(sc.ValidityWarning, match="'rate' is at its upper bound of 15"):
        best = sc.maximize(
            arrivals(solver), table(cases=COUNTS), {"rate": (3, 15)}, 2, solver=solver, seed=1
        )
    assert best.rate == 15 and all(((each >= 3) & (each <= 15)).all() for each in tried)
    with pytest.warns(sc.ValidityWarning, match="one-sided: high is only the bound of 15"):
        found = sc.profile(best, "rate")
    assert found.high == 15 and found.high_is_open and not found.low_is_open


@both_kinds
def test_a_rate_of_zero_can_be_the_estimate(solver):
    best = sc.maximize(
        arrivals(solver), table(cases=[0, 0]), {"rate": (0, None)}, 2, solver=solver, seed=1
    )
    assert best.rate == 0 and best.log_likelihood == 0
    found = sc.profile(best, "rate")  # whose slope is -1
    assert found.low == 0 and abs(found.high - FALL) < Z * found.log_likelihood_error.max() + 2e-3


@both_kinds
def test_an_infinite_bound_is_followed_far_from_the_models_value(solver):
    model = arrivals(solver, "rate / 1000")
    model = model if solver == "ode" else model.replace(rate=3000)
    best = sc.maximize(model, table(cases=COUNTS), {"rate": (0, np.inf)}, 2, solver=solver, seed=1)
    assert_summit(best, poisson(COUNTS, best.rate / 2000), poisson(COUNTS, np.mean(COUNTS)))


@both_kinds
def test_a_ridge_and_an_idle_value_are_noted_even_from_one_start(solver):
    model = arrivals(solver, "a * b", a=1, b=1, idle=1)
    bounds = {"a": (0.5, 50), "b": (0.5, 50), "idle": (0, 3)}
    best = sc.maximize(model, table(cases=COUNTS), bounds, 1, solver=solver, seed=1)
    assert_summit(best, poisson(COUNTS, best.a * best.b / 2), poisson(COUNTS, np.mean(COUNTS)))
    assert "cannot tell 'a' and 'b' apart" in best.notes and "say little of 'idle'" in best.notes
    found = sc.profile(best, "idle")
    assert found.low_is_open and found.high_is_open and "open at both ends" in found.notes


@both_kinds
def test_a_profile_follows_a_ridge_until_another_bound_stops_it(solver):
    model, bounds = arrivals(solver, "a * b", a=1, b=1), {"a": (0.1, 500), "b": (1, 4)}
    found = sc.profile(
        sc.maximize(model, table(cases=COUNTS), bounds, 2, solver=solver, seed=1), "a"
    )
    assert_ends(found, 2 * poisson_interval(COUNTS) / [4, 1])
    assert "'b' is held by its bound of 4" in found.notes and "gap" not in found.notes


@both_kinds
def test_a_profile_covers_a_second_summit(solver):
    model = arrivals(solver, "2 + x ** 2", x=4)
    best = sc.maximize(model, table(cases=COUNTS), {"x": (-8, 8)}, solver=solver, seed=1)
    assert "equally well" in best.notes
    found = sc.profile(best, "x")
    assert_ends(found, np.sqrt(2 * poisson_interval(COUNTS)[1] - 2) * np.array([-1, 1]))
    assert "has a gap" in found.notes


def test_starts_that_disagree_are_noted():
    model = arrivals("ode", "x * (1.1 + sin(40 * x))", x=1)
    best = sc.maximize(model, table(cases=COUNTS), {"x": (0.1, 9.1)}, 6, solver="ode", seed=1)
    assert "The starts disagree" in best.notes


def test_a_summit_that_is_nearly_as_high_is_noted():
    model = arrivals("ode", "20 + 2.3 * (x > 0) - (abs(x) - 4) ** 2 * (0.25 + (x > 0))", x=4)
    best = sc.maximize(model, table(cases=COUNTS), {"x": (-8, 8)}, 12, solver="ode", seed=1)
    assert "The starts disagree: one ended with 'x' at -4" in best.notes


@both_kinds
def test_bounds_by_stratum(solver):
    law = "Poisson(flow(arrival) / 2)" if solver == "ode" else "Binomial(flow(arrival), 0.5)"
    model = sc.Model(
        {"X": 0},
        {"start": 1},
        {"arrival": "-> X @ start"},
        dims={"age": ["young", "old"]},
        observations={"cases": law},
    )
    data = table(cases_young=[1, 3, 2], cases_old=[11, 13, 9])
    bounds = {"start": {"old": (5, 90), "young": (0.1, 9)}}
    best = sc.maximize(model, data, bounds, 2, solver=solver, seed=1)
    seen = data.values[:, :2]
    assert_summit(best, poisson(seen, best.start.values / 2), poisson(seen, seen.mean(axis=0)))
    assert best.trace_start.dims == ("start_", "iteration", "age")
    assert_ends(sc.profile(best, "start", "old"), 2 * poisson_interval([11, 13, 9]))
    with pytest.raises(sc.ModelError, match="stratum={'age': 'young'}"):
        sc.profile(best, "start")


@pytest.mark.parametrize("solver", ["gillespie", DAILY], ids=str)
@pytest.mark.parametrize(
    ("count", "bounds"),
    [(1, {"X": (1, 60)}), ("n", {"n": range(1, 61)}), ("round(n)", {"n": (1, 60)})],
    ids=["a state", "a range", "rounded"],
)
def test_a_whole_initial_count(solver, count, bounds):
    model = sc.Model(
        {"X": count},
        {"n": 1},
        {"death": "X -> @ 0.1 * X"},
        observations={"seen": "Binomial(X, 0.9)"},
    )
    best = sc.maximize(model, table(seen=[7]), bounds, 2, solver=solver, t0=0, seed=1)
    heights = stats.binom.logpmf(7, np.arange(61), 0.9 * np.exp(-0.1))
    (name,) = bounds
    assert best[name] == heights.argmax() == 8
    inside, found = np.flatnonzero(heights > heights.max() - FALL), sc.profile(best, name)
    slack = 0.5 * (count == "round(n)")
    assert np.allclose([found.low, found.high], inside[[0, -1]] + [-slack, slack], 0, slack / 3)


def test_a_rounded_count_on_a_ridge_under_the_ode():
    model = sc.Model(
        {"X": "round(n)"},
        {"n": 1, "mu": 1},
        {"death": "X -> @ mu * X"},
        observations={"seen": "Poisson(X)"},
    )
    seen, t = [212, 160, 141, 99], np.arange(1, 5)
    best = sc.maximize(
        model, table(seen=seen), {"n": (1, 5000), "mu": (0, 3)}, 2, solver="ode", seed=1
    )
    depths = [
        optimize.minimize_scalar(
            lambda mu, n=n: -poisson(seen, n * np.exp(-mu * t)), bounds=(0, 1)
        ).fun
        for n in range(260, 280)
    ]
    assert best.n == 260 + np.argmin(depths) and abs(best.log_likelihood + min(depths)) < 1e-4
    assert not best.notes


def test_the_size_of_a_noise_under_the_ode():
    model = arrivals("ode", "20 * noise", sd=1, noise=sc.gamma_noise("sd", 1))
    counts = [3, 19, 9, 25, 8, 4, 12, 6]

    def exact(sd):
        return stats.nbinom.logpmf(counts, sd**-2, 1 / (1 + 10 * sd**2)).sum()

    best = sc.maximize(model, table(cases=counts), {"sd": (0.05, 3)}, 2, solver="ode", seed=1)
    assert_summit(best, exact(float(best.sd)), max(map(exact, np.linspace(0.3, 1, 200))))


@both_kinds
def test_the_date_of_an_intervention(solver):
    model = arrivals(solver, rate=40, day=1.0).extend(
        interventions={"cut": sc.Intervention(at="day", set={"rate": 4})},
        origin="2031-01-01",
    )
    data = pd.DataFrame(
        {"date": pd.date_range("2031-01-02", periods=5), "cases": [21, 19, 20, 2, 2]}
    )
    best = sc.maximize(model, data, {"day": (0.5, 4.5)}, 2, solver=solver, seed=1)
    assert abs(best.day - 3) < (0.02 if solver == "ode" else 0.51)
    assert abs(best.log_likelihood - poisson(data.cases, [20, 20, 20, 2, 2])) < 0.05


@both_kinds
def test_impossible_data_give_minus_infinity_and_name_the_row(solver):
    law = "Poisson(X * (t < 1.5))" if solver == "ode" else "Binomial(X, 0.5)"
    model = sc.Model({"X": 2}, {"mu": 1}, {"death": "X -> @ mu * X"}, observations={"seen": law})
    with pytest.warns(sc.ValidityWarning, match="-inf at every value tried.* at 2"):
        best = sc.maximize(model, table(seen=[1, 3]), {"mu": (0.1, 2)}, 2, solver=solver, seed=1)
    assert best.log_likelihood == -np.inf and best.mu.isnull()
    with pytest.raises(sc.ModelError, match="no estimate"):
        sc.profile(best, "mu")


def test_particles_that_are_lost_at_the_estimate_are_counted():
    model = arrivals(DAILY).extend(observations={"cases": "Poisson(flow(arrival) - 2)"})
    best = sc.maximize(model, table(cases=[1, 3]), {"rate": (0.1, 20)}, 1, solver=DAILY, seed=1)
    assert "particles had an observation with an argument out of its range" in best.notes


def two_rates(solver, **options):
    model = arrivals(solver, "a + b * t", a=1, b=1)
    data = pd.DataFrame(
        {"date": pd.date_range("2031-01-01", periods=6), "cases": [4, 9, 8, 14, 15, 21]}
    )
    bounds = {"a": (0.1, 30), "b": (0.1, None)}
    return sc.maximize(
        model, data, bounds, 2, solver=solver, label="start", **{"seed": 1} | options
    )


@both_kinds
def test_the_numbers_are_the_same_on_any_threads_or_executor_and_from_a_file(solver, tmp_path):
    best = two_rates(solver, threads=1)
    with futures.ThreadPoolExecutor(2) as pool:
        assert two_rates(solver, executor=pool).identical(best)
        best.to_netcdf(tmp_path / "best.nc")
        found = sc.profile(xr.load_dataset(tmp_path / "best.nc"), "b", executor=pool)
    assert found.identical(sc.profile(best, "b", threads=2))
    found.to_netcdf(tmp_path / "profile.nc")
    assert xr.load_dataset(tmp_path / "profile.nc").identical(found)
    assert not two_rates(solver, seed=2).trace_a.equals(best.trace_a)


def test_a_search_can_be_sent_to_another_process():
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 1,
        "threads_per_worker": 1,
        "dashboard_address": None,
        "host": "127.0.0.1",
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        assert two_rates(DAILY, executor=client.get_executor()).identical(two_rates(DAILY))


@pytest.mark.parametrize("n_turns", [0, 5])
def test_ctrl_c_returns_the_best_so_far(monkeypatch, n_turns):
    best, next_turn, left = two_rates(DAILY), search.next_turn, iter(range(n_turns))

    def interrupted(*given):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return next_turn(*given)

    monkeypatch.setattr(search, "next_turn", interrupted)
    with pytest.warns(sc.ValidityWarning, match="interrupted"):
        early = two_rates(DAILY)
    assert np.isfinite(early.log_likelihood) == np.isfinite(early.a) == bool(n_turns)
    left = iter(range(40))
    with pytest.warns(sc.ValidityWarning, match="cut short"):
        found = sc.profile(best, "b")
    assert found.high.isnull() and not found.high_is_open and found.sizes["b"] > 1


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({}, "bounds is empty"),
        ([(0, 1)], "Give a dict"),
        ({"rate": 3}, "To fix a value"),
        ({"rate": (2, 1)}, "lower first"),
        ({"rate": (np.nan, 1)}, "leaves no choice"),
        ({"rate": stats.norm()}, r"Give \(low, high\)"),
        ({"rate": range(0, 9, 2)}, "has a step"),
        ({"rat": (0, 1)}, "rate"),
        ({"n": (1, 9)}, r"round\(n\).*range\(1, 20\)"),
    ],
)
def test_what_is_refused(bounds, message):
    model = arrivals(DAILY, rate=1, n=1).extend(states={"X": "n"})
    with pytest.raises(sc.ModelError, match=message):
        sc.maximize(model, table(cases=[1, 3]), bounds, solver=DAILY)


def test_a_value_may_have_the_name_of_a_profiles_own_variable():
    model, bounds = arrivals("ode", "threshold", threshold=1), {"threshold": (0.1, 20)}
    found = sc.profile(
        sc.maximize(model, table(cases=[1, 3]), bounds, 1, solver="ode"), "threshold"
    )
    assert found.smoothed.dims == ("threshold_",)
    assert_ends(found, 2 * poisson_interval([1, 3]))


def test_what_a_profile_refuses():
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        best = two_rates("ode")
    for given, options, message in [
        ((best, "c"), {}, "one of 'a', 'b'"),
        ((best, "a", "old"), {}, "Leave stratum out"),
        ((best, "a"), {"level": 95}, "between 0 and 1"),
        ((best.drop_vars("observed_cases"), "a"), {}, "lost a part"),
        ((xr.Dataset(), "a"), {}, "not a result of sc.maximize"),
    ]:
        with pytest.raises(sc.ModelError, match=message):
            sc.profile(*given, **options)


def test_a_poor_value_in_the_model_does_not_hide_the_summit_from_an_infinite_bound():
    def top(model, bound):
        bounds = {"beta": bound, "gamma": bound}
        return sc.maximize(model, IN_BED, bounds, 3, solver="ode", seed=1)

    found, known = top(SCHOOL.replace(beta=0.01), (0, None)), top(SCHOOL, (0.3, 3))
    assert abs(found.log_likelihood - known.log_likelihood) < 1e-3
    assert "runs off" not in found.attrs["notes"]

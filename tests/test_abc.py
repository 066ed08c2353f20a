"""`abc` against exact posteriors, with every solver and feature, and when things go wrong."""

import warnings
from concurrent import futures

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sampling_error import Z
from scipy import stats

import stochcomp as sc
from stochcomp import abc, forecast
from stochcomp.inference.approximate import generations

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
RANDOM = ["gillespie", "tau", "binomial", "abm"]
GAMMA = {"rate": stats.gamma(2)}
QUICK = {"budget": 4000, "n_draws": 100, "seed": 1}


def arrivals(law="Exact(flow(arrival))", rate="rate", **more):
    return sc.Model(
        {"X": 0}, {"rate": 4, **more}, {"arrival": f"-> X @ {rate}"}, observations={"cases": law}
    )


def survivors():
    return sc.Model(
        {"X": 2},
        {"rate": np.log(2)},
        {"death": "X -> @ rate * X"},
        observations={"cases": "Binomial(X, 0.5)"},
    )


def sir(law="Poisson(0.5 * flow(infection))", recovery="I -> R @ gamma * I", **more):
    return sc.Model(
        {"S": 195, "I": 5, "R": 0},
        {"beta": 0.8, "gamma": 0.3, "shape": 2},
        {"infection": "S -> I @ beta * S * I / N", "recovery": recovery},
        observations={"cases": law},
        **more,
    )


def rows(*cases):
    return pd.DataFrame({"time": np.arange(1, len(cases) + 1), "cases": cases})


OUTBREAK = rows(2, 4, 5, 9, 10, 13, 11, 12, 7, 6, 3, 3)
BETA = {"beta": stats.lognorm(0.5, scale=0.7)}


def assert_posterior_mean(found, values, expected):
    """Resampling adds at most the error of so many independent draws."""
    values = np.asarray(values, float).ravel()
    error = values.std() * (1 / found.attrs["ess"] + 1 / values.size) ** 0.5
    assert abs(values.mean() - expected) <= Z * error, f"{values.mean()} ± {error}, not {expected}"


@pytest.mark.parametrize("solver", RANDOM)
def test_whole_counts_are_matched_and_give_the_exact_posterior(solver):
    found = abc(arrivals(), rows(1, 3), GAMMA, solver=solver, seed=1, budget=100_000)
    assert found.attrs["tolerance"] == 0 and found.attrs["n_simulations"] < 100_000
    assert "approximate" not in found.attrs["notes"]
    assert_posterior_mean(found, rate := found.posterior["rate"], 2)
    assert_posterior_mean(found, (rate - 2) ** 2, 2 / 3)
    assert (found.posterior_predictive["cases"] == [1, 3]).all()
    assert (found.paths["counts"].sel(time=2) == 4).all()
    assert ("snapshot" in found.paths) == (solver != "abm")


@pytest.mark.parametrize("solver", ["gillespie", "ode"])
def test_missing_values_are_passed_over(solver):
    model = arrivals(
        "Poisson(flow(arrival) / 2)" if solver == "ode" else "Binomial(flow(arrival), 0.5)"
    )
    found = abc(model, rows(1, np.nan, 3), GAMMA, solver=solver, seed=1, budget=100_000)
    assert found.attrs["tolerance"] == 0
    assert_posterior_mean(found, found.posterior["rate"], 3)
    assert_posterior_mean(found, found.posterior_predictive["cases"].sel(time=2), 1.5)


def test_paths_are_given_all_the_data():
    certain = {"rate": stats.uniform(np.log(2), 1e-6)}
    found = abc(survivors(), rows(1, 1), certain, solver="gillespie", seed=1)
    assert_posterior_mean(found, found.paths["counts"].sel(time=1), 10 / 7)
    later = forecast(found, 1, 1000, seed=1)
    assert_posterior_mean(found, later.counts.sel(time=3), 4 / 7)


def test_a_tolerance_that_cannot_be_met_stops_with_a_note():
    with pytest.warns(sc.ValidityWarning, match="unable to give these data"):
        found = abc(survivors(), rows(3, 1), GAMMA, solver="gillespie", seed=1, n_draws=100)
    assert found.attrs["n_simulations"] < 400_000 and found.posterior.sizes["draw"] == 100
    assert (found.posterior_predictive["cases"] == [2, 1]).all()
    assert "all miss 'cases' at 1: it is 3, and they give 2 to 2" in found.attrs["notes"]


def test_a_slip_in_one_row_is_named():
    slipped = OUTBREAK.assign(cases=OUTBREAK["cases"].where(OUTBREAK["time"] != 6, 1300))
    notes = [
        abc(sir(), data, BETA, solver="tau", **QUICK).attrs["notes"] for data in (slipped, OUTBREAK)
    ]
    assert "all miss 'cases' at 6: it is 1300" in notes[0] and "miss" not in notes[1]


def test_a_model_that_cannot_fit_is_said_to_be_beyond_the_noise():
    found = abc(
        arrivals(), rows(*[5, 60] * 5), {"rate": stats.expon(scale=30)}, solver="tau", **QUICK
    )
    assert "beyond the noise" in found.attrs["notes"] and found.attrs["n_simulations"] == 4000


def test_a_whole_numbered_prior():
    model = arrivals("Binomial(n, 0.5)", n=2)
    found = abc(model, rows(2), {"n": stats.randint(1, 5)}, solver="gillespie", seed=1)
    assert found.posterior["n"].min() == 2
    for n, chance in {2: 1 / 4, 3: 3 / 8, 4: 3 / 8}.items():
        assert_posterior_mean(found, found.posterior["n"] == n, chance)


def test_a_row_at_the_start_counts():
    data = pd.DataFrame({"time": [0, 1], "cases": [2, np.nan]})
    found = abc(survivors(), data, {"X": stats.randint(1, 5)}, solver="gillespie", t0=0, seed=1)
    assert_posterior_mean(found, found.posterior["X"], 25 / 8)
    assert (found.posterior_predictive["cases"].sel(time=0) == 2).all()


def test_strata_and_streams_of_very_different_sizes():
    model = sc.Model(
        {"X": 0, "Y": 0},
        {"rate": 1, "rare": 1},
        {"arrival": "-> X @ rate", "death": "-> Y @ rare"},
        dims={"age": ["young", "old"]},
        observations={"cases": "Exact(flow(arrival))", "deaths": "Exact(total(flow(death)))"},
    )
    rng, times = np.random.default_rng(1), {"time": np.arange(1, 11), "age": ["young", "old"]}
    cases, deaths = rng.poisson([100_000, 30], (10, 2)).astype(float), rng.poisson(2, 10)
    cases[3, 1] = np.nan
    data = xr.Dataset({"cases": (("time", "age"), cases), "deaths": ("time", deaths)}, times)
    priors = {
        "rate": {"young": stats.expon(scale=1e5), "old": stats.expon(scale=50)},
        "rare": stats.expon(),
    }
    found = abc(model, data, priors, solver="tau", seed=1, budget=80_000, n_draws=300)
    rate = found.posterior["rate"]
    for draws, events, exposure in [
        (rate.sel(age="young"), cases[:, 0].sum(), 10 + 1e-5),
        (rate.sel(age="old"), np.nansum(cases[:, 1]), 9 + 1 / 50),
        (found.posterior["rare"], deaths.sum(), 21),
    ]:
        exact = stats.gamma(1 + events, scale=1 / exposure)
        assert_posterior_mean(found, draws, exact.mean())
        assert 0.85 < draws.std() / exact.std() < 1.3


def test_the_size_of_the_noise_is_learnt():
    model, priors = (
        arrivals("NegativeBinomial(rate, size)", size=5),
        {"size": stats.lognorm(1, scale=10)},
    )
    cases = stats.nbinom(5, 5 / 105).rvs(60, random_state=1)
    found = abc(model.replace(rate=100), rows(*cases), priors, solver="ode", seed=1, budget=20_000)
    grid = priors["size"].ppf(np.arange(0.5, 2000) / 2000)
    chances = np.exp(stats.nbinom(grid, grid / (grid + 100)).logpmf(cases[:, None]).sum(axis=0))
    low, high = np.quantile(found.posterior["size"], [0.05, 0.95])
    assert low < np.average(grid, weights=chances) < high < 3 * low


def test_a_small_epidemic_is_near_its_exact_fit():
    priors, options = (
        BETA | {"gamma": stats.lognorm(0.5, scale=0.3)},
        {"solver": "gillespie", "seed": 1, "n_paths": 0},
    )
    found, exact = (
        abc(sir(), OUTBREAK, priors, budget=100_000, **options),
        sc.fit(sir(), OUTBREAK, priors, **options),
    )
    for name in priors:
        ours, theirs = np.log(found.posterior[name]), np.log(exact.posterior[name])
        assert abs(ours.mean() - theirs.mean()) < Z * theirs.std() * (1 / 400 + 2 / 1000) ** 0.5
        assert 0.85 < ours.std() / theirs.std() < 1.2
    assert found.attrs["tolerance"] < found.attrs["noise"] and "approximate" in found.attrs["notes"]


def test_a_users_distance_gets_datasets_with_the_gaps():
    def totals(simulated, observed):
        assert (
            simulated["cases"].dims == ("run", "time")
            and simulated["cases"].sel(time=2).isnull().all()
        )
        return abs(simulated.sum("time") - observed.sum("time"))

    found = abc(arrivals(), rows(1, np.nan, 3), GAMMA, totals, solver="tau", seed=1)
    assert "exact given what the distance compares" in found.attrs["notes"]
    assert_posterior_mean(found, found.posterior["rate"], 2)


def test_a_distance_that_throws_data_away_is_said_to_widen():
    def first(simulated, observed):
        return abs(simulated["cases"] - observed["cases"]).isel(time=0)

    found = abc(arrivals(), rows(2, 2, 2, 2), GAMMA, first, solver="tau", seed=1)
    assert "too wide" in found.attrs["notes"]
    assert found.attrs["widening"] > 1.3


@pytest.mark.parametrize("solver", [*RANDOM, sc.solvers.binomial(dt=0.5), "ode"])
def test_a_bad_rate_loses_its_simulation_alone(solver):
    model = arrivals("Poisson(2)", "4 - rate * floor(t)")
    data = pd.DataFrame({"time": [1, 2.5], "cases": [np.nan, 2]})
    found = abc(
        model,
        data,
        {"rate": stats.uniform(0, 3)},
        solver=solver,
        t0=0,
        seed=1,
        budget=20_000,
        n_draws=300,
    )
    assert "were lost" in found.attrs["notes"] and "negative" in found.attrs["notes"]
    assert found.posterior["rate"].max() < 2
    assert_posterior_mean(found, found.posterior["rate"], 1)


@pytest.mark.parametrize(
    ("model", "name", "solver"),
    [
        (sir(recovery="I -> R after Gamma(mean=10 * gamma, shape=2)"), "gamma", "abm"),
        (sir("Binomial(flow(infection), gamma)"), "gamma", "tau"),
        (sir().replace(I="round(10 * gamma)"), "gamma", "gillespie"),
    ],
)
def test_values_out_of_range_lose_their_simulations(model, name, solver):
    found = abc(model, OUTBREAK, {name: stats.norm(0.4, 0.25)}, solver=solver, seed=1, budget=1000)
    assert "were lost" in found.attrs["notes"] and found.posterior[name].min() > -0.05


def test_a_model_that_never_runs_is_refused_with_the_cause():
    with pytest.raises(sc.ModelError, match="all 100 simulations were lost.*negative"):
        abc(arrivals(rate="t - rate"), rows(1, 3), GAMMA, solver="gillespie")


def test_a_network():
    model = sc.Model(
        {"S": 195, "I": 5, "R": 0},
        {"beta": 0.2},
        {"infection": "S -> I @ beta * S * I", "recovery": "I -> R after Gamma(mean=4, shape=3)"},
        network=nx.random_regular_graph(6, 200, seed=1),
        observations={"cases": "Poisson(flow(infection))"},
    )
    data = sc.simulate(model, 15, solver="abm", seed=1, record=["cases"])
    found = abc(model, data, {"beta": stats.loguniform(0.01, 2)}, **QUICK)
    low, high = np.quantile(found.posterior["beta"], [0.01, 0.99])
    assert found.attrs["solver"] == "abm" and 0.1 < low < 0.2 < high < 0.4
    with pytest.raises(sc.ModelError, match="abm"):
        forecast(found, 7)


STAY = "I -> R after Gamma(mean=1 / gamma, shape=shape)"
NOISY = (
    sir(recovery="I -> R @ gamma * I")
    .extend(params={"e": sc.gamma_noise(0.2, 1)})
    .replace(gamma="0.3 * e")
)
CLOSING = {"closing": sc.Intervention(when="I > 40", delay=1, move="S -> R", share=0.2)}
FEATURES = {
    "noise on a curve": (NOISY, "ode"),
    "noise": (NOISY, "binomial"),
    "a window": (sir("Poisson(0.2 * flow(infection, 2.5))"), "tau"),
    "stages": (sir(recovery=STAY), "gillespie"),
    "exact stays": (sir(recovery="I -> R after LogNormal(mean=3, sd=1)"), "auto"),
    "fixed stays": (sir(recovery="I -> R after Fixed(3)"), "binomial"),
    "an intervention": (sir(interventions=CLOSING), "tau"),
    "a measurement": (sir("Normal(I / 5, 2)"), "master"),
    "a positive measurement": (sir("LogNormal(0.1 + I / 5, shape=0.3)"), "binomial"),
}


@pytest.mark.parametrize("feature", FEATURES)
def test_a_forecast_from_a_file_goes_on_from_the_accepted_simulations(feature, tmp_path):
    model, solver = FEATURES[feature]
    dated = OUTBREAK.assign(time=pd.date_range("2031-03-01", periods=12))
    found = abc(model, dated, BETA, solver=solver, seed=1, budget=600)
    found.to_netcdf(tmp_path / "abc.nc")
    reopened = xr.load_datatree(tmp_path / "abc.nc")
    ahead = forecast(reopened, 3, 20, seed=1)
    assert ahead.equals(forecast(found, 3, 20, seed=1))
    ends, starts = (
        each["counts"].isel(time=k, run=each["beta"].argsort().values)
        for each, k in ((found.paths, -1), (ahead, 0))
    )
    np.testing.assert_allclose(np.sort(starts, axis=0), np.sort(ends, axis=0), rtol=1e-3)
    assert sorted(found.paths["beta"].values) == sorted(found.posterior["beta"].values[0])
    assert found.posterior_predictive["cases"].notnull().all()


def test_a_selection_of_draws_is_forecast_from_its_own_simulations():
    found = abc(arrivals(), rows(1, 3), GAMMA, solver="tau", seed=1, n_draws=100, n_paths=0)
    ahead = forecast(some := found.isel(draw=slice(10, 30)), 2, 20, seed=1)
    assert sorted(ahead["rate"].values) == sorted(some.posterior["rate"].values[0])
    assert (ahead["counts"].sel(time=2) == 4).all()
    found["posterior"] = found.posterior.to_dataset() * 2
    with pytest.raises(sc.ModelError, match="no longer give"):
        forecast(found, 2)


def test_two_modes_are_both_kept():
    model = arrivals(rate="abs(rate - 10)")
    found = abc(
        model, rows(5, 6, 4, 5), {"rate": stats.uniform(0, 20)}, solver="tau", seed=1, budget=50_000
    )
    assert_posterior_mean(found, found.posterior["rate"] > 10, 0.5)
    assert "2 separate modes" in found.attrs["notes"]


def test_the_search_goes_on_closing_in_on_sharp_data():
    model, priors = sir("Normal(I, 0.001)"), BETA | {"gamma": stats.lognorm(0.5, scale=0.2)}
    data = sc.simulate(model, 12, solver="ode", seed=1, record=["cases"])
    found = abc(model, data, priors, solver="ode", seed=1, budget=30_000)
    assert abs(found.posterior["beta"] - 0.8).max() < 1e-3


def test_priors_by_stratum_under_abm():
    model = sc.Model(
        {"X": 0},
        {"rate": 1},
        {"arrival": "-> X @ rate"},
        dims={"age": ["young", "old"]},
        observations={"cases": "Exact(flow(arrival))"},
    )
    data = pd.DataFrame({"time": 1, "age": ["old", "young"], "cases": [0, 3]})
    priors = {"rate": {"young": stats.gamma(2), "old": stats.gamma(1)}}
    found = abc(model, data, priors, solver="abm", t0=0, seed=1, n_draws=300)
    for age, mean in {"young": 5 / 2, "old": 1 / 2}.items():
        assert_posterior_mean(found, found.posterior["rate"].sel(age=age), mean)


def test_the_shape_of_a_stay_can_be_fitted():
    found = abc(
        sir(recovery=STAY), OUTBREAK, {"shape": stats.randint(1, 4)}, solver="gillespie", **QUICK
    )
    assert (
        set(found.posterior["shape"].values[0]) == {1, 2, 3} and "lost" not in found.attrs["notes"]
    )


def test_the_numbers_are_the_same_wherever_they_are_made():
    def run(**more):
        model = sir().replace(gamma="0.3 if beta < 1.5 or t < 3 else -1")
        return abc(model, OUTBREAK, BETA, solver="tau", **QUICK | more)

    first = run(threads=1)
    assert first.identical(run(threads=3)) and not first.posterior.equals(run(seed=2).posterior)
    with futures.ThreadPoolExecutor(2) as pool:
        assert first.identical(run(executor=pool))
    distributed = pytest.importorskip("distributed")
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        assert first.identical(run(executor=client.get_executor()))


def test_ctrl_c_returns_the_last_full_generation(monkeypatch):
    whole, pieces = abc(sir(), OUTBREAK, BETA, solver="tau", **QUICK), generations.Search.pieces

    def interrupted(search, z):
        if search.n_simulated > 1000:
            raise KeyboardInterrupt
        return pieces(search, z)

    monkeypatch.setattr(generations.Search, "pieces", interrupted)
    with pytest.warns(sc.ValidityWarning, match="last full generation, number 2"):
        found = abc(sir(), OUTBREAK, BETA, solver="tau", **QUICK)
    assert found.attrs["tolerance"] == whole.generations["tolerance"][1]
    assert found.paths.sizes["run"] == 100


def test_progress_shows_the_time_left(capsys):
    abc(sir(), OUTBREAK, BETA, solver="tau", progress=True, **QUICK)
    assert "/4,000 simulations [00:0" in (shown := capsys.readouterr().err) and "<00:0" in shown


def test_arviz_reads_it():
    from arviz_stats import summary

    found = abc(sir(), OUTBREAK, BETA, solver="tau", **QUICK)
    with warnings.catch_warnings(action="ignore"):
        assert list(summary(found).index) == ["beta"]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"distance": "euclidean"}, "give a function"),
        ({"distance": lambda a, b: abs(a - b).sum()}, "one number for each run"),
        ({"distance": lambda a, b: (a - b).sum("time")}, "0 or more"),
        ({"distance": lambda a, b: a["cases"].sum("time") * np.nan}, "NaN"),
        ({"budget": 1000, "n_draws": 900}, "no choice"),
        ({"budget": 0}, "budget"),
        ({"data": rows(np.nan, np.nan)}, "no values"),
        ({"priors": {"X": stats.expon()}}, "fractional"),
    ],
)
def test_refusals(more, message):
    given = {"model": arrivals(), "data": rows(1, 3), "priors": GAMMA, "solver": "tau"}
    with pytest.raises(sc.ModelError, match=message):
        abc(**given | more)

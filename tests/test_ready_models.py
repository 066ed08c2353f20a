"""The ready models with strains, vectors and noise, against answers worked out without them."""

import numpy as np
import pandas as pd
import pytest
from sampling_error import Z, assert_chance, assert_mean, assert_same_law
from scipy.optimize import fixed_point

import stochcomp as sc

DT = 1 / 365.25


@pytest.mark.parametrize("name", ["two_strains", "host_vector_patches", "measles"])
def test_they_are_stored_and_shown(name):
    model = getattr(sc.models, name)()
    assert sc.Model.from_json(model.to_json()) == model
    assert "<math" in model._repr_html_() and "unknown" not in repr(model)


def test_the_final_size_of_two_strains():
    """Everyone who is ever infected by a strain gives it an exposure of R0 / N."""
    end = sc.simulate(sc.models.two_strains(), [0, 2000], solver="ode").sel(time=2000)
    exposure = end.counts.sel(state="R").values @ [2, 3] / 10_000
    assert end["S"] == pytest.approx(9979 * np.exp(-exposure), rel=1e-5)


@pytest.mark.parametrize("solver", ["gillespie", "tau", "binomial", "abm"])
def test_each_strain_dies_out_by_its_own_chance(solver):
    model = sc.models.two_strains(S=10**6 if solver != "abm" else 20_000, I=[1, 1])
    runs = sc.ensemble(model, [0, 500], 1500, solver=solver, seed=1, until="I >= 40", record=[])
    assert_chance(runs.stop_time.isnull(), 1 / 2 * 1 / 3)


def test_the_chance_that_mosquitoes_pass_nothing_on():
    visits, people, vectors = (
        np.array([[0.9, 0.1, 0], [0.5, 0.3, 0.2]]),
        [400, 600],
        [800, 600, 600],
    )
    meeting = 0.25 * 0.5 * visits / (people @ visits)
    to_vectors, to_people = meeting * vectors / 0.1, meeting.T * people / 0.1

    def dies_out(q):
        return 1 / (1 + to_vectors @ (1 - 1 / (1 + to_people @ (1 - q))))

    model = sc.models.host_vector_patches(S=1000 * np.array(people), Sv=1000 * np.array(vectors))
    runs = sc.ensemble(
        model, [0, 2000], 5000, solver="gillespie", seed=1, until="I >= 50", record=[]
    )
    assert_chance(runs.stop_time.isnull(), fixed_point(dies_out, [0.0, 0.0], method="iteration")[1])


def measles_by_hand(n_runs, start, n_days, rng):
    """The Euler-multinomial scheme of He, Ionides and King: S at the end, and the recoveries."""

    def leaving(n, rate):
        gone = rng.binomial(n, -np.expm1(-(rate + 0.02) * DT))
        return gone, rng.binomial(gone, rate / (rate + 0.02))

    shares = (0.0297, 5.17e-5, 5.14e-5)
    well, latent, ill = (np.full(n_runs, round(3e6 * share / 0.9998031)) for share in shares)
    recovered = 0
    for t in start + DT * np.arange(n_days):
        day = 365.25 * (t % 1)
        in_term = 7 <= day <= 100 or 115 <= day <= 199 or 252 <= day <= 300 or 308 <= day <= 356
        beta = 56.8 * (1 + 0.554 * 0.2411 / 0.7589 if in_term else 0.446) * -np.expm1(-30.42 * DT)
        noise = rng.gamma(DT / 0.0878**2, 0.0878**2 / DT, n_runs)
        force = beta / DT * noise * (ill + 2.9) ** 0.976 / 3e6
        exits = leaving(well, force), leaving(latent, 28.9), leaving(ill, 30.4)
        gone, onward = zip(*exits, strict=True)
        born = rng.poisson(6e4 * (0.443 * DT + 0.557 * (abs(t % 1 - 251 / 365) < DT / 2)), n_runs)
        well, latent, ill = np.array([well, latent, ill]) - gone + [born, *onward[:2]]
        recovered += onward[2]
    return well, recovered


def test_measles_is_the_published_scheme():
    start, n_days = 0.3 * DT, 420  # no step begins on the edge of a term
    runs = sc.ensemble(
        sc.models.measles(),
        [start, start + n_days * DT],
        2000,
        solver=sc.solvers.binomial(dt=DT),
        seed=1,
        record=["counts", "flows", "cases"],
    ).isel(time=1)
    susceptible, recovered = measles_by_hand(2000, start, n_days, np.random.default_rng(1))
    assert_same_law(runs.counts.sel(state="S"), susceptible)
    assert_same_law(flow := runs.flows.sel(transition="recovery"), recovered)
    mean = 0.488 * flow
    assert_mean((runs.cases - mean) ** 2 / (mean * (0.512 + 0.116**2 * mean)), 1)


@pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
def test_measles_has_the_published_likelihood_for_london(sbml_cases):
    """Rounding at the edges of terms is worth 3 either way, and the estimate's sd is under 1."""
    if not (path := sbml_cases / "data" / "measles_london.csv").exists():
        pytest.skip("the folder has no data/measles_london.csv")
    town = pd.read_csv(path.with_stem("measles_london_covariates"), index_col="time")
    model = sc.models.measles(population=sc.linear(town["pop"]), births=sc.linear(town.birthrate))
    cases, daily = pd.read_csv(path)[["time", "cases"]], sc.solvers.binomial(dt=DT)
    found = sc.particle_filter(model, cases, 10_000, solver=daily, seed=1, record=[])
    assert float(found.log_likelihood) == pytest.approx(-3804.9, abs=3 + Z)

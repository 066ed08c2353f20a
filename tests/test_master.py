"""The master equation against closed forms, and the exact kernels against the master equation."""

from fractions import Fraction
from math import comb

import numpy as np
import pytest
from sampling_error import assert_law, assert_mean
from scipy import stats

import stochcomp as sc
from benchmarks.kernels import ByRejection
from stochcomp.compiler.program import CallNeeds, SolverNeeds
from stochcomp.engine.solver import program_of
from stochcomp.methods.gillespie.solver import bounds_for
from stochcomp.theory.master.equation import (
    distribution,
    final_size,
    mean_extinction_time,
    quasi_stationary,
)

approx = pytest.approx


def test_published_final_size():
    model = sc.models.sir(S=9, gamma=1).extend(transitions={"infection": "S -> I @ (2/9) * S * I"})
    known = [
        0.33333,
        0.08640,
        0.04908,
        0.03814,
        0.03638,
        0.04079,
        0.05256,
        0.07614,
        0.11862,
        0.16854,
    ]
    np.testing.assert_allclose(final_size(model).sel(size=range(1, 11)), known, atol=6e-6)


def test_final_size_with_stages_solves_the_triangular_equations():
    """Ball's equations, in exact arithmetic, for a gamma stay of mean 1 and shape 2."""
    n, known = 12, []
    for k in range(n + 1):
        escape = (1 + Fraction(3, 13) * (n - k) / 2) ** -2
        known.append(
            (
                comb(n, k)
                - sum(comb(n - j, k - j) * p / escape ** (j + 1) for j, p in enumerate(known))
            )
            * escape ** (k + 1)
        )
    model = sc.models.seir(S=n, beta=3).extend(
        transitions={"recovery": "I -> R after Gamma(mean=1, shape=2)"}
    )
    np.testing.assert_allclose(final_size(model)[1:], np.array(known, float), rtol=1e-11)


def test_final_size_is_stable_for_a_thousand():
    law = final_size(sc.models.sir(beta=0.15))
    assert law.min() >= 0
    assert law.sum() == approx(1, abs=1e-12)
    assert law.sel(size=slice(99)).sum() == approx(0.6732, abs=5e-5)


def test_sis():
    assert mean_extinction_time(sc.models.sis(S=19, beta=1.5, gamma=1)) == approx(
        6.0016465, abs=1e-7
    )
    law = distribution(sc.models.sis(S=195, I=5, beta=0.15), [0, 365]).marginal
    assert law.sel(time=365, state="I", count=0) == approx(0.150695, abs=1e-6)
    assert mean_extinction_time(sc.models.si(S=5)) == np.inf
    assert final_size(sc.models.si(S=5)).sel(size=6) == approx(1)


def test_quasi_stationary_laws():
    """Below the threshold a birth-death process settles to a geometric law."""
    model = sc.models.birth_death(birth=0.1)
    law = quasi_stationary(model)
    np.testing.assert_allclose(law.marginal[0, :20], stats.geom.pmf(np.arange(20), 0.5), atol=1e-8)
    assert law.decay_rate == approx(0.1)
    assert mean_extinction_time(model) == approx(10 * np.log(2))
    endemic = sc.models.sis(S=100, I=100)
    assert quasi_stationary(endemic).decay_rate * mean_extinction_time(endemic) == approx(1)


def test_changing_rates_in_an_open_population():
    arrivals = sc.Model({"I": 0}, {"k": "0.5 * t"}, ["-> I @ k"])
    for model, mean in [
        (arrivals, 25),
        (arrivals.replace(k="8 * (t > 4) * (t < 4.25)"), 2),
        (arrivals.replace(k=sc.linear({2: 0, 4: 1})), 7),
        (
            arrivals.replace(k=0).extend(
                interventions={"open": sc.Intervention(at=3, set={"k": 2}, lasts=2)}
            ),
            4,
        ),
    ]:
        law = distribution(model, [0, 1, 10]).isel(time=-1)
        np.testing.assert_allclose(
            law.marginal[0], stats.poisson.pmf(law["count"], mean), atol=1e-7
        )
        assert law.lost < 1e-9


def test_what_is_cut_off_is_reported():
    with pytest.warns(sc.ValidityWarning, match="lost past a count of 5"):
        law = distribution(sc.Model({"I": 0}, {}, ["-> I @ 4"]), 1, max_count=5)
    assert law.lost[-1] == approx(stats.poisson.sf(5, 4))
    with pytest.raises(sc.ModelError, match="may be infinite"):
        mean_extinction_time(sc.models.birth_death(), max_count=100)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (sc.models.sir(S=999_999), r"about 5.0e11 states"),
        (sc.models.cholera(S=5), "continuous"),
        (sc.models.sir(S=5, I=0.5), "not whole"),
        (sc.models.sir(S=5, beta="0.3 + 0.1 * cos(t)"), "do not change"),
        (
            sc.models.sir(S=5).extend(
                transitions={"recovery": "I -> R after LogNormal(mean=2, sd=1)"}
            ),
            "dwell time",
        ),
        (
            sc.models.sir(S=5).extend(transitions={"import": "S -> I @ 0.1 * S"}, infected=["I"]),
            "importation",
        ),
    ],
)
def test_refusals(model, message):
    with pytest.raises(sc.ModelError, match=message):
        final_size(model)


# A million exact runs


def assert_joint_law(model, times, solver="gillespie"):
    law = distribution(model, times)
    runs = sc.ensemble(model, times, 1_000_000, solver=solver, seed=1, record=["counts"])
    known = law.counts.values.reshape(law.sizes["configuration"], -1)
    mixer = np.random.default_rng(1).integers(2**40, size=known.shape[1]).astype(float)
    order = np.argsort(keys := known @ mixer)
    for k in range(1, len(times)):
        seen = runs.counts.values[:, k].reshape(1_000_000, -1) @ mixer
        which = order[keys[order].searchsorted(seen)]
        assert (keys[which] == seen).all()
        assert_law(which, law.probability[k])
    return runs


SPLIT = {
    "recovery": "I -> R after Gamma(mean=6, shape=2) with 0.7",
    "death": "I -> after Exponential(mean=2) with 0.3",
}
SMALL = {
    "sirs": sc.models.sirs(S=18, I=2, omega=0.05),
    "open": sc.Model(
        {"X": 3}, {}, ["-> 2 X @ 0.4", "2 X -> X @ 0.05 * X * (X - 1)", "3 X -> @ 0.02 * X"]
    ),
    "seasonal": sc.models.sis(S=12, I=3, beta="0.3 * (1 + cos(t / 2))"),
    "stages": sc.models.sir(S=6, I=2).extend(transitions=SPLIT),
}


@pytest.mark.parametrize("model", SMALL.values(), ids=SMALL)
def test_the_lane_kernel_samples_the_master_equation(model):
    assert not bounds_for(program_of(model, SolverNeeds(), CallNeeds()))
    assert_joint_law(model, [0, 4, 20])


@pytest.mark.parametrize("name", ["sirs", "open", "seasonal"])
def test_held_bounds_sample_the_master_equation(name):
    assert_joint_law(SMALL[name], [0, 4], ByRejection())


def test_final_sizes_and_extinction_times_of_exact_runs():
    model = sc.models.sir(S=29, beta=0.2)
    runs = sc.ensemble(model, [0, 1e4], 1_000_000, solver="gillespie", seed=1, record=["counts"])
    assert_law(runs.counts.sel(state="R")[:, -1], final_size(model))
    assert_mean(runs.extinction_time, mean_extinction_time(model))


def test_rejection_samples_the_master_equation():
    """Many channels and few counts: each transition is written as many unequal parts."""
    n, here = 10, np.arange(10)
    shares = np.arange(1, 21) / 210
    model = sc.Model(
        {"S": 2 * (here == 1), "I": here == 0},
        {"M": np.roll(np.eye(n), 1, 1) * 0.5 + np.roll(np.eye(n), -1, 1) * 0.2},
        ["S -> I @ 0.9 * S * I", "I -> @ 0.1 * I"]
        + [f"I -> I[q] @ {share} * M[patch, q] * I for q in patch" for share in shares],
        dims={"patch": range(n)},
    )
    assert bounds_for(program_of(model, SolverNeeds(), CallNeeds()))
    assert_joint_law(model, [0, 5])

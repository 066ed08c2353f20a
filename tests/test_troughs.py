"""A reservoir decays through any trough, however its rate is written."""

import numpy as np
import pytest
from scipy import integrate

import stochcomp as sc


@pytest.mark.parametrize("solver", ["gillespie", "tau", "binomial"])
@pytest.mark.parametrize("n_patches", [1, 6])
@pytest.mark.parametrize("crowding", [0, 1])
def test_a_reservoir_grows_back_from_a_deep_trough(solver, n_patches, crowding):
    flows = ["-> W @ 20 * W", "W -> @ 20 * (1 + sin(t)) * W + c * W * W", "-> X @ 5 * W"]
    model = sc.Model(
        {"W": 1, "X": 0}, {"c": crowding}, flows, dims={"p": range(n_patches)}, not_people=["W"]
    )
    last = sc.simulate(model, [0, 2 * np.pi], solver=solver, seed=1).counts.sel(state="W")[-1]
    # Bernoulli's equation, whose trough is at exp(-40).
    area = integrate.quad(lambda s: np.exp(20 * (np.cos(s) - 1)), 0, 2 * np.pi)[0]
    np.testing.assert_allclose(last, 1 / (1 + crowding * area), rtol=1e-4)


@pytest.mark.parametrize("solver", ["gillespie", "tau", "binomial"])
def test_a_trough_with_no_event_in_it(solver):
    params = {"decay": sc.steps({0: 2, 30: 0})}
    flows = ["-> W @ W", "W -> @ decay * W", "-> X @ 1e-9 * W"]
    model = sc.Model({"W": 1, "X": 0}, params, flows, not_people=["W"])
    run = sc.simulate(model, [0, 60], solver=solver, seed=1)
    np.testing.assert_allclose(run.counts.sel(state="W", time=60), 1, rtol=1e-4)

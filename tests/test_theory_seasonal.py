"""Theory's checks of validity, where a rate reads the time."""

import numpy as np
import pytest

import stochcomp as sc


@pytest.mark.parametrize("at", [0, 13])
def test_a_seasonal_model_with_many_infected_has_the_r0_of_its_rate_then(at):
    model = sc.Model(
        {"S": 980, "I": 20, "R": 0},
        {"beta": ".3 + .1*sin(t)"},
        ["S -> I @ beta*S*I/N", "I -> R @ .1*I"],
    )
    constant = model.replace(beta=0.3 + 0.1 * np.sin(at))
    for question in (sc.theory.r0, sc.theory.growth_rate):
        assert float(question(model, at=at)) == pytest.approx(float(question(constant)))
    assert 0 < float(sc.theory.p_extinct(model, start=at)) < 1e-3

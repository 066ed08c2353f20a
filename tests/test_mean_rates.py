"""A given binomial step under rates that follow the time."""

import numpy as np
import pytest
from sampling_error import assert_mean
from scipy import special

import stochcomp as sc

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")


@pytest.mark.parametrize("start", [0, 1950])
@pytest.mark.parametrize("dt", [0.25, 10])
@pytest.mark.parametrize(
    "rate, integral",
    [
        ("5 * s", 250),
        ("1 + s / 1e5", 10.0005),
        ("3 * (s >= 5)", 15),
        ("1 + (t % 1 < 0.3)", 13),
        ("1 + 1e4 * (6.2 < s < 6.2003)", 13),
        ("exp(-((s - 6.2) / 0.01)**2)", 0.01 * np.sqrt(np.pi)),
        ("exp(sin(2 * pi * t))", 10 * special.i0(1)),
        ("max(0, sin(pi * t))", 10 / np.pi),
    ],
)
def test_a_step_integrates_its_rate(rate, integral, dt, start):
    model = sc.Model({"X": 0}, {"s": f"t - {start}"}, [f"-> X @ 1e12 * ({rate})"])
    run = sc.simulate(model, [start, start + 10], solver=sc.solvers.binomial(dt), seed=1)
    # A jump is placed to 1e-4 of a step's events. A piece across a crest sags by up to 2%, so its
    # middle is 0.7% over its mean, and it holds at most a fifth of a wave.
    error = 0.007 / 5 if "sin" in rate else 2e-4
    assert run.counts[-1, 0].item() / 1e12 == pytest.approx(integral, rel=error)


def test_nothing_happens_while_a_rate_is_zero():
    model = sc.Model({"X": 0}, {}, ["-> X @ 1e9 * (t >= 3)"])
    runs = sc.ensemble(model, 4, 100, solver=sc.solvers.binomial(0.5), seed=1)
    assert not runs.counts[:, 3].any()
    assert_mean(runs.counts[:, 4], 1e9)


@pytest.mark.parametrize("season", ["1 + 0.5 * sin(t)", "1 + (opens < t % 7 < 5.1)", "x + t / 9"])
def test_lanes_give_the_run_that_is_made_alone(season):
    model = sc.Model(
        {"S": 5000, "I": 20},
        {"opens": 2.3, "x": sc.gamma_noise(0.3, 0.5), "force": "sum(I[j] ** 0.9 for j in age)"},
        [f"S -> I @ 1e-4 * x * S * force * ({season})", "I -> @ 0.2 * I"],
        dims={"age": range(3)},
    )
    options = {"solver": sc.solvers.binomial(0.5), "seed": 1}
    alone = sc.simulate(model, 20, run=11, **options).counts
    assert (sc.ensemble(model, 20, 70, threads=1, **options).counts[11] == alone).all()
    mixed = sc.ensemble(model, 20, 20, sweep={"opens": [1.0, 2.3]}, **options).counts
    assert (mixed.sel(opens=2.3, run=11) == alone).all()


@pytest.mark.parametrize("n_runs", [1, 70])
@pytest.mark.parametrize(
    "rates, when",
    [
        (["10 * (4.5 - t)"], r"4\.5"),
        (["sqrt(4.5 - t)"], r"4\.5"),
        (["1 + t", "-1 if X > 20 else 1"], ""),
    ],
)
def test_a_bad_rate_is_named(rates, when, n_runs):
    model = sc.Model({"X": 0}, {}, {f"r{k}": f"-> X @ {rate}" for k, rate in enumerate(rates)})
    with pytest.raises(sc.ModelError, match=f"'r{len(rates) - 1}'.*time {when}"):
        sc.ensemble(model, 20, n_runs, solver=sc.solvers.binomial(1), seed=1)

"""A named expression is that expression, written out, wherever it stands."""

import numpy as np
import pytest
import xarray as xr

import stochcomp as sc

DIMS = [{}, {"age": ["young", "old"]}, {"age": ["young", "old"], "patch": [1, 2, 3]}]
SIR = {"infection": "S -> I @ beta * S * I / N", "recovery": "I -> R @ 0.1 * I"}
AGES = sc.Model(
    {"S": [900, 100], "I": [1, 5], "R": 0},
    {"beta": 0.3, "w": [0.1, 0.5], "size": [901, 105]},
    SIR,
    dims=DIMS[1],
)


def random_expression(rng, names):
    """Text that is positive and stays finite."""
    a, b = rng.choice(names, 2)
    forms = [
        "{} * {}",
        "{} + {}",
        "{} / (1 + {})",
        "max({}, {})",
        "sqrt({}) * {}",
        "{} * (1 + ({} > 9))",
    ]
    return rng.choice(forms).format(a, b)


def random_model(rng, dims):
    """The arguments of a model with {x} and {y} in it, and the expressions that those stand for."""

    def by_age(low, high):
        return rng.uniform(low, high, 2) if dims else rng.uniform(low, high)

    names = ["S", "I", "R", "N", "w", "beta"]
    x = random_expression(rng, ["I", "R"])
    y = random_expression(rng, [*names, *["{x}"] * 6])
    states = {"S": np.round(by_age(200, 400)), "I": np.round(by_age(5, 9)), "R": 1}
    return states, {"beta": 0.3, "w": by_age(0.2, 0.9)}, x, y


def built(states, params, dims, level, x, y):
    return sc.Model(
        states,
        params | {"watched": y},
        SIR | {"waning": f"R -> S @ 0.05 * R * {y} / (1 + {y})"},
        dims=dims,
        interventions={
            "brake": sc.Intervention(when=f"{x} > {level}", set={"beta": f"0.2 + 0.1 * tanh({y})"}),
            "jab": sc.Intervention(at=7, move="S -> R", share=f"0.1 / (1 + {x})"),
            "seed": sc.Intervention(at=9, set={"I": f"I + 1 + floor(tanh({y}) + 0.3)"}),
        },
    )


@pytest.mark.parametrize("seed", range(12))
def test_random_models_run_alike_with_names_and_without(seed):
    rng, dims = np.random.default_rng(seed), DIMS[seed % 3]
    states, params, x, y = random_model(rng, dims)
    level, spelt = rng.uniform(30, 90), (f"({x})", f"({y.format(x=f'({x})')})")
    named = built(states, params | {"x": x, "y": y.format(x="x")}, dims, level, "x", "y")
    runs = [
        sc.simulate(
            model,
            range(0, 41, 4),
            solver=["ode", "gillespie"][seed % 2],
            seed=1,
            record=["counts", "watched"],
            until=f"t > 10 and {a} * {b} > {level**2}",
        )
        for model, (a, b) in [(named, "xy"), (built(states, params, dims, level, *spelt), spelt)]
    ]
    for name in ("counts", "watched", "stop_time"):
        xr.testing.assert_allclose(*(run[name] for run in runs), rtol=1e-5, atol=1e-6)


TOTALS = {
    "I / N": lambda s, i, r: i.sum() / 1006,
    "I / size": lambda s, i, r: i.sum() / 1006,
    "1 - S / N": lambda s, i, r: 1 - s.sum() / 1006,
    "w * I / N": lambda s, i, r: i @ [0.1, 0.5] / 1006,
    "(1 - w) * (I + R) / N": lambda s, i, r: (i + r) @ [0.9, 0.5] / 1006,
    "w * S * I / N / 20": lambda s, i, r: (s * i / [901, 105]) @ [0.1, 0.5] / 20,
    "I['old'] / N['old']": lambda s, i, r: i[1] / 105,
}


@pytest.mark.parametrize("text", TOTALS)
def test_a_condition_is_about_totals(text):
    model = AGES.extend(params={"x": text})
    level = 3 * TOTALS[text](np.array([900, 100]), np.array([1, 5]), np.zeros(2))
    stop, other = (
        float(sc.simulate(model, 99, until=f"{e} > {level}").stop_time) for e in ("x", text)
    )
    assert stop == pytest.approx(other)
    counts = sc.simulate(model, [0, stop]).counts.isel(time=-1).transpose("state", "age")
    assert TOTALS[text](*counts.values) == pytest.approx(level, rel=1e-4)


def test_a_named_expression_takes_a_label():
    model = AGES.extend(params={"prev": "I / N"})
    conditions = "prev['old'] > 0.1", "I['old'] / N['old'] > 0.1"
    a, b = (float(sc.simulate(model, 99, until=until).stop_time) for until in conditions)
    assert a == pytest.approx(b)


def test_a_name_in_a_new_value_reads_the_original():
    a, b = (
        AGES.extend(
            params={"half": "beta / 2", "less": "half * 0.9"},
            interventions={"brake": sc.Intervention(at=5, set={"beta": value})},
        )
        for value in ("less", "beta / 2 * 0.9")
    )
    xr.testing.assert_allclose(sc.simulate(a, 30).counts, sc.simulate(b, 30).counts)


def test_a_condition_that_doubles_at_each_name_is_refused_quickly():
    doubling = {"x0": "I"} | {f"x{k + 1}": f"x{k} + sqrt(x{k})" for k in range(40)}
    with pytest.raises(sc.ModelError, match="too long"):
        sc.simulate(AGES.extend(params=doubling), 5, until="x40 > 5")

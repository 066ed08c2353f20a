"""What a parameter means in a condition, when there are strata."""

import numpy as np
import pytest

import stochcomp as sc
from stochcomp.model.notation.evaluation import Evaluator
from stochcomp.model.notation.parser import parse

START = {"S": 99_900, "I": 100, "R": 0}
SIR = ["S -> I @ beta * S * I / N", "I -> R @ I / days"]
PARAMS = {"beta": 0.3, "days": 10, "Rt": "beta * S / N * days", "prev": "I / N"}
ONE = sc.Model(START, PARAMS, SIR)
TWO = ONE.extend(dims={"a": ["x", "y"]})


def stop(model, until, **params):
    return float(sc.simulate(model.extend(params=params), 200, until=until).stop_time)


@pytest.mark.parametrize(
    ("until", "alone", "params"),
    [
        ("Rt < 1", "Rt < 1", {"days": [10, 10], "beta": [0.3, 0.3]}),
        ("beta * S / N / gamma < 1", "Rt < 1", {"gamma": [0.1, 0.1]}),
        ("I / days > 200", "I > 1000", {"days": [10, 10]}),
        ("I > level * N", "I > 1000", {"level": [0.01, 0.01]}),
        ("I > beds - 100", "I > 1000", {"beds": [600, 1500]}),
        ("sum(I[j] > beds[j] for j in a) > 0", "I > 600", {"beds": [600, 1500]}),
        ("I > sum(beds[j] for j in a)", "I > 1000", {"beds": [1000, 1000]}),
        ("I / sum(N[j] for j in a) > 0.01", "I > 1000", {"N": 1e5}),
        ("I / everyone > 0.01", "I > 1000", {"N": 1e5, "everyone": "sum(N[j] for j in a)"}),
        ("I / pop > 0.01", "I > 1000", {"N": "pop", "pop": 1e5}),
        ("I > beds", "I > 1000", {"beds": 2000}),
        *(
            (until, "I > 1000", {"N": size, "line": "N / 100"})
            for size in (1e5, [1e5, 1e5], "1e5", sc.steps({0: 1e5, 500: 2e5}))
            for until in ("prev > 0.01", "I > line", "prev['x'] > 0.01", "I / 2 > N['x'] / 100")
        ),
    ],
)
def test_two_like_strata_stop_when_one_does(until, alone, params):
    assert stop(TWO, until, **params) == pytest.approx(stop(ONE, alone), rel=1e-4)


@pytest.mark.parametrize("size", [1e5, [1e5, 1e5]])
def test_a_size_is_known_by_its_place_in_a_rate(size):
    transitions = ["S -> I @ 0.3 * S * I / pop", "I -> R @ 0.1 * I"]
    model = sc.Model(START, {"pop": size}, transitions, dims=TWO.dims)
    assert stop(model, "I / pop > 0.01") == pytest.approx(stop(ONE, "I > 1000"), rel=1e-4)


def test_a_size_of_all_the_strata_is_not_summed():
    mixed = ["S -> I @ 0.3 * S * sum(I[j] for j in a) / N", "I -> R @ 0.1 * I"]
    model = sc.Model(START, {"N": 2e5}, mixed, dims=TWO.dims)
    assert stop(model, "I / N > 0.01") == pytest.approx(stop(ONE, "I > 1000"), rel=1e-4)
    for wrong in (model.replace(N=1e5), TWO.extend(params={"N": 2e5})):
        with pytest.raises(sc.ModelError, match="each stratum or of them all"):
            stop(wrong, "I / N > 0.01")


@pytest.mark.parametrize("values", [[10, 10], [10, 12]])
@pytest.mark.parametrize(
    "when",
    [
        "t > x",
        "I / N > x",
        "I / x > 200",
        "I['x'] > x",
        "x > 11",
        "x * (1 - R / N) < 1",
        "x * I['y'] > 5",
    ],
)
def test_what_does_not_add_up_is_refused(when, values):
    with pytest.raises(sc.ModelError, match=r"sum\(x\[j\] for j in a\).*x\['x'\]"):
        TWO.extend(
            params={"x": values}, interventions={"i": sc.Intervention(when=when, set={"I": 0})}
        )


def test_a_number_is_not_summed_because_it_will_be_set_in_one_stratum():
    more = {"more": sc.Intervention(at=99, set={"beds['x']": 5000})}
    with pytest.raises(sc.ModelError, match="the same in each a"):
        stop(TWO.extend(params={"beds": 2000}, interventions=more), "I > beds")


@pytest.mark.parametrize("study", ["sweep", "draws"])
def test_a_number_swept_over_a_list_is_read_as_a_number(study):
    model, values = TWO.extend(params={"cap": [1000, 1000]}), {study: {"cap": [2000, 4000]}}
    runs = sc.ensemble(model, 200, 1 + (study == "draws"), solver="ode", until="I > cap", **values)
    expected = [stop(ONE, f"I > {cap}") for cap in (1000, 2000)]
    assert runs.stop_time.values.ravel() == pytest.approx(expected, rel=1e-4)


def test_an_even_list_never_means_other_than_its_number():
    rng, answered = np.random.default_rng(1), 0
    model = TWO.replace(S=[900, 100], I=[3, 7], R=[5, 2]).extend(params={"x": 0.7})
    forms = ["({} * {})", "({} / {})", "({} + {})", "max({}, {})", "({} > {})", "sqrt({} + {})"]
    counts = {"S": [900.0, 100], "I": [3.0, 7], "R": [5.0, 2]}

    def text(depth):
        leaves = ["S", "I", "N", "x", "x", "2", "I['x']", "prev"]
        return (
            rng.choice(forms).format(text(depth - 1), text(depth - 1))
            if depth
            else rng.choice(leaves)
        )

    def value(scope, condition):
        given = {state: np.array(n)[:, None] for state, n in counts.items()}
        return Evaluator(scope, given)(scope.resolve(parse(condition), "condition")).item()

    number, even = model.structure.scope, model.replace(x=[0.7, 0.7]).structure.scope
    for condition in (text(rng.integers(1, 4)) for _ in range(1500)):
        try:
            found = value(even, condition)
        except sc.ModelError:
            continue
        answered += "x" in condition.replace("'x'", "").replace("max", "")
        assert found == pytest.approx(value(number, condition), nan_ok=True), condition
    assert answered > 50

"""`total`, `cumulative`, `round` and `ceil`."""

import networkx
import numpy as np
import pytest
from sampling_error import assert_mean

import stochcomp as sc
from stochcomp.model.notation.evaluation import Evaluator

SOLVERS = ["ode", "gillespie", "tau", "binomial", "abm"]
GRID = sc.Model(
    {"S": [100, 200], "I": {("young", "a"): 1, ("young", "b"): 2, ("old", "b"): 4}},
    {
        "severe": {"young": 0.5, "old": 2},
        "alive": "S + I",
        "people": 10,
        "contacts": {("young", "old"): 4, ("old", "old"): 6},
    },
    {"first exit": "I -> @ I"},
    dims={"age": ["young", "old"], "strain": ["a", "b"]},
    state_dims={"S": ["age"]},
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("total(I)", 7),
        ("total(I[age])", [3, 4]),
        ("total(I['b'])", 6),
        ("total(severe * I)", 9.5),
        ("total(S + I)", 307),
        ("total(S - I)", 293),
        ("total(alive)", 307),
        ("total(2 * (S + I))", 614),
        ("total(-alive / people)", -30.7),
        ("total(severe * alive)", 450 + 9.5),
        ("total(I * (S + I))", 101 + 2 * 102 + 4 * 204),
        ("total(2 * (S[age] + I[age]))", [206, 408]),
        ("total(total(I))", 7),
        ("total(I[age] / total(I))", [3 / 7, 4 / 7]),
        ("sum(severe[j] * total(I[j]) for j in age)", 9.5),
        ("total(severe)", 2.5),
        ("total(contacts)", 10),
    ],
)
def test_total(text, expected):
    run = sc.simulate(GRID.extend(params={"x": text}), [0, 1], solver="ode", record=["x"])
    assert run.x[0].values == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("total(people)", "may be each stratum's or the whole"),
        ("cumulative(frist)", "unknown transition 'frist'"),
        ("flow(exit)", r"write cumulative\(exit\)"),
        ("round(1.25, 1)", "one argument"),
        ("round(" * 40 + "1" + ")" * 40, "nested too deeply"),
    ],
)
def test_mistakes(text, message):
    with pytest.raises(sc.ModelError, match=message):
        GRID.extend(params={"x": text})


@pytest.mark.parametrize(("function", "known"), [("round", np.round), ("ceil", np.ceil)])
def test_rounding_is_numpys(function, known):
    quarters = np.r_[-6:6:0.25, 2.0**50 + np.r_[0:3:0.5]]
    x = np.r_[quarters, np.nextafter(quarters, np.inf), np.nextafter(quarters, -np.inf)]
    scope = sc.Model({"X": 0}, {"x": 0, "y": f"{function}(x)"}).structure.scope
    found = Evaluator(scope, {"x": x[None]})(scope.here("y"))[0]
    assert x[found != known(x)].tolist() == []


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_rate_reads_the_events_so_far(solver):
    """Arrivals at 1 + n / 2 are a Yule process, whoever leaves: their mean at 2 is 2 (e - 1)."""
    model = sc.Model(
        {"X": 0}, {}, {"come": "-> X @ 1 + cumulative(come) / 2", "go": "X -> @ 3 * X"}
    )
    solver = sc.solvers.binomial(dt=0.005) if solver == "binomial" else solver
    runs = sc.ensemble(
        model,
        [0, 1, 2],
        1 if solver == "ode" else 2000,
        solver=solver,
        seed=1,
        record=["flows", "cumulative(come)"],
    )
    counted = runs["cumulative(come)"].sel(time=2)
    np.testing.assert_allclose(counted, runs.flows.sel(transition="come").sum("time"))
    if solver == "ode":
        assert counted.mean() == pytest.approx(2 * (np.e - 1), rel=1e-5)
    else:
        assert_mean(counted, 2 * (np.e - 1))


@pytest.mark.parametrize(
    ("events", "people"),
    [
        ("cumulative('first exit')", 7),
        ("cumulative('first exit'['young'])", 3),
        ("cumulative('first exit')['old', 'b']", 4),
        ("total(cumulative('first exit'['b']))", 6),
        ("severe * cumulative('first exit')", 9.5),
    ],
)
def test_a_condition_on_events_is_about_their_total(events, people):
    run = sc.simulate(GRID, [0, 9], solver="ode", until=f"{events} >= 1")
    assert float(run.stop_time) == pytest.approx(-np.log(1 - 1 / people), rel=1e-5)


def test_events_so_far_only_adjust_transmission():
    fear = "S -> I @ beta * exp(-cumulative(recovery) / 100) * S * I / N"
    model = sc.models.sir().extend(
        states={"Q": 0}, transitions={"infection": fear, "held": fear.replace("> I", "> Q")}
    )
    assert model.infected == ("I",) and model.structure.cases["held"] == 1
    with pytest.raises(sc.ModelError, match="dwell time depends on 'cumulative"):
        model.extend(transitions={"recovery": "I -> R after Fixed(1 + cumulative(held))"})


def test_on_a_network_a_total_is_refused_and_events_are_everyones():
    ring = sc.Model(
        {"S": 100, "I": 0},
        {"x": 0},
        {"in": "S -> I @ S * (x < 7)"},
        network=networkx.cycle_graph(100),
    )
    with pytest.raises(sc.ModelError, match="reads a total of 'I'"):
        ring.replace(x="total(I)")
    run = sc.simulate(ring.replace(x="cumulative(in)"), [0, 9], seed=1)
    assert run.counts.sel(state="I", time=9) == 7


def test_they_are_typeset():
    model = GRID.extend(
        states={"S": "round(people)"},
        params={"x": "ceil(total(cumulative('first exit'['a'])))", "z": sc.random_walk(0.1, 1)},
    )
    html = model._repr_html_()
    assert all(
        part in html for part in ("⌈", "<mi>round</mi>", "cumulative(first", "∼", "20 in all")
    )

"""The notes that come before a call runs."""

import contextlib
import warnings

import numpy as np
import pytest

import stochcomp as sc
from stochcomp.run import doubts, floors
from stochcomp.run.call import Call
from stochcomp.run.execution import compute

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
FAST_SIS = sc.models.sis(S=500, I=500, beta=2e4, gamma=1e4)
GROWTH = sc.Model({"X": 10}, {"r": 0.2}, ["X -> 2 X @ r * X"])
LOGISTIC = GROWTH.extend(transitions=["X -> @ r * X * X / 1000"])
ARRIVALS = sc.Model({"X": 0}, {"a": 10}, ["-> X @ a", "X -> @ X"])


def exact_call(model, until=None):
    return Call(model, np.array([0.0, 100.0]), range(100), sc.solvers.gillespie(), 1, until)


@pytest.mark.parametrize(
    "model, events",
    [
        (FAST_SIS, 2 * 500 * 1e4 * 100),
        (GROWTH, 10 * np.exp(20)),
        (ARRIVALS.replace(a=1e6), 1e6 * 199),
        (sc.models.sir(S=1e8, beta=3, gamma=1), 2 * 0.94048e8),
    ],
    ids=["quick turnover", "growth", "arrivals", "many people"],
)
def test_a_long_exact_call_is_known_beforehand(model, events):
    assert doubts.looks_long(call := exact_call(model))
    assert f"about {100 * events:.1e} events" in doubts.cost_notes(call)[0]


@pytest.mark.parametrize(
    "model, until",
    [
        (sc.models.sir(S=1e5, beta=300, gamma=100), None),
        (sc.models.sirs(), None),
        (GROWTH, "X > 1000"),
        (LOGISTIC, None),
        (ARRIVALS, None),
    ],
)
def test_a_short_call_does_not_pay_for_the_ode(model, until):
    assert not doubts.looks_long(exact_call(model, until))


def test_the_curves_notes_offer_a_solver_that_takes_the_model():
    fixed = sc.models.sir(S=50).extend(transitions={"recovery": "I -> R after Fixed(10)"})
    notes = sc.simulate(fixed, 10, solver="ode").attrs["notes"]
    assert notes.count("solver='abm'") == 2 and "gillespie" not in notes


def test_check_lists_the_doubts_of_a_call():
    model = sc.models.sir().extend(transitions={"infection": "S -> I @ beta * S * I"})
    table = sc.check(model, 5, ["gillespie", "ode"])
    assert all("lacks a `/ N`" in notes for notes in table.notes.values)


@pytest.mark.parametrize(
    "end, most_runs, first", [(3, 1, None), (9, 4, "'X5' below 0 from t = 4.")]
)
def test_floors_are_probed_together(end, most_runs, first):
    amounts = {f"X{k}": n for k, n in enumerate([9, 8, 7, 6, 5, 4, 6, 7])}
    drains = [f"{x} -> @ {x} > 0" for x in amounts]
    model = sc.Model(amounts, {}, drains, floors={x: f"{x} <= 0" for x in amounts})
    call, probes = Call(model, np.array([0.0, end]), range(1), sc.solvers.ode(1e-9), 1), []
    with pytest.raises(sc.ModelError, match=first) if first else contextlib.nullcontext():
        floors.check_floors(call, lambda c: probes.append(c) or compute(c, 1, False)[0])
    assert len(probes) == most_runs


def test_a_continued_call_is_judged_by_its_snapshot():
    record = ["snapshot"]
    grown = sc.ensemble(GROWTH, 100, 4, solver="tau", seed=1, record=record)
    people = sc.ensemble(GROWTH, [100, 101], 4, solver="tau", seed=1, start=grown).counts[:, 0]
    events = float(people.sum()) * np.expm1(0.2)
    with warnings.catch_warnings(action="error"), pytest.raises(sc.ValidityWarning) as raised:
        sc.ensemble(GROWTH, [100, 101], 4, solver="gillespie", seed=1, start=grown)
    assert f"about {events:.1e} events" in str(raised.value)


def test_check_goes_on_from_a_snapshot():
    model = sc.models.sir(S=10**5, I=100)
    first = sc.simulate(model, 40, solver="gillespie", seed=1, record=["snapshot"])
    rest = sc.simulate(model, [40, 200], solver="gillespie", seed=1, start=first)
    table = sc.check(model, [40, 200], ["gillespie", "abm"], start=first)
    assert table.verdict.values.tolist() == ["sound", "refused"]
    assert table.work[0] == pytest.approx(rest.flows.sum().item(), rel=0.02)

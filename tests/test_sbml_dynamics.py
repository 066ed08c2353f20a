"""SBML's rate rules, queued events and submodels, against libroadrunner and closed forms."""

import cmath
import functools
import math

import libsbml
import numpy as np
import pytest
from sampling_error import assert_law, assert_mean
from sbml_documents import assert_agrees_with_roadrunner, document, made, values_of, written
from scipy import stats

import stochcomp as sc
from benchmarks.time_sbml_suite import suite_cases, verdict

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
DILUTE, LATEST = {"initialConcentration": 3}, (3, 2)


@pytest.fixture
def saved(tmp_path):
    return lambda doc: written(doc, tmp_path / "model.xml")


def converted():
    reactions = ["A -> 2 B @ 0.3 * A", "B <-> @ 0.1 * B - 0.2"]
    doc = document({"A": 9, "B": 0}, reactions, {"whole": 2, "own": -0.7})
    (
        doc.getModel().setConversionFactor("whole"),
        doc.getModel().getSpecies(1).setConversionFactor("own"),
    )
    return doc


def with_varying_stoichiometry():
    events = [("A < 4", {"n": "n - 3"}, {"delay": "0.77"})]
    doc = document({"A": 9, "B": 0}, ["A -> B @ 0.3 * A"], events=events, rates={"n": "0.2"})
    made(doc.getModel().getReaction(0).getProduct(0), id="n", constant=False)
    return doc


WAVE = {"x": "y", "y": "-x"}
FEATURES = {
    "an oscillator": document({}, [], {"x": 1, "y": 0}, rates=WAVE),
    "a signed value in a law": document(
        {"A": 20, "B": 20}, ["A -> B @ 0.1 * x * A"], {"x": 1, "y": 0}, rates=WAVE
    ),
    "nothing changes": document({}, [], {"k": 2, "p": None}, rules={"p": "k * sin(time)"}),
    "a growing compartment": document(
        {"A": DILUTE, "B": DILUTE, "C": DILUTE | {"boundaryCondition": True}},
        ["A -> @ 0.1 * A * C * V"],
        rates={"V": "0.2 * V", "B": "-0.3 * B"},
    ),
    "conversion factors": converted(),
    "a fraction": document({"A": 9, "B": 0}, ["0.5 A -> 1.5 B @ 0.3 * A"]),
    "a varying stoichiometry": with_varying_stoichiometry(),
    "rateOf": document(
        {"A": DILUTE, "B": 0},
        ["A -> @ 0.2 * A", "-> B @ -rateOf(A)"],
        {"p": 0},
        size=2,
        rates={"p": "rateOf(B) + rateOf(A)"},
        level=LATEST,
    ),
    "inverse functions": document(
        {"A": 5},
        ["A -> @ A * arccos(0.9 * cos(time)) / 9", "-> A @ arctan(A) + arcsinh(time)"],
        {"p": None},
        rules={"p": "factorial(floor(time)) + arccot(time + 1) + arctanh(time / 11)"},
    ),
    "delays that overlap, with signed values": document(
        {},
        [],
        {"x": 1, "y": 0, "p": 0, "q": 0},
        rates=WAVE,
        events=[
            ("sin(7 * time) > 0.5", {"p": "x"}, {"delay": "2.3"}),
            ("sin(7 * time) > 0.5", {"q": "x"}, {"delay": "2.3", "early": False}),
        ],
    ),
    "delays that overtake each other": document(
        {},
        [],
        {"p": 0},
        events=[("sin(7 * time) > 0.5", {"p": "time"}, {"delay": "2 + 1.9 * cos(3 * time)"})],
    ),
    "an event that is dropped": document(
        {},
        [],
        {"p": 0},
        events=[("sin(time * time) > 0", {"p": "p + 1"}, {"delay": "0.4", "persistent": False})],
    ),
    "priorities that change": document(
        {},
        [],
        {"p": 1, "q": 5},
        events=[
            ("time >= 2", {"p": "10 * p + 1", "q": "0"}, {"priority": "9", "early": False}),
            ("time >= 2", {"p": "10 * p + 2"}, {"priority": "q", "early": False}),
            ("time >= 2", {"p": "10 * p + 3"}, {"priority": "3", "early": False}),
            ("p > 5", {"p": "10 * p + 4"}, {"priority": "4", "early": False}),
        ],
    ),
    "a trigger that is jumped over": document(
        {},
        [],
        {"x": 0, "inside": 0, "outside": 0},
        rates={"x": "1"},
        events=[
            ("time >= 1.1", {"x": "x + 4"}),
            ("time >= 3.1", {"x": "x - 6"}),
            ("x > 3 && x < 4", {"inside": "inside + 1"}),
            ("x < 3 || x > 4", {"outside": "outside + 1"}),
        ],
    ),
    "a range that holds at the start": document(
        {},
        [],
        {"x": 1, "y": 0, "p": 0},
        rates=WAVE,
        events=[("x >= 0.5 && y <= 2", {"p": "p + 1"}, {"initialValue": True})],
    ),
    "a kept concentration in a compartment that has grown": document(
        {"A": DILUTE}, rates={"V": "0.5"}, events=[("time > 1", {"A": "2 * A"}, {"delay": "3"})]
    ),
}


@pytest.mark.parametrize("doc", FEATURES.values(), ids=FEATURES)
def test_the_ode_agrees_with_roadrunner(doc, saved):
    assert_agrees_with_roadrunner(saved(doc), 10)


def random_events(seed):
    """Each has its own priority, so the specification leaves nothing open."""
    rng, names, events = np.random.default_rng(seed), ["x", "y", "p", "q"], []
    for priority in rng.permutation(4):
        a, b, c = rng.choice(names, 3)
        level = rng.uniform(-1, 1)
        triggers = [f"{a} > {level}", f"{a} < {level} && {b} > -0.43", "sin(2 * time) > 0.3"]
        more = {key: bool(rng.integers(2)) for key in ("persistent", "initialValue", "early")}
        delay = rng.choice(["", str(rng.uniform(0.2, 2)), f"{rng.uniform(0.3, 1)} + abs({c})"])
        more |= {"priority": str(priority)} | ({"delay": str(delay)} if delay else {})
        target = str(rng.choice(names if delay else names[2:]))
        events.append((str(rng.choice(triggers)), {target: f"sin({b} + {c} + {level})"}, more))
    return events


START = {"x": 1.0, "y": 0.0, "p": 0.1, "q": -0.2}


def by_the_specification(events, times):
    """The values at each time. libroadrunner loses some events that are not persistent."""
    code = functools.cache(lambda text: compile(text.replace("&&", "and"), "", "eval"))

    def value(text, state):
        return eval(code(text), {"sin": math.sin}, state)

    def at(time):
        z = complex(state["x"], state["y"]) * cmath.exp(1j * (state["time"] - time))
        return state | {"x": z.real, "y": z.imag, "time": time}

    def triggers(state):
        return [value(trigger, state) for trigger, *_ in events]

    def new_values(k):
        return {name: value(text, state) for name, text in events[k][1].items()}

    state, waiting, rows = START | {"time": 0.0}, [], []
    held = [more["initialValue"] for *_, more in events]
    while True:
        now, holds = state["time"], triggers(state)
        for k, (*_, more) in enumerate(events):
            if holds[k] and not held[k]:
                waiting.append((now + value(more.get("delay", "0"), state), k, new_values(k)))
        held, waiting = holds, [w for w in waiting if holds[w[1]] or events[w[1]][2]["persistent"]]
        if due := [w for w in waiting if w[0] <= now]:
            waiting.remove(first := max(due, key=lambda w: int(events[w[1]][2]["priority"])))
            state |= first[2] if events[first[1]][2]["early"] else new_values(first[1])
            continue
        if now == times[len(rows)]:
            rows.append([state[name] for name in START])
            if len(rows) == len(times):
                return np.array(rows)
        low, high = now, min(now + 0.005, times[len(rows)], *(w[0] for w in waiting))
        for _ in range(45 * (triggers(at(high)) != held)):
            middle = (low + high) / 2
            low, high = (middle, high) if triggers(at(middle)) == held else (low, middle)
        state = at(high)


@pytest.mark.parametrize("seed", range(6))
def test_random_events_follow_the_specification(seed, saved):
    events, times = random_events(seed), np.linspace(0, 10, 38)
    model = sc.read_sbml(saved(document({}, [], START, rates=WAVE, events=events)))
    expected = by_the_specification(events, times)
    assert values_of(model, START, times) == pytest.approx(expected, abs=1e-5)


def test_a_concentration_keeps_its_rate_rule_while_a_formula_gives_the_size(saved):
    species, rates = {"A": DILUTE, "B": {"initialAmount": 4}}, {"A": "-0.3 * A", "B": "-1"}
    model = sc.read_sbml(saved(document(species, rules={"V": "2 + sin(time)"}, rates=rates)))
    amounts = np.array([3 * np.exp(-0.3 * 5), 4 / 2 - 5]) * (2 + np.sin(5))
    assert values_of(model, "AB", [0, 5])[1] == pytest.approx(amounts)


def test_an_epidemic_in_rate_rules_keeps_its_states(saved):
    rates = {"S": "-b * S * I", "I": "I * (b * S - 0.1)", "R": "0.1 * I"}
    path = saved(document({"S": 990, "I": 10, "R": 0}, [], {"b": 3e-4}, rates=rates))
    assert list(sc.read_sbml(path).states) == ["S", "I", "R"]
    assert_agrees_with_roadrunner(path, 200)


def test_algebraic_rules_are_solved_in_turn(saved):
    rules = ["2 * (q - 1) - p", "S + p - 9"]
    doc = document({"S": 9}, ["S -> @ S"], {"p": None, "q": None}, algebraic=rules, free="pq")
    lost = 9 * -np.expm1(-1)
    assert values_of(sc.read_sbml(saved(doc)), "pq", [0, 1])[1] == pytest.approx(
        [lost, lost / 2 + 1]
    )


def test_a_value_is_set_exactly(saved):
    events = [("time >= 1", {"p": "time / 10"}), ("p == 0.1", {"q": "1"})]
    model = sc.read_sbml(saved(document({}, [], {"p": 1e6 / 7, "q": 0}, events=events)))
    assert values_of(model, "pq", [0, 2])[1].tolist() == [0.1, 1]


def test_a_due_time_meets_its_report(saved):
    doc = document({}, [], {"p": 0}, events=[("time >= 0.1", {"p": "time"}, {"delay": "0.2"})])
    assert values_of(sc.read_sbml(saved(doc)), "p", [0, 0.3])[1] == 0.1


def last(model, end, solver, n_runs=2000):
    return sc.ensemble(model, [0, end], n_runs, solver=solver, seed=1).counts.isel(time=-1)


@pytest.mark.parametrize("solver", ["gillespie", "tau", "binomial", "abm"])
@pytest.mark.parametrize("persistent", [True, False])
def test_arrivals_stop_three_days_after_the_twentieth(persistent, solver, saved):
    events = [("X >= 20", {"k": "0"}, {"delay": "3", "persistent": persistent})]
    model = sc.read_sbml(saved(document({"X": 0}, ["-> X @ k"], {"k": 10}, events=events)))
    counts = last(model, 12, solver).sel(state="X")
    if solver in ("gillespie", "abm"):
        assert_law(counts - 20, stats.poisson.pmf(range(80), 30))
    else:  # default steps promise the mean to 2%
        assert abs(counts.mean() - 50) < 1 + 4 * (30 / counts.size) ** 0.5


@pytest.mark.parametrize("solver", ["gillespie", "abm"])
def test_a_signed_value_drives_chance(solver, saved):
    doc = document({"X": 0}, ["-> X @ 3 * x^2"], {"x": 1, "y": 0}, rates=WAVE)
    assert_mean(last(sc.read_sbml(saved(doc)), 2 * np.pi, solver).sel(state="X"), 3 * np.pi)


@pytest.mark.parametrize(
    ("reaction", "trigger", "by_chance"),
    [
        ("A -> B @ A", "A > 5 && B > 5", 0),
        ("A -> B @ A", "A == B", 0),
        ("-> 2 B @ 1", "B == 4", 0),
        ("-> 2 B @ 1", "B == 5", 1),
        ("-> B @ 2", "B == 4", 1),
    ],
)
def test_a_curve_crosses_what_whole_numbers_may_skip(reaction, trigger, by_chance, saved):
    events = [(trigger, {"p": "p + 1"})]
    model = sc.read_sbml(saved(document({"A": 10, "B": 1}, [reaction], {"p": 0}, events=events)))
    assert (last(model, 30, "gillespie", 20).sel(state="p") == by_chance).all()
    assert values_of(model, "p", [0, 30])[1] == 1


def test_a_queue_goes_on_from_a_snapshot(saved):
    model = sc.read_sbml(saved(FEATURES["delays that overtake each other"]))
    first = sc.ensemble(model, [0, 4], 1, solver="ode", record=["snapshot"])
    later = sc.ensemble(model, [4, 5], 1, solver="ode", start=first).counts.sel(state="p")
    assert later[0, 1].item() == pytest.approx(values_of(model, "p", [0, 5])[1, 0])


@pytest.mark.parametrize("name", ["conversion factors", "a fraction", "a varying stoichiometry"])
def test_chance_refuses_what_has_no_whole_events(name, saved):
    with pytest.raises(sc.ModelError, match="'r0'.*conversion factor.*stoichiometry"):
        last(sc.read_sbml(saved(FEATURES[name])), 1, "gillespie")


def test_a_tie_is_refused_only_if_its_order_matters(saved):
    def tied(name):
        events = [("time >= 1", v, {"priority": "1"}) for v in ({"p": "1"}, {name: "2"})]
        return values_of(
            sc.read_sbml(saved(document({}, [], {"p": 0, "q": 0}, events=events))), "pq", [0, 2]
        )

    assert tied("q")[1].tolist() == [1, 2]
    with pytest.raises(sc.ModelError, match="random order.* at time 1 .*different priorities"):
        tied("p")


def test_a_full_queue_is_refused(saved):
    path = saved(FEATURES["delays that overtake each other"])
    with pytest.raises(sc.ModelError, match="'e0' is waiting more than 1 times.*max_pending"):
        sc.simulate(sc.read_sbml(path, max_pending=1), 10, solver="ode")


def test_a_broken_constraint_stops_the_run(saved):
    doc = document({"X": 0}, ["-> X @ 1"])
    made(doc.getModel().createConstraint(), math="X < 3")
    model = sc.Model.from_json(sc.read_sbml(saved(doc)).to_json())
    sc.simulate(model, 2, solver="ode")
    with pytest.raises(sc.ModelError, match="constraint 1 of the file is broken at time 3 "):
        sc.simulate(model, 4, solver="ode")


def holding(source, reference="model"):
    doc = libsbml.SBMLDocument(libsbml.SBMLNamespaces(3, 1, "comp", 1))
    doc.setPackageRequired("comp", True)
    external = doc.getPlugin("comp").createExternalModelDefinition()
    made(external, id="part", source=source, **({"modelRef": reference} if reference else {}))
    submodel = made(doc.createModel(), id="model").getPlugin("comp").createSubmodel()
    made(submodel, id="sub", modelRef="part")
    return doc


@pytest.mark.parametrize("reference", ["model", ""])
def test_submodels_come_from_files_beside_it(reference, saved, tmp_path):
    written(document({"X": 8}, ["X -> @ X"]), tmp_path / "decay.xml")
    written(holding("decay.xml", reference), tmp_path / "middle.xml")
    model = sc.read_sbml(saved(holding("middle.xml")))
    assert values_of(model, ["sub__sub__X"], [0, 1])[1] == pytest.approx(8 / np.e)


def test_no_other_file_is_reached(tmp_path):
    outside = written(document({"X": 8}, ["X -> @ X"]), tmp_path / "decay.xml")
    (folder := tmp_path / "models").mkdir()
    written(holding("../decay.xml"), folder / "middle.xml")
    sources = ["../decay.xml", str(outside), outside.as_uri(), "urn:decay", "middle.xml"]
    for source in sources:
        with pytest.raises(sc.ModelError, match="own folder"):
            sc.read_sbml(written(holding(source), folder / "model.xml"))
    for source, reason in [("model.xml", "holds itself"), ("absent.xml", "source 'absent.xml'")]:
        with pytest.raises(sc.ModelError, match=reason):
            sc.read_sbml(written(holding(source), folder / "model.xml"))
    try:
        (folder / "link.xml").symlink_to(outside)
    except OSError:
        return  # Windows gives links only to some users
    with pytest.raises(sc.ModelError, match="own folder"):
        sc.read_sbml(written(holding("link.xml"), folder / "model.xml"))


def test_a_sample_of_the_deterministic_suite(sbml_cases):
    with suite_cases() as cases:
        verdicts = {n: verdict(case) for n, case in cases.items() if n % 39 == 0}
    if not verdicts:
        pytest.skip("the folder has no sbml-semantic.zip")
    assert not {n: why for n, (kind, why) in verdicts.items() if kind == "wrong"}
    assert 3 * sum(kind == "passed" for kind, _ in verdicts.values()) >= 2 * len(verdicts)


@pytest.mark.parametrize("infected", [None, ["I"]])
def test_questions_about_cases_name_the_rate_rules_as_the_obstacle(infected, tmp_path):
    rates = {"S": "-0.003 * S * I", "I": "0.003 * S * I - 0.1 * I"}
    path = written(document({"S": 99, "I": 1}, rates=rates), tmp_path / "rules.xml")
    model = sc.read_sbml(path, infected=infected)
    curve = sc.simulate(model, 5, solver="ode")
    for ask, subject in [(sc.outbreaks, curve), (sc.theory.rt, curve), (sc.theory.r0, model)]:
        with pytest.raises(sc.ModelError, match="rate rule.*as reactions") as refusal:
            ask(subject)
        assert "infected=" not in str(refusal.value)
    assert "infected=" not in repr(model)

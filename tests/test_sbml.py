"""SBML files, against libroadrunner, closed forms and the stochastic test suite."""

import sys

import libsbml
import numpy as np
import pytest
import roadrunner
from sampling_error import ALARM, assert_law, assert_mean
from scipy import stats

import stochcomp as sc
from benchmarks.time_dsmts import CASES, score

math = libsbml.parseL3Formula


def made(element, **attributes):
    for name, value in attributes.items():
        setter = getattr(element, f"set{name[0].upper()}{name[1:]}")
        assert setter(math(value) if name == "math" else value) == 0, name
    return element


def document(species, reactions=(), params=None, size=1.0, events=(), level=(3, 1), **assignments):
    """Species are amounts, or dicts of attributes. Reactions are 'A + 2 B <-> C @ law'."""
    doc = libsbml.SBMLDocument(*level)
    sbml = made(doc.createModel(), id="model")
    made(sbml.createCompartment(), id="V", constant=True, **({"size": size} if size else {}))
    for name, given in species.items():
        is_plain = not isinstance(given, dict)
        usual = {"hasOnlySubstanceUnits": is_plain, "boundaryCondition": False, "constant": False}
        given = {"initialAmount": given} if is_plain else given
        made(sbml.createSpecies(), id=name, compartment="V", **usual | given)
    changed = {*assignments.get("rules", ()), *(name for event in events for name in event[1])}
    for name, value in (params or {}).items():
        known = {} if value is None else {"value": value}
        made(sbml.createParameter(), id=name, constant=name not in changed, **known)
    for k, text in enumerate(reactions):
        sides, law = text.split("@")
        reaction = made(sbml.createReaction(), id=f"r{k}", reversible="<" in sides, fast=False)
        creators = reaction.createReactant, reaction.createProduct
        for side, create in zip(sides.replace("<", "").split("->"), creators, strict=True):
            for *count, name in (term.split() for term in side.split("+") if term.strip()):
                made(create(), species=name, stoichiometry=float(*count or [1])).setConstant(True)
        made(reaction.createKineticLaw(), math=law)
    for k, (trigger, values, *more) in enumerate(events):
        event = made(sbml.createEvent(), id=f"e{k}", useValuesFromTriggerTime=True)
        made(event.createTrigger(), math=trigger)
        if level[0] == 3:
            made(event.getTrigger(), **{"persistent": True, "initialValue": False, **dict(*more)})
        for name, value in values.items():
            made(event.createEventAssignment(), variable=name, math=value)
    for name, value in assignments.get("rules", {}).items():
        made(sbml.createAssignmentRule(), variable=name, math=value)
    for name, value in assignments.get("initial", {}).items():
        made(sbml.createInitialAssignment(), symbol=name, math=value)
    for name, value in assignments.get("functions", {}).items():
        made(sbml.createFunctionDefinition(), id=name, math=value)
    return doc


@pytest.fixture
def saved(tmp_path):
    def save(doc):
        text = doc if isinstance(doc, str) else libsbml.writeSBMLToString(doc)
        (tmp_path / "model.xml").write_text(text, "utf-8")
        return tmp_path / "model.xml"

    return save


def assert_agrees_with_roadrunner(path, end):
    model, peer = sc.read_sbml(path), roadrunner.RoadRunner(str(path))
    assert sc.Model.from_json(model.to_json()) == model
    peer.integrator.relative_tolerance, peer.integrator.absolute_tolerance = 1e-11, 1e-13
    peer.integrator.maximum_time_step = end / 1000
    names = [*peer.model.getFloatingSpeciesIds(), *peer.model.getBoundarySpeciesIds()]
    theirs = np.array(peer.simulate(0, end, 38, names))
    names = [{"t": "t__", "not": "not_"}.get(name, name) for name in names]
    record = ["counts", *(name for name in names if name not in model.states)]
    result = sc.simulate(model, np.linspace(0, end, 38), solver="ode", record=record)
    ours = np.transpose([result[n] if n in record else result.counts.sel(state=n) for n in names])
    assert (abs(ours - theirs) <= 2e-6 * abs(theirs).max(0) + 1e-9).all(), abs(ours - theirs).max(0)


def with_local_parameters():
    doc = document(
        {"X": 100}, ["X -> 2 X @ k * X", "X -> @ k * X", "-> X @ k"], {"k": 2, "r0_k": 7}
    )
    for reaction, value in zip(doc.getModel().reactions, (0.1, 0.3), strict=False):
        made(reaction.getKineticLaw().createLocalParameter(), id="k", value=value)
    return doc


DILUTE = {"initialConcentration": 30}
BOUNDARY = {"initialAmount": 6, "boundaryCondition": True}
FEATURES = {
    "local parameters": with_local_parameters(),
    "no size": document({"X": 100}, ["X -> @ X / 2 / 5"], size=None),
    "concentrations": document(
        {"A": DILUTE, "B": {"initialAmount": 8}, "C": DILUTE | {"hasOnlySubstanceUnits": True}},
        ["A + B -> C @ V * 0.01 * A * B", "C -> 2 B @ 0.1 * C"],
        size=2.5,
    ),
    "boundary and constant species": document(
        {"X": 0, "Source": BOUNDARY, "Sink": BOUNDARY | {"constant": True}},
        ["Source -> 5 X @ Source", "X -> Sink @ 0.1 * X * Sink", "Source -> Sink @ 1"],
        size=2,
    ),
    "assignment rules": document(
        {"X": DILUTE, "y": {}, "z": 0},
        ["X -> @ k * y", "-> X @ r0 / 2"],
        {"k": None},
        size=2,
        rules={"k": "0.1 + 0.01 * time", "y": "2 * X", "z": "y + X"},
    ),
    "initial assignments": document(
        {
            "A": {},
            "B": 1,
            "C": {"initialAmount": 12},
            "D": DILUTE | {"hasOnlySubstanceUnits": True},
        },
        ["A -> B @ k * A * first"],
        {"k": None, "n": 40, "first": 0, "twice": None},
        size=2,
        initial={
            "A": "n - C",
            "B": "A + twice + D",
            "k": "1 / n",
            "first": "C + time",
            "V": "n / 10",
        },
        rules={"twice": "2 * C"},
    ),
    "functions": document(
        {"x": 50, "y": 5},
        ["x -> y @ f(y, x)", "y -> @ g(y, 2)"],
        functions={"g": "lambda(x, y, x / y)", "f": "lambda(x, y, g(y, x + 1))"},
    ),
    "piecewise": document(
        {"X": 9},
        [
            "-> X @ piecewise(5, time < 2, 0, time < 4 || X > 30, 1)",
            "X -> @ piecewise(0.1, time <= 5, 0.3, time > 5) * X",
        ],
    ),
    "awkward names": document(
        {"t": 40, "N": 3, "not": 1, "t_": 2},
        [
            "t -> N @ if * t * N * time / lambda_",
            "N -> not + t_ @ piecewise(not, in > 0, 1) * N / 50",
        ],
        {"if": 0.01, "lambda_": 3, "in": 1},
    ),
    "a rule for N": document(
        {"S": 90, "I": 10}, ["S -> I @ 0.01 * N"], {"N": None}, rules={"N": "S + 2 * I"}
    ),
    "reversible": document(
        {"A": 5, "B": 40, "C": 0},
        ["A <-> B @ (2 * A - B) / (1 + A)", "B <-> C @ 0.1 * B + -0.4 * C + tanh(3 - C)"],
    ),
    "level 2": document(
        {"A": DILUTE, "B": 0},
        ["A <-> B @ 0.2 * A"],
        events=[("A > 5", {"B": "B + 7"}), ("time >= 3", {"A": "2"})],
        size=3,
        level=(2, 4),
    ),
    "timed events": document(
        {"X": DILUTE, "Source": BOUNDARY},
        ["X -> @ k * X", "-> X @ Source"],
        {"k": 0.5, "late": 6.1},
        size=2,
        events=[("time > 2.5", {"X": "X / 2", "k": "0.1"}), ("late <= time", {"Source": "1"})],
    ),
    "a repeating event": document(
        {"P": 100, "D": 0},
        ["2 P -> D @ 0.002 * P * (P - 1) / 2"],
        events=[("D > 20", {"P": "100", "D": "0"})],
    ),
    "values are computed once and together": document(
        {"A": 50, "B": 1},
        ["A -> B @ k * A"],
        {"k": 0.1},
        events=[("A < 30", {"A": "B + 20", "B": "A", "k": "k + B / 500"})],
    ),
    "true at the start": document(
        {"A": 0, "B": 0, "C": 0},
        ["-> C @ 1"],
        events=[
            ("cos(C) > 0", {"A": "A + 1"}, {"initialValue": True}),
            ("cos(C) > 0", {"B": "B + 1"}),
        ],
    ),
    "events that trigger together": document(
        {"A": 1, "B": 8, "C": 0},
        ["-> C @ 1"],
        events=[("C > 3", {"A": "B + 1", "C": "0"}), ("C > 3", {"B": "2 * A"})],
    ),
}


@pytest.mark.parametrize("doc", FEATURES.values(), ids=FEATURES)
def test_the_ode_agrees_with_roadrunner(doc, saved):
    assert_agrees_with_roadrunner(saved(doc), 10)


@pytest.mark.parametrize("entry", [957, 964, 978])
def test_published_models_agree_with_roadrunner(entry, sbml_cases):
    (path,) = sbml_cases.glob(f"biomodels/BIOMD*{entry}_*.xml")
    assert_agrees_with_roadrunner(path, 100)


def final(path, end, n_runs=5000):
    result = sc.ensemble(sc.read_sbml(path), [0, end], n_runs, solver="gillespie", seed=1)
    return result.counts.isel(time=-1)


def test_a_reversible_reaction_fluctuates_both_ways(saved):
    species = {"A": {"initialConcentration": 10}, "B": {"initialAmount": 0}}
    counts = final(saved(document(species, ["A <-> B @ V * (3 * A - B)"], size=2)), 5)
    assert_law(counts.sel(state="B"), stats.binom.pmf(range(21), 20, 0.75))


@pytest.mark.parametrize(
    ("law", "more"),
    [
        ("3 * A + -1 * B", {}),
        ("-(B - 3 * A)", {}),
        ("3 * A + k * B", {"params": {"k": -1}}),
        ("A + 2 * A - B / 2 - B / 2", {}),
        ("(B - 3 * A) * 2 / -2", {}),
        ("v", {"params": {"v": None}, "rules": {"v": "3 * A - B"}}),
        ("f + b", {"params": {"f": None, "b": None}, "rules": {"f": "3 * A", "b": "-B"}}),
        ("60 * A / (A + B) - 20 * B / (A + B)", {}),
        ("net(A, B)", {"functions": {"net": "lambda(x, y, 3 * x - y)"}}),
    ],
)
def test_a_reverse_reaction_is_found_however_it_is_written(law, more, saved):
    counts = final(saved(document({"A": 20, "B": 0}, [f"A <-> B @ {law}"], **more)), 5)
    assert_law(counts.sel(state="B"), stats.binom.pmf(range(21), 20, 0.75))


UNSURE = [
    "S <-> I @ 0.3 * S * I / 1000 * (1 - I / 1000)",
    "S <-> I @ 0.3 * S * I / 1000 - 0.3 * S * I * I / 1e6",
    "S + I <-> 2 I @ S * (1 - exp(-0.3 * I / 1000))",
    " <-> I @ 0.3 * I * (1000 - I) / 1000",
    " <-> I @ 0.01 * (1000 - I)",
    "I <-> 2 I @ 0.3 * I * (1 - I / 1000)",
    "S <-> I @ 10 * tanh((S - I) / 1000)",
    "S <-> I @ piecewise(0.03 * S - 0.01 * I, time < 50, 0)",
    "S -> I @ 0.03 * S - 0.01 * I",
]


@pytest.mark.parametrize("reaction", UNSURE)
def test_a_law_that_may_be_net_runs_under_the_ode_alone(reaction, saved):
    path = saved(document({"S": 990, "I": 10}, [reaction]))
    assert_agrees_with_roadrunner(path, 20)
    model = sc.Model.from_json(sc.read_sbml(path, infected=["I"]).replace(I=10).to_json())
    for ask in [
        *(
            lambda s=s: sc.simulate(model, 5, solver=s)
            for s in ("gillespie", "tau", "binomial", "abm")
        ),
        lambda: sc.event_log(model, 5),
        lambda: sc.theory.r0(model),
        lambda: sc.theory.p_extinct(model),
        lambda: sc.master.final_size(model),
    ]:
        with pytest.raises(sc.ModelError, match="reversible=False"):
            ask()


def test_the_reader_decides_what_is_unsure(saved):
    reactions = [" <-> I @ 0.3 * I * (100 - I) / 100", "A <-> B @ 3 * A - B"]
    path = saved(document({"I": 5, "A": 20, "B": 0}, reactions))
    model = sc.read_sbml(path, reversible=False)
    assert list(model.transitions) == ["r0", "r1", "r1_reverse"]
    assert (sc.ensemble(model, [0, 200], 50, solver="gillespie").counts[:, -1, 0] == 100).all()
    model = sc.read_sbml(path, reversible={"r0": True})
    counts = sc.ensemble(model, [0, 60], 2000, solver="gillespie", seed=1).counts[:, -1, 0]
    n = np.arange(1, 250)  # births at 0.3 n and deaths at 0.003 n^2, in detailed balance
    chances = stats.poisson.pmf(n, 100) / n
    assert_law(counts.where(counts > 0, drop=True), np.r_[0, chances / chances.sum()])
    with pytest.raises(sc.ModelError, match="unknown reaction"):
        sc.read_sbml(path, reversible={"r9": True})


def test_a_falling_factorial_is_no_reverse_reaction(saved):
    counts = final(saved(document({"P": 9, "Q": 0}, ["2 P <-> Q @ P * (P - 1) / 2"])), 50, 20)
    assert (counts.sel(state="Q") == 4).all()


def test_the_infected_can_be_named(saved):
    path = saved(document({"I": 5, "R": 0}, ["I -> R @ I"]))
    assert sc.read_sbml(path).infected is None
    assert sc.read_sbml(path, infected=["I"]).infected == ("I",)


@pytest.mark.parametrize("law", ["2", "2 + 1e-9 * X"])
def test_the_ode_says_when_a_guard_took_effect(law, saved):
    refill = "-> X @ piecewise(5, time > 6, 0)"
    model = sc.read_sbml(saved(document({"X": 10, "Y": 0}, [f"X -> Y @ {law}", refill])))
    assert "below 0" not in sc.simulate(model, [0, 4]).attrs["notes"]
    assert "below 0" not in sc.simulate(model, [0, 9], until="Y > 3").attrs["notes"]
    assert "'X' below 0 from t = 5." in sc.simulate(model, [0, 9], record=[]).attrs["notes"]


def test_a_guard_that_changes_nothing_is_not_mentioned(saved):
    model = sc.read_sbml(saved(document({"X": 0}, ["X -> @ 2", "-> X @ 3"])))
    result = sc.simulate(model, [0, 9])
    assert "below 0" not in result.attrs["notes"] and result.counts[-1].item() == pytest.approx(9)


def test_a_constant_law_is_guarded(saved):
    path = saved(document({"S": 12, "V2": 0}, ["S -> V2 @ 1 + 1"]))
    assert sc.read_sbml(path).transitions["r0"] == "S -> V2 @ (1 + 1) * (S > 0)"
    assert_mean(final(path, 5).sel(state="S"), 2.530916)


def test_events_and_pieces_under_chance(saved):
    arrivals = ["-> X @ piecewise(1, time < 2.5, 3, time >= 2.5)"]
    doc = document({"X": 0, "Y": 0}, arrivals, events=[("X > 2", {"X": "0", "Y": "Y + X"})])
    counts = final(saved(doc), 4)
    assert counts.sel(state="X").max() == 2
    assert_law(counts.sum("state"), stats.poisson.pmf(range(40), 7))
    doc = document({"X": 0}, ["-> X @ 1"], events=[("time >= 22.5", {"X": "20"})])
    assert_law(final(saved(doc), 25) - 20, stats.poisson.pmf(range(30), 2.5))


def test_a_derived_parameter_follows_replace(saved):
    doc = document({"X": 0}, ["-> X @ k"], {"k": None, "R0": 2}, initial={"k": "R0 / 4"})
    result = sc.simulate(sc.read_sbml(saved(doc)).replace(R0=8), 1, solver="ode")
    assert result.counts[-1].item() == pytest.approx(2)


def spoilt(change, law="k * X", **more):
    events = [("X < 3", {"X": "5"}), ("X < 2", {"X": "7"})]
    doc = document(
        {"X": 9}, [f"X -> @ {law}"], {"k": 1, "p": 0, "blank": None}, events=events, **more
    )
    doc.getModel().getParameter("p").setConstant(False)
    change(doc.getModel())
    return doc


def changing_stoichiometry(sbml):
    made(sbml.getReaction(0).getReactant(0), id="n", constant=False)
    made(sbml.createAssignmentRule(), variable="n", math="1 + time")


def changing_size(sbml):
    made(sbml.getCompartment(0), constant=False)
    made(sbml.getEvent(0).createEventAssignment(), variable="V", math="2")


DOUBLING = {"f0": "lambda(x, x + x)"} | {
    f"f{k + 1}": f"lambda(x, f{k}(f{k}(x)))" for k in range(30)
}
PLAIN = libsbml.writeSBMLToString(spoilt(id))
COMP = 'xmlns:comp="http://www.sbml.org/sbml/level3/version1/comp/version1" comp:required="true"'
REFUSALS = {
    "rate rule for 'p'": spoilt(lambda m: made(m.createRateRule(), variable="p", math="1")),
    "algebraic rule": spoilt(lambda m: made(m.createAlgebraicRule(), math="p - X")),
    "constraint": spoilt(lambda m: made(m.createConstraint(), math="X > 0")),
    "conversion factor of 'X'": spoilt(lambda m: m.getSpecies(0).setConversionFactor("k")),
    "fast reaction 'r0'": spoilt(lambda m: m.getReaction(0).setFast(True)),
    "'r0', which has no kinetic law": spoilt(lambda m: m.getReaction(0).unsetKineticLaw()),
    "delay of event 'e0'": spoilt(lambda m: made(m.getEvent(0).createDelay(), math="1")),
    "priority of event 'e0'": spoilt(lambda m: made(m.getEvent(0).createPriority(), math="1")),
    "'e1', which is not persistent": spoilt(
        lambda m: m.getEvent(1).getTrigger().setPersistent(False)
    ),
    "X is 0.5": spoilt(lambda m: m.getReaction(0).getReactant(0).setStoichiometry(0.5)),
    "stoichiometry 'n'": spoilt(changing_stoichiometry),
    "size 'V'": spoilt(changing_size),
    "'r0'.*'delay'": spoilt(id, "delay(X, 1)"),
    "'r0'.*'factorial'": spoilt(id, "factorial(X)"),
    "'blank' has no finite value": spoilt(id, "blank * X"),
    "'stranger'": spoilt(id, "stranger * X"),
    "'blank' has no finite value or size": spoilt(id, initial={"k": "blank"}),
    "'f' calls itself": spoilt(id, "f(X)", functions={"f": "lambda(x, f(x))"}),
    "20,000 terms": spoilt(id, "f30(X)", functions=DOUBLING),
    "(?i)circular": spoilt(id, "r0"),
    "package 'comp'": PLAIN.replace("level=", f"{COMP} level="),
    "package 'new'": PLAIN.replace("level=", f"{COMP.replace('comp', 'new')} level="),
    "DOCTYPE": PLAIN.replace("<sbml", '<!DOCTYPE sbml [<!ENTITY more SYSTEM "more.xml">]><sbml'),
    "200 deep": "<a>" * 1000 + "</a>" * 1000,
    "not XML": "S,I,R",
    "not valid SBML": "<html></html>",
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_what_cannot_be_represented_is_refused_by_name(reason, saved):
    with pytest.raises(sc.ModelError, match=reason):
        sc.read_sbml(saved(REFUSALS[reason]))


def test_a_missing_file_or_library_is_explained(tmp_path, saved, monkeypatch):
    with pytest.raises(sc.ModelError, match="absent.xml.*path of a file"):
        sc.read_sbml(tmp_path / "absent.xml")
    monkeypatch.setitem(sys.modules, "libsbml", None)
    with pytest.raises(sc.ModelError, match="'sbml' extra"):
        sc.read_sbml(saved(PLAIN))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_gillespie_passes_the_stochastic_test_suite(case):
    has_many_events = case.name in ("00005", "00023")
    assert score(case, "gillespie", 1000 if has_many_events else 10_000).passes(ALARM)


def test_the_suite_notices_a_rate_that_is_one_per_cent_wrong(monkeypatch, sbml_cases):
    read = sc.read_sbml
    monkeypatch.setattr(sc, "read_sbml", lambda path: read(path).replace(Mu=0.1111))
    assert not score(CASES[0], "gillespie", 10_000).passes(ALARM)

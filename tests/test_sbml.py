"""SBML files, against libroadrunner, closed forms and the stochastic test suite."""

import sys

import libsbml
import numpy as np
import pytest
from sampling_error import ALARM, assert_law, assert_mean
from sbml_documents import assert_agrees_with_roadrunner, document, made, values_of, written
from scipy import stats

import stochcomp as sc
from benchmarks.time_dsmts import CASES, score


@pytest.fixture
def saved(tmp_path):
    return lambda doc: written(doc, tmp_path / "model.xml")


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
def test_the_ode_refuses_to_part_from_the_file_until_told(law, saved):
    refill = "-> X @ piecewise(5, time > 6, 0)"
    path = saved(document({"X": 10, "Y": 0}, [f"X -> Y @ {law}", refill]))
    sc.simulate(model := sc.read_sbml(path), [0, 4])
    sc.simulate(model, [0, 9], until="Y > 3")
    with pytest.raises(sc.ModelError, match="'X' below 0 from t = 5.*negative="):
        sc.simulate(model, [0, 9], record=[])
    for negative, expected in [(["X"], [10, -2, 7]), (True, [10, -2, 7]), (False, [10, 0, 9])]:
        curve = values_of(sc.read_sbml(path, negative=negative), ["X"], [0, 6, 9])
        assert curve[:, 0] == pytest.approx(expected, abs=1e-6)
    with pytest.raises(sc.ModelError, match="unknown species"):
        sc.read_sbml(path, negative=["Z"])


def test_a_guard_that_changes_nothing_is_not_mentioned(saved):
    model = sc.read_sbml(saved(document({"X": 0}, ["X -> @ 2", "-> X @ 3"])))
    result = sc.simulate(model, [0, 9])
    assert result.counts[-1].item() == pytest.approx(9)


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


def test_an_initial_count_follows_replace(saved):
    initial = {"S": "size - first", "x": "1 - first"}
    doc = document({"S": 0}, [], {"size": 9, "first": 2, "x": 0}, initial=initial, rates={"x": "1"})
    model = sc.read_sbml(saved(doc)).replace(first=4)
    assert values_of(model, ["S", "x"], [0, 1]) == pytest.approx(np.array([[5, -3], [5, -2]]))


@pytest.mark.parametrize(
    ("initial", "rules", "expected"),
    [
        ({"S": "size - I"}, {}, 27),
        ({"S": "size - I", "I": "size / 10 + 2"}, {}, 25),
        ({"S": "y"}, {"y": "2 * size"}, 60),
        ({"S": "y"}, {"y": "size - I + time"}, 27),
        ({"S": "y", "y": "size - I"}, {}, 27),
    ],
)
def test_an_initial_count_follows_replace_through_other_names(initial, rules, expected, saved):
    params = {"size": 10, "y": 0}
    doc = document({"S": 0, "I": 3}, ["I -> @ I"], params, initial=initial, rules=rules)
    model = sc.read_sbml(saved(doc)).replace(size=30)
    assert values_of(model, ["S"], [0, 1]).ravel() == pytest.approx([expected] * 2)


def test_a_parameter_that_an_event_sets_starts_from_its_formula(saved):
    more = {"initial": {"k": "R0 / 4"}, "events": [("time > 1", {"k": "5"})]}
    doc = document({"X": 0}, ["-> X @ k"], {"k": None, "R0": 2}, **more)
    model = sc.read_sbml(saved(doc)).replace(R0=8)
    assert values_of(model, ["X"], [0, 1, 2]).ravel() == pytest.approx([0, 2, 7])


def spoilt(change, law="k * X", **more):
    events = [("X < 3", {"X": "5"}), ("X < 2", {"X": "7"})]
    doc = document(
        {"X": 9}, [f"X -> @ {law}"], {"k": 1, "p": 0, "blank": None}, events=events, **more
    )
    doc.getModel().getParameter("p").setConstant(False)
    change(doc.getModel())
    return doc


DOUBLING = {"f0": "lambda(x, x + x)"} | {
    f"f{k + 1}": f"lambda(x, f{k}(f{k}(x)))" for k in range(30)
}
PLAIN = libsbml.writeSBMLToString(spoilt(id))
COMP = 'xmlns:comp="http://www.sbml.org/sbml/level3/version1/comp/version1" comp:required="true"'
REFUSALS = {
    "fast reaction 'r0'": spoilt(lambda m: m.getReaction(0).setFast(True)),
    "'r0', which has no kinetic law": spoilt(lambda m: m.getReaction(0).unsetKineticLaw()),
    "'r0'.*'delay'": spoilt(id, "delay(X, 1)"),
    "'p' is not linear": spoilt(lambda m: made(m.createAlgebraicRule(), math="p * p - X")),
    "could fix no name": spoilt(lambda m: made(m.createAlgebraicRule(), math="k - X")),
    "rate of change of 'p'": spoilt(id, "X * rateOf(p)", rules={"p": "time"}, level=(3, 2)),
    "'blank' has no finite value": spoilt(id, "blank * X"),
    "'stranger'": spoilt(id, "stranger * X"),
    "'blank' has no finite value or size": spoilt(id, initial={"k": "blank"}),
    "'f' calls itself": spoilt(id, "f(X)", functions={"f": "lambda(x, f(x))"}),
    "20,000 terms": spoilt(id, "f30(X)", functions=DOUBLING),
    "(?i)circular": spoilt(id, "r0"),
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

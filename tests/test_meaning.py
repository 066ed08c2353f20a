"""What a model is taken to mean: who is infected, who is a case, and who is in N."""

import json
import pickle
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.optimize import brentq

import stochcomp as sc
from stochcomp.model.notation.parser import Reader
from stochcomp.model.notation.transitions import read_sides

INFECT, RECOVER = "S -> I @ b * S * I / N", "I -> R @ g * I"
SEIR = ["S -> E @ b * S * I / N", "E -> I @ s * E", RECOVER]
PARAMS = {"b": 0.3, "g": 0.1, "s": 0.2, "k": 0.5, "q": 0.25}
AGES = {"age": ["young", "adult", "old"]}
STORED = Path(__file__).parent / "stored"
SOLVERS = ["ode", "gillespie", "tau", "binomial", "abm"]


def made(transitions, params=(), start=(), **more):
    """A model with the states that its transitions name."""
    texts = transitions.values() if isinstance(transitions, dict) else transitions
    names = [s.name for text in texts for side in read_sides(Reader(text)) for s, _ in side]
    states = dict.fromkeys(names, 0) | {"S": 999, "I": 1} | dict(start)
    return sc.Model(states, PARAMS | dict(params), transitions, **more)


def sir(factor):
    return [f"{INFECT} * {factor}", RECOVER]


INFECTED = [
    ("I", sir("(1 - 0.5 * R / N)")),
    ("I", sir("(1 + 0.5 * R / N)")),
    ("I", sir("(S + I + R) / 1000")),
    ("I", sir("max(0.2, 1 - k * R / N)")),
    ("I", sir("(0.5 if R > 100 else 1 + R / N)")),
    ("I", sir("0.5 ** (R / 100) / (1 + k * I)")),
    ("I", [*sir("exp(-D / 100)"), "I -> D @ k * I"]),
    ("I", [*sir("exp(k * H)"), "I -> H @ k * I * (1 - H / 50)", "H -> R @ H"]),
    ("I", ["S -> I @ b * S * I / N - k * b * S * I * R / N**2", RECOVER]),
    ("I", ["S -> I @ S * (0.001 + b * I / N) * (1 + R / N)", RECOVER]),
    ("I", ["S -> I @ S * (1 - exp(-b * I * (1 - R / N) / N))", RECOVER]),
    ("I", ["S -> I + C @ b * S * I / N * exp(-C / 100)", RECOVER]),
    ("I", [INFECT, "I -> R @ g * I * (1 + R / N)", "R -> S @ R * (1 + S / N)"]),
    ("I", [INFECT, RECOVER, "I -> Q @ k * I * Q / N", "Q -> R @ Q"]),
    ("I", [INFECT, RECOVER, "S -> A @ k * S * I / N", "A -> I @ q * b * A * I / N", "A -> S @ A"]),
    ("I", [INFECT, RECOVER, "S -> V @ k * S * R / N", "V -> S @ V", "S -> I @ 0.001 * S"]),
    ("I", [INFECT, RECOVER, "R -> I @ q * b * R * I / N", "R -> S @ R", "S -> I @ 0.001 * S"]),
    ("I", [INFECT, RECOVER, "-> I @ q * (S + I + R)", "-> S @ k * (S + I + R)"]),
    ("I R", [INFECT, RECOVER, "R -> I @ k * R"]),
    ("I R", [INFECT, RECOVER, "R -> I @ k * R", "R -> I @ q * b * R * I / N"]),
    ("E I", [*SEIR, "E -> I @ q * b * E * I / N"]),
    ("E I", [*SEIR, "E -> Q @ k * E * I / N", "Q -> R @ Q"]),
    ("E I L", [*SEIR, "E -> L @ E", "L -> I @ k * L", "L -> E @ q * b * L * I / N"]),
    ("E I", [*SEIR, "E -> A @ k * E", "A -> R @ A"]),
    ("A E I", ["S -> E @ b * S * (I + k * A) / N", *SEIR[1:], "E -> A @ E", "A -> R @ A"]),
    ("A I", ["S -> I @ S * (1 - exp(-b * I) * (1 - k) ** A)", "I -> A @ I", "A -> R @ A"]),
    ("D I", ["S -> I @ S * (b * I + k * D) / N", RECOVER, "I -> D @ I", "D -> B @ D"]),
    ("I Y", ["S -> I @ S * Y / N * (1 - R / N)", RECOVER, "X -> Y @ X * I / N", "Y -> X @ Y"]),
    ("I J", [INFECT, RECOVER, "S -> J @ S * J / N", "J -> T @ J", "R -> J @ k * R * J / N"]),
    ("I J", [*sir("(1 - T / N)"), "S -> J @ S * J / N * (1 - R / N)", "J -> T @ J"]),
    ("B I J", ["S -> I @ S * (I + B)", "S -> J @ S * (J + B)", "I -> B @ I * (J + B)", "B -> @ B"]),
    ("I", ["S -> I @ -S * I * log(1 - b) * (1 - R / N)", RECOVER]),
    ("I J", [INFECT, "S -> J @ S * J / N"]),
    ("", [INFECT, RECOVER, "S -> V @ S * V / N"]),
    ("", [INFECT, RECOVER, "S -> R @ S * R / N"]),
    ("", [INFECT, "I -> D @ I", "S -> F @ S * D / N", "F -> D @ F"]),
    ("", [INFECT, RECOVER, "S -> A @ S * A / N", "A -> I @ k * A * I / N", "A -> S @ A"]),
]


@pytest.mark.parametrize(("infected", "transitions"), INFECTED)
def test_a_state_is_infected_if_it_transmits_or_leads_to_one_that_does(infected, transitions):
    for dims in ({}, AGES):
        model = made(transitions, {"N": "S + I"}, dims=dims)
        assert sorted(model.infected or ()) == infected.split()


def test_feedback_leaves_the_chance_of_extinction_alone():
    named = made(sir("caution"), {"caution": "1 - 0.5 * R / N"})
    media = [*sir("exp(-M / 100)"), "-> M @ I", "M -> @ M"]
    counted = [*sir("exp(-M / 100)"), "-> M @ I"]
    for model in (named, made(media, not_people=["M"]), made(counted, not_people=["M"])):
        assert model.infected == ("I",)
        assert float(sc.theory.p_extinct(model)) == pytest.approx(1 / 3)
        assert float(sc.theory.r0(model)) == pytest.approx(3)


def test_a_state_stays_infected_at_every_value_of_its_infectiousness():
    model = made(["S -> I @ b * S * (I + k * A) / N", "I -> A @ g * I", "A -> R @ g * A"])
    assert model.infected == model.replace(k=0).infected == ("I", "A")
    assert float(sc.theory.r0(model.replace(k=0))) == pytest.approx(3)


def test_uninfected_vectors_are_no_reservoir():
    bites = ["S -> I @ b * S * Y / N", RECOVER, "X -> Y @ k * X * I / N", "Y -> X @ s * Y"]
    model = made(bites, start={"X": 999}, not_people=["X", "Y"])
    assert model.infected == ("I",) and model.structure.reservoirs == ("Y",)


SHARE = "q * b * S * I / N"
CASES = [
    (1, {"x": f"S -> Q @ {SHARE}"}),
    (1, {"x": f"S -> Z @ {SHARE}"}),
    (1, {"x": f"S -> R @ {SHARE}"}),
    (1, {"x": f"S + I -> Z + I @ {SHARE}"}),
    (1, {"x": "S -> Q @ 0.06 * S * I / N"}),
    (1, {"x": "S -> Z @ k * S * I / N", "y": "Z -> R @ Z", "z": "R -> S @ R"}),
    (0, {"x": f"S -> Z @ {SHARE}", "y": "Z -> S @ Z", "z": "R -> S @ R"}),
    (0, {"x": f"S -> Z @ {SHARE}", "y": "Z -> I @ k * b * Z * I / N"}),
    (1, {"x": "V -> Z @ k * b * V * I / N", "y": "S -> V @ S"}),
    (1, {"x": "R -> Z @ k * b * R * I / N", "y": "Z -> R @ Z"}),
    (0, {"x": "H -> X @ k * H * I", "y": "I -> H @ I", "z": "X -> R @ X"}),
    (0, {"x": "-> W @ I", "y": "S -> I @ S * W", "z": "W -> @ W"}),
    (0, {"x": f"S -> V @ {SHARE}"}),
    (0, {"x": "S -> R @ k * S * I / N"}),
    (0, {"x": "S -> Q @ b * S * (I > 100)"}),
    (0, {"x": "S -> Q @ b * S * (1 + I / N)"}),
    (0, {"x": "S -> Q @ b * S * R / N"}),
    (0, {"x": "I -> Q @ b * I"}),
    (0, {"x": "Z -> R @ k * b * Z * I / N", "y": "R -> Z @ R", "z": "Z -> S @ Z"}),
]


@pytest.mark.parametrize(("cases", "more"), CASES)
def test_everyone_whom_transmission_infects_is_a_case(cases, more):
    structure = made({"infection": INFECT, "recovery": RECOVER} | more).structure
    assert set(structure.infected) - {"W"} == {"I"}
    assert [structure.cases[name] for name in ("infection", "recovery", "x")] == [1, 0, cases]


def test_a_case_arrives_where_the_person_does():
    model = made({"i": INFECT, "r": RECOVER, "x": f"S -> C + Q @ {SHARE}", "y": "Q -> R @ Q"})
    assert [state.name for state in model.structure.arrivals["x"]] == ["Q"]


TALLIES = [
    ("C", ["S -> I + C @ b * S * I / N", RECOVER]),
    ("C", ["S -> C + I @ b * S * I / N"]),
    ("C", ["S + I -> 2 I + C @ b * S * I / N", RECOVER]),
    ("C K", ["S -> I + C + K @ b * S * I / N", RECOVER]),
    ("C", [SEIR[0], "E -> I + C after Fixed(3)", RECOVER, "-> I + C @ k"]),
    ("C", [INFECT, RECOVER, "I -> I + C @ k * I"]),
    ("C", [INFECT, RECOVER, "-> C @ k * b * S * I / N"]),
    ("C", [INFECT, RECOVER, "S -> R @ k * S", "-> C @ k * S"]),
    ("C", [INFECT, RECOVER, "I -> H + C @ k * I", "H -> X @ H"]),
    ("C", [INFECT, "I -> R + C @ g * I", "R -> S @ R"]),
    ("C", [INFECT, "I -> R + C @ g * I", "S -> R @ S"]),
    ("C", ["S -> I + C @ b * S * I / N", RECOVER, f"S -> Q + C @ {SHARE}", "-> C @ k"]),
    ("C K", ["S -> I + C @ b * S * I / N", RECOVER, "C -> K @ C"]),
    ("D", [INFECT, RECOVER, "I -> R + D @ k * I"]),
    ("", [INFECT, RECOVER, "-> V @ q * k * N", "-> S @ k * N"]),
    ("", [INFECT, RECOVER, "S -> S + J @ S", "J -> S @ J"]),
    ("", [INFECT, RECOVER, "R -> 2 R @ k * R", "S -> 2 X @ S"]),
]


@pytest.mark.parametrize(("tallies", "transitions"), TALLIES)
def test_a_tally_is_not_in_n(tallies, transitions):
    for dims in ({}, AGES):
        model = made(transitions, dims=dims)
        assert model.structure.tallies == tuple(tallies.split())
        assert set(model.states) - model.structure.scope.inputs["N"] == set(tallies.split())


def test_what_cases_shed_is_not_in_n():
    model = made(["S -> I @ b * S * W / N", RECOVER, "I -> I + W @ I", "W -> @ W"])
    assert model.infected == ("I", "W") and "W" not in model.structure.scope.inputs["N"]


def test_a_tally_takes_no_node():
    transitions, start = ["S -> I + C @ S * I / N"], {"S": 5, "C": 7}
    model = made(transitions, start=start, network=nx.cycle_graph(6)).replace(I=2)
    counts = sc.simulate(model, [0, 200], seed=1).counts.sel(time=200)
    assert counts.sel(state=["S", "I", "C"]).values.tolist() == [0, 6, 11]


def test_a_tally_may_age_and_be_reset():
    reset = {"weekly": sc.Intervention(at=7, set={"C": 0})}
    reset["cleared"] = sc.Intervention(at=9, move="C ->", share=1)
    transitions = ["S -> I + C @ b * S * I / N", RECOVER, "C -> C[age + 1] @ k * C"]
    assert made(transitions, dims=AGES, interventions=reset).structure.tallies == ("C",)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_tally_does_not_slow_the_epidemic(solver):
    model = made(["S -> I + C @ 0.15 * S * I / N", RECOVER], start={"S": 99_900, "I": 100})
    size = brentq(lambda r: 1e5 - r - 99_900 * np.exp(-1.5 * r / 1e5), 1e3, 1e5)
    recovered = sc.simulate(model, [0, 900], solver=solver, seed=1).counts.sel(time=900, state="R")
    share = size / 1e5  # the variance of a final size, with exponential stays
    sd = np.sqrt(size * (1 - share) * (1 + 1.5**2 * (1 - share))) / (1 - 1.5 * (1 - share))
    assert abs(recovered - size) < (1 if solver == "ode" else 4 * sd)


DOUBTS = [
    ("may be a tally", [INFECT, "I -> R + C @ g * I"]),
    *(
        (r"'N': 'S \+ I \+ R'.*'N': 'S \+ I \+ R \+", [INFECT, RECOVER, f"I -> {dead} @ k * I"])
        for dead in ["D", "dead", "Deaths", "D_h", "cum_deaths", "deceased"]
    ),
    ("the dead", {"i": INFECT, "r": RECOVER, "death": "I -> X @ k * I"}),
    ("the dead", {"i": INFECT, "r": RECOVER, "I dies": "I -> X after Fixed(3)"}),
    ("the dead", {"i": INFECT, "r": RECOVER, "x": "I -> D @ I", "burial": "D -> B @ D"}),
]


@pytest.mark.parametrize(("message", "transitions"), DOUBTS)
def test_an_n_that_is_in_doubt_is_refused(message, transitions):
    with pytest.raises(sc.ModelError, match=message):
        made(transitions)
    assert made(transitions, {"N": "S + I + R"}).infected == ("I",)


def test_a_doubt_matters_only_where_n_is_read():
    model = made(["S -> I @ b * S * I / 1000", RECOVER, "I -> D @ k * I"])
    sc.outbreaks(sc.ensemble(model, 50, 10, solver="gillespie", seed=1))
    for read in [
        lambda: sc.simulate(model, 5, until="I / N > 0.1"),
        lambda: sc.simulate(model, 5, record=["N"]),
        lambda: model.extend(params={"prevalence": "I / N"}),
        lambda: model.extend(interventions={"x": sc.Intervention(when="I > N / 9", set={"b": 0})}),
    ]:
        with pytest.raises(sc.ModelError, match="the dead"):
            read()


def test_the_living_are_not_taken_for_the_dead():
    made([INFECT, "I -> D @ k * I", "D -> R @ D"])
    made([INFECT, "I -> R @ (1 - death) * I", "I -> @ death * I"], {"death": 0.1})
    made({"i": INFECT, "non_fatal": RECOVER, "death": "R -> S @ R"})
    made([INFECT, RECOVER, "I -> D @ k * I"], not_people=["D"])


def in_format_1(model):
    stored = json.loads(model.to_json()) | {"format": 1}
    stored["params"].pop("N", None)
    return json.dumps(stored)


@pytest.mark.parametrize("more", ["I -> D @ k * I", "S -> I + D @ b * S * I / N"])
def test_a_model_of_format_1_has_the_n_that_it_had(more):
    model = made([INFECT, RECOVER, more], {"N": "S + I + R + D"})
    assert sc.Model.from_json(in_format_1(model)) == model
    result = sc.ensemble(model, 50, 5, solver="gillespie", seed=1)
    stored = xr.load_dataset(result.assign_attrs(model=in_format_1(model)).to_netcdf())
    xr.testing.assert_equal(sc.rerun(stored).counts, result.counts)


def test_a_model_of_format_1_gains_no_n_that_it_does_not_need():
    assert sc.Model.from_json(in_format_1(sc.models.seir())) == sc.models.seir()


def with_all_of_format_2():
    return made(
        {
            "infection": "S -> I + C @ b * (t < stop) * S * I / N",
            "recovery": "I -> R @ g * (I > 0)",
        },
        {"stop": "2024-02-01"},
        origin=pd.Timestamp("2024-01-01", tz="Pacific/Auckland"),
        net_rates=["infection"],
        floors={"I": "I <= 0"},
    )


def test_format_2_still_opens():
    model = sc.Model.from_json((STORED / "model-2.json").read_text())
    assert model == with_all_of_format_2() and model.structure.tallies == ("C",)
    assert model.structure.scope.definitions["stop"] == 31
    assert not model.extend(transitions={"infection": INFECT}).net_rates


def test_the_dead_of_a_stored_result_stay_in_n():
    """The file was written by release 0.1.0, which counted them without asking."""
    stored = xr.load_dataset(STORED / "dead-1.nc")
    assert sc.Model.from_json(stored.attrs["model"]).params["N"] == "S + I + R + D + C"
    xr.testing.assert_allclose(sc.rerun(stored).counts, stored.counts, rtol=1e-5)


@pytest.mark.parametrize("origin", ["2024-01-01", pd.Timestamp("2024-01-01", tz="Asia/Tokyo")])
def test_an_origin_is_kept_and_dates_count_from_it(origin):
    model = made(sir("(t < stop)"), {"stop": pd.Timestamp("2024-01-11")}, origin=origin)
    for copy in (model.replace(b=0.3), model.extend(), pickle.loads(pickle.dumps(model))):
        assert copy == model and pd.Timestamp(copy.origin) == pd.Timestamp(origin)
    assert "t is 0 at 2024-01-01" in repr(model)
    later = model.extend(origin="2024-01-06")
    for dated, days in [(model, 10), (later, 5), (model.replace(stop="2024-01-21"), 20)]:
        xr.testing.assert_allclose(
            *(sc.simulate(m, 30).counts for m in (dated, made(sir(f"(t < {days})"))))
        )
    assert later != model
    with pytest.raises(sc.ModelError, match="origin="):
        model.extend(origin=None)


def test_a_number_for_each_stratum_is_shown_with_its_total():
    model = made(
        {"i": INFECT, "jab": "S -> R @ doses * (S > 0) * (I == 0)", "born": "-> S['young'] @ 2"},
        {"doses": 40},
        {"S": 1000, "R": [1, 2, 3]},
        dims=AGES | {"sex": ["f", "m"]},
    )
    for text in (repr(model), model._repr_html_()):
        assert "S = 1000 in each stratum (6,000 in all)" in text
        assert "in each sex (12 in all)" in text
        assert "jab: 40 in each stratum (240 in all)" in text
        assert "born: 2 in each stratum (4 in all)" in text
    with pytest.raises(sc.ModelError, match="for a rate in each stratum"):
        made([INFECT, "S -> R @ k"], dims=AGES)


def random_model(rng):
    """Transitions and moves of any shape among five states."""

    def side(most):
        return list(rng.choice(list("SIRCW"), rng.integers(most + 1), replace=False))

    transitions, moves = {}, {}
    for k in range(rng.integers(1, 6)):
        left, right, other = side(2), side(2) or ["I"], rng.choice(list("SIRCW"))
        factor = rng.choice([other, "1", f"(1 - {other} / 99)", f"(k + {other})"])
        transitions[f"t{k}"] = (
            f"{' + '.join(left)} -> {' + '.join(right)} @ {' * '.join([*left, factor])}"
        )
    for move in rng.choice(["-> I", "R ->", "S -> R", "-> C"], 2):
        moves[move] = sc.Intervention(at=1, move=str(move), count=1)
    states = dict(zip("SIRCW", [99, 1, 0, 0, 0], strict=True))
    return states, transitions, {"interventions": moves, "not_people": ["W"] * rng.integers(2)}


def test_what_a_model_means_does_not_depend_on_the_order_of_writing():
    def meaning(structure):
        people, tallies, doubt = structure.population
        return {*structure.infected}, {*people}, {*tallies}, bool(doubt), structure.cases

    rng = np.random.default_rng(1)
    for _ in range(500):
        states, transitions, more = random_model(rng)
        forward, back = (
            sc.Model(
                dict([*states.items()][::way]), PARAMS, dict([*transitions.items()][::way]), **more
            )
            for way in (1, -1)
        )
        assert meaning(forward.structure) == meaning(back.structure), transitions


def ross(host, vector, **params):
    bites = [
        f"-> {host} @ 0.2 * {vector} * (100 - {host}) / 100",
        f"-> {vector} @ 0.2 * {host} * (500 - {vector}) / 100",
    ]
    losses = {"recovery": f"{host} -> @ 0.1 * {host}", "loss": f"{vector} -> @ 0.2 * {vector}"}
    transitions = dict(zip(["case", "uptake"], bites, strict=True)) | losses
    return sc.Model({host: 5, vector: 5}, params, transitions)


@pytest.mark.parametrize("model", [ross("Ih", "Iv"), ross("X", "Z", N="X")])
def test_ross_model_of_arrivals_alone_keeps_its_species_apart(model):
    runs = sc.ensemble(model, 5, 4, solver="gillespie", seed=1)
    found, flows = sc.outbreaks(runs), runs.flows.sum("time")
    assert (found.final_size == 5 + flows.sel(transition="case")).all()
    assert (found.vector_cases == 5 + flows.sel(transition="uptake")).all()


def test_arrivals_of_two_unnamed_species_are_added_up_with_a_note():
    assert "separate populations" in ross("X", "Z").structure.case_notes[0]
    for births in (["-> X @ X", "-> Z @ Z"], ["-> X @ Z", "X -> Z @ X"]):
        model = sc.Model({"X": 1, "Z": 1}, {}, [*births, "Z -> @ Z"], infected=["X", "Z"])
        assert not model.structure.case_notes


@pytest.mark.parametrize("guard", ["A == 0", "not A", "A < 1", "A <= 0", "A > 0", "A != 0"])
def test_asking_for_nobody_on_a_network_has_a_note(guard):
    transitions = [f"{INFECT} * ({guard})", "I -> A @ g * I"]
    model = made(transitions, start={"S": 5}, network=nx.cycle_graph(6))
    notes = sc.simulate(model, 1, solver="abm", seed=1).attrs["notes"]
    assert ("asks whether A is 0" in notes) == (guard not in ("A > 0", "A != 0"))

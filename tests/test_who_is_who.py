"""States that are easy to mistake for people or for cases: stocks, tallies, vectors, the dead."""

import networkx as nx
import numpy as np
import pytest
from scipy.optimize import brentq
from test_meaning import AGES, INFECT, RECOVER, made

import stochcomp as sc
from stochcomp.model.meaning.thresholds import threshold_notes

SIR = [INFECT, RECOVER]
WARD = [*SIR, "I -> H @ 0.05 * I", "H -> R @ g * H"]
BEDS = ["I + beds -> H @ k * I * (beds > 0)", "H -> R + beds @ g * H"]
VITAL = ["-> S @ q * N", "S -> @ q * S", "I -> @ q * I", "R -> @ q * R"]


def in_n(model):
    return " ".join(sorted(model.structure.scope.inputs["N"] - {"N"}))


@pytest.mark.parametrize("solver", ["ode", "gillespie", "tau", "binomial", "abm"])
@pytest.mark.parametrize("taken", [1, 2])
@pytest.mark.parametrize("rate", ["150 * (S > 0) * (Z > 0)", "0.01 * S * Z"])
def test_no_dose_is_given_that_does_not_exist(solver, taken, rate):
    doses = [f"S + {taken} Z -> V @ {rate}", "-> Z @ 30"]
    model = sc.Model({"S": 10_000, "V": 0, "Z": 50}, {}, doses, not_people=["Z"])
    counts = sc.simulate(model, [0, 40], solver=solver, seed=1).counts.sel(time=40)
    given, left = counts.sel(state=["V", "Z"]).values
    assert taken * given + left == pytest.approx(50 + 30 * 40, rel=1e-5)
    assert 0 <= left < 10


IN_N = [
    ("H I R S", [*WARD, "-> bed_days @ H"]),
    ("H I R S", [*WARD, "-> cost @ k * (H + I) + q * R"]),
    ("I R S", [*SIR, "-> X @ 0.01 * R"]),
    ("I R S", ["S -> I + P @ b * S * I / N", RECOVER, "P -> C @ P"]),
    ("I R S", ["S -> I + P @ b * S * I / N", RECOVER, "P -> C after Fixed(3)", "P -> @ P"]),
    ("I R S V", [*SIR, "S + doses -> V @ 5 * (S > 0) * (doses > 0)"]),
    ("I R S V", [*SIR, "S + 2 Z -> V @ S * Z", "depot -> Z @ depot", "-> depot @ 5", "Z -> @ Z"]),
    ("I R S V W", [*SIR, "S + Z -> V @ S * Z", "V + Z -> W @ V * Z"]),
    ("H I R S", [*SIR, *BEDS]),
    ("H I R S U", [*SIR, *BEDS, "H + tubes -> U @ H * tubes", "U -> R + beds + tubes @ U"]),
    ("I R S", [*SIR, "I + drug -> R @ I * (drug > 0)"]),
    ("I P R S", [*SIR, "S + I -> P @ S * I", "P -> S + I @ P"]),
    ("I R S V", [*SIR, *VITAL, "-> V @ k * q * N", "V -> @ q * V"]),
    ("I R S V", [*SIR, *VITAL, "-> V @ 2", "V -> @ q * V"]),
    ("I Q R S", [*SIR, *VITAL, "I -> Q @ k * I"]),
    ("I M R S", [*SIR, "-> M @ k * R", "M -> S @ M"]),
    ("I R S V", [*SIR, "V -> @ q * V"]),
    ("I R S X", [*SIR, "I -> X @ k * I"]),
    ("I R S", [*SIR, *VITAL[:3]]),
    ("F I R S", [*SIR, "S -> F @ k * S", "F -> S @ F"]),
]


@pytest.mark.parametrize(("people", "transitions"), IN_N)
def test_n_holds_the_people_and_nothing_else(people, transitions):
    for dims in ({}, AGES):
        assert in_n(made(transitions, dims=dims)) == people


@pytest.mark.parametrize("more", [["-> bed_days @ H"], ["R + Z -> V @ R * Z"]])
def test_tallies_and_stocks_do_not_slow_the_epidemic(more):
    model = made([*WARD, *more], start={"S": 99_990, "I": 10, "Z": 5e4 * ("Z" in more[0])})
    size = brentq(lambda r: 1e5 - r - 99_990 * np.exp(-2 * r / 1e5), 1e3, 1e5)
    assert float(sc.outbreaks(sc.simulate(model, 900)).final_size) == pytest.approx(size, abs=1)


def test_a_bed_is_not_infected_by_the_patient_who_leaves_it():
    model = made(["S -> I @ b * S * (I + k * H) / N", RECOVER, *BEDS], start={"beds": 20})
    assert model.infected == ("I", "H") and model.structure.cases[BEDS[0]] == 0


OFFERS = [
    ("S + I + R", "S + I + R + X", [*SIR, "-> X @ 1000 * (t > 10)"]),
    ("S + I + R", "S + I + R + X", [*SIR, "-> X @ N"]),
    ("S + I + R", "S + I + R + X", [*SIR, "-> X @ S"]),
    ("S + I + R", "S + I + R + X", [*SIR, "-> X @ R", "X -> @ X"]),
    ("S + I + R", "S + I + R + X", [*SIR, "-> S @ k * N", "-> X @ k * N"]),
    ("S + I + R", "S + I + R + Z", [*SIR, "S -> R @ S * (Z > 0)", "Z -> @ S * (Z > 0)"]),
    ("S + I + H + R", "S + I + P + C", [INFECT, "I -> H + P @ I", "H -> R @ H", "P -> C @ P"]),
    ("S + I + R", "S + I + R + D + B", [*SIR, "I -> D @ I", "D -> B @ D"]),
    ("S + I + R", "S + I + R + D", [*SIR, "I -> D @ I", "D -> @ D"]),
    ("S + I + R", "S + I + R + corpses", [*SIR, "I -> corpses @ I", "corpses -> R @ corpses"]),
    ("S + I + R + J", "S + I + R + J + D", [*SIR, "I -> J @ cfr * I", "J -> D @ J"]),
    ("S + I + R", "S + I + R + X", [*SIR, "I -> X @ cfr * g * I"]),
    ("S + I + R", "S + I + R + X", [*SIR, *VITAL, "I -> X @ k * I"]),
    *(
        ("S + I + R", f"S + I + R + {dead}", [*SIR, f"I -> {dead} @ k * I"])
        for dead in ["F", "M", "culled", "morts", "casualties", "nD", "Fatalities"]
    ),
]


@pytest.mark.parametrize(("first", "second", "transitions"), OFFERS)
def test_a_doubt_about_n_offers_the_right_definitions(first, second, transitions):
    with pytest.raises(sc.ModelError) as error:
        made(transitions, {"cfr": 0.1})
    assert [offer.partition("'")[0] for offer in str(error.value).split("'N': '")[1:]] == [
        first,
        second,
    ]


def test_infectious_corpses_are_not_among_the_living():
    ebola = {"i": "S -> I @ S * (b * I + k * F) / N", "r": RECOVER}
    with pytest.raises(sc.ModelError, match=r"'S \+ I \+ R' if only the living"):
        made(ebola | {"death": "I -> F @ I", "x": "F -> B @ F"})
    with pytest.raises(sc.ModelError, match=r"'S \+ I \+ R' if only the living"):
        made(ebola | {"x": "I -> F @ I", "burial": "F -> R @ F"})


def test_a_state_that_is_only_a_limit_is_asked_about():
    with pytest.raises(sc.ModelError, match="'beds' may be a tally or a stock"):
        made([*SIR, "I -> H @ I * (H < beds)", "H -> R @ H"], start={"beds": 500})
    spend = {"spend": sc.Intervention(at=3, set={"cost": "cost + 1000"})}
    with pytest.raises(sc.ModelError, match="'cost' may be a tally or a stock"):
        made(SIR, start={"cost": 0}, interventions=spend)


def two_species(a, b, by_a, by_b, params, own=""):
    states = {f"S{a}": 990, f"I{a}": 10, f"R{a}": 0, f"S{b}": 2000, f"I{b}": 0}
    totals = {"Na": f"S{a} + I{a} + R{a}", "Nb": f"S{b} + I{b}"}
    transitions = [
        f"S{a} -> I{a} @ 0.2 * S{a} * (I{b} + {f'I{a}' if own else 0}) / {by_a}",
        f"I{a} -> R{a} @ 0.1 * I{a}",
        f"S{b} -> I{b} @ 0.2 * S{b} * (I{a} + {f'I{b}' if own == 'both' else 0}) / {by_b}",
        f"-> S{b} @ 0.1 * Nb",
        f"S{b} -> @ 0.1 * S{b}",
        f"I{b} -> @ 0.1 * I{b}",
    ]
    return sc.Model(states, totals | params, transitions)


SPECIES = [
    ("vectors", ("h", "v", "Na", "Na", {})),
    ("vectors", ("1", "2", "Na", "Na", {})),
    ("vectors", ("1", "2", "Na", "Na", {}, "first")),
    ("vectors", ("h", "v", "N", "N", {"N": 1000})),
    ("vectors", ("", "v", "1000", "1000", {})),
    ("vectors", ("h", "m", "Nb", "Na", {})),
    ("vectors", ("_human", "_pig", "Nb", "Na", {})),
    ("vectors", ("1", "2", "1000", "1000", {"N": "Na"})),
    ("people", ("m", "f", "Nb", "Na", {})),
    ("people", ("m", "f", "N", "N", {})),
    ("people", ("m", "f", "Na", "Na", {"N": "Na + Nb"})),
    ("people", ("h", "l", "Na", "Nb", {}, "both")),
    ("people", ("u", "v", "N", "N", {}, "both")),
    ("unsure", ("1", "2", "Nb", "Na", {})),
    ("unsure", ("1", "2", "N", "N", {"N": 1000})),
]


@pytest.mark.parametrize(("second", "arguments"), SPECIES)
def test_vectors_are_told_from_people(second, arguments):
    structure = two_species(*arguments).structure
    assert len(structure.hosts) == (3 if second == "vectors" else 5)
    assert bool(structure.case_notes) == (second == "unsure")


def test_larvae_and_a_shared_grave_do_not_hide_the_vectors():
    bites = ["S -> I @ S * Iv / 1000", "Sv -> Iv @ Sv * I / 1000", RECOVER, "A -> Sv @ A"]
    assert made([*bites, "Iv -> D @ Iv", "I -> D @ I"]).structure.hosts == ("S", "I", "R", "D")


def test_vectors_do_not_join_the_built_in_n_unasked():
    with pytest.raises(sc.ModelError, match=r"vectors.*'N': 'Sh \+ Ih \+ Rh'"):
        two_species("h", "v", "N", "N", {})


FORCE = "S -> L @ 0.5 * I * S / N"
LEAVING = [
    *((0, True, name, FORCE) for name in ["lockdown", "flee", "culling", "quarantine", FORCE]),
    (0, True, "ring", "S -> R @ 0.02 * I * (S > 0)"),
    (0, False, "protection", FORCE),
    (1, False, "mild infection", FORCE),
    (1, False, "x", "S -> Q @ 0.06 * S * I / N"),
    (1, True, "x", "S -> Q @ k * S * I / N"),
    (1, True, "x", "S -> L @ 0.2 * 0.3 * S * I / N"),
]


@pytest.mark.parametrize(("cases", "is_noted", "name", "text"), LEAVING)
def test_a_guess_about_who_is_a_case_is_noted(cases, is_noted, name, text):
    infection = {"i": "S -> I @ 0.3 * S * I / N", "r": RECOVER}
    structure = made(infection | {name: text}, {"N": "S + I + R"}).structure
    assert (structure.cases[name], bool(structure.case_notes)) == (cases, is_noted)


def test_a_share_of_infections_needs_no_note():
    shares = ["S -> I @ (1 - q) * b * S * I / N", "S -> X @ q * b * S * I / N", RECOVER]
    structure = made(shares).structure
    assert structure.cases[shares[1]] == 1 and not structure.case_notes


def test_the_library_raises_no_doubts():
    for name in ["si", "sis", "sirs", "seir", "open_sir", "birth_death", "cholera", "host_vector"]:
        assert not getattr(sc.models, name)().structure.case_notes


@pytest.mark.parametrize("ill", ["(I + 1)", "(1 + I)", "seeded", "(I + 1) * (1 + R / N)"])
def test_one_visitor_beside_the_infected_leaves_them_known(ill):
    model = made([f"S -> I @ b * S * {ill} / N", RECOVER], {"seeded": "I + 1"})
    assert model.infected == ("I",)


def on_a_ring(*more, **arguments):
    graph = nx.circulant_graph(1000, [1, 2])
    return made(
        [*SIR, *more], {"most": 50, "full": "H >= most"}, {"H": 0}, network=graph, **arguments
    )


@pytest.mark.parametrize(
    "guard", ["(H < 50)", "(H + R <= most)", "(1 - full)", "max(1 - H / most, 0)", "(I > 100)"]
)
def test_a_limit_on_everyone_is_refused_on_a_network(guard):
    with pytest.raises(sc.ModelError, match="nobody has over 4"):
        threshold_notes(on_a_ring(f"I -> H @ k * I * {guard}").structure)


def test_thresholds_among_neighbours_are_allowed():
    for guard in ["(I >= 2)", "(I / N > 0.5)", "(t > 50)", "(S > 0)"]:
        assert not threshold_notes(on_a_ring(f"S -> H @ S * {guard}").structure)
    assert threshold_notes(on_a_ring("I -> H @ I * (H < 3)").structure)


@pytest.mark.parametrize(("total", "params"), [("Na", {}), ("N", {"N": 1000})])
def test_the_final_size_is_of_the_hosts(total, params):
    model = two_species("h", "v", total, total, params)
    runs = sc.ensemble(model, 300, 5, solver="gillespie", seed=1)
    table, left = sc.outbreaks(runs), runs.counts.sel(state="Sh").isel(time=-1)
    assert (table.final_size == 1000 - left).all() and (table.vector_cases > 0).all()


def test_people_who_withdraw_are_left_out_with_a_note():
    run = sc.simulate(made({"i": INFECT, "r": RECOVER, "lockdown": FORCE}), 900)
    with pytest.warns(sc.ValidityWarning, match="leaves out.*'lockdown'"):
        size = float(sc.outbreaks(run).final_size)
    assert size == pytest.approx(float(run.counts.sel(state="R", time=900)), rel=1e-4)


def test_beds_on_a_network_are_a_stock():
    with pytest.raises(sc.ModelError, match="stock in not_people"):
        sc.simulate(on_a_ring("I -> H @ k * I * (H < 50)"), 5, seed=1)
    start, graph = {"S": 500, "I": 500, "beds": 50}, nx.circulant_graph(1000, [1, 2])
    stocked = made([*SIR, *BEDS], start=start, network=graph, not_people=["beds"])
    assert sc.simulate(stocked, 20, seed=1).counts.sel(state="H").max() == 50


def test_a_closed_cycle_with_no_infection_is_all_people():
    turns = [f"{a} -> {b} @ {a} * (1 + {b} / N)" for a, b in ("AB", "BC", "CA")]
    run = sc.simulate(sc.Model({"A": 5, "B": 3, "C": 1}, {}, turns), 1, solver="ode", record=["N"])
    np.testing.assert_allclose(run["N"], 9)

"""Models of many shapes, for the tests of the flow diagram."""

import stochcomp as sc

AGES = {"age": ["young", "adult", "old"]}


def from_text(states, **transitions):
    counts = dict.fromkeys(states.split(), 10)
    return sc.Model(counts, {"N": 1000}, transitions)


def hospital():
    return from_text(
        "S E A I H R D",
        infection="S -> E @ S * (I + A / 2) / N",
        onset="E -> I @ E",
        silent="E -> A @ E",
        clearance="A -> R @ A",
        admission="I -> H @ I",
        recovery="I -> R @ I",
        death="H -> D after Gamma(mean=10, shape=2) with 0.2",
        discharge="H -> R after Gamma(mean=10, shape=2) with 0.8",
    )


def campaign():
    return sc.models.seir().extend(
        dims=AGES,
        states={"V": 0},
        transitions={"breakthrough": "V -> E @ 0.1 * V * I / N", "waning": "V -> S @ 0.01 * V"},
        interventions={
            "vaccination": sc.Intervention(at=3, move="S -> V", rate=10),
            "import": sc.Intervention(at=1, move='-> I["adult"]', count=3),
        },
    )


def supplies():
    return sc.models.sir().extend(
        states={"V": 0, "doses": 100, "C": 0},
        not_people=["doses"],
        transitions={
            "infection": "S -> I + C @ beta * S * I / N",
            "vaccination": "S + doses -> V @ 0.01 * S * (doses > 0)",
        },
    )


def vital_seirs():
    deaths = {f"{state} dies": f"{state} -> @ 0.01 * {state}" for state in "SEIR"}
    more = {"birth": "-> S @ 0.01 * N", "waning": "R -> S @ 0.01 * R"}
    return sc.models.seir().extend(transitions=deaths | more)


def ageing():
    moves = {f"ageing {state}": f"{state} -> {state}[age + 1] @ {state} / 20" for state in "SIR"}
    return sc.models.sir().extend(dims=AGES, transitions=moves)


READY = "sis sir sirs seir open_sir birth_death cholera host_vector host_vector_patches measles"
MODELS = {name: getattr(sc.models, name) for name in READY.split()}
MODELS |= {make.__name__: make for make in (hospital, campaign, supplies, vital_seirs, ageing)}
MODELS["unnamed"] = lambda: sc.Model(
    {"I": 1, "R": 0, "D": 0}, {}, ["I -> R @ 0.4 * I", "I -> D @ I"]
)
MODELS["enzyme"] = lambda: from_text(
    "S E SE P", binding="S + E -> SE @ S * E", release="SE -> S + E @ SE", turn="SE -> P + E @ SE"
)
MODELS["no transitions"] = lambda: sc.Model({"X": 1})

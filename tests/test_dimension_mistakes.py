"""What a model with `state_dims` means, and the text that each mistake is shown."""

import re

import pandas as pd
import pytest

import stochcomp as sc
from stochcomp.model.meaning.dimensions import size_notes

AGES, STRAINS = {"age": ["young", "old"]}, {"strain": ["a", "b"]}
SIR = sc.models.sir()
STRAINED = SIR.extend(dims=STRAINS, state_dims={"S": []})
POOLED = SIR.extend(dims=AGES, state_dims={"R": []}, params={"N": "total(S + I) + R"})


def refusal(model, **more):
    with pytest.raises(sc.ModelError) as caught:
        model.extend(**more)
    return str(caught.value)


def at_start(model, name):
    return sc.simulate(model, [0, 1e-9], solver="ode", record=[name])[name][0].values.tolist()


def test_the_built_in_size_sums_over_strains_and_keeps_ages():
    model = SIR.extend(
        dims=AGES | STRAINS,
        state_dims={"S": ["age"], "R": ["age"]},
        states={"S": [100, 200], "I": {("young", "a"): 1, ("young", "b"): 2}, "R": [0, 7]},
    )
    assert at_start(model, "N") == [103, 207]
    assert "S + total(I[age]) + R" in repr(model)


def test_births_read_the_size_of_all_strains():
    model = STRAINED.extend(transitions={"birth": "-> S @ 0.01 * N"})
    assert model.structure.flow_axes["birth"] == ()


@pytest.mark.parametrize(
    ("more", "sizes"),
    [
        (
            {"dims": AGES, "state_dims": {"R": []}, "states": {"R": 50}},
            [2050, [1000, 1000]],
        ),
        (
            {
                "dims": STRAINS,
                "state_dims": {"S": []},
                "transitions": {"again": "R -> I @ 0.1 * R * I / N"},
            },
            [1001, [1, 1]],
        ),
    ],
    ids=["a pooled R", "reinfection"],
)
def test_another_mixture_is_refused_with_definitions_that_work(more, sizes):
    offers = re.findall(r"'N': '([^']+)'", refusal(SIR, **more))
    assert [at_start(SIR.extend(**more, params={"N": text}), "N") for text in offers] == sizes


def test_counted_vectors_are_refused_with_definitions_that_work():
    parts = {
        "states": {"S": 499, "I": 1, "Sv": 100, "Iv": 0},
        "transitions": [
            "S -> I @ S * total(Iv) / total(N)",
            "I -> S @ I",
            "Sv -> Iv @ Sv * total(I) / total(N)",
            "Iv -> Sv @ Iv",
        ],
        "dims": AGES | {"patch": [1, 2, 3]},
        "state_dims": {"S": ["age"], "I": ["age"], "Sv": ["patch"], "Iv": ["patch"]},
    }
    with pytest.raises(sc.ModelError) as caught:
        sc.Model(**parts)
    offers = re.findall(r"'N': '([^']+)'", str(caught.value))
    models = [sc.Model(**parts, params={"N": text}) for text in offers]
    assert [at_start(model, "N") for model in models] == [1000, [500, 500], 1300]
    assert models[0].infected == ("I", "Iv") and models[0].structure.hosts == ("S", "I")


def test_a_pooled_tally_or_reservoir_leaves_the_size_by_age():
    model = SIR.extend(
        dims=AGES,
        states={"C": 0, "W": 0},
        state_dims={"C": [], "W": []},
        not_people=["W"],
        transitions={"infection": "S -> I + C @ beta * S * I / N", "shed": "-> W @ total(I)"},
    )
    assert model.structure.tallies == ("C",) and model.structure.scope.axes["N"] == ("age",)


def test_the_dead_are_asked_about_with_totals():
    said = refusal(STRAINED, states={"D": 0}, transitions={"death": "I -> D @ I"})
    assert "'N': 'S + total(I) + total(R)' if only the living" in said


def test_a_size_that_leaves_out_the_other_strains_is_noted():
    slip = STRAINED.extend(params={"N": "S + I + R"})
    assert "write 'N': 'S + total(I) + total(R)'" in next(size_notes(slip.structure.scope))
    assert not list(size_notes(STRAINED.structure.scope))
    assert not list(size_notes(sc.models.host_vector_patches().structure.scope))


MISTAKES = {
    r"bare I has no stratum.*I\['a'\].*sum\(I\[j\] for j in strain\).*total\(I\)": (
        STRAINED,
        {"transitions": {"flight": "S -> @ S * I"}},
    ),
    "none of its states has 'age', so a bare omega": (
        POOLED,
        {"params": {"omega": [1, 2]}, "transitions": {"death": "R -> @ omega * R"}},
    ),
    r"'R -> S @ split \* 0.1 \* R'.*S\['young'\] in place.*for j in age": (
        POOLED,
        {"transitions": {"waning": "R -> S @ 0.1 * R"}},
    ),
    r"'R -> S after Fixed\(3\) with split'": (
        POOLED,
        {"transitions": {"waning": "R -> S after Fixed(3)"}},
    ),
    "shares of R sum to 1.4": (
        POOLED,
        {"params": {"p": [0.6, 0.8]}, "transitions": {"waning": "R -> S after Fixed(3) with p"}},
    ),
    "the stay in R differs by 'age'": (
        POOLED,
        {"params": {"p": [0.2, 0.8]}, "transitions": {"waning": "R -> S after Fixed(p) with p"}},
    ),
    r"""move="S -> I\['a'\]".*count= a number for each strain""": (
        STRAINED,
        {"interventions": {"seed": sc.Intervention(at=1, move="S -> I", count=3)}},
    ),
    "nothing says how those who move divide": (
        STRAINED,
        {"interventions": {"seed": sc.Intervention(at=1, move="S -> I", share=[0.1, 0.2])}},
    ),
    "along 'age', which 'R' lacks": (
        POOLED,
        {
            "interventions": {
                "ageing": sc.Intervention(
                    table=pd.DataFrame({"time": [1], "from": "young", "to": "old", "count": 1}),
                    move=["S", "R"],
                )
            }
        },
    ),
    "S has no 'strain', so it takes no subscript 'j'": (
        STRAINED,
        {"params": {"all": "sum(S[j] + I[j] for j in strain)"}},
    ),
    "S has no 'strain', so it takes no subscript 'a'": (STRAINED, {"params": {"x": "S['a']"}}),
    "state 'S': its counts run over 'strain', which it lacks. Give one number": (
        STRAINED,
        {"states": {"S": [500, 499]}},
    ),
    "state 'S': it lacks 'strain', so a bare n has no stratum": (
        STRAINED,
        {"states": {"S": "n"}, "params": {"n": [500, 499]}},
    ),
    "unknown dimension.*'strian'": (STRAINED, {"state_dims": {"R": ["strian"]}}),
    "unknown state in state_dims 'X'": (STRAINED, {"state_dims": {"X": []}}),
    "state_dims is a list": (STRAINED, {"state_dims": ["S"]}),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_shows_the_text_to_write(message):
    model, more = MISTAKES[message]
    assert re.search(message, refusal(model, **more))


@pytest.mark.parametrize(
    ("waning", "expected"),
    [
        ("R -> S @ split * 0.1 * R", [0.25, 0.75]),
        ("R -> S['young'] @ 0.1 * R", [1, 0]),
        ("R -> S[j] @ 0.05 * R for j in age", [0.5, 0.5]),
        ("R -> S after Exponential(mean=10) with split", [0.25, 0.75]),
    ],
)
def test_each_remedy_divides_the_people_as_it_says(waning, expected):
    model = POOLED.extend(
        states={"S": 0, "I": 0, "R": 1000},
        params={"split": [0.25, 0.75]},
        transitions={"waning": waning},
    )
    end = sc.simulate(model, [0, 10], solver="ode").counts.sel(state="S", time=10)
    assert end.values == pytest.approx([632.1206 * share for share in expected], rel=1e-5)


def test_counts_are_matched_to_the_states_own_dimensions():
    model = sc.Model({"S": [1, 2], "V": [3, 4]}, dims=AGES | STRAINS, state_dims=OWN)
    assert [model.states[s].dims for s in "SV"] == [("age",), ("strain",)]
    assert model.replace(V=[5, 6]).states["V"].dims == ("strain",)
    assert (
        model
        == sc.Model.from_json(model.to_json())
        != model.extend(state_dims={"V": ["age", "strain"]})
    )


OWN = {"S": ["age"], "V": "strain"}


@pytest.mark.parametrize("size", [{}, {"N": 1001}, {"N": "S + total(I + R)"}])
def test_a_condition_counts_a_shared_state_once(size):
    twin = sc.simulate(SIR.replace(I=2), 200, until="I / N > 0.1", solver="ode")
    run = sc.simulate(STRAINED.extend(params=size), 200, until="I / N > 0.1", solver="ode")
    assert float(run.stop_time) == pytest.approx(float(twin.stop_time), rel=1e-5)


@pytest.mark.parametrize(
    ("amount", "value"),
    [
        ("I / N", 100 / 1099),
        ("Iv / (Sv + Iv)", 30 / 2030),
        ("I + Iv", 130),
        ("total(present)", 1099),
        ("I['adult'] * Iv['forest']", 1000),
    ],
)
def test_a_condition_totals_hosts_and_vectors_each_over_their_own(amount, value):
    model = sc.models.host_vector_patches(I={"adult": 100}, Iv=10)
    for factor, stops in ((0.999, True), (1.001, False)):
        until = f"{amount} > {factor * value}"
        run = sc.simulate(model, [0, 1e-9], solver="gillespie", seed=1, until=until)
        assert bool(run.stop_time == 0) == stops

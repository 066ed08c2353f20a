"""Theory's notes and refusals, where its assumptions fail."""

import warnings

import numpy as np
import pytest

import stochcomp as sc
from stochcomp.theory import (
    growth_rate,
    next_generation,
    outbreak_size,
    p_extinct,
    p_extinct_now,
    r0,
)

Do = sc.Intervention
pytestmark = pytest.mark.filterwarnings("error::stochcomp.ValidityWarning")


def sizes(model):
    return outbreak_size(model, 3)


def branching(model):
    return sc.ensemble(model, 5, 2, solver="gillespie", seed=1, branching=True)


MEANS, FATES = [r0, growth_rate, next_generation], [p_extinct, p_extinct_now, sizes, branching]
every_question = pytest.mark.parametrize("question", MEANS + FATES)


def only_note(question, model):
    with warnings.catch_warnings(record=True, action="always") as caught:
        answer = question(model)
    (warning,) = caught
    assert (warning.category, warning.filename) == (sc.ValidityWarning, __file__)
    assert not hasattr(answer, "attrs") or answer.attrs["notes"] == str(warning.message)
    return str(warning.message)


def households(size=4, n=500, **values):
    first = np.arange(n) == 0
    return sc.Model(
        {"S": size - first, "I": first, "R": 0},
        {"home": 0.2, "gamma": 0.2},
        {
            "infection": "S -> I @ S * (home * I + 1e-5 * sum(I[j] for j in h))",
            "recovery": "I -> R @ gamma * I",
        },
        dims={"h": range(n)},
    ).replace(**values)


def with_infection(rate, **values):
    return sc.models.sir(**values).extend(transitions={"infection": f"S -> I @ {rate}"})


@every_question
def test_ready_models_are_silent(question):
    for name in "si sis sir sirs seir open_sir birth_death cholera host_vector".split():  # noqa: SIM905
        question(getattr(sc.models, name)())
    question(sc.models.sir(S=990, I=10))
    question(with_infection("3e-4 * S * I"))


@every_question
def test_households_are_refused(question):
    with pytest.raises(sc.ModelError, match="full runs"):
        question(households(n=50))


def test_the_limit_is_a_tenth_of_the_susceptibles():
    assert p_extinct(households(30, 5, home=0.019)) < 1
    with pytest.raises(sc.ModelError, match="full runs"):
        p_extinct(households(30, 5, home=0.021))
    with pytest.raises(sc.ModelError, match="full runs"):
        p_extinct(households())


def test_households_that_mix_later_or_through_water():
    water = households(n=5).extend(
        states={"W": 0},
        not_people=["W"],
        transitions={"infection": "S -> I @ home * S * W", "in": "-> W @ I", "out": "W -> @ W"},
    )
    for model in (water, households(n=5, home=sc.steps({0: 0, 1: 0.2}))):
        with pytest.raises(sc.ModelError, match="full runs"):
            p_extinct(model)


def test_couples_with_a_stratum_for_each_partner():
    model = households(2, 3).extend(
        dims={"sex": ["f", "m"]},
        states={"S": [[0, 1], [1, 1], [1, 1]], "I": [[1, 0], [0, 0], [0, 0]]},
        params={"C": [[0, 1], [1, 0]], "home": 0.6},
        transitions={"infection": "S -> I @ home * S * sum(C[sex, j] * I[j] for j in sex)"},
    )
    assert "full runs" in only_note(p_extinct, model)


def test_a_case_that_moves_on_quickly_uses_up_no_stratum():
    travel = {"travel": "I -> I[q] @ I for q in h"}
    assert r0(households(n=20).extend(transitions=travel)) == pytest.approx(3.95, abs=0.01)


def test_a_small_stratum_that_hardly_matters_is_refused_too():
    model = sc.models.sir().extend(
        dims={"place": ["town", "farm"]}, states={"S": [9999, 4], "I": [1, 0]}
    )
    model = model.replace(beta=[0.3, 0.1])
    with pytest.raises(sc.ModelError, match="'farm'.*full runs"):
        r0(model)


@every_question
def test_one_small_population_gets_a_note(question):
    assert "master" in only_note(question, sc.models.sir(S=25))


def test_a_lone_case_is_not_refused():
    with pytest.warns(sc.ValidityWarning) as caught:
        assert p_extinct(sc.models.sir(S=3)) == pytest.approx(1 / 3)
    assert "master" in str(caught[0].message)


def test_shares_are_not_few_people():
    assert r0(sc.models.sir(S=0.999, I=0.001)) == pytest.approx(3)
    assert r0(households(n=3, S=0.999, I=0.001)) == pytest.approx(1, abs=0.01)


@every_question
def test_many_infected(question):
    with pytest.raises(sc.ModelError, match=r"1\.29.*0\.9.*theory\.rt"):
        question(sc.models.sir(S=300, I=300, R=400))
    assert "theory.rt" in only_note(question, sc.models.sir(S=900, I=100))
    question(sc.models.sir(S=970, I=30))


@pytest.mark.parametrize(
    "model",
    [
        sc.models.sir(S=0.3, I=0.3, R=0.4),
        sc.models.seir(S=700, E=300, I=0),
        sc.models.host_vector(S=70, I=30, Sv=10_000),
        with_infection("beta * S * I / (S + I + R)", S=700, I=300),
        with_infection("S * (1 - exp(-beta * I / N))", S=700, I=300),
        sc.models.sir(S=700, I=300).extend(dims={"patch": range(300)}),
        sc.models.sir().extend(interventions={"seed": Do(at=0, set={"I": 300})}),
        sc.models.sir().extend(interventions={"seed": Do(at=0, move="S -> I", share=0.3)}),
    ],
)
def test_many_infected_however_written(model):
    with pytest.raises(sc.ModelError, match=r"theory\.rt"):
        r0(model)


def test_many_cases_who_die_out_either_way():
    doomed = sc.models.sir(S=100, I=400, R=500)
    assert "theory.rt" in only_note(p_extinct, doomed)
    with pytest.raises(sc.ModelError, match=r"0\.5 .* 0\.3\. "):
        r0(doomed)


def test_the_equilibrium_of_an_endemic_start():
    endemic = sc.models.sirs(S=300, I=300, R=400)
    assert r0(endemic, at="equilibrium") == pytest.approx(3)
    by_density = endemic.extend(transitions={"infection": "S -> I @ beta * S * I / 1000"})
    with pytest.raises(sc.ModelError, match=r"2\.1 .* 3\. .*theory\.rt"):
        r0(by_density.extend(dims={"age": range(2)}), at="equilibrium")


@pytest.mark.parametrize("question", FATES)
def test_rates_that_bend_among_the_first_cases(question):
    traced = with_infection("beta * S * I / N * (1 if I < 5 else 0.1)")
    assert "0.297" in only_note(question, traced)
    question(with_infection("beta * S * min(I, 50) / N"))
    question(with_infection("S * (1 - exp(-beta * I / (S + I + R)))"))


def test_an_amount_that_goes_by_the_infected():
    rings = sc.models.sir().extend(interventions={"rings": Do(at=5, move="S -> R", count="9 * I")})
    assert r0(rings) == pytest.approx(3)
    assert "'rings'" in only_note(lambda model: r0(model, at=9), rings)


def test_many_infected_outside_n_change_nothing():
    assert r0(with_infection("beta * S * I / 1000", S=300, I=300, R=400)) == pytest.approx(0.9)
    assert r0(sc.models.birth_death(X=500)) == pytest.approx(1.5)


@every_question
def test_a_missing_n(question):
    assert "R0 is 2,997" in (note := only_note(question, with_infection("0.3 * S * I")))
    assert "/ N" in note


def test_a_missing_n_among_strata():
    rate = {"infection": "S -> I @ beta * S * sum(I[j] for j in age)"}
    model = sc.models.sir().extend(dims={"age": range(3)}, transitions=rate)
    assert "/ N" in only_note(r0, model)


def test_a_large_r0_that_does_not_grow_is_left_alone():
    assert r0(sc.models.sir(S=10**6, beta=20)) == pytest.approx(200)


@pytest.mark.parametrize("solver", ["gillespie", "tau", "binomial", "abm", "ode"])
def test_a_missing_n_reaches_those_who_only_simulate(solver):
    with warnings.catch_warnings(action="ignore"):
        run = sc.simulate(with_infection("0.3 * S * I"), 1, solver=solver, seed=1)
    assert run.attrs["notes"].count("/ N") == 1


def test_the_ode_keeps_its_note_where_theory_refuses():
    with pytest.warns(sc.ValidityWarning, match="at least.*dying out"):
        sc.simulate(households(n=50), 5, solver="ode")


def test_a_condition_that_holds_already():
    def locked(when):
        return sc.models.sir(I=5).extend(interventions={"lock": Do(when=when, set={"beta": 0.05})})

    assert r0(locked("I > 50")) == r0(locked("t > 30")) == pytest.approx(3)
    for question in (r0, p_extinct_now):
        assert "'lock'" in only_note(question, locked("I > 2"))
    with pytest.raises(sc.ModelError, match=r"'lock'.*at="):
        r0(locked("t > 30"), at=40)
    assert "may have fired" in only_note(lambda m: r0(m, at=40), locked("30 < t < 31"))

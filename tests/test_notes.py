"""The doubts about `ode` and `gillespie` are raised when they should be, and only then."""

import warnings

import pandas as pd
import pytest

import stochcomp as sc

LARGE = sc.models.sir(S=10**6, I=100)


@pytest.mark.parametrize(
    "model, times, options, message",
    [
        (sc.models.sir(), 160, {}, "33.3% chance of dying out"),
        (sc.models.sir(), pd.date_range("2024-01-01", periods=9), {}, "33.3% chance"),
        (LARGE, 160, {"sweep": {"I": [4, 100]}}, "1.2% chance"),
        (sc.models.sir(S=30, I=10), 160, {}, "population of 40 is small"),
        (
            sc.models.open_sir(S=10**5, I=100, mu=1e-3),
            [0, 2000],
            {},
            "falls to 0.01.* and rises again",
        ),
    ],
)
def test_a_curve_in_doubt_says_so_once(model, times, options, message):
    with pytest.warns(sc.ValidityWarning, match=message) as caught:
        result = sc.ensemble(model, times, 1, solver="ode", **options)
    assert [str(each.message) for each in caught] == result.attrs["notes"].split("\n")
    assert len(caught) == 1 and caught[0].filename == __file__


@pytest.mark.parametrize(
    "model",
    [
        LARGE,
        LARGE.replace(I=5),
        LARGE.replace(beta=0.05),
        LARGE.replace(S=0.99, I=0.01),
        sc.models.cholera(I=50),
    ],
)
@pytest.mark.parametrize("solver", ["ode", "gillespie"])
def test_a_sound_run_is_silent(model, solver):
    if solver == "gillespie":
        model = model.replace(S=1000, I=10)
    with warnings.catch_warnings(action="error"):
        assert sc.simulate(model, 400, solver=solver, seed=1).attrs["notes"] == ""


@pytest.mark.parametrize(
    "model, events",
    [
        (sc.models.sir(S=10**11, I=100), r"1\.9e\+11"),
        (sc.models.birth_death(X=100, death=0, birth=0.1), r"2\.4e\+19"),
    ],
    ids=["many people", "growth"],
)
def test_a_long_exact_call_gives_its_number_of_events(model, events):
    with (
        warnings.catch_warnings(action="error"),
        pytest.raises(sc.ValidityWarning, match=f"{events} events.*'tau'"),
    ):
        sc.simulate(model, 400, solver="gillespie", seed=1)


def test_check_agrees_with_the_runs():
    fast = sc.models.sir(S=10**6, I=100, beta=1, gamma=0.5)
    table = sc.check(
        fast, 60, ["gillespie", "tau", "binomial", sc.solvers.binomial(dt=1), "ode"]
    ).to_pandas()
    assert table.verdict.tolist() == ["sound", "sound", "sound", "in doubt", "sound"]
    assert "2.54" in table.notes["binomial(dt=1.0)"] and table.work["binomial(dt=1.0)"] == 60
    events = sc.simulate(fast, 60, solver="gillespie", seed=1).flows.sum().item()
    assert table.work["gillespie"] == pytest.approx(events, rel=0.01)


def test_compare_takes_individuals_as_its_reference_where_stages_are_not_exact():
    model = sc.models.sir(S=2000, beta=0.4).extend(
        transitions={"recovery": "I -> R after LogNormal(mean=5, sd=2)"}
    )
    result = sc.compare(model, pd.date_range("2024-01-01", periods=200), ["gillespie"], 300, seed=1)
    assert (
        result.solver.values.tolist() == ["abm", "gillespie"] and "stages" in result.notes[1].item()
    )
    assert result.estimate.notnull().all() and (result.bias_low[1] <= result.bias_high[1]).all()

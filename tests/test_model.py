"""The model as data, and what bad input is told."""

import copy
import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import stochcomp as sc
from stochcomp.compiler import program

SIR = sc.models.sir()
AGES = {"age": ["young", "old"]}
Do = sc.Intervention


def rich_model():
    register = pd.DataFrame({"time": ["2024-03-02"], "from": [1], "to": [2], "count": [3]})
    return sc.Model(
        {"S": {"young": 50, "old": 30}, "I": {("old", 1): 2}, "R": 0, "W": 0.5},
        {
            "β": sc.linear({"2024-03-01": [0.3, 0.2], "2024-03-09 12:00": 0.1}),
            "C": [[1, 2], [0, 1]],
            "k": 4,
            "p": 0.5,
        },
        {
            "infection": "S -> I @ β * S * (W + sum(C[age, j] * I[j] for j in age)) / N",
            "recovery": "I -> R after Gamma(mean=k, shape=2)",
            "shedding": "-> W @ I",
            "decay": "W -> @ W",
        },
        dims={**AGES, "farm": [1, 2, 3]},
        not_people=["W"],
        interventions={
            "doses": Do(at=["2024-03-03", 5], move="S -> R", share="p"),
            "closure": Do(when="I > 20", set={"C": np.eye(2)}, lasts=3, repeat=True),
            "trade": Do(table=register, move=["S", "I"]),
        },
    )


@pytest.mark.parametrize(
    "again",
    [
        lambda m: sc.Model.from_json(m.to_json()),
        lambda m: pickle.loads(pickle.dumps(m)),
        copy.deepcopy,
    ],
)
def test_a_model_round_trips(again):
    model, dates = rich_model(), pd.date_range("2024-03-01", periods=12)
    assert again(model) == model and hash(again(model)) == hash(model)
    assert again(model) != model.replace(p=0.4)
    xr.testing.assert_identical(
        *(sc.ensemble(m, dates, 5, solver="gillespie", seed=1) for m in (model, again(model)))
    )


@pytest.mark.parametrize("options", [{}, {"index_col": 0}, {"index_col": 0, "parse_dates": True}])
def test_a_schedule_from_a_file_and_a_length_of_time(options):
    frame = pd.read_csv(io.StringIO("date,beta\n2021-01-01,0.3\n2021-02-01,0.1\n,\n"), **options)
    assert SIR.replace(beta=sc.steps(frame)) == SIR.replace(
        beta=sc.steps({"2021-01-01": 0.3, "2021-02-01": 0.1})
    )
    first, second = (
        SIR.extend(interventions={"x": Do(at=1, set={"beta": 0}, lasts=lasts)})
        for lasts in (pd.Timedelta(weeks=2), 14)
    )
    assert first == second


def test_a_model_cannot_be_changed():
    counts = np.array([1.0, 2.0])
    model = SIR.extend(dims=AGES, states={"I": counts})
    counts[0] = 9
    assert np.array(model.states["I"]).tolist() == [1, 2]
    with pytest.raises(AttributeError, match="replace"):
        model.params = {}
    with pytest.raises(TypeError):
        model.params["beta"] = 1


def with_rate(rate, **params):
    return SIR.extend(params=params, transitions={"recovery": f"I -> R @ {rate}"})


def run(model=SIR, times=10, n_runs=2, **options):
    return sc.ensemble(model, times, n_runs, **{"solver": "gillespie", **options})


MISTAKES = [
    (lambda: with_rate("gama * I"), "'recovery'.*'gama'. Did you mean 'gamma'"),
    (lambda: SIR.extend(transitions={"x": "S -> Q @ S"}), "unknown state 'Q'"),
    (lambda: SIR.extend(transitions={"x": "S => I @ S"}), "'x': expected '->'.*like"),
    (lambda: SIR.extend(transitions={"x": "S -> I"}), "'@' and a rate"),
    (lambda: with_rate("gamma I"), "expected an operator"),
    (lambda: with_rate("gamma"), r"'gamma \* I'.*'gamma \* \(I > 0\)'"),
    (lambda: with_rate("gamma * N"), "does not depend on I"),
    (lambda: with_rate("a * I", a="b", b="2 * a"), "circular: . needs . needs"),
    (lambda: SIR.replace(beta=np.nan), "'beta'.*nan"),
    (lambda: SIR.replace(beta=None), "'beta'"),
    (lambda: SIR.replace(gamma=-0.1), "gamma is -0.1"),
    (lambda: SIR.replace(I=-1), "'I'.*-1.*negative"),
    (lambda: SIR.replace(bta=1), "Did you mean 'beta'"),
    (lambda: SIR.replace(beta=lambda t: 0.3), "Python function"),
    (lambda: SIR.extend(transitions={"x": lambda s: 1}), "Python function"),
    (lambda: SIR.extend(params={"t": 1}), "the time"),
    (lambda: SIR.extend(params={"day": "2021-01-10"}), "looks like a date"),
    (lambda: run(until="t > 2021-1-10"), "until: 2021-1-10 looks like a date"),
    (lambda: run(sweep={"beta": ["2021-01-10"]}), "is a date.*days from the first"),
    (lambda: run(sweep={"beta": [sc.steps({0: 1})]}), "only numbers can be swept"),
    (lambda: SIR.extend(params={"S": 1}), "both a state and a parameter"),
    (lambda: SIR.extend(infected=["i"]), "Did you mean 'I'"),
    (lambda: with_rate("I" + " + I" * 6000), "limit is 20,000"),
    (lambda: with_rate("(" * 500 + "I" + ")" * 500), "100 levels"),
    (lambda: with_rate("-" * 5000 + "I"), "100 levels"),
    (lambda: SIR.extend(dims={"x": range(3000), "y": range(3000)}), "limit is 10,000,000"),
    (lambda: SIR.extend(dims={"x": range(10**12)}), "limit is 10,000,000"),
    (lambda: with_rate("C * I", C=[[1, 2], [3, 4]]), "declare dims"),
    (lambda: SIR.extend(dims=AGES, params={"gamma": np.eye(2)}), "is a matrix"),
    (lambda: SIR.extend(dims=AGES, params={"gamma": {"young": 1}}), "missing: 'old'"),
    (lambda: SIR.extend(dims=AGES, transitions={"x": "-> S['yung'] @ 1"}), "Did you mean 'young'"),
    (
        lambda: SIR.extend(dims=AGES, interventions={"x": Do(at=1, move="-> I", count=3)}),
        "names its stratum",
    ),
    (lambda: SIR.extend(interventions={"x": Do(at=1, move="S -> R", share=40)}), "share is 40"),
    (lambda: SIR.extend(transitions={"recovery": "I -> R after Gamma(mean=5, sd=0)"}), "sd is 0"),
    (
        lambda: SIR.extend(transitions=["I -> R after Fixed(1)", "I -> after Fixed(2)"]),
        "needs its share",
    ),
    (
        lambda: run(SIR.extend(transitions={"recovery": "I -> R after Fixed(5)"})),
        "'abm', 'binomial' or 'ode'",
    ),
    (lambda: run(times=[0, 2, 1]), "must increase"),
    (lambda: run(times=[0, np.nan]), "nan"),
    (lambda: run(times=-1), "end time is -1"),
    (lambda: run(times="2024-01-01"), "sequence"),
    (lambda: run(n_runs=0), "n_runs is 0"),
    (lambda: run(seed=-1), "seed is -1"),
    (lambda: run(threads=0), "threads is 0"),
    (lambda: run(solver="gilespie"), "Did you mean 'gillespie'"),
    (lambda: run(solver="auto"), "same curve.*gillespie"),
    (lambda: run(until="J > 3"), "until: unknown name 'J'"),
    (lambda: run(record=["flow"]), "Did you mean 'flows'"),
    (lambda: run(SIR.replace(I=0.5)), "whole people"),
    (lambda: run(sweep={"I": [1, 1.5]}), "1.5"),
    (lambda: run(sweep={"gamma": [0.1, -0.1]}), "gamma is -0.1"),
    (lambda: run(draws={"beta": [0.3]}), "2 runs"),
    (lambda: run(sc.models.sir), "Call it first"),
]


@pytest.mark.parametrize("mistake, message", MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_is_named_before_any_compiling(mistake, message, monkeypatch):
    monkeypatch.setattr(program, "machine_code", lambda *_: pytest.fail("it compiled"))
    with pytest.raises(sc.ModelError, match=message):
        mistake()


@pytest.mark.parametrize(
    "options",
    [
        {"n_runs": 10**11},
        {"times": 10**7, "n_runs": 10**5},
        {"n_runs": 10**11, "draws": {"beta": stats.uniform()}},
    ],
)
def test_a_result_too_large_is_refused_with_its_size(options):
    with pytest.raises(sc.ModelError, match=r"needs [\d,.]+ GB.*chunks="):
        run(**options)


def test_a_sweep_may_not_change_the_number_of_stages():
    model = SIR.extend(
        params={"k": 2, "days": 5},
        transitions={"recovery": "I -> R after Gamma(mean=days, shape=k)"},
    )
    assert run(model, sweep={"days": [4, 8]}).attrs["exact"] == 1
    with pytest.raises(sc.ModelError, match="stages from 2 to 3"):
        run(model, sweep={"k": [2, 3]})
    with pytest.warns(sc.ValidityWarning, match="3 exponential stages"):
        assert run(model.replace(k=2.5)).attrs["exact"] == 0


def test_long_real_expressions_are_within_the_limits():
    states = {f"X{k}": 1 for k in range(1000)}
    params = {"p0": 1} | {f"p{k + 1}": f"(p{k} + p{k}) / 2" for k in range(300)}
    model = sc.Model(states, params | {"all": " + ".join(states)}, ["X0 -> @ p300 * X0 / all"])
    assert (run(model, 1, record=["all"])["all"].isel(time=0) == 1000).all()


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').system('touch {}')",
        "open('{}', 'w')",
        "[open('{}', 'w') for j in age]",
        "I.__class__",
    ],
)
def test_text_never_runs(text, tmp_path):
    stored = json.loads(SIR.to_json())
    stored["params"]["beta"] = text.format(tmp_path / "ran")
    result = run().assign_attrs(model=json.dumps(stored))
    with pytest.raises(sc.ModelError):
        sc.rerun(result)
    assert not (tmp_path / "ran").exists()


@given(
    st.text("SIRNtbeta01.e+-*/^%()[]<>=!,@'_ ", max_size=25)
    | st.lists(
        st.sampled_from(
            [
                *"SIt2+*/(),->",
                "beta",
                "if",
                "else",
                "not",
                "and",
                "for",
                "in",
                "sum",
                "min",
                "after",
            ]
        )
    ).map(" ".join)
)
def test_any_text_is_a_model_or_a_model_error(text):
    try:
        model = with_rate(f"I * max(0, {text})")
    except sc.ModelError:
        return
    assert model == sc.Model.from_json(model.to_json()) and "<math" in model._repr_html_()


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"format": 1}', '{"format": 2}', "[" * 10**5])
def test_what_is_not_a_stored_model_is_refused(text):
    with pytest.raises(sc.ModelError):
        sc.Model.from_json(text)


def test_names_stay_text():
    name, label = "<script>\"'\n%x $a^$", "<b>"
    model = sc.Model({"X": 3}, {}, {name: f"X['{label}'] -> @ X['{label}']"}, dims={"g": [label]})
    assert "<script>" not in model._repr_html_() and label not in model._repr_html_()
    result = run(model, 50)
    assert (result.flows.sel(transition=name).sum("time") == 3).all()
    xr.testing.assert_identical(xr.load_dataset(result.to_netcdf()), result)

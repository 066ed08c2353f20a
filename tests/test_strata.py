"""Stratified models against the same models written out, and against the final-size equation."""

import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sampling_error import assert_law, assert_mean, assert_same_law
from scipy import linalg, sparse, stats

import stochcomp as sc
from stochcomp.compiler.program import CallNeeds, SolverNeeds
from stochcomp.engine.solver import program_of
from stochcomp.methods.gillespie.solver import bounds_for
from stochcomp.native import machine

MIXING = "S -> I @ beta * S * sum(C[age, j] * I[j] / N[j] for j in age)"
CONTACTS = np.array([[2.0, 0.5, 0], [1, 1, 0.2], [0.1, 0.7, 0.6]])
AGES = ["0-19", "20-64", "65+"]


def aged(contacts=CONTACTS, **states):
    states = {"S": [30, 50, 20], "I": [0, 2, 0], **states}
    return sc.models.sir(beta=0.15).extend(
        dims={"age": AGES}, states=states, params={"C": contacts}, transitions={"infection": MIXING}
    )


def run(model, times, n_runs, **options):
    return sc.ensemble(model, times, n_runs, **{"solver": "gillespie", "seed": 1, **options})


def uses_rejection(model):
    return bool(bounds_for(program_of(model, SolverNeeds(), CallNeeds())))


def test_one_group_is_the_plain_model():
    one = sc.models.sir().extend(dims={"age": ["all"]})
    xr.testing.assert_equal(
        run(one, 100, 50).squeeze("age", drop=True), run(sc.models.sir(), 100, 50)
    )


def test_strata_equal_the_model_written_out():
    sizes, states, transitions = [30, 52, 20], {}, []
    for a, size in enumerate(sizes):
        states |= {f"S{a}": size - 2 * (a == 1), f"I{a}": 2 * (a == 1)}
        force = " + ".join(f"{CONTACTS[a, j]} * I{j} / {sizes[j]}" for j in range(3))
        transitions += [f"S{a} -> I{a} @ 0.15 * S{a} * ({force})", f"I{a} -> @ 0.1 * I{a}"]
    by_hand, by_strata = (
        run(sc.Model(states, {}, transitions), [0, 25], 50_000, seed=2),
        run(aged(), [0, 25], 50_000),
    )
    for a, age in enumerate(AGES):
        assert_same_law(
            by_hand.counts.sel(time=25, state=f"S{a}"),
            by_strata.counts.sel(time=25, state="S", age=age),
        )


def test_attack_rates_solve_the_final_size_equation():
    sizes, cases, left = np.array([3e5, 5e5, 2e5]), np.array([0, 100, 0]), np.zeros(3)
    for _ in range(500):
        left = (sizes - cases) * np.exp(-1.5 * CONTACTS @ (1 - left / sizes))
    curve = sc.simulate(aged(S=sizes - cases, I=cases), [0, 1000], solver="ode")
    np.testing.assert_allclose(curve.counts.sel(state="S", time=1000), left, rtol=1e-6)


def test_a_row_of_the_contact_matrix_is_whom_that_group_meets():
    young_meet_old = {("0-19", "65+"): 5}
    from_old, from_young = (
        run(aged(young_meet_old, I={age: 20}), 30, 20)
        .flows.sel(transition="infection")
        .sum(["run", "time"])
        for age in ("65+", "0-19")
    )
    assert (from_old > 0).values.tolist() == [True, False, False] and not from_young.any()


def test_labelled_input_is_aligned_by_label():
    frame = pd.DataFrame(CONTACTS, AGES, AGES).iloc[[2, 0, 1], [1, 2, 0]]
    forms = [
        frame,
        pd.read_csv(io.StringIO(frame.to_csv())),
        frame.stack(),
        xr.DataArray(frame, dims=["from", "to"]),
        sparse.csr_array(CONTACTS),
        sparse.coo_matrix(CONTACTS),
        frame.to_dict("index"),
    ]
    for contacts in forms:
        assert aged(contacts, S=pd.Series({"65+": 20, "0-19": 30, "20-64": 50})) == aged()


def test_labels_that_are_numbers_are_labels():
    routes = pd.read_csv(io.StringIO(",3,1,2\n1,0,0,5\n2,0,0,0\n3,0,0,0"), index_col=0)
    model = sc.Model(
        {"X": {1: 10}},
        {"M": routes},
        ["X -> X[q] @ M[patch, q] * X for q in patch"],
        dims={"patch": [3, 2, 1]},
    )
    assert (run(model, 20, 3).counts.sel(time=20, state="X", patch=2) == 10).all()


def test_births_ageing_and_two_dimensions():
    transitions = {"birth": "-> X['0-19'] @ births", "ageing": "X -> X[age + 1] @ X / width"}
    model = sc.Model(
        {"X": 0},
        {"births": {"a": 3, "b": 1}, "width": [1, 2, 1]},
        transitions,
        dims={"age": AGES, "patch": ["a", "b"]},
    )
    chain = np.array([[0, 1, 0, 0], [0, -1, 1, 0], [0, 0, -0.5, 0.5], [0, 0, 0, 0]])
    result = run(model, 3, 20_000)
    assert not result.flows.sel(transition="ageing", age="65+").any()
    for age, mean in zip(AGES, linalg.expm(3 * chain)[0, 1:], strict=True):
        assert_law(
            result.counts.sel(time=3, age=age, patch="a"), stats.poisson.pmf(range(40), 3 * mean)
        )


def ring(n, rate="1"):
    routes = sparse.eye_array(n, k=1) + sparse.eye_array(n, k=1 - n)
    return sc.Model(
        {"X": {0: 20}},
        {"M": routes},
        {"walk": f"X -> X[q] @ {rate} * M[patch, q] * X for q in patch"},
        dims={"patch": range(n)},
    )


@pytest.mark.parametrize("rate, mean", [("1", 4), ("t / 4", 2), ("(1 < t < 1.25) * 8", 2)])
def test_rejection_is_exact(rate, mean):
    model = ring(300, rate)
    assert uses_rejection(model)
    result = run(model, [0, 4], 500)
    places = np.repeat(range(300), result.counts.sel(time=4).sum(["run", "state"]).astype(int))
    assert_law(places, stats.poisson.pmf(range(30), mean))
    alone = sc.simulate(model, 4, solver="gillespie", seed=1, run=77)
    assert (alone.counts.sel(time=4) == result.counts.sel(time=4, run=77)).all()


def test_rejection_hears_of_interventions_and_conditions():
    trade = pd.DataFrame({"time": [1], "from": [0], "to": [150], "count": [30]})
    measures = {
        "trade": sc.Intervention(table=trade, move="I"),
        "cure": sc.Intervention(at=3, set={"gamma": 0.5}),
    }
    model = sc.models.sir(beta=0, gamma=0.0).extend(
        dims={"patch": range(300)},
        states={"I": {0: 40}},
        params={"gamma": "0.1 * place", "place": np.arange(300) / 150},
        interventions=measures,
    )
    assert uses_rejection(model)
    assert_mean(run(model, 4, 2000).counts.sel(state="I", time=4, patch=150), 30 * np.exp(-0.7))
    stopped = run(model, 100, 200, until="R >= 35")
    assert (stopped.flows.sel(transition="recovery").sum(["time", "patch"]) == 35).all()


def test_rates_of_very_different_sizes_leave_nothing_behind_in_the_tree():
    rates = np.where(np.arange(200) % 2, 1e15, 1e-3) * (1 + np.arange(200) / 7)
    model = sc.Model(
        {"I": 1}, {"k": rates}, ["I -> @ k * I"], dims={"patch": range(200)}, infected=["I"]
    )
    assert uses_rejection(model)
    result = run(model, [0, 100, 1e6], 300)
    assert_mean(result.counts.sel(time=100).sum(["state", "patch"]), np.exp(-100 * rates).sum())
    assert not result.counts.sel(time=1e6).any() and result.extinction_time.notnull().all()


def test_new_values_compile_nothing(monkeypatch):
    run(aged(), 5, 40)
    monkeypatch.setattr(machine, "engine_for", lambda _: pytest.fail("it compiled"))
    run(aged(2 * CONTACTS).replace(beta=0.2, I=3), 5, 40)
    swept = run(
        aged(),
        5,
        40,
        sweep={"beta": [0, 0.2], "I": {"young": {"0-19": 1}, "all": 1}},
        draws={"gamma": stats.uniform()},
    )
    assert swept.counts.sel(time=0, state="I", I="young", beta=0, run=0).values.tolist() == [
        1,
        0,
        0,
    ]
    assert not swept.flows.sel(beta=0, transition="infection").any()
    xr.testing.assert_identical(sc.rerun(xr.load_dataset(swept.to_netcdf())), swept)


def test_a_long_register_moves_every_row():
    rng, n_rows = np.random.default_rng(1), 100_000
    table = pd.DataFrame(
        {
            "time": rng.uniform(0, 50, n_rows),
            "from": rng.integers(500, size=n_rows),
            "to": rng.integers(500, size=n_rows),
            "count": rng.integers(5, size=n_rows),
        }
    )
    model = sc.models.sir(S=2000).extend(
        dims={"farm": range(500)},
        interventions={"trade": sc.Intervention(table=table, move=["S", "I", "R"])},
    )
    herds = run(model, [0, 50], 1).counts.sel(time=50).sum(["run", "state"])
    arrived, left = (np.bincount(table[end], table["count"]) for end in ("to", "from"))
    assert (herds == 2001 + arrived - left).all()

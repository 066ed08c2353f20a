"""Models on a contact network."""

import json
import pickle

import networkx as nx
import numpy as np
import pytest
import xarray as xr
from sampling_error import assert_chance, assert_law, assert_mean, assert_same_law
from scipy import linalg, sparse

import stochcomp as sc

Do = sc.Intervention
PAIR = nx.path_graph(2)


def run(model, times, n_runs, solver="abm", **options):
    return sc.ensemble(model, times, n_runs, solver=solver, seed=1 + (solver != "abm"), **options)


def last(result, state):
    return result.counts.sel(state=state).isel(time=-1)


def sir(graph, rate="tau * S * I", cases=1, params=None, **more):
    size = len(graph) if isinstance(graph, nx.Graph) else graph.shape[0]
    return sc.Model(
        {"S": size - cases, "I": cases, "R": 0},
        {"tau": 0.3, "gamma": 1} | (params or {}),
        {"infection": f"S -> I @ {rate}", "recovery": "I -> R @ gamma * I"},
        network=graph,
        **more,
    )


# Right answers


def test_a_complete_graph_is_the_well_mixed_model():
    model = sir(nx.complete_graph(10), params={"tau": 2 / 9})
    law = [
        0,
        0.33333,
        0.08640,
        0.04908,
        0.03814,
        0.03638,
        0.04079,
        0.05256,
        0.07614,
        0.11862,
        0.16854,
    ]
    assert_law(last(run(model, [0, 99], 30_000), "R"), law)


def test_a_complete_graph_with_every_feature_is_the_well_mixed_model():
    model = sc.Model(
        {"S": 37, "E": 0, "I": 3, "R": 0, "W": 0},
        {"tau": "0.02 * (1 + cos(t))", "force": "tau * I + 0.002 * W"},
        {
            "infection": "S -> E @ force * S",
            "onset": "E -> I after Gamma(mean=2, shape=2)",
            "recovery": "I -> R @ 0.3 * I",
            "death": "I -> @ 0.05 * I",
            "waning": "R -> S @ 0.1 * R",
            "shedding": "-> W @ I",
            "decay": "W -> @ 0.5 * W",
        },
        not_people=["W"],
        interventions={
            "lockdown": Do(when="I > 8", set={"tau": 0.002}, lasts=3),
            "doses": Do(at=4, move="S -> R", share=0.3),
        },
    )
    ours = run(model.extend(network=nx.complete_graph(40)), [0, 15], 2500).isel(time=-1)
    theirs = run(model, [0, 15], 2500, "gillespie").isel(time=-1)
    for name in ("counts", "flows"):
        for a, b in zip(ours[name].values.T, theirs[name].values.T, strict=True):
            assert_same_law(a, b)


@pytest.mark.parametrize(
    "text, risk",
    [
        ("S * I", lambda ill, everyone: ill),
        ("2 * S * I / N", lambda ill, everyone: 2 * ill / everyone),
        ("S * (0.2 + 3 * (I > 0.75))", lambda ill, everyone: 0.2 + 3 * (ill > 0.75)),
    ],
)
def test_a_weighted_graph_against_its_master_equation(text, risk):
    """Each of five nodes is susceptible (0), infectious (1) or dead (2)."""
    weights = np.triu(
        [[0, 0.1, 0.7, 0, 0], [0, 0, 0.2, 2, 0], [0, 0, 0, 0.3, 0], [0, 0, 0, 0, 1], [0] * 5]
    )
    weights += weights.T
    states = np.array(list(np.ndindex(*[3] * 5)))
    rates = np.zeros((243, 243))
    for k, state in enumerate(states):
        for node, near in enumerate(weights):
            step = 3 ** (4 - node)
            if state[node] == 0:
                rates[k, k + step] = risk(near @ (state == 1), max(near @ (state < 2), 1e-9))
            elif state[node] == 1:
                rates[k, k - step], rates[k, k + step] = 0.5, 0.25
    chances = linalg.expm(3 * (rates - np.diag(rates.sum(1))))[27]
    transitions = [f"S -> I @ {text}", "I -> S @ 0.5 * I", "I -> @ 0.25 * I"]
    model = sc.Model({"S": 4, "I": 1}, {}, transitions, network=weights, nodes={"I": 1})
    result = run(model, [0, 3], 40_000)
    law = np.bincount(6 * (states == 0).sum(1) + (states == 1).sum(1), chances)
    assert_law(6 * last(result, "S") + last(result, "I"), law)


def test_final_sizes_on_a_configuration_network_agree_with_eon():
    EoN = pytest.importorskip("EoN")
    degrees = np.random.default_rng(1).choice([1, 2, 4, 20], 150, p=[0.3, 0.3, 0.3, 0.1]).repeat(2)
    graph = nx.Graph(nx.configuration_model(degrees.tolist(), seed=1))
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    rng = np.random.default_rng(1)
    theirs = [EoN.fast_SIR(graph, 0.4, 1, rho=3 / 300, rng=rng)[3][-1] for _ in range(600)]
    assert_same_law(
        last(run(sir(graph, cases=3, params={"tau": 0.4}), [0, 999], 10_000), "R"), theirs
    )


def test_a_parameter_inside_a_curve_may_change_by_steps():
    params = {"p": sc.steps({0: 0.5, 1: 0.1}), "gamma": 0}
    model = sir(nx.path_graph(3), "S * (1 - (1 - p) ** I)", 2, params, nodes={"S": [1]})
    assert_chance(last(run(model, 2, 10_000), "S"), np.exp(-0.75 - 0.19))


def test_a_rate_may_choose_by_the_time():
    model = sir(
        nx.path_graph(3), "S * (I / 4 if t < 1 else I / N)", 2, {"gamma": 0}, nodes={"S": [1]}
    )
    assert_chance(last(run(model, 2, 10_000), "S"), np.exp(-0.5 - 1))


def test_no_risk_is_left_behind_by_rounding():
    star = np.zeros((4, 4))
    star[0, 1:] = star[1:, 0] = [0.1, 0.2, 0.7]
    params = {"tau": sc.steps({0: 0, 50: 1e30})}
    assert (
        last(run(sir(star, cases=3, params=params, nodes={"S": [0]}), [0, 99], 200), "S") == 1
    ).all()


def test_cases_start_at_random_or_on_named_nodes():
    graph = nx.path_graph(["ann", "bo", ("c", 1), 7])
    model = sir(graph, cases=2, params={"tau": 0}, nodes={"I": [("c", 1)]})
    starts = [set(sc.line_list(model, 1, seed=1, run=k).person.values) for k in range(40)]
    assert {frozenset(s) for s in starts} == {
        frozenset(["('c', 1)", n]) for n in ("ann", "bo", "7")
    }
    hub_or_not = run(sir(nx.star_graph(4), "S * I * (N == 1)", params={"gamma": 0}), [0, 99], 5000)
    assert_chance(last(hub_or_not, "I") == 5, 1 / 5)


def test_infectors_are_neighbours_in_proportion_to_their_weights():
    """Each of many copies has one susceptible between two in I and one in A."""
    star = np.zeros((4, 4))
    star[0, 1:] = star[1:, 0] = [1, 3, 4]
    n, nodes = 5000, np.arange(20_000)
    model = sc.Model(
        {"S": n, "I": 2 * n, "A": n},
        {},
        ["S -> I @ S * (I + 0.5 * A + 2)"],
        infected=["I", "A"],
        network=sparse.kron(sparse.eye_array(n), star),
        nodes={"S": nodes[::4], "A": nodes[3::4]},
    )
    cases = sc.line_list(model, 9, seed=1)
    new = cases.isel(case=slice(3 * n, None))
    source = cases.person.values[new.infector.fillna(0).astype(int)]
    assert_law(np.where(new.infector.isnull(), 0, source - new.person), np.array([2, 1, 3, 2]) / 8)


def test_runs_are_the_same_alone_listed_stored_and_lazy(tmp_path):
    model = sir(nx.karate_club_graph(), cases=2).extend(
        transitions={"recovery": "I -> R after Fixed(2)"}
    )
    many = run(model, 20, 12, threads=2)
    xr.testing.assert_equal(many.sel(run=9), sc.simulate(model, 20, solver="abm", seed=1, run=9))
    xr.testing.assert_equal(many, run(model, 20, 12, chunks=5).compute())
    many.to_netcdf(tmp_path / "runs.nc")
    xr.testing.assert_equal(many, sc.rerun(xr.load_dataset(tmp_path / "runs.nc")))
    ended = (sc.line_list(model, 20, seed=1, run=9).end <= many.time).sum("case")
    assert (ended == many.counts.sel(run=9, state="R")).all()
    assert (sc.outbreaks(many).final_size == last(many, "R")).all()


def test_more_initial_cases_are_fewer_susceptibles():
    model = sir(nx.karate_club_graph())
    swept = run(model, 5, 20, sweep={"I": [2, 30], "tau": [0.1, 0.2]})
    assert model.replace(I=30).states["S"] == 4
    xr.testing.assert_equal(
        swept.sel(I=30, tau=0.2, drop=True), run(model.replace(I=30, tau=0.2), 5, 20)
    )
    drawn = run(model, 1, 3, draws={"I": [1, 5, 9]})
    assert drawn.counts.sel(time=0, state="S").values.tolist() == [33, 29, 25]
    assert_mean(last(run(model.replace(tau=0, I=10), 1, 2000), "I"), 10 / np.e)
    with pytest.raises(sc.ModelError, match="need 40 nodes, and the network has 34"):
        run(model, 5, 2, sweep={"I": [2, 40]})


# The model


def test_a_network_is_part_of_the_model():
    graph = nx.karate_club_graph()
    model = sir(graph, nodes={"I": [33]})
    assert model == sc.Model.from_json(model.to_json()) == pickle.loads(pickle.dumps(model))
    assert model == sir(nx.to_scipy_sparse_array(graph, format="coo"), nodes={"I": np.array([33])})
    assert model != sir(graph) != sir(nx.to_scipy_sparse_array(graph, weight=None))
    assert model.extend(network=None) == sc.Model(model.states, model.params, model.transitions)
    assert "34 nodes, 78 weighted edges" in repr(model)
    named = sir(nx.path_graph(["<b>", "x"]), nodes={"I": "<b>"})
    assert named == sc.Model.from_json(named.to_json()) and "<b>" not in named._repr_html_()


def test_the_users_matrix_is_neither_changed_nor_shared():
    matrix = sparse.csr_array([[5.0, 2], [2, 0]])
    model = sir(matrix)
    assert matrix[0, 0] == 5
    matrix.data[:] = 9
    assert model.network.matrix().toarray().tolist() == [[0, 2], [2, 0]]


def test_a_matrix_may_be_lopsided_by_rounding():
    model = sir(np.array([[0, 0.1 + 0.2], [0.3, 0]]))
    assert model == sc.Model.from_json(model.to_json())


@pytest.mark.parametrize(
    "part, text", [("neighbours", "/////w=="), ("degrees", "CQAAAAAAAAA="), ("weights", "?A")]
)
def test_a_damaged_stored_network_is_refused(part, text):
    data = json.loads(sir(PAIR).to_json())
    data["network"][part] = text
    with pytest.raises(sc.ModelError, match="not a stored model"):
        sc.Model.from_json(json.dumps(data))


def test_auto_takes_abm_and_says_why(capsys):
    assert sc.simulate(sir(PAIR), 5).attrs["solver"] == "abm"
    assert "took 'abm': the model has a network" in capsys.readouterr().out


@pytest.mark.parametrize(
    "solver", ["gillespie", "tau", "binomial", sc.solvers.binomial(dt=1), "ode"]
)
def test_the_other_solvers_refuse(solver):
    with pytest.raises(sc.ModelError, match="has a network.*solver='abm'"):
        sc.simulate(sir(PAIR), 5, solver=solver)


MISTAKES = {
    "one way": (lambda: sir(nx.DiGraph([("a", "b")])), "from 'a' to 'b'.*to_undirected"),
    "not square": (lambda: sir(sparse.csr_array((2, 3))), r"shape \(2, 3\)"),
    "negative": (lambda: sir(np.array([[0, -1], [-1, 0]])), "weight -1"),
    "nan": (lambda: sir(nx.Graph([(0, 1, {"weight": np.nan})])), "weight nan"),
    "text": (lambda: sir(nx.Graph([(0, 1, {"weight": "close"})])), "weights are numbers"),
    "a list": (lambda: sc.models.sir().extend(network=[(0, 1)]), "it is a list"),
    "counts": (lambda: sc.models.sir().extend(network=PAIR), "add up to 1,000.*has 2 nodes"),
    "stranger": (lambda: sir(PAIR, nodes={"I": ["zed"]}), "no node 'zed'"),
    "twice": (lambda: sir(PAIR, nodes={"I": [0], "S": [0]}), "0 is named twice"),
    "too many": (lambda: sir(PAIR, nodes={"I": [0, 1]}), "I starts with 1, and nodes names 2"),
    "state": (lambda: sir(PAIR, nodes={"i": [0]}), "Did you mean 'I'"),
    "no network": (lambda: sc.models.sir().extend(nodes={"I": [0]}), "Give network="),
    "dims": (lambda: sir(PAIR, dims={"age": [1, 2]}), "cannot have dims"),
    "births": (lambda: sir(PAIR).extend(transitions={"birth": "-> S @ 1"}), "'birth'.*adds people"),
    "imports": (
        lambda: sir(PAIR, interventions={"x": Do(at=1, move="-> I", count=1)}),
        "'x'.*S -> I",
    ),
    "pairs": (lambda: sir(PAIR).extend(transitions=["S + I -> 2 R @ S * I"]), "several people"),
    "branching": (lambda: run(sir(PAIR), 5, 2, branching=True), "on a network.*until"),
    "curve": (lambda: run(sir(PAIR, "S * (1 - exp(-t * I))"), 5, 2), "'infection'.*continuously"),
    "difference": (lambda: run(sir(PAIR, "S * (I - sin(t))"), 5, 2), "'infection'.*continuously"),
    "bad rate": (lambda: run(sir(PAIR, "S * (0.5 - I)"), 5, 2), "'infection' is negative"),
}


@pytest.mark.parametrize("mistake, message", MISTAKES.values(), ids=MISTAKES)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(sc.ModelError, match=message):
        mistake()

"""Reservoirs that flow into each other, under rejection, against the matrix exponential."""

import numpy as np
import pytest
from sampling_error import assert_chance, assert_law, assert_mean
from scipy import linalg, stats

import stochcomp as sc
from benchmarks.kernels import ByRejection
from stochcomp.compiler.program import CallNeeds, SolverNeeds
from stochcomp.engine.driver import drive
from stochcomp.engine.solver import program_of
from stochcomp.methods.gillespie.river_links import Links
from stochcomp.methods.gillespie.solver import bounds_for, tables_for_rejection
from stochcomp.run.call import checked, system_of
from stochcomp.run.ensemble import read_call

N = 30
STREAMS = {
    "river": 0.8 * np.eye(N, k=1),
    "ring": 2 * np.roll(np.eye(N), 1, 1) + 0.5 * np.roll(np.eye(N), -1, 1),
    "dense": np.random.default_rng(1).random((N, N)) * (1 - np.eye(N)) / N,
}
every_stream = pytest.mark.parametrize("stream", STREAMS.values(), ids=STREAMS)


def cholera(stream, shed=5.0, **more):
    transitions = {
        "infection": "S -> I @ S * W / (40 * shed + W)",
        "recovery": "I -> R @ 0.3 * I",
        "shedding": "-> W @ shed * I",
        "decay": "W -> @ 0.4 * W",
        "stream": "W -> W[q] @ M[g, q] * W for q in g",
        **more,
    }
    states = {"S": 20, "I": 30 * (np.arange(N) == 0), "R": 0, "W": 0}
    params = {"shed": shed, "M": stream}
    return sc.Model(states, params, transitions, dims={"g": range(N)}, not_people=["W"])


def weights(stream, decay=0.4):
    return stream.T - np.diag(stream.sum(1) + decay)


def carried(b, inflow, content, length):
    system = np.zeros((N + 1, N + 1))
    system[:N, :N], system[:N, N] = b, inflow / max(scale := inflow.max(), 1)
    return (linalg.expm(system * length) @ np.r_[content, max(scale, 1)])[:N]


@every_stream
def test_a_river_is_taken_by_rejection(stream):
    program = program_of(cholera(stream), SolverNeeds(), CallNeeds())
    assert bounds_for(program) and isinstance(tables_for_rejection(program)[1], Links)


@every_stream
@pytest.mark.parametrize("shed", [5.0, 1e10])
def test_the_water_follows_the_events_that_feed_it(stream, shed):
    model = cholera(
        stream, shed, spill="R -> 3 W @ 0.2 * R", drink="R + 2 W -> S @ 0.2 * R * (W > 0)"
    )
    log, result = (f(model, 4, solver="gillespie", seed=1) for f in (sc.event_log, sc.simulate))
    ill, water = (log.counts.sel(state=name).values for name in "IW")
    edges, content = np.r_[log.time, 4], np.zeros(N)
    assert len(edges) > 50
    places = np.diff(log.counts.sel(state="R"), axis=0, prepend=0).argmin(1)
    for k, (name, place) in enumerate(zip(log.transition.values, places, strict=True)):
        content[place] = max(content[place] + {"spill": 3, "drink": -2}.get(name, 0), 0)
        np.testing.assert_allclose(water[k], content, rtol=1e-7, atol=1e-7 + 1e-15 * shed)
        content = carried(weights(stream), shed * ill[k], content, edges[k + 1] - edges[k])
    last = result.counts.sel(state="W", time=4)
    np.testing.assert_allclose(last, content, rtol=1e-7, atol=1e-7 + 1e-15 * shed)


@every_stream
def test_the_counted_flows_account_for_the_water(stream):
    result = sc.simulate(cholera(stream), np.arange(0, 12, 0.13), solver="gillespie", seed=1)
    shed, decayed, left = (
        result.flows.sel(transition=k).values for k in ("shedding", "decay", "stream")
    )
    arrived = decayed / 0.4 @ stream
    np.testing.assert_allclose(left, decayed / 0.4 * stream.sum(1), atol=1e-8)
    gained = np.diff(result.counts.sel(state="W"), axis=0)
    np.testing.assert_allclose((shed - decayed - left + arrived)[1:], gained, atol=1e-7)


@every_stream
@pytest.mark.parametrize("growth", ["0", "0.6 * W"])
def test_the_water_is_always_within_its_box(stream, growth):
    model = cholera(stream, growth=f"-> W @ {growth}", spill="R -> 3 W @ 0.2 * R")
    call = read_call(model, [0, 9], range(1), ByRejection(), 1, None, False, ["counts"])
    system = system_of(checked(call)[0])
    system.prepare(np.array([0.0, 9.0]), keep=False)
    (w,), n_looks = system.workspaces, 0
    drive(w, 1)
    while w.active:
        w.lanes.due[0] = -np.inf  # one step at a time, with the water up to date
        drive(w, 1)
        if w.active:
            content, low, high = w.values[w.tables.stocks.flowing[:, :N], 0]
            assert (low - 1e-9 <= content).all() and (content <= high + 1e-9).all()
            n_looks += 1
    assert n_looks > 50 and not w.fault.kind


@every_stream
def test_those_downstream_escape_as_the_source_decides(stream):
    """A source lasts an exponential time T. The dose at each place is T times a known number."""
    transitions = ["I -> @ I", "-> W @ 5 * I", "W -> @ 0.4 * W", "S -> @ S * W"]
    transitions.append("W -> W[q] @ M[g, q] * W for q in g")
    states = {"S": 1, "I": (source := 1 * (np.arange(N) == 0)), "W": 0}
    model = sc.Model(states, {"M": stream}, transitions, dims={"g": range(N)}, not_people=["W"])
    runs = sc.ensemble(model, [0, 30], 1500, solver="gillespie", seed=1, record=["counts"])
    dose, left = linalg.solve(-weights(stream), 5 * source), runs.counts.sel(state="S", time=30)
    for place in (0, 1, 4):
        assert_chance(left.sel(g=place) == 1, 1 / (1 + dose[place]))
    assert_mean(left.sum("g"), (1 / (1 + dose)).sum())


def test_a_steady_river_gives_the_law_of_the_master_equation():
    """The same water passes every village, so each is a small SIR with a constant import."""
    local = ["S -> I @ S * (0.1 * I + 0.05 * W)", "I -> R @ 0.5 * I"]
    law = sc.master.distribution(sc.Model({"S": 10, "I": 0, "R": 0}, {"W": 2}, local), [0, 3])
    exact = np.bincount(law.counts.sel(state="S").astype(int), law.probability.sel(time=3))
    water = ["-> W @ 1", "W -> @ 0.5 * W", "W -> W[q] @ M[g, q] * W for q in g"]
    model = sc.Model(
        {"S": 10, "I": 0, "R": 0, "W": 2},
        {"M": STREAMS["ring"]},
        local + water,
        dims={"g": range(N)},
        not_people=["W"],
    )
    runs = sc.ensemble(model, [0, 3], 2000, solver="gillespie", seed=1, record=["counts"])
    assert_law(runs.counts.sel(state="S", time=3).values.ravel(), exact)


def test_a_dry_river_waits_for_its_first_spill():
    transitions = ["X -> 4 W @ 1e-6 * X", "W -> W[g + 1] @ W", "W -> @ W", "-> Y @ W"]
    states = {"X": 1 * (np.arange(N) == 0), "W": 0, "Y": 0}
    model = sc.Model(states, {}, transitions, dims={"g": range(N)}, not_people=["W"])
    runs = sc.ensemble(model, [0, 1e8], 300, solver="gillespie", seed=1, record=["counts"])
    assert_law(runs.counts.sel(state="Y", time=1e8, g=1), stats.poisson.pmf(range(20), 1))


@pytest.mark.parametrize("level", [0.1, 1e-12])
def test_a_run_stops_when_the_water_downstream_reaches_its_level(level):
    states = {"W": 0, "V": 0}
    model = sc.Model(states, {}, ["-> W @ 1", "W -> V @ W"], not_people=["W", "V"])
    time = sc.simulate(model, 9, solver=ByRejection(), seed=1, until=f"V >= {level}").stop_time
    assert float(time + np.expm1(-time)) == pytest.approx(
        level, rel=1e-4 if level < 1e-9 else 1e-8, abs=0
    )


@pytest.mark.parametrize("rate", ["3 - 4 * (X == 70)", "sqrt(69 - X)", "V - 5"])
def test_a_bad_flow_is_refused(rate):
    transitions = {"fill": f"-> W @ {rate}", "pass": "W -> V @ W", "arrival": "-> X @ 10"}
    model = sc.Model({"W": 0, "V": 0, "X": 0}, {}, transitions, not_people=["W", "V"])
    with pytest.raises(sc.ModelError, match="'fill' is (negative|undefined)"):
        sc.simulate(model, [0, 99], solver=ByRejection(), seed=1)


@pytest.mark.parametrize("shed", ["5 * total(I)", "sum(five[j] * I[j] for j in g)"])
def test_one_lake_is_fed_by_every_patch(shed):
    """Each of 200 sources lasts an exponential time, and gives everyone a dose of 0.005 a day."""
    transitions = ["I -> @ I", f"-> W @ {shed}", "W -> @ W", "S -> @ 0.001 * S * W"]
    model = sc.Model(
        {"S": 1, "I": 1, "W": 0},
        {"five": np.full(200, 5.0)},
        transitions,
        dims={"g": range(200)},
        state_dims={"W": []},
        not_people=["W"],
    )
    runs = sc.ensemble(model, [0, 30], 300, solver=ByRejection(), seed=1, record=["counts"])
    assert_mean(runs.counts.sel(state="S", time=30).mean("g"), 1.005**-200)

"""Exact events by rejection: its law, its bounds, and every feature under it."""

import numpy as np
import pytest
import xarray as xr
from sampling_error import ALARM, assert_chance, assert_law, assert_mean, assert_same_law
from scipy import integrate, stats

import stochcomp as sc
from benchmarks import workloads
from benchmarks.kernels import ByRejection, InLanes
from benchmarks.time_dsmts import CASES, score
from stochcomp.compiler.program import CallNeeds, SolverNeeds
from stochcomp.engine.driver import drive
from stochcomp.engine.solver import program_of
from stochcomp.engine.workspace import evaluate_live
from stochcomp.run.call import checked, system_of
from stochcomp.run.ensemble import read_call

Do = sc.Intervention
CONTACTS = np.array([[3, 1, 0.5], [1, 2, 1], [0.5, 1, 1]]) / 4


def run(model, times, n_runs, solver=None, **options):
    return sc.ensemble(model, times, n_runs, solver=solver or ByRejection(), seed=1, **options)


def system_for(model, end, n_runs=1):
    call = read_call(model, [0, end], range(n_runs), ByRejection(), 1, None, False, ["counts"])
    return system_of(checked(call)[0])


def mixing(force="0.4 * sum(C[g, j] * I[j] / N[j] for j in g)", **more):
    return sc.Model(
        {"S": [300, 200, 100], "I": [10, 0, 0], "R": 0},
        {"C": CONTACTS, "dip": -0.002},
        {"infection": f"S -> I @ S * ({force})", "recovery": "I -> R @ 0.1 * I", **more},
        dims={"g": range(3)},
    )


def households(n=200):
    everyone = "sum(w[j] * I[j] / N[j] for j in h)"
    return sc.Model(
        {"S": 3, "I": 1 * (np.arange(n) < 10), "R": 0},
        {"w": np.linspace(0.5, 1.5, n) / n},
        {"infection": f"S -> I @ S * (0.05 * I + 0.3 * {everyone})", "recovery": "I -> @ 0.1 * I"},
        dims={"h": range(n)},
    )


def wells(**changes):
    transitions = {
        "infection": "S -> I @ S * 0.3 * W / (200 + W)",
        "recovery": "I -> R after Gamma(mean=4, shape=2)",
        "travel": "I -> I[g + 1] @ 0.05 * I",
        "shedding": "-> W @ shed * I",
        "decay": "W -> @ 0.5 * W",
    }
    model = sc.Model(
        {"S": 40, "I": [3, 0, 0], "R": 0, "W": [0, 0, 2]},
        {"shed": 5},
        transitions,
        dims={"g": range(3)},
        not_people=["W"],
    )
    return model.extend(**changes) if changes else model


CLOSURE = {"closure": Do(when="I > 60", set={"dip": 0}, lasts=5)}
DOSES = {"doses": Do(at=[3, 9], move="S -> R", share=0.3)}
COUNTED = {
    "mixing": mixing(),
    "deaths": mixing(death="I -> @ 0.3 * I", birth="-> S @ 1"),
    "falling": mixing("0.002 * I * exp(dip * I) * (1 + dip * R) ** 2"),
    "negative factor": mixing(other="-> R @ 3 + I * (dip * (1 + sin(R)))"),
    "cliff": mixing("0.002 * I + 2 * (40 < I < 45) + 0.01 * (R % 7 == 3)"),
    "capped": mixing(care="I -> R @ min(1, R / I) * sqrt(abs(I - 20))"),
    "seasonal": mixing("0.002 * I ** 0.97 * (1 + cos(t))"),
    "moves": mixing("0.002 * I * (1 + 100 * dip)").extend(interventions=CLOSURE | DOSES),
    "hub": households(),
}
WELLS = {
    "wells": wells(),
    "jumps": wells(transitions={"spill": "R -> 20 W @ 0.02 * R", "drink": "W -> R @ 0.01 * W"}),
    "filtered": wells(transitions={"decay": "W -> @ (0.1 + 0.02 * R) * W"}),
    "warning": wells(interventions={"boil": Do(when="W > 80", set={"shed": 1}, lasts=4)} | DOSES),
    "band": wells(interventions={"boil": Do(when="80 < W < 80.01", set={"shed": 0})}),
    "seasons": wells(transitions={"decay": "W -> @ 0.5 * (1 + cos(t)) * W"}, interventions=DOSES),
    "crowded": wells(
        transitions={"decay": "W -> @ 0.1 * W + 0.01 * W * W"},
        interventions={"boil": Do(when="W > 80", set={"shed": 1}, lasts=4)},
    ),
    "rain": wells(params={"shed": sc.steps({0: 5, 6: 0, 9: 8})}),
}
STREAM = {"stream": "W -> W[g + 1] @ 0.7 * W"}
RIVERS = {
    f"river, {name}": WELLS[name].extend(transitions=STREAM)
    for name in ("wells", "jumps", "warning", "band", "rain")
}
MODELS = COUNTED | WELLS | RIVERS
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


# The bounds


@pytest.mark.parametrize("model", COUNTED.values(), ids=COUNTED)
def test_every_rate_is_always_within_its_bounds(model):
    system = system_for(model, 40, n_runs=3)  # one may die out at once
    system.prepare(np.array([0.0, 40.0]), keep=False)
    w, n_loose = system.workspaces[0], 0
    rates = w.tables.channels.rates[w.held.bounds.leaves.channel]
    drive(w, 1)
    while w.active:
        evaluate_live(w, 0)
        exact, heights = w.values[rates, 0], w.held.tree[len(w.held.tree) // 2 :][: len(rates)]
        if not (w.changed or np.isnan(w.held.tree[1])):
            assert (w.held.floors <= exact + 1e-9).all() and (exact <= heights + 1e-9).all()
            n_loose += (w.held.floors < heights).any()
        w.lanes.due[0] = -np.inf  # one step at a time
        drive(w, 1)
    assert n_loose > 100 and not w.fault.kind


@pytest.mark.parametrize("side", [0, 1])
def test_a_rate_outside_its_bounds_stops_the_run(side):
    system = system_for(mixing(), 40)
    system.prepare(np.array([0.0, 40.0]), keep=False)
    wide = system.workspaces[0].held.bounds.leaves.wide
    sound = wide.copy()
    try:
        wide[:, side] = wide[:, 1 - side]
        with pytest.raises(sc.ModelError, match="outside the bounds that were held"):
            system.run()
    finally:
        wide[:] = sound


@pytest.mark.parametrize(
    "rate, fault",
    [
        ("1e-9 * (399.5 - X)", "negative"),
        ("1e-9 * (1 + sqrt(399 - X))", "undefined"),
        ("1e-9 * (1 + (399 - X) ** 0.5)", "undefined"),
        ("1e-9 * (9 + log(400 - X))", "negative"),
        ("1e-9 / (400 - X) ** 2", "infinite"),
        ("1e-9 * (399.5 - X) * (2 + cos(t))", "negative"),
    ],
)
def test_a_bad_rate_is_found_at_the_event_that_makes_it(rate, fault):
    """It is too slow ever to be a candidate, and the count stops as soon as it is bad."""
    model = sc.Model({"X": 0, "Y": 0}, {}, {"up": "-> X @ 50 * (X < 400)", "odd": f"-> Y @ {rate}"})
    with pytest.raises(sc.ModelError, match=f"transition 'odd' is {fault} .* at time [6-9]"):
        run(model, [0, 100], 1, record=[])


def test_a_hub_that_is_undefined_is_found():
    rates = {"up": "-> X @ 1 * (X < 3)", "odd": "-> Y @ 1e-12 * sum(sqrt(2 - X[j]) for j in h)"}
    with pytest.raises(sc.ModelError, match="'odd'.* is undefined .* at time 0"):
        run(sc.Model({"X": 0, "Y": 0}, {}, rates, dims={"h": range(200)}), [0, 99], 1, record=[])


def test_nothing_is_proposed_for_ever_after_the_last_case():
    runs = run(mixing(), [0, 1e15], 50)
    assert runs.extinction_time.notnull().all()


# The law


@every_model
def test_the_two_kernels_have_one_law(model):
    ours, theirs = (run(model, [0, 8, 20], 1500, each) for each in (ByRejection(), InLanes()))
    cases = [
        each.flows.sel(transition="infection").sum(list(model.dims)) for each in (ours, theirs)
    ]
    for time in (8, 20):
        assert_same_law(*(each.sel(time=time).values for each in cases))
    for name in ("peak", "peak_time", "fade_outs"):
        assert_same_law(ours[name].values.round(), theirs[name].values.round())
    assert_same_law(*(each.extinction_time.notnull().values * 1.0 for each in (ours, theirs)))


def test_wide_boxes_keep_a_poisson_law():
    model = sc.Model({"X": 0}, {}, ["-> X @ 300", "X -> @ X"])
    present = run(model, [0, 2], 20_000, record=["counts"]).counts.sel(time=2)
    assert_law(present, stats.poisson.pmf(range(400), 300 * (1 - np.exp(-2))))


@pytest.mark.parametrize("case", CASES, ids=[case.name for case in CASES])
def test_the_discrete_stochastic_test_suite(case):
    has_many_events = case.name in ("00005", "00023")
    assert score(case, ByRejection(), 200 if has_many_events else 2000).passes(ALARM)


def test_a_hub_drives_its_rates_exactly():
    """Each of 200 sources lasts an exponential time, and their sum marks people off."""
    transitions = ["X -> @ X", "S -> @ S * sum(w[j] * X[j] for j in h)"]
    weights = np.linspace(0, 0.01, 200)
    model = sc.Model({"X": 1, "S": 1}, {"w": weights}, transitions, dims={"h": range(200)})
    left = run(model, [0, 50], 2000).counts.sel(time=50, state="S").mean("h")
    assert_mean(left, np.prod(1 / (1 + weights)))


# Reservoirs


@pytest.mark.parametrize("model", [WELLS["wells"], WELLS["filtered"]], ids=["wells", "filtered"])
def test_a_well_follows_the_events_that_feed_it(model):
    log, result = (f(model, 12, solver=ByRejection(), seed=1) for f in (sc.event_log, sc.simulate))
    counts, edges, content = log.counts.sel(g=0), np.r_[log.time, 12], 0.0
    for k, (ill, immune) in enumerate(counts.sel(state=["I", "R"]).values):
        decay = 0.5 if model is WELLS["wells"] else 0.1 + 0.02 * immune
        assert counts.sel(state="W")[k] == pytest.approx(content, rel=1e-9, abs=1e-12)
        level = 5 * ill / decay
        content = level + (content - level) * np.exp(-decay * (edges[k + 1] - edges[k]))
    assert result.counts.sel(state="W", g=0, time=12) == pytest.approx(content, rel=1e-9)
    net = result.flows.sel(transition="shedding") - result.flows.sel(transition="decay")
    np.testing.assert_allclose(net[1:], result.counts.sel(state="W").diff("time"), atol=1e-9)


def test_a_growing_reservoir_infects_at_its_own_time():
    transitions = ["-> W @ 0.5 * W + 1", "S -> I @ 0.002 * S * W * (1 + cos(t))"]
    model = sc.Model({"W": 0, "S": 1, "I": 0}, {}, transitions, not_people=["W"])
    hazard = integrate.quad(lambda t: 0.004 * np.expm1(t / 2) * (1 + np.cos(t)), 0, 8)[0]
    assert_chance(run(model, [0, 8], 20_000).counts.sel(time=8, state="S") == 1, np.exp(-hazard))


def test_a_well_with_no_formula_feels_a_brief_pulse():
    transitions = ["-> W @ 100 * exp(-((t - 50) / 0.1)**2)", "W -> @ W", "S -> I @ 0.05 * S * W"]
    model = sc.Model({"W": 0, "S": 1, "I": 0}, {}, transitions, not_people=["W"])
    runs = run(model, [0, 100], 2000)
    np.testing.assert_allclose(runs.flows[:, -1, :2], 10 * np.sqrt(np.pi), rtol=1e-5)
    assert_chance(runs.counts.sel(time=100, state="S") == 1, np.exp(-0.5 * np.sqrt(np.pi)))


def test_a_run_that_stops_on_a_count_has_its_wells_up_to_date():
    transitions = {"fill": "-> W @ 3", "arrival": "-> X @ 1"}
    model = sc.Model({"W": 0, "X": 0}, {}, transitions, not_people=["W"])
    runs = run(model, [0, 99], 20, until="X >= 5")
    np.testing.assert_allclose(runs.flows.sel(transition="fill").sum("time"), 3 * runs.stop_time)


def test_a_flow_that_is_briefly_negative_is_refused():
    transitions = {"fill": "-> W @ 3 - 4 * (X == 700)", "arrival": "-> X @ 10"}
    with pytest.raises(sc.ModelError, match="'fill' is negative"):
        run(sc.Model({"W": 0, "X": 0}, {}, transitions, not_people=["W"]), [0, 99], 1)


def test_a_run_stops_when_a_well_reaches_its_level():
    model = sc.Model({"W": 0}, {}, ["-> W @ 100", "W -> @ 0.5 * W"], not_people=["W"])
    assert run(model, 10, 1, until="W >= 100").stop_time == pytest.approx(2 * np.log(2), rel=1e-9)


# What a run depends on


@every_model
def test_a_run_depends_on_neither_the_reports_nor_its_neighbours(model):
    few = run(model, [0, 7, 20], 3, record=["counts"])
    many = run(model, np.arange(0, 20.1, 0.25), 5, threads=2)
    many = many.sel(run=few.run, time=few.time)
    xr.testing.assert_allclose(few.counts, many.counts, rtol=1e-6)  # for the reservoirs
    xr.testing.assert_equal(few.peak_time, many.peak_time)


@every_model
def test_keeping_the_state_changes_nothing(model):
    kept, plain = (system_for(model, 9, 4).advance([0, 4, 9], keep=keep) for keep in (True, False))
    np.testing.assert_array_equal(kept.counts, plain.counts)


@pytest.mark.parametrize("name", ["moves", "seasonal", "warning", "river, warning"])
def test_legs_have_the_law_of_the_whole(name):
    whole, system = (system_for(MODELS[name], 12, 1500) for _ in range(2))
    legs = [system.advance([start, start + 3]) for start in range(0, 12, 3)]
    ends = legs[-1].counts[:, -1], whole.advance([0, 12]).counts[:, -1]
    for column in (0, -3):
        assert_same_law(*(each[:, column].round() for each in ends))


def test_the_log_holds_the_events_of_the_run():
    log, result = (
        f(COUNTED["moves"], 30, solver=ByRejection(), seed=1) for f in (sc.event_log, sc.simulate)
    )
    np.testing.assert_array_equal(log.counts[-1], result.counts[-1])
    assert (log.transition == "infection").sum() == result.flows.sel(transition="infection").sum()


def test_branching_runs_die_out_as_theory_says():
    model = sc.models.sir(beta=0.2).extend(dims={"g": range(2)}, states={"I": [1, 0]})
    assert_chance(run(model, [0, 999], 4000, branching=True).extinction_time.notnull(), 0.5)


@pytest.mark.parametrize("decay", ["W -> V @ 1000 * W", "W -> @ 1000 * W * (1 + W)"])
def test_time_goes_on_when_a_reservoir_has_all_but_vanished(decay):
    """It passes through the smallest floats, where a share of it rounds to nothing."""
    transitions = ["I -> @ 0.5 * I", "-> W @ I", decay, "V -> @ 0.1 * V", "-> X @ 0.05 * V"]
    states, patches = {"I": 3, "W": 0, "V": 1, "X": 0}, {"patch": range(48)}
    system = system_for(sc.Model(states, {}, transitions, dims=patches, not_people=["W", "V"]), 3)
    system.prepare(np.array([0.0, 3.0]), keep=False)
    (w,) = system.workspaces
    drive(w, 3000)
    assert w.finished == 1


@pytest.mark.parametrize("solver", [ByRejection(), "tau"], ids=["rejection", "tau"])
@pytest.mark.parametrize(
    "rate, decay, mean",
    [
        ("W", "W", 6 * (1 - 7 * np.exp(-6))),
        ("W", "W + 0 * t", 6 * (1 - 7 * np.exp(-6))),
        ("I", "W", 3 * (1 - np.exp(-6))),
        ("t", "W", 18),
    ],
)
def test_a_rate_may_be_a_bare_name(rate, decay, mean, solver):
    """Its slot is then that of the reservoir, the count or the time."""
    transitions = ["I -> 2 W @ I", f"W -> @ {decay}", f"-> X @ {rate}"]
    model = sc.Model(
        {"I": 3, "W": 0, "X": 0}, {}, transitions, dims={"g": range(20)}, not_people=["W"]
    )
    assert_mean(run(model, [0, 6], 200, solver).counts.sel(time=6, state="X").values.ravel(), mean)


@pytest.mark.parametrize("rate", ["0.1 * ((W - 0.5) ** 2 - 0.001)", "W * (W - 0.2)"])
def test_a_rate_that_a_reservoir_makes_negative_is_called_so(rate):
    transitions = {"decay": "W -> @ W", "odd": f"-> X @ {rate}"}
    model = sc.Model({"W": 1, "X": 0}, {}, transitions, dims={"g": range(40)}, not_people=["W"])
    with pytest.raises(sc.ModelError, match="'odd'.* is negative"):
        run(model, [0, 6], 5)


def test_few_people_in_a_few_mixing_strata_go_to_the_lanes_and_compile_nothing(monkeypatch):
    many = workloads.age()
    few, solver = many.replace(S=100), sc.solvers.gillespie()
    programs = [program_of(model, SolverNeeds(), CallNeeds()) for model in (many, few)]
    assert [solver.rejects(program) for program in programs] == [True, False]
    run(many, [0, 5], 2, solver)
    monkeypatch.setattr("stochcomp.compiler.program.unrolled", None)
    monkeypatch.setattr("stochcomp.compiler.program.machine_code", None)
    one, twenty = (run(few, [0, 5], n_runs, solver) for n_runs in (1, 20))
    np.testing.assert_array_equal(one.counts[0], twenty.counts[0])


def test_a_count_that_leaves_its_box_beside_a_hazard_renews_its_rates():
    """One event takes a count and its total out of their boxes, and the first meets 0 / 0."""
    share = "S / sum(S[j] for j in patch)"
    doses = f'S -> V @ 4000 * (is_old or sum(S["old", j] for j in patch) == 0) * {share}'
    model = sc.models.sir(S=2000, I=20).extend(
        dims={"age": ["young", "old"], "patch": range(40)},
        states={"V": 0},
        params={"is_old": {"old": 1, "young": 0}},
        transitions={"waning": "V -> S @ V / 200", "doses": doses},
    )
    runs = sc.ensemble(model, [0, 25], 3, solver="gillespie", seed=1)
    given = runs.flows.sel(transition="doses").sum(["time", "age", "patch"])
    assert (abs(given - 100_000) < 4.5 * 100_000**0.5).all()

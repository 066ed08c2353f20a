"""So many people in each unit of time, by priority or in proportion."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import stochcomp as sc

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
STEPS = sc.solvers.binomial(dt=0.25)
RANDOM = ["gillespie", "tau", "binomial", STEPS, "abm"]
SOLVERS = ["ode", *RANDOM]
AGES = {"age": ["young", "old"]}


def campaign(**arguments):
    return sc.Intervention(**{"at": 0, "move": "S -> V", "rate": 40} | arguments)


def two_ages(transitions=(), people=(600, 300), params=None, **arguments):
    doses = {"doses": campaign(**{"order": ["old", "young"]} | arguments)}
    states = {"S": list(people), "V": 0}
    return sc.Model(states, params, list(transitions), dims=AGES, interventions=doses)


def run(model, times, solver, n=3, **options):
    return sc.ensemble(model, times, 1 if solver == "ode" else n, solver=solver, seed=1, **options)


def given(model, times, solver, n=3, **options):
    """By run, time and stratum."""
    return run(model, times, solver, n, **options).counts.sel(state="V").values


def assert_exact(found, wanted):
    np.testing.assert_allclose(found, np.broadcast_to(wanted, np.shape(found)), 1e-7, 1e-6)


def assert_mean(sample, wanted, bias=0.0):
    """`bias` is for a whole dose or a step, which the wanted curve lacks."""
    error = sample.std(0) / np.sqrt(len(sample))
    assert (abs(sample.mean(0) - wanted) <= 4.5 * error + bias + 1e-6 * np.abs(wanted) + 1e-6).all()


@pytest.mark.parametrize("solver", SOLVERS)
def test_doses_do_not_multiply_with_the_strata(solver):
    runs = run(two_ages(), [0, 5, 7.25, 7.5, 10, 22.25, 22.5, 40], solver)
    wanted = [[0, 0], [0, 200], [0, 290], [0, 300], [100, 300], [590, 300], [600, 300], [600, 300]]
    assert_exact(runs.counts.sel(state="V"), wanted)
    assert_exact(runs.flows.sel(transition="doses").cumsum("time"), wanted)


@pytest.mark.parametrize("solver", SOLVERS)
def test_without_an_order_people_are_drawn_without_replacement(solver):
    old = given(two_ages(order=None), [0, 10, 30], solver, 2000)
    assert_exact(old.sum(-1), [0, 400, 900])
    assert_mean(old[:, 1, 1], 400 / 3)
    if solver != "ode":
        ratio = old[:, 1, 1].var() / stats.hypergeom(900, 300, 400).var()
        assert abs(ratio - 1) < 4.5 * np.sqrt(2 / 2000)


@pytest.mark.parametrize("solver", SOLVERS)
def test_start_length_and_unnamed_groups(solver):
    model = two_ages(at=[2, 10], lasts=3, order=["young"])
    assert_exact(given(model, [0, 2, 4, 10, 20], solver)[..., 0], [0, 0, 80, 120, 240])
    assert_exact(given(two_ages(order="old"), [0, 30], solver)[:, -1], [0, 300])
    triggered = two_ages(at=None, when="t >= 2", delay=3, lasts=5)
    assert_exact(given(triggered, [0, 5, 6, 30], solver).sum(-1), [0, 0, 40, 200])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("rate", "by_day_4", "by_day_10"),
    [
        ("supply", 80, 200),
        (sc.steps({0: 10, 3: 0, 6: 50}), 30, 230),
        (sc.linear({0: 0, 8: 80}), 80, 480),
        ("30 * (t % 7 < 5)", 120, 240),
        ("30 + 30 * sin(pi * t)", 120, 300),
        ("total(N) / 90", 40, 100),
        ("total(N) / 90 * t", 80, 500),
    ],
)
def test_rates_that_vary(solver, rate, by_day_4, by_day_10):
    model = two_ages(params={"supply": 20}, rate=rate)
    assert_exact(given(model, [0, 4, 10], solver).sum(-1), [0, by_day_4, by_day_10])


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_group_that_refills_gets_only_what_it_needs(solver):
    """The old are done before day 9. They then need the 6 a day who wane, and the young get 34."""
    model = two_ages(["V['old'] -> S['old'] @ 0.02 * V['old']"], people=(6000, 300))
    flows = run(model, [0, 20, 60], solver, 300).flows.sel(transition="doses", time=60).values
    assert_exact(flows.sum(-1), 1600)
    assert_mean(flows[:, 1], 240, bias=0 if solver == "ode" else 1)


@pytest.mark.parametrize("solver", ["ode", "tau", "binomial"])
def test_an_emptied_group_fills_again_when_more_come_than_there_are_doses(solver):
    """From day 20 they come faster than 40,000 a day, so by day 30 there are 100,000 waiting."""
    model = two_ages(["-> S['old'] @ 2000 * t"], people=(10**7, 0), rate=40_000)
    counts = run(model, [0, 10, 30], solver, 100).counts
    assert_mean(counts.sel(state="V", time=10).values, [300_000, 100_000])
    assert_mean(
        counts.sel(state="S", time=30, age="old").values, 100_000, 0 if solver == "ode" else 500
    )


@pytest.mark.parametrize("solver", ["ode", "gillespie", "tau", "binomial", "abm"])
def test_a_rate_that_reads_what_the_doses_change(solver):
    stock = two_ages(people=(6000, 3000), rate="400 * (total(cumulative(doses)) < 3500)")
    assert_exact(given(stock, [0, 30], solver)[:, -1], [500, 3000])
    slowing = given(two_ages(people=(6000, 3000), rate="0.1 * total(S)"), [0, 10], solver)
    np.testing.assert_allclose(slowing[:, -1].sum(-1), -9000 * np.expm1(-1), 1e-3)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_noisy_supply_is_each_run_s_own(solver):
    model = two_ages(params={"luck": sc.gamma_noise(0.3, 1)}, rate="40 * luck")
    runs = run(model, range(11), solver, record=["counts", "luck"])
    supply = 40 * runs.luck.isel(time=slice(10)).sum("time")
    assert (abs(runs.counts.sel(state="V", time=10).sum("age") - supply) <= 0.5).all()


def test_durations_follow_the_unit_of_time():
    doses = campaign(at=pd.Timedelta(days=7), lasts=pd.Timedelta(days=14))
    model = sc.Model({"S": 900, "V": 0}, interventions={"doses": doses}, time_unit="week")
    assert_exact(given(model, [0, 2, 5], "ode"), [0, 40, 80])


def test_unused_doses_are_not_stored_up():
    arrive = sc.Intervention(at=10, move="-> S", count=1000)
    model = sc.Model({"S": 0, "V": 0}, interventions={"doses": campaign(), "arrive": arrive})
    for solver in SOLVERS:
        assert_exact(given(model, [0, 10, 11], solver), [0, 0, 40])


@pytest.mark.parametrize("solver", SOLVERS)
def test_several_dimensions_and_equal_tiers(solver):
    dims = {"age": ["child", "adult", "old"], "patch": ["north", "south"]}
    doses = campaign(order=[("old", "south"), "old", ["child", ("adult", "north")]], rate=100)
    model = sc.Model({"S": 100, "V": 0}, dims=dims, interventions={"doses": doses})
    assert sc.Model.from_json(model.to_json()) == model
    found = given(model, [0, 1, 3.5, 9], solver, 200)
    assert_exact(found[:, 1], [[0, 0], [0, 0], [0, 100]])
    assert_mean(found[:, 2], [[50, 50], [50, 0], [100, 100]])
    assert_exact(found[:, 3], [[100, 100], [100, 0], [100, 100]])


@pytest.mark.parametrize("solver", [*SOLVERS, sc.solvers.ode(dwells="exact")])
def test_a_source_with_a_dwell_time(solver):
    """Every stage is drawn on alike, so S / survival falls by the doses over the survival."""
    model = sc.Model(
        {"S": 5000, "V": 0},
        {},
        ["S -> after Gamma(mean=12, shape=3)"],
        interventions={"doses": campaign(rate=200)},
    )
    survival = stats.gamma(3, scale=4).sf
    wanted = survival(8) * (5000 - integrate.quad(lambda t: 200 / survival(t), 0, 8)[0])
    left = run(model, [0, 8], solver, 1 if "ode" in str(solver).lower() else 200).counts
    bias = 0.03 if solver is STEPS else 1e-3
    assert_mean(left.sel(state="S", time=8).values, wanted, bias * wanted)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_target_with_several_exits(solver):
    exits = [
        "V -> A after Exponential(mean=1) with 0.25",
        "V -> B after Exponential(mean=1) with 0.75",
    ]
    states = {"S": 400, "V": 0, "A": 0, "B": 0}
    model = sc.Model(states, {}, exits, interventions={"doses": campaign()})
    assert_mean(run(model, [0, 50], solver, 200).counts.values[:, -1], [0, 0, 100, 300])


@pytest.mark.parametrize("solver", SOLVERS)
def test_two_campaigns_at_once(solver):
    states = {"S": 400, "V": 0, "W": 0}
    rivals = {"v": campaign(rate=30), "w": campaign(move="S -> W", rate=10)}
    counts = run(sc.Model(states, interventions=rivals), [0, 5, 20], solver).counts
    assert_exact(counts[:, 1], [200, 150, 50])
    assert abs(counts[:, 2] - [0, 300, 100]).max() <= (1e-5 if solver == "ode" else 2)
    in_turn = {"second": campaign(move="V -> W", rate=80, at=5), "first": campaign()}
    counts = run(sc.Model(states | {"S": 900}, interventions=in_turn), [0, 8, 20], solver).counts
    assert_exact(counts[:, 1], [580, 80, 240])
    assert abs(counts[:, 2] - [100, 0, 800]).max() <= (1e-5 if solver == "ode" else 10)


def epidemic(size, n_patches=1, **arguments):
    dims = {"age": ["young", "old"], "patch": range(n_patches)}
    model = sc.models.sir(S=size, I=size // 100).extend(dims=dims, states={"V": 0})
    return model.extend(transitions={"waning": "V -> S @ V / 200"}, **arguments)


@pytest.mark.parametrize("n_patches", [1, 40])
def test_every_solver_agrees_with_the_campaign_written_as_guards(n_patches):
    """Forty patches go by rejection, and in blocks."""
    size = 8000 if n_patches == 1 else 2000
    supply = size * n_patches / 20
    mine = "sum(S[j] for j in patch)"
    guards = f'S -> V @ {supply} * (is_old or sum(S["old", j] for j in patch) == 0) * S / {mine}'
    written = epidemic(size, n_patches, params={"is_old": {"old": 1, "young": 0}})
    written = written.extend(transitions={"doses": guards})
    model = epidemic(
        size, n_patches, interventions={"doses": campaign(rate=supply, order=["old", "young"])}
    )
    wanted = run(written, [0, 15, 30, 60], "ode").counts.sum("patch").values[0]
    found = run(model, [0, 15, 30, 60], "ode").counts.sum("patch").values[0]
    np.testing.assert_allclose(found, wanted, 1e-6, 1e-2)
    n_runs = 100 if n_patches == 1 else 10
    # Patches of few cases lag the curve on average, so runs are compared with runs of the guards.
    wanted = run(written, [0, 15, 30, 60], "gillespie", n_runs).counts.sum("patch").values
    for solver in ("gillespie", "tau", "binomial", "abm"):
        found = run(model, [0, 15, 30, 60], solver, n_runs).counts.sum("patch").values
        error = np.sqrt((found.var(0, ddof=1) + wanted.var(0, ddof=1)) / n_runs)
        assert (
            abs(found.mean(0) - wanted.mean(0)) <= 4.5 * error + 1
        ).all()  # the queue for a Poisson dose


@pytest.mark.parametrize("solver", ["gillespie", "tau", "binomial", STEPS, "ode"])
def test_a_run_does_not_depend_on_its_company(solver):
    doses = campaign(rate="supply", order=["old", "young"])
    model = epidemic(300, 2, params={"supply": 50}, interventions={"doses": doses})
    supplies = np.linspace(10, 200, 20)
    many = sc.ensemble(model, 40, 20, solver=solver, seed=1, draws={"supply": supplies}).counts
    alone = sc.simulate(model.replace(supply=supplies[7]), 40, solver=solver, seed=1, run=7).counts
    assert np.array_equal(many[7], alone)


@pytest.mark.parametrize("solver", ["ode", "gillespie", "tau", "binomial", "abm"])
def test_a_condition_on_the_doses_is_met_exactly(solver):
    runs = run(two_ages(people=(60_000, 30_000), rate=4000), [0, 40], solver, until="V >= 41000")
    assert_exact(runs.flows.sum(["time", "age"]), 41_000)
    np.testing.assert_allclose(runs.stop_time, 10.25, atol=1 / 4000)


@pytest.mark.parametrize("solver", ["ode", "gillespie", "tau", "binomial", STEPS])
def test_legs_give_the_doses_of_one_run(solver):
    model, leg = two_ages(rate=0.3, lasts=30), None
    for start in np.arange(0, 40, 4.0):
        leg = run(model, [start, start + 4], solver, start=leg, record=["counts", "snapshot"])
    assert_exact(leg.counts.sel(state="V", time=40), [0, 9])


def test_the_rate_may_change_at_a_join():
    model = two_ages(params={"supply": 40}, rate="supply")
    first = run(model, [0, 5], "tau", record=["snapshot"])
    assert_exact(
        given(model.replace(supply=10), [5, 20], "gillespie", start=first)[:, -1], [50, 300]
    )


def test_sweeps_dates_and_the_log():
    swept = given(
        two_ages(params={"supply": 1}, rate="supply"), [0, 5], "tau", sweep={"supply": [0, 9]}
    )
    assert_exact(swept.sum(-1)[..., -1].T, [0, 45])
    dated = two_ages(at="2024-01-03", lasts=pd.Timedelta(days=2))
    assert_exact(given(dated, pd.date_range("2024-01-01", periods=9), "tau")[:, -1], [0, 80])
    log = sc.event_log(two_ages(rate=2), [0, 2], seed=1)
    assert_exact(log.time, [0, 0.25, 0.75, 1.25, 1.75])


@pytest.mark.parametrize("solver", SOLVERS)
def test_states_with_their_own_dimensions_and_arrivals(solver):
    doses = {"doses": campaign(order=["old", "young"]), "in": campaign(move="-> W", rate=3)}
    model = sc.Model(
        {"S": [600, 300], "V": 0, "W": 0},
        dims=AGES,
        state_dims={"V": [], "W": []},
        interventions=doses,
    )
    runs = run(model, [0, 10], solver).sel(time=10)
    assert_exact(runs.counts.sel(state="S"), [500, 0])
    assert_exact(runs["V"], 400)
    assert_exact(runs["W"], 30)


def test_on_a_network():
    ring = np.roll(np.eye(200), 1, 0) + np.roll(np.eye(200), -1, 0)
    model = sc.models.sir(S=195, I=5, beta=0.01).extend(
        states={"V": 0}, network=ring, interventions={"doses": campaign(rate="0.1 * N")}
    )
    counts = run(model, [0, 5, 30], "abm").counts
    assert_exact(counts.sel(state="V", time=5), 100)
    assert_exact(counts.sel(state="S", time=30), 0)


@pytest.mark.parametrize(("n_patches", "is_river"), [(1, False), (100, False), (100, True)])
def test_doses_feed_a_reservoir_from_their_own_times(n_patches, is_river):
    downstream = ["W -> W[patch + 1] @ 0.5 * W"] * is_river
    model = sc.Model(
        {"S": 10, "V": 0, "W": 0},
        {},
        ["-> W @ V", "V -> S @ 1e-12 * V * W", *downstream],
        dims={"patch": range(n_patches)},
        not_people=["W"],
        interventions={"doses": campaign(rate=n_patches)},
    )
    shed = run(model, [0, 6], "gillespie").counts.sel(state="W", time=6).sum("patch")
    np.testing.assert_allclose(shed, 18 * n_patches, 1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"order": ["olde"]}, "olde"),
        ({"order": ["old", "old"]}, "entry 2"),
        ({"order": []}, "empty"),
        ({"rate": [1, 2]}, "in total"),
        ({"rate": "0.01 * N"}, "total"),
        ({"rate": -1}, "rate is -1"),
        ({"move": "-> V", "order": None}, "divide"),
        ({"move": "S['old'] -> V['old']"}, "does not run over"),
        ({"count": 3}, "one of"),
        ({"rate": None, "count": 1}, "rate= with order="),
    ],
)
def test_mistakes_are_refused(arguments, message):
    with pytest.raises(sc.ModelError, match=message):
        two_ages(**arguments)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_rate_that_turns_negative_stops_the_call(solver):
    with pytest.raises(sc.ModelError, match="doses"):
        run(two_ages(rate="5 - t"), [0, 10], solver)

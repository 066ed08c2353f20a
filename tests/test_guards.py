"""The ODE follows guards as the limit of the runs does: closed forms, in every spelling."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import stochcomp as sc

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
AGES = {"age": ["old", "young"]}


def curve(model, times, **more):
    return sc.simulate(model, times, solver="ode", **more)


def close(found, expected, rtol=1e-7):
    np.testing.assert_allclose(found, expected, rtol=rtol, atol=1e-7)


@pytest.mark.parametrize(
    "second",
    [
        "40 * (B > 0) * (A == 0)",
        "40 * (B > 0 and not A)",
        "0 * B if A else 40",
        "40 * min(B > 0, A <= 0)",
        "40 * (B != 0) * (1 - waiting)",
        "40 * (B > reserve) * (A <= reserve)",
        "40 * (A + B > 0) * (2 * A == 0)",
        "40 * (B > 0) - 40 * (A > 0) * (B > 0)",
    ],
)
@pytest.mark.parametrize("waning", [0, 0.02])
def test_the_second_group_gets_the_doses_that_the_first_leaves(second, waning):
    transitions = ["A -> V @ 40 * (A > 0)", f"B -> W @ {second}", "V -> A @ waning * V"]
    params = {"waiting": "A > 0", "reserve": 0, "waning": waning}
    model = sc.Model({"A": 300, "B": 600, "V": 0, "W": 0}, params, transitions)
    counts = curve(model, [0, 5, 15, 30]).counts
    done = -np.log(1 - 300 * waning / 40) / waning if waning else 7.5
    close(counts.sel(state="W"), [0, 0, (15 - done) * (40 - 300 * waning), 600])
    assert (counts.sel(state="A", time=[15, 30]) == 0).all()
    assert counts.sel(state="B", time=30) == 0


@pytest.mark.parametrize("stay", ["@ 0 * S", "after Gamma(mean=1e12, shape=3)"])
@pytest.mark.parametrize(
    "turn",
    [
        '(is_old or S["old"] == 0)',
        "(sum(S[j] * (is_old[j] > is_old) for j in age) == 0)",
        "(not sum((S[j] > 0) * older[age, j] for j in age))",
        "(S[age - 1] == 0)",
        "none[age - 1] + 40 * is_old * (S > 0)",
    ],
)
def test_an_emptied_stratum_leaves_its_doses_to_the_next(turn, stay):
    transitions = {
        "dose": f"S -> V @ 40 * (S > 0) * {turn}",
        "waning": "V -> S @ 0.02 * V",
        "other": f"S -> X {stay}",
    }
    params = {"is_old": [1, 0], "older": [[0, 0], [1, 0]], "none": "S == 0"}
    model = sc.Model({"S": [300, 6000], "V": 0, "X": 0}, params, transitions, dims=AGES)
    close(curve(model, [0, 30, 40]).flows.sel(transition="dose", time=40), [60, 340])


def test_sixteen_ages_are_served_in_turn_while_protection_wanes():
    sizes, waning, supply = np.linspace(500, 2000, 16), 0.004, 100
    dose = "S -> V @ supply * (S > 0) * (sum(S[j] * (rank[j] < rank) for j in age) == 0)"
    params = {"rank": np.arange(16), "supply": supply, "waning": waning}
    model = sc.Model(
        {"S": sizes, "V": 0}, params, [dose, "V -> S @ waning * V"], dims={"age": range(16)}
    )
    found = curve(model, 500).counts.sel(state="V")
    everyone = supply / waning * (1 - np.exp(-waning * found.time.values))
    close(found, np.clip(everyone[:, None] - (sizes.cumsum() - sizes), 0, sizes))


@pytest.mark.parametrize(
    "rate",
    [
        "40 * S / sum(S[j] for j in age)",
        "40 * share",
        "S * each",
        "40 * (S > 0) * share",
        "40 * share if S else 0",
        "40 * S / everyone if everyone > 0 else 0",
        "40 * (S > 0) / sum(S[j] > 0 for j in age)",
    ],
)
@pytest.mark.parametrize("waning", [0, 0.04])
def test_a_share_of_an_empty_total(rate, waning):
    params = {
        "everyone": "sum(S[j] for j in age)",
        "share": "S / everyone",
        "each": "40 / everyone",
    }
    transitions = {"dose": f"S -> V @ {rate}", "waning": f"V -> S @ {waning} * V"}
    found = curve(sc.Model({"S": [300, 600], "V": 0}, params, transitions, dims=AGES), 90)
    time = found.time.values
    given = 40 * (1 - np.exp(-waning * time)) / waning if waning else 40 * time
    close(found.counts.sel(state="V").sum("age"), np.minimum(given, 900))
    close(found.flows.sel(transition="dose", time=90), waning * np.array([300, 600]))
    assert (found.counts.sel(state="S", time=90) == 0).all()


def test_a_queue_forms_again_when_arrivals_pass_the_supply():
    transitions = ["-> S @ part * t", "S -> V @ 40 * S / sum(S[j] for j in age)"]
    model = sc.Model({"S": 0, "V": 0}, {"part": [0.25, 0.75]}, transitions, dims=AGES)
    waiting = curve(model, 80).counts.sel(state="S")
    queue = np.maximum(waiting.time.values - 40, 0) ** 2 / 2
    np.testing.assert_allclose(waiting, np.outer(queue, [0.25, 0.75]), atol=1e-5, rtol=1e-7)


@pytest.mark.parametrize("stay", ["@ H / 25", "after Gamma(mean=25, shape=4)"])
@pytest.mark.parametrize(
    "free, full",
    [
        ("(H < 50)", "(H >= 50)"),
        ("(H <= 50)", "(H > 50)"),
        ("(H < beds)", "(H == 50)"),
        ("(H / beds < 1)", "(not beds - H > 0)"),
        ("(1 - is_full)", "is_full * is_full"),
        ("(H < 50) * (100 > 2 * H)", "max(H >= 50, log(H + 1) >= log(51))"),
        ("(H < 50)", "(H > 49)"),
        ("(H <= 49)", "(H >= 50)"),
    ],
)
def test_those_who_find_no_bed_overflow(free, full, stay):
    transitions = {"in": f"-> H @ 5 * {free}", "over": f"-> X @ 5 * {full}", "out": f"H -> {stay}"}
    model = sc.Model({"H": 0, "X": 0}, {"beds": 50, "is_full": "H >= beds"}, transitions)
    found = curve(model, [0, 900, 1000])
    close(found.counts.sel(state="H")[1:], 50)
    close(found.flows.sel(time=1000), [200, 300, 200])


def test_a_ward_fills_and_empties_with_the_epidemic():
    transitions = {"admission": "I -> H @ 0.05 * I * (H < 50)", "discharge": "H -> R @ 0.1 * H"}
    model = sc.models.sir(S=9990, I=10).extend(states={"H": 0}, transitions=transitions)
    found = curve(model, 200, until="H > 50").counts
    ill, beds = found.sel(state="I"), found.sel(state="H")
    assert beds.max() == 50 and beds[-1] < 1
    assert (beds.where((ill > 100) & (ill.time > 40), 50) == 50).all()
    close(found.sum("state"), 10_000)


def test_a_total_over_strata_is_held_and_its_beds_are_shared():
    transitions = ["-> H @ need * (sum(H[j] for j in age) < 50)", "H -> @ H / 10"]
    found = curve(sc.Model({"H": 0}, {"need": [8, 2]}, transitions, dims=AGES), [0, 300])
    close(found.counts.sel(state="H", time=300), [40, 10])


@pytest.mark.parametrize(
    "beds, expected",
    [
        ("50 + t / 2", [55, 60, 65]),
        (sc.linear({0: 50, 20: 60}), [55, 60, 60]),
        (sc.steps({0: 50, 15: 70, 29: 20}), [50, 70, 70 * np.exp(-0.1)]),
        ("50 + 20 * (t > 15) - 50 * (t > 29)", [50, 70, 70 * np.exp(-0.1)]),
        ("50 + 2 * sin(t)", 50 + 2 * np.sin([10, 20, 30])),
        ("50 + 100 * (29.9 < t < 30.1)", [50, 50, 200 - 150 * np.exp(-0.01)]),
    ],
)
def test_a_threshold_that_moves(beds, expected):
    model = sc.Model({"H": 0}, {"beds": beds}, ["-> H @ 20 * (H < beds)", "H -> @ H / 10"])
    close(curve(model, [0, 10, 20, 30]).counts.sel(state="H")[1:], expected)


@pytest.mark.parametrize(
    "beta",
    [
        "0.3 if I < 100 else 0.05",
        "0.3 * (I < 100) + 0.05 * (I > 100)",
        "0.3 * exp(-2 * (I / N >= 0.01))",
        "0.3 / (1 + 9 * (I > 100))",
    ],
)
def test_feedback_holds_the_cases_at_its_threshold(beta):
    found = curve(
        sc.models.sir(S=9990, I=10).replace(beta=beta), [0, 50, 150], record=["counts", "beta"]
    )
    susceptible = found.counts.sel(state="S")
    close(found.counts.sel(state="I")[1:], 100)
    close(susceptible[1] - susceptible[2], 1000)
    close(found.beta[1:], 0.1 * 10_000 / susceptible[1:])


def test_feedback_through_a_latent_period_swings_and_comes_to_rest():
    model = sc.Model(
        {"E": 0, "I": 10},
        {},
        [
            "-> E @ (0.3 if I < 100 else 0.02) * I * (1 - t / 1000)",
            "E -> I @ E / 4",
            "I -> @ I / 10",
        ],
        interventions={"party": sc.Intervention(at=200, move="-> E", count=100)},
    )
    found = curve(model, [0, 199, 205, 600, 800]).counts

    def slopes(t, y, beta):
        return beta * y[1] * (1 - t / 1000) - y[0] / 4, y[0] / 4 - y[1] / 10

    def free(span, start, beta):
        return solve_ivp(slopes, span, start, args=(beta,), rtol=1e-10, atol=1e-10).y[:, -1]

    expected = [
        [40, 100],
        free((200, 205), [140, 100], 0.02),
        [40, 100],
        free((2000 / 3, 800), [40, 100], 0.3),
    ]
    close(found[1:], expected, 1e-5)


def test_a_peak_that_barely_passes_a_threshold_is_seen():
    model = sc.Model(
        {"X": 0, "over": 0}, {}, ["-> X @ 2", "X -> @ t * (X > 0) / 25", "-> over @ X > 49.999"]
    )
    close(curve(model, [0, 90]).counts.sel(state="over")[-1], 2 * np.sqrt(0.05), 1e-6)


def test_a_transition_takes_no_more_than_arrives():
    transitions = {"pair": "A + B -> C @ 5 + 0.1 * A * B", "a": "-> A @ 2", "b": "-> B @ 1"}
    found = curve(sc.Model({"A": 0, "B": 0, "C": 0}, {}, transitions), 10).counts
    close(found.sel(time=10), [10, 0, 10])


def test_interventions_move_a_curve_off_its_boundary_and_onto_it():
    interventions = {
        "surge": sc.Intervention(at=20, move="-> H", count=50),
        "more": sc.Intervention(at=40, set={"beds": 60}, lasts=10),
        "exactly": sc.Intervention(at=51, set={"H": 50}),
    }
    transitions = ["-> H @ 20 * (H < beds)", "H -> @ H / 10"]
    model = sc.Model({"H": 50}, {"beds": 50}, transitions, interventions=interventions)
    found = curve(model, [0, 19, 22, 39, 49, 50.5, 52]).counts.sel(state="H")
    close(found, [50, 50, 100 * np.exp(-0.2), 50, 60, 60 * np.exp(-0.05), 50])


def test_each_case_of_a_sweep_starts_afresh():
    model = sc.Model({"H": 30}, {"beds": 50}, ["-> H @ 20 * (H < beds)", "H -> @ H / 10"])
    found = sc.ensemble(model, [0, 400], 1, solver="ode", sweep={"beds": [50, 0, 30, 500, 10]})
    close(found.counts.sel(time=400).values.ravel(), [50, 0, 30, 200, 10])


def test_a_stiff_model_slides_too():
    transitions = [
        "-> H @ 20 * (H < 50)",
        "H -> A @ H / 10",
        "A -> B @ 1e7 * A",
        "B -> A @ 1e7 * B",
    ]
    found = curve(sc.Model({"H": 50, "A": 0, "B": 0}, {}, transitions), 100).counts
    close(found.sel(time=100), [50, 250, 250])


def test_what_has_no_one_answer_is_refused_by_name():
    model = sc.models.sir(S=9990, I=10).replace(beta="0.3 if I < 100 else 0.05")
    with pytest.raises(sc.ModelError, match="guard in 'infection'.*opposites"):
        curve(model.extend(states={"T": 0}, not_people=["T"], transitions=["-> T @ I > 100"]), 100)
    with pytest.raises(sc.ModelError, match="cannot get past t = 10.*floor"):
        curve(sc.Model({"X": 0}, {}, ["-> X @ 1", "X -> @ 5 * floor(X / 10)"]), 100)


def test_wards_that_are_full_together():
    wards = ["-> A @ 5 * (A < 50)", "A -> @ A / 25", "B -> @ B / 25", "-> X @ 5 * (A >= 50 <= B)"]

    def turned_away(*more):
        model = sc.Model({"A": 50, "B": 50, "X": 0}, {}, [*wards, *more])
        return curve(model, [0, 100]).counts.sel(state="X", time=100)

    own, overflow = "-> B @ 4 * (B < 50)", "-> B @ 5 * (A >= 50) * (B < 50)"
    close(turned_away(own), 500 * 0.6 * 0.5)
    close(turned_away(overflow), 100)
    with pytest.raises(sc.ModelError, match="guards that act on each other"):
        turned_away(own, overflow)


def test_a_count_of_full_wards_is_written_out_or_refused():
    def days(count):
        transitions = ["-> H @ 5 * (H < 50)", "H -> @ H / 25", f"-> X @ {count} >= 2"]
        model = sc.Model({"H": 50, "X": 0}, {}, transitions, dims=AGES)
        return curve(model, [0, 100]).counts.sel(state="X", time=100)

    close(days('(H["old"] >= 50) + (H["young"] >= 50)'), 36)
    with pytest.raises(sc.ModelError, match="curved function of a sum"):
        days("sum(H[j] >= 50 for j in age)")


def test_at_least_one_person_is_anyone():
    transitions = ["A -> V @ 40 * (A >= 1)", "B -> V @ 40 * (B >= 1) * (A < 1)"]
    close(
        curve(sc.Model({"A": 300, "B": 600, "V": 0}, {}, transitions), 30).counts[-1], [0, 0, 900]
    )


def test_a_guard_on_a_state_that_only_dwindles_is_noted():
    def notes(first):
        transitions = {"first": f"A -> @ {first}", "second": "B -> @ 40 * (B > 0) * (A == 0)"}
        return curve(sc.Model({"A": 300, "B": 600}, {}, transitions), 60).attrs["notes"]

    assert "'second' asks whether a state is empty" in notes("A / 2")
    assert notes("40 * (A > 0)") == notes("40 * (A > 0) + A / 2") == ""


@pytest.mark.parametrize("cases", [1e-6, [0.01, 0]])
def test_a_model_in_shares_is_not_called_small(cases):
    model = sc.models.sir().extend(dims=AGES, states={"S": 1, "I": cases})
    assert curve(model, 100).attrs["notes"] == ""
    assert curve(sc.models.sir(S=1, I=1e-6), 100).attrs["notes"] == ""


def test_small_amounts_keep_their_digits():
    chain = sc.Model({"A": 1e-12, "B": 0, "C": 0, "D": 1e9}, {}, ["A -> B @ 3 * A", "B -> C @ B"])
    found = curve(chain, [0, 3]).counts.sel(state="B", time=3)
    np.testing.assert_allclose(found, 1.5e-12 * (np.exp(-3) - np.exp(-9)), rtol=1e-7)


@pytest.mark.parametrize("wait", [150, 1000])
@pytest.mark.parametrize("fast", [0, 1e6])
def test_an_infection_comes_back_from_a_deep_trough(wait, fast):
    model = sc.Model(
        {"I": 100, "A": 1, "B": 0},
        {"beta": sc.steps({0: 0, wait: 1.5})},
        ["-> I @ beta * I", "I -> @ 0.5 * I", f"A -> B @ {fast} * A", f"B -> A @ {fast} * B"],
        infected=["I"],
    )
    found = curve(model, [0, 1.5 * wait])
    close(found.counts.sel(state="I")[-1], 100, 1e-4)
    assert f"falls to {100 * np.exp(-wait / 2):.2g} and rises" in found.attrs["notes"]


@pytest.mark.parametrize("times", [[0, 600], np.arange(0, 600, 7)])
@pytest.mark.parametrize("fast", [0, 1e6])
def test_the_peak_is_that_of_the_curve(times, fast):
    model = sc.models.sir(S=9990, I=10, beta=1.5, gamma=0.5).extend(
        states={"W": 0}, not_people=["W"], transitions=["-> W @ R", f"W -> @ {fast} * W"]
    )
    found = curve(model, times)
    close(found.peak, 10_000 - 10_000 / 3 * (1 + np.log(3 * 0.999)))
    when = brentq(lambda t: curve(model, [0, t]).counts.sel(state="S")[-1] - 10_000 / 3, 5, 10)
    close(found.peak_time, when, 1e-5)


@pytest.mark.parametrize("solver", ["gillespie", "tau", "binomial", "abm"])
@pytest.mark.parametrize(
    "flows", [["-> W @ 2 * (W < 1.5)", "W -> @ W / 2"], ["-> W @ 0.5", "W -> @ 2 * (W > 0)"]]
)
def test_a_reservoir_held_at_a_threshold_is_refused_by_stochastic_solvers(flows, solver):
    model = sc.Model({"W": 1, "C": 0}, {}, [*flows, "-> C @ W / 10"], not_people=["W"])
    with pytest.raises(sc.ModelError, match="holds one at its threshold"):
        sc.simulate(model, [0, 100], solver=solver, seed=1)

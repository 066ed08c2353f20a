"""`chance` against closed forms and the master equation."""

import _thread
import threading
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import stochcomp as sc
from benchmarks.time_chance import CASES, births, passage, ruin
from stochcomp.inference.rare import estimating
from tests.sampling_error import ALARM, Z, assert_mean

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
BIRTHS = births()
ARRIVALS = sc.Model({"X": 0}, {"r": 1.0}, {"arrival": "-> X @ r"})
GROWTH = sc.Model({"I": 1}, {"r": 0.1}, ["I -> 2 I @ r * I"])


def asked(model, times, event, precision=0.3, **options):
    return sc.chance(model, times, event, precision, **{"solver": "gillespie", "seed": 1} | options)


def assert_agrees(found, exact, widest=0.45):
    error = np.log(found.p_high / found.p_low) / (2 * 1.96)
    assert (abs(np.log(found.p / exact)) <= Z * error).all(), f"{found.p.values}, not {exact}"
    assert (found.p_high <= (1 + widest) * found.p).all()


@pytest.mark.parametrize("name", CASES)
def test_known_chances(name):
    model, times, event, exact, options = CASES[name]()
    assert_agrees(asked(model, times, event, **options), exact)


def test_the_master_equation_with_a_deadline():
    model = sc.models.sir(S=58, I=2, beta=0.12)
    stopped = model.extend(transitions={"recovery": "I -> R @ gamma * I * (I < 30)"})
    law = sc.master.distribution(stopped, [0, 15]).marginal.sel(state="I", time=15).values
    assert law[30:].sum() < 1e-4
    assert_agrees(asked(model, 15, "I >= 30"), law[30:].sum())


def test_intervals_cover_with_a_deadline_and_the_mean_is_right():
    exact, n = passage(0.08 * np.arange(14), 0.1 * np.arange(14), 1, 8), 10
    found = xr.concat([asked(BIRTHS, 8, "I >= 14", 0.5, seed=k) for k in range(n)], "seed")
    assert (found.method == "splitting").all()
    assert stats.binom.cdf(((found.p_low < exact) & (exact < found.p_high)).sum(), n, 0.95) > ALARM
    assert_mean(found.p, exact)


def test_counting_reaches_its_precision():
    found = asked(BIRTHS, 500, "I >= 3", 0.02)
    assert found.method == "counting" and not found.notes
    assert_agrees(found, ruin(3), widest=0.0201)
    assert found.n_runs < 1.3 * (1.96 / 0.02) ** 2 * (1 - ruin(3)) / ruin(3)


def test_a_loose_precision_costs_few_runs():
    found = asked(ARRIVALS, 1, "X >= 1", 0.2)
    assert_agrees(found, 1 - np.exp(-1), widest=0.22)
    assert found.n_runs < 300


def test_stopping_does_not_bias_a_count():
    assert_mean(
        [asked(ARRIVALS, 0.3, "X >= 1", 0.9, seed=k).p for k in range(150)], 1 - np.exp(-0.3)
    )


@pytest.mark.parametrize("solver", ["tau", "binomial", sc.solvers.binomial(dt=0.25)])
def test_other_solvers(solver):
    model = sc.Model({"S": 300}, {}, {"death": "S -> @ 0.02 * S"})
    found = asked(model, 10, "cumulative(death) >= 100", solver=solver)
    assert_agrees(found, stats.binom.sf(99, 300, 1 - np.exp(-0.2)))


def test_a_long_step_is_doubted_in_the_tail():
    notes = asked(BIRTHS, 500, "I >= 40", solver=sc.solvers.binomial(dt=0.5)).notes
    assert "far in the tail" in notes


def test_states_with_their_own_dimensions_and_a_hint():
    model = sc.Model(
        {"S": 60, "I": 0},
        {"r": [0.01, 0.03]},
        ["S -> I @ r * S"],
        dims={"strain": ["a", "b"]},
        state_dims={"S": []},
    )
    found = asked(model, 10, "I['a'] >= 22", progress_by="I['a'] - 0.1 * I['b']")
    assert_agrees(found, stats.binom.sf(21, 60, 0.25 * (1 - np.exp(-0.4))))


def test_interventions_and_dates():
    changes = {
        "slow": sc.Intervention(at="2024-01-06", set={"r": 0.5}),
        "once": sc.Intervention(at="2024-01-03", move="-> X", count=5),
    }
    days = pd.date_range("2024-01-01", "2024-01-11")
    found = asked(ARRIVALS.extend(interventions=changes), days, "X >= 35")
    assert_agrees(found, stats.poisson.sf(29, 7.5))


def test_an_intervention_that_a_condition_fires_acts_once_in_each_copy():
    model = ARRIVALS.extend(
        interventions={"gift": sc.Intervention(when="X >= 5", move="-> X", count=3)}
    )
    assert_agrees(asked(model, 5, "X >= 28"), stats.poisson.sf(24, 5))


def test_scenarios_and_a_sweep():
    plans, rates = {"as now": {}, "halved": {"r": "r / 2"}}, np.array([1.0, 3.0])
    found = asked(ARRIVALS, 4, "X >= 15", sweep={"r": rates}, scenarios=plans)
    assert found.p.dims == ("scenario", "r") and found.r.values.tolist() == [1, 3]
    assert_agrees(found, stats.poisson.sf(14, 4 * np.outer([1, 0.5], rates)))


def test_arrays_of_draws_and_a_note_if_few_decide():
    rates = np.r_[np.full(99, 0.5), 1.0]
    found = asked(ARRIVALS, 4, "X >= 20", draws=pd.DataFrame({"r": rates}))
    assert_agrees(found, stats.poisson.sf(19, 4 * rates).mean())
    assert "about 1 of the 100 draws" in found.notes


def test_a_drawn_initial_count_and_a_swept_name_that_is_taken():
    model, sizes = ARRIVALS.extend(params={"p": 1}), np.array([6, 15])
    found = asked(model, 2, "X >= p", draws={"X": stats.poisson(2)}, sweep={"p": sizes})
    assert found.p.dims == ("p_",)
    assert_agrees(found, stats.poisson.sf(sizes - 1, 4))


def test_draws_by_stratum():
    model = ARRIVALS.extend(dims={"age": ["young", "old"]})
    draws = {"r": {"young": stats.expon(), "old": np.array([0.0, 0.0])}}
    assert_agrees(asked(model, 1, "X >= 4", 0.1, draws=draws), 0.5**4)


def test_going_on_from_a_snapshot():
    first = sc.ensemble(ARRIVALS, 5, 50, solver="gillespie", seed=2, record=["counts", "snapshot"])
    exact = stats.poisson.sf(29 - first.counts.values[:, -1, 0], 3).mean()
    assert_agrees(asked(ARRIVALS, 8, "cumulative(arrival) >= 30", start=first), exact)
    stopped = sc.ensemble(ARRIVALS, 5, 50, solver="tau", seed=2, until="X > 5", record="snapshot")
    with pytest.raises(sc.ModelError, match="had stopped"):
        asked(ARRIVALS, 8, "X >= 30", start=stopped)


def test_a_fit_goes_on_over_its_posterior():
    model = ARRIVALS.extend(observations={"seen": "Poisson(mean=flow(arrival))"})
    data = pd.DataFrame({"time": [1, 2, 3, 4], "seen": [2, 0, 1, 1]})
    fit = sc.fit(model, data, {"r": stats.gamma(4, scale=0.25)}, solver="ode", n_draws=100, seed=1)
    rates = fit["posterior"]["r"].values
    found = sc.chance(fit, 6, "X > 12", seed=1)
    assert found.attrs["span"] == [4, 10] and found.solver == "ode"
    assert float(found.p) == pytest.approx((10 * rates > 12).mean())


def test_curves_from_a_list_are_each_computed_once():
    found = asked(GROWTH, 10, "I > 3", 0.05, solver="ode", draws={"r": np.linspace(0, 0.2, 21)})
    assert found.p == 10 / 21 and found.n_runs == 21 and "only more draws" in found.notes


def test_individuals_are_counted():
    assert_agrees(asked(BIRTHS, 500, "I >= 12", solver="abm"), ruin(12))
    found = asked(BIRTHS, 500, "I >= 80", solver="abm")
    assert found.method == "bound" and "Splitting is out of reach" in found.notes


@pytest.mark.parametrize(
    ("event", "budget", "exact"),
    [
        ("X < 0", 50_000, 0),
        ("X >= 200", 40_000, 1e-90),
        ("X >= 30", 1000, 1e-14),
        ("t > 9", 50_000, 0),
    ],
)
def test_what_is_not_reached_has_a_bound_and_a_note(event, budget, exact):
    with warnings.catch_warnings(action="always"), pytest.warns(sc.ValidityWarning, match="under"):
        found = asked(ARRIVALS, 5, event, budget=budget)
    assert found.method == "bound" and found.p_low == 0 and exact < found.p_high < 0.02
    assert found.n_runs <= budget


def test_a_small_budget_gives_a_wider_interval_and_a_note():
    found = asked(ARRIVALS, 5, "X >= 25", 0.01, budget=40_000)
    assert_agrees(found, stats.poisson.sf(24, 5))
    assert found.n_runs <= 40_000 and "not to 1.0%" in found.notes


def test_what_holds_at_the_start_is_certain():
    found = asked(BIRTHS, 5, "I >= 1")
    assert found.p == found.p_high == 1 and found.p_low > 0.7 and not found.notes


def test_the_same_numbers_on_any_threads_and_from_a_file(tmp_path):
    one, three = (asked(BIRTHS, 20, "I >= 25", threads=n, progress=n > 1) for n in (1, 3))
    assert one.identical(three)
    one.to_netcdf(tmp_path / "chance.nc")
    assert xr.load_dataset(tmp_path / "chance.nc").equals(one)


def test_ctrl_c_ends_the_repeats(monkeypatch):
    plain, begun, before = estimating.some_repeats, [], threading.active_count()

    def interrupting(*arguments):
        begun.append(len(begun) == 1 and _thread.interrupt_main())
        return plain(*arguments)

    monkeypatch.setattr(estimating, "runs_for_a_root", lambda *_: 1000)
    monkeypatch.setattr(estimating, "some_repeats", interrupting)
    with pytest.raises(KeyboardInterrupt):
        asked(BIRTHS, 3000, "I >= 100", 0.05, threads=1)
    assert len(begun) < 10 and threading.active_count() <= before


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"solver": "ode"}, "no chance in it"),
        ({"solver": "auto"}, "no chance in it"),
        ({"event": "Y > 3"}, "event.*Y"),
        ({"event": 3}, "event is 3"),
        ({"event": "X"}, "not a condition"),
        ({"progress_by": "Y"}, "progress_by.*Y"),
        ({"precision": 5}, "0.05 for 5%"),
        ({"budget": 0}, "budget"),
        ({"draws": {"r": []}}, "draws"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(sc.ModelError, match=words):
        asked(ARRIVALS, 5, **{"event": "X > 3"} | options)


@pytest.mark.parametrize("apart", ["abs(X - 43) / 43 > 0.71", "(X - 43) ** 2 >= 961"])
def test_both_tails_count_however_they_are_written(apart):
    exact = stats.poisson.cdf(12, 40) + stats.poisson.sf(73, 40)
    found = asked(ARRIVALS.replace(r=4), 10, f"{apart} and t >= 10")
    assert_agrees(found, exact)
    assert "not told apart" not in found.notes


@pytest.mark.parametrize(
    "event", ["sum(over[j] for j in ward) > 0", "total(max(H - beds, 0)) >= 1"]
)
def test_every_ward_counts_however_it_is_written(event):
    model, times, _, exact, _ = CASES["any of three wards overflows"]()
    model = model.extend(params={"over": "H > beds"})
    assert_agrees(asked(model, times, event, progress_by="total(H)"), exact)


def test_ways_that_cannot_be_read_get_a_note():
    both_tails = asked(ARRIVALS.replace(r=4), 10, "(X - 12) * (X - 74) >= 0 and t >= 10")
    assert "not told apart" in both_tails.notes
    one_tail = asked(ARRIVALS, 5, "X * (X - 3) >= 340")
    assert_agrees(one_tail, stats.poisson.sf(19, 5))
    assert not one_tail.notes


def test_an_event_that_leads_the_pilot_away_gets_a_true_bound():
    found = asked(ARRIVALS, 5, "(X - 2) * (X - 18) >= 40")
    assert found.method == "bound"
    assert found.p_high >= stats.poisson.sf(20, 5)
    assert "plain comparisons" in found.notes


@pytest.mark.parametrize("solver", ["gillespie", "tau"])
def test_a_seldom_mutation_is_within_the_upper_limit(solver):
    model = sc.Model(
        {"I": [1, 0]},
        {"b": [0.05, 0.2]},
        {
            "birth": "I -> 2 I @ b * I",
            "end": "I -> @ 0.1 * I",
            "shift": "I -> I[strain + 1] @ 1e-9 * I",
        },
        dims={"strain": ["old", "new"]},
    )
    exact = 20 * 1e-9 * 0.5  # days of illness in all, times the rate, times a mutant's chance
    found = asked(model, 300, "I >= 40", solver=solver)
    assert exact < found.p_high < 10 * exact
    assert "'shift'" in found.notes


def test_a_chain_of_unlikely_steps_is_within_the_upper_limit():
    steps = {"first": "A -> B @ 1e-3 * A", "next": "B -> C @ 0.02 * B", "last": "C -> D @ 0.02 * C"}
    states = {"H": 0, "A": 1, "B": 0, "C": 0, "D": 0}
    model = sc.Model(states, {}, {"arrival": "-> H @ 1 + 8 * D", **steps})
    s = np.linspace(0, 5, 501)  # when D fills; the exits in the meantime take 4% at most
    about = np.trapezoid(1e-3 * 0.02**2 * s**2 / 2 * stats.poisson.sf(24, 45 - 8 * s), s)
    found = asked(model, 5, "H >= 25")
    assert about < found.p_high < 200 * about
    assert "'first'" in found.notes


def test_a_seldom_transition_that_does_not_matter_gets_no_note():
    model = BIRTHS.extend(states={"D": 0}, transitions={"record": "I -> I + D @ 1e-4 * I"})
    assert_agrees(found := asked(model, 3000, "I >= 40"), ruin(40))
    assert not found.notes


def test_an_impossible_event_in_a_race_has_a_bound():
    ban = sc.Intervention(when="X >= 3", delay=2, set={"r": 0})
    model = sc.Model({"S": 12, "X": 0}, {"r": 0.1}, ["S -> X @ r * S"], interventions={"ban": ban})
    found = asked(model, 6, "X >= 13")
    assert found.method == "bound" and 0 < found.p_high < 1e-3

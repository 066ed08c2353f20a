"""A change at the join takes effect, or is refused, or gets a note."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stochcomp as sc
from stochcomp import Intervention as Do

KEPT = ["counts", "snapshot"]


def sir(**interventions):
    return sc.Model(
        {"S": 990, "I": 10, "R": 0},
        {"beta": 0.3, "g": 0.1, "x": 0.2},
        ["S -> I @ beta*S*I/N", "I -> R @ g*I"],
        interventions=interventions,
    )


def joined(old, new, solver="ode", **more):
    first = sc.ensemble(old, 10, 1, solver=solver, seed=1, record=KEPT)
    return sc.ensemble(new, 20, 1, solver=solver, seed=1, start=first, **more)


def stay(law):
    return sc.Model({"I": 1000}, {"k": 2.1, "d": 10}, {"end": f"I -> after {law}"})


@pytest.mark.parametrize("solver", ["ode", "gillespie", "tau", "binomial"])
def test_another_shape_is_refused(solver):
    by_shape, by_sd = stay("Gamma(mean=d, shape=k)"), stay("Gamma(mean=d, sd=6)")
    for old, new, more, fault in [
        (by_shape, by_shape.replace(k=3), {}, "was 0.6901, and is 0.5774"),
        (by_shape, by_shape, {"sweep": {"k": [2.1, 3]}}, "its shape"),
        (by_shape, by_shape, {"draws": {"k": [2.5]}}, "its shape"),
        (by_sd, by_sd.replace(d=10.39), {}, "its shape"),
        (by_sd, stay("LogNormal(mean=d, sd=6)"), {}, "from Gamma to LogNormal"),
    ]:
        with pytest.raises(sc.ModelError, match=fault):
            joined(old, new, solver, **more)


def test_another_mean_keeps_the_share_served_and_swept_means_go_on():
    model = stay("Gamma(mean=d, sd=d/2)")
    first = sc.ensemble(model, 10, 1, solver="ode", record=KEPT, sweep={"d": [10, 20]})
    new = stay("Gamma(mean=2*d, shape=4)")
    left = sc.ensemble(new, 20, 1, solver="ode", start=first).counts[:, 0, -1, 0]
    np.testing.assert_allclose(left, 1000 * stats.gamma.sf([6, 3], 4), rtol=1e-4)


MOVE, LOCK = {"move": "S -> R", "share": "x"}, {"set": {"beta": 0.1}}
TOO_LATE = [
    (Do(at=10, **MOVE), Do(at=[10, 10], **MOVE)),
    (Do(at=5, **MOVE), Do(at=15, **MOVE)),
    (Do(at=10, **LOCK), Do(at=10, set={"beta": 0.1, "I": 0})),
    (Do(at=10, move="-> I", count=1), Do(at=10, **MOVE)),
    (Do(at=5, **MOVE), Do(at=5, **MOVE, **LOCK)),
    (Do(when="I > 15", **MOVE), Do(when="I > 100", **MOVE)),
    (Do(when="I > 15", **MOVE), Do(when="I > 15", repeat=True, **MOVE)),
    (Do(when="I > 15", **LOCK), Do(at=15, **LOCK)),
    (Do(at=5, **LOCK), Do(at=1500, **LOCK)),
    (Do(at=5, lasts=2, **LOCK), Do(at=5, lasts=20, **LOCK)),
    (Do(at=[5, 18], lasts=2, **LOCK), Do(at=[5, 18], **LOCK)),
    (Do(at=5, lasts=2, **LOCK), Do(at=5, lasts=2, set={"beta": 0})),
]


@pytest.mark.parametrize(("old", "new"), TOO_LATE)
def test_a_fired_intervention_cannot_be_rewritten(old, new):
    with pytest.raises(sc.ModelError, match=r"'a' has already fired.*another name"):
        joined(sir(a=old), sir(a=new))


@pytest.mark.parametrize("when", [{"at": 10}, {"at": [10, 15]}, {"when": "I > 15"}])
@pytest.mark.parametrize("solver", ["ode", "gillespie"])
def test_nor_can_its_amount(when, solver):
    model = sir(a=Do(**when, **MOVE))
    for new, more in [
        (model.replace(x=0.5), {}),
        (model, {"sweep": {"x": [0, 0.5]}}),
        (model, {"draws": {"x": [0.5]}}),
    ]:
        with pytest.raises(sc.ModelError, match=r"'a' has already fired.*'x'"):
            joined(model, new, solver, **more)


def test_nor_a_time_that_is_a_parameter():
    model = sir(a=Do(at="x", **LOCK))
    with pytest.raises(sc.ModelError, match="its times"):
        joined(model, model, sweep={"x": [0.2, 15]})


IN_TIME = [
    ({"a": Do(at=5, **MOVE)}, {"a": Do(at=[5, 15], **MOVE)}, None),
    ({"a": Do(at=5, **MOVE)}, {"a": Do(at=[5, 10], **MOVE)}, None),
    ({"a": Do(at=15, **LOCK)}, {"a": Do(at=12, **LOCK)}, None),
    ({"a": Do(at=5, **LOCK)}, {"a": Do(at=5, lasts=8, **LOCK)}, None),
    (
        {"a": Do(when="I>15", **MOVE)},
        {"a": Do(when="I > 15", **MOVE), "b": Do(at=12, **LOCK)},
        None,
    ),
    (
        {"a": Do(at=[5, 15], **MOVE)},
        {"a": Do(at=[5, 15], move="S -> R", share=0.5)},
        {"a": Do(at=5, **MOVE), "b": Do(at=15, move="S -> R", share=0.5)},
    ),
    (
        {"a": Do(at=5, **LOCK)},
        {"a": Do(at=5, set={"beta": 0.5})},
        {"a": Do(at=5, **LOCK), "b": Do(at=10, set={"beta": 0.5})},
    ),
]


@pytest.mark.parametrize(("old", "new", "whole"), IN_TIME)
def test_a_change_in_time_takes_effect_and_rt_agrees(old, new, whole):
    later = joined(sir(**old), sir(**new))
    one = sc.ensemble(sir(**whole or new), 20, 1, solver="ode").sel(time=slice(10, None))
    assert not later.notes
    np.testing.assert_allclose(later.counts, one.counts, rtol=1e-4)
    np.testing.assert_allclose(sc.theory.rt(later), sc.theory.rt(one), rtol=1e-4)


def test_a_setting_cannot_be_put_before_one_in_force():
    old, early = Do(at=8, **LOCK), Do(at=5, set={"beta": 0.5})
    with pytest.raises(sc.ModelError, match="'b' is put before 'a'"):
        joined(sir(a=old), sir(a=old, b=early))


def test_rt_follows_the_runs_when_a_schedule_has_another_past():
    later = joined(sir(), sir().replace(beta=sc.steps({0: 0.9, 5: 0.2})))
    np.testing.assert_allclose(sc.theory.rt(later), 2 * later.counts.sel(state="S") / 1000)


def test_a_register_may_drop_its_past_and_cannot_add_to_the_join():
    def herds(days):
        rows = pd.DataFrame({"time": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")})
        moves = Do(table=rows.assign(**{"from": "a", "to": "b", "count": 10}), move=["S"])
        return sc.Model(
            {"S": 100}, {}, ["S -> @ 0*S"], dims={"herd": ["a", "b"]}, interventions={"m": moves}
        )

    days = pd.date_range("2024-01-01", periods=21)
    first = sc.simulate(herds([5, 10]), days[:11], solver="ode", record=KEPT)
    later = sc.simulate(herds([10, 15]), days[10:], solver="ode", start=first)
    assert later.counts[-1, 0].values.tolist() == [70, 130] and "Register" not in later.notes
    assert "nobody" in sc.simulate(herds([4, 10]), days[10:], solver="ode", start=first).notes
    with pytest.raises(sc.ModelError, match="its rows at the join"):
        sc.simulate(herds([5, 10, 10]), days[10:], solver="ode", start=first)


def test_a_value_that_is_overruled_or_partly_used_gets_a_note():
    held, halved = sir(a=Do(at=5, **LOCK)), sir(a=Do(at=5, lasts=2, set={"beta": "beta / 2"}))
    assert "'beta' has no effect" in joined(held, held, sweep={"beta": [0, 0.3]}).notes
    assert not joined(halved, halved.replace(beta=0.2)).notes
    shared = sir(a=Do(at=5, move="S -> R", share="g"))
    assert "does not change whom it moves" in joined(shared, shared.replace(g=0.2)).notes


def test_new_shares_of_exits_get_a_note():
    exits = ["I -> R after Exponential(mean=9) with p", "I -> D after Exponential(mean=5) with 1-p"]
    model = sc.Model({"I": 1000, "R": 0, "D": 0}, {"p": 0.5}, exits)
    assert "chosen on entry" in joined(model, model.replace(p=0.9)).notes


def test_edits_beside_the_snapshot_and_stopped_runs_get_a_note():
    options = {"solver": "gillespie", "seed": 1}
    first = sc.ensemble(sir(), 10, 3, record=KEPT, draws={"g": [0.1, 0.2, 0.3]}, **options)
    stopped = sc.ensemble(sir(), 10, 3, record=KEPT, until="I >= 11", **options)

    def notes(start):
        return sc.ensemble(sir(), 20, 3, start=start, **options).notes

    assert not notes(first) + notes(first.isel(state=[2, 0], run=[2, 1])) + notes(first.isel(run=0))
    assert "'counts' in start" in notes(first.assign(counts=0 * first.counts))
    assert "snapshot at t = 10" in notes(first.sel(time=slice(0, 5)))
    assert "'g' in start" in notes(first.assign(g=0 * first.g))
    assert "stay NaN" in notes(stopped) and "edited" not in notes(stopped)


def test_labels_may_be_put_in_another_order():
    def towns(labels, share=0.5):
        move = Do(at=5, move="I ->", share={"x": share, "y": 0.1})
        return sc.Model(
            {"I": {"x": 10, "y": 20}},
            {"k": {"x": 2, "y": 3}},
            ["I -> after Gamma(mean=10, shape=k)"],
            dims={"town": labels},
            interventions={"a": move},
        )

    same, other = (joined(towns(["x", "y"]), towns(labels)) for labels in (["x", "y"], ["y", "x"]))
    np.testing.assert_allclose(other.counts.sel(town=["x", "y"]), same.counts, rtol=1e-5)
    with pytest.raises(sc.ModelError, match="already fired"):
        joined(towns(["x", "y"]), towns(["y", "x"], 0.9))

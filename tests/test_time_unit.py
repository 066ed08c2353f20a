"""`time_unit`, wherever a date or a duration meets `t`."""

import datetime

import numpy as np
import pandas as pd
import pytest

import stochcomp as sc

LENGTHS = {"hour": "1h", "day": "24h", "week": "168h", "year": "8766h"}
START = pd.Timestamp("2024-01-01")


@pytest.fixture(params=LENGTHS)
def unit(request):
    return request.param


@pytest.fixture
def span(unit):
    return pd.Timedelta(LENGTHS[unit])


def tap(unit, rate=1.0, **more):
    """X is the integral of the rate."""
    return sc.Model({"X": 0}, {"rate": rate}, ["-> X @ rate"], time_unit=unit, **more)


def last(model, times, **options):
    return sc.simulate(model, times, solver="ode", **options).counts[-1].sum().item()


def test_times_as_dates_and_durations(unit, span):
    assert last(tap(unit), [START, START + 3 * span]) == pytest.approx(3)
    assert last(tap(unit, "t", origin=START), [START + span, START + 3 * span]) == pytest.approx(4)
    assert last(tap(unit), 3 * span) == pytest.approx(3)
    assert last(tap(unit), pd.to_timedelta([span, 3 * span])) == pytest.approx(2)
    assert sc.simulate(
        tap(unit), [START, START + 3 * span], until="X > 2"
    ).stop_time == pytest.approx(2)


def test_schedules(unit, span):
    for times in ([START, START + 2 * span], [0 * span, 2 * span], [0, 2 * span], [0, 2]):
        for values in (dict(zip(times, [1, 10], strict=True)), pd.Series([1, 10], times)):
            assert last(tap(unit, sc.steps(values), origin=START), 3) == pytest.approx(12)
    frame = pd.DataFrame({"time": [0 * span, 2 * span], "stay": [span, 10 * span]})
    assert last(tap(unit, sc.steps(frame)), 3) == pytest.approx(12)


def test_parameters(unit, span):
    for value in (2 * span, (2 * span).to_pytimedelta(), (2 * span).to_numpy(), START + 2 * span):
        assert tap(unit, value, origin=START).structure.scope.definitions["rate"] == 2
        assert tap(unit, origin=START).replace(rate=value).structure.scope.definitions["rate"] == 2
    for values in ([span, 2 * span], pd.Series([span, 2 * span], ["a", "b"]), {"a": span, "b": 2}):
        assert np.array(tap(unit, values, dims={"k": ["a", "b"]}).params["rate"]).tolist() == [1, 2]
    noisy = tap(unit, sc.gamma_noise(0.1, every=2 * span))
    assert noisy == tap(unit, sc.gamma_noise(0.1, every=2))


def test_interventions(unit, span):
    for at in (span, START + span, 1):
        pulse = sc.Intervention(at=at, set={"rate": 10}, lasts=2 * span)
        model = tap(unit, 0, origin=START, interventions={"pulse": pulse})
        assert [last(model, end) for end in (2, 9)] == pytest.approx([10, 20])
        assert model == sc.Model.from_json(model.to_json())
    late = sc.Intervention(when="X > 1", delay=span, set={"rate": 0})
    assert last(tap(unit, interventions={"stop": late}), 9) == pytest.approx(2)
    table = pd.DataFrame({"time": [2 * span], "from": "a", "to": "b", "count": 1})
    trade = {"trade": sc.Intervention(table=table, move="X")}
    moving = tap(unit, dims={"k": ["a", "b"]}, interventions=trade)
    assert moving.structure.actions["trade"].register.times.tolist() == [2]


def test_sweeps_draws_and_steps(unit, span):
    model = tap(unit, origin=START)
    for values in ([span, 2 * span], [START + span, START + 2 * span]):
        for varied in ("sweep", "draws"):
            runs = sc.ensemble(
                model, 1, 1 + (varied == "draws"), solver="ode", **{varied: {"rate": values}}
            )
            assert np.unique(runs.counts.sel(time=1).round(6)).tolist() == [1, 2]
    decay = sc.models.birth_death(X=1000).extend(time_unit=unit)
    a, b = (
        sc.simulate(decay, 2, solver=sc.solvers.binomial(dt=dt), seed=1) for dt in (span / 2, 0.5)
    )
    assert a.counts.equals(b.counts)


def test_a_step_that_is_a_duration_in_every_call(unit, span):
    model = sc.models.sir(I=20).extend(time_unit=unit, observations={"seen": "Poisson(I)"})
    staying = model.extend(transitions={"recovery": "I -> R after Fixed(3)"})
    data = pd.DataFrame({"time": [1, 2], "seen": [24, 30]})

    def answers(step):
        given = {"solver": sc.solvers.binomial(dt=step), "seed": 1}
        first = sc.ensemble(model, [0, 1.2], 5, record=["counts", "snapshot"], **given)
        later = sc.ensemble(model, [1.2, 3], 5, start=first, **given)
        plans = sc.ensemble(model, 3, 5, scenarios={"a": {}, "b": {"beta": 0.1}}, **given)
        ticked = sc.ensemble(staying, 5, 5, solver=sc.solvers.binomial(tick=step), seed=1)
        return [
            *(each.counts.values for each in (later, sc.rerun(first), plans, ticked)),
            later.attrs["notes"],
            sc.particle_filter(model, data, 50, **given).log_likelihood.values,
        ]

    np.testing.assert_equal(answers(span / 2), answers(0.5))


def test_results_and_theory_are_dated_in_the_unit(unit, span):
    plain = sc.models.sir(I=10)
    model, dates = plain.extend(time_unit=unit, origin=START), [START + k * span for k in range(61)]
    by_number, by_date = sc.simulate(plain, 60), sc.simulate(model, dates)
    np.testing.assert_allclose(by_date.counts, by_number.counts, rtol=1e-9)
    peaks = sc.outbreaks(by_number).peak_time.item(), sc.outbreaks(by_date).peak_time.values
    assert (peaks[1] - START.to_numpy()) / span == pytest.approx(peaks[0])
    one = model.replace(I=1)
    assert sc.theory.p_extinct(one, by=dates[5]) == pytest.approx(sc.theory.p_extinct(one, by=5))


def test_a_new_unit_moves_the_dates():
    model = tap("day", "2024-01-15", origin=START)
    weekly = model.extend(time_unit="weeks")
    assert weekly.structure.scope.definitions["rate"] == 2 and "week" in repr(weekly)
    assert model != weekly == sc.Model.from_json(weekly.to_json())


def test_a_year_after_the_run_is_no_date():
    model = tap("year", sc.steps({0: 1, 30: 2}), origin="1972-01-01")
    assert last(model, 5) == pytest.approx(5)


def test_mistakes():
    with pytest.raises(sc.ModelError, match="unknown time_unit 'month'"):
        tap("month")
    with pytest.raises(sc.ModelError, match="differ in length"):
        tap("week", np.timedelta64(1, "M"))
    by_year = sc.models.measles(population=sc.linear({1949: 3e6, 1951: 3.1e6}))
    with pytest.raises(sc.ModelError, match="1949 looks like the date 1949-01-01"):
        sc.simulate(by_year, [datetime.date(1950, 1, 1), datetime.date(1950, 1, 8)])

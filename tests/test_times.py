"""Dates, time zones, durations, and times that differ only by rounding."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pytest import approx

import stochcomp as sc
from stochcomp import Intervention as Do

SOLVERS = ["gillespie", "tau", "binomial", "abm", "ode", sc.solvers.ode(dwells="exact")]
each_solver = pytest.mark.parametrize("solver", SOLVERS, ids=[*SOLVERS[:-1], "cohorts"])
MARCH, AUCKLAND = pd.date_range("2024-03-01", "2024-03-31"), "Pacific/Auckland"


def imports(at, params=None, **more):
    arrival = Do(at=at, move="-> I", count=1)
    rules = ["I -> R after Gamma(mean=1e9, shape=1)"]
    return sc.Model({"I": 0, "R": 0}, params, rules, interventions={"import": arrival}, **more)


def arrivals(model, times, solver="gillespie"):
    run = sc.simulate(model, times, solver=solver, seed=1)
    return run.flows.sel(transition="import").values.round(6).tolist()


def inflow(rate, **more):
    return sc.Model({"X": 0}, {"rate": rate}, ["-> X @ rate"], **more)


def integral(model, times):
    return sc.simulate(model, times, solver="ode").counts.values[:, 0]


def register(time):
    table = pd.DataFrame({"time": time, "from": "a", "to": "b", "count": 1})
    moves = {"import": Do(table=table, move="S")}
    return sc.Model({"S": 100}, dims={"farm": ["a", "b"]}, interventions=moves)


@pytest.mark.parametrize(
    "at",
    [
        *["15-03-2024", "15/03/2024", "3/15/24", "15.3.2024", "15 Mar 2024", "March 15, 2024"],
        *["Fri 15-Mar-24", " 2024/3/15 ", datetime.date(2024, 3, 15), pd.Period("2024-03-15")],
        *[np.datetime64("2024-03-15"), pd.Timedelta(weeks=2), np.timedelta64(14 * 24, "h")],
        *[xr.DataArray(MARCH[14:15]), xr.DataArray(MARCH)[14], np.array(14)],
    ],
    ids=lambda at: str(at)[:20],
)
def test_a_day_however_it_is_written(at):
    assert arrivals(imports(at), MARCH).index(1) == 14


@pytest.mark.parametrize(
    "make",
    [
        *(lambda at=at: imports(at) for at in [20240315, "20240315", 45366, 45366.5, 15032024]),
        *(
            lambda at=at: imports(at)
            for at in [240315, 1710460800, "01-02-2024", "15/03", "31-02-2024"]
        ),
        *(
            lambda day=day: imports("day", {"day": day})
            for day in [45366, "15-03-2024", "15/11/24"]
        ),
        lambda: inflow(sc.steps({45352: 1, 45366: 2})),
        lambda: inflow(sc.linear(pd.DataFrame({"Date": [20240301, 20240315], "rate": [1, 2]}))),
        lambda: inflow("t > 20240315"),
        lambda: inflow("max(t - 45366, 0)"),
        lambda: inflow("t > 15/03/2024"),
        lambda: register([45366]),
    ],
)
def test_a_date_is_never_taken_for_a_number(make):
    with pytest.raises(sc.ModelError, match="date"):
        sc.simulate(make(), MARCH, solver="gillespie")


def test_dates_as_numbers_in_a_sweep_and_in_the_times():
    with pytest.raises(sc.ModelError, match="2024-03-15"):
        sc.ensemble(imports("day", {"day": 1}), MARCH, 1, sweep={"day": [1, 45366]})
    for model, times in [(imports(1), [20240228, 20240301]), (imports(20240315), 30)]:
        with pytest.raises(sc.ModelError, match="looks like the date"):
            sc.simulate(model, times, solver="gillespie")


@pytest.mark.parametrize("never", [400, 5000, 99_999, 1e6, 1e9, "T/2"])
def test_a_time_after_the_run_is_still_a_time(never):
    assert not any(arrivals(imports(never, {"T": "1/24/60 * 1e6"}), MARCH))


@pytest.mark.parametrize("zone", ["UTC", "America/Lima", "dateutil/Asia/Tokyo", AUCKLAND])
def test_an_instant_is_the_same_in_any_zone(zone):
    instant = pd.Timestamp("2024-03-02", tz="UTC").tz_convert(zone)  # 13:00 in Auckland
    switch = inflow(sc.steps({instant - pd.Timedelta(days=9): 0, instant: 24}))
    hours = pd.date_range("2024-03-01", periods=49, freq="h", tz=AUCKLAND)
    for again in (lambda model: model, lambda model: pickle.loads(pickle.dumps(model))):
        assert integral(again(switch), hours)[-1] == approx(11)
        assert integral(again(switch), hours[::24])[-1] == approx(11)
        assert arrivals(again(imports(instant)), hours).index(1) == 37
        assert arrivals(again(register([instant])), hours)[37] == [1, 0]


@pytest.mark.parametrize("day", ["2024-04-06", "2024-09-28"])
def test_a_change_of_clocks(day):
    hours = pd.date_range(day, periods=72, freq="h", tz=AUCKLAND)
    assert integral(inflow(24), hours) == approx(np.arange(72))
    assert arrivals(imports(hours[[26, 27]].tz_convert("UTC")), hours)[25:29] == [0, 1, 1, 0]
    days = pd.date_range(day, periods=4, tz=AUCKLAND)
    assert integral(inflow(1), days) == approx([0, 1, 2, 3])
    for at in (2, days[2], days[2].tz_convert("UTC"), str(days[2].date())):
        assert arrivals(imports(at), days) == [0, 0, 1, 0]


def test_zoned_times_can_be_checked():
    hours = pd.date_range("2024-04-06", periods=72, freq="h", tz=AUCKLAND)
    model = sc.models.sir(I=20).extend(origin="2024-01-01")
    assert sc.check(model, hours, ["gillespie"]).verdict.item() == "sound"


def test_a_date_with_no_zone_is_on_the_local_clock():
    hours = pd.date_range("2024-03-01", periods=24, freq="h", tz=AUCKLAND)
    assert arrivals(imports("2024-03-01 09:00"), hours).index(1) == 9
    assert arrivals(imports(hours[9]), hours.tz_localize(None)).index(1) == 9
    local = imports("2024-03-01 09:00", origin=hours[0])
    assert arrivals(local, hours.tz_convert("UTC")).index(1) == 9
    two_zones = imports(hours[9], {"rate": sc.steps({"2024-03-01T00:00Z": 1})})
    with pytest.raises(sc.ModelError, match="time zones 'Pacific/Auckland', 'UTC'"):
        arrivals(two_zones, MARCH)


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2024-04-06", periods=99, freq="30min", tz=AUCKLAND),
        pd.date_range("2024-04-01", periods=30, tz=AUCKLAND),
        pd.date_range("2024-04-01", "2024-04-30", periods=12, unit="ns"),
    ],
    ids=["half-hours", "days", "nanoseconds"],
)
def test_a_dated_result_is_stored_selected_and_drawn(times):
    runs = sc.ensemble(sc.models.sir(I=20), times, 4, solver="gillespie", seed=1)
    stored = xr.load_dataset(runs.to_netcdf())
    xr.testing.assert_equal(sc.rerun(stored), runs)
    some = {"time": [5, 7, 11]}
    xr.testing.assert_equal(sc.rerun(stored.isel(some)), runs.isel(some))
    last = stored.sel(time=times[-1].tz_localize(None))
    assert last.counts.equals(runs.counts.isel(time=-1))
    assert sc.outbreaks(stored).equals(sc.outbreaks(runs))
    sc.plot(stored)


@each_solver
def test_t_counts_from_the_origin(solver):
    model = imports([65, "2024-03-08"], {"now": "t"}, origin="2024-01-01")
    for times in (MARCH, range(60, 91)):
        run = sc.simulate(model, times, solver=solver, seed=1, record=["now"], until="I > 1.5")
        assert run.now[:7].values == approx(np.arange(60, 67)) and run.stop_time == 67
        assert run.attrs["origin"].startswith("2024-01-01")


def test_the_log_of_events_keeps_its_dates_with_an_origin():
    log = sc.event_log(imports("2024-03-08", origin="2024-01-01"), MARCH, seed=1)
    assert list(log.time.values) == [MARCH[0], MARCH[7]]


def test_a_date_is_a_parameter_and_is_swept_and_drawn():
    model, days = imports("day", {"day": "2024-03-09"}, origin="2024-01-01"), MARCH[[4, 20]]
    options = {"solver": "gillespie", "seed": 1, "until": "I > 0"}
    assert sc.simulate(model, MARCH, **options).stop_time == 68
    for given in (days, list(days.strftime("%d/%m/%Y")), days.to_numpy(), xr.DataArray(days)):
        swept = sc.ensemble(model, MARCH, 2, sweep={"day": given}, **options)
        drawn = sc.ensemble(model, MARCH, 2, draws={"day": given}, **options)
        assert swept.stop_time.sel(day="2024-03-21").values.tolist() == [80, 80]
        assert drawn.stop_time.values.tolist() == [64, 80]
    for runs in (swept, drawn):
        xr.testing.assert_equal(sc.rerun(xr.load_dataset(runs.to_netcdf())), runs)
    with pytest.raises(sc.ModelError, match="is a date.*origin"):
        sc.ensemble(imports("day", {"day": 1}), MARCH, 2, draws={"day": days})


def test_a_date_as_a_parameter_follows_the_zone_of_the_times():
    hours = pd.date_range("2024-07-01", periods=24, freq="h", tz="Europe/London")
    for day in ("2024-07-01 09:00", hours[9].tz_convert("UTC")):
        assert arrivals(imports("day", {"day": day}, origin="2024-01-01"), hours).index(1) == 9


@pytest.mark.parametrize("form", [list, np.array, pd.Series, tuple, pd.Index])
def test_durations_are_days(form):
    stays = form(pd.to_timedelta(["3D", "36h"]))
    by_age = inflow(stays, dims={"age": ["young", "old"]})
    assert np.array(by_age.params["rate"]).tolist() == [3, 1.5]
    for study in ("sweep", "draws"):
        runs = sc.ensemble(inflow(1), 1, 2, solver="gillespie", **{study: {"rate": stays}})
        assert runs.rate.values.tolist() == [3, 1.5]
    assert integral(inflow(1), form(pd.to_timedelta(["0h", "6h"]))) == approx([0, 0.25])
    assert integral(inflow(1), np.timedelta64(36, "h")) == approx([0, 1, 1.5])
    with pytest.raises(sc.ModelError, match="date"):
        inflow(form(MARCH[:2]), dims={"age": ["young", "old"]})


@each_solver
def test_a_time_that_is_repeated_acts_again(solver):
    model = imports([1, 1, 1, 2, "2024-03-02", "2024-03-02", "day", "day"], {"day": 2})
    assert arrivals(sc.Model.from_json(model.to_json()), MARCH[:3], solver) == [0, 5, 3]


@each_solver
@pytest.mark.parametrize("swap", [False, True])
def test_rounding_does_not_split_an_instant(solver, swap):
    at, times = np.arange(0.1, 1.05, 0.1), np.arange(11) / 10
    at, times = (times[1:], np.r_[0, at]) if swap else (at, times)
    assert arrivals(imports(at), times, solver) == [0] + [1] * 10
    assert arrivals(register(at), times, solver) == [[0, 0]] + [[1, 0]] * 10
    params = {"a": 0.1, "level": sc.steps(dict(zip(np.r_[0, at], range(11), strict=True))), "on": 0}
    model = imports(["3 * a", "0.3 - 3 * a"], params).extend(
        interventions={"pulse": Do(at=0.1, set={"on": 1}, lasts=0.2)}
    )
    run = sc.simulate(model, times, solver=solver, seed=1, record=["flows", "level", "on"])
    assert run.level.values.tolist() == list(range(11))
    assert run.on.values.tolist() == [0, 1, 1] + [0] * 8
    assert run.flows.sel(transition="import").values == approx([1, 0, 0, 1] + [0] * 7)


@each_solver
def test_one_instant_keeps_the_order_written_and_two_stay_apart(solver):
    def left_in_c(first, second):
        moves = {
            "a": Do(at=first, move="A -> B", share=1),
            "b": Do(at=second, move="B -> C", share=1),
        }
        relay = sc.Model({"A": 5, "B": 0, "C": 0}, interventions=moves)
        return sc.simulate(relay, 1, solver=solver, seed=1).counts.values[-1, -1]

    assert left_in_c(0.1 + 0.2, 0.3) == 5 and left_in_c(0.3 + 1e-12, 0.3) == 0

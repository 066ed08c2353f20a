"""Data as people have them."""

from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import stochcomp as sc
from stochcomp.inference.data.reader import read_data
from stochcomp.model.errors import ModelError

DATA, NAN = Path(__file__).parents[1] / "data", np.nan
AGES = {"age": ["young", "65+"]}


def model_with(observations=None, **more):
    observations = observations or {"cases": "Poisson(flow(onset))"}
    return sc.Model(
        {"E": 9, "I": 1}, {}, {"onset": "E -> I @ E"}, observations=observations, **more
    )


def csv(*lines, **options):
    return pd.read_csv(StringIO("\n".join(lines)), **options)


def assert_same(a, b):
    assert (a.names, a.t0, a.calendar) == (b.names, b.t0, b.calendar)
    for part in ("times", "labels", "values", "columns", "opens"):
        np.testing.assert_array_equal(getattr(a, part), getattr(b, part))


CASES = model_with()
DATES = pd.date_range("2031-03-13", periods=3)
PLAIN = pd.DataFrame({"date": DATES, "cases": [1, NAN, 1500]})
FORMS = {
    "text": csv("date,cases", "2031-03-13,1", "2031-03-14,", "2031-03-15,1500"),
    "untidy": csv(
        "n,Date , CASES,", 'a,15/03/2031,"1,500",', ",,,", "b,13/03/2031,1,", "c,14/03/2031, ,"
    ),
    "index": PLAIN.set_index("date"),
    "nullable": PLAIN.convert_dtypes(),
    "categories": PLAIN.astype({"date": str}).astype("category"),
    "series": pd.Series([1, None, 1500], DATES),
    "text index": pd.Series([1, None, 1500], DATES.astype(str), name="anything"),
    "dict": {"date": [d.date() for d in DATES], "cases": [1, None, 1500]},
    "array": xr.DataArray([1500, 1, NAN], {"time": DATES[[2, 0, 1]]}),
    "dataset": PLAIN.set_index("date").to_xarray(),
    "wrapped table": PLAIN.to_xarray(),
    "saved with its index": csv(PLAIN.to_csv()),
    "filtered": PLAIN.set_axis([7, 3, 3]),
}


@pytest.mark.parametrize("form", FORMS)
def test_one_table_in_many_forms(form):
    data = read_data(CASES, FORMS[form])
    assert (data.t0, data.times.tolist(), data.notes) == (0, [1, 2, 3], ())
    assert data.opens.ravel().tolist() == [0, 1, 2] and (data.labels == DATES).all()
    np.testing.assert_array_equal(data.values.ravel(), [1, NAN, 1500])
    assert data.describe(2, 0) == "'cases' at 2031-03-15"


@pytest.mark.parametrize(
    "table, message",
    [
        (csv("time,cases", "1,2", "2,2.5"), r"row 1 \(2\), column 'cases': 2.5 is not a count"),
        (csv("time,cases", "2,-999", "1,2"), r"row 0 \(2\), column 'cases': -999 is negative"),
        (csv("time,cases", "1,2", "2,inf"), "row 1.*not finite"),
        (csv("time,cases", "1,2", "2,<5", "3,7"), "row 1, column 'cases': '<5' is not a number"),
        (csv("time,cases", "1,2", ",5"), "row 1, column 'cases': it has a value and no time"),
        (csv("time,cases", "1,2", "Total,2"), "column 'time': the time 'Total'"),
        (csv("time,ward,cases", "1,a,2", "1,b,2"), "row 0 and row 1 repeat the time 1.*'ward'"),
        (csv("date,cases", "01/02/2031,2", "01/03/2031,2"), "column 'date'.*ambiguous"),
        (csv("date,cases", "20310301,2", "20310302,2"), "looks like the date 2031-03-01"),
        (csv("date,cases", "47920,2", "47921,2"), "looks like the date 2031-03-13"),
        (csv("time;cases", "1;2"), "sep=';'"),
        (csv("time;cases", "0,5;2,5"), "sep=';'"),
        (csv("Cases in town,", "time,cases", "1,2"), "skiprows"),
        (csv("time,cases", "1,2,", "2,3,"), "index_col=False"),
        (csv("date,cases,ward", "2031-03-01,2,7,", "2031-03-02,3,7,"), "index_col=False"),
        (csv("time,cases,cases", "1,2,3"), "two columns called 'cases'"),
        (csv("time,case", "1,2"), r"rename\(columns={'case': 'cases'}\)"),
        (csv("reported,cases", "2031-03-01,2", "2031-03-08,2"), r"set_index\('reported'\)"),
        (csv("epi_week,cases", "5,2", "6,2"), r"set_index\('epi_week'\)"),
        (csv("time,cases"), "no rows"),
        (pd.DataFrame(), "no rows"),
        (csv("time,cases", "100,2"), "one time.*t0="),
        ([1, 2, 3], "it is a list"),
        ("cases.csv", "read_csv"),
        (xr.DataArray([[1, 2]], {"time": [1], "run": [0, 1]}), "Select one run"),
        (xr.DataArray([1, 2], {"time": [1, 1]}), "repeats 1"),
    ],
)
def test_what_is_ambiguous_or_impossible_is_refused(table, message):
    with pytest.raises(ModelError, match=message):
        read_data(CASES, table)


def test_burn_in_does_not_pile_into_the_first_row():
    table = pd.Series([2, 2], [1, 2])
    data = read_data(CASES, table, t0=-50)
    assert data.t0 == -50 and data.opens.ravel().tolist() == [0, 1] and not data.notes
    late = read_data(CASES, table, t0=0.5)
    assert late.opens.ravel().tolist() == [0.5, 1] and "begins before t0" in late.notes[0]
    with pytest.raises(ModelError, match="no time has passed"):
        read_data(CASES, table, t0=1)
    with pytest.raises(ModelError, match="after the first row"):
        read_data(CASES, table, t0=1.5)
    assert read_data(model_with({"cases": "Poisson(I)"}), table, t0=1).times.tolist() == [1, 2]
    assert read_data(CASES, pd.Series([7], [100]), t0=0).opens.tolist() == [[0]]


def test_dates_origins_and_units():
    data = read_data(CASES, PLAIN, t0="2031-03-03")
    assert (data.t0, data.times[0], data.opens[0, 0]) == (0, 10, 9)
    dated = model_with(origin="2031-03-01")
    assert_same(read_data(dated, PLAIN, t0=2), read_data(dated, PLAIN, t0="3 March 2031"))
    assert read_data(dated, PLAIN).t0 == 11
    assert read_data(dated, pd.Series([1, 2], [5, 6]), t0="2031-03-02").t0 == 1
    with pytest.raises(ModelError, match="Give t0 as a date"):
        read_data(CASES, PLAIN, t0=0)
    with pytest.raises(ModelError, match="looks like the date 2031-03-13"):
        read_data(dated, pd.Series([1, 2], [47920, 47921]))
    weekly = model_with({"cases": "Poisson(flow(onset, 2/7))"}, time_unit="week")
    for table in (PLAIN, pd.Series([1, 2, 3], pd.to_timedelta([1, 2, 3], "D"))):
        data = read_data(weekly, table)
        assert data.times == pytest.approx(np.array([1, 2, 3]) / 7)
        assert data.opens[2, 0] == data.times[0]
    assert not read_data(weekly, csv("week,cases", "1,2", "2,2")).notes
    assert (
        "called 'week'" in read_data(CASES, csv("week,cases", "1,2", "2,2", index_col=0)).notes[0]
    )


def test_clocks_that_change():
    days = pd.Series(1, pd.date_range("2031-03-29", periods=4, tz="Europe/London"))
    assert read_data(CASES, days, t0="2031-03-20").times.tolist() == [9, 10, 11, 12]
    hours = pd.Series(1, pd.date_range("2031-10-25 23:00", periods=5, freq="h", tz="Europe/London"))
    for label in ("end", "start"):
        data = read_data(model_with(time_unit="hour"), hours, label=label)
        assert data.times == pytest.approx([1, 2, 3, 4, 5]) and not data.notes


def test_rows_that_open_their_period():
    data = read_data(CASES, pd.Series([5, 6, 7, 8], [0, 7, 14, 28]), label="start")
    assert (data.t0, data.times.tolist()) == (0, [7, 14, 28, 35])
    assert data.opens.ravel().tolist() == [0, 7, 14, 28] and "flows at 14 cover" in data.notes[0]
    both = model_with({"daily": "Poisson(flow(onset))", "weekly": "Poisson(flow(onset, 7))"})
    table = pd.DataFrame({"daily": range(8), "weekly": [20, *[NAN] * 6, 30]})
    data = read_data(both, table, label="start")
    assert data.times.tolist() == [*range(1, 9), 14] and data.values[:8, 0].tolist() == [*range(8)]
    assert data.values[[6, 8], 1].tolist() == [20, 30] and data.opens[[6, 8], 1].tolist() == [0, 7]
    with pytest.raises(ModelError, match="Did you mean 'start'"):
        read_data(CASES, PLAIN, label="starts")


@pytest.mark.parametrize(
    "times",
    [
        pd.period_range("2031-01", periods=3, freq="M"),
        ["2031-01", "2031-02", "2031-03"],
        ["2031-02-01", "2031-03-01", "2031-04-01"],
    ],
)
def test_months_are_whole(times):
    data = read_data(CASES, pd.Series(1, times))
    assert data.times.tolist() == [31, 59, 90] and data.labels[-1] == np.datetime64("2031-04-01")
    assert not data.notes


def test_streams_at_different_intervals():
    table = pd.DataFrame({"beds": 3, "cases": [*[NAN] * 6, 20] * 2}, range(1, 15))
    streams = {"beds": "Poisson(I)", "cases": "Poisson(flow(onset))"}
    with pytest.raises(ModelError, match=r"row 14, column 'cases'.*flow\(onset, 7\).*onset, 1\)"):
        read_data(model_with(streams), table)
    data = read_data(model_with(streams | {"cases": "Poisson(flow(onset, 7))"}), table)
    assert data.opens[[6, 13], 0].tolist() == [0, 7] and not data.notes
    assert not read_data(model_with(streams | {"cases": "Poisson(I)"}), table).notes
    assert "one row in 7" in read_data(CASES, pd.Series([*[0] * 6, 20] * 4)).notes[0]
    assert "between 2 and 4" in read_data(CASES, pd.Series([1, 3, 4], [1, 2, 4])).notes[0]


def test_an_absent_stream_is_left_out_with_a_note():
    data = read_data(model_with({"deaths": "Poisson(I)", "cases": "Poisson(I)"}), PLAIN)
    assert data.names == ("cases",) and "no column 'deaths'" in data.notes[0]


STREAMS = {"cases": "Poisson(flow(onset))", "deaths": "Poisson(total(I))"}
LONG = csv("time,age,cases,deaths", "2,65+,4,9", "1,Young,1,8", "1,65+,2,8", "2,young,,9")
BY_AGE = {
    "long": LONG,
    "indexed": LONG.set_index(["age", "time"]),
    "rows for all": csv(
        "time,age,cases,deaths", "1,young,1,", "1,65+,2,", "1,all,,8", "2,65+,4,", "2,,,9"
    ),
    "wide": csv("time,cases_65+,cases[young],deaths", "1,2,1,8", "2,4,,9"),
    "pivot": LONG.pivot_table("cases", "time", LONG.age.str.lower())
    .add_prefix("Cases: ")
    .assign(deaths=[8, 9]),
    "two headers": pd.DataFrame(
        {("cases", "young"): [1, NAN], ("cases", "65+"): [2, 4], ("deaths", ""): [8, 9]}, [1, 2]
    ),
    "dataset": xr.Dataset(
        {"cases": (("age", "time"), [[2, 4], [1, NAN]]), "deaths": ("time", [8, 9])},
        {"age": ["65+", "young"], "time": [1, 2]},
    ),
}


@pytest.mark.parametrize("form", BY_AGE)
def test_strata_long_or_wide(form):
    data = read_data(model_with(STREAMS, dims=AGES), BY_AGE[form])
    np.testing.assert_array_equal(data.values, [[1, 2, 8], [NAN, 4, 9]])
    assert data.describe(0, 1) == "'cases' in age '65+' at 1" and not data.notes


def test_long_in_one_dimension_and_wide_in_another():
    model = model_with(dims=AGES | {"patch": [1, 2, 3]})
    table = csv("time,patch,young,65+", "1,3,5,6", "1,1.0,1,2", "2,2,3,4")
    known = [[1, NAN, 5, 2, NAN, 6], [NAN, 3, NAN, NAN, 4, NAN]]
    np.testing.assert_array_equal(read_data(model, table).values, known)


@pytest.mark.parametrize(
    "table, message",
    [
        (LONG.replace("65+", "65-"), r"row 0 \(2\), column 'cases': unknown label of age '65-'"),
        (LONG.assign(deaths=[1, 2, 3, 4]), "column 'deaths': the value differs by 'age'"),
        (LONG.assign(time=1), "row 0 and row 2 repeat the time 1, in one stratum"),
        (LONG.assign(age=["young", "YOUNG", "65+", "65+"], time=[1, 1, 1, 2]), "row 0 and row 1"),
        (csv("time,cases", "1,2", "2,2"), r"by 'age'.*total\(...\)"),
        (csv("time,cases_young,cases young", "1,2,2"), "not clear which"),
        (
            csv("time,cases_young,cases_65+", "1,2,2", "2,2,0.5"),
            r"row 1 \(2\), column 'cases_65\+'",
        ),
        (BY_AGE["dataset"].assign_coords(age=["old", "young"]), "unknown label of age 'old'"),
    ],
)
def test_slips_in_strata(table, message):
    with pytest.raises(ModelError, match=message):
        read_data(model_with(STREAMS, dims=AGES), table)


def test_a_stratum_with_no_data_gets_a_note():
    data = read_data(model_with(dims=AGES), csv("time,cases_young,cases_old", "1,2,2", "2,2,1"))
    assert data.notes == ("The data have no value for 'cases' in age '65+'.",)


def test_zeros_that_groupby_dropped_get_a_note():
    people = pd.DataFrame({"time": [1, 2, 3, 3, 3, 4], "age": ["young"] * 4 + ["65+"] * 2})
    counted = people.groupby(["time", "age"]).size()
    assert "is never 0" in read_data(model_with(dims=AGES), counted).notes[0]
    assert not read_data(model_with(dims=AGES), counted.unstack(fill_value=0)).notes


def test_a_temperature_is_not_the_time():
    assert read_data(CASES, csv("T,cases", "21.5,1", "18,2")).times.tolist() == [0, 1]
    assert read_data(CASES, csv("t,cases", "21.5,1", "18,2")).times.tolist() == [18, 21.5]


def test_a_survey():
    model = model_with({"positive": "Binomial(tested, I / N)"}, dims=AGES)
    table = csv("time,age,positive,tested", "1,young,2,20", "1,65+,3,30", "2,65+,,")
    np.testing.assert_array_equal(read_data(model, table).columns, [[20, 30], [NAN, NAN]])
    shared = csv("time,positive_young,positive_65+,tested", "1,2,3,20")
    assert read_data(model, shared).columns.tolist() == [[20, 20]]
    for tested, message in [
        (2, "3 is more than its 'tested'"),
        (NAN, "no 'tested'"),
        (9.5, "count"),
    ]:
        with pytest.raises(ModelError, match=f"row 1 .*{message}"):
            read_data(model, table.assign(tested=[20, tested, NAN]))
    with pytest.raises(ModelError, match="no state or parameter.*Did you mean 'tests'"):
        read_data(model, table.rename(columns={"tested": "tests"}))
    with pytest.raises(ModelError, match="both a parameter and a column"):
        read_data(model.extend(params={"tested": 50}), table)


@pytest.mark.parametrize("label", ["end", "start"])
@pytest.mark.parametrize("zone", ["numbers", None, "Europe/London"])
def test_data_are_stored_and_read_back(label, zone, tmp_path):
    streams = {"cases": "Poisson(flow(onset, 2.5))", "positive": "Binomial(tested, total(I) / 20)"}
    model, is_dated = model_with(streams, dims=AGES), zone != "numbers"
    times = pd.date_range("2031-03-29", periods=3, tz=zone) if is_dated else [1, 2, 3]
    table = pd.DataFrame({"cases_young": [1, 2, 3], "positive": [1, NAN, 0], "tested": 9}, times)
    data = read_data(model, table, "2031-03-20" if is_dated else -5, label)
    data.to_dataset().to_netcdf(tmp_path / "data.nc")
    assert_same(read_data(model, xr.load_dataset(tmp_path / "data.nc")), data)


def test_a_simulation_is_data_from_its_own_start():
    run = sc.simulate(CASES, [0, 1, 3, 4], solver="gillespie", seed=1, record="cases")
    for given in (run, run.cases):
        data = read_data(CASES, given)
        assert data.t0 == 0 and data.values.ravel().tolist() == run.cases[1:].values.tolist()


def test_the_projects_own_data():
    school = pd.read_csv(DATA / "boarding_school_1978.csv")
    model = model_with({"in_bed": "Poisson(I)"})
    assert read_data(model, school).labels[0] == np.datetime64("1978-01-22")
    assert read_data(model, school.rename(columns={"in_bed": "In Bed"})).names == ("in_bed",)
    assert read_data(model, school, t0=0).labels.tolist() == list(range(1, 15))
    kikwit = pd.read_csv(DATA / "kikwit_1995.csv")
    kikwit["onset"] = kikwit.onset.where(kikwit.reporting)
    data = read_data(model_with({"onset": "Poisson(flow(onset))"}), kikwit)
    assert np.nansum(data.values) == kikwit.onset.sum() and not data.notes

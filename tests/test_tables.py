"""Tables as people save them, and values that a study would overwrite."""

import io
import itertools

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import stochcomp as sc
from stochcomp import Intervention as Do

SIR, PLACES = sc.models.sir(), {"place": ["North", "South"]}
REGISTER = "time,from,to,count\n2031-03-15,North,South,1500\n2031-04-01,South,North,20\n"


def csv(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


def moved(table):
    moves = {"move": Do(table=table, move="S")}
    model = sc.Model({"S": 2000}, dims=PLACES, interventions=moves)
    times = ["2031-03-14", "2031-03-15", "2031-03-31", "2031-04-01"]
    run = sc.simulate(sc.Model.from_json(model.to_json()), times, solver="gillespie")
    return run.counts.sel(state="S", place="North").values.tolist()


@pytest.mark.parametrize(
    "changes",
    [
        {"2031-03-15": "15 Mar 2031", "2031-04-01": "1 Apr 2031"},
        {"2031-03-15": "15/03/2031", "2031-04-01": "01/04/2031"},
        {"2031-03-15": "3/15/2031 0:00", "2031-04-01": "4/1/2031 0:00"},
        {"North": "NORTH", "South": " south "},
        {"1500": '"1,500"'},
        {"1500": "1 500"},
        {"time,from": " Date,FROM ", "\n": ",\n"},
    ],
    ids=str,
)
@pytest.mark.parametrize("index_col", [None, 0])
def test_an_ordinary_register(changes, index_col):
    text = REGISTER
    for old, new in changes.items():
        text = text.replace(old, new)
    assert moved(csv(text, index_col=index_col)) == [2000, 500, 500, 520]


def test_a_column_that_does_not_show_its_order_is_refused():
    with pytest.raises(sc.ModelError, match="'02/03/2031' is ambiguous"):
        moved(csv(REGISTER.replace("2031-03-15", "02/03/2031").replace("2031-04-01", "01/04/2031")))
    with pytest.raises(sc.ModelError, match="no order"):
        sc.steps({"15/03/2031": 1, "03/16/2031": 2})


@pytest.mark.parametrize("separator", [";", "\t"])
@pytest.mark.parametrize("options", [{}, {"index_col": 0}, {"header": None}])
def test_a_file_that_was_split_wrongly_says_so(separator, options):
    uses = {
        REGISTER: moved,
        "date,beta\n2031-03-15,0.3\n": sc.steps,
        "place,S\nNorth,5\nSouth,7\n": lambda table: SIR.extend(dims=PLACES, states={"S": table}),
    }
    for text, use in uses.items():
        with pytest.raises(sc.ModelError, match="split wrongly.*sep="):
            use(csv(text.replace(",", separator), **options))


def test_values_and_schedules_are_read_as_registers_are():
    table = csv('Place,People\nSOUTH,"1,500"\nnorth,"2,000,000"\n')
    for people in (table, table.set_index("Place")["People"], table["People"][::-1].to_numpy()):
        model = SIR.extend(dims=PLACES, states={"S": people})
        assert np.array(model.states["S"]).tolist() == [2e6, 1500]
    schedule = sc.steps(csv("beta;DATE\n0,25;15.03.2031\n1,500;01.04.2031\n", sep=";"))
    assert SIR.replace(beta=schedule) == SIR.replace(
        beta=sc.steps({"2031-03-15": 0.25, "2031-04-01": 1.5})
    )


def test_a_label_is_not_taken_for_the_times_nor_arithmetic_for_a_date():
    by_shift = sc.steps(pd.DataFrame({"night": [1, 2], "day": [3, 4]}))
    model = SIR.extend(dims={"shift": ["day", "night"]}, params={"beta": by_shift})
    assert np.array(model.params["beta"].values).tolist() == [[3, 1], [4, 2]]
    sums = {"a": "1000-10", "b": "1/10/2000", "c": "1/24/60"}
    run = sc.simulate(SIR.extend(params=sums, origin="2024-01-01"), 1, record=list(sums))
    assert [run[name][0] for name in sums] == pytest.approx([990, 5e-5, 1 / 1440])


def test_labels_that_differ_only_in_case_stay_apart():
    model = SIR.extend(dims={"gene": ["Aa", "aa"]}, states={"S": {"aa": 1, "Aa": 2}})
    assert np.array(model.states["S"]).tolist() == [2, 1]
    with pytest.raises(sc.ModelError, match="not in the dimension: 'AA'"):
        model.replace(S={"AA": 1})


def test_row_numbers_are_not_taken_for_labels():
    people, matrix = pd.Series([200, 1000, 50]), csv("0,1,2\n3,0,4\n5,6,0", header=None)
    shuffled = SIR.extend(dims={"patch": [2, 0, 1]}, params={"M": 0})
    for value in (people, people.to_frame("S"), people.to_xarray(), xr.DataArray(people)):
        with pytest.raises(sc.ModelError, match="ambiguous.*to_numpy.*rename_axis"):
            shuffled.replace(S=value)
    for value in (matrix, sc.steps(matrix)):
        with pytest.raises(sc.ModelError, match="ambiguous"):
            shuffled.replace(M=value)
    assert np.array(shuffled.replace(S=people.to_numpy()).states["S"]).tolist() == [200, 1000, 50]
    named = shuffled.replace(S=people.rename_axis("patch"))
    assert np.array(named.states["S"]).tolist() == [50, 200, 1000]
    for labels in ([0, 1, 2], [3, 1, 2]):
        model = SIR.extend(dims={"patch": labels}, states={"S": people})
        assert np.array(model.states["S"]).tolist() == [200, 1000, 50]


LOCKDOWN = sc.steps({0: 0.3, 20: 0.05})


@pytest.mark.parametrize("study", ["sweep", "draws"])
@pytest.mark.parametrize(
    "beta",
    [
        LOCKDOWN,
        "2 * course",
        "0.3 * (t < 20)",
        "0.3 * exp(-I / 100)",
        "R0 * gamma",
        [0.2, 0.4],
        "by_place",
    ],
    ids=str,
)
def test_a_study_does_not_erase_how_a_value_varies(study, beta):
    model = SIR.extend(
        dims=PLACES,
        params={"beta": beta, "course": LOCKDOWN, "R0": 3, "by_place": [0.2, 0.4]},
        interventions={"lockdown": Do(at=20, set={"R0": 0.5})},
    )
    with pytest.raises(sc.ModelError, match=r"'beta': 'scale \* course'"):
        sc.ensemble(model, 30, 2, solver="gillespie", **{study: {"beta": [0.3, 0.3]}})


def test_a_study_may_replace_what_is_uniform_or_give_values_by_stratum():
    model = SIR.extend(
        dims=PLACES,
        states={"I": {"North": 1}},
        params={"R0": 3, "beta": "R0 * gamma", "gamma": [0.1, 0.1]},
        interventions={"lockdown": Do(at=20, set={"beta": 0})},
    )
    sweep = {"beta": [0.3], "gamma": [0.2], "I": [{"North": 5}]}
    runs = sc.ensemble(model, 30, 2, solver="gillespie", sweep=sweep).squeeze()
    assert not runs.flows.sel(transition="infection", time=slice(21, None)).any()
    with pytest.raises(sc.ModelError, match="I differs by place"):
        sc.ensemble(model, 30, 2, solver="gillespie", sweep={"I": [1, 5]})


@pytest.mark.parametrize(
    "make",
    [
        lambda: sc.ensemble(SIR, 1, 1, sweep={"beta": range(10**9)}),
        lambda: sc.ensemble(SIR, 1, 1, sweep={"beta": range(10**30)}),
        lambda: sc.ensemble(SIR, 1, 1, sweep={"beta": range(10**6), "gamma": range(10**6)}),
        lambda: sc.ensemble(SIR, 1, 1, sweep={"beta": itertools.repeat(1)}),
        lambda: sc.simulate(SIR, range(10**12)),
        lambda: Do(at=range(10**12), move="-> I", count=1),
        lambda: SIR.replace(S=range(10**12)),
    ],
)
def test_input_past_a_limit_is_refused_before_it_is_built(make):
    with pytest.raises(sc.ModelError, match="limit"):
        make()

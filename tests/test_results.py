"""The Dataset, its file, and what was stored by earlier releases."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sampling_error import assert_law
from scipy import stats
from test_model import rich_model

import stochcomp as sc

SIR, STORED = sc.models.sir(), Path(__file__).parent / "stored"


def test_the_layout():
    runs = sc.ensemble(SIR, 10, 4, solver="gillespie")
    assert dict(runs.counts.sizes) == {"run": 4, "time": 11, "state": 3}
    assert runs.flows.dims == ("run", "time", "transition") and not runs.flows.isel(time=0).any()
    assert {variable.dtype for variable in runs.values()} == {np.dtype(float)}
    assert all("long_name" in variable.attrs for variable in runs.variables.values())
    assert runs.attrs["solver"] == "gillespie" and runs.attrs["exact"] == 1
    assert all(isinstance(value, str | int | float) for value in runs.attrs.values())
    per_run = {"extinction_time", "peak", "peak_time", "fade_out_time", "fade_outs", "stop_time"}
    assert set(sc.ensemble(SIR, 10, 4, solver="gillespie", record=[])) == per_run | {
        "run_seal",
        "run_seed",
    }
    assert "extinction_time" not in sc.simulate(
        sc.Model({"X": 1}, {}, ["X -> @ X"]), 1, solver="gillespie"
    )


def test_results_share_nothing():
    first = sc.simulate(SIR, 10, solver="gillespie", seed=1)
    kept = first.copy(deep=True)
    first.counts[:] = -1
    first.counts.attrs["units"] = first.time.attrs["units"] = "weeks"
    xr.testing.assert_identical(sc.simulate(SIR, 10, solver="gillespie", seed=1), kept)


def test_auto_says_what_it_took(capsys):
    curve = sc.simulate(SIR, 10)
    assert curve.attrs["solver"] == "ode" and curve.run.shape == ()
    assert capsys.readouterr().out.startswith("solver='auto' took 'ode'")


CALLS = {
    "fresh seed": lambda: sc.ensemble(SIR, 30, 5, solver="gillespie"),
    "huge seed": lambda: sc.simulate(SIR, [0, 0.1, 7], solver="gillespie", seed=2**127, run=3),
    "dates": lambda: sc.ensemble(
        SIR.replace(I=9),
        pd.date_range("2024-02-01", periods=9, freq="W"),
        5,
        solver="gillespie",
        until="I > 20",
    ),
    "study": lambda: sc.ensemble(
        SIR,
        9,
        3,
        solver=sc.solvers.ode(tolerance=1e-6),
        sweep={"I": [1, 5]},
        draws={"beta": stats.uniform()},
        record=["N"],
    ),
    "log": lambda: sc.event_log(SIR.replace(I=5), 9),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_file_holds_all_that_is_needed_to_run_it_again(call, tmp_path):
    result = call()
    result.to_netcdf(tmp_path / "result.nc")
    stored = xr.load_dataset(tmp_path / "result.nc")
    xr.testing.assert_identical(stored, result)
    xr.testing.assert_identical(sc.rerun(stored), result)


@pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")
def test_dates_of_the_plague_of_eyam_reopen():
    result = sc.ensemble(
        SIR.replace(I=7), ["1665-09-07", "1665-10-01", "1666-01-01"], 3, solver="gillespie"
    )
    stored = xr.load_dataset(result.to_netcdf())
    assert (stored.counts.values == result.counts.values).all() and stored.time[
        0
    ].item().year == 1665
    xr.testing.assert_equal(sc.rerun(stored.isel(time=[1])), result.isel(time=[1]))


def test_the_event_log_has_interventions_and_hides_stages():
    transitions, imports = (
        {"onset": "E -> I after Gamma(mean=2, shape=4)"},
        {"import": sc.Intervention(at=1, move="-> E", count=3)},
    )
    log = sc.event_log(
        sc.Model({"E": 2, "I": 0}, {}, transitions, interventions=imports), 100, seed=1
    )
    assert sorted(log.transition.values) == ["", "import"] + ["onset"] * 5
    assert log.counts.sel(time=1.0).sum() == 5 and log.counts[-1].values.tolist() == [0, 5]


def test_a_seasonal_birth_death_process_has_kendalls_law():
    """Kendall (1948): given that it survives, the count is geometric."""
    model = sc.models.birth_death(birth="0.3 * (1 + 0.8 * cos(t))")
    t = np.linspace(0, 6, 60_001)
    rho = 0.2 * t - 0.3 * (t + 0.8 * np.sin(t))
    w = np.exp(-rho[-1]) * (1 + np.trapezoid(0.2 * np.exp(rho), t))
    survives = np.exp(-rho[-1]) / w
    counts = sc.ensemble(model, [0, 6], 10**6, solver="gillespie", seed=1, record=["counts"]).counts
    assert_law(
        counts.sel(time=6), np.r_[1 - survives, survives * stats.geom.pmf(range(1, 80), 1 / w)]
    )


def test_format_1_still_opens():
    model, network = (
        sc.Model.from_json((STORED / name).read_text())
        for name in ("model-1.json", "network-1.json")
    )
    assert model == rich_model()
    assert sc.simulate(network, 100, seed=1).counts.sel(time=100, state="I") == 4
    stored = xr.load_dataset(STORED / "result-1.nc")
    assert stored.attrs["format"] == 1 and sc.Model.from_json(stored.attrs["model"]) == model
    again = sc.rerun(stored)
    assert again.counts.sizes == stored.counts.sizes
    xr.testing.assert_equal(again.counts.isel(time=0), stored.counts.isel(time=0))
    assert sc.outbreaks(stored).final_size.min() >= 2

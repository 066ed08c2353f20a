"""What release 0.1.0 stored still opens, and means what it meant.

That release wrote the samples and the numbers beside them. Never write them again.
"""

import json
import pickle
import tarfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from sampling_error import Z

import stochcomp as sc

STORED = Path(__file__).parent / "stored"
MODELS = json.loads((STORED / "models-1.json").read_text())
with tarfile.open(STORED / "results-1.tar.xz") as archive:
    FILES = {Path(each.name).stem: archive.extractfile(each).read() for each in archive}
FINAL_SIZES = json.loads(FILES.pop("final_sizes"))
LISTINGS = {"event_log", "dated_log", "log_until", "line_list", "net_list"}
CURVES = {"ode", "exact_dwells", "until_curve", "when_swept_ode"}
REFUSED = {
    "at_digits": "20240331 looks like the date",
    "at_serial": "45381 looks like the date",
    "net_cap": "compares H with 50",
    "record_snapshot": "a name 'snapshot' of its own",
}


def opened(name):
    return sc.Model.from_json(json.dumps(MODELS[name]["model"]))


def loaded(name, folder):
    (path := folder / f"{name}.nc").write_bytes(FILES[name])
    return xr.load_dataset(path)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_opens_and_can_be_stored_again(name):
    model = opened(name)
    assert sc.Model.from_json(model.to_json()) == model == pickle.loads(pickle.dumps(model))
    assert all(transition in repr(model) for transition in MODELS[name]["model"]["transitions"])
    if infected := MODELS[name]["infected"]:
        assert list(model.infected) == infected


@pytest.mark.parametrize("name", [name for name in MODELS if "curve" in MODELS[name]])
def test_a_model_has_the_curve_that_it_had(name):
    last = sc.simulate(model := opened(name), [0, 10], solver="ode").counts.isel(time=-1)
    np.testing.assert_allclose(last.sum(list(model.dims)), MODELS[name]["curve"], rtol=1e-3)


@pytest.mark.parametrize("name", sorted({n for n in MODELS if "mean" in MODELS[n]} - {*REFUSED}))
def test_a_network_has_the_means_that_it_had(name):
    """The stored means are of 400 runs too."""
    last = sc.ensemble(opened(name), [0, 10], 400, solver="abm", seed=2).counts.isel(time=-1)
    error = np.sqrt((last.var("run") + np.square(MODELS[name]["sd"])) / 400)
    assert (abs(last.mean("run") - MODELS[name]["mean"]) <= Z * error).all()


@pytest.mark.parametrize("name", ["plain_condition", "net_plain", "month_names", "twice_by_name"])
def test_what_means_the_same_is_left_as_it_was(name):
    assert json.loads(opened(name).to_json()) == MODELS[name]["model"] | {"format": 2}


@pytest.mark.parametrize("name", sorted(FILES.keys() - LISTINGS))
def test_a_result_gives_its_summaries_and_its_plot(name, tmp_path):
    stored = loaded(name, tmp_path)
    found = sc.outbreaks(stored)
    if name in FINAL_SIZES.keys() - {"quarantine", "shedding"}:  # whose cases were miscounted
        np.testing.assert_allclose(found.final_size, FINAL_SIZES[name])
    if name not in {*CURVES, "single"}:  # which asks for many runs
        sc.extinction(stored)
    if name != "flows_only":
        sc.plot(stored)
        plt.close("all")


@pytest.mark.parametrize("name", sorted(FILES.keys() - REFUSED.keys()))
def test_a_result_is_rerun_with_a_note_on_the_release(name, tmp_path):
    again = sc.rerun(stored := loaded(name, tmp_path))
    assert "made by stochcomp 0.1.0" in again.attrs["notes"]
    if name in CURVES:
        xr.testing.assert_allclose(again.counts, stored.counts, rtol=1e-3, atol=1e-3)
    if name in ("until_day", "until_curve"):
        xr.testing.assert_allclose(again.stop_time, stored.stop_time, rtol=1e-3)


@pytest.mark.parametrize("name", REFUSED)
def test_a_call_that_would_now_have_two_readings_is_refused_by_name(name, tmp_path):
    with pytest.raises(sc.ModelError, match=REFUSED[name]):
        sc.rerun(loaded(name, tmp_path))

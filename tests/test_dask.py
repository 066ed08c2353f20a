"""Lazy ensembles, on a real cluster of worker processes on this machine."""

import os
import re
import signal
import time
from pathlib import Path

import psutil
import pytest
import xarray as xr
from distributed import Client, LocalCluster, futures_of
from scipy import stats

import stochcomp as sc

SIR, CAP = sc.models.sir(S=99), 600e6
OPTIONS = {"solver": "gillespie", "seed": 1}


def test_any_scheduler_gives_the_eager_numbers_and_zarr_holds_them(tmp_path):
    study = {"sweep": {"beta": [0.2, 0.4]}, "draws": {"gamma": stats.uniform(0.1, 0.1)}, **OPTIONS}
    model = SIR.extend(dims={"age": ["young", "old"]})
    eager, lazy = (
        sc.ensemble(model, 30, 50, **study),
        sc.ensemble(model, 30, 50, chunks=16, **study),
    )
    assert lazy.counts.chunksizes["run"] == (16, 16, 16, 2)
    for scheduler in ("synchronous", "threads"):
        xr.testing.assert_identical(lazy.compute(scheduler=scheduler), eager)
    lazy.to_zarr(tmp_path / "runs.zarr", zarr_format=2)
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "runs.zarr").compute(), eager)


def peak_memory():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@pytest.mark.skipif(not psutil.LINUX, reason="reads the peak memory from /proc")
def test_a_cluster_stays_under_its_memory_cap_and_survives_a_killed_worker():
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "memory_limit": CAP,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    eager = sc.ensemble(SIR, 60, 60_000, record=["counts"], **OPTIONS).counts.sum("run")
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        large = sc.ensemble(SIR, 2499, 100_000, record=["counts"], chunks=500, **OPTIONS).counts
        assert large.nbytes >= 10 * CAP
        total = (
            large.sel(run=slice(59_999)).sum("run", skipna=False),
            large.max("run", skipna=False),
        )
        summed, highest = client.gather(client.compute(total))
        xr.testing.assert_equal(summed.sel(time=eager.time), eager)
        assert highest.max() == 100 and max(client.run(peak_memory).values()) < CAP

        victim = next(iter(client.run(os.getpid).values()))
        lazy = sc.ensemble(
            SIR, 60, 60_000, record=["counts"], chunks=300, **OPTIONS
        ).counts.persist()
        blocks = futures_of(lazy)
        while not any(block.done() for block in blocks):
            time.sleep(0.005)
        os.kill(victim, signal.SIGKILL)
        assert not all(block.done() for block in blocks)
        xr.testing.assert_equal(lazy.sum("run").compute(), eager)

"""The filter workloads in pypomp, with its own vectorised, approximate samplers."""

import os
from collections.abc import Callable
from typing import Any

os.environ.setdefault(
    "XLA_FLAGS", "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
)

import jax
import jax.numpy as jnp
import pypomp
from pypomp.models.measles import _samplers, model_001

from benchmarks.filter_workloads import DAY, Workload, london_files


def leavers(u: Any, count: Any, rate: Any, dt: Any) -> Any:
    return _samplers.binom(u, count, -jnp.expm1(-rate * dt))


def negative_binomial(seen: Any, mean: Any, size: float) -> Any:
    gammaln, xlogy = jax.scipy.special.gammaln, jax.scipy.special.xlogy
    constant = gammaln(seen + size) - gammaln(size) - gammaln(seen + 1) + size * jnp.log(size)
    return constant + xlogy(seen, mean) - (seen + size) * jnp.log(size + mean)


def school() -> dict[str, Any]:
    def rinit(theta_, key, covars, t0):
        return {"S": 762.0, "I": 1.0}

    @pypomp.vectorized
    def rproc(X_, theta_, key, covars, t, dt):  # noqa: N803
        u = jax.random.uniform(key, (2, len(X_["S"])))
        infections = leavers(u[0], X_["S"], theta_["beta"] * X_["I"] / 763, dt)
        recoveries = leavers(u[1], X_["I"], theta_["gamma"], dt)
        return {"S": X_["S"] - infections, "I": X_["I"] + infections - recoveries}

    def dmeas(Y_, X_, theta_, covars, t):  # noqa: N803
        return negative_binomial(Y_["in_bed"], X_["I"], 20.0)

    parts = {"rinit": rinit, "rproc": rproc, "dmeas": dmeas, "statenames": ["S", "I"]}
    return parts | {"theta": {"beta": 2.0, "gamma": 0.5}, "t0": 0.0, "nstep": 4}


def long_seir() -> dict[str, Any]:
    def rinit(theta_, key, covars, t0):
        return {"S": 999_900.0, "E": 0.0, "I": 100.0, "C": 0.0}

    @pypomp.vectorized
    def rproc(X_, theta_, key, covars, t, dt):  # noqa: N803
        u = jax.random.uniform(key, (3, len(X_["S"])))
        infections = leavers(u[0], X_["S"], theta_["beta"] * X_["I"] / 1e6, dt)
        onsets, recoveries = leavers(u[1], X_["E"], 0.25, dt), leavers(u[2], X_["I"], 0.1, dt)
        changes = -infections, infections - onsets, onsets - recoveries, onsets
        return {name: X_[name] + change for name, change in zip("SEIC", changes, strict=True)}

    def dmeas(Y_, X_, theta_, covars, t):  # noqa: N803
        return negative_binomial(Y_["cases"], 0.4 * X_["C"], 10.0)

    parts = {"rinit": rinit, "rproc": rproc, "dmeas": dmeas, "statenames": list("SEIC")}
    return parts | {"theta": {"beta": 0.3}, "t0": 0.0, "nstep": 4, "accumvars": ["C"]}


def london() -> dict[str, Any]:
    """pypomp's own form of the published model."""
    data, by_year = london_files()
    values = 56.8, 28.9, 30.4, 2.9, 0.488, 0.0878, 0.116, 0.557, 0.554, 0.02, 0.976
    theta = dict(zip(model_001.param_names, (*values, 0.0297, 5.17e-5, 5.14e-5, 0.97), strict=True))
    parts = {
        name: getattr(model_001, name)
        for name in ("rinit", "rproc", "dmeas", "statenames", "accumvars")
    }
    return parts | {"theta": theta, "t0": data["time"][0] - 7 * DAY, "nstep": 7, "covars": by_year}


def pypomp_filter(name: str, workload: Workload) -> Callable[[], float]:
    parts = {"filter": school, "filter_long": long_seir, "measles": london}[name]()
    parts["theta"] = pypomp.PompParameters(parts["theta"])
    model = pypomp.Pomp(ys=workload.data.set_index("time").astype(float), **parts)

    def run() -> float:
        model.pfilter(workload.n_particles, key=jax.random.key(1))
        return float(model.results()["logLik"].iloc[0])

    return run

"""ABC with its defaults: what it costs beside the bare simulations, and how near it is to `fit`."""

import time

import networkx as nx
import numpy as np
from scipy import stats

import stochcomp as sc
from benchmarks.filter_workloads import school
from benchmarks.harness import Row, benchmark, best_of, check, duration
from benchmarks.time_fits import MEANS, RATES, SDS
from stochcomp import abc

QUIET = {"seed": 1, "threads": 1, "progress": False}


def timed(model, data, priors, **options):
    abc(model, data, priors, **QUIET | options | {"budget": 100})
    began = time.process_time()
    found = abc(model, data, priors, **QUIET | options)
    return time.process_time() - began, found


def cost(what, seconds, found, model, solver):
    """Beside an ensemble with the same reports, at the fitted values."""
    n = found.attrs["n_simulations"]
    draws = {name: np.resize(each.values, n // 10) for name, each in found.posterior.items()}
    days = found.paths.sizes["time"] - 1
    options = {"solver": solver, "draws": draws, "record": list(model.observations), **QUIET}
    bare = 10 * best_of(lambda: sc.ensemble(model, days, n // 10, **options), 1)[0]
    ratio = f"{seconds / bare:.1f} times an ensemble of as many"
    return Row(what, f"{duration(seconds)} for {n:,} simulations; {ratio}")


@benchmark
def abc_school():
    model, data, dt, *_ = school()
    seconds, found = timed(model, data, RATES, solver=(solver := sc.solvers.binomial(dt)))
    yield cost("`abc` on the boarding school", seconds, found, model, solver)
    for name, mean, sd in zip(RATES, MEANS, SDS, strict=True):
        draws = found.posterior[name].values
        check(f"the mean of {name}", draws.mean(), mean, sd / 3)
        yield Row(
            f"its {name}", f"{draws.mean():.3f} ± {draws.std():.3f}; exactly {mean:.3f} ± {sd:.3f}"
        )


@benchmark
def abc_network():
    model = sc.Model(
        {"S": 990, "I": 10, "R": 0},
        {"beta": 0.1, "rho": 0.5},
        {"infection": "S -> I @ beta * S * I", "recovery": "I -> R after Gamma(mean=4, shape=3)"},
        network=nx.barabasi_albert_graph(1000, 3, seed=1),
        observations={"cases": "Poisson(rho * flow(infection))"},
    )
    data = sc.simulate(model, 30, solver="abm", seed=1, record=["cases"])
    priors = {"beta": stats.loguniform(0.01, 1), "rho": stats.uniform()}
    seconds, found = timed(model, data, priors, solver="abm", budget=50_000)
    yield cost("`abc` on a network of 1,000", seconds, found, model, "abm")
    for name in priors:
        draws = found.posterior[name].values
        check(f"the mean of {name}", draws.mean(), model.params[name], 4 * draws.std())
        yield Row(
            f"its {name}", f"{draws.mean():.3f} ± {draws.std():.3f}; truly {model.params[name]}"
        )

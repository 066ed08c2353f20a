"""The `abm` solver: on a network beside EoN, and well mixed with lognormal dwell times."""

import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from scipy import optimize, sparse

import stochcomp as sc
from benchmarks.harness import Row, benchmark, best_of, check, duration, speed_up

TAU, GAMMA, DEGREE, SEEDS = 0.03, 0.1, 10, 20


def random_graph(n_nodes):
    ends = np.random.default_rng(1).integers(n_nodes, size=(2, n_nodes * DEGREE // 2), dtype="i4")
    edges = sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (n_nodes, n_nodes))
    return sparse.csr_array(sparse.triu(edges + edges.T, 1) + sparse.tril(edges + edges.T, -1))


def network_sir(graph):
    return sc.Model(
        {"S": graph.shape[0] - SEEDS, "I": SEEDS, "R": 0},
        {"tau": TAU, "gamma": GAMMA},
        {"infection": "S -> I @ tau * S * I", "recovery": "I -> R @ gamma * I"},
        network=graph,
    )


def one_run(model):
    return lambda: sc.simulate(model, 365, solver="abm", seed=1, record=["counts"], progress=False)


def check_final_size(what, cases, size, r0):
    """The share infected solves z = 1 - exp(-R0 z), on a random graph as when well mixed."""
    share = optimize.brentq(lambda z: 1 - np.exp(-r0 * z) - z, 0.01, 1)
    check(what, float(cases), share * size, 3 * size**0.5)


def check_network(what, cases, size):
    check_final_size(what, cases, size, DEGREE * TAU / (TAU + GAMMA))


@benchmark
def network():
    import EoN
    import networkx

    graph = random_graph(100_000)
    seconds, result = best_of(one_run(network_sir(graph)), repeats=7)
    check_network("final size", result.counts.sel(state="R")[-1], 100_000)
    theirs = networkx.from_scipy_sparse_array(graph)
    their_seconds, (*_, recovered) = best_of(
        lambda: EoN.fast_SIR(theirs, TAU, GAMMA, initial_infecteds=range(SEEDS), tmax=365),
        repeats=2,
    )
    check_network("EoN's final size", recovered[-1], 100_000)
    yield speed_up("SIR on 100,000 nodes", seconds, "EoN", their_seconds, 30)


def a_million_nodes():
    """Print the seconds to build and to run, and the peak bytes of this whole process."""
    graph, began = random_graph(1_000_000), time.process_time()
    model = network_sir(graph)
    model.to_json()
    built = time.process_time() - began
    seconds, result = best_of(one_run(model), repeats=1)
    check_network("final size", result.counts.sel(state="R")[-1], 1_000_000)
    # getrusage would report the peak of the parent process, if that was higher.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    print(built, seconds, 1024 * int(peak))


@benchmark
def large_network():
    if sys.platform != "linux":
        return
    code = "from benchmarks.time_individuals import a_million_nodes; a_million_nodes()"
    built, seconds, peak = map(float, subprocess.check_output([sys.executable, "-c", code]).split())
    measured = f"{duration(seconds)}, after {duration(built)} to build; {peak / 1e6:.0f} MB in all"
    yield Row("SIR on 1,000,000 nodes", measured, "1 GB", peak < 1e9)


@benchmark
def lognormal():
    for size in (100_000, 1_000_000):
        model = sc.models.seir(S=size - 100, I=100).extend(
            transitions={
                "onset": "E -> I after LogNormal(mean=4, sd=2)",
                "recovery": "I -> R after LogNormal(mean=10, sd=4)",
            }
        )
        seconds, result = best_of(one_run(model))
        cases = float(result.counts.sel(state="R")[-1])
        check_final_size("final size", cases, size, 3)
        measured = f"{duration(seconds)}; {seconds / (3 * cases) * 1e9:.0f} ns an event"
        yield Row(f"lognormal SEIR, {size:,} people", measured)

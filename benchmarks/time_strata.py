"""Exact runs on many strata: the cost of an event, and memory, as the model grows."""

import tracemalloc

import numpy as np
import pandas as pd

import stochcomp as sc
from benchmarks import workloads
from benchmarks.harness import Row, benchmark, best_of, check, check_mean
from benchmarks.workloads import contacts

EXACT = {"solver": "gillespie", "seed": 1, "threads": 1, "progress": False}
SEASON = "0.3 * (1 + 0.3 * cos(2 * pi * t / 365))"


def wells(n_patches=1000):
    water = {
        "shedding": "-> W @ 10 * I",
        "decay": "W -> @ 0.2 * W",
        "water": "S -> I @ 1e-7 * S * W",
    }
    return workloads.patches(n_patches).extend(states={"W": 0}, not_people=["W"], transitions=water)


def river(n_patches=100):
    return wells(n_patches).extend(transitions={"stream": "W -> W[patch + 1] @ 0.5 * W"})


def lake(n_patches=1000):
    water = {
        "shedding": "-> W @ 10 * total(I)",
        "decay": "W -> @ 0.2 * W",
        "water": "S -> I @ 1e-9 * S * W",
    }
    return workloads.patches(n_patches).extend(
        states={"W": 0}, state_dims={"W": []}, not_people=["W"], transitions=water
    )


def households(n=5000, everyone="sum(I[j] for j in home) / (4 * n)"):
    cases = 1 * (np.arange(n) < 50)
    return sc.Model(
        {"S": 4 - cases, "I": cases, "R": 0},
        {"n": n, "w": np.linspace(0.5, 1.5, n) / n},
        {
            "infection": f"S -> I @ S * (0.05 * I + 0.2 * {everyone})",
            "recovery": "I -> R @ 0.1 * I",
        },
        dims={"home": range(n)},
    )


def weighted_households(n=5000):
    return households(n, "sum(w[j] * I[j] / N[j] for j in home)")


def gravity(n=300):
    rng, cases = np.random.default_rng(1), 20 * (np.arange(n) == 0)
    places, sizes = rng.random((n, 2)), np.rint(200 + 300 * rng.pareto(2, n))
    pull = sizes / (np.hypot(*(places[:, None] - places).T) + 0.02) ** 2 * (1 - np.eye(n))
    return sc.models.sir().extend(
        dims={"town": range(n)},
        states={"S": sizes - cases, "I": cases},
        params={"M": 0.1 * pull / pull.sum(1, keepdims=True) + 0.9 * np.eye(n)},
        transitions={
            "infection": "S -> I @ beta * S * sum(M[town, j] * I[j] / N[j] for j in town)"
        },
    )


def vaccinated(n=16):
    cases = np.outer(np.arange(n) == 5, [40, 0, 0])
    force = "sum(C[age, j] * sum(I[j, d] for d in dose) for j in age) / 2000"
    return workloads.age(n_groups=n).extend(
        dims={"dose": range(3)},
        states={"S": np.array([2000, 0, 0]) - cases, "I": cases},
        params={"risk": pd.Series([1, 0.6, 0.3], pd.RangeIndex(3, name="dose"))},
        transitions={
            "infection": f"S -> E @ beta * risk * S * {force}",
            "onset": "E -> I after Gamma(mean=4, shape=3)",
            "recovery": "I -> R after Gamma(mean=10, shape=4)",
            "dose": "S -> S[dose + 1] @ 0.002 * S",
        },
    )


def two_strains(n=16):
    cases, transitions = 40 * (np.arange(n) == 5), {}
    params = {"C": contacts(n), "beta_A": 0.3, "beta_B": 0.25}
    for own, other in ("AB", "BA"):
        ill = f"({own}[j] + {own}2[j]) / N[j]"
        params[f"force_{own}"] = f"beta_{own} * sum(C[age, j] * {ill} for j in age)"
        transitions |= {
            f"first {own}": f"S -> {own} @ S * force_{own}",
            f"second {own}": f"R{other} -> {own}2 @ 0.5 * R{other} * force_{own}",
            f"{own} ends": f"{own} -> R{own} @ 0.1 * {own}",
            f"{own}2 ends": f"{own}2 -> R @ 0.1 * {own}2",
        }
    states = {"S": 2000 - 2 * cases, "A": cases, "B": cases}
    states |= dict.fromkeys(["RA", "RB", "A2", "B2", "R"], 0)
    return sc.Model(states, params, transitions, dims={"age": range(n)})


def cost_and_escapes(model, times, n_runs):
    """Nanoseconds an event, and the susceptibles left by run. A change of stage is no event."""
    ends = [0, np.max(times)]
    flows = sc.ensemble(model, ends, n_runs, record=["flows"], **EXACT).flows
    n_events = float(
        flows.drop_sel(transition=["shedding", "decay", "stream"], errors="ignore").sum()
    )
    seconds, runs = best_of(lambda: sc.ensemble(model, times, n_runs, record=["counts"], **EXACT))
    return 1e9 * seconds / n_events, runs.counts.sel(state="S")[:, -1].sum(list(model.dims))


def beside(name, cost, other, base, most):
    measured = f"{cost:.0f} ns an event; {other} {base:.0f}; {cost / base:.2f}×"
    return Row(name, measured, f"at most {most}×", cost <= most * base)


def check_against(solver, model, days, escapes, n_runs, known_to=0.0):
    """Another method's mean number of susceptibles left."""
    theirs = sc.ensemble(model, [0, days], n_runs, solver=solver, seed=2, record=["counts"])
    left = theirs.counts.sel(state="S")[:, -1].sum(list(model.dims))
    spread = float(left.std()) * (1 / n_runs + 1 / escapes.size) ** 0.5
    check("susceptibles", float(escapes.mean()), float(left.mean()), 4 * spread + known_to)


@benchmark
def age85():
    base = cost_and_escapes(workloads.age(), 300, 100)[0]
    cost, escapes = cost_and_escapes(model := workloads.age(n_groups=85), 300, 10)
    curve = sc.simulate(model, [0, 300], solver="ode").counts.sel(state="S", time=300)
    check_mean("susceptibles", escapes, float(curve.sum()), known_to=10)
    yield beside("`age85`", cost, "`age`", base, 2)


@benchmark
def beside_patches():
    base = cost_and_escapes(workloads.patches(), 365, 3)[0]
    cases = {
        "`age_patches`": (workloads.ages_in_patches(), [0, 365], 1),
        "`wells`": (wells(), 120, 4),
    }
    for name, (model, times, most) in cases.items():
        cost, escapes = cost_and_escapes(model, times, 3)
        check_against(sc.solvers.binomial(dt=0.05), model, np.max(times), escapes, 16)
        yield beside(name, cost, "`patches`", base, most)


@benchmark
def shared_water():
    cases = {
        "a river through 100 patches": river(),
        "a river through 1,000 patches": river(1000),
        "one lake for 1,000 patches": lake(),
    }
    for name, model in cases.items():
        cost, _ = cost_and_escapes(model, 120, 1)
        run = sc.ensemble(model, [0, 120], 1, **EXACT)
        if "W" not in run:  # a reservoir in every patch has no variable of its own
            run["W"] = run.counts.sel(state="W", drop=True)
            run.update({k: run.flows.sel(transition=k, drop=True) for k in ("shedding", "decay")})
        shed, lost = float(run.shedding.sum()), float(run.decay.sum())
        check("water", float(run.W.sel(time=120).sum()), shed - lost, 1e-6 * shed)
        yield Row(name, f"{cost:.0f} ns an event")


@benchmark
def strata_shapes():
    cases = {
        "16 ages by 7 stages by 3 doses": vaccinated(),
        "two strains in 16 ages": two_strains(),
        "16 ages, seasonal": workloads.age().replace(beta=SEASON),
        "5,000 households with global mixing": households(),
        "the same, weighted by household": weighted_households(),
        "a gravity matrix of 300 towns": gravity(),
    }
    for name, model in cases.items():
        cost, escapes = cost_and_escapes(model, [0, 400], 5)
        check_against(sc.solvers.binomial(dt=0.05), model, 400, escapes, 16, 0.01 * escapes.mean())
        yield Row(name, f"{cost:.0f} ns an event")


def peak_megabytes(make, size):
    tracemalloc.start()
    sc.simulate(make(size), [0, 1], solver="gillespie", seed=1, record=[])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


@benchmark
def strata_memory():
    """A dense matrix has a hundred times the numbers at ten times the size."""
    cases = {
        "ages": (lambda n: workloads.age(n_groups=n), 85, 100),
        "patches of 16 ages": (workloads.ages_in_patches, 100, 10),
        "wells": (wells, 1000, 10),
        "households": (households, 5000, 10),
        "weighted households": (weighted_households, 5000, 10),
        "towns": (gravity, 300, 100),
    }
    for name, (make, size, most) in cases.items():
        peak_megabytes(make, size - 1)  # loads the kernels
        small, large = (peak_megabytes(make, n) for n in (size, 10 * size))
        measured = f"{small:.1f} MB and {large:.0f} MB; {large / small:.1f}×"
        is_met = large <= 1.1 * most * small
        yield Row(f"{size:,} and {10 * size:,} {name}", measured, f"about {most}×", is_met)

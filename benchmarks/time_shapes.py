"""The exact solver on other shapes and sizes. Ten times the input should cost about ten times."""

import numpy as np
import pandas as pd

import stochcomp as sc
from benchmarks import workloads
from benchmarks.harness import Row, benchmark, best_of, duration


def timed(model, times, n_runs, **options):
    options = {"solver": "gillespie", "seed": 1, "threads": 1, "progress": False, **options}
    return best_of(lambda: sc.ensemble(model, times, n_runs, **options), repeats=2)


@benchmark
def shapes():
    chain = sc.Model(
        {f"X{k}": 2000 * (k == 0) for k in range(10)},
        {},
        [f"X{k} -> X{k + 1} @ 0.2 * X{k}" for k in range(9)],
    )
    exits = sc.Model(
        {"I": 20_000} | {f"R{k}": 0 for k in range(20)},
        {},
        [f"I -> R{k} @ {k + 1} * I / 5000" for k in range(20)],
    )
    stiff = sc.Model(
        {"A": 10, "B": 0, "C": 0}, {}, ["A -> B @ 100 * A", "B -> A @ 100 * B", "B -> C @ 0.01 * B"]
    )
    powers = sc.models.sir(S=9990, I=10).extend(
        transitions={"infection": "S -> I @ S * (1 - exp(-0.4 * I^0.95 / N))"}
    )
    cases = {
        "ten states in a chain": (chain, 100, 500),
        "twenty exits": (exits, 100, 500),
        "stiff rates": (stiff, 20, 500),
        "`exp` and a power of a count": (powers, 200, 200),
        "`sir` with the default `record`": (workloads.sir(), 200, 2000),
        "100 patches": (workloads.patches(100), 365, 3),
        "10,000 patches": (workloads.patches(10_000), [0, 365], 3),
        "16 ages by 100 patches": (workloads.ages_in_patches(), [0, 365], 2),
    }
    for name, case in cases.items():
        seconds, runs = timed(*case)
        yield Row(name, f"{1e9 * seconds / runs.flows.sum().item():.1f} ns an event")


def traded(n_rows):
    rng = np.random.default_rng(1)
    places = {end: rng.integers(1000, size=n_rows) for end in ("from", "to")}
    table = pd.DataFrame({"time": rng.uniform(0, 100, n_rows), **places, "count": 2})
    model = workloads.patches().extend(
        interventions={"trade": sc.Intervention(table=table, move=["S", "I"])}
    )
    return sc.simulate(model.replace(beta=0), 100, solver="gillespie", seed=1, record=[])


@benchmark
def sizes():
    small, rows = sc.models.sir(S=99), []
    rows.append(
        (
            "1, 10, 10⁵ and 10⁶ runs, N 100, `record=[]`",
            [timed(small, 100, n, record=[]) for n in (1, 10, 10**5, 10**6)],
        )
    )
    rows.append(
        (
            "100 `sir` runs at 10², 10³ and 10⁴ times",
            [timed(workloads.sir(), np.linspace(0, 200, n), 100) for n in (10**2, 10**3, 10**4)],
        )
    )
    rows.append(
        (
            "a sweep of 10², 10³ and 10⁴ values, 10 runs each",
            [
                timed(small, 100, 10, sweep={"beta": np.linspace(0.1, 0.5, n)})
                for n in (10**2, 10**3, 10**4)
            ],
        )
    )
    rows.append(
        (
            "loading and running a register of 10⁴ and 10⁵ rows",
            [best_of(lambda n=n: traded(n), 1) for n in (10**4, 10**5)],
        )
    )
    rows.append(
        ("`event_log` of `sir`", [best_of(lambda: sc.event_log(workloads.sir(), 200, seed=1))])
    )
    for what, results in rows:
        yield Row(what, ", ".join(duration(seconds) for seconds, _ in results))


@benchmark
def other_calls():
    sir, patches, village = (
        workloads.sir(),
        workloads.patches(),
        sc.models.sis(S=995, I=5, beta=0.12),
    )
    calls = {
        "making `sir`": workloads.sir,
        "`patches` to JSON and back": lambda: sc.Model.from_json(workloads.patches().to_json()),
        "`check`, `sir`": lambda: sc.check(sir, 200),
        "`check`, `patches`": lambda: sc.check(patches, 365),
        "`compare`, `sir`, 1,000 runs": lambda: sc.compare(sir, 200, seed=1),
        "`line_list`, `sir`": lambda: sc.line_list(sir, 200, seed=1),
        "`master.distribution`, SIS, N 1,000": lambda: sc.master.distribution(village, 100),
        "`master.mean_extinction_time`, the same": lambda: sc.master.mean_extinction_time(village),
        "`master.quasi_stationary`, the same": lambda: sc.master.quasi_stationary(village),
    }
    for what, call in calls.items():
        yield Row(what, duration(best_of(call, repeats=1)[0]))

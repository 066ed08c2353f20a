"""The `gillespie` solver beside rebop, whose Rust object is called directly."""

import time

import numpy as np
import rebop

import stochcomp as sc
from benchmarks import workloads
from benchmarks.harness import Row, benchmark, best_of, check, check_mean, speed_up

SEASON = "0.3 * (1 + 0.3 * cos(2 * pi * t / 365))"


def ours(model, days, n_runs, threads=1):
    options = {"solver": "gillespie", "seed": 1, "record": ["counts"], "progress": False}
    return lambda: sc.ensemble(model, days, n_runs, threads=threads, **options).counts


def rebop_model(reactions):
    model = rebop.Gillespie()
    for reaction in reactions:
        model.add_reaction(*reaction)
    return model


def rebop_seconds(reactions, start, days, n_runs, sparse=False):
    """CPU seconds for one run, on average."""
    core = rebop_model(reactions).gillespie
    core.set_init(start)

    def runs():
        for seed in range(n_runs):
            core.run(days, days, params={}, seed=seed, sparse=sparse, var_names=None)

    return best_of(runs, repeats=2)[0] / n_runs


def sir_reactions(beta, size, place=""):
    s, i, r = (state + str(place) for state in "SIR")
    return [(beta / size, [s, i], [i, i]), (0.1, [i], [r])]


@benchmark
def sir():
    seconds, counts = best_of(ours(workloads.sir(), 200, 2000), repeats=7)
    check_mean("final size", counts.sel(state="R", time=200), 9405, known_to=1)
    theirs = rebop_seconds(sir_reactions(0.3, 10_000), {"S": 9990, "I": 10}, 200, 500)
    yield speed_up("`sir`", seconds, "rebop", 2000 * theirs, 8)


@benchmark
def extinction():
    seconds, counts = best_of(ours(workloads.extinction(), 365, 100_000))
    check_mean("P(size < 100)", counts.sel(state="S", time=365) > 900, 0.6732)
    theirs = rebop_seconds(sir_reactions(0.15, 1000), {"S": 999, "I": 1}, 365, 10_000)
    yield speed_up("`extinction`", seconds, "rebop", 100_000 * theirs, 25)


def rebop_on_ages(scale, n_runs):
    contacts, groups, size = workloads.contacts(), range(16), 2000 * scale
    reactions = [
        (0.3 * contacts[i, j] / size, [f"S{i}", f"I{j}"], [f"E{i}", f"I{j}"])
        for i in groups
        for j in groups
    ]
    reactions += [
        (rate, [f"{a}{i}"], [f"{b}{i}"])
        for i in groups
        for rate, a, b in ((0.25, "E", "I"), (0.1, "I", "R"))
    ]
    start = {f"S{i}": size for i in groups} | {"S5": size - 10 * scale, "I5": 10 * scale}
    return rebop_seconds(reactions, start, 300, n_runs, True)


@benchmark
def age():
    seconds, counts = best_of(ours(workloads.age(), 300, 100))
    check_mean("final size", counts.sel(state="R", time=300).sum("age"), 30_020, known_to=7)
    yield speed_up("`age`", seconds, "rebop", 100 * rebop_on_ages(1, 8), 45)


@benchmark
def age_one():
    seconds, counts = best_of(ours(workloads.age(50), 300, 1), repeats=5)
    check("final size", counts.sel(state="R", time=300).sum().item(), 50 * 30_020, 2500)
    yield speed_up("`age_one`", seconds, "rebop", rebop_on_ages(50, 1), 60)


@benchmark
def patches():
    seconds, counts = best_of(ours(workloads.patches(), 365, 3), repeats=7)
    check("infected", 1e6 - counts.sel(state="S", time=365).sum("patch").mean(), 60_000, 6000)
    reactions = [reaction for p in range(1000) for reaction in sir_reactions(0.3, 1000, p)]
    reactions += [
        (0.01, [f"I{p}"], [f"I{(p + way) % 1000}"]) for p in range(1000) for way in (1, -1)
    ]
    start = {f"S{p}": 1000 for p in range(1000)} | {"S0": 990, "I0": 10}
    yield speed_up(
        "`patches`", seconds, "rebop", 3 * rebop_seconds(reactions, start, 365, 3, True), 90
    )


@benchmark
def threads():
    one, two = (
        best_of(ours(workloads.sir(), 200, 2000, n), 15, time.perf_counter)[0] for n in (1, 2)
    )
    yield speed_up("`sir` on two threads", two, "one thread", one, 1.8)


@benchmark
def single():
    model, peer = workloads.sir(), rebop_model(sir_reactions(0.3, 10_000))
    calls = (
        lambda: [sc.simulate(model, 200, solver="gillespie", seed=seed) for seed in range(100)],
        lambda: [peer.run({"S": 9990, "I": 10}, 200, 200, rng=seed) for seed in range(100)],
    )
    seconds, theirs = (best_of(call, 5)[0] / 100 for call in calls)
    yield speed_up("one `sir` run, with its Dataset", seconds, "rebop's `run`", theirs, 1)


def nanoseconds_an_event(model, days=200, n_runs=1000):
    sample = sc.ensemble(model, [0, days], n_runs, solver="gillespie", seed=1, record=["flows"])
    events = [name for name in model.transitions if name not in ("shedding", "decay")]
    n_events = float(sample.flows.sel(transition=events).sum())  # changes of stage do not count
    return 1e9 * best_of(ours(model, days, n_runs), repeats=5)[0] / n_events


@benchmark
def features():
    plain, sirs, seir = workloads.sir(), sc.models.sirs(S=9990, I=10), sc.models.seir(S=9990, I=10)
    lockdown = sc.Intervention(when="I > 500", set={"beta": 0.1}, lasts=30)
    staged = seir.extend(transitions={"onset": "E -> I after Gamma(mean=4, shape=3)"})
    # Three stages are three events, so a case is five events rather than three.
    pairs = {
        "seasonal SIRS": (sirs.replace(beta=SEASON), sirs, 1, 2),
        "an intervention": (plain.extend(interventions={"lockdown": lockdown}), plain, 1, 2),
        "three-stage SEIR": (staged, seir, 5 / 3, 2),
        "cholera": (sc.models.cholera(S=9990, I=10), plain, 1, 5),
    }
    for name, (model, baseline, hidden, most) in pairs.items():
        cost, base = nanoseconds_an_event(model) / hidden, nanoseconds_an_event(baseline)
        yield Row(
            name,
            f"{cost:.1f} ns an event; plain {base:.1f}; {cost / base:.2f}×",
            f"at most {most}×",
            cost <= most * base,
        )


@benchmark
def seasonal():
    import epipack

    def beta(t, _):
        return 0.3 * (1 + 0.3 * np.cos(2 * np.pi * t / 365))

    def theirs():
        peer = epipack.EpiModel(list("SIR"), 1000)
        peer.set_processes([("S", "I", beta, "I", "I"), ("I", 0.1, "R"), ("R", 0.01, "S")])
        return peer.set_initial_conditions({"S": 990, "I": 10}).simulate(200, sampling_dt=1)

    seconds = best_of(ours(sc.models.sirs(S=990, I=10, beta=SEASON), 200, 1000))[0]
    yield speed_up(
        "seasonal SIRS, N 1,000, for each run", seconds / 1000, "epipack", best_of(theirs, 1)[0]
    )

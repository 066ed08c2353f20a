"""What `chance` costs, and how often its intervals cover the exact answer."""

import functools
import os
import warnings

import numpy as np
from scipy import special, stats

import stochcomp as sc
from benchmarks import workloads
from benchmarks.harness import Row, benchmark, best_of, check, duration


def births(rate=0.08):
    return sc.Model({"I": 1}, {"b": rate}, {"birth": "I -> 2 I @ b * I", "death": "I -> @ 0.1 * I"})


def ruin(n):
    return 0.25 / (1.25**n - 1)


def passage(up, down, start, time):
    """The chance that a chain with these rates passes its last state by then.

    Uniformisation only adds positive numbers, so the smallest chances keep their digits.
    """
    n, pace = len(up), (up + down).max()
    p, total = np.eye(n + 1)[start], 0.0
    for weight in stats.poisson.pmf(np.arange(int(2 * pace * time) + 2 * n), pace * time):
        total += weight * p[n]
        rising, falling = p[:n] * up / pace, p[:n] * down / pace
        p[:n] *= 1 - (up + down) / pace
        p[1:] += rising
        p[: n - 1] += falling[1:]
    return total


def ever(n):
    return births(), 3000, f"I >= {n}", ruin(n), {}


def by_a_deadline(n, time):
    return (
        births(),
        time,
        f"I >= {n}",
        passage(0.08 * np.arange(n), 0.1 * np.arange(n), 1, time),
        {},
    )


def total_size():
    n = np.arange(101, 5000)  # cases in all, whose law has Catalan's numbers
    ways = special.gammaln(2 * n - 1) - special.gammaln(n) - special.gammaln(n + 1)
    exact = np.exp(ways + (n - 1) * np.log(1 / 3) + n * np.log(2 / 3)).sum()
    return births(0.05), 1000, "cumulative(birth) >= 100", exact, {}


def fade_out():
    model = sc.Model({"S": 20, "I": 30}, {}, ["S -> I @ 0.25 * S * I / N", "I -> S @ 0.1 * I"])
    s = np.arange(50)
    return model, 200, "I == 0", passage(0.1 * (50 - s), 0.25 * s * (50 - s) / 50, 20, 200), {}


def stages():
    model = sc.Model({"E": 40, "R": 0}, {}, ["E -> R after Gamma(mean=10, shape=4)"])
    return model, 6, "R >= 25", stats.binom.sf(24, 40, stats.gamma.cdf(6, 4, scale=2.5)), {}


def strata():
    rates = np.array([0.01, 0.02, 0.06])
    model = sc.Model({"S": 30, "I": 0}, {"r": rates}, ["S -> I @ r * S"], dims={"age": range(3)})
    laws = (stats.binom.pmf(np.arange(31), 30, p) for p in 1 - np.exp(-10 * rates))
    return model, 10, "I >= 45", functools.reduce(np.convolve, laws)[45:].sum(), {}


def noise():
    model = sc.Model({"S": 1000}, {"x": sc.gamma_noise(0.5, 1)}, ["S -> @ 0.05 * x * S"])
    exact = stats.gamma.sf(20 * np.log(10), 120, scale=0.25)
    return model, 30, "S < 100", exact, {"solver": "ode"}


def drawn_curves():
    model, law = sc.Model({"I": 1}, {"r": 0.1}, ["I -> 2 I @ r * I"]), stats.gamma(4, scale=0.02)
    return model, 10, "I > 1000", law.sf(np.log(1000) / 10), {"solver": "ode", "draws": {"r": law}}


def drawn_rate():
    model, draws = sc.Model({"X": 0}, {"r": 1}, ["-> X @ r"]), {"r": stats.gamma(5, scale=0.2)}
    return model, 10, "X >= 80", stats.nbinom.sf(79, 5, 1 / 3), {"draws": draws}


def either_outbreak():
    rates, dims = {"b": [0.08, 0.03]}, {"place": ["slow", "sudden"]}
    model = sc.Model({"I": 1}, rates, ["I -> 2 I @ b * I", "I -> @ 0.1 * I"], dims=dims)
    slow, sudden = ruin(50), (7 / 3) / ((10 / 3) ** 11 - 1)
    return model, 2000, "I['slow'] >= 50 or I['sudden'] >= 11", slow + sudden - slow * sudden, {}


def any_ward():
    values = {"r": np.array([0.2, 1, 5]), "beds": np.array([12, 28, 87])}
    model = sc.Model({"H": 0}, values, ["-> H @ r"], dims={"ward": range(3)})
    exact = -np.expm1(stats.poisson.logcdf(values["beds"], 10 * values["r"]).sum())
    return model, 10, "sum(H[j] > beds[j] for j in ward) > 0", exact, {}


def race(delay=4, more=16):
    ban = sc.Intervention(when="X >= 5", delay=delay, set={"r": 0})
    model = sc.Model({"X": 0}, {"r": 1}, ["-> X @ r"], interventions={"ban": ban})
    return model, 30, f"X >= {5 + more}", stats.poisson.sf(more - 1, delay), {}


CASES = {
    "ever 3 at once": functools.partial(ever, 3),
    "ever 30 at once": functools.partial(ever, 30),
    "ever 180 at once": functools.partial(ever, 180),
    "30 at once by day 20": functools.partial(by_a_deadline, 30, 20),
    "70 at once by day 20": functools.partial(by_a_deadline, 70, 20),
    "100 births in all": total_size,
    "an endemic disease fades out": fade_out,
    "25 of 40 end a stay of four stages early": stages,
    "45 of 90 in three strata": strata,
    "either of two outbreaks": either_outbreak,
    "any of three wards overflows": any_ward,
    "16 more arrive before a delayed ban": race,
    "the ODE with gamma noise": noise,
    "the ODE with a drawn rate": drawn_curves,
    "arrivals at a drawn rate": drawn_rate,
}


def hospitals():
    """16 ages, 320,000 people."""
    return workloads.age(10).extend(
        states={"H": 0},
        params={"severe": np.linspace(0.002, 0.03, 16), "capacity": 1000},
        transitions={
            "admission": "I -> H @ severe * gamma * I",
            "discharge": "H -> R after Gamma(mean=8, shape=2)",
        },
    )


def asked(*question, **options):
    with warnings.catch_warnings(action="ignore", category=sc.ValidityWarning):
        return sc.chance(*question, **{"solver": "gillespie", "seed": 1, "threads": 1} | options)


def timed(*question, repeats=1, **options):
    return best_of(functools.partial(asked, *question, **options), repeats)


def described(found):
    return f"{float(found.p):.3g} ± {float(found.p_high / found.p) - 1:.1%}"


@benchmark
def rare():
    options = {"solver": "gillespie", "seed": 1, "threads": 1}
    sir, _ = best_of(functools.partial(sc.ensemble, workloads.sir(), 200, 2000, **options), 5)
    seconds, found = timed(births(), 2000, "I >= 100", repeats=2)
    check("the chance", float(found.p), ruin(100), float(found.p_high - found.p_low))
    measured = f"{duration(seconds)}, {seconds / sir:.0f} `sir` workloads; {described(found)}"
    yield Row("`rare`", measured, "30 `sir` workloads", seconds <= 30 * sir)
    seconds, found = timed(births(), 2000, "I >= 3", repeats=3)
    check("the chance", float(found.p), ruin(3), float(found.p_high - found.p_low))
    yield Row("a common event, counted", f"{duration(seconds)}; {described(found)}")


@benchmark
def capacity():
    for beds in (860, 950):
        model, solver = hospitals().replace(capacity=beds), sc.solvers.binomial(dt=0.25)
        seconds, found = timed(model, 120, "H > capacity", 0.2, solver=solver)
        yield Row(f"16 ages, over {beds} beds", f"{duration(seconds)}; {described(found)}")


@benchmark
def coverage():
    n = int(os.environ.get("COVERAGE_SEEDS", "20"))
    for name, case in CASES.items():
        *question, exact, options = case()
        found = [asked(*question, 0.3, seed=seed, **options) for seed in range(n)]
        p, low, high = (np.array([each[v] for each in found]) for v in ("p", "p_low", "p_high"))
        check(f"the mean for {name}", p.mean(), exact, 4.5 * p.std(ddof=1) / n**0.5)
        covered, error = ((low <= exact) & (exact <= high)).sum(), p.std(ddof=1) / n**0.5 / exact
        yield Row(
            f"{name}: {exact:.2g}",
            f"{covered} of {n} cover; the mean is {p.mean() / exact:.3f} ± {error:.3f} of it",
        )

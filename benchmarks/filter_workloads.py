"""The models and data of the filter benchmarks, and the same filters in plain NumPy."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import stochcomp as sc

DATA, DAY = Path(__file__).parents[1] / "data", 1 / 365.25
TERMS = [(7, 100), (115, 199), (252, 300), (308, 356)]


class Workload(NamedTuple):
    model: sc.Model
    data: pd.DataFrame
    dt: float
    n_particles: int
    log_likelihood: float
    error: float  # of one filter and of the figure above, together
    numpy_filter: Callable[..., float]


def by_day(name: str, column: str) -> pd.DataFrame:
    return pd.read_csv(DATA / name).rename(columns={"day": "time"})[["time", column]]


def plain_filter(state: Any, advance: Any, log_weights: Any, seen: Any, rng: Any) -> float:
    """`state` is [count, particle], and resampling is systematic."""
    total, teeth = 0.0, np.arange(n := state.shape[1])
    for row, datum in enumerate(seen):
        weights = log_weights(datum, advance(state, row))
        if (top := weights.max()) == -np.inf:
            return top
        weights = np.exp(weights - top).cumsum()
        total += top + np.log(weights[-1] / n)
        state = state.take(weights.searchsorted((teeth + rng.random()) * (weights[-1] / n)), axis=1)
    return total


def negative_binomial(seen: float, mean: Any, size: float) -> Any:
    constant = special.gammaln(seen + size) - special.gammaln(size) - special.gammaln(seen + 1)
    return (
        constant
        + size * np.log(size)
        + special.xlogy(seen, mean)
        - (seen + size) * np.log(size + mean)
    )


def school() -> Workload:
    model = sc.Model(
        {"S": 762, "I": 1, "R": 0},
        {"beta": 2.0, "gamma": 0.5},
        {"infection": "S -> I @ beta * S * I / 763", "recovery": "I -> R @ gamma * I"},
        observations={"in_bed": "NegativeBinomial(I, 20)"},
    )
    seen = (data := by_day("boarding_school_1978.csv", "in_bed"))["in_bed"].to_numpy()

    def numpy_filter(n: int, rng: Any, beta: float = 2.0, gamma: float = 0.5) -> float:
        def advance(state: Any, _: int) -> Any:
            s, i = state
            for _ in range(4):
                infections = rng.binomial(s, -np.expm1(-beta * 0.25 / 763 * i))
                i += infections - rng.binomial(i, -np.expm1(-gamma * 0.25))
                s -= infections
            return i

        start = np.repeat([[762], [1]], n, axis=1)
        return plain_filter(start, advance, lambda y, i: negative_binomial(y, i, 20), seen, rng)

    return Workload(model, data, 0.25, 10_000, -59.515165, 0.035, numpy_filter)


def long_seir() -> Workload:
    model = sc.Model(
        {"S": 999_900, "E": 0, "I": 100, "R": 0},
        {"beta": 0.3, "sigma": 0.25, "gamma": 0.1},
        {
            "infection": "S -> E @ beta * S * I / N",
            "onset": "E -> I @ sigma * E",
            "recovery": "I -> R @ gamma * I",
        },
        observations={"cases": "NegativeBinomial(0.4 * flow(onset), 10)"},
    )
    seen = (data := by_day("seir_long.csv", "cases"))["cases"].to_numpy()

    def numpy_filter(n: int, rng: Any) -> float:
        def advance(state: Any, _: int) -> Any:
            (s, e, i), total = state, 0
            for _ in range(4):
                infections = rng.binomial(s, -np.expm1(-0.3 * 0.25 / 10**6 * i))
                onsets = rng.binomial(e, -np.expm1(-0.25 * 0.25))
                i += onsets - rng.binomial(i, -np.expm1(-0.1 * 0.25))
                s -= infections
                e += infections - onsets
                total += onsets
            return 0.4 * total

        start = np.repeat([[999_900], [0], [100]], n, axis=1)
        return plain_filter(start, advance, lambda y, m: negative_binomial(y, m, 10), seen, rng)

    return Workload(model, data, 0.25, 1000, -1011.22, 0.122, numpy_filter)


def london_files() -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """The cases and the covariates, in years since 1950, if the folder of outside data has them."""
    folder = Path(os.environ.get("STOCHCOMP_SBML_CASES", "."), "data")
    if not (folder / "measles_london.csv").exists():
        return None
    cases, covariates = (
        pd.read_csv(folder / f"measles_london{end}.csv") for end in ("", "_covariates")
    )
    by_year = covariates.set_index(covariates["time"] - 1950)[["pop", "birthrate"]]
    return pd.DataFrame({"time": cases["day"] * DAY, "cases": cases["cases"]}), by_year


def measles_day(state: Any, t: float, people: float, births: float, rng: Any) -> Any:
    """One step, which gives the recoveries."""

    def exits(count: Any, rate: Any) -> tuple[Any, Any]:
        leavers = rng.binomial(count, -np.expm1(-(rate + 0.02) * DAY))
        return leavers, rng.binomial(leavers, rate / (rate + 0.02))

    (s, e, i), variance = state, 0.0878**2 / DAY
    in_term = any(opens <= 365.25 * (t % 1) <= closes for opens, closes in TERMS)
    season = 1 + 0.554 * 0.2411 / 0.7589 if in_term else 1 - 0.554
    beta = 56.8 * season * -np.expm1(-30.42 * DAY) / DAY / people
    force = beta * (i + 2.9) ** 0.976 * rng.gamma(1 / variance, variance, len(s))
    born = rng.poisson(births * (0.443 * DAY + 0.557 * (abs(t % 1 - 251 / 365) < DAY / 2)), len(s))
    (from_s, to_e), (from_e, to_i), (from_i, recovered) = (
        exits(s, force),
        exits(e, 28.9),
        exits(i, 30.4),
    )
    s += born - from_s
    e += to_e - from_e
    i += to_i - from_i
    return recovered


def rounded_normal(seen: float, recovered: Any) -> Any:
    mean = 0.488 * recovered
    sd = np.sqrt(mean * (1 - 0.488 + 0.116**2 * mean)) + 1e-18
    below = special.ndtr((seen - 0.5 - mean) / sd) if seen else 0
    return np.log(special.ndtr((seen + 0.5 - mean) / sd) - below + 1e-18)


def london() -> Workload | None:
    if not (files := london_files()):
        return None
    data, by_year = files
    model = sc.models.measles(
        population=sc.linear(by_year["pop"]), births=sc.linear(by_year["birthrate"])
    )
    days = data["time"].to_numpy()[:, None] + DAY * np.arange(-7, 0)
    people, births = (np.interp(days, by_year.index, by_year[name]) for name in by_year)

    def numpy_filter(n: int, rng: Any) -> float:
        def advance(state: Any, row: int) -> Any:
            return sum(
                measles_day(state, *day, rng)
                for day in zip(days[row], people[row], births[row], strict=True)
            )

        start = np.rint(np.array([0.0297, 5.17e-5, 5.14e-5]) * people[0, 0] / 0.9998031).astype(int)
        return plain_filter(
            start[:, None].repeat(n, 1), advance, rounded_normal, data["cases"].to_numpy(), rng
        )

    # So few particles fall well short of the published figure. This is NumPy's mean over ten seeds.
    return Workload(model, data, DAY, 1000, -3809.7, 3.3, numpy_filter)

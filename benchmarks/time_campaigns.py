"""What a campaign costs beside the same model without it, under each solver."""

import numpy as np

import stochcomp as sc
from benchmarks import workloads
from benchmarks.harness import Row, benchmark, best_of, check, duration

SOLVERS = {
    "`ode`": ("ode", 1),
    "`gillespie`": ("gillespie", 8),
    "`tau`": ("tau", 128),
    "`binomial`": ("binomial", 128),
    "`binomial(dt=0.25)`": (sc.solvers.binomial(dt=0.25), 128),
    "`abm`": ("abm", 4),
}


def timed(model, days, solver, n_runs):
    options = {"solver": solver, "seed": 1, "record": ["counts"], "threads": 1, "progress": False}
    return best_of(lambda: sc.ensemble(model, days, n_runs, **options), 10 if n_runs == 1 else 3)


def rows(what, plain, days, order=None, more_runs=1, only=SOLVERS):
    """Doses come for 0.5% of the people each day, and protection wanes in a year."""
    strata = plain.structure.scope.strata
    supply, waning = (
        round(0.005 * np.sum(np.asarray(plain.states["S"]) * np.ones(strata.size))),
        365,
    )
    plain = plain.extend(states={"V": 0}, transitions={"waning": f"V -> S @ V / {waning}"})
    doses = sc.Intervention(at=0, move="S -> V", rate=supply, order=order)
    dosed, wanted = (
        plain.extend(interventions={"doses": doses}),
        -supply * waning * np.expm1(-20 / waning),
    )
    for name in only:
        solver, n_runs = SOLVERS[name]
        n_runs *= more_runs if n_runs > 1 else 1
        (seconds, result), (without, _) = (timed(m, days, solver, n_runs) for m in (dosed, plain))
        protected = float(result.counts.sel(state="V", time=20).sum()) / n_runs
        check("the protected", protected, wanted, 0.005 * wanted)
        figure = f"{duration(seconds)}; {seconds / without:.1f} times as long as without"
        yield Row(f"{name}, {what}", figure, "2 times", seconds <= 2 * without)


@benchmark
def campaigns():
    ages = workloads.age()
    yield from rows("`age` with a campaign by priority", ages, 300, ages.dims["age"][::-1])
    yield from rows("`age` with a campaign in proportion", ages, 300)
    yield from rows("`sir` with a campaign", workloads.sir(), 200, more_runs=32)
    large, leaping = workloads.age(100), ["`tau`", "`binomial`"]
    for how, order in (("by priority", ages.dims["age"][::-1]), ("in proportion", None)):
        yield from rows(f"`age` of 3.2 million, a campaign {how}", large, 300, order, only=leaping)

"""The `ode` solver, with stages and with exact dwell times."""

import numpy as np
from scipy import integrate, optimize

import stochcomp as sc
from benchmarks import workloads
from benchmarks.harness import Row, benchmark, best_of, check, duration, speed_up

EXACT = sc.solvers.ode(dwells="exact")


def timed(model, times, solver="ode", repeats=3):
    options = {"solver": solver, "record": ["counts"], "progress": False}
    return best_of(lambda: sc.simulate(model, times, **options), repeats)


def share_infected(r0, susceptible):
    return optimize.brentq(lambda z: 1 - z - susceptible * np.exp(-r0 * z), 0.01, 1)


def final(result):
    return float(result.counts.sel(state="R").isel(time=-1).sum())


def by_hand(slopes, start, times):
    """What a user would write with SciPy, at the same tolerances."""
    return best_of(lambda: integrate.odeint(slopes, start, times, rtol=1e-9, atol=1e-11), 20)


def sir(y, _, beta=0.3):
    infections, recoveries = beta * y[0] * y[1] / 10_000, 0.1 * y[1]
    return -infections, infections - recoveries, recoveries


@benchmark
def ode():
    seconds, result = timed(workloads.sir(), 200, repeats=20)
    theirs, path = by_hand(sir, [9990, 10, 0], np.arange(201.0))
    check("final size", final(result), path[-1, 2], 1e-3)
    figure = f"{duration(seconds)}; {seconds / theirs:.2f} times as long as odeint by hand"
    yield Row("`ode`, `sir`", figure, "1.5 times", seconds <= 1.5 * theirs)

    def robertson(y, _):
        first, second, third = 0.04 * y[0], 3e7 * y[1] ** 2, 1e4 * y[1] * y[2]
        return third - first, first - second - third, second

    reactions = ["A -> B @ 0.04 * A", "B -> R @ 3e7 * B**2", "B -> A @ 1e4 * B * R"]
    times = np.r_[0, np.logspace(-3, 5, 100)]
    seconds, result = timed(sc.Model({"A": 1, "B": 0, "R": 0}, {}, reactions), times, repeats=20)
    theirs, path = by_hand(robertson, [1, 0, 0], times)
    check("Robertson's product", final(result), path[-1, 2], 1e-7)
    yield speed_up("`ode`, Robertson's stiff reactions", seconds, "odeint by hand", theirs)

    stiff = sc.models.seir(S=99_990, I=10, sigma=1e4)
    seconds, result = timed(stiff, 365, repeats=20)
    check("the peak, nearly SIR's", float(result.peak), 1e5 * (1 - (1 + np.log(3 * 0.9999)) / 3), 1)
    yield Row("`ode`, a stiff SEIR for a year", duration(seconds))

    seasonal = sc.models.sirs().replace(beta="0.3 * (1 + 0.3 * cos(2 * pi * t / 365))")
    lockdown = {"lockdown": sc.Intervention(when="I > 500", set={"beta": 0.1}, lasts=30)}
    for what, model, days in [
        ("a seasonal SIRS for ten years", seasonal, 3650),
        (
            "`sir` with a lockdown on a condition",
            workloads.sir().extend(interventions=lockdown),
            200,
        ),
        ("`age`", workloads.age(), 300),
        ("`patches`", workloads.patches(), 365),
    ]:
        yield Row(f"`ode`, {what}", duration(timed(model, days)[0]))


@benchmark
def ode_draws():
    betas, model = np.random.default_rng(0).uniform(0.2, 0.4, 1000), workloads.sir()
    options = {"solver": "ode", "record": ["counts"], "threads": 1, "progress": False}
    seconds, result = best_of(
        lambda: sc.ensemble(model, 200, 1000, draws={"beta": betas}, **options), 20
    )
    start, times, tolerances = [9990, 10, 0], np.arange(201.0), {"rtol": 1e-9, "atol": 1e-11}
    theirs, paths = best_of(
        lambda: [integrate.odeint(sir, start, times, (beta,), **tolerances) for beta in betas]
    )
    check("the largest difference", abs(result.counts.values - paths).max(), 0, 1e-3)
    yield speed_up("`ode`, `sir` for 1,000 drawn values", seconds, "a loop of odeint", theirs, 30)


@benchmark
def ode_doses():
    """Doses go to the oldest who are waiting, and protection wanes."""
    plain, waning = workloads.age(), 1 / 365
    supply = round(0.005 * np.sum(np.asarray(plain.states["S"]) * np.ones(16)))
    older = "sum(S[j] * (rank[j] > rank) for j in age)"
    waned = plain.extend(states={"V": 0}, transitions={"waning": f"V -> S @ {waning} * V"})
    campaign = sc.Intervention(at=0, move="S -> V", rate=supply, order=plain.dims["age"][::-1])
    guards = {"dose": f"S -> V @ {supply} * (S > 0) * ({older} == 0)"}
    without = timed(plain, 300, repeats=10)[0]
    for how, dosed, target in [
        ("a campaign", waned.extend(interventions={"dose": campaign}), 2),
        ("guards", waned.extend(params={"rank": np.arange(16)}, transitions=guards), None),
    ]:
        seconds, result = timed(dosed, 300, repeats=10)
        protected = float(result.counts.sel(state="V", time=50).sum())
        check("the protected", protected, supply / waning * (1 - np.exp(-50 * waning)), 1e-2)
        figure = f"{duration(seconds)}; {seconds / without:.1f} times as long as without doses"
        aim = (f"{target} times", seconds <= target * without) if target else ()
        yield Row(f"`ode`, `age` with doses by priority, as {how}", figure, *aim)


@benchmark
def ode_guarded_draws():
    """A ward of 50 beds fills, stays full, and empties, at other times in each curve."""
    ward = {"admission": "I -> H @ 0.02 * I * (H < 50)", "discharge": "H -> R @ H / 8"}
    plain, betas = workloads.sir(), np.random.default_rng(0).uniform(0.25, 0.4, 1000)
    options = {"solver": "ode", "record": ["counts"], "threads": 1, "progress": False}
    (seconds, result), (without, _) = (
        best_of(lambda m=m: sc.ensemble(m, 200, 1000, draws={"beta": betas}, **options))
        for m in (plain.extend(states={"H": 0}, transitions=ward), plain)
    )
    check("the fullest wards", float(result.counts.sel(state="H").max("time").min()), 50, 0)
    figure = f"{duration(seconds)}; {seconds / without:.1f} times as long as without"
    yield Row("`ode`, `sir` with a limit on beds, for 1,000 drawn values", figure)


@benchmark
def exact_dwells():
    lognormal = "E -> I after LogNormal(mean=4, sd=2)", "I -> R after LogNormal(mean=10, sd=4)"
    stays = {
        "lognormal": lognormal,
        "fixed": ("E -> I after Fixed(4)", "I -> R after Fixed(10)"),
        "a fixed 4.3 days and a lognormal": ("E -> I after Fixed(4.3)", lognormal[1]),
    }
    seir, size = sc.models.seir(S=999_900, I=100), 1e6 * share_infected(3, 0.9999)
    for what, (onset, recovery) in stays.items():
        model = seir.extend(transitions={"onset": onset, "recovery": recovery})
        seconds, result = timed(model, 365, EXACT)
        check("final size", final(result), size, 1e-5 * size)
        error = f"final size {abs(final(result) / size - 1):.0e} off"
        yield Row(f"exact dwells, SEIR for a year, {what}", f"{duration(seconds)}; {error}")
    for what, model, days in [
        ("`age`", workloads.age().extend(transitions={"onset": lognormal[0]}), 300),
        ("100 `patches`", workloads.patches(100), 365),
    ]:
        model = model.extend(transitions={"recovery": lognormal[1]})
        yield Row(f"exact dwells, {what}, lognormal", duration(timed(model, days, EXACT, 1)[0]))

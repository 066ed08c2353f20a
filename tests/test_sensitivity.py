"""Sobol indices and the share of chance, against variances that are known."""

import numpy as np
import pytest
from sampling_error import ALARM, assert_chance
from scipy import stats

import stochcomp as sc
from stochcomp.analysis.deciding.sobol import design, indices

ARRIVALS = sc.Model({"X": 0}, {"a": 1, "b": 1}, {"arrival": "-> X @ a + 0.01 * b"})
RANGES = {"a": (0, 12), "b": stats.uniform()}


def ask(model, times, ranges, outcome, n=2048, solver="gillespie", **options):
    options |= {"solver": solver, "seed": 1, "level": 1 - ALARM}
    return sc.sensitivity(model, times, ranges, outcome, n, **options)


def assert_shares(found, widest=0.45, **known):
    for name, share in known.items():
        low, high = found[f"{name}_low"].values, found[f"{name}_high"].values
        assert np.all((low - 1e-4 <= share) & (share <= high + 1e-4) & (high - low < widest)), found


def test_ishigamis_function():
    rate = "20 + sin(x) * (1 + 0.1 * z**4) + 7 * sin(y)**2"
    model = sc.Model({"X": 0}, dict.fromkeys("xyz", 0), {"arrival": f"-> X @ {rate}"})
    found = ask(model, 1, dict.fromkeys("xyz", (-np.pi, np.pi)), "X", 2**14, "ode")
    known = {"first_order": [0.3139, 0.4424, 0], "total_order": [0.5576, 0.4424, 0.2437]}
    assert_shares(found, 0.1, chance=0, **known)
    assert found.attrs["n_runs"] == 5 * 2**14


@pytest.mark.parametrize("solver", ["gillespie", "tau", "binomial", "abm"])
def test_chance_is_not_put_down_to_a_parameter(solver):
    found = ask(ARRIVALS, 1, RANGES, "arrival", 4096, solver)
    assert_shares(found, chance=1 / 3, first_order=[2 / 3, 0], total_order=[2 / 3, 0])


def test_the_intervals_cover():
    rng, covered = np.random.default_rng(1), []
    for _ in range(150):
        x = design(2, 1024, rng)
        found = indices(*rng.poisson(12 * x[:, :1], (2, 4, 1, 1024)).astype(float), 0.95)
        shares = [(found["chance"], 1 / 3), *((found[n][:, 0], 2 / 3) for n in list(found)[:2])]
        covered.append([low < share < high for (_, low, high), share in shares])
    for each in np.transpose(covered):
        assert_chance(each, 0.95)


def test_scenarios_sweeps_and_outcomes_along_time():
    options = {"scenarios": {"base": {}, "half": {"a": "a / 2"}}, "sweep": {"b": [0, 1]}}
    later = lambda runs: runs.counts.sel(state="X", time=[1, 2])  # noqa: E731
    found = ask(ARRIVALS, 2, {"a": (0, 12)}, later, chunks=1024, **options)
    assert found.total_order.dims == ("parameter", "scenario", "b", "time")
    assert_shares(found.sel(b=0), chance=np.array([[1 / 3, 1 / 5], [1 / 2, 1 / 3]]))


def test_inputs_by_stratum_and_initial_counts():
    model = ARRIVALS.extend(dims={"age": ["young", "old", "rest"]})
    ranges = {"a": {"young": (0, 2), "old": (0, 4), "rest": 1}}
    found = ask(model, 1, ranges, "X", solver="ode")
    assert found.parameter.values.tolist() == ["a[young]", "a[old]"]
    assert_shares(found, first_order=[0.2, 0.8])
    assert_shares(ask(ARRIVALS.replace(a=2, b=0), 1, {"X": (0, 4)}, "X"), chance=0.5)


def test_the_past_of_a_start_is_chance():
    first = sc.ensemble(ARRIVALS.replace(a=6), 1, 5000, solver="tau", seed=1, record=["snapshot"])
    assert_shares(ask(ARRIVALS, 2, {"a": (0, 12)}, "X", start=first), chance=0.5)


def test_an_epidemics_outcomes_and_dates():
    lockdown = sc.Intervention(at="day", set={"beta": 0.05})
    model = sc.models.sir(I=10).extend(
        origin="2025-01-01", params={"day": 10}, interventions={"lockdown": lockdown}
    )
    for outcome in ("peak", "final_size", "peak_time"):
        found = ask(model, 100, {"day": ("2025-01-05", "2025-02-01")}, outcome, 256, "ode")
        assert_shares(found, 0.6, total_order=1)


def test_mistakes_and_an_outcome_that_does_not_vary():
    for ranges, outcome, message in [
        ({}, "X", "nothing is varied"),
        ({"a": (2, 1)}, "X", "low below high"),
        ({"c": (0, 1)}, "X", "unknown parameter"),
        (RANGES, "arival", "'arrival'"),
        (RANGES, lambda runs: runs.counts.mean(), "each run"),
        (RANGES, lambda runs: runs.a.where(runs.a > 1), "no fair sample"),
    ]:
        with pytest.raises(sc.ModelError, match=message):
            ask(ARRIVALS, 1, ranges, outcome, 64)
    with pytest.warns(sc.ValidityWarning, match="no variance"):
        assert ask(ARRIVALS, 1, RANGES, lambda r: 0 * r.a + 0.1, 64).chance.isnull()


def test_an_outcome_may_be_sorted_or_be_a_date():
    def in_order(runs):
        last = runs.counts.sel(state="X").isel(time=-1)
        return last.sortby(last)

    assert_shares(ask(ARRIVALS, 1, RANGES, in_order, solver="ode"), total_order=[1, 0])
    dated = ARRIVALS.extend(origin="2025-01-01", time_unit="week")
    dates = np.array(["2025-01-08", "2025-01-22"], "M8[D]")
    with pytest.warns(sc.ValidityWarning, match="same in every run"):
        found = ask(dated, dates, RANGES, lambda r: r.counts.sum("state").idxmax("time"), 64, "ode")
    assert found["mean"] == 3

"""Final sizes, peaks and fade-outs, against counts that do not come from the summaries."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from sampling_error import assert_chance

import stochcomp as sc

pytestmark = pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
RANDOM = ["gillespie", "tau", "binomial", "abm"]
every_solver = pytest.mark.parametrize("solver", [*RANDOM, "ode"])
NEW = ["peak", "peak_time", "fade_out_time", "fade_outs", "run_seal", "run_seed", "time_seal"]
FAST = sc.models.sir(S=9990, I=10, beta=1.5, gamma=0.5)
TOP = 10_000 - 10_000 / 3 * (1 + np.log(9990 * 3 / 10_000))


def run(model, times, solver="gillespie", n_runs=10, seed=1, **options):
    n_runs = 1 if solver == "ode" else n_runs
    return sc.ensemble(model, times, n_runs, solver=solver, seed=seed, **options)


def last(ds, state):
    return ds.counts.sel(state=state, drop=True).isel(time=-1, drop=True)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


@every_solver
def test_infections_into_quarantine_are_cases(solver):
    caught = sc.models.sir(I=10).extend(
        states={"Q": 0}, transitions={"caught": "S -> Q @ 0.1 * S * I / N"}
    )
    runs = run(caught, 100, solver)
    for ds in (runs, runs.drop_vars("flows"), runs.drop_vars("counts")):
        assert_close(sc.outbreaks(ds).final_size, 1009 - last(runs, "S"))


@every_solver
def test_a_case_counts_where_it_arrives(solver):
    strains = sc.Model(
        {"S": {"a": 980}, "I": 10, "R": 0},
        {"b": [0.25, 0.3]},
        ['S["a"] -> I[j] @ b[j] * S["a"] * I[j] / 1e3 for j in strain', "I -> R @ 0.1 * I"],
        dims={"strain": ["a", "b"]},
    )
    runs = run(strains, 60, solver)
    for strain in "ab":
        one = runs.sel(strain=strain)
        for ds in (one, one.drop_vars("flows"), one.sel(state="I")):
            assert_close(sc.outbreaks(ds).final_size, last(one, "I") + last(one, "R"))
        assert "final_size" not in sc.outbreaks(one.drop_vars("counts"))


@every_solver
def test_cases_that_are_set_are_counted(solver):
    actions = {
        "seed": sc.Intervention(at=[0, 5], set={"I": "I + 9"}),
        "cull": sc.Intervention(at=20, set={"I": "min(I, 2)"}),
    }
    runs = run(sc.models.sir().extend(interventions=actions), 60, solver)
    for ds in (runs, runs.drop_vars("flows"), runs.sel(state="I")):
        assert_close(sc.outbreaks(ds).final_size, 1018 - last(runs, "S"))
    assert "final_size" not in sc.outbreaks(runs.drop_vars("counts"))
    culled = sc.models.sir().extend(interventions={"cull": sc.Intervention(at=9, set={"I": 0})})
    runs = run(culled, 20, solver)
    assert_close(sc.outbreaks(runs.drop_vars("counts")).final_size, 1000 - last(runs, "S"))


@every_solver
def test_the_peak_is_the_same_at_any_times(solver):
    for times in ([0, 600], range(0, 70, 7)):
        table = sc.outbreaks(run(FAST, times, solver, 3, record=[]))
        # The peak of a run has a standard deviation under the square root of the population.
        assert (abs(table.peak - TOP) < (0.01 if solver == "ode" else 400)).all()
        assert (abs(table.peak_time - 8) < 2).all()


@pytest.mark.parametrize("solver", ["gillespie", "ode"])
def test_the_peak_of_a_selection_is_right_or_unknown(solver):
    towns = FAST.extend(dims={"town": ["a", "b"]}, states={"I": [10, 300]})
    fine = run(towns, np.arange(4000) / 100, solver, 3)
    for choice in ({"town": "a"}, {"town": "b"}, {"time": slice(0, 5)}, {"time": slice(9, 35)}):
        infected = fine.sel(choice).counts.sel(state="I")
        truth = (infected.sum("town") if "town" in infected.dims else infected).max("time")
        for gap in (0.5, 1, 4, 7, 20):
            peak = sc.outbreaks(run(towns, np.arange(0, 41, gap), solver, 3).sel(choice)).peak
            if "town" in choice or gap <= 1:
                assert not (abs(peak / truth - 1) > 0.02).any()
            assert (
                peak.notnull().all()
                if gap == 0.5
                else "time" in choice or gap < 4 or peak.isnull().all()
            )


def test_a_wave_between_two_reports_is_not_missed():
    runs = run(FAST.extend(dims={"town": ["a", "b"]}), [0, 300, 600, 900]).sel(town="a")
    for ds in (runs, runs.drop_vars("flows"), runs.drop_vars("flows").sel(state="I")):
        with pytest.warns(sc.ValidityWarning, match="too far apart"):
            assert sc.outbreaks(ds).peak.isnull().all()


@every_solver
def test_a_stopped_run_has_no_peak(solver):
    runs = run(sc.models.sir(), 200, solver, until="I >= 50")
    table = sc.outbreaks(runs)
    assert (table.peak.isnull() == runs.stop_time.notnull()).all() and table.peak.isnull().any()
    assert (table.peak_time.isnull() == table.peak.isnull()).all()
    assert sc.outbreaks(runs.sel(time=slice(0, 4))).peak.notnull().all()
    if solver != "ode":
        ended = run(sc.models.sir(), 400, solver, until="I == 0")
        assert (sc.outbreaks(ended).peak == ended.peak).all()


def test_a_parameter_may_be_called_peak():
    model = sc.models.sir().extend(params={"peak": 0.3, "beta": "peak"})
    expected = run(sc.models.sir(), 200).peak.values
    for options in ({"record": ["flows", "peak"]}, {"draws": {"peak": [0.3] * 10}}):
        assert (sc.outbreaks(run(model, 200, **options)).peak.values == expected).all()


VISITED = sc.models.sirs(S=2000, I=10, omega=1 / 365).extend(
    transitions={"import": "S -> I @ 1e-5 * S"}
)


@pytest.mark.parametrize("solver", RANDOM)
def test_extinction_does_not_depend_on_the_horizon(solver):
    short, long = (run(VISITED, range(0, end + 1, 73), solver, 40) for end in (1825, 3650))
    first, second = (sc.extinction(ds).p_extinct_by.sel(time=1825) for ds in (short, long))
    assert first == second > 0.8 and sc.extinction(short).p_extinct == first
    assert long.extinction_time.min() > 1825 or solver == "tau"


def test_the_first_outbreak_is_the_one_that_is_minor():
    model = sc.models.sir(I=0).extend(transitions={"import": "S -> I @ 1e-6 * S"})
    runs = run(model, np.arange(0, 6001, 5.0), n_runs=500)
    table, began = sc.outbreaks(runs), runs.peak > 0
    assert table.undecided[~began].all() and (table.final_size > 500).mean() > 0.9
    assert_chance(table.major[~table.undecided], 2 / 3)
    early = sc.extinction(runs.sel(time=slice(0, 100)))
    assert early.p_extinct < 0.1 < 0.9 < early.p_ongoing
    assert sc.extinction(run(sc.models.sir(I=0), 5)).p_extinct == 1


@pytest.mark.parametrize("branching", [False, True])
def test_a_low_stop_is_not_taking_off(branching):
    options = {"n_runs": 2000, "branching": branching, "record": []}
    low, high = (
        run(sc.models.birth_death(), [0, 500], until=f"X >= {n}", **options) for n in (3, 30)
    )
    assert "put until= higher" in sc.extinction(low).attrs["notes"]
    assert "undecided" not in sc.extinction(high).attrs["notes"]


def test_the_legend_counts_fade_outs():
    runs = run(VISITED, range(0, 1826, 5), n_runs=100)
    texts = [text.get_text() for text in sc.plot(runs, "I").get_legend().get_texts()]
    plt.close("all")
    faded = float(runs.fade_out_time.notnull().mean())
    assert 0 < faded < 1 and f"never faded out ({1 - faded:.0%})" in texts


def test_a_result_of_format_1_gives_its_summaries():
    def old(ds):
        return ds.drop_vars(NEW).assign_attrs(format=1)

    runs = run(sc.models.sir(I=5), 200)
    table = sc.outbreaks(old(runs))
    assert (table.peak == runs.counts.sel(state="I").max("time")).all()
    xr.testing.assert_equal(table.final_size, sc.outbreaks(runs).final_size)
    xr.testing.assert_equal(sc.extinction(old(runs)), sc.extinction(runs))
    runs = run(VISITED, 1825)
    with pytest.warns(sc.ValidityWarning, match="no fade_out_time"):
        chance = sc.extinction(old(runs))
    assert chance.p_extinct == (runs.counts.sel(state="I") == 0).any("time").mean()


EXTRAS = [
    "R -> S @ 0.05 * R",
    "S -> R @ 0.02 * S",
    "-> S @ 0.2",
    "I -> @ 0.05 * I",
    "S -> E + C @ 0.002 * S",
    "-> I + C @ 0.02",
    "S -> Q + C @ 0.2 * S * I / 30",
    "S -> I[j] + C[j] @ 0.1 * S * I[j] / 30 for j in place",
    'S -> E["b"] + C["b"] @ 0.1 * S * I / 30',
    "I -> I[q] @ 0.1 * I for q in place",
    "S -> S[place + 1] @ 0.05 * S",
]


def random_model(seed):
    """An SEIR in three places with some extras, whose `C` tallies each case where it arrives."""
    rng = np.random.default_rng(seed)
    onset = rng.choice(["@ 0.5 * E", "after Gamma(mean=2, shape=2)"])
    core = [f"S -> E + C @ {rng.uniform(0.2, 0.9):.2f} * S * I / 30", f"E -> I {onset}"]
    extras = rng.choice(EXTRAS, rng.integers(1, 5), replace=False)
    first = rng.integers(0, 3, 3) + [1, 0, 0]
    return sc.Model(
        {"S": 30, "E": 0, "I": first, "R": 0, "Q": 0, "C": first},
        {},
        [*core, "I -> R @ 0.25 * I", *map(str, extras)],
        dims={"place": ["a", "b", "c"]},
    )


@pytest.mark.parametrize("seed", range(15))
def test_the_final_size_is_the_tally(seed):
    runs = run(random_model(seed), 30, [*RANDOM, "ode"][seed % 5], 4, seed)
    blind = runs.drop_sel(state="C")
    for places in (["a", "b", "c"], ["a"], ["b"], ["c", "a"]):
        part, tally = blind.sel(place=places), last(runs, "C").sel(place=places).sum("place")
        lossy = [part.drop_vars("flows"), part.drop_vars("counts"), part.isel(time=[0, 9, 30])]
        for k, ds in enumerate([part, *lossy]):
            table = sc.outbreaks(ds)
            assert "final_size" in table or k or len(places) < 3
            if "final_size" in table:
                assert_close(table.final_size, tally)


@pytest.mark.parametrize("seed", range(8))
def test_a_summary_is_the_same_on_a_finer_grid_or_a_longer_horizon(seed):
    model = random_model(seed)
    coarse, fine, long = (
        run(model, times, "gillespie", 20, seed)
        for times in ([0, 17, 40], np.arange(801) / 20, np.arange(1601) / 20)
    )
    table, exact = sc.outbreaks(coarse), sc.outbreaks(fine)
    same = ["final_size", "peak", "peak_time"]
    xr.testing.assert_equal(table[same], exact[same])
    assert ((table.major == exact.major) | table.undecided).all()
    cut = long.sel(time=slice(0, 40))
    xr.testing.assert_equal(sc.extinction(cut), sc.extinction(fine))
    xr.testing.assert_equal(
        sc.outbreaks(cut)[["final_size", "major"]], exact[["final_size", "major"]]
    )
    assert not (abs(sc.outbreaks(cut).peak - exact.peak) > 2).any()

    log = sc.event_log(model, [0, 40], seed=seed, run=3)
    infected = log.counts.sel(state=list(model.infected)).sum(["state", "place"])
    fade = float(log.time.where(infected == 0).min())
    assert exact.peak[3] == infected.max()
    assert (sc.extinction(fine.sel(run=3)).p_extinct_by == (fine.time >= fade)).all()

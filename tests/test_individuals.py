"""The `abm` solver and its line list, in well-mixed models."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib import pyplot
from sampling_error import ALARM, assert_chance, assert_law, assert_mean, assert_same_law
from scipy import optimize, stats

import stochcomp as sc
from stochcomp.methods.abm import solver as individuals

Do = sc.Intervention


def run(model, times, n_runs, solver="abm", **options):
    return sc.ensemble(model, times, n_runs, solver=solver, seed=1 + (solver != "abm"), **options)


def stay(law, n=1, **more):
    return sc.Model({"E": n}, transitions={"exit": f"E -> after {law}"}, infected=["E"], **more)


def busy_model():
    """Strata, travel, splits, death, births, a season, a reservoir and interventions."""
    return sc.Model(
        {"S": 150, "E": 0, "I": {"a": 4}, "H": 0, "R": 0, "W": 0},
        {"beta": "0.6 + 0.2 * cos(t)", "M": [[0, 0.1], [0.2, 0]], "mean": [3, 5]},
        {
            "infection": "S -> E @ beta * S * (I / N + W / 1e3)",
            "onset": "E -> I after Gamma(mean=mean, shape=2)",
            "admission": "I -> H after Gamma(mean=3, shape=3) with 0.3",
            "recovery": "I -> R after Gamma(mean=6, shape=2) with 0.7",
            "discharge": "H -> R @ 0.2 * H",
            "waning": "R -> S @ 0.05 * R",
            "death": "I -> @ 0.03 * I",
            "birth": "-> S @ 0.5",
            "travel": "E -> E[q] @ M[patch, q] * E for q in patch",
            "shedding": "-> W @ I",
            "decay": "W -> @ 0.3 * W",
        },
        dims={"patch": ["a", "b"]},
        not_people=["W"],
        interventions={
            "lockdown": Do(when="I > 25", set={"beta": 0.1, "mean": 8}, lasts=4),
            "testing": Do(at=[6, 12], move="I -> H", share=0.3),
            "import": Do(at=10, move="-> E['b']", count=3),
        },
    )


# Agreement with the counts' solver


@pytest.mark.parametrize("model, end", [(sc.models.sirs(S=90, I=3), 40), (busy_model(), 20)])
def test_rates_and_whole_shapes_agree_with_gillespie(model, end):
    ours, theirs = (
        run(model, [0, end], 2500),
        run(model, [0, end], 2500, "gillespie"),
    )
    for name in ("counts", "flows"):
        for a, b in zip(
            *(r[name].values[:, -1].reshape(2500, -1).T for r in (ours, theirs)), strict=True
        ):
            assert_same_law(a, b)


def test_many_strata_agree_with_gillespie():
    ring = 0.1 * np.roll(np.eye(30), 1, 1)
    model = sc.Model(
        {"S": 20, "I": {0: 4}},
        {"M": ring},
        [
            "S -> I @ 0.03 * S * I",
            "I -> after Gamma(mean=5, shape=3)",
            "I -> I[q] @ M[p, q] * I for q in p",
        ],
        dims={"p": range(30)},
        interventions={"shift": Do(at=4, move="I -> I[p + 1]", share=0.5)},
    )
    ours, theirs = (
        run(model, [0, 20], 1500, s).counts.sel(time=20).sum("p") for s in ("abm", "gillespie")
    )
    for state in "SI":
        assert_same_law(ours.sel(state=state), theirs.sel(state=state))


# Dwell times


@pytest.mark.parametrize(
    "text, law",
    [
        ("Exponential(mean=5)", stats.expon(scale=5)),
        ("Gamma(mean=5, shape=0.4)", stats.gamma(0.4, scale=12.5)),
        ("LogNormal(mean=5, shape=0.7)", stats.lognorm(0.7, scale=5 / np.exp(0.245))),
        ("Weibull(mean=5, shape=2)", stats.weibull_min(2, scale=10 / np.sqrt(np.pi))),
    ],
)
def test_a_stay_has_its_whole_law(text, law):
    result = run(stay(text), [0, 1e4], 50_000, record=[])
    assert stats.kstest(result.extinction_time, law.cdf).pvalue > ALARM
    assert result.attrs["exact"] == 1 and not result.attrs["notes"]


def test_a_sweep_may_change_the_shape():
    model = stay("Gamma(mean=5, shape=k)", params={"k": 1})
    stays = run(model, [0, 1e3], 5000, sweep={"k": [0.5, 7.5]}, threads=1).extinction_time
    for k in (0.5, 7.5):
        assert stats.kstest(stays.sel(k=k), stats.gamma(k, scale=5 / k).cdf).pvalue > ALARM


def test_fixed_stays_end_together_before_anything_looks():
    orders = {"sweep up": Do(at=5, move="E ->", share=1)}
    result = sc.simulate(
        stay("Fixed(5)", 100, interventions=orders), 6, solver="abm", until="E < 50"
    )
    assert result.counts.sel(state="E", time=[4, 5]).values.tolist() == [100, 0]
    assert result.flows.sel(time=5).values.tolist() == [100, 0]
    assert result.stop_time == result.extinction_time == 5


def test_a_change_of_mean_stretches_the_time_left():
    model = stay("LogNormal(mean=m, shape=0.5)", params={"m": sc.steps({0: 4, 2: 12})})
    stays = run(model, [0, 1e3], 20_000).extinction_time
    served = np.minimum(stays, 2) / 4 + np.maximum(stays - 2, 0) / 12
    assert stats.kstest(served, stats.lognorm(0.5, scale=np.exp(-0.125)).cdf).pvalue > ALARM


def test_a_fixed_stay_counts_the_share_served_elsewhere():
    more = {"dims": {"ward": ["a", "b"]}, "params": {"days": [5, 8]}}
    orders = {"transfer": Do(at=3, move="E['a'] -> E['b']", share=1)}
    model = stay("Fixed(days)", {"a": 1}, interventions=orders, **more)
    assert sc.simulate(model, 20, solver="abm").extinction_time == pytest.approx(3 + 0.4 * 8)


def test_a_share_is_read_on_entry():
    transitions = [
        "-> I @ 100",
        "I -> A after Fixed(3) with t / 10",
        "I -> B after Fixed(3) with 1 - t / 10",
    ]
    result = run(sc.Model({"I": 0, "A": 0, "B": 0}, {}, transitions), [0, 9], 200)
    assert_mean(result.counts.sel(time=9, state="A"), 100 * 6**2 / 20)


def test_an_exit_off_the_last_stratum_is_no_exit():
    model = sc.Model(
        {"S": [5, 0, 0]}, {}, ["S -> S[age + 1] after Fixed(2)"], dims={"age": range(3)}
    )
    counts = sc.simulate(model, 9, solver="abm").counts.sel(state="S")
    assert (counts.argmax("age") == np.minimum(np.arange(10) // 2, 2)).all()


@pytest.mark.parametrize(
    "law, mean, message",
    [
        ("Gamma(mean=m, shape=2)", "5 + t", "'exit'.*changes continuously.*steps"),
        ("Gamma(mean=m, shape=2)", sc.steps({0: 5, 2: -1}), "'exit'.*mean is -1 at time 2"),
    ],
)
def test_stays_that_cannot_be_drawn_are_refused(law, mean, message):
    with pytest.raises(sc.ModelError, match=message):
        run(stay(law, params={"m": mean}), 9, 2)


def test_a_fixed_period_at_r0_2_dies_out_one_time_in_five():
    model = sc.Model({"I": 1}, {}, ["-> I @ 0.4 * I", "I -> after Fixed(5)"])
    assert_chance(run(model, [0, 999], 50_000, until="I >= 25").extinction_time.notnull(), 0.203188)


def test_a_branching_run_has_a_line_list():
    model = sc.models.sir(beta=0.2).extend(transitions={"recovery": "I -> R after Fixed(10)"})
    runs = run(model, [0, 999], 10_000, branching=True)
    assert_chance(runs.extinction_time.notnull(), 0.203188)
    k = int(runs.stop_time.argmax("run"))
    cases = sc.line_list(model, [0, 999], seed=1, run=k, branching=True)
    assert cases.start[-1] == runs.stop_time[k] and cases.infector[1:].notnull().all()


def test_reed_frost_final_sizes():
    """With a fixed period the final size is that of the chain-binomial, here with p = 0.23."""
    model = sc.Model(
        {"S": 3, "I": 1}, {"b": -np.log(0.77)}, ["S -> I @ b * S * I", "I -> after Fixed(1)"]
    )
    further = 3 - run(model, [0, 9], 50_000).counts.sel(time=9, state="S")
    assert_law(further, [0.4565330, 0.2425560, 0.1840275, 0.1168835])


def test_growth_solves_the_euler_lotka_equation():
    latent = stats.lognorm.ppf((np.arange(100_000) + 0.5) / 100_000, 0.5, scale=2 / np.exp(0.125))

    def excess(r):
        return 1.2 * np.exp(-r * latent).mean() * -np.expm1(-2 * r) / r - 1

    transitions = [
        "-> E @ 1.2 * I",
        "E -> I after LogNormal(mean=2, shape=0.5)",
        "I -> after Fixed(2)",
    ]
    result = run(sc.Model({"E": 50, "I": 0}, {}, transitions), [0, 12, 16], 200)
    early, late = (result.counts.sum("state").sel(time=time) for time in (12, 16))
    assert_mean(late - early * np.exp(4 * optimize.brentq(excess, 0.01, 2)), 0)


# Room


def test_a_population_outgrows_its_first_arrays():
    model = sc.Model({"X": 1}, {}, ["X -> 2 X after Fixed(1)"], infected=["X"])
    assert (run(model, 15, 3).counts.sel(state="X") == 2.0 ** np.arange(16)).all()
    assert (np.bincount(sc.line_list(model, 13).start.astype(int))[1:] == 2 ** np.arange(13)).all()


def test_a_run_does_not_depend_on_the_room_that_earlier_runs_left():
    orders = {"flood": Do(at=2, move="-> E", count=6000), "cull": Do(at=3, move="E ->", count=9000)}
    model = stay("LogNormal(mean=4, sd=2)", interventions=orders).extend(
        transitions=["E -> @ 0.1 * E"]
    )
    many = run(model, 4, 3, threads=1)
    xr.testing.assert_equal(sc.simulate(model, 4, solver="abm", seed=1, run=2), many.sel(run=2))
    assert "3 times" in many.attrs["notes"]


def test_people_with_no_clock_cost_nothing_and_too_many_clocks_are_refused(monkeypatch):
    model = sc.models.sir(S=1e12, I=5).extend(transitions={"recovery": "I -> R after Fixed(10)"})
    assert run(model, 10, 2).counts.sel(state="R", time=10).min() == 5
    with pytest.raises(sc.ModelError, match="500,000,000 people at once.*gillespie"):
        run(model.replace(I=1e11), 1, 1)
    monkeypatch.setattr(individuals, "MOST_PEOPLE", 100_000)
    with pytest.raises(sc.ModelError, match="people at once.*until"):
        run(sc.Model({"X": 1}, {}, ["X -> 2 X after Fixed(1)"]), 99, 1)


def test_a_run_depends_on_neither_the_record_nor_the_reporting_times():
    model = busy_model().extend(params={"ill": "E + I + H"})
    plain = run(model, 20, 5)
    other = run(model, [0, 7, 20], 5, record=["counts", "ill", "beta"])
    xr.testing.assert_equal(plain.counts.sel(time=[0, 7, 20]), other.counts)


# The line list


@pytest.mark.parametrize("k", range(3))
def test_the_line_list_is_the_run_that_simulate_gives(k):
    model = busy_model()
    result, cases = (
        sc.simulate(model, 30, solver="abm", seed=1, run=k),
        sc.line_list(model, 30, seed=1, run=k),
    )
    ill = ((cases.start <= result.time) & ~(cases.end <= result.time)).sum("case")
    assert (ill == result.counts.sel(state=["E", "I"]).sum(["state", "patch"])).all()
    for name in (
        "infection",
        "onset",
        "admission",
        "discharge",
        "waning",
        "death",
        "testing",
        "import",
    ):
        so_far = (cases.times.sel(transition=name) <= result.time).sum("case")
        assert (so_far == result.flows.sel(transition=name).sum("patch").cumsum("time")).all()
    infections = cases.times.sel(transition="infection").notnull()
    by_patch = result.flows.sel(transition="infection").sum("time")
    assert (infections.groupby(cases.patch).sum() == by_patch).all()
    assert cases.infector[~infections].isnull().all() and cases.infector[infections].isnull().any()
    caused = cases.isel(case=cases.infector.notnull())
    source = cases.isel(case=caused.infector.values.astype(int))
    assert (source.generation.values + 1 == caused.generation).all()
    assert not (source.end.values < caused.start).any()
    assert not (source.times.sel(transition="onset").values > caused.start).any()
    assert cases.offspring.sum() == caused.sizes["case"]
    assert len(np.unique(cases.person)) < cases.sizes["case"]


def test_a_very_variable_period_gives_negative_binomial_offspring():
    model = sc.Model({"I": 30_000}, {}, ["-> I @ 0.16 * I", "I -> after Gamma(mean=5, shape=0.3)"])
    cases = sc.line_list(model, [0, 1e5], seed=1)
    assert cases.end.notnull().all()
    law = stats.nbinom.pmf(range(60), 0.3, 0.3 / (0.3 + 0.8))
    assert_law(cases.offspring[:30_000], law)
    assert_law(cases.offspring[cases.generation == 2], law)


def test_a_stay_that_ends_in_new_cases_is_their_infector():
    model = sc.Model({"E": 0, "I": 2}, {}, ["I -> 3 E after Fixed(1)"], infected=["E", "I"])
    cases = sc.line_list(model, 2)
    assert cases.offspring.values.tolist() == [2, 2, 0, 0, 0, 0]


def test_blame_follows_the_parts_of_the_rate():
    force = "sum(C[age, j] * (I[j] + 0.25 * A[j]) for j in age)"
    model = sc.Model(
        {"S": [20_000, 0], "E": 0, "I": [2, 1], "A": [0, 4], "W": 3},
        {"C": [[1, 3], [50, 70]], "force": force},
        ["S -> E @ S * (force + W)"],
        dims={"age": ["young", "old"]},
        infected=["E", "I", "A"],
        not_people=["W"],
    )
    cases = sc.line_list(model, 9, seed=1)
    assert cases.state[:7].values.tolist() == list("IIIAAAA")
    assert cases.age[:7].values.tolist() == ["young"] * 2 + ["old"] * 5
    assert_law(cases.infector[7:].fillna(7), np.array([1, 1, 3, 0.75, 0.75, 0.75, 0.75, 3]) / 11)


def test_hosts_and_vectors_infect_each_other():
    cases = sc.line_list(sc.models.host_vector(I=10), 40, seed=1)
    caused = cases.isel(case=cases.infector.notnull())
    assert caused.sizes["case"] > 20
    assert (caused.state != cases.state.values[caused.infector.astype(int)]).all()


def test_a_line_list_has_dates_and_is_stored_and_run_again(tmp_path):
    dates = pd.date_range("2024-03-01", periods=30)
    cases = sc.line_list(sc.models.sir(I=5), dates, seed=1, until="R >= 20")
    assert cases.start[0] == dates[0] and cases.end.notnull().sum() == 20
    xr.testing.assert_equal(sc.rerun(cases), cases)
    cases.to_netcdf(tmp_path / "cases.nc")
    xr.testing.assert_equal(sc.rerun(xr.load_dataset(tmp_path / "cases.nc")), cases)
    assert sc.plot(cases).get_xlabel() == "date"
    pyplot.close("all")


def test_a_line_list_may_be_empty_but_needs_to_know_the_cases():
    assert sc.plot_tree(sc.line_list(sc.models.sir(I=0), 5)).get_ylabel() == "0 cases"
    with pytest.raises(sc.ModelError, match=r"infected=\["):
        sc.line_list(sc.Model({"A": 1}, {}, ["A -> @ A"]), 5)
    pyplot.close("all")


def test_the_tree_joins_each_case_to_its_infector_and_nothing_crosses():
    cases = sc.line_list(busy_model(), 20, seed=1)
    ax = sc.plot_tree(cases, color="patch")
    links, bars = (np.array(lines.get_segments()) for lines in ax.collections)
    rows, caused = bars[:, 0, 1], cases.infector.notnull().values
    assert sorted(rows) == list(range(cases.sizes["case"]))
    assert (links[:, 0, 1] == rows[cases.infector[caused].astype(int)]).all()
    assert (links[:, 1] == bars[caused, 0]).all()
    between = (links[:, :1, 1] < rows) & (rows < links[:, 1:, 1])
    assert not (between & (bars[:, 0, 0] < links[:, :1, 0])).any()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["patch = a", "patch = b"]
    late = sc.plot_tree(cases.isel(case=slice(-3, None)))
    assert len(late.collections[1].get_segments()) == 3
    for wrong, options in (
        (cases, {"color": "person"}),
        (cases, {"color": "pach"}),
        (cases.start, {}),
    ):
        with pytest.raises(sc.ModelError):
            sc.plot_tree(wrong, **options)
    pyplot.close("all")

"""The exact likelihood against closed forms, and the particle filter against it."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from sampling_error import assert_mean
from scipy import integrate, linalg, special, stats

import stochcomp as sc

pytestmark = pytest.mark.filterwarnings("ignore:.*(-inf|weight of zero)")
NAN, poisson, binomial = np.nan, stats.poisson.logpmf, stats.binom.logpmf


def table(times=None, **columns):
    n = len(next(iter(columns.values())))
    return pd.DataFrame({"time": np.arange(1, n + 1) if times is None else times, **columns})


def exact(model, data, t0=0):
    return sc.log_likelihood(model, data, solver="master", t0=t0)


def close(found, known, within=1e-9):
    np.testing.assert_allclose(found, known, rtol=1e-11, atol=within)


def arrivals(rate="rate", params=None, **seen):
    return sc.Model(
        {"X": 0},
        {"rate": 4.0, "rho": 0.5, **(params or {})},
        {"arrival": f"-> X @ {rate}"},
        observations=seen or {"y": "Binomial(flow(arrival), rho)"},
    )


def deaths(n=2, y="Binomial(X, 0.5)", **more):
    rules = {"death": "X -> @ mu * X"}
    return sc.Model({"X": n}, {"mu": np.log(2), "n": 2}, rules, observations={"y": y}, **more)


def sir(s, i, /, **seen):
    rules = {"infection": "S -> I @ beta * S * I / N", "recovery": "I -> R @ gamma * I"}
    return sc.Model({"S": s, "I": i, "R": 0}, {"beta": 2.0, "gamma": 0.5}, rules, observations=seen)


@pytest.mark.parametrize(
    ("data", "t0", "known"),
    [
        (table(y=[1, NAN, 3]), 0, -3.01917),
        (table(y=[NAN, NAN]), 0, 0),
        (table(y=[2, 2]), -50, -2.61371),
        (table([1, 2, 4], y=[1, 3, 4]), 0, -4.65205),
    ],
)
def test_arrivals(data, t0, known):
    close(exact(arrivals(), data, t0)(), known, 1e-5)


def test_one_missing_stream_keeps_the_other():
    model = arrivals(y="Binomial(flow(arrival), rho)", z="Poisson(3)")
    known = poisson(1, 2) + poisson(2, 3)
    close(exact(model, table(y=[1, NAN], z=[NAN, 2]))(), known)


def test_two_people():
    close(exact(deaths(), table(y=[1, 1]))(), np.log(7 / 64))


@pytest.mark.parametrize(
    ("model", "seen"),
    [
        (deaths(), [1, 3, 1]),
        (deaths(y="Exact(X)"), [1, 2, 1]),
        (arrivals(y="Exact(X)"), [3, 2, 5]),
        (arrivals().replace(rho=0), [0, 1, 0]),
        (arrivals().replace(rate=0), [0, 1, 0]),
    ],
)
def test_impossible_data_name_their_row(model, seen):
    f = exact(model, table(y=seen))
    assert f() == -np.inf and "could not give the data at 2" in f.notes[-1]


@pytest.mark.parametrize("values", [{"rate": -1.0}, {"rho": 1.5}, {"rate": NAN}, {"X": -1.0}])
def test_values_out_of_range(values):
    f = exact(arrivals(), table(y=[1, 3]))
    assert f(**values) == -np.inf and "out of range" in f.notes[-1]


@pytest.mark.parametrize("seen", [[1, 3], [0, 150], [400, 0]])
def test_the_cut_and_the_depth_are_relative_to_the_likelihood(seen):
    rates = np.array([1e-9, 0.01, 4, 90, 900])
    close(exact(arrivals(), table(y=seen))(rate=rates), poisson(np.c_[seen], rates / 2).sum(0))


def test_a_late_row_needs_what_was_negligible_early():
    close(exact(deaths(300, "Exact(X)"), table(y=[NAN, NAN, 299]))(), binomial(299, 300, 1 / 8))
    data, alive = table(y=[0] * 300 + [5] * 300), np.arange(601)
    f = exact(deaths(1, "Poisson(0.01 + 5 * X)"), data)
    ratios = np.r_[0, (poisson(data.y, 5.01) - poisson(data.y, 0.01)).cumsum()]
    stays = np.log(0.5) * np.minimum(alive + 1, 600)
    close(f(), poisson(data.y, 0.01).sum() + special.logsumexp(ratios + stays))


def test_a_long_series_of_an_unbounded_count():
    rules = {"arrival": "-> X @ 3", "death": "X -> @ X"}
    model = sc.Model({"X": 0}, transitions=rules, observations={"y": "Poisson(X + 0.1)"})
    seen, x, stay = np.random.default_rng(1).poisson(3, 400), np.arange(70), np.exp(-1)
    come = stats.poisson.pmf(x - x[:, None], 3 * (1 - stay))
    step, p, known = stats.binom.pmf(x, x[:, None], stay) @ come, x == 0, 0
    for densities in stats.poisson.pmf(seen[:, None], x + 0.1):
        p = p @ step * densities
        known, p = known + np.log(p.sum()), p / p.sum()
    close(exact(model, table(y=seen))(), known)


def test_births_and_deaths_seen_exactly():
    model, seen = BRANCHING.extend(observations={"y": "Exact(X)"}), [2, 5, 30, 9, 0]
    growth = np.exp(0.3)
    dies, more = np.array([0.5, 0.8]) * (growth - 1) / (0.8 * growth - 0.5)
    one = np.r_[dies, (1 - dies) * (1 - more) * more ** np.arange(31)]  # the line of one person
    steps = [np.polynomial.polynomial.polypow(one, a)[b] for a, b in itertools.pairwise(seen)]
    close(exact(model, table(y=seen[1:]))(), np.log(steps).sum())
    f = exact(model, table(y=[*seen[1:], 1]))
    assert f() == -np.inf and "at 5" in f.notes[-1]


@pytest.mark.parametrize("n", range(22, 27))
def test_a_hidden_count_is_not_taken_as_known_because_the_cut_hides_it(n):
    rules = {"common": "-> X @ 1e-3", "rare": "-> Y @ 1e-14"}
    seen = {"x": "Exact(X)", "y": "Exact(Y)"}
    model = sc.Model({"X": 0, "Y": 0}, transitions=rules, observations=seen)
    f = exact(model, table(x=[n, NAN], y=[NAN, 1]))
    close(f(), poisson(n, 1e-3) + poisson(1, 2e-14))


LAWS = {
    "Poisson(X)": lambda x: stats.poisson.pmf(2, x),
    "NegativeBinomial(X, 3)": lambda x: stats.nbinom.pmf(2, 3, 3 / (3 + x)),
    "BetaBinomial(X, 0.25, 4)": lambda x: stats.betabinom.pmf(2, x, 1, 3),
    "Binomial(tested, X / 5)": lambda x: stats.binom.pmf(2, 7, x / 5),
    "Normal(X, 0.01)": lambda x: stats.norm.pdf(2, x, 0.01),
    "LogNormal(X + 1, shape=0.5)": lambda x: stats.lognorm.pdf(2, 0.5, 0, (x + 1) / np.exp(1 / 8)),
    "RoundedNormal(X, 2)": lambda x: stats.norm.cdf(2.5, x, 2) - stats.norm.cdf(1.5, x, 2),
    "Exact(min(X, 2))": lambda x: x >= 2,
    "Exact(n * X)": lambda x: x == 1,
    "Exact(cumulative(death))": lambda x: x == 3,
    "Poisson(X * (t + 1))": lambda x: stats.poisson.pmf(2, 2 * x),
}


@pytest.mark.parametrize("law", LAWS)
def test_every_law(law):
    x = np.arange(6)
    known = np.log(stats.binom.pmf(x, 5, 0.5) @ LAWS[law](x))
    close(exact(deaths(5, law), table(y=[2], tested=[7]))(n=2.0), known)


def test_windows_that_overlap():
    seen = [3, 4, 2, 5]
    f = exact(arrivals(y="Exact(flow(arrival, 2))"), table([2, 3, 4, 5], y=seen))
    days = [np.arange(4)]
    for total in seen:
        days.append(total - days[-1])
    close(f(rate=2.0), special.logsumexp(poisson(days, 2).sum(0)))


def test_a_window_that_opens_between_rows_and_a_row_at_the_start():
    model = arrivals(y="Exact(flow(arrival, 0.25))", z="Poisson(X + 1)")
    close(exact(model, table([0, 1], y=[NAN, 2], z=[3, NAN]))(), poisson(2, 1) + poisson(3, 1))


def test_strata_with_values_of_their_own():
    model = sc.Model(
        {"X": 0},
        {"rate": {"young": 1.0, "old": 2.0}},
        {"arrival": "-> X @ rate"},
        dims={"age": ["young", "old"]},
        observations={"y": "Binomial(flow(arrival), 0.5)"},
    )
    f = exact(model, table([1, 1, 2, 2], age=["young", "old"] * 2, y=[1, 2, NAN, 0]))
    close(f(rate={"young": 3, "old": 5}), poisson([1, 2, 0], [1.5, 2.5, 2.5]).sum())
    model = model.extend(observations={"y": "Exact(total(flow(arrival)))"})
    close(exact(model, table(y=[4, 1]))(), poisson([4, 1], 3).sum())


def test_stages_and_shares_that_are_fitted():
    rules = {
        "onset": "E -> I after Gamma(mean=m, shape=k) with p",
        "clearing": "E -> after Exponential(mean=1) with 1 - p",
    }
    seen = {"y": "Exact(flow(onset))"}
    model = sc.Model({"E": 4, "I": 0}, {"m": 2, "k": 2, "p": 0.5}, rules, observations=seen)
    f = exact(model, table(y=[1, 2]))
    for values in [{"m": 1.5}, {"p": 0.8}, {"k": 3.0}, {"p": 1.0}]:
        m, k, p = ({"m": 2, "k": 2, "p": 0.5} | values).values()
        days = p * np.diff(stats.gamma.cdf([0, 1, 2], k, scale=m / k))
        close(f(**values), stats.multinomial.logpmf([1, 2, 1], 4, [*days, 1 - days.sum()]))
    assert f(p=1.2) == f(m=-1.0) == -np.inf


def test_initial_counts_that_are_fitted():
    n, known = np.arange(1, 5), binomial(2, np.arange(1, 5), 0.25)
    close(exact(deaths("n"), table(y=[2]))(n=n), known)
    close(exact(deaths(), table(y=[2]))(X=n), known)


def test_a_new_value_opens_a_channel():
    rules = {"arrival": "-> X @ rate * (X < room)"}
    model = sc.Model({"X": 0}, {"rate": 0, "room": 1}, rules, observations={"y": "Exact(X)"})
    f = exact(model, table(y=[3]))
    close(f(rate=2.0, room=[2, 3, 9]), [-np.inf, stats.poisson.logsf(2, 2), poisson(3, 2)])


def test_a_bad_rate_that_cannot_be_reached_does_no_harm():
    model = arrivals("rate * (room - X)", {"room": 3}, y="Binomial(X, 0.5)")
    f = exact(model, table(y=[2]))
    close(f(rate=1.0, room=4.0), binomial(2, 4, (1 - np.exp(-1)) / 2))
    assert not f.notes


IN_TIME = {
    "rate * (1 + sin(5 * t))": lambda t: 3 * (1 + np.sin(5 * t)),
    "rate * (t > when)": lambda t: 3.0 * (t > 0.7),
    "rate * exp(-when * t)": lambda t: 3 * np.exp(-0.7 * t),
    "rate * (1 + 500 * exp(-2000 * t))": lambda t: 3 * (1 + 500 * np.exp(-2000 * t)),
    "rate * steps": lambda t: 3 * (1 + (t > 1.5)),
    "rate * ramp": lambda t: 3 * np.interp(t, [0.5, 1.5], [0, 2]),
}


@pytest.mark.parametrize("rate", IN_TIME)
def test_rates_that_change(rate):
    params = {
        "when": 0.2,
        "steps": sc.steps({0: 1, 1.5: 2}),
        "ramp": sc.linear({0.5: 0, 1.5: 2}),
    }
    found = exact(arrivals(rate, params), table(y=[1, 3]))(rate=[3, 3], when=0.7)
    marks = [0.01, 0.5, 0.7, 1.5]
    means = [integrate.quad(IN_TIME[rate], a, a + 1, points=marks)[0] / 2 for a in (0, 1)]
    close(found, poisson([1, 3], means).sum(), 1e-6)


def test_rates_that_do_not_commute():
    rules = {"falling": "S -> I @ (1 + cos(3 * t)) * S", "recovery": "I -> S @ 2 * t * I"}
    model = sc.Model({"S": 20, "I": 0}, transitions=rules, observations={"y": "Exact(I)"})
    path = integrate.solve_ivp(
        lambda t, p: (1 + np.cos(3 * t)) * (1 - p) - 2 * t * p, (0, 2), [0], rtol=1e-12, atol=1e-14
    )
    close(exact(model, table([2], y=[19]))(), binomial(19, 20, path.y[0, -1]), 1e-6)


def test_an_intervention_at_a_fitted_time_and_dates():
    pause = {"pause": sc.Intervention(at="n", lasts=0.5, set={"mu": 0})}
    f = exact(deaths(5, "Exact(X)", interventions=pause), table([2], y=[2]))
    close(f(n=[1, 1.75, 3]), binomial(2, 5, 0.5 ** np.array([1.5, 1.75, 2])))
    data = pd.DataFrame({"date": ["2024-01-08", "2024-01-15"], "y": [1, 1]})
    close(exact(deaths(time_unit="week"), data, None)(), np.log(7 / 64))


def sir_step(s, i, later_s, later_i, infection, recovery, length):
    """By the numbers of infections and of recoveries, with a dense exponential."""
    box = [*itertools.product(range(s - later_s + 1), range(s + i - later_s - later_i + 1))]
    rates, place = np.zeros((len(box), len(box))), {each: k for k, each in enumerate(box)}
    for (a, b), k in place.items():
        ill = max(i + a - b, 0)
        for to, rate in [((a + 1, b), infection * (s - a) * ill), ((a, b + 1), recovery * ill)]:
            rates[k, k] -= rate
            if to in place:
                rates[k, place[to]] = rate
    return np.log(linalg.expm(rates * length)[0, -1])


def test_an_exactly_seen_epidemic_among_many():
    s, i = 10**6 - np.array([0, 9, 24, 40]), np.array([20, 25, 33, 35])
    f = exact(sir(10**6, 20, s="Exact(S)", i="Exact(I)"), table([0, 0.3, 0.6, 0.9], s=s, i=i))
    steps = zip(s, i, s[1:], i[1:], strict=False)
    close(f(), sum(sir_step(*step, 2 / (10**6 + 20), 0.5, 0.3) for step in steps))


def test_an_answer_does_not_depend_on_what_was_asked_before():
    f, rates = exact(arrivals(), table(y=[1, 3])), [300.0, 4.0, 1e-3]
    together = f(rate=rates)
    assert [pickle.loads(pickle.dumps(f))(rate=rate) for rate in rates] == list(together)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (sir(10**6, 1, y="Poisson(I)"), "too many"),
        (arrivals(params={"rate": sc.gamma_noise(0.1, 1)}), "noise, in 'rate'"),
        (arrivals("rate * (t > X)"), "jumps at a time that depends on X"),
        (deaths(interventions={"cull": sc.Intervention(at=1, move="X ->", count=1)}), "moves"),
    ],
)
def test_refusals(model, words):
    with pytest.raises(sc.ModelError, match=words):
        exact(model, table(y=[1, 1]))


def test_rates_too_fast_to_follow_are_refused():
    with pytest.raises(sc.ModelError, match="too fast"):
        exact(deaths(), table(y=[1, 1]))(mu=1e12)


SEIR = sc.Model(
    {"S": 9, "E": 1, "I": 1},
    {"beta": 0.3},
    {
        "infection": "S -> E @ beta * (1 + 0.5 * cos(2 * t)) * S * I",
        "onset": "E -> I after Gamma(mean=1, shape=2)",
        "recovery": "I -> @ 0.4 * I",
    },
    interventions={"closing": sc.Intervention(at=2, set={"beta": 0.1})},
    observations={"y": "Poisson(0.1 + flow(onset, 1.5))"},
)
STRAINS = sc.Model(
    {"S": 8, "I": 1},
    {"beta": {"a": 0.2, "b": 0.1}},
    {
        "infection": "S -> I @ beta * S * I / (1 + 0.1 * total(cumulative(infection)))",
        "recovery": "I -> @ 0.3 * I",
    },
    dims={"strain": ["a", "b"]},
    state_dims={"S": []},
    observations={"y": "Binomial(total(I), 0.7)", "z": "Poisson(flow(infection['b']))"},
)
BRANCHING = sc.Model(
    {"X": 2},
    transitions={"birth": "X -> 2 X @ 0.8 * X", "death": "X -> @ 0.5 * X", "test": "X -> X @ X"},
    observations={"y": "Exact(flow(test))"},
)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (sir(30, 2, y="NegativeBinomial(I, 5)"), table(y=[5, 12, NAN, 9, 4])),
        (
            sir(12, 1, y="Exact(flow(recovery))", z="Normal(I, 2)"),
            table(y=[1, NAN, 3], z=[3, 5, 4.5]),
        ),
        (SEIR, table([1.5, 2.5, 3.5], y=[2, 3, 2])),
        (STRAINS, table(y=[3, 4, 2], z=[1, NAN, 0])),
        (BRANCHING, table(y=[2, 3, 5])),
    ],
)
def test_the_particle_filter_is_unbiased(model, data):
    estimate = sc.log_likelihood(model, data, 200, solver="gillespie", t0=0, seed=1, threads=1)
    ratios = np.exp(np.array([estimate() for _ in range(400)]) - exact(model, data)())
    assert_mean(ratios, 1)
    assert ratios.std() < 1

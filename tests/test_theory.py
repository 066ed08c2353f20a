"""`sc.theory` against closed forms and published answers."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, linalg, optimize, sparse, stats

import stochcomp as sc
from stochcomp.theory import (
    growth_rate,
    next_generation,
    outbreak_size,
    p_extinct,
    p_extinct_now,
    r0,
)

Do, approx = sc.Intervention, pytest.approx


def sir(infection="beta * S * I / N", recovery="@ gamma * I", **values):
    transitions = {"infection": f"S -> I @ {infection}", "recovery": f"I -> R {recovery}"}
    return sc.models.sir().extend(transitions=transitions, infected=["I"]).replace(**values)


def least_root(generating_function):
    return optimize.brentq(lambda q: generating_function(q) - q, 0, 1 - 1e-6, xtol=1e-15)


def birth_death_extinct(birth, death, t):
    grown = np.exp((birth - death) * np.asarray(t))
    return death * (grown - 1) / (birth * grown - death)


# Published and closed-form answers


def test_sir():
    model = sc.models.sir()
    assert (r0(model), growth_rate(model), p_extinct(model)) == approx((3, 0.2, 1 / 3), rel=1e-12)
    assert p_extinct(model.replace(I=5)) == approx(3.0**-5)
    assert p_extinct(model.replace(I=0)) == p_extinct(model.replace(beta=0.1)) == 1
    assert growth_rate(model.replace(beta=0.04)) == approx(-0.06)
    assert r0(model.replace(R=999)) == approx(1.5)


def test_cases_that_never_end():
    assert (r0(sc.models.si()), p_extinct(sc.models.si())) == (np.inf, 0)
    assert growth_rate(sc.models.si()) == approx(0.3)


def test_extinct_so_far_is_not_extinct_ever():
    model = sc.models.birth_death()
    assert p_extinct(model, by=10) == approx(0.558351, abs=1e-6)
    assert p_extinct(model) == approx(2 / 3)
    found = p_extinct(model, by=[10, 0, 3, 50], start=[0, 3])
    assert found.dims == ("start", "time")
    np.testing.assert_allclose(
        found, birth_death_extinct(0.3, 0.2, [[10, 0, 3, 50], [7, 0, 0, 47]]), atol=1e-8
    )


def test_galton_watson():
    model = sc.models.galton_watson(1.95, {0: 0.95 / 1.95, 2: 1 / 1.95})
    assert (p_extinct(model, by=50), p_extinct(model)) == approx((0.945771, 0.95), abs=1e-6)
    spreaders = sc.models.galton_watson(1, stats.nbinom(0.5, 0.5 / 2))
    assert 1 - p_extinct(spreaders) == approx(0.2324081, abs=1e-7)


@pytest.mark.parametrize(
    ("stay", "chance"),
    [
        ("Exponential(mean=10)", 0.5),
        ("Gamma(mean=10, shape=3)", 0.330533),
        ("Fixed(10)", 0.203188),
        ("Gamma(mean=10, shape=0.5)", least_root(lambda q: (1 + 4 * (1 - q)) ** -0.5)),
    ],
)
def test_the_shape_of_a_stay_matters(stay, chance):
    model = sir(recovery=f"after {stay}", beta=0.2)
    assert (r0(model), p_extinct(model)) == approx((2, chance), abs=1e-6)


@pytest.mark.parametrize(
    "stay",
    [
        "@ gamma * I",
        "after Gamma(mean=10, shape=2.5)",
        "after Fixed(10)",
        "after LogNormal(mean=10, sd=10)",
    ],
)
def test_a_hair_from_the_threshold(stay):
    spread = {"@": 1, "G": 0.4, "F": 0, "L": 1}[stay.removeprefix("after ")[0]]
    assert 1 - p_extinct(sir(recovery=stay, beta=0.1000001)) == approx(
        2e-6 / (1 + spread), rel=1e-4
    )
    assert p_extinct(sir(recovery=stay, beta=0.0999999)) == 1
    assert r0(sir(recovery=stay, beta=0.1000001)) == approx(1.000001, abs=1e-10)


def test_stated_laws_with_a_split_and_a_competing_rate():
    model = sir().extend(
        transitions={
            "recovery": "I -> R after LogNormal(mean=8, shape=0.9) with 0.7",
            "slow": "I -> R after Weibull(mean=20, shape=1.7) with 0.3",
            "death": "I -> @ 0.05 * I",
        }
    )
    slow = stats.weibull_min(1.7, scale=20 / stats.weibull_min(1.7).mean())
    quick = stats.lognorm(0.9, scale=8 / stats.lognorm(0.9).mean())

    def lasting(k):
        """The mean time infectious, discounted at k."""
        return integrate.quad(
            lambda x: (0.7 * quick.sf(x) + 0.3 * slow.sf(x)) * np.exp(-(k + 0.05) * x), 0, np.inf
        )[0]

    assert r0(model) == approx(0.3 * lasting(0), rel=1e-7)
    assert 0.3 * lasting(growth_rate(model)) == approx(1, rel=1e-7)
    assert 0.3 * lasting(0.3 * (1 - p_extinct(model))) == approx(1, rel=1e-7)


@pytest.mark.parametrize("shape", [2.5, 3, 40.5])
def test_growth_and_decline_with_a_gamma_stay(shape):
    for beta in (0.06, 0.3):
        rate = growth_rate(sir(recovery=f"after Gamma(mean=10, shape={shape})", beta=beta))
        assert rate == approx(beta * (1 - (1 + 10 * rate / shape) ** -shape), rel=1e-6)
        assert np.sign(rate) == np.sign(beta - 0.1)


def test_movement_keeps_the_clock():
    model = sir(recovery="after Fixed(5)").extend(
        dims={"patch": ["town", "farm"]},
        states={"I": [1, 0]},
        params={"beta": [0.6, 0.1], "M": [[0, 0.3], [0.1, 0]]},
        transitions={"travel": "I -> I[q] @ M[patch, q] * I for q in patch"},
    )
    moves, beta, q = np.array([[-0.3, 0.3], [0.1, -0.1]]), np.array([0.6, 0.1]), np.zeros(2)
    for _ in range(300):
        q = linalg.expm(5 * (moves - np.diag(beta * (1 - q)))).sum(1)
    time = integrate.quad_vec(lambda x: linalg.expm(x * moves), 0, 5)[0]
    assert p_extinct(model) == approx(q[0], rel=1e-8)
    np.testing.assert_allclose(next_generation(model), (time * beta).T, rtol=1e-8)


@pytest.mark.parametrize(
    ("stay", "law"),
    [
        ("Gamma(mean=5, shape=2.5)", stats.gamma(2.5, scale=2)),
        ("LogNormal(mean=1, shape=0.2)", stats.lognorm(0.2, scale=np.exp(-0.02))),
    ],
)
def test_one_stay_ends_by_its_own_law(stay, law):
    times = law.ppf([0.01, 0.3, 0.6, 0.99])
    np.testing.assert_allclose(
        p_extinct(sir(recovery=f"after {stay}", beta=0), by=times), law.cdf(times), atol=1e-5
    )


def test_extinction_by_a_time_with_a_fixed_stay():
    """Up to 2 D, q(t) = exp(-b (D - integral of q from D to t)), which has a closed form."""
    model, times = sir(recovery="after Fixed(5)", beta=0.4), np.array([0, 4.9, 5, 6, 7.3, 9.5])
    known = np.where(times < 5, 0, 1 / (np.exp(2) - 0.4 * (times - 5)))
    np.testing.assert_allclose(p_extinct(model, by=times), known, atol=2e-5)
    assert p_extinct(model, by=100) == approx(0.203188, abs=2e-5)
    latent = sc.models.seir(E=1, I=0, beta=0.4).extend(
        transitions={"onset": "E -> I after Fixed(2)", "recovery": "I -> R after Fixed(5)"}
    )
    np.testing.assert_allclose(p_extinct(latent, by=[6.9, 7]), [0, np.exp(-2)], atol=2e-5)


def test_small_outbreaks():
    n = np.arange(1, 301)
    for beta in (0.05, 0.1, 0.3):
        found = outbreak_size(sc.models.seir(beta=beta), 300)
        np.testing.assert_allclose(
            found[1:], stats.nbinom.pmf(n - 1, n, 0.1 / (beta + 0.1)) / n, atol=1e-11
        )
    found = outbreak_size(sc.models.sir(I=2), 400)
    assert (found[:3].values, found.sum()) == (approx([0, 0, 1 / 16]), approx(1 / 9))


def test_vectors_are_a_generation_and_reservoirs_are_not():
    to_vectors, to_people = 0.125 * 2000 / 999 / 0.1, 0.125 / 0.1
    assert next_generation(sc.models.host_vector()).sel(infected="Iv", infector="I") == approx(
        to_vectors
    )
    assert r0(sc.models.host_vector()) == approx((to_vectors * to_people) ** 0.5)
    assert p_extinct(sc.models.host_vector()) == approx(
        (to_people + 1) / (to_people * (to_vectors + 1))
    )
    assert (r0(sc.models.cholera()), p_extinct(sc.models.cholera())) == approx(
        (2.49975, 1 / 2.49975)
    )
    spill = sc.models.cholera(I=0, W=1e8)
    assert p_extinct(spill) == approx(np.exp(-4.9995 * (1 - 1 / 2.49975)))
    assert p_extinct(spill, by=0) == approx(np.exp(-4.9995))


# Strata


def test_an_asymmetric_contact_matrix_with_an_empty_group():
    contacts, people = np.array([[1, 3, 1], [0.5, 2, 1], [1, 1, 1]]), np.array([100, 300, 0])
    model = sc.models.sir().extend(
        dims={"age": ["young", "old", "none"]},
        states={"S": people, "I": [0, 2, 0]},
        params={"C": contacts, "force": "beta * sum(C[age, j] * I[j] / N[j] for j in age)"},
        transitions={"infection": "S -> I @ force * S"},
    )
    matrix, q = 3 * (people[:, None] * contacts)[:2, :2] / people[:2], np.zeros(2)
    for _ in range(200):
        q = 1 / (1 + (1 - q) @ matrix)
    assert next_generation(model).sel(infected="I[young]", infector="I[old]") == approx(
        matrix[0, 1]
    )
    assert (r0(model), p_extinct(model)) == approx((max(np.linalg.eigvals(matrix)), q[1] ** 2))


def test_many_patches():
    n, here = 2000, np.arange(2000)
    ring = sparse.coo_array(
        (np.full(2 * n, 0.05), (np.r_[here, here], np.r_[here + 1, here - 1] % n))
    )
    model = sc.models.sir().extend(
        dims={"patch": range(n)},
        states={"I": here == 0},
        params={"M": ring},
        transitions={"travel": "I -> I[q] @ M[patch, q] * I for q in patch"},
    )
    assert (r0(model), growth_rate(model), p_extinct(model)) == approx((3, 0.2, 1 / 3))
    # One source among sinks: the time spent at the origin of a walk that is killed at 0.1.
    assert r0(model.replace(beta=0.3 * (here == 0))) == approx(0.3 / np.sqrt(0.2**2 - 0.1**2))


# Time


def kendall(birth, death, start, end, kinks=()):
    """The chance that a birth-death process from one individual is extinct by the end."""
    state = [0.0, 0.0]
    for span in zip([start, *kinks], [*kinks, end], strict=True):
        state = integrate.solve_ivp(
            lambda t, y: [death - birth(t), death * np.exp(y[0])],
            span,
            state,
            rtol=1e-11,
            atol=1e-12,
        ).y[:, -1]
    return state[1] / (1 + state[1])


def test_seasons_by_date_of_introduction():
    model = sc.models.sir(beta="0.13 * (1 + 0.5 * cos(2 * pi * t / 365))")

    def birth(t):
        return 0.13 * (1 + 0.5 * np.cos(2 * np.pi * t / 365))

    known = [kendall(birth, 0.1, start, 2000) for start in (0, 100, 250)]
    np.testing.assert_allclose(p_extinct(model, start=[0, 100, 250]), known, rtol=1e-6)
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta([0, 100, 250], "D")
    model = model.extend(origin="2024-01-01")
    np.testing.assert_allclose(p_extinct(model, start=dates), known, rtol=1e-6)
    assert p_extinct(model, by=130, start=100) == approx(kendall(birth, 0.1, 100, 130))
    assert (r0(model, at=182.5), p_extinct_now(model)) == approx((0.65, 1 / 1.95))


@pytest.mark.parametrize(
    "change",
    [
        {"params": {"beta": sc.steps({0: 0.3, 4: 8.0, 4.25: 0.3})}},
        {"params": {"beta": "0.3 + 7.7 * (4 <= t and t < 4.25)"}},
        {"interventions": {"party": Do(at=4, set={"beta": 8.0}, lasts=0.25)}},
    ],
)
def test_a_narrow_pulse_is_not_missed(change):
    known = kendall(lambda t: 8.0 if 4 < t < 4.25 else 0.3, 0.1, 0, 365, [4, 4.25])
    model = sc.models.sir().extend(**change)
    assert (p_extinct(model), p_extinct(model, by=365)) == approx((known, known), rel=1e-6)


def test_schedules_by_date_and_late_changes():
    model = sc.models.sir(beta=sc.linear({"2024-03-01": 0.1, "2024-03-21": 0.3}))
    assert (r0(model), r0(model, at="2024-03-11")) == approx((1, 2))
    assert p_extinct(model, by="2024-04-10", start="2024-03-06") == approx(
        kendall(lambda t: min(0.1 + 0.01 * t, 0.3), 0.1, 5, 40, [20])
    )
    assert p_extinct(sc.models.sir(beta="0.3 * (t < 3000)")) == 1


def test_timed_moves():
    def after(**moves):
        return sc.models.sir().extend(interventions=moves)

    assert p_extinct(after(campaign=Do(at=0, move="S -> R", share=0.5))) == approx(2 / 3)
    assert r0(after(campaign=Do(at=30, move="S -> R", share=0.5)), at=30) == approx(1.5)
    assert p_extinct(after(flight=Do(at=20, move="-> I", count=2))) == approx(1 / 27)
    assert p_extinct(after(flight=Do(at=20, move="-> I", count=2)), start=21) == approx(1 / 3)
    assert p_extinct(after(screen=Do(at=0, move="I -> R", share=0.4))) == approx(0.4 + 0.6 / 3)


# Where the approximation applies, and where it does not


@pytest.mark.parametrize(
    "infection",
    [
        "beta * S * I / N * (I > 0)",
        "beta * I * (S > 0) * (I >= 1)",
        "beta * S * min(I, 50) / N",
        "beta * S * I / N if I else 0",
        "S * (1 - exp(-beta * I / N))",
        "beta * S * I**1 / N / (1 + I**2)",
        "max(0, beta * S * I / max(N, 1))",
    ],
)
def test_guards_and_saturation_leave_the_tangent_alone(infection):
    assert p_extinct(sir(infection)) == approx(1 / 3)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (sir("beta * S * (I + 0.1) / N"), "importation"),
        (sir("beta * S * I**2 / N"), "not linear"),
        (sir("beta * S * I * I / N"), "not linear"),
        (sir("beta * S * I**0.9 / N"), "not linear"),
        (sir("beta * S * sqrt(I) / N"), "not linear"),
        (sir(recovery="@ 2 * (I > 0)"), "'recovery'.*not linear"),
        (sc.models.cholera().extend(transitions={"runoff": "-> W @ 5"}), "importation"),
        (sc.Model({"A": 1}, {}, ["A -> @ A"]), "infected="),
    ],
)
def test_it_says_when_it_does_not_apply(model, message):
    for question in (
        r0,
        p_extinct,
        lambda m: sc.simulate(m, 5, solver="gillespie", branching=True),
    ):
        with pytest.raises(sc.ModelError, match=message):
            question(model)


def test_a_lone_case_meets_no_other():
    crowded = sc.models.birth_death().extend(
        transitions={"fight": "2 X -> X @ 0.01 * X * (X - 1) / 2"}
    )
    assert p_extinct(crowded) == approx(2 / 3)


def test_conditions_and_late_importation_are_refused():
    locked = sc.models.sir().extend(interventions={"lockdown": Do(when="I > 50", set={"beta": 0})})
    assert (r0(locked), p_extinct_now(locked)) == approx((3, 1 / 3))
    with pytest.raises(sc.ModelError, match="'lockdown' waits for a condition"):
        p_extinct(locked)
    border = sc.models.sir().extend(params={"rate": 0}, transitions={"import": "-> I @ rate"})
    assert p_extinct(border) == approx(1 / 3)
    with pytest.raises(sc.ModelError, match="importation"):
        p_extinct(border.replace(rate=sc.steps({0: 0, 10: 1, 20: 0})))


def test_a_dated_model_has_no_time_zero():
    lockdown = Do(at="2021-03-01", set={"beta": 0.05}, lasts=30)
    model = sc.models.sir().extend(interventions={"lockdown": lockdown})
    assert (r0(model), growth_rate(model), p_extinct_now(model)) == approx((3, 0.2, 1 / 3))
    assert r0(model, at="2021-03-01") == approx(0.5)
    assert p_extinct(model, start="2020-01-01") == approx(1 / 3)
    for ask in (p_extinct, lambda m: outbreak_size(m, 5), lambda m: r0(m, at=10)):
        with pytest.raises(sc.ModelError, match="Give a date"):
            ask(model)


def test_the_chance_beside_a_run_starts_when_the_run_does():
    from stochcomp.plotting.explore import early_deaths

    jabs = Do(at="2021-01-01", move="S -> R", share=0.5)
    model, days = sc.models.sir().extend(interventions={"jabs": jabs}), ["2021-02-01", "2021-09-01"]
    assert "33.3% chance" in sc.simulate(model, days, solver="ode").attrs["notes"]
    runs = sc.ensemble(model, days, 5, solver="gillespie", seed=1)
    assert early_deaths(model, runs, None).endswith("in theory 33.3%")


def kendall_in_pieces(births, deaths, widths):
    """The chance of extinction by the end, for rates that are constant on each piece."""
    growth = births - deaths
    before = np.exp(growth * widths - np.cumsum(growth * widths))
    spans = np.where(growth == 0, widths, -np.expm1(-growth * widths) / (growth + (growth == 0)))
    return 1 - 1 / (1 + (deaths * before * spans).sum())


@pytest.mark.parametrize(
    ("rate", "is_on"),
    [
        ("I * (t % 7 >= 5)", lambda t: t % 7 >= 5),
        ("I * (floor(t) % 7 == 6)", lambda t: t % 7 >= 6),
        ("I * (cos(2 * pi * t / 7) > .5)", lambda t: np.cos(2 * np.pi * t / 7) > 0.5),
        ("I * ((300 < t < 301) or (t > 350))", lambda t: (abs(t - 300.5) < 0.5) | (t > 350)),
        ("(t > 200) * I * (t < 201)", lambda t: abs(t - 200.5) < 0.5),
    ],
)
def test_pulses_are_not_stepped_over(rate, is_on):
    transitions = {"birth": f"I -> 2 I @ .1 * {rate}", "death": "I -> @ I / 100"}
    model, t = sc.Model({"I": 1}, {}, transitions, infected=["I"]), np.arange(0.5, 60_000) / 6
    by, ever = (kendall_in_pieces(0.1 * is_on(t[t < end]), 0.01, 1 / 6) for end in (352, np.inf))
    assert (p_extinct(model, by=352), p_extinct(model)) == approx((by, ever), rel=1e-6)
    transitions = {"death": f"I -> @ .01 * {rate}"}
    law = sc.master.distribution(sc.Model({"I": 1}, {}, transitions), [0, 352])
    left = np.exp(-0.01 * is_on(t[t < 352]).sum() / 6)
    assert law.marginal.values[-1, 0, 1] == approx(left, rel=1e-6)


def test_a_long_wait_between_pulses_is_not_taken_for_the_end():
    transitions = {"birth": "I -> 2 I @ I * (t % 100 < 1)", "death": "I -> @ 2 * I * (t % 100 < 1)"}
    assert p_extinct(sc.Model({"I": 1}, {}, transitions, infected=["I"])) == approx(1)


def test_the_master_equation_finds_a_late_pulse_among_many():
    transitions = {"often": "A -> @ A * (t % 2 < 1) / 50", "once": "B -> @ B * (30 < t < 31)"}
    law = sc.master.distribution(sc.Model({"A": 1, "B": 1}, {}, transitions), [0, 40])
    assert law.marginal.values[-1, :, 1] == approx(np.exp([-0.4, -1]), rel=1e-6)


def test_weekly_rates_in_branching_runs_and_outbreak_sizes():
    from stochcomp.theory.branching.takeoff import take_off_weights

    model, t = sir("beta * S * I / N * (t % 7 >= 5)", gamma=0.01), np.arange(0.5, 7000)
    weights = take_off_weights(model, 0.0, None, {"beta": np.array([[0.05, 0.1, 0.01]])})
    least = [-np.log(kendall_in_pieces(beta * (t % 7 >= 5), 0.01, 1)) for beta in (0.05, 0.1)]
    assert weights["weight of I"][0] == approx([*least, 0], rel=2e-3)
    births = 0.05 * (t % 7 >= 5)
    alone = (np.exp(births + 0.01 - np.cumsum(births + 0.01)) * -np.expm1(-births - 0.01)) @ (
        0.01 / (births + 0.01)
    )
    assert outbreak_size(model.replace(beta=0.05), 3)[1] == approx(alone, rel=1e-5)

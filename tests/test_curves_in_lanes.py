"""Many curves at once: each is its closed form, and owes nothing to its neighbours."""

import numpy as np
import pytest
from scipy.optimize import brentq

import stochcomp as sc
from stochcomp.run.call import Call, checked, system_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SIR = sc.models.sir(S=9990, I=10)
LOCKDOWN = sc.Intervention(when="I > 500", set={"gamma": 0.4}, lasts=10, repeat=True)
MODELS = {
    "plain": SIR,
    "stages": SIR.extend(transitions={"recovery": "I -> R after Gamma(mean=10, shape=3)"}),
    "strata": SIR.extend(dims={"age": ["young", "old"]}).replace(gamma=[0.1, 0.2]),
    "seasons": SIR.replace(gamma="0.1 * (1 + 0.5 * cos(t / 3)) * exp(-I / 5000) + (t > 20) / 10"),
    "condition": SIR.extend(interventions={"lockdown": LOCKDOWN}),
    "agenda": SIR.extend(
        interventions={"doses": sc.Intervention(at=[5, 9.5], move="S -> R", share=0.1)}
    ),
    "guard": SIR.extend(transitions={"doses": "S -> R @ 200 * (S > 0)"}),
    "some stiff": SIR.extend(
        states={"W": 0}, not_people=["W"], transitions=["-> W @ R", "W -> @ 1e6 * (beta > 0.5) * W"]
    ),
    "exact dwells": SIR.extend(transitions={"recovery": "I -> R after Fixed(10)"}),
}
RESULTS = ["counts", "flows", "peak", "peak_time", "extinction_time", "fade_outs", "stop_time"]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("until", [None, "R > 4000"])
def test_a_curve_is_the_same_alone_and_in_any_company(name, until):
    n = 3 if name == "exact dwells" else 70
    betas = np.random.default_rng(1).uniform(0.05, 0.55, n)

    def curves(betas, threads):
        options = {"solver": "ode", "until": until, "threads": threads}
        found = sc.ensemble(MODELS[name], 40, len(betas), draws={"beta": betas}, **options)
        return [found[each].values for each in RESULTS]

    together = curves(betas, 1)
    for which, threads in [(np.arange(n)[::-1], 3), ([0], 1), ([betas.argmax(), 1], 1)]:
        for found, expected in zip(curves(betas[which], threads), together, strict=True):
            np.testing.assert_array_equal(found, expected[which])


@pytest.mark.parametrize("fast", [0, 1e6])
def test_each_curve_has_its_own_final_size_and_peak(fast):
    model = SIR.extend(
        states={"W": 0}, not_people=["W"], transitions=["-> W @ R", f"W -> @ {fast} * W"]
    )
    r0 = np.linspace(1.5, 12, 8 if fast else 100)
    found = sc.ensemble(model, np.arange(0, 1001, 50), 1, solver="ode", sweep={"beta": r0 / 10})
    shares = [brentq(lambda z, r=r: 1 - z - 0.999 * np.exp(-r * z), 0.1, 1) for r in r0]
    recovered = found.flows.sel(transition="recovery").sum("time").squeeze()
    np.testing.assert_allclose(recovered, 1e4 * np.array(shares), rtol=1e-7)
    np.testing.assert_allclose(
        found.peak.squeeze(), 1e4 * (1 - (1 + np.log(0.999 * r0)) / r0), rtol=1e-7
    )
    assert found.extinction_time.isnull().all()


def test_reports_within_a_step_add_up_stages_and_flows():
    model = sc.Model({"A": 1000, "B": 0}, {"stay": 1}, ["A -> B after Gamma(mean=stay, shape=2)"])
    stays, t = np.linspace(1, 30, 40), np.linspace(0, 20, 401)
    found = sc.ensemble(model, t, 40, solver="ode", draws={"stay": stays})
    left = 1000 * (1 + (x := 2 * t / stays[:, None])) * np.exp(-x)
    np.testing.assert_allclose(found.counts.sel(state="A"), left, rtol=1e-6)
    np.testing.assert_allclose(found.flows.squeeze()[:, 1:], -np.diff(left), rtol=1e-5, atol=1e-6)


def test_a_bad_rate_in_one_lane_names_its_run():
    model = sc.Model({"X": 0, "Y": 0}, {"top": 100}, ["-> X @ 1", "-> Y @ top - X"])
    tops = np.where(np.arange(50) == 41, 5.0, 100.0)
    with pytest.raises(sc.ModelError, match="negative.* in run 41"):
        sc.ensemble(model, 20, 50, solver="ode", draws={"top": tops})


def test_one_lane_that_blows_up_is_refused():
    model = sc.Model({"X": 1}, {"k": 0}, ["-> X @ k * X**2"])
    with pytest.raises(sc.ModelError, match=r"t = 2\b|time 2\b"):
        sc.ensemble(model, 5, 50, solver="ode", draws={"k": (np.arange(50) == 7) / 2})


def test_a_stiff_plateau_has_no_false_crest():
    transitions = ["S -> E @ beta * S * I / N", "E -> I @ 1e6 * E", "I -> S @ 0.1 * I"]
    model = sc.Model({"S": 9990, "E": 0, "I": 10}, {"beta": 1}, transitions)
    betas = np.linspace(0.3, 3, 12)
    found = sc.ensemble(model, [0, 5000], 12, solver="ode", draws={"beta": betas})
    np.testing.assert_allclose(found.peak, 1e4 * (1 - 0.1 / betas), rtol=1e-7)


def test_a_system_of_curves_goes_on_with_new_values():
    model, rates = sc.Model({"X": 1000}, {"r": 1}, ["X -> @ r * X"]), np.linspace(0.1, 2, 50)
    call = Call(model, np.array([0.0, 1]), range(50), sc.solvers.ode(), 0, draws={"r": rates})
    system = system_of(checked(call)[0], threads=2)
    system.advance([0, 1])
    system.reorder(np.arange(50)[::-1])
    system.set({"r": rates[None] ** 2})
    t = np.array([0, 0.5, 2])
    expected = 1000 * np.exp(-rates[::-1, None] - np.outer(rates**2, t))
    np.testing.assert_allclose(system.advance(1 + t).counts[..., 0], expected, rtol=1e-8)


GUARDS = {
    "beds": {"admission": "I -> H @ 0.02 * I * (H < 20)", "discharge": "H -> R @ H / 8"},
    "switch": {"infection": "S -> I @ beta * (0.5 if I > 300 else 1) * S * I / N"},
    "doses": {"dose": "S -> H @ 150 * (S > 0)", "waning": "H -> S @ H / 100"},
}


@pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")
@pytest.mark.parametrize("names", [*([name] for name in GUARDS), ["beds", "switch"]])
def test_a_curve_with_guards_is_the_same_alone_and_in_any_company(names):
    guards = {key: text for name in names for key, text in GUARDS[name].items()}
    params = {"b": 0.3, "beta": "b * jitter", "jitter": sc.gamma_noise(0.1, 20), "full": "H >= 20"}
    model = sc.models.sir(S=9990, I=10).extend(states={"H": 0}, params=params, transitions=guards)
    values, options = np.linspace(0.15, 0.6, 70), {"solver": "ode", "seed": 1}
    options["record"] = ["counts", "flows", "full"]
    curves = sc.ensemble(model, 120, 70, draws={"b": values}, **options)
    for k in (0, 20, 45, 69):
        alone = sc.simulate(model.replace(b=values[k]), 120, run=k, **options)
        for name in options["record"]:
            assert np.array_equal(curves[name][k], alone[name])

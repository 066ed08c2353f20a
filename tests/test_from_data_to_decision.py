"""From a file of cases to a report: fit, forecast, cases averted and a weekly table."""

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from scipy import stats

import stochcomp as sc

# Simulated from the model below.
CASES = [0, 0, 0, 0, 1, 1, 2, 0, 2, 2, 1, 0, 0, 2]


@pytest.mark.filterwarnings("ignore::stochcomp.ValidityWarning")  # the chains are short
def test_fit_forecast_avert_and_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    days = pd.date_range("2025-01-06", periods=len(CASES))
    pd.DataFrame({"date": days, "cases": CASES}).to_csv("cases.csv", index=False)
    model = sc.Model(
        states={"S": "50_000 - round(I0)", "E": 0, "I": "round(I0)", "R": 0},
        params={
            "I0": 10,
            "R0": 2.0,
            "rho": 0.4,
            "beta": "R0 * 0.2 * exp(drift)",
            "drift": sc.random_walk(sd=0.05, every=1),
        },
        transitions={
            "infection": "S -> E @ beta * S * I / N",
            "onset": "E -> I after Gamma(mean=3, shape=2)",
            "recovery": "I -> R @ 0.2 * I",
        },
        observations={"cases": "NegativeBinomial(mean=rho * flow(onset), size=10)"},
    )
    data = pd.read_csv("cases.csv")
    priors = {"R0": stats.lognorm(0.4, scale=2), "rho": stats.beta(4, 6)}
    fit = sc.fit(model, data, priors, solver="binomial", seed=1, n_draws=50, n_particles=32)
    assert sc.plot(fit)[0].get_ylabel() == "cases"
    plt.close("all")

    plans = {"as now": {}, "distancing": {"R0": "0.7 * R0"}}
    ahead = sc.forecast(fit, 28, 200, scenarios=plans, seed=1)
    infections = ahead.flows.sel(transition="infection").sum("time").mean("run").values
    saved = sc.averted(ahead, "infection", baseline="as now").squeeze()
    assert 0 < saved.mean_low < infections[0] - infections[1] < saved.mean_high

    sc.summary(ahead, "cases", every="W").to_csv("forecast.csv")
    table = pd.read_csv("forecast.csv")
    assert table.time.tolist() == ["2025-01-26", "2025-02-02", "2025-02-09", "2025-02-16"] * 2
    in_all = ahead.cases.sum("time").mean("run").values
    assert table.groupby("scenario")["mean"].sum().tolist() == pytest.approx(in_all)

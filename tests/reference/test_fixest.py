"""Absorbed effects against fixest. make_fixest_answers.R made the table and the answers."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from fitline.engine.absorb import schur
from tests.support.fitting import column, finding, fit

HERE = Path(__file__).parent
CASES = json.loads((HERE / "fixest_answers.json").read_text())["absorbed"]
PANEL = HERE / "synthetic_panel.csv"
every_case = pytest.mark.parametrize(
    "case", CASES, ids=lambda case: f"{case['formula'].partition('| ')[2]}-{case['weighted']}"
)
# The limits under which this small panel takes each way through the solver.
SOLVERS = {
    "inverted": {},
    "iterated": {"MOST_INVERTED": 0, "_FIRST_ITERATIONS": 1000, "_LONG_STEP": 1e9},
    "factored": {"MOST_INVERTED": 0, "_FIRST_ITERATIONS": 0},
    "by its diagonal": {"MOST_INVERTED": 0, "_FIRST_ITERATIONS": 0, "_MOST_FORMING": 0},
    "formed": {"MOST_INVERTED": 0, "_FIRST_ITERATIONS": 0, "_MOST_FILL": -1},
}


def fit_case(case, **options):
    return fit(PANEL, case["formula"], weights="w" if case["weighted"] else None, **options)


def assert_errors(model, answer):
    assert_allclose(column(model, "std_error"), answer["std_error"], rtol=1e-7)
    if "p_value" in answer:
        assert_allclose(column(model, "p_value"), answer["p_value"], rtol=1e-6)


@every_case
@pytest.mark.parametrize("solver", SOLVERS)
def test_slopes_and_metrics(case, solver, monkeypatch):
    for name, limit in SOLVERS[solver].items():
        monkeypatch.setattr(schur, name, limit)
    model = fit_case(case, covariance="hc1")
    metrics = model.summary.metrics
    assert (metrics.n_obs, metrics.df_resid) == (case["n"], case["df_resid"])
    assert_allclose(column(model), case["estimate"], rtol=1e-7)
    assert_errors(model, case["hc1"])
    for name in ("r2", "within_r2", "adj_r2", "aic"):
        assert getattr(metrics, name) == pytest.approx(case[name], rel=1e-7)


@every_case
def test_each_covariance(case):
    assert_errors(fit_case(case), case["classical"])
    assert_errors(fit_case(case, covariance="hc0"), case["hc0"])
    assert_errors(fit_case(case, covariance="hac", lags=3), case["hac"])
    for answer in case["clustered"]:
        assert_errors(fit_case(case, cluster=answer["cluster"]), answer)


@pytest.mark.parametrize("case", CASES[:-2], ids=range(len(CASES) - 2))
def test_newey_west_keeps_to_each_firms_own_years(case):
    model = fit_case(case, covariance="hac", lags=2, order_by="year")
    assert_errors(model, case["panel_hac"])


@pytest.mark.parametrize(
    ("cluster", "error"),
    [(None, 0.1973767860), ("state", 0.3570783456), (["state", "year"], 0.3200209495)],
)
def test_traffic_deaths(shared_data, cluster, error):
    formula = "I(fatal/pop*10000) ~ beertax | state + year"
    model = fit(shared_data / "real" / "Fatalities.csv", formula, cluster=cluster)
    assert_allclose([column(model), column(model, "std_error")], [[-0.6399799857], [error]], 1e-9)
    assert model.summary.metrics.within_r2 == pytest.approx(0.03606469, abs=5e-9)


def test_gun_laws(shared_data):
    guns, formula = shared_data / "real" / "Guns.csv", "log(violent) ~ law | state + year"
    model = fit(guns, formula, cluster="state")
    expected = [[0.001884977], [0.040277053]]
    assert_allclose([column(model), column(model, "std_error")], expected, rtol=0, atol=5e-10)
    unasked = fit(guns, formula)
    assert finding(unasked, "clustered_errors").remedy["cluster"] == "state"
    assert unasked.summary.coefficients[0].robust.std_error == pytest.approx(0.040277053)
    assert unasked.result().verdict.p_values != "sound"

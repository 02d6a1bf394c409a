"""Families against R's glm, sandwich, car, glmnet and mgcv. See make_glm_answers.R."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from fitline.fitting import families
from tests.support.fitting import column, fit, predict, row_diagnostics

HERE = Path(__file__).parent
ROWS = HERE / "synthetic_families.csv"
ANSWERS = json.loads((HERE / "glm_answers.json").read_text())
COVARIANCES = {"cluster": {"cluster": "shop"}, "hac": {"covariance": "hac", "lags": 5}}


def close(expected, rel=1e-7):
    return pytest.approx(expected, rel=rel, abs=1e-300)


def fitted(case, **options):
    weights = case["weights"][0] if case.get("weights") else None
    return fit(ROWS, case["formula"][0], family=case["family"][0], weights=weights, **options)


def estimated(model, field):
    return column(model, field)[~np.isnan(column(model))]


def link_errors(model, rows):
    answer = predict(model, ROWS, interval="confidence", scale="link")
    df = int(model.summary.metrics.df_resid) if model.summary.family == "gamma" else np.inf
    return np.subtract(answer.upper, answer.predictions)[:rows] / stats.t.ppf(0.975, df)


def named(case):
    return f"{case['formula'][0]}, {case.get('weights')}"


@pytest.mark.parametrize("case", ANSWERS["plain"], ids=named)
def test_a_fit_is_glms(case):
    model = fitted(case)
    metrics = model.summary.metrics
    assert estimated(model, "estimate") == close(case["estimate"])
    assert estimated(model, "ratio") == close(np.exp(case["estimate"]))
    assert estimated(model, "p_value") == close(case["p_value"])
    figures = [metrics.deviance, metrics.null_deviance, metrics.aic, metrics.bic]
    assert [*figures, metrics.dispersion] == close(case["figures"])

    assert predict(model, ROWS).predictions[:4] == close(case["mean"])
    assert predict(model, ROWS, scale="link").predictions[:4] == close(case["link"])
    assert link_errors(model, 4) == close(case["link_error"])
    rows = row_diagnostics(model, ROWS)
    assert rows.fitted[:4] == close(case["mean"])
    assert rows.leverage[:4] == close(case["leverage"])
    assert rows.cooks_distance[:4] == close(case["cooks"])

    for kind, errors in case["errors"].items():
        robust = fitted(case, **COVARIANCES.get(kind, {"covariance": kind}))
        assert estimated(robust, "std_error") == close(errors), kind


@pytest.mark.parametrize("case", [one for one in ANSWERS["plain"] if "term_p" in one], ids=named)
def test_terms_are_tested_as_car_does(case, monkeypatch):
    model = fitted(case)
    assert [model.summary.metrics.f_p_value] == close(case["overall_p"], 1e-6)
    assert {row.test for row in model.checks.anova} == {"likelihood_ratio"}
    assert [row.p_value for row in model.checks.anova] == close(case["term_p"], 1e-6)

    monkeypatch.setattr(families, "_MOST_REFITTED_CELLS", 0)
    model = fitted(case)
    assert {row.test for row in model.checks.anova} == {"wald"}
    squares = [row.f_statistic * row.df for row in model.checks.anova]
    assert squares == close(case["wald_chi_square"])


@pytest.mark.parametrize("case", ANSWERS["shrunk"], ids=lambda c: f"{c['target']} {c['l1_ratio']}")
def test_a_shrunk_fit_is_glmnets(case):
    (ratio,), formula = case["l1_ratio"], f"{case['target'][0]} ~ x + z + u + g + offset(log(t))"
    solver = {0: {"solver": "ridge"}, 1: {"solver": "lasso"}}.get(ratio, {"solver": "elastic_net"})
    model = fit(ROWS, formula, family=case["family"][0], weights="w", alpha=0.04, **solver)
    assert column(model) == pytest.approx(case["estimate"], abs=2e-7)


@pytest.mark.parametrize("case", ANSWERS["smooth"], ids=lambda case: case["target"][0])
def test_a_smooth_is_near_mgcvs(case):
    """`gam` also allows for how the weights move with the strength, so the two differ a little."""
    formula = f"{case['target'][0]} ~ x + s(u) + offset(log(t))"
    model = fit(ROWS, formula, family=case["family"][0])
    gaps = np.subtract(predict(model, ROWS, scale="link").predictions[:12], case["link"])
    assert np.abs(gaps / case["link_error"]).max() < 0.03
    assert link_errors(model, 12) == close(case["link_error"], 0.02)
    assert [model.summary.smooths[0].edf] == close(case["edf"], 0.02)
    assert [model.summary.metrics.deviance] == close(case["deviance"], 1e-3)

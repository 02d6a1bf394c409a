"""Against R's lm, car, sandwich, lmtest and pls. make_r_answers.R made the table and answers."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fitline.operations.compare import compare
from tests.support.fitting import DESCENT, column, fit, predict, row_diagnostics

HERE = Path(__file__).parent
R = json.loads((HERE / "r_answers.json").read_text())
COMPLETE, GAPPY = HERE / "synthetic.csv", HERE / "synthetic_gaps.csv"


def cases(section, *keys):
    names = ["-".join(str(case[key]) for key in keys) for case in R[section]]
    return pytest.mark.parametrize("case", R[section], ids=names)


def fit_case(case, data=COMPLETE, **options):
    return fit(data, case["formula"], weights="w" if case["weighted"] else None, **options)


def agree(ours, theirs, rtol=1e-8):
    ours, theirs = np.array(ours, dtype=float), np.array(theirs, dtype=float)
    assert_allclose(ours, theirs, rtol=rtol, atol=1e-300, strict=True)


@pytest.fixture(scope="module")
def new_rows():
    with COMPLETE.open() as lines:
        rows = list(csv.DictReader(lines))
    return [rows[row] | {"a": float(rows[row]["a"]) + 1} for row in (0, 1, 2, 49)]


@cases("grid", "formula", "weighted", "gaps")
def test_coefficients_and_errors(case):
    data = COMPLETE if case["gaps"] == "none" else GAPPY
    model = fit_case(case, data, missing="fill" if case["gaps"] == "fill" else None)
    agree(column(model), case["estimate"])
    agree(column(model, "std_error"), case["std_error"])
    metrics = model.summary.metrics
    assert metrics.n_obs == case["n"]
    agree([metrics.aic, metrics.r2], [case["aic"], case["r2"]])


@cases("details", "formula", "weighted")
def test_metrics_and_diagnostics(case):
    model = fit_case(case)
    metrics, checks, tests = model.summary.metrics, model.checks, case["tests"]
    for name in ("rse", "adj_r2", "log_likelihood", "bic"):
        agree(getattr(metrics, name), case[name])
    agree(metrics.mae, tests["mae"])
    if case["vif"]:
        agree([row.vif for row in checks.vif], case["vif"])
    agree([row.sum_sq for row in checks.anova], case["anova_ss"])
    residuals = checks.residuals
    agree(list(dict(residuals.quantiles).values()), tests["quantiles"])
    agree(residuals.durbin_watson, tests["durbin_watson"])
    agree(residuals.jarque_bera.statistic, tests["jarque_bera"])
    agree(list(dict(residuals.breusch_pagan).values()), tests["breusch_pagan"])
    agree(list(dict(residuals.reset).values()), tests["reset"], rtol=1e-7)


@cases("details", "formula", "weighted")
def test_influence(case):
    model = fit_case(case)
    rows = row_diagnostics(model, COMPLETE)
    used = [row for row, value in enumerate(rows.fitted) if value is not None]
    expected = np.array([case["leverage"], case["studentized"], case["cooks"]])
    ours = np.array([rows.leverage, rows.studentized_residual, rows.cooks_distance], dtype=float)
    agree(ours[:, used], expected)
    highest = np.argsort(-expected[2])[:20]
    assert [entry.row for entry in model.checks.influence] == [used[place] for place in highest]
    listed = [list(dict(entry).values())[1:] for entry in model.checks.influence]
    agree(listed, expected.T[highest])


@cases("details", "formula", "weighted")
def test_prediction_intervals(case, new_rows):
    answer = predict(fit_case(case), new_rows, interval="prediction", interval_method="classical")
    agree(np.transpose([answer.predictions, answer.lower, answer.upper]), case["prediction"])


@cases("details", "formula", "weighted")
def test_every_covariance_serves_table_tests_and_intervals(case, new_rows):
    extras = {"hac": {"lags": 5}, "cluster": {"cluster": "shop"}}
    for kind, expected in case["covariances"].items():
        model = fit_case(case, covariance=kind, level=0.9, **extras.get(kind, {}))
        agree(column(model, "std_error"), expected["std_error"])
        agree(column(model, "ci_low"), expected["ci_low"])
        agree(column(model, "p_value"), expected["p_value"], rtol=1e-7)
        agree(model.summary.metrics.f_statistic, expected["f"])
        agree([row.f_statistic for row in model.checks.anova], expected["anova_f"])
        answer = predict(model, new_rows, interval="confidence")
        agree(np.subtract(answer.upper, answer.predictions), expected["margin"])


@pytest.mark.parametrize("solver", DESCENT)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("formula", ["y ~ a + b + g", "y ~ a + shop + h", "y ~ a + b - 1"])
def test_descent_lands_within_a_tenth_of_a_standard_error(solver, weighted, formula):
    wanted = {"formula": formula, "weighted": weighted, "gaps": "none"}
    case = next(case for case in R["grid"] if wanted.items() <= case.items())
    model = fit_case(case, solver=solver)
    assert model.summary.training.converged
    assert (np.abs(column(model) - case["estimate"]) <= 0.1 * np.array(case["std_error"])).all()
    agree(column(model, "std_error"), case["std_error"], rtol=1e-6)


@cases("searches", "formula", "weighted", "method")
def test_stepwise_search(case):
    model = fit_case(case, select=case["method"])

    def unordered(labels):
        return {frozenset(label.replace(", raw = TRUE", "").split(":")) for label in labels}

    assert unordered(model.design.term_labels) == unordered(case["terms"])
    agree(model.summary.metrics.aic, case["aic"])


@cases("components", "solver", "standardize", "n_components")
def test_component_regression(case, new_rows):
    options = {name: case[name] for name in ("solver", "standardize", "n_components")}
    model = fit(COMPLETE, "y ~ a + near_a + b + pos + noise1 + noise2", **options)
    agree(predict(model, new_rows).predictions, case["predictions"])
    explained = model.summary.regularization.explained_variance
    agree([component.features for component in explained], case["explained"])
    agree(sum(component.target for component in explained), model.summary.metrics.r2)


def test_nested_models():
    formulas = ("y ~ a + g", "y ~ a + g + noise1 + h")
    (test,) = compare([fit(COMPLETE, formula, weights="w") for formula in formulas]).f_tests
    agree([test.f_statistic, test.p_value], R["nested"])

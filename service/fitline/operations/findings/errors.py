"""Findings about the errors: their spread, their order and their shape."""

import math
from typing import Any

from fitline.contract.diagnostics import Finding
from fitline.contract.options import LEAST_SQUARES_SOLVERS
from fitline.engine.diagnostics.error_checks import MIN_SKEWNESS
from fitline.engine.inference.robust import default_lags
from fitline.operations.examination import lags_of
from fitline.operations.findings.case import Case
from fitline.operations.findings.nonlinearity import LOG_ADVICE, log_remedy
from fitline.operations.findings.remedy import patch
from fitline.wording import quote

_MOST_LAGS = 10_000
_TREATED = "The coefficient table already uses errors that allow for it."
_NO_TABLE = "This solver reports no standard errors, so there is nothing to mend in its table."


def heteroscedasticity(case: Case) -> Finding | None:
    if (spread := case.assessment.spread) is None:
        return None
    driver = None if spread.series is None else case.shape.series_names[spread.series]
    treated = case.options.covariance not in (None, "classical")
    # Newey-West errors allow for both faults, so the two remedies must not undo each other.
    robust = _newey_west(case) if case.assessment.order else patch(case.options, covariance="hc3")
    remedy, advice = _robust_advice(case, treated, robust)
    if case.logged and not case.logged.spread:
        advice += " Modelling the target's log would even out the spread itself."
    where = (
        f"{spread.widest} fitted values"
        if driver is None
        else f"{spread.widest} values of {quote(driver)}"
    )
    message = (
        f"The errors are not equally spread: they are {spread.ratio:.3g} times as large at {where} "
        "as where they are smallest. Coefficients and predictions stay unbiased, but classical "
        "standard errors and p-values are off, and prediction intervals are too narrow in one "
        f"place and too wide in another, even with robust errors. {advice}"
    )
    evidence = {"term": driver, "spread_ratio": spread.ratio, "p_value": spread.p_value}
    return Finding(
        code="heteroscedasticity",
        message=message,
        evidence=evidence,
        remedy=remedy,
        treated=treated,
    )


def autocorrelation(case: Case) -> Finding | None:
    if (order := case.assessment.order) is None:
        return None
    options = case.options
    treated = options.covariance == "hac" and lags_of(options, case.found.summary.n) > 0
    treated = treated or (options.covariance == "cluster" and order.within_clusters)
    remedy, advice = _robust_advice(case, treated, _newey_west(case))
    if remedy:
        advice += " If the rows come in groups rather than in time order, use `cluster` instead."
    message = (
        f"Neighbouring rows have related errors (correlation {order.correlation:.2f}), as in a "
        "time series or a file ordered by place or group. Coefficients stay unbiased, but "
        f"classical standard errors are usually too {'small' if order.correlation > 0 else 'large'}"
        f", and random folds or hold-outs flatter the model. {advice}"
    )
    evidence = {"lag_1_correlation": order.correlation, "p_value": order.p_value}
    return Finding(
        code="autocorrelation", message=message, evidence=evidence, remedy=remedy, treated=treated
    )


def non_normal_residuals(case: Case) -> Finding | None:
    if (shape := case.assessment.shape) is None:
        return None
    if abs(shape.skewness) >= MIN_SKEWNESS:
        looks = f"skewed to the {'right' if shape.skewness > 0 else 'left'}"
    else:
        looks = "heavy-tailed" if shape.excess_kurtosis > 0 else "split into separate groups"
    remedy = log_remedy(case) if case.logged and not case.logged.shape else None
    advice = "Look for outliers, a missing feature, or a target that is capped or a count."
    if remedy:
        advice = f"The remedy models the target's log, whose errors look normal. {LOG_ADVICE}"
    message = (
        f"The errors are {looks} (skewness {shape.skewness:.2f}, excess kurtosis "
        f"{shape.excess_kurtosis:.2f}), not normal. Prediction intervals will miss their stated "
        "coverage. Coefficients stay unbiased, and with a few hundred rows their tests still "
        f"hold. {advice}"
    )
    return Finding(
        code="non_normal_residuals",
        message=message,
        evidence=dict(vars(shape)),
        remedy=remedy,
        treated=False,
    )


def _robust_advice(
    case: Case, treated: bool, remedy: dict[str, Any]
) -> tuple[dict[str, Any] | None, str]:
    if treated:
        return None, _TREATED
    if case.options.solver not in LEAST_SQUARES_SOLVERS:
        return None, _NO_TABLE
    kind = "Newey-West" if remedy["covariance"] == "hac" else "robust (HC3)"
    return remedy, f"The remedy switches the coefficient table to {kind} errors."


def _newey_west(case: Case) -> dict[str, Any]:
    """With Andrews's bandwidth for AR(1) errors, since the default lags suit only mild cases."""
    assert case.assessment.order is not None
    n, rho = case.found.summary.n, case.assessment.order.correlation
    wanted = math.ceil(1.1447 * (4 * rho**2 / (1 - rho**2) ** 2 * n) ** (1 / 3))
    lags = max(default_lags(n), min(wanted, n // 4, _MOST_LAGS))
    return patch(case.options, covariance="hac", lags=lags)

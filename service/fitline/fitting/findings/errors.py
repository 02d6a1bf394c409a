"""Faults of the errors: their spread, their order and their shape."""

import math
from typing import Any

from fitline.contract.options import SOLVERS
from fitline.engine.diagnostics.error_checks import MIN_SKEWNESS
from fitline.engine.inference.robust import default_lags
from fitline.fitting.estimation import lags_of
from fitline.fitting.findings.check import Check, Review, patch
from fitline.fitting.findings.nonlinearity import LOG_ADVICE, log_remedy
from fitline.fitting.state import Fault
from fitline.wording import quote

_MOST_LAGS = 10_000


class Heteroscedasticity(Check):
    code, title = "heteroscedasticity", "The errors are unevenly spread"
    doubts = (
        ("prediction intervals", "unsound", "Uneven spread makes some too narrow, some too wide."),
        ("p-values", "unsound", "They assume an even spread, which these errors lack."),
    )

    def detect(self, review: Review) -> Fault | None:
        if not review.assessment or (spread := review.assessment.spread) is None:
            return None
        driver = None if spread.series is None else review.terms.series_names[spread.series]
        treated = review.options.covariance not in (None, "classical")
        return Fault(
            self.code,
            {"term": driver, "spread_ratio": spread.ratio, "p_value": spread.p_value},
            {
                "widest": spread.widest,
                "log_helps": bool(review.logged and not review.logged.spread),
            },
            None if treated else _robust_remedy(review),
            treated,
        )

    def describe(self, fault: Fault) -> str:
        driver, advice = fault.evidence["term"], _robust_advice(fault)
        where = "fitted values" if driver is None else f"values of {quote(driver)}"
        if fault.facts["log_helps"]:
            advice += " Modelling the target's log would even out the spread itself."
        return (
            f"The errors are not equally spread: they are {fault.evidence['spread_ratio']:.3g} "
            f"times as large at {fault.facts['widest']} {where} as where they are smallest. "
            "Coefficients and predictions stay unbiased, but classical standard errors and "
            "p-values are off, and classical prediction intervals are too narrow in one place and "
            f"too wide in another, even with robust errors. {advice}"
        )


class Autocorrelation(Check):
    code, title = "autocorrelation", "Neighbouring rows err together"
    doubts = (
        ("predictions", "care", "Errors run in streaks, so the accuracy shown may flatter."),
        ("p-values", "unsound", "They assume unrelated rows, but neighbours err together."),
    )

    def detect(self, review: Review) -> Fault | None:
        if not review.assessment or (order := review.assessment.order) is None:
            return None
        options = review.options
        treated = options.covariance == "hac" and lags_of(options, review.found.summary.n) > 0
        treated = treated or (options.covariance == "cluster" and order.within_clusters)
        evidence = {"lag_1_correlation": order.correlation, "p_value": order.p_value}
        return Fault(self.code, evidence, {}, None if treated else _robust_remedy(review), treated)

    def describe(self, fault: Fault) -> str:
        correlation, advice = fault.evidence["lag_1_correlation"], _robust_advice(fault)
        if fault.remedy:
            advice += (
                " If the rows come in groups rather than in time order, use `cluster` instead."
            )
        return (
            f"Neighbouring rows have related errors (correlation {correlation:.2f}), as in a time "
            "series or a file ordered by place or group. Coefficients stay unbiased, but "
            f"classical standard errors are usually too {'small' if correlation > 0 else 'large'}"
            f", and random folds or hold-outs flatter the model. {advice}"
        )


class NonNormalResiduals(Check):
    code, title = "non_normal_residuals", "The errors are not normal"
    doubts = (
        ("prediction intervals", "unsound", "They assume normal errors, which these are not."),
    )

    def detect(self, review: Review) -> Fault | None:
        if not review.assessment or (shape := review.assessment.shape) is None:
            return None
        remedy = log_remedy(review) if review.logged and not review.logged.shape else None
        return Fault(self.code, dict(vars(shape)), remedy=remedy)

    def describe(self, fault: Fault) -> str:
        skewness, kurtosis = fault.evidence["skewness"], fault.evidence["excess_kurtosis"]
        if abs(skewness) >= MIN_SKEWNESS:
            looks = f"skewed to the {'right' if skewness > 0 else 'left'}"
        else:
            looks = "heavy-tailed" if kurtosis > 0 else "split into separate groups"
        advice = "Look for outliers, a missing feature, or a target that is capped or a count."
        if fault.remedy:
            advice = f"The remedy models the target's log, whose errors look normal. {LOG_ADVICE}"
        return (
            f"The errors are {looks} (skewness {skewness:.2f}, excess kurtosis {kurtosis:.2f}), "
            "not normal. Classical prediction intervals will miss their coverage. Coefficients "
            f"stay unbiased, and with a few hundred rows their tests still hold. {advice}"
        )


def _robust_remedy(review: Review) -> dict[str, Any] | None:
    """Newey-West errors allow for both faults, so the two remedies must not undo each other."""
    if "covariance" not in SOLVERS[review.options.solver]:
        return None
    if not review.assessment or review.assessment.order is None:
        return patch(review.options, covariance="hc3")
    # Andrews's bandwidth for AR(1) errors, since the default lags suit only mild cases.
    n, rho = review.found.summary.n, review.assessment.order.correlation
    wanted = math.ceil(1.1447 * (4 * rho**2 / (1 - rho**2) ** 2 * n) ** (1 / 3))
    lags = max(default_lags(n), min(wanted, n // 4, _MOST_LAGS))
    return patch(review.options, covariance="hac", lags=lags)


def _robust_advice(fault: Fault) -> str:
    if fault.treated:
        return "The coefficient table already uses errors that allow for it."
    if fault.remedy is None:
        return "This solver reports no standard errors, so there is nothing to mend in its table."
    kind = "Newey-West" if fault.remedy["covariance"] == "hac" else "robust (HC3)"
    return f"The remedy switches the coefficient table to {kind} errors."

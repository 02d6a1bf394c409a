"""Faults of the errors: their spread, their order, their groups and their shape."""

import math
import re
from collections.abc import Iterator
from typing import Any

from fitline.contract.fit import describe_errors
from fitline.contract.options import SOLVERS
from fitline.engine.diagnostics.error_checks import MIN_SKEWNESS
from fitline.engine.inference.robust import default_lags
from fitline.fitting.clusters import needs_its_clusters
from fitline.fitting.estimation import lags_of
from fitline.fitting.findings.check import Check, Review, patch
from fitline.fitting.findings.nonlinearity import units_advice
from fitline.fitting.remedies.trials import Remedy
from fitline.fitting.state import Fault
from fitline.wording import quote

_MOST_LAGS = 10_000
_DOT = re.compile(r"(?<![\w.])\.(?![\w.])")


class Heteroscedasticity(Check):
    code, title = "heteroscedasticity", "The errors are unevenly spread"
    doubts = (
        ("prediction intervals", "unsound", "Uneven spread makes some too narrow, some too wide."),
        ("p-values", "unsound", "They assume an even spread, which these errors lack."),
    )

    def detect(self, review: Review) -> Fault | None:
        if not review.assessment or (spread := review.assessment.spread) is None:
            return None
        driver = None if spread.series is None else review.series_names[spread.series]
        options = review.options
        treated = options.covariance not in (None, "classical") or options.solver == "robust"
        evidence = {"term": driver, "spread_ratio": spread.ratio, "p_value": spread.p_value}
        log_helps = bool(review.logged and not review.logged.spread)
        facts = {"widest": spread.widest, "log_helps": log_helps}
        return covariance_fault(review, self.code, evidence, facts, treated=treated)

    def describe(self, fault: Fault) -> str:
        driver, advice = fault.evidence["term"], covariance_advice(fault)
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
        clusters = review.clusters
        if not treated and clusters and not clusters.holds_neighbours:
            return Fault(self.code, evidence, {"stays_clustered": True})
        return covariance_fault(review, self.code, evidence, treated=treated)

    def describe(self, fault: Fault) -> str:
        correlation, advice = fault.evidence["lag_1_correlation"], covariance_advice(fault)
        if fault.remedy and "lags" in fault.remedy:
            advice += (
                " If the rows come in groups rather than in time order, use `cluster` instead."
            )
        return (
            f"Neighbouring rows have related errors (correlation {correlation:.2f}), as in a time "
            "series or a file ordered by place or group. Coefficients stay unbiased, but "
            f"classical standard errors are usually too {'small' if correlation > 0 else 'large'}"
            f", and random folds or hold-outs flatter the model. {advice}"
        )


class ClusteredErrors(Check):
    code, title = "clustered_errors", "The rows of a group err together"
    doubts = (("p-values", "unsound", "They assume unrelated rows, but groups err together."),)

    def detect(self, review: Review) -> Fault | None:
        if (found := review.clusters) is None:
            return None
        evidence = {
            "column": found.grouping.column,
            "groups": found.grouping.size,
            "term": found.term,
            "error_ratio": found.error_ratio,
            "p_value": found.p_value,
        }
        facts = {"is_term": found.grouping.is_term}
        return covariance_fault(review, self.code, evidence, facts, treated=found.treated)

    def describe(self, fault: Fault) -> str:
        evidence, advice = fault.evidence, covariance_advice(fault)
        subject = "the intercept" if evidence["term"] is None else quote(evidence["term"])
        if not fault.facts["is_term"]:
            advice += " If new rows come from the same groups, a term for them will predict better."
        return (
            f"Rows with the same {quote(evidence['column'])} have related errors"
            f"{', even with its term in the model' * fault.facts['is_term']}. They hold less "
            f"evidence than their number suggests: the standard error of {subject} is about "
            f"{evidence['error_ratio']:.1f} times what unrelated rows would give. Coefficients "
            f"stay unbiased. {advice}"
        )


class NonNormalResiduals(Check):
    code, title = "non_normal_residuals", "The errors are not normal"
    doubts = (
        ("prediction intervals", "unsound", "They assume normal errors, which these are not."),
    )

    def detect(self, review: Review) -> Fault | None:
        if not review.assessment or (shape := review.assessment.shape) is None:
            return None
        return Fault(self.code, dict(vars(shape)))

    def remedies(self, review: Review, fault: Fault) -> Iterator[Remedy]:
        if fault.evidence["skewness"] <= 0 or not review.logged or review.logged.shape:
            return
        if (draft := review.draft()) and draft.may_log:
            logged = draft.with_logged_target()
            yield Remedy(patch(review.options, **logged.request()), trial=logged.trial)

    def describe(self, fault: Fault) -> str:
        skewness, kurtosis = fault.evidence["skewness"], fault.evidence["excess_kurtosis"]
        if abs(skewness) >= MIN_SKEWNESS:
            looks = f"skewed to the {'right' if skewness > 0 else 'left'}"
        else:
            looks = "heavy-tailed" if kurtosis > 0 else "split into separate groups"
        advice = "Look for outliers, a missing feature, or a target that is capped or a count."
        if fault.remedy:
            advice = "The remedy models the target's log, whose errors look normal. "
            advice += units_advice(fault)
        return (
            f"The errors are {looks} (skewness {skewness:.2f}, excess kurtosis {kurtosis:.2f}), "
            "not normal. Classical prediction intervals will miss their coverage. Coefficients "
            f"stay unbiased, and with a few hundred rows their tests still hold. {advice}"
        )


def covariance_fault(
    review: Review,
    code: str,
    evidence: dict[str, Any],
    facts: dict[str, Any] | None = None,
    *,
    treated: bool,
) -> Fault:
    """A fault that other standard errors treat. The fact `errors` holds their options."""
    options, facts = review.options, facts or {}
    if options.solver == "robust" and not treated:
        return Fault(code, evidence, facts | {"is_robust_fit": True})
    if treated or "covariance" not in SOLVERS[options.solver]:
        return Fault(code, evidence, facts, None, treated)
    if (errors := better_errors(review)) is None:
        return Fault(code, evidence, facts | {"stays_clustered": True})
    remedy = patch(options, **errors, **_keeping_columns(review))
    return Fault(code, evidence, facts | {"errors": errors}, remedy)


def better_errors(review: Review) -> dict[str, Any] | None:
    """One answer for all the faults, so that no remedy undoes another. Clustered and Newey-West
    errors allow for uneven spread too."""
    if clusters := review.clusters:
        column, given = clusters.grouping.column, review.options.clusters
        cluster = [given[0], column] if given else column
        return None if clusters.treated else {"covariance": "cluster", "cluster": cluster}
    if not review.assessment or review.assessment.order is None:
        return {"covariance": "hc1" if review.found.solution.absorbed.whole else "hc3"}
    if review.options.clusters and needs_its_clusters(review.found, is_serial=True):
        return None
    # Andrews's bandwidth for AR(1) errors, since the default lags suit only mild cases.
    n, rho = review.found.summary.n, review.assessment.order.correlation
    wanted = math.ceil(1.1447 * (4 * rho**2 / (1 - rho**2) ** 2 * n) ** (1 / 3))
    lags = max(default_lags(n), min(wanted, n // 4, _MOST_LAGS))
    return {"covariance": "hac", "lags": lags}


def _keeping_columns(review: Review) -> dict[str, Any]:
    """A `cluster` is not among "all the other columns", so a model of those must name its own."""
    options, spec = review.options, review.found.full_spec
    if review.clusters is None or review.clusters.grouping.term is None:
        return {}
    if options.formula is None:
        return {} if options.features else {"features": spec.features}
    return {"formula": spec.formula} if _DOT.search(options.formula) else {}


def covariance_advice(fault: Fault) -> str:
    if fault.treated:
        return "The coefficient table already uses errors that allow for it."
    if fault.facts.get("stays_clustered"):
        return "Clustered errors do not allow for this, but other errors would miss more."
    if fault.facts.get("is_robust_fit"):
        return (
            "A robust fit's errors do not allow for this either. For errors that do, fit by `ols`, "
            "with any rows that were set aside in `exclude_rows`."
        )
    if fault.remedy is None:
        return "This solver takes no `covariance`, so there is nothing to mend in its table."
    errors = fault.facts.get("errors", fault.remedy)
    kind = describe_errors(errors.get("covariance", "cluster"), errors.get("cluster"))
    return f"The remedy switches the coefficient table to {kind}."

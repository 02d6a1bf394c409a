"""Targets with bounds that a straight line does not keep to."""

from typing import Any, Literal

import numpy as np

from fitline.engine.diagnostics.sample_fit import standardised
from fitline.fitting.findings.check import Check, Review, patch
from fitline.fitting.findings.errors import better_errors
from fitline.fitting.pairings import REFUSED, features_of
from fitline.fitting.remedies.trials import Remedy
from fitline.fitting.state import Fault
from fitline.formatting.numbers import number, plain

Kind = Literal["yes_or_no", "count", "share"]

_FEWEST_ROWS = 20  # In fewer, whole numbers or values under 1 are no sign of anything.
_LOOKS: dict[str, tuple[str, str]] = {
    "yes_or_no": ("has only two values, like a yes or a no", "keeps predictions from 0 to 1"),
    "count": ("looks like a count", "keeps predictions positive and lets the spread grow"),
    "share": ("lies from 0 to 1, like a share", "keeps predictions from 0 to 1"),
}


class WrongFamily(Check):
    code, title = "wrong_family", "The target needs another family"
    doubts = (
        ("predictions", "care", "A straight line does not keep to the target's bounds."),
        ("prediction intervals", "care", "They take in values that the target cannot have."),
        ("p-values", "care", "They assume even, normal errors, which this target cannot have."),
    )
    outlasts_calibration = True

    def detect(self, review: Review) -> Fault | None:
        if (kind := _kind_of_target(review)) is None:
            return None
        assert review.evidence is not None
        points, family = review.evidence.points, "poisson" if kind == "count" else "binomial"
        fitted = {"lowest_fitted": points.fitted.min(), "highest_fitted": points.fitted.max()}
        evidence = {"kind": kind, "family": family} | {k: float(v) for k, v in fitted.items()}
        is_coded = kind == "yes_or_no" and (points.actual.min(), points.actual.max()) != (0, 1)
        facts: dict[str, Any] = {"is_coded": is_coded}
        if review.options.covariance is None:
            facts["errors"] = better_errors(review)
        remedy = None if is_coded else _family_remedy(review, family)
        return Fault(self.code, evidence, facts, remedy)

    def remedies(self, review: Review, fault: Fault) -> list[Remedy]:
        return [Remedy(fault.remedy, first=True)] if fault.remedy else []

    def describe(self, fault: Fault) -> str:
        evidence, (looks, cure) = fault.evidence, _LOOKS[fault.evidence["kind"]]
        low, high = evidence["lowest_fitted"], evidence["highest_fitted"]
        beyond = low if low < 0 else high if high > 1 and evidence["kind"] != "count" else None
        seen = "" if beyond is None else f" It predicts {plain(number(beyond, 3))} for one row."
        advice = f"`family: {evidence['family']}` {cure}."
        if fault.facts["is_coded"]:
            seen, advice = "", f"Write it as a condition, such as `I(y == 2)`. Then {advice}"
        return (
            f"The target {looks}, but the model takes its errors to be even and normal, and knows "
            f"no bounds.{seen} {advice}"
        )


class NegativePredictions(Check):
    code, title = "negative_predictions", "The model predicts below zero"
    doubts = (("predictions", "care", "Some are negative, though the target never was."),)

    def detect(self, review: Review) -> Fault | None:
        found, evidence = review.found, review.evidence
        if evidence is None or found.spec.offsets or found.family or not found.never_negative:
            return None
        points = evidence.points
        lowest, error = float(points.fitted.min()), float(np.std(points.actual - points.fitted))
        # A blank in a calibration is fitted a little below zero half of the time.
        is_blank = lowest > -0.01 * float(points.actual.mean())
        is_stray = lowest > -error and (points.fitted < 0).sum() < 3
        if is_blank or is_stray or _kind_of_target(review):
            return None
        remedy = _family_remedy(review, "gamma" if points.actual.min() > 0 else "poisson")
        row = int(points.rows[points.fitted.argmin()])
        return Fault(self.code, {"lowest_fitted": lowest, "row": row}, remedy=remedy)

    def describe(self, fault: Fault) -> str:
        lowest, row = plain(number(fault.evidence["lowest_fitted"])), fault.evidence["row"]
        advice = "Treat a negative prediction as near zero."
        if fault.remedy:
            advice = f"`family: {fault.remedy['family']}` keeps them positive, in the same units."
        return (
            f"The target is never negative, but the model predicts as low as {lowest}, at row "
            f"{row}. Its smallest predictions are too low. {advice}"
        )


def _family_remedy(review: Review, family: str) -> dict[str, Any] | None:
    """None where a family would be refused beside the other options."""
    used = features_of(review.options, review.found.spec)
    refused = used & REFUSED["`family`"].keys() or any(
        "`family`" in REFUSED.get(f, ()) for f in used
    )
    return None if refused else patch(review.options, family=family)


def _kind_of_target(review: Review) -> Kind | None:
    spec, evidence = review.found.spec, review.evidence
    if evidence is None or spec.offsets or review.found.family:
        return None
    points = evidence.points  # These hold the extremes of all the rows.
    y = np.concatenate([evidence.sample.y, points.actual])
    low, high, n = y.min(), y.max(), review.found.summary.n
    if ((y == low) | (y == high)).all():
        return "yes_or_no" if n >= (8 if (low, high) == (0, 1) else _FEWEST_ROWS) else None
    if low < 0 or n < _FEWEST_ROWS:
        return None
    if high <= 1:
        piled = np.mean((y < 0.03) | (y > 0.97)) >= 0.1
        beyond = np.sum((points.fitted < 0) | (points.fitted > 1)) >= max(2, len(points.rows) / 100)
        return "share" if high > 0.5 and (piled or beyond) else None
    return "count" if (y == np.floor(y)).all() and _behaves_as_a_count(review) else None


def _behaves_as_a_count(review: Review) -> bool:
    """Scores and prices are whole numbers too. A count piles up by zero, or has a variance that
    is near its mean and grows with it."""
    y, assessment = review.sample.y, review.assessment
    if np.mean(standardised(y) ** 3) < 0.5:
        return False
    if np.mean(y == 0) >= 0.05 and np.mean((y >= 1) & (y <= 3)) >= 0.1:
        return True
    if assessment is None or assessment.spread is None or y.min() > y.mean() / 2:
        return False
    assert review.evidence is not None
    points = review.evidence.points
    grows = np.mean(standardised(points.fitted) * standardised(np.abs(points.scaled))) > 0.1
    return bool(grows and 0.7 < np.var(points.actual - points.fitted) / y.mean() < 4)

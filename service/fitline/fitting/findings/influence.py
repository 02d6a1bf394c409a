"""Rows that the fit hinges on: alone, as a group of outliers, or by a leverage of 1."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from fitline.engine.diagnostics.assessment import MIN_DF, fit_sample
from fitline.engine.diagnostics.outliers import Outliers, find_outliers
from fitline.engine.diagnostics.sample_fit import FALSE_ALARM_RATE
from fitline.engine.linalg import finite
from fitline.engine.mm.bisquare import M_CUTOFF, closeness
from fitline.engine.mm.solve import RobustSolution
from fitline.engine.residuals import LISTED_ROWS
from fitline.fitting.findings.check import Check, Review, patch
from fitline.fitting.remedies.trials import Remedy
from fitline.fitting.state import Fault
from fitline.formatting.numbers import number
from fitline.wording import count, first_of, some_rows

_GREAT_DISTANCE, _GREAT_LEVERAGE = 1.0, 0.95
# In standard deviations of the other rows' errors: how far outliers must move the fit to matter.
_GREAT_PULL = 0.3
# A curve explains outliers if it leaves under this share of the RSS that omitting them does.
_CLEARLY_BETTER = 0.5
_LISTED_OUTLIERS = 100
DF_TO_JUDGE_INFLUENCE = 3


class InfluentialRows(Check):
    code, title = "influential_rows", "A few rows steer the fit"
    doubts = (
        ("predictions", "care", "They would shift without a few rows."),
        ("prediction intervals", "care", "Their width depends on a few rows."),
        ("coefficients", "care", "They hinge on a few rows."),
        ("p-values", "care", "They hinge on a few rows."),
    )

    def detect(self, review: Review) -> Fault | None:
        if review.evidence is None or review.found.influence.df_resid < DF_TO_JUDGE_INFLUENCE:
            return None
        distant, lone = _distant_rows(review), review.evidence.lone_rows[:LISTED_ROWS]
        rows, facts = distant, {}
        outliers = _outliers(review)
        in_time, sampled = review.evidence.rows_in_time, review.sample.rows
        sampled = sampled if in_time is None else in_time[sampled]
        found = np.sort(sampled[outliers.found]).tolist() if outliers else []
        if outliers and (outliers.pull > _GREAT_PULL or set(distant) & set(found)):
            # Sound rows can look influential beside the fit that outliers have pulled away.
            unseen = [row for row in distant if row not in sampled]
            rows = [*unseen, *found][:_LISTED_OUTLIERS]
            facts = {"outliers": len(found), "among": len(outliers.found), "size": outliers.size}
            facts["sampled"] = len(outliers.found) < review.found.summary.n
        if not rows and not lone:
            return None
        worst = finite(np.nanmax(review.evidence.points.distance, initial=0.0)) if rows else None
        evidence = {"rows": list(dict.fromkeys([*rows, *lone])), "max_cooks_distance": worst}
        return Fault(self.code, evidence, facts | ({"lone": lone} if lone else {}))

    def remedies(self, review: Review, fault: Fault) -> Iterator[Remedy]:
        """It is judged on the other rows, since held-out outliers would favour a fit that they
        had pulled. Nothing is offered where `solver: robust` would undo part of the request."""
        options = review.options
        undoes = review.found.estimator.shrinks or options.select or options.covariance == "hac"
        is_open = not undoes and review.allows({"solver": "robust"})
        if is_open and "outliers" in fault.facts and (outliers := _outliers(review)):
            yield Remedy(
                patch(options, solver="robust"), weights=np.where(outliers.found, 0.0, 1.0)
            )

    def describe(self, fault: Fault) -> str:
        lone, sentences = fault.facts.get("lone", []), []
        rows = [row for row in fault.evidence["rows"] if row not in lone]
        if "outliers" in fault.facts:
            sentences.append(_of_outliers(rows, fault.facts))
        elif fault.facts.get("slopes_stand"):
            sentences.append(
                "Some absorbed effects, and so the predictions for their levels, lean heavily on "
                f"{some_rows(rows)}. The slopes do not."
            )
        elif rows:
            sentences.append(
                f"The fit leans heavily on {some_rows(rows)} (Cook's distance up to "
                f"{fault.evidence['max_cooks_distance']:.3g}): coefficients and predictions alike "
                f"would shift without {'it' if len(rows) == 1 else 'them'}."
            )
        if lone:
            sentences.append(
                f"A slope rests on {some_rows(lone)} alone (leverage 1): the fit passes through "
                "such a row whatever its target is, so no error in it can show. Only more rows "
                "like it can confirm the slope."
            )
        sentences.append("Check for a typing or unit error.")
        if fault.remedy:
            sentences.append("The remedy fits by `solver: robust`, which sets outliers aside.")
        elif rows:
            sentences.append(
                "`exclude_rows` leaves out a row that is wrong. If the values are right, fit with "
                "and without it and report both."
            )
        return " ".join(sentences)


def _distant_rows(review: Review) -> list[int]:
    """A Cook's distance over 1, or an outlier that moves its own prediction by a standard error."""
    assert review.evidence is not None
    scale, n, points = review.found.influence, review.found.summary.n, review.evidence.points
    places = points.most_influential()
    leverage, distance = points.leverage[places], points.distance[places]
    if review.found.family:  # Its errors are not normal, and a rare outcome is no outlier.
        found = review.found
        excess = max(1.0, found.solution.rss / (scale.df_resid * found.error_variance))
        return list(points.rows[places][distance > _GREAT_DISTANCE * excess].tolist())
    # Null where the other rows fit exactly, which is as far out as a row can be.
    size = np.nan_to_num(np.abs(scale.studentized(points.scaled[places], leverage)), nan=1e100)
    outlying = 2 * special.stdtr(scale.df_resid - 1, -size) * n < FALSE_ALARM_RATE
    if isinstance(solution := review.found.solution, RobustSolution):
        weights = np.square(closeness(points.scaled[places], M_CUTOFF * solution.fit.scale))
        size, distance = size * weights, distance * np.square(weights)
    pulling = size * np.sqrt(leverage / (1 - leverage)) > 1
    # Among few rows a distance over 1 is common, so it counts only for a row that is far out.
    slopes = max(scale.n_parameters - 1, 1)
    remote = special.betainc(scale.df_resid / 2, slopes / 2, (1 - leverage) * n / (n - 1)) * n
    telling = (remote < FALSE_ALARM_RATE) & (leverage > _GREAT_LEVERAGE)
    telling |= scale.df_resid >= 2 * MIN_DF
    named = ((distance > _GREAT_DISTANCE) & telling) | (outlying & pulling)
    return list(points.rows[places][named].tolist())


def _outliers(review: Review) -> Outliers | None:
    # A robust fit has set them aside already.
    if review.options.solver == "robust" or review.found.family:
        return None
    intercept = review.found.spec.intercept
    outliers = find_outliers(review.sample, intercept)
    if outliers and review.missed and review.assessment:
        # The end of a curve stands apart too, until the curve is fitted.
        plain, mended = fit_sample(review.sample, intercept), review.assessment.fit
        if plain and mended.rss < _CLEARLY_BETTER * outliers.unexplained * plain.rss:
            return None
    return outliers


def _of_outliers(rows: list[int], facts: dict[str, Any]) -> str:
    total, size = facts["outliers"], facts["size"]
    named = first_of(rows[:10], max(total, len(rows)))
    if facts["sampled"]:
        who = f"In a sample of {count(facts['among'], 'row')}, {total:,} stand"
        who += "s" * (total == 1)
    else:
        who = f"Row {named} stands" if total == 1 else f"Rows {named} stand"
    distance = f"by about {number(size, 2)} times their usual error"
    distance = distance if size < 1e6 else "which fit almost exactly"
    such = f" See {some_rows(rows[:5])}." if facts["sampled"] else ""
    hidden = " They may be a group that the features do not tell apart."
    return (
        f"{who} apart from the other rows, {distance}, and pull{'s' * (total == 1)} the fit away "
        f"from them.{such}{hidden * (total > 1)}"
    )

"""Rows that the fit hinges on."""

import numpy as np
from scipy import special

from fitline.engine.diagnostics.sample_fit import FALSE_ALARM_RATE
from fitline.fitting.findings.check import Check, Review
from fitline.fitting.state import Fault
from fitline.wording import some_rows

_GREAT_DISTANCE = 1.0
DF_TO_JUDGE_INFLUENCE = 3


class InfluentialRows(Check):
    """A Cook's distance over 1, or an outlier that moves its own prediction by a standard error."""

    code, title = "influential_rows", "A few rows steer the fit"
    doubts = (
        ("predictions", "care", "They would shift without a few rows."),
        ("prediction intervals", "care", "Their width depends on a few rows."),
        ("coefficients", "care", "They hinge on a few rows."),
        ("p-values", "care", "They hinge on a few rows."),
    )

    def detect(self, review: Review) -> Fault | None:
        scale, n = review.found.influence, review.found.summary.n
        if review.evidence is None or scale.df_resid < DF_TO_JUDGE_INFLUENCE:
            return None
        points = review.evidence.points
        places = points.most_influential()
        leverage, distance = points.leverage[places], points.distance[places]
        # Null where the other rows fit exactly, which is as far out as a row can be.
        size = np.nan_to_num(np.abs(scale.studentized(points.scaled[places], leverage)), nan=1e100)
        outlying = 2 * special.stdtr(scale.df_resid - 1, -size) * n < FALSE_ALARM_RATE
        pulling = size * np.sqrt(leverage / (1 - leverage)) > 1
        named = (distance > _GREAT_DISTANCE) | (outlying & pulling)
        if not named.any():
            return None
        rows, worst = points.rows[places][named].tolist(), float(distance[named][0])
        return Fault(self.code, {"rows": rows, "max_cooks_distance": worst})

    def describe(self, fault: Fault) -> str:
        rows, worst = fault.evidence["rows"], fault.evidence["max_cooks_distance"]
        return (
            f"The fit leans heavily on {some_rows(rows)} (Cook's distance up to {worst:.3g}): "
            "coefficients and predictions alike would shift without "
            f"{'it' if len(rows) == 1 else 'them'}. Check for a typing or unit error. If the "
            "values are right, fit with and without and report both; no option removes rows for "
            "you."
        )

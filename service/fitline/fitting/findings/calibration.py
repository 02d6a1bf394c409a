"""Predicted probabilities or means that do not come true on average."""

import numpy as np

from fitline.engine.diagnostics.sample_fit import FALSE_ALARM_RATE
from fitline.engine.families.reliability import reliability
from fitline.engine.families.working import Working, plain_rows
from fitline.fitting.findings.check import Check, Review
from fitline.fitting.state import Fault

# By link. In log-odds, 0.15 is 4 points at an even chance; in logs, 0.05 is 5%.
_LEAST_GAP = {"logit": 0.15, "log": 0.05}
# With fewer rows for each coefficient, a shrunken fit is meant to fall short of its training rows.
_ROWS_A_SHRUNKEN_COEFFICIENT = 20


class PoorCalibration(Check):
    code, title = "poor_calibration", "The predictions do not come true on average"
    doubts = (
        ("predictions", "care", "They are too high in one part of their range, or too low."),
        ("coefficients", "care", "They belong to a model of the wrong shape."),
    )

    def detect(self, review: Review) -> Fault | None:
        found = review.found
        if (family := found.family) is None or review.evidence is None or not review.assessment:
            return None
        is_crowded = found.summary.n < _ROWS_A_SHRUNKEN_COEFFICIENT * found.summary.n_columns
        if found.solution.shrinkage and is_crowded:
            return None
        working, sample = Working(family, found.solution.line), review.evidence.sample
        groups = reliability(family, plain_rows(working, sample), family.mean(working.eta(sample)))
        if not (groups.p_value < FALSE_ALARM_RATE and groups.gap >= _LEAST_GAP[family.link_name]):
            return None
        worst = int(np.argmax(np.abs(groups.z)))
        evidence = {
            "predicted": float(groups.predicted[worst]),
            "observed": float(groups.observed[worst]),
            "p_value": groups.p_value,
        }
        return Fault(self.code, evidence)

    def describe(self, fault: Fault) -> str:
        predicted, observed = fault.evidence["predicted"], fault.evidence["observed"]
        return (
            f"Among rows predicted near {predicted:.3g}, the target averages {observed:.3g}. The "
            "order of the predictions may still be useful, but their values are biased. A curve, "
            "an interaction or a feature is probably missing, and `auto` looks for the first two."
        )

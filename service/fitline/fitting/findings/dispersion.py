"""Counts or shares that vary more, or less, than their family allows."""

from typing import ClassVar

import numpy as np
from scipy import special

from fitline.engine.diagnostics.sample_fit import FALSE_ALARM_RATE
from fitline.fitting.findings.check import Check, Doubt, Review
from fitline.fitting.findings.errors import covariance_advice, covariance_fault
from fitline.fitting.state import Fault

_MIN_RATIO = 1.5


class Overdispersion(Check):
    code, title = "overdispersion", "The target varies more than its family allows"
    direction: ClassVar[int] = 1
    doubts: ClassVar[tuple[Doubt, ...]] = (
        ("p-values", "unsound", "They assume the family's variance, which the rows lack."),
    )

    def detect(self, review: Review) -> Fault | None:
        found = review.found
        if not found.variance_is_known or found.evidence is None or found.df_resid < 1:
            return None
        # A yes or a no can have only one variance.
        if not found.has_covariance or np.isin(review.plain_target, (0, 1)).all():
            return None
        pearson, df = found.solution.rss, found.df_resid
        p_value = 2 * float(min(special.chdtrc(df, pearson), special.chdtr(df, pearson)))
        if (
            pearson == 0
            or (pearson / df) ** self.direction < _MIN_RATIO
            or p_value >= FALSE_ALARM_RATE
        ):
            return None
        evidence = {"dispersion": pearson / df, "p_value": p_value}
        treated = review.options.covariance not in (None, "classical")
        return covariance_fault(review, self.code, evidence, treated=treated)

    def describe(self, fault: Fault) -> str:
        ratio = fault.evidence["dispersion"]
        return (
            f"The target's variance is {ratio:.3g} times what the family assumes. Coefficients "
            "and predictions stay unbiased, but classical standard errors are too "
            f"{'small' if ratio > 1 else 'large'}. {covariance_advice(fault)}"
        )


class Underdispersion(Overdispersion):
    """As of shares that came without their trials."""

    code, title = "underdispersion", "The target varies less than its family assumes"
    direction = -1
    doubts = (("p-values", "unsound", "They assume more variance than the rows have."),)

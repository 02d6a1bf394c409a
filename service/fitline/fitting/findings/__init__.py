"""Finds a model's faults, each with the request that treats it, and words them when asked."""

from fitline.contract.diagnostics import Finding
from fitline.engine.diagnostics.assessment import MIN_DF
from fitline.engine.diagnostics.collinearity import Overlap
from fitline.fitting.caveats import FROM_A_LATER_RELEASE, Caveat, caveat
from fitline.fitting.estimation import Estimate
from fitline.fitting.findings import errors
from fitline.fitting.findings.calibration import PoorCalibration
from fitline.fitting.findings.check import Check, Review
from fitline.fitting.findings.collinearity import Multicollinearity
from fitline.fitting.findings.dispersion import Overdispersion, Underdispersion
from fitline.fitting.findings.influence import InfluentialRows
from fitline.fitting.findings.leakage import Leakage
from fitline.fitting.findings.nonlinearity import Nonlinearity
from fitline.fitting.findings.target import NegativePredictions, WrongFamily
from fitline.fitting.remedies.trials import outcome_in_words, stored_effect, tried, usefulness
from fitline.fitting.state import Fault

# Findings whose remedies are equally useful are listed in this order.
CHECKS: dict[str, Check] = {
    check.code: check
    for check in (
        Leakage(),
        WrongFamily(),
        Multicollinearity(),
        Nonlinearity(),
        PoorCalibration(),
        NegativePredictions(),
        errors.ClusteredErrors(),
        Overdispersion(),
        Underdispersion(),
        errors.Heteroscedasticity(),
        errors.Autocorrelation(),
        errors.NonNormalResiduals(),
        InfluentialRows(),
    )
}


def find_faults(found: Estimate, overlap: Overlap | None) -> tuple[list[Fault], list[Caveat]]:
    # A family's working rows are reviewed as any others are, by the checks that hold for them.
    checkable = (found.holds("residual_checks") or found.family) and found.solution.rss > 0
    review = Review(found, found.evidence if checkable else None, overlap)
    faults = [
        tried(fault, check.remedies(review, fault), lambda: review.scorer)
        for check in CHECKS.values()
        if (fault := check.detect(review))
    ]
    faults.sort(key=usefulness, reverse=True)
    too_few = review.evidence and not review.assessment
    return faults, [caveat("too_few_rows_to_check", df=MIN_DF)] if too_few else []


def worded(fault: Fault) -> Finding:
    check = CHECKS.get(fault.code)
    described = check.describe(fault) if check and not fault.wording else FROM_A_LATER_RELEASE
    return Finding(
        code=fault.code,
        message=fault.wording or " ".join([described, *outcome_in_words(fault)]),
        evidence=fault.evidence,
        remedy=fault.remedy,
        remedy_effect=stored_effect(fault),
        treated=fault.treated,
    )

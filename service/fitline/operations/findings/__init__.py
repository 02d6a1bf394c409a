"""Names a model's faults in plain words, each with the request that treats it."""

from fitline.contract.base import Notice
from fitline.contract.diagnostics import Finding
from fitline.contract.options import FitOptions
from fitline.engine.diagnostics.assessment import MIN_DF
from fitline.engine.diagnostics.collinearity import Overlap
from fitline.operations.estimation import Estimate
from fitline.operations.examination import Evidence
from fitline.operations.findings import errors
from fitline.operations.findings.case import open_case
from fitline.operations.findings.collinearity import multicollinearity
from fitline.operations.findings.influence import influential_rows
from fitline.operations.findings.nonlinearity import nonlinearity


def find_faults(
    found: Estimate, evidence: Evidence | None, overlap: Overlap | None, options: FitOptions
) -> tuple[list[Finding], list[Notice]]:
    findings, notices = [multicollinearity(found, overlap, options)], []
    if evidence is not None and found.solution.rss > 0:
        if case := open_case(found, evidence, options):
            findings += [nonlinearity(case), errors.heteroscedasticity(case)]
            findings += [errors.autocorrelation(case), errors.non_normal_residuals(case)]
        else:
            message = (
                "The residuals were not checked for curvature, uneven spread, serial correlation "
                f"or shape, which takes at least {MIN_DF} more rows than coefficients."
            )
            notices.append(Notice(code="too_few_rows_to_check", message=message))
        findings.append(influential_rows(found, evidence))
    return [finding for finding in findings if finding], notices

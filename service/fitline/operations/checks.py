"""The diagnostics that a fit stores, so that `/diagnostics` needs no rows."""

import math

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.diagnostics import (
    AnovaRow,
    InfluentialRow,
    Quantiles,
    Residuals,
    Significance,
    Vif,
    VifLevel,
)
from fitline.contract.options import FitOptions
from fitline.engine.diagnostics.collinearity import Overlap
from fitline.engine.diagnostics.residual_tests import ChiSquareTest
from fitline.engine.diagnostics.samples import normal_plot, quartiles
from fitline.engine.inference.anova import type_two
from fitline.engine.inference.covariance import Covariance, FTest
from fitline.model.parts import Checks, PlotSample
from fitline.operations.estimation import Estimate
from fitline.operations.examination import Evidence, influence_scale
from fitline.operations.findings import find_faults
from fitline.operations.values import finite
from fitline.wording import listing

_LARGEST_LOG = 700.0


def checks(
    found: Estimate, evidence: Evidence | None, covariance: Covariance | None, options: FitOptions
) -> Checks:
    # With more columns than rows, which of them count as aliased is an accident of their order.
    crowded = found.summary.n < found.factor.rank + len(found.factor.aliased)
    overlap = None if crowded else Overlap(found.factor, found.spec.engine_terms)
    findings, notices = find_faults(found, evidence, overlap, options)
    result = Checks(
        findings=findings,
        vif=_vifs(found, overlap),
        condition_number=finite(overlap.condition_number()) if overlap else None,
        aliased=[] if crowded else [found.spec.column_names[p - 1] for p in found.factor.aliased],
        residuals=_residuals(found, evidence),
        influence=_influence(found, evidence),
        anova=_anova(found, covariance),
        warnings=[],
    )
    notices += _why_null(found, evidence, result)
    return result.model_copy(update={"warnings": notices})


def _vifs(found: Estimate, overlap: Overlap | None) -> list[Vif]:
    vifs = []
    for index, term in enumerate(found.spec.term_labels):
        inflation = overlap.inflations[index] if overlap else None
        if inflation is None or inflation.df == 0:
            vifs.append(Vif(term=term, vif=None, df=0, level="severe"))
        else:
            vif = math.exp(inflation.log_vif) if inflation.log_vif < _LARGEST_LOG else None
            vifs.append(Vif(term=term, vif=vif, df=inflation.df, level=_level(inflation.per_df)))
    return vifs


def _level(vif: float) -> VifLevel:
    vif = round(vif, 9)  # a VIF of exactly 5 must not be decided by rounding
    return "ok" if vif < 4 else "watch" if vif <= 5 else "high" if vif <= 10 else "severe"


def _residuals(found: Estimate, evidence: Evidence | None) -> Residuals:
    quantiles = durbin_watson = None
    tests: list[ChiSquareTest | FTest | None] = [None] * 3
    if evidence:
        sums, scaled = evidence.sums, evidence.points.scaled
        q1, median, q3 = quartiles(evidence.ordered()).tolist()
        quantiles = Quantiles(min=scaled.min(), q1=q1, median=median, q3=q3, max=scaled.max())
        durbin_watson = sums.durbin_watson()
        if found.solution.rss > 0:
            reset = sums.reset(found.factor) if found.solution.is_least_squares else None
            tests = [sums.jarque_bera(), sums.breusch_pagan(found.factor), reset]
    jarque_bera, breusch_pagan, ramsey = (
        Significance(
            statistic=finite(test.statistic) if test else None,
            p_value=finite(test.p_value) if test else None,
        )
        for test in tests
    )
    return Residuals(
        quantiles=quantiles,
        durbin_watson=durbin_watson,
        jarque_bera=jarque_bera,
        breusch_pagan=breusch_pagan,
        reset=ramsey,
    )


def _influence(found: Estimate, evidence: Evidence | None) -> list[InfluentialRow]:
    if evidence is None:
        return []
    points = evidence.points
    studentized = influence_scale(found).studentized(points.scaled, points.leverage)
    return [
        InfluentialRow(
            row=points.rows[place],
            leverage=points.leverage[place],
            studentized_residual=finite(studentized[place]),
            cooks_distance=finite(points.distance[place]),
        )
        for place in points.most_influential()
    ]


def _anova(found: Estimate, covariance: Covariance | None) -> list[AnovaRow] | None:
    if covariance is None:
        return None
    tests = type_two(found.factor, found.solution, covariance, found.spec.engine_terms)
    return [
        AnovaRow(
            term=term,
            df=one.df,
            sum_sq=finite(one.sum_of_squares),
            f_statistic=finite(one.test.statistic) if one.test else None,
            p_value=finite(one.test.p_value) if one.test else None,
        )
        for term, one in zip(found.spec.term_labels, tests, strict=True)
    ]


def _why_null(found: Estimate, evidence: Evidence | None, result: Checks) -> list[Notice]:
    """What the fit's own warnings, which `/diagnostics` repeats, leave unexplained."""
    messages = []
    if result.condition_number is None or any(v.vif is None for v in result.vif):
        messages.append(
            "A VIF or the condition number is null where it has no finite value: for an aliased "
            "term, with no terms, or with more terms than rows."
        )
    if evidence and found.solution.rss > 0:
        tests = {name: test for name, test in result.residuals if isinstance(test, Significance)}
        if undefined := [f"`{name}`" for name, test in tests.items() if test.statistic is None]:
            messages.append(
                f"{listing(undefined)} cannot be computed here. Each needs spare rows and "
                "residuals and fitted values that vary, and `reset` needs a least squares fit."
            )
        if any(row.studentized_residual is None for row in result.influence):
            messages.append("A studentized residual is null where the other rows fit exactly.")
    notices = [Notice(code="undefined_statistic", message=message) for message in messages]
    if evidence and (held := len(evidence.ordered())) < found.summary.n:
        message = f"The residuals' quartiles come from an even sample of {held:,}."
        notices.append(Notice(code="approximate_quantiles", message=message))
    return notices


def plot_sample(found: Estimate, evidence: Evidence) -> PlotSample:
    points = evidence.points
    quantiles, ordered = normal_plot(evidence.ordered())
    return PlotSample(
        rows=points.rows.tolist(),
        actual=points.actual,
        fitted=points.fitted,
        residual=points.scaled,
        leverage=points.leverage,
        standardized=influence_scale(found).standardized(points.scaled, points.leverage),
        cooks_distance=points.distance,
        axis=None if np.isnan(points.axis).any() else points.axis,
        normal_quantiles=quantiles,
        ordered_residuals=ordered / evidence.sums.unit,
    )

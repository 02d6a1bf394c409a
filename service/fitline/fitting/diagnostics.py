"""The diagnostics that a fit stores, so that `/diagnostics` needs no rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fitline.engine.diagnostics.collinearity import Inflation, Overlap
from fitline.engine.diagnostics.residual_tests import ChiSquareTest
from fitline.engine.diagnostics.samples import normal_plot, quartiles
from fitline.engine.inference.anova import type_two
from fitline.engine.inference.covariance import Covariance, FTest
from fitline.engine.linalg import Matrix, finite
from fitline.fitting.caveats import Caveat, caveat
from fitline.fitting.estimation import Estimate
from fitline.fitting.evidence import Evidence
from fitline.fitting.findings import find_faults
from fitline.fitting.state import DiagnosticValues, Fault, PlotSample

TESTS = ("jarque_bera", "breusch_pagan", "reset")
_LARGEST_LOG = 700.0


def diagnose(
    found: Estimate, evidence: Evidence | None, covariance: Covariance | None
) -> tuple[DiagnosticValues, list[Fault]]:
    # With more columns than rows, which of them count as aliased is an accident of their order.
    crowded = found.summary.n < found.factor.rank + len(found.factor.aliased)
    overlap = None if crowded else Overlap(found.factor, found.spec.engine_terms)
    faults, caveats = find_faults(found, evidence, overlap)
    inflations = overlap.inflations if overlap else [Inflation(0.0, 0)] * len(found.spec.terms)
    values = DiagnosticValues(
        vif=_table([_vif(inflation) for inflation in inflations], 3),
        tests=_table([_figures(test) for test in _tests(found, evidence)], 2),
        influence=_influence(found, evidence) if evidence else _table([], 4),
        condition_number=finite(overlap.condition_number()) if overlap else None,
        aliased=() if crowded else tuple((found.factor.aliased - 1).tolist()),
        anova=_anova(found, covariance) if covariance else None,
    )
    if evidence:
        scaled = evidence.points.scaled
        quantiles = np.array([scaled.min(), *quartiles(evidence.ordered()), scaled.max()])
        durbin_watson = evidence.sums.durbin_watson() if found.holds("residual_checks") else None
        values = replace(values, quantiles=quantiles, durbin_watson=durbin_watson)
    return replace(values, caveats=(*caveats, *_why_null(found, evidence, values))), faults


def _table(rows: Sequence[Sequence[float | None]], width: int) -> Matrix:
    return np.array(rows, dtype=float).reshape(len(rows), width)


def _figures(test: ChiSquareTest | FTest | None) -> tuple[float | None, float | None]:
    return (finite(test.statistic), finite(test.p_value)) if test else (None, None)


def _vif(inflation: Inflation) -> tuple[float | None, int, float | None]:
    if inflation.df == 0:
        return None, 0, None
    vif = math.exp(inflation.log_vif) if inflation.log_vif < _LARGEST_LOG else None
    return vif, inflation.df, inflation.per_df


def _tests(found: Estimate, evidence: Evidence | None) -> list[ChiSquareTest | FTest | None]:
    if evidence is None or found.solution.rss == 0 or not found.holds("residual_checks"):
        return [None] * len(TESTS)
    sums = evidence.sums
    reset = sums.reset(found.factor) if found.holds("least_squares") else None
    return [sums.jarque_bera(), sums.breusch_pagan(found.factor), reset]


def _influence(found: Estimate, evidence: Evidence) -> Matrix:
    points = evidence.points
    studentized = found.influence.studentized(points.scaled, points.leverage)
    columns = [points.rows, points.leverage, studentized, points.distance]
    return np.column_stack(columns)[points.most_influential()]


def _anova(found: Estimate, covariance: Covariance) -> Matrix:
    tests = type_two(found.factor, found.solution, covariance, found.spec.engine_terms)
    return _table([(one.df, one.sum_of_squares, *_figures(one.test)) for one in tests], 4)


def _why_null(
    found: Estimate, evidence: Evidence | None, values: DiagnosticValues
) -> Iterator[Caveat]:
    """What the fit's own warnings, which `/diagnostics` repeats, leave unexplained."""
    if values.condition_number is None or np.isnan(values.vif[:, 0]).any():
        yield caveat("undefined_statistic/vif")
    if not found.holds("residual_checks"):
        yield caveat("no_residual_checks", solver=found.estimator.options.solver)
    elif evidence and found.solution.rss > 0:
        if null := [
            name for name, test in zip(TESTS, values.tests, strict=True) if np.isnan(test[0])
        ]:
            yield caveat("undefined_statistic/tests", tests=null)
        if not np.isfinite(values.influence[:, 2]).all():
            yield caveat("undefined_statistic/studentized")
    if evidence and (held := len(evidence.ordered())) < found.summary.n:
        yield caveat("approximate_quantiles", rows=held)


def plot_sample(found: Estimate, evidence: Evidence) -> PlotSample:
    points = evidence.points
    quantiles, ordered = normal_plot(evidence.ordered())
    return PlotSample(
        rows=points.rows.tolist(),
        actual=points.actual,
        fitted=points.fitted,
        residual=points.scaled,
        leverage=points.leverage,
        standardized=found.influence.standardized(points.scaled, points.leverage),
        cooks_distance=points.distance,
        axis=None if np.isnan(points.axis).any() else points.axis,
        normal_quantiles=quantiles,
        ordered_residuals=ordered / evidence.sums.unit,
    )

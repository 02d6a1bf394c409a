"""Works out what a fit stores: its equation, statistics, diagnostics and warnings."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fitline.engine.bordered import compact, contiguous, dense
from fitline.engine.diagnostics.collinearity import Inflation, Overlap
from fitline.engine.diagnostics.residual_tests import ChiSquareTest
from fitline.engine.diagnostics.samples import normal_plot, quartiles
from fitline.engine.exposure import Exposure
from fitline.engine.hashing import Fingerprint
from fitline.engine.inference.anova import TermTest, overall_test, type_two
from fitline.engine.inference.coefficients import standard_errors
from fitline.engine.inference.covariance import Covariance, FTest
from fitline.engine.inference.likelihood import likelihood
from fitline.engine.inference.two_way import TwoWayClustered
from fitline.engine.linalg import Matrix, as_triangle, finite
from fitline.engine.solvers.shrinking import varying_columns
from fitline.fitting import smooths
from fitline.fitting.calibration import calibration_of
from fitline.fitting.caveats import ENOUGH_CLUSTERS, Caveat, caveat
from fitline.fitting.estimation import Estimate, Evidence
from fitline.fitting.findings import CHECKS, find_faults
from fitline.fitting.findings.collinearity import cost_of_selection
from fitline.fitting.preparation import Prepared
from fitline.fitting.robust_errors import robust_errors
from fitline.fitting.state import (
    TESTS,
    Checked,
    DiagnosticValues,
    Equation,
    Fault,
    Fitted,
    Inference,
    PlotSample,
    Robust,
    SelectionLog,
    Statistics,
    TrainingState,
)

_LARGEST_LOG = 700.0


def assemble(
    prepared: Prepared,
    found: Estimate,
    fingerprint: Fingerprint,
    exposure: Exposure | None = None,
    **sections: Any,
) -> Fitted:
    options, summary, evidence = found.options, found.summary, found.evidence
    tests = smooths.term_tests(found)
    equation, statistics = _equation(found), _statistics(found, tests)
    diagnostics, faults = _diagnose(found, tests)
    state = TrainingState(
        r=contiguous(summary.root),  # as after a reload, since sums follow the layout
        shift=summary.shift,
        n=summary.n,
        log_weight_sum=summary.log_weight_sum,
        hashes=fingerprint.spelt,
        rows_sent=prepared.rows_sent,
        rows_dropped=prepared.rows_dropped,
        hold_out_seed=None if options.test_size is None else options.seed,
        exposure=evidence.exposure if evidence else exposure,
    )
    return Fitted(
        request=options.given(),
        design=found.spec,
        equation=equation,
        state=state,
        statistics=statistics,
        diagnostics=diagnostics,
        caveats=(*prepared.caveats, *_caveats(found, equation, statistics)),
        faults=tuple(faults),
        sample=_plot_sample(found, evidence) if evidence else None,
        descent=found.solution.descent,
        shrinkage=found.solution.shrinkage,
        selection=_selection_log(found),
        checked=Checked(tuple(CHECKS), found.never_negative),
        robust_errors=robust_errors(prepared, found, faults),
        centres=prepared.totals.centres(found.spec, prepared.n),
        **{"calibration": calibration_of(found, faults)} | sections,
    )


def _equation(found: Estimate) -> Equation:
    solution, factor, inference = found.solution, found.factor, None
    if covariance := found.covariance:
        robust = (
            Robust(as_triangle(dense(covariance.factor)), covariance.blind)
            if found.sandwich
            else None
        )
        inference = Inference(covariance.df, found.error_variance, robust)
    shrinks, unestimated = found.estimator.shrinks, factor.aliased - 1
    dependencies = np.zeros((factor.size, 0)) if shrinks else factor.dependencies
    if solution.smoothing:
        unestimated, dependencies = solution.smoothing.unestimated, solution.smoothing.dependencies
    elif shrinks:  # Aliased columns share a coefficient, so only constant ones lack it.
        varying = varying_columns(found.summary, found.spec.intercept)
        unestimated = np.setdiff1d(np.arange(found.summary.n_columns), varying)
    return Equation(
        **vars(solution.line),
        dependencies=dependencies,
        influence=found.influence,
        unestimated=tuple(unestimated.tolist()),
        hat=None if not shrinks and solution.hat is factor.inverse else compact(solution.hat),
        inference=inference,
        smearing=found.evidence.smearing if found.evidence else None,
        scale=found.options.scale or "model",
        mean_weight=found.summary.weight_sum / found.summary.n if found.spec.weights else 1.0,
    )


def _statistics(found: Estimate, tests: Mapping[int, TermTest]) -> Statistics:
    options, solution = found.options, found.solution
    evidence, covariance = found.evidence, found.covariance
    counted = found.holds("degrees_of_freedom") or found.holds("least_squares")
    rank, f_statistic = found.factor.rank, None
    if solution.smoothing is None:
        f_statistic = _f_statistic(found)
    elif overall := smooths.overall_test(found):
        rank, f_statistic = overall.df + 1, overall.statistic
    covariance = covariance if counted else None  # a shrunken coefficient has no test
    return Statistics(
        solver=options.solver,
        theories=tuple(sorted(found.estimator.inference_for(solution))),
        level=options.level,
        tss=found.factor.tss,
        ess=finite(_explained(found)),
        mae=finite(evidence.sums.absolute / found.summary.n) if evidence else None,
        rank=rank if counted else None,
        covariance=(options.covariance or "classical") if covariance else None,
        std_errors=standard_errors(solution.line, covariance) if covariance else None,
        f_statistic=finite(f_statistic),
        smooths=smooths.table(found, tests),
    )


def _explained(found: Estimate) -> float:
    """TSS less RSS cancels in a weak fit, so the factor's own figure is taken there, unless
    refinement moved the RSS by more than cancellation would cost."""
    factor, rss = found.factor, found.solution.rss
    difference = factor.tss - rss
    tolerance = 1e-9 if difference < 1e-4 * factor.tss else 1e-14
    is_least = math.isclose(rss, factor.least_rss, rel_tol=tolerance)
    if found.holds("least_squares") and is_least and difference < 0.1 * factor.tss:
        return factor.explained
    return difference


def _f_statistic(found: Estimate) -> float | None:
    factor, rss, covariance = found.factor, found.solution.rss, found.covariance
    df = factor.rank - factor.intercept
    if covariance is None or df == 0 or rss == 0:
        return None
    if found.sandwich or found.family:
        test = overall_test(factor, found.solution, covariance)
        return test.statistic if test else None
    return max(_explained(found), 0.0) / df / (rss / factor.df_resid)


def _selection_log(found: Estimate) -> SelectionLog | None:
    if (search := found.search) is None:
        return None
    labels, tss = found.full_spec.term_labels, found.factor.tss or math.nan
    figures, before = [], math.nan
    tss = math.nan if found.family else tss  # These figures are those of least squares.
    for step in search.steps:
        fit = likelihood(found.summary, step.rss, step.rank)
        criteria = (fit.aic, fit.bic) if fit and not found.family else (None, None)
        figures.append((step.vif, 1 - step.rss / tss, (before - step.rss) / tss, *criteria))
        before = step.rss
    return SelectionLog(
        method=str(found.options.select),
        dropped=tuple(labels[i] for i in sorted(set(range(len(labels))) - set(search.kept))),
        moves=tuple((s.action, None if s.term is None else labels[s.term]) for s in search.steps),
        figures=np.array(figures, dtype=float),
    )


def _caveats(found: Estimate, equation: Equation, statistics: Statistics) -> Iterator[Caveat]:
    """Why each value of the fit is null, or needs care."""
    factor, solution, shrinks = found.factor, found.solution, found.estimator.shrinks
    if aliased := [found.spec.column_names[column] for column in equation.unestimated]:
        yield caveat("aliased_terms", terms=aliased[:20], total=len(aliased))
    if (not shrinks or found.has_covariance) and found.df_resid <= 0 and found.variance_is_known:
        yield caveat("no_residual_df/known_variance")
    elif (not shrinks or found.has_covariance) and found.df_resid <= 0:
        yield caveat("no_residual_df")
    if factor.tss == 0:
        yield caveat("constant_target" + "/known_variance" * found.variance_is_known)
    elif solution.rss == 0 and (factor.df_resid > 0 or shrinks) and not found.variance_is_known:
        yield caveat("exact_fit")
    if not factor.intercept and not found.family:
        yield caveat("uncentred_r2")
    yield from found.estimator.caveats(solution)
    is_selected = found.search and (found.options.select != "vif" or len(found.search.steps) > 1)
    if is_selected or found.options.searched:
        yield caveat("post_selection_inference")
    if found.search and found.options.select == "vif":
        yield from cost_of_selection(found, found.search)

    sandwich, inference = found.sandwich, equation.inference
    if sandwich and sandwich.blind_rows:
        yield caveat("full_leverage", rows=sandwich.blind_rows)
    if sandwich and sandwich.is_singular:
        yield caveat("singular_covariance")
    if isinstance(sandwich, TwoWayClustered) and sandwich.was_repaired:
        yield caveat("covariance_repaired")
    if sandwich and found.options.clusters and inference:
        groups = (sandwich.covariance() if found.variance_is_known else inference).df + 1
        if groups < ENOUGH_CLUSTERS:
            yield caveat("few_clusters", clusters=groups)
    if statistics.covariance and solution.rss > 0 and statistics.f_statistic is None:
        has_slopes = found.influence.n_parameters > factor.intercept
        yield caveat(f"undefined_statistic/{'robust_f' if has_slopes else 'no_slopes'}")
    fit = likelihood(found.summary, solution.rss, factor.rank)
    if found.holds("least_squares") and fit and fit.aicc is None:
        yield caveat("undefined_statistic/aicc")


def _diagnose(
    found: Estimate, tests: Mapping[int, TermTest]
) -> tuple[DiagnosticValues, list[Fault]]:
    evidence = found.evidence
    # With more columns than rows, which of them count as aliased is an accident of their order.
    factor = found.reduced_factor
    crowded = found.summary.n < factor.rank + len(factor.aliased)
    overlap = None if crowded else Overlap(factor, found.reduced.terms)
    faults, caveats = find_faults(found, overlap)
    inflations = overlap.inflations if overlap else [Inflation(0.0, 0)] * len(found.spec.terms)
    values = DiagnosticValues(
        vif=_table([_vif(inflation) for inflation in inflations], 3),
        tests=_table([_figures(test) for test in _tests(found)], 2),
        influence=_influence(found, evidence) if evidence else _table([], 4),
        condition_number=finite(overlap.condition_number()) if overlap else None,
        aliased=() if crowded else tuple((found.factor.aliased - 1).tolist()),
        anova=_anova(found, found.covariance, tests)
        if found.covariance and found.holds("degrees_of_freedom")
        else None,
    )
    if evidence:
        scaled = evidence.points.scaled
        quantiles = np.array([scaled.min(), *quartiles(evidence.ordered()), scaled.max()])
        durbin_watson = evidence.sums.durbin_watson() if found.holds("residual_checks") else None
        values = replace(values, quantiles=quantiles, durbin_watson=durbin_watson)
    return replace(values, caveats=(*caveats, *_why_null(found, values))), faults


def _table(rows: Sequence[Sequence[float | None]], width: int) -> Matrix:
    return np.array(rows, dtype=float).reshape(len(rows), width)


def _figures(test: ChiSquareTest | FTest | None) -> tuple[float | None, float | None]:
    return (finite(test.statistic), finite(test.p_value)) if test else (None, None)


def _vif(inflation: Inflation) -> tuple[float | None, int, float | None]:
    if inflation.df == 0:
        return None, 0, None
    vif = math.exp(inflation.log_vif) if inflation.log_vif < _LARGEST_LOG else None
    return vif, inflation.df, inflation.per_df


def _tests(found: Estimate) -> list[ChiSquareTest | FTest | None]:
    if found.evidence is None or found.solution.rss == 0 or not found.holds("residual_checks"):
        return [None] * len(TESTS)
    sums = found.evidence.sums
    reset = sums.reset(found.factor) if found.holds("least_squares") else None
    reduced_sums = found.reduced.after_ones(sums.with_design)
    spread = sums.breusch_pagan(reduced_sums @ found.reduced_factor.inverse)
    return [sums.jarque_bera(), spread, reset]


def _influence(found: Estimate, evidence: Evidence) -> Matrix:
    points = evidence.points
    studentized = found.influence.studentized(points.scaled, points.leverage)
    columns = [points.rows, points.leverage, studentized, points.distance]
    return np.column_stack(columns)[points.most_influential()]


def _anova(found: Estimate, covariance: Covariance, penalised: Mapping[int, TermTest]) -> Matrix:
    terms = found.spec.engine_terms
    plain = [term for index, term in enumerate(terms) if index not in penalised]
    exact = iter(type_two(found.factor, found.solution, covariance, plain))
    tests = [penalised.get(index) or next(exact) for index in range(len(terms))]
    return _table([(one.df, one.sum_of_squares, *_figures(one.test)) for one in tests], 4)


def _why_null(found: Estimate, values: DiagnosticValues) -> Iterator[Caveat]:
    """What the fit's own warnings, which `/diagnostics` repeats, leave unexplained."""
    if values.condition_number is None or np.isnan(values.vif[:, 0]).any():
        yield caveat("undefined_statistic/vif")
    if found.family:
        yield caveat("no_residual_checks/family", family=found.family.name)
    elif not found.holds("residual_checks"):
        yield caveat("no_residual_checks", solver=found.options.solver)
    elif found.evidence and found.solution.rss > 0:
        if null := [
            name for name, test in zip(TESTS, values.tests, strict=True) if np.isnan(test[0])
        ]:
            yield caveat("undefined_statistic/tests", tests=null)
        if not np.isfinite(values.influence[:, 2]).all():
            yield caveat("undefined_statistic/studentized")
    if found.evidence and (held := len(found.evidence.ordered())) < found.summary.n:
        yield caveat("approximate_quantiles", rows=held)


def _plot_sample(found: Estimate, evidence: Evidence) -> PlotSample:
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

"""The equation, its uncertainty and the statistics of the fit, as far as its estimator allows."""

import math
from collections.abc import Iterator

import numpy as np

from fitline.engine.inference.anova import overall_test
from fitline.engine.inference.coefficients import standard_errors
from fitline.engine.inference.covariance import Covariance, classical
from fitline.engine.inference.likelihood import likelihood
from fitline.engine.inference.robust import Clustered
from fitline.engine.linalg import as_triangle, finite, sum_of_squares
from fitline.engine.solvers.shrinking import varying_columns
from fitline.fitting.caveats import ENOUGH_CLUSTERS, Caveat, caveat
from fitline.fitting.estimation import Estimate
from fitline.fitting.evidence import Evidence
from fitline.fitting.state import Equation, Inference, Robust, SelectionLog, Statistics


def covariance_of(found: Estimate, evidence: Evidence | None) -> Covariance | None:
    solution, df = found.solution, found.factor.df_resid
    if not found.holds("least_squares") or df == 0:
        return None
    if solution.rss == 0 or found.estimator.options.covariance in (None, "classical"):
        return classical(solution.hat, solution.rss, df)
    return evidence.sandwich.covariance() if evidence and evidence.sandwich else None


def equation(found: Estimate, evidence: Evidence | None, covariance: Covariance | None) -> Equation:
    solution, factor, inference = found.solution, found.factor, None
    if covariance is not None:
        robust = None
        if evidence and evidence.sandwich:
            robust = Robust(as_triangle(covariance.factor), covariance.blind)
        inference = Inference(covariance.df, solution.rss / factor.df_resid, robust)
    shrinks, unestimated = found.estimator.shrinks, factor.aliased - 1
    if shrinks:  # Aliased columns share a coefficient, so only constant ones lack it.
        varying = varying_columns(found.summary, found.spec.intercept)
        unestimated = np.setdiff1d(np.arange(found.summary.n_columns), varying)
    return Equation(
        **vars(solution.line),
        dependencies=np.zeros((factor.size, 0)) if shrinks else factor.dependencies,
        influence=found.influence,
        unestimated=tuple(unestimated.tolist()),
        hat=None if not shrinks and solution.hat is factor.inverse else as_triangle(solution.hat),
        inference=inference,
        smearing=evidence.smearing if evidence else None,
    )


def statistics(
    found: Estimate, evidence: Evidence | None, covariance: Covariance | None
) -> Statistics:
    options, solution = found.estimator.options, found.solution
    counted = found.holds("degrees_of_freedom") or found.holds("least_squares")
    return Statistics(
        solver=options.solver,
        theories=tuple(sorted(found.estimator.inference_for(solution))),
        level=options.level,
        tss=found.factor.tss,
        ess=finite(_explained(found)),
        mae=finite(evidence.sums.absolute / found.summary.n) if evidence else None,
        rank=found.factor.rank if counted else None,
        covariance=(options.covariance or "classical") if covariance else None,
        std_errors=standard_errors(solution.line, covariance) if covariance else None,
        f_statistic=finite(_f_statistic(found, evidence, covariance)),
    )


def _explained(found: Estimate) -> float:
    factor, rss = found.factor, found.solution.rss
    is_least = found.holds("least_squares") and math.isclose(rss, factor.least_rss)
    if is_least and factor.tss - rss < 1e-4 * factor.tss:
        return sum_of_squares(factor.projection[int(factor.intercept) :])  # free of cancellation
    return factor.tss - rss


def _f_statistic(
    found: Estimate, evidence: Evidence | None, covariance: Covariance | None
) -> float | None:
    factor, rss = found.factor, found.solution.rss
    df = factor.rank - factor.intercept
    if covariance is None or df == 0 or rss == 0:
        return None
    if evidence and evidence.sandwich:
        test = overall_test(factor, found.solution, covariance)
        return test.statistic if test else None
    return max(_explained(found), 0.0) / df / (rss / factor.df_resid)


def selection_log(found: Estimate) -> SelectionLog | None:
    if (search := found.search) is None:
        return None
    labels, tss = found.full_spec.term_labels, found.factor.tss or math.nan
    figures, before = [], math.nan
    for step in search.steps:
        fit = likelihood(found.summary, step.rss, step.rank)
        criteria = (fit.aic, fit.bic) if fit else (None, None)
        figures.append((step.vif, 1 - step.rss / tss, (before - step.rss) / tss, *criteria))
        before = step.rss
    return SelectionLog(
        method=str(found.estimator.options.select),
        dropped=tuple(labels[i] for i in sorted(set(range(len(labels))) - set(search.kept))),
        moves=tuple((s.action, None if s.term is None else labels[s.term]) for s in search.steps),
        figures=np.array(figures, dtype=float),
    )


def fit_caveats(
    found: Estimate, evidence: Evidence | None, equation: Equation, statistics: Statistics
) -> Iterator[Caveat]:
    """Why each value of the fit is null, or needs care."""
    factor, solution, shrinks = found.factor, found.solution, found.estimator.shrinks
    if aliased := [found.spec.column_names[column] for column in equation.unestimated]:
        yield caveat("aliased_terms", terms=aliased[:20], total=len(aliased))
    if not shrinks and factor.df_resid == 0:
        yield caveat("no_residual_df")
    if factor.tss == 0:
        yield caveat("constant_target")
    elif solution.rss == 0 and (factor.df_resid > 0 or shrinks):
        yield caveat("exact_fit")
    if not factor.intercept:
        yield caveat("uncentred_r2")
    yield from found.estimator.caveats(solution)
    if found.search and (found.estimator.options.select != "vif" or len(found.search.steps) > 1):
        yield caveat("post_selection_inference")

    sandwich, inference = evidence.sandwich if evidence else None, equation.inference
    if sandwich and sandwich.blind_rows:
        yield caveat("full_leverage", rows=sandwich.blind_rows)
    if sandwich and sandwich.is_singular:
        yield caveat("singular_covariance")
    if isinstance(sandwich, Clustered) and inference and inference.df + 1 < ENOUGH_CLUSTERS:
        yield caveat("few_clusters", clusters=inference.df + 1)
    if inference and solution.rss > 0 and statistics.f_statistic is None:
        has_slopes = factor.rank > factor.intercept
        yield caveat(f"undefined_statistic/{'robust_f' if has_slopes else 'no_slopes'}")
    fit = likelihood(found.summary, solution.rss, factor.rank)
    if found.holds("least_squares") and fit and fit.aicc is None:
        yield caveat("undefined_statistic/aicc")

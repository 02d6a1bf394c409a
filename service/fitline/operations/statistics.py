"""The tables of a fit's answer, from the engine's results."""

import math

import numpy as np

from fitline.contract.fit import (
    Coefficient,
    Cost,
    CurvePoint,
    ExplainedVariance,
    Regularization,
    Selection,
    SelectionStep,
    Training,
    Tuning,
)
from fitline.contract.metrics import Metrics
from fitline.contract.options import COMPONENT_SOLVERS, FitOptions
from fitline.design.spec import INTERCEPT
from fitline.engine.inference.anova import overall_test
from fitline.engine.inference.coefficients import coefficient_table
from fitline.engine.inference.covariance import Covariance, FTest, classical
from fitline.engine.inference.likelihood import likelihood
from fitline.engine.linalg import sum_of_squares
from fitline.engine.solvers.shrinking import varying_columns
from fitline.operations.estimation import Estimate, settings_of
from fitline.operations.examination import Evidence
from fitline.operations.values import finite, finite_list


def covariance_of(
    found: Estimate, evidence: Evidence | None, options: FitOptions
) -> Covariance | None:
    solution, df = found.solution, found.factor.df_resid
    if not solution.is_least_squares or df == 0:
        return None
    if solution.rss == 0 or options.covariance in (None, "classical"):
        return classical(solution.hat, solution.rss, df)
    return evidence.sandwich.covariance() if evidence and evidence.sandwich else None


def unestimated(found: Estimate) -> list[int]:
    """The design columns that have no coefficient. Shrinking shares one among aliased columns."""
    if found.solution.shrinkage is None:
        return [int(position) - 1 for position in found.factor.aliased]
    varying = set(varying_columns(found.summary, found.spec.intercept).tolist())
    return [column for column in range(found.summary.n_columns) if column not in varying]


def coefficients(found: Estimate, covariance: Covariance | None, level: float) -> list[Coefficient]:
    table = vars(coefficient_table(found.solution.line, found.summary, covariance, level))
    values = np.array(list(table.values()))
    values[:, np.add(unestimated(found), 1).astype(int)] = np.nan
    rows = zip([INTERCEPT, *found.spec.column_names], values.T, strict=True)
    return [
        Coefficient(term=term, **dict(zip(table, finite_list(row), strict=True)))
        for term, row in list(rows)[int(not found.spec.intercept) :]
    ]


def metrics(found: Estimate, evidence: Evidence | None, covariance: Covariance | None) -> Metrics:
    factor, solution, n = found.factor, found.solution, found.summary.n
    rss, tss, ess = solution.rss, factor.tss, _explained(found)
    counted = solution.shrinkage is None
    df_model, df_resid = factor.rank - factor.intercept, factor.df_resid
    spare = counted and df_resid > 0
    test = _overall(found, evidence, covariance)
    fit = likelihood(found.summary, rss, factor.rank) if solution.is_least_squares else None
    return Metrics(
        n_obs=n,
        df_model=df_model if counted else None,
        df_resid=df_resid if counted else None,
        ess=finite(ess),
        rss=finite(rss),
        tss=tss,
        rse=finite(math.sqrt(rss / df_resid)) if spare else None,
        mse=finite(rss / n),
        rmse=finite(math.sqrt(rss / n)),
        mae=finite(evidence.sums.absolute / n) if evidence else None,
        r2=finite(ess / tss) if tss else None,
        adj_r2=finite(1 - rss / tss * (n - factor.intercept) / df_resid) if tss and spare else None,
        f_statistic=finite(test.statistic) if test else None,
        f_p_value=finite(test.p_value) if test else None,
        log_likelihood=fit.log_likelihood if fit else None,
        aic=fit.aic if fit else None,
        aicc=fit.aicc if fit else None,
        bic=fit.bic if fit else None,
    )


def _explained(found: Estimate) -> float:
    factor, solution = found.factor, found.solution
    ess = factor.tss - solution.rss
    if solution.descent is None and solution.shrinkage is None and 1e-4 * factor.tss > ess:
        return sum_of_squares(factor.projection[int(factor.intercept) :])  # free of cancellation
    return ess


def _overall(
    found: Estimate, evidence: Evidence | None, covariance: Covariance | None
) -> FTest | None:
    factor, rss = found.factor, found.solution.rss
    df = factor.rank - factor.intercept
    if covariance is None or df == 0 or rss == 0:
        return None
    if evidence and evidence.sandwich:
        return overall_test(factor, found.solution, covariance)
    return FTest(max(_explained(found), 0.0) / df / (rss / factor.df_resid), df, factor.df_resid)


def training(found: Estimate) -> Training | None:
    if (descent := found.solution.descent) is None:
        return None
    history = [Cost(epoch=epoch, cost=cost) for epoch, cost in descent.costs]
    return Training.model_validate({**vars(descent), "cost_history": history})


def regularization(found: Estimate, options: FitOptions) -> Regularization | None:
    if (shrinkage := found.solution.shrinkage) is None:
        return None
    components = options.solver in COMPONENT_SOLVERS
    ratios = {"ridge": 0.0, "lasso": 1.0, "elastic_net": settings_of(options).l1_ratio}
    explained = tuning = None
    if shrinkage.explained is not None:
        explained = [
            ExplainedVariance(component=number, features=features, target=target)
            for number, (features, target) in enumerate(shrinkage.explained.tolist(), start=1)
        ]
    if curve := found.curve:
        tried = zip(curve.strengths.tolist(), curve.rmse.tolist(), strict=True)
        tuning = Tuning(
            parameter="n_components" if components else "alpha",
            folds=found.n_folds,
            curve=[CurvePoint(value=v, rmse=rmse) for v, rmse in tried if math.isfinite(rmse)],
        )
    return Regularization(
        alpha=None if components else shrinkage.strength,
        l1_ratio=ratios.get(options.solver),
        n_components=int(shrinkage.strength) if components else None,
        effective_df=shrinkage.effective_df,
        explained_variance=explained,
        tuning=tuning,
    )


def selection(found: Estimate, options: FitOptions) -> Selection | None:
    if found.search is None or options.select is None:
        return None
    labels, tss = found.full_spec.term_labels, found.factor.tss
    steps, before = [], None
    for step in found.search.steps:
        fit = likelihood(found.summary, step.rss, step.rank)
        steps.append(
            SelectionStep(
                action=step.action,
                term=None if step.term is None else labels[step.term],
                vif=finite(step.vif),
                r2=1 - step.rss / tss if tss else None,
                r2_change=(before - step.rss) / tss if tss and before is not None else None,
                aic=fit.aic if fit else None,
                bic=fit.bic if fit else None,
            )
        )
        before = step.rss
    kept = set(found.search.kept)
    dropped = [label for index, label in enumerate(labels) if index not in kept]
    return Selection(method=options.select, dropped=dropped, steps=steps)

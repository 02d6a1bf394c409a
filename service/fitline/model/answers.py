"""The contract's answers, worked out from a fit's state."""

import math
from datetime import datetime
from typing import Any

import numpy as np
from pydantic import BaseModel

from fitline.contract import diagnostics, fit
from fitline.contract.absorbed import Absorbed, AbsorbedFactor
from fitline.contract.base import Notice
from fitline.contract.metrics import HeldOutMetrics, Metrics, Smooth
from fitline.design.spec import INTERCEPT
from fitline.engine.inference.coefficients import coefficient_table
from fitline.engine.inference.covariance import FTest
from fitline.engine.inference.likelihood import likelihood
from fitline.engine.linalg import Vector, finite, finite_list
from fitline.engine.penalties import unpenalised
from fitline.engine.solution import Descent, Shrinkage
from fitline.fitting.auto.log import AutoLog
from fitline.fitting.findings import worded
from fitline.fitting.state import TESTS, Fitted, Scores, SelectionLog
from fitline.model import robust
from fitline.model.families import family_fields, family_metrics, with_ratios

_BY_DEVIANCE = ("deviance", "mean_deviance", "log_loss", "brier", "auc")


class Checks(BaseModel):
    """The diagnostics, less the correlations, which are large and quick to derive."""

    findings: list[diagnostics.Finding]
    vif: list[diagnostics.Vif]
    condition_number: float | None
    aliased: list[str]
    residuals: diagnostics.Residuals
    influence: list[diagnostics.InfluentialRow]
    anova: list[diagnostics.AnovaRow] | None
    warnings: list[Notice]


def fit_summary(model: Fitted, created_at: datetime) -> fit.FitSummary:
    spec, statistics = model.design, model.statistics
    return fit.FitSummary(
        created_at=created_at,
        solver=statistics.solver,
        **family_fields(model),
        formula=spec.formula,
        target=spec.target.spelt(),
        features=spec.features,
        n_obs=model.state.n,
        rows_dropped=model.state.rows_dropped,
        covariance=statistics.covariance,
        level=statistics.level,
        coefficients=with_ratios(model, _coefficients(model)),
        smooths=_smooths(model),
        absorbed=_absorbed(model),
        metrics=_metrics(model),
        test_metrics=_held_out(model, model.test_scores),
        cv_metrics=_held_out(model, model.cv_scores, model.auto),
        training=_training(model.descent) if model.descent else None,
        regularization=_regularization(model.shrinkage) if model.shrinkage else None,
        robust_fit=robust.answer(model.robust_fit) if model.robust_fit else None,
        selection=_selection(model.selection) if model.selection else None,
        auto=model.auto.answer(model.request, spec.formula) if model.auto else None,
        findings=[fault.code for fault in model.faults],
    )


def _named(names: str, values: Vector) -> dict[str, Any]:
    return dict(zip(names.split(), finite_list(values), strict=True))


def _coefficients(model: Fitted) -> list[fit.Coefficient]:
    inference, robust = model.equation.inference, model.robust_errors
    rows = _table(model, model.statistics.std_errors, inference.df if inference else 1)
    if robust:
        how = {"covariance": robust.covariance, "cluster": robust.cluster, "lags": robust.lags}
        for row, figures in zip(rows, _table(model, robust.std_errors, robust.df), strict=True):
            row["robust"] = how | figures
    names = [INTERCEPT, *model.design.column_names]
    plain = unpenalised(len(rows) - 1, model.design.penalties) + 1
    shown = [0] * model.design.shows_intercept + plain.tolist()
    return [fit.Coefficient(term=names[at], **rows[at]) for at in shown]


def _table(model: Fitted, errors: Vector | None, df: int) -> list[dict[str, Any]]:
    equation, level = model.equation, model.statistics.level
    table = vars(coefficient_table(equation.line, model.state.summary, errors, df, level))
    values, fields = np.array(list(table.values())), " ".join(table)
    values[:, [column + 1 for column in equation.unestimated]] = np.nan
    return [_named(fields, row) for row in values.T]


def _smooths(model: Fitted) -> list[Smooth] | None:
    if (table := model.statistics.smooths) is None:
        return None
    return [
        Smooth(
            term=model.design.term_labels[index], **_named("edf test_df f_statistic p_value", row)
        )
        for index, row in zip(model.design.penalties_by_term, table, strict=True)
    ]


def _absorbed(model: Fitted) -> Absorbed | None:
    if (own := model.equation.absorbed) is None:
        return None
    factors = [
        AbsorbedFactor(name=one.spelt(), n_levels=len(one.levels), n_sets=own.effects.n_sets(k))
        for k, one in enumerate(model.design.absorbed)
    ]
    intercept = model.equation.intercept
    return Absorbed(factors=factors, intercept=intercept, df=own.df, singletons=own.singletons)


def _metrics(model: Fitted) -> Metrics:
    statistics, n, intercept = model.statistics, model.state.n, model.design.intercept
    rss, tss = model.equation.influence.rss, statistics.tss
    ess, rank = statistics.ess, statistics.rank
    is_smooth = rank is not None and statistics.smooths is not None
    # With smooths, `rank` is that of the F test.
    used = model.equation.influence.n_parameters if is_smooth else rank
    if absorbed := model.equation.absorbed:
        used = round(model.equation.influence.n_parameters)
    within_tss = absorbed.within_tss if absorbed else 0.0
    df_model, df_resid = (None, None) if used is None else (used - intercept, max(0, n - used))
    f, inference = statistics.f_statistic, model.equation.inference
    test = (
        FTest(f, rank - intercept, inference.df) if f is not None and rank and inference else None
    )
    has_likelihood = is_smooth or "least_squares" in statistics.theories
    criteria = likelihood(model.state.summary, rss, used or 0) if has_likelihood else None
    metrics = Metrics(
        n_obs=n,
        df_model=df_model,
        df_resid=df_resid,
        ess=ess,
        rss=finite(rss),
        tss=tss,
        rse=finite(math.sqrt(rss / df_resid)) if df_resid else None,
        mse=finite(rss / n),
        rmse=finite(math.sqrt(rss / n)),
        mae=statistics.mae,
        r2=finite(ess / tss) if tss and ess is not None else None,
        adj_r2=finite(1 - rss / tss * (n - intercept) / df_resid) if tss and df_resid else None,
        within_r2=max(0.0, 1 - rss / within_tss) if within_tss else None,
        f_statistic=f,
        f_p_value=finite(test.p_value) if test else None,
        log_likelihood=criteria.log_likelihood if criteria else None,
        aic=criteria.aic if criteria else None,
        aicc=criteria.aicc if criteria else None,
        bic=criteria.bic if criteria else None,
    )
    if (own := statistics.family) is None:
        return metrics
    return Metrics(**dict(metrics) | error_fields(own.scores) | family_metrics(model, used))


def error_fields(scores: Scores) -> dict[str, Any]:
    rss, tss = scores.rss, scores.tss
    return {
        "n_obs": scores.n,
        "rss": rss,
        "tss": tss,
        "mse": None if rss is None else rss / scores.n,
        "rmse": None if rss is None else math.sqrt(rss / scores.n),
        "mae": scores.mae,
        "r2": finite(1 - rss / tss) if tss and rss is not None else None,
        **{name: getattr(scores, name) for name in _BY_DEVIANCE},
    }


def _held_out(
    model: Fitted, scores: Scores | None, search: AutoLog | None = None
) -> HeldOutMetrics | None:
    """A search scores the target as the caller wrote it, whatever the fit's `scale`."""
    if scores is None:
        return None
    is_transformed = model.design.target.operation != "column"
    if search:
        is_transformed = any(move.action == "log" for move in search.moves)
    scale = model.equation.scale if is_transformed and not model.family else "model"
    return HeldOutMetrics(**error_fields(scores), rows_skipped=scores.skipped, scale=scale)


def _training(descent: Descent) -> fit.Training:
    history = [fit.Cost(epoch=epoch, cost=cost) for epoch, cost in descent.costs]
    return fit.Training.model_validate({**vars(descent), "cost_history": history})


def _regularization(shrinkage: Shrinkage) -> fit.Regularization:
    explained = tuning = None
    if shrinkage.explained is not None:
        explained = [
            fit.ExplainedVariance(component=number, **_named("features target", shares))
            for number, shares in enumerate(shrinkage.explained, start=1)
        ]
    if curve := shrinkage.tuning:
        tried = zip(curve.strengths.tolist(), curve.rmse.tolist(), strict=True)
        points = [fit.CurvePoint(value=v, rmse=rmse) for v, rmse in tried if math.isfinite(rmse)]
        tuning = fit.Tuning(parameter=shrinkage.parameter, folds=curve.folds, curve=points)
    penalised = shrinkage.parameter == "alpha"
    return fit.Regularization(
        alpha=shrinkage.strength if penalised else None,
        l1_ratio=shrinkage.l1_ratio,
        n_components=None if penalised else int(shrinkage.strength),
        effective_df=shrinkage.effective_df,
        explained_variance=explained,
        tuning=tuning,
    )


def _selection(log: SelectionLog) -> fit.Selection:
    steps = [
        fit.SelectionStep(action=action, term=term, **_named("vif r2 r2_change aic bic", figures))
        for (action, term), figures in zip(log.moves, log.figures, strict=True)
    ]
    return fit.Selection(method=log.method, dropped=list(log.dropped), steps=steps)


def checks(model: Fitted) -> Checks:
    values, labels = model.diagnostics, model.design.term_labels
    quantiles = anova = None
    if values.quantiles is not None:
        quantiles = diagnostics.Quantiles(**_named("min q1 median q3 max", values.quantiles))
    if values.anova is not None:
        by_ratio = model.statistics.family and model.statistics.family.terms_by_ratio
        test: Any = "likelihood_ratio" if by_ratio else "wald"
        anova = [
            diagnostics.AnovaRow(
                term=term, test=test, **_named("df sum_sq f_statistic p_value", row)
            )
            for term, row in zip(labels, values.anova, strict=True)
        ]
    tests = {
        name: diagnostics.Significance(**_named("statistic p_value", row))
        for name, row in zip(TESTS, values.tests, strict=True)
    }
    inflated = [] if model.state.left_out else labels
    influence = "row leverage studentized_residual cooks_distance"
    return Checks(
        findings=[_beside_search(model, worded(fault)) for fault in model.faults],
        vif=[
            diagnostics.Vif(term=term, vif=finite(vif), df=df, level=vif_level(per_df))
            for term, (vif, df, per_df) in zip(inflated, values.vif.tolist(), strict=True)
        ],
        condition_number=values.condition_number,
        aliased=[model.design.column_names[column] for column in values.aliased],
        residuals=diagnostics.Residuals(
            quantiles=quantiles, durbin_watson=values.durbin_watson, **tests
        ),
        influence=[diagnostics.InfluentialRow(**_named(influence, r)) for r in values.influence],
        anova=anova,
        warnings=[one.notice() for one in values.caveats],
    )


def vif_level(vif: float) -> diagnostics.VifLevel:
    vif = round(vif, 9)  # a VIF of exactly 5 must not be decided by rounding
    return "ok" if vif < 4 else "watch" if vif <= 5 else "high" if vif <= 10 else "severe"


def _beside_search(model: Fitted, finding: diagnostics.Finding) -> diagnostics.Finding:
    """A remedy mends the model that `auto` chose, so it puts that model in the search's place."""
    if model.auto is None or finding.remedy is None:
        return finding
    chosen = model.auto.answer(model.request, model.design.formula)
    search = dict.fromkeys(("auto", "target", "features"))
    remedy = search | {"formula": chosen.formula} | chosen.options | finding.remedy
    return finding.model_copy(update={"remedy": remedy})

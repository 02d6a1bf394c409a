"""Ranks models that were fitted to the same rows."""

import itertools
import math
from collections.abc import Sequence

from fitline.contract.base import Notice
from fitline.contract.compare import Comparison, NestedTest, RankedModel
from fitline.engine.factor import factorise
from fitline.engine.inference.covariance import FTest
from fitline.engine.linalg import EPSILON, finite
from fitline.errors import InvalidError
from fitline.fitting.pairings import refuse_pairings
from fitline.model import Model
from fitline.wording import count, quote, quoted


def compare(models: Sequence[Model]) -> Comparison:
    models = list({model.model_id: model for model in models}.values())
    if any(model.groups for model in models):
        refuse_pairings({"`by`", "/compare"})
    if len(models) < 2:
        raise InvalidError("too_few_models", "`model_ids` needs at least two different models.")
    for other in models[1:]:
        _require_same_rows(models[0], other)
    models.sort(key=_aic)
    deltas = [finite(_aic(model) - _aic(models[0])) for model in models]
    total = sum(math.exp(-delta / 2) for delta in deltas if delta is not None)
    tests = (_nested_test(*pair) for pair in itertools.permutations(models, 2))
    return Comparison(
        models=[_ranked(model, delta, total) for model, delta in zip(models, deltas, strict=True)],
        f_tests=[test for test in tests if test],
        warnings=_warnings(models),
    )


def _aic(model: Model) -> float:
    """A model without one ranks last."""
    aic = model.summary.metrics.aic
    return math.inf if aic is None else aic


def _ranked(model: Model, delta: float | None, total: float) -> RankedModel:
    summary = model.summary
    return RankedModel(
        **model.identity,
        formula=summary.formula,
        solver=summary.solver,
        aic=summary.metrics.aic,
        delta_aic=delta,
        akaike_weight=None if delta is None else math.exp(-delta / 2) / total,
        bic=summary.metrics.bic,
        adj_r2=summary.metrics.adj_r2,
        cv_rmse=summary.cv_metrics.rmse if summary.cv_metrics else None,
        seconds=model.seconds,
        excess_loss=_excess_loss(model),
    )


def _excess_loss(model: Model) -> float | None:
    if model.descent:
        return model.descent.excess_loss
    if "least_squares" in model.statistics.theories:
        return 0.0
    if model.design.penalties:
        return None
    factor = factorise(model.state.summary, model.design.intercept)
    least = max(factor.least_rss, EPSILON * factor.tss)
    return finite(max(0.0, model.equation.influence.rss / least - 1)) if least else 0.0


def _require_same_rows(first: Model, other: Model) -> None:
    mine, theirs = first.state.fingerprint, other.state.fingerprint
    same_count = first.state.n == other.state.n
    if same_count and mine.in_place == theirs.in_place:
        return
    if same_count and mine.any_order == theirs.any_order and _columns_agree(first, other):
        return  # the same rows in another order
    if not same_count:
        reason = (
            f"they were fitted to different rows, {count(first.state.n, 'row')} and "
            f"{other.state.n:,}. If missing values did that, use `missing: fill` or remove "
            "those rows from both"
        )
    elif first.design.target != other.design.target:
        targets = quoted([first.summary.target, other.summary.target])
        reason = f"their targets or scales differ ({targets}). Score both with POST /metrics "
        reason += "and `scale: original` instead"
    elif set(first.design.offsets) != set(other.design.offsets):
        reason = "their offsets differ. Score both with POST /metrics instead"
    elif not math.isclose(first.state.log_weight_sum, other.state.log_weight_sum, abs_tol=1e-9):
        reason = "their weights differ. Fit both with the same `weights`"
    else:
        reason = "they were fitted to different rows or weights. Fit both to the same table, with "
        reason += "the same `test_size` and `seed`"
    raise InvalidError(
        "not_comparable",
        f"The AICs of {quote(first.model_id)} and {quote(other.model_id)} mean nothing side by "
        f"side: {reason}.",
    )


def _columns_agree(first: Model, other: Model) -> bool:
    """Whether the columns that they name alike have the same means and cross products."""
    mine, theirs = (
        {name: column for column, name in enumerate(model.design.column_names)}
        for model in (first, other)
    )
    shared = sorted(mine.keys() & theirs.keys())
    summary = first.state.summary.subset([mine[name] for name in shared])
    return summary.matches(other.state.summary.subset([theirs[name] for name in shared]))


def _nested_test(smaller: Model, larger: Model) -> NestedTest | None:
    """Terms are matched by name, and then checked to hold the same numbers."""
    small, large = smaller.summary.metrics, larger.summary.metrics
    covariance = larger.covariance()
    if covariance is None or smaller.equation.inference is None:
        return None
    if smaller.design.penalties or larger.design.penalties:
        return None  # Each fit chose its own smoothing, so neither is nested in the other.
    df = int((small.df_resid or 0) - (large.df_resid or 0))
    own = {c.term for c in smaller.summary.coefficients if c.estimate is not None}
    if df <= 0 or not own <= {c.term for c in larger.summary.coefficients}:
        return None
    if not _columns_agree(smaller, larger):
        return None
    test = None
    if larger.equation.inference and larger.equation.inference.robust:
        skip = int(not larger.design.intercept)
        estimated = enumerate(larger.summary.coefficients, start=skip)
        extra = [p for p, c in estimated if c.estimate is not None and c.term not in own]
        if len(extra) == df and 0 not in extra:
            test = covariance.wald(larger.equation.theta, extra)
    elif large.rss and small.rss is not None and large.df_resid:
        gain = max(0.0, small.rss - large.rss)
        test = FTest(gain / df / (large.rss / large.df_resid), df, int(large.df_resid))
    return NestedTest(
        smaller=smaller.model_id,
        larger=larger.model_id,
        df=df,
        f_statistic=finite(test.statistic) if test else None,
        p_value=finite(test.p_value) if test else None,
    )


def _warnings(models: Sequence[Model]) -> list[Notice]:
    notices = []
    if unranked := [model.model_id for model in models if model.summary.metrics.aic is None]:
        message = (
            f"No AIC, and so no rank or F test, for {quoted(unranked)}: it holds only for a least "
            "squares fit that converged and is not exact. Fit with `cv` and compare `cv_rmse`."
        )
        notices.append(Notice(code="no_aic", message=message))
    if len({model.design.intercept for model in models}) > 1:
        message = "`adj_r2` is uncentred for a model without an intercept, so go by AIC."
        notices.append(Notice(code="uncentred_r2", message=message))
    if len({held.scale for model in models if (held := model.summary.cv_metrics)}) > 1:
        message = "These values of `cv_rmse` are on different scales. Fit all with one `scale`."
        notices.append(Notice(code="mixed_scales", message=message))
    selected = [n for model in models for n in model.warnings_with("post_selection_inference")]
    return notices + selected[:1]

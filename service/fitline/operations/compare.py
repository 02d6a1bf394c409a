"""Ranks models that were fitted to the same rows."""

import itertools
import math
from collections.abc import Sequence

from fitline.contract.base import Notice
from fitline.contract.compare import Comparison, NestedTest, RankedModel
from fitline.design.spec import INTERCEPT
from fitline.engine.factor import factorise
from fitline.engine.inference.covariance import FTest
from fitline.engine.linalg import EPSILON, finite
from fitline.errors import InvalidError
from fitline.fitting.pairings import refuse_pairings
from fitline.model import Model
from fitline.wording import count, quote, quoted

_SEND_ROWS = "Send labelled rows that neither has seen with this request, to score both on them."


def compare(models: Sequence[Model]) -> Comparison:
    refuse_groups(models)
    models = different(models)
    require_comparable(models)
    models.sort(key=_aic)
    deltas = [finite(_aic(model) - _aic(models[0])) for model in models]
    total = sum(math.exp(-delta / 2) for delta in deltas if delta is not None)
    tests = [test for pair in itertools.permutations(models, 2) if (test := _nested_test(*pair))]
    return Comparison(
        models=[_ranked(model, delta, total) for model, delta in zip(models, deltas, strict=True)],
        f_tests=tests,
        warnings=_warnings(models) + _rejected_errors(models, tests),
    )


def different(models: Sequence[Model]) -> list[Model]:
    each_once = list({model.model_id: model for model in models}.values())
    if len(each_once) < 2:
        raise InvalidError("too_few_models", "`model_ids` needs at least two different models.")
    return each_once


def refuse_groups(models: Sequence[Model]) -> None:
    if any(model.groups for model in models):
        refuse_pairings({"`by`", "/compare without rows"})


def require_comparable(models: Sequence[Model]) -> None:
    for other in models[1:]:
        _require_same_kind(models[0], other)
        _require_same_rows(models[0], other)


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
        deviance=summary.metrics.deviance,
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
    if {"least_squares", "likelihood"}.intersection(model.statistics.theories):
        return 0.0
    if model.design.penalties or model.family or _is_robust(model):
        return None
    factor = factorise(model.state.summary, model.design.intercept)
    least = max(factor.least_rss, EPSILON * factor.tss)
    return finite(max(0.0, model.equation.influence.rss / least - 1)) if least else 0.0


def _is_robust(model: Model) -> bool:
    return model.statistics.solver == "robust"


def _require_same_kind(first: Model, other: Model) -> None:
    if first.design.family != other.design.family:
        reason = f"their families differ ({first.design.family} and {other.design.family})"
    elif _is_robust(first) != _is_robust(other):
        reason = "one is robust, and so is not judged by the rows that it set aside"
    else:
        return
    raise InvalidError(
        "not_comparable",
        f"{quote(first.model_id)} and {quote(other.model_id)} cannot be ranked: {reason}. "
        f"{_SEND_ROWS} `format` gives their coefficients.",
    )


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
        reason = f"their targets or scales differ ({targets})"
    elif set(first.design.offsets) != set(other.design.offsets) and not first.family:
        reason = "their offsets differ"
    elif not math.isclose(first.state.log_weight_sum, other.state.log_weight_sum, abs_tol=1e-9):
        reason = "their weights differ. Fit both with the same `weights`"
    else:
        reason = "they were fitted to different rows or weights. Fit both to the same table, with "
        reason += "the same `test_size` and `seed`"
    raise InvalidError(
        "not_comparable",
        f"The AICs of {quote(first.model_id)} and {quote(other.model_id)} mean nothing side by "
        f"side: {reason}. {_SEND_ROWS}",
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
    if larger.family and set(smaller.design.offsets) != set(larger.design.offsets):
        return None
    if not _absorbed(smaller) <= _absorbed(larger):
        return None
    df = int((small.df_resid or 0) - (large.df_resid or 0))
    own = {c.term for c in smaller.summary.coefficients if c.estimate is not None}
    if larger.design.absorbed:  # They hold the intercept.
        own.discard(INTERCEPT)
    if df <= 0 or not own <= {c.term for c in larger.summary.coefficients}:
        return None
    if not _columns_agree(smaller, larger):
        return None
    test = gained = None
    if small.deviance is not None and large.deviance is not None:
        gained = max(0.0, small.deviance - large.deviance)
    if larger.equation.inference and larger.equation.inference.robust:
        skip = int(not larger.design.shows_intercept)
        estimated = enumerate(larger.summary.coefficients, start=skip)
        extra = [p for p, c in estimated if c.estimate is not None and c.term not in own]
        if len(extra) == df and 0 not in extra:
            test = covariance.wald(larger.equation.theta, extra)
    elif gained is not None:
        test = (
            FTest(gained / df / large.dispersion, df, covariance.df) if large.dispersion else None
        )
    elif (
        "least_squares" in larger.statistics.theories
        and large.rss
        and small.rss is not None
        and large.df_resid
    ):
        gain = max(0.0, small.rss - large.rss)
        test = FTest(gain / df / (large.rss / large.df_resid), df, int(large.df_resid))
    return NestedTest(
        smaller=smaller.model_id,
        larger=larger.model_id,
        df=df,
        deviance=gained,
        f_statistic=finite(test.statistic) if test else None,
        p_value=finite(test.p_value) if test else None,
    )


def _absorbed(model: Model) -> set[frozenset[str]]:
    return {frozenset(factor.columns) for factor in model.design.absorbed}


def _warnings(models: Sequence[Model]) -> list[Notice]:
    notices = []
    if unranked := [model.model_id for model in models if model.summary.metrics.aic is None]:
        message = (
            f"No AIC, and so no rank or F test, for {quoted(unranked)}: it holds only for a least "
            "squares or likelihood fit that converged and is not exact. Fit with `cv` and compare "
            "`cv_rmse`."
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


def _rejected_errors(models: Sequence[Model], tests: Sequence[NestedTest]) -> list[Notice]:
    """A nested test takes its errors from the larger model."""
    larger = {test.larger for test in tests}
    doubted = [
        model.model_id
        for model in models
        if model.model_id in larger
        if any("errors" in fault.facts and not fault.treated for fault in model.faults)
    ]
    message = (
        f"A finding rejects the errors of {quoted(doubted)}, and `f_tests` rest on them. Fit again "
        "with the finding's remedy for tests that hold."
    )
    return [Notice(code="errors_rejected", message=message)] if doubted else []

"""Scores models of one target on the same new rows, and says which really is better."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.compare import (
    CompareOptions,
    Comparison,
    Difference,
    Loss,
    RankedModel,
    Scoring,
)
from fitline.engine.inference.means import Mean
from fitline.engine.linalg import Mask, Vector, finite
from fitline.errors import InvalidError
from fitline.fitting.units import Units
from fitline.formatting.numbers import number, percent
from fitline.model import Model
from fitline.operations.compare import different
from fitline.operations.related_rows import relations
from fitline.operations.rows import Rows
from fitline.operations.scored_rows import Scored, scored_rows
from fitline.operations.typed_rows import whole_table
from fitline.parallel import one_blas_thread
from fitline.tables.names import normalise
from fitline.tables.table import Arrays, Table
from fitline.wording import count, listing, quote

# With fewer, one row's loss decides, and Student's interval cannot be trusted.
_FEWEST_ROWS = 10
# Predictions that differ by less than this share of the errors are the same.
_ROUNDING = 1e-9

Outcome = Literal["better", "worse", "same", "undecided"]


@dataclass(frozen=True)
class _Entry:
    model: Model
    scored: Scored
    losses: Vector
    rmse: float
    mae: float

    @property
    def loss(self) -> float:
        return float(self.losses.mean())


@one_blas_thread()
@np.errstate(all="ignore")
def challenge(models: Sequence[Model], rows: Rows, options: CompareOptions) -> Comparison:
    """The first model is the champion."""
    models = different(models)
    units, loss = _shared_units(models, options), _shared_loss(models, options.loss)
    table = _table(models, rows)
    each = [
        scored_rows(model, table, own, options.unseen)
        for model, own in zip(models, units, strict=True)
    ]
    shared = np.bincount(np.concatenate([one.rows for one in each]), minlength=table.n_rows)
    kept = np.flatnonzero(shared == len(models))
    notices = _notices(models, each)
    if len(kept) == 0:
        why = " ".join(notice.message for notice in notices[:3])
        raise InvalidError("no_rows", f"No row has a target and every model's prediction. {why}")
    each = [one.take(np.searchsorted(one.rows, kept)) for one in each]
    _require_same_values(models, each)
    weights = _shared_weights(each)
    if weights is None and any(one.weights is not None for one in each):
        message = "The models weight the rows differently, so every row counts once here."
        notices.append(Notice(code="weights_ignored", message=message))
    entries = [_entry(model, one, loss, weights) for model, one in zip(models, each, strict=True)]

    related, unknown = relations(models, table, options.cluster, options.order_by)
    related, level = related.take(kept), options.level or 0.95
    pairs = list(itertools.combinations(entries, 2))
    means = [related.mean(_loss_differences(*pair)) for pair in pairs]
    decided = _holm([mean.p_value for mean in means], 1 - level) & (len(kept) >= _FEWEST_ROWS)
    differences = [
        _difference(*pair, mean, level, bool(is_sure))
        for pair, mean, is_sure in zip(pairs, means, decided, strict=True)
    ]
    notices += unknown + _doubts(len(kept), means)
    scoring = Scoring(
        n_obs=len(kept),
        rows_dropped=table.n_rows - len(table.empty_rows) - len(kept),
        target=each[0].target,
        loss=loss,
        level=level,
        covariance="cluster" if related.clusters else "serial" if related else "classical",
    )
    return Comparison(
        models=[_ranked(one) for one in sorted(entries, key=lambda one: one.loss)],
        f_tests=[],
        scoring=scoring,
        differences=differences,
        conclusion=_conclusion(entries, differences, scoring),
        warnings=notices,
    )


def _table(models: Sequence[Model], rows: Rows) -> Table:
    """Unnamed columns of `X` are named once, so that no model takes them for others."""
    width = rows.x.shape[1] if isinstance(rows, Arrays) else None
    fitting = (m for m in models if width in (len(m.features), len(m.design.positions)))
    if isinstance(rows, Arrays) and rows.y is None:
        raise InvalidError("missing_field", "`X` came without `y`. Send one value for each row.")
    return whole_table(next(fitting, models[0]).design, rows)


def _shared_units(models: Sequence[Model], options: CompareOptions) -> list[Units]:
    first, scale = models[0], options.scale
    for other in models[1:]:
        if len({frozenset(map(normalise, m.design.target.columns())) for m in (first, other)}) > 1:
            raise _other_targets(first, other)
    return [Units.of(model, scale) for model in models]


def _require_same_values(models: Sequence[Model], each: Sequence[Scored]) -> None:
    for model, one in zip(models[1:], each[1:], strict=True):
        if not np.allclose(one.actual, each[0].actual, rtol=1e-9, atol=0):
            raise _other_targets(models[0], model)


def _other_targets(first: Model, other: Model) -> InvalidError:
    return InvalidError(
        "not_comparable",
        f"{_name(first)} predicts {quote(first.summary.target)} and {_name(other)} predicts "
        f"{quote(other.summary.target)}, and these are not one quantity in these rows and on this "
        "`scale`. Compare models of one target.",
    )


def _shared_loss(models: Sequence[Model], asked: Loss | None) -> Loss:
    families = dict.fromkeys(model.design.family for model in models)
    share_deviance = len(families) == 1 and "gaussian" not in families
    if asked == "deviance" and not share_deviance:
        raise InvalidError(
            "invalid_field",
            f"`loss: deviance` needs one `family` other than `gaussian`, but the models have "
            f"{listing(families)}. Use `squared_error` or `absolute_error`.",
        )
    return asked or ("deviance" if share_deviance else "squared_error")


def _shared_weights(each: Sequence[Scored]) -> Vector | None:
    first = each[0].weights
    alike = (
        one.weights is not None and np.allclose(one.weights, first, atol=0)
        for one in each
        if first is not None
    )
    return first if all(alike) else None


def _entry(model: Model, scored: Scored, loss: Loss, weights: Vector | None) -> _Entry:
    """Weighted as in POST /metrics."""
    errors = np.abs(scored.actual - scored.predicted) * (
        1.0 if weights is None else np.sqrt(weights)
    )
    losses = errors if loss == "absolute_error" else np.square(errors)
    if loss == "deviance" and (family := model.family):
        losses = family.deviance(scored.actual, scored.eta)
        losses = losses if weights is None else losses * weights / weights.mean()
    return _Entry(model, scored, losses, math.sqrt(np.square(errors).mean()), float(errors.mean()))


def _loss_differences(champion: _Entry, challenger: _Entry) -> Vector:
    mine, theirs = champion.scored, challenger.scored
    rounding = _ROUNDING * np.abs(mine.actual - mine.predicted).mean()
    if (np.abs(mine.predicted - theirs.predicted) <= rounding + 1e-13 * np.abs(mine.actual)).all():
        return np.zeros(len(mine.rows))
    return challenger.losses - champion.losses


def _holm(p_values: Sequence[float], alpha: float) -> Mask:
    order = np.argsort(p_values)
    passes = np.array(p_values)[order] * np.arange(len(order), 0, -1) < alpha
    return np.logical_and.accumulate(passes)[np.argsort(order)]


def _difference(
    champion: _Entry, challenger: _Entry, mean: Mean, level: float, is_sure: bool
) -> Difference:
    outcome: Outcome = "undecided"
    if mean.estimate == 0 == mean.variance:
        outcome = "same"
    elif is_sure and not (challenger if mean.estimate < 0 else champion).scored.were_fitted:
        outcome = "better" if mean.estimate < 0 else "worse"
    return Difference(
        champion=champion.model.model_id,
        challenger=challenger.model.model_id,
        estimate=finite(mean.estimate),
        std_error=finite(mean.std_error),
        ci_low=finite(mean.estimate - mean.margin(level)),
        ci_high=finite(mean.estimate + mean.margin(level)),
        p_value=finite(mean.p_value),
        outcome=outcome,
    )


def _ranked(entry: _Entry) -> RankedModel:
    model = entry.model
    of_training = ("aic", "delta_aic", "akaike_weight", "bic", "adj_r2", "cv_rmse", "excess_loss")
    return RankedModel(
        **model.identity | dict.fromkeys(of_training),
        formula=model.summary.formula,
        solver=model.summary.solver,
        seconds=model.seconds,
        loss=finite(entry.loss),
        rmse=finite(entry.rmse),
        mae=finite(entry.mae),
    )


def _name(model: Model) -> str:
    return quote(f"{model.name}@{model.version}" if model.version else model.name or model.model_id)


def _notices(models: Sequence[Model], each: Sequence[Scored]) -> list[Notice]:
    """What several models say alike is said once."""
    speakers: dict[Notice, list[str]] = {}
    for model, one in zip(models, each, strict=True):
        for notice in one.notices:
            speakers.setdefault(notice, []).append(_name(model))
    return [
        notice
        if len(names) == len(models)
        else Notice(code=notice.code, message=f"For {listing(names)}: {notice.message}")
        for notice, names in speakers.items()
    ]


def _doubts(n: int, means: Sequence[Mean]) -> list[Notice]:
    if n < _FEWEST_ROWS:
        message = f"It takes at least {_FEWEST_ROWS} rows to tell models apart, and there are {n}."
        return [Notice(code="too_few_rows", message=message)]
    if all(math.isfinite(mean.variance) for mean in means):
        return []
    message = "An interval is null: the rows are of one cluster or one time, or a loss overflows."
    return [Notice(code="no_intervals", message=message)]


def _conclusion(entries: Sequence[_Entry], differences: Sequence[Difference], how: Scoring) -> str:
    (champion, *others), rows = entries, count(how.n_obs, "row")
    ranked = sorted(zip(others, differences, strict=False), key=lambda pair: pair[0].loss)
    wins = [pair for pair in ranked if pair[1].outcome == "better"]
    challenger, found = (wins or ranked)[0]
    old, new = _name(champion.model), _name(challenger.model)
    flattered = min(champion, challenger, key=lambda one: one.loss)
    if found.outcome == "same":
        text = f"{new} and {old} give the same predictions on these {rows}."
    elif found.outcome == "undecided" and flattered.scored.were_fitted:
        text = (
            f"These rows cannot show whether {new} beats {old}: {_name(flattered.model)} does "
            "better, but was fitted on them. Send rows that neither has seen."
        )
    else:
        text = {
            "better": f"{new} beats {old} on these {rows}",
            "worse": f"{new} is worse than {old} on these {rows}",
            "undecided": f"These {rows} do not show that {new} beats {old}, or the reverse",
        }[found.outcome]
        text += f": {_figures(champion, challenger, found, how)}."
    if len(others) > 1:
        text += f" Of the {len(others)} challengers, {len(wins) or 'none'} "
        text += f"{'beat' if len(wins) > 1 else 'beats'} {old}, allowing for their number."
    return text


def _figures(champion: _Entry, challenger: _Entry, found: Difference, how: Scoring) -> str:
    loss = f"mean {how.loss.replace('_', ' ')}"
    metric, new, old = (
        ("RMSE", challenger.rmse, champion.rmse)
        if how.loss == "squared_error"
        else (loss, challenger.loss, champion.loss)
    )
    text = f"its {metric} is {number(finite(new))} against {number(finite(old))}"
    if found.ci_low is None or found.ci_high is None:
        return text
    return (
        f"{text}. The difference in {loss} is {number(found.estimate)}, with a "
        f"{percent(how.level)} interval of {number(found.ci_low)} to {number(found.ci_high)}"
    )

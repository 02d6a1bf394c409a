"""One model's predictions beside the targets, on the rows that it can predict."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.options import ScoreOptions, Unseen
from fitline.design.domain import undefined_features
from fitline.design.encoding import Encoded
from fitline.design.replay import Replayed
from fitline.engine.hashing import Fingerprinter
from fitline.engine.linalg import Indices, Mask, Vector
from fitline.engine.summary import summarise
from fitline.errors import InvalidError
from fitline.fitting.units import Units
from fitline.model import Model
from fitline.operations.absorbed_rows import were_absorbed
from fitline.operations.groups import predict as grouped
from fitline.operations.rows import by_block, encode_rows, read_rows
from fitline.operations.typed_rows import TypedTable
from fitline.tables.table import Table
from fitline.wording import quote, some_rows

# So many targets of the stored sample, each at its own row number, are no coincidence.
_TELLING_ROWS = 30


@dataclass(frozen=True)
class Scored:
    rows: Indices
    actual: Vector
    predicted: Vector
    eta: Vector
    weights: Vector | None
    target: str
    were_fitted: bool  # whether the model's training rows are among them
    notices: list[Notice]

    def take(self, chosen: Indices | Mask) -> Self:
        parts: dict[str, Any] = {
            n: v[chosen] for n, v in vars(self).items() if isinstance(v, np.ndarray)
        }
        return replace(self, **parts)


def linear_predictor(model: Model, replayed: Replayed) -> Vector:
    encoded = replayed.encoded
    if model.groups:
        return encoded.with_offset(grouped.fitted_values(model, replayed))
    return encoded.with_offset(by_block(encoded, model.predictor.predict))


def scored_rows(model: Model, table: Table, units: Units, unseen: Unseen | None) -> Scored:
    spec, notices = model.design, []
    frame = read_rows(spec, table, labelled=True, weighted=True)
    usable = np.ones(len(frame), dtype=bool)
    for one in undefined_features(spec, frame):
        usable &= ~one.rows
        message = (
            f"No result for {some_rows(frame.rows[one.rows])}: {quote(one.label)} has no value."
        )
        notices.append(Notice(code="outside_domain", message=message))
    if not usable.any():
        raise InvalidError("no_rows", f"The model can predict none of the rows. {message}")
    table = TypedTable(frame, ~usable)
    unseen = unseen or ("skip" if model.default_unseen == "error" else model.default_unseen)
    options = ScoreOptions(unseen=unseen, scale=units.scale)
    replayed = encode_rows(model, table, options, labelled=True)
    encoded, eta = replayed.encoded, linear_predictor(model, replayed)
    were_fitted = _were_fitted(model, table, encoded, options)
    if were_fitted:
        message = "These are, or include, the training rows, so the score flatters the model."
        notices.append(Notice(code="training_rows", message=message))
    actual = encoded.y if model.family else encoded.with_offset(encoded.y)
    is_raw = units.back is not None or spec.target.operation == "column"
    scored = Scored(
        rows=encoded.rows,
        actual=encoded.raw_target if is_raw else actual,
        predicted=units(eta, replayed.groups),
        eta=eta,
        weights=encoded.weights,
        target=next(spec.target.columns()) if is_raw else model.summary.target,
        were_fitted=were_fitted,
        notices=[*replayed.notices, *notices],
    )
    if (defined := np.isfinite(scored.predicted)).all():
        return scored
    message = f"No result for {some_rows(scored.rows[~defined])}: the prediction has no value."
    scored.notices.append(Notice(code="undefined_prediction", message=message))
    return scored.take(defined)


def _were_fitted(model: Model, table: Table, rows: Encoded, options: ScoreOptions) -> bool:
    if rows.spec.target != model.design.target:
        # Training had no target outside its log's domain, so such rows are not its own.
        with suppress(InvalidError):
            as_fitted = options.model_copy(update={"scale": "model"})
            return are_training_rows(
                model, encode_rows(model, table, as_fitted, labelled=True).encoded
            )
        return False
    return are_training_rows(model, rows)


def are_training_rows(model: Model, rows: Encoded) -> bool:
    """All of them in any order, or in their own places among others."""
    state = model.state
    if len(rows) == 0 or state.left_out:
        return False
    if _hold_sample(model, rows):
        return True
    if model.equation.absorbed:
        return were_absorbed(model, rows)
    if len(rows) != state.n:
        return False
    # A fit under `by` takes no fingerprint.
    if not model.groups and rows.run(Fingerprinter).total.any_order != state.fingerprint.any_order:
        return False
    mine, theirs = state.summary, summarise(rows)
    rounding = 1e-9 * mine.sizes / np.sqrt(mine.weight_sum)
    return bool((np.abs(mine.means - theirs.means) <= rounding).all())


def _hold_sample(model: Model, rows: Encoded) -> bool:
    if (sample := model.sample) is None:
        return False
    places = np.minimum(np.searchsorted(rows.rows, sample.rows), len(rows) - 1)
    present = rows.rows[places] == sample.rows
    known = sample.actual[present]
    # A target that is mostly one value would match by chance.
    telling = np.count_nonzero(known != np.median(known)) if len(known) else 0
    matches = np.allclose(rows.y[places[present]], known, rtol=1e-12, atol=0)
    return bool(matches and telling >= min(_TELLING_ROWS, len(sample.rows) // 2 + 1))

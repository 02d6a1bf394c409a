"""What predicting, scoring and row diagnostics share: new rows, read as the model read its own."""

from collections.abc import Callable

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.options import Scale, ScoreOptions
from fitline.design.encoding import Encoded
from fitline.design.replay import Replayed, extrapolation_notices, read_for, replay
from fitline.design.target_scale import TargetScale
from fitline.engine.blocks import Block
from fitline.engine.linalg import Indices, Vector, finite_list
from fitline.model import Model
from fitline.operations.rows import Rows, table_for
from fitline.wording import quote, quoted, some_rows


def encode_rows(
    model: Model, rows: Rows, options: ScoreOptions, *, labelled: bool, weighted: bool = True
) -> Replayed:
    spec = model.design
    table = table_for(spec, rows, labelled=labelled)
    frame = read_for(spec, table, labelled=labelled, weighted=weighted)
    replayed = replay(spec, frame, labelled=labelled, skip_unseen=options.unseen == "skip")
    encoded, notices = replayed.encoded, replayed.notices
    notices += extrapolation_notices(encoded) + _dependency_notices(model, encoded)
    notices += model.warnings_with("not_converged")
    if labelled and spec.weights is not None and encoded.weights is None:
        message = f"The rows have no {quote(spec.weights)} column, so each has a weight of 1."
        notices.append(Notice(code="weights_assumed", message=message))
    return replayed


def by_block(encoded: Encoded, compute: Callable[[Block], Vector]) -> Vector:
    return np.concatenate([np.zeros(0), *map(compute, encoded.blocks())])


def for_each_row(values: Vector, rows: Indices, n_sent: int) -> list[float | None]:
    """One entry for each row sent; null for those not among `rows`."""
    if len(rows) < n_sent:
        values, answered = np.full(n_sent, np.nan), values
        values[rows] = answered
    return finite_list(values)


def rescale(model: Model, values: Vector, scale: Scale) -> Vector:
    if scale == "model":
        return values
    back = TargetScale.of(model.design.target)
    return (
        back.median(values) if scale == "original" else back.mean(values, model.equation.smearing)
    )


def _dependency_notices(model: Model, encoded: Encoded) -> list[Notice]:
    if model.equation.dependencies.size == 0 or len(encoded) == 0:
        return []
    broken = np.concatenate([*map(model.predictor.breaks_dependency, encoded.blocks())])
    if not broken.any():
        return []
    message = (
        f"The model is extrapolating at {some_rows(encoded.rows[broken])}: in training, "
        f"{quoted(model.checks.aliased)} always followed from other terms, and here that no "
        "longer holds. The model cannot see the difference, so it ignores it."
    )
    return [Notice(code="extrapolation", message=message)]

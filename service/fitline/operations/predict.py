"""Predictions, their intervals, and each term's part in them."""

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.options import PredictOptions, Scale
from fitline.contract.predict import Predictions
from fitline.design.encoding import Encoded
from fitline.engine.linalg import Matrix, Vector
from fitline.errors import InvalidError
from fitline.model import Model
from fitline.operations.contributions import Contributions, explain, scale_notices
from fitline.operations.groups import predict as grouped
from fitline.operations.intervals import Intervals
from fitline.operations.keep import as_lists, kept_columns
from fitline.operations.new_levels import widened
from fitline.operations.rows import (
    Rows,
    encode_rows,
    for_each_row,
    for_groups,
    rescale,
    table_to_predict,
)
from fitline.operations.solve import solve
from fitline.wording import some_rows


def predict(model: Model, rows: Rows, options: PredictOptions) -> Predictions:
    answer, parts = predict_apart(model, rows, options)
    return answer.model_copy(update={"contributions": parts.by_row()}) if parts else answer


def predict_apart(
    model: Model, rows: Rows, options: PredictOptions
) -> tuple[Predictions, Contributions | None]:
    """With the contributions beside the answer, as a matrix in place of a dict a row."""
    if options.spreadsheet:
        detail = (
            "`spreadsheet` is for an answer in CSV, but JSON was asked for. Remove one of them."
        )
        raise InvalidError("invalid_field", detail)
    if not options.keep:
        return _predict(model, rows, options)
    table = table_to_predict(model.design, rows, options.solve_for)
    kept = kept_columns(table, options.keep)
    answer, parts = _predict(model, table, options)
    return answer.model_copy(update={"kept": as_lists(kept)}), parts


# A row far outside the training range may overflow. That gives null and a warning.
@np.errstate(all="ignore")
def _predict(
    model: Model, rows: Rows, options: PredictOptions
) -> tuple[Predictions, Contributions | None]:
    if options.solve_for is not None:
        return solve(model, rows, options, _answers), None
    scale = options.scale or model.equation.scale
    intervals = Intervals.of(model, options) if options.interval else None
    notices = scale_notices(model, options) if options.explain else []
    replayed = encode_rows(
        model, rows, options, labelled=False, weighted=options.interval == "prediction"
    )
    encoded, notices = replayed.encoded, replayed.notices + notices
    if replayed.groups is None:
        fitted, *ends = encoded.with_offset(_fitted_and_ends(model, encoded, intervals))
    else:
        model = for_groups(model, replayed.groups, scale)
        (fitted, *ends), intervals = grouped.fitted_and_ends(model, replayed, options)
    answers = {"predictions": rescale(model, fitted, scale)}
    if intervals:
        answers["lower"], answers["upper"] = intervals.on_scale(ends[0], ends[1], scale)
        notices += intervals.warnings(encoded.weights is not None)
    if (negative := answers["predictions"] < model.floor).any():
        message = (
            f"The prediction is negative at {some_rows(encoded.rows[negative])}, though the target "
            "never was in training. A log target, or `family: gamma` or `poisson`, keeps "
            "predictions positive."
        )
        notices.append(Notice(code="negative_prediction", message=message))
    promised = answers.values() if intervals and intervals.method else [answers["predictions"]]
    undefined = ~np.logical_and.reduce([np.isfinite(values) for values in promised])
    if undefined.any():
        message = (
            f"A value is null for {some_rows(encoded.rows[undefined])}: it overflows, has no "
            "counterpart on the original scale, or is an interval that needs a positive weight or "
            "rests on a training row of leverage 1, which robust errors cannot judge."
        )
        notices.append(Notice(code="undefined_prediction", message=message))
    lists = {
        name: for_each_row(values, encoded.rows, replayed.n_sent)
        for name, values in answers.items()
    }
    answer = Predictions.model_construct(
        **model.identity,
        warnings=notices,
        predictions=lists["predictions"],
        lower=lists.get("lower"),
        upper=lists.get("upper"),
        interval_method=intervals.method if intervals else None,
        scale=scale,
    )
    return answer, explain(model, replayed) if options.explain else None


def _answers(
    model: Model, encoded: Encoded, intervals: Intervals | None, scale: Scale
) -> list[Vector]:
    fitted, *ends = encoded.with_offset(_fitted_and_ends(model, encoded, intervals))
    bounds = intervals.on_scale(ends[0], ends[1], scale) if intervals else ()
    return [rescale(model, fitted, scale), *bounds]


def _fitted_and_ends(model: Model, encoded: Encoded, intervals: Intervals | None) -> Matrix:
    parts = [np.zeros((3 if intervals else 1, 0))]
    for block in encoded.blocks():
        fitted = model.predictor.predict(block)
        margins = intervals.margins(block, fitted) if intervals else ()
        parts.append(np.array([fitted, *(fitted + margin for margin in margins)]))
    ends = np.hstack(parts)
    return widened(model, encoded, ends, intervals.level) if intervals else ends

"""The commonest request of all: one ordinary row, answered without tables."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fitline.contract.options import PredictOptions, Scale
from fitline.contract.predict import Predictions
from fitline.design.one_row import Row
from fitline.model import Model
from fitline.operations.groups import predict as grouped
from fitline.operations.intervals import Intervals
from fitline.operations.keep import kept_of_one
from fitline.operations.rows import rescale


def predict_one(
    model: Model, cells: Mapping[str, object], options: PredictOptions
) -> Predictions | None:
    """Exactly what `predict` gives for this row, or None if the row needs `predict` itself."""
    if options.explain or options.solve_for is not None or options.spreadsheet:
        return None
    if not options.keep:
        return _predict_one(model, cells, options)
    kept = kept_of_one(cells, options.keep)
    answer = _predict_one(model, cells, options) if kept else None
    return answer and answer.model_copy(update={"kept": kept})


def _predict_one(
    model: Model, cells: Mapping[str, object], options: PredictOptions
) -> Predictions | None:
    if model.equation.dependencies.size:
        return None
    if model.groups is not None:
        return grouped.predict_one(model, model.groups, cells, options)
    if (encoded := model.row_encoder.encode(cells)) is None:
        return None
    fitted = model.predictor.predict_one(*encoded)
    levels: Sequence[int] = ()
    if absorbed := model.equation.absorbed:
        known = model.row_encoder.absorbed(cells)
        if known is None or not absorbed.effects.identifies(levels := known):
            return None
        fitted = absorbed.effects.added_to(fitted, levels)
    offset = model.row_encoder.offset(cells) if model.design.offsets else 0.0
    values, notices = [fitted + offset], model.warnings_with("not_converged")
    scale = options.scale or model.equation.scale
    intervals = Intervals.of(model, options) if options.interval else None
    if intervals:
        if intervals.predicting and (model.design.weights is not None or (offset and model.family)):
            return None
        notices += intervals.warnings(False)
    if intervals or scale != "model" or model.family:
        values = _with_interval_and_scale(
            model, fitted, offset, (encoded, levels), intervals, scale
        )
    if values[0] < model.floor or not all(map(math.isfinite, values)):
        return None
    return Predictions(
        **model.identity,
        warnings=notices,
        predictions=values[:1],
        lower=values[1:2] or None,
        upper=values[2:] or None,
        interval_method=intervals.method if intervals else None,
        scale=scale,
    )


@np.errstate(all="ignore")
def _with_interval_and_scale(
    model: Model,
    fitted: float,
    offset: float,
    encoded: tuple[Row, Sequence[int]],
    intervals: Intervals | None,
    scale: Scale,
) -> list[float]:
    mean = np.array([fitted])
    arrays = [rescale(model, mean + offset, scale)]
    if intervals:
        below, above = intervals.margins(model.row_encoder.block(*encoded), mean)
        arrays += intervals.on_scale(mean + below + offset, mean + above + offset, scale)
    return [float(array[0]) for array in arrays]

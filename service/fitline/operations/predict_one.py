"""The commonest request of all: one ordinary row, answered without tables."""

import math
from collections.abc import Mapping

import numpy as np

from fitline.contract.options import PredictOptions
from fitline.contract.predict import Predictions
from fitline.model import Model
from fitline.operations.predict import interval_ends, interval_warnings
from fitline.operations.rows import rescale


def predict_one(
    model: Model, cells: Mapping[str, object], options: PredictOptions
) -> Predictions | None:
    """Exactly what `predict` gives for this row, or None if the row needs `predict` itself."""
    if options.explain or model.equation.dependencies.size:
        return None
    if (encoded := model.row_encoder.encode(cells)) is None:
        return None
    fitted = model.predictor.predict_one(*encoded)
    values, notices = [fitted], model.warnings_with("not_converged")
    if options.interval is not None or options.scale != "model":
        needs_weight = options.interval == "prediction" and model.design.weights is not None
        if needs_weight or (options.interval and model.equation.inference is None):
            return None
        values = _with_interval_and_scale(model, fitted, encoded, options)
        notices += interval_warnings(model, options.interval, False) if options.interval else []
    if not all(map(math.isfinite, values)):
        return None
    return Predictions(
        **model.identity,
        warnings=notices,
        predictions=values[:1],
        lower=values[1:2] or None,
        upper=values[2:] or None,
        scale=options.scale,
    )


@np.errstate(all="ignore")
def _with_interval_and_scale(
    model: Model, fitted: float, encoded: tuple[list[float], int], options: PredictOptions
) -> list[float]:
    arrays = [rescale(model, mean := np.array([fitted]), options.scale)]
    if options.interval is not None:
        arrays += interval_ends(
            model, mean, model.predictor.variance_of_one(*encoded), None, options
        )
    return [float(array[0]) for array in arrays]

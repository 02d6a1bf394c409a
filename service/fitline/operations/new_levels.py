"""Widens the intervals of rows in which the average level stands in for their own."""

import numpy as np

from fitline.design.averaging import level_variances
from fitline.design.encoding import Encoded
from fitline.engine.inference.covariance import t_quantile
from fitline.engine.linalg import Matrix
from fitline.model import Model


def widened(model: Model, encoded: Encoded, ends: Matrix, level: float) -> Matrix:
    """`ends` holds the predictions, the lower ends and the upper ends, on the model's scale."""
    if not (averaged := encoded.averaged).any():
        return ends
    squares = np.zeros(len(encoded))
    for rows, variance, df in level_variances(encoded, model.equation.theta[1:]):
        squares[rows] += t_quantile(level, df) ** 2 * variance
    if absorbed := model.equation.absorbed:
        for factor, levels in encoded.absorbed.items():
            if (rows := levels < 0).any():
                spread, df = absorbed.effects.spread(factor)
                squares[rows] += t_quantile(level, df) ** 2 * spread
    fitted, margins = ends[0], np.sqrt(np.square(ends[1:] - ends[0]) + squares)
    return np.where(averaged, [fitted, fitted - margins[0], fitted + margins[1]], ends)

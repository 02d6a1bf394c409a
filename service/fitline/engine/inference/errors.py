"""Sums of prediction errors on rows that a model may not have seen."""

from dataclasses import dataclass

import numpy as np

from fitline.engine.factor import EXACT_ROUNDINGS
from fitline.engine.linalg import EPSILON, Vector, sum_of_squares


@dataclass(frozen=True)
class ErrorSums:
    n: int
    rss: float
    tss: float  # about these rows' own mean; 0 when they are constant
    absolute: float


def error_sums(actual: Vector, predicted: Vector, weights: Vector | None) -> ErrorSums:
    if len(actual) == 0:
        return ErrorSums(0, 0.0, 0.0, 0.0)
    roots = np.ones(len(actual)) if weights is None else np.sqrt(weights)
    errors = roots * (actual - predicted)
    offsets = actual - actual[0]
    tss = sum_of_squares(roots * (offsets - np.average(offsets, weights=weights)))
    constant = tss <= (EXACT_ROUNDINGS * EPSILON) ** 2 * sum_of_squares(roots * actual)
    absolute = float(np.abs(errors).sum())
    return ErrorSums(len(actual), sum_of_squares(errors), 0.0 if constant else tss, absolute)

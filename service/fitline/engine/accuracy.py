"""How many digits QR alone leaves, for when the rows are not there to refine with."""

import math

import numpy as np

from fitline.engine.factor import Factor
from fitline.engine.linalg import EPSILON, norms
from fitline.engine.solution import Solution


def expected_digits(factor: Factor, solution: Solution) -> int:
    """Of the worst coefficient, from the first-order error bound of least squares."""
    lengths, line = norms(factor.summary.r, axis=0), solution.line
    inverse = factor.inverse.copy()
    inverse[0] -= line.shift[:-1] @ inverse[1:]  # the intercept in the original units
    through_fit = norms(inverse, axis=1) * (lengths[-1] + np.abs(line.theta) @ lengths[:-1])
    scaled = factor.inverse * lengths[:-1, None]
    through_residual = np.abs(inverse @ scaled.T).sum(axis=1) * math.sqrt(solution.rss)
    errors = EPSILON * (through_fit + through_residual)[factor.kept]
    sizes = np.abs(line.coefficients[factor.kept])
    worst = float(np.max(errors / np.maximum(sizes, errors + 1e-300), initial=EPSILON))
    return int(-math.log10(worst))

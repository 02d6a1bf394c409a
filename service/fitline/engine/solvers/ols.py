"""Least squares through the QR factor, refined where that adds digits."""

import math

import numpy as np

from fitline.engine.blocks import RowSource
from fitline.engine.bordered import absolute_products, column_norms, row_norms, scaled_rows
from fitline.engine.factor import ALIAS_ROUNDINGS, EXACT_ROUNDINGS, Factor
from fitline.engine.linalg import EPSILON, norms
from fitline.engine.solution import Line, Solution
from fitline.engine.solvers.refinement import refine, refine_inverse

# Up to this many cells, refinement is cheap enough to run always.
_SMALL_CELLS = 250_000
# Rounding error grows with the square of this, so below it about 12 digits are safe.
WELL_CONDITIONED = 100.0
_INVERSE_OPERATIONS = 5_000_000


def solve(factor: Factor, source: RowSource | None) -> Solution:
    if factor.tss == 0:
        return constant_fit(factor)
    theta, remainder, rss, hat = factor.solve(), None, factor.least_rss, factor.inverse
    cells = factor.summary.n * factor.size
    ill_conditioned = factor.conditioning > WELL_CONDITIONED
    nearly_exact = factor.residual_roundings(theta, rss) <= ALIAS_ROUNDINGS
    if source is not None and (cells <= _SMALL_CELLS or ill_conditioned or nearly_exact):
        (theta, remainder), rss = refine(factor, source, theta)
        if ill_conditioned and cells * factor.rank <= _INVERSE_OPERATIONS:
            hat = refine_inverse(factor, source)
    if factor.df_resid == 0 or factor.residual_roundings(theta, rss) <= EXACT_ROUNDINGS:
        rss = 0.0
    return Solution(Line.of(factor.summary.shift, theta, remainder), rss, hat)


def constant_fit(factor: Factor) -> Solution:
    """The target never varies, so its typical value is the whole model."""
    return Solution(Line.of(factor.summary.shift, np.zeros(factor.size)), 0.0, factor.inverse)


def expected_digits(factor: Factor, solution: Solution) -> int:
    """The worst coefficient's correct digits without refinement, by the first-order bound."""
    lengths, line = column_norms(factor.summary.root), solution.line
    inverse, scaled = factor.inverse, scaled_rows(factor.inverse, lengths[:-1])
    at_origin = np.append(1.0, -line.shift[:-1]) @ inverse  # the intercept in the original units
    spreads = np.append(norms(at_origin[:, None], axis=0), row_norms(inverse)[1:])
    through_fit = spreads * (lengths[-1] + np.abs(line.theta) @ lengths[:-1])
    through_residual = absolute_products(inverse, lengths[:-1])
    through_residual[0] = np.abs(scaled @ at_origin).sum()
    through_residual *= math.sqrt(solution.rss)
    errors = EPSILON * (through_fit + through_residual)[factor.kept]
    sizes = np.abs(line.coefficients[factor.kept])
    worst = float(np.max(errors / np.maximum(sizes, errors + 1e-300), initial=EPSILON))
    return int(-math.log10(worst))

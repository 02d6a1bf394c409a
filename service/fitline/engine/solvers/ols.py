"""Least squares through the QR factor, refined where that adds digits."""

import numpy as np

from fitline.engine.blocks import RowSource
from fitline.engine.factor import ALIAS_ROUNDINGS, EXACT_ROUNDINGS, Factor
from fitline.engine.solution import Line, Solution
from fitline.engine.solvers.refinement import refine, sharpen_inverse

# Up to this many cells, refinement costs too little to be worth deciding about.
_SMALL_CELLS = 250_000
# Rounding error grows with the square of this, so below it about 12 digits are safe.
WELL_CONDITIONED = 100.0
_SHARPEN_OPERATIONS = 5_000_000


def solve(factor: Factor, source: RowSource | None) -> Solution:
    if factor.tss == 0:
        return constant_fit(factor)
    theta, remainder, rss, hat = factor.solve(), None, factor.least_rss, factor.inverse
    cells = factor.summary.n * factor.size
    ill_conditioned = factor.amplification > WELL_CONDITIONED
    nearly_exact = factor.roundings_left(theta, rss) <= ALIAS_ROUNDINGS
    if source is not None and (cells <= _SMALL_CELLS or ill_conditioned or nearly_exact):
        (theta, remainder), rss = refine(factor, source, theta)
        if ill_conditioned and cells * factor.rank <= _SHARPEN_OPERATIONS:
            hat = sharpen_inverse(factor, source)
    if factor.df_resid == 0 or factor.roundings_left(theta, rss) <= EXACT_ROUNDINGS:
        rss = 0.0
    return Solution(Line.of(factor.summary.shift, theta, remainder), rss, hat)


def constant_fit(factor: Factor) -> Solution:
    """The target never varies, so its typical value is the whole model."""
    return Solution(Line.of(factor.summary.shift, np.zeros(factor.size)), 0.0, factor.inverse)

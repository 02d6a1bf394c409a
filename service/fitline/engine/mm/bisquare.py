"""Tukey's bisquare loss, and the scale that it defines."""

import numpy as np

from fitline.engine.linalg import Matrix, Vector

# Where the loss stops growing, in scales. The first lets half of the rows be wrong, and makes the
# scale that of normal errors. The second gives 95% of least squares' efficiency on those.
S_CUTOFF, M_CUTOFF = 1.54764, 4.685061
MEAN_LOSS = 0.5


@np.errstate(over="ignore")
def closeness(residuals: Matrix, reach: Matrix | float) -> Matrix:
    """1 − (residual / reach)², and 0 beyond the reach. Its square is the row's weight, and one
    less its cube is the loss."""
    values: Matrix = residuals / reach
    values *= values
    return np.fmax(np.subtract(1.0, values, out=values), 0.0, out=values)


def log_scale_step(near: Matrix, df: float) -> Vector:
    """Newton's step towards the scale at which each series' losses add up to half of `df`."""
    weights = near * near
    cubes = np.vecdot(weights, near)
    excess, slope = near.shape[-1] - cubes - MEAN_LOSS * df, 6 * (weights.sum(axis=-1) - cubes)
    return np.asarray(excess / np.maximum(slope, 2 * np.abs(excess) + 1e-300))


def rough_scale(residuals: Matrix, df: float) -> Vector:
    """From the median size of each series, less the residuals that a fit can make zero."""
    middle = min(residuals.shape[-1] - 1, int(residuals.shape[-1] - MEAN_LOSS * df))
    return np.asarray(np.partition(np.abs(residuals), middle)[..., middle] / 0.6745)

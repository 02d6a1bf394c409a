"""The smooth trend through a cloud of points."""

import numpy as np

from fitline.engine.linalg import Vector

_FEWEST_POINTS = 15
_STEPS = 60
_SPAN = 0.5


def trend(x: Vector, y: Vector) -> tuple[Vector, Vector, Vector] | None:
    """A grid, the local linear mean of y along it, and that mean's standard error.

    Weights are tricube over the nearest half of the points, as in loess. It is not made robust,
    since it is the mean of the residuals that least squares takes to be zero.
    """
    if len(x) < _FEWEST_POINTS or np.ptp(x) <= 1e-12 * np.abs(x).max():
        return None
    unit = (x - x.min()) / np.ptp(x)
    # Quantiles keep the grid where the points are, and off a lone point far from the rest.
    grid = np.unique(np.quantile(unit, np.linspace(0.01, 0.99, _STEPS), method="nearest"))
    offsets = unit - grid[:, None]
    reach = np.maximum(np.quantile(np.abs(offsets), _SPAN, axis=1, keepdims=True), 1e-9)
    offsets /= reach
    weights = np.clip(1 - np.abs(offsets) ** 3, 0, None) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    centre = (weights * offsets).sum(axis=1, keepdims=True)
    variance = (weights * (offsets - centre) ** 2).sum(axis=1, keepdims=True)
    kernel = weights * (1 - centre * (offsets - centre) / (variance + 1e-9))
    mean = kernel @ y
    errors = y - np.interp(unit, grid, mean)
    return x.min() + grid * np.ptp(x), mean, np.sqrt(kernel**2 @ errors**2)

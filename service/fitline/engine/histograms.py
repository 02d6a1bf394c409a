"""A column's distribution as the shares of its rows below a few edges. Such shares add up."""

import numpy as np

from fitline.engine.linalg import Matrix, Vector

FEWEST_ROWS = 20
_LEVELS = np.array([0.025, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.975])
N_EDGES = 2 * len(_LEVELS)
_NEIGHBOURS = np.arange(-2, 2)[:, None]


def edges_of(ordered: Matrix) -> Matrix:
    """For each sorted series: just under and just over each of some quantiles, so that a value
    which many rows share has a bin of its own, even after rounding to float32."""
    n = ordered.shape[1]
    ranks = np.maximum(np.minimum((_LEVELS * n + 0.5).astype(np.intp), n - 3), 3)
    # The mean of four neighbours is no row's own value, and none of them is the extreme.
    near = ordered[:, np.clip(ranks + _NEIGHBOURS, 0, n - 1)] / 4
    cuts = (near[:, 0] + near[:, 1]) + (near[:, 2] + near[:, 3])
    sizes, span = np.abs(cuts), cuts[:, -1:] - cuts[:, :1]
    slack = np.minimum(2e-7 * sizes, np.where(span > 0, 1e-4 * span, np.inf))
    slack += 4e-16 * sizes + 1e-300
    edges: Matrix = np.concatenate([cuts - slack, cuts + slack], axis=1)
    edges.sort(axis=1)
    return edges


def shares_below(ordered: Matrix, edges: Matrix) -> Matrix:
    counts = [series.searchsorted(own) for series, own in zip(ordered, edges, strict=True)]
    return np.divide(counts, ordered.shape[1]).reshape(edges.shape)


def moments_of(series: Matrix) -> Matrix:
    """Each one's mean and standard deviation."""
    moments = np.empty((len(series), 2))
    moments[:, 0] = series.sum(axis=1) / series.shape[1]
    deviations = series - moments[:, :1]
    moments[:, 1] = np.sqrt(np.vecdot(deviations, deviations) / series.shape[1])
    return moments


def mixed_moments(first: Matrix, second: Matrix, share: float) -> Matrix:
    """Of all the rows together, when `share` of them are the second's."""
    step = second[..., 0] - first[..., 0]
    variance = (1 - share) * (first[..., 1] ** 2 + share * step**2) + share * second[..., 1] ** 2
    return np.stack([first[..., 0] + share * step, np.sqrt(variance)], axis=-1)


def quantiles(edges: Vector, below: Vector, levels: Vector) -> Vector:
    """Straight between the edges, and flat beyond them."""
    return np.asarray(np.interp(levels, below, edges))


def rough_quantiles(values: Vector, levels: Vector) -> Vector:
    """As a profile of these values would give them, and so comparable with another's."""
    ordered = np.sort(values)[None]
    edges = edges_of(ordered)
    return quantiles(edges[0], shares_below(ordered, edges)[0], levels)

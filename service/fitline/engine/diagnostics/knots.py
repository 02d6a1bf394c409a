"""Finds a smooth that has too few knots for its curve."""

import numpy as np

from fitline.engine.diagnostics.curvature import MIN_SHARE, Improvement, evidence_for
from fitline.engine.diagnostics.sample_fit import SampleFit
from fitline.engine.linalg import Matrix, Vector, sum_of_squares
from fitline.engine.splines import Histogram, hats, locate, place_knots
from fitline.limits import MAX_KNOTS

_FINER = 4
_ROWS_A_KNOT = 5


def finer_knots(
    fit: SampleFit, values: Vector, basis: Matrix, n_tried: int
) -> tuple[int, Improvement] | None:
    """How many knots follow what `basis` misses along `values`, if it misses anything."""
    k = min(_FINER * max(len(basis), 20), len(values) // _ROWS_A_KNOT, 2 * MAX_KNOTS)
    if k <= len(basis) or fit.rss == 0:
        return None
    knots = place_knots(Histogram.of(values), k)[0]
    # Means between the knots are a quick screen, since chance explains a known share.
    index = locate(knots, values)[0]
    weights = np.maximum(np.bincount(index, np.square(fit.roots)), 1e-300)
    explained = sum_of_squares(np.bincount(index, fit.roots * fit.residual) / np.sqrt(weights))
    if explained / fit.rss < MIN_SHARE / 2 + len(knots) / len(values):
        return None
    own = fit.plus(basis)
    evidence = evidence_for(own, hats(knots, values), n_tried) if own.rss > 1e-9 * fit.rss else None
    return (min(k, MAX_KNOTS), evidence) if evidence else None

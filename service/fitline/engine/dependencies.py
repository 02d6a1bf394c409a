"""Which columns are aliased from left to right, given dependencies found in another order."""

import numpy as np
from scipy import linalg

from fitline.engine.linalg import Indices, Matrix, Vector

_NOISE = 1e-9


def from_the_right(
    combinations: Matrix, own: Indices, lengths: Vector, rounding: Vector
) -> tuple[Indices, Matrix] | None:
    """Combinations with the same span, each of which ends in a 1 that is 0 in the others; and where
    they end. Each given one has a 1 at `own`. A column brings `rounding` for each unit of it."""
    lengths = np.where(lengths > 0, lengths, 1.0)[:, None]

    def cleaned(some: Matrix, kept: Indices) -> Matrix:
        parts = np.abs(some) * lengths
        matters = parts > np.maximum(_NOISE * parts.max(axis=0), rounding @ np.abs(some))
        matters[kept, np.arange(len(kept))] = True
        return np.where(matters, some, 0.0)

    def last(some: Matrix) -> Indices:
        return np.asarray(len(some) - 1 - np.argmax(some[::-1] != 0, axis=0))

    found = cleaned(combinations, own)
    ends = last(found)
    while len(shared := np.flatnonzero(np.bincount(ends) > 1)):
        end = shared[-1]
        group = np.flatnonzero(ends == end)
        best = np.argmax(np.abs(found[end, group]) / np.abs(found[:, group] * lengths).max(axis=0))
        pivot, rest = found[:, group[best]], np.delete(group, best)
        changed = cleaned(
            found[:, rest] - np.outer(pivot, found[end, rest] / pivot[end]), own[rest]
        )
        changed[end] = 0.0
        if not changed.any(axis=0).all():
            return None
        found[:, rest], ends[rest] = changed, last(changed)
    found, ends = found[:, np.argsort(ends)], np.sort(ends)
    return ends, cleaned(linalg.solve_triangular(found[ends], found.T, trans="T").T, ends)

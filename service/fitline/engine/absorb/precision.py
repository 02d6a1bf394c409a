"""How well the rows determine a sum of effects, one from each factor."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from fitline.engine.absorb.within import Absorber
from fitline.engine.hashing import random_keys
from fitline.engine.linalg import Indices, Matrix, Vector, slices

# The most covariances that are stored, which make the variances exact.
MOST_PAIRS = 1_000_000
_DRAWS = 16
# Widens a variance from so few draws as Student's t would at 95%.
_FEW_DRAWS = 1.17
_MOST_GUESSED_SHARE = 0.9


@dataclass(frozen=True)
class Precision:
    """In units of the error variance. Each array has a row for each level of each factor."""

    own: Vector
    pairs: Matrix | None = None  # covariances with each level that is not of the largest factor
    draws: Matrix | None = None  # the effects that pure noise would get, less the part in `own`

    def variance(self, levels: Sequence[Indices], sizes: Sequence[int]) -> Vector:
        """`levels` are each row's places among all the levels."""
        variance = np.sum([self.own[at] for at in levels], axis=0)
        if self.pairs is not None:
            first = int(np.argmax(sizes))
            for a, b in combinations([first, *np.delete(np.arange(len(sizes)), first)], 2):
                variance += 2 * self.pairs[levels[a], levels[b] - sizes[first] * (b > first)]
        if self.draws is not None:
            for here in slices(len(variance)):
                summed = np.sum([self.draws[at[here]] for at in levels], axis=0)
                variance[here] += np.square(summed).sum(axis=1)
        return np.asarray(variance)


def precision_of(absorber: Absorber) -> tuple[Precision, Vector]:
    """With each row's leverage on the effects. Call it once the absorber has solved."""
    panel, schur = absorber.panel, absorber.schur
    own, first = np.zeros(sum(panel.sizes)), absorber.spans[schur.first]
    own[first] = schur.shares[:, 0]
    weights, root = 1.0 if panel.weights is None else panel.weights, schur.inverse_root
    if root is not None and len(own) * schur.size <= MOST_PAIRS:
        whole = absorber.completed(root)
        own += np.square(whole).sum(axis=1)
        exact = Precision(own, whole @ root.T if schur.rest else None)
        levels = [codes + at.start for codes, at in zip(panel.codes, absorber.spans, strict=True)]
        return exact, weights * exact.variance(levels, panel.sizes)

    # The other factors share out their part of the rank by the weights of their levels.
    alone = weights * own[first].take(panel.codes[schur.first])
    others = weights * sum((1 / panel.totals[k]).take(panel.codes[k]) for k in schur.rest)
    free = 1 - alone
    scale = (absorber.structure.rank - len(schur.shares)) / (float(free @ others) or 1.0)
    leverage = alone + free * np.minimum(scale * others, _MOST_GUESSED_SHARE)
    if not schur.is_well_mixed:
        return Precision(own, draws=_draws(absorber)), leverage
    for k in schur.rest:
        own[absorber.spans[k]] = scale / panel.totals[k]
    return Precision(own), leverage


def _draws(absorber: Absorber) -> Matrix:
    """Each row puts its noise, with a random sign, in one of the draws."""
    panel, schur = absorber.panel, absorber.schur
    keys = (random_keys(np.arange(len(panel)), 0, "noise") % np.uint64(2 * _DRAWS)).astype(np.intp)
    noise = (2.0 * (keys & 1) - 1) * (1.0 if panel.weights is None else np.sqrt(panel.weights))
    sums = [
        np.bincount(codes * _DRAWS + (keys >> 1), noise, size * _DRAWS).reshape(size, _DRAWS)
        for codes, size in zip(panel.codes, panel.sizes, strict=True)
    ]
    means = sums.pop(schur.first) * schur.shares
    allowed = np.full(_DRAWS, 1e-6 * np.sqrt(schur.size / _DRAWS))
    found = schur.solve(np.vstack(sums) - schur.spread(means), allowed)
    return absorber.completed(found * np.sqrt(_FEW_DRAWS))

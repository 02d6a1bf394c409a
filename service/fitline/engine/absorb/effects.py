"""The effects as a model keeps them, and what they add to a prediction and to its variance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitline.engine.absorb.panel import spans
from fitline.engine.absorb.precision import Precision
from fitline.engine.absorb.within import UNIDENTIFIED
from fitline.engine.blocks import Block
from fitline.engine.linalg import Indices, Mask, Matrix, Vector

# For each factor, each row's level. A negative one is the average level, whose effect is 0.
Levels = Sequence[Indices]
AVERAGED = -2


@dataclass(frozen=True)
class Effects:
    """Each array has a row for each level, one factor after another."""

    sizes: tuple[int, ...]
    values: Vector  # each factor's have a weighted mean of zero
    weights: Vector
    counts: Vector | None = None  # of rows, if those are not the weights
    null: Vector | None = None  # as in `Structure`
    # These two go with the sums of the rows.
    of_columns: Matrix | None = None  # the effects that the design's columns would have as targets
    precision: Precision | None = None

    @cached_property
    def spans(self) -> list[slice]:
        return spans(self.sizes)

    @cached_property
    def largest(self) -> int:
        return int(np.argmax(self.sizes))

    def parts(self, levels: Levels) -> list[Vector]:
        """For each factor, each row's effect."""
        return self._at(self.values, levels)

    def added_to(self, total: float, levels: Sequence[int]) -> float:
        """For one row, with the same bits as adding its `parts` in turn."""
        for span, level in zip(self.spans, levels, strict=True):
            total += float(self.values[span.start + level])
        return total

    def _at(self, by_level: Matrix, levels: Levels) -> list[Matrix]:
        found = []
        for span, codes in zip(self.spans, levels, strict=True):
            found.append(by_level[span].take(codes, axis=0, mode="clip"))
            found[-1][codes < 0] = 0.0
        return found

    @cached_property
    def split_factors(self) -> list[int]:
        """Those whose levels fall into sets that cannot be compared."""
        null = self.null
        return [k for k, span in enumerate(self.spans) if null is not None and null[span].any()]

    def sets(self, factor: int) -> Indices:
        """Each level's set, numbered from 0 in the order of the levels."""
        if self.null is None:
            return np.zeros(self.sizes[factor], dtype=np.intp)
        order = np.argsort(null := self.null[self.spans[factor]])
        sets = np.empty(len(null), dtype=np.intp)
        sets[order] = np.cumsum(np.diff(null[order], prepend=null[order[0]]) > UNIDENTIFIED)
        return np.argsort(np.argsort(np.unique(sets, return_index=True)[1]))[sets]

    def n_sets(self, factor: int) -> int:
        return int(self.sets(factor).max()) + 1 if factor in self.split_factors else 1

    def some_mix(self) -> list[int]:
        """A level of each factor, with the largest's chosen so that their sum is identified."""
        levels = [0] * len(self.sizes)
        if (null := self.null) is not None:
            rest = sum(null[at.start] for k, at in enumerate(self.spans) if k != self.largest)
            levels[self.largest] = int(np.argmin(np.abs(null[self.spans[self.largest]] + rest)))
        return levels

    def identifies(self, levels: Sequence[int]) -> bool:
        """Of one row."""
        if (null := self.null) is None:
            return True
        places = (span.start + level for span, level in zip(self.spans, levels, strict=True))
        return abs(sum(float(null[at]) for at in places)) <= UNIDENTIFIED

    def unidentified(self, levels: Levels) -> Mask:
        """The rows whose levels are each known, but never met in a way that fixes their sum."""
        if self.null is None:
            return np.zeros(len(levels[0]), dtype=bool)
        known = np.logical_and.reduce([levels[k] >= 0 for k in self.split_factors])
        return np.asarray(known & (np.abs(sum(self._at(self.null, levels))) > UNIDENTIFIED))

    def averaged(self, levels: Levels, rows: Mask) -> list[Indices]:
        """In these rows the average level stands in for each split factor's but the largest's."""
        lost = set(self.split_factors) - {self.largest}
        return [np.where(rows, AVERAGED, one) if k in lost else one for k, one in enumerate(levels)]

    def within(self, block: Block) -> Block:
        """With what the rows' levels explain taken out of each column."""
        if not block.absorbed:
            return block
        assert self.of_columns is not None, "this model was exported without its sums"
        explained = np.sum(self._at(self.of_columns, block.absorbed), axis=0)
        return replace(block, columns=block.stacked() - explained.T)

    def leverage(self, levels: Levels, weight_sum: float) -> Vector:
        """At a weight of one, and beyond that of the mean of the fitted rows, whose `weight_sum`
        lacks the singletons'."""
        assert self.precision is not None, "this model was exported without its sums"
        places = [np.maximum(one, 0) + at.start for one, at in zip(levels, self.spans, strict=True)]
        variance = self.precision.variance(places, self.sizes) - 1 / weight_sum
        if (partly := np.min(levels, axis=0) < 0).any():
            weights = self._at(self.weights, [codes[partly] for codes in levels])
            variance[partly] = sum(1 / np.where(one > 0, one, np.inf) for one in weights)
        return variance

    def spread(self, factor: int) -> tuple[float, int]:
        """The variance of a new level's effect about the average, and its degrees of freedom."""
        span = self.spans[factor]
        shares = self.weights[span] / self.weights[span].sum()
        overlap = float(shares @ shares)
        inflation = (1 + overlap) / max(1 - overlap, 1e-12)
        return float(shares @ np.square(self.values[span])) * inflation, max(1, len(shares) - 1)

    @property
    def nbytes(self) -> int:
        held = [*vars(self).values(), *(vars(self.precision).values() if self.precision else ())]
        return sum(one.nbytes for one in held if isinstance(one, np.ndarray))

    def is_valid(self, n_columns: int) -> bool:
        """Whether state that came from outside can be used."""
        n, precision = sum(self.sizes), self.precision
        shapes: list[tuple[Matrix | None, tuple[int, ...]]]
        shapes = [(one, (n,)) for one in (self.values, self.weights, self.counts, self.null)]
        shapes.append((self.of_columns, (n, n_columns)))
        if precision:
            draws, pairs = precision.draws, (n, n - max(self.sizes))
            shapes += [(precision.own, (n,)), (precision.pairs, pairs)]
            shapes.append((draws, (n, 0 if draws is None else draws.size // n)))
        whole = all(
            one is None or (one.shape == shape and np.abs(one).max(initial=0) < 1e200)
            for one, shape in shapes
        )
        paired = (self.of_columns is None) == (precision is None)
        marked = self.null is None or bool(self.null.any())
        return whole and paired and marked and bool(self.weights.min() > 0)

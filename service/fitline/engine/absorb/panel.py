"""The rows' levels in each factor, and what follows from those alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fitline.engine.linalg import Indices, Mask, Vector


@dataclass(frozen=True)
class Panel:
    """Every level has a row. Arrays over all the levels hold one factor after another."""

    codes: Sequence[Indices]
    sizes: Sequence[int]
    weights: Vector | None
    drops_singletons: bool = True  # They change no slope, but count in n and among the clusters.

    def __len__(self) -> int:
        return len(self.codes[0])

    @cached_property
    def counts(self) -> list[Indices]:
        return [np.bincount(codes) for codes in self.codes]

    @cached_property
    def totals(self) -> list[Vector]:
        """Each level's weight."""
        if self.weights is None:
            return [counts.astype(np.float64) for counts in self.counts]
        return [np.bincount(codes, self.weights).astype(np.float64) for codes in self.codes]

    @cached_property
    def kept(self) -> Mask:
        """False for a singleton: a level's only row, or its only one once other singletons go."""
        kept = np.ones(len(self), dtype=bool)
        counts = [counts.copy() for counts in self.counts]
        while self.drops_singletons and (lone := [k for k, n in enumerate(counts) if 1 in n]):
            rows = np.flatnonzero(
                kept & np.logical_or.reduce([(counts[k] == 1)[self.codes[k]] for k in lone])
            )
            if 0 < len(rows) < len(self) / 1000 and not kept.all():
                return self._peeled(kept, counts, rows)
            kept[rows] = False
            for codes, of_levels in zip(self.codes, counts, strict=True):
                np.subtract.at(of_levels, codes[rows], 1)
        return kept

    def _peeled(self, kept: Mask, counts: list[Indices], rows: Indices) -> Mask:
        """A chain loses one row a round, so these rounds must not read all the rows. The sum of a
        level's row numbers is its last row's."""
        left, sums = np.flatnonzero(kept), [np.zeros_like(of_levels) for of_levels in counts]
        for codes, total in zip(self.codes, sums, strict=True):
            np.add.at(total, codes[left], left)
        while len(rows):
            kept[rows], found = False, []
            for codes, of_levels, total in zip(self.codes, counts, sums, strict=True):
                np.subtract.at(of_levels, levels := codes[rows], 1)
                np.subtract.at(total, levels, rows)
                found.append(total[levels[of_levels[levels] == 1]])
            rows = np.unique(np.concatenate(found))
        return kept

    def is_nested(self, factor: int, clusters: Indices) -> bool:
        """Whether its every level lies in one cluster. `clusters` cover the rows that are kept."""
        codes, cluster_of = self.codes[factor][self.kept], np.zeros(self.sizes[factor], np.intp)
        cluster_of[codes] = clusters
        return bool((cluster_of[codes] == clusters).all())

    def levels_kept(self, factor: int) -> int:
        lost = np.bincount(self.codes[factor][~self.kept], minlength=self.sizes[factor])
        return int(np.count_nonzero(self.counts[factor] - lost))


def spans(sizes: Sequence[int]) -> list[slice]:
    """Where each factor's levels are among all."""
    return [slice(end - size, end) for size, end in zip(sizes, accumulate(sizes), strict=True)]


def connected_sets(table: sparse.csr_array) -> tuple[int, Indices, Indices]:
    """From two factors' cross table: the number of connected sets, and the set of each level."""
    height, width = table.shape
    starts = np.append(table.indptr, np.full(width, table.nnz, dtype=table.indptr.dtype))
    graph = sparse.csr_array((table.data, table.indices + height, starts), (height + width,) * 2)
    n_sets, sets = connected_components(graph, directed=False)
    return n_sets, sets[:height].astype(np.intp), sets[height:].astype(np.intp)

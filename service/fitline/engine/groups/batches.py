"""Rows sorted into batches of groups, and what passes gather from them, group by group."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Generic, Self, TypeVar

import numpy as np
from scipy import sparse

from fitline.engine.linalg import Indices, Mask, Matrix, Vector, slices
from fitline.parallel import in_threads, meanwhile

# Groups are padded to the longest in their batch, which is at most this many times as long.
_PADDING = 1.2
# Large enough that threads seldom wait for each other between calls into numpy.
_BATCH_CELLS = 300_000


class ByGroup:
    """The base of a dataclass whose arrays have one entry for each group."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def take(self, chosen: Indices | Mask | slice) -> Self:
        return type(self)(**{name: held[chosen] for name, held in vars(self).items()})

    def put(self, chosen: Indices | Mask | slice, other: Self) -> None:
        for name, held in vars(self).items():
            held[chosen] = getattr(other, name)

    def zeros(self, count: int) -> Self:
        return type(self)(**{k: np.zeros((count, *v.shape[1:])) for k, v in vars(self).items()})

    def joined(self, later: Self) -> Self:
        """For the same groups: what their rows here and their later rows give together."""
        raise NotImplementedError


T = TypeVar("T")
V = TypeVar("V", bound=ByGroup)


@dataclass(frozen=True)
class Piece(Generic[V]):
    """What some of the rows gave, for the groups that they belong to."""

    groups: Indices  # ascending
    values: V

    def merged(self, later: "Piece[V]") -> "Piece[V]":
        groups = np.union1d(self.groups, later.groups)
        _, mine, theirs = np.intersect1d(self.groups, later.groups, True, return_indices=True)
        values = self.values.zeros(len(groups))
        for piece in (self, later):
            values.put(np.searchsorted(groups, piece.groups), piece.values)
        for here in slices(len(mine)):
            both = self.values.take(mine[here]).joined(later.values.take(theirs[here]))
            values.put(np.searchsorted(groups, self.groups[mine[here]]), both)
        return Piece(groups, values)


class Pieces(Generic[V]):
    """Merges pieces in order, each with one of its own size, so that none is copied often."""

    def __init__(self) -> None:
        self.held: list[Piece[V]] = []

    def add(self, piece: Piece[V] | None) -> None:
        if piece is None:
            return
        while self.held and len(self.held[-1].groups) <= 2 * len(piece.groups):
            piece = self.held.pop().merged(piece)
        self.held.append(piece)

    def merge(self, later: Self) -> None:
        for piece in later.held:
            self.add(piece)

    def whole(self) -> Piece[V] | None:
        while len(self.held) > 1:
            self.held[-2:] = [self.held[-2].merged(self.held[-1])]
        return self.held[0] if self.held else None


@dataclass(frozen=True)
class Batch:
    """Groups of about one size. The last axis is the rows, padded with copies of weight zero."""

    groups: Indices
    n: Indices
    values: Matrix  # groups × [X, y] × rows
    roots: Matrix  # of the weights
    times: Matrix | None

    def where(self, chosen: Mask) -> "Batch":
        if chosen.all():
            return self
        times = None if self.times is None else self.times[chosen]
        return Batch(
            self.groups[chosen], self.n[chosen], self.values[chosen], self.roots[chosen], times
        )

    def shifted(self, shift: Matrix) -> Matrix:
        """√w·[1, X − shift, y − shift]"""
        groups, size, rows = self.values.shape
        z = np.empty((groups, size + 1, rows))
        z[:, 0] = self.roots
        np.subtract(self.values, shift[:, :, None], out=z[:, 1:])
        if (self.roots != 1).any():
            z[:, 1:] *= self.roots[:, None]
        return z


def in_batches(
    groups: Indices, columns: Sequence[Vector], weights: Vector | None, times: Vector | None
) -> list[Batch]:
    """`columns` are those of X, then y. Each group's rows keep their order."""
    n = len(groups)
    # A counting sort.
    sorting = meanwhile(sparse.coo_array((np.ones(n, bool), (groups, np.arange(n)))).tocsr, 5 * n)
    # Row by row, so that one fetch from memory brings a whole row.
    table = np.empty((n, len(columns)))
    for here in slices(n):
        np.stack([column[here] for column in columns], axis=1, out=table[here])
    order, starts = sorting().indices, sorting().indptr
    present = np.flatnonzero(sizes := np.diff(starts))

    def batch(places: Indices) -> Batch:
        chosen = present[places]
        steps, last = np.arange(sizes[chosen].max()), sizes[chosen, None] - 1
        rows = order[starts[chosen, None] + np.minimum(steps, last)]
        roots = (steps <= last) * (1.0 if weights is None else np.sqrt(weights[rows]))
        values = np.ascontiguousarray(table.take(rows, axis=0).transpose(0, 2, 1))
        return Batch(chosen, sizes[chosen], values, roots, None if times is None else times[rows])

    return in_threads(batch, _alike(sizes[present], len(columns) + 1), table.size)


def measured(
    batches: Sequence[Batch], measure: Callable[[Batch], V], wanted: Mask | None = None
) -> Piece[V] | None:
    """Of every group that has rows here, or of those `wanted`."""
    if wanted is not None:
        batches = [one.where(wanted[one.groups]) for one in batches if wanted[one.groups].any()]
    if not batches:
        return None
    groups = np.sort(np.concatenate([one.groups for one in batches]))
    parts = [(np.searchsorted(groups, one.groups), one) for one in batches]
    cells = sum(one.values.size for one in batches)
    return Piece(groups, _assembled(measure, parts, len(groups), cells))


def _alike(sizes: Indices, width: int) -> list[Indices]:
    classes = np.ceil(np.log(sizes) / np.log(_PADDING))
    order = np.argsort(classes, kind="stable")
    cuts = [0, *(np.flatnonzero(np.diff(classes[order])) + 1), len(order)]
    return [
        order[start:end][here]
        for start, end in pairwise(cuts)
        for here in slices(
            end - start, 1 + _BATCH_CELLS // width // max(width, sizes[order[start]])
        )
    ]


def in_chunks(work: Callable[[slice], V], count: int, cells_each: int) -> V:
    """For so many groups, a few at a time, so that the work needs little memory of its own."""
    chunks = slices(count, 1 + 2 * _BATCH_CELLS // cells_each)
    return _assembled(work, [(here, here) for here in chunks], count, 20 * count * cells_each)


def _assembled(
    work: Callable[[T], V], parts: Sequence[tuple[Indices | slice, T]], count: int, cells: int
) -> V:
    """Each part is its places in the whole, and what to work on."""
    first = work(parts[0][1])
    whole = first.zeros(count)
    whole.put(parts[0][0], first)
    in_threads(lambda part: whole.put(part[0], work(part[1])), parts[1:], cells)
    return whole

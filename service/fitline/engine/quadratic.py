"""Leverages and variances: ‖z·F‖² for each row z, at a cost that does not grow with the levels."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from fitline.engine.bordered import Bordered, Root, dense
from fitline.engine.levels import Coded, dense_positions, largest
from fitline.engine.linalg import Matrix, Vector, slices
from fitline.engine.products import combine
from fitline.engine.shifted import ShiftedBlock

# A sum that cancels by more than this is worked out again from the vectors.
_MOST_CANCELLED = 1e3


class QuadraticForm:
    """F is rotated so that the dense columns reach only its first few coordinates. What the codes
    add beyond those is looked up: a square for each level, and a product for each pair of them."""

    def __init__(self, root: Root, coded: Sequence[Coded]) -> None:
        self.near: list[Matrix] = []
        self.far: list[Matrix] = []
        if coded:
            self.largest = largest(coded)
            factor, self.near, self.alone = _without_own_coordinates(root, coded, self.largest)
        else:
            factor = dense(root)
        if len(coded) > 1:
            factor, self.near, self.far = _rotated(factor, self.near)
            self.squares = [np.vecdot(far, far) for far in self.far]
            self.products = [2 * first @ second.T for first, second in combinations(self.far, 2)]
        self.dense = np.ascontiguousarray(factor)

    def of_tile(self, tile: ShiftedBlock, out: Vector) -> None:
        projected, coded = combine(self.dense.T, tile.z.T), tile.block.coded
        for one, near in zip(coded, self.near, strict=True):
            projected += one.look_up(near).T * tile.root_weights
        np.einsum("ij,ij->j", projected, projected, out=out)
        if coded:
            out += self._beyond(coded) * np.square(tile.root_weights)

    def row_by_row(self, z: Matrix, coded: Sequence[Coded]) -> Vector:
        """Slower, but no row's last bits depend on the rows around it."""
        projected = np.vecmat(np.ascontiguousarray(z), self.dense)
        for one, near in zip(coded, self.near, strict=True):
            projected += one.look_up(near)
        squares: Vector = np.vecdot(projected, projected)
        return squares + self._beyond(coded) if coded else squares

    def _beyond(self, coded: Sequence[Coded]) -> Vector:
        lead = coded[self.largest]
        alone = _scaled(self.alone[lead.codes], lead, lead)
        if not self.far:
            return alone
        squares = alone.copy()
        for one, table in zip(coded, self.squares, strict=True):
            squares += _scaled(table[one.codes], one, one)
        total = squares.copy()
        for (first, second), table in zip(combinations(coded, 2), self.products, strict=True):
            total += _scaled(table[first.codes, second.codes], first, second)
        cancelled = np.flatnonzero(squares > _MOST_CANCELLED * total)
        for rows in (cancelled[here] for here in slices(len(cancelled), 512)):
            parts = (one.take(rows).look_up(far) for one, far in zip(coded, self.far, strict=True))
            vectors = sum(parts, np.zeros(1))
            total[rows] = alone[rows] + np.vecdot(vectors, vectors)
        return total


def _scaled(entries: Vector, *by: Coded) -> Vector:
    for one in by:
        entries = entries if one.values is None else entries * one.values
    return entries


def _without_own_coordinates(
    root: Root, coded: Sequence[Coded], lead: int
) -> tuple[Matrix, list[Matrix], Vector]:
    """The dense rows and each category's table, less the coordinates that only the lead reaches;
    and the square of each of its levels in those."""
    held, own = dense_positions(len(root), coded), coded[lead]
    if isinstance(root, Bordered) and np.isin(root.rows - 1, own.columns).all():
        squares = np.zeros(len(root))
        squares[root.rows] = np.square(root.diagonal)
        alone = replace(own, average=None if own.average is None else own.average**2).table(squares)
        return root.border[held], [one.table(root.border) for one in coded], alone
    factor = dense(root)
    tables = [one.table(factor) for one in coded]
    basis = np.linalg.qr(np.vstack([factor[held], *tables[:lead], *tables[lead + 1 :]]).T)[0]
    near = [table @ basis for table in tables]
    beyond = tables[lead] - near[lead] @ basis.T
    return factor[held] @ basis, near, np.vecdot(beyond, beyond)


def _rotated(held: Matrix, tables: list[Matrix]) -> tuple[Matrix, list[Matrix], list[Matrix]]:
    """The dense rows in a basis of their own span; each table's part in that, and what is left."""
    basis, triangle = np.linalg.qr(held.T)
    near = [table @ basis for table in tables]
    far = [table - part @ basis.T for table, part in zip(tables, near, strict=True)]
    return triangle.T, near, far

"""A diagonal with a dense border: the shape that a many-level category gives R and its inverse."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from fitline.engine.linalg import Indices, Matrix, Vector, as_triangle, norms

Numbers = Sequence[int] | Indices


@dataclass(frozen=True, eq=False)
class Bordered:
    """Column `columns[i]` has one entry, `diagonal[i]`, in row `rows[i]`. The other columns are
    those of `border`, in order. Products and chosen rows come out dense."""

    rows: Indices
    columns: Indices
    diagonal: Vector
    border: Matrix

    __array_ufunc__ = None  # so that `array @ self` comes to `__rmatmul__`

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.border), len(self.columns) + self.border.shape[1]

    @cached_property
    def others(self) -> Indices:
        """The border's columns."""
        return np.delete(np.arange(self.shape[1]), self.columns)

    def is_valid(self) -> bool:
        """Of one that was read from a document."""
        count = self.diagonal.shape
        if not (self.border.ndim == 2 and self.rows.shape == self.columns.shape == count):
            return False
        ends = zip((self.rows, self.columns), self.shape, strict=True)
        placed = ((len(np.intersect1d(at, np.arange(end))),) == count for at, end in ends)
        return all(placed) and len(self.diagonal) > 0

    def __len__(self) -> int:
        return len(self.border)

    def __matmul__(self, right: Matrix) -> Matrix:
        product = self.border @ right[self.others]
        product[self.rows] += (right[self.columns].T * self.diagonal).T
        return product

    def __rmatmul__(self, left: Matrix) -> Matrix:
        product = np.empty((*left.shape[:-1], self.shape[1]))
        product[..., self.others] = left @ self.border
        product[..., self.columns] = left[..., self.rows] * self.diagonal
        return product

    def __mul__(self, scale: float) -> "Bordered":
        return replace(self, diagonal=self.diagonal * scale, border=self.border * scale)

    def __getitem__(self, rows: Numbers) -> Matrix:
        place = _places(rows, len(self))[self.rows]
        taken, found = np.zeros((len(rows), self.shape[1])), place >= 0
        taken[:, self.others] = self.border[np.asarray(rows, dtype=np.intp)]
        taken[place[found], self.columns[found]] = self.diagonal[found]
        return taken


# A factor of cross products or of a covariance, in whichever form is smaller.
Root = Matrix | Bordered


def dense(matrix: Root) -> Matrix:
    """Written out, which takes memory by the square of the levels."""
    return matrix[range(len(matrix))] if isinstance(matrix, Bordered) else matrix


def contiguous(matrix: Root) -> Root:
    if isinstance(matrix, Bordered):
        return replace(matrix, border=np.ascontiguousarray(matrix.border))
    return np.ascontiguousarray(matrix)


def compact(factor: Root) -> Root:
    """With the same F·Fᵀ, and as many zeros as come cheaply."""
    return contiguous(factor) if isinstance(factor, Bordered) else as_triangle(factor)


def as_sparse(matrix: Root) -> sparse.csr_array:
    if not isinstance(matrix, Bordered):
        return sparse.csr_array(matrix)
    rows, places = matrix.border.nonzero()
    values = np.append(matrix.border[rows, places], matrix.diagonal)
    at = np.append(rows, matrix.rows), np.append(matrix.others[places], matrix.columns)
    return sparse.csr_array((values, at), shape=matrix.shape)


def row_norms(matrix: Root) -> Vector:
    if not isinstance(matrix, Bordered):
        return norms(matrix, axis=1)
    lengths = norms(matrix.border, axis=1)
    lengths[matrix.rows] = np.hypot(lengths[matrix.rows], matrix.diagonal)
    return lengths


def column_norms(matrix: Root) -> Vector:
    if not isinstance(matrix, Bordered):
        return norms(matrix, axis=0)
    lengths = np.empty(matrix.shape[1])
    lengths[matrix.others] = norms(matrix.border, axis=0)
    lengths[matrix.columns] = np.abs(matrix.diagonal)
    return lengths


def absolute_products(matrix: Root, weights: Vector) -> Vector:
    """|F·Fᵀ|·weights or, so as not to form that, its bound |F|·|F|ᵀ·weights."""
    if not isinstance(matrix, Bordered):
        return np.asarray(np.abs(matrix @ (matrix.T * weights)).sum(axis=1))
    absolute = replace(matrix, diagonal=np.abs(matrix.diagonal), border=np.abs(matrix.border))
    return absolute @ (weights @ absolute)


def scaled_rows(matrix: Root, scales: Vector) -> Root:
    if not isinstance(matrix, Bordered):
        return matrix * scales[:, None]
    diagonal = matrix.diagonal * scales[matrix.rows]
    return replace(matrix, diagonal=diagonal, border=matrix.border * scales[:, None])


def take_rows(matrix: Root, rows: Numbers) -> Root:
    """Less the columns that this leaves empty, which add nothing to F·Fᵀ."""
    rows = np.asarray(rows, dtype=np.intp)
    if not isinstance(matrix, Bordered):
        return matrix[rows]
    place = _places(rows, len(matrix))[matrix.rows]
    if not (found := place >= 0).any():
        return matrix.border[rows]
    diagonal = matrix.diagonal[found]
    return Bordered(place[found], np.arange(len(diagonal)), diagonal, matrix.border[rows])


def take_columns(matrix: Root, columns: Numbers) -> Root:
    columns = np.asarray(columns, dtype=np.intp)
    if not isinstance(matrix, Bordered):
        return matrix[:, columns]
    place = _places(columns, matrix.shape[1])[matrix.columns]
    in_border = _places(matrix.others, matrix.shape[1])[columns]
    border = matrix.border[:, in_border[in_border >= 0]]
    if not (found := place >= 0).any():
        return border
    return Bordered(matrix.rows[found], place[found], matrix.diagonal[found], border)


def spread_rows(matrix: Root, rows: Indices, size: int) -> Root:
    """Its rows at these places, among rows of zeros."""
    if isinstance(matrix, Bordered):
        border = dense(spread_rows(matrix.border, rows, size))
        return replace(matrix, rows=rows[matrix.rows], border=border)
    full = np.zeros((size, *matrix.shape[1:]))
    full[rows] = matrix
    return full


def _places(chosen: Numbers, size: int) -> Indices:
    """For each number below `size`, where it is among the chosen, which are distinct; else −1."""
    places = np.full(size, -1)
    places[np.asarray(chosen, dtype=np.intp)] = np.arange(len(chosen))
    return places

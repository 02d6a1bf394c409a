"""Array types, and thin calls into LAPACK."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from fitline.engine.tpqrt import tpqrt

Vector = NDArray[np.float64]
Matrix = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)
# BLAS is fastest on thin matrices of about this many rows, which stay in a core's own cache.
CACHED_ROWS = 4096
THIN = 64
_MOST_INFLATION = 100.0


def triangularise(rows: Matrix) -> Matrix:
    """R with RᵀR = rowsᵀ·rows; trapezoidal when there are fewer rows than columns."""
    if rows.size == 0:
        return np.zeros((0, rows.shape[1]))
    reflected = lapack.dgeqrt(_panel_width(min(rows.shape)), rows)[0]
    r: Matrix = np.triu(reflected[: rows.shape[1]])
    return r


def as_triangle(factor: Matrix) -> Matrix:
    """U with U·Uᵀ = factor·factorᵀ, and zeros below the diagonal that ends at its last entry."""
    if factor.size == 0:
        return factor
    return np.ascontiguousarray(triangularise(factor[::-1].T)[::-1, ::-1].T)


def add_rows(r: Matrix, rows: Matrix) -> Matrix:
    """The R of `r` and `rows` stacked. Overwrites `rows`."""
    width = r.shape[1]
    if len(r) < width:
        return triangularise(np.vstack([r, rows]) if len(r) else rows)
    return tpqrt(r, rows, _panel_width(width), CACHED_ROWS)


def condensed(gram: Matrix) -> Matrix | None:
    """The R of well-conditioned rows from their Gram matrix, in a third of QR's time; else None.

    That loses digits with the square of the conditioning, so the bar is set to lose two at most.
    """
    lengths = np.sqrt(gram.diagonal())
    if not lengths.min() > 1e-120:
        return None
    r, failed = lapack.dpotrf(gram / lengths / lengths[:, None])
    if failed or not np.square(invert_upper(r)).sum(axis=1).max() <= _MOST_INFLATION:
        return None
    return np.asarray(r * lengths)


def slices(n: int, step: int = CACHED_ROWS) -> list[slice]:
    return [slice(start, start + step) for start in range(0, n, step)]


def _panel_width(columns: int) -> int:
    return min(columns, 4 if columns <= THIN else 32)


def invert_upper(r: Matrix) -> Matrix:
    if r.size == 0:
        return r
    inverse: Matrix = lapack.dtrtri(r)[0]
    return inverse


def solve_upper(r: Matrix, right: Vector, *, transposed: bool = False) -> Vector:
    if r.size == 0:
        return np.zeros_like(right)
    solved: Vector = lapack.dtrtrs(r, right, trans=int(transposed))[0]
    return solved


def norms(matrix: Matrix, axis: int) -> Vector:
    """Euclidean norms that neither overflow nor underflow."""
    largest = np.abs(matrix).max(axis=axis, keepdims=True, initial=np.finfo(np.float64).tiny)
    scaled: Vector = np.linalg.norm(matrix / largest, axis=axis) * largest.squeeze(axis)
    return scaled


def sum_of_squares(values: Vector) -> float:
    return float(values @ values)


def finite(value: float | None) -> float | None:
    """From the engine's NaN to the answers' null."""
    return float(value) if value is not None and math.isfinite(value) else None


def finite_list(values: Vector) -> list[float | None]:
    listed: list[float | None] = values.tolist()
    for position in np.flatnonzero(~np.isfinite(values)).tolist():
        listed[position] = None
    return listed

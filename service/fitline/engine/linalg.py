"""Array types, and thin calls into LAPACK."""

import ctypes
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cython_lapack, eigh_tridiagonal, lapack

Vector = NDArray[np.float64]
Matrix = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)
# BLAS is fastest on thin matrices of about this many rows, which stay in a core's own cache.
CACHED_ROWS = 4096
THIN = 64
# From this many rows on, their Gram matrix is worth trying in place of QR.
TALL = 4000
_MOST_INFLATION = 100.0
_MOST_SPREAD = 1e4  # of a Gram matrix's eigenvalues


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
    return _tpqrt(r, rows)


def condensed(gram: Matrix) -> Matrix | None:
    """The R of well-conditioned rows from their Gram matrix, in a third of QR's time; else None.

    That loses digits with the square of the conditioning, so the limit allows a loss of two.
    """
    lengths = np.sqrt(gram.diagonal())
    if not lengths.min() > 1e-120:
        return None
    r, failed = lapack.dpotrf(gram / lengths / lengths[:, None])
    if failed or not np.square(invert_upper(r)).sum(axis=1).max() <= _MOST_INFLATION:
        return None
    return np.asarray(r * lengths)


def thin_svd(matrix: Matrix) -> tuple[Matrix, Vector, Matrix]:
    """U, the singular values and Vᵀ. The Gram matrix of the shorter side gives them several times
    as fast, and is used if that loses no more than four digits."""
    if len(matrix) > matrix.shape[1]:
        v, values, ut = thin_svd(matrix.T)
        return ut.T, values, v.T
    if matrix.size and 1e-120 < max(matrix.max(), -matrix.min()) < 1e120:
        gram = matrix @ matrix.T
        # Cholesky's pivots lie among the eigenvalues, and show most hopeless cases for less.
        r, failed = lapack.dpotrf(gram)
        if not failed and r.diagonal().min() ** 2 * _MOST_SPREAD > gram.diagonal().max():
            squares, u = np.linalg.eigh(gram)
            if squares[0] * _MOST_SPREAD > squares[-1]:
                values, u = np.sqrt(squares[::-1]), u[:, ::-1].copy()
                return u, values, (u / values).T @ matrix
    v, values, ut = np.linalg.svd(matrix.T, full_matrices=False)
    return ut.T, values, v.T


def keeps_residual(gram: Matrix) -> bool:
    """Whether the last column's residual on the others keeps half its digits here."""
    unit = _unit_diagonal(gram)[0]
    r, failed = lapack.dpotrf(unit + 1e-11 * np.eye(len(gram)), overwrite_a=True)
    return not failed and r[-1, -1] > 1e-4 and gram[-1, -1] > 1e-240


def gram_root(gram: Matrix) -> Matrix:
    """Rows with this Gram matrix, which may be singular."""
    unit, lengths = _unit_diagonal(gram)
    r, pivots, rank, _ = lapack.dpstrf(unit, tol=10 * EPSILON)
    return np.asarray(np.triu(r[:rank])[:, np.argsort(pivots)] * lengths)


def _unit_diagonal(gram: Matrix) -> tuple[Matrix, Vector]:
    lengths = np.sqrt(gram.diagonal())
    divisors = np.where(lengths > 0, lengths, 1.0)
    return gram / divisors / divisors[:, None], lengths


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


def largest_eigenvalue(times: Callable[[Vector], Vector], size: int) -> float:
    """Of a symmetric matrix, by Lanczos's method. ARPACK's restarts would not be reproducible."""
    basis = np.zeros((min(size, 400), size))
    along, across = np.zeros((2, len(basis)))
    vector: Vector = np.random.default_rng(0).normal(size=size)
    for step in range(len(basis)):
        basis[step] = vector / np.linalg.norm(vector)
        vector = times(basis[step])
        along[step] = basis[step] @ vector
        for _ in range(2):
            vector -= (basis[: step + 1] @ vector) @ basis[: step + 1]
        value, direction = eigh_tridiagonal(
            along[: step + 1], across[:step], select="i", select_range=(step, step)
        )
        across[step] = np.linalg.norm(vector)
        if across[step] * abs(direction[-1, 0]) <= 1e-9 * value[0]:
            break
    return float(value[0])


def norms(matrix: Matrix, axis: int) -> Vector:
    """Euclidean norms that neither overflow nor underflow."""
    series = matrix if axis else matrix.T
    with np.errstate(over="ignore", under="ignore"):
        lengths: Vector = np.sqrt(np.einsum("ij,ij->i", series, series))
    if (extreme := ~((lengths > 1e-140) & (lengths < np.inf))).any():
        series = series[extreme]
        largest = np.abs(series).max(axis=1, initial=np.finfo(np.float64).tiny)
        lengths[extreme] = np.linalg.norm(series / largest[:, None], axis=1) * largest
    return lengths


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


def _dtpqrt_address() -> int:
    """SciPy's own wrapper of `dtpqrt` holds the GIL, and a call through ctypes does not."""
    capsule = cython_lapack.__pyx_capi__["dtpqrt"]
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    signature = name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    if not signature.startswith(b"void (int *, int *, int *, int *, "):
        raise ImportError("Fitline needs a SciPy whose Cython LAPACK takes 32-bit integers")
    return int(pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature))


_dtpqrt = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 12)(_dtpqrt_address())


def _tpqrt(r: Matrix, rows: Matrix) -> Matrix:
    """The triangular factor of the square `r` stacked on `rows`, which may be overwritten."""
    r, rows = np.array(r, np.float64, order="F"), np.require(rows, np.float64, ["F", "W", "A"])
    height, width = rows.shape
    panel = _panel_width(width)
    if r.shape != (width, width) or not 1 <= panel <= width:
        raise ValueError("the shapes do not fit")
    reflectors, work = np.empty((2, panel * width))
    ldb, n, zero, nb, info = map(_by_reference, (height, width, 0, panel, 0))
    a, b, t, scratch = (array.ctypes.data for array in (r, rows, reflectors, work))
    for start in range(0, height, CACHED_ROWS):
        m = _by_reference(min(CACHED_ROWS, height - start))
        _dtpqrt(m, n, zero, nb, a, n, b + start * rows.itemsize, ldb, t, nb, scratch, info)
    return r


def _by_reference(value: int) -> object:
    return ctypes.byref(ctypes.c_int(value))

"""Triangular factors, dense or bordered.

A bordered one is triangular once its single-entry columns are put first: its top rows are the
levels', each √weight times the level's means, and below them is the triangle of the deviations.
"""

from dataclasses import replace

import numpy as np

from fitline.engine.bordered import (
    Bordered,
    Numbers,
    Root,
    column_norms,
    dense,
    take_columns,
)
from fitline.engine.linalg import (
    Indices,
    Matrix,
    Vector,
    add_rows,
    invert_upper,
    norms,
    solve_upper,
    sum_of_squares,
    triangularise,
)


def bordered(columns: Indices, diagonal: Vector, top: Matrix, within: Matrix) -> Bordered:
    return Bordered(np.arange(len(columns)), columns, diagonal, np.vstack([top, within]))


def halves(r: Bordered) -> tuple[Matrix, Matrix]:
    """The levels' rows of the border, and the triangle below them."""
    return r.border[: len(r.rows)], r.border[len(r.rows) :]


def in_order(r: Root) -> Matrix:
    """Dense, and triangular in the order of the columns."""
    return triangularise(dense(r)) if isinstance(r, Bordered) else r


def merged(first: Root, second: Root) -> Root:
    """The factor of both stacked. May overwrite `second`."""
    if not (isinstance(first, Bordered) and isinstance(second, Bordered)):
        return add_rows(in_order(first), dense(second))
    if not np.array_equal(first.columns, second.columns):
        return add_rows(in_order(first), dense(second))
    # One rotation for each level.
    diagonal = np.hypot(first.diagonal, second.diagonal)
    divisor = np.where(diagonal > 0, diagonal, 1.0)
    cos, sin = (first.diagonal / divisor)[:, None], (second.diagonal / divisor)[:, None]
    (top, within), (other_top, other_within) = halves(first), halves(second)
    left = cos * other_top - sin * top
    within = add_rows(within, np.vstack([other_within, left[left.any(axis=1)]]))
    return bordered(first.columns, diagonal, cos * top + sin * other_top, within)


def restricted(r: Root, columns: Numbers) -> Root:
    """The factor of these columns alone. A slice of R is not triangular."""
    taken = take_columns(r, columns)
    if not isinstance(taken, Bordered):
        return triangularise(taken)
    within = triangularise(np.delete(taken.border, taken.rows, axis=0))
    return bordered(taken.columns, taken.diagonal, taken.border[taken.rows], within)


def with_ridge(r: Root, ridge: Vector) -> Root:
    """The factor of `r` with a row for each column, which holds its entry of `ridge` alone."""
    if not isinstance(r, Bordered):
        return add_rows(np.diag(ridge), r.copy())
    top = np.zeros((len(r.rows), len(r.others)))
    return merged(bordered(r.columns, ridge[r.columns], top, np.diag(ridge[r.others])), r)


def square(r: Root, size: int) -> Root:
    """The factor of the first `size` columns, if only dense ones follow and it has the rows."""
    if not isinstance(r, Bordered):
        return np.asfortranarray(r[:size, :size])
    return replace(r, border=r.border[:size, : size - len(r.rows)])


def invert(r: Root) -> Root:
    if not isinstance(r, Bordered):
        return invert_upper(r)
    top, within = halves(r)
    border = np.empty((len(r), len(within)))
    border[r.others] = inner = invert_upper(within)
    border[r.columns] = (top @ inner) / -r.diagonal[:, None]
    return Bordered(r.columns, r.rows, 1 / r.diagonal, border)


def solve(r: Root, right: Vector, *, transposed: bool = False) -> Vector:
    if not isinstance(r, Bordered):
        return solve_upper(r, right, transposed=transposed)
    (top, within), n_levels = halves(r), len(r.rows)
    if transposed:
        first = right[r.columns] / r.diagonal
        return np.append(first, solve_upper(within, right[r.others] - first @ top, transposed=True))
    solved = np.empty(len(right))
    solved[r.others] = inner = solve_upper(within, right[n_levels:])
    solved[r.columns] = (right[:n_levels] - top @ inner) / r.diagonal
    return solved


def log_volume(r: Root) -> float:
    """log det(RᵀR)."""
    if isinstance(r, Bordered):
        return _log_squares(r.diagonal) + log_volume(halves(r)[1])
    return _log_squares(r.diagonal())


def _log_squares(values: Vector) -> float:
    return 2 * float(np.log(np.abs(values)).sum())


def ones_of(r: Root) -> Vector:
    """The first column, which is that of the ones."""
    return (r.border if isinstance(r, Bordered) else r)[:, 0]


def last_column(r: Root) -> Vector:
    return (r.border if isinstance(r, Bordered) else r)[:, -1]


def centred(r: Root, values: Matrix) -> Matrix:
    """Combinations of R's columns less their part along the ones, and so about their means."""
    if not isinstance(r, Bordered):
        return values[1:]
    ones = ones_of(r)
    return np.asarray(values - np.multiply.outer(ones, ones @ values / (ones @ ones)))


def centred_norms(r: Root) -> Vector:
    """Of the columns after the ones."""
    if not isinstance(r, Bordered):
        return norms(r[1:, 1:], axis=0)
    weights = np.square(ones_of(r))
    elsewhere = weights.sum() - weights
    most = int(np.argmax(weights))  # For that one, the difference may cancel.
    elsewhere[most] = np.delete(weights, most).sum()
    diagonal = r.diagonal * np.sqrt(elsewhere[r.rows] / weights.sum())
    return column_norms(replace(r, diagonal=diagonal, border=centred(r, r.border)))[1:]


def greatest_gap(first: Root, second: Root) -> float:
    """Between the cross products of the two, with the first's columns at unit length."""
    lengths = np.maximum(column_norms(first), 1e-300)
    # Two levels' columns have no product in either.
    levels = [r.columns if isinstance(r, Bordered) else () for r in (first, second)]
    rest = np.setdiff1d(np.arange(len(lengths)), np.intersect1d(levels[0], levels[1]))
    products = [(dense(take_columns(r, rest)) / lengths[rest]).T @ r for r in (first, second)]
    squares = np.square(column_norms(second) / lengths) - np.square(column_norms(first) / lengths)
    return float(np.abs(np.append((products[0] - products[1]) / lengths, squares)).max())


def whitened(factor: Root, values: Vector) -> tuple[float, float] | None:
    """valuesᵀ·V⁻¹·values and log det V, for V = F·Fᵀ; None unless F has a diagonal to gain by.

    Among the diagonal's rows V is D·(I + G·Gᵀ)·D, so both follow from a ridge regression on G. The
    other rows are then taken given those.
    """
    if not isinstance(factor, Bordered) or not factor.diagonal.all():
        return None
    width, rows = factor.border.shape[1], np.column_stack([factor.border, values])
    own, rest = rows[factor.rows] / factor.diagonal[:, None], np.delete(rows, factor.rows, axis=0)
    ridge = triangularise(np.vstack([own, np.eye(width, width + 1)]))
    given = rest[:, :-1] @ invert_upper(ridge[:-1, :-1]) if len(rest) else rest[:, :-1]
    r = triangularise(given.T)
    left = solve_upper(r, rest[:, -1] - given @ ridge[:-1, -1], transposed=True)
    log_determinant = sum(map(log_volume, (ridge[:-1, :-1], r))) + _log_squares(factor.diagonal)
    return float(ridge[-1, -1]) ** 2 + sum_of_squares(left), log_determinant

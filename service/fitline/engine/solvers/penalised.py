"""Least squares under quadratic penalties whose strengths REML chooses, from the summary alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from scipy import linalg, sparse

from fitline.engine.factor import EXACT_ROUNDINGS, independent_columns, rough_sizes
from fitline.engine.linalg import (
    EPSILON,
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
from fitline.engine.penalties import Penalty, unpenalised
from fitline.engine.reml import tune
from fitline.engine.solution import Line, Shrinkage, Smoothing, Solution
from fitline.engine.summary import Summary

_EXACT = 100 * EXACT_ROUNDINGS * EPSILON


@dataclass
class Tuning:
    """Carries the strengths from one solve to the next, as the rows are reweighted."""

    plain: Summary  # of the rows as they are, which sets the ridge's scales
    variance: float | None  # of the errors, if it is known
    logs: Vector | None = None
    frozen: bool = False


def solve(
    summary: Summary,
    penalties: Sequence[Penalty],
    *,
    ridge: bool = False,
    alpha: float | None = None,
    tuning: Tuning | None = None,
) -> Solution:
    """With an intercept. `ridge` also shrinks the plain columns, standardised: by `alpha` as the
    ridge solver does, or by a tuned strength. Each curve's straight line then gets its own."""
    problem = _Problem(summary, penalties)
    z, diagonals, fixed = problem.z, problem.diagonals, np.zeros(problem.size)
    is_shrunk = diagonals.any(axis=0)
    is_free = ~is_shrunk
    if ridge:
        squares = is_free * (_Problem(tuning.plain, penalties) if tuning else problem).squares()
        plain = squares * (np.arange(problem.size) < problem.ends[0])
        diagonals = np.vstack([diagonals, np.diag(squares)[squares > plain]])
        if alpha is None and plain.any():
            diagonals = np.vstack([diagonals, plain])
        else:
            alpha = alpha or 0.0
            fixed = alpha * plain
        is_shrunk = diagonals.any(axis=0) | (fixed > 0)
        is_free = ~is_shrunk
    free, dependencies = problem.independent(np.flatnonzero(is_free))
    order = np.concatenate([free, np.flatnonzero(is_shrunk)])
    r = _square(triangularise(np.column_stack([z[:, order], summary.r[:, -1]])))
    diagonals, fixed = diagonals[:, order], fixed[order]
    strengths = _strengths(
        r, summary.n, len(free), diagonals, fixed, tuning or Tuning(summary, None)
    )
    precision = strengths @ diagonals + fixed

    roots = np.sqrt(precision)
    whole = add_rows(r, np.diag(np.append(roots, 0.0))[len(free) : -1])
    beta, inverse = solve_upper(whole[:-1, :-1], whole[:-1, -1]), invert_upper(whole[:-1, :-1])
    if summary.spreads[-1] <= EXACT_ROUNDINGS * EPSILON * summary.sizes[-1]:
        beta[:] = 0.0
    rss = sum_of_squares(r[:, :-1] @ beta - r[:, -1])
    # With P this, the fit keeps I − P·Pᵀ of each coefficient, up to a change of scale.
    prior = roots[:, None] * inverse
    edf, flexibility = np.zeros((2, problem.size))
    edf[order] = 1 - np.square(prior).sum(axis=1)
    flexibility[order] = 1 - np.square(prior @ prior.T).sum(axis=1)
    basis, total = problem.basis[:, order], float(edf.sum())
    if ridge and alpha is None:
        alpha = float(strengths[-1])
    return Solution(
        line=Line.of(summary.shift, basis @ beta),
        rss=0.0 if rss <= (_EXACT * summary.sizes[-1]) ** 2 else rss,
        hat=basis @ inverse,
        shrinkage=Shrinkage("alpha", alpha or 0.0, total, 0.0) if ridge else None,
        smoothing=Smoothing(
            effective_df=total,
            edf=problem.by_penalty(edf),
            flexibility=problem.by_penalty(flexibility),
            strengths=strengths[: len(problem.diagonals)],
            prior=prior[len(free) :],
            unestimated=problem.plain[~np.isin(np.arange(1, problem.ends[0]), order)],
            dependencies=problem.basis @ dependencies,
        ),
    )


class _Problem:
    """The design in the penalties' bases: the ones, the plain columns, then each penalty's."""

    def __init__(self, summary: Summary, penalties: Sequence[Penalty]) -> None:
        self.plain = unpenalised(summary.n_columns, penalties)
        first = len(self.plain) + 1
        blocks = [sparse.eye_array(first), *(sparse.coo_array(one.basis) for one in penalties)]
        positions = np.concatenate([[-1], self.plain, *(one.columns for one in penalties)])
        self.basis = sparse.csr_array(sparse.block_diag(blocks))[np.argsort(positions)]
        self.z: Matrix = summary.r[:, :-1] @ self.basis
        self.size = self.z.shape[1]
        self.diagonals = linalg.block_diag(np.zeros((0, first)), *(p.diagonals for p in penalties))
        self.ends = list(accumulate((one.basis.shape[1] for one in penalties), initial=first))
        self.sizes: Vector = np.append(0.0, rough_sizes(summary)[:-1]) @ abs(self.basis)

    def squares(self) -> Vector:
        """Each column's about its mean; zero for one that is constant up to rounding."""
        spreads = norms(self.z[1:], axis=0)
        return np.where(spreads > _EXACT * self.sizes, np.square(spreads), 0.0)

    def independent(self, columns: Indices) -> tuple[Indices, Matrix]:
        """Those that do not follow from earlier ones, and how each of the others does."""
        r = triangularise(self.z[:, columns])
        _, keep, combinations = independent_columns(r, self.sizes[columns])
        dependencies = np.zeros((self.size, combinations.shape[1]))
        dependencies[columns] = combinations
        return columns[keep], dependencies

    def by_penalty(self, values: Vector) -> Vector:
        return np.array([max(0.0, values[start:end].sum()) for start, end in pairwise(self.ends)])


def _square(r: Matrix) -> Matrix:
    return np.pad(r, ((0, r.shape[1] - len(r)), (0, 0)))


def _strengths(
    r: Matrix, n: int, n_free: int, diagonals: Matrix, fixed: Vector, tuning: Tuning
) -> Vector:
    """The free columns come first in `r`. Made orthonormal, and taken out of the target, they
    leave REML's choice as it was, and cost the Gram matrix no digits."""
    if len(diagonals) == 0:
        return np.zeros(0)
    if tuning.frozen and tuning.logs is not None:
        return np.exp(tuning.logs)
    r = r.copy()
    r[:n_free, :n_free], r[:n_free, -1] = np.eye(n_free), 0.0
    r[:, -1] /= (length := float(norms(r[:, -1:], axis=0)[0]) or 1.0)
    variance = tuning.variance and tuning.variance / length**2
    gram = r.T @ r + np.diag(np.append(fixed, 0.0))
    # `tune` takes a column under a fixed penalty for a free one, which would use up a row.
    tuned = tune(gram, n + int((fixed > 0).sum()), diagonals, tuning.logs, variance=variance)
    tuning.logs = tuned.log_strengths
    return np.exp(tuning.logs)

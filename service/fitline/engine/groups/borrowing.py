"""Empirical Bayes for the groups that cannot stand alone.

Each group's coefficients are taken as a draw from one t distribution, and its error variance from
one inverse χ². Both are learnt from all the groups. A group's own rows then move it from the usual
coefficients as far as they warrant, and not at all along a direction in which they never vary.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from fitline.engine.bordered import dense
from fitline.engine.factor import Factor
from fitline.engine.groups.lines import Cause, Lines
from fitline.engine.groups.stack import Stack, back_substitute, squares, times, triangles
from fitline.engine.linalg import Indices, Matrix, Vector, as_triangle, invert_upper

# The degrees of freedom of the two distributions.
_TAILS, _VARIANCE_DF = 4.0, 5.0
_LEARNING_ROUNDS, _GROUP_ROUNDS = 10, 3
_MOST_GROUPS, _LEAST_GROUPS, _MOST_OPERATIONS = 500, 30, 20_000_000
# Of the pooled model's error variance. It keeps an exact fit from dividing by zero.
_LEAST_VARIANCE = 1e-20


@dataclass(frozen=True)
class _Posterior:
    offset: Matrix  # from the prior's mean
    root: Matrix  # of the covariance
    rss: Vector
    df: Vector
    distance: Vector  # the expected square of the offset, in the prior's own measure


@dataclass(frozen=True)
class Prior:
    """Its coefficients are what a group adds to the pooled model's, in a `basis` that makes the
    pooled columns orthonormal, and in a `unit` of the pooled model's error."""

    pooled: Factor
    basis: Matrix
    unit: float
    mean: Vector
    scatter: Matrix
    variance: float
    n_groups: int

    def lines(self, stack: Stack) -> Lines:
        stack = stack.shifted_to(self.pooled.summary.shift)
        rows, variance, weight = self._rows(stack), np.full(len(stack), self.variance), np.ones(1)
        found = self._posterior(rows, stack.n, variance, weight)
        for _ in range(_GROUP_ROUNDS - 1):
            variance, weight = self._variance_and_weight(found)
            found = self._posterior(rows, stack.n, variance, weight)
        # Slopes that moved for a lone row would give its features away, so only its level moves.
        offset, lone = found.offset.copy(), stack.n == 1
        offset[lone] = 0.0
        if self.pooled.intercept:
            first = rows[lone, 0, :-1]
            offset[lone, 0] = (first * found.offset[lone]).sum(axis=1) / first[:, 0]
        theta = self.pooled.solve() + self.unit * (self.mean + offset) @ self.basis.T
        hat = self._square(self.basis @ found.root / np.sqrt(variance)[:, None, None])
        lines = Lines.of(stack, theta, hat)
        return replace(lines, variance=variance * self.unit**2, df=found.df.round(1) + _VARIANCE_DF)

    def unseen(self, theta: Vector) -> Lines:
        """The pooled model, as unsure as the groups are spread about it."""
        spread = np.column_stack([np.linalg.cholesky(self.scatter), self.mean])
        hat = self._square(self.basis @ as_triangle(spread)[None] / math.sqrt(self.variance))
        lines = Lines.of(Stack.of_one(self.pooled.summary), theta[None], hat)
        variance, df, cause = self.variance * self.unit**2, min(_TAILS, self.n_groups), Cause.unseen
        numbers = np.array([[variance], [df], [cause]])
        return replace(lines, variance=numbers[0], df=numbers[1], cause=numbers[2])

    def _square(self, hat: Matrix) -> Matrix:
        whole = np.zeros((len(hat), self.pooled.size, self.pooled.size))
        whole[:, :, self.pooled.kept] = hat
        return whole

    def _rows(self, stack: Stack) -> Matrix:
        """[X y] of each group, in the prior's terms. The stack is at the pooled shift."""
        design = stack.r[:, :, :-1]
        residual = (stack.r[:, :, -1] - design @ self.pooled.solve()) / (self.unit or math.inf)
        return np.concatenate([design @ self.basis, residual[:, :, None]], axis=2)

    def _posterior(self, rows: Matrix, n: Vector, variance: Vector, weight: Vector) -> _Posterior:
        design, rank = rows[:, :, :-1], len(self.mean)
        residual, sigma = rows[:, :, -1] - design @ self.mean, np.sqrt(variance)[:, None]
        whitener = invert_upper(np.asarray(np.linalg.cholesky(self.scatter).T, np.float64)).T
        both = np.zeros((len(rows), rows.shape[1] + rank, rank + 1))
        both[:, rank:, :-1], both[:, rank:, -1] = design / sigma[:, None], residual / sigma
        both[:, :rank, :-1] = np.sqrt(weight)[:, None, None] * whitener
        offset, root = back_substitute(triangles(both))
        unsettled = squares(whitener @ root).sum(axis=1)
        return _Posterior(
            offset,
            root,
            rss=squares(residual - times(design, offset)),
            df=np.maximum(n - rank + weight * unsettled, 0.0),
            distance=squares(offset @ whitener.T) + unsettled,
        )

    def _variance_and_weight(self, found: _Posterior) -> tuple[Vector, Vector]:
        variance = (_VARIANCE_DF * self.variance + found.rss) / (_VARIANCE_DF + found.df)
        return variance, (_TAILS + len(self.mean)) / (_TAILS + found.distance)


def learn_prior(stack: Stack, pooled: Factor, within: Factor) -> Prior:
    """By EM on a sample of the groups. `within` gives each its own level, and common slopes."""
    rank, n_groups, n = pooled.rank, len(stack), pooled.summary.n
    unit = math.sqrt(pooled.rss_above(1.0) / max(pooled.df_resid, 1))
    spare = n - within.rank - (n_groups - 1) * pooled.intercept
    noise = within.least_rss / spare / unit**2 if unit and spare > 2 else 0.5
    noise = max(noise, _LEAST_VARIANCE)
    start = np.diag(np.where(pooled.kept == 0, 1.0, noise / max(rank, 1)))
    basis = dense(pooled.inverse) * math.sqrt(n)
    prior = Prior(pooled, basis, unit, np.zeros(rank), start, noise, n_groups)
    if rank == 0:
        return prior
    most = np.clip(_MOST_OPERATIONS // pooled.size**3, _LEAST_GROUPS, _MOST_GROUPS)
    # A lone row says little of how the groups differ.
    sample = stack.take(spaced(np.minimum(stack.n, rank + 1) - 0.9, int(most)))
    rows = prior._rows(sample.shifted_to(pooled.summary.shift))
    gram = rows[:, :, :-1].transpose(0, 2, 1) @ rows[:, :, :-1]
    variance, weight = np.full(len(sample), noise), np.ones(len(sample))
    # The start counts as so many more groups. A few cannot then make the scatter singular, nor,
    # with many coefficients, bend it to their own errors, which would then look too small.
    trust = max(1.0, (rank - 1) ** 2 / len(sample) / 2)
    for _ in range(_LEARNING_ROUNDS):
        found = prior._posterior(rows, sample.n, variance, weight)
        covariance = found.root @ found.root.transpose(0, 2, 1)
        # The mean moves to its generalised least squares value, which EM would only creep to.
        pulls = np.einsum("g,gij->ij", weight / variance, covariance @ gram)
        step = np.linalg.lstsq(pulls, weight @ found.offset)[0]
        offsets = found.offset - times(covariance @ gram, step) / variance[:, None]
        second = (weight * offsets.T) @ offsets + np.einsum("g,gij->ij", weight, covariance)
        scatter = (second + trust * start) / (max(weight.sum(), 1.0) + trust - 1)
        shares = 1 / (_VARIANCE_DF + found.df)
        usual = (shares @ found.rss + _LEAST_VARIANCE) / (shares @ found.df + _LEAST_VARIANCE)
        variance, weight = prior._variance_and_weight(found)
        prior = replace(
            prior,
            mean=prior.mean + step,
            scatter=scatter,
            variance=max(float(usual), _LEAST_VARIANCE),
        )
    return replace(prior, scatter=prior.scatter * (1 + 1 / len(sample)))


def spaced(weights: Vector, most: int) -> Indices:
    """Up to so many positions, evenly spaced by weight."""
    if len(weights) <= most:
        return np.arange(len(weights))
    totals = np.cumsum(weights)
    return np.unique(np.searchsorted(totals, (np.arange(most) + 0.5) * totals[-1] / most))

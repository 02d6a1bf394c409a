"""The S-estimate of a sample of rows: the fit whose residuals have the least scale.

The search is that of Salibian-Barrera and Yohai (2006), with two more starts that need no luck:
a Huber fit of all the rows, and one of the rows whose features are usual. A random subset only
corrects one of those along the directions that it spans, so no subset is singular, however many
levels it lacks. Matrices hold one candidate in each row.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from fitline.engine.blocks import Block
from fitline.engine.linalg import EPSILON, Indices, Matrix, Vector, invert_upper, norms
from fitline.engine.mm.bisquare import S_CUTOFF, closeness, log_scale_step, rough_scale
from fitline.engine.shifted import ShiftedBlock

# A scale this far below the target's usual size is rounding, and the fit is exact.
ROUNDING = 1e-12
_SCREENED_ROWS, _ROWS_A_COLUMN = 400, 8
_MOST_CELLS = 8_000_000
_SETTLED = 1e-4


@dataclass(frozen=True)
class Effort:
    huber_steps: int
    subsets: int
    finalists: int
    final_steps: int


THOROUGH = Effort(huber_steps=8, subsets=500, finalists=30, final_steps=60)
QUICK = Effort(huber_steps=3, subsets=20, finalists=2, final_steps=2)


@dataclass(frozen=True)
class Start:
    theta: Vector
    scale: float
    least_scale: float  # below which residuals are rounding


@np.errstate(all="ignore")
def s_estimate(block: Block, shift: Vector, kept: Indices, seed: int, effort: Effort) -> Start:
    """`kept` are the positions, among the ones column and the design's, that get a coefficient."""
    shifted = ShiftedBlock(block, shift)
    z, unit = shifted.expanded()[:, kept], float(_usual_sizes(shifted.y[None])[0])
    basis = _conditioning(z)
    rows = _Rows(z @ basis, shifted.y / unit)
    fits = rows.huber_fits(np.array([np.ones(len(z)), _usualness(block)]), effort.huber_steps)
    if basis.size:
        fits = np.vstack([fits, _best_of_subsets(rows, fits, np.random.default_rng(seed), effort)])
    fits, scales = rows.descend(fits, min(5, effort.final_steps))
    for most in (effort.finalists // 4, 1):
        best = rows.ranking(fits, scales)[: max(1, min(most, _MOST_CELLS // max(1, z.size)))]
        if (steps := effort.final_steps - 5) > 0:
            fits, scales = rows.descend(rows.with_every_direction(fits[best]), steps, scales[best])
    theta, best = np.zeros(len(shift)), rows.ranking(fits, scales)[0]
    theta[kept] = basis @ fits[best] * unit
    origin = abs(shift[-1]) + float(np.abs(theta[1:]) @ np.abs(shift[:-1]))
    least = ROUNDING * unit + 8 * EPSILON * origin * float(np.median(shifted.root_weights))
    return Start(theta, max(float(scales[best]) * unit, least), least)


def _usual_sizes(series: Matrix) -> Vector:
    """The median size of each series' values, other than zeros."""
    sizes, n = np.sort(np.abs(series)), series.shape[1]
    middles = sizes[np.arange(len(sizes)), n - 1 - np.count_nonzero(sizes, axis=1) // 2]
    return np.where(middles > 0, middles, 1.0)


def _conditioning(z: Matrix) -> Matrix:
    """A basis in which the usual rows are well conditioned, however far out the others are."""
    if not z.size:
        return np.zeros((0, 0))
    sizes = _usual_sizes(z.T)
    scaled = z / sizes
    scaled /= np.maximum(norms(scaled, axis=1), 1.0)[:, None]
    r, order = linalg.qr(scaled, mode="r", pivoting=True, overwrite_a=True, check_finite=False)
    rank = int(np.count_nonzero(np.abs(r.diagonal()) > 1e-13 * abs(r[0, 0])))
    basis = np.zeros((len(sizes), rank))
    basis[order[:rank]] = invert_upper(np.asarray(r[:rank, :rank], np.float64))
    return basis / sizes[:, None]


def _usualness(block: Block) -> Vector:
    """1 for the half of the rows whose features are nearest their medians, and soon 0 beyond."""
    series, middle = block.stacked(), len(block.y) // 2
    sizes = np.abs(series - np.partition(series, middle)[:, middle, None])
    spreads = np.partition(sizes, middle)[:, middle]
    distances = np.square(sizes[spreads > 0] / spreads[spreads > 0, None]).sum(axis=0)
    return np.asarray(np.fmin(np.partition(distances, middle)[middle] / distances, 1.0) ** 3)


@dataclass(frozen=True)
class _Rows:
    z: Matrix
    y: Vector

    def take(self, chosen: Indices) -> Self:
        return replace(self, z=self.z[chosen], y=self.y[chosen])

    def residuals(self, fits: Matrix) -> Matrix:
        return self.y - fits @ self.z.T

    def step(self, residuals: Matrix, weights: Matrix) -> Matrix:
        weighted = self.z.T * weights[:, None, :]
        return _damped_solve(weighted @ self.z, np.matvec(weighted, residuals))

    def ranking(self, fits: Matrix, scales: Vector) -> Indices:
        """Exact fits have one scale, and the best of them passes through the most rows."""
        missed = np.count_nonzero(np.abs(self.residuals(fits)) > ROUNDING, axis=1)
        return np.lexsort((missed, scales))

    def huber_fits(self, priors: Matrix, steps: int) -> Matrix:
        fits, middle = np.zeros((len(priors), self.z.shape[1])), len(self.y) // 2
        for _ in range(steps):
            sizes = np.abs(residuals := self.residuals(fits))
            corners = np.maximum(np.partition(sizes, middle)[:, middle, None] / 2, ROUNDING)
            fits += self.step(residuals, priors * corners / np.maximum(sizes, corners))
        return fits

    def descend(
        self, fits: Matrix, steps: int, scales: Vector | None = None
    ) -> tuple[Matrix, Vector]:
        """Reweighted steps, each of which lowers a candidate's scale."""
        residuals, df = self.residuals(fits), max(1, len(self.y) - self.z.shape[1])
        scales = np.maximum(rough_scale(residuals, df), ROUNDING) if scales is None else scales

        def rescaled(scales: Vector) -> Vector:
            change = log_scale_step(closeness(residuals, S_CUTOFF * scales[:, None]), df)
            return np.maximum(scales * np.exp(change), ROUNDING)

        for _ in range(steps):
            weights = np.square(closeness(residuals, S_CUTOFF * scales[:, None]))
            fits = fits + self.step(residuals, weights)
            residuals, before = self.residuals(fits), scales
            # A fit that has just become exact would otherwise take many steps to show it.
            scales = rescaled(np.clip(scales, *_bounds(rough_scale(residuals, df))))
            if (np.abs(scales / before - 1) < _SETTLED**2 * len(fits) ** 2).all():
                break
        return fits, rescaled(rescaled(scales))

    def with_every_direction(self, fits: Matrix) -> Matrix:
        """Where no row near a fit settles a coefficient, as in a level whose two rows disagree,
        moves the fit onto the middle one of the rows that could."""
        fits, df = fits.copy(), max(1, len(self.y) - self.z.shape[1])
        directions = self.z / norms(self.z, axis=1).clip(1e-300)[:, None]
        for fit in fits:
            residuals = self.residuals(fit)
            reach = S_CUTOFF * max(float(rough_scale(residuals, df)), ROUNDING)
            near = directions[np.abs(residuals) < reach]
            strengths, axes = np.linalg.eigh(near.T @ near)
            free = axes[:, strengths < 1e-11]
            for _ in range(free.shape[1]):
                parts = directions @ free
                axis = free @ parts[np.argmax(np.vecdot(parts, parts))]
                along = self.z @ axis
                moved = np.flatnonzero(np.abs(directions @ axis) > 1e-6 * np.linalg.norm(axis))
                if len(moved):
                    moves = np.sort(self.residuals(fit)[moved] / along[moved])
                    fit += moves[len(moves) // 2] * axis
                    free = free - np.outer(axis, axis @ free) / (axis @ axis)
        return fits


def _bounds(rough: Vector) -> tuple[Vector, Vector]:
    """A bisquare scale is never far below the median residual, and seldom far above it."""
    return np.maximum(rough / 3, ROUNDING), np.maximum(rough * 100, ROUNDING)


def _best_of_subsets(
    rows: _Rows, bases: Matrix, generator: np.random.Generator, effort: Effort
) -> Matrix:
    n, width = rows.z.shape
    rows = rows.take(generator.permutation(n)[: max(_SCREENED_ROWS, _ROWS_A_COLUMN * width)])
    count = min(effort.subsets, _MOST_CELLS // rows.z.size)
    chosen = np.argpartition(generator.random((count, len(rows.y))), width - 1)[:, :width]
    z, fits = rows.z[chosen], bases[np.arange(count) % len(bases)]
    fits = fits + _damped_solve(z.mT @ z, np.vecmat(rows.y[chosen] - np.matvec(z, fits), z))
    fits, scales = rows.descend(fits, 1 + (effort.finalists > 2))
    return np.asarray(fits[np.argsort(scales)[: effort.finalists]])


def _damped_solve(grams: Matrix, moments: Matrix) -> Matrix:
    """No step is taken along a direction that the rows do not span."""
    diagonals = np.einsum("kii->ki", grams)
    diagonals += 1e-12 * diagonals + 1e-20
    return np.asarray(np.linalg.solve(grams, moments[..., None])[..., 0])

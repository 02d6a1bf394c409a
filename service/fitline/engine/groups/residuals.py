"""The pass that gathers, for every group at once, the sums that its checks need."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, islice, product
from typing import Self

import numpy as np

from fitline.engine.diagnostics.assessment import MIN_DF
from fitline.engine.groups.batches import Batch, ByGroup
from fitline.engine.groups.lines import Lines
from fitline.engine.groups.stack import Stack, squares
from fitline.engine.linalg import Mask, Matrix, Vector
from fitline.engine.residuals import FULL_LEVERAGE

_DF_TO_JUDGE_INFLUENCE = 3
MOST_PAIRS = 66
# A quarter of a standard deviation wide. They are a little off centre, so that no whole number of
# an even design lies on an edge, where rounding would choose its side.
_BINS, _BINS_A_DEVIATION, _MEAN_AT = 16, 4, 8.0137
# A residual counts as no larger than this, so that an outlier is not taken for a pattern.
_CAPPED = 2.5


@dataclass(frozen=True)
class Probes:
    """Which design columns are tried as curves, and which pairs as products."""

    curves: list[int]
    pairs: list[tuple[int, int]]
    has_all_pairs: bool

    @classmethod
    def of(cls, numeric: Sequence[int], terms: Sequence[Sequence[int]]) -> Self:
        """With too many pairs, those of the terms with the fewest columns come first."""
        crossed = combinations(sorted(terms, key=len), 2)
        every = (pair for one, other in crossed for pair in product(one, other))
        pairs = list(islice(every, MOST_PAIRS + 1))
        return cls(list(numeric), pairs[:MOST_PAIRS], len(pairs) <= MOST_PAIRS)

    def sums_of_a_group(self, n_coefficients: int) -> int:
        count = 2 * (len(self.curves) + 1) + len(self.pairs)
        return count * (n_coefficients + 2) + 2 * _BINS * len(self.curves)


@dataclass(frozen=True)
class Sums(ByGroup):
    """Of residuals in units of their group's error, and of columns that are standardised in it."""

    probes: Matrix  # of each probe with: the orthonormal design, the residuals, and itself
    bins: Matrix  # of each curve's column: the weights, and the weighted residuals, in each bin
    drivers: Matrix  # of each driver of the spread with: one, the residuals' sizes, and itself
    moments: Matrix  # of the studentized residuals: powers 0 to 4; their sizes and those squared
    serial: Matrix  # products of neighbours; and how many neighbours share a time, or go back
    greatest: Matrix  # leverage, Cook's distance, and studentized residual of a row that pulls
    target: Matrix  # rows where it is: not 0 or 1, not whole, 0, 1 to 3, and fitted below 0
    lowest: Matrix  # the target and the fitted value, and then their negatives
    first: Matrix  # the residual and its time
    last: Matrix

    def joined(self, later: Self) -> Self:
        step = later.first[:, 1] - self.last[:, 1]
        across = np.column_stack([self.last[:, 0] * later.first[:, 0], step == 0, step < 0])
        return type(self)(
            self.probes + later.probes,
            self.bins + later.bins,
            self.drivers + later.drivers,
            self.moments + later.moments,
            self.serial + later.serial + across,
            np.maximum(self.greatest, later.greatest),
            self.target + later.target,
            np.minimum(self.lowest, later.lowest),
            self.first,
            later.last,
        )


@dataclass(frozen=True)
class Residuals:
    """The pass over the residuals of least squares fits."""

    probes: Probes
    lines: Lines
    means: Matrix
    scales: Matrix  # 1 over the standard deviations
    mean_weight: Vector

    @classmethod
    def of(cls, stack: Stack, lines: Lines, probes: Probes) -> Self:
        spreads, roots = stack.spreads, np.abs(stack.r[:, 0, :1])
        scales = np.divide(roots, spreads, out=np.zeros_like(spreads), where=spreads > 0)
        if not (lines.df >= MIN_DF).any():  # No group will be searched for patterns.
            probes = Probes.of([], [])
        return cls(probes, lines, stack.means, scales, stack.weight_sum / stack.n)

    @property
    def checkable(self) -> Mask:
        least = np.where(self.lines.cause == 0, _DF_TO_JUDGE_INFLUENCE, MIN_DF)
        return np.asarray((self.lines.rss > 0) & (self.lines.df >= least))

    def sums(self, batch: Batch) -> Sums:
        at, roots, real = batch.groups, batch.roots, batch.roots > 0
        lines, means, scales = self.lines.take(at), self.means[at], self.scales[at]
        z = np.empty((len(at), means.shape[1] + 1, roots.shape[1]))
        z[:, 0] = 1.0
        np.subtract(batch.values, means[:, :, None], out=z[:, 1:])
        # The design's orthonormal basis, then the fitted values.
        maps = np.concatenate([lines.hat, lines.coefficients[:, :, None]], axis=2)
        maps[:, 0] += (means[:, None, :-1] @ maps[:, 1:])[:, 0]
        maps[:, 0, -1] -= means[:, -1]
        basis = maps.transpose(0, 2, 1) @ z[:, :-1]
        residual = (z[:, -1] - basis[:, -1]) * roots / np.sqrt(lines.variance)[:, None]
        target = _target_sums(batch.values[:, -1], basis[:, -1] + means[:, -1:], real)
        z[:, -1] = basis[:, -1]
        levels = z[:, 1:] * scales[:, :, None]  # each column, then the fitted values
        basis[:, :-1] *= roots[:, None]
        basis[:, -1] = residual
        leverage = np.einsum("gpm,gpm->gm", basis[:, :-1], basis[:, :-1])
        free = real & (leverage < FULL_LEVERAGE)
        room = np.where(free, 1 - leverage, np.inf)
        studentized = residual / np.sqrt(room)
        square, sizes = np.square(studentized), np.minimum(np.abs(studentized), _CAPPED)
        powers = [free, studentized, square, square * studentized, square * square]
        pull = square * leverage / room
        deleted = square * (lines.df[:, None] - 1) / np.maximum(lines.df[:, None] - square, 1e-12)
        pulling = np.sqrt((deleted * (deleted * leverage > room)).max(axis=1))
        times = np.full(roots.shape, np.nan) if batch.times is None else batch.times
        ties = ((np.diff(times) == 0) & real[:, 1:]).sum(axis=1)
        lagged = (residual[:, 1:] * residual[:, :-1]).sum(axis=1)
        last = np.arange(len(at)), batch.n - 1
        roots = roots / np.sqrt(self.mean_weight[at, None])
        return Sums(
            self._probe_sums(levels, roots, basis),
            _bin_sums(levels, self.probes.curves, roots, residual.clip(-_CAPPED, _CAPPED)),
            _driver_sums(levels, free, sizes),
            np.column_stack([one.sum(axis=1) for one in [*powers, sizes]] + [squares(sizes)]),
            np.column_stack([lagged, ties, np.zeros(len(at))]),
            np.column_stack(
                [leverage.max(axis=1), pull.max(axis=1) / np.maximum(lines.parameters, 1), pulling]
            ),
            *target,
            np.column_stack([residual[:, 0], times[:, 0]]),
            np.column_stack([residual[last], times[last]]),
        )

    def _probe_sums(self, levels: Matrix, roots: Matrix, basis: Matrix) -> Matrix:
        curves, pairs = [*self.probes.curves, -1], self.probes.pairs
        series = levels.transpose(1, 0, 2)
        weighted = series * roots
        probes = np.empty((2 * len(curves) + len(pairs), *roots.shape))
        for place, (a, b) in enumerate([*zip(curves, curves, strict=True), *pairs]):
            np.multiply(weighted[a], series[b], out=probes[place])
        for place, curve in enumerate(curves):
            np.multiply(probes[place], series[curve], out=probes[place - len(curves)])
        probes = probes.transpose(1, 0, 2)
        return np.dstack([probes @ basis.transpose(0, 2, 1), squares(probes)])


def _bin_sums(levels: Matrix, curves: Sequence[int], roots: Matrix, residual: Matrix) -> Matrix:
    # As the parts of a complex number, both series are added up in one call.
    series = np.dstack([np.square(roots), roots * residual]).view(np.complex128).ravel()
    sums = np.zeros((len(levels), len(curves), _BINS, 2))
    totals = sums.view(np.complex128).ravel()
    firsts = np.arange(0, len(totals), _BINS).reshape(len(levels), len(curves), 1)
    for place, curve in enumerate(curves):
        bins = (levels[:, curve] * _BINS_A_DEVIATION + _MEAN_AT).clip(0, _BINS - 1).astype(np.intp)
        np.add.at(totals, (bins + firsts[:, place]).ravel(), series)
    return sums.swapaxes(2, 3)


def _driver_sums(levels: Matrix, free: Mask, sizes: Matrix) -> Matrix:
    """The drivers are each level, and its distance from its mean."""
    levels, against = levels * free[:, None], np.dstack([free, sizes])
    own = squares(levels)
    return np.hstack([np.dstack([one @ against, own]) for one in (levels, np.abs(levels))])


def _target_sums(y: Matrix, fitted: Matrix, real: Mask) -> tuple[Matrix, Matrix]:
    lowest = [y.min(axis=1), fitted.min(axis=1), -y.max(axis=1), -fitted.max(axis=1)]
    kinds = [(y != 0) & (y != 1), y != np.floor(y), y == 0, (y >= 1) & (y <= 3), fitted < 0]
    return np.column_stack([(one & real).sum(axis=1) for one in kinds]), np.column_stack(lowest)

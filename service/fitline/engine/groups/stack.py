"""Each group's summary, in one array, and the linear algebra of such arrays."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fitline.engine.factor import EXACT_ROUNDINGS
from fitline.engine.groups.batches import Batch, ByGroup
from fitline.engine.linalg import EPSILON, Matrix, Vector, add_rows, slices
from fitline.engine.summary import Summary


@dataclass(frozen=True)
class Stack(ByGroup):
    """The fields of `Summary`."""

    r: Matrix
    shift: Matrix
    n: Vector
    log_weight_sum: Vector

    @classmethod
    def of(cls, batch: Batch) -> Self:
        """Each shift is its group's first row, so that a constant cancels exactly."""
        shift, roots = batch.values[:, :, 0], batch.roots
        r = triangles(batch.shifted(shift).transpose(0, 2, 1))
        logs = np.log(roots, out=np.zeros_like(roots), where=(roots > 0) & (roots != 1))
        return cls(r, shift, batch.n.astype(np.float64), 2 * logs.sum(axis=1))

    @classmethod
    def of_one(cls, summary: Summary) -> Self:
        numbers = np.array([[summary.n], [summary.log_weight_sum]])
        return cls(triangles(summary.r[None]), summary.shift[None], numbers[0], numbers[1])

    def joined(self, later: Self) -> Self:
        r = triangles(np.concatenate([self.r, later.shifted_to(self.shift).r], axis=1))
        logs = self.log_weight_sum + later.log_weight_sum
        return replace(self, r=r, n=self.n + later.n, log_weight_sum=logs)

    def shifted_to(self, shift: Matrix) -> Self:
        r = self.r.copy()
        r[:, 0, 1:] += r[:, 0, :1] * (self.shift - shift)
        return replace(self, r=r, shift=shift + np.zeros_like(self.shift))

    def centred(self) -> Self:
        """With shifts that are no row's own values."""
        return self.shifted_to(self.means)

    def for_model(self, intercept: bool) -> Self:
        return self if intercept else self.shifted_to(np.zeros(1))

    @property
    def weight_sum(self) -> Vector:
        return np.square(self.r[:, 0, 0])

    @property
    def means(self) -> Matrix:
        return np.asarray(self.shift + self.r[:, 0, 1:] / self.r[:, 0, :1])

    @property
    def spreads(self) -> Matrix:
        return np.sqrt(squares(self.r[:, 1:, 1:].transpose(0, 2, 1)))

    @property
    def sizes(self) -> Matrix:
        return np.asarray(np.hypot(self.spreads, self.r[:, 0, :1] * self.means))

    def lengths(self, intercept: bool) -> Matrix:
        return self.spreads if intercept else self.sizes

    def tss(self, intercept: bool) -> Vector:
        """0 for a constant target."""
        length = self.lengths(intercept)[:, -1]
        return np.where(length <= EXACT_ROUNDINGS * EPSILON * self.sizes[:, -1], 0.0, length**2)

    def summary(self, group: int) -> Summary:
        n = int(self.n[group])
        return Summary(self.r[group, :n], self.shift[group], n, float(self.log_weight_sum[group]))

    def pooled(self) -> tuple[Summary, Summary]:
        """Of all the rows; and of all the rows once every group is moved to the overall means."""
        width, roots, means = self.r.shape[1], self.r[:, 0, :1], self.means
        centre = np.average(means, axis=0, weights=self.weight_sum)
        centre = np.where(np.ptp(means, axis=0) == 0, means[0], centre)
        within = np.zeros((width, width))
        for here in slices(len(self)):
            within[1:, 1:] = add_rows(within[1:, 1:], np.concatenate(self.r[here, 1:, 1:]))
        between = np.hstack([roots, roots * (self.shift - centre) + self.r[:, 0, 1:]])
        whole = add_rows(within, between)
        within[0, 0] = whole[0, 0]
        n, logs = int(self.n.sum()), float(self.log_weight_sum.sum())
        return Summary(whole, centre, n, logs), Summary(within, centre, n, logs)


def triangles(rows: Matrix) -> Matrix:
    """For each matrix, the square R with RᵀR = rowsᵀ·rows."""
    r, (count, height, width) = np.asarray(np.linalg.qr(rows, mode="r")), rows.shape
    if height >= width:
        return r
    return np.concatenate([r, np.zeros((count, width - height, width))], axis=1)


@np.errstate(all="ignore")
def back_substitute(r: Matrix) -> tuple[Matrix, Matrix]:
    """For each triangle of [X y]: the coefficients and X's R⁻¹. Not finite if it is singular."""
    size = r.shape[1] - 1
    solved = np.tile(np.eye(size, size + 1), (len(r), 1, 1))
    solved[:, :, -1] = r[:, :-1, -1]
    for row in reversed(range(size)):
        solved[:, row] -= (r[:, row, None, row + 1 : -1] @ solved[:, row + 1 :])[:, 0]
        solved[:, row] /= r[:, row, row, None]
    return solved[:, :, -1], solved[:, :, :-1]


def times(matrices: Matrix, vectors: Matrix) -> Matrix:
    return np.asarray((matrices @ vectors[..., None])[..., 0])


def squares(values: Matrix) -> Matrix:
    """Summed over the last axis."""
    if values.shape[-1] > 50:  # long enough to pay for a call into BLAS
        return np.asarray(np.vecdot(values, values))
    return np.asarray(np.einsum("...i,...i->...", values, values))

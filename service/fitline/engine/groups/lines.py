"""Each group's equation, and predictions from it that do not depend on the rows beside them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from scipy import special

from fitline.engine.groups.batches import ByGroup
from fitline.engine.groups.stack import Stack, squares, times
from fitline.engine.linalg import Indices, Matrix, Vector, slices

_CACHED_CELLS = 200_000


class Cause(IntEnum):
    """Why a group does not stand on its own rows. The numbers are stored."""

    none = 0
    too_few_rows = 1
    constant_target = 2
    singular = 3
    nearly_singular = 4
    unseen = 5


@dataclass(frozen=True)
class Lines(ByGroup):
    """In the original units. Position 0 is the intercept, and design column j is position j + 1."""

    coefficients: Matrix
    hat: Matrix  # the coefficients' covariance is variance·hat·hatᵀ
    variance: Vector  # of an error, at a weight of one
    df: Vector  # of that variance
    parameters: Vector  # the trace of the hat matrix
    rss: Vector
    cause: Vector

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, stack: Stack, theta: Matrix, hat: Matrix) -> Self:
        """From a solution at the stack's shift."""
        design, shift = stack.r[:, :, :-1], stack.shift
        rss = squares(stack.r[:, :, -1] - times(design, theta))
        parameters = squares(design @ hat).sum(axis=1)
        coefficients, hat, df = theta.copy(), hat.copy(), stack.n - parameters
        coefficients[:, 0] += shift[:, -1] - (shift[:, :-1] * theta[:, 1:]).sum(axis=1)
        hat[:, 0] -= (shift[:, None, :-1] @ hat[:, 1:])[:, 0]
        return cls(coefficients, hat, rss / df, df, parameters, rss, np.zeros(len(rss)))

    def std_errors(self, groups: Indices | slice) -> Matrix:
        return np.sqrt(self.variance[groups, None] * squares(self.hat[groups]))

    def quantiles(self, groups: Indices | slice, level: float) -> Vector:
        """Of t, for an interval. They are slow to find, and many groups share one."""
        df = self.df[groups]
        distinct, places = np.unique(df, return_inverse=True) if len(df) > 1 else (df, slice(None))
        return np.asarray(-special.stdtrit(distinct, (1 - level) / 2)[places])

    def leverage(self, groups: Indices, columns: Sequence[Vector]) -> Vector:
        """At a weight of one."""
        z, leverage = np.column_stack([np.ones(len(groups)), *columns]), np.empty(len(groups))
        for here in slices(len(z), 1 + _CACHED_CELLS // z.shape[1] ** 2):
            leverage[here] = np.square(z[here, None] @ self.hat[groups[here]]).sum(axis=(1, 2))
        return leverage

    def leverage_of_one(self, group: int, values: Sequence[float]) -> float:
        return float(np.square(np.array([[1.0, *values]]) @ self.hat[group]).sum())


def predict(coefficients: Matrix, groups: Indices, columns: Sequence[Vector]) -> Vector:
    own = coefficients.take(groups, axis=0)
    total = own[:, 0].copy()
    for position, column in enumerate(columns, start=1):
        total += own[:, position] * column
    return total


def predict_one(coefficients: Matrix, group: int, values: Sequence[float]) -> float:
    """The same steps as `predict`, and so the same bits."""
    total, *slopes = coefficients[group].tolist()
    for slope, value in zip(slopes, values, strict=True):
        total += slope * value
    return float(total)

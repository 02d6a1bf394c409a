"""The base of the regularised solvers, which need only the centred and scaled summary."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from fitline.engine.factor import ALIAS_ROUNDINGS, EXACT_ROUNDINGS
from fitline.engine.linalg import EPSILON, Indices, Matrix, Vector, sum_of_squares, thin_svd
from fitline.engine.solution import Line, Shrinkage, Solution
from fitline.engine.summary import Summary


def varying_columns(summary: Summary, intercept: bool) -> Indices:
    lengths = summary.lengths(intercept)
    return np.flatnonzero((lengths > ALIAS_ROUNDINGS * EPSILON * summary.sizes)[:-1])


class Standardised:
    """A and b with ‖A·β − b‖² = RSS / Σw, for coefficients β of the standardised columns.

    If the summary is of working rows, Σw and the columns' scales are those of the `plain` rows.
    """

    def __init__(
        self, summary: Summary, intercept: bool, standardize: bool, plain: Summary | None = None
    ) -> None:
        summary = summary.for_model(intercept)
        self.summary, self.intercept = summary, intercept
        plain = plain or summary
        self.weight_sum = plain.weight_sum
        root = math.sqrt(self.weight_sum)
        lengths = np.append(plain.lengths(intercept)[:-1], summary.lengths(intercept)[-1])
        rounding = EPSILON * summary.sizes
        self.varying = varying_columns(plain, intercept)
        self.scale = lengths[self.varying] / root if standardize else np.ones(len(self.varying))
        rows = summary.r[int(intercept) :, 1:]
        self.a: Matrix = rows.T[self.varying].T  # with each column's numbers side by side
        self.a /= root * self.scale
        self.b: Vector = rows[:, -1] / root * (lengths[-1] > EXACT_ROUNDINGS * rounding[-1])
        self.lengths = (
            summary.lengths(intercept)[self.varying] / root / self.scale
        )  # of A's columns
        # The rounding error in each column of A.
        self.noise = ALIAS_ROUNDINGS * rounding[self.varying] / root / self.scale

    @cached_property
    def svd(self) -> tuple[Matrix, Vector, Matrix]:
        """U, the singular values that are more than rounding, and V."""
        u, values, vt = thin_svd(self.a)
        floor = EPSILON * max(self.a.shape) * values.max(initial=0.0)
        real = values > np.maximum(np.abs(vt) @ self.noise, floor)
        return u[:, real], values[real], vt[real].T

    def over_design(self, betas: Matrix) -> Matrix:
        """For each column β, the θ with z·θ = (standardised z)·β."""
        r = self.summary.r
        thetas = np.zeros((len(self.summary.shift), betas.shape[1]))
        thetas[self.varying + 1] = betas / self.scale[:, None]
        if self.intercept:
            thetas[0] = -(r[0, 1:-1] @ thetas[1:]) / r[0, 0]
        return thetas

    def thetas(self, betas: Matrix) -> Matrix:
        thetas = self.over_design(betas)
        if self.intercept:
            thetas[0] += self.summary.r[0, -1] / self.summary.r[0, 0]
        return thetas


class Shrinker(ABC):
    """A family of fits, from the most shrunken to the least."""

    parameter: ClassVar[Literal["alpha", "n_components"]] = "alpha"

    def __init__(self, data: Standardised, l1_ratio: float | None) -> None:
        self.data, self.l1_ratio = data, l1_ratio
        self.start: Vector | None = None  # a β near those wanted, for a solver that searches

    @abstractmethod
    def candidates(self) -> Vector:
        """The strengths worth cross-validating, simplest fit first."""

    @abstractmethod
    def path(self, strengths: Sequence[float]) -> Matrix:
        """One column β for each strength."""

    @abstractmethod
    def smoother(self, strength: float, beta: Vector) -> Matrix:
        """F such that A·F·Fᵀ·Aᵀ is the fit's hat matrix, exactly or to first order."""

    def uncrowded(self, strengths: Sequence[float]) -> int:
        """How many of these come before the fits that are costly, and near to passing through
        every row."""
        return len(strengths)

    def attainable(self, strength: float) -> float:
        return strength

    def explained(self, strength: float) -> Matrix | None:
        return None

    def solve(self, strength: float) -> Solution:
        data, strength = self.data, self.attainable(strength)
        betas = self.path([strength])
        beta, weight_sum = betas[:, 0], data.weight_sum
        smoother = self.smoother(strength, beta)
        hat = data.over_design(smoother)
        if data.intercept:
            ones = np.eye(len(hat), 1) * math.sqrt(weight_sum / data.summary.weight_sum)
            hat = np.column_stack([ones, hat])
        effective_df = int(data.intercept) + float(np.square(data.a @ smoother).sum())
        rss = sum_of_squares(data.a @ beta - data.b)
        exact = rss <= (ALIAS_ROUNDINGS * EPSILON) ** 2 * sum_of_squares(data.b)
        return Solution(
            line=Line.of(data.summary.shift, data.thetas(betas)[:, 0]),
            rss=0.0 if exact else rss * weight_sum,
            hat=hat / math.sqrt(weight_sum),
            shrinkage=Shrinkage(
                self.parameter, strength, effective_df, self.l1_ratio, self.explained(strength)
            ),
        )

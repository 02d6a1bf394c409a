"""What the solvers return."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fitline.engine import compensated
from fitline.engine.blocks import Block
from fitline.engine.bordered import Root
from fitline.engine.linalg import Indices, Matrix, Vector

# Told the stage, the work done and the work to do (None when unknown).
Progress = Callable[[str, int, int | None], None]


@dataclass(frozen=True)
class DescentOptions:
    """None leaves the choice to the solver."""

    standardize: bool = True
    seed: int = 0
    learning_rate: float | None = None
    max_epochs: int | None = None
    tolerance: float | None = None
    batch_size: int = 32
    progress: Progress | None = None


@dataclass(frozen=True)
class Line:
    """ŷ = shift_y + θ·[1, x − shift_x]. Kept shifted, so that timestamps lose no digits."""

    shift: Vector
    theta: Vector
    intercept: float  # in the original units

    @classmethod
    def of(cls, shift: Vector, theta: Vector, remainder: Vector | None = None) -> "Line":
        """`remainder` is θ's low-order part, which the intercept needs when terms cancel."""
        low = np.zeros(len(theta)) if remainder is None else remainder
        parts = (np.append(theta, 1.0), np.append(low, 0.0))
        multipliers = np.concatenate([[1.0], -shift[:-1], shift[-1:]])
        terms = np.concatenate(compensated.multiply(parts, compensated.exact(multipliers)))
        return cls(shift, theta, math.fsum(terms))

    @property
    def coefficients(self) -> Vector:
        return np.concatenate([[self.intercept], self.theta[1:]])


@dataclass(frozen=True)
class Descent:
    method: str
    converged: bool
    at_optimum: bool  # close enough for least squares inference to hold
    epochs: int
    updates: int
    seconds: float
    learning_rate: float
    costs: list[tuple[int, float]]
    least_cost: float
    excess_loss: float


@dataclass(frozen=True)
class TuningCurve:
    strengths: Vector
    rmse: Vector
    folds: int

    @property
    def best(self) -> float:
        """The simplest fit among those that differ from the best only by rounding."""
        return float(self.strengths[np.argmax(self.rmse <= self.rmse.min() * (1 + 1e-9))])


@dataclass(frozen=True)
class Shrinkage:
    parameter: Literal["alpha", "n_components"]
    strength: float
    effective_df: float
    l1_ratio: float | None = None
    explained: Matrix | None = None  # for each component: its share of X's variance, and of y's
    tuning: TuningCurve | None = None


@dataclass(frozen=True)
class Smoothing:
    effective_df: float  # the trace of the hat matrix, H
    edf: Vector  # each penalty's part of that
    flexibility: Vector  # each penalty's part of the trace of 2H − H², which its test uses
    strengths: Vector
    prior: Matrix  # the penalty as rows of the design, times `hat`
    unestimated: Indices  # the plain columns that have no coefficient
    dependencies: Matrix  # combinations of columns that neither the rows nor a penalty settle


@dataclass(frozen=True)
class AbsorbedDf:
    """The degrees of freedom taken by effects that have no columns."""

    whole: int = 0
    clustered: int = 0  # what clustered errors count of them


@dataclass(frozen=True)
class Solution:
    line: Line
    rss: float  # exactly 0 for an exact fit
    hat: Root  # a row's leverage is ‖z·hat‖²
    descent: Descent | None = None
    shrinkage: Shrinkage | None = None
    smoothing: Smoothing | None = None
    # Gives the working rows, if `rss` and `hat` are those of such rows.
    reweighting: Callable[[Block], Block] | None = None
    absorbed: AbsorbedDf = AbsorbedDf()

    @property
    def effective_df(self) -> float | None:
        """Of a fit that shrinks."""
        shrunk = self.smoothing or self.shrinkage
        return shrunk.effective_df if shrunk else None

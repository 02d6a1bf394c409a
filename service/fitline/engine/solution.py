"""What every solver is given, and what it returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitline.engine import compensated
from fitline.engine.blocks import RowSource
from fitline.engine.factor import Factor
from fitline.engine.linalg import Matrix, Vector

# Told the stage, the work done and the work to do (None when unknown).
Progress = Callable[[str, int, int | None], None]


@dataclass(frozen=True)
class Settings:
    """Each solver reads those that concern it; None leaves the choice to the solver."""

    standardize: bool = True
    seed: int = 0
    learning_rate: float | None = None
    max_epochs: int | None = None
    tolerance: float | None = None
    batch_size: int = 32
    strength: float | None = None  # `alpha`, or the number of components
    l1_ratio: float = 0.5
    progress: Progress | None = None


@dataclass(frozen=True)
class Problem:
    factor: Factor
    source: RowSource | None = None  # None when the rows are gone, as in an append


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
class Shrinkage:
    strength: float
    effective_df: float
    explained: Matrix | None = None  # for each component: its share of X's variance, and of y's


@dataclass(frozen=True)
class Solution:
    line: Line
    rss: float  # exactly 0 for an exact fit
    hat: Matrix  # a row's leverage is ‖z·hat‖²
    descent: Descent | None = None
    shrinkage: Shrinkage | None = None

    @property
    def is_least_squares(self) -> bool:
        return self.shrinkage is None and (self.descent is None or self.descent.at_optimum)


Solver = Callable[[Problem, Settings], Solution]

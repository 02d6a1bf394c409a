"""Durbin-Watson, Jarque-Bera, Breusch-Pagan and RESET, from sums gathered in one pass."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from fitline.engine.factor import Factor
from fitline.engine.inference.covariance import FTest
from fitline.engine.linalg import Matrix, Vector, sum_of_squares
from fitline.engine.products import aligned_empty, gram_matrix
from fitline.engine.residuals import ResidualBlock, TileCollector
from fitline.engine.shifted import ShiftedBlock
from fitline.engine.solution import Solution

# A sum of squares that shrinks below this share of its start has cancelled to nothing.
_CANCELLED = 1e-10
# The series that are summed against each other and against the design.
_ONE, _SQUARE, _FITTED_2, _RESIDUAL, _FITTED_3 = range(5)


@dataclass(frozen=True)
class ChiSquareTest:
    statistic: float
    df: int

    @property
    def p_value(self) -> float:
        return float(special.chdtrc(self.df, self.statistic))


def jarque_bera(n: int, skewness: float, excess_kurtosis: float) -> ChiSquareTest:
    return ChiSquareTest(n / 6 * (skewness**2 + excess_kurtosis**2 / 4), 2)


class ResidualSums(TileCollector):
    def __init__(self, factor: Factor, solution: Solution) -> None:
        summary, theta = factor.summary, solution.line.theta
        # Everything is summed in units near 1, so that fourth powers cannot overflow.
        self.unit = math.sqrt(solution.rss / summary.n) or 1.0
        line = np.append(theta, 0.0)
        fitted = summary.deviations_of(line) if factor.intercept else summary.times(theta)
        self.fitted_mean = summary.mean_of(line) if factor.intercept else 0.0
        self.fitted_unit = math.sqrt(sum_of_squares(fitted / math.sqrt(summary.weight_sum))) or 1.0
        self.weight_unit = math.sqrt(summary.weight_sum / summary.n)
        self.products = np.zeros((5, 5))
        self.with_design = np.zeros((5, factor.size))
        self.absolute = self.steps = 0.0
        self.ends: tuple[float, float] | None = None

    # A row of minute weight can have a fitted value whose powers overflow. RESET is then null.
    @np.errstate(over="ignore", invalid="ignore")
    def add_tile(self, tile: ShiftedBlock, fitted: Vector, scaled: Vector) -> None:
        # Few calls, since at each the other threads may take the interpreter and keep it.
        series = aligned_empty(5, len(scaled))
        series[_ONE] = 1.0
        np.divide(scaled, self.unit, out=series[_RESIDUAL])
        np.subtract(fitted, self.fitted_mean, out=series[_FITTED_3])
        series[_FITTED_3] /= self.fitted_unit
        np.square(series[_RESIDUAL:], out=series[_SQUARE:_RESIDUAL])
        if tile.block.weights is not None:
            series[_FITTED_2] *= tile.root_weights / self.weight_unit
        series[_FITTED_3] *= series[_FITTED_2]
        self.products += gram_matrix(series)
        self.with_design += tile.sums(series)

    def add(self, part: ResidualBlock) -> None:
        residual = part.scaled / self.unit
        self.absolute += float(np.abs(part.scaled).sum())
        self.steps += sum_of_squares(residual[1:] - residual[:-1])
        self._extend((float(residual[0]), float(residual[-1])))

    def merge(self, later: Self) -> None:
        self.products += later.products
        self.with_design += later.with_design
        self.absolute += later.absolute
        self.steps += later.steps
        if later.ends:
            self._extend(later.ends)

    def _extend(self, ends: tuple[float, float]) -> None:
        if self.ends:
            self.steps += (ends[0] - self.ends[1]) ** 2
        self.ends = ((self.ends or ends)[0], ends[1])

    def durbin_watson(self) -> float | None:
        squares = float(self.products[_RESIDUAL, _RESIDUAL])
        return self.steps / squares if squares > 0 else None

    def jarque_bera(self) -> ChiSquareTest | None:
        n = float(self.products[_ONE, _ONE])
        mean, second = (float(self.products[_ONE, i]) / n for i in (_RESIDUAL, _SQUARE))
        third, fourth = (float(self.products[_SQUARE, i]) / n for i in (_RESIDUAL, _SQUARE))
        variance = second - mean**2
        if variance <= _CANCELLED * second:
            return None
        skew = third - 3 * mean * second + 2 * mean**3
        kurtosis = fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4
        return jarque_bera(round(n), skew / variance**1.5, kurtosis / variance**2 - 3)

    def breusch_pagan(self, projected: Matrix) -> ChiSquareTest | None:
        """n·R² of the squared residuals on a constant and the √w-scaled design. `projected` is
        `with_design` for an orthonormal basis of that design."""
        gram, n = self._residual_gram(projected), float(self.products[_ONE, _ONE])
        squares = float(self.products[_SQUARE, _SQUARE])
        total = squares - float(self.products[_ONE, _SQUARE]) ** 2 / n
        unexplained, df = float(gram[_SQUARE, _SQUARE]), projected.shape[1] - 1
        if gram[_ONE, _ONE] > _CANCELLED * n:  # the design does not span the constant
            unexplained -= float(gram[_ONE, _SQUARE] ** 2 / gram[_ONE, _ONE])
            df += 1
        if df < 1 or df >= n - 1 or total <= _CANCELLED * squares:
            return None
        return ChiSquareTest(n * max(0.0, 1 - unexplained / total), df)

    @np.errstate(over="ignore", invalid="ignore")
    def reset(self, factor: Factor) -> FTest | None:
        """Whether the square and the cube of the fitted values would add to the model."""
        gram, gained, df = self._residual_gram(self.with_design @ factor.inverse), 0.0, 0
        rss = float(gram[_RESIDUAL, _RESIDUAL])
        for power in (_FITTED_2, _FITTED_3):
            if gram[power, power] > _CANCELLED * self.products[power, power]:
                gained += float(gram[power, _RESIDUAL] ** 2 / gram[power, power])
                gram = gram - np.outer(gram[power], gram[power]) / gram[power, power]
                df += 1
        df_resid = factor.df_resid - df
        if df == 0 or df_resid < 1 or rss - gained <= _CANCELLED * rss:
            return None
        return FTest(gained / df / ((rss - gained) / df_resid), df, df_resid)

    @np.errstate(over="ignore", invalid="ignore")
    def _residual_gram(self, projected: Matrix) -> Matrix:
        """The series' cross products once the design is regressed out of each."""
        return self.products - projected @ projected.T

"""Least squares on the assessment sample, where trying one more column is cheap."""

import copy
import math
from collections.abc import Callable

import numpy as np
from scipy import linalg, special
from scipy.linalg import lapack

from fitline.engine.blocks import Block
from fitline.engine.diagnostics.samples import RUN_LENGTH
from fitline.engine.elimination import Levels, levels_of
from fitline.engine.linalg import Matrix, Vector, invert_upper, sum_of_squares

# How often each check may raise a false alarm on a healthy model.
FALSE_ALARM_RATE = 0.01
# A unit column that shrinks below this when the model is regressed out is already in the model.
ALREADY_IN = 1e-9


class SampleFit:
    """Matrices here hold one series in each row, scaled by √w internally."""

    def __init__(self, sample: Block, series: Matrix, y: Vector, intercept: bool) -> None:
        self.sample, self.series, self.y, self.intercept = sample, series, y, intercept
        weights = np.ones(len(y)) if sample.weights is None else sample.weights
        self.roots = np.sqrt(weights / weights.mean())
        self.neighbours = np.diff(sample.rows) < RUN_LENGTH
        self.basis = np.zeros((0, len(y)))
        self.levels: Levels | None = None
        self.leverage, self.rank = np.zeros(len(y)), 0
        self.residual: Vector = self.roots * (y - y.mean() if intercept else y)
        if sample.coded:
            self._add_levels()
        elif intercept:
            self.basis = unit_length(self.roots[None, :])
            self.leverage, self.rank = np.square(self.basis[0]), 1
            self.residual = self.regress_out(self.residual)
        self._add_columns(series)

    @property
    def df(self) -> int:
        return len(self.y) - self.rank

    @property
    def rss(self) -> float:
        return sum_of_squares(self.residual)

    @property
    def fitted(self) -> Vector:
        return np.asarray(self.y - self.residual / self.roots)

    @property
    def studentized(self) -> Vector:
        """The residuals, adjusted for leverage but not scaled."""
        return self.residual / np.sqrt(np.maximum(1 - self.leverage, 1e-6))

    def plus(self, series: Matrix) -> "SampleFit":
        wider = copy.copy(self)
        wider._add_columns(series)
        return wider

    def of_target(self, sample: Block, y: Vector) -> "SampleFit":
        """The same columns, fitted to another target."""
        other = copy.copy(self)
        other.sample, other.y = sample, y
        other.residual = self.regress_out(self.roots * (y - y.mean() if self.intercept else y))
        return other

    def regress_out(self, scaled: Matrix) -> Matrix:
        if self.levels is not None:
            columns = np.array(np.atleast_2d(scaled).T, order="C")
            self.levels.remove(columns)
            scaled = columns.T.reshape(scaled.shape)
        return scaled - (scaled @ self.basis.T) @ self.basis

    def residualise(self, series: Matrix) -> Matrix:
        """The residuals on the model of each series, scaled to unit length first."""
        if self.intercept:
            series = series - series.mean(axis=1, keepdims=True)
        return self.regress_out(unit_length(series * self.roots))

    def serial_correlation(self, values: Vector) -> float:
        pairs, squares = int(self.neighbours.sum()), sum_of_squares(values)
        if pairs == 0 or squares == 0:
            return 0.0
        products = float((values[1:] * self.neighbours) @ values[:-1])
        return min(0.999, max(-0.999, products / squares * (len(values) - 1) / pairs))

    def p_value_of(self, wider: "SampleFit") -> float:
        """Whether the wider fit's extra columns matter. It takes the least favourable of the
        classical and the HC3 test, and allows for serial correlation, so that uneven spread,
        one outlier or a drifting series is not taken for curvature."""
        added = wider.basis[len(self.basis) :]
        if len(added) == 0 or wider.df < 1:
            return 1.0
        effects = added @ self.residual
        classical = sum_of_squares(effects) * wider.df / max(wider.rss, 1e-30 * self.rss)
        scores = added * (wider.residual / np.maximum(1 - wider.leverage, 1e-6))
        meat = scores @ scores.T + 1e-30 * self.rss * np.eye(len(added))
        robust = float(effects @ np.linalg.lstsq(meat, effects)[0])
        drift = self.serial_correlation(wider.residual) * self.serial_correlation(effects @ added)
        inflation = max(1.0, (1 + drift) / (1 - drift))
        statistic = min(classical, robust) / inflation / len(added)
        return float(special.fdtrc(len(added), wider.df, statistic))

    def _add_columns(self, series: Matrix) -> None:
        if len(series):
            self._add_residuals(self.residualise(series))

    def _add_residuals(self, residuals: Matrix) -> None:
        added = _orthonormal(residuals, self.regress_out)
        self.basis = np.vstack([self.basis, added])
        self.leverage = self.leverage + np.einsum("ij,ij->j", added, added)
        self.residual = self.residual - (added @ self.residual) @ added
        self.rank += len(added)

    def _add_levels(self) -> None:
        """The coded columns, with the intercept that holds their baselines."""
        self.levels = levels = levels_of(self.sample.coded, self.roots)
        self.leverage, self.rank = levels.leverage(), levels.rank
        self.residual = self.regress_out(self.residual)
        rest = np.vstack([levels.written_out().T, *[self.roots] * self.intercept])
        if len(rest):
            self._add_residuals(self.regress_out(unit_length(rest)))


def _orthonormal(series: Matrix, regress_out: Callable[[Matrix], Matrix]) -> Matrix:
    """A basis for residualised series. Cholesky is quicker, where it loses no digits."""
    upper, failed = lapack.dpotrf(series @ series.T)
    if not failed and np.abs(inverse := invert_upper(upper)).max() < 100:
        return inverse.T @ series
    # Regressed out once more, since little of some series is left.
    q, r, _ = linalg.qr(regress_out(series).T, mode="economic", pivoting=True, check_finite=False)
    return np.asarray(q.T[np.abs(r.diagonal()) > ALREADY_IN])


def lengths(series: Matrix) -> Vector:
    """To divide by, so 1 in place of 0."""
    squares = np.vecdot(series, series)
    return np.asarray(np.sqrt(squares + (squares == 0)))


def unit_length(series: Matrix) -> Matrix:
    return np.asarray(series * (1 / lengths(series))[..., None])


def standardised(series: Matrix, *, centre: bool = True) -> Matrix:
    if centre:
        series = series - series.mean(axis=-1, keepdims=True)
    return unit_length(series) * math.sqrt(series.shape[-1])

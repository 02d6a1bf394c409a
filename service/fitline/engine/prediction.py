"""Predictions that are the same to the bit, whichever batch a row is in."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from fitline.engine.blocks import Block
from fitline.engine.bordered import Root
from fitline.engine.inference.covariance import Covariance, is_blind
from fitline.engine.levels import Coded, dense_positions
from fitline.engine.linalg import EPSILON, Mask, Matrix, Vector
from fitline.engine.quadratic import QuadraticForm
from fitline.engine.solution import Line
from fitline.engine.summary import Summary


class Predictor:
    def __init__(
        self,
        line: Line,
        layout: Sequence[Coded],
        hat: Root | None,
        covariance: Callable[[], Covariance | None] | None,
        dependencies: Matrix,
        summary: Summary,
    ) -> None:
        self.line, self.layout, self.hat = line, layout, hat
        self.dependencies, self.summary, self._make_covariance = dependencies, summary, covariance
        self.held = dense_positions(len(line.theta), layout)
        self.shift, self.slopes = line.shift[self.held[1:] - 1], line.theta[self.held[1:]]
        self.by_level = [one.table(line.theta) for one in layout]

    def compact(self, margins: Summary) -> Self:
        """With its quadratic forms made, and without the square matrices that they come from."""
        compact = copy(self)
        if self.hat is not None:
            compact._leverage = self._leverage
        if self._make_covariance and self._make_covariance():
            compact._uncertainty = self._uncertainty
        compact.hat, compact.summary, compact._make_covariance = None, margins, None
        return compact

    def predict(self, block: Block) -> Vector:
        """Adds the terms in a fixed order, which BLAS does not promise."""
        total = np.full(len(block.y), self.line.theta[0])
        for column, shift, slope in zip(block.columns, self.shift, self.slopes, strict=True):
            total += (column - shift) * slope
        for one, table in zip(block.coded, self.by_level, strict=True):
            total += one.look_up(table)
        return np.asarray(total + self.line.shift[-1])

    def parts(self, block: Block) -> Iterator[tuple[int, Vector]]:
        """Coefficient times value, by design column. Coded columns are summed under the first."""
        for number, column, slope in zip(block.held, block.columns, self.slopes, strict=True):
            yield int(number), column * slope
        for one, table in zip(block.coded, self.by_level, strict=True):
            yield one.columns[0], one.look_up(table)

    def predict_one(self, values: Sequence[float], levels: Sequence[tuple[int, float]]) -> float:
        """The same steps as `predict`, and so the same bits. A level is a code and its value."""
        total, target_shift, terms = self._as_floats
        for value, (shift, slope) in zip(values, terms, strict=True):
            total += (value - shift) * slope
        if levels:
            for (code, value), table in zip(levels, self.by_level, strict=True):
                total += float(table[code]) * value
        return total + target_shift

    @cached_property
    def _as_floats(self) -> tuple[float, float, list[tuple[float, float]]]:
        terms = list(zip(self.shift.tolist(), self.slopes.tolist(), strict=True))
        return float(self.line.theta[0]), float(self.line.shift[-1]), terms

    def _design_rows(self, block: Block) -> Matrix:
        z = np.empty((len(block.y), len(self.shift) + 1))
        z[:, 0] = 1.0
        np.subtract(block.stacked().T, self.shift, out=z[:, 1:])
        return z

    def leverage(self, block: Block) -> Vector:
        """At a weight of one."""
        return self._leverage.row_by_row(self._design_rows(block), block.coded)

    def variance(self, block: Block) -> Vector:
        """Of the fitted mean; NaN where robust errors leave it unknown."""
        z, coded = self._design_rows(block), block.coded
        spread, blind = self._uncertainty
        variance = spread.row_by_row(z, coded)
        if blind is not None:
            along, whole = blind.row_by_row(z, coded), self._leverage.row_by_row(z, coded)
            variance[is_blind(np.sqrt(along), np.sqrt(whole))] = np.nan
        return variance

    def breaks_dependency(self, block: Block) -> Mask:
        """Rows on which an aliased column is no longer determined by the others."""
        z, dense = self._design_rows(block), self.dependencies[self.held]
        values, sizes = z @ dense, np.abs(z) @ np.abs(dense)
        for one in block.coded:
            by_level = one.look_up(one.table(self.dependencies))
            values, sizes = values + by_level, sizes + np.abs(by_level)
        return np.asarray((np.abs(values) > 1e-7 * sizes + self._rounding).any(axis=1))

    @cached_property
    def _rounding(self) -> Vector:
        typical = self.summary.sizes[:-1] / np.sqrt(self.summary.weight_sum)
        return np.asarray(1000 * EPSILON * (typical @ np.abs(self.dependencies[1:])))

    @cached_property
    def _leverage(self) -> QuadraticForm:
        assert self.hat is not None, "this model was exported without its sums"
        return QuadraticForm(self.hat, self.layout)

    @cached_property
    def _uncertainty(self) -> tuple[QuadraticForm, QuadraticForm | None]:
        covariance = self._make_covariance() if self._make_covariance else None
        assert covariance is not None, "this model has no standard errors"
        blind = QuadraticForm(covariance.blind, self.layout) if covariance.blind.size else None
        return QuadraticForm(covariance.factor, self.layout), blind

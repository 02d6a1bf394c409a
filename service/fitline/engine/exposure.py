"""Whether single rows can be worked out from a summary.

A row has leverage 1 when some combination a of the columns is 1 there and 0 in every other row.
Then aᵀ·RᵀR is that row. The leverage that counts is that of least squares with an intercept,
whatever was fitted.
"""

from functools import partial
from typing import Literal, Self

import numpy as np

from fitline.engine.blocks import Block, RowSource
from fitline.engine.bordered import Root, row_norms, take_columns
from fitline.engine.linalg import Vector, sum_of_squares
from fitline.engine.quadratic import QuadraticForm
from fitline.engine.residuals import ResidualBlock, TileCollector
from fitline.engine.shifted import ShiftedBlock, tiles
from fitline.engine.summary import Summary
from fitline.engine.triangles import invert, with_ridge

Exposure = Literal["none", "few_rows", "lone_row", "small_append"]

# With fewer rows than this beyond the columns, few tables have the same sums.
SPARE_ROWS = 10
# Past this, the other rows blur what comes back by a tenth at most.
LONE_LEVERAGE = 0.99
_FAINT = 1e-6
# A lone row looks less suspect than this along so many directions once in 10¹² times.
_PROBES, _SUSPECT = 24, 0.04


class Leverages:
    """The pass that finds the greatest leverage, and their sum, which is the rank."""

    def __init__(self, hat: Root, shift: Vector) -> None:
        self.hat, self.shift = hat, shift
        self.greatest = self.total = 0.0
        self._form: QuadraticForm | None = None

    def add(self, block: Block) -> None:
        self._form = self._form or QuadraticForm(self.hat, block.coded)
        leverage = np.empty(len(block.y))
        for here, tile in tiles(block, self.shift):
            self._form.of_tile(tile, out=leverage[here])
        self.greatest = max(self.greatest, float(leverage.max(initial=0.0)))
        self.total += float(leverage.sum())

    def merge(self, later: Self) -> None:
        self.greatest, self.total = max(self.greatest, later.greatest), self.total + later.total


class GreatestLeverage(TileCollector):
    """Finds a leverage near 1 at a fraction of `Leverages`'s cost. A few random directions give a
    rough one for each row, and only the rows that those single out get the whole product."""

    def __init__(self, hat: Root, shift: Vector) -> None:
        self.exact = Leverages(hat, shift)
        self._probe: QuadraticForm | None = None

    def add_tile(self, tile: ShiftedBlock, fitted: Vector, scaled: Vector) -> None:
        if self._probe is None:
            hat = self.exact.hat
            directions = np.random.default_rng(0).normal(size=(hat.shape[1], _PROBES))
            self._probe = QuadraticForm(hat @ directions / _PROBES**0.5, tile.block.coded)
        self._probe.of_tile(tile, out=(rough := np.empty(len(fitted))))
        if (suspect := rough > _SUSPECT).any():
            self.exact.add(tile.block.take(suspect))

    def add(self, part: ResidualBlock) -> None:
        pass

    def merge(self, later: Self) -> None:
        self.exact.merge(later.exact)


def plain_hat(summary: Summary) -> Root:
    """Of all the columns. A faint ridge settles those that are aliased."""
    columns = take_columns(summary.root, np.arange(len(summary.shift)))
    return invert(with_ridge(columns, _faint_ridge(summary)))


def _faint_ridge(summary: Summary) -> Vector:
    faint = np.hypot(_FAINT * summary.spreads, _FAINT**2 * summary.sizes)[:-1]
    return np.append(0.0, np.where(faint > 0, faint, 1.0))


def has_few_rows(summary: Summary) -> bool:
    return summary.n < summary.n_columns + 1 + SPARE_ROWS


def exposure(summary: Summary, greatest_leverage: float) -> Exposure:
    if has_few_rows(summary):
        return "few_rows"
    return "none" if greatest_leverage < LONE_LEVERAGE else "lone_row"


def exposure_after_append(
    earlier: Exposure | None, whole: Summary, added: Summary, rows: RowSource
) -> Exposure | None:
    """The sums before and after differ by those of the new rows. None if it cannot be told."""
    if has_few_rows(added):
        return "small_append"
    seen = rows.run(partial(Leverages, plain_hat(added), added.shift))
    if seen.greatest >= LONE_LEVERAGE:
        return "small_append"
    # New rows that span every column leave no earlier row alone in one.
    return "none" if earlier == "none" or seen.total > _rank(whole) - 0.5 else None


def _rank(summary: Summary) -> float:
    """The ridge's rows have the leverage that the summary's lack."""
    of_ridge = row_norms(plain_hat(summary)) * _faint_ridge(summary)
    return len(of_ridge) - sum_of_squares(of_ridge)

"""A sample of the rows, each with the error of a fit that did not see it."""

import math
from collections.abc import Callable
from typing import Self

import numpy as np

from fitline.engine.blocks import Block, run_pass
from fitline.engine.calibration import Predicted
from fitline.engine.diagnostics.samples import draw
from fitline.engine.linalg import Indices, Matrix, Vector, finite, sum_of_squares
from fitline.engine.quadratic import QuadraticForm
from fitline.engine.residuals import ResidualBlock
from fitline.engine.shifted import ShiftedBlock
from fitline.engine.solution import Solution
from fitline.engine.summary import Summariser, Summary
from fitline.engine.validation import Merge, trials

SAMPLED_ROWS = 6000
_MOST_COLUMNS = 48
# Nearer 1, the fit without the row knows next to nothing of it, as with a level of one row.
MOST_LEVERAGE = 0.999

LeftOut = tuple[Predicted, Vector]


def leading_columns(summary: Summary, solution: Solution) -> Indices:
    """Those that move the predictions most. The errors have no say, or they would be overfitted."""
    effects = np.abs(solution.line.theta[1:]) * summary.spreads[:-1]
    return np.sort(np.argsort(-effects, kind="stable")[:_MOST_COLUMNS])


class LeaveOneOutSample:
    """A row's residual over 1 − leverage is its error under the fit without it."""

    def __init__(self, n: int, columns: Indices, target_shift: float) -> None:
        self.stride = math.ceil(n / SAMPLED_ROWS)
        self.columns, self.target_shift = columns, target_shift
        self.tables: list[Matrix] = [np.zeros((len(columns) + 4, 0))]

    def add(self, part: ResidualBlock) -> None:
        drawn = draw(part.block.rows, self.stride)
        drawn = drawn[part.leverage[drawn] < MOST_LEVERAGE]
        block = part.block.take(drawn)
        figures = [part.fitted[drawn], part.scaled[drawn], part.leverage[drawn], _weights(block)]
        self._keep(np.vstack([*figures, block.design_columns(self.columns.tolist())]))

    def merge(self, later: Self) -> None:
        for table in later.tables:
            self._keep(table)

    def _keep(self, table: Matrix) -> None:
        if table.size:  # Empty ones would pile up with the rows.
            self.tables.append(table)

    def optimism(self) -> float | None:
        """How much the sum of the squared errors grows when each row is left out, as a share."""
        _, scaled, leverage = np.hstack([table[:3] for table in self.tables])
        own = sum_of_squares(scaled)
        return finite(sum_of_squares(scaled / (1 - leverage)) / own - 1) if own else None

    def left_out(self) -> LeftOut:
        table = np.hstack(self.tables)
        fitted, scaled, leverage, weights = table[:4]
        # ŷ keeps the row: left out, it would fall as the row rose, and so give the error away.
        rows = Predicted(
            fitted + self.target_shift, leverage / (1 - leverage) / weights, weights, table[4:]
        )
        return rows, scaled / np.sqrt(weights) / (1 - leverage)


def one_by_one(sample: Block, solution: Solution, columns: Indices) -> tuple[LeftOut, Block]:
    """Of rows that are held in memory, and the rows that could be left out."""
    fitted, leverage = _predicted(sample, solution)
    kept = leverage < MOST_LEVERAGE
    sample, fitted, leverage = sample.take(kept), fitted[kept], leverage[kept]
    weights, values = _weights(sample), sample.design_columns(columns.tolist())
    rows = Predicted(fitted, leverage / (1 - leverage) / weights, weights, values)
    return (rows, (sample.y - fitted) / (1 - leverage)), sample


def by_refitting(
    sample: Block,
    folds: Indices,
    solve: Callable[[Summary], Solution],
    columns: Indices,
    forward: bool,
    merge: Merge,
) -> LeftOut:
    """Each of two or more folds is predicted by the others or, `forward`, by those before it.

    The rows come back in the order of their folds.
    """
    blocks = [sample.take(folds == fold) for fold in np.unique(folds)]
    summaries = [run_pass(Summariser, [block]).summary() for block in blocks]
    tables = []
    for block, (_, rest) in zip(blocks[forward:], trials(summaries, forward, merge), strict=True):
        (fitted, leverage), weights = _predicted(block, solve(rest)), _weights(block)
        figures = [block.y - fitted, fitted, leverage / weights, weights]
        tables.append(np.vstack([*figures, block.design_columns(columns.tolist())]))
    errors, fitted, leverage, weights = (table := np.hstack(tables))[:4]
    return Predicted(fitted, leverage, weights, table[4:]), errors


def _predicted(block: Block, solution: Solution) -> tuple[Vector, Vector]:
    """Each row's fitted value and leverage."""
    shifted, leverage = ShiftedBlock(block, solution.line.shift), np.empty(len(block.y))
    fitted = solution.line.shift[-1] + shifted.times(solution.line.theta) / shifted.root_weights
    QuadraticForm(solution.hat, block.coded).of_tile(shifted, out=leverage)
    return fitted, leverage


def _weights(block: Block) -> Vector:
    return np.ones(len(block.y)) if block.weights is None else block.weights

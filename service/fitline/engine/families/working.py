"""Working rows: the weights and target under which least squares takes one Newton step."""

from dataclasses import dataclass, replace

import numpy as np

from fitline.engine.blocks import Block
from fitline.engine.families.family import Family
from fitline.engine.linalg import Vector
from fitline.engine.reweighted import linear_predictor
from fitline.engine.solution import Line

# A row that is further out gets more weight instead. That leaves its pull, and so the optimum, as
# it was, and keeps its working target from drowning the others' digits.
_LONGEST_RESIDUAL = 1e12
# While the shift adds less than this to η, a matrix is multiplied as it is, in a third of the time.
_HARMLESS_SHIFT = 100.0


@dataclass(frozen=True)
class Working:
    """Turns a block into working rows. At the optimum their scaled residuals are Pearson's."""

    family: Family
    line: Line | None  # None starts from the targets themselves
    expected: bool = True  # Fisher's weights, which inference needs. Newton's converge sooner.

    def __call__(self, block: Block) -> Block:
        return self.at(block, self.eta(block))

    def eta(self, block: Block) -> Vector:
        if (line := self.line) is None:
            return self.family.link(self.family.start(block.y))
        near_zero = np.abs(line.theta[1:]) @ np.abs(line.shift[:-1]) < _HARMLESS_SHIFT
        if near_zero and isinstance(block.columns, np.ndarray) and not block.coded:
            eta: Vector = line.theta[1:] @ block.columns + line.intercept
        else:
            eta = linear_predictor(block, line)
        return eta if block.offset is None else eta + block.offset

    def at(self, block: Block, eta: Vector) -> Block:
        slope, weights = self.family.derivatives(block.y, eta)
        weights = self.family.information(weights) if self.expected else weights
        weights = np.maximum(weights, np.abs(slope) / _LONGEST_RESIDUAL)
        target = slope / weights + (eta if block.offset is None else eta - block.offset)
        if block.weights is not None:
            weights *= block.weights
        return replace(block, y=target, weights=weights, remainders=dict)


def plain_rows(working: Working, block: Block) -> Block:
    """The rows that these working rows were made from, but for rounding."""
    family, eta = working.family, working.eta(block)
    mean = family.mean(eta)
    information = family.information(family.derivatives(mean, eta)[1])
    step = block.y - (eta if block.offset is None else eta - block.offset)
    target = mean + step * np.sqrt(information * family.variance(mean))
    # Rounding must not take a target out of its family's range.
    target = np.clip(target, 1e-15 * mean, family.mean(np.array(np.inf)))
    assert block.weights is not None
    return replace(block, y=target, weights=block.weights / information)


def weighted_sum(block: Block, values: Vector) -> float:
    return float(values.sum() if block.weights is None else block.weights @ values)

"""The sums over all the rows that a step of the MM-estimate needs, and then its errors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fitline.engine.blocks import Block
from fitline.engine.linalg import Vector
from fitline.engine.mm.bisquare import M_CUTOFF, S_CUTOFF, closeness
from fitline.engine.mm.start import ROUNDING
from fitline.engine.shifted import tiles
from fitline.engine.solution import Line
from fitline.engine.summary import Summariser

LISTED_ROWS = 1000


def scaled_residuals(block: Block, line: Line) -> Vector:
    """√w · residual, or 0 where that is only the rounding of a large target."""
    residuals = np.empty(len(block.y))
    for here, tile in tiles(block, line.shift):
        values = tile.y - tile.times(line.theta)
        residuals[here] = np.where(np.abs(values) > ROUNDING * np.abs(tile.y), values, 0.0)
    return residuals


@dataclass(frozen=True)
class Weigher:
    """How much a robust fit makes of any row."""

    line: Line
    scale: float

    def weights(self, block: Block) -> Vector:
        return np.square(closeness(scaled_residuals(block, self.line), M_CUTOFF * self.scale))


class StepSums:
    """The loss's curvature is the difference of two summaries: that of the rows under their
    weights, and `bend`. Their target is the residual, in scales."""

    def __init__(self, line: Line, scale: float, cutoff: float, earlier_scale: float) -> None:
        self.line, self.scale, self.cutoff, self.earlier_scale = line, scale, cutoff, earlier_scale
        self.shift = np.append(line.shift[:-1], 0.0)
        self.weighted, self.bend = Summariser(self.shift), Summariser(self.shift)
        # The loss, how fast it falls with the scale's log, and the loss at the earlier scale.
        self.totals = np.zeros(3)

    def add(self, block: Block) -> None:
        self._add(block, scaled_residuals(block, self.line))

    def _add(self, block: Block, residuals: Vector) -> tuple[Vector, Vector]:
        """Gives each row's closeness, and its residual in scales, or 0 if it has no weight."""
        near = closeness(residuals, self.cutoff * self.scale)
        earlier = closeness(residuals, self.cutoff * self.earlier_scale)
        weights, sizes = near * near, np.where(near > 0, residuals, 0.0) / self.scale
        cubes, n = weights @ near, len(near)
        self.totals += n - cubes, 6 * (weights.sum() - cubes), n - (earlier * earlier) @ earlier
        block = replace(block, y=sizes if block.weights is None else sizes / np.sqrt(block.weights))
        self.weighted.add(_times(block, weights))
        self.bend.add(_times(block, 4 * (near - weights)))
        return near, sizes

    def merge(self, later: Self) -> None:
        self.totals += later.totals
        self.weighted.merge(later.weighted)
        self.bend.merge(later.bend)


class FinalSums(StepSums):
    """Adds the scores of the coefficients and of the scale, and tells the rows kept from others."""

    def __init__(self, line: Line, scale: float, s_line: Line) -> None:
        super().__init__(line, scale, M_CUTOFF, scale)
        self.s_line = s_line
        self.scores, self.kept = Summariser(self.shift), Summariser(line.shift)
        # Σ ψ'(u)·u·z and Σ ψ(u)·ρ(s)·z, for residuals u from this fit and s from the S-estimate.
        self.with_design = np.zeros((2, len(line.shift)))
        self.of_scale = np.zeros(2)  # Σ ρ'(s)·s and Σ ρ(s)²
        self.set_aside: list[int] = []

    def add(self, block: Block) -> None:
        near, sizes = self._add(block, scaled_residuals(block, self.line))
        s_near = closeness(scaled_residuals(block, self.s_line), S_CUTOFF * self.scale)
        scores, losses = sizes * near * near, 1 - s_near * s_near * s_near
        self.of_scale += 6 * (s_near * s_near) @ (1 - s_near), losses @ losses
        series = np.array([near * (5 * near - 4) * sizes, scores * losses])
        for here, tile in tiles(block, self.shift):
            self.with_design += tile.sums(np.ascontiguousarray(series[:, here]))
        self.scores.add(_times(replace(block, y=sizes), scores * scores))
        if (keeps := near > 0).any():
            self.kept.add(block if keeps.all() else block.take(keeps))
        self.set_aside += block.rows[~keeps][: LISTED_ROWS - len(self.set_aside)].tolist()

    def merge(self, later: Self) -> None:
        super().merge(later)
        self.scores.merge(later.scores)
        self.kept.merge(later.kept)
        self.with_design += later.with_design
        self.of_scale += later.of_scale
        self.set_aside = [*self.set_aside, *later.set_aside][:LISTED_ROWS]


def _times(block: Block, weights: Vector) -> Block:
    return replace(block, weights=weights if block.weights is None else weights * block.weights)

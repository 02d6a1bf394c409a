"""The rows as the descent solvers hold them: all in memory, row-major, in working units."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Self

import numpy as np

from fitline.engine.blocks import Block, RowSource
from fitline.engine.factor import Factor
from fitline.engine.linalg import THIN, Matrix, Vector, norms, slices
from fitline.engine.shifted import tiles
from fitline.engine.solution import DescentOptions
from fitline.parallel import in_threads

_CACHED_CELLS = 100_000
_PIECES_PER_TASK = 16


@dataclass(frozen=True)
class WorkingRows:
    """Scaled by √w with the weights averaging one."""

    z: Matrix
    y: Vector
    condensed: Matrix  # a few rows with the same mean cross products as `z`

    def gradient(self, w: Vector) -> Vector:
        def of_piece(here: slice) -> Vector:
            return (self.z[here] @ w - self.y[here]) @ self.z[here]

        def of_task(task: slice) -> Vector:
            return np.asarray(np.sum([of_piece(here) for here in pieces[task]], axis=0))

        if self.z.size <= _CACHED_CELLS:
            return of_piece(slice(None)) / len(self.y)
        # In pieces, so that the second product finds each in the cache.
        pieces = slices(len(self.y), max(64, _CACHED_CELLS // len(w)))
        sums = in_threads(of_task, slices(len(pieces), _PIECES_PER_TASK), self.z.size)
        return np.asarray(np.sum(sums, axis=0) / len(self.y))

    @cached_property
    def squared_lengths(self) -> Vector:
        return np.asarray(np.vecdot(self.z, self.z))

    @cached_property
    def curvature(self) -> float:
        return largest_curvature(self.condensed)


def largest_curvature(z: Matrix) -> float:
    """The largest eigenvalue of ZᵀZ/n by power iteration, erring on the high side."""
    direction: Vector = np.random.default_rng(0).standard_normal(size=z.shape[1:])
    estimate = 0.0
    for step in range(100):
        direction = ((z @ direction) @ z) / len(z)
        previous, estimate = estimate, float(norms(direction[:, None], axis=0)[0])
        if estimate == 0 or (step >= 8 and estimate <= previous * 1.002):
            break
        direction /= estimate
    return 1.05 * estimate or 1.0


class Units:
    """Converts between the solver's working columns and the factor's."""

    def __init__(self, factor: Factor, options: DescentOptions) -> None:
        summary = factor.summary
        self.factor = factor
        self.origin = np.zeros(factor.size)
        scale = np.ones(factor.size)
        if options.standardize:
            scale[1:] = summary.lengths(factor.intercept)[:-1] / math.sqrt(summary.weight_sum)
            if factor.intercept:
                self.origin[:-1] = summary.means[:-1]
        self.row_scale = self.target_scale = math.sqrt(summary.n / summary.weight_sum)
        if factor.intercept and options.learning_rate is None:
            self.origin[-1] = summary.means[-1] if factor.tss else summary.shift[-1]
            self.target_scale *= factor.tss > 0  # what varies in a constant target is rounding
        self.scale = scale[factor.kept]

    def theta(self, w: Vector) -> Vector:
        theta = self.factor.expand(w / self.scale)
        moved = self.origin - self.factor.summary.shift
        theta[0] += moved[-1] - theta[1:] @ moved[:-1]
        return theta


def load_rows(source: RowSource, units: Units) -> WorkingRows:
    factor, blocks = units.factor, source.run(_Gather).blocks
    z, y = np.empty((factor.summary.n, factor.rank)), np.empty(factor.summary.n)
    # One product picks the kept columns, scales them and turns them row-major.
    transform = factor.expand(np.diag(units.row_scale / units.scale))
    starts = accumulate((len(block.y) for block in blocks), initial=0)
    waiting = dict(zip(starts, blocks, strict=False))
    blocks.clear()  # So that each is freed once it is copied.

    def place(start: int) -> None:
        for within, tile in tiles(waiting.pop(start), units.origin):
            here = slice(start + within.start, start + within.start + len(tile.y))
            columns = tile.expanded()
            if factor.size <= THIN:
                np.matmul(columns, transform, out=z[here])
            else:
                np.multiply(columns[:, factor.kept], units.row_scale / units.scale, out=z[here])
            y[here] = tile.y * units.target_scale

    in_threads(place, list(waiting), z.size)
    r = factor.summary.shifted_to(units.origin).r[:, factor.kept]
    return WorkingRows(z, y, r * (units.row_scale / units.scale * math.sqrt(len(r) / len(z))))


class _Gather:
    def __init__(self) -> None:
        self.blocks: list[Block] = []

    def add(self, block: Block) -> None:
        self.blocks.append(block)

    def merge(self, later: Self) -> None:
        self.blocks += later.blocks

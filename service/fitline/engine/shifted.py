"""A block as the engine computes with it: √w·[1, x − shift, y − shift].

Vectors over the design have one entry for the ones column and then one for each design column,
whether or not the model has an intercept. A coded column's shift is always zero.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from fitline.engine.blocks import Block, Columns, tile_rows
from fitline.engine.levels import dense_positions
from fitline.engine.linalg import THIN, Matrix, Vector, slices
from fitline.engine.products import RUN, aligned_empty, cross_products, in_runs


def _subtract(columns: Columns, shift: Vector, out: Matrix) -> None:
    if not isinstance(columns, np.ndarray):
        for column, by, shifted in zip(columns, shift, out, strict=True):
            np.subtract(column, by, out=shifted)
    elif columns[0].flags.contiguous:
        np.subtract(columns, shift[:, None], out=out)
    else:  # A row-major array is transposed in runs that stay in the cache, all in one call.
        run = RUN if len(columns) <= THIN else RUN // 7
        np.subtract(in_runs(columns, run), shift[:, None], out=in_runs(out, run))
        if left := out.shape[1] % run:
            np.subtract(columns[:, -left:], shift[:, None], out=out[:, -left:])


class ShiftedBlock:
    def __init__(self, block: Block, shift: Vector, buffer: Matrix | None = None) -> None:
        self.block, self.shift, self.size = block, shift, len(shift)
        self.held = dense_positions(self.size, block.coded) if block.coded else slice(None)
        series = aligned_empty(len(block.columns) + 2, len(block.y)) if buffer is None else buffer
        series[0] = 1.0
        x_shift = shift[block.held] if block.coded else shift[:-1]
        _subtract(block.columns, x_shift, series[1:-1])
        np.subtract(block.y, shift[-1], out=series[-1])
        self.matrix = series.T
        if block.weights is not None:
            self.matrix *= np.sqrt(block.weights)[:, None]
        self.root_weights = self.matrix[:, 0]
        self.z = self.matrix[:, :-1]
        self.y = self.matrix[:, -1]

    def times(self, vector: Vector, out: Vector | None = None) -> Vector:
        product: Vector = np.matmul(self.z, vector[self.held], out=out)
        for one in self.block.coded:
            product += self.root_weights * one.look_up(one.table(vector))
        return product

    def sums(self, multipliers: Matrix | sparse.csr_array) -> Matrix:
        """multipliers · Z: one weighted sum of the rows for each row of `multipliers`."""
        total = np.empty((multipliers.shape[0], self.size))
        if isinstance(multipliers, np.ndarray):
            total[:, self.held] = cross_products(multipliers, self.z.T)
        else:
            total[:, self.held] = multipliers @ self.z
        for one in self.block.coded:
            sums = multipliers @ one.matrix(self.root_weights)
            total[:, one.positions] = sums if isinstance(sums, np.ndarray) else sums.toarray()
        return total

    def expanded(self) -> Matrix:
        """Z with every column written out. Here a coded column may have a shift too."""
        if not self.block.coded:
            return self.z
        z = np.empty((len(self.y), self.size))
        z[:, self.held] = self.z
        for one in self.block.coded:
            z[:, one.positions] = one.matrix(self.root_weights).toarray()
            if (shift := self.shift[one.columns]).any():
                z[:, one.positions] -= np.outer(self.root_weights, shift)
        return z


def tiles(block: Block, shift: Vector) -> Iterator[tuple[slice, ShiftedBlock]]:
    """The block in pieces that stay in the cache. Each is overwritten by the next."""
    step = tile_rows(len(block.columns))
    buffer = aligned_empty(len(block.columns) + 2, min(step, len(block.y)))
    for here in slices(len(block.y), step):
        tile = block.take(here)
        yield here, ShiftedBlock(tile, shift, buffer[:, : len(tile.y)])

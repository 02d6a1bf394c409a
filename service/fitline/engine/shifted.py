"""A block as the engine computes with it: √w·[1, x − shift, y − shift].

Vectors over the design have one entry for the ones column and then one for each design column,
whether or not the model has an intercept. A wide category's shift is always zero.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from fitline.engine.blocks import Block, Columns, WideLayout, dense_positions, tile_rows
from fitline.engine.linalg import Indices, Matrix, Vector, slices
from fitline.engine.products import aligned_empty, combine, cross_products


def held_positions(size: int, wide: WideLayout | None) -> Indices | slice:
    """The entries of such a vector that match the columns that a block holds."""
    if wide is None:
        return slice(None)
    return dense_positions(size, WideLayout(wide.start + 1, wide.width))


def by_code(values: Matrix, wide: WideLayout) -> Matrix:
    """A wide category's entries of such a vector, or rows of a matrix, indexed by its codes."""
    table = values[wide.start : wide.start + wide.width + 1].copy()
    table[0] = 0.0
    return table if wide.average is None else np.concatenate([table, [wide.average @ table[1:]]])


def _subtract(columns: Columns, shift: Vector, out: Matrix) -> None:
    if not isinstance(columns, np.ndarray):
        for column, by, shifted in zip(columns, shift, out, strict=True):
            np.subtract(column, by, out=shifted)
    elif columns[0].flags.contiguous:
        np.subtract(columns, shift[:, None], out=out)
    else:  # A row-major array is transposed in pieces that stay in the cache.
        for here in slices(out.shape[1], max(64, 100_000 // len(columns))):
            out[:, here] = columns[:, here]
        out -= shift[:, None]


class ShiftedBlock:
    def __init__(self, block: Block, shift: Vector, buffer: Matrix | None = None) -> None:
        self.block = block
        self.size = len(shift)
        series = aligned_empty(len(block.columns) + 2, len(block.y)) if buffer is None else buffer
        series[0] = 1.0
        x_shift = shift[dense_positions(self.size - 1, block.wide)] if block.wide else shift[:-1]
        _subtract(block.columns, x_shift, series[1:-1])
        np.subtract(block.y, shift[-1], out=series[-1])
        self.matrix = series.T
        if block.weights is not None:
            self.matrix *= np.sqrt(block.weights)[:, None]
        self.root_weights = self.matrix[:, 0]
        self.z = self.matrix[:, :-1]
        self.y = self.matrix[:, -1]

    def times(self, vector: Vector) -> Vector:
        wide = self.block.wide
        product: Vector = self.z @ vector[held_positions(self.size, wide)]
        if wide:
            product += self.root_weights * by_code(vector, wide)[self.block.codes]
        return product

    def sums(self, multipliers: Matrix | sparse.csr_array) -> Matrix:
        """multipliers · Z: one weighted sum of the rows for each row of `multipliers`."""
        wide = self.block.wide
        if isinstance(multipliers, np.ndarray):
            dense = cross_products(multipliers, self.z.T)
        else:
            dense = multipliers @ self.z
        if wide is None:
            return np.asarray(dense)
        total = np.empty((multipliers.shape[0], self.size))
        total[:, held_positions(self.size, wide)] = dense
        by_level = multipliers @ self._indicators(wide)
        levels = by_level if isinstance(by_level, np.ndarray) else by_level.toarray()
        total[:, wide.start + 1 : wide.start + 1 + wide.width] = levels[:, 1:]
        return total

    def expanded(self) -> Matrix:
        """Z with every column written out."""
        wide, z = self.block.wide, self.z
        if wide is None:
            return z
        indicators = self._indicators(wide).toarray()[:, 1:]
        return np.hstack([z[:, : wide.start + 1], indicators, z[:, wide.start + 1 :]])

    def _indicators(self, wide: WideLayout) -> sparse.csr_array:
        assert self.block.codes is not None
        entries = (self.root_weights, self.block.codes, np.arange(len(self.y) + 1))
        return sparse.csr_array(entries, shape=(len(self.y), wide.width + 1))


def tiles(block: Block, shift: Vector) -> Iterator[tuple[slice, ShiftedBlock]]:
    """The block in pieces that stay in the cache. Each is overwritten by the next."""
    step = tile_rows(len(block.columns))
    buffer = aligned_empty(len(block.columns) + 2, min(step, len(block.y)))
    for here in slices(len(block.y), step):
        tile = block.take(here)
        yield here, ShiftedBlock(tile, shift, buffer[:, : len(tile.y)])


class QuadraticForm:
    """‖z·F‖² for each row z, at a cost that does not grow with a wide category's levels."""

    def __init__(self, factor: Matrix, wide: WideLayout | None) -> None:
        self.dense = factor[held_positions(len(factor), wide)]
        self.by_level: Matrix | None = None
        if wide:
            # Rotate so that the dense columns span only the first few coordinates.
            basis, triangle = np.linalg.qr(self.dense.T)
            levels = by_code(factor, wide)
            self.dense, self.by_level = triangle.T, levels @ basis
            self.remainder = np.square(levels - self.by_level @ basis.T).sum(axis=1)
        self.dense = np.ascontiguousarray(self.dense)

    def of_tile(self, tile: ShiftedBlock, out: Vector) -> None:
        projected = combine(self.dense.T, tile.z.T)
        codes = tile.block.codes
        if self.by_level is not None and codes is not None:
            projected += self.by_level[codes].T * tile.root_weights
        np.einsum("ij,ij->j", projected, projected, out=out)
        if self.by_level is not None:
            out += self.remainder[codes] * np.square(tile.root_weights)

    def row_by_row(self, z: Matrix, codes: Indices | None) -> Vector:
        """Slower, but no row's last bits depend on the rows around it."""
        projected = np.vecmat(np.ascontiguousarray(z), self.dense)
        if self.by_level is None:
            return np.asarray(np.vecdot(projected, projected))
        projected += self.by_level[codes]
        return np.asarray(np.vecdot(projected, projected) + self.remainder[codes])

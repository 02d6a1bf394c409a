"""A block as the engine computes with it: √w·[1, x − shift, y − shift].

Vectors over the design have one entry for the ones column and then one for each design column,
whether or not the model has an intercept. A wide category's shift is always zero.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy import sparse

from fitline.engine.blocks import Block, WideLayout, dense_positions
from fitline.engine.linalg import Indices, Matrix, Vector, cross_products, slices


def held_positions(size: int, wide: WideLayout | None) -> Indices | slice:
    """The entries of such a vector that match the columns that a block holds."""
    if wide is None:
        return slice(None)
    return dense_positions(size, WideLayout(wide.start + 1, wide.width))


def by_code(values: Matrix, wide: WideLayout) -> Matrix:
    """A wide category's entries of such a vector, or rows of a matrix, indexed by its codes."""
    table = values[wide.start : wide.start + wide.width + 1].copy()
    table[0] = 0.0
    return table


def _subtract(columns: Sequence[Vector], shift: Vector, out: Matrix) -> None:
    """Columns that lie side by side in a row-major array are read together, which is quicker."""
    if len(columns) > 1 and _side_by_side(columns):
        first, size = columns[0], out.itemsize
        together = as_strided(first, out.shape, (size, *first.strides), writeable=False)
        for here in slices(out.shape[1], max(64, 100_000 // len(columns))):
            out[:, here] = together[:, here]
        out -= shift[:, None]
    else:
        for column, by, shifted in zip(columns, shift, out, strict=True):
            np.subtract(column, by, out=shifted)


def _side_by_side(columns: Sequence[Vector]) -> bool:
    first = columns[0]
    if first.flags.contiguous or any(column.strides != first.strides for column in columns):
        return False
    addresses = [column.__array_interface__["data"][0] for column in columns]
    return bool((np.diff(addresses) == first.itemsize).all())


class ShiftedBlock:
    def __init__(self, block: Block, shift: Vector) -> None:
        self.block = block
        self.size = len(shift)
        self.matrix = np.empty((len(block.y), len(block.columns) + 2), order="F")
        self.matrix[:, 0] = 1.0
        x_shift = shift[dense_positions(self.size - 1, block.wide)]
        _subtract(block.columns, x_shift, self.matrix.T[1:-1])
        np.subtract(block.y, shift[-1], out=self.matrix[:, -1])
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

    def expanded(self, chosen: Indices | slice) -> Matrix:
        """Some rows of Z with every column written out."""
        wide = self.block.wide
        z = self.z[chosen]
        if wide is None:
            return z
        indicators = self._indicators(wide)[chosen].toarray()[:, 1:]
        return np.hstack([z[:, : wide.start + 1], indicators, z[:, wide.start + 1 :]])

    def _indicators(self, wide: WideLayout) -> sparse.csr_array:
        assert self.block.codes is not None
        entries = (self.root_weights, self.block.codes, np.arange(len(self.y) + 1))
        return sparse.csr_array(entries, shape=(len(self.y), wide.width + 1))


class QuadraticForm:
    """‖z·F‖² for each row z, at a cost that does not grow with a wide category's levels."""

    def __init__(self, factor: Matrix, wide: WideLayout | None) -> None:
        self.dense = factor[held_positions(len(factor), wide)]
        self.by_level: Matrix | None = None
        if wide:
            # Rotate so that the dense columns reach only the first few coordinates.
            basis, triangle = np.linalg.qr(self.dense.T)
            levels = by_code(factor, wide)
            self.dense, self.by_level = triangle.T, levels @ basis
            self.beyond_reach = np.square(levels - self.by_level @ basis.T).sum(axis=1)
        self.dense = np.ascontiguousarray(self.dense)

    def of_block(self, shifted: ShiftedBlock) -> Vector:
        squares, codes = np.empty(len(shifted.y)), shifted.block.codes
        for here in slices(len(squares)):
            projected = self.dense.T @ shifted.z[here].T
            if self.by_level is not None and codes is not None:
                projected += self.by_level[codes[here]].T * shifted.root_weights[here]
            np.einsum("ij,ij->j", projected, projected, out=squares[here])
        if self.by_level is not None:
            squares += self.beyond_reach[codes] * np.square(shifted.root_weights)
        return squares

    def row_by_row(self, z: Matrix, codes: Indices | None) -> Vector:
        """Slower, but no row's last bits depend on the rows around it."""
        projected = np.vecmat(np.ascontiguousarray(z), self.dense)
        if self.by_level is None:
            return np.asarray(np.vecdot(projected, projected))
        projected += self.by_level[codes]
        return np.asarray(np.vecdot(projected, projected) + self.beyond_reach[codes])

"""The normal equations of a changing set of columns, whose factor is updated and not made anew."""

import numpy as np
from scipy.linalg import lapack

from fitline.engine.linalg import Indices, Mask, Matrix, Vector, add_rows, solve_upper

# Keeps the system solvable when the active columns are dependent, relative to its diagonal.
_JITTER = 1e-12


class ActiveSet:
    def __init__(self, columns: Matrix) -> None:
        """`columns` holds one column of A in each row."""
        self.members: Indices = np.zeros(0, dtype=np.intp)
        self._room: Matrix = np.zeros((0, 0))  # for the factor, which grows in place
        self._columns, self._ridge = columns, 0.0
        # Each column that has ever been a member has a slot. Only their products are worked out.
        self._slots, self._filled = np.full(len(columns), -1), 0
        self._held, self._gram = np.empty(columns.shape), np.empty((len(columns),) * 2)

    @property
    def upper(self) -> Matrix:
        """The Cholesky factor of AᵀA + ridge·I for the members, in their order."""
        return self._room[: len(self.members), : len(self.members)]

    def times(self, values: Vector) -> Vector:
        """A·β, where β has these values for the members."""
        by_slot = np.zeros(self._filled)
        by_slot[self._slots[self.members]] = values
        return by_slot @ self._held[: self._filled]

    def solve(self, right_side: Vector) -> Vector:
        factor = self._room[:, : len(self.members)]
        return solve_upper(factor, solve_upper(factor, right_side, transposed=True))

    def set_ridge(self, ridge: float) -> None:
        if ridge != self._ridge:
            self._ridge = ridge
            if len(self.members):
                self.upper[:] = _cholesky(self._system(self.members))

    def add(self, entering: Indices) -> None:
        self._hold(entering[self._slots[entering] < 0])
        size, corner = len(self.members), self._system(entering)
        if (end := size + len(entering)) > len(self._room):
            room = np.zeros((min(2 * end, len(self._columns)) | 1,) * 2, order="F")
            room[:size, :size], self._room = self.upper, room
        if size:
            across = self._products(entering, self.members).T
            side = solve_upper(self._room[:, :size], across, transposed=True)
            self._room[:size, size:end] = side
            corner -= side.T @ side
        self._room[size:end, size:end] = _cholesky(corner)
        self.members = np.concatenate([self.members, entering])

    def drop(self, leaving: Mask) -> None:
        """The rows of those that leave are folded into the triangle of the members after them."""
        first, staying = int(leaving.argmax()), ~leaving
        later = self.upper.T[first:][staying[first:]]
        self.members = self.members[staying]
        if len(later):
            triangle = later[:, first:].compress(staying[first:], axis=1).T
            self.upper[:first, first:] = later[:, :first].T
            self.upper[first:, first:] = add_rows(triangle, later[:, leaving].T)

    def _hold(self, new: Indices) -> None:
        start, end = self._filled, self._filled + len(new)
        self._slots[new], self._filled = np.arange(start, end), end
        self._held[start:end] = self._columns[new]
        products = self._held[start:end] @ self._held[:end].T
        self._gram[start:end, :end], self._gram[:end, start:end] = products, products.T

    def _products(self, rows: Indices, columns: Indices) -> Matrix:
        return self._gram[self._slots[rows], : self._filled].take(self._slots[columns], axis=1)

    def _system(self, chosen: Indices) -> Matrix:
        system = self._products(chosen, chosen)
        diagonal = system.reshape(-1)[:: len(chosen) + 1]
        diagonal += diagonal * _JITTER + self._ridge
        return system


def _cholesky(system: Matrix) -> Matrix:
    upper: Matrix = lapack.dpotrf(system.T, overwrite_a=True)[0]
    return upper

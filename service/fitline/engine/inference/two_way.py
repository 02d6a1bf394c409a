"""Errors clustered two ways, by Cameron, Gelbach and Miller's formula with fixest's corrections."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg

from fitline.engine.bordered import dense
from fitline.engine.inference.covariance import Covariance
from fitline.engine.inference.robust import Sandwich, cluster_correction
from fitline.engine.linalg import Indices, Matrix, norms, slices
from fitline.engine.residuals import ResidualBlock
from fitline.engine.shifted import ShiftedBlock
from fitline.engine.solution import Solution

# Beside the largest, a negative eigenvalue this small is rounding.
_ROUNDING = 1e-11
_SECOND_BITS = 32


class TwoWayClustered(Sandwich):
    """The meat by the first cluster, plus that by the second, less that by their pairs."""

    def __init__(self, solution: Solution, n: int) -> None:
        super().__init__(solution, n)
        self.solution = solution
        # Pairs of clusters, and the sums of their scores for an orthonormal design.
        self.parts: list[tuple[Indices, Matrix]] = []

    def add(self, part: ResidualBlock) -> None:
        super().add(part)
        block = part.block
        assert block.clusters is not None
        assert block.second_clusters is not None
        scores = np.empty((self.hat.shape[1], len(block.y)))
        for here in slices(len(block.y)):
            rows = ShiftedBlock(block.take(here), self.shift).expanded()
            scores[:, here] = (rows @ self.hat).T * (part.scaled[here] / self.unit)
        self._keep(_summed(block.clusters << _SECOND_BITS | block.second_clusters, scores))

    def merge(self, later: Self) -> None:
        super().merge(later)
        for part in later.parts:
            self._keep(part)

    def _keep(self, part: tuple[Indices, Matrix]) -> None:
        """Adds them up whenever they have doubled, so that memory follows the pairs."""
        self.parts.append(part)
        if sum(len(pairs) for pairs, _ in self.parts) > 3 * len(self.parts[0][0]):
            self.parts = [self._by_pair()]

    def _by_pair(self) -> tuple[Indices, Matrix]:
        pairs, sums = zip(*self.parts, strict=True)
        return _summed(np.concatenate(pairs), np.hstack(sums))

    @cached_property
    def _difference(self) -> tuple[Matrix, int]:
        """The meat, and the smaller number of clusters."""
        pairs, sums = self._by_pair()
        first = _summed(pairs >> _SECOND_BITS, sums)[1]
        second = _summed(pairs & (2**_SECOND_BITS - 1), sums)[1]
        meat = first @ first.T + second @ second.T - sums @ sums.T
        return meat, min(first.shape[1], second.shape[1])

    @cached_property
    def was_repaired(self) -> bool:
        """A difference of covariances can give some mix of the terms a negative variance."""
        values = np.linalg.eigvalsh(self._difference[0])
        return bool(values.min(initial=0.0) < -_ROUNDING * values.max(initial=1.0))

    @property
    def is_singular(self) -> bool:
        return not self.was_repaired and super().is_singular

    def scores(self) -> Matrix:
        meat, groups = self._difference
        root = self._repaired(meat) if self.was_repaired else _positive_root(meat)
        return root.T * (self.unit * cluster_correction(self.solution, self.n, groups))

    def _repaired(self, meat: Matrix) -> Matrix:
        """fixest and sandwich set the negative eigenvalues of the coefficients' covariance to
        zero. Where its units are too unlike for that to keep its digits, the meat's are."""
        plain = dense(self.hat).copy()
        plain[0] -= self.shift[:-1] @ plain[1:]
        lengths = norms(plain, axis=1)
        order = np.argsort(-lengths)[: np.count_nonzero(lengths)]
        if len(order) != len(meat) or lengths[order[-1]] < 1e-12 * lengths[order[0]]:
            return _positive_root(meat)
        plain = plain[order] / lengths.max()
        covariance = plain @ meat @ plain.T
        above, below = (
            np.linalg.solve(plain, _positive_root(one)) for one in (covariance, -covariance)
        )
        lost = np.abs(above @ above.T - below @ below.T - meat).max()
        return above if lost <= 1e-6 * np.abs(meat).max() else _positive_root(meat)

    def covariance(self) -> Covariance:
        return replace(super().covariance(), df=max(1, self._difference[1] - 1))


def _summed(keys: Indices, scores: Matrix) -> tuple[Indices, Matrix]:
    known, codes = np.unique(keys, return_inverse=True)
    sums = np.array([np.bincount(codes, row) for row in scores], dtype=np.float64)
    return known, sums.reshape(-1, len(known))


def _positive_root(matrix: Matrix) -> Matrix:
    values, vectors = linalg.eigh(matrix, driver="ev")
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0.0)))

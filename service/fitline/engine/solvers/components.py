"""Regression on a few orthogonal combinations of the columns."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from fitline.engine.linalg import Matrix, Vector, sum_of_squares
from fitline.engine.solvers.shrinking import Shrinker


class ComponentRegression(Shrinker):
    parameter = "n_components"

    @abstractmethod
    def directions(self, count: int) -> Matrix:
        """Up to `count` columns D such that the scores A·D are orthonormal."""

    def attainable(self, strength: float) -> float:
        return len(self.directions(int(strength)).T)

    def path(self, strengths: Sequence[float]) -> Matrix:
        directions = self.directions(int(max(strengths)))
        steps = directions * (self.data.b @ self.data.a @ directions)
        betas = np.cumsum(np.column_stack([np.zeros(len(steps)), steps]), axis=1)
        return betas[:, np.minimum(np.asarray(strengths, dtype=np.intp), steps.shape[1])]

    def smoother(self, strength: float, beta: Vector) -> Matrix:
        return self.directions(int(strength))

    def explained(self, strength: float) -> Matrix:
        a, b = self.data.a, self.data.b
        scores = a @ self.directions(int(strength))
        of_features = np.square(scores.T @ a).sum(axis=1) / (float(np.square(a).sum()) or 1.0)
        return np.column_stack([of_features, np.square(b @ scores) / (sum_of_squares(b) or 1.0)])

    def counts_up_to(self, most: int) -> Vector:
        return np.arange(1.0, max(1, min(most, len(self.data.svd[1]))) + 1)

"""PCR and PLS: regression on a few orthogonal combinations of the columns."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from fitline.engine.linalg import Matrix, Vector, sum_of_squares
from fitline.engine.solvers.shrinking import Shrinker

# Covariance with the target, relative to the most there could be, that is only rounding.
_NEGLIGIBLE = 1e-14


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


class PrincipalComponents(ComponentRegression):
    """Keeps the directions in which the features vary most."""

    def candidates(self) -> Vector:
        return self.counts_up_to(1000)

    def directions(self, count: int) -> Matrix:
        _, values, v = self.data.svd
        return v[:, :count] / values[:count]


class PartialLeastSquares(ComponentRegression):
    """Keeps the directions that vary most with the target."""

    def candidates(self) -> Vector:
        return self.counts_up_to(50)

    def directions(self, count: int) -> Matrix:
        # In the basis of A's singular vectors, A is diagonal and has no null space to stray into.
        u, values, v = self.data.svd
        residual = self.data.b @ u
        scale = float(np.linalg.norm(self.data.b))
        scores = np.zeros((len(values), 0))
        for _ in range(min(count, len(values))):
            if np.linalg.norm(residual) <= _NEGLIGIBLE * scale:
                break
            score = np.square(values / values[0]) * residual
            for _ in range(2):  # once is not enough to stay orthogonal in floating point
                score = score - scores @ (score @ scores)
            length = np.linalg.norm(score)
            if length == 0:
                break
            scores = np.column_stack([scores, score / length])
            residual = residual - scores @ (residual @ scores)
        return (v / values) @ scores

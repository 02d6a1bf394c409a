"""Partial least squares: keeps the directions that vary most with the target."""

import numpy as np

from fitline.engine.linalg import Matrix, Vector
from fitline.engine.solvers.components import ComponentRegression

# Covariance with the target, relative to the most there could be, that is only rounding.
_EXHAUSTED = 1e-14


class PartialLeastSquares(ComponentRegression):
    def candidates(self) -> Vector:
        return self.counts_up_to(50)

    def directions(self, count: int) -> Matrix:
        # In the basis of A's singular vectors, A is diagonal and has no null space to stray into.
        u, values, v = self.data.svd
        residual = self.data.b @ u
        scale = float(np.linalg.norm(self.data.b))
        scores = np.zeros((len(values), 0))
        for _ in range(min(count, len(values))):
            if np.linalg.norm(residual) <= _EXHAUSTED * scale:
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

"""Minimises RSS/2n + alpha/2·‖β‖²."""

from collections.abc import Sequence

import numpy as np

from fitline.engine.linalg import Matrix, Vector
from fitline.engine.solvers.shrinking import Shrinker


class Ridge(Shrinker):
    def candidates(self) -> Vector:
        """From a penalty that shrinks every direction to nearly zero, to one that shrinks none."""
        variances = np.square(self.data.svd[1])
        if len(variances) == 0:
            return np.ones(1)
        return np.geomspace(100 * variances.max(), variances.min() / 10_000, 60)

    def path(self, strengths: Sequence[float]) -> Matrix:
        u, values, v = self.data.svd
        damped = values[:, None] / (np.square(values)[:, None] + np.asarray(strengths))
        betas: Matrix = v @ (damped * (self.data.b @ u)[:, None])
        return betas

    def smoother(self, strength: float, beta: Vector) -> Matrix:
        _, values, v = self.data.svd
        return v / np.sqrt(np.square(values) + strength)

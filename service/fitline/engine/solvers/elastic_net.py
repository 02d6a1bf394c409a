"""Minimises RSS/2n + alpha·(l1_ratio·‖β‖₁ + (1 − l1_ratio)/2·‖β‖²); the lasso at ratio 1.

An active-set method: it ends at the exact minimum, where coordinate descent is slow on the very
collinear data that these penalties are for.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from fitline.engine.linalg import Indices, Matrix, Vector, invert_upper, norms
from fitline.engine.solvers.shrinking import Shrinker

# Keeps the system solvable when the active columns are dependent, relative to its diagonal.
_JITTER = 1e-12
_SLACK = 1e-10


class ElasticNet(Shrinker):
    l1_ratio: float

    @cached_property
    def _gram(self) -> Matrix:
        return self.data.a.T @ self.data.a

    @cached_property
    def _xty(self) -> Vector:
        return self.data.b @ self.data.a

    @cached_property
    def _slack(self) -> Vector:
        """Gradients this small are rounding."""
        return _SLACK * norms(self.data.a, axis=0) * float(np.linalg.norm(self.data.b))

    def candidates(self) -> Vector:
        """Down from the penalty that zeroes every coefficient."""
        ratio = self.l1_ratio
        largest = float(np.abs(self._xty).max(initial=0.0)) or 1.0
        highest = largest / max(ratio, 1e-3)
        lowest = largest * (1e-4 if self.data.summary.n > len(self._xty) else 1e-3)
        variances = np.square(self.data.svd[1])
        if ratio < 1 and len(variances):
            # The ridge part does not scale with the target, so it needs a range of its own.
            lowest = min(lowest, float(variances.min()) / 1000)
            highest = max(highest, 100 * float(variances.max())) if ratio == 0 else highest
        return np.geomspace(highest, lowest, min(100, max(50, int(8 * np.log10(highest / lowest)))))

    def path(self, strengths: Sequence[float]) -> Matrix:
        beta, ratio = np.zeros(len(self._xty)), self.l1_ratio
        betas = np.empty((len(beta), len(strengths)))
        for position, alpha in enumerate(strengths):
            self._minimise(beta, alpha * ratio, alpha * (1 - ratio))
            betas[:, position] = beta
        return betas

    def smoother(self, strength: float, beta: Vector) -> Matrix:
        active = np.flatnonzero(beta)
        smoother = np.zeros((len(beta), len(active)))
        ridge = strength * (1 - self.l1_ratio)
        smoother[active] = invert_upper(np.triu(self._cholesky(active, ridge)))
        return smoother

    def _minimise(self, beta: Vector, lasso: float, ridge: float) -> None:
        """Moves β, in place, from any start to the minimum."""
        signs = np.sign(beta)
        tried: set[bytes] = set()
        while True:
            self._solve_active(beta, signs, lasso, ridge)
            active = np.flatnonzero(signs)
            covariance = self._xty - beta[active] @ self._gram[active]
            violation = np.where(signs == 0, np.abs(covariance) - lasso - self._slack, 0.0)
            # The cost falls with every round, so only rounding can bring a pattern back.
            pattern = signs.astype(np.int8).tobytes()
            if not (violation > 0).any() or pattern in tried:
                return
            tried.add(pattern)
            most = min(int((violation > 0).sum()), 1 + len(active) // 4)
            entering = np.argsort(-violation)[:most]
            signs[entering] = np.sign(covariance[entering])

    def _solve_active(self, beta: Vector, signs: Vector, lasso: float, ridge: float) -> None:
        """Moves to the minimum under these signs, dropping each coefficient that reaches zero."""
        while len(active := np.flatnonzero(signs)):
            right_side = self._xty[active] - lasso * signs[active]
            optimum = lapack.dpotrs(self._cholesky(active, ridge), right_side)[0]
            crossing = optimum * signs[active] < 0
            if not crossing.any():
                beta[active] = optimum
                return
            before = beta[active][crossing]
            steps = before / (before - optimum[crossing])
            beta[active] += steps.min() * (optimum - beta[active])
            stopped = active[crossing][steps == steps.min()]
            beta[stopped] = signs[stopped] = 0.0

    def _cholesky(self, active: Indices, ridge: float) -> Matrix:
        system = self._gram[np.ix_(active, active)]
        np.fill_diagonal(system, system.diagonal() * (1 + _JITTER) + ridge)
        upper: Matrix = lapack.dpotrf(system)[0] if len(active) else system
        return upper

"""Minimises RSS/2n + alpha·(l1_ratio·‖β‖₁ + (1 − l1_ratio)/2·‖β‖²); the lasso at ratio 1.

An active-set method: it ends at the exact minimum, where coordinate descent is slow on the very
collinear data that these penalties are for.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile

import numpy as np

from fitline.engine.linalg import Matrix, Vector, invert_upper
from fitline.engine.solvers.active_set import ActiveSet
from fitline.engine.solvers.shrinking import Shrinker

_SLACK = 1e-10
# With fewer coefficients than this, a fit costs too little to be worth leaving out.
_FEW = 50
_APPROACH = 4  # penalties on the way to a low one


class ElasticNet(Shrinker):
    l1_ratio: float

    @cached_property
    def _xty(self) -> Vector:
        return self.data.b @ self.data.a

    @cached_property
    def _slack(self) -> Vector:
        """Gradients this small are rounding."""
        return _SLACK * self.data.lengths * float(np.linalg.norm(self.data.b))

    def candidates(self) -> Vector:
        """Down from the penalty that zeroes every coefficient."""
        ratio = self.l1_ratio
        largest = float(np.abs(self._xty).max(initial=0.0)) or 1.0
        highest = largest / max(ratio, 1e-3)
        lowest = largest * (1e-4 if self.data.summary.n > len(self._xty) else 1e-3)
        if ratio < 1 and len(variances := np.square(self.data.svd[1])):
            # The ridge part does not scale with the target, so it needs a range of its own.
            lowest = min(lowest, float(variances.min()) / 1000)
            highest = max(highest, 100 * float(variances.max())) if ratio == 0 else highest
        return np.geomspace(highest, lowest, min(100, max(50, int(8 * np.log10(highest / lowest)))))

    def uncrowded(self, strengths: Sequence[float]) -> int:
        if len(self._xty) < self.data.summary.n or self.l1_ratio == 0:
            return len(strengths)
        most = max(_FEW, self.data.summary.n // 2)
        sizes = map(np.count_nonzero, self._minima(strengths))
        return len(list(takewhile(lambda size: size <= most, sizes)))

    def path(self, strengths: Sequence[float]) -> Matrix:
        return np.array(list(self._minima(strengths))).T

    def smoother(self, strength: float, beta: Vector) -> Matrix:
        active = self._active(beta, strength)
        smoother = np.zeros((len(beta), len(active.members)))
        smoother[active.members] = invert_upper(active.upper)
        return smoother

    def _active(self, beta: Vector, alpha: float) -> ActiveSet:
        active = ActiveSet(self.data.a.T)
        active.set_ridge(alpha * (1 - self.l1_ratio))
        if beta.any():
            # The smallest are the likeliest to leave, which costs least at the end.
            active.add(np.argsort(-np.abs(beta))[: np.count_nonzero(beta)])
        return active

    def _minima(self, strengths: Sequence[float]) -> Iterator[Vector]:
        """Each search starts where the last one ended."""
        beta = np.zeros(len(self._xty)) if self.start is None else self.start.copy()
        active, signs = self._active(beta, strengths[0]), np.sign(beta)
        top, first = float(np.abs(self._xty).max(initial=0.0)), strengths[0] * self.l1_ratio
        if self.start is None and 0 < 2 * first < top:
            # In one leap from zero, most of the columns that enter have to leave again.
            for lasso in np.geomspace(top, first, _APPROACH + 2)[1:-1]:
                self._minimise(active, beta, signs, lasso)
        for alpha in strengths:
            active.set_ridge(alpha * (1 - self.l1_ratio))
            self._minimise(active, beta, signs, alpha * self.l1_ratio)
            yield beta.copy()

    def _minimise(self, active: ActiveSet, beta: Vector, signs: Vector, lasso: float) -> None:
        """Moves β and its signs, in place, to the minimum."""
        tried: set[bytes] = set()
        while True:
            self._solve_active(active, beta, signs, lasso)
            if len(active.members) == len(beta):
                return
            covariance = (self.data.b - active.times(beta[active.members])) @ self.data.a
            violation = np.abs(covariance) - self._slack
            violation[active.members] = 0.0
            entering = np.flatnonzero(violation > lasso)
            # The cost falls with every round, so only rounding can bring a pattern back.
            if not len(entering) or (pattern := signs.astype(np.int8).tobytes()) in tried:
                return
            tried.add(pattern)
            entering = entering[np.argsort(-violation[entering])[: 1 + len(active.members) // 4]]
            signs[entering] = np.sign(covariance[entering])
            active.add(entering)

    def _solve_active(self, active: ActiveSet, beta: Vector, signs: Vector, lasso: float) -> None:
        """Moves to the minimum under these signs, dropping each coefficient that reaches zero."""
        while len(members := active.members):
            own = signs[members]
            optimum = active.solve(self._xty[members] - lasso * own)
            crossing = optimum * own < 0
            if not crossing.any():
                beta[members] = optimum
                return
            before, steps = beta[members], np.ones(len(members))
            steps[crossing] = before[crossing] / (before - optimum)[crossing]
            beta[members] = before + steps.min() * (optimum - before)
            stopped = crossing & (steps == steps.min())
            beta[members[stopped]] = signs[members[stopped]] = 0.0
            active.drop(stopped)

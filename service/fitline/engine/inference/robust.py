"""Sandwich covariances, with Stata's small-sample corrections."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from fitline.engine.bordered import dense, row_norms
from fitline.engine.families.working import Working
from fitline.engine.inference.covariance import Covariance
from fitline.engine.linalg import Matrix, add_rows, norms, slices, triangularise
from fitline.engine.residuals import FULL_LEVERAGE, ResidualBlock
from fitline.engine.shifted import ShiftedBlock, tiles
from fitline.engine.solution import Solution
from fitline.engine.summary import Summariser

# Relative to the classical error, a robust one this small is only rounding.
_NEGLIGIBLE = 1e-7
_ROUNDING = 1e-13


class Sandwich(ABC):
    """Collects M such that MᵀM is the "meat": the covariance of the rows' summed scores."""

    def __init__(self, solution: Solution, n: int) -> None:
        self.hat, self.shift, self.n = solution.hat, solution.line.shift, n
        smoothing = solution.smoothing
        self.df = n - _parameters(solution) - solution.absorbed.whole
        # What a penalty holds back is uncertain too, though no residual shows it.
        self._prior = [smoothing.prior * np.sqrt(solution.rss / self.df)] if smoothing else []
        self.unit = float(np.sqrt(solution.rss / n)) or 1.0
        self.blind_rows: list[int] = []
        self._blind = np.zeros((0, len(solution.hat)))

    def add(self, part: ResidualBlock) -> None:
        full_leverage = np.flatnonzero(part.leverage >= FULL_LEVERAGE)
        if len(full_leverage):
            self.blind_rows += part.block.rows[full_leverage].tolist()
            rows = ShiftedBlock(part.block.take(full_leverage), self.shift).expanded()
            self._blind = np.vstack([self._blind, rows])

    def merge(self, later: Self) -> None:
        self.blind_rows += later.blind_rows
        self._blind = np.vstack([self._blind, later._blind])

    @abstractmethod
    def scores(self) -> Matrix:
        """M, for an orthonormal design."""

    def covariance(self) -> Covariance:
        hat, scores = self.hat, self._scores
        factor = hat @ scores.T
        # Such an error is unknown, not zero, as when each cluster has its own coefficient.
        lengths = row_norms(hat)
        negligible = np.flatnonzero(norms(factor, axis=1) < _NEGLIGIBLE * self.unit * lengths)
        unseen = np.vstack([self._blind @ hat, hat[negligible] / lengths[negligible, None]])
        blind = hat @ (triangularise(unseen) if len(unseen) > len(hat) else unseen).T
        # A level's only row moves that level's coefficient alone. Exact zeros take no storage.
        blind[np.abs(blind) < _ROUNDING * lengths[:, None]] = 0.0
        return Covariance(factor, max(1, int(self.df)), blind, hat)

    @property
    def is_singular(self) -> bool:
        """For some other reason than rows of leverage 1."""
        values = np.linalg.svd(self._scores, compute_uv=False)
        return int((values > _NEGLIGIBLE * self.unit).sum()) + len(self._blind) < int(
            self.hat.shape[1]
        )

    @cached_property
    def _scores(self) -> Matrix:
        scores = np.vstack([self.scores(), *self._prior])
        return triangularise(scores) if len(scores) > len(self.hat) + 1 else scores


class Heteroscedastic(Sandwich):
    """HC0 to HC3: a summary like the fit's, with each row weighted by its squared residual."""

    def __init__(self, solution: Solution, n: int, kind: str) -> None:
        super().__init__(solution, n)
        self.leverage_power = {"hc0": 0, "hc1": 0, "hc2": 1, "hc3": 2}[kind]
        self.correction = n / self.df if kind == "hc1" else 1.0
        self.summariser = Summariser(self.shift)

    def add(self, part: ResidualBlock) -> None:
        super().add(part)
        share = np.where(part.leverage < FULL_LEVERAGE, 1 - part.leverage, np.inf)
        weights = np.square(part.scaled / self.unit * part.root_weights)
        self.summariser.add(replace(part.block, weights=weights / share**self.leverage_power))

    def merge(self, later: Self) -> None:
        super().merge(later)
        self.summariser.merge(later.summariser)

    def scores(self) -> Matrix:
        root = dense(self.summariser.summary().root)[:, :-1]
        return root * (self.unit * float(np.sqrt(self.correction))) @ self.hat


class Clustered(Sandwich):
    def __init__(self, solution: Solution, n: int, n_codes: int) -> None:
        super().__init__(solution, n)
        self.solution = solution
        self.sums = np.zeros((n_codes, len(solution.hat)))
        self.seen = np.zeros(n_codes, dtype=bool)

    def add(self, part: ResidualBlock) -> None:
        super().add(part)
        for here, tile in tiles(part.block, self.shift):
            assert tile.block.clusters is not None
            present, position = np.unique(tile.block.clusters, return_inverse=True)
            membership = sparse.csr_array((part.scaled[here], (position, np.arange(len(position)))))
            self.sums[present] += tile.sums(membership)
            self.seen[present] = True

    def merge(self, later: Self) -> None:
        super().merge(later)
        self.sums += later.sums
        self.seen |= later.seen

    def scores(self) -> Matrix:
        correction = cluster_correction(self.solution, self.n, int(self.seen.sum()))
        return self.sums * correction @ self.hat

    def covariance(self) -> Covariance:
        return replace(super().covariance(), df=int(self.seen.sum()) - 1)


class NeweyWest(Sandwich):
    """Bartlett's kernel is the sum of squares of every run of lags + 1 scores, over lags + 1.

    So the cost does not grow with the lags, and partitions need only share their end rows.
    """

    def __init__(self, solution: Solution, n: int, lags: int) -> None:
        super().__init__(solution, n)
        self.lags = lags
        self.r = self.head = self.tail = np.zeros((0, len(solution.hat)))

    def add(self, part: ResidualBlock) -> None:
        super().add(part)
        for here in slices(len(part.scaled)):
            rows = ShiftedBlock(part.block.take(here), self.shift).expanded()
            scores = rows * part.scaled[here, None]
            self._append(scores, scores)

    def merge(self, later: Self) -> None:
        super().merge(later)
        self._append(later.head, later.tail)
        self.r = add_rows(self.r, later.r.copy())

    def _append(self, head: Matrix, tail: Matrix) -> None:
        self.r = add_rows(self.r, self._runs(self.tail, head))
        self.head = np.vstack([self.head, head[: self.lags]])[: self.lags]
        ending = np.vstack([self.tail, tail[max(0, len(tail) - self.lags) :]])
        self.tail = ending[max(0, len(ending) - self.lags) :]

    def _runs(self, earlier: Matrix, later: Matrix) -> Matrix:
        # By column, as the tiles come and as LAPACK wants them.
        running = np.empty((1 + len(earlier) + len(later), later.shape[1]), order="F")
        running[0], running[1 : 1 + len(earlier)], running[1 + len(earlier) :] = 0.0, earlier, later
        np.cumsum(running, axis=0, out=running)
        count = max(0, len(running) - 1 - self.lags)
        return np.asarray(running[self.lags + 1 :] - running[:count])

    def scores(self) -> Matrix:
        padding = np.zeros((self.lags, self.r.shape[1]))
        ends = self._runs(padding, self.head), self._runs(self.tail, padding)
        runs: Matrix = np.vstack([self.r, *ends])
        return runs * float(np.sqrt(self.n / self.df / (self.lags + 1))) @ self.hat


def cluster_correction(solution: Solution, n: int, groups: int) -> float:
    """Of a standard error."""
    if isinstance(solution.reweighting, Working):  # as R's sandwich and Stata treat a `glm`
        return float(np.sqrt(groups / (groups - 1)))
    df = max(1, n - _parameters(solution) - solution.absorbed.clustered)
    return float(np.sqrt(groups / (groups - 1) * (n - 1) / df))


def _parameters(solution: Solution) -> float:
    return solution.smoothing.effective_df if solution.smoothing else solution.hat.shape[1]


def default_lags(n: int) -> int:
    """Newey and West's rule of thumb."""
    return min(n - 1, int(4 * (n / 100) ** (2 / 9)))

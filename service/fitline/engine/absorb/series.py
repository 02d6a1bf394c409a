"""Newey-West errors for a panel, where only the rows of one series are neighbours."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fitline.engine.inference.covariance import Covariance
from fitline.engine.inference.robust import Sandwich
from fitline.engine.linalg import Indices, Matrix, Vector, gram_root
from fitline.engine.residuals import ResidualBlock
from fitline.engine.shifted import ShiftedBlock
from fitline.engine.solution import Solution


@dataclass(frozen=True)
class Series:
    positions: Indices  # of the rows, by series and then by time
    # In that order, each row's time as a count of the panel's times. Series lie far apart.
    ticks: Indices
    n_times: int

    @classmethod
    def of(cls, units: Indices, times: Vector) -> Self | None:
        """None unless times repeat, and never within a unit."""
        known, steps = np.unique(times, return_inverse=True)
        positions = np.argsort(ticks := units << 32 | steps)
        is_panel = 1 < len(known) < len(times) and np.diff(ticks[positions]).all()
        return cls(positions, ticks[positions], len(known)) if is_panel else None


class PanelNeweyWest(Sandwich):
    """With fixest's corrections, which count the times as a clustered error counts clusters."""

    def __init__(self, solution: Solution, series: Series, lags: int) -> None:
        super().__init__(solution, len(series.ticks))
        self.series, self.lags = series, lags
        self.parts: list[Matrix] = []

    def add(self, part: ResidualBlock) -> None:
        super().add(part)
        rows = ShiftedBlock(part.block, self.shift).expanded()
        self.parts.append(rows @ self.hat * (part.scaled / self.unit)[:, None])

    def merge(self, later: Self) -> None:
        super().merge(later)
        self.parts += later.parts

    def scores(self) -> Matrix:
        series = self.series
        scores = np.vstack(self.parts)[series.positions]
        meat = scores.T @ scores
        for step in range(1, min(self.lags + 1, series.n_times)):
            apart = series.ticks[step:] - series.ticks[:-step]
            lagged = scores[step:].T * np.maximum(1 - apart / (self.lags + 1), 0) @ scores[:-step]
            meat += lagged + lagged.T
        correction = series.n_times / (series.n_times - 1) * (self.n - 1) / self.df
        return gram_root(meat) * (self.unit * float(np.sqrt(correction))) if meat.size else meat

    def covariance(self) -> Covariance:
        return replace(super().covariance(), df=self.series.n_times - 1)

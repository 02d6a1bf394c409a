"""How far each row pulls the fit."""

import math
from dataclasses import dataclass

import numpy as np

from fitline.engine.linalg import Vector
from fitline.engine.residuals import FULL_LEVERAGE

LISTED_ROWS = 20


@dataclass(frozen=True)
class InfluenceScale:
    """What turns a residual and a leverage into influence. Undefined values are NaN."""

    rss: float
    n_parameters: float
    df_resid: float

    def standardized(self, scaled: Vector, leverage: Vector) -> Vector:
        if self.rss <= 0 or self.df_resid <= 0:
            return np.full(len(scaled), np.nan)
        room = np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan)
        return scaled / np.sqrt(room * (self.rss / self.df_resid))

    def studentized(self, scaled: Vector, leverage: Vector) -> Vector:
        """Against the error variance of the fit without the row."""
        standardized = self.standardized(scaled, leverage)
        left = self.df_resid - np.square(standardized)
        defined = (left > 1e-10 * self.df_resid) & (self.df_resid > 1)
        return standardized * np.sqrt((self.df_resid - 1) / np.where(defined, left, np.nan))

    def cooks_distance(self, scaled: Vector, leverage: Vector) -> Vector:
        if min(self.rss, self.df_resid, self.n_parameters) <= 0:
            return np.full(len(scaled), np.nan)
        room = 1 - leverage
        room[leverage >= FULL_LEVERAGE] = np.nan
        distance: Vector = scaled * math.sqrt(self.df_resid / self.rss / self.n_parameters)
        distance /= room
        distance *= distance
        distance *= leverage
        return distance

"""The coefficients' covariance, always held as a factor F with V = F·Fᵀ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import special

from fitline.engine.bordered import Root, dense, row_norms, take_rows
from fitline.engine.linalg import Mask, Matrix, Vector, norms, solve_upper, triangularise
from fitline.engine.triangles import whitened

# Below this share of its length, a vector's part along another is rounding.
_NEGLIGIBLE = 1e-7
# The degrees of freedom of a variance that is known: t is then z, and F is χ² / df.
KNOWN_VARIANCE = 2**53


@dataclass(frozen=True)
class FTest:
    statistic: float
    df: int
    df_resid: int

    @property
    def p_value(self) -> float:
        return float(special.fdtrc(self.df, self.df_resid, self.statistic))


@dataclass(frozen=True)
class Covariance:
    factor: Root  # of θ, the shifted coefficients
    df: int
    # Robust errors learn nothing from a row of leverage 1, whose residual is always zero. Each
    # column is what such a row's error would add to θ, in the units of `hat`.
    blind: Matrix
    hat: Root

    @cached_property
    def std_errors(self) -> Vector:
        """Of θ's entries; NaN where unknown."""
        errors = row_norms(self.factor)
        if self.blind.size:
            errors[is_blind(norms(self.blind, axis=1), row_norms(self.hat))] = np.nan
        return errors

    def of(self, combinations: Matrix) -> "Covariance":
        """Of each row of `combinations` times θ."""
        factor, blind, hat = (combinations @ part for part in (self.factor, self.blind, self.hat))
        return Covariance(factor, self.df, blind, hat)

    def wald(self, theta: Vector, tested: Sequence[int], given: Sequence[int] = ()) -> FTest | None:
        """Tests that θ[tested] is zero in the model that lacks `given`; None if it cannot be."""
        positions = [*given, *tested]
        lengths = self.std_errors[positions]
        if not tested or len(positions) > self.factor.shape[1] or not lengths.min() > 0:
            return None
        independent = theta[positions] / lengths
        if len(positions) > 1:
            rows = take_rows(self.factor, positions)
            if not given and (found := whitened(rows, theta[positions])):
                return FTest(found[0] / len(tested), len(tested), self.df)
            r = triangularise(dense(rows).T / lengths)
            if self._is_singular(r, positions):
                return None
            independent = solve_upper(r, independent, transposed=True)[len(given) :]
        return FTest(float(independent @ independent) / len(tested), len(tested), self.df)

    def _is_singular(self, r: Matrix, positions: list[int]) -> bool:
        """As with too few clusters. Compared with the classical factor, since a merely
        ill-conditioned design has small pivots in both."""
        pivots = np.abs(r.diagonal())
        if pivots.min() > _NEGLIGIBLE:
            return False
        classical = self.hat[positions]
        expected = np.abs(triangularise(classical.T / norms(classical, axis=1)).diagonal())
        return bool((pivots <= _NEGLIGIBLE * expected).any())


def is_blind(along_blind: Vector, whole: Vector) -> Mask:
    return along_blind > _NEGLIGIBLE * whole


def classical(hat: Root, rss: float, df_resid: float) -> Covariance:
    """Effective degrees of freedom are rounded down for the t and F distributions."""
    df = max(1, int(df_resid))
    return Covariance(hat * float(np.sqrt(rss / df_resid)), df, np.zeros((len(hat), 0)), hat)


@lru_cache(maxsize=256)
def t_quantile(level: float, df: int) -> float:
    return -float(special.stdtrit(df, (1 - level) / 2))

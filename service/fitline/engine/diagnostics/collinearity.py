"""Variance inflation, correlation and the condition number, all from the factor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline.engine.factor import ALIAS_ROUNDINGS, Factor
from fitline.engine.linalg import EPSILON, Matrix, invert_upper, norms, triangularise
from fitline.engine.summary import Summary
from fitline.engine.terms import Term, relatives

# A partner is named if it carries at least this much of the strongest partner's weight.
_PARTNER_SHARE = 0.25


@dataclass(frozen=True)
class Inflation:
    log_vif: float  # the generalised VIF of a many-level category overflows a double
    df: int

    @property
    def per_df(self) -> float:
        return math.exp(self.log_vif / self.df) if self.df else 1.0


class Overlap:
    """Collinearity of the kept columns: about their means if it has an intercept."""

    def __init__(self, factor: Factor, terms: Sequence[Term]) -> None:
        skip = int(factor.intercept)
        r = factor.r[skip:, skip:]
        self.r: Matrix = r / norms(r, axis=0)
        self.inverse = invert_upper(self.r)
        place = {int(position) - 1: index for index, position in enumerate(factor.kept[skip:])}
        self.places = [[place[c] for c in term.columns if c in place] for term in terms]
        self.relatives = relatives(terms)

    def condition_number(self) -> float | None:
        if self.r.size == 0:
            return None
        values = np.linalg.svd(self.r, compute_uv=False)
        return float(values[0] / values[-1]) if values[-1] > 0 else None

    @cached_property
    def inflations(self) -> list[Inflation]:
        """Fox and Monette's generalised VIF of each term."""
        return [self._inflation(i, self.inverse[places]) for i, places in enumerate(self.places)]

    def inflated(self, limit: float) -> dict[int, float]:
        """The terms whose VIF per degree of freedom is over the limit, worst first.

        A term's own powers and interactions are left out: their overlap with it comes from the
        choice of origin, and harms nothing.
        """
        vifs = {term: inflation.per_df for term, inflation in enumerate(self.inflations)}
        for term in filter(self.relatives.__getitem__, vifs):
            if vifs[term] > limit:  # leaving terms out can only lower a VIF
                vifs[term] = self._inflation(term, self._without_relatives(term)).per_df
        # Two collinear terms tie exactly, so rounding must not decide: the later counts as worse.
        rounded = {term: float(f"{vif:.9g}") for term, vif in vifs.items()}
        worst = sorted(vifs, key=lambda term: (rounded[term], term), reverse=True)
        return {term: vifs[term] for term in worst if rounded[term] > limit}

    def partners(self, term: int) -> list[int]:
        """The unrelated terms that do most to predict this one, strongest first."""
        loadings = np.abs(self.inverse @ self._without_relatives(term).T).max(axis=1)
        family = self.relatives[term] | {term}
        weights = np.array(
            [
                0.0 if other in family else loadings[places].max(initial=0.0)
                for other, places in enumerate(self.places)
            ]
        )
        order = np.argsort(-weights, kind="stable")
        return [int(i) for i in order if weights[i] > _PARTNER_SHARE * weights.max()]

    def _without_relatives(self, term: int) -> Matrix:
        """The term's rows of R⁻¹ as they would be in the model without its relatives."""
        own = self.inverse[self.places[term]]
        removed = [place for other in sorted(self.relatives[term]) for place in self.places[other]]
        if not removed:
            return own
        basis = np.linalg.qr(self.inverse[removed].T)[0]
        return np.asarray(own - (own @ basis) @ basis.T)

    def _inflation(self, term: int, inverse_rows: Matrix) -> Inflation:
        places = self.places[term]
        log_vif = _log_volume(self.r[:, places]) + _log_volume(inverse_rows.T)
        return Inflation(max(0.0, log_vif), len(places))


def _log_volume(columns: Matrix) -> float:
    """log det(AᵀA)."""
    if columns.shape[1] == 1:
        return math.log(float(columns[:, 0] @ columns[:, 0]))
    return 2 * float(np.log(np.abs(triangularise(columns).diagonal())).sum())


def correlations(summary: Summary, columns: list[int]) -> Matrix:
    """Between these design columns; NaN for a constant one."""
    spreads = summary.spreads[columns]
    varying = spreads > ALIAS_ROUNDINGS * EPSILON * summary.sizes[columns]
    unit = summary.r[1:, 1:][:, columns] / np.where(varying, spreads, 1.0)
    matrix: Matrix = np.clip(unit.T @ unit, -1.0, 1.0)
    np.fill_diagonal(matrix, 1.0)
    matrix[~varying] = matrix[:, ~varying] = np.nan
    return matrix

"""Variance inflation, correlation and the condition number, all from the factor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline.engine.bordered import Root, column_norms, dense, row_norms, scaled_rows, take_rows
from fitline.engine.factor import ALIAS_ROUNDINGS, Factor
from fitline.engine.linalg import (
    EPSILON,
    Matrix,
    Vector,
    largest_eigenvalue,
    sum_of_squares,
    triangularise,
)
from fitline.engine.summary import Summary
from fitline.engine.terms import Term, relatives
from fitline.engine.triangles import (
    centred,
    centred_norms,
    log_volume,
    ones_of,
    restricted,
    whitened,
)

# A partner is named if it carries at least this much of the strongest partner's weight.
_PARTNER_SHARE = 0.25
_MOST_FOR_SVD = 200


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
        self.r, self.skip = factor.r, int(factor.intercept)
        skip = self.skip
        self.lengths = centred_norms(self.r) if skip else column_norms(self.r)
        self.inverse = scaled_rows(take_rows(factor.inverse, factor.kept[skip:]), self.lengths)
        place = {int(position) - 1: index for index, position in enumerate(factor.kept[skip:])}
        self.places = [[place[c] for c in term.columns if c in place] for term in terms]
        self.relatives = relatives(terms)

    def condition_number(self) -> float | None:
        size, inverse = len(self.lengths), self.inverse
        if size == 0:
            return None
        if size > _MOST_FOR_SVD:
            largest = largest_eigenvalue(self._correlated, size)
            return math.sqrt(largest * largest_eigenvalue(lambda v: inverse @ (v @ inverse), size))
        columns = self._centred(dense(self.r)[:, self.skip :]) / self.lengths
        values = np.linalg.svd(columns, compute_uv=False)
        return float(values[0] / values[-1]) if values[-1] > 0 else None

    def _centred(self, values: Matrix) -> Matrix:
        return centred(self.r, values) if self.skip else values

    def _correlated(self, vector: Vector) -> Vector:
        """The correlation matrix times it."""
        values = self._centred(self.r @ np.append(np.zeros(self.skip), vector / self.lengths))
        values = np.append(np.zeros(len(self.r) - len(values)), values)
        return (values @ self.r)[self.skip :] / self.lengths

    @cached_property
    def inflations(self) -> list[Inflation]:
        """Fox and Monette's generalised VIF of each term."""
        alone = np.maximum(2 * np.log(row_norms(self.inverse)), 0.0).tolist()
        return [
            Inflation(alone[at[0]], 1)
            if len(at) == 1
            else self._inflation(term, take_rows(self.inverse, at))
            for term, at in enumerate(self.places)
        ]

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

    def _inflation(self, term: int, inverse_rows: Root) -> Inflation:
        places = self.places[term]
        if len(places) <= 1:
            log_vif = 2 * float(np.log(row_norms(inverse_rows)).sum())
        else:
            log_vif = self._log_volume(places) + _log_determinant(inverse_rows)
        return Inflation(max(0.0, log_vif), len(places))

    def _log_volume(self, places: list[int]) -> float:
        """log det of these columns' correlations."""
        own = restricted(self.r, [*range(self.skip), *(place + self.skip for place in places)])
        ones = math.log(sum_of_squares(ones_of(self.r))) if self.skip else 0.0
        return log_volume(own) - ones - 2 * float(np.log(self.lengths[places]).sum())


def _log_determinant(rows: Root) -> float:
    """Of rows·rowsᵀ."""
    found = whitened(rows, np.zeros(len(rows)))
    return found[1] if found else log_volume(triangularise(dense(rows).T))


def correlations(summary: Summary, columns: list[int]) -> Matrix:
    """Between these design columns; NaN for a constant one."""
    spreads = summary.spreads[columns]
    varying = spreads > ALIAS_ROUNDINGS * EPSILON * summary.sizes[columns]
    unit = summary.deviations(columns) / np.where(varying, spreads, 1.0)
    matrix: Matrix = np.clip(unit.T @ unit, -1.0, 1.0)
    np.fill_diagonal(matrix, 1.0)
    matrix[~varying] = matrix[:, ~varying] = np.nan
    return matrix

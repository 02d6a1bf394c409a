"""A fitted design with each penalised term cut down to what the fit made of it.

Collinearity and the checks of the residuals look at this. On a term's own columns they would take
the basis for a fault, and would count coefficients that the penalty has all but removed.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from fitline.design.spec import DesignSpec
from fitline.design.terms import Curve
from fitline.engine.blocks import Block
from fitline.engine.linalg import Matrix, Vector, triangularise
from fitline.engine.summary import Summary
from fitline.engine.terms import Term

# A bend below this share of the curve has been shrunk away.
_STRAIGHT = 1e-4


@dataclass(frozen=True)
class ReducedDesign:
    """A lone curve becomes two columns: its variable, and its fitted bend, which is uncorrelated
    with that. Any other penalised term becomes its fitted values. Plain terms stay as they are."""

    spec: DesignSpec
    whole: Summary
    theta: Vector

    @cached_property
    def _mixtures(self) -> dict[int, Matrix]:
        """By penalised term: one column of weights for each of its new columns."""
        mixtures = {}
        for index in self.spec.penalties_by_term:
            positions = np.add(self.spec.engine_terms[index].columns, 1)
            fitted = self.theta[positions] / (np.abs(self.theta[positions]).max() or 1.0)
            mixtures[index] = fitted[:, None]
            if curve := self.lone_curve(index):
                r, line = self.whole.r[1:, positions], curve.margin.basis[:, 0]
                slope = np.linalg.lstsq((r @ line)[:, None], r @ fitted)[0]
                bend = fitted - slope * line
                is_bent = np.abs(bend).max() > _STRAIGHT
                mixtures[index] = np.column_stack([line, bend][: 1 + is_bent])
        return mixtures

    def lone_curve(self, index: int) -> Curve | None:
        first, *rest = self.spec.variables_of(self.spec.terms[index])
        return first if isinstance(first, Curve) and not rest else None

    @cached_property
    def _names(self) -> list[list[str]]:
        spec = self.spec
        names = [[spec.column_names[c] for c in term.columns] for term in spec.engine_terms]
        for index, mixture in self._mixtures.items():
            curve, label = self.lone_curve(index), spec.term_labels[index]
            names[index] = [curve.expression.spelt() if curve else label, label][: mixture.shape[1]]
        return names

    @property
    def names(self) -> list[str]:
        return [name for names in self._names for name in names]

    @cached_property
    def terms(self) -> list[Term]:
        """A curve's bend belongs to no term."""
        if not self._mixtures:
            return self.spec.engine_terms
        starts = accumulate(map(len, self._names), initial=0)
        return [
            replace(
                term,
                columns=tuple(range(at, at + (1 if i in self._mixtures else len(term.columns)))),
            )
            for i, (term, at) in enumerate(zip(self.spec.engine_terms, starts, strict=False))
        ]

    def mixed(self, series: Matrix, *, dense: bool = False) -> Matrix:
        """From one row for each design column to one for each of these. `dense` says that the
        coded ones have no rows, as in a block."""
        parts, at = [], 0
        for index, term in enumerate(self.spec.engine_terms):
            if not (dense and index in self.spec.coded_terms):
                own, at = series[at : at + len(term.columns)], at + len(term.columns)
                parts.append(self._mixtures[index].T @ own if index in self._mixtures else own)
        return np.vstack([series[:0], *parts])

    def after_ones(self, matrix: Matrix) -> Matrix:
        """From a column for the ones and each design column, to the ones and each of these."""
        if not self._mixtures:
            return matrix
        return np.column_stack([matrix[:, 0], self.mixed(matrix[:, 1:].T).T])

    @cached_property
    def summary(self) -> Summary:
        if not self._mixtures:
            return self.whole
        r, shift = self.whole.r, self.whole.shift
        columns = np.column_stack([self.after_ones(r[:, :-1]), r[:, -1]])
        shift = np.append(self.mixed(shift[:-1, None]), shift[-1])
        return replace(self.whole, root=triangularise(columns), shift=shift)

    def of_block(self, block: Block) -> Block:
        """Coded columns stay as they are, and follow the dense ones."""
        if not self._mixtures:
            return block
        columns = self.mixed(block.stacked(), dense=True)
        ends = accumulate((len(one.columns) for one in block.coded), initial=len(columns))
        placed = zip(block.coded, pairwise(ends), strict=True)
        coded = tuple(replace(one, columns=range(*span)) for one, span in placed)
        return replace(block, columns=columns, coded=coded)

    def correlated(self) -> tuple[list[str], list[int]]:
        """The names and numbers of the columns that stand for terms. A curve goes by its label."""
        names, penalised = self.names, self._mixtures
        pairs = [
            (self.spec.term_labels[index] if index in penalised else names[column], column)
            for index, term in enumerate(self.terms)
            for column in term.columns
        ]
        return [name for name, _ in pairs], [column for _, column in pairs]

    @cached_property
    def held(self) -> list[int]:
        """Which of these columns a block holds."""
        coded = {column for index in self.spec.coded_terms for column in self.terms[index].columns}
        return sorted({*range(len(self.names))} - coded)

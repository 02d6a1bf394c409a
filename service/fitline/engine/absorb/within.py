"""Takes the effects out of columns, and finds which sums of effects the rows determine."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from fitline.engine.absorb.panel import Panel, connected_sets, spans
from fitline.engine.absorb.schur import TOLERANCE, Schur
from fitline.engine.levels import level_sums
from fitline.engine.linalg import Indices, Matrix, Vector, norms, slices
from fitline.parallel import in_threads

# A sum of `Structure.null` beyond this is not zero.
UNIDENTIFIED = 1e-5
# A column that shrinks below this share has lost digits, and goes through once more.
_CANCELLED = 1e-3
_COLUMNS_AT_ONCE = 32
_CACHED_ROWS = 32_768


@dataclass(frozen=True)
class Within:
    """Each column is its mean, plus its effects, plus what is left."""

    left: Matrix  # one column in each row
    means: Vector
    spreads: Vector  # norms about the means, before the effects were taken out
    lengths: Vector  # norms of what is left
    effects: Matrix  # levels × columns; each factor's have a weighted mean of zero


@dataclass(frozen=True)
class Structure:
    rank: int  # of all the factors' indicators
    # Effects that add up to zero in every row. A mix of levels is identified if they do there too.
    # None if every mix is.
    null: Vector | None
    sets: dict[int, tuple[Indices, Indices]]  # by factor, if it and the largest are disconnected


class Absorber:
    def __init__(self, panel: Panel) -> None:
        self.panel, self.schur, self.spans = panel, Schur(panel), spans(panel.sizes)
        self._null: Vector | None = None

    def within(self, columns: Sequence[Vector]) -> Within:
        left = np.empty((len(columns), len(self.panel)))
        means, spreads = np.empty((2, len(columns)))
        effects = np.empty((sum(self.panel.sizes), len(columns)))
        weights, total = self.panel.weights, self.panel.totals[0].sum()

        def centre(at: int) -> None:
            (column := left[at])[:] = columns[at]
            means[at] = (column.sum() if weights is None else column @ weights) / total
            column -= means[at]
            spreads[at] = self._length(column)

        in_threads(centre, range(len(columns)), left.size)
        for here in slices(len(columns), _COLUMNS_AT_ONCE):
            effects[:, here] = self._take_out(left[here], spreads[here])
        lengths = np.array([self._length(column) for column in left])
        for at in np.flatnonzero(lengths < _CANCELLED * spreads):
            effects[:, [at]] += self._take_out(left[at : at + 1], lengths[at : at + 1])
            lengths[at] = self._length(left[at])
        return Within(left, means + self._centre(effects), spreads, lengths, effects)

    def _length(self, column: Vector) -> float:
        weights = self.panel.weights
        return float(np.sqrt(column @ (column if weights is None else column * weights)))

    def _take_out(self, columns: Matrix, lengths: Vector) -> Matrix:
        """In place. Gives the effects."""
        panel = self.panel

        def sums(column: Vector) -> Vector:
            weighted = [column if panel.weights is None else column * panel.weights]
            factors = zip(panel.codes, panel.sizes, strict=True)
            return np.concatenate([level_sums(codes, size, weighted)[0] for codes, size in factors])

        by_level = np.column_stack(in_threads(sums, list(columns), columns.size))
        effects = self._solve(by_level, TOLERANCE * lengths)

        def subtract(at: int) -> None:
            for codes, span in zip(panel.codes, self.spans, strict=True):
                own = np.ascontiguousarray(effects[span, at])
                for here in slices(len(codes), _CACHED_ROWS):
                    columns[at, here] -= own.take(codes[here])

        in_threads(subtract, range(len(columns)), columns.size)
        return effects

    def _solve(self, sums: Matrix, allowed: Vector) -> Matrix:
        """The effects of the columns that have these weighted sums in each level."""
        schur = self.schur
        means = sums[self.spans[schur.first]] * schur.shares
        if not schur.rest:
            return means
        right = np.vstack([sums[self.spans[k]] for k in schur.rest]) - schur.spread(means)
        if self._null is None:  # One more column costs little beside the first that are solved.
            drawn, probe, its_allowed = self._probe()
            found = schur.solve(np.hstack([right, probe]), np.append(allowed, its_allowed))
            self._null, found = self.completed(drawn - found[:, -1:])[:, 0], found[:, :-1]
        else:
            found = schur.solve(right, allowed)
        effects = self.completed(found)
        effects[self.spans[schur.first]] += means
        return effects

    def completed(self, of_rest: Matrix) -> Matrix:
        """For all the levels, with the effects of the largest factor that best offset these."""
        schur = self.schur
        parts = [of_rest[span] for span in schur.spans]
        parts.insert(schur.first, -schur.averaged(of_rest))
        return np.vstack(parts)

    def _centre(self, effects: Matrix) -> Vector:
        """In place, and with no row's sum changed but by the constant that is returned. Between
        disconnected sets, the largest factor gets all of the difference."""
        totals, first = self.panel.totals, effects[self.spans[self.schur.first]]
        for k, (of_first, sets) in self.structure.sets.items():
            own, weights = effects[self.spans[k]], np.bincount(sets, totals[k])
            means = (level_sums(sets, len(weights), own.T, totals[k]) / weights).T
            own -= means[sets]
            first += means[of_first]
        constant = np.zeros(effects.shape[1])
        for span, total in zip(self.spans, totals, strict=True):
            effects[span] -= (mean := total @ effects[span] / total.sum())
            constant += mean
        return constant

    @cached_property
    def structure(self) -> Structure:
        """Known once some column has been solved."""
        schur, n_levels = self.schur, sum(self.panel.sizes)
        null = np.zeros(n_levels)
        if len(schur.rest) > 1:  # Two factors repeat each other only through disconnected sets.
            assert self._null is not None
            null += self._null
        if len(schur.rest) != 1 and self._widest(null) < 1e-9:
            return Structure(n_levels - len(schur.rest), None, {})
        sets, repeated = {}, dict.fromkeys(schur.rest, 1)
        for number, ((a, b), table) in enumerate(schur.tables.items()):
            n_sets, of_a, of_b = connected_sets(sparse.csr_array(table))
            repeated[b] = max(repeated[b], n_sets)
            # Unrelated multiples, so that two pairs' sets cannot cancel.
            null[self.spans[a]] += of_a * np.exp(number / len(schur.tables))
            null[self.spans[b]] -= of_b * np.exp(number / len(schur.tables))
            if a == schur.first and n_sets > 1:
                sets[b] = (of_a, of_b)
        rank = n_levels - sum(repeated.values())
        # Past this size, what only three factors repeat together is counted as if it were free.
        if len(schur.rest) > 1 and (root := schur.inverse_root) is not None:
            rank = len(schur.shares) + root.shape[1]
        # A factor that is the same throughout has no part in it.
        for k in schur.rest:
            if np.ptp(own := null[self.spans[k]]) <= UNIDENTIFIED:
                null[self.spans[schur.first]] += own.mean()
                own[:] = 0.0
        return Structure(rank, null if np.abs(null).max() > UNIDENTIFIED else None, sets)

    def _probe(self) -> tuple[Matrix, Matrix, Vector]:
        """Random effects, the right-hand side that they give, and its tolerance. What cannot be
        recovered of them is a random point of the null space."""
        schur = self.schur
        drawn = np.random.default_rng(0).normal(size=(schur.size, 1))
        allowed = TOLERANCE * norms(drawn * np.sqrt(schur.totals)[:, None], axis=0)
        return drawn, schur.times(drawn), allowed

    def _widest(self, values: Vector) -> float:
        return max(float(np.ptp(values[span])) for span in self.spans)

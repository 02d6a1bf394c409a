"""A fitted model as the search's cross products, on which a change to it is quick to score."""

import math
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg

from fitline.design.encoding import Encoded
from fitline.engine.blocks import Block
from fitline.engine.levels import level_sums
from fitline.engine.linalg import Matrix, Vector
from fitline.engine.reweighted import linear_predictor
from fitline.engine.search.design import Design, Rows
from fitline.engine.search.folds import Dealer
from fitline.engine.search.terms import Columns, Term
from fitline.engine.search.trial import Target, Trial
from fitline.engine.terms import columns_of
from fitline.fitting.estimation import Estimate
from fitline.tables.names import find

# Each fold refits at most so many columns, and so many values of a row. Past either, the terms
# that matter least keep the coefficients that they have.
_MOST_COLUMNS, _MOST_CELLS = 400, 500_000
# A small table is cut into more folds, so that each fit lacks fewer of its rows.
_FOLDS, _ROWS_BY_FOLDS = 5, 600
_MANY_GROUPS = 20


def may_log(found: Estimate) -> bool:
    """Whether a remedy may model the target's log, and have `scale` turn it back."""
    spec, options = found.spec, found.options
    if spec.target.operation != "column" or not spec.intercept or spec.offsets or found.family:
        return False
    if spec.absorbed:  # The sample cannot fit all the effects again.
        return False
    # `scale: model` asks for the target as it was written, and a strength suits one scale.
    is_fixed = options.scale == "model" or options.alpha is not None
    target = spec.input[spec.target.name]
    return not is_fixed and target.kind == "number" and (target.low or 0.0) > 0


class StandIn:
    """`model` is the fit itself, and each remedy is a change to it."""

    def __init__(self, found: Estimate, sample: Block, variables: Encoded, refits: bool) -> None:
        """`variables` are the rows of `sample`."""
        self.found, self.sample, self.variables, self._refits = found, sample, variables, refits
        # Under absorbed effects: each row's level of the largest factor. Its means are taken out
        # of every column, and the other factors' effects stay as they were fitted.
        self._levels = sample.coded[-1].codes if found.spec.absorbed else None
        if self._levels is not None:
            y = sample.y if sample.offset is None else sample.y - sample.offset
            columns, y = self.within(sample.stacked()), self.within(y[None])[0]
            self.sample = replace(sample, columns=columns, y=y, coded=(), offset=None)

    def within(self, series: Matrix) -> Matrix:
        if (levels := self._levels) is None:
            return series
        totals = np.bincount(levels, self.weights)
        means = level_sums(levels, len(totals), series, self.weights) / totals
        left = series - means[:, levels]
        # Of a column that the effects explain, only rounding is left.
        return np.asarray(left * (np.ptp(left, axis=1) > 1e-9 * np.ptp(series, axis=1))[:, None])

    def columns_of(self, series: Matrix) -> Columns:
        """Of a new term that has no penalty."""
        return Columns.of(self.within(series), centred=self.found.spec.intercept)

    def errors(self, predicted: Vector) -> Vector:
        """Of held-out predictions. A row has no say in its own level's effect either."""
        if (levels := self._levels) is None:
            return self.sample.y - predicted
        others = 1 - self.weights / np.bincount(levels, self.weights)[levels]
        return (self.sample.y - predicted) * (others > 1e-9) / np.maximum(others, 1e-9)

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, found: Estimate, sample: Block, variables: Encoded) -> Self:
        """Cross products lose what an ill-conditioned design holds, as with high powers of a year.
        Its terms are then all kept as they are, as are those of a model too wide for the folds."""
        refitting = cls(found, sample, variables, refits=True)
        if (model := refitting.model) is None:
            return cls(found, sample, variables, refits=False)
        if found.solution.effective_df is not None:
            return refitting
        own = refitting.rows.y - model.predictions
        fit = (refitting.sample.y - refitting.fitted) / (1 - refitting._kept_leverage)
        is_faithful = refitting.weights @ (np.square(own) - 1.002 * np.square(fit)) <= 0
        return refitting if is_faithful else cls(found, sample, variables, refits=False)

    @cached_property
    def fitted(self) -> Vector:
        return linear_predictor(self.sample, self.found.solution.line)

    @cached_property
    def weights(self) -> Vector:
        weights = self.sample.weights
        return np.ones(len(self.sample.y)) if weights is None else weights

    @cached_property
    def refitted(self) -> list[int]:
        """The terms that each fold fits again."""
        if not self._refits:
            return []
        found, n = self.found, len(self.sample.y)
        terms, spec = found.spec.engine_terms, found.spec
        widths = np.array([len(term.columns) for term in terms], dtype=np.intp)
        # A category has one value in a row, and a curve two.
        cells = np.array([min(2 ** len(t.variables), len(t.columns)) for t in terms], np.intp)
        room = _MOST_COLUMNS if n == found.summary.n else min(_MOST_COLUMNS, n // 8)
        if widths.sum() <= room and cells.sum() * n <= _MOST_CELLS:
            return list(range(len(spec.terms)))
        effects = np.square(found.solution.line.theta[1:] * found.summary.spreads[:-1])
        worth = np.add.reduceat(effects, np.cumsum(widths) - widths) / widths
        kept, left = [], _MOST_CELLS // n
        for index in np.argsort(-worth, kind="stable").tolist():
            if widths[index] <= room and cells[index] <= left:
                kept.append(index)
                room, left = room - widths[index], left - cells[index]
        return sorted(kept)

    @property
    def is_whole(self) -> bool:
        return len(self.refitted) == len(self.found.spec.terms)

    @cached_property
    def terms(self) -> dict[int, Term]:
        """By their place in the spec."""
        return {index: Term("given", (), columns=self._columns(index)) for index in self.refitted}

    def _columns(self, index: int) -> Columns:
        spec = self.found.spec
        dense = self.sample.design_columns(spec.engine_terms[index].columns)
        if not (penalties := spec.penalties_by_term.get(index)):
            return Columns.of(dense, centred=spec.intercept)
        basis = linalg.block_diag(*(one.basis for one in penalties))
        diagonals = linalg.block_diag(*(one.diagonals for one in penalties))
        return replace(Columns.of(dense, centred=False), basis=basis, diagonals=diagonals)

    @cached_property
    def _kept_as_fitted(self) -> Vector:
        """What the terms that are not refitted add to each row's prediction."""
        if self.is_whole:
            return np.zeros(len(self.sample.y))
        line, columns = self.found.solution.line, self._refitted_columns
        values = self.sample.design_columns(columns)
        values -= line.shift[columns, None] * self.found.spec.intercept
        return np.asarray(self.fitted - line.theta[1:][columns] @ values)

    @cached_property
    def kept(self) -> Vector:
        """The same, had they not seen the row."""
        if (leverage := self._kept_leverage) <= 0:
            return self._kept_as_fitted
        return self._kept_as_fitted - (self.sample.y - self.fitted) * leverage / (1 - leverage)

    @property
    def _refitted_columns(self) -> list[int]:
        return columns_of([self.found.spec.engine_terms[index] for index in self.refitted])

    @property
    def _kept_leverage(self) -> float:
        """The part of a row's error that those terms took up, on average."""
        summary = self.found.summary
        share = 1 - len(self._refitted_columns) / (summary.n_columns or 1)
        return min(0.9, share * (self.found.influence.n_parameters - 1) / summary.n)

    @cached_property
    def rows(self) -> Rows:
        options, variables, n = self.found.options, self.variables, len(self.sample.y)
        # A cluster that is a term could not be predicted without any of its rows, but its rows
        # still count as one piece of evidence. So do those of an absorbed level.
        is_term = any(find(name, self.found.spec.features) for name in options.clusters[:1])
        related = self._levels if variables.clusters is None else variables.clusters
        times = variables.times if variables.times is not None and np.ptp(variables.times) else None
        whole = None if is_term else variables.clusters
        dealer = Dealer(
            self.sample.y - self.kept, self.weights, variables.rows, whole, times, options.seed
        )
        if times is None:
            rows = dealer.for_search(np.ones(n, dtype=bool), max(_FOLDS, _ROWS_BY_FOLDS // n))
            are_many = related is not None and len(np.unique(related)) >= _MANY_GROUPS
            return replace(rows, groups=related) if are_many else rows
        rows = dealer.for_search(np.ones(n, dtype=bool), _FOLDS)
        # A fit to the first stretch alone would say little of a fit to all.
        rows.trains[1:2] &= len(rows.trains) < _FOLDS
        return rows

    @cached_property
    def model(self) -> Trial | None:
        """None if the folds have too few rows to fit it."""
        found = self.found
        if not self.rows.scored.any():
            return None
        logs, smoothing = np.zeros(0), found.solution.smoothing
        if smoothing:
            by_term = found.spec.penalties_by_term
            owners = [i for i, ones in by_term.items() for one in ones for _ in one.diagonals]
            logs = np.log(smoothing.strengths[np.isin(owners, self.refitted)])
        design = Design.of(self.rows, list(self.terms.values()), intercept=found.spec.intercept)
        model = Trial(design, Target(self.rows, centred=found.spec.intercept), logs)
        if found.solution.shrinkage:
            shrunk, alpha = model.with_ridge(), found.options.alpha
            is_set = alpha and found.options.solver == "ridge" and not found.family
            return replace(shrunk, log_ridge=math.log(alpha)) if alpha and is_set else shrunk
        return model if self.can_fit(model) else None

    def can_fit(self, trial: Trial) -> bool:
        sizes = self.rows.trains @ np.bincount(self.rows.folds)
        return trial.log_ridge is not None or trial.is_free.sum() + 2 <= sizes[sizes > 0].min()

    def without(self, trial: Trial, indices: Collection[int]) -> Trial | None:
        if not set(indices) <= self.terms.keys():
            return None
        return trial.changed([self.terms[index] for index in indices])

    def reweighted(self, trial: Trial, shares: Vector) -> Trial:
        return trial.on(replace(self.rows, weights=self.weights * shares))

    def fitted_by(self, trial: Trial) -> Vector:
        return trial.predictions + self._kept_as_fitted

    def held_out_by(self, trial: Trial) -> Vector:
        return trial.held_out + self.kept

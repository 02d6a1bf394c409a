"""What a model knows of its training rows: from its profile, or else from its summary."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitline.design.averaging import training_sizes
from fitline.design.terms import Numeric
from fitline.engine import histograms
from fitline.engine.inference.means import Relations
from fitline.engine.linalg import Vector, sum_of_squares
from fitline.engine.two_samples import Sizes
from fitline.fitting.profile import level_shares, predictor_moments
from fitline.fitting.units import Units
from fitline.model import Model


@dataclass(frozen=True)
class Series:
    """One number's distribution. NaN is unknown."""

    n: float
    mean: float = math.nan
    spread: float = math.nan
    edges: Vector | None = None
    below: Vector | None = None

    def quantiles(self, levels: Vector) -> Vector:
        assert self.edges is not None
        assert self.below is not None
        return histograms.quantiles(self.edges, self.below, levels)

    def without(self, value: float, share: float) -> "Series":
        """Less so many rows of one value."""
        assert self.edges is not None
        assert self.below is not None
        below = np.clip((self.below - share * (self.edges > value)) / (1 - share), 0, 1)
        mean = (self.mean - share * value) / (1 - share)
        squares = self.spread**2 + (self.mean - mean) ** 2 - share * (value - mean) ** 2
        spread = math.sqrt(max(squares, 0.0) / (1 - share))
        rising = np.maximum.accumulate(below)
        return replace(self, n=self.n * (1 - share), mean=mean, spread=spread, below=rising)


class Training:
    def __init__(self, model: Model) -> None:
        self.model, self.spec, self.profile = model, model.design, model.profile
        absorbed = model.equation.absorbed
        self.n = model.state.n + (absorbed.singletons if absorbed else 0)

    @cached_property
    def means(self) -> Vector:
        """Of the design's columns, with each row counting once."""
        if self.spec.weights is None:
            return self.model.state.summary.means[:-1]
        known = self.profile.means if self.profile else None
        return np.full(len(self.spec.column_names), np.nan) if known is None else known

    @cached_property
    def level_shares(self) -> dict[int, Vector]:
        """By category, where they are known."""
        if self.spec.weights is not None:
            return level_shares(self.profile, self.spec) if self.profile else {}
        shares = {n: one.shares for n, one in self.spec.categories.items() if one.sizes}
        alone = {term.variables[0] for term in self.spec.terms if len(term.variables) == 1}
        return shares | {
            n: s for n, s in training_sizes(self.spec, self.means).items() if n in alone
        }

    @property
    def n_in_shares(self) -> float:
        return self.profile.n if self.profile and self.spec.weights else self.n

    @cached_property
    def absorbed_shares(self) -> list[Vector]:
        if (absorbed := self.model.equation.absorbed) is None:
            return []
        effects = absorbed.effects
        counts = effects.weights if effects.counts is None else effects.counts
        return [counts[span] / counts[span].sum() for span in effects.spans]

    @cached_property
    def gaps(self) -> dict[str, float]:
        """Each column's share of gaps. NaN if some rows had gaps, but it is not known where."""
        if profile := self.profile:
            counts = dict(profile.gaps)
            return {name: counts.get(name, 0) / profile.rows for name in self.spec.input}
        had_gaps = self.model.warnings_with("rows_dropped", "values_filled")
        return dict.fromkeys(self.spec.input, math.nan if had_gaps else 0.0)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.profile.names if self.profile else ())}

    def series(self, name: str) -> Series:
        """With any gaps filled."""
        if (profile := self.profile) and (at := self._places.get(name)) is not None:
            mean, spread = profile.moments[at].tolist()
            return Series(profile.n, mean, spread, profile.edges[at], profile.below[at])
        if name == self.spec.target.name and self.spec.target.operation == "column":
            is_plain = not (self.spec.weights or self.spec.offsets or self.model.state.left_out)
            return self.of_column(-1) if is_plain else Series(self.n)
        if (term := self.own_terms.get(name)) is None:
            return Series(self.n)
        (number, power), column = (
            self.spec.recipes[term][0][0],
            self.spec.engine_terms[term].columns[0],
        )
        variable = self.spec.variables[number]
        is_plain = type(variable) is Numeric and variable.expression.operation == "column"
        return self.of_column(column) if is_plain and power == 1 else Series(self.n)

    def as_sent(self, name: str) -> Series:
        """Without the gaps that were filled."""
        series, known = self.series(name), self.spec.input.get(name)
        if known is None or known.fill is None or series.edges is None:
            return series
        return series.without(known.fill, gaps) if 0 < (gaps := self.gaps[name]) < 1 else series

    def of_column(self, column: int) -> Series:
        summary = self.model.state.summary
        mean = summary.means[-1] if column == -1 else self.means[column]
        # Beside absorbed effects the summary has only the spread that they leave.
        spread = math.nan if self.spec.absorbed else summary.spreads[column] / math.sqrt(self.n)
        return Series(self.n, float(mean), float(spread))

    def of_term(self, term: int) -> Series:
        """Of what the term adds to the linear predictor. Under `by`, to the pooled model's."""
        columns, theta = np.array(self.spec.engine_terms[term].columns), self.model.equation.theta
        mean, slopes = float(self.means[columns] @ theta[columns + 1]), theta[columns + 1]
        if not math.isfinite(mean) or self.spec.absorbed:
            return Series(self.n, mean)
        squares = sum_of_squares(self.model.state.summary.deviations(columns) @ slopes)
        return Series(self.n, mean, math.sqrt(squares / self.n))

    @cached_property
    def own_terms(self) -> dict[str, int]:
        """For each number, the first term that is made of it alone."""
        found: dict[str, int] = {}
        for at, (term, placed) in enumerate(
            zip(self.spec.terms, self.spec.engine_terms, strict=True)
        ):
            is_alone = len(term.variables) == len(placed.variables) == 1
            if is_alone and term.variables[0] not in self.spec.categories:
                found.setdefault(min(placed.variables), at)
        return found

    def sizes(self, n: float, values: Vector, related: Relations) -> Sizes:
        """How many unrelated rows would tell as much as these values, and as `n` in training."""
        if not related:
            return Sizes(n, len(values))
        then = now = related.inflation(values)
        if related.clusters and (trained := self._n_clusters):
            size = len(values) / np.count_nonzero(np.bincount(related.clusters[0]))
            then = 1 + min((now - 1) / max(size - 1, 1), 1) * (self.n / trained - 1)
        return Sizes(max(min(n, self.n / then), 1.0), max(len(values) / now, 1.0))

    @property
    def _n_clusters(self) -> int | None:
        model = self.model
        if (unasked := model.robust_errors) and unasked.cluster:
            return unasked.df + 1
        inference = model.equation.inference
        is_counted = (
            inference and model.statistics.covariance == "cluster" and inference.df < self.n
        )
        return inference.df + 1 if inference and is_counted else None

    @cached_property
    def part_means(self) -> Vector:
        """Of what the intercept, each term, each absorbed factor and each offset add."""
        model, spec = self.model, self.spec
        if groups := model.groups:
            stack, shares = groups.stack, groups.training.n / groups.training.n.sum()
            parts = np.full(len(spec.column_names) + 1, np.nan)
            if stack is not None and spec.weights is None:
                means = np.column_stack([np.ones(len(shares)), stack.means[:, :-1]])
                parts = shares @ (groups.lines.coefficients[:-1] * means)
        else:
            parts = model.equation.line.coefficients * np.append(1.0, self.means)
        starts = [0, *(term.columns[0] + 1 for term in spec.engine_terms)]
        effects = []
        if absorbed := model.equation.absorbed:
            each = zip(absorbed.effects.spans, self.absorbed_shares, strict=True)
            effects = [absorbed.effects.values[span] @ shares for span, shares in each]
        return np.concatenate(
            [np.add.reduceat(parts, starts), effects, [np.nan] * len(spec.offsets)]
        )

    @cached_property
    def predictor_spread(self) -> float:
        """Of the linear predictor. Without the sums it is 0."""
        stored = self.profile.prediction if self.profile else None
        if stored is not None and not self._is_all_terms:
            return float(stored[2])
        model = self.model
        return 0.0 if model.state.left_out else predictor_moments(model, model.state.summary)[1]

    @property
    def _is_all_terms(self) -> bool:
        spec = self.spec
        return not (spec.by or spec.absorbed or spec.offsets or spec.weights)

    @cached_property
    def prediction(self) -> tuple[Units, float]:
        """The mean prediction, in the target's units wherever it is known in those."""
        model, units, exact = self.model, Units.of(self.model), float(self.part_means.sum())
        spec, stored = self.spec, self.profile.prediction if self.profile else None
        if units.is_linear and (stored is None or math.isfinite(exact)):
            return units, exact
        # Under these links, the fitted means add up to the targets.
        adds_up = spec.family in ("binomial", "poisson") and spec.intercept
        if adds_up and not (spec.weights or model.state.left_out):
            return units, float(model.state.summary.means[-1])
        if stored is None:
            return Units.of(model, "link" if model.family else "model"), exact
        if not math.isfinite(exact):
            return units, float(stored[0])
        # The sample's mean, less the part of its error that the summary shows.
        error = units.rough_mean(*stored[1:]) - units.rough_mean(exact, self.predictor_spread)
        return units, float(stored[0]) - (error if math.isfinite(error) else 0.0)

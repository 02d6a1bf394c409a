"""Takes the effects out of the rows, and fits the slopes to what is left."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fitline.contract.options import FitOptions
from fitline.design.dataset import OnePartition
from fitline.design.encoding import Encoded
from fitline.design.spec import DesignSpec
from fitline.engine.absorb.effects import Effects
from fitline.engine.absorb.panel import Panel
from fitline.engine.absorb.within import Absorber, Within
from fitline.engine.blocks import Columns, RowSource
from fitline.engine.factor import ALIAS_ROUNDINGS, Factor, factorise
from fitline.engine.linalg import EPSILON, Indices, Vector
from fitline.engine.solution import AbsorbedDf, Line, Progress, Solution
from fitline.engine.summary import Summary, summarise
from fitline.fitting.design_rows import DesignRows
from fitline.fitting.estimation import Estimate, estimate
from fitline.fitting.estimators.least_squares import OrdinaryLeastSquares
from fitline.tables.names import find

# What is left of a column below this share of its spread may be the iterations' own error.
_UNRESOLVED = 1e-9


@dataclass(frozen=True)
class WithinRows(Encoded):
    """`y` too is what the effects leave."""

    left: Mapping[int, Vector] = field(default_factory=dict)  # by design column

    def _columns(self, here: slice) -> Columns:
        return [column[here] for column in self.left.values()]

    def _remainders(self, here: slice) -> dict[int, Vector]:
        return {}


@dataclass(frozen=True)
class WithinFit:
    sent: Encoded  # with the singletons, which fix their own effects and nothing else
    absorber: Absorber
    within: Within
    rows: WithinRows
    found: Estimate

    @classmethod
    def of(
        cls, sent: Encoded, panel: Panel, options: FitOptions, progress: Progress | None
    ) -> Self:
        """`panel` must keep some row."""
        everything, absorber = slice(None), Absorber(panel)
        within = absorber.within([*sent._columns(everything), sent.y])
        sizes = np.hypot(within.spreads, within.means * np.sqrt(panel.totals[0].sum()))
        sizes += within.spreads * (_UNRESOLVED / (ALIAS_ROUNDINGS * EPSILON))
        within.left[within.lengths <= ALIAS_ROUNDINGS * EPSILON * sizes] = 0.0
        rows = _within_rows(sent, panel, within)
        whole = absorber.structure.rank - (len(sent) - len(rows))
        names = (find(name, list(sent.spec.input)) or name for name in options.clusters)
        given = zip(names, (rows.clusters, rows.second_clusters), strict=False)
        clusters = {name: codes for name, codes in given if codes is not None}
        df = AbsorbedDf(whole, clustered_df(sent.spec, panel, clusters) if clusters else 0)
        source = DesignRows(sent.spec, OnePartition(rows), progress)
        # Moved to the columns' means, it is the summary of a model at the average level.
        summary = replace(summarise(source).for_model(False), shift=within.means)
        estimator = _WithinLeastSquares(options, progress, df=df, sizes=sizes)
        return cls(sent, absorber, within, rows, estimate(estimator, sent.spec, summary, source))

    @property
    def panel(self) -> Panel:
        return self.absorber.panel

    @cached_property
    def line(self) -> Line:
        """Of a row at the average level of every factor."""
        return Line.of(self.within.means, self.found.solution.line.theta)

    @cached_property
    def effects(self) -> Effects:
        panel, of_all = self.panel, self.within.effects
        counts = None if panel.weights is None else np.concatenate(panel.counts).astype(np.float64)
        return Effects(
            sizes=tuple(panel.sizes),
            values=of_all[:, -1] - of_all[:, :-1] @ self.line.theta[1:],
            weights=np.concatenate(panel.totals),
            counts=counts,
            null=self.absorber.structure.null,
        )


def _within_rows(sent: Encoded, panel: Panel, within: Within) -> WithinRows:
    kept = slice(None) if panel.kept.all() else panel.kept
    by_row = ("rows", "weights", "clusters", "second_clusters")
    parts: dict[str, Any] = {n: a[kept] for n in by_row if (a := getattr(sent, n)) is not None}
    *columns, y = (column[kept] for column in within.left)
    spec, left = sent.spec, dict(enumerate(columns))
    inputs = dict.fromkeys(spec.numeric_features, y)  # Only plots would read them.
    return WithinRows(
        spec,
        numbers={},
        codes={},
        inputs=inputs,
        y=y,
        raw_target=y,
        too_small=sent.too_small,
        left=left,
        **parts,
    )


def clustered_df(spec: DesignSpec, panel: Panel, clusters: Mapping[str, Indices]) -> int:
    """As fixest counts: a factor that is nested in a cluster costs nothing, and any other its
    levels less one. Where each cluster is itself absorbed, it goes by the names alone."""
    by_name = all(any(one.columns == (name,) for one in spec.absorbed) for name in clusters)
    return 1 + sum(
        panel.levels_kept(k) - 1
        for k, factor in enumerate(spec.absorbed)
        if clusters.keys().isdisjoint(factor.columns)
        and (by_name or not any(panel.is_nested(k, one) for one in clusters.values()))
    )


@dataclass(frozen=True, kw_only=True)
class _WithinSummary(Summary):
    before: Vector

    @cached_property
    def sizes(self) -> Vector:
        """A column's rounding error is that of its size before the effects were taken out."""
        return self.before

    def lengths(self, intercept: bool) -> Vector:
        return self.spreads


@dataclass(frozen=True, kw_only=True)
class _WithinFactor(Factor):
    absorbed: int

    @property
    def df_resid(self) -> int:
        return super().df_resid - self.absorbed


@dataclass(frozen=True, kw_only=True)
class _WithinLeastSquares(OrdinaryLeastSquares):
    df: AbsorbedDf
    sizes: Vector

    needs_rows = True  # Summaries do not add up, since more rows change the effects.

    def factorise(self, summary: Summary, intercept: bool) -> Factor:
        """The effects hold the intercept."""
        parts = _parts(replace(summary, shift=np.zeros(len(summary.shift))))
        factor = factorise(_WithinSummary(**parts, before=self.sizes), intercept=False)
        return _WithinFactor(**_parts(factor), absorbed=self.df.whole)

    def solve(self, factor: Factor, rows: RowSource | None, folds: Sequence[Summary]) -> Solution:
        solution = super().solve(factor, rows, folds)
        return replace(solution, rss=solution.rss * (factor.df_resid > 0), absorbed=self.df)


def _parts(instance: Any) -> dict[str, Any]:
    return {one.name: getattr(instance, one.name) for one in fields(instance)}

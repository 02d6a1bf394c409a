"""A model with some changes made: its trial, and the formula that asks for the same."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fitline.design.expression import Expression
from fitline.design.formula.syntax import spell_name
from fitline.design.spec import DesignSpec
from fitline.design.terms import Category, Curve, Numeric
from fitline.design.terms.smooth import KNOTS, KNOTS_A_SIDE
from fitline.design.terms.spline import NaturalSpline
from fitline.engine.linalg import Mask, Matrix
from fitline.engine.search.design import Design
from fitline.engine.search.terms import Feature, Term
from fitline.engine.search.trial import Target, Trial
from fitline.fitting import spelling
from fitline.fitting.remedies.features import Source
from fitline.fitting.remedies.scoring import Scorer
from fitline.fitting.remedies.stand_in import StandIn, may_log
from fitline.limits import MAX_KNOTS, MAX_SPLINE_DF
from fitline.tables.labels import label

_FINER_SURFACES = (10, 16, 24)
_WIDEST_PRODUCT, _FEW_ROWS = 40, 50


@dataclass(frozen=True, eq=False)
class Piece:
    """A term of the draft."""

    formula: str
    features: tuple[Feature, ...]
    term: Term | None  # None if the trial keeps it as it was fitted
    index: int | None = None  # in the spec, unless it is new
    knots: int = 0  # of a smooth, or the columns of a fixed curve
    is_smooth: bool = False

    @property
    def is_jump(self) -> bool:
        return self.term is not None and self.term.kind == "jump"


@dataclass(frozen=True)
class Change:
    added: Sequence[Piece] = ()
    removed: Sequence[Piece] = ()

    def __add__(self, other: "Change") -> "Change":
        return Change([*self.added, *other.added], [*self.removed, *other.removed])

    @property
    def width(self) -> int:
        terms = filter(None, (piece.term for piece in self.added))
        return sum(t.width if t.columns is None else len(t.columns.basis) for t in terms)


@dataclass(frozen=True)
class Draft:
    scorer: Scorer
    trial: Trial
    sources: Mapping[Feature, Source]
    pieces: Sequence[Piece]
    smooths: bool  # False where s() is refused: curves are then ns(), and pairs products
    logs: Mapping[Feature, Feature] = field(default_factory=dict)  # each log, and what it is of

    @classmethod
    def of(cls, scorer: Scorer, sources: Mapping[Feature, Source], smooths: bool) -> Self:
        stand_in, spec, pieces = scorer.stand_in, scorer.stand_in.found.spec, []
        made_of: dict[int, list[Feature]] = {}
        for feature, source in sources.items():
            for index in (*source.mains, *source.others):
                made_of.setdefault(index, []).append(feature)
        for index, term in enumerate(spec.terms):
            sides = spec.variables_of(term)
            is_smooth = all(side.penalised for side in sides)
            curves = [side.k for side in sides if isinstance(side, Curve)]
            knots = max(curves, default=len(spec.recipes[index]))
            own, features = stand_in.terms.get(index), tuple(made_of[index])
            pieces.append(Piece(spec.term_formula(term), features, own, index, knots, is_smooth))
        assert stand_in.model is not None
        return cls(scorer, stand_in.model, sources, pieces, smooths)

    @property
    def stand_in(self) -> StandIn:
        return self.scorer.stand_in

    @property
    def spec(self) -> DesignSpec:
        return self.stand_in.found.spec

    @property
    def _n(self) -> int:
        return self.stand_in.rows.n

    def changed(self, change: Change) -> Self:
        removed, added = ([p.term for p in one if p.term] for one in (change.removed, change.added))
        pieces = list(self.pieces)
        for piece in change.added:  # Each takes the place of what it replaces.
            old = [one for one in change.removed if self._is_alike(one, piece)]
            pieces.insert(pieces.index(old[0]) if old else len(pieces), piece)
        pieces = [piece for piece in pieces if piece not in change.removed]
        return replace(self, trial=self.trial.changed(removed, added), pieces=pieces)

    def _is_alike(self, first: Piece, second: Piece) -> bool:
        return {*first.features} == {self.logs.get(one, one) for one in second.features} or (
            {*first.features} == {*second.features}
        )

    def terms_of(self, *features: Feature) -> list[Piece]:
        """Those of just these features, but for jumps."""
        return [p for p in self.pieces if {*p.features} == {*features} and not p.is_jump]

    @property
    def intercept(self) -> bool:
        return self.trial.target.centred

    def with_intercept(self) -> Self:
        rows = self.stand_in.rows
        trial = Trial(Design.of(rows, self.trial.terms), Target(rows), self.trial.log_strengths)
        return replace(self, trial=trial if self.trial.log_ridge is None else trial.with_ridge())

    @property
    def may_log(self) -> bool:
        return self.stand_in.is_whole and may_log(self.stand_in.found)

    def with_logged_target(self, retune: bool = True) -> Self:
        return replace(self, trial=self.trial.logged(retune))

    def with_logs(self, features: Sequence[Feature]) -> Self | None:
        change, logs, sources = Change(), dict(self.logs), dict(self.sources)
        for feature in features:
            if (logged := self._log_of(feature)) is not None:
                log, expression = logged
                logs[log], sources[log] = feature, Source(expression, Numeric(expression), True)
                piece = self._given(log.name, (log,), log.values[None])
                change += Change([piece], self.terms_of(feature))
        return replace(self, logs=logs, sources=sources).changed(change) if change.added else None

    def _log_of(self, feature: Feature) -> tuple[Feature, Expression] | None:
        """Of a column that is skewed, and is in the model only as a straight line."""
        source, mains, values = self.sources[feature], self.terms_of(feature), feature.values
        subject, is_line = source.expression, source.variable == Numeric(source.expression)
        if subject.operation != "column" or source.others or len(mains) != 1 or not is_line:
            return None
        known = self.spec.input[subject.name]
        if known.kind != "number" or known.low is None or known.high is None or not mains[0].term:
            return None
        if not spelling.suits_a_log(values, known.low, known.high) or feature.n_values <= 4:
            return None
        if offset := spelling.offset_for_log(values, known.low):
            subject = Expression("sum", (subject, Expression("number", number=offset)))
        expression = Expression("log", (subject,))
        return Feature(expression.spelt(spell_name), np.log(values + offset)), expression

    def current(self, feature: Feature) -> Feature:
        """Its log, if that has taken its place."""
        return next((log for log, plain in self.logs.items() if plain is feature), feature)

    def curve(self, feature: Feature, bins: int) -> Change | None:
        """A curve in place of the feature's own terms, with knots enough for so many bins."""
        mains, n = self.terms_of(feature), len(feature.values)
        had = max(
            (piece.knots for piece in mains if piece.is_smooth or not self.smooths), default=0
        )
        if any(piece.is_smooth and piece.index is None for piece in mains):
            return None  # More knots can wait for the next fit, since a pair may matter more.
        if not self.smooths:
            return self._fixed_curve(
                feature, mains, max(2 * had, 3 if n < 40 else 4 if bins <= 8 else 8)
            )
        knots = min(KNOTS, max(5, n // 10))
        if n < _FEW_ROWS and knots < feature.n_values <= n // 2:  # A knot for each standard.
            knots = min(KNOTS, feature.n_values)
        if had or bins > 32:
            wanted = KNOTS * (4 if had >= KNOTS and bins > 8 else 2 if bins > 32 else 1)
            knots = min(max(wanted, 2 * had), max(KNOTS, n // 5), MAX_KNOTS)
        if min(knots, feature.n_values) <= had:
            return None
        return Change([self._smooth((feature,), knots)], mains)

    def _fixed_curve(self, feature: Feature, mains: list[Piece], df: int) -> Change | None:
        df = min(df, feature.n_values - 1, MAX_SPLINE_DF, len(feature.values) // 3)
        if df <= max([1, *(piece.knots for piece in mains)]):
            return None
        spline = NaturalSpline(self.sources[feature].expression, df)
        ends = np.quantile(feature.values, spline.quantile_shares)
        if len({*ends}) <= df:  # Tied quantiles would break the curve, so distinct values serve.
            ends = np.quantile(np.unique(feature.values), spline.quantile_shares, method="nearest")
            spline = replace(spline, given_knots=tuple(ends[1:-1].tolist()))
        if not (spline := replace(spline, knots=tuple(ends.tolist()))).is_valid():
            return None
        series = np.array([*spline.columns(feature.values, spline.choices(False))])
        return Change([self._given(spline.formula, (feature,), series)], mains)

    def pair(self, features: tuple[Feature, ...], straight: bool) -> Change | None:
        """A product where that will do, or else a surface, or a finer one."""
        features = tuple(sorted(features, key=self._place))
        known, mains = self.terms_of(*features), [self.terms_of(one) for one in features]
        if not all(mains):
            return None
        may_smooth = self.smooths and all(self.sources[one].may_smooth for one in features)
        if surfaces := [piece for piece in known if piece.is_smooth]:
            coarse = Term("smooth", features, surfaces[0].knots)
            for knots in _FINER_SURFACES:
                if 1.3 * coarse.width <= replace(coarse, knots=knots).width <= self._n / 6:
                    return Change([self._smooth(features, knots)], surfaces)
            return None
        is_plain = not any(piece.is_smooth for pieces in mains for piece in pieces)
        width = math.prod(max(1, one.n_levels - 1) for one in features)
        if not known and (not may_smooth or (straight and is_plain and width <= 3)):
            return self._product(features) if width <= _WIDEST_PRODUCT else None
        return Change([self._smooth(features, KNOTS_A_SIDE)]) if may_smooth else None

    def _place(self, feature: Feature) -> int:
        return min(at for at, piece in enumerate(self.pieces) if feature in piece.features)

    def _product(self, features: tuple[Feature, ...]) -> Change | None:
        names, sides = [], []
        for feature in features:
            variable, values = self.sources[feature].variable, feature.values
            if isinstance(variable, Category) and variable.penalised:
                return None
            if feature.n_levels:
                names.append(self.terms_of(feature)[0].formula)
                sides.append(np.eye(feature.n_levels)[1:, values])
            else:
                names.append(feature.name)
                centred = values - values.mean() * self.intercept
                sides.append(centred[None] / (np.abs(centred).max() or 1.0))
        series = (sides[0][:, None] * sides[1]).reshape(-1, len(features[0].values))
        if all(one.n_levels for one in features):
            cells = features[0].values * features[1].n_levels + features[1].values
            if any(self._separates(cells == cell) for cell in np.unique(cells)):
                return None
        return Change([self._given(":".join(names), features, series)])

    def jump(self, features: tuple[Feature, ...], cut: float, level: float) -> Change | None:
        number, *groups = features
        inside = groups[0].values == level if groups else slice(None)
        subject, values, is_date = number.name, number.values, False
        if (name := self.sources[number].ordering) is not None:
            subject, values = spell_name(name), self.stand_in.variables.inputs[name]
            is_date = self.spec.input[name].kind == "date"
        is_over = (number.values > cut)[inside]
        if falls := values[inside][is_over][0] < values[inside][~is_over][0]:
            is_over = ~is_over
        conditions = [spelling.threshold(subject, values[inside], is_over, is_date)]
        for source in map(self.sources.__getitem__, groups):
            variable, kind = source.variable, self.spec.input[source.expression.name].kind
            spelt = (
                variable.levels[int(level)]
                if isinstance(variable, Category)
                else label(level, kind)
            )
            conditions.append(spelling.equality(spell_name(source.expression.name), spelt, kind))
        column = ((number.values > cut) != falls) & (groups[0].values == level if groups else True)
        if self._separates(column) or self._separates(~column):
            return None
        term = Term(
            "jump",
            features,
            cut=cut,
            level=level,
            columns=self.stand_in.columns_of(column[None] * 1.0),
        )
        return Change([Piece(f"I({' & '.join(conditions)})", features, term)])

    def _separates(self, chosen: Mask) -> bool:
        """Whether a coefficient of these rows' own would run off, as for counts that are all 0."""
        family, y = self.stand_in.found.family, self.stand_in.variables.y[chosen]
        return bool(family and np.ptp(y) == 0 and not np.isfinite(family.link(y[:1])).all())

    def _smooth(self, features: tuple[Feature, ...], knots: int) -> Piece:
        term = Term("smooth", features, knots)
        return Piece(spelling.smooth_call(term), features, term, knots=knots, is_smooth=True)

    def _given(self, formula: str, features: tuple[Feature, ...], series: Matrix) -> Piece:
        columns = self.stand_in.columns_of(series)
        return Piece(formula, features, Term("given", (), columns=columns), knots=len(series))

    @property
    def added(self) -> list[str]:
        return [piece.formula for piece in self.pieces if piece.index is None]

    @property
    def removed(self) -> list[str]:
        kept, spec = {piece.index for piece in self.pieces}, self.spec
        return [spec.term_formula(t) for index, t in enumerate(spec.terms) if index not in kept]

    def request(self) -> dict[str, object]:
        """The options that differ. A log brings limits, or new rows could be refused or explode."""
        spec, is_logged = self.spec, self.trial.target.logged
        target = Expression("log", (spec.target,)) if is_logged else spec.target
        terms = [piece.formula for piece in self.pieces]
        formula = replace(spec, intercept=self.intercept).written(target.spelt(spell_name), terms)
        limits: dict[str, tuple[float | None, float | None]] = {}
        for name in spec.numeric_features if is_logged else ():
            known = spec.input[name]
            if known.kind != "boolean" and known.low is not None and known.high is not None:
                is_time = known.kind == "date" or name == self.stand_in.found.options.order_by
                limits[name] = spelling.widened(known.low, known.high, is_time)
        for name in (self.sources[plain].expression.name for plain in self.logs.values()):
            floor = spelling.floor_for_log(spec.input[name].low or 0.0)
            limits[name] = floor, limits.get(name, (None, None))[1]
        limits = {name: ends for name, ends in limits.items() if name not in spec.clip}
        clip = {
            name: spelling.as_clip(*ends, spec.input[name].kind) for name, ends in limits.items()
        }
        changes: dict[str, object] = {"formula": formula, "select": None}
        if self.intercept and not self.stand_in.found.options.fit_intercept:
            changes["fit_intercept"] = True
        changes |= {"scale": "original_mean"} if is_logged else {}
        return changes | ({"clip": clip | (self.stand_in.found.options.clip or {})} if clip else {})

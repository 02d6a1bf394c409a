"""Finds nonlinearity by forward selection of powers, logs and interactions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fitline.engine.diagnostics.sample_fit import (
    ALREADY_IN,
    FALSE_ALARM_RATE,
    SampleFit,
    standardised,
    unit_length,
)
from fitline.engine.linalg import Matrix, Vector

# Curvature that accounts for less of the residual variance than this is not reported.
MIN_SHARE = 0.02
_HIGHEST_DEGREE = 8
_MOST_ROUNDS = 24
_MOST_PRODUCT_COLUMNS = 50


@dataclass(frozen=True)
class Curve:
    """A numeric feature that may be nonlinear. `series` is its place in the sample fit's series."""

    series: int
    degree: int
    may_log: bool = False  # every value is positive
    replaceable: bool = False  # no other term builds on it, so its log could take its place


@dataclass(frozen=True)
class TermLayout:
    """Columns are counted among those that a block holds."""

    intercept: bool
    curves: Sequence[Curve]
    groups: Sequence[Sequence[int]]  # the columns of each main effect
    crossed: frozenset[tuple[int, int]]  # pairs of groups that already interact


@dataclass(frozen=True)
class Bend:
    share: float  # of the residual variance, when it was found
    p_value: float
    degree: int  # the polynomial that treats it; the curve's own degree if none was added
    log: bool = False
    log_replaces: bool = False


@dataclass(frozen=True)
class Improvement:
    """The share of the residual variance that some added columns explain."""

    share: float
    p_value: float


@dataclass
class Curvature:
    fit: SampleFit  # with the added columns
    bends: dict[int, Bend] = field(default_factory=dict)  # by curve
    interactions: dict[tuple[int, int], Improvement] = field(default_factory=dict)  # by groups
    # Curvature along the fitted values that no single feature or pair accounts for.
    diffuse: Improvement | None = None

    def __bool__(self) -> bool:
        return bool(self.bends or self.interactions or self.diffuse)


def find_curvature(fit: SampleFit, layout: TermLayout) -> Curvature:
    search = _CurvatureSearch(fit, layout)
    for _ in range(_MOST_ROUNDS):
        if search.found.fit.rss <= 1e-20 * fit.rss or not search.add_best():
            break
    found = search.found
    if found.fit.rss > 1e-20 * fit.rss:
        fitted = standardised(found.fit.fitted, centre=fit.intercept)
        found.diffuse = evidence_for(found.fit, np.array([fitted**2, fitted**2 * fitted]), 1)
    return found


def evidence_for(fit: SampleFit, series: Matrix, n_tried: int) -> Improvement | None:
    wider = fit.plus(series)
    share = 1 - wider.rss / fit.rss
    if share < MIN_SHARE:
        return None
    # Three kinds of search share the false alarms: bends, pairs and the fitted values.
    p_value = min(1.0, fit.p_value_of(wider) * n_tried)
    return Improvement(share, p_value) if p_value < FALSE_ALARM_RATE / 2 else None


class _CurvatureSearch:
    def __init__(self, fit: SampleFit, layout: TermLayout) -> None:
        self.found = Curvature(fit)
        self.raw, self.curves, self.groups = fit.series, layout.curves, layout.groups
        self.z = standardised(fit.series, centre=fit.intercept)
        self.degrees = {index: curve.degree for index, curve in enumerate(self.curves)}
        self.group_of = np.full(len(self.z), -1)
        for group, members in enumerate(self.groups):
            self.group_of[list(members)] = group
        self.untried = (self.group_of[:, None] < self.group_of) & (self.group_of[:, None] >= 0)
        for pair in layout.crossed:
            self._mark_tried(pair)

    def add_best(self) -> bool:
        bend, pair = next(self._bends(), None), self._best_pair()
        if pair and (bend is None or pair[1].share > bend[1].share):
            self._cross(*pair)
        elif bend:
            self._bend(*bend)
        return bool(bend or pair)

    def _next_powers(self, index: int) -> Matrix:
        z = power = self.z[self.curves[index].series]
        for _ in range(self.degrees[index]):
            power = power * z
        return np.array([power, power * z])

    def _bends(self) -> Iterator[tuple[int, Improvement]]:
        """The features whose next two powers matter, strongest first."""
        fit = self.found.fit
        indices = [index for index, degree in self.degrees.items() if degree < _HIGHEST_DEGREE]
        if not indices:
            return
        residuals = fit.residualise(np.vstack([self._next_powers(index) for index in indices]))
        first = _unit_or_zero(residuals[0::2])
        second = _unit_or_zero(residuals[1::2] - np.vecdot(residuals[1::2], first)[:, None] * first)
        shares = (np.square(first @ fit.residual) + np.square(second @ fit.residual)) / fit.rss
        for place in np.argsort(-shares)[:5]:
            if shares[place] < MIN_SHARE:
                return
            index = indices[place]
            if evidence := evidence_for(fit, self._next_powers(index), len(indices)):
                yield index, evidence

    def _bend(self, index: int, evidence: Improvement) -> None:
        fit, curve, degree = self.found.fit, self.curves[index], self.degrees[index]
        bend = self.found.bends.get(index) or Bend(evidence.share, evidence.p_value, degree)
        powers, raw = self._next_powers(index), self.raw[curve.series]
        options = [(fit.plus(powers[:n]), replace(bend, degree=degree + n)) for n in (1, 2)]
        if curve.may_log and index not in self.found.bends and degree == 1:
            options.append((fit.plus(np.log(raw)[None, :]), replace(bend, log=True)))
            if curve.replaceable and not any(
                curve.series in self.groups[g] for g in self._crossed()
            ):
                swapped = fit.replacing(raw, np.log(raw))
                options.append((swapped, replace(bend, log=True, log_replaces=True)))
        best = min(options, key=lambda option: option[0].bic)
        # Powers swing wildly beyond the sample, so a log that does nearly as well is preferred.
        last = options[-1]
        suffices = last[1].log_replaces and last[0].rss <= best[0].rss * (1 + MIN_SHARE / 2)
        self.found.fit, bend = last if suffices else best
        self.found.bends[index], self.degrees[index] = bend, bend.degree
        if bend.log_replaces:  # the feature has left the model, so nothing can build on it
            del self.degrees[index]
            self.untried[curve.series] = self.untried[:, curve.series] = False

    def _crossed(self) -> set[int]:
        return {group for pair in self.found.interactions for group in pair}

    def _best_pair(self) -> tuple[tuple[int, int], Improvement] | None:
        fit, n_tried = self.found.fit, int(self.untried.sum())
        if n_tried == 0:
            return None
        squares = np.square(self.z * np.sqrt(fit.roots))
        gains = np.square((self.z * (fit.roots * fit.residual)) @ self.z.T)
        scores = np.where(self.untried, gains / np.maximum(squares @ squares.T, 1e-9), -1.0)
        first, second = np.unravel_index(np.argmax(scores), scores.shape)
        evidence = evidence_for(fit, (self.z[first] * self.z[second])[None, :], n_tried)
        pair = (int(self.group_of[first]), int(self.group_of[second]))
        return (pair, evidence) if evidence else None

    def _cross(self, pair: tuple[int, int], evidence: Improvement) -> None:
        self._mark_tried(pair)
        first, second = (self.z[list(self.groups[group])] for group in pair)
        if len(first) * len(second) <= _MOST_PRODUCT_COLUMNS:
            products = (first[:, None, :] * second).reshape(-1, first.shape[1])
            self.found.fit = self.found.fit.plus(products)
            self.found.interactions[pair] = evidence

    def _mark_tried(self, pair: tuple[int, int]) -> None:
        self.untried[np.ix_(self.group_of == min(pair), self.group_of == max(pair))] = False


def _unit_or_zero(series: Matrix) -> Matrix:
    real: Vector = np.vecdot(series, series) > ALREADY_IN**2
    return unit_length(series) * real[:, None]

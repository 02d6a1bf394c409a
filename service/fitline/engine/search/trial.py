"""A model on trial: its fit without each fold, and its held-out errors."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from fitline.engine.families.family import Family
from fitline.engine.linalg import Mask, Matrix, Vector
from fitline.engine.reml import tune
from fitline.engine.search.design import Design, Rows
from fitline.engine.search.terms import Term

_TOLERANCE = 0.05
# Added to each column's sum of squares, as a share of it, so that aliased ones can stay.
_JITTER = 1e-10


@dataclass(frozen=True)
class Target:
    """What is fitted: (y − centre) / spread, or the same of log y."""

    rows: Rows
    logged: bool = False
    centred: bool = True  # unless the model has no intercept

    @cached_property
    def _scaled(self) -> tuple[Vector, float, float]:
        y, seen = self.rows.y, self.rows.seen
        y = np.log(np.where(seen, y, 1.0)) if self.logged else y
        known = y if self.rows.n == len(y) else y[seen]
        centre = float(known.sum()) / len(known) * self.centred
        spread = float(known.max() - known.min()) or 1.0
        values = (y - centre) / spread
        return values if known is y else np.where(seen, values, 0.0), centre, spread

    @property
    def values(self) -> Vector:
        return self._scaled[0]

    @property
    def spread(self) -> float:
        return self._scaled[2]

    @np.errstate(over="ignore", invalid="ignore")
    def in_units(self, predicted: Vector, residuals: Callable[[], Vector]) -> Vector:
        """Means in the units of y. After a log, Duan's smearing takes the fit's residuals."""
        _, centre, spread = self._scaled
        if not self.logged:
            return centre + spread * predicted
        smearing = np.exp(spread * residuals()[self.rows.seen]).mean()
        return np.asarray(np.exp(centre + spread * predicted) * smearing)


@dataclass(frozen=True)
class Trial:
    design: Design
    target: Target
    log_strengths: Vector
    log_ridge: float | None = None  # of one more penalty, on the plain terms

    @classmethod
    def of(cls, rows: Rows, terms: Sequence[Term]) -> "Trial":
        """Of terms that have no penalty."""
        return cls(Design.of(rows, terms), Target(rows), np.zeros(0))

    @property
    def terms(self) -> list[Term]:
        return [term for term in self.design.blocks if term is not None]

    @property
    def width(self) -> int:
        return len(self.design.owners)

    def changed(self, removed: Collection[Term] = (), added: Sequence[Term] = ()) -> Self:
        """Only the new terms' strengths are tuned, which is quick."""
        stays = np.array([term not in removed for term in self.design.blocks])
        kept = self.log_strengths[stays[self.design.strength_owners]]
        design = self.design.changed(removed, added, self.log_ridge is not None)
        unknown = np.full(len(design.diagonals) - len(kept), -np.inf)
        draft = replace(self, design=design, log_strengths=np.append(kept, unknown))
        if len(unknown) == 0:
            return draft
        old = int(stays[self.design.owners].sum())
        gram = draft._gram()
        _diagonal(gram)[:-1] += draft._precision
        solved = lapack.dtrtrs(_root(gram[:old, :old]), gram[:old, old:], trans=1)[0]
        rest = gram[old:, old:] - solved.T @ solved
        df = design.rows.n - int(draft.is_free[:old].sum()) * (self.log_ridge is None)
        diagonals = design.diagonals[len(kept) :, old:]
        tuned = tune(rest, max(df, 2), diagonals, None, _TOLERANCE, self._variance)
        return draft.sharing(log_strengths=np.append(kept, tuned.log_strengths))

    def retuned(self) -> Self:
        diagonals, logs = self.design.diagonals, self.log_strengths
        has_ridge = self.log_ridge is not None and self._spreads.any()
        if has_ridge:
            diagonals = np.vstack([diagonals, self._spreads])
            logs = np.append(logs, self.log_ridge or 0.0)
        if len(logs):
            n = self.design.rows.n
            logs = tune(self._gram(), n, diagonals, logs, _TOLERANCE, self._variance).log_strengths
        log_ridge = float(logs[-1]) if has_ridge else self.log_ridge and 0.0
        return self.sharing(log_strengths=logs[: len(self.log_strengths)], log_ridge=log_ridge)

    def with_ridge(self) -> Self:
        design = self.design.changed((), (), ridge=True)
        logs = np.full(len(design.diagonals), np.nan)
        for number in set(self.design.strength_owners):
            known = self.log_strengths[self.design.strength_owners == number]
            logs[np.flatnonzero(design.strength_owners == number)[: len(known)]] = known
        return replace(self, design=design, log_strengths=logs, log_ridge=math.nan).retuned()

    def logged(self, retune: bool = True) -> "Trial":
        logged = self._aimed_at(Target(self.design.rows, logged=True), self.design)
        return logged.retuned() if retune else logged

    def on(self, rows: Rows) -> Self:
        """The same terms and strengths, for other targets or weights."""
        return self._aimed_at(replace(self.target, rows=rows), self.design.on(rows))

    def _aimed_at(self, target: Target, design: Design) -> Self:
        """The factors hold for any target."""
        other = replace(self, design=design, target=target)
        if design.products is self.design.products:
            known = vars(self).keys() & {"_whole", "_precision", "_whole_root", "_fold_roots"}
            vars(other).update({name: vars(self)[name] for name in known})
        return other

    def sharing(self, **fields: Vector | float | None) -> Self:
        """With other fields, such as strengths, that leave the cross products as they were."""
        other = replace(self, **fields)  # type: ignore[arg-type]
        vars(other).update(_moments=self._moments, _whole=self._whole)
        return other

    def settled(self) -> Self:
        """Least squares needs no further steps."""
        return self

    @property
    def family(self) -> Family | None:
        return None

    @property
    def dispersion(self) -> float:
        """0 if REML is to estimate it."""
        return 0.0

    @property
    def _variance(self) -> float | None:
        return self.dispersion / self.target.spread**2 if self.dispersion else None

    @cached_property
    def _moments(self) -> Matrix:
        return self.design.moments(self.target.values)

    @cached_property
    def _whole(self) -> Matrix:
        whole: Matrix = self.design.products.sum(axis=0)
        squares = whole.diagonal()
        np.fill_diagonal(whole, np.where(squares > 0, squares * (1 + _JITTER), 1.0))
        return whole

    @property
    def is_free(self) -> Mask:
        return np.asarray(~self.design.diagonals.any(axis=0))

    @property
    def _spreads(self) -> Vector:
        """Of the columns that a ridge shrinks: their sums of squares about their means."""
        whole = self._whole
        spreads = whole.diagonal() - np.square(whole[0]) / whole[0, 0]
        return np.where(self.is_free & (spreads > 10 * _JITTER * whole.diagonal()), spreads, 0.0)

    @cached_property
    def _precision(self) -> Vector:
        precision: Vector = np.exp(self.log_strengths) @ self.design.diagonals
        if self.log_ridge is not None:
            precision += math.exp(self.log_ridge) * self._spreads
        return precision

    def _gram(self) -> Matrix:
        size, y = len(self._whole), self.target.values
        gram = np.empty((size + 1, size + 1))
        gram[:-1, :-1] = self._whole
        gram[-1, :-1] = gram[:-1, -1] = self._moments.sum(axis=0)
        gram[-1, -1] = self.design.rows.weights @ np.square(y)
        return gram

    def _systems(self, uses: Mask) -> Matrix:
        """The equations of fits that each use some of the folds."""
        products = self.design.products
        systems = (uses @ products.reshape(len(products), -1)).reshape(-1, *products.shape[1:])
        _diagonal(systems)[:] += self._precision + _JITTER * self._whole.diagonal()
        return systems

    @property
    def _every_fold(self) -> Mask:
        return np.ones((1, len(self.design.products)), dtype=bool)

    @cached_property
    def _whole_root(self) -> Matrix:
        return _root(self._systems(self._every_fold)[0], overwrite=True)

    @cached_property
    def _fold_roots(self) -> list[Matrix]:
        return [_root(one, overwrite=True) for one in self._systems(self.design.rows.trains)]

    @cached_property
    def _coefficients(self) -> Vector:
        return _solve(self._whole_root, self._moments.sum(axis=0))

    @cached_property
    def _fold_coefficients(self) -> Matrix:
        """Of the fit that predicts each fold."""
        moments = self.design.rows.trains @ self._moments
        return np.array([*map(_solve, self._fold_roots, moments)])

    @cached_property
    def _fitted(self) -> Vector:
        return self.design.times(self._coefficients)

    @cached_property
    def _left_out(self) -> Vector:
        return self.design.by_fold(self._fold_coefficients)

    @cached_property
    def residuals(self) -> Vector:
        return self.target.values - self._fitted

    @property
    def predictions(self) -> Vector:
        """For every row, hidden or not, in the units of y."""
        return self.target.in_units(self._fitted, lambda: self.residuals)

    @property
    def held_out(self) -> Vector:
        """For every row, by the fit that left its fold out, in the units of y."""
        return self.target.in_units(self._left_out, lambda: self.residuals)

    @cached_property
    def losses(self) -> Vector:
        """The held-out squared errors, weighted, on the scale that is fitted."""
        rows = self.design.rows
        return np.asarray(rows.weights * np.square(self.target.values - self._left_out))[
            rows.scored
        ]

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")
    def losses_in_units(self) -> Vector:
        rows = self.design.rows
        errors = (rows.y - self.held_out)[rows.scored]
        return np.asarray(rows.weights[rows.scored] * np.square(errors))

    @cached_property
    def rmse(self) -> float:
        """Held out, in the units of y."""
        losses = self.losses_in_units
        return math.sqrt(losses.mean()) if len(losses) else math.nan

    @cached_property
    def worth(self) -> dict[Term, "Worth"]:
        return self._worth(_root(self._whole + np.diag(self._precision)), self._coefficients)

    @cached_property
    def _worth_in_each_fit(self) -> list[dict[Term, "Worth"]]:
        """Last comes the fit to every fold."""
        whole = self._worth(self._whole_root, self._coefficients)
        return [*map(self._worth, self._fold_roots, self._fold_coefficients), whole]

    def _worth(self, root: Matrix, beta: Vector) -> dict[Term, "Worth"]:
        inverse = lapack.dpotri(root)[0].T  # Only its lower half holds, or is read.
        edf, rows = 1 - self._precision * inverse.diagonal(), self.design.rows
        variance = rows.weights @ np.square(self.residuals) / max(1.0, rows.n - edf.sum()) or 1.0
        starts, worth = np.searchsorted(self.design.owners, range(1, len(self.terms) + 2)), {}
        for term, (start, end) in zip(self.terms, pairwise(starts), strict=True):
            own = slice(start, end)
            wald = beta[own] @ _solve(_root(inverse[own, own]), beta[own]) if end > start else 0.0
            worth[term] = Worth(float(edf[own].sum()), float(wald / variance))
        return worth

    def pruned(self, droppable: Collection[Term], bar: float) -> tuple[list[Term], "Trial"]:
        """The terms whose Wald statistic is under `bar` for each degree of freedom, and the errors
        without such terms. Each fold picks its own, or dropping would always seem to help."""

        def weak(worth: Mapping[Term, Worth]) -> list[Term]:
            return [t for t in droppable if worth[t].wald < bar * max(worth[t].edf, 0.5)]

        if not weak(self.worth):
            return [], self
        uses = np.vstack([self.design.rows.trains, self._every_fold])
        coefficients = np.zeros((len(uses), self.width))
        for row, worth, system, moments in zip(
            coefficients,
            self._worth_in_each_fit,
            self._systems(uses),
            uses @ self._moments,
            strict=True,
        ):
            gone = set(weak(worth))
            kept = np.array([term not in gone for term in self.design.blocks])[self.design.owners]
            row[kept] = _solve(_root(system[np.ix_(kept, kept)]), moments[kept])
        judged = self.sharing()
        vars(judged).update(_fold_coefficients=coefficients[:-1], _coefficients=coefficients[-1])
        return weak(self.worth), judged


class Worth(NamedTuple):
    edf: float  # effective degrees of freedom
    wald: float


def _solve(root: Matrix, right: Vector) -> Vector:
    solved: Vector = lapack.dpotrs(root, right)[0]
    return solved


def _root(system: Matrix, overwrite: bool = False) -> Matrix:
    """Cholesky's upper factor, with anything below it."""
    root: Matrix = lapack.dpotrf(system.T, clean=False, overwrite_a=overwrite)[0]
    return root


def _diagonal(matrices: Matrix) -> Matrix:
    """A view that can be written to."""
    return matrices.reshape(*matrices.shape[:-2], -1)[..., :: matrices.shape[-1] + 1]

"""A model on trial: its terms' cross products in each fold, and its held-out errors."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from fitline.engine.families.family import Family
from fitline.engine.linalg import Indices, Mask, Matrix, Vector
from fitline.engine.reml import tune
from fitline.engine.search.terms import Columns, Encoder, Term

_TOLERANCE = 0.05
# Added to each column's sum of squares, as a share of it, so that aliased ones can stay.
_JITTER = 1e-10
# What a product of two entries costs in a sparse matrix, and writing a column out, in dense ones.
_SPARSE_COST, _WRITING_COST = 30, 100


@dataclass(frozen=True)
class Rows:
    """The sample as one search has it. A row of weight zero is hidden: it is only predicted."""

    y: Vector
    weights: Vector
    folds: Indices
    trains: Mask  # [i, j]: whether the fit that predicts fold i may use fold j
    groups: Indices | None = None  # of rows whose errors move together

    @cached_property
    def seen(self) -> Mask:
        return np.asarray(self.weights > 0)

    @cached_property
    def encode(self) -> Encoder:
        return Encoder(self.seen)

    @cached_property
    def n(self) -> int:
        return int(self.seen.sum())

    @cached_property
    def scored(self) -> Mask:
        return np.asarray(self.seen & (self.trains.sum(axis=1) > 0)[self.folds])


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
        centre, spread = float(y[seen].mean()) * self.centred, float(np.ptp(y[seen])) or 1.0
        return np.where(seen, y - centre, 0.0) / spread, centre, spread

    @property
    def values(self) -> Vector:
        return self._scaled[0]

    @property
    def spread(self) -> float:
        return self._scaled[2]

    @np.errstate(over="ignore", invalid="ignore")
    def in_units(self, predicted: Vector, fitted: Vector) -> Vector:
        """Means in the units of y. After a log, Duan's smearing takes the `fitted` residuals."""
        values, centre, spread = self._scaled
        if not self.logged:
            return centre + spread * predicted
        smearing = np.exp(spread * (values - fitted)[self.rows.seen]).mean()
        return np.asarray(np.exp(centre + spread * predicted) * smearing)


class Design:
    """The intercept and some terms. `products[j]` is ZᵀWZ in fold j, in the penalties' bases."""

    def __init__(self, rows: Rows, blocks: Mapping[Term | None, Columns], known: Matrix) -> None:
        """`known` holds the products of the first blocks."""
        self.rows, self.blocks = rows, blocks
        self.basis = _block_diagonal([one.basis for one in blocks.values()])
        self.diagonals = _block_diagonal([one.diagonals for one in blocks.values()])
        shapes = [(*one.basis.shape, len(one.diagonals)) for one in blocks.values()]
        # For each column and each strength, the position of its block.
        self.owners, self.strength_owners = (
            np.repeat(np.arange(len(blocks)), sizes) for sizes in np.transpose(shapes)[1:]
        )
        self.matrix = _side_by_side(list(blocks.values()))
        self.products, size, old = known, len(self.owners), known.shape[1]
        if old < size:
            new = list(blocks.values())[self.owners[old] :]
            self.products = np.empty((len(known), size, size))
            self.products[:, :old, :old] = known
            self.products[:, old:] = crossed = self._crossed(new, old)
            self.products[:, :old, old:] = crossed[:, :, :old].transpose(0, 2, 1)

    @classmethod
    def of(cls, rows: Rows, terms: Sequence[Term], intercept: bool = True) -> "Design":
        ones = Columns.single(np.full(len(rows.y), float(intercept)))
        blocks: dict[Term | None, Columns] = {None: ones}
        blocks |= {term: rows.encode(term) for term in terms}
        return cls(rows, blocks, np.zeros((len(rows.trains), 0, 0)))

    def changed(self, removed: Collection[Term], added: Sequence[Term], ridge: bool) -> "Design":
        stays = np.array([term not in removed for term in self.blocks])
        kept = np.flatnonzero(stays[self.owners])
        known = self.products[:, kept[:, None], kept] if removed else self.products
        blocks = {term: one for term, one in self.blocks.items() if term not in removed}
        blocks |= {term: self.rows.encode(term) for term in added}
        if ridge:
            blocks = {term: one.under_ridge() for term, one in blocks.items()}
        return Design(self.rows, blocks, known)

    def _crossed(self, new: Sequence[Columns], first: int) -> Matrix:
        rows, z = self.rows, self.matrix if first == 0 else _side_by_side(new)
        (n, width), k, each = z.shape, len(rows.trains), z.indptr[1]
        if (
            each * self.matrix.indptr[1] * _SPARSE_COST
            > (width + _WRITING_COST) * self.matrix.shape[1]
        ):
            roots = np.sqrt(rows.weights)[:, None]
            dense = roots * self.matrix.toarray()
            parts = (dense[rows.folds == fold] for fold in range(k))
            raw = np.array([part[:, -width:].T @ part for part in parts])
        else:  # One sparse product serves every fold, as each has its own copy of the new columns.
            positions = z.indices + np.repeat(rows.folds * width, each).astype(np.int32)
            values = z.data * np.repeat(rows.weights, each)
            by_fold = sparse.csc_array((values, positions, z.indptr), shape=(k * width, n)).tocsr()
            raw = (by_fold @ self.matrix).toarray().reshape(k, width, -1)
        narrow = self.basis[-width:, first:].T @ raw
        return np.asarray(narrow.reshape(-1, raw.shape[2]) @ self.basis).reshape(
            k, -1, len(self.owners)
        )

    def moments(self, y: Vector) -> Matrix:
        """ZᵀWy in each fold."""
        by_fold = np.zeros((len(y), len(self.products)))
        by_fold[np.arange(len(y)), self.rows.folds] = self.rows.weights * y
        return np.asarray((self.matrix.T @ by_fold).T @ self.basis)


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
        gram[np.diag_indices(len(design.owners))] += draft._precision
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
        logged = replace(self, target=Target(self.design.rows, logged=True))
        return logged.retuned() if retune else logged

    def on(self, rows: Rows) -> Self:
        """The same terms and strengths, for other targets or weights."""
        old, known = self.design.rows, np.zeros((len(rows.trains), 0, 0))
        if rows.folds is old.folds and np.array_equal(rows.weights, old.weights):
            known = self.design.products
        design = Design(rows, self.design.blocks, known)
        return replace(self, design=design, target=replace(self.target, rows=rows))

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

    def _systems(self) -> Iterator[tuple[Matrix, Vector]]:
        """The equations of the fit that predicts each fold, and last of the fit to them all."""
        products, trains = self.design.products, self.design.rows.trains
        uses = np.vstack([trains, np.ones(len(trains))])
        systems = (uses @ products.reshape(len(trains), -1)).reshape(-1, *products.shape[1:])
        extra = self._precision + _JITTER * self._whole.diagonal()
        systems.reshape(len(uses), -1)[:, :: len(extra) + 1] += extra
        return zip(systems, uses @ self._moments, strict=True)

    @cached_property
    def _coefficients(self) -> Matrix:
        return np.array([_solve(system, moments) for system, moments in self._systems()])

    @cached_property
    def _predictions(self) -> tuple[Vector, Vector]:
        """Of each row: by the fit that left its fold out, and by the fit to every fold."""
        each = self.design.matrix @ (self.design.basis @ self._coefficients.T)
        return each[np.arange(len(each)), self.design.rows.folds], each[:, -1].copy()

    @cached_property
    def residuals(self) -> Vector:
        return self.target.values - self._predictions[1]

    @property
    def predictions(self) -> Vector:
        """For every row, hidden or not, in the units of y."""
        return self.target.in_units(self._predictions[1], self._predictions[1])

    @property
    def held_out(self) -> Vector:
        """For every row, by the fit that left its fold out, in the units of y."""
        return self.target.in_units(*self._predictions)

    @cached_property
    def losses(self) -> Vector:
        """The held-out squared errors, weighted, on the scale that is fitted."""
        rows = self.design.rows
        return np.asarray(rows.weights * np.square(self.target.values - self._predictions[0]))[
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
        return self._worth(self._whole + np.diag(self._precision), self._coefficients[-1])

    @cached_property
    def _worth_in_each_fit(self) -> list[dict[Term, "Worth"]]:
        fits = zip(self._systems(), self._coefficients, strict=True)
        return [self._worth(system, beta) for (system, _), beta in fits]

    def _worth(self, system: Matrix, beta: Vector) -> dict[Term, "Worth"]:
        inverse = lapack.dpotri(_root(system))[0]
        inverse += np.triu(inverse, 1).T
        edf, rows = 1 - self._precision * inverse.diagonal(), self.design.rows
        variance = rows.weights @ np.square(self.residuals) / max(1.0, rows.n - edf.sum()) or 1.0
        starts, worth = np.searchsorted(self.design.owners, range(1, len(self.terms) + 2)), {}
        for term, (start, end) in zip(self.terms, pairwise(starts), strict=True):
            own = slice(start, end)
            wald = beta[own] @ _solve(inverse[own, own], beta[own]) if end > start else 0.0
            worth[term] = Worth(float(edf[own].sum()), float(wald / variance))
        return worth

    def pruned(self, droppable: Collection[Term], bar: float) -> tuple[list[Term], "Trial"]:
        """The terms whose Wald statistic is under `bar` for each degree of freedom, and the errors
        without such terms. Each fold picks its own, or dropping would always seem to help."""

        def weak(worth: Mapping[Term, Worth]) -> list[Term]:
            return [t for t in droppable if worth[t].wald < bar * max(worth[t].edf, 0.5)]

        if not weak(self.worth):
            return [], self
        coefficients = np.zeros_like(self._coefficients)
        for row, worth, (system, moments) in zip(
            coefficients, self._worth_in_each_fit, self._systems(), strict=True
        ):
            gone = set(weak(worth))
            kept = np.array([term not in gone for term in self.design.blocks])[self.design.owners]
            row[kept] = _solve(system[np.ix_(kept, kept)], moments[kept])
        judged = self.sharing()
        vars(judged)["_coefficients"] = coefficients
        return weak(self.worth), judged


class Worth(NamedTuple):
    edf: float  # effective degrees of freedom
    wald: float


def _solve(system: Matrix, right: Vector) -> Vector:
    solved: Vector = lapack.dpotrs(_root(system), right)[0]
    return solved


def _root(system: Matrix) -> Matrix:
    root: Matrix = lapack.dpotrf(system.T)[0]
    return root


def _block_diagonal(blocks: Sequence[Matrix]) -> Matrix:
    """scipy's takes longer than a small trial."""
    joined = np.zeros(np.sum([block.shape for block in blocks], axis=0))
    row = column = 0
    for block in blocks:
        height, width = block.shape
        joined[row : row + height, column : column + width] = block
        row, column = row + height, column + width
    return joined


def _side_by_side(blocks: Sequence[Columns]) -> sparse.csr_array:
    starts = np.cumsum([0, *(len(block.basis) for block in blocks)], dtype=np.int32)
    positions = np.concatenate([block.positions for block in blocks], axis=1)
    positions += np.repeat(starts[:-1], [block.values.shape[1] for block in blocks])
    values = np.concatenate([block.values for block in blocks], axis=1)
    ends = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
    return sparse.csr_array(
        (values.ravel(), positions.ravel(), ends), shape=(len(values), int(starts[-1]))
    )

"""Calibrates a fit's prediction intervals, and carries them through an append."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitline.engine.blocks import Block, RowSource
from fitline.engine.calibration import FEWEST_ROWS, Calibration, Groups, calibrate, with_more_rows
from fitline.engine.hashing import random_keys
from fitline.engine.left_out import LeaveOneOutSample, LeftOut, by_refitting, leading_columns
from fitline.engine.linalg import Indices
from fitline.engine.mm.solve import RobustSolution
from fitline.engine.penalties import unpenalised
from fitline.engine.residuals import collect
from fitline.engine.solution import Solution
from fitline.engine.summary import Summary
from fitline.fitting.caveats import Caveat, caveat
from fitline.fitting.estimation import Estimate
from fitline.fitting.estimators import Estimator
from fitline.fitting.state import Fault, Fitted
from fitline.tables.names import find

# The findings under which a classical prediction interval misses its level.
AGAINST_CLASSICAL = (
    "wrong_family",
    "nonlinearity",
    "heteroscedasticity",
    "non_normal_residuals",
    "autocorrelation",
)
_FOLDS = 5
# Of time. The first few are only fitted: a fit to less would say little of a fit to all.
_STRETCHES, _ONLY_FITTED = 10, 4
_CHEAP_COLUMNS = 500
# Once new rows are this share of all, they alone calibrate the model.
_SHARE_TO_START_AGAIN = 0.8


def calibration_of(found: Estimate, faults: Sequence[Fault]) -> Calibration | None:
    if found.evidence is None or found.solution.rss == 0 or found.family:
        return None
    if isinstance(found.solution, RobustSolution):  # Its evidence lacks the rows set aside.
        return None
    sample, codes = found.evidence.left_out, {fault.code for fault in faults}
    refits = _refits(found, found.evidence.sample, serial="autocorrelation" in codes)
    left_out = _refitted(found, refits, sample.columns) if refits else sample.left_out()
    by_default = bool(codes & {*AGAINST_CLASSICAL}) or not found.holds("least_squares")
    return _calibrated(
        found, left_out, sample.columns, refits.groups if refits else None, by_default
    )


def after_append(
    earlier: Fitted, found: Estimate, rows: RowSource
) -> tuple[Calibration | None, list[Caveat]]:
    if (known := earlier.calibration) is None:
        return None, []
    added = found.summary.n - earlier.state.n
    share = added / found.summary.n
    afresh = share >= _SHARE_TO_START_AGAIN and known.related is None
    names = [earlier.design.column_names[column] for column in known.errors.columns]
    moved = np.array([found.spec.column_names.index(name) for name in names], dtype=np.intp)
    columns = leading_columns(found.summary, found.solution) if afresh else moved
    sampler = partial(LeaveOneOutSample, added, columns, float(found.solution.line.shift[-1]))
    new, errors = collect(rows, found.solution, [sampler])[0].left_out()
    if afresh and (fresh := _calibrated(found, (new, errors), columns, None, known.by_default)):
        return fresh, [caveat("intervals_recalibrated")]
    known = replace(known, errors=replace(known.errors, columns=tuple(moved.tolist())))
    if len(errors) and not afresh:
        with np.errstate(all="ignore"):
            mixed = with_more_rows(known, new, errors, share)
        known = mixed if mixed.is_valid(found.summary.n_columns) else known
    return known, [caveat("intervals_carried_over")]


@np.errstate(all="ignore")
def _calibrated(
    found: Estimate, left_out: LeftOut, columns: Indices, groups: Groups | None, by_default: bool
) -> Calibration | None:
    if len(left_out[1]) < FEWEST_ROWS:
        return None
    calibration = calibrate(*left_out, columns, groups)
    # A smooth's columns span one knot each, so a short step past the last looks like a long way.
    errors = calibration.errors.bounded_by(
        unpenalised(found.summary.n_columns, found.spec.penalties)
    )
    calibration = replace(calibration, errors=errors, by_default=by_default)
    # Errors that are all zero, or too large to square, leave nothing usable.
    return calibration if calibration.is_valid(found.summary.n_columns) else None


@dataclass(frozen=True)
class _Refits:
    estimator: Estimator
    sample: Block
    folds: Indices
    members: Indices | None = None
    forward: bool = False

    @property
    def groups(self) -> Groups | None:
        """Of the rows that get an error, in the order of their folds."""
        order = np.argsort(self.folds, kind="stable")
        order = order[self.folds[order] >= self.forward]
        return None if self.members is None else Groups(self.members[order], self.folds[order])


def _refits(found: Estimate, sample: Block, *, serial: bool) -> _Refits | None:
    """How to find the errors, where leaving out one row would flatter them."""
    estimator, options = found.estimator.for_folds(found.solution), found.options
    n, width = len(sample.y), found.summary.n_columns
    if estimator is None or estimator.needs_rows or n < _STRETCHES:
        return None
    if estimator.tunes:
        estimator = estimator.for_append(found.solution.shrinkage)
    cheap = width <= _CHEAP_COLUMNS
    if cheap and serial and options.order_by is not None:
        stretches = np.maximum(np.arange(n) * _STRETCHES // n - (_ONLY_FITTED - 1), 0)
        return _Refits(estimator, sample, stretches, stretches, forward=True)
    # A cluster that is a term could not be predicted without any of its rows.
    is_term = any(find(name, found.spec.features) for name in options.clusters[:1])
    if cheap and sample.clusters is not None and not is_term:
        known, clusters = np.unique(sample.clusters, return_inverse=True)
        if len(known) >= _FOLDS:
            folds = _dealt(np.arange(len(known)), options.seed)[clusters]
            return _Refits(estimator, sample, folds, clusters)
    # With few rows for its columns, a shrinking fit follows them more than its leverage shows.
    crowded = estimator.shrinks and found.summary.n < (10 if cheap else 2) * width
    return _Refits(estimator, sample, _dealt(sample.rows, options.seed)) if crowded else None


def _dealt(numbers: Indices, seed: int) -> Indices:
    return np.argsort(random_keys(numbers, seed, "calibration")) % _FOLDS


def _refitted(found: Estimate, refits: _Refits, columns: Indices) -> LeftOut:
    def solve(summary: Summary) -> Solution:
        estimator = refits.estimator
        return estimator.solve(estimator.factorise(summary, found.spec.intercept), None, ())

    return by_refitting(refits.sample, refits.folds, solve, columns, refits.forward)

"""Calibrates a fit's prediction intervals, and carries them through an append."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitline.engine.blocks import Block, RowSource
from fitline.engine.calibration import FEWEST_ROWS, Calibration, Groups, calibrate, with_more_rows
from fitline.engine.families.intervals import Outcomes
from fitline.engine.families.irls import Iterate
from fitline.engine.families.working import Working, plain_rows
from fitline.engine.hashing import random_keys
from fitline.engine.left_out import (
    LeaveOneOutSample,
    LeftOut,
    by_refitting,
    leading_columns,
    one_by_one,
)
from fitline.engine.linalg import Indices
from fitline.engine.mm.solve import RobustSolution
from fitline.engine.penalties import unpenalised
from fitline.engine.residuals import collect
from fitline.engine.solution import Solution
from fitline.engine.summary import Summary, merge_all, pooled
from fitline.fitting.caveats import Caveat, caveat
from fitline.fitting.estimation import Estimate
from fitline.fitting.estimators.families import MaximumLikelihood, ShrunkLikelihood
from fitline.fitting.estimators.shrinkage import ShrinkageEstimator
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


@np.errstate(all="ignore")
def calibration_under_family(
    found: Estimate, faults: Sequence[Fault], outcomes: Outcomes
) -> Calibration | None:
    """Left-out fits are one Newton step from the whole fit. A yes or no has no interval."""
    assert found.evidence is not None
    working, columns = (
        Working(outcomes.family, found.solution.line),
        found.evidence.left_out.columns,
    )
    sample, serial = found.evidence.sample, any(f.code == "autocorrelation" for f in faults)
    targets = plain_rows(working, sample).y
    is_binary = outcomes.family.name == "binomial" and (np.abs(targets - 0.5) > 0.5 - 1e-9).all()
    if is_binary or found.solution.rss == 0:
        return None
    if refits := _refits(found, sample, serial=serial):
        left_out, sample = _refitted(found, refits, columns), sample.take(refits.order)
    else:
        left_out, sample = one_by_one(sample, found.solution, columns)
    left_out = outcomes.left_out(left_out, sample, plain_rows(working, sample))
    return _calibrated(found, left_out, columns, refits.groups if refits else None, True)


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
    solve: Callable[[Summary], Solution]
    sample: Block
    folds: Indices
    members: Indices | None = None
    forward: bool = False

    @property
    def order(self) -> Indices:
        """The rows that get an error, in the order of their folds."""
        order = np.argsort(self.folds, kind="stable")
        return order[self.folds[order] >= self.forward]

    @property
    def groups(self) -> Groups | None:
        order = self.order
        return None if self.members is None else Groups(self.members[order], self.folds[order])


def _refits(found: Estimate, sample: Block, *, serial: bool) -> _Refits | None:
    """How to find the errors, where leaving out one row would flatter them."""
    options, n, width = found.options, len(sample.y), found.summary.n_columns
    if n < _STRETCHES or (solve := _solver(found)) is None:
        return None
    cheap = width <= _CHEAP_COLUMNS
    if cheap and serial and options.order_by is not None:
        stretches = np.maximum(np.arange(n) * _STRETCHES // n - (_ONLY_FITTED - 1), 0)
        return _Refits(solve, sample, stretches, stretches, forward=True)
    # A cluster that is a term could not be predicted without any of its rows.
    is_term = any(find(name, found.spec.features) for name in options.clusters[:1])
    if cheap and sample.clusters is not None and not is_term:
        known, clusters = np.unique(sample.clusters, return_inverse=True)
        if len(known) >= _FOLDS:
            folds = _dealt(np.arange(len(known)), options.seed)[clusters]
            return _Refits(solve, sample, folds, clusters)
    # With few rows for its columns, a shrinking fit follows them more than its leverage shows.
    crowded = found.estimator.shrinks and found.summary.n < (10 if cheap else 2) * width
    return _Refits(solve, sample, _dealt(sample.rows, options.seed)) if crowded else None


def _dealt(numbers: Indices, seed: int) -> Indices:
    return np.argsort(random_keys(numbers, seed, "calibration")) % _FOLDS


def _solver(found: Estimate) -> Callable[[Summary], Solution] | None:
    """What refits a part of the sample from its summary, at the penalty that was chosen."""
    estimator, shrinkage = found.estimator.for_folds(found.solution), found.solution.shrinkage
    if isinstance(estimator, ShrunkLikelihood):
        step = estimator.step(found.summary, shrinkage.strength if shrinkage else None)
        return lambda summary: step(Iterate(summary, 0.0))
    if isinstance(estimator, MaximumLikelihood):
        estimator = estimator.base
    if estimator is None or estimator.needs_rows:
        return None
    fixed = estimator.for_append(shrinkage) if estimator.tunes else estimator
    return lambda summary: fixed.refit(summary, found.spec.intercept)


def _refitted(found: Estimate, refits: _Refits, columns: Indices) -> LeftOut:
    merge = pooled if isinstance(found.estimator, ShrinkageEstimator) else merge_all
    return by_refitting(refits.sample, refits.folds, refits.solve, columns, refits.forward, merge)

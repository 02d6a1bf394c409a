"""Calibrates a fit's prediction intervals, and carries them through an append."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fitline.engine.blocks import RowSource
from fitline.engine.calibration import FEWEST_ROWS, Calibration, calibrate, with_more_rows
from fitline.engine.hashing import random_keys
from fitline.engine.left_out import LeaveOneOutSample, LeftOut, by_refitting, leading_columns
from fitline.engine.linalg import Indices
from fitline.engine.residuals import collect
from fitline.engine.solution import Solution
from fitline.engine.summary import Summary
from fitline.fitting.caveats import Caveat, caveat
from fitline.fitting.estimation import Estimate
from fitline.fitting.state import Fault, Fitted

# The findings under which a classical prediction interval misses its level.
AGAINST_CLASSICAL = ("nonlinearity", "heteroscedasticity", "non_normal_residuals")
_FOLDS = 5
_CHEAP_COLUMNS = 500
# Once new rows are this share of all, they alone calibrate the model.
_SHARE_TO_START_AGAIN = 0.8


def calibration_of(found: Estimate, faults: Sequence[Fault]) -> Calibration | None:
    if found.evidence is None or found.solution.rss == 0:
        return None
    sample = found.evidence.left_out
    left_out = _refitted(found, sample.columns) or sample.left_out()
    rejected = any(fault.code in AGAINST_CLASSICAL for fault in faults)
    return _calibrated(
        found, left_out, sample.columns, rejected or not found.holds("least_squares")
    )


def after_append(
    earlier: Fitted, found: Estimate, rows: RowSource
) -> tuple[Calibration | None, list[Caveat]]:
    if (known := earlier.calibration) is None:
        return None, []
    added = found.summary.n - earlier.state.n
    share = added / found.summary.n
    afresh = share >= _SHARE_TO_START_AGAIN
    names = [earlier.design.column_names[column] for column in known.errors.columns]
    moved = np.array([found.spec.column_names.index(name) for name in names], dtype=np.intp)
    columns = leading_columns(found.summary, found.solution) if afresh else moved
    sampler = partial(LeaveOneOutSample, added, columns, float(found.solution.line.shift[-1]))
    new, errors = collect(rows, found.solution, [sampler])[0].left_out()
    if afresh and (fresh := _calibrated(found, (new, errors), columns, known.by_default)):
        return fresh, [caveat("intervals_recalibrated")]
    known = replace(known, errors=replace(known.errors, columns=tuple(moved.tolist())))
    if len(errors) and not afresh:
        with np.errstate(all="ignore"):
            mixed = with_more_rows(known, new, errors, share)
        known = mixed if mixed.is_valid(found.summary.n_columns) else known
    return known, [caveat("intervals_carried_over")]


@np.errstate(all="ignore")
def _calibrated(
    found: Estimate, left_out: LeftOut, columns: Indices, by_default: bool
) -> Calibration | None:
    if len(left_out[1]) < FEWEST_ROWS:
        return None
    calibration = replace(calibrate(*left_out, columns), by_default=by_default)
    # Errors that are all zero, or too large to square, leave nothing usable.
    return calibration if calibration.is_valid(found.summary.n_columns) else None


def _refitted(found: Estimate, columns: Indices) -> LeftOut | None:
    """With few rows for its columns, a shrinking fit follows them more than its leverage shows."""
    estimator, n, width = found.estimator, found.summary.n, found.summary.n_columns
    crowded = n < (10 if width <= _CHEAP_COLUMNS else 2) * width
    if not (crowded and estimator.shrinks and found.evidence) or estimator.needs_rows or n < _FOLDS:
        return None
    fixed = estimator.for_append(found.solution.shrinkage) if estimator.tunes else estimator

    def solve(summary: Summary) -> Solution:
        return fixed.solve(fixed.factorise(summary, found.spec.intercept), None, ())

    sample = found.evidence.sample
    folds = np.argsort(random_keys(sample.rows, found.options.seed, "calibration")) % _FOLDS
    return by_refitting(sample, folds, solve, columns)

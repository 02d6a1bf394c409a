"""Scores a fit on rows that it did not see: a test split, or the folds of `cv`."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.metrics import HeldOutMetrics
from fitline.contract.options import SHRINKING_SOLVERS, FitOptions
from fitline.design.encoding import Encoded
from fitline.design.frame import Frame
from fitline.design.replay import replay
from fitline.design.spec import DesignSpec
from fitline.design.splits import has_levels_elsewhere
from fitline.engine.inference.errors import ErrorSums, error_sums
from fitline.engine.solution import Line
from fitline.engine.summary import Summary, merge_all
from fitline.engine.terms import columns_of
from fitline.engine.validation import complements, held_out_predictions
from fitline.errors import InvalidError
from fitline.operations.estimation import Estimate, estimate, needs_tuning
from fitline.operations.values import finite
from fitline.wording import count

Scored = tuple[HeldOutMetrics | None, list[Notice]]
# The sums, and how many rows were left out of them for a level that the fit lacked.
Errors = tuple[ErrorSums, int]
TestErrors = Callable[[DesignSpec, Line], Errors]
FoldErrors = Callable[[Sequence[Line]], Errors]  # given the line that predicts each fold


def error_fields(sums: ErrorSums) -> dict[str, Any]:
    if sums.n == 0:
        return {"n_obs": 0, **dict.fromkeys(["rss", "tss", "mse", "rmse", "mae", "r2"])}
    return {
        "n_obs": sums.n,
        "rss": finite(sums.rss),
        "tss": finite(sums.tss),
        "mse": finite(sums.rss / sums.n),
        "rmse": finite(math.sqrt(sums.rss / sums.n)),
        "mae": finite(sums.absolute / sums.n),
        "r2": finite(1 - sums.rss / sums.tss) if sums.tss else None,
    }


def error_notices(sums: ErrorSums, rows: str) -> list[Notice]:
    if sums.n == 0:
        reason = f"None of {rows} could be scored, so their metrics are null."
    elif not math.isfinite(sums.rss / (sums.tss or 1.0)):
        reason = f"The errors on {rows} are too large to add up, so some metrics are null."
    elif sums.tss == 0:
        reason = f"The target is the same on all of {rows}, so their R² is null."
    else:
        return []
    return [Notice(code="undefined_metrics", message=reason)]


def errors_on_frame(frame: Frame, spec: DesignSpec, line: Line) -> Errors:
    encoded = replay(spec, frame, labelled=True, skip_unseen=True).encoded
    predicted = held_out_predictions(encoded, [line])
    return error_sums(encoded.y, predicted, encoded.weights), len(frame) - len(encoded)


def errors_on_folds(encoded: Encoded, lines: Sequence[Line]) -> Errors:
    assert encoded.folds is not None
    predicted = held_out_predictions(encoded, lines)
    known = has_levels_elsewhere(encoded, encoded.folds % len(lines))
    weights = None if encoded.weights is None else encoded.weights[known]
    sums = error_sums(encoded.y[known], predicted[known], weights)
    return sums, len(encoded) - sums.n


def score_test_rows(found: Estimate, errors: TestErrors) -> Scored:
    return _scored(*errors(found.spec, found.solution.line), "the held-out rows")


def cross_validate(
    found: Estimate, errors: FoldErrors, folds: Mapping[int, Summary], options: FitOptions
) -> Scored:
    """Selection, scaling and tuning are all done again inside each fold."""
    assert options.cv is not None
    if found.solution.descent and not found.solution.is_least_squares:
        message = "`cv_metrics` is null, since the descent stopped short of the optimum."
        return None, [Notice(code="undefined_metrics", message=message)]
    k = options.cv
    if options.solver not in SHRINKING_SOLVERS:  # descent reaches the same answer
        options = options.model_copy(update={"solver": "ols"})
    if len({number % k for number in folds}) < k:
        detail = f"`cv` asks for {k} folds, but there are too few rows to fill them all. Lower it."
        raise InvalidError("too_few_rows", detail)
    outer = [merge_all([s for n, s in folds.items() if n % k == fold]) for fold in range(k)]
    lines = []
    for fold, rest in enumerate(complements(outer)):
        inner = [s for n, s in folds.items() if n % k != fold] if needs_tuning(options) else []
        lines.append(_over_all_columns(estimate(found.full_spec, rest, options, folds=inner), rest))
    return _scored(*errors(lines), "the rows in `cv`")


def _over_all_columns(found: Estimate, summary: Summary) -> Line:
    line = found.solution.line
    if found.search is None:
        return line
    columns = columns_of([found.full_spec.engine_terms[index] for index in found.search.kept])
    shift, theta = np.zeros(len(summary.shift)), np.zeros(len(summary.shift))
    shift[[*columns, -1]] = line.shift
    theta[[0, *(column + 1 for column in columns)]] = line.theta
    return Line(shift, theta, line.intercept)


def _scored(sums: ErrorSums, skipped: int, rows: str) -> Scored:
    notices = error_notices(sums, rows)
    if skipped:
        message = f"The score of {rows} leaves out {count(skipped, 'row')} with a level that the "
        message += "training part lacked. `min_level_count` pools rare levels."
        notices.append(Notice(code="held_out_rows_skipped", message=message))
    return HeldOutMetrics(**error_fields(sums), rows_skipped=skipped), notices

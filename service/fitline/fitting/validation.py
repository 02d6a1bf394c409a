"""Scores a fit on rows that it did not see: a test split, or the folds of `cv`."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Self

import numpy as np

from fitline.design.dataset import Partitions, add_up
from fitline.design.encoding import Encoded
from fitline.design.frame import Frame
from fitline.design.replay import replay
from fitline.design.spec import DesignSpec
from fitline.engine.inference.errors import ErrorSums
from fitline.engine.linalg import Mask, finite
from fitline.engine.solution import Line
from fitline.engine.summary import Summary, merge_all
from fitline.engine.terms import columns_of
from fitline.engine.validation import complements, held_out_predictions
from fitline.errors import InvalidError
from fitline.fitting.caveats import Caveat, caveat
from fitline.fitting.design_rows import DesignRows
from fitline.fitting.estimation import Estimate, estimate
from fitline.fitting.state import Scores

Scored = tuple[Scores | None, list[Caveat]]


def scores_of(sums: ErrorSums, rows: int, scored: str) -> tuple[Scores, list[Caveat]]:
    """The scores, and why any is null. `scored` is `test`, `cv` or `sent`."""
    if sums.n == 0:
        return Scores(0, rows), [caveat("undefined_metrics/no_rows", scored=scored)]
    rss, tss, caveats = sums.rss, sums.tss, []
    if not math.isfinite(rss / (tss or 1.0)):
        caveats.append(caveat("undefined_metrics/overflow", scored=scored))
    elif tss == 0:
        caveats.append(caveat("undefined_metrics/constant", scored=scored))
    mae = finite(sums.absolute / sums.n)
    return Scores(sums.n, rows - sums.n, finite(rss), finite(tss), mae), caveats


def score_test_rows(found: Estimate, held_out: Partitions[Frame], rows: int) -> Scored:
    replayed = held_out.map(partial(_replay, found.spec))
    return replayed.run(partial(_Scoring, [found.solution.line])).result(rows, "test")


def cross_validate(
    found: Estimate, rows: DesignRows, folds: Mapping[int, Summary], k: int
) -> Scored:
    """Selection, scaling and tuning are all done again inside each fold."""
    if (estimator := found.estimator.for_folds(found.solution)) is None:
        return None, [caveat("undefined_metrics/no_refit")]
    if len({number % k for number in folds}) < k:
        detail = f"`cv` asks for {k} folds, but there are too few rows to fill them all. Lower it."
        raise InvalidError("too_few_rows", detail)
    outer = [merge_all([s for n, s in folds.items() if n % k == fold]) for fold in range(k)]
    lines = []
    for fold, rest in enumerate(complements(outer)):
        inner = [s for n, s in folds.items() if n % k != fold] if estimator.tunes else []
        others = rows.without_fold(fold, k) if estimator.needs_rows else None
        lines.append(_over_all_columns(estimate(estimator, rows.spec, rest, others, inner), rest))
    predictable = rows.partitions
    if rows.spec.categories:
        seen = add_up(predictable, partial(_levels_by_fold, k))
        shared = {number: in_fold.sum(axis=1) > 1 for number, in_fold in seen.items()}
        predictable = predictable.map(partial(_with_shared_levels, shared))
    return predictable.run(partial(_Scoring, lines)).result(found.summary.n, "cv")


def _over_all_columns(found: Estimate, summary: Summary) -> Line:
    line = found.solution.line
    if found.search is None:
        return line
    columns = columns_of([found.full_spec.engine_terms[index] for index in found.search.kept])
    shift, theta = np.zeros(len(summary.shift)), np.zeros(len(summary.shift))
    shift[[*columns, -1]] = line.shift
    theta[[0, *(column + 1 for column in columns)]] = line.theta
    return Line(shift, theta, line.intercept)


def _replay(spec: DesignSpec, frame: Frame) -> Encoded:
    return replay(spec, frame, labelled=True, skip_unseen=True).encoded


def _levels_by_fold(k: int, encoded: Encoded) -> dict[int, Mask]:
    assert encoded.folds is not None
    seen = {}
    for number, category in encoded.spec.categories.items():
        seen[number] = np.zeros((len(category.levels), k), dtype=bool)
        seen[number][encoded.codes[number], encoded.folds % k] = True
    return seen


def _with_shared_levels(shared: Mapping[int, Mask], encoded: Encoded) -> Encoded:
    """No fit can predict a row with a level that no other fold holds."""
    known = np.ones(len(encoded), dtype=bool)
    for number, levels in shared.items():
        known &= levels[encoded.codes[number]]
    return encoded.where(known)


class _Scoring:
    def __init__(self, lines: Sequence[Line]) -> None:
        self.lines, self.sums = lines, ErrorSums()

    def add(self, encoded: Encoded) -> None:
        predicted = held_out_predictions(encoded, self.lines)
        self.sums.merge(ErrorSums.of(encoded.y, predicted, encoded.weights))

    def merge(self, later: Self) -> None:
        self.sums.merge(later.sums)

    def result(self, rows: int, scored: str) -> Scored:
        """`rows` includes those that could not be predicted."""
        scores, caveats = scores_of(self.sums, rows, scored)
        if scores.skipped:
            caveats.append(caveat("held_out_rows_skipped", scored=scored, rows=scores.skipped))
        return scores, caveats

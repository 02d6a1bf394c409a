"""Scores a fit on rows that it did not see: a test split, or the folds of `cv`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import compress
from typing import Self

import numpy as np

from fitline.contract.options import Scale
from fitline.design.averaging import with_sizes
from fitline.design.dataset import Partitions, add_up
from fitline.design.encoding import Encoded
from fitline.design.frame import Frame
from fitline.design.replay import replay
from fitline.design.spec import DesignSpec
from fitline.design.splits import TUNING_FOLDS, Split
from fitline.design.target_scale import Smearing, TargetScale
from fitline.design.terms.category import UNSEEN
from fitline.design.whole_splits import TimeSplit
from fitline.engine.absorb.prediction import AbsorbedLine
from fitline.engine.families.family import FAMILIES
from fitline.engine.families.scores import DevianceSums
from fitline.engine.inference.errors import ErrorSums
from fitline.engine.linalg import Mask, Matrix, Vector, finite
from fitline.engine.solution import Line
from fitline.engine.summary import Summary, merge_all
from fitline.engine.terms import columns_of
from fitline.engine.validation import held_out_predictions, trials
from fitline.errors import InvalidError
from fitline.fitting import separation
from fitline.fitting.caveats import Caveat, caveat
from fitline.fitting.design_rows import DesignRows
from fitline.fitting.estimation import Estimate, estimate
from fitline.fitting.state import Scores

Scored = tuple[Scores | None, list[Caveat]]


def scores_of(
    sums: ErrorSums, rows: int, scored: str, deviances: DevianceSums | None = None
) -> tuple[Scores, list[Caveat]]:
    """The scores, and why any is null. `scored` is `test`, `cv` or `sent`."""
    if sums.n == 0:
        return Scores(0, rows), [caveat("undefined_metrics/no_rows", scored=scored)]
    rss, tss, caveats = sums.rss, sums.tss, []
    if not math.isfinite(rss / (tss or 1.0)):
        caveats.append(caveat("undefined_metrics/overflow", scored=scored))
    elif tss == 0:
        caveats.append(caveat("undefined_metrics/constant", scored=scored))
    mae = finite(sums.absolute / sums.n)
    scores = Scores(sums.n, rows - sums.n, finite(rss), finite(tss), mae)
    deviances = deviances or DevianceSums()
    if weight := deviances.weight:
        deviance = deviances.deviance
        scores = replace(scores, deviance=finite(deviance), mean_deviance=finite(deviance / weight))
        if scores.deviance is None and not caveats:
            caveats.append(caveat("undefined_metrics/overflow", scored=scored))
    if deviances.is_binomial:
        loss, brier = finite(deviances.log_loss / weight), finite(deviances.squares / weight)
        scores = replace(scores, log_loss=loss, brier=brier, auc=finite(deviances.ranking.auc()))
        if scores.auc is None:
            caveats.append(caveat("undefined_metrics/one_outcome", scored=scored))
    return scores, caveats


def family_sums(rows: Encoded, fitted: Vector) -> tuple[ErrorSums, DevianceSums]:
    """`fitted` is the linear predictor, less any offset. The errors are those of the means."""
    family, eta = FAMILIES[rows.spec.family], rows.with_offset(fitted)
    sums = ErrorSums.of(rows.y, family.mean(eta), rows.weights)
    return sums, DevianceSums.of(family, rows.y, eta, rows.weights)


def score_test_rows(found: Estimate, held_out: Partitions[Frame], rows: int) -> Scored:
    means, line = found.summary.means, found.solution.line
    errors = add_up(held_out, partial(_test_errors, found.spec, means, _Scorer.of(found), line))
    return _result(errors.values(), rows, "test")


def cross_validate(
    found: Estimate, rows: DesignRows, lots: Mapping[int, Summary], split: Split
) -> Scored:
    """Selection, scaling and tuning are all done again inside each fold."""
    if (estimator := found.estimator.for_folds(found.solution)) is None:
        return None, [caveat("undefined_metrics/no_refit")]
    numbers, summaries, k = np.array(list(lots)), list(lots.values()), split.cv
    folds = split.fold_of(numbers)
    if len(set(folds) - {-1}) < k:
        detail = f"`cv` asks for {k} folds, but there are too few rows to fill them all. Lower it."
        raise InvalidError("too_few_rows", detail)
    outer = [merge_all([*compress(summaries, folds == fold)]) for fold in np.unique(folds)]
    lines, runs = [], _Runs(summaries, TUNING_FOLDS if k > TUNING_FOLDS else len(summaries))
    for fold, (_, rest) in enumerate(trials(outer, forward=isinstance(split, TimeSplit))):
        inner = runs.of(split.trains(numbers, fold)) if estimator.tunes else []
        others = rows.training(split, fold) if estimator.needs_rows else None
        try:
            refitted = estimate(estimator, rows.spec, rest, others, inner)
        except InvalidError as error:
            if error.code not in (*separation.CODES, "constant_target"):
                raise
            return None, [caveat("undefined_metrics/fold_failed", why=error.detail)]
        lines.append(_over_all_columns(refitted, rest))
    return score_folds(found, rows, split, lines, sum(fold.n for fold in outer[-k:]))


class _Runs:
    """Joins neighbouring lots into so many folds for tuning, which keeps `cv` linear in its own."""

    def __init__(self, lots: Sequence[Summary], count: int) -> None:
        self.runs = np.array_split(np.arange(len(lots)), count)
        self.merged = lru_cache(2 * count)(lambda run: merge_all([lots[at] for at in run]))

    def of(self, chosen: Mask) -> list[Summary]:
        return [self.merged(tuple(run[chosen[run]])) for run in self.runs if chosen[run].any()]


def score_folds(
    found: Estimate, rows: DesignRows, split: Split, lines: Sequence[Line], n: int
) -> Scored:
    """Each of the `n` rows that are in a fold, by the line that was fitted without it."""
    sizes = add_up(rows.partitions, partial(_level_sizes, split)) if rows.spec.categories else {}
    errors = add_up(rows.partitions, partial(_fold_errors, split, _Scorer.of(found), lines, sizes))
    return _result(errors.values(), n, "cv")


def _over_all_columns(found: Estimate, summary: Summary) -> Line:
    line = found.solution.line
    if found.search is None:
        return line
    columns = columns_of([found.full_spec.engine_terms[index] for index in found.search.kept])
    shift, theta = np.zeros(len(summary.shift)), np.zeros(len(summary.shift))
    shift[[*columns, -1]] = line.shift
    theta[[0, *(column + 1 for column in columns)]] = line.theta
    return Line(shift, theta, line.intercept)


@dataclass(frozen=True)
class _Errors:
    sums: ErrorSums = field(default_factory=ErrorSums)
    deviances: DevianceSums = field(default_factory=DevianceSums)
    averaged: int = 0  # rows with a level that their fit never saw

    def __add__(self, later: Self) -> "_Errors":
        (sums := replace(self.sums)).merge(later.sums)
        return _Errors(sums, self.deviances + later.deviances, self.averaged + later.averaged)


@dataclass(frozen=True)
class _Scorer:
    """In the fit's `scale`, as POST /metrics scores by default."""

    scale: Scale
    back: TargetScale | None  # None on the model's own scale
    smearing: Smearing | None

    @classmethod
    def of(cls, found: Estimate) -> Self:
        smearing = found.evidence.smearing if found.evidence else None
        scale, spec = found.options.scale or "model", found.spec
        typical = 0.0 if spec.offsets else float(found.summary.means[-1])
        back = None if scale == "model" or found.family else TargetScale.of(spec.target, typical)
        return cls(scale, back, smearing)

    @np.errstate(all="ignore")
    def errors(self, rows: Encoded, line: Line) -> _Errors:
        actual, predicted = rows.y, held_out_predictions(rows, line)
        averaged = int(rows.averaged.sum())
        if isinstance(line, AbsorbedLine):
            effects, unknown = line.added(list(rows.absorbed.values()))
            predicted, averaged = predicted + effects, int((rows.averaged | unknown).sum())
        if rows.spec.family != "gaussian":
            return _Errors(*family_sums(rows, predicted), averaged)
        if back := self.back:
            whole = rows.with_offset(predicted)
            mean = self.scale == "original_mean"
            actual = rows.raw_target
            predicted = back.mean(whole, self.smearing) if mean else back.median(whole)
        return _Errors(ErrorSums.of(actual, predicted, rows.weights), averaged=averaged)


def _test_errors(
    spec: DesignSpec, means: Vector, scorer: _Scorer, line: Line, frame: Frame
) -> dict[int, _Errors]:
    replayed = replay(spec, frame, means, labelled=True, unseen="average", fill=True)
    return {0: scorer.errors(replayed.encoded, line)}


def _level_sizes(split: Split, encoded: Encoded) -> dict[int, Matrix]:
    """By category: for each fold, the weight of each level among the rows that its fit sees."""
    assert encoded.folds is not None
    lots, sizes = np.arange(encoded.folds.max(initial=0) + 1), {}
    sees = np.array([split.trains(lots, fold) for fold in range(split.cv)], dtype=np.float64)
    for number, category in encoded.spec.categories.items():
        width = len(category.levels)
        cells = encoded.folds * width + encoded.codes[number]
        by_lot = np.bincount(cells, encoded.weights, minlength=len(lots) * width)
        sizes[number] = sees @ by_lot.reshape(len(lots), width)
    return sizes


def _fold_errors(
    split: Split,
    scorer: _Scorer,
    lines: Sequence[Line],
    sizes: Mapping[int, Matrix],
    encoded: Encoded,
) -> dict[int, _Errors]:
    assert encoded.folds is not None
    folds = split.fold_of(encoded.folds)

    def errors(fold: int) -> _Errors:
        rows = encoded.take(np.flatnonzero(folds == fold))
        seen = {n: one[fold] for n, one in sizes.items()}
        # A shrunk level with no rows is at the average already.
        codes = {
            n: np.where((seen[n][one] > 0) | rows.spec.variables[n].penalised, one, UNSEEN)
            for n, one in rows.codes.items()
        }
        if (rows := replace(rows, codes=codes)).averaged.any():
            rows = replace(rows, spec=with_sizes(rows.spec, seen))
        return scorer.errors(rows, lines[fold])

    return {fold: errors(fold) for fold in range(len(lines))}


def _result(errors: Iterable[_Errors], rows: int, scored: str) -> Scored:
    total = sum(errors, _Errors())
    scores, caveats = scores_of(total.sums, rows, scored, total.deviances)
    if total.averaged:
        caveats.append(caveat("held_out_levels_averaged", scored=scored, rows=total.averaged))
    return scores, caveats

"""Scores the groups' models on rows that they did not see: a test split, or the folds of `cv`."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, cast

import numpy as np

from fitline.contract.options import Scale
from fitline.design.dataset import Partitions, add_up
from fitline.design.frame import Frame
from fitline.design.keys import Keys
from fitline.design.replay import replay
from fitline.design.spec import DesignSpec
from fitline.design.splits import Split
from fitline.design.target_scale import Smearing, TargetScale
from fitline.engine.groups.solving import Rules, solve
from fitline.engine.groups.stack import Stack
from fitline.engine.inference.errors import ErrorSums
from fitline.engine.linalg import Indices, Matrix, Vector
from fitline.errors import InvalidError
from fitline.fitting.caveats import Caveat, caveat
from fitline.fitting.groups.rows import Grouped, gather, groups_of
from fitline.fitting.groups.state import Errors
from fitline.fitting.state import Scores
from fitline.fitting.validation import scores_of

Validated = tuple[Scores, Errors, list[Caveat]]


def smearing_of(table: Matrix, groups: Indices) -> Smearing | None:
    """With an array in each field: one value for each row."""
    return Smearing(*cast(Any, table[groups].T)) if table.size else None


@dataclass(frozen=True)
class Scorer:
    """In the fit's `scale`, as POST /metrics scores by default."""

    scale: Scale
    back: TargetScale | None  # None on the model's own scale
    smearing: Matrix
    centres: Vector  # near each group's target, so that its TSS keeps its digits

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, spec: DesignSpec, scale: Scale, stack: Stack, smearing: Matrix) -> Self:
        centres = np.append(stack.shift[:, -1], 0.0)
        if scale == "model":
            return cls(scale, None, smearing, centres)
        typical = 0.0 if spec.offsets else float(stack.means[:, -1] @ stack.weight_sum)
        back = TargetScale.of(spec.target, typical)
        return cls(scale, back, smearing, np.nan_to_num(back.median(centres), posinf=0, neginf=0))

    @np.errstate(all="ignore")
    def tally(self, rows: Grouped, coefficients: Matrix) -> "_Tally":
        encoded, groups = rows.encoded, rows.groups % len(self.centres)
        actual, predicted = encoded.y, rows.predict(coefficients)
        if back := self.back:
            actual, whole = encoded.raw_target, encoded.with_offset(predicted)
            if self.scale == "original_mean":
                predicted = back.mean(whole, smearing_of(self.smearing, groups))
            else:
                predicted = back.median(whole)
        weights = np.ones(len(actual)) if encoded.weights is None else encoded.weights
        misses, offsets = (
            np.sqrt(weights) * np.abs(actual - predicted),
            actual - self.centres[groups],
        )
        series = [None, misses**2, misses, weights, weights * offsets, weights * offsets**2]
        sums = np.array([np.bincount(groups, one, len(self.centres)) for one in series], float)
        return _Tally(ErrorSums.of(actual, predicted, encoded.weights), sums)


@dataclass(frozen=True)
class _Tally:
    whole: ErrorSums = field(default_factory=ErrorSums)
    by_group: Matrix = field(default_factory=lambda: np.zeros((1, 1)))

    def __add__(self, later: Self) -> "_Tally":
        (whole := replace(self.whole)).merge(later.whole)
        return _Tally(whole, self.by_group + later.by_group)

    @np.errstate(all="ignore")
    def result(self, rows: int, scored: str, pooled: float) -> Validated:
        n, rss, absolute, weight, total, square = self.by_group[:, :-1]
        tss = square - np.square(total) / weight
        scores, caveats = scores_of(self.whole, rows, scored)
        if pooled:
            caveats.append(caveat("held_out_groups_pooled", scored=scored, rows=int(pooled)))
        return scores, Errors(n, rss, np.where(tss > 1e-12 * square, tss, 0.0), absolute), caveats


def score_test_rows(
    held_out: Partitions[Frame],
    n_rows: int,
    spec: DesignSpec,
    means: Vector,
    keys: Keys,
    coefficients: Matrix,
    scorer: Scorer,
) -> Validated:
    tally = add_up(held_out, partial(_test_tally, spec, means, keys, coefficients, scorer))[0]
    return tally.result(n_rows, "test", tally.by_group[0, -1])


def _test_tally(
    spec: DesignSpec, means: Vector, keys: Keys, coefficients: Matrix, scorer: Scorer, frame: Frame
) -> dict[int, _Tally]:
    encoded = replay(spec, frame, means, labelled=True, unseen="average", fill=True).encoded
    kept = np.searchsorted(frame.rows + frame.offset, encoded.rows)
    return {0: scorer.tally(Grouped(encoded, groups_of(frame, spec, keys)[kept]), coefficients)}


def cross_validate(
    rows: Partitions[Grouped], split: Split, rules: Rules, scorer: Scorer
) -> Validated:
    """What is borrowed, and a tuned `alpha`, are learnt again inside each fold."""
    total, pooled = _Tally(), 0.0
    for fold in range(split.cv):
        seen = gather(rows.map(partial(_training, split, fold)), Stack.of)
        if seen is not None:
            lines = solve(seen.values, rules).lines
            coefficients = np.tile(lines.coefficients[-1], (len(scorer.centres), 1))
            coefficients[seen.groups] = lines.coefficients[:-1]
            tally = add_up(rows, partial(_fold_tally, split, fold, coefficients, scorer))[0]
        if seen is None or tally.whole.n == 0:
            detail = f"`cv` asks for {split.cv} folds, but there are too few rows to fill them all."
            raise InvalidError("too_few_rows", f"{detail} Lower it.")
        total, pooled = total + tally, pooled + np.delete(tally.by_group[0], seen.groups).sum()
    return total.result(total.whole.n, "cv", pooled)


def _training(split: Split, fold: int, rows: Grouped) -> Grouped:
    assert rows.encoded.folds is not None
    return rows.take(split.trains(rows.encoded.folds, fold))


def _fold_tally(
    split: Split, fold: int, coefficients: Matrix, scorer: Scorer, rows: Grouped
) -> dict[int, _Tally]:
    assert rows.encoded.folds is not None
    return {0: scorer.tally(rows.take(split.fold_of(rows.encoded.folds) == fold), coefficients)}

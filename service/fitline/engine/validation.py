"""Cross-validation on merged summaries: the rows are read once, not refitted for each fold."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Self

import numpy as np

from fitline.engine.blocks import Block, RowSource
from fitline.engine.linalg import Matrix, Vector
from fitline.engine.shifted import ShiftedBlock
from fitline.engine.solution import Line, TuningCurve
from fitline.engine.solvers.shrinking import Shrinker
from fitline.engine.summary import Summariser, Summary, merge_all


def summarise_folds(source: RowSource) -> dict[int, Summary]:
    folds = source.run(_SummariseEach).folds
    return {number: folds[number].summary() for number in sorted(folds)}


def tune(
    folds: Sequence[Summary], make: Callable[[Summary], Shrinker], forward: bool = False
) -> TuningCurve:
    """Each fold is predicted by a fit, scaling and all, that has seen only the others."""
    strengths = make(merge_all(folds)).candidates()
    rss = np.zeros(len(strengths))
    for held_out, rest in trials(folds, forward):
        fits = make(rest)
        thetas = fits.data.thetas(fits.path(strengths.tolist()))
        rss += _rss_of(thetas, held_out.shifted_to(fits.data.summary.shift))
    scored = folds[1:] if forward and len(folds) > 1 else folds
    return TuningCurve(strengths, np.sqrt(rss / sum(fold.n for fold in scored)), len(scored))


def trials(folds: Sequence[Summary], forward: bool) -> Iterator[tuple[Summary, Summary]]:
    """Each fold with what predicts it: all the others or, `forward` in time, those before it."""
    if forward:
        yield from zip(folds[1:], accumulate(folds[:-1], Summary.merged), strict=True)
    elif len(folds) > 1:
        yield from zip(folds, complements(folds), strict=True)


def _rss_of(thetas: Matrix, summary: Summary) -> Vector:
    errors = summary.root @ np.vstack([thetas, np.full(thetas.shape[1], -1.0)])
    return np.asarray(np.square(errors).sum(axis=0))


def complements(folds: Sequence[Summary], outside: Summary | None = None) -> Iterator[Summary]:
    """For each fold in turn, all the others merged; by halving, so k·log k merges in all."""
    if len(folds) == 1:
        assert outside is not None
        yield outside
        return
    first, second = folds[: len(folds) // 2], folds[len(folds) // 2 :]
    for half, other in ((first, second), (second, first)):
        yield from complements(half, merge_all([*other, outside] if outside else other))


def held_out_predictions(source: RowSource, line: Line) -> Vector:
    """In the order of the rows."""
    return np.concatenate([np.zeros(0), *source.run(partial(_PredictEach, line)).predictions])


class _SummariseEach:
    def __init__(self) -> None:
        self.folds: dict[int, Summariser] = {}

    def add(self, block: Block) -> None:
        assert block.folds is not None
        for number in np.unique(block.folds).tolist():
            self.folds.setdefault(number, Summariser()).add(block.take(block.folds == number))

    def merge(self, later: Self) -> None:
        for number, fold in later.folds.items():
            self.folds.setdefault(number, Summariser()).merge(fold)


class _PredictEach:
    def __init__(self, line: Line) -> None:
        self.line = line
        self.predictions: list[Vector] = []

    def add(self, block: Block) -> None:
        line = self.line
        shifted = ShiftedBlock(block, line.shift)
        self.predictions.append(line.shift[-1] + shifted.times(line.theta) / shifted.root_weights)

    def merge(self, later: Self) -> None:
        self.predictions += later.predictions

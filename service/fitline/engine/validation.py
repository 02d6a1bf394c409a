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
from fitline.engine.summary import Summariser, Summary, merge_all, pooled

Merge = Callable[[Sequence[Summary]], Summary]

# Crowded fits are not tried once the squared error has risen over so many strengths in a row, to
# so many times its least.
_PATIENCE, _CLEARLY = 4, 1.02


def summarise_folds(source: RowSource) -> dict[int, Summary]:
    folds = source.run(_SummariseEach).folds
    return {number: folds[number].summary() for number in sorted(folds)}


def tune(
    whole: Shrinker,
    folds: Sequence[Summary],
    make: Callable[[Summary], Shrinker],
    forward: bool = False,
) -> TuningCurve:
    """Each fold is predicted by a fit, scaling and all, that has seen only the others."""
    strengths, rss = whole.candidates().tolist(), np.zeros(0)
    cut, ends = whole.uncrowded(strengths), dict[int, Vector]()
    for end in cut, cut + _PATIENCE, cut + 2 * _PATIENCE, len(strengths):
        if not (stage := strengths[len(rss) : end]) or _is_past_best(rss):
            continue
        more = np.zeros(len(stage))
        for number, (held_out, rest) in enumerate(trials(folds, forward, pooled)):
            fits = make(rest)
            fits.start = ends.get(number)
            betas = fits.path(stage)
            ends[number] = betas[:, -1].copy()
            more += _rss_of(fits.data.thetas(betas), held_out.shifted_to(fits.data.summary.shift))
        rss = np.append(rss, more)
    scored = folds[1:] if forward and len(folds) > 1 else folds
    rmse = np.sqrt(rss / sum(fold.n for fold in scored))
    return TuningCurve(np.array(strengths[: len(rss)]), rmse, len(scored))


def _is_past_best(rss: Vector) -> bool:
    last = rss[-_PATIENCE:]
    is_rising = len(rss) > _PATIENCE and (np.diff(last) > 0).all()
    return bool(is_rising and last[-1] > _CLEARLY * rss.min())


def trials(
    folds: Sequence[Summary], forward: bool, merge: Merge = merge_all
) -> Iterator[tuple[Summary, Summary]]:
    """Each fold with what predicts it: all the others or, `forward` in time, those before it."""
    if forward:
        earlier = accumulate(folds[:-1], lambda first, later: merge([first, later]))
        yield from zip(folds[1:], earlier, strict=True)
    elif len(folds) > 1:
        yield from zip(folds, _complements(folds, [], merge), strict=True)


def _rss_of(thetas: Matrix, summary: Summary) -> Vector:
    errors = summary.root @ np.vstack([thetas, np.full(thetas.shape[1], -1.0)])
    return np.asarray(np.square(errors).sum(axis=0))


def _complements(
    folds: Sequence[Summary], outside: list[Summary], merge: Merge
) -> Iterator[Summary]:
    """For each fold in turn, all the others merged; by halving, so k·log k merges in all."""
    # With fewer rows than columns, a merge on the way would make nothing smaller.
    if len(folds) == 1 or sum(one.n for one in outside) > folds[0].n_columns:
        outside = [merge(outside)]
    if len(folds) == 1:
        yield from outside
        return
    first, second = folds[: len(folds) // 2], folds[len(folds) // 2 :]
    for half, other in ((first, second), (second, first)):
        yield from _complements(half, [*other, *outside], merge)


def held_out_predictions(source: RowSource, line: Line) -> Vector:
    """In the order of the rows."""
    return np.concatenate([np.zeros(0), *source.run(partial(_PredictEach, line)).predictions])


class _SummariseEach:
    def __init__(self) -> None:
        self.folds: dict[int, Summariser] = {}

    def add(self, block: Block) -> None:
        assert block.folds is not None
        for number in np.flatnonzero(np.bincount(block.folds)).tolist():
            chosen = np.flatnonzero(block.folds == number)
            self.folds.setdefault(number, Summariser()).add(block.take(chosen))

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

"""Errors on held-out rows and on the folds of `cv`, summed batch by batch."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fitline.design.encoding import Encoded
from fitline.design.replay import replay
from fitline.design.spec import DesignSpec
from fitline.engine.inference.errors import ErrorSums, RunningErrors
from fitline.engine.linalg import Mask
from fitline.engine.solution import Line
from fitline.engine.validation import held_out_predictions
from fitline.streams.batches import Batch
from fitline.streams.source import Encoder, StreamedDesign
from fitline.streams.splits import part


def errors_on_held_out(rows: StreamedDesign, spec: DesignSpec, line: Line) -> tuple[ErrorSums, int]:
    """The sums, and how many rows had a level that the fit never saw."""
    start = partial(_HeldOut, rows.under(spec).encoder, [line], {})
    return rows.dataset.run(rows.encoder.typed.names, start).result()


def errors_on_folds(rows: StreamedDesign, lines: Sequence[Line]) -> tuple[ErrorSums, int]:
    names, shared = rows.encoder.typed.names, {}
    if any(variable.is_category for variable in rows.spec.variables):
        seen = rows.dataset.run(names, partial(_LevelsByFold, rows.encoder, len(lines))).seen
        shared = {number: folds.sum(axis=1) > 1 for number, folds in seen.items()}
    return rows.dataset.run(names, partial(_Scoring, rows.encoder, lines, shared)).result()


class _Scoring:
    """`shared` tells, by variable, which levels are in more than one fold and can be predicted."""

    def __init__(self, encoder: Encoder, lines: Sequence[Line], shared: Mapping[int, Mask]) -> None:
        self.encoder, self.lines, self.shared = encoder, lines, shared
        self.errors, self.rows = RunningErrors(), 0

    def add(self, batch: Batch) -> None:
        encoded = self.encoder.encode(batch)
        self._score(encoded, len(encoded))

    def _score(self, encoded: Encoded, rows: int) -> None:
        known = np.ones(len(encoded), dtype=bool)
        for number, shared in self.shared.items():
            known &= shared[encoded.codes[number]]
        weights = None if encoded.weights is None else encoded.weights[known]
        predicted = held_out_predictions(encoded, self.lines)[known]
        self.errors.merge(RunningErrors.of(encoded.y[known], predicted, weights))
        self.rows += rows

    def merge(self, later: Self) -> None:
        self.errors.merge(later.errors)
        self.rows += later.rows

    def result(self) -> tuple[ErrorSums, int]:
        sums = self.errors.sums()
        return sums, self.rows - sums.n


class _HeldOut(_Scoring):
    def add(self, batch: Batch) -> None:
        encoder = self.encoder
        if frame := part(batch, encoder.typed, encoder.options).held_out:
            replayed = replay(encoder.spec, frame, labelled=True, skip_unseen=True)
            self._score(replayed.encoded, len(frame))


class _LevelsByFold:
    def __init__(self, encoder: Encoder, k: int) -> None:
        self.encoder, self.k, variables = encoder, k, encoder.spec.variables
        self.seen: dict[int, NDArray[np.bool_]] = {
            number: np.zeros((len(variables[number].levels), k), dtype=bool)
            for number in encoder.spec.used_variables
            if variables[number].is_category
        }

    def add(self, batch: Batch) -> None:
        encoded = self.encoder.encode(batch)
        assert encoded.folds is not None
        for number, seen in self.seen.items():
            seen[encoded.codes[number], encoded.folds % self.k] = True

    def merge(self, later: Self) -> None:
        for number, seen in self.seen.items():
            seen |= later.seen[number]

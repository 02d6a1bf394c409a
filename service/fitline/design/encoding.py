"""Replays a design spec on any rows, giving the engine its blocks."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial, reduce
from itertools import pairwise
from operator import add, mul
from typing import Any

import numpy as np

from fitline.design.frame import Frame
from fitline.design.response import target_values
from fitline.design.spec import Coding, DesignSpec, Recipe
from fitline.design.terms import Numeric, Variable
from fitline.design.values import filled, level_cells, values_of
from fitline.engine.blocks import Block, Columns, PassT, as_one_view, block_rows, run_pass
from fitline.engine.levels import AVERAGE, Coded
from fitline.engine.linalg import Indices, Mask, Matrix, Vector
from fitline.errors import InvalidError
from fitline.limits import MAX_MAGNITUDE
from fitline.parallel import MOST_THREADS, in_threads
from fitline.wording import quote

_LEAST_STRETCH = 25_000
_TARGET = -1
_MOST_DIGITS = math.log10(MAX_MAGNITUDE)

# By column: the refusal, if it is too small in these rows, or None if it is zero. One partition can
# show that a column is too large, but only all of them that it is too small.
TooSmall = dict[int, InvalidError | None]


@dataclass(frozen=True)
class Encoded:
    """Rows with no gaps. Design columns are built block by block, and never held whole."""

    spec: DesignSpec
    rows: Indices
    numbers: Mapping[int, Vector]  # by variable, before it makes its columns of them
    codes: Mapping[int, Indices]  # by variable
    inputs: Mapping[str, Vector]  # the numeric features, with their gaps filled
    y: Vector  # less any offsets, except under a family
    raw_target: Vector  # the column that `y` is computed from
    too_small: TooSmall
    weights: Vector | None = None
    clusters: Indices | None = None
    folds: Indices | None = None
    offsets: Mapping[str, Vector] = field(default_factory=dict)  # by term
    second_clusters: Indices | None = None
    absorbed: Mapping[int, Indices] = field(default_factory=dict)  # levels, by factor
    times: Vector | None = None  # of `order_by`

    def __len__(self) -> int:
        return len(self.rows)

    def with_offset(self, fitted: Vector) -> Vector:
        """What the engine predicts, as a prediction of the target."""
        return fitted + sum(self.offsets.values()) if self.offsets else fitted

    def run(self, start: Callable[[], PassT]) -> PassT:
        def gather(stretch: tuple[int, int]) -> PassT:
            return run_pass(start, self.blocks(*stretch))

        # The cuts depend on the table alone, so that every machine adds up in the same order.
        size = len(self.spec.column_names) + 2
        merging = size**3 // (len(self.spec.row_recipes) + 2) ** 2  # costs as much as these rows
        count = max(1, min(MOST_THREADS, len(self) // max(_LEAST_STRETCH, 10 * merging)))
        stretches = list(pairwise(len(self) * part // count for part in range(count + 1)))
        gathered, *rest = in_threads(gather, stretches, len(self) * size)
        for later in rest:
            gathered.merge(later)
        return gathered

    @property
    def averaged(self) -> Mask:
        """The rows in which the average level stands in for one of their own."""
        unseen = [codes < 0 for codes in (*self.codes.values(), *self.absorbed.values())]
        return np.asarray(np.logical_or.reduce([np.zeros(len(self), dtype=bool), *unseen]))

    def where(self, chosen: Mask) -> "Encoded":
        return self if chosen.all() else self.take(np.flatnonzero(chosen))

    def take(self, chosen: Mask | Indices) -> "Encoded":
        return _combined([self], lambda arrays: arrays[0][chosen])

    def column(self, recipe: Recipe, here: slice) -> Vector:
        """A product of no pieces is 1. It may be a view of the caller's column."""
        pieces = (self.spec.variables[n].column(self._values(n)[here], c) for n, c in recipe)
        return reduce(mul, pieces) if recipe else np.ones(len(self.rows[here]))

    def _values(self, number: int) -> Vector | Indices:
        return self.codes[number] if number in self.codes else self.numbers[number]

    def blocks(self, first: int = 0, end: int | None = None) -> Iterator[Block]:
        end = len(self) if end is None else end
        step = block_rows(len(self.spec.row_recipes))
        return (self._block(slice(at, min(at + step, end))) for at in range(first, end, step))

    def _block(self, here: slice) -> Block:
        numeric = self.spec.numeric_features
        return Block(
            rows=self.rows[here],
            columns=self._columns(here),
            y=self.y[here],
            weights=None if self.weights is None else self.weights[here],
            coded=tuple(self._coded(one, here) for one in self.spec.codings),
            clusters=None if self.clusters is None else self.clusters[here],
            second_clusters=None if self.second_clusters is None else self.second_clusters[here],
            folds=None if self.folds is None else self.folds[here],
            axis=self.inputs[numeric[0]][here] if len(numeric) == 1 else None,
            remainders=partial(self._remainders, here),
            penalised=bool(self.spec.penalties),
            absorbed=tuple(levels[here] for levels in self.absorbed.values()),
            offset=self._offset(here),
        )

    def _offset(self, here: slice) -> Vector | None:
        if not self.offsets or self.spec.family == "gaussian":
            return None
        return reduce(add, (values[here] for values in self.offsets.values()))

    def _columns(self, here: slice) -> Columns:
        if self._as_sent is not None:
            return self._as_sent[:, here]
        pieces: dict[tuple[int, int], Vector] = {}
        for number, choices in self.spec.dense_choices.items():
            made = self.spec.variables[number].columns(self._values(number)[here], choices)
            pieces |= {(number, choice): one for choice, one in zip(choices, made, strict=True)}
        return [reduce(mul, map(pieces.__getitem__, one)) for one in self.spec.dense_recipes]

    @cached_property
    def _as_sent(self) -> Matrix | None:
        """The dense columns, if they are those of a matrix that the caller sent."""
        columns = []
        for (number, power), *rest in self.spec.dense_recipes:
            if rest or power != 1 or not isinstance(self.spec.variables[number], Numeric):
                return None
            columns.append(self.numbers[number])
        return as_one_view(columns)

    def _coded(self, coding: Coding, here: slice) -> Coded:
        levels = self.codes[coding.category][here]
        codes = np.where(levels < 0, AVERAGE, levels + (1 - coding.first_level))
        values = self.column(coding.times, here) if coding.times else None
        return replace(coding.layout, codes=codes, values=values)

    def _remainders(self, here: slice) -> dict[int, Vector]:
        remainders = {}
        for column, ((number, choice), *rest) in enumerate(self.spec.dense_recipes):
            if not rest and number in self.numbers:
                lost = self.spec.variables[number].remainder(self.numbers[number][here], choice)
                if lost is not None:
                    remainders[column] = lost
        return remainders


def joined(parts: Sequence[Encoded]) -> Encoded:
    return parts[0] if len(parts) == 1 else _combined(parts, np.concatenate)


def _combined(parts: Sequence[Encoded], combine: Callable[[list[Any]], Any]) -> Encoded:
    """Each array with a value for every row is made from those of the parts."""

    done: dict[tuple[int, ...], Any] = {}

    def once(arrays: list[Any]) -> Any:
        """A plain feature is both an input and a variable."""
        if (same := tuple(map(id, arrays))) not in done:
            done[same] = combine(arrays)
        return done[same]

    def made(held: list[Any]) -> Any:
        if isinstance(held[0], Mapping):
            return {key: once([one[key] for one in held]) for key in held[0]}
        return None if held[0] is None else once(held)

    by_row = (one.name for one in fields(Encoded) if one.name not in ("spec", "too_small"))
    return replace(parts[0], **{n: made([getattr(part, n) for part in parts]) for n in by_row})


def level_codes(spec: DesignSpec, frame: Frame) -> dict[int, Indices]:
    """By category: each row's position in its levels, or GAP, or UNSEEN."""
    return {n: one.codes(level_cells(one, frame)) for n, one in spec.categories.items()}


def encode(
    spec: DesignSpec, frame: Frame, codes: Mapping[int, Indices], *, labelled: bool = True
) -> Encoded:
    """`frame` has no gaps but those that the spec fills, in numbers and in `codes` alike."""
    inputs = {name: filled(frame, name, spec.input[name].fill) for name in spec.numeric_features}
    numbers = {
        number: values_of(variable.expression, inputs, frame)
        for number, variable in spec.used_variables.items()
        if number not in codes
    }
    added = (values_of(offset, inputs, frame) for offset in spec.offsets)
    offsets = dict(zip(spec.offset_terms(), added, strict=True))
    if labelled:
        y, raw = target_values(spec, frame)
        with np.errstate(all="ignore"):  # Overflow is refused below.
            y = y - sum(offsets.values()) if offsets and spec.family == "gaussian" else y
    else:
        y = raw = np.zeros(len(frame))
    weights = frame.numbers(str(spec.weights)) if spec.weights in frame.columns else None
    too_small = _check_magnitudes(spec, numbers, y, frame) if len(frame) else {}
    rows = frame.rows + frame.offset if frame.offset else frame.rows
    return Encoded(spec, rows, numbers, codes, inputs, y, raw, too_small, weights, offsets=offsets)


def _check_magnitudes(
    spec: DesignSpec, numbers: Mapping[int, Vector], y: Vector, frame: Frame
) -> TooSmall:
    """Refuses values whose squares a double cannot hold, rather than answer with overflow."""
    series = {**numbers, _TARGET: y}
    variables = {**dict(enumerate(spec.variables)), _TARGET: Numeric(spec.target)}
    largest = {n: _largest(values, variables[n], frame) for n, values in series.items()}
    too_small: TooSmall = {}
    for column, recipe in enumerate([((_TARGET, 1),), *spec.row_recipes]):
        pieces = [(number, choice) for number, choice in recipe if number in series]
        if not all(largest[number] for number, _ in pieces):
            too_small[column] = None
            continue
        digits = [variables[n].degree(choice) * math.log10(largest[n]) for n, choice in pieces]
        too_large = sum(d for d in digits if d > 0) > _MOST_DIGITS
        if too_large or sum(digits) < -_MOST_DIGITS:
            culprit = pieces[int(np.argmax(np.abs(digits)))][0]
            position = int(np.argmax(np.abs(series[culprit])))
            place = frame.place(position, next(variables[culprit].expression.columns()))
            name = ":".join(variables[number].column_name(choice) for number, choice in pieces)
            too_small[column] = refusal = InvalidError(
                "value_out_of_range",
                f"{quote(name)} is too {'large' if too_large else 'small'} to compute with. Its "
                f"largest value, at {place}, must be from {1 / MAX_MAGNITUDE:g} to "
                f"{MAX_MAGNITUDE:g} in size. Mend the cell, or change the column's units.",
            )
            if too_large:
                raise refusal
    return too_small


def _largest(values: Vector, variable: Variable, frame: Frame) -> float:
    name = variable.expression.name
    if name in frame.extents and values is frame.numbers(name):
        low, high = frame.extents[name]
        return max(-low, high)
    return max(-float(values.min()), float(values.max()))

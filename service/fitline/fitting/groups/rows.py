"""The training rows with the group of each, and the passes over them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Self

import numpy as np

from fitline.design.dataset import Partitions
from fitline.design.encoding import Encoded, encode, level_codes
from fitline.design.frame import Frame
from fitline.design.keys import MAX_KEY_BYTES, Keys, Texts, distinct_keys, labels_of
from fitline.design.spec import DesignSpec
from fitline.design.splits import Part
from fitline.engine.groups.batches import Batch, Piece, Pieces, V, in_batches, measured
from fitline.engine.groups.lines import predict
from fitline.engine.linalg import Indices, Mask, Matrix, Vector, slices
from fitline.errors import InvalidError, TooLargeError
from fitline.limits import MAX_GROUP_CELLS, MAX_GROUPS
from fitline.wording import count, quote, quoted

SLAB_CELLS = 8_000_000


@dataclass(frozen=True)
class Grouped:
    encoded: Encoded
    groups: Indices
    times: Vector | None = None

    def take(self, chosen: Mask | Indices) -> "Grouped":
        times = None if self.times is None else self.times[chosen]
        return Grouped(self.encoded.take(chosen), self.groups[chosen], times)

    def slabs(self) -> Iterator[tuple[slice, list[Vector]]]:
        """Stretches of the rows, each with its design columns."""
        recipes = list(chain(*self.encoded.spec.recipes))
        for here in slices(len(self.groups), self._slab_rows):
            yield here, [self.encoded.column(recipe, here) for recipe in recipes]

    def predict(self, coefficients: Matrix) -> Vector:
        parts = (predict(coefficients, self.groups[here], made) for here, made in self.slabs())
        return np.concatenate([np.zeros(0), *parts])

    def gather(self, measure: Callable[[Batch], V], wanted: Mask | None = None) -> Piece[V] | None:
        pieces: Pieces[V] = Pieces()
        for batches in self._kept or self._batched():
            pieces.add(measured(batches, measure, wanted))
        return pieces.whole()

    def _batched(self) -> Iterator[list[Batch]]:
        for here, columns in self.slabs():
            weights, times = (
                a if a is None else a[here] for a in (self.encoded.weights, self.times)
            )
            yield in_batches(self.groups[here], [*columns, self.encoded.y[here]], weights, times)

    @cached_property
    def _kept(self) -> list[list[Batch]]:
        """Rows that fit in one slab are sorted once, for all the passes."""
        return list(self._batched()) if len(self.groups) <= self._slab_rows else []

    @property
    def _slab_rows(self) -> int:
        return SLAB_CELLS // (len(self.encoded.spec.column_names) + 2)


def gather(
    rows: Partitions[Grouped], measure: Callable[[Batch], V], wanted: Mask | None = None
) -> Piece[V] | None:
    """One pass."""
    return rows.map(partial(Grouped.gather, measure=measure, wanted=wanted)).run(Pieces).whole()


def with_groups(
    spec: DesignSpec, training: Partitions[Part], order_by: str | None, known: Keys | None = None
) -> tuple[Keys, Partitions[Grouped]]:
    """Reads the rows for their keys, which join the `known` ones."""
    keyed = training.map(partial(_keyed, spec))
    texts = keyed.run(partial(_KeyCensus, spec)).texts
    if known is not None:
        texts = np.union1d(known.texts, texts[known.find(texts) < 0])
    _check_keys(spec, texts)
    dates = [name for name in spec.numeric_features if spec.input[name].kind == "date"]
    time = order_by or (dates[0] if len(dates) == 1 else None)
    keys = Keys(texts)
    return keys, keyed.map(partial(_grouped, spec, keys, time))


def groups_of(frame: Frame, spec: DesignSpec, keys: Keys) -> Indices:
    texts, positions = distinct_keys(frame, spec.by)
    return keys.find(texts)[positions]


_Keyed = tuple[Part, Texts, Indices]


def _keyed(spec: DesignSpec, part: Part) -> _Keyed:
    return part, *distinct_keys(part.frame, spec.by)


def _grouped(spec: DesignSpec, keys: Keys, time: str | None, keyed: _Keyed) -> Grouped:
    """In time order, if there is one, so that a row's neighbours in its group are its true ones."""
    (part, texts, positions), frame = keyed, keyed[0].frame
    folds = None if part.lots is None else part.lots[frame.rows].astype(np.intp)
    encoded = replace(encode(spec, frame, level_codes(spec, frame)), folds=folds)
    times = None if time is None else encoded.inputs.get(time, frame.numbers(time))
    rows = Grouped(encoded, keys.find(texts)[positions], times)
    if times is None or (np.diff(times) >= 0).all():
        return rows
    return rows.take(np.argsort(times, kind="stable"))


class _KeyCensus:
    def __init__(self, spec: DesignSpec) -> None:
        self.spec, self.texts = spec, np.zeros(0, dtype=np.bytes_)

    def add(self, keyed: _Keyed) -> None:
        self._join(keyed[1])

    def merge(self, later: Self) -> None:
        self._join(later.texts)

    def _join(self, texts: Texts) -> None:
        # A stable sort is quick on runs that are sorted already.
        texts = np.sort(np.concatenate([self.texts, texts]), kind="stable")
        self.texts = np.append(texts[:1], texts[1:][texts[1:] != texts[:-1]])
        _check_keys(self.spec, self.texts)


def _check_keys(spec: DesignSpec, texts: Texts) -> None:
    if len(texts) > MAX_GROUPS:
        raise TooLargeError(
            "too_many_groups",
            f"`by` {quoted(spec.by)} gives over {MAX_GROUPS:,} groups, which is the limit. "
            "Use fewer or coarser columns.",
        )
    width = len(spec.column_names) + 1
    if len(texts) * (width + 1) ** 2 > MAX_GROUP_CELLS:
        raise TooLargeError(
            "too_many_groups",
            f"`by` {quoted(spec.by)} gives over {MAX_GROUP_CELLS // (width + 1) ** 2:,} groups, "
            f"the limit for {count(width, 'coefficient')} each. Use fewer terms or groups.",
        )
    for text in texts[np.strings.str_len(texts) > MAX_KEY_BYTES + len(spec.by)][:1]:
        raise InvalidError(
            "key_too_long",
            f"The key {quote(', '.join(labels_of(text)))} of `by` is over {MAX_KEY_BYTES} bytes "
            "long, which is the limit. Group by a shorter code.",
        )

"""The keys of `by`. Each is its cells' labels as bytes, so that a million fit in one array."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_letters, digits

import numpy as np
from numpy.typing import NDArray

from fitline.design.frame import Frame
from fitline.design.terms.category import MISSING, canonical, normalised
from fitline.engine.linalg import Indices, Vector
from fitline.tables.labels import EXACT_INTEGERS, label
from fitline.tables.table import Column, TextColumn

Texts = NDArray[np.bytes_]
MAX_KEY_BYTES = 200
UNKNOWN = -1
# It ends each label. UTF-8 never holds this byte.
_END = b"\xff"
# Keys of these bytes alone are normalised by lowering their case, with no call for each.
_PLAIN = np.isin(np.arange(256), [0, *_END, *f"{ascii_letters}{digits}-_".encode()])


@dataclass(frozen=True)
class Keys:
    texts: Texts  # ascending. A group's number is its position here.

    def __len__(self) -> int:
        return len(self.texts)

    def labels(self, group: int) -> list[str]:
        return labels_of(self.texts[group])

    def find_one(self, labels: Iterable[str]) -> int:
        """Only a key that is spelt exactly so."""
        text = key_of(labels)
        if len(text) > self.texts.itemsize:  # numpy would copy every key to that width
            return UNKNOWN
        at = int(self.texts.searchsorted(text))
        return at if at < len(self.texts) and self.texts[at] == text else UNKNOWN

    def find(self, texts: Texts) -> Indices:
        """As for a category, small differences of spelling count only where they part two keys."""
        groups = _positions(self.texts, texts)
        if (unknown := groups == UNKNOWN).any():
            spellings, meanings = self.loose
            groups[unknown] = meanings[_positions(spellings, _normalised(texts[unknown]))]
        return groups

    @cached_property
    def loose(self) -> tuple[Texts, Indices]:
        """The normalised keys; and the group of each, with one more entry for no match."""
        spellings, first, uses = np.unique(_normalised(self.texts), True, return_counts=True)
        return spellings, np.append(np.where(uses == 1, first, UNKNOWN), UNKNOWN)

    def in_order(self, numeric: Sequence[bool]) -> Indices:
        """By each column in turn: numbers as numbers, and text by code point."""
        columns: list[Texts | Vector] = []
        rest = self.texts
        for is_number in numeric:
            labels, _, rest = np.strings.partition(rest, _END)
            numbers = np.where(labels == MISSING.encode(), b"inf", labels)
            columns.append(numbers.astype(np.float64) if is_number else labels)
        return np.lexsort(columns[::-1])

    def is_valid(self, n_columns: int) -> bool:
        texts = self.texts
        if texts.dtype.kind != "S" or texts.ndim != 1 or len(texts) == 0:
            return False
        whole = (np.strings.count(texts, _END) == n_columns) & np.strings.endswith(texts, _END)
        return bool(whole.all() and (texts[1:] > texts[:-1]).all())


def key_of(labels: Iterable[str]) -> bytes:
    return b"".join(map(_piece, labels))


def _piece(label: str) -> bytes:
    return label.encode(errors="replace")[: MAX_KEY_BYTES + 1] + _END


def labels_of(key: bytes) -> list[str]:
    return [part.decode(errors="replace") for part in key.split(_END)[:-1]]


def distinct_keys(frame: Frame, by: Sequence[str]) -> tuple[Texts, Indices]:
    """The keys that the rows have, and each row's position among them. A gap is `(missing)`."""
    keys, positions = _labels(frame.columns[by[0]])
    for name in by[1:]:
        labels, places = _labels(frame.columns[name])
        pairs, positions = _distinct(positions * len(labels) + places)
        keys = np.strings.add(keys[pairs // len(labels)], labels[pairs % len(labels)])
    return keys, positions


def _labels(cells: Column) -> tuple[Texts, Indices]:
    if isinstance(cells, TextColumn):
        codes, positions = _distinct(cells.codes.astype(np.intp))
        words = (MISSING if at < 0 else canonical(cells.levels[at]) for at in codes.tolist())
    elif cells.kind == "number" and _are_whole(cells.values):
        numbers, positions = _distinct(cells.values.astype(np.intp))
        return _narrow(np.strings.add(numbers.astype(np.bytes_), _END)), positions
    else:
        values, positions = np.unique(cells.values, return_inverse=True)
        words = (MISSING if np.isnan(one) else label(one, cells.kind) for one in values)
    return np.array([*map(_piece, words)], dtype=np.bytes_), positions


def _are_whole(values: Vector) -> bool:
    return bool(((np.rint(values) == values) & (np.abs(values) <= EXACT_INTEGERS)).all())


def _narrow(texts: Texts) -> Texts:
    return texts.astype(f"S{np.strings.str_len(texts).max(initial=1)}")


def _distinct(numbers: Indices) -> tuple[Indices, Indices]:
    """As `np.unique`, but with no sort where the numbers are close together."""
    if len(numbers) == 0 or numbers.max() - (low := numbers.min()) > 4 * len(numbers):
        return np.unique(numbers, return_inverse=True)
    present = np.bincount(steps := numbers - low) > 0
    return np.flatnonzero(present) + low, (np.cumsum(present) - 1)[steps]


def _positions(known: Texts, texts: Texts) -> Indices:
    at = np.minimum(known.searchsorted(texts.astype(known.dtype)), len(known) - 1)
    return np.where(known[at] == texts, at, UNKNOWN)


def _normalised(texts: Texts) -> Texts:
    plain = _PLAIN[np.ascontiguousarray(texts)[:, None].view(np.uint8)].all(axis=1)
    others = np.array([key_of(map(normalised, labels_of(t))) for t in texts[~plain].tolist()], "S")
    lowered = np.strings.lower(texts).astype(f"S{max(texts.itemsize, others.itemsize)}")
    lowered[~plain] = others
    return lowered

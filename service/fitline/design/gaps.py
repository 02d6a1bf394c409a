"""Which rows a fit cannot use, and what to tell the caller about them."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fitline.contract.options import FitOptions
from fitline.design.frame import Frame
from fitline.engine.linalg import Mask
from fitline.errors import InvalidError
from fitline.limits import MAX_WEIGHT
from fitline.wording import count, first_of, listing, quote, some_rows

_FEW_ROWS = 10
_LISTED_COLUMNS = 20

# A column, its number of gaps, and how often each marker was met in it.
ColumnGaps = tuple[str, int, list[tuple[str, int]]]


@dataclass
class Gaps:
    """Counts of what is missing. Those of two batches of rows add up."""

    rows: int = 0  # not counting those of weight zero, or in `exclude_rows`
    dropped: int = 0
    weightless: int = 0
    excluded: int = 0
    dropping: Counter[str] = field(default_factory=Counter)  # gaps by column
    filling: Counter[str] = field(default_factory=Counter)
    markers: Counter[tuple[str, str]] = field(default_factory=Counter)  # by column and spelling

    def __add__(self, other: "Gaps") -> "Gaps":
        return Gaps(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def worst(self, columns: Counter[str], order: Iterable[str]) -> list[ColumnGaps]:
        """Those of `dropping` or `filling` with the most gaps first, and then in this order."""
        markers = sorted(self.markers.items())
        ranked = (+Counter({name: columns[name] for name in order})).most_common(_LISTED_COLUMNS)
        return [
            (name, total, [(text, n) for (of, text), n in markers if of == name])
            for name, total in ranked
        ]

    def enforce(self, policy: str | None, order: Iterable[str]) -> None:
        """Refuses to lose every row, or by default a large share of them."""
        if self.rows == 0:
            raise InvalidError("no_rows", "Every row has a weight of zero, so none is left to fit.")
        too_many = policy is None and self.dropped > max(_FEW_ROWS, self.rows / 4)
        if too_many or self.dropped == self.rows:
            way_out = (
                ", or send `missing: drop` to accept the loss." if self.dropped < self.rows else "."
            )
            worst = describe_gaps(self.worst(self.dropping, order)[:5], len(self.dropping))
            raise InvalidError(
                "too_many_missing",
                f"Missing values would drop {self.dropped:,} of {count(self.rows, 'row')}. "
                f"The worst columns are {worst}. Send `missing: fill` to keep every row, or leave "
                f"those columns out{way_out}",
            )


def describe_gaps(worst: Sequence[ColumnGaps], n_columns: int) -> str:
    """`"age" (3 empty, 2 "NA")` for each of the worst among so many columns."""

    def entry(name: str, total: int, markers: list[tuple[str, int]]) -> str:
        spelt = [(quote(text) if text else "empty", n) for text, n in markers]
        if sum(n for _, n in spelt) != total:  # `X` has none, and removed rows hold some
            return f"{quote(name)} ({total:,} {listing(text for text, _ in spelt) or 'missing'})"
        return f"{quote(name)} ({', '.join(f'{n:,} {text}' for text, n in spelt)})"

    return first_of([entry(*column) for column in worst], n_columns)


def excluded_rows(options: FitOptions) -> tuple[int, ...]:
    return tuple(sorted(set(options.exclude_rows or ())))


def check_excluded(excluded: Sequence[int], n_sent: int, n_lost: int) -> None:
    """`n_lost` counts the rows that are excluded or empty."""
    if beyond := [row for row in excluded if row >= n_sent]:
        raise InvalidError(
            "invalid_field",
            f"`exclude_rows` names {some_rows(beyond)}, but the last row is {n_sent - 1}. Rows "
            "count from 0, and a header is not one.",
        )
    if excluded and n_lost >= n_sent:
        raise InvalidError("no_rows", "`exclude_rows` names every row, so none is left to fit.")


def usable_rows(
    frame: Frame, weights: str | None, filled: Collection[str], policy: str | None
) -> tuple[Frame, Gaps]:
    """The rows whose weight is not zero, and whose only gaps are in columns to be `filled`."""
    needed = [name for name in frame.columns if name not in filled]
    sent = len(frame)
    if weights is not None:
        frame = frame.where(carries_weight(frame, weights))
    gaps = Gaps(rows=len(frame), weightless=sent - len(frame))
    lost = np.zeros(len(frame), dtype=bool)
    for name, missing in find_gaps(frame, needed).items():
        if policy == "error":
            raise InvalidError(
                "missing_value",
                f"A value is missing at {frame.place(int(np.argmax(missing)), name)}. "
                "Supply it, or send `missing: drop` or `missing: fill`.",
            )
        lost |= missing
        gaps.dropping[name] = int(missing.sum())
    gaps.dropped = int(np.count_nonzero(lost))
    frame = frame.where(~lost)
    gaps.filling.update({name: int(m.sum()) for name, m in find_gaps(frame, filled).items()})
    for name, cells in frame.columns.items():
        if cells.markers:
            gaps.markers.update({(name, text): n for text, n in cells.markers.items()})
    return frame, gaps


def find_gaps(frame: Frame, names: Iterable[str]) -> dict[str, Mask]:
    return {name: frame.gaps(name) for name in names if frame.has_gaps(name)}


def carries_weight(frame: Frame, name: str) -> Mask:
    """False for a weight of zero. Refuses weights that are negative or out of range."""
    weights = frame.numbers(name)
    wrong = (weights != 0) & ((weights < 1 / MAX_WEIGHT) | (weights > MAX_WEIGHT))
    if wrong.any():
        position = int(np.argmax(wrong))
        raise InvalidError(
            "invalid_weight",
            f"The weight at {frame.place(position, name)} is {weights[position]:g}. "
            f"A weight is zero, or positive from {1 / MAX_WEIGHT:g} to {MAX_WEIGHT:g}.",
        )
    return np.asarray(weights != 0)

"""Which rows a fit cannot use, and what to tell the caller about them."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from fitline.contract.base import Notice
from fitline.design.frame import Frame
from fitline.engine.linalg import Mask
from fitline.errors import InvalidError
from fitline.limits import MAX_WEIGHT
from fitline.wording import count, listing, quote

_FEW_ROWS = 10


@dataclass
class Gaps:
    """Counts of what is missing. Those of two batches of rows add up."""

    rows: int = 0  # not counting those of weight zero
    dropped: int = 0
    weightless: int = 0
    dropping: Counter[str] = field(default_factory=Counter)  # gaps by column
    filling: Counter[str] = field(default_factory=Counter)
    markers: Counter[tuple[str, str]] = field(default_factory=Counter)  # by column and spelling

    def __add__(self, other: "Gaps") -> "Gaps":
        return Gaps(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def describe(self, columns: Counter[str], most: int = 20) -> str:
        """`"age" (3 empty, 2 "NA")` for each column, worst first."""

        def entry(name: str, total: int) -> str:
            spellings = {text: n for (of, text), n in sorted(self.markers.items()) if of == name}
            if sum(spellings.values()) != total:  # `X` has none, and removed rows hold some
                marks = listing(quote(text) if text else "empty" for text in spellings)
                return f"{quote(name)} ({total:,} {marks or 'missing'})"
            parts = (f"{n:,} {quote(text) if text else 'empty'}" for text, n in spellings.items())
            return f"{quote(name)} ({', '.join(parts)})"

        worst = columns.most_common()
        shown = [entry(*pair) for pair in worst[:most]]
        return listing([*shown, *worst[most:]], most)

    def enforce(self, policy: str | None, *, can_fill: bool = True) -> None:
        """Refuses to lose every row, or by default a large share of them."""
        fill = "Send `missing: fill` to keep every row" if can_fill else "Fill the gaps"
        hint = f"{fill}, or leave those columns out"
        if self.rows == 0:
            raise InvalidError("no_rows", "Every row has a weight of zero, so none is left to fit.")
        too_many = policy is None and self.dropped > max(_FEW_ROWS, self.rows / 4)
        if too_many or self.dropped == self.rows:
            way_out = (
                ", or send `missing: drop` to accept the loss." if self.dropped < self.rows else "."
            )
            raise InvalidError(
                "too_many_missing",
                f"Missing values would drop {self.dropped:,} of {count(self.rows, 'row')}. "
                f"The worst columns are {self.describe(self.dropping, 5)}. {hint}{way_out}",
            )

    def notices(self) -> list[Notice]:
        notices = []
        if self.dropped:
            message = f"Dropped {count(self.dropped, 'row')} for missing values in "
            message += f"{self.describe(self.dropping)}."
            notices.append(Notice(code="rows_dropped", message=message))
        if self.filling:
            message = f"Filled gaps in {self.describe(self.filling)}: numbers with the median, "
            message += "categories with `(missing)`. Standard errors take filled values as real."
            notices.append(Notice(code="values_filled", message=message))
        if self.weightless:
            message = f"Removed {count(self.weightless, 'row')} of weight zero."
            notices.append(Notice(code="zero_weights", message=message))
        return notices


def usable_rows(
    frame: Frame, weights: str | None, fillable: Container[str], policy: str | None
) -> tuple[Frame, Gaps]:
    """The rows of some weight that have every value that the `missing` policy will not fill."""
    filled = [name for name in frame.columns if policy == "fill" and name in fillable]
    needed = [name for name in frame.columns if policy != "fill" or name not in fillable]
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
    gaps.dropped = int(lost.sum())
    frame = frame.where(~lost)
    gaps.filling.update({name: int(m.sum()) for name, m in find_gaps(frame, filled).items()})
    for name in (*gaps.dropping, *gaps.filling):
        gaps.markers.update({(name, text): n for text, n in frame.columns[name].markers.items()})
    return frame, gaps


def find_gaps(frame: Frame, names: Iterable[str]) -> Mapping[str, Mask]:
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

"""The parts of a date, from days since 1970-01-01."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fitline.engine.linalg import Vector

MINUTES_A_DAY = 1440
_MILLISECONDS_A_DAY = 86_400_000


def to_milliseconds(days: Vector) -> Vector:
    """Days in a double can fall just short of the hour that they stand for."""
    return np.rint(days * _MILLISECONDS_A_DAY)


def rounded(days: Vector) -> Vector:
    return to_milliseconds(days) / _MILLISECONDS_A_DAY


def _whole(days: Vector, milliseconds: int = _MILLISECONDS_A_DAY) -> NDArray[np.int64]:
    """How many such spans have passed. Integers divide many times as fast as doubles."""
    return to_milliseconds(days).astype(np.int64) // milliseconds


def _months(days: Vector) -> NDArray[np.int64]:
    """Since January 1970."""
    return _whole(days).view("M8[D]").astype("M8[M]").view(np.int64)


def _place(counts: NDArray[np.int64], cycle: int, first: int = 1) -> Vector:
    """numpy's `%` is far slower than its `//`."""
    return (counts - counts // cycle * cycle + first).astype(np.float64)


DATE_PARTS: dict[str, Callable[[Vector], Vector]] = {
    "year": lambda days: (_months(days) // 12 + 1970).astype(np.float64),
    "quarter": lambda days: _place(_months(days) // 3, 4),
    "month": lambda days: _place(_months(days), 12),
    "weekday": lambda days: _place(_whole(days) + 3, 7),  # Monday is 1, as in ISO 8601
    "hour": lambda days: _place(_whole(days, 3_600_000), 24, first=0),
}

_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_FULL_NAMES = {
    "quarter": ["Q1", "Q2", "Q3", "Q4"],
    "month": _MONTHS.split(),
    "weekday": _WEEKDAYS.split(),
    "hour": [str(hour) for hour in range(24)],
}
# Of the parts that are categories: each value's level, in calendar order.
LEVELS: dict[str, dict[int, str]] = {
    part: {value: name[:3] for value, name in enumerate(names, start=int(part != "hour"))}
    for part, names in _FULL_NAMES.items()
}


def value_named(part: str, text: str) -> int | None:
    """6 for the weekday `Sat` or `saturday`."""
    for (value, short), full in zip(LEVELS[part].items(), _FULL_NAMES[part], strict=True):
        if text.strip().casefold() in (short.casefold(), full.casefold(), str(value)):
            return value
    return None

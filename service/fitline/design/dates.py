"""The parts of a date, from days since 1970-01-01."""

from collections.abc import Callable

import numpy as np

from fitline.engine.linalg import Vector

MINUTES_A_DAY = 1440
_MILLISECONDS_A_DAY = 86_400_000


def to_milliseconds(days: Vector) -> Vector:
    """Days in a double can fall just short of the hour that they stand for."""
    return np.rint(days * _MILLISECONDS_A_DAY)


def rounded(days: Vector) -> Vector:
    return to_milliseconds(days) / _MILLISECONDS_A_DAY


def _day(days: Vector) -> Vector:
    return to_milliseconds(days) // _MILLISECONDS_A_DAY


def _months(days: Vector) -> Vector:
    """Since January 1970."""
    return _day(days).astype(np.int64).astype("M8[D]").astype("M8[M]").astype(np.float64)


DATE_PARTS: dict[str, Callable[[Vector], Vector]] = {
    "year": lambda days: _months(days) // 12 + 1970,
    "quarter": lambda days: _months(days) % 12 // 3 + 1,
    "month": lambda days: _months(days) % 12 + 1,
    "weekday": lambda days: (_day(days) + 3) % 7 + 1,  # Monday is 1, as in ISO 8601
    "hour": lambda days: to_milliseconds(days) // 3_600_000 % 24,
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

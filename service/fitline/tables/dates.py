"""Dates as people write them, in days since 1970-01-01."""

import re
from datetime import date

from fitline.tables.spelling import Meaning

MICROSECONDS_A_DAY = 86_400_000_000
_EPOCH = date(1970, 1, 1).toordinal()
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTHS = {
    name[:letters]: str(number)
    for number, name in enumerate(_MONTH_NAMES, 1)
    for letters in (3, 4, None)
}
_FLAGS = re.ASCII | re.IGNORECASE
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
    r"(?P<first>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<gap>[-/.]|\.? )"
    r"(?P<second>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<next_gap>[-/.]|[.,]? )"
    r"(?P<third>\d{1,4})(?:(?:T|,? +)(?P<time>\d.*))?",
    _FLAGS,
)
_TIME = re.compile(
    r"(\d\d?):([0-5]\d)(?::([0-5]\d)(?:[.,](\d{1,9}))?)?(?:[ \u202f]?([ap])m)?"
    r"(?: ?(?:Z|UTC|GMT|([-+])([01]\d)(?::?([0-5]\d))?))?",
    _FLAGS,
)
_ZONE = re.compile("[-+Z]|UTC|GMT", _FLAGS)
_CLOCK = re.compile(r"(\d{1,4}):([0-5]\d):([0-5]\d)(?:[.,](\d{1,9}))?", _FLAGS)


def parse_date(text: str) -> Meaning | None:
    """A time of day is a fraction of the day: in UTC if it names an offset, else as written."""
    found = _DATE.fullmatch(text)
    if found is None:
        return None
    time = _microseconds(found["time"]) if found["time"] else 0
    if time is None:
        return None
    orders = _orders(found)
    values = {
        order: float(day * MICROSECONDS_A_DAY + time) / MICROSECONDS_A_DAY
        for order, parts in orders.items()
        if (day := _day(*parts)) is not None
    }
    if len(values) == 2 and values["dmy"] == values["mdy"]:
        values = {"": values["dmy"]}
    if not values:
        return None
    unit = "" if not found["time"] else "UTC" if _ZONE.search(found["time"]) else "local"
    year = next(iter(orders.values()))[0]
    return Meaning("date", values, unit, lacks_century=len(year) == 2 and "30" <= year < "69")


def parse_clock(text: str) -> Meaning | None:
    """A time of day or a duration, as a number of days. 12:30 is text: it may be minutes."""
    found = _CLOCK.fullmatch(text)
    if found is None:
        return None
    hours, minutes, seconds, fraction = found.groups("")
    whole_seconds = 60 * (60 * int(hours) + int(minutes)) + int(seconds)
    microseconds = whole_seconds * 1_000_000 + int(fraction[:6].ljust(6, "0"))
    return Meaning("number", {"": microseconds / MICROSECONDS_A_DAY}, "h:mm:ss")


def _orders(found: re.Match[str]) -> dict[str, tuple[str, str, str]]:
    """Year, month and day under each order that the spelling allows."""
    first, gap, second, next_gap, third = found.groups()[:5]
    if first.isalpha():
        return {"": (third, _MONTHS.get(first.lower(), ""), second)}
    if second.isalpha():
        month = _MONTHS.get(second.lower(), "")
        return {"": (first, month, third) if len(first) == 4 else (third, month, first)}
    if gap != next_gap or gap == " ":
        return {}
    if len(first) == 4:
        return {"": (first, second, third)}
    if gap != "/" and len(first + second + third) < 6:  # 1.2.10 is a version, 1-2-10 a code.
        return {}
    return {"dmy": (third, second, first), "mdy": (third, first, second)}


def _day(year: str, month: str, day: str) -> int | None:
    if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
        return None
    century = 0 if len(year) == 4 else 1900 if year >= "69" else 2000
    try:
        return date(century + int(year), int(month), int(day)).toordinal() - _EPOCH
    except ValueError:
        return None


def _microseconds(text: str) -> int | None:
    found = _TIME.fullmatch(text)
    if found is None:
        return None
    hours, minutes, seconds, fraction, half, sign, zone_hours, zone_minutes = found.groups("")
    if int(hours) > (12 if half else 23):
        return None
    hour = int(hours) % 12 + 12 * (half.lower() == "p") if half else int(hours)
    offset = int(f"{sign}1") * (60 * int(zone_hours or 0) + int(zone_minutes or 0))
    whole_seconds = 60 * (60 * hour + int(minutes) - offset) + int(seconds or 0)
    return whole_seconds * 1_000_000 + int(fraction[:6].ljust(6, "0"))

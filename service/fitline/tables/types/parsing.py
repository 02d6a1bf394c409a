"""Parses the text of one cell as a number, a boolean, or a date in days since 1970-01-01."""

import re
from dataclasses import dataclass
from datetime import date
from typing import Literal


@dataclass(slots=True)
class Meaning:
    kind: Literal["number", "boolean", "date"]
    # The value under each notation that the cell fits: "." and "," for a number's decimal mark,
    # "dmy" and "mdy" for a date. A cell that reads alike in all has the one key "".
    values: dict[str, float]
    # A currency or "%"; for a date with a time, "UTC" if it names an offset and else "local".
    unit: str = ""
    # Programs differ on whether a year such as 55 is 1955 or 2055.
    lacks_century: bool = False
    offset: float = 0.0  # from UTC, in days


CLOCK = "h:mm:ss"
_BOOLEANS = {"true": 1.0, "false": 0.0}
LETTER_BOOLEANS = {"t": Meaning("boolean", {"": 1.0}), "f": Meaning("boolean", {"": 0.0})}
# The true minus sign, and the full-width digits and signs of East Asian keyboards.
_NARROW = {ord("−"): ord("-")} | {code + 0xFEE0: code for code in b"0123456789+-.,%"}
_CURRENCY = r"[$€£¥₹₩₽₺₪]|(?:US|CA|AU|NZ|HK|[RCA])\$|EUR|USD|GBP|CHF|kr|zł|Kč"
_FORMATTED = re.compile(
    rf"(?P<sign>[-+]?)(?:(?P<before>{_CURRENCY})\s*(?P<late_sign>-?))?"
    r"(?P<digits>[0-9.,](?:[0-9.,'’ \xa0\u202f\u2009]*[0-9.,])?)"
    r"(?:[eE](?P<power>[-+]?[0-9]{1,400}))?"
    rf"(?:\s*(?P<after>%|{_CURRENCY}))?"
)
_INFINITY = re.compile(r"[-+]?(?:inf|infinity|∞)", re.IGNORECASE)


def _notation(decimal: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{group}'’\s])\d{{3}}(?:(?P=gap)\d{{3}})*"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if group == "," else ""
    return re.compile(rf"(?P<whole>\d*|{grouped}{lakhs})(?:[{decimal}](?P<fraction>\d*))?")


_NOTATIONS = {".": _notation(".", ","), ",": _notation(",", ".")}
_NOT_DIGIT = re.compile(r"\D")

MICROSECONDS_A_DAY = 86_400_000_000
_EPOCH = date(1970, 1, 1).toordinal()
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
MONTHS = {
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
# As pandas writes it to JSON, where only the days can be negative.
_ISO_DURATION = re.compile(r"P(-?\d{1,6})DT(\d\d?)H(\d\d?)M(\d\d?)(?:\.(\d{1,9}))?S", re.ASCII)
_CLOCK = re.compile(r"(\d{1,4}):([0-5]\d):([0-5]\d)(?:[.,](\d{1,9}))?", _FLAGS)


def parse_boolean(text: str) -> Meaning | None:
    value = _BOOLEANS.get(text.lower())
    return None if value is None else Meaning("boolean", {"": value})


def parse_number(text: str) -> Meaning | None:
    """Allows for grouped digits, a currency or a percent sign. The value may be infinite."""
    if not text.isascii():
        text = text.translate(_NARROW)
    # Accounts write a loss as (12.50) or 12.50-.
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    found = _FORMATTED.fullmatch(text)
    if found is None:
        return Meaning("number", {"": float("inf")}) if _INFINITY.fullmatch(text) else None
    sign, before, late_sign, digits, power, after = found.groups("")
    if (sign and late_sign) or (before and after):
        return None
    # A percentage moves the exponent, since dividing by 100 would round twice.
    exponent = int(power or 0) - 2 * (after == "%")
    values = {
        mark: float(f"{sign}{late_sign}{plain}e{exponent}")
        for mark, notation in _NOTATIONS.items()
        if (plain := _plain(digits, notation))
    }
    if len(values) == 2 and values["."] == values[","]:
        values = {"": values["."]}
    return Meaning("number", values, before or after) if values else None


def _plain(digits: str, notation: re.Pattern[str]) -> str | None:
    found = notation.fullmatch(digits)
    if found is None or not (found["whole"] or found["fraction"]):
        return None
    return f"{_NOT_DIGIT.sub('', found['whole'])}.{found['fraction'] or ''}"


def parse_date(text: str) -> Meaning | None:
    """A time of day is a fraction of the day: in UTC if it names an offset, else as written."""
    found = _DATE.fullmatch(text)
    if found is None:
        return None
    clock = _time(found["time"]) if found["time"] else (0, 0)
    if clock is None:
        return None
    time, offset = clock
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
    return Meaning("date", values, unit, len(year) == 2 and "30" <= year < "69", offset / 1440)


def parse_clock(text: str) -> Meaning | None:
    """A time of day or a duration, as a number of days. 12:30 is text: it may be minutes."""
    found = _CLOCK.fullmatch(text) or _ISO_DURATION.fullmatch(text)
    if found is None:
        return None
    *days, hours, minutes, seconds, fraction = found.groups("")
    whole_hours = 24 * sum(map(int, days)) + int(hours)
    whole_seconds = 60 * (60 * whole_hours + int(minutes)) + int(seconds)
    microseconds = whole_seconds * 1_000_000 + int(fraction[:6].ljust(6, "0"))
    return Meaning("number", {"": microseconds / MICROSECONDS_A_DAY}, CLOCK)


def _orders(found: re.Match[str]) -> dict[str, tuple[str, str, str]]:
    """Year, month and day under each order that the spelling allows."""
    first, gap, second, next_gap, third = found.groups()[:5]
    if first.isalpha():
        return {"": (third, MONTHS.get(first.lower(), ""), second)}
    if second.isalpha():
        month = MONTHS.get(second.lower(), "")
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


def _time(text: str) -> tuple[int, int] | None:
    """Microseconds from midnight in UTC, and the offset in minutes."""
    found = _TIME.fullmatch(text)
    if found is None:
        return None
    hours, minutes, seconds, fraction, half, sign, zone_hours, zone_minutes = found.groups("")
    if int(hours) > (12 if half else 23):
        return None
    hour = int(hours) % 12 + 12 * (half.lower() == "p") if half else int(hours)
    offset = int(f"{sign}1") * (60 * int(zone_hours or 0) + int(zone_minutes or 0))
    whole_seconds = 60 * (60 * hour + int(minutes) - offset) + int(seconds or 0)
    return whole_seconds * 1_000_000 + int(fraction[:6].ljust(6, "0")), offset

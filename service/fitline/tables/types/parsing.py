"""Parses the text of one cell as a number, a boolean, or a date in days since 1970-01-01."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

# A number or truth value for one cell, or an array of them for many cells of one shape.
Each = Any
# The whole number that a group of a match spells; 0 if the group took no part.
Digits = Callable[[re.Match[str], int], Each]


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


@dataclass(slots=True)
class Moment:
    """A date or a duration under each order that its spelling allows, though it may not exist."""

    days: dict[str, Each]
    exists: dict[str, Each]
    unit: str
    lacks_century: Each = False
    offset: Each = 0.0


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
_EPOCH = 719_468  # 1970-01-01, in days since 1 March of the year 0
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
    r"(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?(?:[ \u202f]?([ap])m)?"
    r"(?: ?(?:Z|UTC|GMT|([-+])(\d\d)(?::?(\d\d))?))?",
    _FLAGS,
)
_ZONE = re.compile("[-+Z]|UTC|GMT", _FLAGS)
# As pandas writes it to JSON, where only the days can be negative.
_ISO_DURATION = re.compile(r"P(-?)(\d{1,6})DT(\d\d?)H(\d\d?)M(\d\d?)(?:\.(\d{1,9}))?S", re.ASCII)
_CLOCK = re.compile(r"(\d{1,4}):(\d\d):(\d\d)(?:[.,](\d{1,9}))?", _FLAGS)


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
    moment = read_date(text, _own_digits)
    if moment is None:
        return None
    values = {order: days for order, days in moment.days.items() if moment.exists[order]}
    if len(values) == 2 and values["dmy"] == values["mdy"]:
        values = {"": values["dmy"]}
    if not values:
        return None
    return Meaning("date", values, moment.unit, moment.lacks_century, moment.offset)


def parse_clock(text: str) -> Meaning | None:
    """A time of day or a duration, as a number of days. 12:30 is text: it may be minutes."""
    moment = read_clock(text, _own_digits)
    return Meaning("number", moment.days, CLOCK) if moment and moment.exists[""] else None


def _own_digits(found: re.Match[str], group: int) -> int:
    return int(found[group] or 0)


def read_clock(text: str, digits: Digits) -> Moment | None:
    if found := _CLOCK.fullmatch(text):
        days, exists = 0, (digits(found, 2) < 60) & (digits(found, 3) < 60)
    elif found := _ISO_DURATION.fullmatch(text):
        days, exists = digits(found, 2) * (-1 if found[1] else 1), True
    else:
        return None
    last = found.re.groups
    hours, minutes, seconds = (digits(found, group) for group in range(last - 3, last))
    whole_seconds = 60 * (60 * (24 * days + hours) + minutes) + seconds
    microseconds = whole_seconds * 1_000_000 + _microseconds(found, last, digits)
    return Moment({"": 1.0 * microseconds / MICROSECONDS_A_DAY}, {"": exists}, CLOCK)


def read_date(text: str, digits: Digits) -> Moment | None:
    found = _DATE.fullmatch(text)
    if found is None or not (orders := _orders(found)):
        return None
    unit, time, offset, is_time = "", 0, 0, True
    if found["time"]:
        if (clock := _TIME.fullmatch(text, found.start("time"))) is None:
            return None
        unit = "UTC" if _ZONE.search(found["time"]) else "local"
        time, offset, is_time = _time(clock, digits)
    moment = Moment({}, {}, unit, offset=offset / 1440)
    for order, (year_at, month_at, day_at) in orders.items():
        is_named = found[month_at].isalpha()
        lengths = [len(found[at]) for at in (year_at, month_at, day_at)]
        if lengths[0] not in (2, 4) or (lengths[1] > 2 and not is_named) or lengths[2] > 2:
            return None
        year = digits(found, year_at)
        if lengths[0] == 2:
            moment.lacks_century = (year >= 30) & (year < 69)
            year = year + 1900 + 100 * (year < 69)
        month = int(MONTHS.get(found[month_at].lower(), 0)) if is_named else digits(found, month_at)
        day, is_day = _day(year, month, digits(found, day_at))
        moment.days[order] = 1.0 * (day * MICROSECONDS_A_DAY + time) / MICROSECONDS_A_DAY
        moment.exists[order] = is_day & is_time
    return moment


def _orders(found: re.Match[str]) -> dict[str, tuple[int, int, int]]:
    """The groups that hold the year, month and day, under each order that the spelling allows."""
    first, gap, second, next_gap, third = found.groups()[:5]
    if first.isalpha():
        return {"": (5, 1, 3)}
    if second.isalpha():
        return {"": (1, 3, 5) if len(first) == 4 else (5, 3, 1)}
    if gap != next_gap or gap == " ":
        return {}
    if len(first) == 4:
        return {"": (1, 3, 5)}
    if gap != "/" and len(first + second + third) < 6:  # 1.2.10 is a version, 1-2-10 a code.
        return {}
    return {"dmy": (5, 3, 1), "mdy": (5, 1, 3)}


def _day(year: Each, month: Each, day: Each) -> tuple[Each, Each]:
    """Days since 1970-01-01, and whether the calendar has such a day."""
    since_march = (month + 9) % 12  # so that a leap day ends its year
    years = year - (month < 3)
    new_year, next_year = (365 * y + y // 4 - y // 100 + y // 400 for y in (years, years + 1))
    days = new_year + (153 * since_march + 2) // 5 + day - 1
    is_in_month = (days < new_year + (153 * since_march + 155) // 5) & (days < next_year)
    return days - _EPOCH, (year > 0) & (month > 0) & (month <= 12) & (day > 0) & is_in_month


def _time(found: re.Match[str], digits: Digits) -> tuple[Each, Each, Each]:
    """Microseconds from midnight in UTC, the offset in minutes, and whether a clock shows that."""
    hours, minutes, seconds, zone_hours, zone_minutes = (digits(found, g) for g in (1, 2, 3, 7, 8))
    half = found[5]
    exists = (hours <= (12 if half else 23)) & (minutes < 60) & (seconds < 60)
    exists &= (zone_hours < 20) & (zone_minutes < 60)
    hour = hours % 12 + 12 * (half.lower() == "p") if half else hours
    offset = (60 * zone_hours + zone_minutes) * (-1 if found[6] == "-" else 1)
    whole_seconds = 60 * (60 * hour + minutes - offset) + seconds
    return whole_seconds * 1_000_000 + _microseconds(found, 4, digits), offset, exists


def _microseconds(found: re.Match[str], group: int, digits: Digits) -> Each:
    return digits(found, group) * 1_000_000 // 10 ** len(found[group] or "")

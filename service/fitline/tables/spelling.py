"""What one cell can mean, whatever stands beside it."""

import re
from dataclasses import dataclass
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


_BOOLEANS = {"true": 1.0, "false": 0.0}
# The true minus sign, and the full-width digits and signs of East Asian keyboards.
_NARROW = {ord("−"): ord("-")} | {code + 0xFEE0: code for code in b"0123456789+-.,%"}
_CURRENCY = r"[$€£¥₹₩₽₺₪]|(?:US|CA|AU|NZ|HK|[RCA])\$|EUR|USD|GBP|CHF|kr|zł|Kč"
_DRESSED = re.compile(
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


def parse_boolean(text: str) -> Meaning | None:
    value = _BOOLEANS.get(text.lower())
    return None if value is None else Meaning("boolean", {"": value})


def parse_number(text: str) -> Meaning | None:
    """Reads digits as people and spreadsheets dress them. The value may be infinite."""
    if not text.isascii():
        text = text.translate(_NARROW)
    # Accounts write a loss as (12.50) or 12.50-.
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    found = _DRESSED.fullmatch(text)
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

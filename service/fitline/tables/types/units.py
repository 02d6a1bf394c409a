"""Numbers written with a unit, and the rule that a column keeps to one."""

import re
from collections import Counter
from collections.abc import Set
from decimal import Decimal

from fitline.tables.table import Convention, Kind
from fitline.tables.types.parsing import CLOCK, MONTHS, Meaning, parse_number
from fitline.wording import quote

_SIGNS = frozenset("$€£¥₹")
_WORD = r"[^\W\d_]{1,12}(?:\^?[23])?\.?"
_MEASURE = re.compile(
    r"(?P<number>[-+−]?[$€£¥₹]?(?!0\d)\.?\d[\d.,'’ \xa0\u202f]{0,40}?(?:[eE][-+]?\d{1,3})?)"
    r"(?<!\.)(?<!\. )\s?"  # "1. Low" is a label
    rf"(?P<unit>(?:[°/] ?)?{_WORD}(?:[ /·]{_WORD}){{0,2}}|[°‰℃℉″\"])"
)
# Currencies that `parse_number` does not know.
_PRICE = re.compile(
    r"(?P<unit>Rs|Rp|RM|[₱₦₴₫฿]|AUD|BRL|CAD|CNY|DKK|INR|JPY|MXN|NOK|NZD|PLN|RMB|RUB|SEK|SGD|ZAR)"
    r"\.?\s?(?P<number>-?\d[\d.,'’ \xa0\u202f]{0,40})"
)
# Ordinals, hours, days of a month and open-ended classes are labels.
_NOT_UNITS = {"st", "nd", "rd", "th", "am", "pm", "or", "and", "to", "plus", "over", *MONTHS}
# Multipliers, by their power of ten.
_POWERS = {
    **dict.fromkeys(["k", "thousand", "千"], 3),
    **dict.fromkeys(["万", "萬"], 4),
    **dict.fromkeys(["lac", "lakh"], 5),
    **dict.fromkeys(["M", "mn", "mio", "mln", "million"], 6),
    **dict.fromkeys(["cr", "crore"], 7),
    **dict.fromkeys(["亿", "億"], 8),
    **dict.fromkeys(["b", "bn", "billion"], 9),
}
# Case tells milli from mega, and bits from bytes.
_CASED = re.compile(r"[mM](?:[A-Z][a-z]*)?|[kKMGT]b")
SAME_CURRENCY = {"EUR": "€", "GBP": "£", "US$": "USD"}


def parse_measure(text: str) -> Meaning | None:
    """`800 CC`. Only the rest of its column can tell whether such a cell is a number or a label."""
    found = _MEASURE.fullmatch(text) or _PRICE.fullmatch(text)
    if found is None or (number := parse_number(found["number"].strip())) is None:
        return None
    words = [_singular(word) for word in found["unit"].replace(".", " ").split()]
    if words[0] in _NOT_UNITS or words[-1] in _NOT_UNITS:
        return None
    if number.unit and words[0] == "m":  # After a currency it is no metre.
        words[0] = "M"
    return Meaning("number", number.values, " ".join([number.unit, *words]).strip())


def _singular(word: str) -> str:
    if _CASED.fullmatch(word):
        return word
    word = word.lower()
    return word.removesuffix("s") if len(word) > 2 and word != "plus" else word


def _split(unit: str) -> tuple[int, str]:
    """The power of ten of a multiplier in the unit, or 0; and the rest of the unit."""
    words = unit.split(" ")
    at = int(len(words) > 1 and words[0] in _SIGNS)
    if words[at] not in _POWERS:
        return 0, unit
    return _POWERS[words.pop(at)], " ".join(words)


def is_multiplier(unit: str) -> bool:
    return _split(unit)[0] > 0


def are_abbreviated(units: Set[str]) -> bool:
    """Whether K and M surely multiply, as in $5K or beside each other. Alone, K may be kelvin."""
    multiplied = {unit: power for unit in units if (power := _split(unit)[0])}
    return len(set(multiplied.values())) > 1 or any(unit[0] in _SIGNS for unit in multiplied)


def in_full(meaning: Meaning) -> Meaning:
    """$1.5M as $1500000."""
    power, unit = _split(meaning.unit)
    if not power:
        return meaning
    values = {mark: float(Decimal(repr(v)).scaleb(power)) for mark, v in meaning.values.items()}
    return Meaning("number", values, unit)


def allows_bare(unit: str, *, stored: bool) -> bool:
    """Whether a number with no unit does for one with this unit.

    The text `7` may be 7% or 700%, but formats store a percentage as a fraction, and a time as
    days. Beside `12k`, nothing tells 15 from 15,000.
    """
    return stored if unit in ("%", CLOCK) else not is_multiplier(unit)


def column_unit(rows: Counter[str], trained: Convention | None) -> str:
    """The unit that every cell must fit, from how many rows have each."""
    if trained and trained.unit:
        return trained.unit
    units = [unit for unit, _ in rows.most_common()]
    if trained or ("" in rows and any(map(is_multiplier, units))):
        units = [unit for unit in units if allows_bare(unit, stored=False)]
    elif not all(allows_bare(unit, stored=False) for unit in units):
        return units[0]
    return next(filter(None, units), "")


def describe_misfit(unit: str, kind: Kind, *, trained: bool) -> str:
    """Follows the name of a cell that does not fit `unit`, which is the model's if `trained`."""
    others = "the column's cells in training" if trained else "other cells of the column"
    if kind == "date":
        has = "no offset" if unit == "UTC" else "an offset"
        mend = (
            "Give every time one" if unit == "UTC" else "Write every time on one clock, with none"
        )
        return f"has {has} from UTC, unlike {others}. {mend}."
    way_out = "" if trained else ", or list the column in `categorical`"
    if not unit:
        return f"is not a plain number, unlike {others}. Write it as they are written{way_out}."
    return f"is not in {quote(unit)}, the unit of {others}. Write it in that unit{way_out}."

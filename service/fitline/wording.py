"""Puts users' names and values into messages without echoing bulk data."""

import itertools
from collections.abc import Callable, Collection, Iterable

_LONGEST_QUOTE = 60
_LISTED_ROWS = 5


def quote(text: object) -> str:
    """The text in quotes, cut short, with control characters spelled out."""
    return f'"{escape_unless(str.isprintable, truncate(str(text), _LONGEST_QUOTE))}"'


def truncate(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def escape_unless(keep: Callable[[str], bool], text: str) -> str:
    return "".join(c if keep(c) else ascii(c)[1:-1] for c in text)


def listing(items: Iterable[object], most: int = 10) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def first_of(shown: Collection[object], total: int) -> str:
    """`a, b and 7 more`, when only the first of so many items are at hand."""
    rest = [f"{total - len(shown):,} more"] if total > len(shown) else []
    return listing([*shown, *rest], len(shown) + 1)


def quoted(items: Iterable[object], most: int = 10) -> str:
    return listing(map(quote, items), most)


def count(number: int, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_rows(rows: Collection[object]) -> str:
    """`row 3`, or `rows 0, 1, 2, 3, 4 and 95 more`."""
    shown = list(itertools.islice(rows, _LISTED_ROWS))
    return f"row{'' if len(rows) == 1 else 's'} {first_of(shown, len(rows))}"

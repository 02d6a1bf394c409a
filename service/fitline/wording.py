"""Puts users' names and values into messages without echoing bulk data."""

import itertools
import re
from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches

_LONGEST_QUOTE = 60
_LISTED_ROWS = 5
# Comparing names takes time in the square of their length.
_LONGEST_COMPARED = 60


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


def nearest(typed: str, names: Iterable[str]) -> str | None:
    """The name that this is likely a slip for. `by` is none for `y`, nor `week_1` for `week_2`."""
    wanted = _skeleton(typed)
    if not wanted:
        return None
    numbers = re.findall(r"\d+", typed)
    alike = {_skeleton(name): name for name in names if re.findall(r"\d+", name) == numbers}
    if wanted in alike or len(wanted) < 3:
        return alike.get(wanted)
    close = get_close_matches(wanted, [name for name in alike if len(name) > 2], n=1, cutoff=0.7)
    if not close and len(wanted) > 3:  # A name cut short, or with its unit left off.
        close = [name for name in alike if name.startswith(wanted)]
    return alike[close[0]] if len(close) == 1 else None


def _skeleton(name: str) -> str:
    """Without case, punctuation or doubled letters."""
    letters = filter(str.isalnum, name[:_LONGEST_COMPARED].casefold())
    return "".join(letter for letter, _ in itertools.groupby(letters))

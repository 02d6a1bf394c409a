"""`normalised` in SQL, as far as it can lead to the spellings that a model knows.

No database folds case as Python does, and each does it by its own settings. So the query lists the
characters that matter.
"""

import unicodedata
from collections.abc import Collection
from functools import cache

from fitline.operations.sql.arithmetic import Arithmetic
from fitline.operations.sql.values import Value

_HALF_AND_FULL_WIDTH = range(0xFF00, 0xFFF0)
_CASED = range(0x80, 0x1E944)


def decomposed(text: str) -> str:
    """The other spelling of an accent, which SQLite cannot compose."""
    return unicodedata.normalize("NFD", text)


def _folded(character: str) -> str:
    folded = unicodedata.normalize("NFKC", character).casefold()
    return " " if folded.isspace() else folded


@cache
def _variants() -> dict[str, str]:
    """The characters that are another in a different case or width."""
    cased = (one for one in map(chr, _CASED) if one != one.casefold() == _folded(one))
    return {one: _folded(one) for one in (*cased, *map(chr, _HALF_AND_FULL_WIDTH))}


def normalised(
    sql: Arithmetic, text: Value, levels: Collection[str], *, stop: bool = True
) -> Value:
    """Equal to a level's `normalised` form wherever the text's is. `stop` drops a final one."""
    written = set().union(*levels)
    written |= {c for one in written for c in decomposed(one) + one.swapcase()}
    changes = {one: _folded(one) for one in sorted(written) if not one.isascii()}
    alphabet = {".", *(c for one in written for c in _folded(one))}
    changes |= {one: to for one, to in _variants().items() if to in alphabet}
    if any("ss" in level.casefold() for level in levels):
        changes |= {"ß": "ss", "ẞ": "ss"}
    for one, to in changes.items():
        if len(to) > 1:
            text = sql("replace($0, $1, $2)", text, one, to)
    pairs = {one: to for one, to in changes.items() if len(to) == 1 and to != one}
    text = text if stop else sql("($0 || '.')", text)
    return sql("lower($0)", sql(sql.dialect.respelt, text, "".join(pairs), "".join(pairs.values())))

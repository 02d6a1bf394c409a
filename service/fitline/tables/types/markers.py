"""The cells that stand for a missing value."""

import re
from collections.abc import Callable, Sequence

from fitline.errors import InvalidError
from fitline.tables.table import ColumnRequest
from fitline.tables.types.cells import ANYWHERE, FIRST_MARKERS, PLACEHOLDERS, Cell
from fitline.tables.types.parsing import parse_number
from fitline.wording import quote, quoted

_CODE = re.compile("[A-Z]{2,5}")
# Short words in capitals that are not codes, so that NA beside them is plainly a gap.
_WORDS = re.compile("YES|NO|MALE|MAN|WOMAN|MEN|WOMEN|LOW|MID|MED|HIGH|ON|OFF|PASS|FAIL|TRUE|FALSE")


def missing_markers(request: ColumnRequest) -> frozenset[str]:
    """Those that hold in a column of any type."""
    if request.na_values is not None:
        return frozenset(["", *(marker.strip() for marker in request.na_values)])
    return FIRST_MARKERS if request.predates_conventions else ANYWHERE


def placeholders(request: ColumnRequest) -> frozenset[str]:
    """Those that hold only if the column is numbers or dates."""
    is_settled = request.na_values is not None or request.predates_conventions
    return frozenset() if is_settled or request.is_category else PLACEHOLDERS


def missing_test(request: ColumnRequest) -> Callable[[Cell, str], bool]:
    markers = missing_markers(request)
    # The marker -999 also stands for -999.0, which is all that a Parquet file could hold.
    numbers = set(map(_plain, request.na_values or ())) - {None}
    return lambda cell, text: (
        text in markers or cell != cell or bool(numbers and _plain(text) in numbers)
    )


def _plain(text: str) -> float | None:
    """The number that the text spells, if it can spell only one."""
    meaning = parse_number(text.strip())
    return next(iter(meaning.values.values())) if meaning and len(meaning.values) == 1 else None


def refuse_na_among_codes(name: str, levels: Sequence[str]) -> None:
    codes = [level for level in levels if _CODE.fullmatch(level) and not _WORDS.fullmatch(level)]
    if 2 * len(codes) > len(levels):
        raise InvalidError(
            "ambiguous_missing",
            f'Column {quote(name)} holds "NA" among codes such as {quoted(codes[:3])}, so it may '
            f"be a level or a gap. Set `na_values` to {{{quote(name)}: []}} to keep it as a "
            f'level, or to {{{quote(name)}: ["NA"]}} if it means missing.',
        )

"""Column names: what a header gives, and which of them a caller means."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches

from fitline.errors import InvalidError, TooLargeError
from fitline.wording import quote, quoted

MAX_COLUMNS = 20_000
_NO_NAME = re.compile(r"|Unnamed: \d+(?:\.\d+)?|__index_level_\d+__")
# Comparing names for a suggestion takes time in the square of their length.
_LONGEST_COMPARED = 60


def find(wanted: str, names: Sequence[str], role: str = "The request") -> str | None:
    """The name itself, else the one that differs in case or padding alone. Two is an error."""
    if wanted in names:
        matches = [wanted] * names.count(wanted)
    else:
        normalised = _normalise(wanted)
        matches = [name for name in names if _normalise(name) == normalised]
    if len(matches) > 1:
        mend = "Rename all but one." if len(set(matches)) == 1 else "Spell it as the table does."
        raise InvalidError(
            "ambiguous_column",
            f"{role} names {quote(wanted)}, which matches {len(matches)} columns: "
            f"{quoted(matches)}. {mend}",
        )
    return matches[0] if matches else None


def resolve(wanted: str, names: Sequence[str], role: str) -> str:
    """As `find`, but no match is an error too. `role` opens the message: "`target`"."""
    found = find(wanted, names, role)
    if found is not None:
        return found
    by_key = {_normalise(name)[:_LONGEST_COMPARED]: name for name in names}
    nearest = get_close_matches(_normalise(wanted)[:_LONGEST_COMPARED], by_key, n=1, cutoff=0.5)
    hint = f" Did you mean {quote(by_key[nearest[0]])}?" if nearest else ""
    known = f"The columns are {quoted(names)}." if names else "The table has no columns."
    raise InvalidError(
        "unknown_column", f"{role} names {quote(wanted)}, which is not a column.{hint} {known}"
    )


def name_columns(header: Sequence[str]) -> tuple[list[str], frozenset[str]]:
    """The names, trimmed, and those among them that were made up. Repeated names stay repeated."""
    check_width(len(header))
    names = [cell.strip() for cell in header]
    taken = set(names)
    if len(taken) < len(names):
        uses = Counter(names)
        pairs = zip(names, header, strict=True)
        names = [cell if name and uses[name] > 1 else name for name, cell in pairs]
    unnamed = set()
    for position, name in enumerate(names):
        if _NO_NAME.fullmatch(name):
            made_up = f"unnamed_{position + 1}"
            while made_up in taken:
                made_up += "_"
            names[position] = made_up
            unnamed.add(made_up)
    return names, frozenset(unnamed)


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise TooLargeError(
            "too_many_columns",
            f"The table has more than the limit of {MAX_COLUMNS:,} columns. "
            "Send only the columns that the model needs, with one row for each observation.",
        )


def _normalise(name: str) -> str:
    """numpy, among others, writes `# ` before the first name."""
    return " ".join(name.split()).removeprefix("# ").casefold()

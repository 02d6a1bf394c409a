"""Column names: what a header gives, and which of them a caller means."""

import re
from collections import Counter
from collections.abc import Container, Sequence

from fitline.errors import InvalidError, TooLargeError
from fitline.wording import nearest, quote, quoted

MAX_COLUMNS = 20_000
_NO_NAME = re.compile(r"|Unnamed: \d+(?:\.\d+)?|__index_level_\d+__")


def find(wanted: str, names: Sequence[str], role: str = "The request") -> str | None:
    """The name itself, else the one that differs in case or padding alone. Two is an error."""
    if wanted in names:
        matches = [wanted] * names.count(wanted)
    else:
        normalised = normalise(wanted)
        matches = [name for name in names if normalise(name) == normalised]
    if len(matches) > 1:
        mend = "Rename all but one." if len(set(matches)) == 1 else "Spell it as the table does."
        raise InvalidError(
            "ambiguous_column",
            f"{role} names {quote(wanted)}, which matches {len(matches)} columns: "
            f"{quoted(matches)}. {mend}",
        )
    return matches[0] if matches else None


def resolve(wanted: str, names: Sequence[str], role: str, taken: Container[str] = ()) -> str:
    """As `find`, but no match is an error too. `role` opens the message: "`target`".

    The names that are `taken` for something else are never suggested."""
    found = find(wanted, names, role)
    if found is not None:
        return found
    near = nearest(wanted, (name for name in names if name not in taken))
    hint = f" Did you mean {quote(near)}?" if near else ""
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


def normalise(name: str) -> str:
    """numpy, among others, writes `# ` before the first name."""
    return " ".join(name.split()).removeprefix("# ").casefold()

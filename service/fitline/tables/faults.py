"""The errors for a file that cannot be read, which the readers share."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from fitline.contract.options import ReadOptions
from fitline.errors import InvalidError, UnreadableError
from fitline.wording import quote

POLARS_FAULTS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


@contextmanager
def reading(format_name: str, *others: type[Exception]) -> Iterator[None]:
    """Turns what polars makes of a damaged file, and the `others`, into one clear error."""
    faults: tuple[type[BaseException], ...] = (*POLARS_FAULTS, ValueError, *others)
    try:
        yield
    except pl.exceptions.DuplicateError:
        raise InvalidError(
            "ambiguous_column", f"Two columns of the {format_name} file share a name. Rename one."
        ) from None
    except MemoryError:
        raise
    except faults as fault:
        raise damaged(format_name) from fault


def damaged(format_name: str) -> UnreadableError:
    return UnreadableError(
        "unreadable_file",
        f"The {format_name} file is damaged or cut short, or uses a feature that is not "
        "supported, such as encryption. Save it again, or send the table as CSV in UTF-8.",
    )


def refuse_column_names(options: ReadOptions, format_name: str) -> None:
    if options.column_names:
        raise InvalidError(
            "unexpected_header",
            f"`column_names` is set, but every {format_name} file has names of its own. Use those.",
        )


def nested_column(name: str) -> InvalidError:
    return InvalidError(
        "nested_cell",
        f"Column {quote(name)} holds lists or records. Spread it over plain columns, "
        "or leave it out of the model.",
    )

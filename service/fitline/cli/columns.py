"""`fitline columns`."""

from collections.abc import Iterator
from typing import Any

from fitline.cli import remote, terminal
from fitline.cli.files import open_input
from fitline.cli.flags import given_options, in_flag_terms, with_flags
from fitline.cli.loading import loading
from fitline.cli.predict import Rows
from fitline.contract.columns import Columns, ColumnsOptions, ColumnSummary, Value
from fitline.formatting.numbers import number, plain
from fitline.formatting.text import shorten, wrap
from fitline.wording import count, quote, truncate


@with_flags(ColumnsOptions)
@terminal.exit_on_error
def columns(
    file: Rows,
    as_json: terminal.AsJson = False,
    url: remote.Url = None,
    api_key: remote.ApiKey = None,
    **flags: Any,
) -> None:
    """Show how a fit would read each column of a file."""
    from fitline.requests.validation import validate

    options, rows = validate(ColumnsOptions, given_options(flags)), open_input(file)
    if url is None:
        with loading():
            from fitline.operations.columns import describe_columns
            from fitline.tables.files import read_file

        answer = describe_columns(read_file(rows, options), options)
    else:
        with remote.connected(url, api_key) as client:
            answer = client.columns(rows, **options.model_dump(exclude_unset=True))
    terminal.warn(answer.warnings)
    terminal.show(terminal.as_json(answer) if as_json else "\n".join(_lines(answer)))


def _lines(answer: Columns) -> Iterator[str]:
    yield terminal.bold(f"{count(answer.n_rows, 'row')}, {count(len(answer.columns), 'column')}")
    rows = [_cells(column) for column in answer.columns]
    yield from terminal.table(["Column", "Read as", "Gaps", "Values"], rows, numbers=(2,))
    notes = [one.problem.message for one in answer.columns if one.problem]
    notes += [
        f"{quote(one.name)} {one.left_out}, so it is a feature only if you name it."
        for one in answer.columns
        if one.left_out
    ]
    yield from [""] * bool(notes)
    for note in notes:
        yield from wrap(in_flag_terms(note), terminal.width(), "- ", "  ")


def _cells(column: ColumnSummary) -> list[str]:
    name = shorten(column.name, 28)
    if column.kind is None:
        return [name, "unreadable", "", ""]
    kind = f"{column.kind} ({column.unit})" if column.unit else column.kind
    values = ", ".join(map(_spelt, column.examples))
    if column.n_levels is not None:
        kind, more = "category", ", ..." * (column.n_levels > len(column.examples))
        values = f"{count(column.n_levels, 'level')}: {truncate(values + more, 32)}"
    elif column.low is not None:
        values = f"{_spelt(column.low)} to {_spelt(column.high)}"
    return [name, kind, str(column.n_missing), values]


def _spelt(value: Value) -> str:
    if isinstance(value, float):
        return plain(number(value, 7, padded=False))
    return value if isinstance(value, str) else str(value).lower()

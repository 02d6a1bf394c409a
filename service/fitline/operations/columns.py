"""Says how a fit would read each column of a table."""

from collections.abc import Iterator, Sequence

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.columns import Columns, ColumnsOptions, ColumnSummary, Value
from fitline.contract.options import FitOptions
from fitline.design.plan import column_requests, why_left_out, why_no_header, why_useless
from fitline.errors import InvalidError
from fitline.fitting.caveats import Caveat
from fitline.formatting.text import shorten
from fitline.tables.labels import label
from fitline.tables.table import (
    Column,
    ColumnRequest,
    Convention,
    Kind,
    NumberColumn,
    Table,
    TextColumn,
)

_EXAMPLES = 4
_EXAMPLE_ROWS = 1000
_LONGEST_EXAMPLE = 60
# Each costs further readings of the file.
MOST_PROBLEMS = 20


def describe_columns(table: Table, options: ColumnsOptions) -> Columns:
    """A column that cannot be read gets a `problem`, since a fit may well do without it."""
    as_fit = FitOptions(categorical=options.categorical, na_values=options.na_values)
    requests, columns, problems = column_requests(table, as_fit), [], []
    for request, cells in zip(requests, _read_each(table, requests), strict=True):
        if isinstance(cells, InvalidError):
            problems.append(cells)
            if len(problems) > MOST_PROBLEMS:
                raise problems[0]
        columns.append(_summary(table, request, cells))
    warnings = [Caveat(*warning).notice() for warning in table.warnings]
    return Columns(n_rows=table.n_rows, columns=columns, warnings=warnings)


def shown(value: float | None, kind: Kind) -> float | str | None:
    """An end of a column's range."""
    if value is None or kind == "boolean":
        return None
    return label(value, kind) if kind == "date" else value


def unit_of(kind: Kind, convention: Convention | None) -> str | None:
    return (convention.unit or None) if convention and kind == "number" else None


def _read_each(table: Table, requests: Sequence[ColumnRequest]) -> Iterator[Column | InvalidError]:
    try:
        yield from table.read(requests)
    except InvalidError as error:
        if len(requests) == 1:
            yield error
        else:
            yield from _read_each(table, requests[: len(requests) // 2])
            yield from _read_each(table, requests[len(requests) // 2 :])


def _summary(table: Table, request: ColumnRequest, cells: Column | InvalidError) -> ColumnSummary:
    reason = why_no_header(table, request.name)
    if not (reason or isinstance(cells, InvalidError) or request.is_category) and table.n_rows:
        reason = why_useless(request.name, cells)
    summary = ColumnSummary(name=request.name, left_out=why_left_out(reason) if reason else None)
    if isinstance(cells, InvalidError):
        return summary.model_copy(update={"problem": Notice(code=cells.code, message=cells.detail)})
    facts = _text(cells) if isinstance(cells, TextColumn) else _numbers(cells, request.is_category)
    return summary.model_copy(update=facts)


def _text(cells: TextColumn) -> dict[str, object]:
    present = cells.codes[cells.codes >= 0]
    first = list(dict.fromkeys(present[:_EXAMPLE_ROWS].tolist()))[:_EXAMPLES]
    return {
        "kind": "text",
        "n_missing": len(cells.codes) - len(present),
        "n_levels": len(cells.levels),
        "examples": [shorten(cells.levels[code], _LONGEST_EXAMPLE) for code in first],
    }


def _numbers(cells: NumberColumn, is_category: bool) -> dict[str, object]:
    kind, present = cells.kind, cells.values[~np.isnan(cells.values)]
    first = list(dict.fromkeys(present[:_EXAMPLE_ROWS].tolist()))[:_EXAMPLES]
    ends = (float(present.min()), float(present.max())) if len(present) else (None, None)
    examples: list[Value] = [bool(one) if kind == "boolean" else shown(one, kind) for one in first]
    return {
        "kind": kind,
        "unit": unit_of(kind, cells.convention),
        "n_missing": len(cells.values) - len(present),
        "low": shown(ends[0], kind),
        "high": shown(ends[1], kind),
        "n_levels": len(np.unique(present)) if is_category else None,
        "examples": examples,
    }

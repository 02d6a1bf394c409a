"""Writes one synthetic table in each format, and reads tables back as plain lists."""

import csv
import datetime as dt
import io
import random

import polars as pl
import pytest
import xlsxwriter

from fitline.contract.options import ReadOptions
from fitline.errors import FitlineError
from fitline.tables.files import read_file
from fitline.tables.json_table import table_from_json
from fitline.tables.table import ColumnRequest, TextColumn


def from_json(data, **options):
    return table_from_json(data, ReadOptions(**options))


def from_file(content, max_bytes=2**30, **options):
    content = content.encode() if isinstance(content, str) else content
    return read_file(content, ReadOptions(**options), max_bytes=max_bytes)


def column(table, name="x", **request):
    return table.read([ColumnRequest(name, **request)])[0]


def raw_cells(table, name):
    """A CSV column as text, before padding, types and missing markers apply."""
    at = table.names.index(name)
    return table._rows.as_text([at])[at].fill_null("").to_list()


def listed(typed):
    if isinstance(typed, TextColumn):
        return [typed.levels[code] if code >= 0 else None for code in typed.codes]
    return [None if value != value else value for value in typed.values.tolist()]


def contents(table):
    columns = table.read([ColumnRequest(name) for name in table.names])
    return dict(zip(table.names, map(listed, columns), strict=True))


def outcome(read, *args, **kwargs):
    """All that shows of a table, to the sign of a zero, or else its error."""
    try:
        table = read(*args, **kwargs)
        columns = table.read([ColumnRequest(name) for name in table.names])
    except FitlineError as error:
        return error.code, str(error)
    places = [table.place(row, table.names[0]) for row in range(table.n_rows)]
    return [(repr(listed(one)), one.markers) for one in columns], places, table.empty_rows


def refusal(action, *args, **kwargs):
    with pytest.raises(FitlineError) as caught:
        action(*args, **kwargs)
    return caught.value


def to_csv(columns, **dialect):
    out = io.StringIO(newline="")
    csv.writer(out, **dialect).writerows([columns, *zip(*columns.values(), strict=True)])
    return out.getvalue().encode()


def workbook(sheets, **options):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"default_date_format": "dd/mm/yyyy", **options}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return out.getvalue()


def written(columns, method, **options):
    out = io.BytesIO()
    getattr(pl.DataFrame(columns), method)(out, **options)
    return out.getvalue()


def _as_json(columns):
    return {
        name: [cell.isoformat() if isinstance(cell, dt.date) else cell for cell in cells]
        for name, cells in columns.items()
    }


FORMATS = {
    "json": lambda columns: from_json(_as_json(columns)),
    "csv": lambda columns: from_file(to_csv(columns)),
    "tsv": lambda columns: from_file(to_csv(columns, delimiter="\t")),
    "xlsx": lambda columns: from_file(
        workbook({"Data": [list(columns), *zip(*columns.values(), strict=True)]})
    ),
    "parquet": lambda columns: from_file(written(columns, "write_parquet")),
    "arrow": lambda columns: from_file(written(columns, "write_ipc", compression="lz4")),
    "stream": lambda columns: from_file(written(columns, "write_ipc_stream", compression="zstd")),
}


def refused_with_a_bit_flipped(content, tries):
    """How many of the damaged copies are refused. Any error but ours gets through."""
    chance, refused = random.Random(0), 0
    for _ in range(tries):
        changed = bytearray(content)
        changed[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
        try:
            contents(from_file(bytes(changed)))
        except FitlineError:
            refused += 1
    return refused

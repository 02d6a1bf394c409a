"""A whole CSV file as a table: one typed read, and a second only of the columns that need it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from fitline.contract.options import ReadOptions
from fitline.tables import grid
from fitline.tables.base import SourceTable
from fitline.tables.content import Content
from fitline.tables.csv import decoding
from fitline.tables.csv.layout import float_columns, sniff
from fitline.tables.csv.rows import CsvRows, is_blank
from fitline.tables.table import Column, ColumnRequest, Table
from fitline.tables.types.notation import Notation
from fitline.tables.types.series import type_series
from fitline.wording import quote


def read_csv(source: bytes | Path, content: Content, options: ReadOptions, max_bytes: int) -> Table:
    encoding = decoding.encoding_of(content, options.encoding)
    text = decoding.as_utf8(content, encoding.name)
    if isinstance(text, bytes):  # It may have been recoded, and then differs from the file.
        source = text
    decoding.refuse_binary(text)
    try:
        layout, sample = sniff(source, options)
        notation = Notation(options, lambda: sample, semicolons=layout.separator == ";")
        if notation.decimal == ",":
            layout = replace(layout, floats=float_columns(sample, ","), decimal=",")
        elif notation.decimal is None:
            layout = replace(layout, floats=frozenset())
        rows = CsvRows(source, text, layout, max_bytes)
    except UnicodeError:
        raise decoding.undecodable(text) from None
    table = _CsvTable(layout.header, rows, notation)
    table.separator, table.decimal = layout.separator, notation.decimal
    table.warnings = [*encoding.warnings, *rows.warnings]
    return table


class _CsvTable(SourceTable):
    def __init__(self, header: Sequence[str], rows: CsvRows, notation: Notation) -> None:
        self._kept = [
            at
            for at, name in enumerate(header)
            if name.strip() or not is_blank(rows.columns[at]).all()
        ]
        super().__init__([header[at] for at in self._kept])
        self.n_rows, self.empty_rows = rows.n_rows, rows.empty_rows
        self._rows, self._notation = rows, notation

    def read(self, requests: Sequence[ColumnRequest]) -> list[Column]:
        positions = [self._kept[self._position(request.name)] for request in requests]
        wanted = list(zip(positions, requests, strict=True))
        numbers = [self._as_numbers(at, request) for at, request in wanted]
        others = [at for at, column in zip(positions, numbers, strict=True) if not column]
        texts = self._rows.as_text(others)
        columns = [
            column or type_series(texts[at], request, self._notation, self.place)
            for column, (at, request) in zip(numbers, wanted, strict=True)
        ]
        if self._uses_last_row(requests):
            last_row = [text[-1] for text in self._rows.text_columns()]
            grid.refuse_total(last_row, columns, f"row {self.n_rows - 1}")
        return columns

    def as_sent(self, positions: Sequence[int]) -> list[pl.Series]:
        texts = self._rows.as_text([self._kept[at] for at in positions])
        return [text.alias("").replace("", None) for text in texts.values()]

    def place(self, row: int, name: str) -> str:
        return f"row {row} (line {self._rows.line(row)}), column {quote(name)}"

    def _as_numbers(self, at: int, request: ColumnRequest) -> Column | None:
        needs_text = request.reading or request.kind not in (None, "number")
        return None if needs_text else self._rows.as_numbers(at, request)

"""The cells of an xlsx workbook's sheets, read by fastexcel, each as the type it was stored as."""

import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

import fastexcel
import numpy as np
import polars as pl
from numpy.typing import NDArray

from fitline.errors import TooLargeError, UnsupportedMediaError
from fitline.tables.content import CELL_BYTES, check_decoded, check_size
from fitline.tables.faults import damaged
from fitline.tables.types.cells import Cell, Day, Span
from fitline.tables.types.parsing import parse_date

_ZIP_FAULTS = (BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
FAULTS = (fastexcel.FastExcelError, *_ZIP_FAULTS)

_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,10})"[^>/]*>')
_HARMLESS_AREA = 2**22
_SPARSEST = 100
# How fastexcel spells a stored number. Text such as 007, 1.50 or a long identifier is unlike it.
_AS_STORED = r"^-?(0|[1-9]\d{0,14})(\.\d{0,8}[1-9])?$"
_GROUPED_OR_COMMA = r"\d,\d|\d\.\d{3}\.\d|\d\.\d\d0$"
# What fastexcel reports of an error, date or time that it was asked to read as a number.
_NOT_A_NUMBER = re.compile(r"got '(?:Error\((\w+)|DateTime\(.*value: ([^,]+),.*type: (\w+))")
_ERRORS = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?"}


def open_workbook(source: bytes | Path, max_bytes: int) -> fastexcel.ExcelReader:
    with ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source) as archive:
        if not any(name.endswith("workbook.xml") for name in archive.namelist()):
            raise UnsupportedMediaError(
                "unsupported_file",
                "The file is a zip archive, but not an xlsx workbook. Unpack it and send the "
                "table itself; save an ods, xlsb or Numbers file as xlsx or CSV.",
            )
        parts = archive.infolist()
        if any(part.compress_type not in (0, 8) for part in parts):  # Stored, or deflated.
            raise damaged("xlsx")
        check_size(sum(part.file_size for part in parts), max_bytes, "Once unpacked, the workbook")
        for part in parts:  # Reading a part also checks the size that it declares.
            with archive.open(part) as xml:
                _check_extent(xml, max_bytes)
    # Given a path, fastexcel would go by the file's name.
    return fastexcel.read_excel(source if isinstance(source, bytes) else source.read_bytes())


def _check_extent(xml: IO[bytes], max_bytes: int) -> None:
    """fastexcel allocates the whole rectangle up to a sheet's farthest cell, with no limit."""
    width = height = filled = 0
    block = b""
    while more := xml.read(2**16):
        block = block[-100:] + more
        if found := _FILLED_CELL.findall(block):
            width = max(width, *map(_column_number, {letters for letters, _ in found}))
            height = max(height, *map(int, {row for _, row in found}))
            filled += len(found)
    if width * height > max(_HARMLESS_AREA, _SPARSEST * filled):
        raise TooLargeError(
            "stray_cell",
            f"A sheet of the workbook is nearly empty, yet has cells as far as row {height:,} and "
            f"column {column_letters(width)}. Delete those that lie far from the table.",
        )
    check_decoded(width * height * CELL_BYTES, max_bytes)


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def column_letters(number: int) -> str:
    return column_letters((number - 1) // 26) + chr(65 + (number - 1) % 26) if number else ""


def sheet_cells(
    book: fastexcel.ExcelReader, name: str, decimal: str | None
) -> tuple[NDArray[np.object_], bool]:
    """Rows by columns from A1 on, with None where blank; and whether the sheet is visible.

    fastexcel gives a column one type. As text it rounds numbers, and as numbers it parses text,
    so the sheet is read both ways.
    """

    def load(dtype: fastexcel.DType) -> fastexcel.ExcelSheet:
        return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)

    sheet = load("float")
    is_visible = sheet.visible == "visible"
    if not sheet.width:
        return np.empty((0, 0), object), is_visible
    shape, left = (sheet.width, sheet.height), sheet.selected_columns[0].absolute_index
    batch, misfits = sheet.to_arrow_with_errors()
    del sheet
    numbers, texts = _stacked(pl.DataFrame(batch)), _stacked(load("string").to_polars())
    is_number = numbers.is_not_null() & texts.str.contains(_AS_STORED)
    if decimal == "," or texts.str.contains(_GROUPED_OR_COMMA).any():
        # Here the text 1.234 may be over a thousand. Only a stored number converts to a boolean.
        is_number &= _stacked(load("boolean").to_polars()).is_not_null()
    cells = np.full(len(texts), None, object)
    for values, chosen in ((texts, texts.str.contains(r"\S") & ~is_number), (numbers, is_number)):
        cells[chosen.arg_true().to_numpy()] = values.filter(chosen).to_numpy()
    grid = cells.reshape(shape).T
    for position, cell in _errors_and_dates(misfits, grid):
        grid[position] = cell
    return np.hstack([np.full((len(grid), left), None, object), grid]), is_visible


def _stacked(frame: pl.DataFrame) -> pl.Series:
    return pl.concat(frame.get_columns(), rechunk=False)


def _errors_and_dates(
    misfits: fastexcel.CellErrors | None, grid: NDArray[np.object_]
) -> Iterator[tuple[tuple[int, int], Cell]]:
    for misfit in misfits.errors if misfits else ():
        if found := _NOT_A_NUMBER.match(misfit.detail, len("Expected float but ")):
            error, days, kind = found.groups()
            position = misfit.offset_position
            if error:
                yield position, _ERRORS.get(error, f"#{error.upper()}!")
            elif (
                kind == "DateTime"
                and float(days) >= 1
                and (day := parse_date(grid[position] or ""))
            ):
                yield position, Day(day.values[""])
            else:  # A time of day or a duration.
                yield position, Span(float(days))

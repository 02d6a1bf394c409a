"""The cells of a workbook's sheets, read by fastexcel, each as the type it was stored as."""

import re
from collections.abc import Iterator

import fastexcel
import numpy as np
import polars as pl
from numpy.typing import NDArray

from fitline.tables.types.cells import Cell, Day, Span
from fitline.tables.types.parsing import parse_date

# How fastexcel spells a stored number. Text such as 007, 1.50 or a long identifier is unlike it.
_AS_STORED = r"^-?(0|[1-9]\d{0,14})(\.\d{0,8}[1-9])?$"
_GROUPED_OR_COMMA = r"\d,\d|\d\.\d{3}\.\d|\d\.\d\d0$"
# What fastexcel reports of an error, date or time that it was asked to read as a number.
_NOT_A_NUMBER = re.compile(r"got '(?:Error\((\w+)|DateTime\(.*value: ([^,]+),.*type: (\w+))")
_ODS_DURATION = re.compile(r'DurationIso\("(-?)PT(\d+)H(\d+)M(\d+(?:\.\d+)?)S')
_ERRORS = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?"}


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
        if found := _ODS_DURATION.search(misfit.detail):
            hours, minutes, seconds = (float(found[1] + part) for part in found.groups()[1:])
            yield misfit.offset_position, Span((3600 * hours + 60 * minutes + seconds) / 86_400)
        elif found := _NOT_A_NUMBER.match(misfit.detail, len("Expected float but ")):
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

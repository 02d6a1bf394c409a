"""The cells of a workbook's sheets, read by fastexcel, each as the type it was stored as."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter

import fastexcel
import numpy as np
import polars as pl
from numpy.typing import NDArray

from fitline.tables.excel.extents import Workbook
from fitline.tables.labels import END_DAY
from fitline.tables.types.cells import Cell, Day, Span
from fitline.tables.types.series import cells_of

BLANK, NUMBER, DAY, SPAN, FIRST_TEXT = range(5)
MILLISECONDS_A_DAY = 86_400_000
# How fastexcel spells a stored number. Text such as 007, 1.50 or a long identifier is unlike it.
_AS_STORED = r"^-?(0|[1-9]\d{0,14})(\.\d{0,8}[1-9])?$"
_GROUPED_OR_COMMA = r"\d,\d|\d\.\d{3}\.\d|\d\.\d\d0$"
# What fastexcel reports of a cell that it was asked to read as a number.
_TEXT = r"""^Expected float but got '(?:Shared)?String\("(.*)"\)'$"""
_MOMENT = r"^Expected float but got 'DateTime\(.*?value: ([^,]+),"
_ERROR = re.compile(r"Expected float but got 'Error\((\w+)")
_ODS_DURATION = re.compile(r'DurationIso\("(-?)PT(\d+)H(\d+)M(\d+(?:\.\d+)?)S')
_ESCAPE = re.compile(r"\\(?:u\{(\w+)\}|(.))")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "0": "\0"}
_ERRORS = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?"}
_EPOCH, _DAYS_TO_1904 = 25_569, 1462  # 1970-01-01 and 1904-01-01, as Excel counts
_ROWS_AT_ONCE = 256


@dataclass
class Sheet:
    """Columns by rows, from the first filled column and row 1 on."""

    kinds: NDArray[np.int32]  # from FIRST_TEXT on, positions in `texts`
    values: NDArray[np.float64]  # of numbers; of dates and spans, in days
    texts: list[Cell]
    left: int = 0
    is_visible: bool = True

    def cells(self, columns: int | Sequence[int], rows: int | slice) -> list[Cell]:
        """Of one column or one row."""
        kinds, values = self.kinds[columns, rows].tolist(), self.values[columns, rows].tolist()
        return [
            value if kind == NUMBER else self._cell(kind, value)
            for kind, value in zip(kinds, values, strict=True)
        ]

    def rows(self, columns: Sequence[int], start: int, end: int) -> Iterator[list[Cell]]:
        end = min(end, self.kinds.shape[1])
        for first in range(start, end, _ROWS_AT_ONCE):
            some = slice(first, min(end, first + _ROWS_AT_ONCE))
            yield from map(list, zip(*(self.cells(at, some) for at in columns), strict=True))

    def write(
        self, places: NDArray[np.intp], texts: Sequence[str], codes: NDArray[np.int32]
    ) -> None:
        kinds = np.arange(len(texts)) + len(self.texts)
        kinds[[not text.strip() for text in texts]] = BLANK
        self.kinds.flat[places] = kinds[codes]
        self.texts += texts

    def _cell(self, kind: int, value: float) -> Cell:
        return Day(value) if kind == DAY else Span(value) if kind == SPAN else self.texts[kind]


def read_sheet(book: Workbook, name: str, decimal: str | None) -> Sheet:
    """fastexcel gives a column one type. As numbers, it reports the cells that are none, but
    parses text such as 007. Where that may have happened, the sheet is read again as text."""

    def load(dtype: fastexcel.DType) -> fastexcel.ExcelSheet:
        return book.reader.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)

    loaded = load("float")
    shape = loaded.width, loaded.height
    sheet = Sheet(np.zeros(shape, np.int32), np.zeros(shape), [None] * FIRST_TEXT)
    sheet.is_visible = loaded.visible == "visible"
    if not loaded.width:
        return sheet
    sheet.left = loaded.selected_columns[0].absolute_index
    batch, misfits = loaded.to_arrow_with_errors()
    del loaded
    for at, column in enumerate(pl.DataFrame(batch)):
        sheet.kinds[at], sheet.values[at] = column.is_not_null().to_numpy(), column.to_numpy()
    is_number = sheet.kinds.ravel() == NUMBER
    n_texts, unknown = _place_misfits(sheet, misfits.errors if misfits else [])
    if n_texts < book.most_texts or len(unknown) or (np.abs(sheet.values) >= 1e15).any():
        texts = _stacked(load("string"))
        is_stored = is_number & _matches(texts, _AS_STORED)
        if decimal == "," or texts.str.contains(_GROUPED_OR_COMMA).any():
            # Here the text 1.234 may be over a thousand. Only a stored number makes a boolean.
            is_stored &= _stacked(load("boolean")).is_not_null().to_numpy()
        places = np.concatenate([np.flatnonzero(is_number & ~is_stored), unknown])
        cells = cells_of(texts.gather(places).fill_null(""))
        sheet.write(places, list(map(str, cells.distinct)), cells.codes)
    return sheet


def _stacked(loaded: fastexcel.ExcelSheet) -> pl.Series:
    return pl.concat(loaded.to_polars().get_columns(), rechunk=False)


def _matches(texts: pl.Series, pattern: str) -> NDArray[np.bool_]:
    return texts.str.contains(pattern).fill_null(False).to_numpy()


def _place_misfits(
    sheet: Sheet, misfits: Sequence[fastexcel.CellError]
) -> tuple[int, NDArray[np.intp]]:
    """Gives how many were text, and the places of those that only the sheet's text can tell."""
    positions = chain.from_iterable(map(attrgetter("offset_position"), misfits))
    rows, columns = np.fromiter(positions, np.intp).reshape(-1, 2).T
    places = columns * sheet.kinds.shape[1] + rows
    cells = cells_of(pl.Series(list(map(attrgetter("detail"), misfits)), dtype=pl.String))
    details = pl.Series(cells.distinct, dtype=pl.String)
    texts = [_unescaped(text or "") for text in details.str.extract(_TEXT).to_list()]
    is_text = _matches(details, _TEXT)
    kinds, values = _moments(details)
    is_unknown = ~is_text & (kinds == BLANK)
    for at in np.flatnonzero(is_unknown).tolist():
        if found := _ODS_DURATION.search(details[at]):
            hours, minutes, seconds = (float(found[1] + part) for part in found.groups()[1:])
            kinds[at], values[at] = SPAN, (3600 * hours + 60 * minutes + seconds) / 86_400
        elif found := _ERROR.match(details[at]):
            texts[at] = _ERRORS.get(found[1], f"#{found[1].upper()}!")
        is_unknown[at] = found is None
    sheet.write(places, texts, cells.codes)
    sheet.kinds.flat[places] += kinds[cells.codes]
    sheet.values.flat[places] = values[cells.codes]
    return int(np.count_nonzero(is_text[cells.codes])), places[is_unknown[cells.codes]]


def _unescaped(text: str) -> str:
    """From the way that Rust quotes it."""
    if "\\" not in text:
        return text
    return _ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else _ESCAPED.get(m[2], m[2]), text)


def _moments(details: pl.Series) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Which are dates, which are times of day or durations, and their days."""
    serials = details.str.extract(_MOMENT).cast(pl.Float64).to_numpy()
    days = serials + _DAYS_TO_1904 * _matches(details, "is_1904: true")
    days += days < 60  # Excel takes 1900 for a leap year.
    with np.errstate(over="ignore"):
        milliseconds = np.floor(days * MILLISECONDS_A_DAY + 0.5) - _EPOCH * MILLISECONDS_A_DAY
    days = milliseconds / MILLISECONDS_A_DAY
    is_day = _matches(details, "type: DateTime") & (serials >= 1) & (days < END_DAY)
    kinds = np.select([is_day, ~np.isnan(serials)], [DAY, SPAN], BLANK).astype(np.int32)
    return kinds, np.where(is_day, days, serials)

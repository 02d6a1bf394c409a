"""One sheet of an xlsx workbook as a table."""

import io
import zlib
from collections.abc import Sequence
from pathlib import Path
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, ZipFile

from fitline.contract.options import ReadOptions
from fitline.errors import InvalidError, UnsupportedMediaError
from fitline.tables import grid
from fitline.tables.cells import Cell, spell
from fitline.tables.limits import CELL_BYTES, check_decoded, check_size
from fitline.tables.names import check_width
from fitline.tables.series import damaged
from fitline.tables.source import ListTable
from fitline.tables.table import Column, ColumnRequest, Table
from fitline.tables.workbook import Rows, Workbook
from fitline.wording import quote, quoted

_LAST_ROW = 2**20
_FAULTS = (
    *(BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ExpatError, LookupError, ValueError, StopIteration),
)


def read_xlsx(source: bytes | Path, options: ReadOptions, max_bytes: int) -> Table:
    try:
        with ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source) as archive:
            _check_archive(archive, max_bytes)
            sheet, rows = _pick_sheet(Workbook(archive), options.sheet)
    except _FAULTS as fault:
        raise damaged("xlsx") from fault
    if min(rows) < 1 or max(rows) > _LAST_ROW:
        raise damaged("xlsx")
    return _SheetTable(sheet, rows, options, max_bytes)


def _check_archive(archive: ZipFile, max_bytes: int) -> None:
    if not any(name.endswith("workbook.xml") for name in archive.namelist()):
        raise UnsupportedMediaError(
            "unsupported_file",
            "The file is a zip archive, but not an xlsx workbook. Unpack it and send the table "
            "itself; save an ods, xlsb or Numbers file as xlsx or CSV.",
        )
    parts = archive.infolist()
    if any(part.compress_type not in (0, 8) for part in parts):  # Stored, or deflated.
        raise damaged("xlsx")
    # zipfile never inflates a part past the size that it declares.
    check_size(sum(part.file_size for part in parts), max_bytes, "Once unpacked, the workbook")


def _pick_sheet(book: Workbook, wanted: str | None) -> tuple[str, Rows]:
    names = list(book.sheets)
    if wanted is not None:
        alike = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
        if wanted not in names and len(alike) != 1:
            raise InvalidError(
                "unknown_sheet",
                f"`sheet` names {quote(wanted)}, but the workbook's sheets are {quoted(names)}.",
            )
        names = [wanted] if wanted in names else alike
    only_notes = None
    for name in names:
        rows = {at: row for at, row in book.rows(name).items() if grid.filled([*row.values()])}
        # A cover sheet has a few lines of text, and no row of two cells or any number.
        if any(not grid.is_note([*row.values()]) for row in rows.values()):
            return name, rows
        only_notes = only_notes or (rows and (name, rows))
    if not only_notes:
        raise grid.no_header()
    return only_notes


class _SheetTable(ListTable):
    def __init__(self, sheet: str, rows: Rows, options: ReadOptions, max_bytes: int) -> None:
        used = sorted(set().union(*rows.values()))
        check_width(len(used))
        check_decoded((max(rows) - min(rows) + 1) * len(used) * CELL_BYTES, max_bytes)
        top = options.header_row or _find_header(rows, used)
        if top not in rows:
            raise grid.no_such_header(top)
        self._first = min((at for at in rows if at > top), default=max(rows) + 1)
        self._rows = [rows.get(at, {}) for at in range(self._first, max(rows) + 1)]
        tail = [list(row.values()) for row in self._rows[-100:]]
        notes = len(tail) - grid.count_without_notes(tail, len(rows[top]))
        del self._rows[len(self._rows) - notes :]
        while self._rows and not self._rows[-1]:
            self._rows.pop()
        self._columns = sorted(set(rows[top]).union(*self._rows))
        super().__init__([spell(rows[top].get(column)) for column in self._columns], options)
        self.n_rows, self._sheet = len(self._rows), sheet
        self.empty_rows = [at for at, row in enumerate(self._rows) if not row]

    def read(self, requests: Sequence[ColumnRequest]) -> list[Column]:
        columns = super().read(requests)
        if self._rows:
            grid.refuse_total(list(self._rows[-1].values()), columns, f"row {self.n_rows - 1}")
        return columns

    def place(self, row: int, name: str) -> str:
        letters, number = "", self._columns[self.names.index(name)]
        while number:
            number, letter = divmod(number - 1, 26)
            letters = chr(65 + letter) + letters
        cell = f"cell {letters}{self._first + row} of sheet {quote(self._sheet)}"
        return f"row {row} ({cell}), column {quote(name)}"

    def _list(self, position: int, rows: int | None = None) -> list[Cell]:
        column = self._columns[position]
        return [row.get(column) for row in self._rows[:rows]]


def _find_header(rows: Rows, used: list[int]) -> int:
    numbers = range(min(rows), min(max(rows), min(rows) + 100) + 1)
    head = [[rows.get(at, {}).get(column) for column in used] for at in numbers]
    return numbers[grid.find_header(head)]

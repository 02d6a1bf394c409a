"""Opens a workbook once its size is known to be safe.

fastexcel allocates the whole rectangle up to a sheet's farthest cell, with no limit, so each format
is scanned for that first.
"""

import io
import math
import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO
from xml.parsers import expat
from zipfile import BadZipFile, ZipFile

import fastexcel
import numpy as np
from numpy.typing import NDArray

from fitline.errors import TooLargeError, UnsupportedMediaError
from fitline.parallel import reading_ahead
from fitline.tables.content import BLOCK, CELL_BYTES, OLE, check_decoded, check_size

FAULTS = (
    *(fastexcel.FastExcelError, BadZipFile, zlib.error, expat.ExpatError, struct.error),
    *(EOFError, OSError, RuntimeError, ValueError, LookupError, OverflowError),
)

_HARMLESS_AREA = 2**22
_SPARSEST = 100
_UNPACKED = "Once unpacked, the workbook"
_SCANNED_BYTES = 2**20  # at once: enough to be worth handing to a thread
_LONGEST_TAG, _LONGEST_REFERENCE = 1000, 13
_ODS_CELLS = ("table:table-cell", "table:covered-table-cell")
_ODS_CONTENT = ("value", "value-type", "formula")
_ODS_CELL_BYTES = 32  # what one costs at least, were it written out
# Filled cells in a row, none of them repeated. expat would call back thrice for each.
_ODS_PLAIN_CELLS = re.compile(
    rb'(?:<table:table-cell(?: table:style-name="[^"<]*+"| table:number-columns-repeated="1")*+'
    rb' office:value-type="\w++"(?: (?:office|calcext):[\w-]++="[^"<]*+")*+'
    rb"(?:/>|><text:p>[^<]*+</text:p></table:table-cell>))++"
)
_ODS_REPEATED_CELL = (
    b'<table:table-cell table:number-columns-repeated="%d" office:value-type="" bytes="%d"/>'
)
# Records of xls. Numbers are Number, RK and MulRk; other cells are Formula, LabelSst, Label,
# BoolErr and RString.
_RUN_OF_CELLS, _DIMENSIONS, _STRINGS, _END, _PASSWORD = 0xBD, 0x200, 0xFC, 0x0A, 0x2F
_NUMBERS = frozenset([0x203, 0x27E, _RUN_OF_CELLS])
_CELLS = _NUMBERS | {0x06, 0xFD, 0x204, 0x205, 0xD6}


@dataclass(frozen=True, slots=True)
class Workbook:
    reader: fastexcel.ExcelReader
    # No sheet has more cells of text or booleans than this.
    most_texts: float


def open_workbook(content: bytes, max_bytes: int) -> Workbook:
    most_texts = (_check_xls if content.startswith(OLE) else _check_archive)(content, max_bytes)
    # Given a path, fastexcel would go by the file's name.
    return Workbook(fastexcel.read_excel(content), most_texts)


def column_letters(number: int) -> str:
    return column_letters((number - 1) // 26) + chr(65 + (number - 1) % 26) if number else ""


@dataclass
class _Extent:
    height: int = 0
    width: int = 0
    filled: int = 0
    texts: int = 0  # at most

    def add(self, height: int, width: int, cells: int) -> None:
        if height > self.height:  # Quicker than `max`, and this is called for each cell.
            self.height = height
        if width > self.width:
            self.width = width
        self.filled += cells

    def checked_bytes(self) -> int:
        if self.width * self.height > max(_HARMLESS_AREA, _SPARSEST * self.filled):
            raise TooLargeError(
                "stray_cell",
                f"A sheet of the workbook is nearly empty, yet has cells as far as row "
                f"{self.height:,} and column {column_letters(self.width)}. "
                "Delete those that lie far from the table.",
            )
        return self.width * self.height * CELL_BYTES


def _check_archive(content: bytes, max_bytes: int) -> float:
    """Gives `Workbook.most_texts`."""
    most_texts = 0.0
    with ZipFile(io.BytesIO(content)) as archive:
        names, parts = archive.namelist(), archive.infolist()
        is_ods = "mimetype" in names and b"spreadsheet" in archive.open("mimetype").read(100)
        if not is_ods and not any(name.endswith("workbook.xml") for name in names):
            raise UnsupportedMediaError(
                "unsupported_file",
                "The file is a zip archive, but not an xlsx or ods workbook. Unpack it and send "
                "the table itself; save an xlsb or Numbers file as xlsx or CSV.",
            )
        if any(part.compress_type not in (0, 8) for part in parts):  # Stored, or deflated.
            raise BadZipFile
        check_size(sum(part.file_size for part in parts), max_bytes, _UNPACKED)
        for part in parts:  # Reading a part also checks the size that it declares.
            with archive.open(part) as xml:
                if part.filename == "content.xml":
                    _OdsScan(max_bytes).run(xml)
                    most_texts = math.inf
                else:
                    extent = _xlsx_extent(xml)
                    check_decoded(extent.checked_bytes(), max_bytes)
                    most_texts = max(most_texts, extent.texts)
    return most_texts


def _xlsx_extent(xml: IO[bytes]) -> _Extent:
    """Each block is scanned while the next is unpacked."""
    extent = _Extent()
    for part in reading_ahead(_block_extent, _blocks_of_tags(xml)):
        extent.add(part.height, part.width, part.filled)
        extent.texts += part.texts
    return extent


def _blocks_of_tags(xml: IO[bytes]) -> Iterator[tuple[bytes, int]]:
    """Padded, each with the place of its last tag, which may be cut and so starts the next."""
    held = b""
    while more := xml.read(_SCANNED_BYTES):
        block = b"".join([b"  ", held, more, bytes(_LONGEST_REFERENCE + 3)])
        end = len(block) - _LONGEST_REFERENCE - 3
        last_tag = block.rfind(b"<", max(0, end - _LONGEST_TAG))
        held = block[last_tag:end] if last_tag >= 0 else block[end - 100 : end]
        yield block, last_tag if last_tag >= 0 else end


def _block_extent(block: tuple[bytes, int]) -> _Extent:
    """A cell starts as <c r="B2" t="s">, and the letter before each = tells which is which."""
    text, end = np.frombuffer(block[0], np.uint8), block[1]
    signs = np.flatnonzero(text[:end] == ord("="))
    names = text.take(signs - 1)
    # Too many only costs time, so a spaced = counts, and any type but these.
    types = _attributes(text, signs.compress(names == ord("t")))
    first, second = text.take(types), text.take(types + 1)
    is_other = (first == ord("n")) | (first == ord("e")) | (second == ord("h"))  # "shared"
    texts = int(np.count_nonzero(names <= ord(" ")) + np.count_nonzero(~is_other))
    cells = _attributes(text, signs.compress(names == ord("r")))
    cells = _filled(text, cells.compress(text.take(cells) >= ord("A")))  # Rows have a number alone.
    return _Extent(*_farthest(text, cells), len(cells), texts)


def _filled(text: NDArray[np.uint8], cells: NDArray[np.intp]) -> NDArray[np.intp]:
    """Less those whose tag closes itself."""
    is_end = text == ord(">")
    closes = np.flatnonzero(is_end[1:] & (text[:-1] == ord("/")))
    before = cells.searchsorted(closes) - 1
    is_first = np.diff(before, prepend=-1) > 0
    closes, before = closes[is_first], before[is_first]
    has_ended = np.logical_or.reduceat(is_end, np.column_stack([cells[before], closes]).ravel())
    return np.delete(cells, before[~has_ended[::2]])


def _attributes(text: NDArray[np.uint8], signs: NDArray[np.intp]) -> NDArray[np.intp]:
    """Where the values start, of those whose name is one letter."""
    return np.asarray(signs.compress(text.take(signs - 2) <= ord(" ")) + 2)


def _farthest(text: NDArray[np.uint8], starts: NDArray[np.intp]) -> tuple[int, int]:
    """The greatest row and column among references such as B2."""
    at, greatest = starts.copy(), []
    for zero, base, lowest, most in ((ord("A") - 1, 26, 1, 3), (ord("0"), 10, 0, 10)):
        numbers = np.zeros(len(at), np.int64)
        for _ in range(most):
            digits = text.take(at) - np.uint8(zero)
            if not (goes_on := digits - np.uint8(lowest) < base).any():
                break
            numbers = np.where(goes_on, numbers * base + digits, numbers)
            at += goes_on
        greatest.append(int(numbers.max(initial=0)))
    return greatest[1], greatest[0]


class _OdsScan:
    """Rows, cells and spaces are written once with a count, and unpack to that many."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes, self._extent = max_bytes, _Extent()
        self._row = self._column = self._rows = self._copies = self._unpacked = self._decoded = 0

    def run(self, xml: IO[bytes]) -> None:
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        parser.CharacterDataHandler = lambda text: self._grow(len(text))
        while block := xml.read(BLOCK):
            parser.Parse(_ODS_PLAIN_CELLS.sub(_as_one_cell, block))
        parser.Parse(b"", True)
        self._end_sheet()

    def _start(self, tag: str, given: dict[str, str]) -> None:
        if tag in _ODS_CELLS:
            columns = abs(int(given.get("table:number-columns-repeated", 1)))
            self._column, self._copies = self._column + columns, columns * self._rows
            if "office:value-type" in given or any(key.endswith(_ODS_CONTENT) for key in given):
                self._extent.add(self._row, self._column, self._copies)
                texts = given.get("office:string-value", "") + given.get("table:formula", "")
                self._grow(_ODS_CELL_BYTES + len(texts) + abs(int(given.get("bytes", 0))))
        elif tag == "table:table-row":
            self._rows = max(1, int(given.get("table:number-rows-repeated", 1)))
            self._row, self._column = self._row + self._rows, 0
        elif tag == "text:s":
            self._grow(abs(int(given.get("text:c", 1))))
        elif tag == "table:table":
            self._end_sheet()

    def _grow(self, size: int) -> None:
        self._unpacked += size * (self._copies or 1)
        if self._unpacked > self._max_bytes:
            check_size(self._unpacked, self._max_bytes, _UNPACKED)

    def _end_sheet(self) -> None:
        self._decoded += self._extent.checked_bytes()  # All sheets are held at once.
        check_decoded(self._decoded, self._max_bytes)
        self._extent, self._row, self._copies = _Extent(), 0, 0


def _as_one_cell(plain: re.Match[bytes]) -> bytes:
    """A repeated cell that unpacks to as much as these take."""
    cells = plain[0].count(b"<table:table-cell")
    size = max(0, len(plain[0]) // cells - _ODS_CELL_BYTES)
    return _ODS_REPEATED_CELL % (cells, size)


def _check_xls(content: bytes, max_bytes: int) -> float:
    """Gives `Workbook.most_texts`."""
    records = _xls_records(content)
    last, start_of = len(records) - 4, struct.Struct("<4H").unpack_from
    records += bytes(4)
    at = decoded = most_texts = height = width = filled = texts = 0
    while at <= last:  # Once for each cell, so it calls as little as it can.
        kind, length, row, column = start_of(records, at)
        if kind in _CELLS:
            cells = length // 6 - 1 if kind == _RUN_OF_CELLS else 1
            filled += cells
            texts += kind not in _NUMBERS
            if row >= height:
                height = row + 1
            if column + cells > width:
                width = column + cells
        elif kind == _DIMENSIONS and length == 14:  # Memory is reserved for what these declare.
            top, bottom, left, right = struct.unpack_from("<IIHH", records, at + 4)
            if (top > bottom > 0) or (left > right > 0) or bottom > 2**16 + 1 or right > 2**8 + 1:
                raise ValueError("dimensions out of range")
        elif kind == _STRINGS and struct.unpack_from("<I", records, at + 8)[0] > len(records):
            raise ValueError("count out of range")
        elif kind == _PASSWORD:
            raise _has_password()
        elif kind == _END:
            decoded += _Extent(height, width, filled).checked_bytes()
            most_texts, height, width, filled, texts = max(most_texts, texts), 0, 0, 0, 0
        at += 4 + length
    check_decoded(decoded + _Extent(height, width, filled).checked_bytes(), max_bytes)
    return max(most_texts, texts)


def _xls_records(content: bytes) -> bytes:
    import olefile  # Few need it.

    with olefile.OleFileIO(io.BytesIO(content)) as archive:
        if archive.exists("EncryptedPackage"):
            raise _has_password()
        for name in filter(archive.exists, ("Workbook", "Book")):
            if archive.get_size(name) > len(content):
                raise ValueError("length out of range")
            return bytes(archive.openstream(name).read())
    raise UnsupportedMediaError(
        "unsupported_file",
        "The file is an Office document, but no workbook. Send the table as CSV.",
    )


def _has_password() -> UnsupportedMediaError:
    return UnsupportedMediaError(
        "unsupported_file", "The workbook has a password. Save it again with none."
    )

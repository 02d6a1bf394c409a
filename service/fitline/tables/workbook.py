"""Streams the cells out of an xlsx file, each with the type that it was stored with.

Readers built on calamine turn #DIV/0! into an empty cell, and allocate the whole rectangle up to
a sheet's farthest cell before any limit can apply.
"""

import posixpath
import re
from collections.abc import Callable
from functools import lru_cache
from xml.parsers import expat
from zipfile import ZipFile

from fitline.tables.cells import Cell, Day
from fitline.tables.dates import MICROSECONDS_A_DAY
from fitline.tables.labels import END_DAY, EXACT_INTEGERS

Attributes = dict[str, str]
Rows = dict[int, dict[int, Cell]]

_DATE_FORMATS = {*range(14, 18), 22, *range(27, 32), 36, *range(50, 59)}
_FORMAT_LITERALS = re.compile(r'"[^"]*"|\[[^][]*\]|[\\_*].|general', re.IGNORECASE)
_ESCAPE = re.compile("_x(00[0-9A-Fa-f]{2})_")


class Workbook:
    """Raises LookupError, ValueError or a zip or XML error where the file is damaged."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        path = next(path for kind, path in self._links("").values() if kind == "officeDocument")
        links, book = self._links(path), self._elements(path)
        parts = dict(links.values())
        # Visible sheets first, since the default is the first one with cells.
        sheets = sorted(book.get("sheet", []), key=lambda s: s.get("state", "visible") != "visible")
        self.sheets = {
            sheet["name"]: links[sheet["id"]][1]
            for sheet in sheets
            if links[sheet["id"]][0] == "worksheet"
        }
        is_1904 = any(pr.get("date1904") in ("1", "true") for pr in book.get("workbookPr", []))
        self._cells = _CellReader(is_1904)
        if "styles" in parts:
            self._cells.date_styles = self._date_styles(parts["styles"])
        if "sharedStrings" in parts:
            self._parse(parts["sharedStrings"], self._cells.start, self._cells.end)

    def rows(self, sheet: str) -> Rows:
        """The cells that hold something, by row and column, both counted from 1."""
        self._cells.rows, self._cells.row = {}, 0
        self._parse(self.sheets[sheet], self._cells.start, self._cells.end)
        return self._cells.rows

    def _parse(
        self,
        path: str,
        start: Callable[[str, Attributes], None],
        end: Callable[[str], None] | None = None,
    ) -> None:
        parser = expat.ParserCreate()
        parser.StartDoctypeDeclHandler = _refuse_doctype
        parser.StartElementHandler, parser.EndElementHandler = start, end
        if end:
            parser.buffer_text = True
            parser.CharacterDataHandler = self._cells.pieces.append
        with self._archive.open(path) as part:
            while block := part.read(2**20):
                parser.Parse(block)
            parser.Parse(b"", True)

    def _elements(self, path: str) -> dict[str, list[Attributes]]:
        """The attributes of a small part's elements, by tag."""
        found: dict[str, list[Attributes]] = {}

        def start(name: str, attributes: Attributes) -> None:
            tag = _local(name)
            if tag == "cellXfs":  # The `xf` elements before it are not cells' styles.
                found["xf"] = []
            if tag in ("Relationship", "sheet", "workbookPr", "xf") or (
                tag == "numFmt" and "xf" not in found
            ):
                found.setdefault(tag, []).append({_local(k): v for k, v in attributes.items()})

        self._parse(path, start)
        return found

    def _links(self, path: str) -> dict[str, tuple[str, str]]:
        """The kind and path of each part that this one refers to."""
        folder, name = posixpath.split(path)
        links = self._elements(posixpath.join(folder, "_rels", f"{name}.rels"))["Relationship"]
        return {
            link["Id"]: (
                posixpath.basename(link["Type"]),
                posixpath.normpath(posixpath.join(folder, link["Target"])).lstrip("/"),
            )
            for link in links
        }

    def _date_styles(self, path: str) -> set[str]:
        """A date is stored as a number whose style shows a day or a year."""
        styles = self._elements(path)
        is_date = dict.fromkeys(map(str, _DATE_FORMATS), True)
        for custom in styles.get("numFmt", []):
            shown = _FORMAT_LITERALS.sub("", custom["formatCode"]).lower()
            is_date[custom["numFmtId"]] = "d" in shown or "y" in shown or "mmm" in shown
        formats = (style.get("numFmtId", "0") for style in styles.get("xf", []))
        return {str(at) for at, number in enumerate(formats) if is_date.get(number)}


class _CellReader:
    """Handles the events of the shared strings, then of a sheet."""

    def __init__(self, is_1904: bool) -> None:
        self.epoch = 24_107 if is_1904 else 25_569
        self.date_styles: set[str] = set()
        self.shared: list[str] = []
        self.rows: Rows = {}
        self.row = self.column = 0
        self.attributes: Attributes = {}
        self.pieces: list[str] = []
        self.text = self.text_before_sound = ""

    def start(self, name: str, attributes: Attributes) -> None:
        tag = _local(name)
        if tag == "c":
            self.attributes, self.text = attributes, ""
            letters = attributes.get("r", "").rstrip("0123456789")
            self.column = _column_number(letters) if letters else self.column + 1
        elif tag in ("v", "t"):
            self.pieces.clear()
        elif tag == "row":
            self.row, self.column = int(attributes.get("r", self.row + 1)), 0
        elif tag == "si":
            self.text = ""
        elif tag == "rPh":  # How the text is pronounced, which is no part of it.
            self.text_before_sound = self.text

    def end(self, name: str) -> None:
        tag = _local(name)
        if tag in ("v", "t"):
            self.text += "".join(self.pieces)
        elif tag == "c":
            if self.text and (value := self._value()) != "":
                self.rows.setdefault(self.row, {})[self.column] = value
        elif tag == "si":
            self.shared.append(_unescaped(self.text))
        elif tag == "rPh":
            self.text = self.text_before_sound

    def _value(self) -> Cell:
        kind = self.attributes.get("t", "n")
        if kind == "s":
            return self.shared[int(self.text)]
        if kind == "b":
            return self.text in ("1", "true")
        if kind != "n":  # Text, an ISO date, or an error such as #DIV/0!.
            return _unescaped(self.text)
        number = float(self.text)
        if self.attributes.get("s", "0") in self.date_styles and 0 <= number < END_DAY + self.epoch:
            # Excel counts a 29 February 1900, and keeps time to the millisecond.
            days = number - self.epoch + (number < 60 and self.epoch == 25_569)
            return Day(float(round(days * 86_400_000) * 1000) / MICROSECONDS_A_DAY)
        if EXACT_INTEGERS <= abs(number) < 1e30 and self.text.lstrip("-").isdigit():
            return int(self.text)
        return number


@lru_cache(maxsize=256)
def _local(name: str) -> str:
    return name.rpartition(":")[2]


@lru_cache(maxsize=2**14)
def _column_number(letters: str) -> int:
    if not re.fullmatch("[A-Z]{1,3}", letters):
        raise ValueError("not a cell reference")
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)


def _refuse_doctype(*_: object) -> None:
    raise ValueError("a document type can define entities that expand without limit")

"""Parses a stretch of a CSV file's rows: all those of an upload, or one chunk of a stream.

polars is given a piece at a time. Given a whole file, it holds hundreds of megabytes of the text,
and then the table in fragments that numpy must copy. Fresh memory can take as long as parsing.
"""

import codecs
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from fitline.parallel import reading_ahead
from fitline.tables.content import CELL_BYTES, Content, check_decoded, count_byte, require_room
from fitline.tables.csv import decoding, regular
from fitline.tables.csv.cutting import cut
from fitline.tables.csv.layout import CsvLayout, read_lines
from fitline.tables.faults import POLARS_FAULTS, reading
from fitline.tables.table import ColumnRequest, NumberColumn
from fitline.tables.types.columns import plain_column
from fitline.tables.warnings import FileWarning

PIECE_BYTES = 2**24


class CsvRows:
    """`columns` holds text or, where the layout rightly expects them, floats and blanks."""

    def __init__(
        self,
        source: bytes | Path,
        content: Content,
        layout: CsvLayout,
        max_bytes: int,
        lines_above: int | None = None,
    ) -> None:
        """`content` is `source`'s UTF-8: a whole file, or a chunk that has `lines_above` it."""
        header_lines = layout.lines_above if lines_above is None else 0
        self._lines_above = lines_above or header_lines
        self._width, self._floats, self._decimal = len(layout.header), layout.floats, layout.decimal
        self._content, self._separator = content, layout.separator
        self._start = _line_start(content, header_lines)
        self._line_numbers: Sequence[int] = ()
        self.empty_rows: Sequence[int] = ()
        self.warnings: list[FileWarning] = list(layout.warnings)
        frame = self._parse_if_regular(max_bytes)
        if frame is None:
            with closing(read_lines(source)) as lines:
                body = islice(lines, header_lines, None)
                is_plain = regular.plain_lines(content, self._start, layout)
                rows = regular.rewrite(body, is_plain, layout, max_bytes, self._lines_above)
            self._content, self._separator, self._start = rows.content, rows.separator, 0
            self._line_numbers, self.empty_rows = rows.line_numbers, rows.empty_rows
            if line := rows.second_table:
                self.warnings.append(("several_tables/below", {"place": f"line {line:,}"}))
            with reading("CSV"):
                frame = self._parse(len(self._line_numbers))
        self.columns, self.n_rows = dict(enumerate(frame)), frame.height

    def as_numbers(self, at: int, request: ColumnRequest) -> NumberColumn | None:
        """The column, if every cell is a plain number or blank."""
        series = self.columns[at]
        gaps = {"": series.null_count()} if series.has_nulls() else {}
        if series.dtype == pl.String or request.is_category or (gaps and request.excluded):
            return None
        return plain_column(self._numbers[at][: self.n_rows], gaps, request, mark=self._decimal)

    def as_text(self, positions: Collection[int]) -> dict[int, pl.Series]:
        """Those columns that were parsed as floats are read again, all in one pass."""
        texts = {at: self.columns[at] for at in positions}
        if again := [at for at, series in texts.items() if series.dtype != pl.String]:
            try:
                frame = self._texts(again)
            except POLARS_FAULTS as fault:
                raise decoding.undecodable(self._content) from fault
            texts.update(zip(again, frame.head(self.n_rows), strict=True))
        return texts

    def text_columns(self) -> list[pl.Series]:
        return [series for series in self.columns.values() if series.dtype == pl.String]

    def line(self, row: int) -> int:
        """The line of the file on which the row starts."""
        if self._line_numbers:
            return self._line_numbers[row]
        above = (text.head(row) for text in self.text_columns())
        breaks = sum(int(text.str.count_matches("\n", literal=True).sum()) for text in above)
        return self._lines_above + 1 + row + breaks

    def _parse_if_regular(self, max_bytes: int) -> pl.DataFrame | None:
        content, start, separator = self._content, self._start, self._separator
        if separator == " " or regular.has_lone_cr(content, slice(0, start)):
            return None
        most_rows = 1 + count_byte(content, regular.LF, start)
        cells, size = most_rows * self._width, len(content)
        if cells > 2 * size or not regular.is_regular(content, slice(start, size), separator):
            return None
        check_decoded(min(cells, size) * CELL_BYTES, max_bytes)
        try:
            frame = self._parse(most_rows)
        except POLARS_FAULTS:
            return None
        tail = content[max(start, size - 1000) :]
        blank_lines = max(0, tail[len(tail.rstrip(b"\r\n")) :].count(b"\n") - 1)
        frame = frame.head(frame.height - blank_lines)
        if frame.to_series(frame.width - 1).has_nulls():  # Gaps, or short rows that polars padded.
            separators = regular.count_separators(content, start, separator)
            if separators != frame.height * (frame.width - 1):
                return None
        return None if _may_have_empty_rows(frame) else frame

    def _parse(self, most_rows: int) -> pl.DataFrame:
        """Each piece's floats are copied straight into the arrays that the engine will read."""
        # Beside the numbers: the pieces being parsed.
        working = min(len(self._content), 6 * PIECE_BYTES)
        require_room(most_rows * self._width * CELL_BYTES + working)
        floats = sorted(self._floats)
        names = list(map(str, floats))
        others = [str(at) for at in range(self._width) if at not in self._floats]
        numbers, texts, height = np.empty((len(names), most_rows)), [], 0
        blanks, spoilt = np.zeros(len(names), int), set[str]()
        for piece, doubted in reading_ahead(self._parse_piece, self._cut()):
            texts.append(piece[others])
            if names:  # Adding zero turns -0 into 0.
                own = piece[names]
                np.add(own.to_numpy().T, 0.0, out=numbers[:, height : height + len(piece)])
                blanks += [series.null_count() for series in own]
            height, spoilt = height + len(piece), spoilt | doubted
        self._numbers = dict(zip(floats, numbers, strict=True))
        columns = {series.name: series for series in pl.concat(texts)}
        for name, values, n_blanks in zip(names, numbers[:, :height], blanks, strict=True):
            columns[name] = pl.Series(name, values, nan_to_null=True)  # shares the memory
            if columns[name].null_count() > n_blanks:  # Some cell spells NaN.
                spoilt.add(name)
        if spoilt:
            columns |= {series.name: series for series in self._texts(list(map(int, spoilt)))}
        return pl.DataFrame([columns[str(at)] for at in range(self._width)])

    def _parse_piece(self, piece: slice) -> tuple[pl.DataFrame, set[str]]:
        """Its columns, and those among the floats that may hold something else."""
        names = set(map(str, self._floats))
        try:
            frame, doubted = self._scan(piece, self._floats).collect().slice(1), set()
        except pl.exceptions.ComputeError:
            frame = self._scan(piece, self._floats, ignore_errors=True).collect().slice(1)
            doubted = {name for name in names if frame[name].has_nulls()}
        # Told of a decimal comma, polars still takes 1.234 for a fraction.
        if self._decimal == "," and self._content.find(b".", piece.start, piece.stop) >= 0:
            in_texts = (text.str.count_matches(".", literal=True) for text in frame.drop(names))
            points = count_byte(self._content, ord("."), piece.start, piece.stop)
            doubted = doubted if points == sum(map(pl.Series.sum, in_texts)) else names
        return frame, doubted

    def _texts(self, positions: Sequence[int]) -> pl.DataFrame:
        def parse(piece: slice) -> pl.DataFrame:
            rows = self._scan(piece, floats=(), ignore_errors=True)
            return rows.select(map(str, positions)).collect().slice(1)

        return pl.concat(reading_ahead(parse, self._cut()))

    def _cut(self) -> Iterator[slice]:
        return cut(self._content, self._start, PIECE_BYTES)

    def _scan(
        self, piece: slice, floats: Collection[int], *, ignore_errors: bool = False
    ) -> pl.LazyFrame:
        # polars judges a text by its start: it would inflate one that looks compressed, past any
        # limit, and treats a short or empty first row unlike a later one. So a made-up row leads.
        lead = self._separator.join("0" * self._width).encode() + b"\n"
        return pl.scan_csv(
            b"".join([lead, memoryview(self._content)[piece]]),
            has_header=False,
            separator=self._separator,
            schema={
                str(at): pl.Float64 if at in floats else pl.String for at in range(self._width)
            },
            decimal_comma=self._decimal == ",",
            ignore_errors=ignore_errors,
        )


def _line_start(content: Content, lines_above: int) -> int:
    start = len(codecs.BOM_UTF8) if content[:3] == codecs.BOM_UTF8 else 0
    for _ in range(lines_above):
        start = content.find(b"\n", start) + 1 or len(content)
    return start


def is_blank(series: pl.Series) -> pl.Series:
    if series.dtype == pl.String:
        return series.str.strip_chars().fill_null("") == ""
    return series.is_null()


def _may_have_empty_rows(frame: pl.DataFrame) -> bool:
    if not all(series.dtype == pl.String or series.has_nulls() for series in frame):
        return False
    empty = is_blank(frame.to_series(0))
    for series in frame:
        empty &= is_blank(series)
        if not empty.any():
            return False
    return True

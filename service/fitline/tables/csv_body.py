"""The rows below a CSV file's header, as polars reads them.

polars is given a piece at a time. Given a whole file, it holds hundreds of megabytes of the text,
and then the table in scraps that numpy must copy. Fresh memory can take as long as parsing.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from fitline.parallel import reading_ahead
from fitline.tables import csv_rows
from fitline.tables.limits import CELL_BYTES, Content, check_decoded
from fitline.tables.series import POLARS_FAULTS

_PIECE_BYTES = 2**24


@dataclass(frozen=True, slots=True)
class Body:
    content: Content
    separator: str
    lines_above: int
    width: int

    @property
    def start(self) -> int:
        return csv_rows.line_start(self.content, self.lines_above)

    def read(self, numeric: Set[int], most_rows: int) -> pl.DataFrame:
        """A cell of a `numeric` column that is not a number comes back as null."""
        pieces = self._pieces(numeric, range(self.width))
        if len(self.content) <= _PIECE_BYTES or not numeric:
            return pl.concat(pieces)
        names = [str(at) for at in sorted(numeric)]
        numbers, texts, height = np.empty((len(names), most_rows)), [], 0
        for piece in pieces:
            numbers[:, height : height + piece.height] = piece[names].to_numpy().T
            texts.append(piece.drop(names))
            height += piece.height
        columns = {series.name: series for series in pl.concat(texts)}
        for name, values in zip(names, numbers[:, :height], strict=True):
            columns[name] = pl.Series(name, values, nan_to_null=True)  # shares the memory
        return pl.DataFrame([columns[str(at)] for at in range(self.width)])

    def read_as_text(self, positions: Sequence[int]) -> pl.DataFrame:
        return pl.concat(self._pieces(set(), positions))

    def _pieces(self, numeric: Set[int], positions: Sequence[int]) -> Iterator[pl.DataFrame]:
        schema = {str(at): pl.Float64 if at in numeric else pl.String for at in range(self.width)}
        parse = partial(self._parse, pl.Schema(schema), [str(at) for at in positions])
        return reading_ahead(parse, csv_rows.cut(self.content, self.start, _PIECE_BYTES))

    def _parse(self, schema: pl.Schema, names: list[str], here: slice) -> pl.DataFrame:
        # polars judges a text by its start: it would inflate one that looks compressed, past any
        # limit, and treats a short or empty first row unlike a later one. So a made-up row leads.
        lead = self.separator.join("0" * self.width).encode() + b"\n"
        rows = pl.scan_csv(
            b"".join([lead, memoryview(self.content)[here]]),
            has_header=False,
            separator=self.separator,
            schema=schema,
            ignore_errors=True,
        )
        return rows.select(names).collect().slice(1)


def read_if_regular(body: Body, numeric: Set[int], max_bytes: int) -> pl.DataFrame | None:
    content, start = body.content, body.start
    if body.separator == " ":
        return None
    lines = csv_rows.count_lines(content)
    cells = lines * body.width
    if cells > 2 * len(content) or not csv_rows.is_regular(content, start, body.separator):
        return None
    check_decoded(min(cells, len(content)) * CELL_BYTES, max_bytes)
    try:
        frame = body.read(numeric, lines)
    except POLARS_FAULTS:
        return None
    tail = content[max(start, len(content) - 1000) :]
    blank_lines = max(0, tail[len(tail.rstrip(b"\r\n")) :].count(b"\n") - 1)
    frame = frame.head(frame.height - blank_lines)
    if frame.to_series(body.width - 1).has_nulls():  # Gaps, or short rows that polars padded.
        separators = csv_rows.count_separators(content, start, body.separator)
        if separators != frame.height * (body.width - 1):
            return None
    return None if _may_have_empty_rows(frame) else frame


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

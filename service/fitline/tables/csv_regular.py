"""Reads a CSV file's rows as they stand, for as long as they prove regular."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fitline.tables import csv_rows
from fitline.tables.csv_body import Body, Gathered, Plan
from fitline.tables.faults import POLARS_FAULTS
from fitline.tables.limits import CELL_BYTES, Content, check_decoded


class RegularRows:
    """Each call is given the file from its first byte, and goes on where the last one stopped."""

    def __init__(self, plan: Plan, max_bytes: int, expected_size: int = 0) -> None:
        self.plan = plan
        self._max_bytes, self._expected_size = max_bytes, expected_size
        self._start_over()

    def _start_over(self) -> None:
        self.bytes_read, self._lines, self._gathered = 0, 1, Gathered(self.plan)

    def add_numbers(self, rows: NDArray[np.float64], stop: int) -> None:
        """The lines up to `stop`, from another parser. Every column must be numeric."""
        self._lines += len(rows)
        self._gathered.reserve(self._lines, self._growth(stop))
        self._gathered.add_numbers(rows)
        self.bytes_read = stop

    def advance(self, content: Content) -> bool:
        """Reads the whole pieces of a file that has more to come. False if they are irregular."""
        body = Body(content, self.plan)
        cuts = [cut for cut in body.cuts(self.bytes_read) if cut.stop < len(content)]
        return not cuts or self._read(body, cuts, self._growth(cuts[-1].stop))

    def finish(self, content: Content) -> pl.DataFrame | None:
        """None if the file must be rewritten."""
        body = Body(content, self.plan)
        has_plain_head = not csv_rows.has_lone_cr(content, slice(0, body.start))
        is_regular = has_plain_head and self._read(body, body.cuts(self.bytes_read), 1)
        gathered = self._gathered
        self._start_over()  # Lets go of the numbers, in case the file must be read again.
        return _unless_ragged(gathered.frame(), body) if is_regular else None

    def _growth(self, stop: int) -> float:
        """Generous, since room that stays unused is never touched, and so takes no memory."""
        return 2 * max(1, self._expected_size / stop)

    def _read(self, body: Body, cuts: list[slice], growth: float) -> bool:
        content, separator = body.content, self.plan.separator
        rows = slice(cuts[0].start, cuts[-1].stop)
        if separator == " ":
            return False
        self._lines += csv_rows.count_line_ends(content, rows)
        cells = self._lines * self.plan.width
        if cells > 2 * rows.stop or not csv_rows.is_regular(content, rows, separator):
            return False
        check_decoded(min(cells, rows.stop) * CELL_BYTES, self._max_bytes)
        self._gathered.reserve(self._lines, growth)
        try:
            self._gathered.add(body.pieces(cuts))
        except POLARS_FAULTS:
            return False
        self.bytes_read = rows.stop
        return True


def _unless_ragged(frame: pl.DataFrame, body: Body) -> pl.DataFrame | None:
    content, start = body.content, body.start
    tail = content[max(start, len(content) - 1000) :]
    blank_lines = max(0, tail[len(tail.rstrip(b"\r\n")) :].count(b"\n") - 1)
    frame = frame.head(frame.height - blank_lines)
    if frame.to_series(frame.width - 1).has_nulls():  # Gaps, or short rows that polars padded.
        separators = csv_rows.count_separators(content, start, body.plan.separator)
        if separators != frame.height * (frame.width - 1):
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

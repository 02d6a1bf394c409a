"""A Parquet or Arrow IPC file as a table, decoded by polars, or by pyarrow where it must be."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from fitline.contract.options import ReadOptions
from fitline.tables.arrow.conversion import needs_conversion, parquet_file, to_series
from fitline.tables.arrow.sizes import HEADER_FAULTS, arrow_sizes, parquet_sizes
from fitline.tables.base import SourceTable
from fitline.tables.content import CELL_BYTES, Content, check_decoded, require_room
from fitline.tables.faults import damaged, nested_column, reading
from fitline.tables.table import Column, ColumnRequest, Table
from fitline.tables.types.cells import Cell
from fitline.tables.types.notation import SAMPLE_ROWS, Notation
from fitline.tables.types.series import type_series

# Columns are decoded a few at a time, so that memory peaks near the size of the answer.
_CELLS_AT_ONCE = 1_000_000
_TEXT = (pl.String, pl.Categorical, pl.Enum, pl.Binary)


def read_parquet(
    source: bytes | Path, content: Content, options: ReadOptions, max_bytes: int
) -> Table:
    _check(parquet_sizes(content), "Parquet", max_bytes)
    with reading("Parquet", pa.ArrowException):
        frame = _converted_parquet(content)
        if frame is None:
            frame = pl.scan_parquet(source, glob=False, hive_partitioning=False)
        return FrameTable(frame, "Parquet", options, max_bytes)


def read_arrow(
    source: bytes | Path, content: Content, options: ReadOptions, max_bytes: int
) -> Table:
    is_stream = content[:6] != b"ARROW1"
    _check(arrow_sizes(content, is_stream=is_stream), "Arrow", max_bytes)
    with reading("Arrow", pa.ArrowException):
        frame = _converted_arrow(content, is_stream=is_stream)
        if frame is None and is_stream:
            frame = pl.read_ipc_stream(source).lazy()
        elif frame is None:
            frame = pl.scan_ipc(source, glob=False, hive_partitioning=False)
        return FrameTable(frame, "Arrow", options, max_bytes)


def _converted_parquet(content: Content) -> pl.LazyFrame | None:
    """None unless a column has a type that polars lacks or misreads."""
    file = parquet_file(pa.BufferReader(content))
    has_int96 = any(column.physical_type == "INT96" for column in file.schema)
    if not has_int96 and not any(map(needs_conversion, file.schema_arrow)):
        return None
    # Repeated text stays a dictionary until its full size has been checked.
    texts = [column.path for column in file.schema if column.physical_type == "BYTE_ARRAY"]
    return _converted(parquet_file(pa.BufferReader(content), read_dictionary=texts).read())


def _converted_arrow(content: Content, *, is_stream: bool) -> pl.LazyFrame | None:
    file = None
    with suppress(pa.ArrowNotImplementedError):  # polars has types of its own.
        file = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(pa.BufferReader(content))
    return _converted(file.read_all()) if file and any(map(needs_conversion, file.schema)) else None


def _converted(table: Any) -> pl.LazyFrame:
    table.validate(full=True)
    columns = zip(table.columns, table.schema, strict=True)
    return pl.DataFrame([to_series(one, field).alias(field.name) for one, field in columns]).lazy()


def _check(sizes: Iterator[int], format_name: str, max_bytes: int) -> None:
    try:
        for size in sizes:
            check_decoded(size, max_bytes)
    except HEADER_FAULTS as fault:
        raise damaged(format_name) from fault


def _text_bytes(series: pl.Series) -> int:
    if series.dtype in (pl.Categorical, pl.Enum):
        lengths = series.cat.len_bytes()
    else:
        lengths = series.bin.size() if series.dtype == pl.Binary else series.str.len_bytes()
    return int(lengths.cast(pl.Int64).sum())


class FrameTable(SourceTable):
    """A table over any polars frame. Only the columns asked for are decoded."""

    def __init__(
        self, frame: pl.LazyFrame, format_name: str, options: ReadOptions, max_bytes: int
    ) -> None:
        schema = frame.collect_schema()
        super().__init__(schema.names())
        self.n_rows = frame.select(pl.len()).collect().item()
        check_decoded(self.n_rows * len(schema) * CELL_BYTES, max_bytes)
        self._frame, self._format_name, self._max_bytes = frame, format_name, max_bytes
        self._text_positions = [at for at, dtype in enumerate(schema.dtypes()) if dtype in _TEXT]
        self._notation = Notation(options, self._sample)

    def read(self, requests: Sequence[ColumnRequest]) -> list[Column]:
        require_room(self.n_rows * len(requests) * CELL_BYTES)
        step = max(1, _CELLS_AT_ONCE // max(1, self.n_rows))
        groups = [requests[start : start + step] for start in range(0, len(requests), step)]
        columns = []
        with reading(self._format_name):
            for group in groups:
                loaded = self._load([self._position(request.name) for request in group])
                for request, series in zip(group, loaded, strict=True):
                    columns.append(type_series(series, request, self._notation, self.place))
        return columns

    def as_sent(self, positions: Sequence[int]) -> list[pl.Series]:
        with reading(self._format_name):
            return self._load(list(positions))

    def _load(self, positions: list[int], rows: int | None = None) -> list[pl.Series]:
        # By position, since polars takes a name such as "^a$" for a pattern.
        picked = self._frame.select(pl.nth(at).alias(str(i)) for i, at in enumerate(positions))
        frame = (picked if rows is None else picked.head(rows)).collect()
        if rows is None and frame.height != self.n_rows:
            raise damaged(self._format_name)
        for series, at in zip(frame, positions, strict=True):
            if series.dtype.is_nested():
                raise nested_column(self.names[at])
            if series.dtype in _TEXT:  # A dictionary can repeat one long text at no cost in bytes.
                check_decoded(_text_bytes(series), self._max_bytes)
        return frame.get_columns()

    def _sample(self) -> Iterable[Iterable[Cell]]:
        return [series.to_list() for series in self._load(self._text_positions, SAMPLE_ROWS)]

"""Parquet files, through pyarrow: unlike polars, it decodes a row group a page at a time."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow as pa

from fitline.streams.batches import Batch, Opened, position_of
from fitline.streams.files import File
from fitline.tables.arrow.conversion import parquet_file, to_series
from fitline.tables.faults import POLARS_FAULTS, damaged, nested_column
from fitline.tables.names import name_columns
from fitline.tables.types.notation import SAMPLE_ROWS
from fitline.tables.types.series import simplified
from fitline.wording import quote

PARTITION_ROWS = 1_000_000
BATCH_CELLS = 2**21
_BATCH_ROWS = 2**17
_BUFFER_BYTES = 2**16  # for each column


def open_parquet(file: File, *, sampled: bool) -> Opened:
    with _reader(file) as reader:
        names, unnamed = name_columns(reader.schema_arrow.names)
        footer = reader.metadata
        sizes = [footer.row_group(at).num_rows for at in range(footer.num_row_groups)]
        sample = _sample(reader, names) if sampled else {}
    return Opened(file, names, unnamed, list(_partitions(file, sizes)), sample)


def _partitions(file: File, sizes: Sequence[int]) -> Iterator["RowGroups"]:
    first = first_row = rows = 0
    for end, size in enumerate(sizes, 1):
        rows += size
        if rows and (end == len(sizes) or rows + sizes[end] > PARTITION_ROWS):
            yield RowGroups(file, range(first, end), first_row, rows)
            first, first_row, rows = end, first_row + rows, 0


def _sample(reader: Any, names: Sequence[str]) -> dict[str, list[Any]]:
    schema = reader.schema_arrow
    texts = {
        name: field.name
        for name, field in zip(names, schema, strict=True)
        if schema.names.count(field.name) == 1 and _is_text(field.type)
    }
    for head in reader.iter_batches(SAMPLE_ROWS, columns=list(texts.values())) if texts else ():
        return {name: head.column(stored).to_pylist() for name, stored in texts.items()}
    return {}


def _is_text(stored: Any) -> bool:
    values = stored.value_type if pa.types.is_dictionary(stored) else stored
    return values in (pa.string(), pa.large_string(), pa.string_view())


@contextmanager
def _reader(file: File) -> Iterator[Any]:
    with file.open() as stream:
        try:
            yield parquet_file(stream, buffer_size=_BUFFER_BYTES)
        except MemoryError:
            raise
        except (pa.ArrowException, ValueError, *POLARS_FAULTS) as fault:
            raise damaged("Parquet") from fault


@dataclass(frozen=True, slots=True)
class RowGroups:
    file: File
    groups: range
    first_row: int
    n_rows: int

    def batches(self, names: Sequence[str]) -> Generator[Batch, None, None]:
        size = min(_BATCH_ROWS, max(1, BATCH_CELLS // max(1, len(names))))
        row = self.first_row
        with _reader(self.file) as reader:
            fields = self._fields(reader.schema_arrow, names)
            columns = list(dict.fromkeys(field.name for field in fields.values()))
            for rows in reader.iter_batches(size, self.groups, columns, use_threads=False):
                series = {
                    name: simplified(to_series(rows.column(field.name), field))
                    for name, field in fields.items()
                }
                yield _ParquetBatch(self.file, row, rows.num_rows, series)
                row += rows.num_rows
            if row != self.first_row + self.n_rows:
                raise damaged("Parquet")

    def _fields(self, schema: Any, names: Sequence[str]) -> dict[str, Any]:
        own, _ = name_columns(schema.names)
        fields = {name: schema.field(position_of(name, own, self.file)) for name in names}
        for name, field in fields.items():
            if pa.types.is_nested(getattr(field.type, "storage_type", field.type)):
                raise nested_column(name)
        return fields


class _ParquetBatch(Batch):
    def __init__(
        self, file: File, first_row: int, n_rows: int, series: Mapping[str, pl.Series]
    ) -> None:
        super().__init__(list(series), n_rows)
        self._file, self._first_row, self._series = file, first_row, series

    def _stored(self, name: str) -> pl.Series:
        return self._series[name]

    def place(self, row: int, name: str) -> str:
        return f"row {self._first_row + row} of {quote(self._file.name)}, column {quote(name)}"

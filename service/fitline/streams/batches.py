"""A partition is a part of a file that can be read alone. It is read a batch at a time."""

from abc import abstractmethod
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import polars as pl

from fitline.contract.options import ReadOptions
from fitline.design.splits import Lots
from fitline.errors import InvalidError
from fitline.streams.files import File
from fitline.tables.names import find
from fitline.tables.table import Column, ColumnRequest, NumberColumn, Reading, Table
from fitline.tables.types.cells import Cell
from fitline.tables.types.notation import Notation
from fitline.tables.types.series import emptied, plain_series, type_series
from fitline.wording import quote, quoted


@dataclass(frozen=True, slots=True)
class Typing:
    """How to read a column, as settled on all its rows. It leaves a batch nothing to guess."""

    request: ColumnRequest  # with its kind
    mark: str | None  # the decimal mark; None if no cell has one
    reading: Reading | None


class Batch(Table):
    """Consecutive rows of one file, under the column names that all the files share."""

    # The number, among the rows of all the files, of this batch's first.
    offset = 0
    lots: Lots | None = None
    excluded: Sequence[int] = ()  # positions in this batch

    def __init__(self, names: Sequence[str], n_rows: int) -> None:
        self.names, self.n_rows = names, n_rows
        self._plain: dict[tuple[str, str | None], NumberColumn | None] = {}

    def series(self, name: str) -> pl.Series:
        """The cells, but for those of excluded rows, which have no say in a column's type."""
        return emptied(self._stored(name), self.excluded)

    @abstractmethod
    def _stored(self, name: str) -> pl.Series:
        """The cells as the file holds them."""

    def read(self, requests: Sequence[ColumnRequest]) -> list[Column]:
        raise NotImplementedError("a batch cannot judge types: use `typed`")

    def typed(self, typings: Sequence[Typing]) -> dict[str, Column]:
        return {typing.request.name: self._typed(typing) for typing in typings}

    def plain(self, request: ColumnRequest, mark: str | None) -> NumberColumn | None:
        """The column if it is bare numbers or stored dates, which need no closer look."""
        key = (request.name, mark)
        if key not in self._plain:
            self._plain[key] = self._read_plain(request, mark)
        return self._plain[key]

    def _read_plain(self, request: ColumnRequest, mark: str | None) -> NumberColumn | None:
        return plain_series(self.series(request.name), request, _notation(mark, None))

    def _typed(self, typing: Typing) -> Column:
        request = typing.request
        column: Column | None = None
        if request.kind in ("number", "date"):
            column = self.plain(request, typing.mark)
        if not isinstance(column, NumberColumn) or column.kind != request.kind:
            notation = _notation(typing.mark, typing.reading)
            column = type_series(self.series(request.name), request, notation, self.place)
        if isinstance(column, NumberColumn):
            return replace(column, reading=typing.reading, convention=request.convention)
        return column


def _notation(mark: str | None, reading: Reading | None) -> Notation:
    order = None if reading == "grouped" else reading
    options = ReadOptions.model_validate({"decimal": mark, "date_order": order})
    return Notation(options, tuple, semicolons=True)  # With semicolons, no mark is assumed.


class Partition(Protocol):
    @property
    def file(self) -> File: ...

    @property
    def n_rows(self) -> int | None:
        """None if only reading it will tell."""

    def batches(self, names: Sequence[str]) -> Generator[Batch, None, None]: ...


@dataclass(frozen=True)
class Opened:
    """What a first look at a file shows."""

    file: File
    names: Sequence[str]
    unnamed: frozenset[str]
    partitions: Sequence[Partition]
    sample: Mapping[str, Sequence[Cell]]  # the first rows of the columns that hold text
    semicolons: bool = False


def position_of(name: str, names: Sequence[str], file: File) -> int:
    found = find(name, names, "The model")
    if found is None:
        raise InvalidError(
            "unknown_column",
            f"{quote(file.name)} has no column {quote(name)}, though another file has. Its columns "
            f"are {quoted(names)}. Leave out the file, or name the `features` that all files have.",
        )
    return names.index(found)

"""`keep`: columns of the rows that were sent, handed back beside their predictions."""

import math
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from types import NoneType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fitline import memory
from fitline.errors import InvalidError, TooLargeError
from fitline.limits import MAX_KEPT_CELLS
from fitline.tables.array_table import ArrayTable
from fitline.tables.base import SourceTable
from fitline.tables.json_table import JsonTable
from fitline.tables.labels import EXACT_INTEGERS
from fitline.tables.names import resolve
from fitline.tables.table import Table
from fitline.tables.types.cells import Day, Span, spell
from fitline.wording import count

if TYPE_CHECKING:
    import polars as pl

# Text, finite numbers, booleans and nulls. A file's column stays a series, which is far smaller.
Kept: TypeAlias = "list[Any] | pl.Series"

ALL = "*"
_BYTES_A_CELL = 64
_SECONDS_A_DAY = 86_400


def kept_columns(table: Table, keep: Sequence[str]) -> dict[str, Kept]:
    """Each has a cell for every row, and goes by the name that it was asked for by."""
    positions = _positions(table.names, keep)
    cells, mend = table.n_rows * len(positions), "Keep fewer columns, or send fewer rows at a time."
    if cells > MAX_KEPT_CELLS:
        raise TooLargeError(
            "too_much_to_keep",
            f"Keeping {count(len(positions), 'column')} of {count(table.n_rows, 'row')} is over "
            f"the limit of {MAX_KEPT_CELLS:,} cells. {mend}",
        )
    memory.require(cells * _BYTES_A_CELL, "`keep`", mend)
    if isinstance(table, ArrayTable):
        return {name: _from_array(table, at) for at, name in positions.items()}
    assert isinstance(table, SourceTable)
    columns = zip(positions.items(), table.as_sent(list(positions)), strict=True)
    return {
        name: _from_list(sent, table, at) if isinstance(sent, list) else _from_series(sent)
        for (at, name), sent in columns
    }


def kept_of_one(cells: Mapping[str, object], keep: Sequence[str]) -> dict[str, list[Any]] | None:
    """What `kept_columns` gives for one record, or None if that needs a table."""
    for name in keep:
        cell = cells.get(name)
        is_plain = type(cell) is str or (type(cell) is int and abs(cell) < EXACT_INTEGERS)
        if not (is_plain and name.isidentifier() and name[0] != "_"):
            return None
    return {name: [cells[name]] for name in keep}


def as_lists(kept: Mapping[str, Kept]) -> dict[str, list[Any]]:
    return {name: one if isinstance(one, list) else one.to_list() for name, one in kept.items()}


def _positions(names: Sequence[str], keep: Sequence[str]) -> dict[int, str]:
    """position → name, in the order asked for. `*` stands for all that no other name does."""
    where, uses = {name: at for at, name in enumerate(names)}, Counter(names)
    named = {
        name: where[name if uses[name] == 1 else resolve(name, names, "`keep`")]
        for name in dict.fromkeys(keep)
        if name != ALL
    }
    positions: dict[int, str] = {}
    for name in dict.fromkeys(keep):
        if name != ALL:
            positions.setdefault(named[name], name)
            continue
        taken, seen = set(named.values()), Counter[str]()
        for at, own in enumerate(names):
            seen[own] += 1
            if at not in taken:
                positions[at] = own if seen[own] == 1 else _numbered(own, seen[own], uses)
    return positions


def _numbered(name: str, number: int, taken: Container[str]) -> str:
    """For a name that the table has more than once."""
    name = f"{name} #{number}"
    while name in taken:
        name += "_"
    return name


def _from_array(table: ArrayTable, position: int) -> list[Any]:
    values = table.arrays.x[:, position]
    if (rounded := np.abs(values) >= EXACT_INTEGERS).any():
        raise InvalidError(
            "invalid_cell",
            f"The number at {table.place(int(rounded.argmax()), table.names[position])} is too "
            "long for `keep` to give back every digit. Send the rows in `data`.",
        )
    return list(map(_from_double, values.tolist()))


def _from_list(cells: list[Any], table: Table, position: int) -> list[Any]:
    types = set(map(type, cells))
    if types <= {str, int, bool, NoneType}:
        return cells
    if types & {list, dict}:
        row = next(row for row, cell in enumerate(cells) if isinstance(cell, list | dict))
        raise InvalidError(
            "nested_cell",
            f"The cell at {table.place(row, table.names[position])} holds a list or an object, "
            "which `keep` cannot give back. Name the columns to keep, without this one.",
        )
    if isinstance(table, JsonTable):  # Unlike a workbook, JSON tells 1 from 1.0.
        return [_finite(cell) if type(cell) is float else cell for cell in cells]
    midnight = "T00:00:00" * any(type(cell) is Day and cell.since_1970 % 1 for cell in cells)

    def from_stored(cell: Any) -> Any:
        if type(cell) is Day:
            return spell(cell) + ("" if cell.since_1970 % 1 else midnight)
        if type(cell) is Span:
            return _clock(cell.days)
        return _from_double(cell) if type(cell) is float else cell

    return list(map(from_stored, cells))


def _from_series(series: "pl.Series") -> Kept:
    import polars as pl  # The server process answers small JSON without it.

    series, dtype = series.alias(""), series.dtype
    if dtype.is_float():
        # Through its digits: float32's 0.1, and not 0.10000000149.
        series = (series if dtype == pl.Float64 else series.cast(pl.String)).cast(pl.Float64)
        series = series.fill_nan(None)
        return [one and _finite(one) for one in series] if series.is_infinite().any() else series
    if dtype.is_integer() or dtype == pl.Boolean:
        return series
    if isinstance(dtype, pl.Datetime):
        has_times = dtype.time_zone or (series != series.dt.truncate("1d")).any()
        time = f"T%H:%M:%S%.f{'%:z' if dtype.time_zone else ''}" if has_times else ""
        return series.dt.to_string(f"%Y-%m-%d{time}")
    if dtype == pl.Time:
        return series.dt.to_string("%H:%M:%S%.f")
    if dtype == pl.Duration:
        days = series.dt.total_microseconds() / (1e6 * _SECONDS_A_DAY)
        return [None if one is None else _clock(one) for one in days]
    if dtype == pl.Binary:
        try:
            return series.cast(pl.String)
        except pl.exceptions.PolarsError:
            return series.bin.encode("hex")
    return series.cast(pl.String)


def _from_double(value: float) -> float | str | None:
    """For a format that stores 7 as 7.0."""
    return int(value) if value.is_integer() and abs(value) < EXACT_INTEGERS else _finite(value)


def _finite(value: float) -> float | str | None:
    """JSON has no number for the others."""
    return value if math.isfinite(value) else None if value != value else str(value)


def _clock(days: float) -> str:
    """A time of day or a duration, as a spreadsheet shows it."""
    minutes, microseconds = divmod(round(abs(days) * _SECONDS_A_DAY * 1e6), 60_000_000)
    seconds = f"{microseconds / 1e6:09.6f}".rstrip("0").removesuffix(".")
    return f"{'-' * (days < 0)}{minutes // 60:02}:{minutes % 60:02}:{seconds}"

"""Any library's column, in a form that means the same to the server as JSON and as Arrow."""

import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from math import floor, log10
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

# A list holds cells of several types, which only JSON can carry as they are.
Column = pl.Series | list[Any]

_MICROSECONDS_A_DAY = 86_400_000_000
# By a float32's exponent, the power of ten that makes six digits whole. Up to 10²² is exact.
_SIX_DIGITS = np.array(
    [float(10 ** min(max(5 - floor(e * log10(2)), 0), 22)) for e in range(-127, 129)]
)
_DTYPES: dict[frozenset[type], type[pl.DataType]] = {
    frozenset(): pl.Float64,
    frozenset([float]): pl.Float64,
    frozenset([int]): pl.Int64,
    frozenset([bool]): pl.Boolean,
    frozenset([str]): pl.String,
    frozenset([datetime]): pl.Datetime,
}


def is_pandas(value: object, kind: str, module: str = "pandas") -> bool:
    """pandas is never imported: whoever holds one of its objects has done that."""
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def is_category(values: Any) -> bool:
    dtype = getattr(values, "dtype", None)
    if is_pandas(dtype, "ArrowDtype"):
        return str(dtype).startswith("dictionary<")
    return is_pandas(dtype, "CategoricalDtype") or isinstance(dtype, pl.Categorical | pl.Enum)


def to_column(values: Any) -> Column:
    if isinstance(values, pl.Series):
        return _from_polars(values)
    if is_pandas(values, "Series") or is_pandas(values, "Index"):
        return _from_pandas(values.array)
    if is_pandas(values, "ExtensionArray", "pandas.api.extensions"):
        return _from_pandas(values)
    if isinstance(values, np.ndarray):
        return _from_numpy(values)
    return _from_objects(values)


def json_cells(column: Column) -> list[Any]:
    cells = column if isinstance(column, list) else column.to_list()
    if isinstance(column, pl.Series) and column.dtype != pl.Datetime:
        return cells
    # Dates, unless any of them has a time.
    midnight = "T00:00:00" * all(c.time() == time() for c in cells if type(c) is datetime)
    return [c.isoformat().removesuffix(midnight) if type(c) is datetime else c for c in cells]


def _from_polars(series: pl.Series) -> Column:
    series, dtype = series.alias(""), series.dtype  # polars takes "^a$" for a pattern.
    if dtype == pl.Object or dtype == pl.Binary:
        return _from_objects(series)
    if dtype.is_nested():
        return _unusable(len(series))
    if dtype.is_integer() or dtype == pl.Boolean:
        return series
    if dtype.is_float() or dtype == pl.Null:
        return _from_floats((series if dtype == pl.Float32 else series.cast(pl.Float64)).to_numpy())
    if isinstance(dtype, pl.Decimal) and not dtype.scale:  # As databases export identifiers.
        return _from_objects(series.cast(pl.Int128))
    if dtype.is_decimal():
        return series.cast(pl.String).cast(pl.Float64)
    if dtype == pl.Duration:
        return _from_numpy(series.dt.total_microseconds().to_numpy() / _MICROSECONDS_A_DAY)
    if isinstance(dtype, pl.Datetime):
        return series if dtype.time_unit == "us" else series.dt.cast_time_unit("us")
    if dtype == pl.Date:
        return series.cast(pl.Datetime("us"))
    return series.cast(pl.String)


def _from_pandas(array: Any) -> Column:
    """Mostly through numpy, since polars' own conversion needs pyarrow."""
    dtype = array.dtype
    if is_pandas(dtype, "CategoricalDtype"):
        levels = to_column(array.categories)
        if isinstance(levels, list):
            return [None if code < 0 else levels[code] for code in array.codes]
        return levels.extend_constant(None, 1).gather(array.codes.astype(np.int64))
    if is_pandas(dtype, "PeriodDtype"):
        array = array.to_timestamp()
    elif is_pandas(dtype, "DatetimeTZDtype"):
        zone = "UTC" if dtype.tz == UTC else getattr(dtype.tz, "key", None)
        if zone is None:  # A fixed offset, which only text can carry.
            return _from_objects(array.to_numpy(object, na_value=None))
        moments = pl.Series(np.asarray(array.tz_convert(None), "datetime64[us]"))
        return moments.dt.convert_time_zone(zone)
    elif dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        filled = array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return _from_numpy(np.ma.array(filled, mask=array.isna()))
    elif is_pandas(dtype, "StringDtype") and dtype.storage == "pyarrow":
        return pl.Series(array.__arrow_array__())
    if array.dtype.kind in "biufmM":
        return _from_numpy(np.asarray(array))
    return _from_objects(array.to_numpy(object, na_value=None))


def _from_numpy(array: Any) -> Column:
    kind = array.dtype.kind
    if array.ndim != 1:
        return _unusable(len(array))
    if kind not in "biufmM":
        return _from_objects(array.tolist())
    if kind == "f":
        filled = array.filled(np.nan) if np.ma.isMaskedArray(array) else array
        return _from_floats(np.ascontiguousarray(filled, "f4" if array.itemsize == 4 else "f8"))
    dtype = {"M": "datetime64[us]", "m": "timedelta64[us]"}.get(kind)
    series = pl.Series(np.ascontiguousarray(array, dtype or array.dtype.newbyteorder("=")))
    if np.ma.is_masked(array):
        series = series.clone().scatter(np.flatnonzero(array.mask), None)
    return _from_polars(series)


def _from_floats(array: Any) -> pl.Series:
    """By the constructor, since any expression of polars' costs more than a short column does."""
    return pl.Series(_as_decimals(array) if array.itemsize == 4 else array, nan_to_null=True)


def _as_decimals(narrow: Any) -> Any:
    """float32's 0.1 widens to 0.10000000149, which is past a cut at 0.1 and a level of its own.

    A value that a decimal of six digits rounds to becomes that decimal."""
    scale = _SIX_DIGITS[narrow.view(np.uint32) >> 23 & 0xFF]
    short = np.rint(narrow * scale) / scale
    return np.where(short.astype(np.float32) == narrow, short, narrow)


def _from_objects(values: Iterable[Any]) -> Column:
    cells = list(values)
    if not set(map(type, cells)) <= {str, int, bool, NoneType}:
        cells = [_cell(value) for value in cells]
    types = frozenset(map(type, cells)) - {NoneType}
    if list in types:
        return _unusable(len(cells))
    if types == {int, float} and all(abs(c) <= 2**53 for c in cells if type(c) is int):
        types = frozenset([float])
    if types in _DTYPES:
        # Integers past 64 bits and broken text stay as they are, for the server to judge.
        with suppress(OverflowError, TypeError, UnicodeError):
            return pl.Series(cells, dtype=_DTYPES[types])
    return cells


def _cell(value: Any) -> Any:
    """None, a bool, int, float, str or datetime with no zone; or [] for what cannot be a cell."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.char}8[us]")
    if isinstance(value, np.float32):
        value = _as_decimals(np.array([value]))[0]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Decimal) and value.as_tuple().exponent == 0:
        return int(value)
    if isinstance(value, float | Decimal | np.floating):
        return None if value != value else float(value)
    if value is None or type(value) in (str, int, bool):
        return value
    if type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if isinstance(value, datetime):
        return value.isoformat() if value.tzinfo else datetime.combine(value.date(), value.time())
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day)
    if isinstance(value, timedelta):
        return value // timedelta(microseconds=1) / _MICROSECONDS_A_DAY
    if isinstance(value, list | tuple | set | Mapping | np.ndarray | complex):
        return []
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _unusable(n_rows: int) -> pl.Series:
    """Stands in for a column of lists, which the server refuses only if the model uses it."""
    return pl.Series([[]], dtype=pl.List(pl.Int8)).new_from_index(0, n_rows)

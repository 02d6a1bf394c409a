"""pyarrow's columns as polars series, with the types that polars lacks or misreads made plain."""

import re
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

# polars knows an offset only as a zone of whole hours.
_ODD_OFFSET = re.compile(r"([-+])(\d\d):?(?!00)(\d\d)")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
_MONTHS_IN = {"Y": 12, "A": 12, "Q": 3, "M": 1}
_MICROSECONDS_IN = {
    **dict.fromkeys(("h", "H"), 3_600_000_000),
    **dict.fromkeys(("min", "T"), 60_000_000),
    **dict.fromkeys(("s", "S"), 1_000_000),
    **dict.fromkeys(("ms", "L"), 1000),
    **dict.fromkeys(("us", "U"), 1),
}


def parquet_file(stream: Any, **options: Any) -> Any:
    """Spark's INT96 times are read in microseconds, since nanoseconds end in 2262."""
    return pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", pre_buffer=False, **options)


def needs_conversion(field: Any) -> bool:
    stored = field.type
    if pa.types.is_timestamp(stored):
        return _ODD_OFFSET.fullmatch(stored.tz or "") is not None
    inner = (stored.field(at) for at in range(stored.num_fields))
    is_extension = _extension(field)[0] in ("pandas.period", "pandas.interval", "arrow.uuid")
    return is_extension or pa.types.is_decimal256(stored) or any(map(needs_conversion, inner))


def to_series(column: Any, field: Any) -> pl.Series:
    name, details = _extension(field)
    if isinstance(column.type, pa.BaseExtensionType):
        column = column.cast(column.type.storage_type)
    stored = column.type
    if pa.types.is_nested(stored):  # No model can use it, so only its being nested matters.
        return pl.repeat(None, len(column), dtype=pl.List(pl.Int8), eager=True)
    if pa.types.is_decimal256(stored):
        return pl.Series(column.cast(pa.string())).cast(pl.Float64)
    if pa.types.is_timestamp(stored) and (offset := _ODD_OFFSET.fullmatch(stored.tz or "")):
        sign, hours, minutes = offset.groups()
        utc = pl.Series(column.cast(pa.timestamp(stored.unit)))
        local = utc.dt.offset_by(f"{sign.strip('+')}{hours}h{minutes}m")
        return local.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.6f{sign}{hours}:{minutes}")
    series = pl.Series(column)
    if name == "pandas.period":
        return _period_starts(series, "".join(re.findall(r'"freq": ?"(.*?)"', details.decode())))
    return series.bin.encode("hex") if name == "arrow.uuid" else series


def month_starts(since_1970: pl.Series) -> pl.Series:
    months = pl.lit(since_1970)
    return pl.select(pl.date(1970 + months // 12, months % 12 + 1, 1)).to_series()


def _extension(field: Any) -> tuple[str, bytes]:
    """pandas' types stay in the metadata until pandas itself has registered them."""
    if isinstance(field.type, pa.ExtensionType):
        return field.type.extension_name, field.type.__arrow_ext_serialize__()
    metadata = field.metadata or {}
    name = getattr(
        field.type, "extension_name", metadata.get(b"ARROW:extension:name", b"").decode()
    )
    return name, metadata.get(b"ARROW:extension:metadata", b"")


def _period_starts(counts: pl.Series, frequency: str) -> pl.Series:
    """pandas counts periods from 1970. `Q-MAR` and `W-SUN` name where a year or a week ends."""
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    counts = counts.set(counts == -(2**63), None)  # NaT
    if unit in _MONTHS_IN:
        return month_starts(counts * _MONTHS_IN[unit] + _MONTHS.index(end or "DEC") - 11)
    if unit == "W":
        return (7 * counts + (_WEEKDAYS.index(end or "SUN") + 1) % 7 - 10).cast(pl.Date)
    if unit == "B":  # Monday to Friday
        return ((counts + 3) // 5 * 7 + (counts + 3) % 5 - 3).cast(pl.Date)
    if unit == "D":
        return counts.cast(pl.Date)
    if unit not in (*_MICROSECONDS_IN, "ns", "N"):
        raise ValueError("unknown frequency")
    microseconds = counts // 1000 if unit in ("ns", "N") else counts * _MICROSECONDS_IN[unit]
    return microseconds.cast(pl.Datetime("us"))

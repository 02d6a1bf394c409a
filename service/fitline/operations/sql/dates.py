"""Reads a column of dates or times from its text, which every type of column has."""

from fitline.design.dates import MINUTES_A_DAY
from fitline.design.spec import Input
from fitline.operations.sql.arithmetic import Arithmetic, sized
from fitline.operations.sql.values import Value
from fitline.tables.types.parsing import MICROSECONDS_A_DAY

_TWO = "[0-9][0-9]"
_SIXTY = "[0-5][0-9]"


def read_date(sql: Arithmetic, cell: Value, known: Input) -> tuple[Value, Value]:
    """Days since 1970 in UTC, and the days to add for the time as it was written."""
    text = sql("trim($0)", sql(sql.dialect.as_iso_text, cell))
    end = sql(sql.dialect.position, sql("replace($0, 'T', ' ') || ' '", text), " ")
    date = sql("replace(replace(substr($0, 1, $1 - 1), '/', '-'), '.', '-')", text, end)
    rest = sql("ltrim(substr($0, $1 + 1))", text, end)
    zone = sql("ltrim($0, '0123456789:.')", rest)
    time = sql("substr($0, 1, length($0) - length($1))", rest, zone)
    zone = sql("replace(ltrim($0), ':', '')", zone)
    day = sql(sql.dialect.day, _as_iso(sql, date, known).named(f"{known.name} date"))
    minutes = _offset(sql, zone, time, known).named(f"{known.name} offset")
    days = sql(
        "(($0 * $1 + floor(($2 - 60 * $3) * 1000000 + 0.5)) / $1)",
        day,
        float(MICROSECONDS_A_DAY),
        _seconds(sql, time),
        minutes,
    )
    if known.zones and known.convention and known.convention.unit == "UTC":
        minutes = _local_offset(sql, cell, minutes, known.zones)
    return sized(days, 7, -12), sql("($0 / $1)", minutes, float(MINUTES_A_DAY))


def _fits(sql: Arithmetic, text: Value, pattern: str) -> Value:
    return sql(sql.dialect.glob(pattern), text)


def _digits(sql: Arithmetic, text: Value, start: int) -> Value:
    return sql.risky(f"CAST(substr($0, {start}, 2) AS int)", text)


def _as_iso(sql: Arithmetic, date: Value, known: Input) -> Value:
    branches = [
        (sql("$0 AND $1 > '0001'", _fits(sql, date, f"{_TWO * 2}-{_TWO}-{_TWO}"), date), date)
    ]
    if known.reading in ("dmy", "mdy"):
        date = sql("CASE WHEN substr($0, 2, 1) = '-' THEN '0' || $0 ELSE $0 END", date)
        padded = "substr($0, 1, 3) || '0' || substr($0, 4)"
        date = sql(f"CASE WHEN substr($0, 5, 1) = '-' THEN {padded} ELSE $0 END", date)
        month, day = (4, 1) if known.reading == "dmy" else (1, 4)
        turned = f"$1 || substr($0, 7) || '-' || substr($0, {month}, 3) || substr($0, {day}, 2)"
        years = {f"[1-9][0-9]{_TWO}": "", "[0-2][0-9]": "20", "69": "19", "[7-9][0-9]": "19"}
        branches += [
            (_fits(sql, date, f"{_TWO}-{_TWO}-{year}"), sql(turned, date, century))
            for year, century in years.items()
        ]
    return sql.case(*branches)


def _seconds(sql: Arithmetic, time: Value) -> Value:
    time = sql("CASE WHEN substr($0, 2, 1) = ':' THEN '0' || $0 ELSE $0 END", time)
    start = sql("3600 * $0 + 60 * $1", _digits(sql, time, 1), _digits(sql, time, 4))
    fraction = sql(sql.dialect.parsed, sql.cheap("substr($0, 7, 9)", time))
    return sql.case(
        (sql("$0 = ''", time), 0.0),
        (sql("$0 >= '24'", time), None),
        (_fits(sql, time, f"{_TWO}:{_SIXTY}"), start),
        (
            _fits(sql, time, f"{_TWO}:{_SIXTY}:{_SIXTY}"),
            sql("$0 + $1", start, _digits(sql, time, 7)),
        ),
        (_fits(sql, time, f"{_TWO}:{_SIXTY}:{_SIXTY}[.]*"), sql("$0 + $1", start, fraction)),
    )


def _offset(sql: Arithmetic, zone: Value, time: Value, known: Input) -> Value:
    """In minutes. A time must have an offset if training's had, and none if they had none."""
    unit = known.convention.unit if known.convention else ""
    zero = sql.double(sql.number(0))
    branches = [(sql("$0 = ''" + " AND $1 = ''" * (unit == "UTC"), zone, time), zero)]
    if unit != "local":
        signed = "CASE WHEN substr($0, 1, 1) = '-' THEN -1 ELSE 1 END * (60 * $1 + $2)"
        hours = _digits(sql, zone, 2)
        branches += [
            (sql("$0 IN ('Z', 'UTC', 'GMT')", zone), zero),
            (_fits(sql, zone, "[-+][01][0-9]"), sql(signed, zone, hours, 0)),
            (
                _fits(sql, zone, f"[-+][01][0-9]{_SIXTY}"),
                sql(signed, zone, hours, _digits(sql, zone, 4)),
            ),
        ]
    return sql.case(*branches)


def _local_offset(sql: Arithmetic, cell: Value, shown: Value, zones: tuple[float, ...]) -> Value:
    """A `timestamptz` shows the session's offset, and not the one that it was written with."""
    if not sql.dialect.is_instant:
        return shown
    branches: list[tuple[Value | None, Value | float]] = [
        (sql("NOT $0", sql(sql.dialect.is_instant, cell)), shown)
    ]
    if max(zones) - min(zones) <= 60:  # Summer time. UTC is a default, and so says nothing.
        near = "$0 BETWEEN $1 AND $2" + " AND $0 <> 0" * (0 not in zones)
        branches.append((sql(near, shown, max(zones) - 60, min(zones) + 60), shown))
    return sql.case(*branches, *[(None, zones[0])] * (len(zones) == 1))

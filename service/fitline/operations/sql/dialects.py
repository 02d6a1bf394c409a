"""What differs between the databases. In a template, `$0` is its first argument."""

import math
import re
from dataclasses import dataclass
from itertools import groupby
from string import ascii_lowercase, ascii_uppercase
from typing import ClassVar

from fitline.contract.sql import Dialect as DialectName
from fitline.errors import InvalidError
from fitline.wording import quote

ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)
# Tab, the line breaks, and the no-break, thin, narrow and ideographic spaces.
_SPACES = (9, 10, 13, 160, 8201, 8239, 12288)
_NO_TEXT = re.compile("[\0\ud800-\udfff]")


@dataclass(frozen=True)
class Dialect:
    title: ClassVar[str]
    most_columns: ClassVar[float] = math.inf  # of one SELECT
    # Whether a product that is too small for a double is an error, and not zero.
    underflows: ClassVar[bool] = False
    searches: ClassVar[bool] = False  # whether it has width_bucket() of an array

    as_text: ClassVar[str]  # which compares byte by byte
    as_iso_text: ClassVar[str]
    as_flag: ClassVar[str]  # a condition as 0.0 or 1.0
    as_double: ClassVar[str] = "$0"  # a literal
    # A number from text, and from a column of any type; NULL if it holds none. May be infinite.
    parsed: ClassVar[str]
    number: ClassVar[str]
    # Conditions on a column's type.
    is_text: ClassVar[str]
    is_float: ClassVar[str]
    is_boolean: ClassVar[str] = ""
    is_instant: ClassVar[str] = ""  # a time that has lost the offset it was written with

    position: ClassVar[str] = "strpos($0, $1)"
    trimmed: ClassVar[str]
    # With each character of $1 changed for that of $2, runs of spaces as one, and no final stop.
    respelt: ClassVar[str]
    day: ClassVar[str]  # since 1970, from text of the form YYYY-MM-DD; NULL if there is no such day
    year: ClassVar[str] = "CAST(extract(year FROM DATE '1970-01-01' + CAST($0 AS int)) AS float8)"
    month: ClassVar[str] = year.replace("year", "month")
    character: ClassVar[str] = "chr"

    def holds(self, text: str) -> bool:
        return not _NO_TEXT.search(text.replace("\0", ""))

    def identifier(self, name: str) -> str:
        if not name or _NO_TEXT.search(name):
            raise InvalidError("invalid_name", f"{self.title} cannot have the name {quote(name)}.")
        return '"' + name.replace('"', '""') + '"'

    def as_stored(self, name: str) -> str:
        """The same for two names that the database takes for one."""
        return name.translate(ASCII_LOWER)

    def string(self, text: str) -> str:
        """On one line, with nothing in it that an editor or a terminal would change."""
        if text.isprintable():
            return "'" + text.replace("'", "''") + "'"
        runs = ((shows, "".join(run)) for shows, run in groupby(text, str.isprintable))
        return "(" + " || ".join(self.string(r) if ok else self._codes(r) for ok, r in runs) + ")"

    def _codes(self, text: str) -> str:
        return " || ".join(f"{self.character}({ord(one)})" for one in text)

    def double(self, value: float) -> str:
        return repr(value)

    def glob(self, pattern: str) -> str:
        """The condition that $0 fits a pattern of `*` and `[…]`."""
        return f"$0 GLOB '{pattern}'"

    def values(self, rows: str, keys: list[str], names: list[str], alias: str) -> str:
        return f"(VALUES\n{rows}\n) AS {alias} ({', '.join([*keys, *names])})"


class Postgres(Dialect):
    title, most_columns, underflows, searches = "PostgreSQL", 1600, True, True

    as_text = '$0::text COLLATE "C"'
    as_iso_text = "(to_json($0) #>> '{}') COLLATE \"C\""  # whatever the session's DateStyle
    as_flag = "($0)::int::float8"
    as_double = "$0::float8"
    # A cast of other text, or of a number that no double holds, would end the whole query.
    _NUMBER = "'^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[01]?[0-9]?[0-9])? *$'"
    parsed = f"CASE WHEN $0 ~ {_NUMBER} AND length($0) < 100 THEN ($0)::float8 END"
    # A float4 goes through text, so that it counts as the 0.1 that it prints as.
    number = (
        "CASE\n  WHEN pg_typeof($0) = ANY ('{float8,int4,int8}'::regtype[]) THEN $0::float8\n"
        f"  WHEN {as_text} ~ {_NUMBER}\n    AND length($0::text) < 100 THEN $0::text::float8\nEND"
    )
    is_text = "pg_typeof($0) = ANY ('{text,varchar,bpchar}'::regtype[])"
    is_float = "pg_typeof($0) = 'numeric'::regtype"  # The others print 12.0 as 12.
    is_boolean = "pg_typeof($0) = 'bool'::regtype"
    is_instant = "pg_typeof($0) = 'timestamptz'::regtype"

    _SPACE = " " + "".join(
        f"\\u{code:04x}" if code > 13 else repr(chr(code))[1:3] for code in _SPACES
    )
    trimmed = f"btrim($0, E'{_SPACE}')"
    respelt = (
        "regexp_replace(regexp_replace(\n"
        f"  translate($0, $1, $2),\n  E'[{_SPACE}]+', ' ', 'g'), '[.]$', '')"
    )
    day = (
        "CASE\n  WHEN substr($0, 6, 2) NOT BETWEEN '01' AND '12' THEN NULL\n"
        "  WHEN right($0, 2)::int BETWEEN 1 AND\n"
        "    extract(day FROM (left($0, 8) || '01')::date + interval '1 month -1 day')\n"
        "  THEN (($0)::date - DATE '1970-01-01')::float8\nEND"
    )

    def holds(self, text: str) -> bool:
        return not _NO_TEXT.search(text)

    def as_stored(self, name: str) -> str:
        return name.encode()[:63].decode(errors="ignore")

    def string(self, text: str) -> str:
        # Only in E'…' does a backslash mean the same under every setting.
        if text.isprintable() and "\\" not in text:
            return super().string(text)
        escaped = text.replace("\\", "\\\\").replace("'", "''")
        return "E'" + "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in escaped) + "'"

    def glob(self, pattern: str) -> str:
        return f"$0 ~ '^{pattern.replace('*', '.*')}$'"


class DuckDb(Dialect):
    title = "DuckDB"

    as_text = as_iso_text = "$0::VARCHAR COLLATE C"
    as_flag = "($0)::DOUBLE"
    # It would take 1_2 for 12, and +-1 for -1.
    parsed = "TRY_CAST(replace(replace($0, '_', '?'), '+-', '?') AS DOUBLE)"
    number = (
        "CASE\n  WHEN typeof($0) IN ('DOUBLE', 'INTEGER', 'BIGINT') THEN TRY_CAST($0 AS DOUBLE)\n"
        f"  ELSE {parsed.replace('$0', '$0::VARCHAR')}\nEND"
    )
    is_text = "typeof($0) = 'VARCHAR'"
    is_float = "regexp_matches(typeof($0), '^(DOUBLE|FLOAT|DECIMAL)')"
    is_boolean = "typeof($0) = 'BOOLEAN'"
    is_instant = "typeof($0) = 'TIMESTAMP WITH TIME ZONE'"

    trimmed = r"regexp_replace($0, '^[\s\pZ]+|[\s\pZ]+$', '', 'g')"
    respelt = (
        "regexp_replace(regexp_replace(\n"
        "  translate($0, $1, $2),\n  '[\\s\\pZ]+', ' ', 'g'), '[.]$', '')"
    )
    day = "(TRY_CAST($0 AS DATE) - DATE '1970-01-01')::DOUBLE"

    def glob(self, pattern: str) -> str:
        return super().glob(pattern.replace("[^", "[!"))

    def double(self, value: float) -> str:
        """Without an exponent it would be a DECIMAL."""
        text = repr(value)
        return text if "e" in text else f"{text.removesuffix('.0')}e0"


class Sqlite(Dialect):
    title, most_columns = "SQLite", 2000

    as_text = as_iso_text = "CAST($0 AS TEXT)"
    as_flag = "CAST($0 AS REAL)"
    # A cast takes any text for 0, but a comparison converts only text that is wholly a number.
    parsed = number = "CASE WHEN CAST($0 AS NUMERIC) = $0 THEN CAST($0 AS REAL) END"
    is_text = "typeof($0) = 'text'"
    is_float = "typeof($0) = 'real'"

    position = "instr($0, $1)"
    _SPACE = f"char({', '.join(map(str, _SPACES))})"
    trimmed = f"trim($0, ' ' || {_SPACE})"
    # It has neither translate() nor regular expressions.
    respelt = (
        "rtrim(replace(CASE WHEN $0 GLOB '*[^ -~]*' OR instr($0, '  ') THEN (\n"
        "  WITH RECURSIVE letters (done, rest) AS (\n"
        "    SELECT '', $0 UNION ALL SELECT replace(done || substr(\n"
        f"      $2 || '{' ' * len(_SPACES)}' || rest,\n"
        f"      instr($1 || {_SPACE} || rest, substr(rest, 1, 1)),\n"
        "    1), '  ', ' '), substr(rest, 2) FROM letters WHERE length(rest)\n"
        "  ) SELECT done FROM letters WHERE NOT length(rest)\n"
        ") ELSE $0 END || char(1), '.' || char(1), ''), char(1))"
    )
    day = "CASE WHEN date($0, '+0 days') = $0 THEN julianday($0) - 2440587.5 END"
    year = "CAST(strftime('%Y', $0 + 2440588.0) AS REAL)"
    month = year.replace("%Y", "%m")
    character = "char"

    def values(self, rows: str, keys: list[str], names: list[str], alias: str) -> str:
        """Without GROUP BY the planner misjudges long lists, and scans them for every row."""
        columns = ", ".join(f"column{at} AS {name}" for at, name in enumerate([*keys, *names], 1))
        return f"(SELECT {columns} FROM (VALUES\n{rows}\n) GROUP BY {', '.join(keys)}) AS {alias}"


DIALECTS: dict[DialectName, Dialect] = {
    "postgres": Postgres(),
    "sqlite": Sqlite(),
    "duckdb": DuckDb(),
}

"""A Stata or SPSS file as a table, read by pyreadstat, with its value labels and missing codes."""

import io
import re
import warnings
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
import pyreadstat

from fitline.contract.options import ReadOptions
from fitline.errors import InvalidError, UnreadableError
from fitline.tables import grid
from fitline.tables.arrow.conversion import month_starts
from fitline.tables.base import SourceTable
from fitline.tables.content import (
    CELL_BYTES,
    DECODED_MULTIPLE,
    Content,
    check_decoded,
    require_room,
)
from fitline.tables.csv.decoding import codec_name
from fitline.tables.faults import POLARS_FAULTS, damaged, reading
from fitline.tables.table import Column, ColumnRequest
from fitline.tables.types.cells import Cell, interpret, spell
from fitline.tables.types.notation import SAMPLE_ROWS, Notation
from fitline.tables.types.series import simplified, type_series
from fitline.wording import quote

_FAULTS = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, *POLARS_FAULTS)
# Cells arrive as Python objects, so only so many are read at a time.
_CELLS_AT_ONCE = 4_000_000
_STATA_EPOCH, _SPSS_EPOCH = -3653, -141_428  # 1960-01-01 and 1582-10-14, in days since 1970
_SPSS_MOMENT = re.compile(r"[AEJS]?DATE|QYR|MOYR|WKYR|YMDHMS")
_STATA_MONTHS = {"m": 1, "q": 3, "h": 6}
# The header of one of Stata's long strings, which ends in its length.
_LONG_STRING = re.compile(rb"(?s)GSO(?:.{12}|.{8})[\x81\x82](.{4})")
_NO_ANSWER = re.compile(
    r"missing|refus|declin|unknown|do.{0,3}t know|no (?:answer|response|data)|\b(?:dk|na|n/a|iap)\b"
    r"|(?:not |in)(?:appl|ascert|asked|answer|stated|avail)",
    re.I,
)


class StataSpssTable(SourceTable):
    def __init__(
        self,
        source: bytes | Path,
        content: Content,
        format_name: str,
        options: ReadOptions,
        max_bytes: int,
    ) -> None:
        self._source, self._format_name, self._max_bytes = source, format_name, max_bytes
        self._encoding = None if options.encoding is None else _iconv_name(options.encoding)
        self._meta = meta = self._parse(metadataonly=True)[1]
        super().__init__(meta.column_names)
        if not self.names:
            raise damaged(format_name)
        self.n_rows = meta.number_rows
        if self.n_rows is None:  # SPSS need not say.
            self.n_rows = self._count_rows()
        stored = meta.column_names
        check_decoded(self.n_rows * sum(self._widths(content)), max_bytes)
        labels = meta.variable_value_labels
        self._labels = {
            at: _distinct(labels[one]) for at, one in enumerate(stored) if one in labels
        }
        self.labelled = frozenset(self.names[at] for at in self._labels)
        types = meta.readstat_variable_types
        self._texts = [at for at, name in enumerate(stored) if types[name] == "string"]
        self._notation = Notation(options, self._sample)

    def read(self, requests: Sequence[ColumnRequest]) -> list[Column]:
        require_room(self.n_rows * len(requests) * CELL_BYTES)
        positions, columns = [self._position(request.name) for request in requests], []
        with reading(self._format_name):
            loaded = deque(self._load_whole(positions))
            for request, at in zip(requests, positions, strict=True):
                columns.append(self._typed(loaded.popleft(), self._labels.get(at), request))
            if self._uses_last_row(requests):
                last_row = [
                    text[0] for text in self._load(self._texts, 1, self.n_rows - 1) if len(text)
                ]
                grid.refuse_total(last_row, columns, f"row {self.n_rows - 1}")
        return columns

    def as_sent(self, positions: Sequence[int]) -> list[list[Cell] | pl.Series]:
        """Codes come as their labels, and numbers as a list, since whole ones are doubles too."""
        columns: list[list[Cell] | pl.Series] = []
        with reading(self._format_name):
            for at, series in zip(positions, self._load_whole(positions), strict=True):
                labels = self._labels.get(at, {})
                if series.dtype.is_temporal():
                    columns.append(series)
                else:
                    columns.append([labels.get(cell, cell) for cell in simplified(series)])
        return columns

    def _typed(
        self, series: pl.Series, labels: Mapping[Cell, str] | None, request: ColumnRequest
    ) -> Column:
        """Codes that all have a label are a category of those labels. Others are numbers."""
        if labels and (series.dtype.is_numeric() or series.dtype == pl.String):
            codes = series.drop_nulls().unique(maintain_order=True).to_list()
            markers = set(request.na_values or ())
            gaps = {code for code in codes if markers & {spell(code), labels.get(code)}}
            codes = [code for code in codes if code not in gaps and code != ""]
            # R writes a factor of numbers as codes from 1, with the numbers for labels.
            are_values = all(map(interpret, labels.values()))
            is_category = request.is_category or set(codes) <= set(labels)
            if request.kind == "number" and not are_values:
                is_category = False
            if is_category or request.kind == "text" or series.dtype == pl.String:
                names = [labels.get(code, spell(code)) for code in codes]
                series = _replaced(series, codes, pl.Series(names, dtype=pl.String))
                request = replace(request, is_category=request.is_category or not are_values)
            else:
                if request.na_values is None:
                    _refuse_answer_codes(codes, labels, request.name)
                series = series.set(
                    series.is_in(pl.Series(list(gaps), dtype=series.dtype).implode()), None
                )
        return type_series(series, request, self._notation, self.place)

    def _load_whole(self, positions: Sequence[int]) -> list[pl.Series]:
        """By stretches of rows, since a pass for one column takes half as long as one for ten."""
        step = _CELLS_AT_ONCE // max(1, len(positions))
        parts = [
            self._load(positions, min(step, self.n_rows - first), first)
            for first in range(0, max(1, self.n_rows), step)
        ]
        columns = [pl.concat(pieces) for pieces in zip(*parts, strict=True)]
        if any(len(series) != self.n_rows for series in columns):
            raise damaged(self._format_name)
        return columns

    def _load(self, positions: Sequence[int], rows: int, first: int = 0) -> list[pl.Series]:
        meta = self._meta
        names = [meta.column_names[at] for at in positions]
        cells = self._parse(usecols=names, row_limit=rows, row_offset=first)[0] if names else {}
        return [
            _series(
                cells[name], meta.readstat_variable_types[name], meta.original_variable_types[name]
            )
            for name in names
        ]

    def _sample(self) -> Iterable[Iterable[Cell]]:
        return [series.to_list() for series in self._load(self._texts, SAMPLE_ROWS)]

    def _count_rows(self) -> int:
        most = DECODED_MULTIPLE * self._max_bytes // (CELL_BYTES * len(self.names))
        first = self._meta.column_names[0]
        return len(self._parse(usecols=[first], row_limit=most + 1)[0][first])

    def _widths(self, content: Content) -> Iterator[int]:
        """Any number of rows may point to the same long string, and each gets its own copy."""
        order: Any = "big" if b"<byteorder>MSF" in content[:100] else "little"
        found = _LONG_STRING.finditer(content, content.find(b"<strls>") % (len(content) + 1))
        longest = max((int.from_bytes(one[1], order) for one in found), default=0)
        for name, width in self._meta.variable_storage_width.items():
            is_long = self._meta.readstat_variable_types[name] == "string" and not width
            yield max(CELL_BYTES, min(longest, len(content)) if is_long else width)

    def _parse(self, **options: Any) -> tuple[dict[str, list[Any]], Any]:
        """Declared missing codes, such as SPSS's 99 or Stata's .a, come as None."""
        read: Any = pyreadstat.read_dta if self._format_name == "Stata" else pyreadstat.read_sav
        source = self._source
        try:
            with warnings.catch_warnings(action="ignore"):  # of repeated names, which it numbers
                parsed: tuple[dict[str, list[Any]], Any] = read(
                    io.BytesIO(source) if isinstance(source, bytes) else source,
                    encoding=self._encoding,
                    disable_datetime_conversion=True,  # It knows only some of the formats.
                    output_format="dict",
                    **options,
                )
        except _FAULTS as fault:
            if isinstance(fault, UnicodeError) or re.search("encoding|character set", str(fault)):
                raise UnreadableError(
                    "mixed_encoding",
                    f"The {self._format_name} file's text is not in the encoding that it was read "
                    'as. Set `encoding` to the right one, such as "cp1252".',
                ) from None
            raise damaged(self._format_name) from fault
        return parsed


def _iconv_name(given: str) -> str:
    return codec_name(given).replace("iso8859", "iso-8859").replace("euc_", "euc-").upper()


def _distinct(labels: Mapping[Cell, str]) -> dict[Cell, str]:
    """Two codes with one label stay two levels."""
    trimmed = {code: label.strip() for code, label in labels.items() if label.strip()}
    uses = Counter(trimmed.values())
    return {
        code: label if uses[label] == 1 else f"{label} ({spell(code)})"
        for code, label in trimmed.items()
    }


def _replaced(series: pl.Series, old: Sequence[Cell], new: pl.Series) -> pl.Series:
    codes = pl.Series(old, dtype=series.dtype)
    return series.replace_strict(codes, new, default=None, return_dtype=new.dtype)


def _refuse_answer_codes(codes: Sequence[Any], labels: Mapping[Cell, str], name: str) -> None:
    """Surveys often label 99 as "Refused" without declaring it missing."""
    amounts = [code for code in codes if code not in labels]
    for code in codes:
        if code in labels:
            is_negative = code < 0 <= min(amounts, default=-1)
            is_nines = re.fullmatch(r"9+[6-9]", spell(code)) and code > max(amounts, default=0)
            if is_negative or is_nines or _NO_ANSWER.search(labels[code]):
                raise InvalidError(
                    "ambiguous_missing",
                    f"Column {quote(name)} holds numbers, but {spell(code)} is labelled "
                    f"{quote(labels[code])}, so it may stand for a gap. List such codes for this "
                    "column in `na_values`, or give it [] to keep them as numbers.",
                )


def _series(cells: list[Any], stored: str, shown: str | None) -> pl.Series:
    """`shown` is the display format, which alone tells a date from a number."""
    if stored == "string":
        return pl.Series(cells, dtype=pl.String)
    values = pl.Series(cells, dtype=pl.Float64, strict=False)
    shown = shown or ""
    if _SPSS_MOMENT.match(shown):
        return _microseconds(values + _SPSS_EPOCH * 86_400).cast(pl.Datetime("us"))
    if re.match("[DM]?TIME", shown):
        return _microseconds(values).cast(pl.Duration("us"))
    unit = found[1] if (found := re.match(r"%-?t?((?<=t)[cCwmqh]|d)", shown)) else None
    if unit in ("c", "C"):
        return _microseconds(values / 1000 + _STATA_EPOCH * 86_400).cast(pl.Datetime("us"))
    if unit is None:
        return values.cast(pl.Float32) if stored == "float" else values
    counts = values.floor().cast(pl.Int32)
    if unit == "w":  # Each year has 52, and starts with the first.
        return (month_starts(counts // 52 * 12 - 120).to_physical() + counts % 52 * 7).cast(pl.Date)
    if unit in _STATA_MONTHS:
        return month_starts(counts * _STATA_MONTHS[unit] - 120)
    return (counts + _STATA_EPOCH).cast(pl.Date)


def _microseconds(seconds: pl.Series) -> pl.Series:
    return (seconds * 1000).round().cast(pl.Int64) * 1000

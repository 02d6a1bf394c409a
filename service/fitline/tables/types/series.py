"""Types a polars series, whichever file or batch it came from."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fitline.tables.table import Column, ColumnRequest, NumberColumn
from fitline.tables.types.cells import Cell, Cells, Day, Span, spell
from fitline.tables.types.columns import as_text, plain_column, type_column, unless_text
from fitline.tables.types.markers import missing_markers, placeholders
from fitline.tables.types.notation import Notation
from fitline.tables.types.parsing import MICROSECONDS_A_DAY
from fitline.tables.types.shapes import Run, Sorted, sort_runs, text_runs

_FEWEST_ROWS, _REPEATS = 10_000, 10
# Names and remarks share no shape. Without a digit, only these can be more than a word: a short
# marker, a boolean or infinity. An e-mail address is a word too, unless it starts like a code.
_MAY_BE_MORE, _ADDRESS = r"(?si)\d|^.{0,4}$|nf|true|false|∞|[\x1c-\x1f]", r"^[a-z].*@"
_BARE = {mark: re.compile(rf"[-+]?\d*(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?") for mark in ".,"}


def type_series(
    series: pl.Series, request: ColumnRequest, notation: Notation, place: Callable[[int, str], str]
) -> Column:
    # polars takes a name such as "^a$" for a pattern.
    series = emptied(simplified(series.alias("")), request.excluded)
    if column := _fast_path(series, request, notation):
        return column
    if request.kind != "text" and (rows := sorted_rows(series, request)):
        return unless_text(rows, request, notation, place) or as_text(cells_of(series), request)
    return type_column(cells_of(series), request, notation, place)


def sorted_rows(series: pl.Series, request: ColumnRequest) -> Sorted | None:
    """Text that seldom repeats is sorted by shape sooner than its distinct cells are found."""
    if series.dtype != pl.String or len(series) < _FEWEST_ROWS:
        return None
    if series.approx_n_unique() * _REPEATS < len(series):  # type: ignore[operator]
        return None
    texts = series.fill_null("").str.strip_chars()
    content = texts.str.join("\0").cast(pl.Binary).item()
    runs = list(text_runs(content, len(series), request))
    is_left = np.ones(len(series), bool)
    for run in runs:
        is_left[run.positions] = False
    left = texts.filter(is_left)
    is_word = left.str.contains(_ADDRESS) | ~left.str.contains(_MAY_BE_MORE)
    is_word &= ~left.is_in(list(missing_markers(request)))
    if is_word.any():
        positions = np.flatnonzero(is_left)[is_word.to_numpy()]
        runs.append(Run(positions, (), lambda: left.filter(is_word).hash().to_numpy()))
    return sort_runs(runs, len(series), lambda rows: cells_of(series.gather(rows)), request, None)


def emptied(series: pl.Series, rows: Sequence[int]) -> pl.Series:
    if not len(rows):
        return series
    return series.gather(pl.int_range(len(series), eager=True).scatter(rows, None))


def plain_series(
    series: pl.Series, request: ColumnRequest, notation: Notation
) -> NumberColumn | None:
    """As `type_series`, but None unless the column is bare numbers or stored dates."""
    return _fast_path(simplified(series.alias("")), request, notation)


def _fast_path(
    series: pl.Series, request: ColumnRequest, notation: Notation
) -> NumberColumn | None:
    """What `type_column` would give, at polars' speed; or None, to leave the column to it."""
    if series.dtype == pl.String:
        wanted = request.kind in (None, "number") and not (request.reading or request.is_category)
        return _plain_text(series, request, notation.decimal) if wanted else None
    markers = {"": series.null_count()} if series.has_nulls() else {}
    if series.dtype.is_numeric() and request.kind in (None, "number"):
        values = _floats(series)
        if nans := int(np.count_nonzero(np.isnan(values))) - series.null_count():
            markers["NaN"] = nans
        # The table's mark, as a streamed fit would record it.
        mark = notation.decimal if request.kind is None else None
        return plain_column(values, markers, request, stored=True, mark=mark)
    if request.na_values or series.null_count() == len(series):
        return None
    if series.dtype in (pl.Date, pl.Datetime) and request.kind in (None, "date"):
        days, offsets, convention = _days(series), _offsets(series), request.bare_convention
        unit = "UTC" if offsets is not None else "local" if (days > np.floor(days)).any() else ""
        if convention and unit:
            if convention.unit not in ("", unit):
                return None
            convention = replace(convention, unit=unit)
        offsets = offsets if offsets is not None and offsets.any() else None
        return NumberColumn(days, "date", markers, convention=convention, offsets=offsets)
    return None


def cells_of(series: pl.Series) -> Cells:
    series = simplified(series)
    if series.dtype == pl.String:
        return _text_cells(series)
    present = series.drop_nulls().unique(maintain_order=True)
    distinct: list[Cell]
    if series.dtype == pl.Duration:
        spans = _floats(present.to_physical()) / MICROSECONDS_A_DAY
        distinct = [Span(days) for days in spans.tolist()]
    elif series.dtype.is_temporal():
        offsets = _offsets(present)
        zones = repeat(None) if offsets is None else offsets.tolist()
        distinct = list(map(Day, _days(present).tolist(), zones))
    else:
        distinct = present.to_list()
    positions = pl.int_range(len(present), dtype=pl.Int32, eager=True)
    codes = series.replace_strict(present, positions, default=len(present), return_dtype=pl.Int32)
    return Cells([*distinct, None] if series.has_nulls() else distinct, codes.to_numpy())


def _text_cells(series: pl.Series) -> Cells:
    categories = pl.Categories.random()  # of its own, so that they count this column's cells alone
    coded = series.cast(pl.Categorical(categories))
    physical, distinct = coded.to_physical(), categories.to_series().to_list()
    n_texts, codes = len(distinct), physical.to_numpy()
    if series.has_nulls():
        distinct, codes = [*distinct, None], physical.fill_null(n_texts).to_numpy()
    cells = Cells(distinct, codes.astype(np.int32))
    # polars promises no order, and errors name the first cell of a kind.
    order = np.append(np.argsort(cells.first_rows()[:n_texts]), range(n_texts, len(distinct)))
    if (np.diff(order) > 0).all():
        return cells
    return Cells([distinct[int(at)] for at in order], np.argsort(order).astype(np.int32)[codes])


def simplified(series: pl.Series) -> pl.Series:
    """The series as numbers, booleans, dates, durations or text."""
    dtype = series.dtype
    if isinstance(dtype, pl.Decimal) and not dtype.scale:  # As databases export identifiers.
        return series.cast(pl.Int128)
    # Through its digits, as a CSV file would hold it: 0.1, and not 0.10000000149.
    if dtype.is_decimal() or dtype == pl.Float32:
        return series.cast(pl.String).cast(pl.Float64)
    if dtype in (pl.Duration, pl.Time):
        return series.cast(pl.Duration("us"))
    if dtype.is_float():
        return series.cast(pl.Float64)
    if dtype.is_integer() or dtype in (pl.Boolean, pl.Date, pl.Datetime):
        return series
    return series.cast(pl.String)


def _floats(series: pl.Series) -> NDArray[np.float64]:
    return series.cast(pl.Float64).to_numpy(writable=True)


def _offsets(series: pl.Series) -> NDArray[np.float64] | None:
    """From UTC, in days; None if the series has no time zone."""
    if not (isinstance(series.dtype, pl.Datetime) and series.dtype.time_zone):
        return None
    offsets = series.dt.replace_time_zone(None).dt.epoch("us") - series.dt.epoch("us")
    return _floats(offsets.fill_null(0)) / MICROSECONDS_A_DAY


def _days(series: pl.Series) -> NDArray[np.float64]:
    if series.dtype == pl.Date:
        return _floats(series.to_physical())
    return _floats(series.dt.epoch("us")) / MICROSECONDS_A_DAY


def _plain_text(series: pl.Series, request: ColumnRequest, mark: str | None) -> NumberColumn | None:
    """Text that holds only missing markers and bare numbers with the table's decimal mark."""
    markers = missing_markers(request)
    known = markers | placeholders(request)
    first = (cell.strip() for cell in series.head(8).to_list() if cell)
    if not all(text in known or _BARE[mark or "."].fullmatch(text) for text in first):
        return None  # Spares most other columns a cast.
    digits = series
    if mark != ".":
        dotted = series.filter(series.str.contains(".", literal=True))
        if len(dotted) and dotted.str.contains(r"\d").any():
            return None
        if mark == ",":
            digits = series.str.replace(",", ".", literal=True)
    values = _floats(digits.cast(pl.Float64, strict=False))
    gaps = ~np.isfinite(values)
    if not gaps.any():
        return plain_column(values, {}, request, mark=mark)
    n_gaps, nulls = int(np.count_nonzero(gaps)), series.null_count()
    counts = Counter({"": nulls})
    if n_gaps > nulls:
        # Padding is rare, so only the cells that did not parse are trimmed and tried again.
        values[gaps] = _floats(digits.filter(gaps).str.strip_chars().cast(pl.Float64, strict=False))
        others = series.filter(~np.isfinite(values)).str.strip_chars()
        allowed = known if len(others) < len(series) else markers
        if np.isinf(values).any() or not others.is_in(list(allowed)).all():
            return None
        cells, counts = _text_cells(others), Counter()
        for cell, rows in zip(cells.distinct, cells.counts(), strict=True):
            counts[spell(cell)] += rows
    return plain_column(values, dict(counts), request, mark=mark)

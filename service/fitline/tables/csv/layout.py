"""Finds a CSV file's separator, header and width from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse, zip_longest
from pathlib import Path

from fitline.contract.options import ReadOptions
from fitline.errors import InvalidError, TooLargeError
from fitline.tables import grid
from fitline.tables.header import Top, check_top, find_top, is_comment, top_warnings
from fitline.tables.names import MAX_COLUMNS, check_width
from fitline.tables.types.cells import MARKERS, interpret, spell
from fitline.tables.types.notation import SAMPLE_ROWS
from fitline.tables.types.parsing import parse_number
from fitline.tables.warnings import FileWarning
from fitline.wording import quote

# In order of preference. Commas come last, since they often occur inside cells.
_SEPARATORS = "\t;|,"
_SPELLED_OUT = {"tab": "\t", "space": " "}
_SNIFFED_CHARACTERS = 2**21
_LONGEST_LINE = 2**22
_FLOAT = re.compile(r"[-+]?(?=\.?\d)\d*(?:\.\d*)?(?:[eE][-+]?\d+)?")
_ALIGNED_NUMBERS = re.compile(r"\d\.? {2,}-?\.?\d")
_SPLIT_NUMBER = re.compile(r"(?:^|,)[-$€£]?\d+,(?:\d+|\d{3}\.\d+)(?:,|$)")

csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True, slots=True)
class CsvLayout:
    separator: str
    # As long as a row. R's row names have "" for a name.
    header: list[str]
    # The lines before the first row, the header's included.
    lines_above: int
    # The columns whose first cells are bare numbers or empty. One that proves otherwise is read
    # again.
    floats: frozenset[int]
    header_line: int | None  # None if the names are `column_names` alone
    warnings: Sequence[FileWarning]
    decimal: str = "."  # of `floats`


@dataclass(frozen=True)
class _Split:
    """The first lines, split at one candidate separator."""

    separator: str
    rows: list[list[str]]
    starts: list[int]  # the lines above each row, and above what follows the last
    top: Top

    @cached_property
    def header(self) -> list[str]:
        return list(map(spell, self.top.names))

    @property
    def lines_above(self) -> int:
        return self.starts[self.top.first]

    @cached_property
    def body(self) -> list[list[str]]:
        width = len(self.header)
        rows = [row for row in self.rows[self.top.first :] if not grid.is_remark(row, width)]
        end = grid.second_table(rows, self.header)
        return list(filterfalse(grid.is_empty, rows[:end]))

    @cached_property
    def width(self) -> int:
        widths = Counter(map(len, self.body))
        widths[len(self.header)] += 0
        return max(widths, key=lambda width: (widths[width], width == len(self.header)))

    def score(self) -> tuple[bool, float, bool]:
        width = self.width
        agree = sum(len(row) == width for row in self.body) / len(self.body) if self.body else 1
        # One name fits two columns only as R writes it, above row names.
        fits = len(self.header) > 1 or (width == 2 and not self.header[0].startswith("#"))
        return fits and width > 1, round(agree, 1), len(self.header) == width


def read_lines(source: bytes | Path) -> Generator[str, None, None]:
    """Refuses a line so long that splitting it would take many times its size."""
    stream = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
    with io.TextIOWrapper(stream, "utf_8_sig", newline="") as text:
        while line := text.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise TooLargeError(
                    "line_too_long",
                    f"A line of the file reaches the limit of {_LONGEST_LINE:,} characters. "
                    "Put each observation on a line of its own.",
                )
            yield line


def sniff(source: bytes | Path, options: ReadOptions) -> tuple[CsvLayout, list[tuple[str, ...]]]:
    """The layout of a UTF-8 file, and the first cells of each column."""
    head = _head(source, (options.header_row or 0) + SAMPLE_ROWS + 50)
    if options.separator:
        split = _split(head, _SPELLED_OUT.get(options.separator, options.separator), options)
    else:
        split = _best_split(head, options)
    header, top = split.header, split.top
    check_top(top, split.rows, options)
    if options.column_names:
        _check_count(split)
    if not options.column_names and _has_row_names(split, head):
        if options.decimal is None and split.separator == ",":
            _refuse_split_numbers(split, head)
        header = ["", *header]
    elif split.width > len(header) and not any(grid.filled(r[len(header) :]) for r in split.body):
        header = header + [""] * (split.width - len(header))  # A separator ends every row.
    check_width(len(header))
    columns = zip_longest(header, *split.body[:SAMPLE_ROWS], fillvalue="")
    sample = [column[1:] for column in columns][: len(header)]
    floats = float_columns(sample, ".")
    header_line = None if top.at is None else split.starts[top.at + 1]
    warnings = list(top_warnings(top, split.rows, lambda at: f"line {split.starts[at] + 1:,}"))
    layout = CsvLayout(split.separator, header, split.lines_above, floats, header_line, warnings)
    return layout, sample


def _check_count(split: _Split) -> None:
    n_names = len(split.header)
    if split.width < n_names or any(grid.filled(row[n_names:]) for row in split.body[:1]):
        raise grid.wrong_count(n_names, max(split.width, len(split.body[0])))


def _head(source: bytes | Path, most: int) -> list[str]:
    head: list[str] = []
    size = 0
    with closing(read_lines(source)) as lines:
        for line in lines:
            head.append(line)
            most += line.startswith("#") and is_comment([line])
            size += len(line)
            if len(head) >= most or (size > _SNIFFED_CHARACTERS and len(head) > 2):
                break
    return head


def float_columns(sample: Sequence[Sequence[str]], decimal: str) -> frozenset[int]:
    def are_floats(cells: Sequence[str]) -> bool:
        others = "".join(cells).encode().translate(None, f"0123456789+-eE{decimal}".encode())
        first = next(filter(None, cells), "").replace(decimal, ".")
        return not others and _FLOAT.fullmatch(first) is not None

    return frozenset(at for at, cells in enumerate(sample) if are_floats(cells))


def _best_split(head: list[str], options: ReadOptions) -> _Split:
    text = "".join(head)
    if declared := re.match(r'"?sep=([\t;|,])', text):  # Excel's own hint.
        return _split(head, declared[1], options)
    splits = [_split(head, separator, options) for separator in _SEPARATORS if separator in text]
    if options.column_names:  # These fit any separator, so the rows alone must tell.
        splits = [split for split in splits if split.width > 1]
    best = max(splits, key=_Split.score, default=None)
    if best and best.separator == "\t" and _is_aligned(best):
        spaced = _split(head, " ", options)
        best = spaced if spaced.score() == (True, 1, True) else best
    if best and best.score()[0] and len(best.header) > 1:
        return best
    whole = _split(head, next((mark for mark in _SEPARATORS if mark not in text), ","), options)
    if _one_column_of_values(whole):
        return whole
    if best and (best.score()[0] or len(best.header) > 1):
        return best
    spaced = _split(head, " ", options)
    values = [cell for row in spaced.body[:5] for cell in row]
    is_spaced = len(spaced.header) > 1 or text.startswith('"')
    if is_spaced and spaced.score()[:2] == (True, 1) and any(map(parse_number, values)):
        return spaced
    return whole


def _is_aligned(split: _Split) -> bool:
    """Whether spaces line numbers up in columns, so that a tab is only more of the same."""
    return bool(split.body) and all(any(map(_ALIGNED_NUMBERS.search, r)) for r in split.body[:5])


def spaced_line(line: str) -> str:
    return line.strip().replace("\t", " ") + "\n"


def _split(head: list[str], separator: str, options: ReadOptions) -> _Split:
    skipped = (options.header_row or 1) - 1
    lines = head[skipped:]
    if separator == " ":
        lines = list(map(spaced_line, lines))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, starts = [], [skipped]
    for row in reader:
        rows.append(row[: MAX_COLUMNS + 1])
        starts.append(skipped + reader.line_num)
    if options.header_row and not any(map(grid.filled, rows[:1])):
        raise grid.no_such_header(options.header_row)
    if not any(map(grid.filled, rows)):
        raise grid.no_header()
    return _Split(separator, rows, starts, find_top(rows, options))


def _one_column_of_values(whole: _Split) -> bool:
    """Whether 1,5 under a single name is one number, and not a row name and a number."""
    cells = [row[0] for row in whole.body if len(row) == 1 and row[0].strip() not in MARKERS]
    if not cells or 2 * sum(interpret(cell) is not None for cell in cells) <= len(cells):
        return False
    if len(cells) > 2 and all(cell.startswith(f"{at},") for at, cell in enumerate(cells, 1)):
        raise InvalidError(
            "ambiguous_separator",
            "The file has one column name, and each row could be one number with a decimal comma "
            'or a row number and a value. Set `separator` to ";" for the first, '
            'or to "," for the second.',
        )
    return True


def _starts_quoted(split: _Split, head: list[str]) -> bool:
    return any(line.startswith('"') for line in head[split.lines_above :][:1])


def _refuse_split_numbers(split: _Split, head: list[str]) -> None:
    """An unquoted 1,5 in every row makes one cell too many, just as row names do."""
    rows = [",".join(row) for row in split.body if len(row) == split.width]
    if not _starts_quoted(split, head) and all(map(_SPLIT_NUMBER.search, rows)):
        raise InvalidError(
            "ambiguous_separator",
            f"Each row, such as {quote(rows[0])}, has one cell more than the header: a row name, "
            "or half of a number with a comma in it. For row names, set `decimal` to "
            '"."; otherwise put quotes around the numbers.',
        )


def _has_row_names(split: _Split, head: list[str]) -> bool:
    """R's row names have no header cell. They are distinct, and quoted, words or ascending."""
    if split.width != len(split.header) + 1 or not any(row[-1].strip() for row in split.body):
        return False
    names = [row[0].strip() for row in split.body]
    if len(set(names)) < len(names):
        return False
    if _starts_quoted(split, head):
        return True
    if all(name.isdecimal() and len(name) < 19 for name in names):
        return names == sorted(names, key=int)
    return not all(map(parse_number, names))

"""Reads many cells at once, by their shape: `1,234.50` and `9,876.05` differ only in digits.

The parsers see one cell of each shape, and numpy does the same to the digits of all the others.
The rules for a column then judge one *witness* for each sort of cell that they can tell apart.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
import orjson
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fitline.tables.labels import EXACT_INTEGERS
from fitline.tables.table import ColumnRequest
from fitline.tables.types.cells import Cell, Cells, interpret
from fitline.tables.types.parsing import Each, Meaning, parse_number, read_clock, read_date
from fitline.tables.types.units import in_full, parse_measure

Positions = NDArray[np.intp]
Values = NDArray[np.float64]

# Fewer cells of a shape than this are quicker to parse one by one.
MANY = 24
_LONGEST = 64  # bytes
_SHAPE = bytes.maketrans(b"0123456789", b"1111111111")
_FIRST_BYTES = np.array([2 ** (8 * n) - 1 for n in range(9)], np.uint64)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
# Digits further on belong to an exponent or a unit, as in 1.5e3 and 80 m2.
_AMOUNT = re.compile(r"\d(?:\W*\d)*")
_ODD_DIGIT = re.compile(r"(?![0-9])\d")


@dataclass
class Run:
    """Cells of one shape."""

    positions: Positions
    # What, beside the shape, some rule for a column looks at: one truth value for each cell.
    traits: Sequence[Each]
    # Equal only for equal cells.
    identities: Callable[[], NDArray[np.generic]]
    # Under each notation, given whether K and M multiply. Words have none.
    values: Callable[[bool], Mapping[str, Values]] = lambda _: {}
    offsets: Each = 0.0
    is_read: Each = True  # The others are left to be parsed one by one.


@dataclass(frozen=True)
class Sorted:
    """`cells.distinct` are the witnesses, each the first of its sort."""

    cells: Cells
    runs: Sequence[Run] = ()
    # Where each row's cell is among the positions of the runs; None if those are the rows.
    by_row: NDArray[np.int32] | None = None
    sorts: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))
    # For each witness of a run: that run, and which of its cells are of the witness's sort.
    members: Mapping[int, tuple[Run, Positions]] = field(default_factory=dict)

    @cached_property
    def others(self) -> dict[int, int]:
        """How many more different cells a witness stands for."""
        own = {at: np.sort(run.identities()[some]) for at, (run, some) in self.members.items()}
        return {at: int(np.count_nonzero(ids[1:] != ids[:-1])) for at, ids in own.items()}

    def spread(self, of_witness: Sequence[float], of_run: Callable[[Run], Each]) -> Values:
        """A value for each row."""
        if not self.runs:
            return np.array(of_witness)[self.cells.codes]
        values = np.array(of_witness)[self.sorts]
        for run in self.runs:
            own = of_run(run)
            if not run.is_read.all():
                own = np.where(run.is_read, own, values[run.positions])
            values[run.positions] = own
        return values if self.by_row is None else values[self.by_row]


def sort_cells(cells: Cells, request: ColumnRequest) -> Sorted:
    distinct = cells.distinct
    if len(distinct) < MANY:
        return Sorted(cells)
    texts = "\0".join([cell.strip() if type(cell) is str else "" for cell in distinct])
    runs = [*text_runs(texts.encode(), len(distinct), request), *_stored_run(distinct)]

    def pick(positions: Positions) -> Cells:
        picked = [distinct[at] for at in positions.tolist()]
        return Cells(picked, np.arange(len(picked), dtype=np.int32))

    return sort_runs(runs, len(distinct), pick, request, cells) or Sorted(cells)


def sort_runs(
    runs: list[Run],
    n_cells: int,
    pick: Callable[[Positions], Cells],
    request: ColumnRequest,
    whole: Cells | None,
) -> Sorted | None:
    """The runs' positions are among the distinct cells of `whole`, or else are rows."""
    if not runs:
        return None
    meanings = (interpret(text) or parse_measure(text.strip()) for text in request.na_values or ())
    gaps = [value for meaning in meanings if meaning for value in meaning.values.values()]
    sorts = np.full(n_cells, -1, np.int32)
    groups: list[tuple[Run, Positions]] = []
    for run in runs:
        run.is_read = np.broadcast_to(run.is_read, len(run.positions))
        for values in run.values(False).values() if gaps else ():
            run.is_read = run.is_read & ~np.isin(values, gaps)
        key = run.is_read.astype(np.uint8)
        for trait in run.traits:
            key += key + trait
        for some in _split(key):
            if run.is_read[some[0]]:
                sorts[run.positions[some]] = len(groups)
                groups.append((run, some))
    rest = np.flatnonzero(sorts < 0)
    singles = pick(rest)
    sorts[rest] = len(groups) + singles.codes
    leaders = np.array([run.positions[some[0]] for run, some in groups], np.intp)
    witnesses = pick(leaders)
    cells: list[Cell] = [witnesses.distinct[at] for at in witnesses.codes] + singles.distinct
    # In the order of the rows, as ties between units and the counts of markers follow it.
    order = np.argsort(np.concatenate([leaders, rest[singles.first_rows()]]))
    rank = np.argsort(order).astype(np.int32)
    sorts = rank[sorts]
    cells = [cells[at] for at in order.tolist()]
    members = dict(zip(rank.tolist(), groups, strict=False))
    if whole is None:
        return Sorted(Cells(cells, sorts), runs, None, sorts, members)
    rows = np.bincount(sorts, whole.counts()).astype(int).tolist()
    return Sorted(Cells(cells, sorts[whole.codes], rows), runs, whole.codes, sorts, members)


def _split(keys: NDArray[np.unsignedinteger], fewest: int = 1) -> list[Positions]:
    """The positions of each small key that so many cells have."""
    if keys.min() == keys.max():
        return [np.arange(len(keys))] if len(keys) >= fewest else []
    order, counts = np.argsort(keys, kind="stable"), np.bincount(keys)
    ends = np.cumsum(counts)
    return [order[ends[key] - counts[key] : ends[key]] for key in np.flatnonzero(counts >= fewest)]


def _stored_run(cells: Sequence[Cell]) -> Iterator[Run]:
    is_plain = [type(c) in (int, float) and abs(c) < EXACT_INTEGERS for c in cells]  # type: ignore[arg-type]
    if len(positions := np.flatnonzero(is_plain)) >= MANY:
        values = np.array([cells[at] for at in positions.tolist()], np.float64)
        traits = [(values == 0) | (values == 1), (values >= 0) & (values % 1 == 0)]
        yield Run(positions, traits, lambda: values, lambda _: {"": values})


def text_runs(texts: bytes, n_cells: int, request: ColumnRequest) -> Iterator[Run]:
    """`texts` has all the cells, trimmed, with NUL between them."""
    texts += bytes(_LONGEST + 8)
    content = np.frombuffer(texts, np.uint8)
    ends = np.flatnonzero(content[: -_LONGEST - 7] == 0)
    if len(ends) != n_cells:  # Some cell holds a NUL.
        return
    starts = np.concatenate([[0], ends[:-1] + 1])
    shapes, lengths = texts.translate(_SHAPE), ends - starts
    markers = {
        one.strip().encode(errors="replace").translate(_SHAPE) for one in request.na_values or ()
    }
    for positions in _of_one_shape(shapes, starts, np.where(lengths > _LONGEST, 0, lengths)):
        shape = shapes[starts[positions[0]] : ends[positions[0]]]
        text = shape.decode()
        if len(shape) > _LONGEST or "1" not in text or text != text.strip():
            continue
        if _ODD_DIGIT.search(text):
            continue
        cells = sliding_window_view(content, len(shape))[starts[positions]]
        digits = cells.T[np.frombuffer(shape, np.uint8) == ord("1")] - np.uint8(ord("0"))
        twos = text.replace("1", "2")  # A unit may end in 2, but not in 1.
        if parse_number(twos) or (not interpret(text) and parse_measure(twos)):
            yield from _number_runs(text, positions, digits)
        elif interpret(text):
            yield _moment_run(text, positions, digits)
        elif shape not in markers:
            yield Run(positions, (), _identities(digits))


def _of_one_shape(shapes: bytes, starts: Positions, lengths: Positions) -> Iterator[Positions]:
    """A short hash sorts the cells, eight bytes at a time. The few that collide are left out."""
    eights = np.ndarray(len(shapes) - 7, "<u8", shapes, strides=1)
    words = [
        eights[starts + at] & _FIRST_BYTES[np.clip(lengths - at, 0, 8)]
        for at in range(0, int(lengths.max()), 8)
    ]
    mixed = np.zeros(len(starts), np.uint64)
    for word in words:
        mixed = (mixed ^ (mixed >> np.uint64(29)) ^ word) * _MIXER
    for some in _split((mixed >> np.uint64(48)).astype(np.uint16), MANY):
        for word in words:
            some = some[word[some] == word[some[0]]]
        if len(some) >= MANY:
            yield some


def _whole(digits: NDArray[np.uint8]) -> NDArray[np.int64]:
    """The number in each column of digits. Past 18 of them it is only a hash."""
    total = np.zeros(digits.shape[1], np.int64)
    for digit in digits:
        total *= 10
        total += digit
    return total


def _identities(digits: NDArray[np.uint8]) -> Callable[[], NDArray[np.int64]]:
    return cache(lambda: _whole(digits))


def _moment_run(shape: str, positions: Positions, digits: NDArray[np.uint8]) -> Run:
    @cache
    def between(start: int, end: int) -> Each:
        first, last = (shape.count("1", 0, at) for at in (start, end))
        return _whole(digits[first:last]) if start >= 0 else 0

    def read(found: re.Match[str], group: int) -> Each:
        return between(*found.span(group))

    moment = read_date(shape, read) or read_clock(shape, read)
    assert moment
    days, exists = list(moment.days.values()), list(moment.exists.values())
    traits = [*exists, days[0] == days[-1], moment.lacks_century]
    if shape.startswith("11-11-11"):  # It may start with the year, if it can end in a day.
        traits.append(between(6, 8) <= 31)
    is_read = exists[0] | exists[-1]
    return Run(
        positions, traits, _identities(digits), lambda _: moment.days, moment.offset, is_read
    )


def _number_runs(shape: str, positions: Positions, digits: NDArray[np.uint8]) -> Iterator[Run]:
    """The parsers mind only a leading zero, and the digits after the amount."""
    amount = _AMOUNT.search(shape)
    assert amount
    size = amount[0].count("1")
    if len(digits) - size > 4:
        return
    key = (2 * _whole(digits[size:]) + (digits[0] == 0)).astype(np.uint16)
    for some in _split(key, MANY):
        first = digits[:, some[0]].tolist()
        model = [min(first[0], 1), *[1] * (size - 1), *first[size:]]
        text = "".join(map(_followed, shape.split("1"), [*model, ""]))
        meaning = parse_number(text) or parse_measure(text)
        ones = int("".join(map(str, model[:size])))
        if meaning and all(1e-200 < abs(value) < 1e200 for value in meaning.values.values()):
            own = digits[:size] if len(some) == len(positions) else digits[:size].take(some, 1)
            yield _number_run(meaning, ones, positions[some], own)


def _parsed(digits: NDArray[np.uint8], power: int) -> Values:
    """As JSON, whose parser rounds exactly, and ten times as fast as numpy's."""
    form = b"0.%se%d," % (b"0" * len(digits), power + len(digits))
    spelt = np.tile(np.frombuffer(form, np.uint8), (digits.shape[1], 1))
    spelt[:, 2 : 2 + len(digits)] += digits.T
    return np.array(orjson.loads(b"[%s]" % spelt.tobytes()[:-1]), np.float64)


def _followed(text: str, digit: object) -> str:
    return f"{text}{digit}"


def _number_run(model: Meaning, ones: int, positions: Positions, digits: NDArray[np.uint8]) -> Run:
    """`model` is what the shape means with the digits `ones`, which tells its sign and scale."""
    whole = _whole(digits)

    @cache
    def scaled(example: float) -> Values:
        power = round(math.log10(abs(example) / ones))
        sizes: Values
        if len(digits) <= 15 and abs(power) <= 22:  # Both are exact, so this rounds but once.
            sizes = whole.astype(np.float64) * 10.0 ** max(power, 0) / 10.0 ** max(-power, 0)
        else:
            sizes = _parsed(digits, power)
        return sizes if example > 0 else -sizes

    def values(multiplied: bool) -> dict[str, Values]:
        examples = (in_full(model) if multiplied else model).values
        return {mark: scaled(example) for mark, example in examples.items()}

    traits = [digits[-1] == 0] if model.unit == "s" else []  # 1980s is a label.
    for read in values(False).values():
        traits += [(read == 0) | (read == 1), np.abs(read) >= EXACT_INTEGERS]
    return Run(positions, traits, lambda: whole, values)

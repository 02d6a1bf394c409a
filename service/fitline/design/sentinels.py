"""Finds numbers that may be codes for a gap, such as -200 or 9999, at the ends of a column."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Self

import numpy as np

from fitline.design.frame import Frame
from fitline.design.plan import Plan
from fitline.design.spec import DesignSpec, Input
from fitline.design.terms import OF_A_COLUMN
from fitline.engine.linalg import Vector
from fitline.errors import InvalidError
from fitline.tables.labels import label
from fitline.tables.table import NumberColumn
from fitline.wording import count, listing, quote

# A column, its codes as they are spelt, and how many cells hold them.
Spike = tuple[str, list[str], int]

_NINES = re.compile(r"9+[6-9](?:\.9+)?|9\.99+|999\.25")
_MOST_CODES = 3  # Surveys tell "refused" from "not asked".
_KEPT = 10  # distinct values at each end
_HEAD = 256


class Sentinels:
    """The pass that counts the lowest and highest values of each column that serves as numbers."""

    def __init__(self, plan: Plan) -> None:
        formula, self.na_values = plan.formula, plan.na_values
        numeric = [v.expression for v in formula.variables if type(v) not in OF_A_COLUMN]
        expressions = [formula.target, *numeric, *formula.offsets]
        self.ends = {name: _Ends() for one in expressions for name in one.columns()}

    def add(self, frame: Frame) -> None:
        for name, ends in self.ends.items():
            cells = frame.columns[name]
            if len(frame) and isinstance(cells, NumberColumn) and cells.kind == "number":
                ends.add(cells.values, *frame.extents[name])

    def merge(self, later: Self) -> None:
        for name, ends in self.ends.items():
            ends.include(later.ends[name].counts)

    def judge(
        self, by_column: bool, markers: Counter[tuple[str, str]], earlier: DesignSpec | None
    ) -> list[Spike]:
        """Refuses what is more likely a code than not, and returns what deserves a warning.

        One list of `na_values` for all the columns was perhaps written for others, so it only
        turns the refusal into a warning. With an `earlier` spec, the rows are being appended.
        """
        refused: list[Spike] = []
        doubted: list[Spike] = []
        for name, ends in self.ends.items():
            given, known = self.na_values[name], earlier.input[name] if earlier else None
            is_settled = given is not None and (by_column or not any(given))
            if is_settled or (known and known.convention is None):
                continue
            for codes, is_likely in ends.spikes(known):
                rows = sum(ends.counts[code] for code in codes)
                spike = name, [label(code, "number") for code in codes], rows
                (refused if is_likely and given is None else doubted).append(spike)
        if refused:
            raise _refusal(refused, markers, appending=earlier is not None)
        return doubted


class _Ends:
    def __init__(self) -> None:
        self.counts: dict[float, int] = {}

    def add(self, values: Vector, low: float, high: float) -> None:
        """Only an end that looks like a code costs a search of all the values."""
        if math.isnan(low):
            low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
            if math.isnan(low):
                return
        head = np.unique(np.append(values[:_HEAD], [low, high]))
        head = head[~np.isnan(head)]
        lowest, highest = head[:_KEPT], head[-_KEPT:]
        found = dict.fromkeys([*lowest.tolist(), *highest.tolist()], 0)
        if low < 0 and _is_round(low):
            found |= _tally(values[values <= lowest[-1]])
        if _is_nines(high):
            found |= _tally(values[values >= highest[0]])
        self.include(found)

    def include(self, more: Mapping[float, int]) -> None:
        values = sorted({*self.counts, *more})
        kept = [*values[:_KEPT], *values[-_KEPT:]]
        self.counts = {value: self.counts.get(value, 0) + more.get(value, 0) for value in kept}

    def spikes(self, known: Input | None) -> Iterator[tuple[list[float], bool]]:
        """The codes at each end, and whether they are more likely codes than values."""
        seen = [end for end in (known.low, known.high) if end is not None] if known else []
        values = sorted({*self.counts, *seen})
        for size in range(min(_MOST_CODES, len(values) - 1), 0, -1):
            codes, rest = values[:size], values[size:]
            if codes[-1] < min([0, *seen]) and all(map(_is_round, codes)):
                is_repeated = max(self.counts[code] for code in codes) > 1
                if _lie_below(codes, rest, is_repeated, appending=bool(seen)):
                    yield codes, is_repeated
                    break
        codes = [value for value in values[-_MOST_CODES:] if _is_nines(value)]
        rest = values[: len(values) - len(codes)]
        if codes and len(rest) > 1 and codes[0] > max([rest[-1], *seen]):
            is_repeated = sum(self.counts[code] for code in codes) > 1
            is_price = rest[-1] > 99 and rest[-1] % 100 == 99
            if codes[0] > (1.5 if is_repeated else 2) * rest[-1] and not is_price:
                yield codes, False


def _lie_below(
    codes: Sequence[float], rest: Sequence[float], is_repeated: bool, *, appending: bool
) -> bool:
    gap, span = rest[0] - codes[-1], rest[-1] - rest[0]
    if all(_is_nines(-code) for code in codes):
        return codes[-1] < 2 * rest[0] if is_repeated else gap > span
    if not (is_repeated and span):
        return False
    # Of an append's earlier rows only the two ends are known.
    if gap > span and (len(rest) > 2 or appending):
        return True
    # Settings such as -10, 0, 10 and 20 are as far from each other as from the lowest.
    step = max(b - a for a, b in pairwise(rest[: _KEPT - _MOST_CODES]))
    return gap > max(4 * step, span / 50 if rest[0] >= 0 else span)


def _is_nines(value: float) -> bool:
    return value > 9 and _NINES.fullmatch(label(value, "number")) is not None


def _is_round(value: float) -> bool:
    return value.is_integer() or _is_nines(-value)


def _tally(values: Vector) -> dict[float, int]:
    distinct, counts = np.unique(values, return_counts=True)
    ends = np.arange(len(distinct))
    ends = np.union1d(ends[:_KEPT], ends[-_KEPT:])
    return dict(zip(distinct[ends].tolist(), counts[ends].tolist(), strict=True))


def _held(spikes: Sequence[Spike]) -> str:
    entries = (
        f"{quote(name)} holds {listing(codes)} in {count(n, 'row')}" for name, codes, n in spikes
    )
    return f"Column {listing(entries, 5)}, far from the other values"


def describe_spikes(spikes: Sequence[Spike]) -> str:
    return (
        f"{_held(spikes)}. The fit takes them as real. If they mark gaps, list them in "
        "`na_values`; an entry there for the column also ends this warning."
    )


def _refusal(
    spikes: Sequence[Spike], markers: Counter[tuple[str, str]], *, appending: bool
) -> InvalidError:
    def option(with_codes: bool) -> str:
        """It replaces the default markers, so it must repeat those that the column holds."""
        entries = []
        for name, codes, _ in spikes[:30]:
            met = sorted(text for of, text in markers if of == name and text)
            entries.append(f"{quote(name)}: [{', '.join(map(quote, codes * with_codes + met))}]")
        return f"{{{', '.join(entries)}}}"

    mend = "Empty those cells, or fit all the rows again and set" if appending else "Set"
    return InvalidError(
        "ambiguous_missing",
        f"{_held(spikes)}, which may be a code for a gap. {mend} `na_values` to {option(True)} if "
        f"it means missing, or to {option(False)} to keep it as a number.",
    )

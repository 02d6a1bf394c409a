"""A column of levels, with an indicator for each: text, or `C(x)`."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fitline.design.formula.arithmetic import ArithmeticReader, argument
from fitline.design.formula.syntax import Node, spell_name, spell_string
from fitline.design.terms.variable import Variable
from fitline.engine.linalg import Indices, Mask, Vector
from fitline.errors import InvalidError
from fitline.tables.labels import EXACT_INTEGERS, label
from fitline.tables.table import Column, Kind, TextColumn
from fitline.wording import quote, quoted

OTHER = "(other)"
MISSING = "(missing)"
# Codes of a cell that has no level.
GAP = -1
UNSEEN = -2
_DECIMAL = re.compile(r"-?[0-9]{1,6}\.[0-9]+")
# A level as the table holds it; None is a gap.
Level = str | float | None


@dataclass(frozen=True)
class Category(Variable):
    """Its values are codes: each row's position in `levels`."""

    baseline: str | None = None  # as the formula asked
    levels: tuple[str, ...] = ()  # the baseline first
    # Rare levels may be personal, so only their number is kept. Any unlisted level is `(other)`.
    n_pooled: int = 0
    exact_only: tuple[str, ...] = ()  # the levels that a pooled one was spelt nearly like
    # Each level's weight in the average level. Stored only where the model's summary lacks it.
    sizes: tuple[float, ...] = ()

    functions = ("C", "factor", "as.factor")

    @classmethod
    def parse(cls, call: Node, reader: ArithmeticReader) -> Self:
        _, subject, *rest = call.children
        baseline = argument(rest[0], ("baseline", "base", "ref", "reference")) if rest else None
        spelt = None if baseline is None else _literal(baseline)
        if subject.kind != "NAME" or len(rest) > 1 or (rest and spelt is None):
            raise reader.refusal(call, 'write C(column), or C(column, "baseline level").')
        return cls(reader.expression(subject), spelt)

    def with_levels(self, counts: Mapping[Level, int], kind: Kind, min_count: int) -> Self:
        # Numbers sort as numbers, and text by code point, whatever the machine's locale.
        words = sorted(level for level in counts if isinstance(level, str))
        numbers = sorted(level for level in counts if isinstance(level, float))
        sizes = {w: counts[w] for w in words} | {label(n, kind): counts[n] for n in numbers}
        pooled = [level for level, size in sizes.items() if size < min_count]
        levels = [level for level, size in sizes.items() if size >= min_count]
        levels += [OTHER] * bool(pooled) + [MISSING] * (None in counts)
        if self.baseline is not None:
            levels.insert(0, self._find_baseline(self.baseline, list(dict.fromkeys(levels))))
        kept = tuple(dict.fromkeys(levels))
        return replace(self, levels=kept, n_pooled=len(pooled), exact_only=lookalikes(kept, pooled))

    def _find_baseline(self, wanted: str, levels: Sequence[str]) -> str:
        alike = [one for one in levels if normalised(wanted) in (normalised(one), f"{one}.0")]
        if wanted in levels or len(alike) == 1:
            return wanted if wanted in levels else alike[0]
        raise InvalidError(
            "unknown_level",
            f"The baseline {quote(wanted)} is not a level of {quote(self.label)}. "
            f"Its levels are {quoted(levels, 20)}.",
        )

    def codes(self, cells: Column) -> Indices:
        levels, positions = distinct(cells)
        return np.array([self.code_of(level) for level in levels], dtype=np.intp)[positions]

    def unlisted(self, cells: Column) -> Mask:
        levels, positions = distinct(cells)
        return np.array([self.listed_code(level) == UNSEEN for level in levels], bool)[positions]

    def code_of(self, level: str | None) -> int:
        code = self.listed_code(level)
        return self.exact_codes[OTHER] if code == UNSEEN and self.n_pooled else code

    def listed_code(self, level: str | None) -> int:
        """Small differences of spelling count only where they tell two levels apart."""
        exact = self.exact_codes
        if level is None:
            return exact.get(MISSING, GAP)
        level = canonical(level)
        return exact[level] if level in exact else self.loose_codes.get(normalised(level), UNSEEN)

    @cached_property
    def exact_codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def loose_codes(self) -> dict[str, int]:
        spellings = Counter(map(normalised, [*self.levels, *self.exact_only]))
        codes = {normalised(level): code for level, code in self.exact_codes.items()}
        loose = {level: code for level, code in codes.items() if spellings[level] == 1}
        return _as_float32(self.exact_codes) | _as_printed(self.exact_codes) | loose

    def choices(self, with_baseline: bool) -> Sequence[int]:
        # A lone level keeps its column, so that it is reported as aliased and not lost.
        return range(0 if with_baseline or len(self.levels) == 1 else 1, len(self.levels))

    def column(self, values: Indices, choice: int) -> Vector:
        column = np.equal(values, choice).astype(np.float64)
        if self.sizes:
            column[values < 0] = self.shares[choice]
        return column

    @cached_property
    def shares(self) -> Vector:
        return np.divide(self.sizes, sum(self.sizes))

    def cell(self, value: float, choice: int) -> float:
        return float(value == choice)

    def spelt(self, spell: Callable[[str], str]) -> str:
        return spell(self.expression.name)

    def column_name(self, choice: int) -> str:
        return f"{self.label}[{self.levels[choice]}]"

    @property
    def formula(self) -> str:
        baseline = "" if self.baseline is None else f", {spell_string(self.baseline)}"
        return f"C({self.spelt(spell_name)}{baseline})"

    def is_valid(self) -> bool:
        has_pool = OTHER in self.levels or not self.n_pooled
        sized = len(self.sizes) == len(self.levels) and min(self.sizes, default=0) >= 0
        if self.sizes and not (sized and 0 < sum(self.sizes) < math.inf):
            return False
        return has_pool and len(set(self.levels)) == len(self.levels) > 0


def canonical(level: str) -> str:
    """Unicode can spell ü as one character or two, and both are the same text."""
    return unicodedata.normalize("NFC", level)


def normalised(level: str) -> str:
    """Without the differences of case, width, spacing and a final stop that typing brings."""
    return " ".join(unicodedata.normalize("NFKC", level).casefold().split()).removesuffix(".")


def lookalikes(levels: Iterable[str], others: Iterable[str]) -> tuple[str, ...]:
    spellings = set(map(normalised, others))
    return tuple(level for level in levels if spellings and normalised(level) in spellings)


def raw_levels(cells: Column) -> tuple[list[Level], Indices]:
    """The column's levels, and each row's position among them."""
    if isinstance(cells, TextColumn):
        return [None, *map(canonical, cells.levels)], np.add(cells.codes, 1, dtype=np.intp)
    values, positions = numbered(cells.values)
    return [None if math.isnan(value) else value for value in values.tolist()], positions


def numbered(values: Vector) -> tuple[Vector, Indices]:
    """The distinct values in order, and each row's position among them. Whole numbers that lie
    close together, as IDs do, are counted and not sorted."""
    values = np.ascontiguousarray(values)
    low, high = values.min(initial=np.inf), values.max(initial=-np.inf)
    if low <= high < low + 4 * len(values) and max(-low, high) < EXACT_INTEGERS:
        whole = values.astype(np.intp)
        if (whole == values).all():
            whole -= int(low)
            present = np.bincount(whole) > 0
            return np.flatnonzero(present) + low, (np.cumsum(present) - 1).take(whole)
    return np.unique(values, return_inverse=True)


def distinct(cells: Column) -> tuple[list[str | None], Indices]:
    """As `raw_levels`, with numbers and dates spelt as text."""
    if not isinstance(cells, TextColumn) and cells.kind == "number":
        values, positions = numbered(cells.values)
        if ((values == np.floor(values)) & (np.abs(values) < EXACT_INTEGERS)).all():
            return list(map(str, values.astype(np.int64).tolist())), positions
        return [None if math.isnan(v) else label(v, "number") for v in values.tolist()], positions
    levels, positions = raw_levels(cells)
    kind = "text" if isinstance(cells, TextColumn) else cells.kind
    return [label(one, kind) if isinstance(one, float) else one for one in levels], positions


def _literal(node: Node) -> str | None:
    if node.kind == "signed" and node.children[1].kind == "NUMBER":
        return node.text + node.children[1].text
    return node.text if node.kind in ("STRING", "NAME", "NUMBER") else None


def _as_float32(codes: Mapping[str, int]) -> dict[str, int]:
    """A float32 column spells the level 0.1 as 0.10000000149011612, and no person does."""
    spelt = {repr(float(np.float32(one))): one for one in codes if _DECIMAL.fullmatch(one)}
    # Only a level that float32 gives back as it was written is the one level that it can mean.
    return {
        long: codes[level]
        for long, level in spelt.items()
        if str(np.float32(level)) == level and len(long) > len(level)
    }


def _as_printed(codes: Mapping[str, int]) -> dict[str, int]:
    """The other way round: the levels came from a float32 column, and a person sends 0.1."""
    narrow = {one: np.float32(one) for one in codes if _DECIMAL.fullmatch(one)}
    return {
        label(float(str(value)), "number"): codes[level]
        for level, value in narrow.items()
        if float(value) == float(level)
    }

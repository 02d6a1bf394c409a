"""A factor whose effects are absorbed. It may have millions of levels, and has no columns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fitline.design.expression import column
from fitline.design.frame import Frame
from fitline.design.terms.category import GAP, MISSING, UNSEEN, Category, distinct
from fitline.engine.linalg import Indices, Vector
from fitline.errors import InvalidError
from fitline.tables.table import Column, TextColumn
from fitline.wording import quote, quoted

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?")
_PART = re.compile(r"((?:[^\\^]|\\.)*)\^")


@dataclass(frozen=True)
class Absorbed:
    columns: tuple[str, ...]  # with several, each mix of their levels is a level
    levels: tuple[str, ...] = ()

    def spelt(self, spell: Callable[[str], str] = str) -> str:
        return "^".join(map(spell, self.columns))

    @cached_property
    def category(self) -> Category:
        """Finds a level by any spelling that a category would take."""
        return Category(column(self.spelt()), levels=self.levels)

    def learnt(self, frame: Frame) -> tuple[Self, Indices]:
        """With the levels of these rows, and each row's position among them."""
        levels, codes = self._levels_of(frame)
        return replace(self, levels=tuple(levels)), codes

    def codes(self, frame: Frame) -> Indices:
        """Each row's position in `levels`, or GAP, or UNSEEN."""
        levels, positions = self._levels_of(frame)
        codes = np.array([*map(self.category.listed_code, levels)], dtype=np.intp)[positions]
        for name in filter(frame.has_gaps, self.columns):
            codes[frame.gaps(name) & (codes == UNSEEN)] = GAP
        return codes

    def level_of(self, parts: Sequence[str]) -> str:
        """From the level in each of its columns."""
        if len(parts) == 1:
            return parts[0]
        return "^".join(re.sub(r"[\\^]", r"\\\g<0>", part) for part in parts)

    def parts_of(self, level: str) -> dict[str, str]:
        """`level_of` undone, by column."""
        if len(self.columns) == 1:
            return {self.columns[0]: level}
        parts = (re.sub(r"\\(.)", r"\1", part) for part in _PART.findall(f"{level}^"))
        return dict(zip(self.columns, parts, strict=True))

    @cached_property
    def numbers(self) -> dict[str, Vector]:
        """By column, those of its levels that are numbers."""
        mixes = [self.parts_of(level) for level in self.levels]
        found = (
            {mix[name] for mix in mixes if _NUMBER.fullmatch(mix[name])} for name in self.columns
        )
        return {
            n: np.array([*own], dtype=np.float64)
            for n, own in zip(self.columns, found, strict=True)
        }

    def level_at(self, frame: Frame, position: int) -> str:
        return self._levels_of(frame.where(np.arange(len(frame)) == position))[0][0]

    def unseen(self, frame: Frame, position: int) -> InvalidError:
        return InvalidError(
            "unseen_level",
            f"The model never saw the level {quote(self.level_at(frame, position))} of "
            f"{quote(self.spelt())}, at {frame.place(position, self.columns[0])}. It knows "
            f"{quoted(self.levels, 20)}. Send `unseen: skip` to get null for such rows, or "
            "`unseen: average` to score them as the average level.",
        )

    def _levels_of(self, frame: Frame) -> tuple[list[str], Indices]:
        parts = [_in_order(frame.columns[name]) for name in self.columns]
        if len(parts) == 1:
            return parts[0]
        codes = np.zeros(len(frame), dtype=np.intp)
        for levels, positions in parts:
            mixes = codes * len(levels) + positions
            _, examples, codes = np.unique(mixes, return_index=True, return_inverse=True)
        named = ([levels[at] for at in positions[examples].tolist()] for levels, positions in parts)
        return [self.level_of(mix) for mix in zip(*named, strict=True)], codes


def _in_order(cells: Column) -> tuple[list[str], Indices]:
    """The levels that have rows, sorted, and each row's position among them."""
    found, positions = distinct(cells)
    levels = [MISSING if level is None else level for level in found]
    if not isinstance(cells, TextColumn):
        return levels, positions
    known = sorted({levels[at] for at in np.flatnonzero(np.bincount(positions)).tolist()})
    places = dict(zip(known, range(len(known)), strict=True))
    return known, np.array([places.get(level, GAP) for level in levels], dtype=np.intp)[positions]

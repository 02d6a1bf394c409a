"""Finds each row's level among those that training saw."""

import math
from collections.abc import Sequence

import numpy as np

from fitline.design.frame import Frame
from fitline.design.spec import DesignSpec
from fitline.design.variable import Variable
from fitline.engine.linalg import Indices
from fitline.errors import InvalidError
from fitline.tables.labels import label
from fitline.tables.table import Column, TextColumn
from fitline.wording import quote, quoted


def level_codes(spec: DesignSpec, frame: Frame) -> dict[int, Indices]:
    """By variable: each row's position in its levels, or GAP, or UNSEEN."""
    codes = {}
    for number in spec.used_variables:
        variable = spec.variables[number]
        if variable.is_category:
            levels, positions = distinct(frame.columns[variable.expression.name])
            table = [variable.code_of(level) for level in levels]
            codes[number] = np.array(table, dtype=np.intp)[positions]
    return codes


def distinct(cells: Column) -> tuple[Sequence[str | None], Indices]:
    """The column's levels, None standing for a gap, and each row's position among them."""
    if isinstance(cells, TextColumn):
        return [None, *cells.levels], np.add(cells.codes, 1, dtype=np.intp)
    values, positions = np.unique(cells.values, return_inverse=True)
    return [None if math.isnan(v) else label(v, cells.kind) for v in values.tolist()], positions


def refuse_unseen(variable: Variable, frame: Frame, position: int) -> InvalidError:
    name = variable.expression.name
    levels, positions = distinct(frame.columns[name])
    return InvalidError(
        "unseen_level",
        f"The model never saw the level {quote(levels[positions[position]])} of {quote(name)}, at "
        f"{frame.place(position, name)}. It knows {quoted(variable.levels, 20)}. "
        "Send `unseen: skip` to get null for such rows.",
    )

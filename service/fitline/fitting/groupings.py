"""The columns that may put the rows in groups: categories in the model, and unused labels."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from fitline.design.dataset import Dataset, OnePartition, Partitions, add_up
from fitline.design.encoding import Encoded
from fitline.design.frame import Frame
from fitline.design.spec import DesignSpec
from fitline.design.terms import OF_A_COLUMN
from fitline.design.terms.category import MISSING, raw_levels
from fitline.engine.blocks import Block
from fitline.engine.linalg import Indices
from fitline.errors import InvalidError
from fitline.tables.table import ColumnRequest, NumberColumn

# With fewer, clustered errors are no better than those that they would replace.
MIN_GROUPS = 10
# A category of fewer levels, such as the month, is a fixed set and no sample of groups.
_MIN_LEVELS = 15
# Unused columns are read for this check alone, so only a few. More if they are named like groups.
_MOST_COLUMNS, _MOST_CELLS, _MOST_NAMED_CELLS = 12, 50_000, 200_000
_NAMES_A_GROUP = re.compile(
    r"(?i:(^|[\W_])(id|code|key|group|cluster|firm|company|school|site|store|state|county|country"
    r"|subject|patient|person|household|family|village|batch|block)(_?id)?\W*$)|[a-z]I[dD]$"
)


@dataclass(frozen=True)
class Grouping:
    column: str
    size: int  # the number of groups
    term: int | None = None  # that holds it, in the design
    by_row: Indices | None = None  # of an unused column: each row's group, by its number as sent
    # Where rows were put in time order and numbered afresh: the number that each had as sent.
    as_sent: Indices | None = None
    is_absorbed: bool = False
    absorbed_df: int = 0  # what errors clustered by it would count of any absorbed effects

    @property
    def is_term(self) -> bool:
        return self.term is not None or self.is_absorbed

    def of_sample(self, spec: DesignSpec, sample: Block) -> Indices:
        if self.by_row is not None:
            return self.by_row[sample.rows if self.as_sent is None else self.as_sent[sample.rows]]
        assert self.term is not None
        columns = spec.engine_terms[self.term].columns
        for coded in sample.coded:
            if coded.columns[0] == columns[0]:
                return coded.codes
        indicators = sample.design_columns(columns)
        return np.asarray(np.arange(1, len(indicators) + 1) @ indicators).astype(np.intp)

    def clustered(self, encoded: Encoded) -> Encoded:
        if self.by_row is not None:
            return replace(encoded, clusters=self.by_row[encoded.rows])
        assert self.term is not None
        return replace(encoded, clusters=encoded.codes[encoded.spec.terms[self.term].variables[0]])


def groupings(
    spec: DesignSpec, dataset: Dataset, rows: Partitions[Encoded], n: int, positions: Indices | None
) -> tuple[Grouping, ...]:
    """`positions` put the rows in time order. Of files, only the model's columns are read."""
    found = _of_terms(spec, n)
    if isinstance(rows, OnePartition) and n >= 2 * MIN_GROUPS:
        as_sent = None if positions is None else rows.part.rows[positions]
        found += add_up(dataset.parts(None), lambda part: {0: _of_unused(part.frame, as_sent)})[0]
    return tuple(found)


def _of_terms(spec: DesignSpec, n: int) -> list[Grouping]:
    """Pooled levels and filled gaps would not be the groups that `cluster` makes."""
    found = []
    for index, term in enumerate(spec.terms):
        category = spec.categories.get(term.variables[0]) if len(term.variables) == 1 else None
        if category is None or type(category) not in OF_A_COLUMN:
            continue
        size, as_sent = len(category.levels), not category.n_pooled
        if as_sent and MISSING not in category.levels and _MIN_LEVELS <= size <= n / 2:
            found.append(Grouping(category.expression.name, size, index))
    return found


def _of_unused(frame: Frame, as_sent: Indices | None) -> list[Grouping]:
    table = frame.table
    taken = {*frame.columns, *table.unnamed}
    names = [name for name in table.names if name not in taken]
    named = list(filter(_NAMES_A_GROUP.search, names))[: _MOST_NAMED_CELLS // table.n_rows]
    names = list(dict.fromkeys([*named, *names[: _MOST_CELLS // table.n_rows]]))
    found = []
    for name in names[:_MOST_COLUMNS]:
        with suppress(InvalidError):  # A column that the model does not use may hold anything.
            if (codes := _groups_in(frame, name)) is not None:
                by_row = np.zeros(table.n_rows, dtype=np.intp)
                by_row[frame.rows] = codes
                found.append(Grouping(name, int(codes.max()) + 1, None, by_row, as_sent))
    return found


def _groups_in(frame: Frame, name: str) -> Indices | None:
    (cells,) = frame.table.read([ColumnRequest(name)])
    is_number = isinstance(cells, NumberColumn) and cells.kind == "number"
    if isinstance(cells, NumberColumn) and is_number and (cells.values[frame.rows] % 1 != 0).any():
        return None
    levels, positions = raw_levels(cells)
    present, codes, sizes = np.unique(
        positions[frame.rows], return_inverse=True, return_counts=True
    )
    if not MIN_GROUPS <= len(sizes) <= len(frame) / 2 or any(levels[at] is None for at in present):
        return None
    # An age or a count repeats too. A label is named like one, or comes equally often.
    balanced = np.mean(sizes == np.median(sizes)) >= 0.75
    return codes if not is_number or balanced or _NAMES_A_GROUP.search(name) else None

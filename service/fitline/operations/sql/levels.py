"""Each row's level, group or absorbed level, as a code."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from fitline.design.absorbed import Absorbed
from fitline.design.dates import to_milliseconds
from fitline.design.expression import Expression
from fitline.design.keys import UNKNOWN, Keys, labels_of
from fitline.design.terms import Category, Derived
from fitline.design.terms.category import GAP, MISSING, OTHER, UNSEEN
from fitline.operations.sql import spelling
from fitline.operations.sql.arithmetic import Arithmetic
from fitline.operations.sql.cells import Cells
from fitline.operations.sql.values import Value
from fitline.tables.table import Kind
from fitline.tables.types.parsing import parse_date

# Stands for a gap in a key of numbers. No cell can be read as it.
_NO_NUMBER = 1e308
# Libraries differ in the last bits of these, so their levels are matched within this share.
_ROUNDED = {"log", "log1p", "log2", "log10", "exp", "sin", "cos", "^"}
_TOLERANCE = 1e-14

# A code for each mix of labels, which has one label for each column.
Codes = Mapping[tuple[str, ...], int]


@dataclass(frozen=True)
class Levels:
    sql: Arithmetic
    cells: Mapping[str, Cells]
    read: Callable[[Expression], Value]  # with no gap filled
    averages_unseen: bool
    averages_gaps: bool

    def of_category(self, category: Category, averages_unseen: bool) -> Value:
        """The average level comes after the last, unless that is a shrunk category's own."""
        average = len(category.levels) - category.penalised
        unseen = average if averages_unseen else None
        unseen = category.exact_codes[OTHER] if category.n_pooled else unseen
        gap = category.listed_code(None)
        gap_code = gap if gap != GAP else average if self.averages_gaps else None
        columns = [self.cells[name] for name in dict.fromkeys(category.expression.columns())]
        if isinstance(category, Derived):
            found, subject = self._derived(category)
            return self._settled(found, columns, [subject], unseen, gap_code, category.label)
        exact, loose = _by_labels(category, lambda level: (level,))
        found = self._matched(columns, exact, loose, matches_gaps=False)
        return self._settled(found, columns, [], unseen, gap_code, category.label)

    def of_factor(self, factor: Absorbed) -> Value:
        """The average level comes after the last."""
        exact, loose = _by_labels(factor.category, partial(_parts, factor))
        return self._of_columns(factor.columns, exact, loose, len(factor.levels), one_stop=True)

    def of_group(self, by: Sequence[str], keys: Keys) -> Value:
        """The pooled model comes after the last group."""
        exact = {tuple(labels_of(key)): at for at, key in enumerate(keys.texts.tolist())}
        spellings, meanings = (one.tolist() for one in keys.loose)
        pairs = zip(spellings, meanings, strict=False)
        loose = {tuple(labels_of(key)): at for key, at in pairs if at != UNKNOWN}
        return self._of_columns(by, exact, loose, len(keys), one_stop=False)

    def _of_columns(
        self, names: Sequence[str], exact: Codes, loose: Codes, average: int, *, one_stop: bool
    ) -> Value:
        columns = [self.cells[name] for name in names]
        found = self._matched(columns, exact, loose, matches_gaps=True, one_stop=one_stop)
        unseen, gap = (average if on else None for on in (self.averages_unseen, self.averages_gaps))
        return self._settled(found, columns, [], unseen, gap, " ".join(names))

    def _settled(
        self,
        found: Value,
        columns: Sequence[Cells],
        derived: Sequence[Value],
        unseen: int | None,
        gap: int | None,
        label: str,
    ) -> Value:
        """`found`, or else the code for a gap or an unseen level. NULL for a refused cell."""
        sql = self.sql
        if unseen is not None or gap is not None:
            numbers = [one for one in columns if one.known.kind != "text"]
            refused = [
                sql("$0 IS NULL AND NOT $1", sql.bounded(one.value), one.is_gap) for one in numbers
            ]
            otherwise = sql.case(
                *((test, None) for test in refused),
                (sql.chain(" OR ", [one.is_gap for one in columns]), gap),
                *((sql("$0 IS NULL", one), None) for one in derived),
                (None, unseen),
            )
            found = sql("coalesce($0, $1)", found, otherwise)
        return found.named(f"{label} level")

    def _derived(self, category: Derived) -> tuple[Value, Value]:
        """Its code, and a value that is NULL where it can have no level at all."""
        sql = self.sql
        value = sql.bounded(sql.of(category.expression, self.read))
        names: Mapping[int, str] | Mapping[float, str] = category.names_by_value
        if bounds := category.bounds:
            finite = [bound for bound in bounds if math.isfinite(bound[0])]
            first = int(bounds[0][0] == -math.inf)
            place = sql.position(value, finite, first) if finite else sql.flag("$0 = $0", value)
            names = dict(enumerate(category.names, 1))
            value = sql.case((sql(f"$0 BETWEEN 1 AND {len(names)}", place), place))
        codes: dict[float | str, int] = {k: category.listed_code(n) for k, n in names.items()}
        codes = {key: code for key, code in codes.items() if code != UNSEEN}
        if not names:
            for level, code in (category.loose_codes | category.exact_codes).items():
                if level != MISSING and (key := _key(level, category.cell_kind)) is not None:
                    codes[key] = code
        key_value = value
        if (
            codes
            and not names
            and any(p.operation in _ROUNDED for p in category.expression.parts())
        ):
            key_value, codes = _near(sql, value, {float(k): c for k, c in codes.items()})
        return self._coded([key_value], {(key,): code for key, code in codes.items()}), value

    def _matched(
        self,
        columns: Sequence[Cells],
        exact: Codes,
        loose: Codes,
        *,
        matches_gaps: bool,
        one_stop: bool = False,
    ) -> Value:
        """By the cells as they are spelt, or else as they are normalised. With `one_stop`, that
        drops a final stop from the last column alone."""
        sql, kinds = self.sql, [one.known.kind for one in columns]
        with_gaps = matches_gaps and any(MISSING in labels for labels in (*exact, *loose))
        keys = [self._key_of(one, with_gaps) for one in columns]
        if "text" not in kinds:
            return self._coded(keys, self._keyed({**loose, **exact}, kinds))
        found = self._coded(keys, self._keyed(exact, kinds)).named(f"{keys[0].hint} exact")
        for at, kind in enumerate(kinds):
            if kind == "text":
                stop = not one_stop or at == len(kinds) - 1
                text = spelling.normalised(sql, keys[at], {row[at] for row in exact}, stop=stop)
                keys[at] = sql.case((sql("$0 IS NULL", found), text)).named(f"{text.hint} loose")
        return sql("coalesce($0, $1)", found, self._coded(keys, self._keyed(loose, kinds)))

    def _key_of(self, cells: Cells, with_gaps: bool) -> Value:
        sql, kind = self.sql, cells.known.kind
        if kind == "text":
            return sql("coalesce($0, $1)", cells.value, MISSING) if with_gaps else cells.value
        key = sql.milliseconds(cells.value) if kind == "date" else sql.bounded(cells.value)
        return (
            sql("coalesce($0, $1)", key, sql.case((cells.is_gap, _NO_NUMBER))) if with_gaps else key
        )

    def _keyed(self, codes: Codes, kinds: Sequence[Kind]) -> dict[tuple[float | str, ...], int]:
        keyed = {}
        for labels, code in codes.items():
            keys = [
                key for pair in zip(labels, kinds, strict=True) if (key := _key(*pair)) is not None
            ]
            texts = "".join([key for key in keys if isinstance(key, str)])
            if len(keys) == len(kinds) and self.sql.dialect.holds(texts):
                keyed[tuple(keys)] = code
                if not texts.isascii():
                    other = (spelling.decomposed(k) if isinstance(k, str) else k for k in keys)
                    keyed.setdefault(tuple(other), code)
        return keyed

    def _coded(self, keys: Sequence[Value], codes: Mapping[tuple[float | str, ...], int]) -> Value:
        self.sql.reserve(len(codes) * (len(keys) + 1))
        return self.sql.look_up(keys, list(codes), [list(codes.values())])[0]


def _by_labels(category: Category, split: Callable[[str], tuple[str, ...]]) -> list[Codes]:
    """Its exact spellings, and its normalised ones."""
    return [
        {labels: code for level, code in codes.items() if (labels := split(level))}
        for codes in (category.exact_codes, category.loose_codes)
    ]


def _parts(factor: Absorbed, level: str) -> tuple[str, ...]:
    with suppress(ValueError):  # Normalising can make a separator of a character like it.
        return tuple(factor.parts_of(level).values())
    return ()


def _key(label: str, kind: Kind) -> float | str | None:
    """What a cell of this level is read as. None if no cell has it, as with `(other)`."""
    if kind == "text":
        return label
    if label == MISSING:
        return _NO_NUMBER
    if kind == "boolean":
        return {"true": 1.0, "false": 0.0}.get(label)
    if kind == "date":
        meaning = parse_date(label)
        return float(to_milliseconds(np.array(meaning.values[""]))) if meaning else None
    with suppress(ValueError):
        return float(label)
    return None


def _near(
    sql: Arithmetic, value: Value, codes: Mapping[float, int]
) -> tuple[Value, dict[float | str, int]]:
    """A narrow interval around each key, and the codes by the intervals' positions."""
    keys = sorted(codes)
    gaps = [b - a for a, b in zip([-math.inf, *keys], [*keys, math.inf], strict=True)]
    bounds = []
    for key, below, above in zip(keys, gaps, gaps[1:], strict=False):
        reach = min(_TOLERANCE * abs(key), below / 4, above / 4)
        bounds += [(key - reach, True), (key + reach, False)]
    return sql.position(value, bounds), {2 * at + 1: codes[key] for at, key in enumerate(keys)}

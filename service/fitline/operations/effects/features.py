"""A model's features, each with the values at which it stands in an effect."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fitline.contract.effects import Value
from fitline.contract.options import ReadOptions
from fitline.design.centres import all_centres
from fitline.design.derivatives import jumps_with, moves_with
from fitline.design.expression import Expression, column
from fitline.design.frame import Frame
from fitline.design.points import Values, cell_parts, column_values
from fitline.design.terms import Category, Condition, Derived, Shrunk, columns_used
from fitline.design.terms.category import MISSING, OTHER, normalised
from fitline.design.terms.derived import Cut
from fitline.engine.linalg import Indices
from fitline.errors import InvalidError
from fitline.model import Model
from fitline.operations.rows import column_request
from fitline.tables.json_table import table_from_json
from fitline.tables.labels import label
from fitline.tables.names import find
from fitline.tables.table import Column, NumberColumn, TextColumn
from fitline.wording import nearest, quote, quoted


@dataclass(frozen=True)
class Feature:
    """A column, or a category that is worked out from columns, such as `month(d)`."""

    name: str
    labels: tuple[float | str, ...]
    values: Values  # each has an entry for each label

    def __len__(self) -> int:
        return len(self.labels)

    def at(self, positions: Indices) -> Values:
        return {key: values[positions] for key, values in self.values.items()}

    @property
    def stand_in(self) -> float | str:
        """Of a column: a cell that the design can take."""
        return float(self.values[self.name][0]) if self.name in self.values else self.labels[0]

    def only(self, positions: Sequence[int]) -> Self:
        labels = tuple(self.labels[at] for at in positions)
        return replace(self, labels=labels, values=self.at(np.array(positions)))


class Features:
    def __init__(self, model: Model, reading: ReadOptions) -> None:
        self.spec, self.reading = model.design, reading
        spec = self.spec
        stored = model.centres or ()
        if model.request.get("keep_sample") is False:  # Its ranges are rounded, so are no values.
            stored = tuple(replace(one, two_valued=False) for one in stored)
        self.centres = all_centres(spec, model.state.summary, stored)
        self.numbers = {*spec.numeric_features, *spec.derived_features}
        self.absorbed = {name for factor in spec.absorbed for name in factor.columns}
        self.categories: dict[str, dict[int, Category]] = {}  # by column
        self.steps: dict[str, int] = {}  # by label: the variables that jump as columns change
        for number, one in spec.used_variables.items():
            if isinstance(one, Derived | Condition):
                self.steps[one.label] = number
            elif isinstance(one, Category):
                self.categories.setdefault(one.expression.name, {})[number] = one
        plain = (one for n, one in spec.used_variables.items() if n not in spec.categories)
        self.expressions = [*(one.expression for one in plain), *spec.offsets]

    def resolve(self, typed: str, option: str, more: Iterable[str] = ()) -> str:
        names = list(dict.fromkeys([*self.spec.features, *self.steps, *more]))
        spellings = {_unspaced(name): name for name in reversed(names)}
        for of_column in self.categories.values():
            spellings |= {_unspaced(c.formula): c.expression.name for c in of_column.values()}
        if found := find(typed, names, f"`{option}`") or spellings.get(_unspaced(typed)):
            is_in_a_term = found in columns_used(self.spec.used_variables.values())
            if found in self.absorbed and (option == "variable" or not is_in_a_term):
                detail = f"`{option}` names {quote(found)}, whose effects are absorbed. Make it a "
                raise InvalidError("invalid_field", detail + "term to ask about it.")
            return found
        near = nearest(typed, names)
        raise InvalidError(
            "unknown_column",
            f"`{option}` names {quote(typed)}, which is not a feature of the model."
            f"{f' Did you mean {quote(near)}?' if near else ''} It has "
            f"{quoted(names[: len(self.spec.features) + len(self.steps)], 20) or 'none'}.",
        )

    def subject(self, typed: str) -> Expression | str:
        """What a slope is taken along, or the name of a feature whose levels are compared."""
        parts = {p.spelt(): p for one in self.expressions for p in one.parts() if p.operands}
        parts = {name: part for name, part in parts.items() if len(set(part.columns())) == 1}
        name = self.resolve(typed, "variable", parts)
        if name not in self.spec.features:
            return name if name in self.steps else self._whole_use(parts[name])
        if self.spec.input[name].kind in ("text", "boolean") or name in self.categories:
            return name
        if any(moves_with(one, column(name)) for one in self.expressions):
            return column(name)
        if len(jumps := self.jumps(column(name))) == 1 and jumps[0] in self.steps:
            return jumps[0]
        raise InvalidError(
            "no_slope",
            f"{quote(name)} has no slope: the model uses it only in {quoted(jumps)}. Name one of "
            "those as `variable`.",
        )

    def _whole_use(self, part: Expression) -> Expression:
        """A slope along log(x) leaves out any other use of x, so there must be none."""
        name = next(part.columns())
        rest = (one.rewritten(lambda p: _ZERO if p == part else p) for one in self.expressions)
        moves = any(moves_with(one, part) for one in self.expressions)
        if not moves or any(moves_with(one, column(name)) for one in rest):
            detail = f"The model has no slope along {quote(part.spelt())} alone."
            raise InvalidError("no_slope", f"{detail} Name {quote(name)} as `variable`.")
        return part

    def jumps(self, subject: Expression) -> list[str]:
        """The variables and offsets that change in steps as the subject does."""
        spec = self.spec
        found = [
            one.label
            for one in spec.used_variables.values()
            if jumps_with(one.expression, subject)
            or (isinstance(one, Derived) and subject in one.expression.parts())
        ]
        offsets = zip(spec.offset_terms(), spec.offsets, strict=True)
        return found + [name for name, offset in offsets if jumps_with(offset, subject)]

    def has_levels(self, name: str) -> bool:
        """As in emmeans, a number with only two values counts as a category."""
        if name not in self.spec.features or name in self.categories:
            return True
        centre, known = self.centres.get(name), self.spec.input[name]
        is_two_valued = bool(centre and centre.two_valued and known.low != known.high)
        return known.kind in ("text", "boolean") or is_two_valued

    def is_averaged(self, number: int, given: Iterable[str]) -> bool:
        """Whether a variable's own levels count equally. If not, it follows its columns."""
        variable = self.spec.variables[number]
        if not isinstance(variable, Derived) or isinstance(variable, Cut):
            return False
        return not all(
            name in given or self.has_levels(name) for name in variable.expression.columns()
        )

    def default(self, name: str) -> Feature:
        if name not in self.spec.features:
            variable = self.spec.variables[number := self.steps[name]]
            levels = variable.levels if isinstance(variable, Category) else ("false", "true")
            codes = np.arange(
                len(levels), dtype=np.intp if isinstance(variable, Category) else float
            )
            return Feature(name, levels, {number: codes})
        known = self.spec.input[name]
        if name in self.categories or known.kind == "text":
            return self._of_levels(name, self._levels(name))
        if known.kind == "boolean":
            numbers = [0.0, 1.0]
        elif self.has_levels(name):
            numbers = [known.low or 0.0, known.high or 0.0]
        elif name in self.centres:
            numbers = [self.centres[name].mean]
        else:
            raise InvalidError(
                "unknown_mean",
                f"The model does not hold the mean of {quote(name)}: it was exported without its "
                "sums, or fitted before Fitline kept it. Give a value in `at`, or send rows.",
            )
        return self._of_cells(name, NumberColumn(np.array(numbers), known.kind))

    def given(self, name: str, values: Sequence[Value]) -> Feature:
        if not values:
            raise InvalidError("invalid_field", f"`at` gives {quote(name)} no value.")
        if name in self.numbers and name not in self.categories:
            return self._of_cells(name, self._read(name, values))
        spelt = list(dict.fromkeys(map(_as_level, values)))
        if name in self.spec.features and name not in self.categories:
            return self._of_levels(name, spelt)  # Text that is only tested has no list of levels.
        whole = self.default(name)
        known = Category(column(name), levels=tuple(map(str, whole.labels)))
        for level in spelt:
            if known.listed_code(level) < 0:
                raise InvalidError(
                    "unknown_level",
                    f"`at` gives {quote(name)} the level {quote(level)}, which the model does not "
                    f"have. It knows {quoted(known.levels, 20)}.",
                )
        return whole.only(list(dict.fromkeys(map(known.listed_code, spelt))))

    def _levels(self, name: str) -> list[str]:
        if name not in self.categories:
            tested = (test.operands[1].name for test in cell_parts(self.spec, name))
            return [*{normalised(level): level for level in tested}.values(), OTHER]
        category = next(iter(self.categories[name].values()))
        levels = category.levels[: -1 if isinstance(category, Shrunk) else None]
        return [one for one in levels if name not in self.numbers or one not in (OTHER, MISSING)]

    def _of_levels(self, name: str, levels: Sequence[str]) -> Feature:
        cells: Column = TextColumn(np.arange(len(levels), dtype=np.int32), levels)
        if name in self.numbers:
            cells = self._read(name, levels, as_labels=True)
        return replace(self._of_cells(name, cells), labels=tuple(levels))

    def _read(self, name: str, values: Sequence[Value], *, as_labels: bool = False) -> Column:
        request = column_request(self.spec.input[name], name)
        reading = self.reading
        if as_labels:
            request = replace(request, reading=None, convention=None, na_values=())
            reading = ReadOptions(decimal=".")
        [cells] = table_from_json({name: list(values)}, reading, "at").read([request])
        if isinstance(cells, NumberColumn) and np.isnan(cells.values).any():
            raise InvalidError("invalid_field", f"`at` gives {quote(name)} a missing value.")
        return cells

    def _of_cells(self, name: str, cells: Column) -> Feature:
        labels: list[float | str] = list(cells.levels) if isinstance(cells, TextColumn) else []
        if isinstance(cells, NumberColumn):
            is_number = cells.kind == "number"
            labels = [v if is_number else label(v, cells.kind) for v in cells.values.tolist()]
        table = table_from_json({name: labels}, self.reading, "at")
        values = column_values(self.spec, Frame.of(table, {name: cells}), name)
        values |= {n: one.codes(cells) for n, one in self.categories.get(name, {}).items()}
        return Feature(name, tuple(labels), values)


_ZERO = Expression("number")


def _as_level(value: Value) -> str:
    if isinstance(value, str):
        return value
    return label(value, "boolean" if isinstance(value, bool) else "number")


def _unspaced(text: str) -> str:
    return "".join(text.replace("`", "").replace("'", '"').split())

"""Settles which model the options name, and reads the columns that it needs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.options import FitOptions
from fitline.design.expression import column
from fitline.design.formula.expansion import Formula, parse_formula
from fitline.design.variable import Variable
from fitline.errors import InvalidError
from fitline.limits import MAX_COEFFICIENTS
from fitline.tables.names import resolve
from fitline.tables.table import Column, ColumnRequest, Table, TextColumn
from fitline.wording import listing, quote, quoted


@dataclass(frozen=True)
class Plan:
    """Every name is spelt as the table spells it, and every category is marked as one."""

    formula: Formula
    weights: str | None
    cluster: str | None
    na_values: Mapping[str, tuple[str, ...] | None]
    notices: tuple[Notice, ...]

    @property
    def features(self) -> list[str]:
        return _columns_of(self.formula.variables)

    @property
    def never_filled(self) -> list[str]:
        extras = [name for name in (self.weights, self.cluster) if name is not None]
        return list(dict.fromkeys([*self.formula.target.columns(), *extras]))


# Of a named column of text: its distinct values, the cells that hold one, and all its cells.
Variety = Callable[[str, TextColumn], tuple[int, int, int]]


def _variety(_name: str, cells: TextColumn) -> tuple[int, int, int]:
    return len(cells.levels), int((cells.codes >= 0).sum()), len(cells.codes)


def make_plan(
    table: Table, options: FitOptions, variety: Variety = _variety
) -> tuple[Plan, dict[str, Column]]:
    """`variety` is for a table whose columns only stand in for more rows than they hold."""
    planner = _Planner(table, options, variety)
    formula = planner.formula()
    if not formula.terms and not formula.intercept:
        raise InvalidError("no_features", "The model has no terms and no intercept. Add one.")
    plan = Plan(formula, planner.weights, planner.cluster, {}, ())
    names = [*plan.features, *plan.never_filled]
    in_c = {v.expression.name for v in formula.variables if v.is_category}
    columns = planner.read(names, in_c)
    plan = replace(
        plan,
        formula=_poly_after_plain(planner.with_categories(formula, columns)),
        na_values={name: planner.markers(name) for name in names},
        notices=planner.notices(set(names)),
    )
    _require_numbers(plan, table, columns)
    return plan, columns


class _Planner:
    def __init__(self, table: Table, options: FitOptions, variety: Variety) -> None:
        self.table, self.options, self.variety = table, options, variety
        self.weights = self._optional(options.weights, "`weights`")
        self.cluster = self._optional(options.cluster, "`cluster`")
        self.categorical = set(self._all(options.categorical or [], "`categorical`"))
        by_column = options.na_values if isinstance(options.na_values, dict) else {}
        names = self._all(by_column, "`na_values`")
        self.markers_by_column = dict(zip(names, by_column.values(), strict=True))
        self.columns: dict[str, Column] = {}
        self.left_out: dict[str, str] = {}

    def formula(self) -> Formula:
        options = self.options
        if options.formula is not None:
            formula = parse_formula(options.formula, self._in_formula, self._others)
            return replace(formula, intercept=formula.intercept and options.fit_intercept)
        target = self._optional(options.target, "`target`")
        if target is None:
            raise InvalidError(
                "no_target",
                "Say what to predict: give `target` or `formula`. "
                f"The columns are {quoted(self.table.names, 30)}.",
            )
        names = self._features(target)
        variables = tuple(Variable(column(name)) for name in names)
        terms = tuple((number,) for number in range(len(names)))
        return Formula(column(target), variables, terms, options.fit_intercept)

    def _features(self, target: str) -> Sequence[str]:
        if self.options.features is None:
            if names := self._others({target}):
                return names
            reasons = "".join(f" {notice.message}" for notice in self.notices(set()))
            raise InvalidError(
                "no_features",
                f"The table has no column to predict {quote(target)} from.{reasons}",
            )
        names = list(dict.fromkeys(self._all(self.options.features, "`features`")))
        if target in names:
            raise InvalidError(
                "target_in_features", f"Remove the target, {quote(target)}, from `features`."
            )
        return names

    def _others(self, target: set[str]) -> list[str]:
        """The columns that serve as features when the caller names none."""
        taken = target | {self.weights, self.cluster}
        names = [name for name in self.table.names if name not in taken]
        if len(names) > MAX_COEFFICIENTS:
            raise InvalidError(
                "too_many_terms",
                f"The table has {len(names):,} features, and the limit is "
                f"{MAX_COEFFICIENTS:,} terms. Choose some with `features`.",
            )
        for name in names:
            if name in self.table.unnamed:
                self.left_out[name] = "has no header, so it is taken for a row index"
        for name, cells in self.read(n for n in names if n not in self.left_out).items():
            if name not in self.categorical and (reason := _uselessness(name, cells, self.variety)):
                self.left_out[name] = reason
        return [name for name in names if name not in self.left_out]

    def read(self, names: Iterable[str], in_c: Iterable[str] = ()) -> dict[str, Column]:
        names = list(dict.fromkeys(names))
        labels = {*self.categorical, *in_c, self.cluster}
        requests = [
            ColumnRequest(name, None, self.markers(name), is_category=name in labels)
            for name in names
            if name not in self.columns
        ]
        if requests:
            fresh = self.table.read(requests)
            self.columns.update(zip((r.name for r in requests), fresh, strict=True))
        return {name: self.columns[name] for name in names}

    def markers(self, name: str) -> tuple[str, ...] | None:
        for_all = self.options.na_values if isinstance(self.options.na_values, list) else None
        markers = self.markers_by_column.get(name, for_all)
        return None if markers is None else tuple(markers)

    def with_categories(self, formula: Formula, columns: Mapping[str, Column]) -> Formula:
        def typed(variable: Variable) -> Variable:
            name = variable.expression.name
            bare = variable.form == "plain" and variable.expression.operation == "column"
            if bare and (name in self.categorical or isinstance(columns[name], TextColumn)):
                return replace(variable, form="category")
            return variable

        return replace(formula, variables=tuple(map(typed, formula.variables)))

    def notices(self, used: set[str]) -> tuple[Notice, ...]:
        reasons = [f"{quote(n)} {why}" for n, why in self.left_out.items() if n not in used]
        if not reasons:
            return ()
        message = (
            f"Left out of the model: {listing(reasons)}. Name a column in `features` to use it."
        )
        return (Notice(code="columns_left_out", message=message),)

    def _in_formula(self, name: str) -> str:
        return resolve(name, self.table.names, "It")

    def _optional(self, name: str | None, role: str) -> str | None:
        return None if name is None else resolve(name, self.table.names, role)

    def _all(self, names: Iterable[str], role: str) -> list[str]:
        return [resolve(name, self.table.names, role) for name in names]


def _uselessness(name: str, cells: Column, variety: Variety) -> str | None:
    if not isinstance(cells, TextColumn):
        empty = np.isnan(cells.values[0]) and np.isnan(cells.values).all()
        return "is empty" if empty else None
    distinct, present, rows = variety(name, cells)
    every_row = distinct >= max(3, 0.8 * rows)
    if every_row or distinct > max(10, present / 2):
        return f"is text that is nearly unique by row ({distinct:,} values in {present:,} rows)"
    return None


def _poly_after_plain(formula: Formula) -> Formula:
    """In `. + poly(x, 3)`, x is there already, so the polynomial adds only the higher powers."""
    variables = list(formula.variables)
    alone = {variables[term[0]] for term in formula.terms if len(term) == 1}
    interacting = {number for term in formula.terms if len(term) > 1 for number in term}
    for number, variable in enumerate(variables):
        repeats = variable.form == "poly" and Variable(variable.expression) in alone
        if repeats and len(variable.powers) > 1 and number not in interacting:
            variables[number] = replace(variable, powers=variable.powers[1:])
    return replace(formula, variables=tuple(variables))


def _require_numbers(plan: Plan, table: Table, columns: Mapping[str, Column]) -> None:
    uses = dict.fromkeys(plan.formula.target.columns(), "the target")
    uses |= {} if plan.weights is None else {plan.weights: "the weights"}
    for variable in plan.formula.variables:
        if not variable.is_category:
            uses |= dict.fromkeys(variable.expression.columns(), quote(variable.label))
    for name, use in uses.items():
        if isinstance(cells := columns[name], TextColumn):
            row = int(np.argmax(cells.codes >= 0))
            raise InvalidError(
                "not_numeric",
                f"Numbers are needed for {use}, but {quote(name)} holds text, such as "
                f"{quote(cells.levels[cells.codes[row]])} at {table.place(row, name)}.",
            )


def _columns_of(variables: Iterable[Variable]) -> list[str]:
    return list(dict.fromkeys(name for v in variables for name in v.expression.columns()))

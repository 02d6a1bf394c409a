"""Settles which model the options name, and reads the columns that it needs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from fitline.contract.options import FamilyName, FitOptions
from fitline.design.clipping import Limits, clipped, read_limits
from fitline.design.contrasts import with_boolean_levels
from fitline.design.expression import Expression, column
from fitline.design.formula.expansion import Formula, parse_formula
from fitline.design.formula.kinds import quoted_against, used_as_numbers, with_kinds
from fitline.design.frame import Frame
from fitline.design.gaps import Gaps, excluded_rows, usable_rows
from fitline.design.response import choose_family
from fitline.design.smooths import with_main_effects
from fitline.design.spec import weight_columns
from fitline.design.terms import (
    OF_A_COLUMN,
    Category,
    Curve,
    Derived,
    Numeric,
    Polynomial,
    Shrunk,
    Variable,
    columns_used,
)
from fitline.design.values import kind_of
from fitline.design.weighting import read_weights, with_weights
from fitline.errors import InvalidError
from fitline.limits import MAX_COEFFICIENTS
from fitline.tables.names import resolve
from fitline.tables.table import Column, ColumnRequest, Convention, Table, TextColumn
from fitline.tables.types.cells import interpret
from fitline.wording import listing, quote, quoted

# A column, why it is no feature, and for text its distinct values and the cells that hold one.
LeftOut = tuple[str, str, int, int]
_WHY_LEFT_OUT = {
    "unnamed": "has no header, so it is taken for a row index",
    "index": "is the table's index",
    "empty": "is empty",
    "unique": "is text that is nearly unique by row ({:,} values in {:,} rows)",
    "constant": "has one value throughout",
    "identifier": "is a different whole number in each row, and is named like an ID",
    "rare": "has no level with enough rows to keep",
    "dropped": "did not lower the held-out error",
}


@dataclass(frozen=True)
class Plan:
    """Every name is spelt as the table spells it, and every category is marked as one."""

    formula: Formula
    weights: str | None
    cluster: str | None
    missing: str | None
    # For each column that is read, in the order in which messages list them.
    na_values: Mapping[str, tuple[str, ...] | None] = field(default_factory=dict)
    left_out: tuple[LeftOut, ...] = ()
    warnings: Sequence[tuple[str, dict[str, Any]]] = ()  # of the table
    positions: tuple[str, ...] = ()  # the columns of `X`, if the rows came as arrays
    weighting: Expression | None = None  # if `weights` is this, and no column's name
    order_by: str | None = None
    clip: Mapping[str, Limits] = field(default_factory=dict)
    excluded: tuple[int, ...] = ()  # row numbers as sent, in order
    family: FamilyName = "gaussian"
    outcomes: tuple[str, ...] = ()
    second_cluster: str | None = None  # for standard errors alone
    by: tuple[str, ...] = ()

    @property
    def clusters(self) -> list[str]:
        return [name for name in (self.cluster, self.second_cluster) if name is not None]

    @property
    def whole_cluster(self) -> str | None:
        """The cluster that splits keep whole. A term could not be predicted without its rows."""
        return None if self.cluster in self.features else self.cluster

    @property
    def features(self) -> list[str]:
        used = columns_used([*self.formula.variables, *map(Numeric, self.formula.offsets)])
        return list(dict.fromkeys(chain(used, *self.formula.absorbed, self.by)))

    @property
    def never_filled(self) -> list[str]:
        extras = weight_columns(self.weights, self.weighting)
        extras += [name for name in (*self.clusters, self.order_by) if name is not None]
        return list(dict.fromkeys([*self.formula.target.columns(), *extras]))

    def usable(self, frame: Frame) -> tuple[Frame, Gaps]:
        filled = set(self.features) - set(self.never_filled) if self.missing == "fill" else ()
        sent = len(frame)
        if self.excluded:
            frame = frame.where(~np.isin(frame.rows + frame.offset, self.excluded))
        if self.weighting is not None:
            needed = [name for name in frame.columns if name not in (*filled, self.weights)]
            frame = with_weights(frame, str(self.weights), self.weighting, needed)
        usable, gaps = usable_rows(clipped(frame, self.clip)[0], self.weights, filled, self.missing)
        return usable, replace(gaps, excluded=sent - len(frame))


# Of a named column of text: its distinct values, the cells that hold one, and all its cells.
Variety = Callable[[str, TextColumn], tuple[int, int, int]]


def _variety(_name: str, cells: TextColumn) -> tuple[int, int, int]:
    return len(cells.levels), int((cells.codes >= 0).sum()), len(cells.codes)


def make_plan(
    table: Table, options: FitOptions, variety: Variety = _variety, excluded: Sequence[int] = ()
) -> tuple[Plan, dict[str, Column]]:
    """`variety` is for a table whose columns only stand in for more rows than they hold. The
    cells of the table's `excluded` rows are not read."""
    planner = _Planner(table, options, variety, excluded)
    formula = planner.formula()
    if not formula.terms and not formula.intercept:
        raise InvalidError("no_features", "The model has no terms and no intercept. Add one.")
    cluster, second, *_ = *planner.clusters, None, None
    plan = Plan(formula, planner.weights, cluster, options.missing, second_cluster=second)
    plan = replace(plan, weighting=planner.weighting, order_by=planner.order_by, by=planner.by)
    names = [*plan.features, *plan.never_filled]
    in_c = {v.expression.name for v in formula.variables if type(v) in OF_A_COLUMN}
    in_c |= {name for one in formula.expressions for name in quoted_against(one)}
    in_c = in_c.union(*formula.absorbed)
    planner.read_codes(
        {*formula.target.columns(), *weight_columns(plan.weights, plan.weighting)} - in_c
    )
    columns = planner.read(names, in_c)
    typed = partial(with_kinds, {name: kind_of(cells) for name, cells in columns.items()})
    formula = formula.rewritten(typed)
    family, outcomes = choose_family(options.family, formula.target, columns)
    plan = replace(
        plan,
        formula=with_main_effects(_poly_after_plain(planner.with_categories(formula, columns))),
        weighting=plan.weighting and plan.weighting.rewritten(typed),
        na_values={name: planner.markers(name) for name in names},
        left_out=tuple(one for name, one in planner.left_out.items() if name not in columns),
        warnings=table.warnings,
        family=family,
        outcomes=outcomes,
        excluded=excluded_rows(options),
        clip={
            name: read_limits(name, ends, columns[name])
            for name, ends in planner.clip.items()
            if name in plan.features
        },
    )
    if both := [name for name in planner.clip if name in formula.target.columns()]:
        raise InvalidError("invalid_field", f"`clip` is for features, not {quote(both[0])}.")
    if both := [name for name in plan.by if name in (*formula.target.columns(), *planner.clip)]:
        detail = f"{quote(both[0])} is in `by`, so it cannot be the target, or be in `clip`."
        raise InvalidError("invalid_field", detail)
    _require_numbers(plan, table, columns)
    _refuse_early_learning(plan)
    return plan, columns


def column_requests(table: Table, options: FitOptions) -> list[ColumnRequest]:
    """How a fit would ask for each of the table's columns."""
    return _Planner(table, options, _variety, ()).requests(table.names)


def why_left_out(left_out: LeftOut) -> str:
    _, why, *counts = left_out
    return _WHY_LEFT_OUT.get(why, "is not used").format(*counts)


def describe_left_out(columns: Iterable[LeftOut]) -> str:
    reasons = (f"{quote(one[0])} {why_left_out(one)}" for one in columns)
    return f"Left out of the model: {listing(reasons)}. Name a column in `features` to use it."


class _Planner:
    weights: str | None
    weighting: Expression | None

    def __init__(
        self, table: Table, options: FitOptions, variety: Variety, excluded: Sequence[int]
    ) -> None:
        self.table, self.options, self.variety, self.excluded = table, options, variety, excluded
        self.weights, self.weighting = (
            (None, None) if options.weights is None else read_weights(options.weights, table.names)
        )
        self.clusters = self._all(options.clusters, "`cluster`")
        if len(set(self.clusters)) < len(self.clusters):
            raise InvalidError("invalid_field", f"`cluster` names {quote(self.clusters[0])} twice.")
        self.order_by = self._optional(options.order_by, "`order_by`")
        self.by = tuple(dict.fromkeys(self._all(options.by or [], "`by`")))
        self.categorical = set(self._all(options.categorical or [], "`categorical`"))
        by_column = options.na_values if isinstance(options.na_values, dict) else {}
        names = self._all(by_column, "`na_values`")
        self.markers_by_column = dict(zip(names, by_column.values(), strict=True))
        clip = options.clip or {}
        self.clip = dict(zip(self._all(clip, "`clip`"), clip.values(), strict=True))
        self.columns: dict[str, Column] = {}
        self.left_out: dict[str, LeftOut] = {}

    def formula(self) -> Formula:
        options = self.options
        if options.formula is not None:
            formula = parse_formula(options.formula, self._in_formula, self._others)
            # Absorbed effects hold an intercept, whether or not the formula has one.
            intercept = bool(formula.absorbed) or (formula.intercept and options.fit_intercept)
            return replace(formula, intercept=intercept)
        target = self._optional(options.target, "`target`")
        if target is None:
            raise InvalidError(
                "no_target",
                "Say what to predict: give `target` or `formula`. "
                f"The columns are {quoted(self.table.names, 30)}.",
            )
        names = self._features(target)
        variables = tuple(Numeric(column(name)) for name in names)
        terms = tuple((number,) for number in range(len(names)))
        return Formula(column(target), variables, terms, options.fit_intercept)

    def _features(self, target: str) -> Sequence[str]:
        if self.options.features is None:
            if names := self._others({target}):
                return names
            reasons = f" {describe_left_out(self.left_out.values())}" if self.left_out else ""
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
        taken = target | {self.weights, *self.by, *self.clusters}
        names = [name for name in self.table.names if name not in taken]
        if len(names) > MAX_COEFFICIENTS:
            raise InvalidError(
                "too_many_terms",
                f"The table has {len(names):,} features, and the limit is "
                f"{MAX_COEFFICIENTS:,} terms. Choose some with `features`.",
            )
        self.left_out |= {name: why for name in names if (why := why_no_header(self.table, name))}
        for name, cells in self.read(n for n in names if n not in self.left_out).items():
            if name not in self.categorical and (reason := why_useless(name, cells, self.variety)):
                self.left_out[name] = reason
        return [name for name in names if name not in self.left_out]

    def read(self, names: Iterable[str], in_c: Iterable[str] = ()) -> dict[str, Column]:
        names = list(dict.fromkeys(names))
        if requests := self.requests((name for name in names if name not in self.columns), in_c):
            fresh = self.table.read(requests)
            self.columns.update(zip((r.name for r in requests), fresh, strict=True))
        return {name: self.columns[name] for name in names}

    def requests(self, names: Iterable[str], in_c: Iterable[str] = ()) -> list[ColumnRequest]:
        labels = {*self.categorical, *in_c, *self.by, *self.clusters}
        return [
            ColumnRequest(
                name, None, self.markers(name), is_category=name in labels, excluded=self.excluded
            )
            for name in names
        ]

    def read_codes(self, names: Iterable[str]) -> None:
        """Columns with value labels are categories, but for these, which must be numbers."""
        for name in sorted(self.table.labelled.intersection(names).difference(self.categorical)):
            request = ColumnRequest(name, "number", self.markers(name), convention=Convention())
            (self.columns[name],) = self.table.read([request])

    def markers(self, name: str) -> tuple[str, ...] | None:
        for_all = self.options.na_values if isinstance(self.options.na_values, list) else None
        markers = self.markers_by_column.get(name, for_all)
        return None if markers is None else tuple(markers)

    def with_categories(self, formula: Formula, columns: Mapping[str, Column]) -> Formula:
        def typed(variable: Variable) -> Variable:
            name = variable.expression.name
            bare = type(variable) in (Numeric, Curve) and variable.expression.operation == "column"
            if bare and (name in self.categorical or isinstance(columns[name], TextColumn)):
                return (Shrunk if variable.penalised else Category)(variable.expression)
            return variable

        formula = replace(formula, variables=tuple(map(typed, formula.variables)))
        booleans = [name for name, cells in columns.items() if kind_of(cells) == "boolean"]
        return with_boolean_levels(formula, booleans) if booleans else formula

    def _in_formula(self, name: str) -> str:
        return resolve(name, self.table.names, "It")

    def _optional(self, name: str | None, role: str) -> str | None:
        return None if name is None else resolve(name, self.table.names, role)

    def _all(self, names: Iterable[str], role: str) -> list[str]:
        return [resolve(name, self.table.names, role) for name in names]


def why_no_header(table: Table, name: str) -> LeftOut | None:
    if name in table.unnamed:
        return name, "unnamed", 0, 0
    return (name, "index", 0, 0) if name in table.index else None


def why_useless(name: str, cells: Column, variety: Variety = _variety) -> LeftOut | None:
    if not isinstance(cells, TextColumn):
        empty = np.isnan(cells.values[0]) and np.isnan(cells.values).all()
        return (name, "empty", 0, 0) if empty else None
    distinct, present, rows = variety(name, cells)
    every_row = distinct >= max(3, 0.8 * rows)
    if every_row or distinct > max(10, present / 2):
        return name, "unique", distinct, present
    return None


def _poly_after_plain(formula: Formula) -> Formula:
    """In `. + poly(x, 3)`, x is there already, so the polynomial adds only the higher powers."""
    variables = list(formula.variables)
    alone = {variables[term[0]] for term in formula.terms if len(term) == 1}
    interacting = {number for term in formula.terms if len(term) > 1 for number in term}
    for number, variable in enumerate(variables):
        repeats = Numeric(variable.expression) in alone and number not in interacting
        if repeats and isinstance(variable, Polynomial) and len(variable.powers) > 1:
            variables[number] = replace(variable, powers=variable.powers[1:])
    return replace(formula, variables=tuple(variables))


def _refuse_early_learning(plan: Plan) -> None:
    """Weights and levels are worked out in the first pass, before anything has been learnt."""
    early = [v.expression for v in plan.formula.variables if isinstance(v, Derived)]
    for expression in filter(None, [plan.weighting, *early]):
        if expression.learns:
            raise InvalidError(
                "invalid_formula",
                f"{quote(expression.spelt())} cannot give weights or levels, since it holds "
                "scale() or a test of text. A condition needs only I() to be a term.",
            )


def _require_numbers(plan: Plan, table: Table, columns: Mapping[str, Column]) -> None:
    formula = plan.formula
    users = [] if plan.outcomes else [(formula.target, "the target")]
    users += [(one, "the offset") for one in formula.offsets]
    if plan.weights is not None:
        users.append((plan.weighting or column(plan.weights), "the weights"))
    if plan.order_by is not None:
        users.append((column(plan.order_by), "`order_by` (or else dates)"))
    users += [
        (v.expression, quote(v.label)) for v in formula.variables if type(v) not in OF_A_COLUMN
    ]
    uses = {name: use for expression, use in users for name in used_as_numbers(expression)}
    for name, use in uses.items():
        if isinstance(cells := columns[name], TextColumn):
            words = [code for code, level in enumerate(cells.levels) if not interpret(level)]
            row = int(np.argmax(np.isin(cells.codes, words) if words else cells.codes >= 0))
            raise InvalidError(
                "not_numeric",
                f"Numbers are needed for {use}, but {quote(name)} holds text, such as "
                f"{quote(cells.levels[cells.codes[row]])} at {table.place(row, name)}.",
            )

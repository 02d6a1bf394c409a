"""What a model's terms are made of, as features that the search can bend, cut and pair."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from fitline.design.encoding import Encoded
from fitline.design.expression import SCALINGS, Expression, column
from fitline.design.formula.syntax import spell_name
from fitline.design.spec import DesignSpec, TermSpec
from fitline.design.target_scale import LOG_RATES
from fitline.design.terms import OF_A_COLUMN, Category, Derived, Variable
from fitline.design.terms.category import MISSING, OTHER
from fitline.design.terms.smooth import NEW_LEVEL
from fitline.engine.search.terms import Feature
from fitline.fitting.estimation import Estimate

_MONOTONE = (*LOG_RATES, *SCALINGS, "sqrt", "exp")


@dataclass
class Source:
    """Where a feature comes from. `x`, `poly(x, 2)` and `s(x)` are all of the feature x."""

    expression: Expression
    variable: Variable  # the first that is made of it
    may_smooth: bool  # whether s() takes it
    mains: list[int] = field(default_factory=list)  # the terms of it alone
    others: list[int] = field(default_factory=list)

    @property
    def label(self) -> str:
        is_whole = isinstance(self.variable, Derived)
        return self.variable.label if is_whole else self.expression.spelt()

    @property
    def ordering(self) -> str | None:
        """The column that it rises or falls with, if there is one."""
        expression = self.expression
        if expression.operation in _MONOTONE:
            expression = expression.operands[0]
        return next(expression.columns()) if expression.as_line() else None


def features_of_model(found: Estimate, rows: Encoded) -> dict[Feature, Source]:
    """Those that move the predictions most come first."""
    spec = found.spec
    known: dict[object, tuple[Feature, Source]] = {}
    bare = {one.expression for one in spec.used_variables.values()}
    for index in _by_effect(found):
        numbers = spec.terms[index].variables
        for number in numbers:
            variable = spec.variables[number]
            expression, is_category = variable.expression, isinstance(variable, Category)
            # (x − 3)² bends along x as much as x² does.
            if expression.operation != "column" and not is_category and expression.as_line():
                plain = column(next(expression.columns()))
                expression = plain if plain in bare and plain.name in rows.inputs else expression
            key = variable if isinstance(variable, Derived) else (expression, is_category)
            if key not in known:
                known[key] = _feature(spec, rows, number, expression)
            source = known[key][1]
            (source.mains if len(numbers) == 1 else source.others).append(index)
    return dict(known.values())


def smooths_of(spec: DesignSpec, features: Mapping[Feature, Source]) -> list[list[Feature]]:
    return [
        [one for one, source in features.items() if index in (*source.mains, *source.others)]
        for index in spec.penalties_by_term
    ]


def _by_effect(found: Estimate) -> list[int]:
    if not (terms := found.spec.engine_terms):
        return []
    effects = np.abs(found.solution.line.theta[1:]) * found.summary.spreads[:-1]
    largest = np.maximum.reduceat(effects, [term.columns[0] for term in terms])
    return [*map(int, np.argsort(-largest, kind="stable"))]


def _feature(
    spec: DesignSpec, rows: Encoded, number: int, expression: Expression
) -> tuple[Feature, Source]:
    nameable: tuple[float, ...] = ()
    variable, is_column = spec.variables[number], expression.operation == "column"
    if isinstance(variable, Category):
        is_plain, levels = type(variable) in OF_A_COLUMN, variable.levels
        name = spec.term_formula(TermSpec((number,)))
        if is_plain:
            kind = spec.input[expression.name].kind
            name = spell_name(expression.name) if kind == "text" else Category(expression).formula
            # A condition can name only what a cell holds.
            unnamed = levels if kind == "date" else (OTHER, MISSING, NEW_LEVEL)
            nameable = tuple(code for code, level in enumerate(levels) if level not in unnamed)
        feature = Feature(name, rows.codes[number], len(levels), nameable)
        return feature, Source(expression, variable, is_plain)
    if variable.has_baseline:  # a condition
        feature = Feature(variable.formula, rows.numbers[number].astype(np.intp), 2)
        return feature, Source(expression, variable, False)
    is_own = expression == variable.expression
    values = rows.numbers[number] if is_own else rows.inputs[expression.name]
    if is_column and (known := spec.input[expression.name]).kind != "date":
        ends = known.low or 0.0, known.high or 0.0
        # Most numbers show a third value at once.
        if {*values[:4].tolist()} <= {*ends} and np.isin(values, ends).all():
            nameable = tuple(dict.fromkeys(ends))
    feature = Feature(expression.spelt(spell_name), values, nameable=nameable)
    return feature, Source(expression, variable, True)

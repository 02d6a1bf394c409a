"""Everything that training learnt about the table, frozen so that prediction can replay it."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

import numpy as np

from fitline.contract.options import FamilyName
from fitline.design.absorbed import Absorbed
from fitline.design.clipping import Limits
from fitline.design.expression import Expression
from fitline.design.formula.kinds import used_as_numbers
from fitline.design.formula.syntax import spell_name
from fitline.design.terms import Category, Derived, Numeric, Variable, columns_used
from fitline.design.terms.smooth import spell_smooth
from fitline.engine.levels import Coded
from fitline.engine.penalties import Penalty, term_penalties
from fitline.engine.terms import Term
from fitline.tables.table import Convention, Kind, Reading

INTERCEPT = "Intercept"
# From this many columns on, a category travels as codes instead of indicators.
_MANY_LEVELS = 32

# A design column is a product of pieces: (variable, which of its columns).
Recipe = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Coding:
    """How a category's columns become codes."""

    layout: Coded
    category: int  # the variable
    first_level: int  # that has a column
    times: Recipe  # what multiplies the indicators


@dataclass(frozen=True)
class Input:
    """A column of the caller's table."""

    name: str
    kind: Kind
    na_values: tuple[str, ...] | None = None
    reading: Reading | None = None
    # Of a column that is used as numbers: the training range, and what fills a gap.
    low: float | None = None
    high: float | None = None
    fill: float | None = None
    convention: Convention | None = None
    # Of dates that are read off their own clock: training's offsets from UTC, in minutes.
    zones: tuple[float, ...] = ()
    clip: Limits | None = None

    def knows_zone(self, minutes: float) -> bool:
        """Summer time may move a clock by an hour."""
        return not self.zones or any(abs(minutes - zone) <= 60 for zone in self.zones)

    def blurred(self) -> "Input":
        """With the range widened by at most a hundredth at each end."""
        if self.low is None or self.high is None or not 1e-200 < self.high - self.low < 1e200:
            return self
        span = self.high - self.low

        def outwards(end: float, rounding: Callable[[Decimal], int]) -> float:
            # Finer near zero, which an end must not cross: a log may depend on that.
            grain = Decimal(10) ** (math.floor(math.log10(min(span, abs(end)) or span)) - 2)
            return float(rounding(Decimal(end) / grain) * grain)

        return replace(
            self, low=outwards(self.low, math.floor), high=outwards(self.high, math.ceil)
        )


@dataclass(frozen=True)
class TermSpec:
    variables: tuple[int, ...]
    # The categories that keep a column for their baseline, as no simpler term stands in for it.
    with_baseline: tuple[int, ...] = ()


@dataclass(frozen=True)
class DesignSpec:
    inputs: tuple[Input, ...]
    variables: tuple[Variable, ...]
    terms: tuple[TermSpec, ...]
    intercept: bool
    target: Expression
    weights: str | None
    # The columns of `X` as it was sent to the fit, which may include some that are not features.
    positions: tuple[str, ...] = ()
    # The engine fits the target less these, and a prediction adds them back.
    offsets: tuple[Expression, ...] = ()
    # What the weights are worked out by, if `weights` is its text and no column's name.
    weighting: Expression | None = None
    # The columns that name a row's group, each of which has coefficients of its own.
    by: tuple[str, ...] = ()
    # Under any but `gaussian`, the terms and the offsets add up to the link of the mean.
    family: FamilyName = "gaussian"
    outcomes: tuple[str, ...] = ()  # of a target of text: the words that count as 0 and as 1
    # Their effects are in the equation, and they have no columns.
    absorbed: tuple[Absorbed, ...] = ()

    @property
    def shows_intercept(self) -> bool:
        """In the coefficient table. Beside absorbed effects it is only their average."""
        return self.intercept and not self.absorbed

    @cached_property
    def input(self) -> dict[str, Input]:
        return {one.name: one for one in self.inputs}

    @cached_property
    def clip(self) -> dict[str, Limits]:
        return {name: ends for name in self.features if (ends := self.input[name].clip)}

    @cached_property
    def used_variables(self) -> dict[int, Variable]:
        numbers = {number for term in self.terms for number in term.variables}
        return {number: self.variables[number] for number in sorted(numbers)}

    @cached_property
    def categories(self) -> dict[int, Category]:
        """Of the variables in use, by number."""
        return {n: v for n, v in self.used_variables.items() if isinstance(v, Category)}

    @cached_property
    def features(self) -> list[str]:
        used = dict.fromkeys(columns_used(self.used_variables.values()))
        used |= dict.fromkeys(name for offset in self.offsets for name in offset.columns())
        used |= dict.fromkeys(name for factor in self.absorbed for name in factor.columns)
        used |= dict.fromkeys(self.by)
        # In the order of the fit's own `X`, so that sending that again cannot swap two columns.
        return [name for name in self.positions or used if name in used]

    @cached_property
    def numeric_features(self) -> list[str]:
        """Those that are used as numbers, and not only as categories or in tests of text."""
        used = {name for one in self._computed for name in used_as_numbers(one)}
        return [name for name in self.features if name in used]

    @cached_property
    def derived_features(self) -> list[str]:
        """The numbers and dates that categories such as `month(d)` are worked out from."""
        return columns_used(v for v in self.categories.values() if isinstance(v, Derived))

    @cached_property
    def text_tests(self) -> list[Expression]:
        """Each `column == "level"` or `!=` that a prediction needs."""
        return [part for one in self._computed for part in one.parts() if part.tests_text]

    @cached_property
    def _computed(self) -> list[Expression]:
        numbers = (v for n, v in self.used_variables.items() if n not in self.categories)
        return [*(variable.expression for variable in numbers), *self.offsets]

    @cached_property
    def weight_columns(self) -> list[str]:
        return weight_columns(self.weights, self.weighting)

    def variables_of(self, term: TermSpec) -> list[Variable]:
        return [self.variables[number] for number in term.variables]

    @cached_property
    def penalties_by_term(self) -> dict[int, list[Penalty]]:
        return {
            index: term_penalties(self.engine_terms[index].columns, margins)
            for index, term in enumerate(self.terms)
            if (margins := [one.margin for one in self.variables_of(term) if one.penalised])
        }

    @cached_property
    def penalties(self) -> list[Penalty]:
        return list(itertools.chain(*self.penalties_by_term.values()))

    def choices(self, term: TermSpec) -> list[Sequence[int]]:
        """For each of the term's variables, those of its columns that the term uses."""
        return [self.variables[n].choices(n in term.with_baseline) for n in term.variables]

    @cached_property
    def recipes(self) -> list[list[Recipe]]:
        """Each term's columns. As in R, an interaction's first variable varies fastest."""
        return [
            [
                tuple(zip(term.variables, reversed(choice), strict=True))
                for choice in itertools.product(*reversed(self.choices(term)))
            ]
            for term in self.terms
        ]

    @cached_property
    def column_names(self) -> list[str]:
        return [
            _unlike_intercept(
                ":".join(self.variables[n].column_name(choice) for n, choice in recipe)
            )
            for recipe in itertools.chain(*self.recipes)
        ]

    @cached_property
    def term_labels(self) -> list[str]:
        numeric = {v.label for v in self.variables if not isinstance(v, Category)}
        labels = [
            f"C({v.label})" if isinstance(v, Category) and v.label in numeric else v.label
            for v in self.variables
        ]
        return [
            _unlike_intercept(
                self._smooth(term, lambda one: one.expression.spelt())
                or ":".join(labels[n] for n in term.variables)
            )
            for term in self.terms
        ]

    def _smooth(self, term: TermSpec, subject: Callable[[Variable], str]) -> str | None:
        """A term of penalised variables alone is spelt as one call."""
        sides = self.variables_of(term)
        whole = all(side.penalised for side in sides)
        return spell_smooth(sides, list(map(subject, sides))) if whole else None

    @cached_property
    def engine_terms(self) -> list[Term]:
        starts = [0, *itertools.accumulate(map(len, self.recipes))]
        return [
            self._engine_term(term, tuple(range(start, end)))
            for term, start, end in zip(self.terms, starts, starts[1:], strict=False)
        ]

    def _engine_term(self, term: TermSpec, columns: tuple[int, ...]) -> Term:
        variables = [self.variables[number] for number in term.variables]
        names = frozenset(columns_used(variables))
        power = None
        if len(variables) == 1 and isinstance(variables[0], Numeric):
            base = variables[0].expression
            # (x − 3)² is a power of x as much as x² is.
            subject = spell_name(min(names)) if base.as_line() else base.spelt(spell_name)
            power = (subject, variables[0].powers[-1])
        required = len(variables) == 1 and bool(term.with_baseline)
        return Term(columns, frozenset(map(str, term.variables)), names, power, required)

    @cached_property
    def _coded_categories(self) -> dict[int, int]:
        """By term: the many-level category whose codes stand for its columns."""
        found: dict[int, int] = {}
        if self.absorbed:  # What the effects leave of an indicator is dense.
            return found
        for index, term in enumerate(self.terms):
            if len(term.variables) > 1 and any(one.penalised for one in self.variables_of(term)):
                continue
            sides = zip(term.variables, self.choices(term), strict=True)
            widths = {n: len(choices) for n, choices in sides if n in self.categories}
            if max(widths.values(), default=0) >= _MANY_LEVELS:
                found[index] = max(widths, key=widths.__getitem__)
        return found

    @cached_property
    def coded_terms(self) -> list[int]:
        return list(self._coded_categories)

    @cached_property
    def codings(self) -> list[Coding]:
        """One for a category alone, and one for each column that it is crossed with."""
        codings = []
        for index, number in self._coded_categories.items():
            crossed: dict[Recipe, list[int]] = {}
            for at, recipe in zip(
                self.engine_terms[index].columns, self.recipes[index], strict=True
            ):
                crossed.setdefault(tuple(p for p in recipe if p[0] != number), []).append(at)
            category, first = self.categories[number], dict(self.recipes[index][0])[number]
            average = category.shares[first:] if category.sizes else None
            for times, columns in crossed.items():
                place = range(columns[0], columns[-1] + 1, columns[1] - columns[0])
                layout = Coded(place, values=np.zeros(0) if times else None, average=average)
                codings.append(Coding(layout, number, first, times))
        return codings

    @cached_property
    def layout(self) -> tuple[Coded, ...]:
        """Where the coded columns are."""
        return tuple(one.layout for one in self.codings)

    @property
    def border_width(self) -> int:
        """How many of the summary's columns are dense: all but the largest category's."""
        return (
            len(self.column_names) + 2 - max((len(one.columns) for one in self.layout), default=0)
        )

    @cached_property
    def dense_recipes(self) -> list[Recipe]:
        coded = self._coded_categories
        terms = (term for index, term in enumerate(self.recipes) if index not in coded)
        return list(itertools.chain.from_iterable(terms))

    @cached_property
    def row_recipes(self) -> list[Recipe]:
        """The numbers that a block has for a row: each coding's value, then the dense columns."""
        return [*(one.times for one in self.codings), *self.dense_recipes]

    @cached_property
    def dense_choices(self) -> dict[int, list[int]]:
        """By variable: those of its columns that the dense recipes use."""
        used: dict[int, list[int]] = {}
        for number, choice in sorted({*itertools.chain(*self.dense_recipes)}):
            used.setdefault(number, []).append(choice)
        return used

    def keeping(self, terms: Sequence[int]) -> "DesignSpec":
        kept = tuple(self.terms[index] for index in terms)
        return replace(self, terms=kept, positions=self.positions or tuple(self.features))

    def without_extremes(self, *, blurred: bool) -> "DesignSpec":
        """Keeps only the ranges that prediction checks. `blurred` widens them to round numbers."""
        needed = {*self.numeric_features, *self.derived_features}
        inputs = (
            (one.blurred() if blurred else one)
            if one.name in needed
            else replace(one, low=None, high=None)
            for one in self.inputs
        )
        return replace(self, inputs=tuple(inputs))

    def term_formula(self, term: TermSpec) -> str:
        def subject(variable: Variable) -> str:
            if isinstance(variable, Category):
                return spelt(Category(variable.expression))
            return variable.expression.spelt(spell_name)

        def spelt(variable: Variable) -> str:
            if variable.penalised:
                return spell_smooth([variable], [subject(variable)])
            name = variable.expression.name
            plain = type(variable) is Category and variable.baseline is None
            return (
                spell_name(name) if plain and self.input[name].kind == "text" else variable.formula
            )

        return self._smooth(term, subject) or ":".join(map(spelt, self.variables_of(term)))

    @cached_property
    def formula(self) -> str:
        return self.written(self.target.spelt(spell_name), [*map(self.term_formula, self.terms)])

    def written(self, target: str, terms: Sequence[str]) -> str:
        """The formula with this target and these terms, and all else as it is."""
        formula = write_formula(target, [*terms, *self.offset_terms(spell_name)], self.intercept)
        factors = " + ".join(factor.spelt(spell_name) for factor in self.absorbed)
        return f"{formula} | {factors}" if factors else formula

    @property
    def response(self) -> str:
        """What the engine fits, and so what a plot of its sample shows."""
        return self.target.spelt() + " − offset" * bool(self.offsets and self.family == "gaussian")

    def offset_terms(self, spell: Callable[[str], str] = str) -> list[str]:
        return [f"offset({offset.spelt(spell)})" for offset in self.offsets]


def weight_columns(weights: str | None, weighting: Expression | None) -> list[str]:
    if weighting is not None:
        return list(dict.fromkeys(weighting.columns()))
    return [] if weights is None else [weights]


def write_formula(target: str, terms: Sequence[str], intercept: bool) -> str:
    return f"{target} ~ {' + '.join(terms if intercept else ['0', *terms]) or '1'}"


def _unlike_intercept(name: str) -> str:
    return f"`{name}`" if name == INTERCEPT else name

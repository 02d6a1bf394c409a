"""A model's prediction as a value. Each term is coefficients that are looked up by the row's group,
levels and pieces of curves, times products of its variables' functions."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from fitline.contract.options import Unseen
from fitline.design.averaging import training_sizes, with_sizes
from fitline.design.spec import TermSpec
from fitline.design.terms import Category
from fitline.engine.absorb.effects import Effects
from fitline.engine.absorb.within import UNIDENTIFIED
from fitline.engine.linalg import Matrix
from fitline.limits import MAX_MAGNITUDE
from fitline.model import Model
from fitline.operations.sql.arithmetic import Arithmetic
from fitline.operations.sql.features import Features
from fitline.operations.sql.levels import Levels
from fitline.operations.sql.values import Value

_DIGITS = math.log10(MAX_MAGNITUDE)


@dataclass(frozen=True, eq=False)
class Key:
    """A code for each row, and a name for each code."""

    code: Value
    names: tuple[str, ...]


@dataclass(frozen=True)
class _Side:
    """One variable of a term."""

    functions: list[Value]
    key: Key | None = None
    weights: NDArray[np.float64] | None = None  # as in `Basis`
    category: Category | None = None


class Equation:
    def __init__(self, sql: Arithmetic, model: Model, features: Features, unseen: Unseen) -> None:
        self.sql, self.model, self.features, self.unseen = sql, model, features, unseen
        spec = model.design
        self.spec = with_sizes(spec, training_sizes(spec, model.state.summary.means))
        self.levels = Levels(
            sql, features.cells, features.unfilled, unseen == "average", features.fills
        )
        self.group: Key | None = None
        if groups := model.groups:
            names = (*(", ".join(groups.keys.labels(at)) for at in range(len(groups))), "pooled")
            self.group = Key(self.levels.of_group(spec.by, groups.keys), names)
        self._keys: dict[int, Key] = {}

    def looked_up(self, keys: Sequence[Key], table: Matrix) -> list[Value]:
        """`table` has a row for each mix of the codes, with the last varying fastest."""
        entries = list(itertools.product(*(range(len(key.names)) for key in keys)))
        names = itertools.product(*(key.names for key in keys))
        notes = [", ".join(filter(None, mix)) for mix in itertools.islice(names, 100)]
        codes = [key.code for key in keys]
        return self.sql.look_up(codes, entries, table.T.tolist(), notes if any(notes) else ())

    def value(self) -> Value:
        """On the model's scale, or that of its link. Added up in the order that /predict has."""
        sql, spec, equation = self.sql, self.spec, self.model.equation
        theta, shift = equation.theta[None], equation.shift
        if self.model.groups:
            theta, shift = self.model.groups.lines.coefficients, np.zeros(len(shift))
        by_group: tuple[Key, ...] = (self.group,) if self.group else ()
        tables: dict[tuple[Key, ...], list[Matrix]] = defaultdict(list)
        tables[by_group].append(theta[:, :1])
        sql.reserve(theta[:, :2].size)
        products, constant = [(by_group, sql.number(1))], float(shift[-1])
        for term, placed in zip(spec.terms, spec.engine_terms, strict=True):
            sides = [self._side(number, term) for number in term.variables]
            keys = (*by_group, *(side.key for side in sides if side.key))
            own, shifts = theta[:, 1:][:, placed.columns], shift[list(placed.columns)]
            # As in the design, an interaction's first variable varies fastest.
            mixes = itertools.product(*(side.functions for side in reversed(sides)))
            factors = [self._product(mix[::-1]) for mix in mixes]
            if all(side.key is None and side.weights is None for side in sides):
                factors = [sql.plus(x, -by) for x, by in zip(factors, shifts.tolist(), strict=True)]
            else:
                constant -= math.fsum(own[0] * shifts)
            rows = math.prod(len(key.names) for key in keys)
            sql.reserve(rows * (len(factors) + len(keys) * (keys not in tables)))
            tables[keys].append(self._table(term, sides, own).reshape(rows, len(factors)))
            products += [(keys, factor) for factor in factors]
        found = {keys: iter(self.looked_up(keys, np.hstack(own))) for keys, own in tables.items()}
        terms = [sql.times(next(found[keys]), factor) for keys, factor in products]
        terms += [sql.number(constant)]
        terms += self._absorbed(equation.absorbed.effects) if equation.absorbed else []
        terms += map(self.features.value, spec.offsets)
        if all(term.constant is not None for term in terms):
            return sql.double(sql.number(sum(term.constant or 0 for term in terms)))
        return sql.add(terms, "\n")

    def _side(self, number: int, term: TermSpec) -> _Side:
        sql, variable = self.sql, self.spec.variables[number]
        if isinstance(variable, Category):
            if number not in self._keys:
                averages = self.unseen == "average" or (
                    variable.penalised and self.unseen == "error"
                )
                extra = (averages or self.features.fills) and not variable.penalised
                names = (*variable.levels, *["average"] * extra)
                self._keys[number] = Key(self.levels.of_category(variable, averages), names)
            return _Side([sql.number(1)], self._keys[number], category=variable)
        choices = variable.choices(number in term.with_baseline)
        basis, top = variable.basis(choices), _DIGITS / max(map(variable.degree, choices))
        value = sql.factor(self.features.value(variable.expression), top)
        value, key = value.named(variable.expression.spelt()), None
        origin = sql.number(basis.origins[0] if basis.origins else 0)
        if basis.edges:
            if number not in self._keys:
                piece = sql.position(value, [(edge, True) for edge in basis.edges])
                self._keys[number] = Key(
                    piece.named(f"{value.hint} piece"), ("",) * len(basis.origins)
                )
            key = self._keys[number]
            [origin] = self.looked_up([key], np.array(basis.origins)[:, None])
        if basis.origins:
            value = sql.add([value, sql.negated(origin)]).named(f"{value.hint} along")
        return _Side([sql.of(one, lambda _: value) for one in basis.functions], key, basis.weights)

    def _product(self, functions: Sequence[Value]) -> Value:
        product = reduce(self.sql.times, functions)
        if sum(one.constant is None for one in functions) < 2:
            return product
        product.is_cheap = True  # There can be more of them than a SELECT may have columns.
        return self.sql.factor(product, _DIGITS)

    def _table(self, term: TermSpec, sides: Sequence[_Side], theta: Matrix) -> NDArray[np.float64]:
        """By group, each side's code, and each side's function from the last side to the first."""
        choices = self.spec.choices(term)
        table = theta.reshape(len(theta), *map(len, reversed(choices)))
        for side, chosen in zip(reversed(sides), reversed(choices), strict=True):
            # The side's axis of columns gives way to two at the end: its code and its function.
            columns = np.moveaxis(table, 1, -1)
            if side.category and side.key:
                table = np.zeros((*columns.shape[:-1], len(side.key.names), 1))
                table[..., list(chosen), 0] = columns
                if len(side.key.names) > len(side.category.levels):
                    table[..., -1, 0] = columns @ side.category.shares[list(chosen)]
            elif side.weights is not None:
                table = np.tensordot(columns, side.weights, 1)
            else:
                table = columns[..., None, :]
        return table.transpose(0, *range(table.ndim - 2, 0, -2), *range(2, table.ndim, 2))

    def _absorbed(self, effects: Effects) -> list[Value]:
        sql, codes, values, nulls = self.sql, [], [], []
        for at, (factor, span) in enumerate(zip(self.spec.absorbed, effects.spans, strict=True)):
            own = [effects.values[span]]
            own += (
                [effects.null[span]]
                if effects.null is not None and at in effects.split_factors
                else []
            )
            sql.reserve((len(own) + 1) * len(factor.levels))
            key = Key(self.levels.of_factor(factor), (*factor.levels, "average"))
            value, *null = self.looked_up([key], np.pad(np.column_stack(own), ((0, 1), (0, 0))))
            values.append(value)
            nulls += null
            codes += [sql("$0 < $1", key.code, len(factor.levels))] * len(null)
        if not nulls:
            return values
        # The levels are each known, but training never met them in a way that fixes their sum.
        apart = sql("abs($0) > $1", sql.add(nulls), UNIDENTIFIED)
        lost = sql.chain(" AND ", [*codes, apart]).named("unidentified")
        instead = 0.0 if self.unseen == "average" else None
        averaged = (
            set(effects.split_factors) - {effects.largest}
            if instead == 0
            else effects.split_factors
        )
        return [
            sql.case((lost, instead), (None, value)) if at in averaged else value
            for at, value in enumerate(values)
        ]

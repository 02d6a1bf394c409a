"""Arithmetic that no row can make a database raise an error in. An undefined value is NULL.

Each value knows how large and how small it can be, so a guard is written only where one is needed.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from fitline.design.expression import COMPARISONS, Expression, evaluate
from fitline.operations.sql.values import ATOM, PRODUCT, SUM, Value, Writer

# As powers of ten: what a double holds, and what two factors may each be if both are unknown.
_LIMIT, _HALF = 307, 150
_MOST_ADDED = 100  # in one run, since each is a level of the tree that the database builds
_SIGNS = {"==": "=", "!=": "<>"}
_MILLISECONDS_A_DAY = 86_400_000.0


def sized(value: Value, top: float, bottom: float = -324) -> Value:
    value.top, value.bottom = top, bottom
    return value


class Arithmetic(Writer):
    def number(self, number: float) -> Value:
        return self.literal(float(number))

    def bounded(self, x: Value, top: float = _LIMIT, bottom: float = -math.inf) -> Value:
        """NULL if its size is over 10^top or it is NaN, and zero if it is under 10^bottom."""
        if x.top <= top and x.bottom >= bottom:
            return x
        branches: list[tuple[Value | None, Value]] = []
        if x.bottom < bottom:
            branches.append(
                (self("abs($0) < $1", x, float(f"1e{math.ceil(bottom)}")), self.number(0))
            )
        limit = float(f"{10.0**top:.12g}")
        branches.append((self("abs($0) <= $1", x, limit) if x.top > top else None, x))
        return sized(self.case(*branches), min(x.top, top), max(x.bottom, bottom))

    def factor(self, x: Value, top: float, bottom: float = -_HALF) -> Value:
        """As `bounded`, with a small value left alone where underflow is no error."""
        return self.bounded(x, top, bottom if self.dialect.underflows else -math.inf)

    def add(self, terms: Sequence[Value], gap: str = " ") -> Value:
        terms = [one for one in terms if one.constant != 0] or terms[:1]
        if len(terms) == 1:
            return terms[0]
        if len(terms) > _MOST_ADDED:
            runs = (terms[at : at + _MOST_ADDED] for at in range(0, len(terms), _MOST_ADDED))
            return self.add([self.add(run, gap) for run in runs], gap)
        spare = math.log10(len(terms))
        first, *rest = terms = [self.bounded(one, math.floor(308 - spare)) for one in terms]
        parts: list[str | Value] = [first]
        for one in rest:
            if one.constant is not None and one.constant < 0:
                parts += [f"{gap}- ", self.number(-one.constant)]
            elif one.opposite and not one.is_column:
                parts += [f"{gap}- ", *one.opposite.wrapped(PRODUCT)]
            else:
                parts += [f"{gap}+ ", *one.wrapped(PRODUCT)]
        top, bottom = max(one.top for one in terms) + spare, min(one.bottom for one in terms) - 16
        return sized(self.of_parts(parts, SUM), top, bottom)

    def plus(self, x: Value, number: float) -> Value:
        total = self.add([x, self.number(number)])
        return sized(total, total.top, self.number(number).bottom - 17) if number else x

    def negated(self, x: Value) -> Value:
        if x.constant is not None:
            return self.number(-x.constant)
        negation = sized(self("(-($0))", x), x.top, x.bottom)
        negation.opposite = x
        return negation

    def times(self, a: Value, b: Value) -> Value:
        if 1 in (a.constant, b.constant):
            return b if a.constant == 1 else a
        if a.constant is not None and a.constant < 0:
            return self.negated(self.times(self.negated(a), b))
        a, b = (
            self.factor(x, _room(other.top), -_room(-other.bottom)) for x, other in ((a, b), (b, a))
        )
        product = self.of_parts([*a.wrapped(PRODUCT), " * ", *b.wrapped(ATOM)], PRODUCT)
        return sized(product, a.top + b.top, a.bottom + b.bottom)

    def over(self, a: Value, b: Value) -> Value:
        if b.constant == 1:
            return a
        a, b = (
            self.factor(a, _room(-b.bottom), -_room(b.top)),
            self.bounded(b, _room(-a.bottom), -_room(a.top)),
        )
        divisor = b if b.constant else self("nullif($0, 0)", b)
        ratio = self.of_parts([*a.wrapped(PRODUCT), " / ", divisor], PRODUCT)
        return sized(ratio, a.top - b.bottom, a.bottom - b.top)

    def whole_power(self, x: Value, exponent: int) -> Value:
        """By the steps of `expression.whole_power`, whose rounding a polynomial can magnify."""
        x = self.factor(x, 300 // exponent, -(200 // exponent))
        parts = [" * ", *x.wrapped(ATOM)] * exponent
        return sized(self.of_parts(parts[1:], PRODUCT), x.top * exponent, x.bottom * exponent)

    def power(self, a: Value, b: Value) -> Value:
        size = self.times(b, self.ln(sized(self("abs($0)", a), a.top)))
        result = self.case(
            (self("$0 = 0", a), self.case((self("$0 > 0", b), 0.0), (self("$0 = 0", b), 1.0))),
            (self("$0 < 0 AND $1 <> floor($1)", a, self.double(b)), None),
            (self("$0 < -700", size), 0.0),
            (self("$0 < 700", size), self.risky("power($0, $1)", self.double(a), b)),
        )
        return sized(result, 305, -305)

    def double(self, x: Value) -> Value:
        """To PostgreSQL a literal alone is a `numeric`."""
        if x.constant is None:
            return x
        return sized(self.cheap(self.spelt(x.constant, typed=True)), x.top, x.bottom)

    def ln(self, x: Value) -> Value:
        return sized(self("ln(CASE WHEN $0 > 0 THEN $0 END)", self.double(x)), 3, -17)

    def log(self, x: Value, base: float) -> Value:
        """Whole at the powers of the base, where a condition or a `cut` is likely to test it."""
        near = self.over(self.ln(x), self.number(math.log(base)))
        exact = self("power($0, round($1)) = $2", base, near, x)
        return sized(self.case((exact, self("round($0)", near)), (None, near)), 4, -18)

    def log1p(self, x: Value) -> Value:
        """Kahan's form, which keeps the digits of a small x."""
        u = self.plus(x, 1)
        far = self.risky("$0 * ($1 / ($2 - 1))", self.ln(u), x, u)
        return sized(self.case((self("$0 = 1", u), x), (None, far)), 3, min(x.bottom, -17))

    def exp(self, x: Value) -> Value:
        result = self.case(
            (self("$0 < -745", x), 0.0), (self("$0 < 709.78", x), self.risky("exp($0)", x))
        )
        return sized(result, 308.3)

    def expm1(self, x: Value) -> Value:
        x = self.factor(x, _LIMIT)
        series = self.risky("$0 * (1 + $0 / 2 * (1 + $0 / 3))", x)
        result = self.case((self("abs($0) < 1e-4", x), series), (None, self("$0 - 1", self.exp(x))))
        return sized(result, 308.3)

    def flag(self, template: str, *arguments: Value | str) -> Value:
        """1 or 0, and NULL if an argument is."""
        return sized(self(self.dialect.as_flag, self(template, *arguments)), 0, 0)

    def milliseconds(self, days: Value) -> Value:
        return sized(self("floor($0 * $1 + 0.5)", days, _MILLISECONDS_A_DAY), 15, 0)

    def date_part(self, part: str, days: Value) -> Value:
        moment = self.milliseconds(days)
        day = self("floor($0 / $1)", moment, _MILLISECONDS_A_DAY)
        found = {
            "year": self(self.dialect.year, day),
            "quarter": self("floor(($0 + 2) / 3)", self(self.dialect.month, day)),
            "month": self(self.dialect.month, day),
            "weekday": self("($0 + 4 - 7 * floor(($0 + 3) / 7))", day),
            "hour": self("(floor($0 / 3600000) - 24 * $1)", moment, day),
        }
        return sized(found[part], 4, 0)

    def of(self, expression: Expression, read: Callable[[Expression], Value]) -> Value:
        """`read` gives each column, and each part that `reads_cells`."""
        if expression.operation == "column" or expression.reads_cells:
            return read(expression)
        if not any(part.operation == "column" for part in expression.parts()):
            return self.number(evaluate(expression, {}, 1, lambda _: np.zeros(1))[0])
        if expression.operation == "I":
            return self.of(expression.operands[0], read)
        operands = [self.bounded(self.of(one, read)) for one in expression.operands]
        return self._applied(expression, operands)

    def _applied(self, expression: Expression, operands: list[Value]) -> Value:
        x, y, operation = operands[0], operands[-1], expression.operation
        if operation in COMPARISONS:
            return self.flag(f"$0 {_SIGNS.get(operation, operation)} $1", x, y)
        if moments := expression.moments:
            return self.over(self.plus(x, -moments[0]), self.number(moments[1]))
        if whole := expression.as_power():
            return self.whole_power(x, whole[1])
        match operation:
            case "sum":
                return self.add(operands)
            case "negate":
                return self.negated(x)
            case "*" | "/" | "^":
                return {"*": self.times, "/": self.over, "^": self.power}[operation](x, y)
            case "!":
                return self.flag("$0 = 0", x)
            case "&" | "|":  # Counted, since SQL's AND and OR can be sure beside a NULL.
                pairs = zip(expression.operands, operands, strict=True)
                truths = [v if one.is_condition else self.flag("$0 <> 0", v) for one, v in pairs]
                count = self.add(truths)
                return self.flag(f"$0 >= {len(operands) if operation == '&' else 1}", count)
            case "log" | "log1p" | "exp":
                return {"log": self.ln, "log1p": self.log1p, "exp": self.exp}[operation](x)
            case "log2" | "log10":
                return self.log(x, float(operation[3:]))
            case "sqrt":
                return sized(
                    self("sqrt(CASE WHEN $0 >= 0 THEN $0 END)", x), x.top / 2, x.bottom / 2
                )
            case "abs":
                return sized(self("abs($0)", x), x.top, x.bottom)
            case "sin" | "cos":
                return sized(self(f"{operation}($0)", x), 0, min(x.bottom, -20))
        return self.date_part(operation, x)


def _room(taken: float) -> float:
    """The digits that one factor may have, if the other may have these."""
    return min(308, max(_HALF, math.floor(_LIMIT - min(taken, _LIMIT))))

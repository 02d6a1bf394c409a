"""Reads the arithmetic in a formula: names, numbers, operators, conditions and functions."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import cast

from fitline.design.dates import DATE_PARTS
from fitline.design.expression import CONSTANTS, FUNCTIONS, Expression, Operation, column
from fitline.design.formula.syntax import FormulaText, Node
from fitline.errors import InvalidError
from fitline.limits import MAX_FORMULA_DEPTH, MAX_POWER
from fitline.wording import listing, quote

_TRUTHS = dict.fromkeys(["TRUE", "T", "True", "true"], True)
_TRUTHS |= dict.fromkeys(["FALSE", "F", "False", "false"], False)


class ArithmeticReader:
    """`term_functions`, such as poly, make terms and have no place in arithmetic."""

    def __init__(
        self, source: FormulaText, resolve: Callable[[str], str], term_functions: Collection[str]
    ) -> None:
        self.source, self.resolve, self.term_functions = source, resolve, term_functions

    def target(self, node: Node) -> Expression:
        target = self.expression(node)
        # `a + b ~ x` is more often a wish for two targets than for their sum.
        if node.kind == "sum" and len(set(target.columns())) > 1:
            hint = "the target is one column, or arithmetic such as log(y), 1/y or I(a + b)."
            raise self.refusal(node, hint)
        return target

    def expression(self, node: Node) -> Expression:
        expression = self._arithmetic(node)
        if not _uses_column(expression):
            raise self.refusal(node, "this uses no column.")
        return expression

    def _arithmetic(self, node: Node, depth: int = 0) -> Expression:
        # Each * or / of a chain nests the stored expression one deeper.
        depth += len(node.children) // 2 if node.kind == "product" else 1
        if depth > MAX_FORMULA_DEPTH:
            problem = f"it nests deeper than the limit of {MAX_FORMULA_DEPTH}."
            raise self.refusal(node, problem, "formula_too_deep")
        parts = node.children
        match node.kind:
            case "NAME":
                return self._name(node)
            case "NUMBER" if math.isfinite(float(node.text)):
                return Expression("number", number=float(node.text))
            case "group":
                return self._arithmetic(parts[1], depth)
            case "signed":
                return _signed(parts[0], self._arithmetic(parts[1], depth))
            case "sum":
                rest = (_signed(sign, self._arithmetic(part, depth)) for sign, part in node.chain())
                return Expression("sum", (self._arithmetic(parts[0], depth), *rest))
            case "product":
                return self._product(node, depth)
            case "power":
                return self._power(node, depth)
            case "either" | "both":
                operands = tuple(self._arithmetic(part, depth) for part in parts[::2])
                return Expression("|" if node.kind == "either" else "&", operands)
            case "not":
                return Expression("!", (self._arithmetic(parts[1], depth),))
            case "comparison":
                return self._comparison(node, depth)
            case "call":
                return self._call(node, depth)
            case _:
                culprit = parts[1] if node.kind == "interaction" else node
                raise self.refusal(culprit, f"{quote(culprit.text)} cannot be used in arithmetic.")

    def _product(self, node: Node, depth: int) -> Expression:
        result = self._arithmetic(node.children[0], depth)
        for sign, part in node.chain():
            operands = (result, self._arithmetic(part, depth))
            result = Expression("*" if sign.kind == "STAR" else "/", operands)
        return result

    def _power(self, node: Node, depth: int) -> Expression:
        base, exponent = (self._arithmetic(part, depth) for part in node.children[::2])
        constant = None if _uses_column(exponent) else exponent.as_line()
        if constant and abs(constant[1]) > MAX_POWER and _uses_column(base):
            raise self.refusal(node.children[2], f"a power may be at most {MAX_POWER} in size.")
        return Expression("^", (base, exponent))

    def _comparison(self, node: Node, depth: int) -> Expression:
        def side(part: Node) -> Expression:
            is_text = part.kind == "STRING"
            return Expression("text", name=part.text) if is_text else self._arithmetic(part, depth)

        left, sign, right = node.children
        if sign.text != "%in%":
            return Expression(cast(Operation, sign.text), (side(left), side(right)))
        # In R it binds tighter than arithmetic, and here looser, so neither side may hold any.
        subject, values = side(left), [side(value) for value in listed(right)]
        is_simple = subject.operation in ("column", *DATE_PARTS)
        if not is_simple or right.kind in ("sum", "product") or any(map(_uses_column, values)):
            raise self.refusal(sign, 'write column %in% c("a", "b"), or month(d) %in% c(6, 7).')
        tests = tuple(Expression("==", (subject, value)) for value in values)
        return Expression("|", tests, name=sign.text) if len(tests) > 1 else tests[0]

    def _call(self, node: Node, depth: int) -> Expression:
        name, (_, subject, *rest) = node.text, node.children
        if name == "scale":
            return self._scaling(node, depth)
        if name not in FUNCTIONS:
            raise self.refusal(node, self._why_not_called(name))
        if subject.kind == "keyword":
            raise self.refusal(subject, f"{name}() takes no named argument. Write == to compare.")
        if rest:
            raise self.refusal(rest[0], f"{name}() takes one argument.")
        operand = self._arithmetic(subject, depth)
        if name in DATE_PARTS:
            if operand.operation != "column":
                raise self.refusal(subject, f"{name}() takes a column of dates.")
            operand = Expression("clock", (operand,))
        return Expression(cast(Operation, name), (operand,))

    def _why_not_called(self, name: str) -> str:
        if name == "offset":
            return "offset() can only be added to a formula's terms, as in y ~ x + offset(z)."
        if name in self.term_functions:
            return f"{name}() can only be a term, or part of an interaction."
        known = listing(dict.fromkeys([*FUNCTIONS, "scale", "offset", *self.term_functions]), 50)
        return f"{quote(name)} is not a known function. They are {known}."

    def _scaling(self, call: Node, depth: int) -> Expression:
        usage = "scale(x), or scale(x, scale = FALSE) to centre it only"
        given = self.arguments(call, keys := ("center", "scale"), usage)
        centres, divides = (truth(given[key]) if key in given else True for key in keys)
        if not centres or divides is None:
            raise self.refusal(call, f"write {usage}.")
        operand = self._arithmetic(call.children[1], depth)
        if not _uses_column(operand):
            raise self.refusal(call, "this uses no column.")
        return Expression("scale" if divides else "centre", (operand,))

    def _name(self, node: Node) -> Expression:
        try:
            return column(self.resolve(node.text))
        except InvalidError as error:
            if error.code == "unknown_column" and node.text in CONSTANTS:
                return Expression("constant", name=node.text, number=CONSTANTS[node.text])
            raise self.refusal(node, error.detail, error.code) from None

    def arguments(
        self, call: Node, keywords: Sequence[str], usage: str, by_position: int = 0
    ) -> dict[str, Node]:
        """Those after the first, by keyword. The first `by_position` keywords may be left off."""
        found: dict[str, Node] = {}
        for position, node in enumerate(call.children[2:]):
            named = node.kind == "keyword"
            key = node.text if named else keywords[position] if position < by_position else ""
            if key not in keywords or key in found:
                raise self.refusal(node, f"write {usage}.")
            found[key] = node.children[1] if named else node
        return found

    def numbers(self, node: Node) -> list[float]:
        """Of `c(-Inf, 0, 2.5)`, or of one number."""

        def number(item: Node) -> float:
            if item.kind == "signed":
                return number(item.children[1]) * (-1 if item.text == "-" else 1) + 0.0
            if item.kind != "NUMBER" and (item.kind, item.text) != ("NAME", "Inf"):
                raise self.refusal(item, "a plain number is needed here.")
            return float(item.text)

        return [number(item) for item in listed(node)]

    def refusal(self, node: Node, problem: str, code: str = "invalid_formula") -> InvalidError:
        return self.source.refusal(node.position, problem, code)


def _uses_column(expression: Expression) -> bool:
    return next(expression.columns(), None) is not None


def _signed(sign: Node, operand: Expression) -> Expression:
    return Expression("negate", (operand,)) if sign.kind == "MINUS" else operand


def argument(node: Node, keywords: tuple[str, ...]) -> Node | None:
    """The value of an argument that is given by position, or by one of these keywords."""
    if node.kind != "keyword":
        return node
    return node.children[1] if node.text in keywords else None


def listed(node: Node) -> Sequence[Node]:
    """The items of `c(…)`, or the node itself."""
    return node.children[1:] if (node.kind, node.text) == ("call", "c") else [node]


def truth(node: Node) -> bool | None:
    return _TRUTHS.get(node.text) if node.kind == "NAME" else None

"""Reads the arithmetic in a formula: names, numbers, operators and functions."""

import math
from collections.abc import Callable, Collection
from typing import cast

from fitline.design.expression import FUNCTIONS, Expression, Function, column
from fitline.design.formula.syntax import FormulaText, Node
from fitline.errors import InvalidError
from fitline.limits import MAX_FORMULA_DEPTH
from fitline.wording import listing, quote


class ArithmeticReader:
    """`term_functions`, such as poly, make terms and have no place in arithmetic."""

    def __init__(
        self, source: FormulaText, resolve: Callable[[str], str], term_functions: Collection[str]
    ) -> None:
        self.source, self.resolve, self.term_functions = source, resolve, term_functions

    def target(self, node: Node) -> Expression:
        if node.kind not in ("NAME", "call"):
            hint = "the target is one column, or a function of it such as log(y)."
            raise self.refusal(node, hint)
        return self.expression(node)

    def expression(self, node: Node) -> Expression:
        expression = self._arithmetic(node)
        if not list(expression.columns()):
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
                return column(self._name(node))
            case "NUMBER" if math.isfinite(float(node.text)):
                return Expression("number", number=float(node.text))
            case "group":
                return self._arithmetic(parts[1], depth)
            case "signed":
                return _signed(parts[0], self._arithmetic(parts[1], depth))
            case "sum":
                rest = (_signed(sign, self._arithmetic(part, depth)) for sign, part in node.chain())
                return Expression("sum", (self._arithmetic(parts[0], depth), *rest))
            case "product" | "power":
                return self._chain(node, depth)
            case "call":
                return self._call(node, depth)
            case _:
                culprit = parts[1] if node.kind == "interaction" else node
                raise self.refusal(culprit, f"{quote(culprit.text)} cannot be used in arithmetic.")

    def _chain(self, node: Node, depth: int) -> Expression:
        result = self._arithmetic(node.children[0], depth)
        for sign, part in node.chain():
            operands = (result, self._arithmetic(part, depth))
            if sign.kind == "CARET":
                return Expression("^", operands)
            result = Expression("*" if sign.kind == "STAR" else "/", operands)
        return result

    def _call(self, node: Node, depth: int) -> Expression:
        if node.text in self.term_functions:
            raise self.refusal(
                node, f"{node.text}() can only be a term, or part of an interaction."
            )
        if node.text not in FUNCTIONS:
            known = listing([*FUNCTIONS, *self.term_functions], 50)
            raise self.refusal(
                node, f"{quote(node.text)} is not a known function. They are {known}."
            )
        if len(node.children) != 2:
            raise self.refusal(node.children[2], f"{node.text}() takes one argument.")
        return Expression(cast(Function, node.text), (self._arithmetic(node.children[1], depth),))

    def _name(self, node: Node) -> str:
        try:
            return self.resolve(node.text)
        except InvalidError as error:
            raise self.refusal(node, error.detail, error.code) from None

    def refusal(self, node: Node, problem: str, code: str = "invalid_formula") -> InvalidError:
        return self.source.refusal(node.position, problem, code)


def _signed(sign: Node, operand: Expression) -> Expression:
    return Expression("negate", (operand,)) if sign.kind == "MINUS" else operand


def argument(node: Node, keywords: tuple[str, ...]) -> Node | None:
    """The value of an argument that is given by position, or by one of these keywords."""
    if node.kind != "keyword":
        return node
    return node.children[1] if node.text in keywords else None

"""Reads the parts of a formula that stand for values: names, functions and arithmetic."""

import math
from collections.abc import Callable
from typing import cast

from fitline.design.expression import FUNCTIONS, Expression, Function, column
from fitline.design.formula.syntax import FormulaText, Node
from fitline.design.variable import Variable
from fitline.errors import InvalidError
from fitline.limits import MAX_FORMULA_DEPTH, MAX_POWER
from fitline.wording import quote

_CATEGORY_CALLS = ("C", "factor", "as.factor")
_BASELINE_KEYWORDS = ("baseline", "base", "ref", "reference")


class VariableReader:
    def __init__(self, source: FormulaText, resolve: Callable[[str], str]) -> None:
        self.source, self.resolve = source, resolve

    def target(self, node: Node) -> Expression:
        if node.kind not in ("NAME", "call"):
            raise self._refusal(
                node, "the target is one column, or a function of it such as log(y)."
            )
        return self._with_a_column(node)

    def variable(self, node: Node) -> Variable:
        if node.kind == "call" and node.text in _CATEGORY_CALLS:
            return self._category(node)
        if node.kind == "call" and node.text == "poly":
            return self._poly(node)
        expression = self._with_a_column(node)
        if expression.operation == "I" and (power := expression.operands[0].as_power()):
            return Variable(power[0], "power", (power[1],))
        return Variable(expression)

    def _category(self, call: Node) -> Variable:
        _, subject, *rest = call.children
        baseline = _value_of(rest[0], _BASELINE_KEYWORDS) if rest else None
        spelt = None if baseline is None else _literal(baseline)
        if subject.kind != "NAME" or len(rest) > 1 or (rest and spelt is None):
            raise self._refusal(call, 'write C(column), or C(column, "baseline level").')
        return Variable(self._arithmetic(subject), "category", baseline=spelt)

    def _poly(self, call: Node) -> Variable:
        _, subject, *rest = call.children
        rest = [node for node in rest if not _says_raw(node)]
        degree = _value_of(rest[0], ("degree",)) if len(rest) == 1 else None
        if degree is None or degree.kind != "NUMBER" or not float(degree.text).is_integer():
            raise self._refusal(
                call, "write poly(x, k) with a whole number k. It gives raw powers."
            )
        if not 1 <= float(degree.text) <= MAX_POWER:
            raise self._refusal(degree, f"the degree must be from 1 to {MAX_POWER}.")
        powers = tuple(range(1, int(float(degree.text)) + 1))
        return Variable(self._with_a_column(subject), "poly", powers)

    def _with_a_column(self, node: Node) -> Expression:
        expression = self._arithmetic(node)
        if not any(True for _ in expression.columns()):
            raise self._refusal(node, "this uses no column.")
        return expression

    def _arithmetic(self, node: Node, depth: int = 0) -> Expression:
        # Each * or / of a chain nests the stored expression one deeper.
        depth += len(node.children) // 2 if node.kind == "product" else 1
        if depth > MAX_FORMULA_DEPTH:
            problem = f"it nests deeper than the limit of {MAX_FORMULA_DEPTH}."
            raise self.source.refusal(node.position, problem, "formula_too_deep")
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
                raise self._refusal(culprit, f"{quote(culprit.text)} cannot be used in arithmetic.")

    def _chain(self, node: Node, depth: int) -> Expression:
        result = self._arithmetic(node.children[0], depth)
        for sign, part in node.chain():
            operands = (result, self._arithmetic(part, depth))
            if sign.kind == "CARET":
                return Expression("^", operands)
            result = Expression("*" if sign.kind == "STAR" else "/", operands)
        return result

    def _call(self, node: Node, depth: int) -> Expression:
        if node.text in ("poly", *_CATEGORY_CALLS):
            raise self._refusal(
                node, f"{node.text}() can only be a term, or part of an interaction."
            )
        if node.text not in FUNCTIONS:
            known = "log, log1p, sqrt, exp, I, poly and C"
            raise self._refusal(
                node, f"{quote(node.text)} is not a known function. They are {known}."
            )
        if len(node.children) != 2:
            raise self._refusal(node.children[2], f"{node.text}() takes one argument.")
        return Expression(cast(Function, node.text), (self._arithmetic(node.children[1], depth),))

    def _name(self, node: Node) -> str:
        try:
            return self.resolve(node.text)
        except InvalidError as error:
            raise self.source.refusal(node.position, error.detail, error.code) from None

    def _refusal(self, node: Node, problem: str) -> InvalidError:
        return self.source.refusal(node.position, problem)


def _signed(sign: Node, operand: Expression) -> Expression:
    return Expression("negate", (operand,)) if sign.kind == "MINUS" else operand


def _value_of(argument: Node, keywords: tuple[str, ...]) -> Node | None:
    if argument.kind != "keyword":
        return argument
    return argument.children[1] if argument.text in keywords else None


def _literal(node: Node) -> str | None:
    if node.kind == "signed" and node.children[1].kind == "NUMBER":
        return node.text + node.children[1].text
    return node.text if node.kind in ("STRING", "NAME", "NUMBER") else None


def _says_raw(node: Node) -> bool:
    is_raw = node.kind == "keyword" and node.text == "raw"
    return is_raw and node.children[1].text in ("TRUE", "T", "True", "true")

"""Expands a formula's operators into its list of terms, in R's order."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from fitline.design.expression import Expression, column
from fitline.design.formula.arithmetic import ArithmeticReader
from fitline.design.formula.bar import split_at_bar
from fitline.design.formula.syntax import FormulaText, Node
from fitline.design.terms import KINDS, Condition, Numeric, Power, Variable
from fitline.limits import MAX_COEFFICIENTS, MAX_POWER

# Terms as sets of variable numbers, in order of appearance.
_Terms = dict[frozenset[int], None]
# How many terms may be handled in all, counting those that repeat or are removed again.
_WORK_LIMIT = 40 * MAX_COEFFICIENTS


@dataclass(frozen=True)
class Formula:
    target: Expression
    variables: tuple[Variable, ...]
    terms: tuple[tuple[int, ...], ...]
    intercept: bool
    offsets: tuple[Expression, ...] = ()
    absorbed: tuple[tuple[str, ...], ...] = ()  # the columns of each factor after the |

    @property
    def expressions(self) -> list[Expression]:
        return [self.target, *(variable.expression for variable in self.variables), *self.offsets]

    @property
    def learns(self) -> bool:
        """Whether anything but a category's levels must be learnt from the rows."""
        return any(v.learns for v in self.variables) or any(e.learns for e in self.expressions)

    def rewritten(self, change: Callable[[Expression], Expression]) -> Self:
        """`change` is shown every part of every expression, the innermost first."""
        return replace(
            self,
            target=self.target.rewritten(change),
            variables=tuple(
                replace(v, expression=v.expression.rewritten(change)) for v in self.variables
            ),
            offsets=tuple(offset.rewritten(change) for offset in self.offsets),
        )


def parse_formula(
    text: str, resolve: Callable[[str], str], others: Callable[[set[str]], Sequence[str]]
) -> Formula:
    """`resolve` finds the column for a name; `others` lists what `.` means, less those given."""
    source = FormulaText(text)
    reader = ArithmeticReader(source, resolve, _term_functions())
    target = reader.target(source.left)
    right, absorbed = split_at_bar(source.right, reader, target)
    expander = _Expander(reader, target, lambda taken: others(taken.union(*absorbed)))
    terms = sorted(expander.expand(right, top=True), key=len)
    used = sorted({number for term in terms for number in term})
    renumbered = {old: new for new, old in enumerate(used)}
    variables = list(expander.numbers)
    return Formula(
        target,
        tuple(variables[number] for number in used),
        tuple(tuple(renumbered[number] for number in sorted(term)) for term in terms),
        expander.intercept,
        tuple(expander.offsets),
        tuple(absorbed),
    )


def parse_expression(text: str, resolve: Callable[[str], str]) -> Expression:
    source = FormulaText(text, alone=True)
    return ArithmeticReader(source, resolve, _term_functions()).expression(source.left)


def _term_functions() -> dict[str, type[Variable]]:
    return {function: kind for kind in KINDS.values() for function in kind.functions}


def _read_number(node: Node, reader: ArithmeticReader) -> Variable:
    expression = reader.expression(node)
    if expression.is_condition:
        wrapped = expression.operation == "I"
        return Condition(expression if wrapped else Expression("I", (expression,)))
    if expression.operation == "I" and (power := expression.operands[0].as_power()):
        return Power(power[0], (power[1],))
    return Numeric(expression)


class _Expander:
    def __init__(
        self,
        reader: ArithmeticReader,
        target: Expression,
        others: Callable[[set[str]], Sequence[str]],
    ) -> None:
        self.reader, self.target, self.others = reader, target, others
        self.numbers: dict[Variable, int] = {}
        self.intercept = True
        self.offsets: dict[Expression, None] = {}
        self.work = 0
        self.dot: _Terms | None = None

    def expand(self, node: Node, *, top: bool = False) -> _Terms:
        """`top` marks the outermost sum, the only place for 0, 1 and an offset."""
        match node.kind:
            case "sum":
                return self._sum([(None, node.children[0]), *node.chain()], top)
            case "signed":
                return self._sum([(node.children[0], node.children[1])], top)
            case "NUMBER" if top:
                return self._sum([(None, node)], top)
            case "group" if node.children[1].kind in ("comparison", "both", "not"):
                return self._variable(node)
            case "group":
                return self.expand(node.children[1], top=top)
            case "product" | "interaction":
                return self._product(node)
            case "power":
                return self._power(node)
            case "DOT":
                return self._dot(node)
            case "call" if node.text == "offset" and top:
                self.offsets[self._feature(Numeric.parse(node, self.reader), node).expression] = (
                    None
                )
                return {}
            case "NAME" | "call":
                return self._variable(node)
            case "either" | "both" | "comparison" | "not":
                sign = node.children[node.kind != "not"]
                hint = "Put a condition inside I(), as in I(x > 5 | x < 0)."
                raise self.reader.refusal(sign, f"{sign.text} does not join terms. {hint}")
            case _:
                hint = "Put a column's name in `backquotes`, and arithmetic inside I()."
                raise self.reader.refusal(node, f"this is not a term. {hint}")

    def _sum(self, parts: Iterable[tuple[Node | None, Node]], top: bool) -> _Terms:
        terms: _Terms = {}
        for sign, node in parts:
            removing = sign is not None and sign.kind == "MINUS"
            if top and node.kind == "NUMBER" and node.text in ("0", "1"):
                self.intercept = (node.text == "1") != removing
                continue
            found = self.expand(node, top=top and not removing and node.kind != "NUMBER")
            self._spend(node, len(found))
            if removing:
                for term in found:
                    terms.pop(term, None)
            else:
                terms.update(found)
        return terms

    def _product(self, node: Node) -> _Terms:
        terms = self.expand(node.children[0])
        for sign, operand in node.chain():
            right = self.expand(operand)
            if sign.kind == "SLASH":  # b within all that is on the left
                outer = dict.fromkeys([frozenset[int]().union(*terms)] if terms else [])
                terms = terms | self._cross(sign, outer, right)
                continue
            crossed = self._cross(sign, terms, right)
            terms = crossed if sign.kind == "COLON" else terms | right | crossed
        return terms

    def _power(self, node: Node) -> _Terms:
        base, sign, exponent = node.children
        terms = result = self.expand(base)
        order = float(exponent.text) if exponent.kind == "NUMBER" else 0.0
        # R reads x^2 as x crossed with itself, which is x: never what the writer meant.
        if len(terms) < 2 or not order.is_integer() or not 1 <= order <= MAX_POWER:
            hint = "Write I(x^2) or poly(x, 2) for a power, or (a + b + c)^2 for all pairs."
            raise self.reader.refusal(sign, f"^ cannot be used like this. {hint}")
        for _ in range(int(order) - 1):
            result = self._cross(sign, terms, result)
        return result

    def _cross(self, node: Node, left: _Terms, right: _Terms) -> _Terms:
        if not left or not right:
            raise self.reader.refusal(node, "one side of this has no terms.")
        # Crossing a set with itself gives most products twice.
        self._spend(node, len(left) * len(right), most=2 * MAX_COEFFICIENTS)
        if max(map(len, left)) + max(map(len, right)) > MAX_POWER:
            problem = f"an interaction may have at most {MAX_POWER} factors."
            raise self.reader.refusal(node, problem, "too_many_terms")
        return dict.fromkeys(first | second for first in left for second in right)

    def _dot(self, node: Node) -> _Terms:
        if self.dot is None:
            names = self.others(set(self.target.columns()))
            self.dot = {self._term(Numeric(column(name))): None for name in names}
        self._spend(node, len(self.dot))
        return dict(self.dot)

    def _variable(self, node: Node) -> _Terms:
        kind = _term_functions().get(node.text) if node.kind == "call" else None
        read = kind.parse_term(node, self.reader) if kind else [_read_number(node, self.reader)]
        factors = [self._term(self._feature(variable, node)) for variable in read]
        return {frozenset[int]().union(*factors): None}

    def _feature(self, variable: Variable, node: Node) -> Variable:
        if variable.expression == self.target:
            raise self.reader.refusal(node, "the target cannot also be a feature.")
        return variable

    def _term(self, variable: Variable) -> frozenset[int]:
        return frozenset([self.numbers.setdefault(variable, len(self.numbers))])

    def _spend(self, node: Node, terms: int, most: int = _WORK_LIMIT) -> None:
        self.work += terms
        if terms > most or self.work > _WORK_LIMIT:
            problem = f"this expands past the limit of {MAX_COEFFICIENTS:,} terms."
            raise self.reader.refusal(node, problem, "too_many_terms")

"""The part of a formula after `|`: the factors whose effects are absorbed."""

from fitline.design.expression import Expression
from fitline.design.formula.arithmetic import ArithmeticReader
from fitline.design.formula.syntax import FormulaText, Node
from fitline.errors import InvalidError
from fitline.limits import MAX_ABSORBED_FACTORS

_AS_CATEGORY = ("C", "factor", "as.factor")


def absorbs(formula: str | None) -> bool:
    """False for a formula that cannot be read, which is refused when the rows arrive."""
    try:
        return bool(formula and "|" in formula and FormulaText(formula).right.kind == "either")
    except InvalidError:
        return False


def split_at_bar(
    right: Node, reader: ArithmeticReader, target: Expression
) -> tuple[Node, list[tuple[str, ...]]]:
    """The terms, and the columns of each factor."""
    if right.kind != "either":
        return right, []
    terms, bar, factors, *rest = right.children
    if rest or bar.text != "|" or {terms.kind, factors.kind} & {"comparison", "both", "not"}:
        hint = (
            "Write one | before the effects to absorb, as in y ~ x | firm + year, and a condition "
            "inside I(), as in I(x > 5 | x < 0)."
        )
        sign = rest[0] if rest else bar
        raise reader.refusal(sign, f"{sign.text} does not join terms. {hint}")
    parts = [factors]
    if factors.kind == "sum":
        parts = list(factors.children[::2])
        for sign in (sign for sign in factors.children[1::2] if sign.kind != "PLUS"):
            raise reader.refusal(sign, "join the effects to absorb with +.")
    found: dict[frozenset[str], tuple[str, ...]] = {}
    for part in parts:
        columns = tuple(dict.fromkeys(_columns(part, reader)))
        if {*columns} >= {*target.columns()}:
            raise reader.refusal(part, "the target cannot also be absorbed.")
        found.setdefault(frozenset(columns), columns)
        if len(found) > MAX_ABSORBED_FACTORS:
            problem = f"at most {MAX_ABSORBED_FACTORS} factors can be absorbed."
            raise reader.refusal(part, problem, "too_many_terms")
    return terms, list(found.values())


def _columns(node: Node, reader: ArithmeticReader) -> list[str]:
    if node.kind in ("power", "interaction"):
        return [name for side in node.children[::2] for name in _columns(side, reader)]
    if node.kind == "call" and node.text in _AS_CATEGORY and len(node.children) == 2:
        node = node.children[1]
    if node.kind != "NAME":
        hint = (
            "only columns follow |, or a^b for each pair of their levels. Write any other term, "
            "such as month(d), before it."
        )
        raise reader.refusal(node, hint)
    return list(reader.expression(node).columns())

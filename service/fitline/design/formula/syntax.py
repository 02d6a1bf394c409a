"""Formula text to a syntax tree."""

import re
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from fitline.errors import InvalidError
from fitline.limits import MAX_FORMULA_DEPTH, MAX_FORMULA_LENGTH
from fitline.wording import quote

if TYPE_CHECKING:
    from lark import Lark, Token, Tree

_PLAIN_NAME = r"(?:[^\W\d]|\.(?=[^\W\d]))[\w.]*"
# One grammar covers terms and arithmetic, with R's precedence. Context gives the meaning.
_GRAMMAR = rf"""
    formula: either "~" either
    alone: either
    ?either: both (OR both)*
    ?both: negation (AND negation)*
    ?negation: NOT negation -> not | comparison
    ?comparison: sum (COMPARISON sum)?
    ?sum: product ((PLUS | MINUS) product)*
    ?product: interaction ((STAR | SLASH) interaction)*
    ?interaction: signed (COLON signed)*
    ?signed: (PLUS | MINUS) signed | power
    ?power: atom (CARET signed)?
    ?atom: NAME | QUOTED_NAME | NUMBER | STRING | DOT | call | group
    group: OPEN either ")"
    call: NAME "(" argument ("," argument)* ")"
    ?argument: either | keyword
    keyword: NAME "=" either

    OR: "||" | "|"
    AND: "&&" | "&"
    NOT: "!"
    COMPARISON.2: "==" | "!=" | "<=" | ">=" | "<" | ">" | "%in%"
    PLUS: "+"
    MINUS: "-"
    STAR: "*"
    SLASH: "/"
    COLON: ":"
    OPEN: "("
    CARET.2: "^" | "**"
    DOT: "."
    NAME.2: /{_PLAIN_NAME}/
    QUOTED_NAME: /`(?:[^`\\]|\\.)+`/s
    NUMBER.3: /(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?/
    STRING: /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/s
    %ignore /\s+/
"""


@dataclass(frozen=True, slots=True)
class Node:
    kind: str  # a rule or a terminal of the grammar
    text: str
    position: int
    children: tuple["Node", ...] = ()

    def chain(self) -> list[tuple["Node", "Node"]]:
        """Of `a + b - c`: each operator with the operand after it."""
        return list(zip(self.children[1::2], self.children[2::2], strict=True))


class FormulaText:
    """Text that is `alone` is one expression, with no `~`. It is both `left` and `right`."""

    def __init__(self, text: str, *, alone: bool = False) -> None:
        self.text, self._start = text, "alone" if alone else "formula"
        self._subject = "The expression" if alone else "The formula"
        if len(text) > MAX_FORMULA_LENGTH:
            raise InvalidError(
                "formula_too_long",
                f"{self._subject} has {len(text):,} characters, and the limit is "
                f"{MAX_FORMULA_LENGTH:,}. Write `.` for all the other columns.",
            )
        sides = [self._node(side, 0) for side in self._parse().children]
        self.left, self.right = sides[0], sides[-1]

    def refusal(self, position: int, problem: str, code: str = "invalid_formula") -> InvalidError:
        start = max(0, position - 30)
        excerpt = re.sub(r"\s", " ", self.text[start : position + 30])
        excerpt = "".join(c if c.isprintable() else "?" for c in excerpt)
        return InvalidError(
            code,
            f"{self._subject}, at character {position + 1}: {problem}\n"
            f"{excerpt}\n{' ' * (position - start)}^",
            {"position": position},
        )

    def _parse(self) -> "Tree[Token]":
        from lark import UnexpectedCharacters, UnexpectedToken

        try:
            return _parser().parse(self.text, self._start)
        except UnexpectedCharacters as error:
            unclosed = error.char in "`'\""
            problem = "is never closed." if unclosed else f"has no meaning here. {_BACKQUOTE}"
            raise self.refusal(error.pos_in_stream or 0, f"{quote(error.char)} {problem}") from None
        except UnexpectedToken as error:
            shape = _SHAPES[self._start]
            if error.token.type == "$END":
                raise self.refusal(len(self.text), f"it ends too soon. {shape}") from None
            hint = _HINTS.get(error.token.type, shape)
            raise self.refusal(
                error.token.start_pos or 0, f"{quote(error.token)} is unexpected. {hint}"
            ) from None

    def _node(self, parsed: "Tree[Token] | Token", depth: int) -> Node:
        if isinstance(parsed, str):
            text, kind = str(parsed), parsed.type
            if kind in ("QUOTED_NAME", "STRING"):
                text = re.sub(r"\\([\\`'\"])", r"\1", text[1:-1])
            return Node("NAME" if kind == "QUOTED_NAME" else kind, text, parsed.start_pos or 0)
        if depth > MAX_FORMULA_DEPTH:
            while not isinstance(parsed, str):
                parsed = parsed.children[0]
            problem = f"it nests deeper than the limit of {MAX_FORMULA_DEPTH}."
            raise self.refusal(parsed.start_pos or 0, problem, "formula_too_deep")
        children = tuple(self._node(child, depth + 1) for child in parsed.children)
        return Node(str(parsed.data), children[0].text, children[0].position, children)


_SHAPES = {
    "formula": "A formula looks like `y ~ a + log(b)`.",
    "alone": "An expression looks like `1/x^2`.",
}
_BACKQUOTE = "Join terms with +, and put a name with spaces or signs in `backquotes`."
_HINTS = {
    "NAME": _BACKQUOTE,
    "NUMBER": _BACKQUOTE,
    "EQUAL": "Write == to compare.",
    "COMPARISON": "A condition looks like I(x > 1 & x <= 5).",
    "NOT": "Write != for unequal, and put a negation that follows a sign in parentheses.",
}


@cache
def _parser() -> "Lark":
    from lark import Lark  # A prediction or a plain fit parses no formula.

    return Lark(_GRAMMAR, parser="lalr", lexer="basic", start=list(_SHAPES))


def spell_name(name: str) -> str:
    """A column's name as a formula must write it."""
    if re.fullmatch(_PLAIN_NAME, name):
        return name
    return "`" + re.sub(r"([`\\])", r"\\\1", name) + "`"


def spell_string(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'

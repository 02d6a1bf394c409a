"""Formula text to a syntax tree."""

import re
from dataclasses import dataclass
from functools import cache

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from fitline.errors import InvalidError, TooLargeError
from fitline.limits import MAX_FORMULA_DEPTH, MAX_FORMULA_LENGTH
from fitline.wording import quote

_PLAIN_NAME = r"(?:[^\W\d]|\.(?=[^\W\d]))[\w.]*"
# One grammar covers terms and arithmetic, with R's precedence. Context gives the meaning.
_GRAMMAR = rf"""
    start: sum "~" sum
    ?sum: product ((PLUS | MINUS) product)*
    ?product: interaction ((STAR | SLASH) interaction)*
    ?interaction: signed (COLON signed)*
    ?signed: (PLUS | MINUS) signed | power
    ?power: atom (CARET signed)?
    ?atom: NAME | QUOTED_NAME | NUMBER | STRING | DOT | call | group
    group: OPEN sum ")"
    call: NAME "(" argument ("," argument)* ")"
    ?argument: sum | keyword
    keyword: NAME "=" sum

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
    def __init__(self, text: str) -> None:
        if len(text) > MAX_FORMULA_LENGTH:
            raise TooLargeError(
                "formula_too_long",
                f"The formula has {len(text):,} characters, and the limit is "
                f"{MAX_FORMULA_LENGTH:,}. Write `.` for all the other columns.",
            )
        self.text = text
        self.left, self.right = (self._node(side, 0) for side in self._parse().children)

    def refusal(self, position: int, problem: str, code: str = "invalid_formula") -> InvalidError:
        start = max(0, position - 30)
        excerpt = re.sub(r"\s", " ", self.text[start : position + 30])
        excerpt = "".join(c if c.isprintable() else "?" for c in excerpt)
        return InvalidError(
            code,
            f"The formula, at character {position + 1}: {problem}\n"
            f"{excerpt}\n{' ' * (position - start)}^",
            {"position": position},
        )

    def _parse(self) -> Tree[Token]:
        try:
            return _parser().parse(self.text)
        except UnexpectedCharacters as error:
            unclosed = error.char in "`'\""
            problem = "is never closed." if unclosed else f"has no meaning here. {_BACKQUOTE}"
            raise self.refusal(error.pos_in_stream or 0, f"{quote(error.char)} {problem}") from None
        except UnexpectedToken as error:
            if error.token.type == "$END":
                raise self.refusal(len(self.text), f"it ends too soon. {_SHAPE}") from None
            hint = _BACKQUOTE if error.token.type in ("NAME", "NUMBER") else _SHAPE
            raise self.refusal(
                error.token.start_pos or 0, f"{quote(error.token)} is unexpected. {hint}"
            ) from None

    def _node(self, parsed: Tree[Token] | Token, depth: int) -> Node:
        if isinstance(parsed, Token):
            text, kind = str(parsed), parsed.type
            if kind in ("QUOTED_NAME", "STRING"):
                text = re.sub(r"\\([\\`'\"])", r"\1", text[1:-1])
            return Node("NAME" if kind == "QUOTED_NAME" else kind, text, parsed.start_pos or 0)
        if depth > MAX_FORMULA_DEPTH:
            while isinstance(parsed, Tree):
                parsed = parsed.children[0]
            problem = f"it nests deeper than the limit of {MAX_FORMULA_DEPTH}."
            raise self.refusal(parsed.start_pos or 0, problem, "formula_too_deep")
        children = tuple(self._node(child, depth + 1) for child in parsed.children)
        return Node(str(parsed.data), children[0].text, children[0].position, children)


_SHAPE = "A formula looks like `y ~ a + log(b)`."
_BACKQUOTE = "Join terms with +, and put a name with spaces or signs in `backquotes`."


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", lexer="basic")


def spell_name(name: str) -> str:
    """A column's name as a formula must write it."""
    if re.fullmatch(_PLAIN_NAME, name):
        return name
    return "`" + re.sub(r"([`\\])", r"\\\1", name) + "`"


def spell_string(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'

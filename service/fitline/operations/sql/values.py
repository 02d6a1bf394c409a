"""The values that a query works out for each row, and the tables that it looks them up in."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from fitline.errors import TooLargeError
from fitline.operations.sql.dialects import Dialect

# Keys and numbers in all of a query's tables together.
MAX_CELLS = 1_000_000
# A table of more rows is joined, since a CASE tries its rows one after another.
_MOST_CASES = 40
_ARGUMENT = re.compile(r"\$(\d)")
_UNSAFE_IN_COMMENT = re.compile(r"[^\w .,()\[\]<>=+-]")
# How tightly a value's text holds together.
SUM, PRODUCT, ATOM = range(3)

# An int is a code, and a float is a double.
Literal = int | float | str | None


@dataclass(eq=False)
class Value:
    parts: tuple["str | Value", ...]
    binding: int = ATOM
    # Of a number: the powers of ten between which its size lies, unless it is zero or NULL.
    top: float = math.inf
    bottom: float = -324
    constant: float | None = None
    opposite: "Value | None" = None  # if it is minus that
    hint: str = ""  # what to call it, if it becomes a column
    is_column: bool = False  # whether it must
    is_cheap: bool = False  # whether it may be written out wherever it is used
    is_risky: bool = False  # whether it can raise an error, and so must stay inside its CASE
    join: "Join | None" = None  # that it is a column of

    @property
    def operands(self) -> list["Value"]:
        return [part for part in self.parts if isinstance(part, Value)]

    def wrapped(self, binding: int) -> list["str | Value"]:
        """In parentheses if it holds together less tightly than this."""
        return [self] if self.binding >= binding or self.is_column else ["(", self, ")"]

    def named(self, name: str) -> "Value":
        if not (self.is_column or self.join or self.is_cheap):
            self.hint, self.is_column = name, True
        return self


@dataclass(eq=False)
class Join:
    keys: Sequence[Value]
    rows: list[str]  # no two have the same keys, so none of the caller's rows is multiplied
    columns: list[Value]


class Writer:
    """Makes each distinct value once, so that the query works it out once."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._made: dict[tuple[str | Value, ...], Value] = {}
        self._cells = 0

    def of_parts(self, parts: Sequence[str | Value], binding: int = ATOM) -> Value:
        if (key := tuple(part for part in parts if part)) not in self._made:
            value = self._made[key] = Value(key, binding)
            value.hint = next((one.hint for one in value.operands if one.hint), "")
            value.is_risky = any(one.is_risky for one in value.operands)
        return self._made[key]

    def __call__(self, template: str, *arguments: Value | Literal) -> Value:
        """No text of a caller's may go into `template`."""
        given = [one if isinstance(one, Value) else self.literal(one) for one in arguments]
        first, *rest = _ARGUMENT.split(template)
        parts: list[str | Value] = [first]
        for place, after in zip(rest[::2], rest[1::2], strict=True):
            is_factor = str(parts[-1]).endswith(("* ", "/ ", "- ")) or after[:2] in (" *", " /")
            parts += [*given[int(place)].wrapped(ATOM if is_factor else SUM), after]
        return self.of_parts(parts)

    def cheap(self, template: str, *arguments: Value) -> Value:
        value = self(template, *arguments)
        value.is_cheap = True
        return value

    def risky(self, template: str, *arguments: Value) -> Value:
        value = self(template, *arguments)
        value.is_risky = True
        return value

    def literal(self, literal: Literal) -> Value:
        value = self.of_parts([self.spelt(literal)])
        value.is_cheap = True
        if isinstance(literal, float) and math.isfinite(literal):
            value.constant = literal
            value.top = value.bottom = math.log10(abs(literal) or 1)
        return value

    def spelt(self, literal: Literal, *, typed: bool = False) -> str:
        if isinstance(literal, str):
            return self.dialect.string(literal)
        if not isinstance(literal, float):
            return "NULL" if literal is None else str(literal)
        text = self.dialect.double(float(literal) + 0.0) if math.isfinite(literal) else "NULL"
        return self.dialect.as_double.replace("$0", text) if typed else text

    def listed(self, literals: Sequence[Literal]) -> Value:
        return self.of_parts([f"({', '.join(map(self.spelt, literals))})"])

    def chain(self, separator: str, values: Sequence[Value]) -> Value:
        if len(values) == 1:
            return values[0]
        parts: list[str | Value] = ["(", values[0]]
        for value in values[1:]:
            parts += [separator, value]
        return self.of_parts([*parts, ")"])

    def case(self, *branches: tuple[Value | None, Value | Literal]) -> Value:
        """The result of the first condition that holds, or NULL. None always holds."""
        parts: list[str | Value] = ["CASE"]
        results = [r if isinstance(r, Value) else self.literal(r) for _, r in branches]
        for (condition, _), result in zip(branches, results, strict=True):
            parts += [" WHEN ", condition, " THEN ", result] if condition else [" ELSE ", result]
        value = self.of_parts([*parts, " END"])
        value.is_risky = False
        numbers = [one for one in results if one is not self.literal(None)]
        value.top = max((one.top for one in numbers), default=0)
        value.bottom = min((one.bottom for one in numbers), default=0)
        return value

    def position(self, value: Value, bounds: Sequence[tuple[float, bool]], first: int = 0) -> Value:
        """How many of the ascending `bounds` lie below it. Each says if it counts when equalled."""
        if self.dialect.searches:
            starts = (edge if counts else math.nextafter(edge, math.inf) for edge, counts in bounds)
            edges = ",".join(map(self.spelt, starts))
            place = self(f"width_bucket($0, '{{{edges}}}'::float8[])", value)
            return self(f"($0 + {first})", place) if first else place
        step = math.ceil((len(bounds) + 1) / _MOST_CASES)
        parts: list[str | Value] = ["CASE"]
        for start in range(0, len(bounds) + 1, step):
            is_last = start + step > len(bounds)
            edge, counts = bounds[start - 1 if is_last else start + step - 1]
            sign = (">=" if counts else ">") if is_last else ("<" if counts else "<=")
            inner = bounds[start : start + step - 1]
            found = self.position(value, inner, first + start) if inner else str(first + start)
            parts += ["\n  WHEN ", value, f" {sign} {self.spelt(edge)} THEN ", found]
        return self.of_parts([*parts, "\nEND"])

    def reserve(self, cells: int) -> None:
        """Before a table is built."""
        self.require_room(cells)
        self._cells += cells

    def require_room(self, cells: int) -> None:
        if self._cells + cells > MAX_CELLS:
            raise TooLargeError(
                "sql_too_large",
                f"The query's tables would hold over the limit of {MAX_CELLS:,} values. Use "
                "/predict, or fit fewer levels or groups at a time.",
            )

    def look_up(
        self,
        keys: Sequence[Value],
        entries: Sequence[Sequence[Literal]],
        columns: Sequence[Sequence[Literal]],
        notes: Sequence[str] = (),
    ) -> list[Value]:
        """Each column's cell beside the entry that equals `keys`, or NULL. Entries all differ."""
        if not entries:
            return [self("CAST(NULL AS int)") for _ in columns]
        if not keys:
            return [self.literal(cells[0]) for cells in columns]
        if len(entries) > _MOST_CASES:
            rows = enumerate(zip(entries, *columns, strict=True))
            spelt = [
                f"({', '.join([self.spelt(one, typed=not at) for one in (*entry, *cells)])})"
                for at, (entry, *cells) in rows
            ]
            join = Join([key.named(key.hint) for key in keys], spelt, [])
            found = join.columns = [Value((), hint=keys[-1].hint, join=join) for _ in columns]
        else:
            found = [self._chosen(keys, entries, cells, notes) for cells in columns]
        for value, cells in zip(found, columns, strict=True):
            sizes = [
                abs(one) for one in cells if isinstance(one, float) and 0 < abs(one) < math.inf
            ]
            value.top, value.bottom = (math.log10(end(sizes, default=1)) for end in (max, min))
        return found

    def _chosen(
        self,
        keys: Sequence[Value],
        entries: Sequence[Sequence[Literal]],
        cells: Sequence[Literal],
        notes: Sequence[str],
    ) -> Value:
        parts: list[str | Value] = ["CASE ", keys[0]] if len(keys) == 1 else ["CASE"]
        for at, (entry, cell) in enumerate(zip(entries, cells, strict=True)):
            for place, (key, literal) in enumerate(zip(keys, entry, strict=True)):
                parts.append(" AND " if place else "\n  WHEN ")
                parts += [key, " = "] if len(keys) > 1 else []
                parts.append(self.spelt(literal))
            parts.append(f" THEN {self.spelt(cell, typed=not at)}")
            parts.append(f" {comment(notes[at])}" if notes else "")
        return self.of_parts([*parts, "\nEND"])


def comment(text: str) -> str:
    return f"/* {_UNSAFE_IN_COMMENT.sub('_', text[:200])} */"

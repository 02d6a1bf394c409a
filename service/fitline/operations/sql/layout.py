"""Lays values out as one SELECT: in steps, each of which uses the columns of those before it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby

from fitline.errors import TooLargeError
from fitline.operations.sql.dialects import Dialect, DuckDb, Postgres
from fitline.operations.sql.values import Join, Value

# SQLite's parser takes a hundred levels, and its planner 64 tables in one SELECT.
_DEEPEST, _MOST_JOINS = 7, 60
# PostgreSQL may cache a LATERAL by all its references to other columns, in one row of up to 1,664.
_MOST_REFERENCES = 800
_RESERVED = ("t", "prediction", "true", "false", "rowid", "oid", "letters", "done", "rest")


class Layout:
    """The caller's table is `t`, and its columns are never used without that."""

    def __init__(self, dialect: Dialect, result: Value, table: Sequence[str]) -> None:
        self.dialect, self.result = dialect, result
        self.table = ".".join(map(dialect.identifier, table))
        self.taken = Counter([*_RESERVED, table[-1].lower()])
        self.uses: Counter[Value] = Counter()
        order = list(self._in_order(result))
        # The step that makes a column, or the first that could write out any other value.
        self.step: dict[Value, int] = {}
        self.columns: dict[int, list[Value]] = defaultdict(list)
        self.joins: dict[int, list[Join]] = defaultdict(list)
        self.held: set[Value] = set()
        self._place(order)
        self.last = self.step[result]
        held = sorted((one for one in order if one in self.held), key=lambda one: not one.is_column)
        self.names = {one: self._name(one.hint) for one in held}
        self.sources: dict[Value, str] = {}
        self.needed_until: dict[Value, int] = {}
        for step, values in [*self.columns.items(), (self.last, [result])]:
            self._need([part for one in values for part in one.operands], step)
        for step, joins in self.joins.items():
            self._need([key for join in joins for key in join.keys], step)

    def _in_order(self, result: Value) -> Iterator[Value]:
        """Each value once, after all that it needs."""
        seen, stack = set(), [(result, False)]
        while stack:
            value, is_ready = stack.pop()
            if is_ready:
                yield value
            elif value not in seen:
                seen.add(value)
                needed = value.join.keys if value.join else value.operands
                self.uses.update(needed)
                stack += [(value, True), *((one, False) for one in reversed(needed))]

    def _place(self, order: Sequence[Value]) -> None:
        depth: dict[Value, int] = {}
        for value in order:
            if value in self.step:
                continue
            needed = value.join.keys if value.join else value.operands
            made = (self.step[one] + (one in self.held and not one.join) for one in needed)
            step = max(made, default=1)
            if join := value.join:
                step = max(step, *(self.step[key] + 1 for key in needed))
                while len(self.joins[step]) == _MOST_JOINS:
                    step += 1
                self.joins[step].append(join)
                self.step |= dict.fromkeys(join.columns, step)
                self.held.update(join.columns)
                continue
            self.step[value] = step
            depth[value] = 1 + max((depth[o] for o in needed if o not in self.held), default=-1)
            if value is self.result or value.is_cheap or value.is_risky:
                continue
            if value.is_column or (needed and self.uses[value] > 1) or depth[value] > _DEEPEST:
                self.held.add(value)
                self.columns[step].append(value)

    def _need(self, values: Sequence[Value], step: int) -> None:
        for value in values:
            if value in self.held:
                self.needed_until[value] = max(step, self.needed_until.get(value, 0))
            else:
                self._need(value.operands, step)

    def _name(self, hint: str) -> str:
        name = stem = re.sub("[^a-z0-9]+", "_", hint.lower())[:40].strip("_") or "value"
        while self.taken[name] and name in self.taken:
            self.taken[stem] += 1
            name = f"{stem}_{self.taken[stem]}"
        self.taken[name] += 1
        return f'"{name}"'

    def _used(self, value: Value, indent: str) -> str:
        if value in self.held:
            return self.sources.get(value, "") + self._named(value)
        return self._written(value, indent)

    def _named(self, value: Value) -> str:
        if value not in self.names:  # a column of a join that nothing uses
            self.names[value] = self._name(value.hint)
        return self.names[value]

    def _written(self, value: Value, indent: str) -> str:
        if value.is_cheap and not value.operands:  # A line break in a name is part of the name.
            return "".join(map(str, value.parts))
        pieces, here = [], indent
        for part in value.parts:
            if isinstance(part, Value):
                pieces.append(self._used(part, here))
                continue
            pieces.append(part.replace("\n", f"\n{indent}"))
            if "\n" in part:
                line = part.rpartition("\n")[2]
                here = indent + line[: len(line) - len(line.lstrip())]
        return "".join(pieces)

    def _carried(self, step: int) -> list[Value]:
        """What a step passes on, beside its own columns."""
        live = [one for one, last in self.needed_until.items() if self.step[one] <= step < last]
        joined = (len(join.keys) + len(join.columns) for join in self.joins[step])
        if max([len(live), *joined]) > self.dialect.most_columns:
            raise TooLargeError(
                "sql_too_large",
                f"The query would need over the {self.dialect.most_columns:,} columns that "
                f"{self.dialect.title} allows. Use /predict or DuckDB, or fit fewer features.",
            )
        return [one for one in live if one.join or self.step[one] < step]

    def _select_list(self, step: int, indent: str) -> list[str]:
        return [f"{self._written(one, indent)} AS {self.names[one]}" for one in self.columns[step]]

    def _joined(self, step: int, indent: str) -> str:
        text = ""
        for join in self.joins[step]:
            alias = self._name(f"{join.keys[-1].hint} table")
            keys = [self._name("key") for _ in join.keys]
            names = [*map(self._named, join.columns)]
            table = self.dialect.values(",\n".join(join.rows), keys, names, alias)
            # In SQLite a key with a type of its own would keep the table from getting an index.
            sign = "" if isinstance(self.dialect, Postgres | DuckDb) else "+"
            tests = (
                f"{alias}.{key} = {sign}{self._used(value, indent)}"
                for key, value in zip(keys, join.keys, strict=True)
            )
            text += f"\n{indent}LEFT JOIN {table} ON {' AND '.join(tests)}"
            if isinstance(self.dialect, Postgres):
                self.sources |= dict.fromkeys(join.columns, f"{alias}.")
        return text

    def query(self, heading: str, kept: Sequence[str] | None) -> str:
        """`kept` are the table's columns to give, if not all."""
        columns = "t.*"
        if kept is not None:
            columns = ", ".join(
                f"t.{self.dialect.identifier(name)}"
                + " AS previous_prediction" * (self.dialect.as_stored(name) == "prediction")
                for name in kept
            )
        if isinstance(self.dialect, Postgres):
            return f"SELECT {heading}\n  {columns},\n{self._with_laterals()}\n"
        if not isinstance(self.dialect, DuckDb):
            return f"SELECT {heading}\n  {columns},\n{self._in_subquery()}\n"
        columns += " RENAME (prediction AS previous_prediction)" * (kept is None)
        return f"SELECT {heading}\n  {columns},\n{self._over_struct()}\n"

    def _with_laterals(self) -> str:
        """OFFSET keeps the planner from writing a column out again wherever it is used."""
        text = f"FROM {self.table} AS t"
        for step in range(1, self.last + 1):
            self._carried(step)
            text += self._joined(step, "")
            written = self._select_list(step, "  ")
            references = accumulate(one.count('."') for one in written)
            columns = zip(references, self.columns[step], written, strict=True)
            for _, run in groupby(columns, lambda one: one[0] // _MOST_REFERENCES):
                _, values, texts = zip(*run, strict=True)
                alias, listed = self._name(f"step {step}").strip('"'), ",\n  ".join(texts)
                text += f"\nCROSS JOIN LATERAL (SELECT\n  {listed}\nOFFSET 0) AS {alias}"
                self.sources |= dict.fromkeys(values, f"{alias}.")
        return f"  {self._written(self.result, '  ')} AS prediction\n{text}"

    def _steps(self, source: str, always: list[str], ending: str) -> tuple[list[str], str]:
        """Each step but the last as a named query, and what the last selects from."""
        steps = []
        for step in range(1, self.last):
            carried = [*always, *map(self._named, self._carried(step))]
            listed = [", ".join(carried)] * bool(carried) + self._select_list(step, "      ")
            text = "SELECT\n      " + ",\n      ".join(listed)
            text += f"\n    FROM {source}" * bool(source) + self._joined(step, "    ") + ending
            source = self._name(f"step {step}").strip('"')
            steps.append(f"{source} AS (\n    {text}\n  )")
        self._carried(self.last)
        return steps, source

    def _in_subquery(self) -> str:
        """SQLite has no LATERAL. OFFSET is there for the same reason as in PostgreSQL."""
        steps, source = self._steps("", [], "\n    LIMIT 1 OFFSET 0")
        text = f"SELECT {self._written(self.result, '    ')}"
        if steps:
            text = f"WITH {', '.join(steps)}\n  {text}\n  FROM {source}"
        return f"  ({text}{self._joined(self.last, '  ')}) AS prediction\nFROM {self.table} AS t"

    def _over_struct(self) -> str:
        """A row travels as the struct `t`. Joins would undo the order that DuckDB keeps."""
        place = [self._name("row number")] * any(self.joins.values())
        packed = ["struct_pack(*COLUMNS(*)) AS t", *(f"row_number() OVER () AS {p}" for p in place)]
        source = f"(SELECT {', '.join(packed)} FROM {self.table})"
        steps, source = self._steps(source, ["t", *place], "")
        if steps:
            source = f"(\n  WITH {', '.join(steps)}\n  SELECT * FROM {source}\n)"
        text = f"  {self._written(self.result, '  ')} AS prediction\nFROM {source}"
        return text + self._joined(self.last, "") + "".join(f"\nORDER BY {p}" for p in place)

"""A model's expressions on the caller's table."""

from collections import defaultdict

from fitline.design.expression import Expression
from fitline.design.keys import labels_of
from fitline.design.terms import OF_A_COLUMN
from fitline.design.terms.category import canonical, normalised
from fitline.errors import InvalidError
from fitline.model import Model
from fitline.operations.sql import spelling
from fitline.operations.sql.arithmetic import Arithmetic, sized
from fitline.operations.sql.cells import Cells
from fitline.operations.sql.dialects import ASCII_LOWER
from fitline.operations.sql.values import Value
from fitline.wording import quote


class Features:
    def __init__(self, sql: Arithmetic, model: Model, lower_names: bool) -> None:
        self.sql, self.fills = sql, model.request.get("missing") == "fill"
        self.cells: dict[str, Cells] = {}
        spec, words = model.design, _words(model)
        stored: dict[str, str] = {}
        for feature in spec.features:
            name = feature.translate(ASCII_LOWER) if lower_names else feature
            self.cells[feature] = Cells(sql, spec.input[feature], name, words[feature])
            if (twin := stored.setdefault(sql.dialect.as_stored(name), feature)) != feature:
                raise InvalidError(
                    "ambiguous_column",
                    f"{sql.dialect.title} takes {quote(twin)} and {quote(feature)} for one column. "
                    "Rename one, and fit again.",
                )

    def value(self, expression: Expression) -> Value:
        return self.sql.of(expression, self._filled)

    def _filled(self, part: Expression) -> Value:
        return self._read(part, self.cells[next(part.columns())], fill=True)

    def unfilled(self, part: Expression) -> Value:
        return self._read(part, self.cells[next(part.columns())], fill=False)

    def _read(self, part: Expression, cells: Cells, *, fill: bool) -> Value:
        if part.tests_text:
            return self._tested(part, cells)
        value = cells.filled if fill else cells.value
        return cells.clock(value) if part.operation == "clock" else value

    def _tested(self, test: Expression, cells: Cells) -> Value:
        sql, level, text = self.sql, test.operands[1], cells.value
        wanted = (canonical if level.rivals else normalised)(level.name)
        if not level.rivals:
            text = spelling.normalised(sql, text, cells.words).named(f"{cells.known.name} loose")
        spellings = dict.fromkeys(filter(sql.dialect.holds, [wanted, spelling.decomposed(wanted)]))
        negation = "NOT " * (test.operation == "!=")
        passes = sql.flag(f"$0 {negation}IN $1", text, sql.listed([*spellings] or [""]))
        if self.fills or level.gap_is_level:  # A gap is unequal to every level.
            return sized(sql("coalesce($0, $1)", passes, float(bool(negation))), 0, 0)
        return passes


def _words(model: Model) -> dict[str, set[str]]:
    """By column, the levels that the model knows."""
    spec = model.design
    words: dict[str, set[str]] = defaultdict(set)
    for category in spec.categories.values():
        if type(category) in OF_A_COLUMN:
            words[category.expression.name].update(category.levels)
    for test in spec.text_tests:
        words[test.operands[0].name].add(test.operands[1].name)
    mixes = [factor.parts_of(level).items() for factor in spec.absorbed for level in factor.levels]
    keys = model.groups.keys.texts.tolist() if model.groups else []
    for mix in (*mixes, *(zip(spec.by, labels_of(key), strict=True) for key in keys)):
        for name, level in mix:
            words[name].add(level)
    return words

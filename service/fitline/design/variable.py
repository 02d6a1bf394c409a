"""One factor of a term: `x`, `log(x)`, `poly(x, 3)`, `I(x^2)` or `C(region)`."""

import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from fitline.design.expression import Expression
from fitline.design.formula.syntax import spell_name, spell_string

OTHER = "(other)"
MISSING = "(missing)"
# Codes of a cell that has no level.
GAP = -1
UNSEEN = -2

_POWER_BINDING = 4


def canonical(level: str) -> str:
    """Unicode can spell ü as one character or two, and both are the same text."""
    return unicodedata.normalize("NFC", level)


def folded(level: str) -> str:
    """Without the differences of case, width, spacing and a final stop that typing brings."""
    return " ".join(unicodedata.normalize("NFKC", level).casefold().split()).removesuffix(".")


@dataclass(frozen=True)
class Variable:
    expression: Expression
    # Powers are kept apart from the expression so that they can be computed past double precision.
    form: Literal["plain", "power", "poly", "category"] = "plain"
    powers: tuple[int, ...] = (1,)
    baseline: str | None = None  # as the formula asked
    levels: tuple[str, ...] = ()  # learnt from the rows, the baseline first
    pooled: tuple[str, ...] = ()  # the rare levels that count as `(other)`

    @property
    def is_category(self) -> bool:
        return self.form == "category"

    @property
    def label(self) -> str:
        return self._spelt(str)

    @property
    def formula(self) -> str:
        name = self._spelt(spell_name)
        if self.baseline is not None:
            return f"C({name}, {spell_string(self.baseline)})"
        return f"C({name})" if self.is_category else name

    def code_of(self, level: str | None) -> int:
        """The position in `levels`. Small differences count only where they tell levels apart."""
        exact = self.exact_codes
        if level is None:
            return exact.get(MISSING, GAP)
        level = canonical(level)
        return exact[level] if level in exact else self._folded_codes.get(folded(level), UNSEEN)

    @cached_property
    def exact_codes(self) -> dict[str, int]:
        codes = {level: code for code, level in enumerate(self.levels)}
        return codes | dict.fromkeys(self.pooled, codes.get(OTHER, UNSEEN))

    @cached_property
    def _folded_codes(self) -> dict[str, int]:
        spellings = Counter(map(folded, self.exact_codes))
        codes = {folded(level): code for level, code in self.exact_codes.items()}
        return {level: code for level, code in codes.items() if spellings[level] == 1}

    def power_name(self, power: int) -> str:
        if self.form != "poly" or power == 1:
            return self.label if self.form == "power" else self.expression.spelt()
        return f"{self.expression.spelt(str, _POWER_BINDING)}^{power}"

    def _spelt(self, spell: Callable[[str], str]) -> str:
        if self.form == "poly":
            return f"poly({self.expression.spelt(spell)}, {self.powers[-1]})"
        if self.form == "power":
            return f"I({self.expression.spelt(spell, _POWER_BINDING)}^{self.powers[0]})"
        return self.expression.spelt(spell)

"""The target as its family takes it: two words as 0 and 1, and nothing that it cannot hold."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from fitline.contract.options import FamilyName
from fitline.design.expression import Expression
from fitline.design.frame import Frame
from fitline.design.spec import DesignSpec
from fitline.design.terms.category import normalised
from fitline.design.values import numbers_for, values_of
from fitline.engine.families.family import FAMILIES
from fitline.engine.linalg import Vector
from fitline.errors import InvalidError
from fitline.tables.table import Column, TextColumn
from fitline.wording import quote, quoted

_OTHER_WAYS = {
    "binomial": " For a number of successes, write `I(successes/trials) ~ …`; for another "
    "coding, a condition such as `I(y == 2) ~ …`.",
    "gamma": " `poisson` also takes zeros.",
}


def choose_family(
    asked: FamilyName | None, target: Expression, columns: Mapping[str, Column]
) -> tuple[FamilyName, tuple[str, ...]]:
    """The family, and for a target of text the words that count as 0 and as 1."""
    cells = columns[target.name] if target.operation == "column" else None
    if cells is None or asked not in (None, "binomial"):
        return asked or "gaussian", ()
    if not isinstance(cells, TextColumn):
        return asked or ("binomial" if cells.kind == "boolean" else "gaussian"), ()
    words = _words(cells)
    if len(words) == 2 or (asked and len(words) > 2):  # A third is refused by its row.
        return "binomial", tuple(sorted(words[:2], key=normalised))
    if asked and words:
        raise never_varies(target, quote(words[0]))
    return asked or "gaussian", ()


def _words(cells: TextColumn) -> list[str]:
    """The commonest first, each in the last of its spellings, so `yes` rather than `Yes`."""
    counts: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    sizes = np.bincount(cells.codes + 1, minlength=len(cells.levels) + 1)[1:]
    for level, size in sorted(zip(cells.levels, sizes.tolist(), strict=True)):
        if size:
            counts[normalised(level)] += size
            spellings[normalised(level)] = level
    return [spellings[word] for word, _ in counts.most_common()]


def never_varies(target: Expression, value: str) -> InvalidError:
    return InvalidError(
        "constant_target",
        f"{quote(target.spelt())} is {value} in every training row, so there is nothing to tell "
        "apart. Send rows with other outcomes too.",
    )


def target_values(spec: DesignSpec, frame: Frame) -> tuple[Vector, Vector]:
    """The target, and the column that it is computed from."""
    return response(spec.target, spec.family, spec.outcomes, frame)


def response(
    target: Expression, family_name: FamilyName, outcomes: tuple[str, ...], frame: Frame
) -> tuple[Vector, Vector]:
    name = next(target.columns())
    if outcomes:
        return (_as_outcomes(outcomes, frame, name),) * 2
    sources = numbers_for(target, frame, {})
    y = values_of(target, sources, frame)
    if (family := FAMILIES.get(family_name)) and (outside := family.outside(y)).any():
        at = int(np.argmax(outside))
        raise InvalidError(
            "target_out_of_range",
            f"{quote(target.spelt())} is {y[at]:.15g} at {frame.place(at, name)}, but "
            f"`family: {family.name}` takes {family.holds}.{_OTHER_WAYS.get(family.name, '')}",
        )
    return y, sources.get(name, y)


def _as_outcomes(outcomes: tuple[str, ...], frame: Frame, name: str) -> Vector:
    cells = frame.columns[name]
    assert isinstance(cells, TextColumn)
    known = {normalised(word): float(value) for value, word in enumerate(outcomes)}
    y = np.array([known.get(normalised(level), np.nan) for level in cells.levels])[cells.codes]
    if (unknown := np.isnan(y)).any():
        at = int(np.argmax(unknown))
        raise InvalidError(
            "target_out_of_range",
            f"{quote(name)} is {quote(cells.levels[cells.codes[at]])} at {frame.place(at, name)}, "
            f"but `family: binomial` takes two words, here {quoted(outcomes)}. Mend the cell, or "
            'fit one word against the rest with a condition such as `I(y == "yes") ~ …`.',
        )
    return y

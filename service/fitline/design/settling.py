"""What expressions learn from the training rows: a level's spellings, and a scaling's moments."""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from fitline.design.dataset import Partitions, add_up
from fitline.design.expression import SCALINGS, Expression
from fitline.design.formula.expansion import Formula
from fitline.design.frame import Frame
from fitline.design.terms.category import Level, canonical, normalised
from fitline.design.values import numbers_for, values_of
from fitline.errors import InvalidError
from fitline.wording import quote, quoted


def with_spellings(formula: Formula, levels: Mapping[str, Collection[Level]]) -> Formula:
    """`levels` are those of each text column in training."""

    @cache
    def spellings(name: str) -> Mapping[str, list[str]]:
        alike = defaultdict(list)
        for word in sorted(level for level in levels[name] if isinstance(level, str)):
            alike[normalised(word)].append(word)
        return alike

    def learnt(part: Expression) -> Expression:
        if not part.tests_text:
            return part
        subject, level = part.operands
        known = spellings(subject.name)
        alike = known.get(normalised(level.name), [])
        if len(alike) != 1 and canonical(level.name) not in alike:
            near = quoted(alike or itertools.chain(*known.values()), 20)
            raise InvalidError(
                "unknown_level",
                f"The formula compares {quote(subject.name)} with {quote(level.name)}, which no "
                f"training row has. It has {near or 'only gaps'}.",
            )
        rivals = [word for word in alike if word != canonical(level.name)] if len(alike) > 1 else []
        level = replace(level, rivals=tuple(rivals), gap_is_level=None in levels[subject.name])
        return replace(part, operands=(subject, level))

    return formula.rewritten(learnt)


def with_moments(
    formula: Formula, training: Partitions[Frame], fills: Mapping[str, float]
) -> Formula:
    """One pass over the rows for each depth to which scalings nest."""
    while ready := _next_scalings(formula):
        sums = add_up(training, partial(_measure, ready, fills))
        learnt = {part: _learnt(part, sums[part]) for part in ready}
        formula = formula.rewritten(partial(_replaced, learnt))
    return formula


def _replaced(learnt: Mapping[Expression, Expression], part: Expression) -> Expression:
    return learnt.get(part, part) if part.operation in SCALINGS else part


def _next_scalings(formula: Formula) -> list[Expression]:
    def waits(part: Expression) -> bool:
        return part.operation in SCALINGS and part.moments is None

    waiting = (part for one in formula.expressions for part in one.parts() if waits(part))
    return [
        part for part in dict.fromkeys(waiting) if not any(map(waits, part.operands[0].parts()))
    ]


@dataclass(frozen=True)
class _Moments:
    n: int
    mean: float
    squares: float  # about the mean

    def __add__(self, other: "_Moments") -> "_Moments":
        n, step = self.n + other.n, other.mean - self.mean
        between = step * step * self.n * other.n / n
        return _Moments(n, self.mean + step * other.n / n, self.squares + other.squares + between)


@np.errstate(all="ignore")
def _measure(
    scalings: Sequence[Expression], fills: Mapping[str, float], frame: Frame
) -> dict[Expression, _Moments]:
    found = {}
    for part in scalings if len(frame) else ():
        values = values_of(part.operands[0], numbers_for(part, frame, fills), frame)
        # From the first value, so that a constant column's spread is exactly zero.
        mean = values[0] + (values - values[0]).mean()
        found[part] = _Moments(len(values), float(mean), float(np.square(values - mean).sum()))
    return found


def _learnt(part: Expression, sums: _Moments) -> Expression:
    spread = math.sqrt(sums.squares / max(sums.n - 1, 1)) if part.operation == "scale" else 1.0
    if not (math.isfinite(sums.mean) and 0 < spread < math.inf):
        why = "never varies in training" if spread == 0 else "is too large to compute with"
        raise InvalidError(
            "outside_domain",
            f"{quote(part.spelt())} has no value, since {quote(part.operands[0].spelt())} {why}. "
            "Leave it out.",
        )
    return replace(part, moments=(sums.mean, spread))

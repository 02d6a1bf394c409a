"""The reading that counts gaps and levels. With no levels to learn, it folds the rows as well."""

from collections.abc import Callable
from contextlib import suppress
from typing import Self

import numpy as np

from fitline.contract.options import FitOptions
from fitline.design.encoding import encode
from fitline.design.expression import Expression, UndefinedError, column, evaluate
from fitline.design.frame import Frame
from fitline.design.gaps import Gaps
from fitline.design.learning import Census, freeze, take_census
from fitline.design.variable import Variable
from fitline.engine.summary import Fold
from fitline.errors import InvalidError, TooLargeError
from fitline.streams.batches import Batch
from fitline.streams.evidence import Survey
from fitline.streams.planning import TypedPlan
from fitline.streams.splits import part
from fitline.wording import quote

# Of one column, before any are pooled; and groups for `cluster`.
MAX_LEVELS = 100_000


class Tally:
    def __init__(self, typed: TypedPlan, options: FitOptions, folding: bool) -> None:
        self.typed, self.options = typed, options
        self.n = 0
        self.gaps, self.census = Gaps(), Census()
        # The greatest size of each value that is computed, and so has no range in the census.
        self.largest: dict[Expression, float] = {}
        has_levels = any(variable.is_category for variable in typed.plan.formula.variables)
        self.fold = Fold() if folding and not has_levels else None

    def add(self, batch: Batch) -> None:
        plan, parted = self.typed.plan, part(batch, self.typed, self.options)
        frame, counted = parted.training, list(plan.formula.variables)
        if plan.cluster is not None:
            counted.append(Variable(column(plan.cluster), "category"))
        census = take_census(counted, frame)
        self._count(len(frame), parted.gaps, census, self._measure(frame) if len(frame) else {})
        if self.fold is not None and len(frame):
            for block in encode(freeze(plan, census, None, {}), frame, {}).blocks():
                self.fold.add(block)

    def merge(self, later: Self) -> None:
        self._count(later.n, later.gaps, later.census, later.largest)
        if self.fold is not None and later.fold is not None:
            self.fold.merge(later.fold)

    def _count(self, n: int, gaps: Gaps, census: Census, largest: dict[Expression, float]) -> None:
        self.n += n
        self.gaps += gaps
        self.census += census
        for expression, size in largest.items():
            self.largest[expression] = max(size, self.largest.get(expression, 0.0))
        for name, levels in self.census.levels.items():
            if len(levels) > MAX_LEVELS:
                raise TooLargeError(
                    "too_many_levels",
                    f"{quote(name)} has over {MAX_LEVELS:,} distinct values, the limit for a "
                    "category or for `cluster` in a streamed fit. Use a coarser column.",
                )

    def _measure(self, frame: Frame) -> dict[Expression, float]:
        formula, largest = self.typed.plan.formula, {}
        for expression in (formula.target, *(v.expression for v in formula.variables)):
            if expression.operation != "column":
                inputs = {name: frame.numbers(name) for name in expression.columns()}
                with suppress(UndefinedError):  # Encoding reports it, with its place.
                    values = evaluate(expression, inputs, len(frame))
                    largest[expression] = float(np.abs(values).max())
        return largest


class FirstReading:
    """Surveys the types, and tallies under those of the first batch in the hope that they hold."""

    def __init__(self, survey: Callable[[], Survey], tally: Callable[[], Tally]) -> None:
        self.survey = survey()
        self.tally: Tally | None = tally()

    def add(self, batch: Batch) -> None:
        self.survey.add(batch)
        self._try(lambda tally: tally.add(batch))

    def merge(self, later: Self) -> None:
        self.survey.merge(later.survey)
        if (other := later.tally) is None:
            self.tally = None
        else:
            self._try(lambda tally: tally.merge(other))

    def _try(self, step: Callable[[Tally], None]) -> None:
        try:
            if self.tally is not None:
                step(self.tally)
        except (InvalidError, TooLargeError):  # If it is real, it recurs under the settled types.
            self.tally = None

"""Chooses terms from the summary alone, in time that does not depend on the number of rows."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fitline.engine.diagnostics.collinearity import Overlap
from fitline.engine.factor import ALIAS_ROUNDINGS, Factor, factorise
from fitline.engine.inference.covariance import classical
from fitline.engine.linalg import triangularise
from fitline.engine.summary import Summary
from fitline.engine.terms import Term, columns_of, relatives

# A term, and the RSS and the rank of the model with it dropped or added.
_Move = tuple[int, float, int]
# A column with this share of its size unexplained is certainly not aliased.
_INDEPENDENT = 1e-6


@dataclass(frozen=True)
class Step:
    action: Literal["start", "drop", "add"]
    term: int | None
    rss: float
    rank: int
    vif: float | None = None


class Search:
    """`kept` are the terms in the model now, and `steps` the moves so far."""

    def __init__(
        self,
        summary: Summary,
        intercept: bool,
        terms: Sequence[Term],
        start: Sequence[int] | None = None,
    ) -> None:
        self.summary, self.intercept, self.terms = summary, intercept, terms
        self.relatives = relatives(terms)
        self.kept = list(range(len(terms)) if start is None else start)
        self.factor = self._factor_of(self.kept)
        self.steps = [Step("start", None, self.rss, self.factor.rank)]

    @property
    def rss(self) -> float:
        return self.factor.rss_above(ALIAS_ROUNDINGS)

    @property
    def dropped(self) -> list[int]:
        return sorted({step.term for step in self.steps if step.term is not None} - {*self.kept})

    def drop_cheapest(self, max_vif: float, most_rise: float) -> None:
        """Drops the inflated term that costs least, until the RSS would rise by such a factor."""
        limit = most_rise * self.rss
        while True:
            inflated = {self.kept[place] for place in self.overlap().inflated(max_vif)}
            droppable = [index for index in inflated if self.may_drop(index, powers_too=True)]
            moves = [(rss, -index) for index, rss, _ in self._drops(droppable)]
            if not moves or min(moves)[0] > limit:
                return
            self._move("drop", -min(moves)[1])

    def drop_inflated(self, max_vif: float) -> None:
        """Drops the worst term, one at a time, but none that a remaining term contains."""
        while True:
            for place, vif in self.overlap().inflated(max_vif).items():
                if self.may_drop(self.kept[place], powers_too=True):
                    self._move("drop", self.kept[place], vif)
                    break
            else:
                return

    def overlap(self) -> Overlap:
        return Overlap(self.factor, [self.terms[index] for index in self.kept])

    def stepwise(self, penalty: float) -> None:
        """R's `step` from the full model, in both directions."""
        while True:
            moves = list(self._drops(filter(self.may_drop, self.kept)))
            aliased = [index for index, _, rank in moves if rank == self.factor.rank]
            if aliased:  # aliased terms go first, the last of them first
                self._move("drop", aliased[-1])
                continue
            moves += self._adds()
            scored = [(self._score(rss, rank, penalty), index) for index, rss, rank in moves]
            now = self._score(self.rss, self.factor.rank, penalty)
            if not scored or min(scored)[0] >= now - 1e-7:
                return
            best = min(scored)[1]
            self._move("drop" if best in self.kept else "add", best)

    def _score(self, rss: float, rank: int, penalty: float) -> float:
        # Among exact fits, the smallest wins.
        log_rss = math.log(rss) if rss > 0 else -1000.0
        return self.summary.n * log_rss + penalty * rank

    def _drops(self, droppable: Iterable[int]) -> Iterator[_Move]:
        """At unit variance a Wald statistic is the rise in RSS, so most need no factorisation."""
        factor, rss = self.factor, self.rss
        unit, theta = classical(factor.inverse, 1.0, 1), factor.solve()
        plain = len(factor.aliased) == 0 and rss > 0
        for index in droppable:
            tested = [column + 1 for column in self.terms[index].columns]
            if plain and (test := unit.wald(theta, tested)):
                yield index, rss + test.statistic * test.df, factor.rank - test.df
            else:
                yield self._refitted(index)

    def _adds(self) -> Iterator[_Move]:
        """Regresses the model out of every column once, then tries each absent term on that."""
        factor, r = self.factor, self.factor.summary.r
        basis = np.linalg.qr(r[:, factor.kept])[0]
        residuals, sizes = r - basis @ (basis.T @ r), factor.summary.sizes
        for index in filter(self._may_add, sorted(set(range(len(self.terms))) - set(self.kept))):
            columns = [*self.terms[index].columns, len(sizes) - 1]
            pivots = np.abs(triangularise(residuals[:, np.add(columns, 1)]).diagonal())
            if len(pivots) == len(columns) and (pivots > _INDEPENDENT * sizes[columns]).all():
                yield index, float(pivots[-1]) ** 2, factor.rank + len(columns) - 1
            else:
                yield self._refitted(index)

    def _refitted(self, toggled: int) -> _Move:
        factor = self._factor_of(sorted(set(self.kept) ^ {toggled}))
        return toggled, factor.rss_above(ALIAS_ROUNDINGS), factor.rank

    def may_drop(self, index: int, *, powers_too: bool = False) -> bool:
        term = self.terms[index]
        needs = term.is_contained_in if powers_too else term.is_margin_of
        others = (i for i in self.relatives[index] if i in self.kept)
        last_column = not self.intercept and len(self.kept) == 1
        return not (term.required or last_column or any(needs(self.terms[i]) for i in others))

    def _may_add(self, index: int) -> bool:
        margins = (
            i for i in self.relatives[index] if self.terms[i].is_margin_of(self.terms[index])
        )
        return all(margin in self.kept for margin in margins)

    def _move(self, action: Literal["drop", "add"], index: int, vif: float | None = None) -> None:
        self.kept = sorted(set(self.kept) ^ {index})
        self.factor = self._factor_of(self.kept)
        self.steps.append(Step(action, index, self.rss, self.factor.rank, vif))

    def _factor_of(self, kept: Sequence[int]) -> Factor:
        return factorise(self.summary, self.intercept, columns_of([self.terms[i] for i in kept]))


def select(
    summary: Summary, intercept: bool, terms: Sequence[Term], method: str, max_vif: float
) -> Search:
    search = Search(summary, intercept, terms)
    if method == "vif":
        search.drop_inflated(max_vif)
    else:
        search.stepwise(2.0 if method == "aic" else math.log(summary.n))
    return search

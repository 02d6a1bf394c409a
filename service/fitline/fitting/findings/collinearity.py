"""Terms that nearly repeat others."""

import math
from collections.abc import Collection, Iterator

from fitline.contract.options import SOLVERS
from fitline.engine.search.bars import BARS
from fitline.engine.selection import Search
from fitline.fitting.caveats import Caveat, caveat
from fitline.fitting.estimation import DEFAULT_MAX_VIF, Estimate
from fitline.fitting.findings.check import Check, Review, patch
from fitline.fitting.remedies.trials import TOLERATED_LOSS, Remedy
from fitline.fitting.state import Fault
from fitline.wording import first_of, quote, quoted

_LISTED_TERMS = 20
# Each drop factors the model again, so past these only `ridge` is tried.
_MOST_DROPS, _MOST_COLUMNS = 20, 120
_FEWEST_GROUPS = 3


class Multicollinearity(Check):
    code, title = "multicollinearity", "Some terms overlap"
    doubts = (
        ("coefficients", "care", "Overlapping terms blur each other, and may even swap signs."),
        ("p-values", "care", "A term that matters can look idle beside one that repeats it."),
    )

    def detect(self, review: Review) -> Fault | None:
        found, overlap = review.found, review.overlap
        if overlap is None or not found.holds("degrees_of_freedom"):
            return None
        if not (inflated := overlap.inflated(DEFAULT_MAX_VIF)):
            return None
        labels = found.spec.term_labels
        terms = [
            {"term": labels[i], "vif": vif, "with": [labels[j] for j in overlap.partners(i)[:5]]}
            for i, vif in list(inflated.items())[:_LISTED_TERMS]
        ]
        evidence = {"terms": terms, "n_terms": len(inflated), "threshold": DEFAULT_MAX_VIF}
        has_groups = len(_apart_from_groups(found)) < len(labels)
        by_groups = has_groups and not _among_others(found).overlap().inflated(DEFAULT_MAX_VIF)
        return Fault(self.code, evidence, {"by_groups": True} if by_groups else {})

    def remedies(self, review: Review, fault: Fault) -> Iterator[Remedy]:
        if fault.facts.get("by_groups"):
            return
        if not review.found.spec.penalties and fault.evidence["n_terms"] <= _MOST_DROPS:
            yield from _drops(review)
        # Each free column costs about 1/2n of the error, which is the most that shrinking saves.
        found, least_gain = review.found, BARS["ridge"].gain
        if found.factor.rank / (2 * found.summary.n) > least_gain:
            ridge = patch(review.options, solver="ridge")
            if review.allows(ridge):
                yield Remedy(ridge, least_gain=least_gain)

    def describe(self, fault: Fault) -> str:
        terms = fault.evidence["terms"][:3]
        named = [
            f"{quote(t['term'])} (VIF {t['vif']:.3g}, with {quoted(t['with'], 3)})" for t in terms
        ]
        if fault.facts.get("by_groups"):
            advice = (
                "The overlap is with group effects, beside which a slope rests on the differences "
                "within each group. That is no reason to drop a term."
            )
        elif fault.remedy is None:
            advice = "No remedy helps, so keep the terms and read their coefficients together."
        elif "solver" in fault.remedy:
            advice = "The remedy is `ridge`, which keeps every term but gives no standard errors."
        else:
            advice = "The remedy leaves out terms that the others can stand in for."
        return (
            f"Some terms nearly repeat others: {first_of(named, fault.evidence['n_terms'])}. "
            "Their separate coefficients are blurred, with standard errors up to "
            f"{terms[0]['vif'] ** 0.5:.3g} times as wide, and may even have the wrong sign. "
            f"Predictions for rows like these are not harmed. {advice}"
        )


def cost_of_selection(found: Estimate, search: Search) -> Iterator[Caveat]:
    """`select: vif` never looks at the target, so what it drops may have mattered."""
    n, tss = found.summary.n, found.factor.tss
    first, last = search.steps[0], search.steps[-1]
    if first.rank >= n or last.rss == 0 or tss == 0:
        return
    # Generalised cross-validation estimates the error on new rows from the training error.
    before, after = (math.sqrt(n * step.rss) / (n - step.rank) for step in (first, last))
    if after > (1 + TOLERATED_LOSS) * before:
        dropped = [found.full_spec.term_labels[index] for index in search.dropped]
        r2 = [1 - step.rss / tss for step in (first, last)]
        yield caveat(
            "selection_costs_accuracy",
            terms=dropped[:_LISTED_TERMS],
            total=len(dropped),
            r2=r2,
            rmse=[before, after],
        )


def _apart_from_groups(found: Estimate) -> list[int]:
    spec = found.spec
    groups = {n for n, one in spec.categories.items() if len(one.levels) >= _FEWEST_GROUPS}
    return [index for index, term in enumerate(spec.terms) if groups.isdisjoint(term.variables)]


def _among_others(found: Estimate, without: Collection[int] = ()) -> Search:
    """A search of the model without its group effects."""
    reduced = found.reduced
    start = [index for index in _apart_from_groups(found) if index not in without]
    return Search(reduced.summary, found.spec.intercept, reduced.terms, start)


def _drops(review: Review) -> Iterator[Remedy]:
    """What `select: vif` drops, and then the overlapping terms that cost least to lose."""
    found, options, spec = review.found, review.options, review.found.spec
    others = _apart_from_groups(found)
    if sum(len(spec.engine_terms[index].columns) for index in others) > _MOST_COLUMNS:
        return
    # An aliased term goes too, or it would take the place of the one that it repeats.
    lost = set((found.factor.aliased - 1).tolist())
    aliased = [index for index in others if lost.issuperset(spec.engine_terms[index].columns)]
    cheapest, by_vif = _among_others(found, without=aliased), []
    overlapping = {cheapest.kept[place] for place in cheapest.overlap().inflated(DEFAULT_MAX_VIF)}
    selecting = patch(options, select="vif", max_vif=None)
    selects = options.select in (None, "vif") and "select" in SOLVERS[options.solver]
    if selects and found.summary.n_columns <= _MOST_COLUMNS and review.allows(selecting):
        search = Search(found.summary, spec.intercept, spec.engine_terms)
        search.drop_inflated(DEFAULT_MAX_VIF)
        if search.dropped and set(search.dropped) <= overlapping.union(aliased):
            by_vif = search.dropped
            yield Remedy(selecting, by_vif)
    cheapest.drop_cheapest(DEFAULT_MAX_VIF, (1 + TOLERATED_LOSS / 2) ** 2)
    if cheapest.dropped and cheapest.dropped != by_vif:
        dropped = [*cheapest.dropped, *aliased]
        yield Remedy(review.formula_patch(without=dropped), dropped)

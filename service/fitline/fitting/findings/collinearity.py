"""Terms that nearly repeat others."""

from fitline.contract.options import SOLVERS
from fitline.engine.selection import Search
from fitline.fitting.estimation import DEFAULT_MAX_VIF, Estimate
from fitline.fitting.findings.check import Check, Review, patch
from fitline.fitting.state import Fault
from fitline.wording import first_of, quote, quoted

_LISTED_TERMS = 20


class Multicollinearity(Check):
    code, title = "multicollinearity", "Some terms overlap"
    doubts = (
        ("coefficients", "care", "Overlapping terms blur each other, and may even swap signs."),
        ("p-values", "care", "A term that matters can look idle beside one that repeats it."),
    )

    def detect(self, review: Review) -> Fault | None:
        found, overlap, options = review.found, review.overlap, review.options
        if overlap is None or not found.holds("degrees_of_freedom"):
            return None
        if not (inflated := overlap.inflated(DEFAULT_MAX_VIF)):
            return None
        labels = found.spec.term_labels
        terms = [
            {"term": labels[i], "vif": vif, "with": [labels[j] for j in overlap.partners(i)[:5]]}
            for i, vif in list(inflated.items())[:_LISTED_TERMS]
        ]
        can_select = "select" in SOLVERS[options.solver] and not found.spec.penalties
        if can_select and _dropping_cures(found, list(inflated)):
            remedy = patch(options, select="vif", max_vif=None)
        else:
            remedy = patch(options, solver="ridge")
        evidence = {"terms": terms, "n_terms": len(inflated), "threshold": DEFAULT_MAX_VIF}
        return Fault(self.code, evidence, remedy=remedy)

    def describe(self, fault: Fault) -> str:
        terms = fault.evidence["terms"][:3]
        named = [
            f"{quote(t['term'])} (VIF {t['vif']:.3g}, with {quoted(t['with'], 3)})" for t in terms
        ]
        advice = "The remedy drops the worst terms. To keep them all, use `ridge` or `pls`."
        if "solver" in (fault.remedy or ()):
            advice = "`select` cannot drop them from this model, so the remedy is `ridge`."
        return (
            f"Some terms nearly repeat others: {first_of(named, fault.evidence['n_terms'])}. "
            "Their separate coefficients are blurred, with standard errors up to "
            f"{terms[0]['vif'] ** 0.5:.3g} times as wide, and may even have the wrong sign. "
            f"Predictions for rows like these are not harmed. {advice}"
        )


def _dropping_cures(found: Estimate, inflated: list[int]) -> bool:
    search = Search(found.summary, found.spec.intercept, found.spec.engine_terms)
    if all(search.may_drop(index, powers_too=True) for index in inflated):
        return True
    search.drop_inflated(DEFAULT_MAX_VIF)
    return not search.overlap().inflated(DEFAULT_MAX_VIF)

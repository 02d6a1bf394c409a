"""The multicollinearity finding."""

from typing import Any

from fitline.contract.diagnostics import Finding
from fitline.contract.options import FitOptions
from fitline.engine.diagnostics.collinearity import Overlap
from fitline.engine.selection import Search
from fitline.operations.estimation import DEFAULT_MAX_VIF, Estimate
from fitline.operations.findings.remedy import patch
from fitline.wording import listing, quote, quoted

_LISTED_TERMS = 20


def multicollinearity(
    found: Estimate, overlap: Overlap | None, options: FitOptions
) -> Finding | None:
    if overlap is None or found.solution.shrinkage:  # shrinking is itself the treatment
        return None
    inflated = overlap.inflated(DEFAULT_MAX_VIF)
    if not inflated:
        return None
    labels = found.spec.term_labels
    terms: list[dict[str, Any]] = [
        {
            "term": labels[index],
            "vif": vif,
            "with": [labels[i] for i in overlap.partners(index)[:5]],
        }
        for index, vif in list(inflated.items())[:_LISTED_TERMS]
    ]
    named = [
        f"{quote(t['term'])} (VIF {t['vif']:.3g}, with {quoted(t['with'], 3)})" for t in terms[:3]
    ]
    if _dropping_cures(found, list(inflated)):
        remedy = patch(options, select="vif", max_vif=None)
        advice = "The remedy drops the worst terms. To keep them all, use `ridge` or `pls`."
    else:
        remedy = patch(options, solver="ridge")
        advice = "Other terms build on these, so they cannot be dropped: the remedy is `ridge`."
    message = (
        f"Some terms nearly repeat others: {listing([*named, *list(inflated)[3:]], 3)}. "
        "Their separate coefficients are blurred, with standard errors up to "
        f"{terms[0]['vif'] ** 0.5:.3g} times as wide, and may even have the wrong sign. "
        f"Predictions for rows like these are not harmed. {advice}"
    )
    return Finding(
        code="multicollinearity",
        message=message,
        evidence={"terms": terms, "n_terms": len(inflated), "threshold": DEFAULT_MAX_VIF},
        remedy=remedy,
        treated=False,
    )


def _dropping_cures(found: Estimate, inflated: list[int]) -> bool:
    search = Search(found.summary, found.spec.intercept, found.spec.engine_terms)
    if all(search.may_drop(index, powers_too=True) for index in inflated):
        return True
    search.drop_inflated(DEFAULT_MAX_VIF)
    return not search.overlap().inflated(DEFAULT_MAX_VIF)

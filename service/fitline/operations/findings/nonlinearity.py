"""The nonlinearity finding, and the formula that follows the curves."""

import math
from typing import Any

from fitline.contract.diagnostics import Finding
from fitline.design.expression import Expression
from fitline.design.formula.syntax import spell_name
from fitline.design.spec import DesignSpec, write_formula
from fitline.design.variable import Variable
from fitline.engine.diagnostics.curvature import Bend, Curvature, Interplay
from fitline.operations.findings.case import Case
from fitline.operations.findings.remedy import patch
from fitline.wording import listing, quote, quoted

# Powers of values this many ranges away from zero lose their digits, so they are centred first.
_FAR_FROM_ZERO = 10
LOG_ADVICE = "Predictions then come on the log scale unless you ask for `scale: original`."


def nonlinearity(case: Case) -> Finding | None:
    if "nonlinearity" not in case.assessment.faults:
        return None
    features, pairs, diffuse = _evidence(case)
    parts = [f"the target bends along {quoted((f['term'] for f in features), 5)}"] * bool(features)
    parts += [
        f"the effect of {quote(a)} depends on {quote(b)}"
        for a, b in (p["terms"] for p in pairs[:3])
    ]
    parts += ["the residuals curve along the fitted values"] * bool(diffuse and not parts)
    share = max(entry["share"] for entry in [*features, *pairs, *filter(None, [diffuse])])
    remedy, advice = _remedy(case)
    subject = "The strongest of these" if len(features) + len(pairs) > 1 else "This"
    message = (
        f"A straight line misses the pattern: {listing(parts)}. {subject} accounts "
        f"for {share:.0%} of the unexplained variance. Predictions are biased over parts of the "
        f"range, and a slope is only an average; robust errors do not mend that. {advice}"
    )
    return Finding(
        code="nonlinearity",
        message=message,
        evidence={"features": features, "interactions": pairs, "fitted_values": diffuse},
        remedy=remedy,
        treated=False,
    )


def _evidence(
    case: Case,
) -> tuple[list[dict[str, Any]], list[dict[str, Any]], dict[str, Any] | None]:
    curvature, shape = case.assessment.curvature, case.shape
    labels = case.found.spec.term_labels
    bends: list[tuple[int, Bend | Interplay]]
    bends = [*curvature.bends.items(), *filter(None, [case.assessment.wiggle])]
    features = [
        {"term": shape.curve_bases[index].spelt(), "share": bend.share, "p_value": bend.p_value}
        for index, bend in bends
    ]
    pairs = [
        {"terms": [labels[shape.group_terms[group]] for group in pair], **vars(interplay)}
        for pair, interplay in curvature.interactions.items()
    ]
    return features, pairs, dict(vars(curvature.diffuse)) if curvature.diffuse else None


def _remedy(case: Case) -> tuple[dict[str, Any] | None, str]:
    curvature = case.assessment.curvature
    if remedy := log_remedy(case):
        return remedy, f"The remedy models the target's log, which fits far better. {LOG_ADVICE}"
    if curvature.bends or curvature.interactions:
        formula = _mended_formula(case, curvature, case.found.spec.target)
        advice = "The remedy adds the terms that follow it."
        if curvature.diffuse or case.assessment.wiggle:
            advice += " Some curvature will remain, so read the new model's findings too."
        return patch(case.options, formula=formula), advice
    return None, "No simple term follows it: try a transformed target, or a more flexible model."


def log_remedy(case: Case) -> dict[str, Any] | None:
    if case.logged is None:
        return None
    target = Expression("log", (case.found.spec.target,))
    return patch(case.options, formula=_mended_formula(case, case.logged.curvature, target))


def _mended_formula(case: Case, curvature: Curvature, target: Expression) -> str:
    spec, shape = case.found.spec, case.shape
    terms = [spec.term_formula(term) for term in spec.terms]
    for pair in curvature.interactions:
        terms.append(":".join(terms[shape.group_terms[group]] for group in pair))
    for index, bend in curvature.bends.items():
        base = shape.curve_bases[index]
        logged = Expression("log", (base,)).spelt(spell_name)
        if bend.log_replaces:
            terms[shape.curve_terms[index]] = logged
        elif bend.log:
            terms.append(logged)
        powers = range(shape.layout.curves[index].degree + 1, bend.degree + 1)
        terms += [Variable(_centred(spec, base), "power", (power,)).formula for power in powers]
    return write_formula(target.spelt(spell_name), terms, spec.intercept)


def _centred(spec: DesignSpec, base: Expression) -> Expression:
    known = spec.input.get(base.name) if base.operation == "column" else None
    if known is None or known.low is None or known.high is None or not spec.intercept:
        return base
    middle, span = (known.low + known.high) / 2, known.high - known.low
    if abs(middle) < _FAR_FROM_ZERO * span:
        return base
    rounded = round(middle, 1 - math.floor(math.log10(span)))
    offset = Expression("number", number=abs(rounded))
    return Expression("sum", (base, Expression("negate", (offset,)) if rounded > 0 else offset))

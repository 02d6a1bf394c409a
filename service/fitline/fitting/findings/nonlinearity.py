"""Curves and interactions that the model misses, and the formula that follows them."""

import math
from dataclasses import replace
from typing import Any

from fitline.design.expression import Expression
from fitline.design.formula.syntax import spell_name
from fitline.design.spec import DesignSpec, TermSpec, write_formula
from fitline.design.terms import Power
from fitline.design.terms.smooth import KNOTS_A_SIDE, Curve
from fitline.engine.diagnostics.assessment import Assessment
from fitline.engine.diagnostics.curvature import Bend, Curvature, Improvement
from fitline.engine.diagnostics.knots import finer_knots
from fitline.fitting.findings.check import Check, Review, patch
from fitline.fitting.state import Fault
from fitline.wording import listing, quote, quoted

# Powers of values this many ranges away from zero lose their digits, so they are centred first.
_FAR_FROM_ZERO = 10
LOG_ADVICE = "Predictions then come on the log scale unless you ask for `scale: original`."
_ADVICE = {
    "log": f"The remedy models the target's log, which fits far better. {LOG_ADVICE}",
    "terms": "The remedy adds the terms that follow it.",
    "knots": "The remedy gives the smooth more knots.",
    "partial": "The remedy adds the terms that follow it. Some curvature will remain, so read the "
    "new model's findings too.",
    "none": "No simple term follows it: try a transformed target, or a more flexible model.",
}


class Nonlinearity(Check):
    code, title = "nonlinearity", "The model misses a pattern"
    doubts = (
        ("predictions", "care", "They are biased in places, since the model misses a pattern."),
        ("prediction intervals", "care", "They are centred on biased predictions."),
        ("coefficients", "care", "Each slope is only an average of an effect that varies."),
        ("p-values", "care", "They test a model of the wrong shape."),
    )

    def detect(self, review: Review) -> Fault | None:
        assessment = review.assessment
        if assessment and (fault := self._too_few_knots(review, assessment)):
            return fault
        if assessment is None or "nonlinearity" not in assessment.faults:
            return None
        curvature, remedy = assessment.curvature, log_remedy(review)
        cure = "log" if remedy else "none"
        if not remedy and (curvature.bends or curvature.interactions):
            formula = _mended_formula(review, curvature, review.found.spec.target)
            remedy = patch(review.options, formula=formula)
            cure = "partial" if curvature.diffuse or assessment.missed_curve else "terms"
        return Fault(self.code, _evidence(review, assessment), {"cure": cure}, remedy)

    def _too_few_knots(self, review: Review, assessment: Assessment) -> Fault | None:
        found = _coarse_curves(review, assessment)
        if not found:
            return None
        spec, variables = review.found.spec, list(review.found.spec.variables)
        for index, (k, _) in found.items():
            number = spec.terms[index].variables[0]
            variables[number] = Curve(variables[number].expression, k)
        formula = replace(spec, variables=tuple(variables)).formula
        remedy = None if formula == spec.formula else patch(review.options, formula=formula)
        features = [{"term": spec.term_labels[i], **vars(one)} for i, (_, one) in found.items()]
        evidence = {"features": features, "interactions": [], "fitted_values": None}
        return Fault(self.code, evidence, {"cure": "knots" if remedy else "none"}, remedy)

    def describe(self, fault: Fault) -> str:
        features, pairs = fault.evidence["features"], fault.evidence["interactions"]
        diffuse = fault.evidence["fitted_values"]
        bending = quoted((feature["term"] for feature in features), 5)
        parts = [f"the target bends along {bending}"] if features else []
        for first, second in (pair["terms"] for pair in pairs[:3]):
            parts.append(f"the effect of {quote(first)} depends on {quote(second)}")
        parts += ["the residuals curve along the fitted values"] * bool(diffuse and not parts)
        share = max(entry["share"] for entry in [*features, *pairs, *filter(None, [diffuse])])
        subject = "The strongest of these" if len(features) + len(pairs) > 1 else "This"
        missing = "The smooth" if fault.facts["cure"] == "knots" else "A straight line"
        return (
            f"{missing} misses the pattern: {listing(parts)}. {subject} accounts for "
            f"{share:.0%} of the unexplained variance. Predictions are biased over parts of the "
            "range, and a slope is only an average; robust errors do not mend that. "
            f"{_ADVICE[fault.facts['cure']]}"
        )


def _coarse_curves(review: Review, assessment: Assessment) -> dict[int, tuple[int, Improvement]]:
    """By term: the knots that a lone curve needs, if it has too few."""
    reduced, spec, found = review.found.reduced, review.found.spec, {}
    curves = [index for index in spec.penalties_by_term if reduced.lone_curve(index)]
    for index in curves:
        assert review.evidence is not None
        basis = review.evidence.sample.design_columns(spec.engine_terms[index].columns)
        values = review.sample.columns[reduced.held.index(reduced.terms[index].columns[0])]
        if finer := finer_knots(assessment.curvature.fit, values, basis, len(curves)):
            found[index] = finer
    return found


def _evidence(review: Review, assessment: Assessment) -> dict[str, Any]:
    curvature, terms, labels = assessment.curvature, review.terms, review.found.spec.term_labels
    bends: list[tuple[int, Bend | Improvement]]
    bends = [*curvature.bends.items(), *filter(None, [assessment.missed_curve])]
    return {
        "features": [
            {"term": terms.curve_bases[index].spelt(), "share": bend.share, "p_value": bend.p_value}
            for index, bend in bends
        ],
        "interactions": [
            {"terms": [labels[terms.group_terms[group]] for group in pair], **vars(improvement)}
            for pair, improvement in curvature.interactions.items()
        ],
        "fitted_values": dict(vars(curvature.diffuse)) if curvature.diffuse else None,
    }


def log_remedy(review: Review) -> dict[str, Any] | None:
    if review.logged is None:
        return None
    target = Expression("log", (review.found.spec.target,))
    return patch(review.options, formula=_mended_formula(review, review.logged.curvature, target))


def _mended_formula(review: Review, curvature: Curvature, target: Expression) -> str:
    spec, tested = review.found.spec, review.terms
    terms = [spec.term_formula(term) for term in spec.terms]
    for pair in curvature.interactions:
        terms.append(_interaction(spec, [spec.terms[tested.group_terms[group]] for group in pair]))
    for index, bend in curvature.bends.items():
        base = tested.curve_bases[index]
        logged = Expression("log", (base,)).spelt(spell_name)
        if bend.log_replaces:
            terms[tested.curve_terms[index]] = logged
        elif bend.log:
            terms.append(logged)
        powers = range(tested.layout.curves[index].degree + 1, bend.degree + 1)
        terms += [Power(_centred(spec, base), (power,)).formula for power in powers]
    terms += spec.offset_terms(spell_name)
    return write_formula(target.spelt(spell_name), terms, spec.intercept)


def _interaction(spec: DesignSpec, sides: list[TermSpec]) -> str:
    """Two smooths meet in a surface, which has fewer knots a side than they do."""
    if not all(spec.variables_of(side)[0].penalised for side in sides):
        return ":".join(map(spec.term_formula, sides))
    coarse = (replace(v, k=KNOTS_A_SIDE) if isinstance(v, Curve) else v for v in spec.variables)
    surface = TermSpec(tuple(side.variables[0] for side in sides))
    return replace(spec, variables=tuple(coarse)).term_formula(surface)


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

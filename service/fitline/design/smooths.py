"""Completes a formula that has `s()` terms."""

from dataclasses import replace

from fitline.design.formula.expansion import Formula
from fitline.design.terms import Curve, Variable
from fitline.design.terms.smooth import KNOTS
from fitline.errors import InvalidError
from fitline.wording import quote


def with_main_effects(formula: Formula) -> Formula:
    """An interaction with `s()` is centred, so it holds no main effect. Each of its sides that has
    none in the formula gets one. The smooth comes first in its term, as it is usually written."""
    if not any(variable.penalised for variable in formula.variables):
        return formula
    # Two spellings can turn out to be one variable once the columns' types are known.
    written = dict.fromkeys(
        tuple(dict.fromkeys(formula.variables[number] for number in term)) for term in formula.terms
    )
    terms = list({frozenset(term): term for term in written}.values())
    mains = [term for term in terms if len(term) == 1]
    alone = {term[0].expression for term in mains}
    interactions = []
    for term in (term for term in terms if len(term) > 1):
        smooths = [side for side in term if side.penalised]
        if smooths and len(term) > 2:
            raise InvalidError(
                "invalid_formula",
                f"{quote(':'.join(side.label for side in term))} joins {len(term)} variables, but "
                "a term with s() takes at most two, as in s(x):g or s(x, z).",
            )
        interactions.append((*smooths, *(side for side in term if not side.penalised)))
        # In s(x):g each level's curve is whole, and lacks only its height.
        is_by = len(smooths) == 1 and isinstance(smooths[0], Curve)
        for side in interactions[-1][is_by:] if smooths else ():
            if side.expression not in alone:
                alone.add(side.expression)
                mains.append((_as_main_effect(side),))
    numbers: dict[Variable, int] = {}
    numbered = tuple(
        tuple(numbers.setdefault(side, len(numbers)) for side in term)
        for term in [*mains, *interactions]
    )
    return replace(formula, variables=tuple(numbers), terms=numbered)


def _as_main_effect(side: Variable) -> Variable:
    return replace(side, k=max(side.k, KNOTS)) if isinstance(side, Curve) else side

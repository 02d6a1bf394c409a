"""A feature that gives the target away."""

import math
from collections.abc import Iterator

import numpy as np

from fitline.engine.diagnostics.leakage import find_leak
from fitline.engine.linalg import Matrix, Vector
from fitline.fitting.findings.check import Check, Review
from fitline.fitting.remedies.trials import Remedy
from fitline.fitting.state import Fault
from fitline.wording import quoted

_MOST_ROWS = 1000
_HOW = {
    "copy": "{} is all but a copy of the target, and leaves the other features nothing to explain",
    "sum": "The target is a sum or difference of {}",
    "product": "The target is a product or ratio of {}",
    "bands": "One of {} and the target is the other, cut into bands",
}


def some_of(n: int) -> slice:
    """A leak shows in few rows."""
    return slice(None, None, math.ceil(n / _MOST_ROWS))


@np.errstate(all="ignore")
def leak_fault(series: Matrix, y: Vector, columns: list[str], *, is_close: bool) -> Fault | None:
    """`columns` names the table's column behind each series."""
    sources = np.unique(columns, return_inverse=True)[1]
    if (leak := find_leak(series, y, sources, is_close=is_close)) is None:
        return None
    named = list(dict.fromkeys(columns[at] for at in leak.series))
    if leak.how in ("sum", "product") and len(named) == 1:
        return None
    return Fault(Leakage.code, {"features": named, "how": leak.how, "explained": leak.explained})


class Leakage(Check):
    code, title = "leakage", "A feature gives the target away"
    doubts = (
        ("predictions", "care", "They rest on a feature that may not be known before the target."),
        ("prediction intervals", "care", "They are narrow only while that feature is known."),
        ("coefficients", "care", "A feature that holds the target hides the others' effects."),
        ("p-values", "care", "A feature that holds the target hides the others' effects."),
    )
    outlasts_calibration = True

    def detect(self, review: Review) -> Fault | None:
        found, reduced = review.found, review.found.reduced
        if found.evidence is None or found.spec.offsets:
            return None
        # An exact fit has no residuals to review, and is where a leak is likeliest.
        some = some_of(len(found.evidence.sample.y))
        sample = reduced.of_block(found.evidence.sample.take(some))
        held = {column: place for place, column in enumerate(reduced.held)}
        plain = {
            held[column]: min(term.variables)
            for term in reduced.terms
            for column in term.columns
            if len(term.variables) == 1 and column in held
        }
        is_close = found.family is not None or found.solution.rss <= 0.01 * found.factor.tss
        series, target = sample.stacked()[list(plain)], review.plain_target[some]
        return leak_fault(series, target, list(plain.values()), is_close=is_close)

    def remedies(self, review: Review, fault: Fault) -> Iterator[Remedy]:
        """Of several features, only the caller knows which came after the target."""
        if len(columns := fault.evidence["features"]) == 1:
            terms = review.found.spec.engine_terms
            leaking = [index for index, term in enumerate(terms) if columns[0] in term.variables]
            yield Remedy(review.formula_patch(without=leaking), leaking, necessary=True)

    def describe(self, fault: Fault) -> str:
        columns = fault.evidence["features"]
        which = "it" if len(columns) == 1 else "one of them"
        return (
            f"{_HOW[fault.evidence['how']].format(quoted(columns))}. If {which} is worked out from "
            "the target, or known only afterwards, leave it out: held-out rows hold it too, so "
            "their errors flatter the model as much as training's. If it is truly known in "
            "advance, the fit stands."
        )

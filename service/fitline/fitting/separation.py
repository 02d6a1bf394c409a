"""Why a family's fit has no optimum: the terms that run off, and the cure."""

from typing import Any

import numpy as np

from fitline.contract.options import FitOptions, option_needs
from fitline.design.spec import INTERCEPT, DesignSpec
from fitline.engine.families.irls import NoOptimumError, Problem
from fitline.engine.linalg import Vector
from fitline.errors import InvalidError
from fitline.wording import count, first_of, quote, quoted

CODES = ("separation", "not_converged")
# A column whose part in the last step is below this share of the largest has settled.
_SETTLED = 1e-3
_LISTED = 20


def no_optimum(
    error: NoOptimumError, problem: Problem, spec: DesignSpec, options: FitOptions
) -> InvalidError:
    step, plain = error.direction, problem.plain
    sizes = np.nan_to_num(np.abs(step[1:]) * plain.lengths(spec.intercept)[:-1])
    moving = sizes > _SETTLED * sizes.max(initial=0.0)
    by_size = sorted(enumerate(spec.engine_terms), key=lambda t: -sizes[list(t[1].columns)].max())
    indices = [index for index, term in by_size if moving[list(term.columns)].any()]
    terms = [spec.term_labels[index] for index in indices] or [INTERCEPT]
    named = first_of([*map(quote, terms[:_LISTED])], len(terms))
    cure, remedy = _cure(options)
    extra = {"terms": terms[:_LISTED], "remedy": remedy}
    if not error.separated:
        return InvalidError(
            "not_converged",
            f"The fit had not settled after {count(error.steps, 'step')}: the coefficients of "
            f"{named} were still moving. Look for extreme values in them, or for a feature that "
            f"gives the outcome away. {cure}",
            extra,
        )
    outcome = "the zeros from the other counts" if spec.family == "poisson" else "the two outcomes"
    cause = f"On some or all rows, {named} can tell {outcome} apart without error"
    at_origin = float(step[0] - step[1:] @ problem.shift[:-1])
    if levels := _levels(spec, indices, step[1:] * moving, at_origin):
        what = "is always 0" if spec.family == "poisson" else "never varies"
        cause = f"The target {what} within {quoted(levels)}"
        cure += " Or pool rare levels with `min_level_count`."
        extra["levels"] = levels[:_LISTED]
    return InvalidError(
        "separation",
        f"{cause} (separation), so the coefficients have no finite estimate. {cure} If a feature "
        "gives the outcome away, leave it out.",
        extra,
    )


def _levels(spec: DesignSpec, indices: list[int], slopes: Vector, at_origin: float) -> list[str]:
    """The levels that run off, if only categories do."""
    names = []
    for index in indices:
        term, columns = spec.terms[index], list(spec.engine_terms[index].columns)
        category = spec.categories.get(term.variables[0])
        if len(term.variables) > 1 or category is None or category.penalised:
            return []
        effects = np.pad(slopes[columns], (len(category.levels) - len(columns), 0))
        # The baseline runs off with the intercept, and the other levels make up for that.
        if len(indices) == 1:
            effects += at_origin
        elif effects[1:].all() and abs(at_origin) > 0.1:
            return []
        names += [category.column_name(at) for at in np.flatnonzero(np.abs(effects) > 0.1).tolist()]
    return names


def _cure(options: FitOptions) -> tuple[str, dict[str, Any]]:
    if options.solver != "ols" and options.alpha is not None:
        return "Raise `alpha`, or omit it.", {"alpha": None}
    if options.solver != "ols":
        return "Give an `alpha`, such as 0.01.", {"alpha": 0.01}
    unused = {
        option: None
        for option, (parent, values) in option_needs("ridge").items()
        if getattr(options, option) is not None and (parent != "solver" or "ridge" not in values)
    }
    return "`solver: ridge` keeps every coefficient finite.", {"solver": "ridge"} | unused

"""The pairs of features that have no tested answer together. docs/pairings.md prints them."""

from collections.abc import Callable, Collection
from typing import Any

from fitline.contract.options import FitOptions
from fitline.design.formula.bar import absorbs
from fitline.design.spec import DesignSpec
from fitline.errors import InvalidError

# How to tell that a fit uses a feature: by its options, or by its design once that is learnt.
_BY_OPTIONS: dict[str, Callable[[FitOptions], bool]] = {
    "a `solver` other than `ols` and `ridge`": lambda o: o.solver not in ("ols", "ridge"),
    "`select`": lambda o: o.select is not None,
    "`by`": lambda o: o.by is not None,
    "a `covariance` other than `classical`": lambda o: o.covariance not in (None, "classical"),
    "`cluster`": lambda o: o.cluster is not None,
    "a `solver` other than `ols`, `ridge`, `lasso` and `elastic_net`": lambda o: (
        o.solver not in ("ols", "ridge", "lasso", "elastic_net")
    ),
    "`select: aic` or `bic`": lambda o: o.select in ("aic", "bic"),
    "`solver: robust`": lambda o: o.solver == "robust",
    "`auto`": lambda o: bool(o.auto),
    "`family`": lambda o: o.family not in (None, "gaussian"),
    "`standardize: false`": lambda o: o.standardize is False,
    "absorbed effects": lambda o: absorbs(o.formula),
    "a `solver` other than `ols`": lambda o: o.solver != "ols",
    "`covariance: hc2` or `hc3`": lambda o: o.covariance in ("hc2", "hc3"),
}
_BY_DESIGN: dict[str, Callable[[DesignSpec], bool]] = {
    "`s()`": lambda spec: bool(spec.penalties),
    "`family`": lambda spec: spec.family != "gaussian",
    "a model without an intercept": lambda spec: not spec.intercept,
}

# feature → what it is refused with → what to do instead. A name that is in neither table above,
# such as a route's, is given to `refuse_pairings` by the code that it names.
REFUSED: dict[str, dict[str, str]] = {
    "`s()`": {
        "a `solver` other than `ols` and `ridge`": (
            "Use one of those, or write a fixed curve such as ns(x, 4)."
        ),
        "`select`": "Use `solver: ridge`, which shrinks idle terms.",
        "`standardize: false`": "Remove it.",
        "a model without an intercept": "Keep the intercept: each smooth is centred on zero.",
    },
    "`solver: robust`": {
        "`cluster`": "Use `ols`, with the rows that `robust` sets aside in `exclude_rows`.",
    },
    "`family`": {
        "a `solver` other than `ols`, `ridge`, `lasso` and `elastic_net`": (
            "Use one of those. `family: gaussian` fits a target of booleans by least squares."
        ),
        "`select: aic` or `bic`": (
            "Use `solver: lasso`. `family: gaussian` fits a target of booleans by least squares."
        ),
    },
    "absorbed effects": {
        "a `solver` other than `ols`": "Use `ols`, or write the factors as terms.",
        "`covariance: hc2` or `hc3`": "Use `hc1` or `cluster`.",
        "`select`": "Fit each model, and compare them.",
        "`auto`": "Write the terms in `formula`, or let `auto` shrink the factors as features.",
        "`family`": "Write the factors as terms, or fit the target's log.",
        "`s()`": "Write a fixed curve such as ns(x, 4).",
        "a streamed source": "Send the rows as one file, since all are needed at once.",
        "an append": "Fit the earlier rows and these together.",
    },
    "`by`": {
        "absorbed effects": "Write the factors as terms, or drop `by` and write x:g.",
        "a `solver` other than `ols` and `ridge`": "Use one of those.",
        "`select`": "Choose the terms without `by`, or use `solver: ridge`.",
        "`auto`": "Run `auto` without `by`, and write the terms that it finds.",
        "`family`": "Make the group a term, or send `family: gaussian` for least squares.",
        "`s()`": "Write a fixed curve such as ns(x, 4), or s(x):g without `by`.",
        "`cluster`": "Remove it, or fit one group's rows alone.",
        "a `covariance` other than `classical`": "Remove it, or fit one group's rows alone.",
        "`interval_method: calibrated`": "Omit it: each group has classical intervals of its own.",
        "/effects": "Make the group a term, as in x*g, and ask /effects for `by` that term.",
        "`solve_for`": "Make the group a term, as in x*g, or fit one group's rows alone.",
        "/compare without rows": "Send labelled rows to score the models on.",
    },
}


def features_of(options: FitOptions, spec: DesignSpec | None = None) -> set[str]:
    used = {name for name, is_used in _BY_OPTIONS.items() if is_used(options)}
    return used | {name for name, is_used in _BY_DESIGN.items() if spec and is_used(spec)}


def combines(options: FitOptions, spec: DesignSpec, changes: dict[str, Any], *more: str) -> bool:
    """Whether the fit is accepted with these changes to its options, and these further features."""
    used = {*features_of(options.model_copy(update=changes), spec), *more}
    return not any(used.intersection(REFUSED.get(feature, ())) for feature in used)


def refuse_pairings(used: Collection[str]) -> None:
    for feature, others in REFUSED.items():
        for other, advice in others.items():
            if feature in used and other in used:
                detail = f"{feature} cannot be combined with {other}. {advice}"
                raise InvalidError("unsupported_combination", detail[0].upper() + detail[1:])

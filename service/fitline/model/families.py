"""The parts of a fit's answer that a family changes."""

import math
from typing import Any

import numpy as np

from fitline.contract.fit import Coefficient
from fitline.engine.inference.likelihood import criteria
from fitline.engine.linalg import finite, finite_list
from fitline.fitting.state import Fitted
from fitline.formatting.text import shorten


def family_fields(model: Fitted) -> dict[str, Any]:
    if (family := model.family) is None:
        return {}
    spec, positive = model.design, None
    if spec.outcomes:
        positive = spec.outcomes[1]
    elif family.name == "binomial" and spec.target.operation == "column":
        positive = "true" if spec.input[spec.target.name].kind == "boolean" else None
    return {"family": family.name, "link": family.link_name, "positive_level": positive}


def fitted_quantity(model: Fitted, target: str) -> str:
    """What the terms add up to, given the target as it is to be shown."""
    if (family := model.family) is None:
        return target
    if words := model.design.outcomes:
        return f"{family.link_name} P({target} = {shorten(words[1], 20)})"
    return f"{family.link_name} {'P' if family.name == 'binomial' else 'E'}({target})"


@np.errstate(over="ignore")
def with_ratios(model: Fitted, rows: list[Coefficient]) -> list[Coefficient]:
    """Standardised by the term's spread alone, since the target's is on another scale."""
    if model.family is None:
        return rows
    spread, names = float(model.state.summary.spreads[-1]), ("ratio", "ratio_low", "ratio_high")
    target = spread / math.sqrt(model.state.summary.weight_sum)
    logs = np.array([[row.estimate, row.ci_low, row.ci_high] for row in rows], dtype=float)
    return [
        row.model_copy(
            update=dict(zip(names, finite_list(ratios), strict=True))
            | {"standardized": row.standardized and finite(row.standardized * target)}
        )
        for row, ratios in zip(rows, np.exp(logs), strict=True)
    ]


def family_metrics(model: Fitted, parameters: float | None) -> dict[str, Any]:
    """In place of those that rest on least squares. `parameters` is None under a penalty."""
    own, family = model.statistics.family, model.family
    assert own is not None
    assert family is not None
    deviance, null, fit = own.scores.deviance, own.null_deviance, None
    if own.log_likelihood is not None and parameters is not None:
        fit = criteria(own.log_likelihood, model.state.n, parameters + family.has_dispersion)
    return {
        **dict.fromkeys(("ess", "rse", "adj_r2", "log_likelihood", "aic", "aicc", "bic")),
        **(vars(fit) if fit else {}),
        "null_deviance": null,
        "deviance_explained": finite(1 - deviance / null)
        if null and deviance is not None
        else None,
        "dispersion": own.dispersion,
    }

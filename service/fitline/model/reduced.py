"""Models without their square matrices: to give no row away, or to be light to serve."""

from dataclasses import replace
from typing import Any

import numpy as np

from fitline.engine.exposure import SPARE_ROWS
from fitline.fitting.caveats import caveat
from fitline.fitting.margins import Margins
from fitline.fitting.state import Robust
from fitline.model.groups import stored as groups
from fitline.model.model import Model
from fitline.model.verdict import judge

# The sections that are known to hold nothing from which the sums follow.
_HARMLESS = (
    "test_scores",
    "cv_scores",
    "descent",
    "shrinkage",
    "selection",
    "auto",
    "checked",
    "robust_fit",
)


def without_sums(model: Model, cause: str) -> Model:
    """Predicts the same, and lacks every part that repeats the sums.

    The hat's factor is the inverse of the sums'. A covariance gives a lone row's features, as the
    place where its level's interval is narrowest, and with one feature so does a standard error or
    a VIF. A dependency or a column's mean can be such a row's value, and a fingerprint its target.
    """
    whole, model = model, model.without_rows(blurred=True)
    cause = "small_group" if model.groups and cause not in ("asked", "unknown") else cause
    spec, state, size = model.design, model.state, len(model.equation.theta)
    means, spreads = np.full((2, size), np.nan)
    means[-1], spreads[-1] = state.summary.means[-1], state.summary.spreads[-1]
    # Turning 1/y back needs the sign of the target's mean. A family's counts its events.
    means[-1] = float(f"{means[-1]:.{2 if model.family else 0}e}")
    for term, placed in zip(spec.terms, spec.engine_terms, strict=True):
        if len(term.variables) == 1 and term.variables[0] in spec.categories:
            # The levels' shares of the rows, which make up the average level.
            means[list(placed.columns)] = state.summary.means[list(placed.columns)]
    if absorbed := model.equation.absorbed:  # A level's means are its rows' sums.
        effects = replace(absorbed.effects, of_columns=None, precision=None)
        absorbed = replace(absorbed, effects=effects)
    parts: dict[str, Any] = {
        "state": replace(
            state,
            r=np.zeros((0, size + 1)),
            margins=Margins.table_of(np.nan, means, spreads),
            hashes=("0" * 16,) * 2,
            left_out=True,
        ),
        "equation": replace(
            model.equation,
            hat=None,
            inference=None,
            dependencies=np.zeros((size, 0)),
            absorbed=absorbed,
        ),
        "statistics": replace(model.statistics, covariance=None, std_errors=None, f_statistic=None),
        "diagnostics": replace(
            model.diagnostics, vif=np.zeros((0, 3)), anova=None, condition_number=None
        ),
        "groups": model.groups and groups.without_sums(model.groups),
        "caveats": (*model.caveats, caveat("sums_left_out", cause=cause, spare=SPARE_ROWS)),
        # It has the range, mean and spread of some columns, which are as good as a very few rows.
        "calibration": model.calibration if state.n >= SPARE_ROWS else None,
    }
    required = [name for name, field in Model.model_fields.items() if field.is_required()]
    kept = {name: getattr(model, name) for name in (*required, *_HARMLESS, "faults")}
    kept |= model.identity | parts
    if model.checked and (doubted := _doubts_lost(whole, Model(**kept))):
        kept["checked"] = replace(model.checked, doubted=doubted)
    return Model(**kept)


def _doubts_lost(whole: Model, reduced: Model) -> tuple[str, ...]:
    """The F test and the VIFs go with the sums, and that must not earn a better verdict."""
    pairs = zip(judge(whole).judgements, judge(reduced).judgements, strict=True)
    return tuple(
        before.use
        for before, after in pairs
        if before.grade == "care" and after.grade in ("sound", "unchecked")
    )


@np.errstate(all="ignore")
def abridged(model: Model) -> Model:
    """Predicts, scores and repeats the fit's answer as the whole does, with nothing left to derive.

    For a many-level category its size goes with the levels, and not with their square.
    """
    state, equation, summary = model.state, model.equation, model.state.summary
    nothing = np.zeros((0, len(equation.theta) + 1))
    margins = Margins.table_of(summary.weight_sum, summary.means, summary.spreads)
    inference = equation.inference
    if inference and inference.robust:
        inference = replace(inference, robust=Robust(nothing, nothing))
    parts: dict[str, Any] = model.parts | {
        "state": replace(state, r=nothing, margins=margins),
        "equation": replace(equation, hat=None, inference=inference),
    }
    if model.groups:
        parts["groups"] = groups.abridged(model.groups)
    light = Model.model_construct(**parts)
    derived = {
        name: getattr(model, name) for name in ("summary", "warnings", "checks", "group_ruling")
    }
    vars(light).update(derived, predictor=model.predictor.compact(light.state.summary))
    return light

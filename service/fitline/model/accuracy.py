"""A model's error on rows that it did not see."""

from dataclasses import dataclass
from typing import Literal

from fitline.contract.fit import FitSummary


@dataclass(frozen=True)
class HeldOut:
    rmse: float
    source: Literal["scores", "auto", "tuning"]
    # In the units of the column behind a transformed target, unlike the training metrics.
    is_turned_back: bool = False


def held_out_error(summary: FitSummary) -> HeldOut | None:
    """From `test_size` or `cv`, or else from `auto`, or from the folds that tuned the solver."""
    shrinkage = summary.regularization
    if (scores := summary.test_metrics or summary.cv_metrics) and scores.rmse is not None:
        return HeldOut(scores.rmse, "scores", scores.scale != "model")
    if (auto := summary.auto) and auto.chosen is not None and auto.metric == "rmse":
        is_logged = any(step.action == "log" for step in auto.steps)
        return HeldOut(auto.chosen, "auto", is_logged and summary.family == "gaussian")
    if shrinkage is None or shrinkage.tuning is None or summary.family != "gaussian":
        return None
    chosen = shrinkage.alpha or shrinkage.n_components
    errors = (point.rmse for point in shrinkage.tuning.curve if point.value == chosen)
    return next((HeldOut(rmse, "tuning") for rmse in errors if rmse is not None), None)

"""How new rows differ from those that a model was fitted on."""

from typing import Any, Literal

from pydantic import Field

from fitline.contract.base import Answer, ModelAnswer
from fitline.contract.options import IntervalMethod, ReadOptions, Scale

ErrorSource = Literal["cv", "test", "auto", "tuning", "leave_one_out", "estimated_leave_one_out"]


class DriftOptions(ReadOptions):
    pass


class DriftFinding(Answer):
    code: str = Field(description="A stable name for the kind of change.")
    message: str = Field(description="What changed, in plain words.")
    drifted: bool = Field(
        description="Whether it counts as drift. If not, it is only worth knowing."
    )
    column: str | None = Field(None, description="The column that it is about, if there is one.")
    evidence: dict[str, Any] = Field(description="The figures behind it. They vary by `code`.")


class FeatureDrift(Answer):
    name: str = Field(description="The feature.")
    drifted: bool | None = Field(description="Null if it could not be judged.")
    shift: float | None = Field(
        description="Its share of the move in the mean prediction, in the target's units."
    )
    psi: float | None = Field(
        description="The size of its change: the population stability index, less what sampling "
        "alone would give. From 0.1 on it matters."
    )
    p_value: float | None = Field(
        description="Tests that both sets of rows have one distribution of it. Not adjusted for "
        "the number of features."
    )
    training_mean: float | None = Field(description="Of a number. Null for a date or a category.")
    mean: float | None = Field(description="The same, in these rows.")


class PredictionDrift(Answer):
    training_mean: float | None = Field(description="The mean prediction for the training rows.")
    mean: float | None = Field(description="The same, for those of these rows that have one.")
    shift: float | None = Field(description="Their difference, which the features' add up to.")
    scale: Scale = Field(description="The `scale` of /predict that these are on.")


class Change(Answer):
    training: float | None = Field(description="What training leads one to expect.")
    value: float | None = Field(description="In these rows.")
    p_value: float | None = Field(description="Tests that it is no worse than in training.")
    drifted: bool | None = Field(
        description="Null if it could not be judged, or if the change is large but may be chance."
    )


class ErrorChange(Change):
    metric: Literal["rmse", "mean_deviance"] = Field(description="Deviance under a `family`.")
    source: ErrorSource = Field(description="How `training` was found on rows left out of a fit.")


class CoverageChange(Change):
    interval_method: IntervalMethod = Field(description="Of the prediction intervals.")


class CoefficientChange(Change):
    term: str = Field(description="A coefficient, or a term of many.")
    is_multiplier: bool = Field(
        description="True for a smooth or a category of many levels. The values then say how "
        "strong its whole effect is, where 1 is as fitted."
    )
    std_error: float | None = Field(description="Of the difference, from both sets of rows.")


class Performance(Answer):
    n_obs: int = Field(description="The labelled rows that were scored.")
    target: str = Field(description="What the errors are errors of, such as `log(price)`.")
    error: ErrorChange = Field(description="How large the errors are.")
    bias: Change = Field(description="The mean of the target less its prediction.")
    coverage: CoverageChange | None = Field(
        description="The share of rows inside their prediction interval, at the model's `level`. "
        "Null for a model that has none."
    )
    coefficients: list[CoefficientChange] = Field(
        description="Each as fitted, and as these rows would have it."
    )


class Drift(ModelAnswer):
    drifted: bool | None = Field(
        description="Whether any finding counts as drift. Null, never false, if there is none but "
        "the rows are too few or the model holds too little to tell."
    )
    conclusion: str = Field(description="The same, in a sentence or two.")
    n_obs: int = Field(description="The rows that were sent.")
    predictions: PredictionDrift = Field(description="How far the predictions moved.")
    features: list[FeatureDrift] = Field(description="Those that drifted first, then by `shift`.")
    performance: Performance | None = Field(description="Null unless the rows have the target.")
    findings: list[DriftFinding] = Field(description="Those that count as drift first.")

"""What `auto` tried and chose."""

from typing import Any, Literal

from pydantic import Field

from fitline.contract.base import Answer

Metric = Literal["rmse", "deviance"]


class AutoStep(Answer):
    action: str = Field(
        description="`start` is the plain model. The others are `calendar`, `shrink`, `ridge`, "
        "`cap`, `transform`, `log`, `family`, `curve`, `pair`, `jump`, `refine` and `drop`."
    )
    change: str = Field(description="The step in words.")
    added: list[str] = Field(description="The terms that it put in.")
    removed: list[str] = Field(description="The terms that it took out.")
    rmse: float | None = Field(
        description="The held-out error after it, in the folds that guided the search, if `metric` "
        "is `rmse`."
    )
    deviance: float | None = Field(None, description="The same, if `metric` is `deviance`.")
    gain: float | None = Field(description="The share by which it lowered that error.")

    @property
    def error(self) -> float | None:
        return self.deviance if self.rmse is None else self.rmse


class LeftOutColumn(Answer):
    column: str = Field(description="A column that the model does not use.")
    reason: str = Field(description="Why not.")


class Auto(Answer):
    metric: Metric = Field(
        "rmse",
        description="Of every error here: the RMSE in the target's units, or the mean deviance "
        "where the family was settled before the search.",
    )
    baseline: float | None = Field(
        description="The plain model's error on the same rows as `chosen`."
    )
    chosen: float | None = Field(
        description="The error to expect. It comes from rows that were "
        "hidden from the search and from the fit that predicted them."
    )
    n_held_out: int = Field(description="The number of those rows.")
    steps: list[AutoStep] = Field(description="The changes that were kept, in order.")
    formula: str = Field(description="With `options` and without `auto`, it gives this model.")
    options: dict[str, Any] = Field(description="The other options of that fit.")
    left_out: list[LeftOutColumn] = Field(description="The candidates that are not in the model.")

    @property
    def metric_name(self) -> str:
        return "RMSE" if self.metric == "rmse" else "mean deviance"

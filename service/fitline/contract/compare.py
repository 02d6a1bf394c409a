"""Models side by side."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fitline.contract.base import Answer, Notice
from fitline.contract.options import Options, Solver

MAX_COMPARED = 50
TableFormat = Literal["html", "markdown", "csv"]


class CompareOptions(Options):
    model_ids: list[str] = Field(
        min_length=2,
        max_length=MAX_COMPARED,
        description="Each an ID, a `name`, `name@3` or `name@live`. To be ranked, they must have "
        "been fitted on the same rows.",
    )
    format: Literal["json", TableFormat] | None = Field(
        None,
        description="Any but `json` gives the coefficients side by side, in place of the ranking. "
        "Default: what `Accept` asks for, or else `json`.",
    )
    labels: list[Annotated[str, Field(max_length=200)]] | None = Field(
        None, description="For the table: a heading for each model. Default: its name, or number."
    )

    @model_validator(mode="after")
    def _a_label_for_each(self) -> Self:
        if self.labels is not None and len(self.labels) != len(self.model_ids):
            raise ValueError("`labels` needs one heading for each model.")
        return self


class RankedModel(Answer):
    model_id: str = Field(description="The model.")
    name: str | None = Field(description="The model's name, if it has one.")
    version: int | None = Field(description="Its version under that name.")
    formula: str = Field(description="The model as fitted.")
    solver: Solver = Field(description="The solver that fitted it.")
    deviance: float | None = Field(None, description="Under a `family`: its residual deviance.")
    aic: float | None = Field(description="Lower is better. Models with none come last.")
    delta_aic: float | None = Field(description="AIC less the best AIC.")
    akaike_weight: float | None = Field(description="The model's share of the evidence.")
    bic: float | None = Field(description="Like AIC, but harder on extra terms.")
    adj_r2: float | None = Field(description="Adjusted R².")
    cv_rmse: float | None = Field(description="Cross-validated error, if fitted with `cv`.")
    seconds: float = Field(description="Time that the fit took.")
    excess_loss: float | None = Field(description="RSS over the least that its terms allow, − 1.")


class NestedTest(Answer):
    smaller: str = Field(description="The model whose terms are all in the other.")
    larger: str = Field(description="The model with extra terms.")
    df: int = Field(description="Number of extra coefficients.")
    deviance: float | None = Field(None, description="Under a `family`: what they take off it.")
    f_statistic: float | None = Field(
        description="Under the larger model's `covariance`. For `binomial` and `poisson` it is "
        "χ² / df."
    )
    p_value: float | None = Field(description="Tests that the extra terms add nothing.")


class Comparison(Answer):
    models: list[RankedModel] = Field(description="Best first.")
    f_tests: list[NestedTest] = Field(description="One for each nested pair.")
    warnings: list[Notice] = Field(description="Why a value is null, or needs care.")

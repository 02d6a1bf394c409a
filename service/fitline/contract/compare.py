"""Models side by side."""

from pydantic import Field

from fitline.contract.base import Answer, Notice
from fitline.contract.options import Solver


class RankedModel(Answer):
    model_id: str = Field(description="The model.")
    name: str | None = Field(description="The model's name, if it has one.")
    version: int | None = Field(description="Its version under that name.")
    formula: str = Field(description="The model as fitted.")
    solver: Solver = Field(description="The solver that fitted it.")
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
    f_statistic: float | None = Field(description="Under the larger model's `covariance`.")
    p_value: float | None = Field(description="Tests that the extra terms add nothing.")


class Comparison(Answer):
    models: list[RankedModel] = Field(description="Best first.")
    f_tests: list[NestedTest] = Field(description="One for each nested pair.")
    warnings: list[Notice] = Field(description="Why a value is null, or needs care.")

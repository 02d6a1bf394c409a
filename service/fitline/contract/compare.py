"""Models side by side."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fitline.contract.base import Answer, Notice
from fitline.contract.options import ConfidenceLevel, ReadOptions, Solver, Unseen

MAX_COMPARED = 50
TableFormat = Literal["html", "markdown", "csv"]
Loss = Literal["squared_error", "absolute_error", "deviance"]
WITH_ROWS = ("loss", "scale", "unseen", "cluster", "order_by", "level")


class CompareOptions(ReadOptions):
    model_ids: list[str] = Field(
        min_length=2,
        max_length=MAX_COMPARED,
        description="Each an ID, a `name`, `name@3` or `name@live`. With rows, the first is the "
        "champion. Without, they must have been fitted on the same rows to be ranked.",
    )
    format: Literal["json", TableFormat] | None = Field(
        None,
        description="Any but `json` gives the coefficients side by side, in place of the ranking. "
        "Default: what `Accept` asks for, or else `json`.",
    )
    labels: list[Annotated[str, Field(max_length=200)]] | None = Field(
        None, description="For the table: a heading for each model. Default: its name, or number."
    )
    loss: Loss | None = Field(
        None,
        description="With rows: what the models are judged by. Default: `deviance` if all have one "
        "`family` other than `gaussian`, or else `squared_error`.",
    )
    scale: Literal["model", "original", "original_mean"] | None = Field(
        None,
        description="With rows: as in /predict, for the models of a transformed target. Default: "
        "`original`, or `original_mean` for a model that was fitted with that `scale`.",
    )
    unseen: Unseen | None = Field(
        None,
        description="With rows: as in /predict. Default: each model's own, but `skip` for `error`.",
    )
    cluster: str | None = Field(
        None,
        description="With rows: the column whose groups err together. Default: the models'.",
    )
    order_by: str | None = Field(
        None, description="With rows: the column that orders them in time. Default: the models'."
    )
    level: ConfidenceLevel | None = Field(
        None, description="With rows: the confidence level of each difference. Default: 0.95."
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
    aic: float | None = Field(description="Lower is better. Null with rows, or if it has none.")
    delta_aic: float | None = Field(description="AIC less the best AIC.")
    akaike_weight: float | None = Field(description="The model's share of the evidence.")
    bic: float | None = Field(description="Like AIC, but harder on extra terms.")
    adj_r2: float | None = Field(description="Adjusted R².")
    cv_rmse: float | None = Field(description="Cross-validated error, if fitted with `cv`.")
    seconds: float = Field(description="Time that the fit took.")
    excess_loss: float | None = Field(description="RSS over the least that its terms allow, − 1.")
    loss: float | None = Field(None, description="With rows: its mean loss. Lower is better.")
    rmse: float | None = Field(None, description="With rows: its root mean squared error.")
    mae: float | None = Field(None, description="With rows: its mean absolute error.")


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


class Difference(Answer):
    champion: str = Field(description="The model that comes earlier in `model_ids`.")
    challenger: str = Field(description="The later one.")
    estimate: float | None = Field(
        description="The challenger's mean loss less the champion's. Below 0 is better."
    )
    std_error: float | None = Field(description="From the rows' paired differences.")
    ci_low: float | None = Field(description="The lower end of its interval, at `level`.")
    ci_high: float | None = Field(description="The upper end.")
    p_value: float | None = Field(description="Tests that the two are equally good.")
    outcome: Literal["better", "worse", "same", "undecided"] = Field(
        description="Of the challenger. With more than two models it allows for the number of "
        "pairs, by Holm's method. `same` means the same predictions."
    )


class Scoring(Answer):
    n_obs: int = Field(description="The rows that every model could predict.")
    rows_dropped: int = Field(description="The rest of those sent.")
    target: str = Field(description="What the losses are losses of.")
    loss: Loss = Field(description="What the models are judged by.")
    level: float = Field(description="Confidence level of the intervals.")
    covariance: Literal["classical", "cluster", "serial"] = Field(
        description="How the intervals take the rows to be related."
    )


class Comparison(Answer):
    models: list[RankedModel] = Field(description="Best first.")
    f_tests: list[NestedTest] = Field(description="One for each nested pair. None with rows.")
    scoring: Scoring | None = Field(None, description="With rows: how the models were scored.")
    differences: list[Difference] | None = Field(
        None, description="With rows: one for each pair, those with the first model first."
    )
    conclusion: str | None = Field(
        None, description="With rows: whether any model really beats the first, in plain words."
    )
    warnings: list[Notice] = Field(description="Why a value is null, or needs care.")

"""How well a model fits."""

from pydantic import Field

from fitline.contract.base import Answer, ModelAnswer
from fitline.contract.options import Scale


class Errors(Answer):
    n_obs: int = Field(description="Rows scored.")
    rss: float | None = Field(description="Residual sum of squares.")
    tss: float | None = Field(description="Total sum of squares.")
    mse: float | None = Field(description="Mean squared error, RSS / n.")
    rmse: float | None = Field(description="Square root of `mse`.")
    mae: float | None = Field(description="Mean absolute error.")
    r2: float | None = Field(description="1 − RSS / TSS. On new rows it may be negative.")
    deviance: float | None = Field(None, description="Under a `family`: its residual deviance.")
    mean_deviance: float | None = Field(None, description="`deviance` over the sum of weights.")
    log_loss: float | None = Field(None, description="For `binomial`: mean −ln p of a trial.")
    brier: float | None = Field(None, description="For `binomial`: mean squared error of a trial.")
    auc: float | None = Field(
        None, description="For `binomial`: the chance that a 1 gets a higher probability than a 0."
    )


class HeldOutMetrics(Errors):
    rows_skipped: int = Field(description="Held-out rows not scored: 0, except in older models.")
    scale: Scale = Field(
        "model",
        description="`model`, as for `metrics`, unless a transformed target was turned back.",
    )


class Metrics(Errors):
    df_model: int | float | None = Field(
        description="Coefficients estimated, the intercept aside. A smooth counts for its `edf`."
    )
    df_resid: int | float | None = Field(description="Rows less coefficients estimated.")
    ess: float | None = Field(description="Explained sum of squares, TSS − RSS.")
    rse: float | None = Field(description="Residual standard error, √(RSS / df_resid).")
    adj_r2: float | None = Field(description="R² adjusted for the number of coefficients.")
    within_r2: float | None = Field(
        None, description="With absorbed effects: the share that the terms explain of what is left."
    )
    f_statistic: float | None = Field(
        description="Tests that every slope is zero. For `binomial` and `poisson` it is χ² / df."
    )
    f_p_value: float | None = Field(description="The p-value of `f_statistic`.")
    log_likelihood: float | None = Field(description="The log-likelihood, ln L.")
    aic: float | None = Field(description="2K − 2 ln L. K counts any dispersion, as in R.")
    aicc: float | None = Field(description="AIC corrected for small samples.")
    bic: float | None = Field(description="K ln n − 2 ln L.")
    null_deviance: float | None = Field(
        None, description="Under a `family`: the deviance with only the intercept and offsets."
    )
    deviance_explained: float | None = Field(None, description="1 − deviance / null_deviance.")
    dispersion: float | None = Field(
        None, description="What standard errors assume: 1, or for `gamma` Pearson's estimate."
    )


class Smooth(Answer):
    term: str = Field(description="`s(x)`, `s(x):g`, `s(x, z)`, …")
    edf: float = Field(
        description="Effective degrees of freedom: 1 for a straight line, more for a curve, and 0 "
        "for a term that was shrunk away."
    )
    test_df: int | None = Field(description="The degrees of freedom of `f_statistic`.")
    f_statistic: float | None = Field(description="Under the fit's `covariance`.")
    p_value: float | None = Field(description="Approximate test that the term is zero throughout.")


class TrainingMetrics(Metrics, ModelAnswer):
    """The metrics of the training fit."""

    smooths: list[Smooth] | None = Field(None, description="One entry for each `s()` term.")


class Score(Errors, ModelAnswer):
    """The metrics of a model on rows that the caller sent."""

    rows_dropped: int = Field(description="Rows that could not be scored.")
    scale: Scale = Field(description="The scale on which errors were measured.")

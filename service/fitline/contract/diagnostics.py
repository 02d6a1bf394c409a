"""What may be wrong with a model."""

from typing import Any, Literal

from pydantic import Field

from fitline.contract.base import Answer, ModelAnswer

VifLevel = Literal["ok", "watch", "high", "severe"]


class Vif(Answer):
    term: str = Field(description="A term of the formula; a category is one term.")
    vif: float | None = Field(description="Generalised variance inflation factor.")
    df: int = Field(description="The term's number of coefficients, aliased ones aside.")
    level: VifLevel = Field(
        description="Judges vif^(1/df): `ok` below 4, `watch` to 5, `high` to 10, `severe` above."
    )


class Correlation(Answer):
    terms: list[str] = Field(description="The order of the matrix's rows and columns.")
    matrix: list[list[float | None]] = Field(description="Pearson's r; null for a constant.")


class Collinearity(Answer):
    vif: list[Vif] = Field(description="How far the other terms inflate each term's variance.")
    correlation: Correlation = Field(description="Between the terms, or those most correlated.")
    condition_number: float | None = Field(description="Of the standardised design matrix.")
    aliased: list[str] = Field(description="Terms that earlier terms determine.")


class Quantiles(Answer):
    min: float = Field(description="The lowest residual.")
    q1: float = Field(description="The first quartile.")
    median: float = Field(description="The median.")
    q3: float = Field(description="The third quartile.")
    max: float = Field(description="The highest residual.")


class Significance(Answer):
    statistic: float | None = Field(description="The test statistic.")
    p_value: float | None = Field(description="Small values speak against the assumption.")


class Residuals(Answer):
    quantiles: Quantiles | None = Field(description="Of the residuals, times √weight.")
    durbin_watson: float | None = Field(description="Near 2 when neighbours are unrelated.")
    jarque_bera: Significance = Field(description="Tests that the residuals are normal.")
    breusch_pagan: Significance = Field(description="Tests for even spread (Koenker's form).")
    reset: Significance = Field(description="Ramsey's test for curvature, powers 2 and 3.")


class InfluentialRow(Answer):
    row: int = Field(description="0-based position among the rows as sent.")
    leverage: float = Field(description="How unusual the row's features are, from 0 to 1.")
    studentized_residual: float | None = Field(description="Externally studentized.")
    cooks_distance: float | None = Field(description="How far the fit moves without this row.")


class AnovaRow(Answer):
    term: str = Field(description="A term of the formula.")
    df: int = Field(description="The term's degrees of freedom.")
    sum_sq: float | None = Field(
        description="Type II sum of squares; under a `family`, of the deviance."
    )
    f_statistic: float | None = Field(description="Under the fit's `covariance`.")
    p_value: float | None = Field(description="Tests that the term adds nothing.")
    test: Literal["wald", "likelihood_ratio"] = Field(
        "wald", description="Under a `family`, small tables have `likelihood_ratio` tests."
    )


class RemedyEffect(Answer):
    before: float = Field(description="This model's error on held-out rows of a sample.")
    after: float = Field(description="The error on the same rows with the remedy.")
    metric: Literal["rmse", "deviance"] = Field(
        description="`rmse` is in the units that `/predict` answers in. Under a `family` it is "
        "the mean `deviance`."
    )
    n_held_out: int = Field(description="The rows that were scored.")


class Finding(Answer):
    code: str = Field(
        description="The kind of fault, such as `nonlinearity` or `clustered_errors`."
    )
    message: str = Field(description="The fault, what it harms, and what to do.")
    evidence: dict[str, Any] = Field(description="The figures behind the finding.")
    remedy: dict[str, Any] | None = Field(
        description="A JSON Merge Patch (RFC 7396) for the `/fit` request that treats the fault."
    )
    remedy_effect: RemedyEffect | None = Field(
        None, description="What the remedy did when it was tried; null if it changes no prediction."
    )
    treated: bool = Field(description="True when the coefficient table already allows for it.")


class Diagnostics(ModelAnswer):
    findings: list[Finding] = Field(description="Empty for a healthy model.")
    collinearity: Collinearity = Field(description="How far the terms overlap.")
    residuals: Residuals = Field(description="Tests of the assumptions about the errors.")
    influence: list[InfluentialRow] = Field(description="Up to 20 rows, highest Cook's first.")
    anova: list[AnovaRow] | None = Field(description="Type II F tests by term.")


class RowDiagnostics(ModelAnswer):
    """One entry for each row sent, in order; null for a row that cannot be scored."""

    fitted: list[float | None] = Field(description="The prediction, on the model's scale.")
    residual: list[float | None] = Field(description="Actual less fitted.")
    leverage: list[float | None] = Field(description="How unusual the row's features are.")
    studentized_residual: list[float | None] | None = Field(
        description="Null unless these are the rows that the model was fitted on."
    )
    cooks_distance: list[float | None] | None = Field(
        description="Null unless these are the rows that the model was fitted on."
    )
    robustness_weight: list[float | None] | None = Field(
        None, description="For `solver: robust`: from 1 on the fit to 0 for a row set aside."
    )

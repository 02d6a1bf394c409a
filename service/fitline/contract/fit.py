"""The answer to a fit."""

import math
import sys
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import Field

from fitline.contract.absorbed import Absorbed
from fitline.contract.auto import Auto
from fitline.contract.base import Answer, ModelAnswer
from fitline.contract.metrics import HeldOutMetrics, Metrics, Smooth
from fitline.contract.options import CovarianceKind, FamilyName, Solver
from fitline.contract.verdict import Verdict, VerdictCounts, VerdictReasons
from fitline.wording import quoted


def _under_a_family(description: str) -> Any:
    return Field(None, description=description, exclude_if=lambda value: value is None)


class RobustCoefficient(Answer):
    covariance: CovarianceKind = Field(description="A refit with this gives the same figures.")
    cluster: str | None = Field(description="For `cluster`: the column that groups rows.")
    lags: int | None = Field(description="For `hac`.")
    std_error: float | None = Field(description="Null where it rests on a single row.")
    t: float | None = Field(description="Estimate over standard error.")
    p_value: float | None = Field(description="Two-sided test that the coefficient is zero.")
    ci_low: float | None = Field(description="Lower end of the confidence interval.")
    ci_high: float | None = Field(description="Upper end of the confidence interval.")


def describe_errors(covariance: str, cluster: str | list[str] | None) -> str:
    if cluster is not None:
        return f"errors clustered by {quoted([cluster] if isinstance(cluster, str) else cluster)}"
    return "Newey-West errors" if covariance == "hac" else f"robust ({covariance.upper()}) errors"


class Coefficient(Answer):
    term: str = Field(description="`Intercept`, a column, `log(x)`, `x^2`, `species[Gentoo]`, …")
    estimate: float | None = Field(description="In the original units; null if aliased.")
    std_error: float | None = Field(description="Standard error under the fit's `covariance`.")
    t: float | None = Field(
        description="Estimate over standard error; a z value for `binomial` and `poisson`."
    )
    p_value: float | None = Field(description="Two-sided test that the coefficient is zero.")
    ci_low: float | None = Field(description="Lower end of the confidence interval.")
    ci_high: float | None = Field(description="Upper end of the confidence interval.")
    standardized: float | None = Field(
        description="The estimate in standard deviations of the target per one of the term. "
        "Under a `family`, the change in the linear predictor per one of the term."
    )
    robust: RobustCoefficient | None = Field(
        None,
        description="The figures to go by, when `covariance` was omitted and a finding rejects "
        "the classical errors.",
    )
    ratio: float | None = _under_a_family(
        "exp(estimate): an odds ratio for `binomial`, a rate ratio for `poisson`, and a ratio of "
        "means for `gamma`."
    )
    ratio_low: float | None = _under_a_family("exp(`ci_low`).")
    ratio_high: float | None = _under_a_family("exp(`ci_high`).")

    def led_by_robust(self) -> Self:
        """With the `robust` figures, if it has them, in place of the classical ones."""
        if self.robust is None:
            return self
        figures = self.robust.model_dump(include={"std_error", "t", "p_value", "ci_low", "ci_high"})
        if self.ratio is not None:
            ends = {"ratio_low": self.robust.ci_low, "ratio_high": self.robust.ci_high}
            figures |= {name: _exp(end) for name, end in ends.items()}
        return self.model_copy(update=figures)


def _exp(value: float | None) -> float | None:
    return None if value is None or value > math.log(sys.float_info.max) else math.exp(value)


class Cost(Answer):
    epoch: int = Field(description="Epochs run so far; 0 is the starting point.")
    cost: float = Field(description="RSS / 2n, in the target's units.")


class Training(Answer):
    method: str = Field(description="The update rule that ran.")
    converged: bool = Field(description="Whether `excess_loss` came within the tolerance.")
    epochs: int = Field(description="Passes over the rows.")
    updates: int = Field(description="Steps taken.")
    seconds: float = Field(description="Time spent descending.")
    learning_rate: float = Field(description="The rate given, or the one that the solver chose.")
    cost_history: list[Cost] = Field(description="The descent curve, in at most 1,000 points.")
    least_cost: float = Field(description="The cost at the least squares optimum.")
    excess_loss: float = Field(description="RSS over the least possible RSS, less 1.")


class CurvePoint(Answer):
    value: float = Field(description="The `alpha` or `n_components` tried.")
    rmse: float = Field(
        description="Cross-validated RMSE; under a `family`, the root of the mean deviance."
    )


class Tuning(Answer):
    parameter: Literal["alpha", "n_components"] = Field(description="What was chosen.")
    folds: int = Field(description="Number of folds.")
    curve: list[CurvePoint] = Field(description="The error of each value tried.")


class ExplainedVariance(Answer):
    component: int = Field(description="Counted from 1.")
    features: float = Field(description="This component's share of the features' variance.")
    target: float = Field(description="This component's share of the target's variance.")


class Regularization(Answer):
    alpha: float | None = Field(description="Strength of the penalty.")
    l1_ratio: float | None = Field(description="The lasso's share of the penalty.")
    n_components: int | None = Field(description="Components kept by `pcr` or `pls`.")
    effective_df: float = Field(description="Trace of the hat matrix.")
    explained_variance: list[ExplainedVariance] | None = Field(description="For `pcr` and `pls`.")
    tuning: Tuning | None = Field(description="Present when cross-validation chose the value.")


class SelectionStep(Answer):
    action: Literal["start", "drop", "add"] = Field(description="`start` is the full model.")
    term: str | None = Field(description="The term dropped or added back.")
    vif: float | None = Field(description="For `select: vif`: the VIF that condemned the term.")
    r2: float | None = Field(description="R² after this step.")
    r2_change: float | None = Field(description="What this step did to R².")
    aic: float | None = Field(description="AIC after this step.")
    bic: float | None = Field(description="BIC after this step.")


class Selection(Answer):
    method: Literal["vif", "aic", "bic"] = Field(description="The rule that chose the terms.")
    dropped: list[str] = Field(description="Terms that are not in the final model.")
    steps: list[SelectionStep] = Field(description="The search, in order.")


class RobustFit(Answer):
    scale: float = Field(description="The errors' size, which no minority of the rows can inflate.")
    r2: float | None = Field(description="R² with each row counted by its robustness weight.")
    n_set_aside: int = Field(description="Rows of no weight, as they are over 4.685 scales away.")
    rows_set_aside: list[int] = Field(description="The first 1,000 of those, counted from 0.")
    converged: bool = Field(description="Whether the fit settled.")


class FitSummary(Answer):
    created_at: datetime = Field(description="When the model was fitted.")
    solver: Solver = Field(description="The solver that ran.")
    family: FamilyName = Field("gaussian", description="The distribution of the target.")
    link: Literal["identity", "logit", "log"] = Field(
        "identity", description="The function of the mean that the terms add up to."
    )
    positive_level: str | None = Field(
        None, description="For a `binomial` target of words or booleans: the one that counts as 1."
    )
    formula: str = Field(description="The model as fitted, in R's notation.")
    target: str = Field(description="What is predicted, with its transform if it has one.")
    features: list[str] = Field(description="The columns that prediction needs, in `X`'s order.")
    n_obs: int = Field(description="Rows that the model was fitted on.")
    rows_dropped: int = Field(description="Rows lost to gaps, a weight of zero or `exclude_rows`.")
    covariance: Literal[CovarianceKind, "mm"] | None = Field(
        description="How standard errors were estimated. `mm` is the sandwich of `solver: robust`."
    )
    level: float = Field(description="Confidence level of the coefficient table.")
    coefficients: list[Coefficient] = Field(
        description="One entry for each coefficient, but for those of `s()` terms."
    )
    smooths: list[Smooth] | None = Field(None, description="One entry for each `s()` term.")
    absorbed: Absorbed | None = Field(None, description="For a formula with effects after a `|`.")
    metrics: Metrics = Field(description="The fit on the training rows.")
    test_metrics: HeldOutMetrics | None = Field(description="The fit on `test_size`'s rows.")
    cv_metrics: HeldOutMetrics | None = Field(description="Pooled over `cv`'s held-out folds.")
    training: Training | None = Field(description="For the descent solvers.")
    regularization: Regularization | None = Field(description="For the shrinking solvers.")
    robust_fit: RobustFit | None = Field(None, description="For `solver: robust`.")
    selection: Selection | None = Field(description="What `select` did.")
    auto: Auto | None = Field(None, description="What `auto` chose, and what that gained.")
    by: list[str] | None = Field(None, description="The columns that name a group.")
    n_groups: int | None = Field(None, description="With `by`: how many groups have a model.")
    n_borrowed: int | None = Field(None, description="How many borrow from the pooled rows.")
    group_verdicts: VerdictCounts | None = Field(None, description="The groups, by verdict.")
    pooled_metrics: Metrics | None = Field(
        None, description="With `by`: of the one model for all rows, which `coefficients` shows."
    )
    findings: list[str] = Field(description="Codes of the faults that `/diagnostics` explains.")


class FitResult(FitSummary, ModelAnswer):
    """A fitted model."""

    verdict: Verdict = Field(description="What the model can be trusted for.")
    verdict_reasons: VerdictReasons = Field(description="Why, for each part of `verdict`.")


class Links(Answer):
    report: str = Field(description="The path of a page with the verdict, findings and plots.")
    diagnostics: str = Field(description="The path of the findings as JSON.")


class StoredFit(FitResult):
    """A fitted model, as the service holds it."""

    links: Links = Field(description="Where to look next.")

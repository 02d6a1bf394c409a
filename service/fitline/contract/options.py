"""What a caller may ask for, apart from the rows themselves."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema, field_validator, model_validator

from fitline.wording import listing

CovarianceKind = Literal["classical", "hc0", "hc1", "hc2", "hc3", "cluster", "hac"]
FamilyName = Literal["gaussian", "binomial", "poisson", "gamma"]
Scale = Literal["model", "original", "original_mean", "link"]
IntervalMethod = Literal["calibrated", "classical"]
Unseen = Literal["error", "skip", "average"]
ConfidenceLevel = Annotated[float, Field(gt=0, lt=1)]
RowNumber = Annotated[int, Field(ge=0, le=2**53, strict=True)]
Limits = Annotated[list[float | str | None], Field(min_length=2, max_length=2)]

_DESCENT = ("covariance", "select", "standardize", "learning_rate", "max_epochs", "tolerance")
# Each solver, and the options that it takes beyond those that all do.
SOLVERS: dict[str, tuple[str, ...]] = {
    "ols": ("covariance", "select"),
    "batch": _DESCENT,
    "sgd": _DESCENT,
    "minibatch": (*_DESCENT, "batch_size"),
    "ridge": ("standardize", "alpha"),
    "lasso": ("standardize", "alpha"),
    "elastic_net": ("standardize", "alpha", "l1_ratio"),
    "pcr": ("standardize", "n_components"),
    "pls": ("standardize", "n_components"),
    "robust": (),
}
# Any text in an answer, since a stored model may name a later release's solver.
Solver = Annotated[str, WithJsonSchema({"enum": list(SOLVERS), "type": "string"})]
_CHOSEN_BY_AUTO = {"solver": "ols", "select": None, "fit_intercept": True, "searched": None}


def option_needs(for_solver: str = "ols") -> dict[str, tuple[str, list[str]]]:
    """option → (the option that it depends on, the values under which it has a use)

    An option comes before those that depend on it."""
    needs: dict[str, tuple[str, list[str]]] = {}
    for solver, options in SOLVERS.items():
        for option in options:
            needs.setdefault(option, ("solver", []))[1].append(solver)
    # A solver that has no standard errors still keeps clusters whole in its folds.
    if "covariance" in SOLVERS[for_solver]:
        needs["cluster"] = ("covariance", ["cluster"])
    return needs | {"max_vif": ("select", ["vif"]), "lags": ("covariance", ["hac"])}


def row_numbers(texts: list[str]) -> list[int | str]:
    """`3,17` or `[3, 17]`, from a form or a flag. What is no number is left to be refused."""
    words = " ".join(texts).strip("[] ").replace(",", " ").split()
    return [int(word) if re.fullmatch("-?[0-9]{1,20}", word) else word for word in words]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class ReadOptions(Options):
    """How to read a table whose spelling is ambiguous."""

    sheet: str | None = Field(None, description="The worksheet to read from a workbook.")
    separator: Literal[",", ";", "|", "tab", "space"] | None = Field(
        None, description="What separates a CSV file's cells. Default: the file shows it."
    )
    header_row: int | None = Field(
        None,
        ge=1,
        le=1000,
        description="The file's line or the sheet's row, from 1, that holds the column names. "
        "Default: the first below any title.",
    )
    column_names: list[str] | None = Field(
        None, min_length=1, description="Names for the columns of a file that has no header."
    )
    encoding: str | None = Field(
        None,
        max_length=40,
        description="The file's text encoding, such as `cp1250`. Default: the file shows it.",
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark. Needed only when the table does not show it."
    )
    date_order: Literal["dmy", "mdy"] | None = Field(
        None, description="Whether 03/04/2025 is day first or month first, when no date shows it."
    )


class FitOptions(ReadOptions):
    target: str | None = Field(
        None, description="The column to predict. With `X` and `y`, a name for `y`."
    )
    features: list[str] | None = Field(
        None, description="The columns to predict from. Default: all the others."
    )
    formula: str | None = Field(
        None,
        description="The model in R's notation, such as `log(price) ~ carat + cut`. "
        "Takes the place of `target` and `features`.",
    )
    auto: bool | None = Field(
        None,
        description="Choose the terms, the family, a log scale and the penalty by held-out error, "
        "and fill gaps. `features`, or a formula's columns, are the candidates.",
    )
    searched: bool | None = Field(
        None,
        description="The terms were chosen on these same rows, as by `auto` or a remedy. The "
        "verdict then doubts the p-values.",
    )
    family: FamilyName | None = Field(
        None,
        description="`binomial` for yes or no and for shares, `poisson` for counts, `gamma` for "
        "skewed amounts. Default: `binomial` for two words or booleans, or else `gaussian`.",
    )
    solver: Solver = Field(
        "ols",
        description="`ols` is exact. `batch`, `sgd` and `minibatch` reach the same answer by "
        "gradient descent. `robust` sets outliers aside. The others shrink the coefficients, which "
        "treats collinearity.",
    )
    fit_intercept: bool = Field(True, description="False forces the fit through the origin.")
    categorical: list[str] | None = Field(
        None, description="Columns to treat as categories although they hold numbers."
    )
    weights: str | None = Field(
        None,
        description="A column of precision weights, or an expression such as `1/x^2`. "
        "Rows of weight zero are removed.",
    )
    by: list[str] | None = Field(
        None,
        min_length=1,
        max_length=10,
        description="Columns whose values name a group. Each group gets a model of its own.",
    )
    min_group_size: int | None = Field(
        None,
        ge=1,
        le=2**53,
        description="With `by`: a group of fewer rows borrows from the pooled rows. Default: twice "
        "the coefficients, and at least 3 more than them.",
    )
    missing: Literal["drop", "error", "fill"] | None = Field(
        None,
        description="What to do with gaps: `drop` the row, refuse with an `error`, or `fill` "
        "numbers with the median and text with a level of its own. Default: drop, but refuse "
        "to lose over a quarter of the rows once that is more than ten.",
    )
    na_values: list[str] | dict[str, list[str]] | None = Field(
        None,
        description="The markers that mean missing, as one list or by column. Default: NA, N/A, "
        "NaN, null, ? and the like, and among numbers . and -. An empty cell is always missing. "
        "Also says whether a number such as -999 is a code for a gap.",
    )
    clip: dict[str, Limits] | None = Field(
        None,
        description='By feature, its lower and upper limit, such as {"age": [18, null]}. A value '
        "beyond one counts as that limit, in the fit and at prediction.",
    )
    exclude_rows: list[RowNumber] | None = Field(
        None,
        max_length=100_000,
        description="Rows to leave out of the fit and of its scores, counted from 0 as sent.",
    )
    min_level_count: int | None = Field(
        None, ge=1, description="Pool levels with fewer rows than this into `(other)`."
    )
    level: ConfidenceLevel = Field(0.95, description="Confidence level of the coefficient table.")
    covariance: CovarianceKind | None = Field(
        None,
        description="Standard errors: `classical` (default), `hc0` to `hc3` for uneven spread, "
        "`cluster` for grouped rows, `hac` (Newey-West) for time series.",
    )
    cluster: list[str] | str | None = Field(
        None,
        description="The column that groups rows, or two such columns. Standard errors allow for "
        "the groups, and hold-outs and folds keep each of the first column's whole.",
    )
    order_by: str | None = Field(
        None,
        description="The column of dates or numbers that orders rows in time. Serial statistics "
        "follow it, `test_size` holds out the latest rows, and `cv` trains only on the past.",
    )
    lags: int | None = Field(
        None, ge=0, le=10_000, description="For `hac`. Default: 4·(n/100)^(2/9), rounded down."
    )
    select: Literal["vif", "aic", "bic"] | None = Field(
        None, description="Drop collinear terms (`vif`), or search stepwise (`aic`, `bic`)."
    )
    max_vif: float | None = Field(
        None, gt=1, description="For `select: vif`: the highest VIF to keep. Default 5."
    )
    test_size: float | None = Field(
        None, gt=0, lt=1, description="Share of the rows to hold out and score as `test_metrics`."
    )
    cv: int | None = Field(
        None, ge=2, le=100, description="Number of folds to score as `cv_metrics`."
    )
    seed: int = Field(0, ge=0, le=2**53, description="Decides hold-outs, folds and shuffles.")
    standardize: bool | None = Field(
        None,
        description="Whether solvers other than `ols` work on standardised columns (default "
        "true). Coefficients always come back in the original units.",
    )
    learning_rate: float | None = Field(
        None,
        gt=0,
        description="For descent. Omitted, the solver tunes itself. Given, it runs the plain "
        "update θ ← θ − rate · mean((ŷ − y)·x) from zero.",
    )
    max_epochs: int | None = Field(
        None,
        ge=1,
        le=1_000_000,
        description="For descent: the most passes over the rows. Default: 100 to 5,000, "
        "fewer for larger tables.",
    )
    tolerance: float | None = Field(
        None,
        ge=0,
        description="For descent: stop at this `excess_loss`; 0 runs every epoch. "
        "Default: min(1e-6, 0.01 / df_resid).",
    )
    batch_size: int | None = Field(
        None, ge=1, le=10**9, description="For `minibatch`: rows in each update. Default 32."
    )
    alpha: float | None = Field(
        None,
        ge=0,
        le=1e100,
        description="Strength of the penalty for `ridge`, `lasso` and `elastic_net`. "
        "Default: chosen by cross-validation.",
    )
    l1_ratio: float | None = Field(
        None, ge=0, le=1, description="For `elastic_net`: the lasso's share. Default 0.5."
    )
    n_components: int | None = Field(
        None, ge=1, description="For `pcr` and `pls`. Default: chosen by cross-validation."
    )
    scale: Scale | None = Field(
        None,
        description="What /predict and /metrics answer in when their request names no `scale`. "
        "Default: `model`.",
    )
    keep_sample: bool = Field(
        True, description="False keeps no row-level values, so plots of points are unavailable."
    )

    def given(self) -> dict[str, Any]:
        """These options alone, since a subclass may carry the rows, which a model must not keep."""
        return {n: v for n in FitOptions.model_fields if (v := getattr(self, n)) is not None}

    @property
    def clusters(self) -> list[str]:
        return [self.cluster] if isinstance(self.cluster, str) else self.cluster or []

    @field_validator("cluster", mode="before")
    @classmethod
    def _one_or_two_clusters(cls, cluster: object) -> object:
        names = cluster if isinstance(cluster, list) else [cluster]
        if cluster is not None and not (0 < len(names) < 3 and {*map(type, names)} == {str}):
            raise ValueError("Input should be a column's name, or a list of two")
        return names[0] if len(names) == 1 else names

    @field_validator("solver", mode="before")
    @classmethod
    def _known_solver(cls, solver: object) -> object:
        if solver not in list(SOLVERS):
            *others, last = map(repr, SOLVERS)
            raise ValueError(f"Input should be {', '.join(others)} or {last}")
        return solver

    @model_validator(mode="after")
    def _refuse_unused_options(self) -> Self:
        takes_covariance = "covariance" in SOLVERS[self.solver]
        if self.cluster is not None and self.covariance is None and takes_covariance:
            vars(self)["covariance"] = "cluster"  # The model is frozen.
        for option, (parent, values) in option_needs(self.solver).items():
            if getattr(self, option) is not None and getattr(self, parent) not in values:
                raise ValueError(
                    f"`{option}` is used only when `{parent}` is one of {listing(values)}. "
                    f"Remove `{option}` or change `{parent}`."
                )
        if self.min_group_size is not None and self.by is None:
            raise ValueError("`min_group_size` is used only with `by`. Remove it, or add `by`.")
        if self.covariance == "cluster" and self.cluster is None:
            raise ValueError("`covariance: cluster` needs `cluster`, the column that groups rows.")
        for option, default in _CHOSEN_BY_AUTO.items():
            if self.auto and getattr(self, option) != default:
                raise ValueError(f"`auto` cannot be combined with `{option}`. Remove one of them.")
        if self.formula is not None and (self.target is not None or self.features is not None):
            raise ValueError("Name the model by `formula` or by `target` and `features`, not both.")
        return self


class ScoreOptions(ReadOptions):
    unseen: Unseen | None = Field(
        None,
        description="What to do with a row whose category or group the model never saw: refuse "
        "with an `error`, `skip` the row, or score it as the `average` level, with a wider "
        "interval. Default: `average` for a model that `auto` chose, or else `error`.",
    )
    scale: Scale | None = Field(
        None,
        description="With a transformed target such as `log(price)`: `model` answers on that "
        "scale, `original` gives the median in the target's own units, and `original_mean` "
        "the mean (Duan's smearing). Under a `family`, `model` gives the mean or probability, and "
        "`link` the linear predictor. Default: the `scale` of the fit, or else `model`.",
    )


class PredictOptions(ScoreOptions):
    interval: Literal["confidence", "prediction"] | None = Field(
        None,
        description="Adds `lower` and `upper`: `confidence` bounds the mean response, "
        "`prediction` a single new observation.",
    )
    interval_method: IntervalMethod | None = Field(
        None,
        description="For a prediction interval: `calibrated` follows the errors made on left-out "
        "rows, and `classical` assumes even, normal errors. Default: classical where the checks "
        "accept that, else calibrated.",
    )
    level: ConfidenceLevel | None = Field(
        None, description="Confidence level of the interval. Default: the level of the fit."
    )
    explain: bool = Field(False, description="Adds each term's contribution to each prediction.")
    solve_for: str | None = Field(
        None,
        description="A numeric feature to read the curve backwards for. Rows carry the target in "
        "its place, and `predictions`, `lower` and `upper` are that feature's values.",
    )
    keep: list[str] | None = Field(
        None,
        max_length=1000,
        description="Columns to hand back as they were sent: in `kept`, and as the first columns "
        "of a CSV answer. `*` keeps all.",
    )
    spreadsheet: bool = Field(
        False,
        description="Writes a CSV answer for Excel and the like to open: marked as UTF-8, and with "
        "the semicolons or tabs and the decimal mark of the rows that were sent.",
    )

    @model_validator(mode="after")
    def _refuse_unused_options(self) -> Self:
        if self.explain and self.solve_for is not None:
            raise ValueError("`explain` cannot be combined with `solve_for`. Remove one of them.")
        if self.interval_method == "calibrated" and self.interval != "prediction":
            raise ValueError("`interval_method: calibrated` needs `interval: prediction`.")
        if self.interval_method and self.interval is None:
            raise ValueError("`interval_method` is used only with an `interval`.")
        return self

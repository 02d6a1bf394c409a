"""The groups of a model that was fitted with `by`."""

from typing import Literal

from pydantic import Field

from fitline.contract.base import Answer, ModelAnswer
from fitline.contract.fit import Coefficient
from fitline.contract.metrics import HeldOutMetrics, Metrics
from fitline.contract.verdict import Verdict, VerdictReasons

Borrowed = Literal["too_few_rows", "constant_target", "singular", "nearly_singular"]
SORT_HELP = (
    "`key`, `n_obs`, `r2`, `rmse`, `mae`, `test_rmse`, `cv_rmse`, `verdict`, one of the verdict's "
    "parts, or `estimate:` and a term. A leading `-` puts the greatest or gravest first."
)
GROUP_HELP = "For a model with `by`: one group's value of each of those columns, in their order."


class Group(Answer):
    key: dict[str, str] = Field(description="Its value of each column of `by`, as text.")
    n_obs: int = Field(description="Rows that it was fitted on.")
    borrowed: Borrowed | None = Field(
        description="Why it borrows from the pooled rows; null if it stands on its own."
    )
    coefficients: list[Coefficient] = Field(description="Its own equation.")
    metrics: Metrics = Field(description="The fit on its training rows.")
    test_metrics: HeldOutMetrics | None = Field(description="On its rows among `test_size`'s.")
    cv_metrics: HeldOutMetrics | None = Field(description="On its rows in `cv`'s held-out folds.")
    findings: list[str] = Field(description="Codes of the faults that were found in it.")
    verdict: Verdict = Field(description="What its model can be trusted for.")
    verdict_reasons: VerdictReasons = Field(description="Why, for each part of `verdict`.")


class GroupList(ModelAnswer):
    by: list[str] = Field(description="The columns that name a group.")
    n_groups: int = Field(description="How many the model has, on all pages.")
    groups: list[Group] = Field(description="One page of them.")
    next_cursor: int | None = Field(description="Gives the next page; null on the last.")

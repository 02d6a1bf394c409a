"""How much a feature matters, and hypotheses about coefficients."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fitline.contract.base import Answer, ModelAnswer
from fitline.contract.options import ConfidenceLevel, ReadOptions, Scale, Unseen
from fitline.limits import MAX_HYPOTHESES, MAX_HYPOTHESIS_LENGTH

Value = float | str | bool
Hypothesis = Annotated[str, Field(max_length=MAX_HYPOTHESIS_LENGTH)]
RatioKind = Literal["odds", "rates", "means", "medians"]
_ABOUT_A_VARIABLE = ("by", "at", "contrasts", "scale", "unseen")


class EffectsOptions(ReadOptions):
    variable: str | None = Field(
        None,
        description="The feature to ask about. A number gives slopes; a category gives adjusted "
        "means and their differences. A part of the formula, such as `log(x)` or `month(d)`, "
        "will do too.",
    )
    by: list[str] | str | None = Field(
        None,
        description="Categories, for each of whose levels to answer. With rows, each level is "
        "averaged over its own rows.",
    )
    at: dict[str, list[Value] | Value] | None = Field(
        None,
        description='By feature, the values at which to answer, such as {"age": [30, 60]}. '
        "Default: a number stands at its mean, and a category's levels count equally.",
    )
    contrasts: Literal["pairwise", "none"] | None = Field(
        None, description="Which differences between the means to give. Default: pairwise."
    )
    hypotheses: list[Hypothesis] | None = Field(
        None,
        min_length=1,
        max_length=MAX_HYPOTHESES,
        description="In place of `variable`: linear equations in the coefficients, such as "
        "`a = b` or `2*c = 1`, to test singly and jointly.",
    )
    level: ConfidenceLevel | None = Field(
        None, description="Confidence level of the intervals. Default: the level of the fit."
    )
    scale: Scale | None = Field(
        None, description="What to answer in, as for predictions. Default: as they do."
    )
    unseen: Unseen | None = Field(
        None, description="For a row whose category the model never saw, as for predictions."
    )

    @model_validator(mode="after")
    def _asks_one_question(self) -> Self:
        if (self.variable is None) == (self.hypotheses is None):
            raise ValueError("Send either `variable` or `hypotheses`.")
        for option in _ABOUT_A_VARIABLE if self.hypotheses else ():
            if getattr(self, option) is not None:
                raise ValueError(f"`{option}` is used only with `variable`.")
        return self


def _if_any(description: str) -> Any:
    return Field(None, description=description, exclude_if=lambda value: value is None)


class Estimate(Answer):
    estimate: float | None = Field(description="Null if the training rows cannot tell.")
    std_error: float | None = Field(description="Standard error under the fit's `covariance`.")
    p_value: float | None = Field(description="Two-sided; for a contrast, adjusted as by Tukey.")
    ci_low: float | None = Field(description="Lower end of the confidence interval.")
    ci_high: float | None = Field(description="Upper end of the confidence interval.")


class Labelled(Answer):
    label: str = Field(description="`bmi | smoker = yes`, `FT`, `FT - CBT`, `a = b`, …")


class Effect(Estimate, Labelled):
    at: dict[str, float | str] | None = _if_any("This entry's values of `by` and `at`.")
    level: str | None = _if_any("Of a mean; for a contrast, the level that comes first.")
    versus: str | None = _if_any("For a contrast: the level whose mean is subtracted.")
    n_rows: int | None = _if_any("If rows were sent: how many this entry is averaged over.")
    ratio: Estimate | None = _if_any("The same effect as a multiple. `ratio_of` says of what.")


class JointTest(Answer):
    df: int = Field(description="The number of hypotheses that do not follow from the others.")
    df_resid: int | None = Field(description="Of the F distribution; null for a χ² test.")
    f_statistic: float | None = Field(description="Wald's statistic over `df`.")
    chi_squared: float | None = Field(description="Wald's statistic.")
    p_value: float | None = Field(description="Tests that all the hypotheses hold.")


class Effects(ModelAnswer):
    variable: str | None = _if_any("As the model spells it.")
    response: str = Field(description="What the estimates are in: `price`, `log(price)`, …")
    scale: Scale = Field(description="The scale of the estimates.")
    level: float = Field(description="Confidence level of the intervals.")
    ratio_of: RatioKind | None = _if_any("What each `ratio` is a ratio of.")
    held: dict[str, float | str] | None = _if_any("The numbers that stand at their means.")
    averaged: list[str] | None = _if_any("The features whose levels are averaged equally.")
    slopes: list[Effect] | None = _if_any("For a number: the change for each unit of it.")
    means: list[Effect] | None = _if_any("For a category: each level's adjusted mean.")
    contrasts: list[Effect] | None = _if_any("For a category: each later level less each earlier.")
    hypotheses: list[Effect] | None = _if_any("For each: its left side less its right.")
    joint: JointTest | None = _if_any("All the hypotheses at once.")

    @property
    def tables(self) -> dict[str, list[Effect]]:
        """The lists that this answer has entries in, by name."""
        names = ("slopes", "means", "contrasts", "hypotheses")
        return {name: entries for name in names if (entries := getattr(self, name))}

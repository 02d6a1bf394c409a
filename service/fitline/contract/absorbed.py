"""The effects that a formula absorbs, as in `y ~ x | firm + year`."""

from typing import Literal

from pydantic import Field

from fitline.contract.base import Answer, ModelAnswer
from fitline.contract.options import Options
from fitline.wording import count, listing, quote

MOST_ON_A_PAGE = 100_000


class AbsorbedFactor(Answer):
    name: str = Field(description="A column, or `a^b` for the pairs of two columns' levels.")
    n_levels: int = Field(description="Levels that have an effect, singletons included.")
    n_sets: int = Field(description="Disconnected sets of them. Effects compare only within one.")


class Absorbed(Answer):
    factors: list[AbsorbedFactor] = Field(description="In the formula's order.")
    intercept: float = Field(description="With each factor at its average level, of effect 0.")
    df: int = Field(description="Degrees of freedom that the effects and the intercept take.")
    singletons: int = Field(description="Rows that fix only their own effect. Not in `n_obs`.")

    def in_words(self) -> str:
        factors = (f"{quote(one.name)} ({count(one.n_levels, 'level')})" for one in self.factors)
        return f"The effects of {listing(factors)} are absorbed."


class AbsorbedLevel(Answer):
    factor: str = Field(description="The factor's name.")
    level: str = Field(description="The level, as text.")
    effect: float = Field(description="What it adds to a prediction, beside the average level.")
    n_obs: int = Field(description="Its training rows, singletons included.")
    set: int = Field(description="Its set, counted from 0 within the factor.")


class AbsorbedLevels(ModelAnswer):
    """A page of a model's absorbed effects."""

    intercept: float = Field(description="Add it and the terms to one effect from each factor.")
    levels: list[AbsorbedLevel] = Field(description="One page, a factor at a time.")
    total: int = Field(description="Levels on all pages.")
    next_cursor: int | None = Field(description="The next page's `cursor`; null on the last.")


class LevelChoice(Options):
    factor: str | None = Field(None, description="Lists only this factor's levels.")
    sort: Literal["level", "effect", "-effect", "n_obs", "-n_obs"] = Field(
        "level", description="The order within each factor. A minus puts the largest first."
    )

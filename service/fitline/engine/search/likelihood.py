"""Trials under a family: least squares on working rows, reweighted until the fit settles."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from fitline.engine.blocks import Block
from fitline.engine.families.family import Binomial, Family
from fitline.engine.families.working import Working
from fitline.engine.linalg import Vector
from fitline.engine.search.design import Rows
from fitline.engine.search.trial import Trial

T = TypeVar("T", bound=Trial)
_MOST_STEPS = 12
# Of a step in the linear predictor: the longest for a row, and one that is as good as none.
_LONGEST, _SETTLED = 4.0, 0.05
# After a longer step than this, the strengths and the held-out errors are only rough.
_ROUGH = 0.25
# Under separation some rows move by about 1 at every step.
_RUNNING_OFF = 0.5


@dataclass(frozen=True)
class Likelihood:
    family: Family
    rows: Rows  # with the target itself, and the caller's weights
    offset: Vector | float = 0.0  # all that η has beside a trial's terms

    @cached_property
    def y(self) -> Vector:
        """A hidden row has no target, and is given one that the family can hold."""
        return np.where(self.rows.seen, self.rows.y, self.rows.y[self.rows.seen].mean())

    @property
    def start(self) -> Vector:
        return self.family.link(self.family.start(self.y))

    def weighted(self, trial: T, eta: Vector) -> T:
        """The trial on the working rows at `eta`."""
        plain = Block(np.arange(len(eta)), (), self.y, self.rows.weights)
        working = Working(self.family, None).at(plain, eta)
        assert working.weights is not None
        rows = replace(self.rows, y=working.y - self.offset, weights=working.weights)
        vars(rows)["encode"] = self.rows.encode
        return trial.on(rows)

    @np.errstate(over="ignore", invalid="ignore")
    def settled(
        self, trial: T, eta: Vector, *, exact: bool, tunes: bool = False, shift: Vector | float = 0
    ) -> tuple[T, Vector, bool]:
        """Reweights a trial that was weighted at `eta`. Gives it, where it is weighted now, and
        whether it runs off, which only `exact` can tell. `shift` is added to its fitted values."""
        for _ in range(_MOST_STEPS):
            step = (trial.predictions + shift + self.offset - eta) * self.rows.seen
            length, longest = _length(trial, step), float(np.abs(step).max())
            moves = not longest <= _RUNNING_OFF
            if not math.isfinite(longest) or (length <= _SETTLED and not (exact and moves)):
                break
            # A long step may overshoot, so a row takes the whole of it only if it gains by that.
            near, eta = eta + step.clip(-_LONGEST, _LONGEST), eta + step
            far = (np.abs(step) > _LONGEST).nonzero()[0]
            if len(far):
                whole, part = (self.family.deviance(self.y[far], one[far]) for one in (eta, near))
                eta[far] = np.where(whole <= part, eta[far], near[far])
            trial = self.weighted(trial, eta)
            trial = trial.retuned() if tunes and length > _ROUGH else trial
        return trial, eta, moves


def _length(trial: Trial, step: Vector) -> float:
    weights = trial.design.rows.weights
    return math.sqrt(weights @ np.square(step) / weights.sum())


@dataclass(frozen=True, kw_only=True)
class FamilyTrial(Trial):
    """A change is first judged one Newton step from the model that it changes, which needs no new
    cross products. `predictions` and `held_out` are on the link's scale, less the offset."""

    likelihood: Likelihood
    eta: Vector = field(repr=False)  # where the rows are weighted
    by_deviance: bool  # or else `rmse` stays in the units of y, to be set beside a gaussian's
    is_separated: bool = False

    @classmethod
    def like(cls, trial: Trial, likelihood: Likelihood, *, by_deviance: bool) -> "FamilyTrial":
        """The same terms under a family."""
        eta, target = likelihood.start, replace(trial.target, logged=False)
        own = cls(
            *(trial.design, target, trial.log_strengths, trial.log_ridge),
            likelihood=likelihood,
            eta=eta,
            by_deviance=by_deviance,
        )
        return likelihood.weighted(own, eta).retuned().settled()

    def settled(self) -> Self:
        may_run_off = self.log_ridge is None and not self.likelihood.family.has_dispersion
        trial, eta, moves = self.likelihood.settled(self, self.eta, exact=may_run_off, tunes=True)
        if trial is self and not self.is_separated:
            return self
        return trial.sharing(eta=eta, is_separated=moves and may_run_off)

    @property
    def is_rough(self) -> bool:
        return _length(self, self.predictions + self.likelihood.offset - self.eta) > _ROUGH

    @property
    def family(self) -> Family:
        return self.likelihood.family

    @cached_property
    def dispersion(self) -> float:
        """As a fit takes it, so that the two choose the same strengths."""
        family, rows = self.family, self.likelihood.rows
        if not family.has_dispersion:
            return 1.0
        deviance = rows.weights @ family.deviance(self.likelihood.y, self.eta)
        unit = rows.weights.sum() / rows.n
        mean = deviance / unit / max(1, rows.n - self.is_free.sum())
        # The first working rows are the targets' logs, and have no deviance yet.
        return float(unit * family.likeliest_dispersion(mean)) if mean > 1e-12 else 0.0

    @property
    def least_variance(self) -> float:
        """A rare outcome has a small deviance, which makes a fall in it no surer."""
        likelihood, weights = self.likelihood, self.likelihood.rows.weights
        unit = float(weights.sum() / likelihood.rows.n)
        if isinstance(self.family, Binomial) and np.isin(likelihood.rows.y, (0, 1)).all():
            return unit
        return 0.0 if self.family.has_dispersion else min(1.0, unit)

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")
    def losses(self) -> Vector:
        """The held-out deviances, weighted."""
        likelihood, rows = self.likelihood, self.likelihood.rows
        deviances = self.family.deviance(likelihood.y, self.held_out + likelihood.offset)
        return np.asarray(rows.weights[rows.scored] * deviances[rows.scored])

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")
    def losses_in_units(self) -> Vector:
        rows = self.likelihood.rows
        if self.by_deviance:
            return (
                self.losses / float(rows.weights[rows.scored].mean())
                if len(self.losses)
                else self.losses
            )
        errors = rows.y - self.family.mean(self.held_out + self.likelihood.offset)
        return np.asarray(rows.weights[rows.scored] * np.square(errors[rows.scored]))

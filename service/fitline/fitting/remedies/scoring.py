"""The held-out errors of a changed model, as a caller of `/predict` would meet them."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from fitline.design.target_scale import LOG_RATES, Smearing, TargetScale
from fitline.engine.blocks import Block
from fitline.engine.families.family import Family
from fitline.engine.families.sample import HeldRows
from fitline.engine.linalg import Vector
from fitline.engine.search.likelihood import Likelihood
from fitline.engine.search.trial import Trial
from fitline.engine.summary import merge_all, summarise
from fitline.engine.validation import held_out_predictions
from fitline.fitting.remedies.stand_in import StandIn

OVERDISPERSED = 2.0


@dataclass
class Scorer:
    stand_in: StandIn
    _known: dict[int, tuple[Trial, Vector]] = field(default_factory=dict)

    @property
    def metric(self) -> Literal["rmse", "deviance"]:
        return "deviance" if self.stand_in.found.family else "rmse"

    def error(self, losses: Vector) -> float:
        """As in the metrics, a mean deviance is over the sum of the weights."""
        mean = float(losses.mean())
        return mean / float(self._weights.mean()) if self.stand_in.found.family else math.sqrt(mean)

    @cached_property
    def before(self) -> Vector:
        assert self.stand_in.model is not None
        return self.by_own_solver(self.stand_in.model)

    def losses(self, trial: Trial) -> Vector:
        """Of each row under the fit that left it out, weighted as the metrics are."""
        if id(trial) not in self._known:
            self._known[id(trial)] = trial, self._weights * self._unweighted(trial)
        return self._known[id(trial)][1]

    def by_own_solver(self, trial: Trial) -> Vector:
        """A ridge stands in for a shrinking solver in the search, but not in the score."""
        stand_in, found = self.stand_in, self.stand_in.found
        is_plain = not (len(trial.design.diagonals) or found.family) and trial.width > 1
        if found.solution.shrinkage and is_plain and stand_in.is_whole:
            return self._weights * self._in_units(self._refitted(trial), trial)
        return self.losses(trial)

    def under(self, family: Family, trial: Trial) -> Vector | None:
        """The squared errors of a gaussian model's terms in a family. None if it has no optimum."""
        stand_in, y = self.stand_in, self.stand_in.variables.raw_target
        if not stand_in.is_whole or family.outside(y).any():
            return None
        likelihood = self._likelihood(family, y)
        trial = likelihood.weighted(trial, eta := likelihood.start).retuned()
        trial, runs_off = self._settled(likelihood, trial, eta, exact=True)
        if runs_off and len(y) == stand_in.found.summary.n:
            return None
        dispersion = trial.design.rows.weights @ np.square(trial.design.rows.y - trial.predictions)
        if (
            stand_in.found.spec.penalties
            and not family.has_dispersion
            and dispersion > OVERDISPERSED * len(y)
        ):
            return None  # Its smooths would follow the noise, which this trial does not show.
        means = family.mean(stand_in.variables.with_offset(trial.held_out))
        return np.asarray(self._weights * np.square(y - means))

    @cached_property
    def _weights(self) -> Vector:
        """Not those of a family's working rows, nor of a robust fit."""
        weights = self.stand_in.variables.weights
        return np.ones(len(self.stand_in.sample.y)) if weights is None else weights

    def _unweighted(self, trial: Trial) -> Vector:
        stand_in, variables = self.stand_in, self.stand_in.variables
        if (family := stand_in.found.family) is None:
            return self._in_units(stand_in.held_out_by(trial), trial)
        eta = variables.with_offset(stand_in.fitted)
        trial = self._settled(self._likelihood(family, variables.y), trial, eta)[0]
        return family.deviance(variables.y, variables.with_offset(stand_in.held_out_by(trial)))

    def _in_units(self, predicted: Vector, trial: Trial) -> Vector:
        stand_in, found = self.stand_in, self.stand_in.found
        missed_by = stand_in.errors(predicted)
        if (scale := found.options.scale or "model") == "model":
            return np.square(missed_by)
        typical = 0.0 if found.spec.offsets else float(stand_in.variables.y.mean())
        back = TargetScale.of(found.spec.target, typical)
        errors = stand_in.rows.y - trial.predictions
        exponential = np.exp(errors * LOG_RATES.get(back.function, 0.0)).mean()
        smearing = Smearing(errors.mean(), np.square(errors).mean(), exponential)
        whole = stand_in.variables.with_offset(stand_in.variables.y - missed_by)
        predicted = back.median(whole) if scale == "original" else back.mean(whole, smearing)
        return np.square(stand_in.variables.raw_target - predicted)

    def _likelihood(self, family: Family, y: Vector) -> Likelihood:
        stand_in = self.stand_in
        # Both the offsets and the terms that are not refitted are outside the trial.
        outside = stand_in.variables.with_offset(stand_in.kept)
        return Likelihood(family, replace(stand_in.rows, y=y, weights=self._weights), outside)

    def _settled(
        self, likelihood: Likelihood, trial: Trial, eta: Vector, exact: bool = False
    ) -> tuple[Trial, bool]:
        shift = self.stand_in.fitted_by(trial) - trial.predictions - self.stand_in.kept
        trial, _, runs_off = likelihood.settled(trial, eta, exact=exact, shift=shift)
        return trial, runs_off

    def _refitted(self, trial: Trial) -> Vector:
        found, rows, intercept = self.stand_in.found, trial.design.rows, trial.target.centred
        columns = trial.design.times(np.eye(trial.width)[1:])
        y = np.log(rows.y) if trial.target.logged else rows.y
        whole = Block(self.stand_in.sample.rows, columns, y, rows.weights)
        blocks = [HeldRows(whole.take(rows.folds == fold)) for fold in range(len(rows.trains))]
        folds = [summarise(block) for block in blocks]
        estimator, shrinkage = found.estimator, found.solution.shrinkage
        if estimator.tunes and trial is not self.stand_in.model:
            factor = estimator.factorise(merge_all(folds), intercept)
            shrinkage = estimator.solve(factor, None, folds).shrinkage
        estimator, predicted = estimator.for_append(shrinkage), y.copy()
        for fold in np.flatnonzero(rows.trains.any(axis=1)):
            summary = merge_all([folds[at] for at in np.flatnonzero(rows.trains[fold])])
            line = estimator.solve(estimator.factorise(summary, intercept), None, ()).line
            predicted[rows.folds == fold] = held_out_predictions(blocks[fold], line)
        if trial.target.logged:
            return np.asarray(np.exp(predicted) * np.exp(y - predicted)[rows.scored].mean())
        return predicted

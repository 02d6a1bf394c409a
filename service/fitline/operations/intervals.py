"""Which interval a prediction gets, where it ends, and when not to take it at its word."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from fitline.contract.base import Notice
from fitline.contract.options import SOLVERS, IntervalMethod, PredictOptions, Scale
from fitline.engine.blocks import Block
from fitline.engine.calibration import Calibration, Predicted, rows_needed
from fitline.engine.families.intervals import Outcomes
from fitline.engine.inference.covariance import t_quantile
from fitline.engine.linalg import Vector
from fitline.errors import InvalidError
from fitline.model import Model
from fitline.operations.rows import rescale, target_scale
from fitline.wording import count, quote

_PREDICTION_HARMS = {
    "heteroscedasticity": "The errors are not equally spread (heteroscedasticity), so these "
    "prediction intervals are too narrow for some rows and too wide for others. Robust errors "
    "do not mend that; `weights` or a log target can.",
    "non_normal_residuals": "The errors are not normal, so these prediction intervals will miss "
    "their stated coverage, at least on one side.",
}
_CONFIDENCE_HARMS = {
    "heteroscedasticity": "The errors are not equally spread (heteroscedasticity), so these "
    "confidence intervals are off. Fit again with `covariance: hc3`.",
    "clustered_errors": "The rows of a group err together, so these confidence intervals are too "
    "narrow. Fit again with the `cluster` that the finding names.",
    "overdispersion": "The target varies more than its family allows, so these confidence "
    "intervals are too narrow. Fit again with `covariance: hc3`.",
    "underdispersion": "The target varies less than its family assumes, so these confidence "
    "intervals are too wide. Fit again with `covariance: hc3`.",
    "autocorrelation": "Neighbouring rows have related errors, so these confidence intervals are "
    "off. Fit again with `covariance: hac`.",
}
_CALIBRATED_HARMS = {
    "autocorrelation": "Neighbouring rows have related errors. These intervals hold for rows "
    "from the times or places that were fitted, and may be too narrow for others. Fit with "
    "`order_by` or `cluster` to calibrate them on later times or new groups.",
}
_NONLINEARITY = (
    "The model misses a curve in the data, so these intervals are centred wrongly over parts of "
    "the range. Its `nonlinearity` finding has the remedy."
)


@dataclass(frozen=True)
class Intervals:
    model: Model
    predicting: bool  # for one new observation, rather than for the mean
    level: float
    method: IntervalMethod | None  # None if the model has no such interval
    wanted: IntervalMethod

    @classmethod
    def of(cls, model: Model, options: PredictOptions) -> Self:
        predicting, asked = options.interval == "prediction", options.interval_method
        level, calibration = options.level or model.statistics.level, model.calibration
        wanted = asked or (model.default_interval_method if predicting else "classical")
        if predicting and model.family and (options.scale or model.equation.scale) == "link":
            detail = "A prediction interval is in the target's units. Send it with `scale: model`."
            raise InvalidError("invalid_field", detail)
        is_of_trials = predicting and model.design.family == "binomial"
        method: IntervalMethod | None = None
        if wanted == "calibrated" and calibration and calibration.n >= rows_needed(level):
            method = "calibrated"
        elif asked != "calibrated" and model.equation.inference and not is_of_trials:
            method = "classical"
        return cls(model, predicting, level, method, wanted)

    @property
    def outcomes(self) -> Outcomes | None:
        """If these are prediction intervals under a family."""
        family, statistics = self.model.family, self.model.statistics.family
        return (
            Outcomes(family, statistics.whole)
            if self.predicting and family and statistics
            else None
        )

    def margins(self, block: Block, fitted: Vector) -> tuple[Vector, Vector]:
        """What to add to each prediction, on the model's scale, for the two ends."""
        model, weights = self.model, block.weights
        if weights is None:
            weights = np.full(len(fitted), model.equation.mean_weight)
        outcomes = self.outcomes
        eta = fitted if block.offset is None else fitted + block.offset
        if self.method == "calibrated" and (calibration := model.calibration):
            columns = block.design_columns(calibration.errors.columns)
            if model.state.left_out:
                leverage = np.full(len(fitted), calibration.usual_leverage)
            else:
                leverage = model.predictor.leverage(block)
            rows = Predicted(fitted, leverage, weights, columns)
            if outcomes is None:
                return calibration.margins(rows, self.level)
            rows = outcomes.predicted(replace(rows, fitted=eta))
            rows = replace(rows, leverage=leverage) if model.state.left_out else rows
            below, above = outcomes.calibrated_ends(calibration, rows, self.level)
            return below - eta, above - eta
        if self.method is None or (inference := model.equation.inference) is None:
            return (np.full(len(fitted), np.nan),) * 2
        variance = model.predictor.variance(block)
        if outcomes:
            below, above = self._assumed_ends(outcomes, eta, variance, weights)
            return below - eta, above - eta
        if self.predicting:
            variance = variance + inference.error_variance / weights
        margin = t_quantile(self.level, inference.df) * np.sqrt(variance)
        return -margin, margin

    def _assumed_ends(
        self, outcomes: Outcomes, eta: Vector, variance: Vector, weights: Vector
    ) -> list[Vector]:
        """Counts are allowed the overdispersion that they showed."""
        statistics, inference = self.model.statistics.family, self.model.equation.inference
        assert statistics is not None
        assert inference is not None
        df = max(1, round(self.model.equation.influence.df_resid))
        dispersion = max(inference.error_variance, statistics.pearson / df)
        if inference.robust is None and inference.error_variance:
            variance = variance * dispersion / inference.error_variance
        if outcomes.family.name == "poisson":  # The excess often grows as the mean's square.
            growth = np.maximum(np.exp(eta) / self.model.state.summary.means[-1], 1.0)
            weights = weights * dispersion / (1 + (dispersion - 1) * growth)
        tail = float(special.ndtr(-t_quantile(self.level, df)))
        return outcomes.assumed_ends(eta, variance, dispersion / weights, tail)

    def on_scale(self, lower: Vector, upper: Vector, scale: Scale) -> tuple[Vector, Vector]:
        if outcomes := self.outcomes:
            return outcomes.ends(lower), outcomes.ends(upper)
        if self.model.family:
            return rescale(self.model, lower, scale), rescale(self.model, upper, scale)
        if scale == "model":
            return lower, upper
        # A single observation's range is the same whether its mean or its median is reported.
        scale = "original" if self.predicting else scale
        below, above = rescale(self.model, lower, scale), rescale(self.model, upper, scale)
        # An end of 1/y that passes zero has no counterpart, so the two cannot show the direction.
        falling = target_scale(self.model).is_falling
        return (above, below) if falling else (below, above)

    def warnings(self, has_weights: bool) -> list[Notice]:
        messages = dict(self._shortfall())
        if self.method:
            messages |= self._doubts(has_weights)
        # On real tables, calibrated intervals hold after `auto`'s search: see docs/intervals.md.
        flattered = self.method == "classical" or (self.method and not self.model.auto)
        kept = self.model.warnings_with("post_selection_inference") if flattered else []
        return [Notice(code=code, message=message) for code, message in messages.items()] + kept

    def _shortfall(self) -> Iterator[tuple[str, str]]:
        """Why the method that was wanted could not be used."""
        calibration, null = self.model.calibration, "`lower` and `upper` are null"
        if self.method == self.wanted:
            return
        if self.predicting and self.model.design.family == "binomial" and not calibration:
            why = "`interval: confidence` bounds its probability."
            yield "no_intervals", f"{null}: a single yes or no has no interval. {why}"
        elif self.wanted == "calibrated" and calibration:
            instead = "These intervals are classical" if self.method else null
            yield "too_few_rows_to_calibrate", f"{instead}: {_too_few(calibration, self.level)}"
        elif self.wanted == "calibrated":
            why = "The model was stored before Fitline had them, or had no errors to learn from."
            yield "no_intervals", f"{null}: there are no calibrated intervals. {why}"
        else:
            why = "Its own warnings say why."
            why += " It has calibrated prediction intervals." * bool(calibration)
            yield "no_intervals", f"{null}: this model has no standard errors. {why}"

    def _doubts(self, has_weights: bool) -> dict[str, str]:
        model, predicting, classical = self.model, self.predicting, self.method == "classical"
        harms = _PREDICTION_HARMS if predicting else _CONFIDENCE_HARMS
        harms = {"nonlinearity": _NONLINEARITY, **harms}
        if not classical:
            harms = _CALIBRATED_HARMS if model.calibration and not model.calibration.related else {}
        messages = {
            finding.code: _advice_for(model, harms[finding.code])
            for finding in model.faults
            if finding.code in harms and (predicting or not finding.treated)
        }
        robust = classical and model.equation.inference and model.equation.inference.robust
        if predicting and robust and not model.family and "heteroscedasticity" not in messages:
            messages["constant_variance_assumed"] = (
                "Robust errors cover the uncertainty of the fitted mean only. These prediction "
                "intervals still take every row's error to have the same variance."
            )
        if robust and model.design.absorbed and not predicting:
            messages["constant_variance_assumed"] = (
                "Robust errors cover the slopes only. For the absorbed effects, these intervals "
                "take the errors to be even and unrelated."
            )
        if predicting and model.design.weights is not None and not has_weights:
            messages["weights_assumed"] = (
                f"The rows have no {quote(model.design.weights)} column, so these prediction "
                f"intervals are for a weight of {model.equation.mean_weight:.4g}. Send it to get "
                "each row's own."
            )
        if predicting and classical and model.robust_fit and model.robust_fit.n_set_aside:
            messages["rows_set_aside"] = (
                "These intervals are for rows that follow the fit, and do not cover outliers like "
                "those that it set aside. Calibrated intervals count those too."
            )
        if model.state.left_out:
            messages["sums_left_out"] = (
                "The model was exported without its sums, so these intervals take every row's "
                "leverage to be the usual one. They are too narrow for a rare level or an unusual "
                "mix of values."
            )
        if classical and model.diagnostics.quantiles is None:
            messages["residuals_unchecked"] = (
                "Rows were appended to this model, so its errors have not been checked for the "
                "uneven spread, curvature or shape that would make these intervals wrong."
            )
        return messages


def _advice_for(model: Model, message: str) -> str:
    """Not every model takes every `covariance`."""
    if "covariance" not in SOLVERS.get(model.statistics.solver, ()):
        return message.replace("Fit again with", "Fit again by `ols`, with")
    return message.replace("hc3", "hc1") if model.design.absorbed else message


def _too_few(calibration: Calibration, level: float) -> str:
    highest = np.floor(calibration.highest_level * 10**4) / 10**4
    return (
        f"calibrating a level of {level} takes {count(rows_needed(level), 'row')}, and this model "
        f"was calibrated on {calibration.n:,}. Those allow a `level` of up to {highest:g}."
    )

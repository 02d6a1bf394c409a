"""With labels: the errors, their bias and the intervals' coverage, against training's."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from fitline.contract.drift import (
    Change,
    CoverageChange,
    DriftFinding,
    ErrorChange,
    ErrorSource,
    Performance,
)
from fitline.contract.options import PredictOptions
from fitline.design.encoding import Encoded
from fitline.design.frame import Frame
from fitline.design.replay import Replayed
from fitline.engine.diagnostics.samples import draw
from fitline.engine.inference.means import Relations
from fitline.engine.linalg import Vector, finite
from fitline.engine.mm.bisquare import M_CUTOFF, closeness
from fitline.engine.two_samples import excess, two_sided
from fitline.fitting.profile import predictor_moments
from fitline.model import Model
from fitline.model.accuracy import held_out_error
from fitline.operations.drift.coefficients import coefficient_changes
from fitline.operations.drift.findings import (
    CHANCE,
    FEWEST_ROWS,
    LEAST_MOVE,
    finding,
    share,
    spelt,
)
from fitline.operations.drift.training import Training
from fitline.operations.predict import predict
from fitline.operations.scored_rows import linear_predictor
from fitline.operations.typed_rows import TypedTable
from fitline.wording import quote

# By how much the mean loss must grow: a tenth of the RMSE, or of the deviance.
_LEAST_SQUARES, _LEAST_DEVIANCE = 1.1**2, 1.1
# Under a family, in the linear predictor: about a tenth of the mean or of the odds.
_LEAST_LINK_MOVE = 0.1
# Intervals and coefficients are judged on at most so many rows, which settle them well enough.
_SAMPLED_ROWS = 50_000
_ENOUGH_HELD_OUT = 100
# Short of drift, a large rise of the error with so small a chance leaves the verdict open.
_SUSPECT = 0.025
_NAMED_COEFFICIENTS = 5
_SOURCES = {
    "cv": "in cross-validation",
    "test": "on the held-out rows",
    "auto": "on the rows that the search held out",
    "tuning": "in the folds that tuned the model",
    "leave_one_out": "on training rows left out one at a time",
    "estimated_leave_one_out": "estimated for training rows left out one at a time",
}


def expected_loss(model: Model) -> tuple[float, ErrorSource]:
    """On rows that the fit did not see. Leaving out one row flatters a model that was searched for,
    or whose rows are related, so a held-out figure takes its place where that is larger."""
    figures, summary, family = [_left_out_loss(model)], model.summary, model.family
    scores: dict[ErrorSource, object] = {}
    for source, held in (("cv", summary.cv_metrics), ("test", summary.test_metrics)):
        if held and held.scale == "model" and held.n_obs >= _ENOUGH_HELD_OUT:
            scores[source] = held.mean_deviance if family else held.mse  # type: ignore[index]
    if (auto := summary.auto) and auto.metric == "deviance":
        scores["auto"] = auto.chosen
    other = held_out_error(summary.model_copy(update={"cv_metrics": None, "test_metrics": None}))
    if other and other.source != "scores" and not other.is_turned_back and not family:
        scores[other.source] = other.rmse**2
    figures += [(loss, source) for source, loss in scores.items() if isinstance(loss, float)]
    return max(figures, key=lambda figure: np.nan_to_num(figure[0], nan=-1.0))


def _left_out_loss(model: Model) -> tuple[float, ErrorSource]:
    n, fit, of_family = model.state.n, model.equation.influence, model.statistics.family
    optimism = model.profile.optimism if model.profile else None
    source: ErrorSource = "leave_one_out"
    rss, used = fit.rss, fit.n_parameters
    if groups := model.groups:
        rss, used = groups.rss, groups.parameters
    if optimism is None:  # as if every row had the mean leverage
        source, optimism = (
            "estimated_leave_one_out",
            (n / (n - used)) ** 2 - 1 if n > used else math.nan,
        )
    if (absorbed := model.equation.absorbed) and n > used:
        # A new row's level has all its rows, but a level's last row may be a singleton.
        optimism = (
            n / (n - used) * (1 + (used + absorbed.singletons) / (n + absorbed.singletons)) - 1
        )
    if of_family is None:
        return rss / n * (1 + optimism), source
    deviance, mean = of_family.scores.deviance or 0.0, of_family.scores.mean_deviance or 0.0
    # To first order, a left-out row's deviance grows as its Pearson residual does.
    growth = optimism * of_family.pearson / deviance if deviance else 0.0
    return mean * (1 + growth), "estimated_leave_one_out"


@dataclass(frozen=True)
class _Rows:
    encoded: Encoded
    actual: Vector
    eta: Vector
    weights: Vector
    related: Relations

    def take(self, chosen: np.ndarray) -> "_Rows":
        actual, eta, weights = (one[chosen] for one in (self.actual, self.eta, self.weights))
        return _Rows(self.encoded.take(chosen), actual, eta, weights, self.related.take(chosen))


class PerformanceJudge:
    def __init__(self, training: Training, replayed: Replayed, related: Relations) -> None:
        self.training, self.model, encoded = training, training.model, replayed.encoded
        model, self.findings = self.model, list[DriftFinding]()
        actual = encoded.y if model.family else encoded.with_offset(encoded.y)
        weights = np.ones(len(actual)) if encoded.weights is None else encoded.weights
        eta = linear_predictor(model, replayed)
        rows = _Rows(encoded, actual, eta, weights, related.take(encoded.rows))
        # Training's figures are for levels that it knew, and new ones have a finding of their own.
        known = ~encoded.averaged & (True if replayed.groups is None else replayed.groups >= 0)
        self.rows = rows.take(known) if FEWEST_ROWS <= known.sum() < len(known) else rows
        self.loss, self.source = expected_loss(model)
        # Below this an error is rounding.
        self.floor = (1e-9 * float(np.abs(actual).max())) ** 2 * float(weights.mean())
        self.lacks_weights = model.design.weights is not None and encoded.weights is None
        self.typical = math.sqrt(max(self.loss, self.floor) / model.equation.mean_weight)
        self.typical = model.robust_fit.scale if model.robust_fit else self.typical
        self.least = _LEAST_LINK_MOVE if model.family else LEAST_MOVE * self.typical

    def run(self, frame: Frame) -> Performance:
        rows, n = self.rows, len(self.rows.actual)
        some = rows if n <= _SAMPLED_ROWS else rows.take(draw(np.arange(n), -(-n // _SAMPLED_ROWS)))
        error, bias, coverage = self._error(), self._bias(), self._coverage(frame, some)
        working = partial(self._working, some)
        changes, sizes = coefficient_changes(
            self.training, some.encoded, some.eta, working, some.related, self.least
        )
        for at in [at for at in np.argsort(sizes)[::-1] if changes[at].drifted][
            :_NAMED_COEFFICIENTS
        ]:
            one = changes[at]
            message = (
                f"The effect of {quote(one.term)} is {spelt(one.value, 3)} times what was fitted."
                if one.is_multiplier
                else f"The coefficient of {quote(one.term)} is {spelt(one.value)} in these rows, "
                f"against {spelt(one.training)} as fitted."
            )
            facts = one.model_dump(include={"term", "training", "value", "p_value"})
            self.findings.append(finding("coefficient_changed", message, **facts))
        return Performance(
            n_obs=n,
            target=self.model.summary.target,
            error=error,
            bias=bias,
            coverage=coverage,
            coefficients=changes,
        )

    def _working(self, rows: _Rows, eta: Vector) -> tuple[Vector, Vector]:
        model = self.model
        if family := model.family:
            slope, curvature = family.derivatives(rows.actual, eta)
            information = np.maximum(family.information(curvature), 1e-12)
            return slope / information, information * rows.weights
        errors = rows.actual - eta
        if model.robust_fit is None:
            return errors, rows.weights
        scaled = errors * np.sqrt(rows.weights)
        scale = max(model.robust_fit.scale, 1.4826 * float(np.median(np.abs(scaled))))
        return errors, rows.weights * np.square(closeness(scaled, M_CUTOFF * scale))

    def _judged(
        self, p_value: float, kind: str, is_large: bool
    ) -> tuple[float | None, bool | None]:
        if not math.isfinite(p_value) or (self.lacks_weights and kind != "bias"):
            return None, None
        drifted = bool(is_large and p_value < CHANCE[kind])
        # A large change that may be chance is no clean bill.
        is_clear = not is_large and len(self.rows.actual) >= FEWEST_ROWS
        return p_value, drifted or (False if is_clear else None)

    def _error(self) -> ErrorChange:
        rows, family, then = self.rows, self.model.family, max(self.loss, self.floor)
        losses = rows.weights * np.square(rows.actual - rows.eta)
        if family:
            losses = family.deviance(rows.actual, rows.eta) * rows.weights / rows.weights.mean()
        now, sizes = (
            float(losses.mean()),
            self.training.sizes(self.training.n, losses, rows.related),
        )
        # The new rows show how far a mean loss can stray, if training met few of the large errors.
        scatter = max(float(np.var(losses / now)), 0.0 if family else 2.0) if now else 1.0
        p_value = float(
            special.ndtr(np.log(np.divide(then, now)) / np.sqrt(scatter * sizes.variance))
        )
        least = _LEAST_DEVIANCE if family else _LEAST_SQUARES
        chance, drifted = self._judged(p_value, "error", now >= least * then)
        before, value = (self.loss, now) if family else (math.sqrt(self.loss), math.sqrt(now))
        figures = (
            f"the {'mean deviance' if family else 'RMSE'} of {quote(self.model.summary.target)} is "
            f"{spelt(value)}, against {spelt(before)} {_SOURCES[self.source]}"
        )
        facts: dict[str, Any] = {"training": before, "value": value, "p_value": chance}
        if drifted:
            self.findings.append(
                finding("error_grew", f"The errors have grown: {figures}.", **facts)
            )
        elif chance is not None and chance < _SUSPECT and now >= least * then:
            message = f"The errors may have grown, but the rows are too few to be sure: {figures}."
            self.findings.append(finding("error_unclear", message, drifted=False, **facts))
        return ErrorChange(
            metric="mean_deviance" if family else "rmse",
            source=self.source,
            training=finite(before),
            value=finite(value),
            p_value=chance,
            drifted=drifted,
        )

    def _bias(self) -> Change:
        """Tested on what the fit itself made zero: the score of its intercept."""
        model, rows, spec = self.model, self.rows, self.model.design
        errors, weights = self._working(rows, rows.eta)
        step, then = float(np.average(errors, weights=weights)), 0.0
        if not spec.intercept or model.descent:
            is_known = not (model.family or model.robust_fit or spec.by or model.state.left_out)
            summary = model.state.summary
            then = (
                summary.means[-1] - predictor_moments(model, summary)[0] if is_known else math.nan
            )
        pulls = (errors - step) * weights / weights.mean()
        sizes = self.training.sizes(self.training.n, pulls, rows.related)
        # Rare events may not have happened in these rows, and still count.
        usual = 1 / weights.mean() if spec.family in ("binomial", "poisson") else 0.0
        usual = self.loss / weights.mean() if not (model.family or model.robust_fit) else usual
        variance = np.nanmax([pulls.var(), usual]) * sizes.variance
        p_value = two_sided(step - then, float(variance), max(sizes.new - 1, 1))
        chance, drifted = self._judged(p_value, "bias", abs(step - then) >= self.least)
        value = step
        if model.family:
            value = float(
                np.average(rows.actual - model.family.mean(rows.eta), weights=rows.weights)
            )
        if drifted:
            message = (
                f"Predictions of {quote(model.summary.target)} are too "
                f"{'low' if value > 0 else 'high'}, by {spelt(abs(value))} on average."
            )
            self.findings.append(finding("biased", message, training=then, value=value))
        return Change(training=finite(then), value=finite(value), p_value=chance, drifted=drifted)

    def _coverage(self, frame: Frame, rows: _Rows) -> CoverageChange | None:
        model, level = self.model, self.model.statistics.level
        table = TypedTable.at(frame, np.searchsorted(frame.rows, rows.encoded.rows))
        options = PredictOptions(interval="prediction", scale="model", unseen="average")
        answer = predict(model, table, options)
        lower, upper = (np.array(end, dtype=np.float64) for end in (answer.lower, answer.upper))
        if answer.interval_method is None or not (has := np.isfinite(upper - lower)).any():
            return None
        slack = math.sqrt(self.floor)
        missed = ((rows.actual < lower - slack) | (rows.actual > upper + slack))[has]
        calibration = model.calibration if answer.interval_method == "calibrated" else None
        n = calibration.n if calibration else model.state.n - model.equation.influence.n_parameters
        sizes = self.training.sizes(max(n, 1), missed.astype(np.float64), rows.related.take(has))
        now = float(missed.mean())
        p_value = float(excess(1 - level, now, sizes))
        is_large = now >= min(2 * (1 - level), 1 - level + 0.1) and now >= 1 - level + 0.02
        chance, drifted = self._judged(p_value, "coverage", is_large)
        if drifted:
            message = f"The {share(level)} prediction intervals hold only {share(1 - now)} of rows."
            self.findings.append(finding("coverage_fell", message, training=level, value=1 - now))
        return CoverageChange(
            training=level,
            value=1 - now,
            p_value=chance,
            drifted=drifted,
            interval_method=answer.interval_method,
        )

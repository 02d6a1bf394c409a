"""Says when an interval should not be taken at its word."""

from fitline.contract.base import Notice
from fitline.model import Model
from fitline.wording import quote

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
    "autocorrelation": "Neighbouring rows have related errors, so these confidence intervals are "
    "off. Fit again with `covariance: hac`.",
}
_NONLINEARITY = (
    "The model misses a curve in the data, so these intervals are centred wrongly over parts of "
    "the range. Its `nonlinearity` finding has the remedy."
)


def interval_warnings(model: Model, interval: str, has_weights: bool) -> list[Notice]:
    inference = model.equation.inference
    if inference is None:
        message = "`lower` and `upper` are null: this model has no standard errors. "
        message += "Its own warnings say why."
        return [Notice(code="no_intervals", message=message)]
    predicting = interval == "prediction"
    harms = {
        "nonlinearity": _NONLINEARITY,
        **(_PREDICTION_HARMS if predicting else _CONFIDENCE_HARMS),
    }
    messages = {
        finding.code: harms[finding.code]
        for finding in model.checks.findings
        if finding.code in harms and (predicting or not finding.treated)
    }
    if predicting and inference.robust and "heteroscedasticity" not in messages:
        messages["constant_variance_assumed"] = (
            "Robust errors cover the uncertainty of the fitted mean only. These prediction "
            "intervals still take every row's error to have the same variance."
        )
    if predicting and model.design.weights is not None and not has_weights:
        messages["weights_assumed"] = (
            f"The rows have no {quote(model.design.weights)} column, so these prediction "
            "intervals are for a weight of 1. Send it to get each row's own."
        )
    if model.checks.residuals.quantiles is None:
        messages["residuals_unchecked"] = (
            "Rows were appended to this model, so its errors have not been checked for the uneven "
            "spread, curvature or shape that would make these intervals wrong."
        )
    kept = [notice for notice in model.warnings if notice.code == "post_selection_inference"]
    return [Notice(code=code, message=message) for code, message in messages.items()] + kept

"""The verdict on drift in a sentence or two, with what to do about it."""

from collections.abc import Sequence

from fitline.contract.drift import DriftFinding, FeatureDrift, Performance, PredictionDrift
from fitline.operations.drift.findings import (
    signed,
)
from fitline.wording import quoted

# The findings that leave the verdict open.
UNSURE = ("too_few_rows", "not_judged", "error_unclear")
_OF_THE_DATA = {"unit_changed", "column_missing", "unreadable_values", "rows_refused"}
_OF_THE_ERRORS = {"error_grew", "biased", "coverage_fell", "coefficient_changed"}


def conclusion(
    drifted: bool | None,
    findings: Sequence[DriftFinding],
    features: Sequence[FeatureDrift],
    predictions: PredictionDrift,
    performance: Performance | None,
) -> str:
    if drifted is None:
        return f"No verdict. {next(one for one in findings if one.code in UNSURE).message}"
    if not drifted:
        return f"No drift in the features. {_of_errors(performance)}"
    codes = {one.code for one in findings if one.drifted}
    changed = [one.name for one in features if one.drifted]
    text = f"Drift in {quoted(changed, 5)}." if changed else f"Drift. {findings[0].message}"
    if changed and predictions.shift is not None:
        text += f" The mean prediction moved by {signed(predictions.shift)}."
    if codes & _OF_THE_DATA:
        return f"{text} This looks like a fault in the data: mend that before fitting again."
    if codes & _OF_THE_ERRORS:
        return f"{text} The model no longer fits these rows as it did: fit it again."
    if "new_levels" in codes:
        return f"{text} Fit again, to learn the new levels."
    return f"{text} {_of_errors(performance)}"


def _of_errors(performance: Performance | None) -> str:
    """Where nothing was found against them."""
    if performance is None:
        return "Only labelled rows can show whether the errors grew."
    if performance.error.p_value is None:
        return "The errors could not be compared with training's."
    if performance.error.drifted is None or performance.bias.drifted is None:
        return "The labelled rows are too few to tell whether the errors grew."
    return "The errors are about as in training or smaller, so the model still holds."

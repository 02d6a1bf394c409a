"""The finding of rows that the fit hinges on."""

import numpy as np
from scipy import special

from fitline.contract.diagnostics import Finding
from fitline.engine.diagnostics.sample_fit import FALSE_ALARM_RATE
from fitline.operations.estimation import Estimate
from fitline.operations.examination import Evidence, influence_scale
from fitline.wording import some_rows

_GREAT_DISTANCE = 1.0
DF_TO_JUDGE_INFLUENCE = 3


def influential_rows(found: Estimate, evidence: Evidence) -> Finding | None:
    """A Cook's distance over 1, or an outlier that moves its own prediction by a standard error."""
    scale, points = influence_scale(found), evidence.points
    if scale.df_resid < DF_TO_JUDGE_INFLUENCE:
        return None
    places = points.most_influential()
    leverage, distance = points.leverage[places], points.distance[places]
    # Null where the other rows fit exactly, which is as far out as a row can be.
    size = np.nan_to_num(np.abs(scale.studentized(points.scaled[places], leverage)), nan=1e100)
    outlying = 2 * special.stdtr(scale.df_resid - 1, -size) * found.summary.n < FALSE_ALARM_RATE
    pulling = size * np.sqrt(leverage / (1 - leverage)) > 1
    guilty = (distance > _GREAT_DISTANCE) | (outlying & pulling)
    if not guilty.any():
        return None
    rows, worst = points.rows[places][guilty].tolist(), float(distance[guilty][0])
    message = (
        f"The fit leans heavily on {some_rows(rows)} (Cook's distance up to {worst:.3g}): "
        "coefficients and predictions alike would shift without "
        f"{'it' if len(rows) == 1 else 'them'}. Check for a typing or unit error. If the values "
        "are right, fit with and without and report both; no option removes rows for you."
    )
    return Finding(
        code="influential_rows",
        message=message,
        evidence={"rows": rows, "max_cooks_distance": worst},
        remedy=None,
        treated=False,
    )

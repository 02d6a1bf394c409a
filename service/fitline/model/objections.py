"""The tests in `/diagnostics` that speak against a model, with or without a finding.

A finding needs a size as well as a p-value. A test that rejects without one still keeps what it
bears on from being called sound.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from fitline.engine.diagnostics.error_checks import MIN_SERIAL_CORRELATION
from fitline.engine.diagnostics.sample_fit import FALSE_ALARM_RATE
from fitline.fitting.estimation import DEFAULT_MAX_VIF
from fitline.fitting.findings.check import Doubt
from fitline.fitting.state import TESTS, Fitted
from fitline.formatting.numbers import number
from fitline.wording import quote

# With this many residual degrees of freedom, tests hold whatever the shape of the errors.
MANY_ROWS = 200


def from_tests(model: Fitted, *, calibrated: bool) -> Iterator[Doubt]:
    p_values = dict(zip(TESTS, model.diagnostics.tests[:, 1].tolist(), strict=True))
    rejected = {name: _spelt(p) for name, p in p_values.items() if p < FALSE_ALARM_RATE}
    if p := rejected.get("reset"):
        yield "predictions", "care", f"The RESET test sees a curve that the model misses ({p})."
    if p := rejected.get("breusch_pagan"):
        why = f"They assume an even spread, which the Breusch-Pagan test rejects ({p})."
        if not calibrated:
            yield "prediction intervals", "care", why
        if model.statistics.covariance == "classical":
            kind = "hc1" if model.design.absorbed else "hc3"
            yield "p-values", "care", f"{why} `covariance: {kind}` allows for that."
    if p := rejected.get("jarque_bera"):
        why = f"They assume normal errors, which the Jarque-Bera test rejects ({p})."
        if not calibrated:
            yield "prediction intervals", "care", why
        if model.equation.influence.df_resid < MANY_ROWS:
            yield "p-values", "care", why
    yield from _from_durbin_watson(model)
    yield from _from_vifs(model)


def _spelt(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}"


def _from_durbin_watson(model: Fitted) -> Iterator[Doubt]:
    statistic, n = model.diagnostics.durbin_watson, model.state.n
    if statistic is None or model.statistics.covariance in ("hac", "cluster"):
        return
    correlation = 1 - statistic / 2
    if correlation < 0:  # Fitting alone opposes neighbouring residuals.
        correlation = min(0.0, correlation + 2 * model.equation.influence.n_parameters / n)
    significant = 2 * special.ndtr(-abs(correlation) * math.sqrt(n)) < FALSE_ALARM_RATE
    if significant and abs(correlation) >= MIN_SERIAL_CORRELATION:
        why = (
            f"Durbin-Watson is {number(statistic, 3)}, so neighbouring errors are related. That "
            "is harmless if the rows are only sorted by the target."
        )
        yield "p-values", "care", why


def _from_vifs(model: Fitted) -> Iterator[Doubt]:
    per_df = np.nan_to_num(model.diagnostics.vif[:, 2], posinf=1e9).round(9)
    if per_df.max(initial=0.0) > DEFAULT_MAX_VIF:
        term = quote(model.design.term_labels[int(per_df.argmax())])
        why = f"{term} has a high VIF, so read it together with the terms that it overlaps."
        yield "coefficients", "care", why

"""What is written beneath a plot is true of that plot, and agrees with its badge."""

import html
import re

import numpy as np
import pytest
import statsmodels.api as sm

from fitline.report.drawing.chart import MUTED, RED
from fitline.report.page import render_report
from fitline.report.plots import draw, render_plot
from tests.report.shapes import fitted, request

_random = np.random.default_rng(11)
N = 1500
X, Z, NOISE = _random.uniform(1, 9, N), _random.normal(size=N), _random.normal(size=N)


def caption(model, kind):
    return draw(model, kind, "svg", titled=False).caption


def figures_in(text):
    return [float(one) for one in re.findall(r"-?\d+(?:\.\d+)?", text.replace("−", "-"))]


def test_healthy_errors_are_described_as_such():
    model = fitted(request(x=X, y=2 * X + NOISE))
    assert caption(model, "residuals") == "The trend stays within chance of zero."
    assert caption(model, "scale_location") == "The trend is level, within chance."


def test_a_bow_is_described_with_its_side_and_size():
    text = caption(fitted(request(x=X, y=X**2 + NOISE)), "residuals")
    # The best line through x² on (1, 9) is 10x − 59/3, which is 32/3 too low at either end.
    assert "too low" in text
    assert figures_in(text)[-1] == pytest.approx(32 / 3, rel=0.25)


def test_a_funnel_is_described_with_its_ratio_and_points_to_the_finding():
    model = fitted(request(x=X, y=50 * X + (X + 1) * NOISE))
    ratio, wide, narrow = figures_in(caption(model, "scale_location"))
    assert ratio == pytest.approx((wide / 50 + 1) / (narrow / 50 + 1), rel=0.25)
    shown = re.search(r'id="plot-scale_location".*?</figure>', render_report(model), re.DOTALL)[0]
    assert "Fault found" in shown
    assert "See the finding “The errors are unevenly spread”" in html.unescape(shown)


def test_the_row_that_pulls_hardest_is_named():
    y = 2 * X[:60] + NOISE[:60] + 9 * (np.arange(60) == 17)
    distances = sm.OLS(y, sm.add_constant(X[:60])).fit().get_influence().cooks_distance[0]
    row, distance, _ = figures_in(caption(fitted(request(x=X[:60], y=y)), "influence"))
    assert (row, distance) == (17, pytest.approx(distances[17], rel=0.05))


def test_the_closest_pair_is_named():
    near = Z + NOISE / 2
    text = caption(fitted(request(x=X, z=Z, near=near, y=X + Z + NOISE[::-1])), "correlation")
    assert '"z" and "near"' in text
    assert figures_in(text) == [pytest.approx(np.corrcoef(Z, near)[0, 1], abs=0.005)]


def test_a_bar_is_red_only_beside_a_finding():
    powers = fitted(request("y ~ x + I(x^2)", x=X, y=X**2 + NOISE))
    repeats = fitted(request(x=X, again=X + Z / 50, y=X + NOISE))
    assert "multicollinearity" not in powers.summary.findings
    assert "multicollinearity" in repeats.summary.findings
    harmless, harmful = (render_plot(model, "vif").decode() for model in (powers, repeats))
    assert RED in harmful
    assert RED not in harmless
    assert MUTED in harmless
    assert "does no harm" in caption(powers, "vif")


def test_the_table_leads_with_robust_errors_where_the_classical_are_rejected():
    y = 2 * X + np.exp(X / 2) * NOISE
    peer = sm.OLS(y, sm.add_constant(X))
    robust, classical = (f"{peer.fit(cov_type=kind).bse[1]:.4g}" for kind in ("HC3", "nonrobust"))
    table = render_report(fitted(request(x=X, y=y))).split('id="coefficients"')[1]
    assert f">{robust}" in table
    assert f">{classical}" not in table
    assert "robust (HC3) errors, since a finding" in table

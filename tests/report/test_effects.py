"""What is drawn of each feature's effect, held against the model's own predictions."""

import json

import numpy as np
import pytest
from scipy import stats

from fitline.model import storage
from fitline.report.effects import FeatureEffects
from fitline.report.page import render_report
from fitline.report.plots import applicable, render_plot
from tests.report.shapes import GROUP, NOISE, X, Y, Z, shape, texts
from tests.support.fitting import fit, predict


def effects(model):
    return {effect.title: effect for effect in FeatureEffects(model).largest()}


def test_a_curve_is_the_prediction_less_its_mean_and_its_band_lacks_the_intercepts_error():
    model = shape("smooth")
    effect, intercept = effects(model)["x"], model.summary.coefficients[0]
    answer = predict(model, {"x": effect.axes[0].grid}, interval="confidence")
    assert effect.values + intercept.estimate == pytest.approx(answer.predictions)
    margin = intercept.std_error * stats.t.ppf(0.975, int(model.summary.metrics.df_resid))
    assert np.hypot(effect.margins, margin) + answer.predictions == pytest.approx(answer.upper)
    assert effect.size == pytest.approx(np.std(predict(model, {"x": X}).predictions))


def test_a_pair_is_drawn_whole_and_blank_away_from_the_rows():
    rows = {"x": X, "z": X + Z, "y": np.sin(X) * Z + NOISE / 4}
    model = fit(rows, "y ~ s(x, z)")
    surface = effects(model)["x and z"]
    x, z = (one.ravel() for one in np.meshgrid(*(a.grid for a in surface.axes), indexing="ij"))
    expected = np.array(predict(model, {"x": x, "z": z}).predictions) - rows["y"].mean()
    drawn = np.isfinite(surface.values.ravel())
    assert surface.values.ravel()[drawn] == pytest.approx(expected[drawn])
    assert drawn[np.abs(x - z) < 0.5].mean() > 0.9
    assert not drawn[np.abs(x - z) > 8].any()


def test_a_features_effect_is_averaged_over_its_interactions_and_not_the_baselines():
    rows = {"x": X, "z": Z, "g": GROUP, "y": Y + 6 * X * (GROUP == "b")}
    found = effects(fit(rows, "y ~ x * g + s(z)"))
    slope = np.diff(found["x"].values) / np.diff(found["x"].axes[0].grid)
    assert slope == pytest.approx(np.full(len(slope), 2 + 6 / 3), rel=0.1)
    assert found["x and g"].axes[1].levels == found["g"].axes[0].levels == ("_c", "a", "b")


def test_the_page_has_each_smooth_as_a_line_and_each_feature_as_a_plot(page):
    model = shape("smooths")
    page.set_content(render_report(model))
    assert page.locator(".smooths tbody th").all_inner_texts() == [
        smooth.term for smooth in model.summary.smooths
    ]
    titles = {"x", "z", "g", "k", "day", "month(day)", "x and z", "x and g", "k and g"}
    assert set(page.locator("#effects h3 bdi").all_inner_texts()) == titles
    assert "+ s(x, z)" in page.locator(".equation").inner_text()


def test_effects_need_no_rows_and_are_left_out_of_a_plain_model():
    assert "Effect on y" in texts(render_plot(shape("smooths").without_rows(), "effects"))
    assert "effects" not in applicable(shape("plane"))


def test_an_export_without_its_sums_says_why_it_has_no_effects():
    abridged = storage.load(storage.export(shape("smooths")))
    assert abridged.state.left_out
    assert "without its sums: <code>effects</code>" in render_report(abridged)


@pytest.mark.parametrize(("plain", "levels"), [("g", ("_c", "a", "b")), ("z", ("b", "(other)"))])
def test_a_condition_on_two_features_is_part_of_their_pair(plain, levels):
    rows = {"x": X, "z": Z, "g": GROUP, "y": Y + 20 * (X > 5) * (GROUP == "b")}
    model = fit(rows, f'y ~ s(x) + {plain} + I(x > 5 & g == "b") + I(x * z * (g == "b"))')
    pair = effects(model)["x and g"]
    assert pair.axes[1].levels == levels
    steps = np.nanmax(np.diff(pair.values, axis=0), axis=0)
    assert steps == pytest.approx([20 * (level == "b") for level in levels], abs=1)
    assert "No plot includes" in render_report(model.without_rows())


def test_an_auto_model_shows_its_steps_and_every_feature(page):
    rows = {"x": X, "g": GROUP, "y": 3 * np.sin(X) + 4 * (GROUP == "a") + NOISE}
    model = fit(rows, auto=True)
    page.set_content(render_report(model))
    steps = model.summary.auto.steps
    assert len(steps) > 1
    assert page.locator("#search tbody th").all_inner_texts() == [step.change for step in steps]
    assert {"x", "g"} <= set(page.locator("#effects h3 bdi").all_inner_texts())
    again = fit(rows, **json.loads(page.locator("#search .remedy code").inner_text()))
    assert again.summary.metrics.rss == pytest.approx(model.summary.metrics.rss)

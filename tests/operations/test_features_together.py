"""Options that each work alone, used together. All the rows are synthetic."""

import json

import numpy as np
import pytest

from fitline.client.summary import metric_groups
from fitline.errors import InvalidError
from fitline.model.accuracy import held_out_error
from fitline.model.storage import export, from_document
from fitline.model.verdict import judge
from fitline.operations.append import append
from fitline.operations.compare import compare
from fitline.report.figures import accuracy
from fitline.report.page import render_report
from tests.support.fitting import codes, fit, merge_patch, predict, row_diagnostics, table


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    x, g = random.uniform(1, 3, 300), random.choice(list("abc"), 300)
    y = np.exp(x + (g == "b") + x * random.normal(0, 0.1, 300))
    return {"x": x, "g": g, "y": y}


@pytest.mark.parametrize("scale", ["original", "original_mean"])
def test_row_diagnostics_stay_on_the_models_scale_under_a_default_scale(rows, scale):
    answer = row_diagnostics(fit(rows, "log(y) ~ x", scale=scale), rows)
    logs = np.log(rows["y"])
    line = np.polyval(np.polyfit(rows["x"], logs, 1), rows["x"])
    assert answer.residual == pytest.approx(logs - line)
    assert answer.cooks_distance is not None


@pytest.mark.parametrize(("target", "sign"), [("I(1/y)", 1), ("I(-1/y)", -1)])
def test_a_reciprocals_interval_that_passes_zero_has_no_upper_end(target, sign):
    data = {"x": [1, 2, 3, 4, 5, 6], "y": [1, 2, 1.5, 9, 3, 20]}
    model, options = fit(data, f"{target} ~ x"), {"interval": "prediction"}
    own = predict(model, {"x": [5]}, **options)
    assert own.lower[0] < 0 < own.upper[0]
    answer = predict(model, {"x": [5]}, scale="original", **options)
    assert answer.lower == pytest.approx([1 / max(sign * own.lower[0], sign * own.upper[0])])
    assert answer.upper == [None]


@pytest.mark.parametrize("named", [{"target": "y", "features": ["x", "g"]}, {"formula": "y ~ x+g"}])
def test_a_remedy_mends_the_model_that_auto_chose(rows, named):
    request = named | {"auto": True}
    model = fit(rows, **request)
    [finding] = [one for one in model.checks.findings if one.code == "heteroscedasticity"]
    mended = fit(rows, **merge_patch(request, finding.remedy))
    assert (mended.summary.covariance, mended.summary.auto) == ("hc3", None)
    assert predict(mended, rows).predictions == pytest.approx(predict(model, rows).predictions)


def test_an_append_to_autos_model_still_averages_a_new_level(rows):
    grown = append(append(fit(rows, auto=True), table(rows)), table(rows))
    new = {"x": [2], "g": ["z"]}
    answer = predict(from_document(json.loads(export(grown))), new)
    assert answer.predictions == predict(grown, new, unseen="average").predictions
    assert "unseen_levels" in codes(answer)


def test_booleans_do_for_a_number_that_ran_from_zero_to_one():
    model = fit({"flag": [0, 1, 0, 1], "x": [1, 2, 3, 5], "y": [1, 12, 3, 15]})
    new = {"flag": [True, False, "TRUE", 1], "x": [1] * 4}
    assert predict(model, new).predictions == pytest.approx([11, 1, 11, 11])
    with pytest.raises(InvalidError, match="not a number"):
        predict(model, {"flag": [1], "x": [True]})


def test_a_decimal_meets_the_level_that_float32_made_of_it():
    doses = np.array([0.1, 0.3, 0.1, 0.3], np.float32)
    model = fit({"dose": doses, "y": [1, 5, 3, 7]}, "y ~ C(dose)")
    assert predict(model, {"dose": [0.3, 0.1]}).predictions == pytest.approx([6, 2])


def test_held_out_errors_in_other_units_than_trainings_say_so(rows):
    turned, plain = (fit(rows, "log(y) ~ x", cv=3, scale=one) for one in ("original", None))
    assert [row[0] for row in accuracy(turned)[1:]] == ["Training", "Cross-validated, own units"]
    assert "300 rows, own units" in metric_groups(turned.result())[-1][0]
    assert "but for those in the target" in render_report(turned)
    assert "own units" not in str([accuracy(plain), metric_groups(plain.result())])
    assert "mixed_scales" in codes(compare([turned, plain]))
    assert "mixed_scales" not in codes(compare([plain, fit(rows, "log(y) ~ g", cv=3)]))


def test_autos_folds_score_a_written_target_on_its_own_scale(rows):
    model = fit(rows, "log(y) ~ x + g", auto=True, cv=3, scale="original")
    assert model.summary.cv_metrics.rmse == pytest.approx(0.21, abs=0.03)  # the noise in the log
    assert not held_out_error(model.summary).is_turned_back


def test_the_verdict_does_not_call_an_offset_the_mean(rows):
    model = fit(rows | {"idle": np.arange(300) % 2}, "log(y) ~ idle + offset(x)", cv=3)
    predictions = judge(model).judgements[0]
    assert predictions.grade == "care"
    assert "no better than the offset alone" in str(predictions.reasons)
    assert "the mean" not in str(predictions.reasons)


def test_a_default_scale_that_an_offset_rules_out_is_refused_at_the_fit(rows):
    with pytest.raises(InvalidError, match="cannot be turned back"):
        fit(rows, "I(1/y) ~ g + offset(x)", scale="original")


@pytest.mark.parametrize("scale", ["model", "original"])
def test_a_default_scale_does_not_hide_overfitting(scale):
    random = np.random.default_rng(1)
    data = {f"x{j}": random.normal(size=40) for j in range(22)}
    data["y"] = np.exp(0.3 * data["x0"] + random.normal(0, 0.05, 40))
    assert judge(fit(data, "log(y) ~ .", cv=5, scale=scale)).judgements[0].grade == "care"

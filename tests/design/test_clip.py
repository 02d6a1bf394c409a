"""`clip` holds a feature to its limits, in the fit and at prediction."""

import numpy as np
import pytest

from tests.streams.helpers import refusal
from tests.support.fitting import codes, column, fit, predict

X = np.arange(10.0)
DATA = {"x": X, "y": np.sin(X) + X, "g": ["a", "b"] * 5}
DAYS = {"day": [f"2024-01-{day:02}" for day in range(1, 11)], "y": 2 * X}


def test_it_is_the_fit_of_the_clipped_column():
    model = fit(DATA, "y ~ x", clip={"x": [2, 7]})
    slope, intercept = np.polyfit(X.clip(2, 7), DATA["y"], 1)
    assert column(model) == pytest.approx([intercept, slope])
    answer = predict(model, {"x": [-5, 3, 99, None]})
    assert answer.predictions[:3] == pytest.approx(intercept + slope * np.array([2, 3, 7]))
    assert answer.predictions[3] is None
    assert "values_clipped" in codes(answer)
    assert codes(predict(model, {"x": [7]})) == []


def test_a_date_has_dates_for_limits():
    model = fit(DAYS, clip={"day": [None, "2024-01-21"]})
    answer = predict(model, {"day": ["2023-12-31", "2030-01-01"]})
    assert answer.predictions == pytest.approx([-2, 40])


def test_one_row_is_clipped_although_its_range_was_blurred():
    model = fit(DATA, "y ~ x", clip={"x": [None, 6.543]}, keep_sample=False)
    assert model.design.input["x"].high > 6.545
    assert model.row_encoder.encode({"x": 6.545}) is None


@pytest.mark.parametrize(
    ("data", "clip", "cause"),
    [
        (DATA, {"x": [3, 1]}, "above its upper"),
        (DATA, {"x": ["1", 2]}, "takes numbers"),
        (DATA, {"g": [1, 2]}, "holds text"),
        (DATA, {"y": [1, 2]}, "is for features"),
        (DATA, {"w": [1, 2]}, '"w"'),
        (DAYS, {"day": [1, 2]}, "takes dates"),
        (DAYS, {"day": ["soon", None]}, "takes dates"),
    ],
)
def test_refusals(data, clip, cause):
    assert cause in str(refusal(fit, data, clip=clip))

"""`solve_for`, against closed forms and against the predictions that it reads backwards."""

import numpy as np
import pytest
from pydantic import ValidationError
from scipy import stats

from fitline.contract.options import PredictOptions
from fitline.errors import InvalidError, TooLargeError
from fitline.operations.predict import predict as predict_rows
from fitline.tables.table import Arrays
from tests.support.fitting import codes, column, fit, message, predict

CLASSICAL = {"interval": "prediction", "interval_method": "classical"}
RANDOM = np.random.default_rng(3)
X, Z, G = RANDOM.uniform(1, 9, 300), RANDOM.uniform(1, 2, 300), RANDOM.choice(["a", "b"], 300)
NOISE = RANDOM.normal(size=300)
ROWS = {"x": X, "z": Z, "g": G, "y": 5 + X * Z + X**2 / 4 + (G == "b") + NOISE * X / 15}


def solved(model, rows, **options):
    answer = predict(model, rows, solve_for="x", **options)
    return answer, np.array(
        [
            answer.predictions,
            answer.lower or answer.predictions,
            answer.upper or answer.predictions,
        ],
        float,
    )


def test_the_dnase_assay(shared_data):
    model = fit(shared_data / "real/DNase1.csv", "log(density) ~ log(conc)")
    answer = predict(model, {"density": [0.5]}, solve_for="conc", **CLASSICAL)
    found = [*answer.predictions, *answer.lower, *answer.upper]
    assert found == pytest.approx([1.5639811674, 0.6148571948, 4.0385330586], rel=1e-9)
    assert answer.solve_for == "conc"


@pytest.mark.parametrize(("interval", "own"), [("prediction", 1), ("confidence", 0)])
@pytest.mark.parametrize("slope", [3.0, -0.4])
@pytest.mark.parametrize("unit", [1.0, 1e-12, 1e12])
def test_a_line_has_fiellers_interval(interval, own, slope, unit):
    x = X[:20] - 4
    y = 2 + slope * x + NOISE[:20]
    b, a = np.polyfit(x, y, 1)
    c = stats.t.ppf(0.975, 18) ** 2 * np.sum((y - a - b * x) ** 2) / 18
    goals, sxx = np.array([2.0, 3.0, -40.0, 1e6]), 20 * x.var()
    ends = [
        np.sort(np.roots([b * b - c / sxx, -2 * b * d, d * d - c * (own + 1 / 20)])) + x.mean()
        for d in goals - y.mean()
    ]
    model = fit({"x": x * unit, "y": y})
    answer, found = solved(model, {"y": goals}, interval=interval, interval_method="classical")
    assert found / unit == pytest.approx(np.vstack([(goals - a) / b, np.transpose(ends)]), rel=1e-9)
    assert "extrapolation" in codes(answer)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ poly(x, 2)*z + g", {}),
        ("y ~ s(x) + x:z + g", {}),
        ("log(y) ~ ns(x, 3) + z", {"scale": "original_mean"}),
        ("1/y ~ log(x) + z + I(x*(g == 'b'))", {"scale": "original"}),
        ("y ~ x:z + offset(x^2/4)", {"covariance": "hc3"}),
        ("y ~ poly(x, 2) + x:z", {"weights": "1/x^2"}),
        ("y ~ poly(x, 2)", {"weights": "1/x^2"}),
        ("y ~ poly(x, 2) + x:z", {"weights": "z"}),
    ],
)
@pytest.mark.parametrize("method", ["classical", "calibrated"])
def test_predicting_at_the_answer_and_its_ends_gives_the_target_back(formula, options, method):
    model = fit(ROWS, formula, **options)
    rows = {"y": [13.0, 16.0, 20.0], "z": [1.2, 1.5, 1.9], "g": list("aba")}
    asked = {"interval": "prediction", "interval_method": method, "level": 0.8}
    answer, found = solved(model, rows, **asked)
    assert answer.interval_method == method
    for x, name in zip(found, ("predictions", "upper", "lower"), strict=True):
        assert getattr(predict(model, rows | {"x": x}, **asked), name) == pytest.approx(
            rows["y"], rel=1e-10
        )


def test_a_curve_that_turns_has_several_answers_or_none():
    model = fit({"x": X, "y": 20 - (X - 4) ** 2 + NOISE / 100}, "y ~ poly(x, 2)")
    answer, found = solved(model, {"y": [16, 25, 4, -29]}, **CLASSICAL)
    assert found[0] == pytest.approx([np.nan, np.nan, 8, np.nan], abs=0.01, nan_ok=True)
    assert np.isnan(found[:, [0, 1, 3]]).all()
    assert "At rows 0 and 3" in message(answer, "several_solutions")
    assert "At row 1" in message(answer, "no_solution")


def test_a_turn_beyond_the_training_range_gives_no_second_answer():
    model = fit({"x": X, "y": 200 - (X - 12) ** 2 + NOISE / 100}, "y ~ poly(x, 2)")
    answer, found = solved(model, {"y": [151, 196]}, **CLASSICAL)
    assert found == pytest.approx(np.array([[5, 10]] * 3), abs=0.02)
    assert "at row 1," in message(answer, "extrapolation")


def test_a_slope_that_may_be_zero_bounds_nothing():
    model = fit({"x": X[:12], "y": NOISE[:12] + X[:12] / 50})
    assert column(model, "p_value")[1] > 0.05
    answer, found = solved(model, {"y": [0.1, 50.0]}, **CLASSICAL)
    assert np.isfinite(found[0]).all()
    assert answer.lower == answer.upper == [None, None]
    assert "rows 0 and 1" in message(answer, "unbounded_interval")


def test_a_curve_that_levels_off_bounds_one_side():
    model = fit({"x": X, "y": 10 - 8 / X + NOISE / 2}, "y ~ I(1/x)")
    answer, _ = solved(model, {"y": [9.5, 12.0]}, **CLASSICAL)
    assert answer.predictions[1] is None
    assert {"unbounded_interval", "no_solution"} <= set(codes(answer))
    assert answer.upper[0] is None
    assert predict(model, {"x": [answer.lower[0]]}, **CLASSICAL).upper == pytest.approx([9.5])


def test_an_interval_in_two_stretches_spans_both():
    model = fit({"x": X, "y": (X - 4) ** 2 + NOISE}, "y ~ poly(x, 2)")
    answer, found = solved(model, {"y": [10.0]}, **CLASSICAL)
    assert found[1, 0] < 1.5 < 7 < found[0, 0] < found[2, 0]
    assert "split_interval" in codes(answer)


def test_a_jump_or_a_clip_is_no_answer():
    jumping = fit({"x": X, "y": X + 4 * (X > 5) + NOISE / 100}, "y ~ x + I(x > 5)")
    assert solved(jumping, {"y": [4.99, 7, 9.02]})[1][0] == pytest.approx(
        [4.99, np.nan, 5.02], abs=0.01, nan_ok=True
    )
    clipped = fit({"x": X, "y": X + NOISE / 100}, clip={"x": [None, 6]})
    assert codes(solved(clipped, {"y": [8.0]})[0]) == ["no_solution"]


def test_the_ends_of_the_range_and_of_the_domain_are_answers():
    model = fit({"x": [0, 1, 4, 9, 16], "y": [1, 2.1, 2.9, 4.2, 5]}, "y ~ sqrt(x)")
    goals = predict(model, {"x": [0, 16]}).predictions
    assert solved(model, {"y": goals})[0].predictions == [0, 16]


def test_a_blank_is_one_answer():
    model = fit({"x": X, "y": 3 + X + NOISE})
    [blank] = solved(model, {"y": predict(model, {"x": [0]}).predictions})[0].predictions
    assert blank == pytest.approx(0, abs=1e-12)


def test_rows_keep_their_places():
    model = fit(ROWS, "y ~ x + g")
    rows = {"y": [None, 15, 15, 15], "g": ["a", "a", "new", "b"]}
    answer, found = solved(model, rows, unseen="skip", **CLASSICAL)
    assert np.isnan(found).all(axis=0).tolist() == [True, False, True, False]
    assert {"missing_values", "unseen_levels"} <= set(codes(answer))
    assert solved(model, {"y": [None], "g": ["a"]}, **CLASSICAL)[0].lower == [None]
    averaged = solved(model, rows, unseen="average", **CLASSICAL)[1]
    assert found[0, 3] < averaged[0, 2] < found[0, 1]


def test_in_an_array_the_target_takes_the_features_place():
    model = fit(ROWS, "y ~ z + x")
    answer = predict_rows(model, Arrays(np.array([[1.5, 15.0]])), PredictOptions(solve_for="x"))
    assert answer.predictions == solved(model, {"z": [1.5], "y": [15]})[0].predictions


def test_a_model_without_errors_answers_without_an_interval():
    answer, _ = solved(fit(ROWS, "y ~ x", solver="ridge"), {"y": [15]}, interval="confidence")
    assert answer.predictions[0] is not None
    assert (answer.lower, codes(answer)) == ([None], ["no_intervals"])


@pytest.mark.parametrize(
    "formula", ["y ~ z", "y ~ I(x > 5) + z", "y ~ x + cut(x, c(0, 5, 10))", "I(y/x) ~ x"]
)
def test_what_cannot_be_solved_for_is_refused(formula):
    with pytest.raises(InvalidError, match="`solve_for` names"):
        solved(fit(ROWS, formula), ROWS)


def test_bad_requests_name_their_cause():
    model = fit(ROWS, "log(y) ~ x")
    with pytest.raises(InvalidError, match='names "y", which is not a column'):
        solved(model, {"x": [3]})
    with pytest.raises(InvalidError, match="no finite value at row 1"):
        solved(model, {"y": [3, -1]})
    with pytest.raises(TooLargeError, match="fewer rows"):
        predict_rows(model, Arrays(np.ones((500_001, 1))), PredictOptions(solve_for="x"))
    with pytest.raises(ValidationError, match="`explain`"):
        PredictOptions(solve_for="x", explain=True)

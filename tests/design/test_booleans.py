"""A boolean gets a column for false where R gives it one. The values are R's."""

from pathlib import Path

import pytest

from fitline.model.storage import export, load
from fitline.operations.append import append
from tests.streams.helpers import assert_same_model, streamed
from tests.support.fitting import column, fit, predict, table, terms

FILE = Path(__file__).parent / "bool.csv"


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ x:flag", {"Intercept": 7.75, "x:flag[false]": 3.733333, "x:flag[true]": 0.06666667}),
        ("y ~ 0 + flag", {"flag[false]": 17.5, "flag[true]": 7.5}),
        ("y ~ x + flag", {"Intercept": 12.75, "x": 1.9, "flag": -10}),
        ("y ~ x * flag", {"Intercept": 10.25, "x": 2.9, "flag": -5, "x:flag": -2}),
        ("y ~ 0 + I(flag)", {"I(flag)": 7.5}),
    ],
)
def test_columns(formula, expected):
    model = fit(FILE.read_bytes(), formula)
    assert dict(zip(terms(model), column(model), strict=True)) == pytest.approx(expected)
    assert terms(fit(FILE.read_bytes(), model.summary.formula)) == terms(model)
    assert_same_model(streamed(FILE.parent, FILE.name, formula=formula), model)


def test_predictions_and_appends():
    model = load(export(fit(FILE.read_bytes(), "y ~ 0 + flag"), sums=True))
    assert predict(model, {"flag": [True, False]}).predictions == pytest.approx([7.5, 17.5])
    assert column(append(model, table({"flag": [True], "y": [10]}))) == pytest.approx([17.5, 8])


def test_a_model_that_gave_false_no_column_answers_as_it_did():
    model = load((FILE.parents[1] / "model" / "earlier" / "boolean.json").read_bytes())
    assert terms(model) == ["Intercept", "x:flag"]
    # The line of y on x times 0 or 1.
    answer = predict(model, {"x": [2, 2], "flag": [True, False]})
    assert answer.predictions == pytest.approx([10.55, 15.75])

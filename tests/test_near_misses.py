"""An error suggests a name only for a likely slip, and says "column" only of a table's."""

import pytest

from fitline.errors import FitlineError
from fitline.requests.decode import RequestBody, parse_request
from fitline.requests.schemas import FitRequest, ScoreRequest
from fitline.wording import nearest


@pytest.mark.parametrize(
    ("typed", "names", "meant"),
    [
        ("targte", ["target", "weights"], "target"),
        ("testSize", ["test_size"], "test_size"),
        ("price", ["price (in thousands)", "rooms"], "price (in thousands)"),
        ("x", ["X", "y"], "X"),
        ("by", ["X", "y"], None),
        ("xy", ["x", "y"], None),
        ("cv", ["csv"], None),
        ("day", ["y"], None),
        ("x3", ["x1", "x2"], None),
        ("sales_2021", ["sales_2020"], None),
        ("max_iter", ["max_vif"], None),
        ("labels", ["lags", "level"], None),
        ("%", ["#"], None),
    ],
)
def test_only_a_slip_gets_a_suggestion(typed, names, meant):
    assert nearest(typed, names) == meant


def detail(text, schema=FitRequest):
    with pytest.raises(FitlineError) as caught:
        parse_request(RequestBody(text.encode()), schema).rows()
    return caught.value.detail


def test_y_is_not_suggested_for_by():
    assert detail('{"model_id": "m", "by": ["g"]}', ScoreRequest).endswith("Remove it.")


def test_a_field_that_was_sent_is_not_suggested():
    assert detail('{"target": "y", "targets": ["y"]}').endswith("Remove it.")


def test_nor_is_a_column_that_the_model_has_another_use_for(http):
    table = {"sepal_width": [1, 2, 3, 5], "petal_width": [2, 1, 4, 4], "y": [1, 2, 2, 5]}
    model_id = http.post("/fit", json={"data": table, "target": "y"}).json()["model_id"]
    answer = http.post("/predict", json={"model_id": model_id, "data": [{"sepal_width": 1}]})
    assert answer.json()["code"] == "unknown_column"
    assert "Did you mean" not in answer.json()["detail"]


def test_a_place_in_json_text_is_no_column():
    assert detail('{"X": [1,, 2]}').endswith("at line 1, character 10.")

"""How a table is read, and what a model needs of a row."""

import pytest

from fitline.operations.columns import MOST_PROBLEMS
from tests.support.http import problem

SALES = """Sales of the spring

;sold;engine;share;dealer;note;late;price
0;14.03.2025;800 CC;7%;north;a;true;9.500,50
1;02.04.2025;1200 CC;8%;south;b;false;soon
2;19.04.2025;-;9%;north;c;false;15.250,00
3;20.04.2025;900 CC;9%;;d;true;12.000,00
"""


def read(http, text, **options):
    answer = http.post("/columns", files={"file": text.encode()}, data=options)
    assert answer.status_code == 200, answer.text
    return {column.pop("name"): column for column in answer.json()["columns"]}


def facts(column, *names):
    return tuple(column[name] for name in names)


def test_each_column_is_described_and_nothing_is_stored(http):
    stored = http.get("/models").json()["total"]
    columns = read(http, SALES)
    numbers = ("kind", "unit", "n_missing", "low", "high")
    assert facts(columns["sold"], *numbers) == ("date", None, 0, "2025-03-14", "2025-04-20")
    assert facts(columns["engine"], *numbers) == ("number", "cc", 1, 800, 1200)
    assert facts(columns["share"], "unit", "examples") == ("%", [0.07, 0.08, 0.09])
    assert facts(columns["late"], "kind", "examples") == ("boolean", [True, False])
    words = ("kind", "n_missing", "n_levels", "examples")
    assert facts(columns["dealer"], *words) == ("text", 1, 2, ["north", "south"])
    assert [name for name, column in columns.items() if column["left_out"]] == ["unnamed_1", "note"]
    assert http.get("/models").json()["total"] == stored


def test_a_columns_problem_is_the_error_of_a_fit_and_yields_to_the_same_options(http):
    fault = read(http, SALES)["price"]["problem"]
    refusal = http.post("/fit", files={"file": SALES.encode()}, data={"target": "price"})
    assert fault["message"] == problem(refusal, 422, fault["code"])
    mended = read(http, SALES, na_values='{"price": ["soon"]}', categorical="share")
    assert facts(mended["price"], "n_missing", "low") == (1, 9500.5)
    assert mended["share"]["n_levels"] == 3


def test_what_cannot_be_described_is_refused(http):
    broken = {f"c{at}": [1, 2, "x"] for at in range(MOST_PROBLEMS + 1)}
    assert '"c0"' in problem(http.post("/columns", json={"data": broken}), 422, "not_a_number")
    problem(http.post("/columns", json={"X": [1, 2]}), 422, "invalid_request")


def test_repeated_names_and_empty_columns(http):
    columns = read(http, "a,a,b,c\n1,2,,3\n4,5,,6\n")
    assert columns["a"]["problem"]["code"] == "ambiguous_column"
    assert facts(columns["b"], "n_missing", "left_out") == (2, "is empty")
    assert columns["c"]["examples"] == [3, 6]


@pytest.mark.parametrize("request_", [{"formula": "y ~ x + g"}, {"formula": "y ~ x | g"}])
def test_a_models_features_make_a_row_that_it_predicts(server, request_):
    rows = {"x": [1, 2, 3, 4, 5, 9] * 2, "g": list("abb") * 4, "y": [1, 3, 2, 5, 4, 6, *range(6)]}
    model_id = server.fit(data=rows, **request_)["model_id"]
    answer = server.http.get(f"/models/{model_id}/features").json()
    x, g = answer["features"]
    assert facts(x, "name", "low", "high", "typical") == ("x", 1, 9, 4)
    assert facts(g, "name", "levels", "n_levels") == ("g", ["a", "b"], 2)
    row = {feature["name"]: feature["typical"] for feature in answer["features"]}
    body = {"model_id": model_id, "data": [row], **answer["options"]}
    predicted = server.http.post("/predict", json=body).json()
    assert predicted["lower"][0] < predicted["predictions"][0] < predicted["upper"][0]


def test_a_typical_row_has_the_commonest_level_and_a_probability_its_own_interval(server):
    rows = {"g": list("abbbcc") * 4, "won": ["yes", "no", "no", "yes", "no"] * 4 + ["no"] * 4}
    model_id = server.fit(data=rows, target="won")["model_id"]
    answer = server.http.get(f"/models/{model_id}/features").json()
    assert (answer["features"][0]["typical"], answer["options"]) == (
        "b",
        {"interval": "confidence"},
    )

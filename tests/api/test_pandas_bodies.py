"""Bodies as pandas, numpy, scikit-learn and MLflow write them. All tables are synthetic."""

import json
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitline.errors import FitlineError
from fitline.operations.fit import fit as fit_rows
from fitline.requests.decode import RequestBody, parse_request
from fitline.requests.schemas import FitRequest

N = 24
GENERATOR = np.random.default_rng(3)
FRAME = pd.DataFrame(
    {
        "x": GENERATOR.normal(size=N).round(3),
        "town": GENERATOR.choice(["Ayr", "Łódź", "Ely"], N),
        "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(GENERATOR.integers(0, 400, N), "D"),
        "new": GENERATOR.random(N) < 0.5,
        "wait": pd.to_timedelta(GENERATOR.integers(-30, 90, N), "h"),
        "y": GENERATOR.normal(size=N).round(3),
    }
)
FRAME.loc[5, "x"] = np.nan
INDEXES = {
    "default": pd.RangeIndex(N),
    "shuffled": pd.Index(GENERATOR.permutation(100)[:N]),
    "text": pd.Index([f"house {number}" for number in range(N)]),
    "dates": pd.date_range("2020-01-01", periods=N, name="day"),
    "two levels": pd.MultiIndex.from_product([range(N // 2), [*"ab"]]),
}
LAYOUTS = [
    *(("data", orient, index) for orient in ("columns", "index", "table") for index in INDEXES),
    ("data", "records", "default"),
    ("data", "split", "two levels"),
    ("dataframe_split", "split", "shuffled"),
    ("dataframe_records", "records", "default"),
]


def written(frame, orient):
    return json.loads(frame.to_json(orient=orient, date_format="iso"))


def send(http, path, body):
    """Through Python's own `json`, which writes NaN."""
    return http.post(path, content=body if isinstance(body, str) else json.dumps(body))


def answer(http, path, body):
    response = send(http, path, body)
    assert response.is_success, response.text
    return response.json()


def refusal(http, path, body):
    response = send(http, path, body)
    assert response.status_code == 422, response.text
    return response.json()["code"], response.json()["detail"]


def estimates(fit):
    return [row["estimate"] for row in fit["coefficients"]]


def warnings(fit):
    return {warning["code"]: warning["message"] for warning in fit["warnings"]}


@pytest.fixture(scope="module")
def fitted_values():
    """By numpy, with NaN for the row that has a gap."""
    numbers = FRAME[["x", "new"]].assign(
        sold=(FRAME.sold - FRAME.sold.min()).dt.days, wait=FRAME.wait.dt.total_seconds() / 86_400
    )
    design = numbers.join(pd.get_dummies(FRAME.town)).to_numpy(float)
    whole = FRAME.x.notna()
    return design @ np.linalg.lstsq(design[whole], FRAME.y[whole])[0]


@pytest.fixture(scope="module")
def model_id(http):
    return answer(http, "/fit", {"data": written(FRAME, "records"), "target": "y"})["model_id"]


@pytest.mark.parametrize(("field", "orient", "index"), LAYOUTS)
def test_each_orientation_on_each_route(http, fitted_values, field, orient, index):
    frame = FRAME.set_axis(INDEXES[index])
    rows = {field: written(frame, orient)}
    fit = answer(http, "/fit", rows | {"target": "y"})
    assert fit["features"] == ["x", "town", "sold", "new", "wait"]
    model = {"model_id": fit["model_id"]}
    for count in (N, 1):
        unlabelled = {field: written(frame.drop(columns="y").head(count), orient)}
        predictions = answer(http, "/predict", model | unlabelled)["predictions"]
        np.testing.assert_allclose(np.array(predictions, float), fitted_values[:count], atol=1e-9)
    errors = FRAME.y - fitted_values
    score = answer(http, "/metrics", model | rows)
    assert score["rmse"] == pytest.approx(np.sqrt((errors**2).mean()))
    residuals = answer(http, "/diagnostics", model | rows)["residual"]
    np.testing.assert_allclose(np.array(residuals, float), errors, atol=1e-9)
    doubled = answer(http, f"/models/{fit['model_id']}/append", rows)
    assert doubled["n_obs"] == 2 * (N - 1)
    assert estimates(doubled) == pytest.approx(estimates(fit))


X, Y = [1, 2, 3, 4], [2, 5, 4, 9]
LINE = pd.DataFrame({"x": X, "y": Y})


@pytest.mark.parametrize(
    "body",
    [
        {"target": "y", "data": LINE.to_json()},
        {"target": "y", "data": LINE.to_dict("tight")},
        {"target": "y", "data": json.loads(LINE.to_json(orient="split", index=False))},
        {"target": "y", "data": written(LINE, "values"), "column_names": ["x", "y"]},
        {"target": "y", "data": written(LINE.set_axis([7, 7, 8, 8]), "table")},
        {"target": "y", "data": {"x": [*X, np.nan], "y": [*Y, 1]}},
        {"target": "y", "data": {"x": LINE.x.to_dict(), "y": LINE.y[::-1].to_dict()}},
        {"target": "y", "data": {"x": LINE.x.to_dict() | {9: 5}, "y": LINE.y.to_dict()}},
        {"target": "data", "data": {"columns": X, "data": Y}},
        {"target": "2020", "data": written(LINE.set_axis([2019, 2020], axis=1), "index")},
        {
            "formula": "y_b ~ x_a",
            "data": {"columns": [["x", "a"], ["y", "b"]], "data": [*zip(X, Y, strict=True)]},
        },
        {"X": LINE[["x"]].to_numpy().tolist(), "y": LINE[["y"]].to_numpy().tolist()},
        {"X": [*X, np.nan, 6], "y": [*Y, 1, np.nan]},
    ],
)
def test_other_ways_to_send_a_line(http, body):
    fit = answer(http, "/fit", body)
    assert (estimates(fit), fit["n_obs"]) == (pytest.approx([0, 2], abs=1e-12), 4)


def test_booleans_in_x(http):
    rows = [[1, True], [2, False], [3, True], [4, False], [5, False]]
    fit = answer(http, "/fit", {"X": rows, "y": [1, 2, 4, 4, 7]})
    assert estimates(fit) == pytest.approx([-1.35, 1.55, 0.75])
    row = {"model_id": fit["model_id"], "X": [[3, True]]}
    assert answer(http, "/predict", row)["predictions"] == pytest.approx([4.05])


@pytest.mark.parametrize("name", ["x", "town", "sold", "new", "wait"])
def test_nan_is_a_gap_in_a_column_of_any_type(http, model_id, name):
    record = written(FRAME, "records")[0]
    with_nan, with_null = (
        answer(http, "/predict", {"model_id": model_id, "data": [record | {name: gap}]})
        for gap in (np.nan, None)
    )
    assert with_nan == with_null
    assert with_nan["predictions"] == [None]


def test_a_named_index_is_a_feature_only_when_asked_for(http):
    rows = {"data": written(LINE.assign(z=[0, 1, 1, 0]).set_index("x"), "table")}
    fit = answer(http, "/fit", rows | {"target": "y"})
    assert fit["features"] == ["z"]
    assert '"x" is the table\'s index' in warnings(fit)["columns_left_out"]
    assert estimates(answer(http, "/fit", rows | {"formula": "y ~ x"}))[1] == pytest.approx(2)


def test_a_declared_category_of_numbers_is_no_slope(http):
    frame = pd.DataFrame({"g": pd.Categorical([1, 2, 3] * 2), "y": [1, 9, 2, 3, 7, 4]})
    fit = answer(http, "/fit", {"data": written(frame, "table"), "target": "y"})
    assert estimates(fit) == pytest.approx([2, 6, 1])
    row = {"model_id": fit["model_id"], "data": [{"g": 2}]}
    assert answer(http, "/predict", row)["predictions"] == pytest.approx([8])


@pytest.mark.filterwarnings("ignore:.*epoch")
class TestDatesInMilliseconds:
    @pytest.mark.parametrize(("start", "step"), [("1950-01-01", "YS"), ("2024-05-06", "1234ms")])
    def test_a_fit_says_so(self, http, start, step):
        frame = LINE.assign(x=pd.date_range(start, periods=4, freq=step))
        fit = answer(http, "/fit", {"data": frame.to_json(date_format="epoch"), "target": "y"})
        assert 'date_format="iso"' in warnings(fit)["dates_as_numbers"]

    @pytest.mark.parametrize("x", [X, [2.1e10, 3.3e11, 1.7e12, 2e12], [1.7e12 + x / 3 for x in X]])
    def test_other_numbers_pass(self, http, x):
        fit = answer(http, "/fit", {"data": {"x": x, "y": Y}, "target": "y"})
        assert "dates_as_numbers" not in warnings(fit)

    def test_a_model_of_dates_refuses_them(self, http, model_id):
        body = {"model_id": model_id, "data": FRAME.to_json(date_format="epoch")}
        code, detail = refusal(http, "/predict", body)
        assert (code, 'date_format="iso"' in detail) == ("not_a_date", True)

    def test_so_it_does_in_x(self, http):
        frame = LINE.assign(x=pd.date_range("2024-01-01", periods=4))
        fit = answer(http, "/fit", {"data": written(frame, "split"), "target": "y"})
        rows = json.loads(frame[["x"]].to_json(orient="values", date_format="epoch"))
        body = {"model_id": fit["model_id"], "X": rows}
        assert refusal(http, "/predict", body)[0] == "not_a_date"


SQUARE = pd.DataFrame([[1, 2], [2, 5], [3, 4]])


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ({"data": written(SQUARE, "columns"), "target": "1"}, "ambiguous_layout", 'orient="split"'),
        ({"data": written(LINE, "index"), "target": "z"}, "unknown_column", 'are "x" and "y"'),
        ({"data": written(LINE, "columns"), "target": "z"}, "unknown_column", 'are "x" and "y"'),
        ({"data": written(LINE, "values")}, "invalid_data", "`column_names`"),
        ({"data": written(LINE, "records"), "column_names": ["a"]}, "unexpected_header", "lists"),
        ({"X": X, "y": Y, "column_names": ["a"]}, "invalid_request", "`feature_names`"),
        ({"dataframe_split": {"data": [[1]]}}, "invalid_data", "`columns`"),
        ({"dataframe_split": {"columns": ["a"], "data": [[1, 2]]}}, "ragged_rows", "Row 0"),
        ({"dataframe_records": [1]}, "invalid_data", "`dataframe_records`"),
        ({"dataframe_records": [{}], "data": [{}]}, "invalid_request", "only one"),
        ({"data": {"schema": {}, "data": []}}, "invalid_data", "`fields`"),
        (
            {"data": {"columns": ["y", "y"], "data": [[1, 2]]}, "target": "y"},
            "ambiguous_column",
            "y",
        ),
        ({"X": X, "y": [[1, 2]] * 4}, "invalid_cell", "one target"),
        ({"X": X, "y": LINE.y.to_dict()}, "invalid_request", "tolist()"),
        ({"X": [1, 2, np.inf, 4], "y": Y}, "invalid_cell", "X[2]"),
        ({"X": [2**53 + x for x in X], "y": Y, "formula": "y ~ C(x1)"}, "invalid_cell", "`data`"),
    ],
)
def test_what_cannot_be_read_is_told_why(http, body, code, words):
    found, detail = refusal(http, "/fit", body)
    assert (found, words in detail) == (code, True), detail


def paths_in(value):
    yield ()
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from ((key, *path) for path in paths_in(value[key]))


@settings(max_examples=400)
@given(st.sampled_from(["columns", "index", "split", "table"]), st.data())
def test_a_damaged_layout_is_fitted_or_refused_but_never_crashes(orient, data):
    holder = body = {"target": "y", "data": written(LINE, orient)}
    *steps, last = "data", *data.draw(st.sampled_from(list(paths_in(body["data"]))))
    for step in steps:
        holder = holder[step]
    holder[last] = data.draw(st.sampled_from([None, 10**400, "", "y", [], [[]], {}, {"x": {}}]))
    with suppress(FitlineError):
        parsed = parse_request(RequestBody(json.dumps(body).encode()), FitRequest)
        assert fit_rows(parsed.rows(), parsed.options).state.n <= parsed.n_rows


LONG = json.dumps(list(range(9000)))


@pytest.mark.parametrize(
    ("path", "body", "key"),
    [
        ("/fit", '{"target": "y", "data": {"x": [1, 2], "y": [1, 2], "x": [3, 4]}}', "x"),
        ("/fit", '{"X": [1, 2], "y": [1, 2], "solver": "ols", "solver": "sgd"}', "solver"),
        ("/fit", f'{{"X": {LONG}, "y": {LONG}, "y": {LONG}}}', "y"),
        ("/fit", f'{{"X": {LONG}, "y": {LONG}, "na_values": {{"x1": [], "x1": ["1"]}}}}', "x1"),
        ("/predict", '{"model_id": "example", "data": [{"age": 1, "\\u0061ge": 2}]}', "age"),
        ("/metrics", '{"model_id": "example", "model_id": "example"}', "model_id"),
        ("/diagnostics", '{"model_id": "example", "data": "[{\\"a\\": 1, \\"a\\": 2}]"}', "a"),
        ("/models/example/append", '{"X": [[1, 2]], "X": [[1, 2]], "y": [1]}', "X"),
        ("/compare", '{"model_ids": [], "model_ids": []}', "model_ids"),
    ],
    ids=lambda value: value[:40],
)
def test_a_key_twice_is_refused(http, path, body, key):
    code, detail = refusal(http, path, body)
    assert (code, f'the key "{key}" twice' in detail) == ("duplicate_key", True)


@pytest.mark.parametrize("ending", ["\n", "\r"])
def test_a_file_part_needs_no_filename(http, ending):
    content = LINE.to_csv(index=False, lineterminator=ending)
    response = http.post("/fit", files={"file": (None, content), "target": (None, "y")})
    assert estimates(response.json()) == pytest.approx([0, 2], abs=1e-12)

"""The ways to send rows, and what is refused."""

import csv
import gzip
import io
import json

import polars as pl
import pytest

from tests.support.http import INTERCEPT, LINE, SLOPE, problem
from tests.support.server import wait_until

COLUMNS = {"x": LINE["X"], "y": LINE["y"]}
RECORDS = [{"x": x, "y": y} for x, y in zip(*COLUMNS.values(), strict=True)]
CSV = pl.DataFrame(COLUMNS).write_csv().encode()
JSON = {"Content-Type": "application/json"}


def estimates(response):
    assert response.status_code == 201, response.text
    return [row["estimate"] for row in response.json()["coefficients"]]


def upload(http, path, content=CSV, headers=None, **fields):
    return http.post(path, files={"file": ("rows", content)}, data=fields, headers=headers)


@pytest.fixture(scope="module")
def model_id(server):
    return server.fit(data=COLUMNS, target="y")["model_id"]


@pytest.mark.parametrize(
    "rows",
    [
        LINE,
        {"X": [[x] for x in LINE["X"]], "y": LINE["y"], "feature_names": ["x"]},
        {"X": [*LINE["X"], None, 9], "y": [*LINE["y"], 9, None]},
        {"data": COLUMNS, "target": "y"},
        {"data": RECORDS, "formula": "y ~ x", "X": None},
    ],
)
def test_every_json_form_gives_the_line(http, rows):
    assert estimates(http.post("/fit", json=rows)) == pytest.approx([INTERCEPT, SLOPE], rel=1e-13)


@pytest.mark.parametrize("write", ["write_csv", "write_parquet", "write_ipc", "write_excel"])
def test_every_file_format_gives_the_line(http, write):
    file = io.BytesIO()
    getattr(pl.DataFrame(COLUMNS), write)(file)
    response = upload(http, "/fit", file.getvalue(), target="y")
    assert estimates(response) == pytest.approx([INTERCEPT, SLOPE], rel=1e-13)


def test_bodies_large_enough_for_the_disk_arrive_whole_and_are_removed(server):
    copies = 300_000
    header, _, rows = CSV.partition(b"\n")
    uploaded = upload(server.http, "/fit", header + b"\n" + rows * copies, target="y")
    posted = server.http.post("/fit", json={name: row * copies for name, row in LINE.items()})
    for response in (uploaded, posted):
        assert estimates(response) == pytest.approx([INTERCEPT, SLOPE], rel=1e-10)
        assert response.json()["n_obs"] == 6 * copies
    wait_until(lambda: not list((server.folder / "tmp").glob("fitline-upload-*")))


@pytest.mark.parametrize(
    ("content", "headers"),
    [
        (json.dumps(LINE).encode(), {}),
        (json.dumps(LINE).encode("utf-8-sig"), {"Content-Type": "Application/JSON; charset=utf-8"}),
        (gzip.compress(json.dumps(LINE).encode(), mtime=0), {**JSON, "Content-Encoding": "gzip"}),
    ],
)
def test_json_as_other_clients_send_it(http, content, headers):
    response = http.post("/fit", content=iter([content[:9], content[9:]]), headers=headers)
    assert estimates(response) == pytest.approx([INTERCEPT, SLOPE])


def test_form_fields_carry_lists_objects_numbers_and_blanks(http):
    content = b'"a,b",c,spare,y\n1,0,7,2\n0,1,7,3\n1,1,8,5\n2,1,1,7\n-999,1,1,0\n'
    response = upload(
        http,
        "/fit",
        content,
        target="y",
        features=["a,b", "c"],
        na_values='{"a,b": ["-999"]}',
        fit_intercept="false",
        level="0.9",
        formula="",
        alpha="",
    )
    assert estimates(response) == pytest.approx([2, 3])
    assert (response.json()["level"], response.json()["rows_dropped"]) == (0.9, 1)


def test_a_form_may_name_over_a_thousand_features(http):
    names = [f"x{i}" for i in range(1200)]
    content = ",".join([*names, "y"]) + "\n" + ",".join("1" * 1201)
    response = upload(http, "/fit", content.encode(), target="y", features=[*names, "absent"])
    assert "absent" in problem(response, 422, "unknown_column")


def test_every_route_that_takes_rows_answers_alike_for_json_and_a_file(http, model_id):
    for path in ("/predict", "/metrics", "/diagnostics"):
        posted = http.post(path, json={"model_id": model_id, "data": RECORDS})
        assert posted.status_code == 200, posted.text
        assert upload(http, path, model_id=model_id).json() == posted.json()


def test_a_row_predicts_the_same_on_the_event_loop_and_in_a_worker(http, model_id):
    request = {"model_id": model_id, "interval": "prediction"}
    alone = http.post("/predict", json={**request, "X": [0.1]}).json()
    many = http.post("/predict", json={**request, "X": [0.1] * 20_000}).json()
    assert alone["predictions"] == pytest.approx([INTERCEPT + 0.1 * SLOPE])
    assert many["predictions"] == alone["predictions"] * 20_000
    assert many["upper"] == pytest.approx(alone["upper"] * 20_000, rel=1e-14)


def test_a_model_that_has_predicted_here_still_travels_to_a_worker(server):
    rows = [{"x": 1 + i, "kind": "abc"[i % 3], "y": 1 + i * i % 7} for i in range(30)]
    fitted = server.fit(data=rows, formula="log(y) ~ poly(x, 2) * kind + I(1 / x)")
    request = {"model_id": fitted["model_id"], "interval": "prediction", "explain": True}
    here = server.http.post("/predict", json={**request, "data": rows}).json()
    there = server.http.post("/predict", json={**request, "data": rows * 100}).json()
    assert there["predictions"] == here["predictions"] * 100


def test_a_worker_reports_an_unknown_model_too(http):
    response = http.post("/predict", json={"model_id": "absent", "X": [0.1] * 20_000})
    assert "absent" in problem(response, 404, "model_not_found")


def test_predictions_come_as_csv_with_warnings_in_a_header(http, model_id):
    request = {"model_id": model_id, "X": [1, None, 70], "interval": "confidence", "explain": True}
    expected = http.post("/predict", json=request).json()
    response = http.post("/predict", json=request, headers={"Accept": "text/csv"})
    rows = list(csv.DictReader(io.StringIO(response.text)))
    assert response.headers["content-type"] == "text/csv; charset=utf-8"
    assert [row["prediction"] for row in rows] == [str(p or "") for p in expected["predictions"]]
    assert float(rows[2]["upper"]) == expected["upper"][2]
    assert float(rows[0]["contribution:x"]) == expected["contributions"][0]["x"]
    assert "extrapolation" in response.headers["fitline-warnings"].split(", ")
    assert response.headers["fitline-model-id"] == model_id


def test_row_diagnostics_come_as_csv(http, model_id):
    response = upload(http, "/diagnostics", headers={"Accept": "text/csv"}, model_id=model_id)
    first = next(csv.DictReader(io.StringIO(response.text)))
    assert float(first["leverage"]) == pytest.approx(1 / 6 + 2.5**2 / 17.5)


@pytest.mark.parametrize(
    ("accept", "media"),
    [
        ("*/*", "application/json"),
        ("application/json, text/csv", "application/json"),
        ("text/csv;q=0", "application/json"),
        ("application/json;q=0.5, Text/CSV", "text/csv"),
    ],
)
def test_accept_chooses_the_format(http, model_id, accept, media):
    request = {"model_id": model_id, "X": [1]}
    response = http.post("/predict", json=request, headers={"Accept": accept})
    assert response.headers["content-type"].startswith(media)


@pytest.mark.parametrize(
    ("body", "named", "code"),
    [
        ('{"X": [[1], ["NaN"]], "y": [1, 2]}', "X[1][0]", "invalid_cell"),
        ('{"X": [[1, 2], [3, {}]], "y": [1, 2]}', "X[1][1] is an object", "invalid_cell"),
        ('{"X": [1, null, 1e999], "y": [1, 2, 3]}', "X[2]", "invalid_cell"),
        ('{"X": [1, 2], "y": [null, Infinity]}', "y[1] is infinite", "invalid_cell"),
        ('{"X": [1, 2], "y": [1, "2"]}', "y[1]", "invalid_cell"),
        ('{"X": [1, 2], "y": [1, [2]]}', "y[1] is a list", "invalid_cell"),
        ('{"X": [1, 1' + "0" * 400 + '], "y": [1, 2]}', "X[1]", "invalid_cell"),
        ('{"X": [[1, 2], [3, 4], [5]], "y": [1, 2, 3]}', "Row 2", "ragged_rows"),
        ('{"X": [[1], 2], "y": [1, 2]}', "Row 1", "ragged_rows"),
        ('{"X": [1, [2]], "y": [1, 2]}', "X[1]", "invalid_cell"),
        ('{"X": {"a": [1]}, "y": [1]}', "`data`", "invalid_request"),
        ('{"X": [1, 2, 3], "y": [1, 2]}', "3", "length_mismatch"),
        ('{"X": [], "y": []}', "no rows", "no_rows"),
        ('{"X": [1, 2, 3]}', "`y`", "missing_field"),
        ('{"y": [1, 2]}', "no rows", "no_rows"),
        ('{"X": [1], "y": [1], "data": []}', "`X` and `data`", "invalid_request"),
        ('{"data": {"x": [1]}, "y": [1]}', "only with `X`", "invalid_request"),
        ('{"data": {"x": [1, 1e999], "y": [1, 2]}, "target": "y"}', "row 1", "not_finite"),
        ('{"x": [1], "y": [1]}', "Did you mean `X`?", "invalid_request"),
        ('{"X": [1], "y": [1], "solvr": "sgd"}', "Did you mean `solver`?", "invalid_request"),
        ('{"X": [1], "y": [1], "learning_rate": 0.1}', "`learning_rate`", "invalid_request"),
        ('{"X": [1], "y": [1], "level": 1e999}', "`level`", "invalid_request"),
        ('{"X": [1], "y": [1], "seed": "1"}', "`seed`", "invalid_request"),
        ('{"X": [1], "y": [1], "feature_names": [3]}', "`feature_names[0]`", "invalid_request"),
        ('{"X": [1], "y": [1], "name": "a@b"}', "`name`", "invalid_request"),
        ("[1, 2]", "JSON object", "invalid_request"),
    ],
)
def test_a_bad_fit_is_refused_by_its_place_and_stores_nothing(http, body, named, code):
    before = http.get("/models").json()["total"]
    assert named in problem(http.post("/fit", content=body, headers=JSON), 422, code)
    assert http.get("/models").json()["total"] == before


def test_an_error_does_not_echo_bulk_data(http):
    junk = "x" * 100_000
    for request, code in [
        ({"X": [junk], "y": [1]}, "invalid_cell"),
        ({**LINE, junk: 1}, "invalid_request"),
        ({**LINE, "features": [1] * 9999}, "invalid_request"),
    ]:
        assert len(problem(http.post("/fit", json=request), 422, code)) < 500


@pytest.mark.parametrize(
    ("content", "headers", "status", "code"),
    [
        (b'{"X": [1,', JSON, 400, "invalid_json"),
        (b"", JSON, 400, "invalid_json"),
        (b'{"target": "\xff"}', JSON, 400, "invalid_json"),
        (
            b"X=1",
            {"Content-Type": "application/x-www-form-urlencoded"},
            415,
            "unsupported_media_type",
        ),
        (CSV, {"Content-Type": "text/csv"}, 415, "unsupported_media_type"),
        (b"{}", {"Content-Encoding": "br"}, 415, "unsupported_encoding"),
        (gzip.compress(b"{}", mtime=0)[:-4], {"Content-Encoding": "gzip"}, 400, "invalid_encoding"),
        (b"junk", {"Content-Type": "multipart/form-data"}, 400, "invalid_form"),
        (b"junk", {"Content-Type": "multipart/form-data; boundary=b"}, 400, "invalid_form"),
    ],
)
@pytest.mark.parametrize("path", ["/fit", "/predict"])
def test_an_unreadable_body(http, path, content, headers, status, code):
    problem(http.post(path, content=content, headers=headers), status, code)


def test_a_form_cut_short_is_not_fitted_on_its_first_rows(http):
    whole = http.build_request("POST", "/fit", data={"target": "y"}, files={"file": ("a", CSV)})
    cut = whole.read().rpartition(b"5,4")[0]
    response = http.post(
        "/fit", content=cut, headers={"Content-Type": whole.headers["content-type"]}
    )
    assert "closing boundary" in problem(response, 400, "invalid_form")


@pytest.mark.parametrize(
    ("parts", "named", "code"),
    [
        ([("file", (None, "rows.csv"))], "@", "invalid_request"),
        ([("file", ("a", CSV)), ("file", ("b", CSV))], "two files", "invalid_request"),
        ([("data", ("a", CSV))], "as `file`", "invalid_request"),
        (
            [("file", ("a", CSV)), ("target", (None, "y")), ("target", (None, "x"))],
            "2 times",
            "invalid_request",
        ),
        ([("file", ("a", CSV)), ("taget", (None, "y"))], "`target`", "invalid_request"),
        ([("file", ("a", CSV)), ("X", (None, "[1]"))], "`X` and `file`", "invalid_request"),
        ([("file", ("a", CSV)), ("level", (None, "nan"))], "`level`", "invalid_request"),
        ([("target", (None, "y"))], "no rows", "no_rows"),
    ],
)
def test_a_mistaken_form(http, parts, named, code):
    assert named in problem(http.post("/fit", files=parts), 422, code)


def test_an_option_in_the_url_is_not_ignored(http, model_id):
    response = http.post("/predict?interval=prediction", json={"model_id": model_id, "X": [1]})
    assert "interval" in problem(response, 422, "invalid_request")

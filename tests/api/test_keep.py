"""`keep`: columns come back as sent, each beside its own prediction. Rows are synthetic."""

import codecs
import csv
import datetime as dt
import gzip
import io
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fitline.errors import TooLargeError
from fitline.operations import keep
from tests.support.fitting import table
from tests.support.http import problem
from tests.tables.test_stata_spss import spss, stata

CSV = {"Accept": "text/csv"}
SPELT = [
    "007",
    "1.50",
    "NA",
    "03/04/2025",
    "123456789012345678901",
    "Zoë, 北京",
    'a "b"\nc',
    "TRUE",
]
ROWS = {"id": SPELT, "x": [1, 2, None, 4, 5, 6, 7, 8]}
DOUBLED = pytest.approx([2, 4, None, 8, 10, 12, 14, 16])
FRAME = pd.DataFrame(ROWS)


@pytest.fixture(scope="module")
def ask(server):
    """Asks a model that doubles x."""
    model_id = server.fit(data={"x": [0, 0, 9, 9], "y": [-1, 1, 17, 19]}, target="y")["model_id"]

    def post(file=None, headers=None, **fields):
        fields = {"model_id": model_id} | fields
        if file is None:
            return server.http.post("/predict", content=json.dumps(fields), headers=headers)
        return server.http.post("/predict", files={"file": file}, data=fields, headers=headers)

    return post


def lines(response, **dialect):
    assert response.status_code == 200, response.text
    return list(csv.reader(io.StringIO(response.content.decode(), newline=""), **dialect))


def written(method, columns=ROWS):
    getattr(pl.DataFrame(columns), method)(out := io.BytesIO())
    return out.getvalue()


SENT = {
    **{name: {"file": written(f"write_{name}")} for name in ("csv", "parquet", "ipc", "excel")},
    "gzip": {"file": gzip.compress(written("write_csv"))},
    "utf-16": {"file": FRAME.to_csv(index=False, sep="\t").encode("utf-16")},
    "notes": {"file": b"Title\n\n" + written("write_csv") + b"\nSource: made up\n"},
    "stata": {"file": stata(ROWS, version=118)},
    "spss": {"file": spss(ROWS)},
    "lists": {"data": ROWS},
    "mlflow": {"dataframe_split": json.loads(FRAME.to_json(orient="split"))},
    "values": {"data": FRAME.to_json(orient="values"), "column_names": ["id", "x"]},
    **{
        orient: {"data": FRAME.to_json(orient=orient)}
        for orient in ("records", "split", "table", "columns", "index")
    },
}


@pytest.mark.parametrize("form", SENT)
def test_text_comes_back_as_sent_from_every_format(ask, form):
    answer = ask(**SENT[form], keep=["id"]).json()
    assert (answer["kept"], answer["predictions"]) == ({"id": SPELT}, DOUBLED)
    header, *rows = lines(ask(**SENT[form], keep=["*"], headers=CSV))
    assert header == ["id", "x", "prediction"]
    assert [row[0] for row in rows] == SPELT
    assert [float(row[2]) if row[2] else None for row in rows] == DOUBLED


def test_a_feature_keeps_its_spelling_and_an_empty_row_its_place(ask):
    answer = ask(b"n,x,note\n007,1.50, a \n,,\n008,+2e0,\n", keep="*").json()
    assert answer["predictions"] == pytest.approx([3, None, 4])
    assert (answer["kept"]["n"], answer["kept"]["x"]) == (
        ["007", None, "008"],
        ["1.50", None, "+2e0"],
    )
    assert ask(b"x,note\n1, a \n2,\n", keep="note").json()["kept"] == {"note": [" a ", None]}


def test_json_values_keep_their_types(ask):
    cells = [10**30, -1.5, 2.0, True, None, "", "-1"]
    sent = {"data": {"v": [*cells, float("nan")], "x": [1] * 8}, "keep": ["v"]}
    assert json.dumps(ask(**sent).json()["kept"]["v"]) == json.dumps([*cells, None])
    spelt = [row[0] for row in lines(ask(**sent, headers=CSV))[1:]]
    assert spelt == [str(10**30), "-1.5", "2.0", "true", "", "", "-1", ""]
    assert "kept" not in ask(data={"x": [1]}).json()


def test_stored_types_are_spelt_in_full(ask):
    moment = dt.datetime(2025, 3, 4, 5, 6, 7, 800_000)
    columns = {
        "long": ([2**63 - 1, None], [2**63 - 1, None]),
        "narrow": (pl.Series([0.1, np.nan], dtype=pl.Float32), [0.1, None]),
        "endless": ([np.inf, -0.5], ["inf", -0.5]),
        "money": ([Decimal("1.50"), Decimal("-2.00")], ["1.50", "-2.00"]),
        "day": ([moment.date(), None], ["2025-03-04", None]),
        "moment": (
            [moment, dt.datetime(2025, 3, 5)],
            ["2025-03-04T05:06:07.800", "2025-03-05T00:00:00"],
        ),
        "zoned": (
            pl.Series([dt.datetime(2025, 3, 4), None]).dt.replace_time_zone("Asia/Kolkata"),
            ["2025-03-04T00:00:00+05:30", None],
        ),
        "time": ([dt.time(9, 30), None], ["09:30:00", None]),
        "span": ([dt.timedelta(hours=36), dt.timedelta(seconds=-1.5)], ["36:00:00", "-00:00:01.5"]),
        "level": (pl.Series(["b", "a"], dtype=pl.Categorical), ["b", "a"]),
        "bytes": ([b"\xff\x00", None], ["ff00", None]),
        "^x$": ([True, False], [True, False]),
    }
    file = written(
        "write_parquet", {name: sent for name, (sent, _) in columns.items()} | {"x": [1, 2]}
    )
    kept = ask(file, keep=list(columns)).json()["kept"]
    assert kept == {name: back for name, (_, back) in columns.items()}
    assert lines(ask(file, keep=list(columns), headers=CSV))[1][:4] == [
        str(2**63 - 1),
        "0.1",
        "inf",
        "1.50",
    ]


def test_a_workbook_gives_whole_numbers_and_dates_and_a_survey_its_labels(ask):
    book = written("write_excel", {"n": [7, -8], "day": [dt.date(2025, 3, 4), None], "x": [1.5, 2]})
    rows = lines(ask(book, keep="*", headers=CSV))
    assert [row[:3] for row in rows[1:]] == [["7", "2025-03-04", "1.5"], ["-8", "", "2"]]
    survey = spss({"said": [1, 2, 3], "x": [1, 2, 3]}, {"said": {1: "yes", 2: "no"}})
    assert ask(survey, keep="said").json()["kept"] == {"said": ["yes", "no", 3]}


def test_arrays(ask):
    assert ask(X=[1, 2.5, None], keep=["*"]).json()["kept"] == {"x": [1, 2.5, None]}
    named = {"feature_names": ["id", "x"], "keep": ["id"]}
    assert ask(X=[[7, 1]], **named).text.endswith('"kept":{"id":[7]}}')
    assert "X[0][0]" in problem(ask(X=[[2**53 + 1, 1]], **named), 422, "invalid_cell")
    solved = ask(X=[4, 6], solve_for="x", keep=["*"]).json()
    assert (solved["kept"], solved["predictions"]) == ({"y": [4, 6]}, pytest.approx([2, 3]))


@pytest.mark.parametrize(
    ("fit", "options"),
    [
        ({"formula": "y ~ x", "by": ["g"]}, {"interval": "prediction"}),
        ({"formula": "y ~ x | g"}, {"explain": True}),
        ({"formula": "y ~ x + g"}, {"solve_for": "x", "interval": "confidence"}),
        ({"formula": "y ~ x + g", "family": "gamma"}, {}),
    ],
)
def test_rows_stay_aligned_past_gaps_and_skipped_levels(server, ask, fit, options):
    x, g = np.arange(60) % 10, np.arange(60) % 3
    training = {
        "x": x.tolist(),
        "g": ["abc"[i] for i in g],
        "y": (5 + x + g + np.sin(range(60))).tolist(),
    }
    options = options | {"model_id": server.fit(data=training, **fit)["model_id"], "unseen": "skip"}
    cells = [("c", 1), ("new", 2), ("a", None), ("b", 4), ("a", 5)]
    rows = [{"id": f"0{n}", "g": g, "x": x, "y": x and x + 7} for n, (g, x) in enumerate(cells)]
    answer = ask(data=rows, keep=["id", "g"], **options).json()
    assert answer["kept"] == {name: [row[name] for row in rows] for name in ("id", "g")}
    alone = [ask(data=[row], keep=["id"], **options).json() for row in rows]
    assert [one["kept"]["id"][0] for one in alone] == answer["kept"]["id"]
    assert answer["predictions"] == pytest.approx([one["predictions"][0] for one in alone])
    assert [one is None for one in answer["predictions"]] == [False, True, True, False, False]
    plain = lines(ask(data=rows, headers=CSV, **options))
    with_ids = lines(ask(data=rows, keep=["id"], headers=CSV, **options))
    assert with_ids == [
        [first, *rest] for first, rest in zip(["id", *answer["kept"]["id"]], plain, strict=True)
    ]


def test_names(ask):
    file = b"*,prediction,x,kept:prediction,lower,note,note\na,b,1,c,d,e,f\n"
    header, row = lines(ask(file, keep=["x", "*", "x"], headers=CSV))
    assert header == [
        *("x", "*", "kept:kept:prediction", "kept:prediction", "lower", "note", "note #2"),
        "prediction",
    ]
    assert row[:-1] == list("1abcdef")
    assert ask(file, keep=["Prediction"]).json()["kept"] == {"Prediction": ["b"]}
    assert 'Did you mean "lower"' in problem(ask(file, keep="lowr"), 422, "unknown_column")
    problem(ask(file, keep="note"), 422, "ambiguous_column")
    twice = {"columns": ["x", "a", "a"], "data": [[1, 2, 3]]}
    problem(ask(data=twice, keep=["*"]), 422, "ambiguous_column")


def test_nested_cells_are_refused_only_if_kept(ask):
    rows = [{"id": "a", "x": 1, "tags": None}, {"id": "b", "x": 1, "tags": ["t"]}]
    assert ask(data=rows, keep=["id"]).status_code == 200
    assert 'row 1, column "tags"' in problem(ask(data=rows, keep=["*"]), 422, "nested_cell")


def test_formulas_become_text_and_numbers_stay_numbers(ask):
    numbers = ["-1", "+1.50", "-1,50", "-1e-5", "-.5", "-1 234,5", "-12%", "-$5", "-", "a-b"]
    formulas = ["=1+1", "-1+1", "-1-1", "@SUM(A1)", "+A1", " =1", "-1e5+A1", "-1\n=1", "-2 2"]
    cells = numbers + formulas
    file = written("write_csv", {"=name": cells, "x": [-1] * len(cells)})
    assert ask(file, keep="*").json()["kept"]["=name"] == cells
    header, *rows = lines(ask(file, keep="*", headers=CSV))
    assert header[0] == "'=name"
    guarded = [f"'{cell}".replace("\n", "\n'") for cell in formulas]
    assert [row[:2] for row in rows] == [[cell, "-1"] for cell in numbers + guarded]


def test_a_spreadsheet_gets_the_files_own_notation(ask):
    file = "Straße;x\nKöln, Süd;-1,25\nZürich,=1;0,50\n".encode("cp1252")
    plain = ask(file, keep="*", headers=CSV)
    assert lines(plain)[1][:2] == ["Köln, Süd", "-1,25"]
    assert plain.content.startswith("Straße,x,prediction\r\n".encode())
    sheet = ask(file, keep="*", spreadsheet="true", headers=CSV)
    assert sheet.content.startswith(codecs.BOM_UTF8 + "Straße;x;prediction\r\n".encode())
    assert lines(sheet, delimiter=";")[2][0] == "Zürich,'=1"
    back = pd.read_csv(io.BytesIO(sheet.content), sep=";", decimal=",")
    assert back["prediction"].tolist() == pytest.approx([-2.5, 1])
    assert back["x"].tolist() == [-1.25, 0.5]


@pytest.mark.parametrize(
    ("sent", "start"),
    [
        ({"file": b"a,x\nb,0.5\n"}, "a,x,prediction\r\nb,0.5,"),
        ({"file": b"a;x\nb;0.5\n"}, "a;x;prediction\r\nb;0.5;"),
        ({"file": b"a\tx\nb\t0,5\n"}, "a\tx\tprediction\r\nb\t0,5\t"),
        ({"data": {"x": [0.5]}, "decimal": ","}, "x;prediction\r\n0,5;"),
    ],
)
def test_notations(ask, sent, start):
    text = ask(**sent, keep=["*"], spreadsheet=True, headers=CSV).content.decode("utf-8-sig")
    assert text.startswith(start)
    assert ("." in text) == ("0.5" in start)


def test_a_spreadsheet_is_no_json(ask):
    assert "CSV" in problem(ask(data=[{"x": 1}], spreadsheet=True), 422, "invalid_field")


def test_sparse_records_cannot_ask_for_an_endless_answer():
    sparse = table([{f"k{row}": 1} for row in range(10_001)])
    with pytest.raises(TooLargeError, match="10,001 columns of 10,001 rows"):
        keep.kept_columns(sparse, ["*"])

"""Names, sizes and the route."""

import csv
import re

import numpy as np
import pytest

from fitline.contract.sql import SqlOptions
from fitline.errors import InvalidError, TooLargeError
from fitline.operations.sql import dialects, to_sql, values
from tests.sql.databases import answers, assert_same, check, quoted
from tests.support.fitting import fit, linear_data
from tests.support.http import LINE, problem
from tests.support.programs import require_program
from tests.test_manual import examples, run

ROWS = linear_data(60, 2)
AWKWARD = ["it's", 'a "b"', "back\\", "\\'; DROP TABLE rows; --", "*/ 1 /*", "two\nlines", "a\r\nb"]
AWKWARD += ["$0 $$ %s %(x)s ? :a {0}", "a\xa0b", "😀", "select", "x" * 62 + "é"]


def query(model, dialect, table="rows", **options):
    return to_sql(model, SqlOptions(dialect=dialect, table=table, **options))


@pytest.mark.parametrize("conforming", ["on", "off"])
def test_names_and_levels_stay_text(databases, conforming):
    draw = np.random.default_rng(0)
    few, many = AWKWARD, [f"{at}{level}" for level in AWKWARD for at in range(4)]
    rows = {name: draw.normal(size=192) for name in ["y", *AWKWARD[2:]]}
    rows |= {AWKWARD[0]: few * 16, AWKWARD[1]: draw.permutation(many * 4)}
    databases[0].run(f"SET standard_conforming_strings = {conforming}")
    assert None not in check(databases, fit(rows), rows)
    assert None not in check(databases, fit(rows, features=["select"], by=AWKWARD[:2]), rows)
    databases[0].run("RESET standard_conforming_strings")


def test_a_level_that_postgresql_cannot_hold(databases):
    model = fit({"g": ["a\0b", "a", "c"] * 3, "y": list(range(9))})
    check(databases, model, {"g": ["a", "c", "ab"]})
    assert None not in check(databases[1:], model, {"g": ["a\0b", "a"]})


def test_the_tables_columns_may_be_called_anything(databases):
    rows = {"t": ROWS["x1"], "true": ROWS["x2"], "g": [f"g{at % 45}" for at in range(60)]}
    model = fit(rows | {"y": ROWS["y"]})
    for database in databases:
        aliases = re.findall(r'AS "?([a-z][a-z0-9_]*)', query(model, database.dialect))
        table = dict.fromkeys([*aliases, "rest", "done", "column1"], [7.0] * 60) | rows
        assert "prediction" in table
        check([database], model, table)
        assert len(database.run(query(model, database.dialect))[0]) == len(table) + 2


def test_an_earlier_prediction_is_kept_under_another_name(databases):
    rows = {"prediction": ROWS["x1"], "y": ROWS["y"]}
    model = fit(rows)
    check(databases, model, rows)
    for database in databases:
        names, _ = database.run(query(model, database.dialect, keep=["id", "prediction"]))
        assert names == ["id", "previous_prediction", "prediction"]
    assert databases[2].run(query(model, "duckdb"))[0][1:] == [
        "previous_prediction",
        "y",
        "prediction",
    ]


def test_tables_schemas_and_views(databases):
    model = fit(ROWS)
    expected = answers(model, ROWS)
    for database in databases:
        database.run(
            "ATTACH ':memory:' AS sales" if database.dialect == "sqlite" else "CREATE SCHEMA sales"
        )
        names = {"t": "t", "step_1": "step_1", "sales.Flats": 'sales."Flats"'}
        names |= {'sales."a.""b"': 'sales."a.""b"', 'x"; --': quoted('x"; --')}
        for given, table in names.items():
            database.load(ROWS, table=table)
            assert_same(database.predictions(model, given), expected)
        database.run(f"CREATE VIEW scored AS {query(model, database.dialect, 't')}")
        assert_same(database.run("SELECT prediction FROM scored WHERE id = 7")[1], [[expected[7]]])


def test_a_column_that_is_missing_is_an_error_and_case_is_the_databases(databases):
    model = fit({"Area": ROWS["x1"], "y": ROWS["y"]}, missing="fill")
    for database in databases:
        database.load({"size": [1.0]})
        with pytest.raises(Exception, match=r"(?i)area"):
            database.predictions(model)
        database.load({"area": [1.0]})
        found = database.predictions(model, lower_names=database.dialect == "postgres")
        assert_same(found, answers(model, {"area": [1.0]}))


@pytest.mark.parametrize(
    ("names", "refused"), [(["x", "X"], {"sqlite", "duckdb"}), (["é" * 32, "é" * 33], {"postgres"})]
)
def test_names_that_a_database_takes_for_one(databases, names, refused):
    rows = {names[0]: ROWS["x1"], names[1]: ROWS["x2"], "y": ROWS["y"]}
    model = fit(rows)
    check([one for one in databases if one.dialect not in refused], model, rows)
    for dialect in refused:
        with pytest.raises(InvalidError, match="for one column"):
            query(model, dialect)


def test_more_terms_than_sqlite_nests_and_more_joins_than_it_plans(databases):
    rows = linear_data(60, 47)
    terms = " + ".join(f"x{at}" for at in range(1, 48))
    check(databases, fit(rows, f"y ~ ({terms})^2", solver="ridge", alpha=1.0), rows)
    curves = " + ".join(f"ns(x{at}, 40)" for at in range(1, 34))
    model = fit(rows, f"y ~ {curves}", solver="ridge", alpha=1.0)
    assert query(model, "sqlite").count("LEFT JOIN") > 64
    check(databases[1:2], model, rows)


def test_hundreds_of_features_and_thousands_of_breaks(databases):
    rows = linear_data(30, 600)
    check(databases[:2], fit(rows, solver="ridge", alpha=1.0, missing="fill"), rows)
    breaks = ", ".join(str(at / 100) for at in range(-900, 900))
    check(databases, fit(ROWS, f"y ~ cut(x1, c({breaks}))"), {"x1": np.round(ROWS["x1"], 2)})


def test_thousands_of_levels_are_joined_up_to_a_limit(databases, monkeypatch):
    rows = linear_data(6000, 1) | {"firm": [f"F{at % 2000}" for at in range(6000)]}
    model = fit(rows, "y ~ x1 | firm")
    check(databases, model, rows)
    assert query(model, "postgres").count("WHEN") < 20
    plan = str(databases[1].run(f"EXPLAIN QUERY PLAN {query(model, 'sqlite')}")[1])
    assert plan.count("AUTOMATIC") == query(model, "sqlite").count("LEFT JOIN")
    monkeypatch.setattr(values, "MAX_CELLS", 5000)
    with pytest.raises(TooLargeError, match="limit of 5,000 values"):
        query(model, "duckdb")


def test_more_values_at_once_than_a_select_has_columns(monkeypatch):
    monkeypatch.setattr(dialects.Sqlite, "most_columns", 4)
    with pytest.raises(TooLargeError, match="4 columns that SQLite allows"):
        query(fit(linear_data(30, 5)), "sqlite")


def test_the_route(http, databases):
    fitted = http.post("/fit", json=LINE | {"formula": "log(y) ~ x1", "scale": "original"}).json()
    path, rows = f"/models/{fitted['model_id']}/export", {"x1": [0.5, 7.0]}
    expected = http.post("/predict", json={"model_id": fitted["model_id"], "data": rows}).json()
    for database in databases:
        asked = {"format": "sql", "dialect": database.dialect, "table": "rows", "keep": "id"}
        answer = http.get(path, params=asked)
        assert answer.headers["content-type"] == "application/sql; charset=utf-8"
        assert answer.headers["fitline-model-id"] == fitted["model_id"]
        database.load(rows)
        assert_same(database.run(answer.text)[1], [*enumerate(expected["predictions"])])
    for change, code, named in [
        ({"dialect": "oracle"}, "invalid_request", "duckdb"),
        ({"format": "json"}, "invalid_request", "format=sql"),
        ({"sums": "true"}, "invalid_request", "sums"),
        ({"table": "a..b"}, "invalid_name", "table"),
        ({"table": "a\0"}, "invalid_name", "cannot have the name"),
        ({"scale": "link"}, "scale_unavailable", "family"),
    ]:
        assert named in problem(http.get(path, params=asked | change), 422, code)
    assert "table" in problem(http.get(f"{path}?format=sql&dialect=sqlite"), 422, "invalid_request")


def test_the_manuals_example(server, tmp_path):
    require_program("sqlite3")
    printed = csv.DictReader(run(examples("docs/sql.md"), tmp_path, server.port).split())
    homes = {"file": (tmp_path / "docs" / "synthetic-homes.csv").read_bytes()}
    expected = server.http.post("/predict", files=homes, data={"model_id": "homes"}).json()
    assert_same([row["prediction"] for row in printed], expected["predictions"])


def test_a_predict_only_key_gets_no_query(start_server):
    http = start_server(api_keys="full", predict_keys="narrow").http
    path = "/models/example/export?format=sql&dialect=sqlite&table=rows"
    problem(http.get(path, headers={"Authorization": "Bearer narrow"}), 403, "predict_only_key")
    assert http.get(path, headers={"Authorization": "Bearer full"}).text.startswith("SELECT")

"""`models`, `columns`, `sql`, `drift` and `compare --rows`, here and on a server."""

import json
import sqlite3
from contextlib import closing

import pytest


def test_models_are_listed_by_prefix_with_their_reports(sh, server):
    line = {"X": [1, 2, 3, 4], "y": [1, 3, 2, 5]}
    for name in ("listed-a", "listed-b", "unlisted"):
        server.fit(**line, name=name)
    server.http.put("/models/listed-a/aliases/live", json={"version": 1}).raise_for_status()
    command = f"fitline models --url {server.url} --prefix listed-"
    _, newer, older = map(str.split, sh(command).stdout.splitlines())
    assert (newer[0], older[:2]) == ("listed-b@1", ["listed-a@1", "live"])
    assert server.http.get(older[-1]).headers["content-type"].startswith("text/html")
    assert [one["name"] for one in json.loads(sh(f"{command} --limit 1 --json").stdout)] == [
        "listed-b"
    ]
    assert sh(f"{command}none").stderr == "No model matches.\n"


def test_columns(sh, server, tmp_path):
    rows = (
        "zip;rent;day;size\n01067;1.200,50 €;31.01.2025;1\n01069;NA;01.02.2025;2\n01067;900 €;;x\n"
    )
    (tmp_path / "odd.csv").write_text(rows + "01069;950 €;02.02.2025;4\n")
    here = sh("fitline columns odd.csv --categorical zip").stdout
    assert here == sh(f"fitline columns odd.csv --categorical zip --url {server.url}").stdout
    assert [" ".join(line.split()) for line in here.splitlines()[:6]] == [
        "4 rows, 4 columns",
        "Column Read as Gaps Values",
        "zip category 0 2 levels: 01067, 01069",
        "rent number (€) 1 900 to 1200.5",
        "day date 1 2025-01-31 to 2025-02-02",
        "size unreadable",
    ]
    assert '- "x" at row 2' in here


def test_the_query_runs(sh, server, tmp_path):
    sh("fitline fit line.csv --target y --save model.json")
    server.fit(data={"x": [1, 2, 3, 4, 5, 6], "y": [1, 3, 2, 5, 4, 6]}, target="y", name="queried")
    flags = "--dialect sqlite --table rows --keep é --lower-names"
    sh(f"fitline sql model.json {flags} -o here.sql")
    there = sh(f"fitline sql queried {flags} --url {server.url}").stdout
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE rows AS SELECT 'a' AS é, 35 AS x")
        for query in ((tmp_path / "here.sql").read_text(encoding="utf-8"), there):
            assert database.execute(query).fetchall() == [("a", pytest.approx(31.4))]
    assert "--table is required" in sh("fitline sql model.json --dialect duckdb", status=1).stderr

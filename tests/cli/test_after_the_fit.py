"""`models`, `columns`, `sql`, `drift` and `compare --rows`, here and on a server."""

import json
import sqlite3
from contextlib import closing

import numpy as np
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


@pytest.fixture
def samples(sh, server, tmp_path):
    """Synthetic rows of y = 3a + b, and two models, as files and on the server."""
    random = np.random.default_rng(0)
    for name, n, shift in (("old", 500, 0), ("same", 500, 0), ("moved", 500, 2), ("few", 2, 0)):
        a, b = random.normal(shift, 1, n), random.normal(size=n)
        rows = np.column_stack([a, b, 3 * a + b + random.normal(size=n)])
        np.savetxt(tmp_path / f"{name}.csv", rows, delimiter=",", header="a,b,y", comments="")
    for name, formula in (("both", "y ~ a + b"), ("one", "y ~ a")):
        stored = f"--url {server.url} --name {name}"
        sh(f"fitline fit old.csv --formula '{formula}' {stored} --save {name}.json")
    return f"--url {server.url}"


def test_drift_has_an_exit_status_for_each_outcome(sh, samples):
    sh("fitline drift both.json same.csv")
    assert (
        json.loads(sh("fitline drift both.json few.csv --json", status=4).stdout)["drifted"] is None
    )
    here = sh("fitline drift both.json moved.csv", status=3).stdout
    assert here == sh(f"fitline drift both - {samples} < moved.csv", status=3).stdout
    rows = {words[0]: words[1:] for words in map(str.split, here.splitlines()[:12]) if words}
    assert (rows["a"][0], rows["b"][0]) == ("YES", "no")
    assert float(rows["a"][1]) == pytest.approx(6, abs=0.5)
    sh("fitline drift both.json absent.csv", status=1)


def test_a_challenger_is_judged_on_rows(sh, samples):
    here = sh("fitline compare one.json both.json --rows same.csv").stdout
    [line] = [line.split() for line in here.splitlines() if line.endswith("better")]
    # Leaving b out adds its variance, 1, to the mean squared error.
    assert (line[0], float(line[1])) == ("both.json", pytest.approx(-1, abs=0.3))
    there = sh(f"fitline compare one both --rows same.csv --format json --level 0.9 {samples}")
    answer = json.loads(there.stdout)
    assert answer["differences"][0]["estimate"] == pytest.approx(float(line[1]), abs=1e-3)
    assert answer["scoring"]["level"] == 0.9
    assert "--rows" in sh("fitline compare one.json both.json --level 0.9", status=1).stderr

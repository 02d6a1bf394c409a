"""Stores and exports, as earlier releases wrote them, under a running service."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from tests.model.record_kinds import KINDS
from tests.model.record_stores import answers
from tests.support.fitting import assert_contains
from tests.support.postgres import Postgres

FORMATS = sorted(Path(__file__).parent.glob("format_*"))


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def recorded(request):
    stores = json.loads(gzip.decompress((request.param / "stores.json.gz").read_bytes()))
    # Format 1 keeps its sentences, but for the names of pooled levels. Later ones keep facts, which
    # each release words afresh.
    keeps_words = request.param.name == "format_1"
    for old in stores.values():
        for answer in (one for of_model in old["answers"].values() for one in of_model.values()):
            for entry in (*answer.get("warnings", ()), *answer.get("findings", ())):
                if isinstance(entry, dict) and (
                    entry["code"] == "levels_pooled" or not keeps_words
                ):
                    del entry["message"]
    return stores


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as cluster:
        yield cluster


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_an_earlier_store_opens_whole(recorded, kind, start_server, tmp_path, request):
    old = recorded[kind]
    if kind == "sqlite":
        with closing(sqlite3.connect(store := tmp_path / "models.db")) as connection:
            connection.executescript(old["sql"])
    else:
        with psycopg.connect(store := request.getfixturevalue("postgres").new_database()) as link:
            link.execute(old["sql"])
    # The recorded jobs ended long ago. The second server finds the tables migrated already.
    http, replica = (start_server(store=store, keep_jobs_seconds=1e10).http for _ in range(2))
    assert_contains(http.get("/models").json(), old["list"])
    for reference, expected in old["answers"].items():
        assert_contains(answers(http, reference, old["rows"]), expected)
        assert http.get(f"/models/{reference}/plots/coefficients").status_code == 200
    assert http.get("/models/plain@live/plots/qq").status_code == 200
    assert [job["state"] for job in http.get("/jobs").json()["jobs"]] == ["succeeded"] * 2

    body = {"data": old["rows"]}
    retried = http.post("/models/plain/append", json=body, headers={"Idempotency-Key": "once"})
    assert (retried.json()["version"], retried.headers["idempotent-replayed"]) == (2, "true")
    appended = http.post("/models/plain/append", json=body).json()
    assert (appended["version"], appended["n_obs"]) == (3, 64 + 80 + 80)
    assert replica.get("/models/plain@3").json() == appended


def test_an_earlier_export_imports_whole(recorded, http):
    old = recorded["sqlite"]
    for reference, text in old["exports"].items():
        imported = http.post("/models/import", content=text)
        assert imported.status_code == 201, imported.text
        found = answers(http, imported.json()["model_id"], old["rows"])
        for name in ("fit", "metrics", "predict", "rows"):
            expected = old["answers"][reference][name]
            identity = dict.fromkeys(["model_id", "name", "version", "links"])
            assert_contains(found[name] | identity, expected | identity)
        findings = old["answers"][reference]["diagnostics"]["findings"]
        assert_contains(found["diagnostics"]["findings"], findings)


@pytest.mark.parametrize("kind", KINDS)
def test_an_export_of_a_later_kind_answers_as_it_did(kind, http):
    path = Path(__file__).parent / "format_2" / "kinds.json.gz"
    recorded = json.loads(gzip.decompress(path.read_bytes()))
    old = recorded["kinds"][kind]
    imported = http.post("/models/import", content=old["export"])
    assert imported.status_code == 201, imported.text
    found = answers(http, imported.json()["model_id"], recorded["rows"])
    # Each release words warnings and verdicts afresh, and may have more checks to pass.
    afresh = ["model_id", "links", "warnings", "verdict", "verdict_reasons", "group_verdicts"]
    for name in ("fit", "metrics", "predict", "rows"):
        assert "model_id" in found[name], found[name]
        expected = {key: value for key, value in old["answers"][name].items() if key not in afresh}
        assert_contains(found[name], expected)


def test_a_recorded_profile_still_tells_drift(http):
    path = Path(__file__).parent / "format_2" / "kinds.json.gz"
    recorded = json.loads(gzip.decompress(path.read_bytes()))
    imported = http.post("/models/import", content=recorded["kinds"]["profile"]["export"]).json()
    rows = {"x": [100 * x for x in recorded["rows"]["x"]], "g": recorded["rows"]["g"]}
    answer = http.post("/drift", json={"model_id": imported["model_id"], "data": rows}).json()
    assert "no_profile" not in [warning["code"] for warning in answer["warnings"]]
    assert answer["findings"][0]["evidence"]["factor"] == 100

"""The store on the databases, poolers and addresses that operators have."""

import gzip
import json
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest
from sqlalchemy import inspect

from fitline.errors import SetupError, TooLargeError
from fitline.registry import store as store_module
from fitline.registry.candidate import Record
from fitline.registry.database import Database
from fitline.registry.store import Store
from tests.support.http import LINE
from tests.support.jobs import ended, submit
from tests.support.postgres import Postgres
from tests.support.server import free_port

RECORD = Record("m", "n", "{}", b"\x00\xff" * 5000)


def assert_stores(url):
    with closing(Database(url)) as database:
        database.open()
        Store(database).add(RECORD)
        assert Store(database).document("m")[1] == RECORD.document


def test_pgbouncer_in_transaction_mode(postgres, start_server):
    with postgres.pooled(postgres.new_database()) as url:
        server = start_server(store=url)

        def use(number):
            key = {"Idempotency-Key": str(number)}
            made = server.http.post("/fit", json=LINE | {"name": "n"}, headers=key)
            listed = server.http.get("/models")
            deleted = server.http.delete(made.headers.get("location", "/models/none"))
            return made.status_code, listed.status_code, deleted.status_code

        with ThreadPoolExecutor(4) as callers:
            assert set(callers.map(use, range(40))) == {(201, 200, 204)}
        assert ended(server, submit(server, LINE))["state"] == "succeeded"
        assert [line for line in server.log() if line["level"] == "error"] == []


def test_of_several_hosts_the_one_that_takes_writes_is_used(postgres):
    with Postgres() as standby:
        url = f"postgresql://fitline@127.0.0.1:{standby.port}/postgres"
        with psycopg.connect(url, autocommit=True) as link:
            link.execute("ALTER ROLE fitline SET default_transaction_read_only = on")
        hosts = ",".join(f"127.0.0.1:{port}" for port in (free_port(), standby.port, postgres.port))
        assert_stores(f"postgresql://fitline@{hosts}/postgres")


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://fitline@{folder}:{port}/{name}",
        "postgres:///{name}?host={folder}&port={port}&user=fitline",
    ],
)
def test_a_socket_as_the_host(postgres, form):
    name = postgres.new_database().rpartition("/")[2]
    assert_stores(
        form.format(folder=quote(str(postgres.folder), ""), port=postgres.port, name=name)
    )


@pytest.mark.parametrize(
    "rest", ["me:hun/ter2@127.0.0.1/db", "me:hun@ter2@127.0.0.1/db", "me:hun%ter2@127.0.0.1/db"]
)
def test_a_password_that_needs_encoding_is_refused_and_not_repeated(rest):
    with pytest.raises(SetupError, match="Percent-encode") as caught:
        Database(f"postgresql://{rest}")
    assert "ter2" not in caught.value.detail


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_in_another_encoding_keeps_any_text(postgres, start_server, encoding):
    server = start_server(store=postgres.new_database(encoding))
    rows = {"größe": LINE["X"], "家賃": LINE["y"]}
    server.fit(data=rows, target="家賃", name="n")
    assert server.http.get("/models?name=n").json()["models"][0]["formula"] == "家賃 ~ größe"
    failed = ended(server, submit(server, {"data": rows, "target": "面積"}))
    assert "面積" in failed["problem"]["detail"]


def test_an_old_sqlite_is_named(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(SetupError, match=r"SQLite 3\.34\.1.* 3\.35 or later"):
        Database("memory")


def test_a_model_over_the_stated_limit_is_not_called_retryable(location, monkeypatch):
    monkeypatch.setattr(store_module, "MAX_VALUE_BYTES", 1000)
    with pytest.raises(TooLargeError, match="larger than the store takes"):
        assert_stores(location)


def test_nor_is_one_over_a_lower_limit_of_sqlite(tmp_path):
    with closing(Database(str(tmp_path / "models.db"))) as database:
        database.open()
        with database.reading() as connection:
            connection.connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 1000)
        with pytest.raises(TooLargeError):
            Store(database).add(RECORD)
        assert Store(database).resolve(["m"]) == [None]


def test_nor_is_a_value_over_a_limit_of_postgresql(postgres):
    with closing(Database(postgres.new_database())) as database:
        database.open()
        with pytest.raises(TooLargeError), database.writing() as connection:
            connection.exec_driver_sql("SELECT repeat('x', 1100000000)")


def layout(location):
    with closing(Database(location)) as database:
        database.open()
        with database.reading() as connection:
            found = inspect(connection)
            return {
                table: (
                    [
                        (one["name"], re.sub("DOUBLE.*", "REAL", str(one["type"])), one["nullable"])
                        for one in found.get_columns(table)
                    ],
                    found.get_pk_constraint(table)["constrained_columns"],
                    sorted((one["name"], one["unique"]) for one in found.get_indexes(table)),
                )
                for table in found.get_table_names()
            }


@pytest.mark.parametrize("folder", ["format_1", "format_2"])
def test_migrated_tables_are_as_new_ones(location, folder, tmp_path, request):
    path = Path(__file__).parents[1] / "model" / folder / "stores.json.gz"
    recorded = json.loads(gzip.decompress(path.read_bytes()))
    if "://" in location:
        with psycopg.connect(old := request.getfixturevalue("postgres").new_database()) as link:
            link.execute(recorded["postgresql"]["sql"])
    else:
        with closing(sqlite3.connect(old := str(tmp_path / "old.db"))) as connection:
            connection.executescript(recorded["sqlite"]["sql"])
    assert layout(old) == layout(location)

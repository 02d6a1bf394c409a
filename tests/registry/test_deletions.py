"""What a deletion leaves in the store, and for how long."""

import hashlib
import sqlite3
from contextlib import closing
from random import Random

import pytest

from fitline.errors import ConflictError, InvalidError
from fitline.registry import store as store_module
from fitline.registry.candidate import Record
from fitline.registry.database import Database
from fitline.registry.idempotency import IdempotencyKey
from fitline.registry.jobs import JobStore, NewJob
from fitline.registry.store import Store


@pytest.fixture
def store(location):
    with closing(Database(location)) as database:
        database.open()
        yield Store(database)


on_sqlite = pytest.mark.parametrize("location", ["sqlite"], indirect=True)


def record(model_id, document=b"-"):
    return Record(model_id, "n", "{}", document)


def on_disk(folder):
    return b"".join(
        path.read_bytes() for path in folder.glob("models.db*") if "shm" not in path.name
    )


def test_a_key_outlives_its_model_for_the_stated_time(store, monkeypatch):
    key = IdempotencyKey.of("once", "request")
    store.add(record("first"), key)
    store.delete("first")
    monkeypatch.setattr(store_module, "KEEP_KEYS_SECONDS", 60)
    store.sweep()
    with pytest.raises(ConflictError, match="n@1"):
        store.add(record("second"), key)
    monkeypatch.setattr(store_module, "KEEP_KEYS_SECONDS", -1)
    store.sweep()
    assert store.add(record("second"), key).version == 2


def test_a_key_that_was_stored_with_its_quotes_still_counts(store):
    digest = hashlib.sha256(b'"once"').hexdigest()
    first = store.add(record("first"), IdempotencyKey(digest, digest, "request"))
    assert store.by_key(IdempotencyKey.of('"once"', "request")) == first


def test_a_bare_name_deletes_again_once_no_retry_is_expected(store, monkeypatch):
    store.add(record("first"))
    store.delete("n")
    store.add(record("second"))
    with pytest.raises(ConflictError):
        store.delete("n")
    monkeypatch.setattr(store_module, "RETRY_SECONDS", -1)
    assert [one.version for one in store.delete("n")] == [2]


def test_replicas_hear_of_every_version_that_went(store):
    seen = [store.add(record(model_id)) for model_id in "abc"][-1].revision
    store.delete("n", up_to=2)
    changes = store.changes_since(seen)
    assert (changes.complete, changes.deleted_ids) == (True, {"a", "b"})


@on_sqlite
def test_no_trace_is_left_however_the_pages_were_rearranged(store, tmp_path):
    random, alive = Random(0), []
    for number in range(250):
        mark = f"<{number:05}>".encode()
        store.add(record(f"m{number}", mark * random.choice([20, 60, 150, 400, 700, 3000])))
        alive.append((f"m{number}", mark))
        while len(alive) > 60 and random.random() < 0.6:
            model_id, mark = alive.pop(random.randrange(len(alive)))
            assert mark in on_disk(tmp_path)
            store.delete(model_id)
            assert mark not in on_disk(tmp_path)


@on_sqlite
def test_what_a_reader_held_up_is_erased_once_it_has_gone(store, location, tmp_path):
    store.add(record("m", b"private" * 1000))
    with closing(sqlite3.connect(location)) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT * FROM fitline_state").fetchall()
        store.delete("m")
        assert b"private" in on_disk(tmp_path)
    store.sweep()
    assert b"private" not in on_disk(tmp_path)


@on_sqlite
def test_a_forgotten_job_takes_the_cell_that_its_problem_quoted(store, tmp_path):
    jobs = JobStore(store.database)
    jobs.add(NewJob("j", "fit", "request"))
    jobs.end("j", InvalidError("invalid_cell", "Row 3 holds `private`."))
    assert b"private" in on_disk(tmp_path)
    jobs.sweep(60, -1)
    assert b"private" not in on_disk(tmp_path)


def test_what_an_earlier_release_deleted_goes_at_the_next_start(tmp_path):
    path = tmp_path / "models.db"
    with closing(sqlite3.connect(path)) as old:
        old.executescript(
            "PRAGMA secure_delete = OFF; CREATE TABLE t (v);"
            f"INSERT INTO t VALUES ('{'private' * 100_000}'); DELETE FROM t"
        )
    assert b"private" in on_disk(tmp_path)
    with closing(Database(str(path))) as database:
        database.open()
        assert b"private" not in on_disk(tmp_path)
        assert len(on_disk(tmp_path)) < 200_000


def test_an_earlier_releases_models_leave_no_trace_either(tmp_path):
    path, random = tmp_path / "models.db", Random(0)
    marks = {f"m{number}": f"<{number:05}>".encode() for number in range(150)}
    with closing(Database(str(path))) as database:
        database.open()
        with closing(sqlite3.connect(path)) as old:
            old.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
            old.executemany(
                "INSERT INTO fitline_models (model_id, revision, summary, document) "
                "VALUES (?, random(), '{}', ?)",
                [(key, mark * random.choice([5, 20, 60, 150])) for key, mark in marks.items()],
            )
            old.commit()
    with closing(Database(str(path))) as database:
        database.open()
        for model_id in random.sample(list(marks), len(marks)):
            Store(database).delete(model_id)
            assert marks[model_id] not in on_disk(tmp_path)


def test_a_running_service_gives_back_the_values_and_the_disk(start_server, tmp_path):
    server, random = start_server(store=tmp_path / "models.db"), Random(0)
    rows = {"g": [f"private-{n % 300}" for n in range(3000)]}
    rows["y"] = [random.random() for _ in rows["g"]]
    model_id = server.fit(data=rows, formula="y ~ C(g)")["model_id"]
    kept = server.fit(data={"x": [1, 2, 3], "y": [1, 3, 2]}, target="y")["model_id"]
    before = on_disk(tmp_path)
    assert server.http.delete(f"/models/{model_id}").status_code == 204
    after = on_disk(tmp_path)
    assert (b"private-" in before, b"private-" in after) == (True, False)
    assert len(after) < 150_000 < 400_000 < len(before)
    assert start_server(store=tmp_path / "models.db").http.get(f"/models/{kept}").is_success

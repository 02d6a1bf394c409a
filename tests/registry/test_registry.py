"""Two registries on one store, in the orders of events that real replicas meet only by chance."""

import asyncio
import sqlite3
import time
from contextlib import asynccontextmanager, closing

import pytest

from fitline.api.example import fit_examples
from fitline.contract.options import FitOptions
from fitline.errors import NotFoundError, SetupError, UnavailableError
from fitline.operations.fit import fit
from fitline.registry import registry as registry_module
from fitline.registry import store as store_module
from fitline.registry.candidate import Candidate
from fitline.registry.database import Database
from fitline.registry.registry import POLL_SECONDS, Registry
from fitline.registry.store import Store
from fitline.tables.json_table import table_from_json


def candidate(name=None):
    options = FitOptions(target="y")
    return Candidate.of(
        fit(table_from_json({"x": [1, 2, 3], "y": [1, 3, 2]}, options), options), name
    )


@asynccontextmanager
async def opened(path, cache_size=2**30):
    registry = Registry(Store(Database(str(path))), cache_size)
    await registry.start(fit_examples())
    try:
        yield registry
    finally:
        await registry.close()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(POLL_SECONDS / 4)


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "models.db"


def test_a_replica_that_missed_the_log_checks_everything_it_holds(path):
    async def run():
        async with opened(path) as registry:
            kept, gone = [await registry.add(candidate("n")) for _ in range(2)]
            await asyncio.sleep(2 * POLL_SECONDS)
            execute(path, f"DELETE FROM fitline_models WHERE model_id = '{gone.model_id}'")
            execute(path, "UPDATE fitline_state SET revision = revision + 50000")
            await until(lambda: registry.cache.get(gone.model_id) is None)
            assert registry.cache.get("n").model.model_id == kept.model_id

    asyncio.run(run())


def test_a_store_restored_from_a_backup_is_followed(path, tmp_path):
    async def run():
        async with opened(path) as registry:
            await registry.add(candidate("n"))
            execute(path, f"VACUUM INTO '{tmp_path / 'backup.db'}'")
            await registry.add(candidate("n"))
            await asyncio.sleep(2 * POLL_SECONDS)
            with (
                closing(sqlite3.connect(tmp_path / "backup.db")) as backup,
                closing(sqlite3.connect(path)) as live,
            ):
                backup.backup(live)
            await until(lambda: registry.cache.get("n@2") is None)
            assert (await registry.get("n")).version == 1

    asyncio.run(run())


def test_the_log_of_changes_stays_bounded(path, monkeypatch):
    monkeypatch.setattr(store_module, "KEPT_CHANGES", 10)

    async def run():
        async with opened(path) as registry:
            for _ in range(205):
                await registry.set_alias("example", "live", 1)

    asyncio.run(run())
    assert execute(path, "SELECT count(*) FROM fitline_changes")[0][0] < 20


def test_the_cache_keeps_what_was_used_last(path):
    async def run():
        size = candidate().entry.size
        async with opened(path, cache_size=int(2.5 * size)) as registry:
            first, second = [await registry.add(candidate(name)) for name in "ab"]
            await registry.get("a")
            await registry.add(candidate())
            assert registry.cache.get(first.model_id)
            assert registry.cache.get("example")
            assert not registry.cache.get("b")
            assert (await registry.get("b")).result() == second.result()

    asyncio.run(run())


def test_a_deletion_during_a_slow_read_is_not_undone(path, monkeypatch):
    load = registry_module.open_entry

    def slow_load(document):
        time.sleep(4 * POLL_SECONDS)
        return load(document)

    monkeypatch.setattr(registry_module, "open_entry", slow_load)

    async def run():
        async with opened(path) as writer, opened(path) as reader:
            model_id = (await writer.add(candidate())).model_id
            reading = asyncio.create_task(reader.get(model_id))
            await asyncio.sleep(POLL_SECONDS)
            await writer.delete(model_id)
            await reading
            await until(lambda: reader.cache.get(model_id) is None)
            with pytest.raises(NotFoundError):
                await reader.get(model_id)

    asyncio.run(run())


def test_a_damaged_model_harms_no_other_and_can_be_deleted(path):
    async def run():
        async with opened(path) as writer, opened(path) as reader:
            await writer.add(candidate("damaged"))
            execute(path, "UPDATE fitline_models SET document = x'7b7d' WHERE name = 'damaged'")
            await writer.add(candidate("sound"))
            with pytest.raises(UnavailableError, match="cannot be opened"):
                await reader.get("damaged")
            assert (await reader.get("sound")).version == 1
            await reader.delete("damaged")

    asyncio.run(run())


def test_a_store_from_a_later_release_is_left_alone(path):
    with closing(Database(str(path))) as database:
        database.open()
        execute(path, "UPDATE fitline_state SET schema_version = 99")
        with pytest.raises(SetupError, match="later Fitline"):
            database.open()


def test_a_model_from_a_later_release_says_so(path):
    async def run():
        async with opened(path) as writer, opened(path) as reader:
            await writer.add(candidate("later"))
            execute(path, "UPDATE fitline_models SET format_version = 3, document = x'00'")
            with pytest.raises(UnavailableError, match="newer Fitline: it has format version 3"):
                await reader.get("later")

    asyncio.run(run())

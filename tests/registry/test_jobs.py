"""The store's rulings, in the orders of events that real replicas meet only by chance."""

import pytest

from fitline.errors import ConflictError
from fitline.registry.candidate import Record
from fitline.registry.database import Database
from fitline.registry.jobs import JobStore, NewJob
from fitline.registry.store import StaleParentError, Store


def record(model_id):
    return Record(model_id, "n", "{}", b"")


@pytest.fixture
def stores():
    database = Database("memory")
    database.open()
    jobs = JobStore(database)
    jobs.add(NewJob("j", "fit", "request"))
    yield Store(database), jobs
    database.close()


@pytest.mark.parametrize("end", [lambda jobs: jobs.cancel("j"), lambda jobs: jobs.sweep(-1, 60)])
def test_a_job_that_has_ended_stores_no_model(stores, end):
    store, jobs = stores
    end(jobs)
    with pytest.raises(ConflictError):
        store.add(record("late"), job_id="j")
    assert store.resolve(["late"]) == [None]
    assert jobs.renew({"j": None}) == {"j"}
    assert store.add(record("next")).version == 1


def test_a_commit_may_be_repeated_and_nothing_undoes_it(stores):
    store, jobs = stores
    first = store.add(record("m"), job_id="j")
    assert store.add(record("m"), job_id="j") == first
    jobs.sweep(-1, 60)
    assert (jobs.cancel("j").state, jobs.get("j").model_id) == ("succeeded", "m")


def test_a_version_is_stored_only_on_top_of_its_parent(stores):
    store, jobs = stores
    store.add(record("base"))
    store.add(record("winner"), parent="base")
    with pytest.raises(StaleParentError):
        store.add(record("loser"), parent="base", job_id="j")
    assert jobs.get("j").state == "queued"
    assert store.add(record("redone"), parent="winner", job_id="j").version == 3

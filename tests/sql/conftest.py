import pytest

from tests.sql.databases import connected
from tests.support.postgres import Postgres


@pytest.fixture(scope="session")
def databases():
    with Postgres() as cluster:
        yield from connected(cluster.new_database())

import pytest

from tests.support.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "models.db")
    return request.getfixturevalue("postgres").new_database()

from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.programs import require_servers
from tests.support.server import Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """Public reference data sets, which are kept outside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public reference data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One service on default settings, shared by the tests that do it no harm."""
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(scope="session")
def http(server):
    return server.http


@pytest.fixture
def start_server(tmp_path):
    """Starts services with the settings given. By default they share one SQLite file."""
    require_servers()
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Server(tmp_path, **options))


@pytest.fixture(scope="module")
def browser():
    # One a module: while it is open, Playwright holds this thread's event loop.
    from tests.support.browser import chromium

    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    from tests.support.browser import offline_page

    with offline_page(browser) as opened:
        yield opened

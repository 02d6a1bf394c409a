import pytest

import fitline


@pytest.fixture(scope="module")
def client(server):
    with fitline.Client(server.url, api_key="") as connected:
        yield connected

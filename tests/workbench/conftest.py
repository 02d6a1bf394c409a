import re

import pytest

from tests.support.browser import offline_page


@pytest.fixture
def page(browser):
    """At a phone's width. It also fails on whatever the page's own policy blocks."""
    with offline_page(
        browser, viewport={"width": 360, "height": 740}, ignore_https_errors=True
    ) as opened:
        logged = []
        opened.on("console", lambda message: logged.append(message.text))
        yield opened
    assert not [text for text in logged if re.search(r"-src|Trusted|form-action", text)]


@pytest.fixture
def bench(page, server):
    page.goto(server.url)
    page.locator("#drop").wait_for()
    return page

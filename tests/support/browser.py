"""Headless Chromium that can reach nothing but loopback."""

from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright

from tests.support.programs import require_program, require_servers

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    require_servers()
    program = require_program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def offline_page(browser, **options):
    """A page that fails the test if it wants anything from the network, or its script throws."""
    faults = []

    def watch(request):
        url = urlsplit(request.url)
        if url.scheme in ("http", "https") and url.hostname != "127.0.0.1":
            faults.append(request.url)

    page = browser.new_page(**options)
    page.on("request", watch)
    page.on("pageerror", lambda error: faults.append(error))
    try:
        yield page
    finally:
        page.close()
    assert not faults

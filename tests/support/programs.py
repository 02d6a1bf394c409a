"""Skips the tests whose programs are not installed, or not wanted."""

import os
import shutil

import pytest


def require_servers():
    """Called by whatever starts a server, a cluster or a browser, which `make check` does not."""
    if os.environ.get("SKIP_SERVERS"):
        pytest.skip("needs a server, a cluster or a browser")


def require_program(*names, path=None):
    """The first of these that is installed. Without one, the test skips; in CI, it fails."""
    for name in names:
        if found := shutil.which(name, path=path):
            return found
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up(f"{names[0]} is not installed")

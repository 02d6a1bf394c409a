"""Clients generated from the served schema fit y = 2x, and predict it at 5, 6 and 7.

`tests/generated/install` installs the generators.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.programs import require_program

HERE = Path(__file__).parent
NODE_TOOLS, PYTHON_TOOLS = HERE / "node_modules" / ".bin", HERE / ".venv" / "bin"


@pytest.fixture
def run(http, tmp_path):
    (tmp_path / "openapi.json").write_bytes(http.get("/openapi.json").content)
    # The Python generator calls ruff.
    environment = os.environ | {"PATH": f"{PYTHON_TOOLS}{os.pathsep}{os.environ['PATH']}"}

    def output_of(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return output_of


def test_openapi_typescript(server, run, tmp_path):
    generator, node = (
        require_program("openapi-typescript", path=NODE_TOOLS),
        require_program("node"),
    )
    (tmp_path / "node_modules").symlink_to(NODE_TOOLS.parent)
    for name in ("caller.ts", "package.json"):
        shutil.copy(HERE / name, tmp_path)
    run(generator, "openapi.json", "--output", "schema.d.ts")
    run(NODE_TOOLS / "tsc", "--strict", "--module", "nodenext", "--target", "es2022", "caller.ts")
    assert json.loads(run(node, "caller.js", server.url)) == pytest.approx([10, 12, 14])


def test_openapi_python_client(server, run, tmp_path):
    generator = require_program("openapi-python-client", path=PYTHON_TOOLS)
    shutil.copy(HERE / "caller.py", tmp_path)
    run(generator, "generate", "--path=openapi.json", "--meta=none", "--output-path=generated")
    printed = run(PYTHON_TOOLS / "python", "caller.py", server.url)
    assert json.loads(printed) == pytest.approx([10, 12, 14])

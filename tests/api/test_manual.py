"""The examples in docs/api.md run as written."""

import re
import subprocess
import sys
from pathlib import Path

from tests.support.programs import require_program

PAGE = Path(__file__).resolve().parents[2] / "docs" / "api.md"


def test_every_example_runs(start_server, tmp_path):
    require_program("curl")
    text = PAGE.read_text(encoding="utf-8")
    text = text.replace("localhost:8000", f"127.0.0.1:{start_server().port}")
    blocks = re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL)
    assert blocks
    strict = 'set -e; curl() { command curl -sS --fail-with-body --noproxy "*" "$@"; }\n'
    for language, code in blocks:
        command = (
            ["bash", "-c", strict + code] if language == "sh" else [sys.executable, "-c", code]
        )
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == 0, code + result.stdout + result.stderr

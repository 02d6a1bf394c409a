"""The examples in the manual, run in order against a server of their own."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.server import environment

DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.mark.parametrize(
    ("page", "language", "runner", "made"),
    [
        ("cli.md", "sh", ["bash", "-o", "pipefail", "-ec"], "predictions.csv"),
        ("client.md", "python", [sys.executable, "-c"], "residuals.png"),
    ],
    ids=["cli", "client"],
)
def test_examples(start_server, tmp_path, page, language, runner, made):
    blocks = re.findall(
        r"^```(\w*)\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE
    )
    assert {kind for kind, _ in blocks} == {language}
    script = "\n".join(code for _, code in blocks)
    script = script.replace("http://localhost:8000", start_server(store="memory").url)
    env = environment(tmp_path)
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    done = subprocess.run([*runner, script], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Coefficients:" in done.stdout
    assert (tmp_path / made).stat().st_size

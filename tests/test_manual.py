"""The examples in the README and the manual run as written, each page against its own server."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.programs import require_program
from tests.support.server import environment, free_port, wait_until

ROOT = Path(__file__).resolve().parents[1]
STRICT_SHELL = """set -eo pipefail
curl() { command curl -sS --fail-with-body --noproxy '*' "$@"; echo; }
"""


def examples(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(r"^```(sh|python)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run(blocks, folder, port):
    """What the examples print. Those of one language share their variables."""
    require_program("curl")
    (folder / "docs").mkdir()
    shutil.copy(ROOT / "docs" / "synthetic-homes.csv", folder / "docs")
    env = environment(folder)
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    printed = ""
    for language, command in (("sh", ["bash", "-c"]), ("python", [sys.executable, "-c"])):
        script = "\n".join(code for kind, code in blocks if kind == language)
        script = script.replace("localhost:8000", f"127.0.0.1:{port}")
        script = STRICT_SHELL * (language == "sh") + script
        done = subprocess.run(
            [*command, script], cwd=folder, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        printed += done.stdout
    return printed


@pytest.mark.parametrize(
    ("page", "made"),
    [
        ("api.md", "flats.csv"),
        ("store.md", "rents.json"),
        ("effects.md", "models.html"),
        ("drift.md", "broken.csv"),
        ("keep.md", "predicted.csv"),
        ("cli.md", "predictions.csv"),
        ("client.md", "residuals.png"),
    ],
)
def test_a_page(start_server, tmp_path, page, made):
    assert run(examples(f"docs/{page}"), tmp_path, start_server().port)
    assert (tmp_path / made).stat().st_size


def test_the_formula_example(start_server, tmp_path):
    answer = json.loads(run(examples("docs/formulas.md"), tmp_path, start_server().port))
    assert answer["coefficients"][-1]["term"] == "I(age > 20)"


def test_the_walk_from_collinear_to_cured(start_server, tmp_path):
    printed = run(examples("docs/collinearity.md"), tmp_path, start_server().port)
    answers = [json.loads(line) for line in printed.splitlines()]
    collinear, diagnostics, cured, comparison = answers[:4]
    assert (collinear["findings"], cured["findings"]) == (["multicollinearity"], [])
    assert diagnostics["findings"][0]["remedy"] == {"select": "vif"}
    assert comparison["models"][0]["name"] == "homes-few"
    page = (ROOT / "docs" / "collinearity.md").read_text(encoding="utf-8")
    for fit in (answer for answer in answers if "coefficients" in answer):
        slopes = {row["term"]: f"{row['estimate']:.2f} " for row in fit["coefficients"]}
        cells = (
            f"{slopes['area']}| {slopes.get('heated_area', '')}| {fit['cv_metrics']['rmse']:.1f}"
        )
        assert f"| `{fit['name']}` | {cells} |" in page


def test_the_readme(tmp_path):
    if Path(sys.prefix).resolve() != (ROOT / ".venv").resolve():
        pytest.skip("`make run` would install a second environment; run this through `make test`")
    (_, start), *rest = examples("README.md")
    assert start.startswith("make run ")
    port = free_port()
    command = [require_program("make"), "run", f"ARGS=--port {port}"]
    with subprocess.Popen(command, cwd=ROOT, env=environment(tmp_path)) as make:
        try:
            wait_until(lambda: is_up(port), 300)
            printed = run(rest, tmp_path, port)
        finally:
            for process in psutil.Process(make.pid).children(recursive=True):
                process.terminate()
    assert json.loads(printed.splitlines()[1])["predictions"] == [pytest.approx(272, abs=10)]
    assert len((tmp_path / "predictions.csv").read_text().splitlines()) == 241
    assert "price" in (tmp_path / "homes.html").read_text(encoding="utf-8")


def is_up(port):
    try:
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


def test_every_link_between_pages_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_family_examples(start_server, tmp_path):
    printed = run(examples("docs/families.md"), tmp_path, start_server().port)
    amounts, flags, chances = map(json.loads, printed.splitlines()[:3])
    assert (amounts["link"], flags["link"]) == ("log", "logit")
    assert 0 <= min(chances["lower"]) < max(chances["upper"]) <= 1

"""The wheel and the compose file."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import yaml

from fitline.settings import load_settings
from tests.support.http import LINE
from tests.support.programs import require_program
from tests.support.server import environment

ROOT = Path(__file__).resolve().parents[2]


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def test_the_wheel_holds_every_file_and_serves_outside_the_checkout(
    tmp_path, start_server, monkeypatch
):
    source, package = tmp_path / "source", ROOT / "service" / "fitline"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(package, source / "service" / "fitline", ignore=ignored)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    files = {
        path.relative_to(source / "service").as_posix()
        for path in (source / "service").rglob("*")
        if path.is_file()
    }
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=source)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert files <= set(wheel.namelist())
        wheel.extractall(tmp_path / "installed")

    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "installed"))
    assert "installed" in run(sys.executable, "-c", "import fitline; print(fitline.__file__)")
    server = start_server()
    server.fit(**LINE)
    assert server.http.get("/docs/swagger-ui-bundle.js").is_success


def test_help_loads_nothing_heavy():
    script = "import sys, fitline.cli.main as m; m.application([]); print(*sys.modules)"
    loaded = set(run(sys.executable, "-c", script).split())
    assert not loaded & {"numpy", "scipy", "polars", "fastapi", "sqlalchemy", "uvicorn"}


def test_compose_needs_no_set_up_and_publishes_on_loopback_only(tmp_path):
    compose = require_program("docker-compose")
    text = run(compose, "--profile", "postgres", "config", cwd=ROOT, env=environment(tmp_path))
    services = yaml.safe_load(text)["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert ports
    assert all("127.0.0.1" in str(port) for port in ports)
    for name in ("fitline", "fitline-postgres"):
        given = {
            key.removeprefix("FITLINE_").lower(): value
            for key, value in services[name]["environment"].items()
            if key.startswith("FITLINE_")
        }
        assert name in load_settings(host="0.0.0.0", **given).allowed_hosts

"""The image's environment, the manual's Kubernetes manifest, and systems that cannot run it."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from fitline.errors import SetupError
from fitline.settings import Settings, load_settings
from tests.support.server import FITLINE, Server, environment

ROOT = Path(__file__).resolve().parents[2]
DOCKERFILE = (ROOT / "service" / "Dockerfile").read_text().replace("\\\n", " ")
# What Kubernetes gives every pod beside a Service named fitline, on port 80.
SERVICE_LINKS = {
    "port": "tcp://10.96.0.7:80",
    "port_80_tcp": "tcp://10.96.0.7:80",
    "port_80_tcp_addr": "10.96.0.7",
    "port_80_tcp_port": "80",
    "port_80_tcp_proto": "tcp",
    "service_host": "10.96.0.7",
    "service_port": "80",
    "service_port_http": "80",
}


def image_environment():
    [line] = re.findall(r"^ENV (.*)", DOCKERFILE, re.MULTILINE)
    return dict(word.split("=", 1) for word in shlex.split(line))


def test_a_service_named_fitline_changes_no_setting(monkeypatch):
    before = load_settings()
    for name, value in SERVICE_LINKS.items():
        monkeypatch.setenv(f"FITLINE_{name.upper()}", value)
    assert load_settings() == before
    monkeypatch.setenv("FITLINE_PORT", "eighty")
    with pytest.raises(SetupError, match="FITLINE_PORT"):
        load_settings()


def test_no_setting_is_named_like_another_services_link():
    """A Service named fitline-store sets FITLINE_STORE_PORT and FITLINE_STORE_SERVICE_HOST."""
    assert not [name for name in Settings.model_fields if re.search("_port|service_host", name)]


def test_workers_draw_with_a_font_cache_though_the_user_has_no_home(tmp_path):
    cache = Path(image_environment()["MPLCONFIGDIR"])
    # /tmp can be written under any user, and with a read-only root.
    assert cache.parent == Path("/tmp")
    (tmp_path / "home").touch()
    places = [f"HOME={tmp_path}/home", f"MPLCONFIGDIR={tmp_path / cache.name}"]
    with Server(tmp_path, ("env", *places, FITLINE), **SERVICE_LINKS) as server:
        assert server.http.get("/models/example/plots/fit").is_success
        assert list((tmp_path / cache.name).glob("fontlist*"))
        assert {entry["level"] for entry in server.log()} == {"info"}


def test_the_images_health_check(server, tmp_path):
    _, *arguments = json.loads(re.search(r"HEALTHCHECK .*?CMD (.*)", DOCKERFILE)[1])
    env = environment(tmp_path, port=server.port)
    assert subprocess.run([sys.executable, *arguments], env=env).returncode == 0


def test_the_manifest_agrees_with_the_image_and_the_service(server):
    manual = (ROOT / "docs" / "operations.md").read_text(encoding="utf-8")
    [text] = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    deployment, service = yaml.safe_load_all(text)
    pod = deployment["spec"]["template"]
    [container] = pod["spec"]["containers"]
    assert service["spec"]["selector"] == pod["metadata"]["labels"]
    assert service["spec"]["ports"][0]["targetPort"] == load_settings().port
    assert pod["spec"]["terminationGracePeriodSeconds"] > load_settings().drain_seconds
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert container[probe]["httpGet"]["port"] == load_settings().port
        assert server.http.get(container[probe]["httpGet"]["path"]).is_success


@pytest.mark.parametrize(
    "arguments", [["serve", "--store", "."], ["fit", "--stream", "a.csv", "--target", "y"]]
)
def test_on_windows_it_says_what_to_use(tmp_path, arguments):
    script = (
        "import sys, types; from fitline import platforms; from fitline.cli.start import main; "
        "platforms.sys = types.SimpleNamespace(platform='win32'); main()"
    )
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, env=environment(tmp_path), capture_output=True, text=True)
    assert done.returncode != 0
    assert "needs Linux or macOS" in done.stderr
    assert "Traceback" not in done.stderr

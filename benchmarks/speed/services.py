"""Fitline and its peers as real servers on loopback, each on its default settings."""

import json
import subprocess
import sys
import tempfile
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path

import httpx

from tests.support.server import Server, free_port, wait_until

# What `fitline serve` gives uvicorn, apart from the app.
_UVICORN = ["--ws", "none", "--no-access-log", "--no-proxy-headers", "--no-server-header"]


@contextmanager
def _process(command, probe):
    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(probe, trust_env=False).is_success

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(answers, 120)
            yield
        finally:
            process.kill()


@contextmanager
def ours():
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        yield server


@contextmanager
def stock(module="stock"):
    port = str(free_port())
    app = [f"benchmarks.speed.{module}:app", "--host", "127.0.0.1", "--port", port, *_UVICORN]
    with _process([sys.executable, "-m", "uvicorn", *app], f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def h2o_cluster(folder: Path):
    """One node. The list of members keeps it from looking for others on the network."""
    import h2o

    port = free_port()
    (members := folder / "members").write_text(f"127.0.0.1:{port}\n")
    jar = Path(h2o.__file__).parent / "backend" / "bin" / "h2o.jar"
    places = ["-ip", "127.0.0.1", "-web_ip", "127.0.0.1", "-port", str(port), "-flatfile", members]
    command = ["java", f"-Djava.io.tmpdir={folder}", "-jar", jar, *places, "-ice_root", folder]
    with _process(command, f"http://127.0.0.1:{port}/3/Cloud"):
        with redirect_stdout(sys.stderr):  # it prints a notice about its age
            h2o.connect(url=f"http://127.0.0.1:{port}", verbose=False, telemetry=False)
        h2o.no_progress()
        try:
            yield h2o
        finally:
            h2o.connection().close()


def curl(url: str, *arguments: str) -> dict:
    command = ["curl", "-sSf", "--noproxy", "*", *arguments, url]
    return json.loads(subprocess.check_output(command))


def post_json(url: str, path: Path) -> dict:
    return curl(url, "-X", "POST", "-H", "Content-Type: application/json", "-T", str(path))

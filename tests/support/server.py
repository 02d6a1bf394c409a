"""A real `fitline serve` on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from tests.support.programs import require_servers

FITLINE = str(Path(sys.executable).with_name("fitline"))


def free_port():
    """A port for a server that is about to start.

    A closed connection leaves it in TIME_WAIT. For a minute, no parallel test is then given it,
    but a server, which sets SO_REUSEADDR, can still bind it.
    """
    require_servers()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()):
            listener.accept()[0].close()
        return listener.getsockname()[1]


def wait_until(condition, seconds=30):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return value


def environment(folder, **settings):
    """Nothing of the user's: not their settings, their data directory or their temporary files."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("FITLINE_")}
    (folder / "tmp").mkdir(parents=True, exist_ok=True)
    places = {"HOME": folder, "XDG_DATA_HOME": folder / "data", "TMPDIR": folder / "tmp"}
    # At their usual low priority, workers would be starved by the tests that run beside them.
    settings = {"worker_niceness": 0} | settings
    chosen = {f"FITLINE_{name.upper()}": value for name, value in settings.items()}
    return inherited | {key: str(value) for key, value in (places | chosen).items()}


class Server:
    """Keyword arguments are settings: `Server(folder, store="memory")`. `http` is a client."""

    def __init__(self, folder, command=(FITLINE,), **settings):
        self.folder = Path(folder)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        self.log_path = self.folder / f"server-{self.port}.log"
        self.process = None
        self._command = [*command, "serve", "--host", "127.0.0.1", "--port", str(self.port)]
        self._environment = environment(self.folder, **settings)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()

    def start(self):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, env=self._environment, cwd=self.folder, stdout=log, stderr=log
            )
        wait_until(self._answers, 120)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.http.close()
        if self.process is None or self.process.poll() is not None:
            return
        family = self.children()
        self.process.terminate()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.kill()
            for child in family:
                with suppress(psutil.NoSuchProcess):
                    child.kill()

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def fit(self, **request):
        """The answer to a fit that must succeed."""
        response = self.http.post("/fit", json=request)
        assert response.status_code == 201, response.text
        return response.json()

    def gauge(self, series):
        """One value from /prometheus, by its name and labels."""
        lines = self.http.get("/prometheus").text.splitlines()
        return next((float(line.split()[-1]) for line in lines if line.startswith(series)), 0)

    def log(self):
        return [json.loads(line) for line in self.log_path.read_text().splitlines()]

    def _answers(self):
        assert self.process.poll() is None, self.log_path.read_text()
        try:
            return self.http.get("/health").is_success
        except httpx.TransportError:
            return False

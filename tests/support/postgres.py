"""A PostgreSQL cluster of the tests' own, on loopback, which they may stop and start."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.programs import require_program
from tests.support.server import free_port


class Postgres:
    def __init__(self):
        self._port = free_port()
        debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
        initdb = require_program("initdb", path=os.pathsep.join([*debian, os.environ["PATH"]]))
        self._programs = Path(initdb).resolve().parent
        # PostgreSQL refuses to run as root, and its user cannot enter pytest's folders.
        self._user = "postgres" if os.geteuid() == 0 else None
        self._folder = Path(tempfile.mkdtemp(prefix="fitline-postgres-"))
        self._databases = 0

    def __enter__(self):
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-D", "data", "-U", "fitline", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        if (self._folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k {self._folder}"
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        """As in a crash: there is no checkpoint, so the next start must recover."""
        self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")

    def new_database(self):
        self._databases += 1
        name = f"models_{self._databases}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self._port), "-U", "fitline", name)
        return f"postgresql://fitline@127.0.0.1:{self._port}/{name}"

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, capture_output=True)

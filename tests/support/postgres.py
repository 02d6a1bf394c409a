"""A PostgreSQL cluster of the tests' own, on loopback, which they may stop and start."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.programs import require_program
from tests.support.server import free_port, wait_until


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Postgres:
    def __init__(self):
        self.port = free_port()
        debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
        initdb = require_program("initdb", path=os.pathsep.join([*debian, os.environ["PATH"]]))
        self._programs = Path(initdb).resolve().parent
        # PostgreSQL refuses to run as root, and its user cannot enter pytest's folders.
        self._user = "postgres" if os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(prefix="fitline-postgres-"))
        self._databases = 0

    def __enter__(self):
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "-D", "data", "-U", "fitline", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder}"
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        """As in a crash: there is no checkpoint, so the next start must recover."""
        self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")

    def new_database(self, encoding="UTF8"):
        self._databases += 1
        name = f"models_{self._databases}"
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "fitline"]
        self._run("createdb", *address, "-T", "template0", "-l", "C", "-E", encoding, name)
        return f"postgresql://fitline@127.0.0.1:{self.port}/{name}"

    @contextmanager
    def pooled(self, url):
        """The database's URL through PgBouncer, whose clients share two connections in turn."""
        program = require_program("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
        port = free_port()
        (self.folder / "pooler.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port} user=fitline\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n"
            "server_round_robin = 1\n"
        )
        command = [program, "-q", "pooler.ini"]
        with subprocess.Popen(command, cwd=self.folder, user=self._user) as pooler:
            try:
                wait_until(lambda: _listens(port))
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                pooler.kill()

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        subprocess.run(command, cwd=self.folder, user=self._user, check=True, capture_output=True)

"""A real `dask scheduler` and `dask worker` processes, on loopback."""

import subprocess
import sys
from pathlib import Path

from distributed import Client

from tests.support.server import environment, free_port, wait_until

_DASK = str(Path(sys.executable).with_name("dask"))
# Even without a dashboard, each process serves HTTP, by default on every address.
_PRIVATE = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    """`client` watches the scheduler. `workers` holds the processes that still run."""

    def __init__(self, folder):
        self.folder, self.port = Path(folder), free_port()
        self.address = f"tcp://127.0.0.1:{self.port}"
        self.workers = []
        self.client = self.scheduler = None

    def __enter__(self):
        self.scheduler = self._start("scheduler", "--port", str(self.port))
        try:
            self.client = Client(self.address, timeout=120, set_as_default=False)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.client:
            self.client.close()
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()

    def scale(self, count):
        """Starts workers of one thread each, or kills the newest without warning."""
        while len(self.workers) < count:
            options = [
                "--no-nanny",
                "--nthreads",
                "1",
                "--preload",
                "fitline.operations.fit_source",
            ]
            self.workers.append(self._start("worker", self.address, *options))
        while len(self.workers) > count:
            worker = self.workers.pop()
            worker.kill()
            worker.wait()
        wait_until(lambda: len(self.client.nthreads()) == count, 120)

    def count_tasks(self):
        return self.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))

    def _start(self, *arguments):
        settings = environment(self.folder) | {"OPENBLAS_NUM_THREADS": "1"}
        with (self.folder / f"dask-{self.port}.log").open("ab") as log:
            command = [_DASK, *arguments, *_PRIVATE]
            return subprocess.Popen(command, env=settings, cwd=self.folder, stdout=log, stderr=log)

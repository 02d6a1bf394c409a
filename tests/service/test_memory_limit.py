"""A container's memory limit. Stand-ins for the cgroup's files show the real processes' use."""

import gzip
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import polars as pl
import psutil
import pytest

from fitline import memory
from fitline.settings import load_settings
from tests.support.http import LINE, answer_to, problem, start_fit
from tests.support.server import Server, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has cgroups")

MIB = 2**20
V2 = "1 0 0:1 {root} {folder}/v2 rw - cgroup2 cgroup2 rw\n"
V1 = "2 0 0:2 {root} {folder}/v1 rw shared:9 - cgroup cgroup rw,memory\n"
V1_NO_LIMIT = 9223372036854771712
STAT = {
    "v2": f"anon {90 * MIB}\nfile {500 * MIB}\nshmem {10 * MIB}\n",
    "v1": f"rss 1\ntotal_cache {500 * MIB}\ntotal_rss {90 * MIB}\ntotal_shmem {10 * MIB}\n",
}
IN_THE_CONTAINER = """
import pathlib, time
from fitline import memory
from fitline.workers import child

def run_task(task, run=child._run_task):
    if b"a-hog" in task:
        held = b"x" * 400 * 2**20
        pathlib.Path("hogging").touch()
        time.sleep(600)
    answer = run(task)
    if b"out_of_memory" in bytes(answer[0]):
        pathlib.Path("refused").touch()
    return answer

memory.PROC, child._run_task = pathlib.Path.cwd(), run_task
"""


def lay_out(folder, groups, mounts, limits, root="/"):
    (folder / "cgroup").write_text(groups)
    (folder / "mountinfo").write_text(mounts.format(folder=folder, root=root))
    for place, limit in limits.items():
        (folder / place).mkdir(parents=True, exist_ok=True)
        name = "memory.max" if place.startswith("v2") else "memory.limit_in_bytes"
        (folder / place / name).write_text(f"{limit}\n")
        (folder / place / "memory.stat").write_text(STAT[place[:2]])


@pytest.fixture
def proc(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "PROC", tmp_path)
    memory.limiting_cgroup.cache_clear()
    yield tmp_path
    memory.limiting_cgroup.cache_clear()


@pytest.mark.parametrize(
    "layout",
    [
        ("0::/\n", V2, {"v2": 1000 * MIB}),
        ("0::/a/b/c\n", V2, {"v2/a": 1000 * MIB, "v2/a/b": 2000 * MIB, "v2/a/b/c": "max"}),
        ("4:memory:/docker/f00\n1:cpu:/\n", V1, {"v1": 1000 * MIB}, "/docker/f00"),
        ("4:cpu,memory:/a\n0::/b\n", V2 + V1, {"v1": V1_NO_LIMIT, "v1/a": 1000 * MIB}),
    ],
    ids=["v2 container", "v2 parent", "v1 container", "hybrid"],
)
def test_the_lowest_limit_counts_and_the_page_cache_does_not(proc, layout):
    lay_out(proc, *layout)
    memory.require((1000 - 100 - 64) * MIB, "This", "")
    with pytest.raises(memory.OutOfMemoryError, match="limit of 1,000 MiB leaves 836 MiB"):
        memory.require(837 * MIB, "This", "")
    assert load_settings().cache_size == 250 * MIB


@pytest.mark.parametrize(
    "layout", [None, ("0::/\n", V2, {"v2": "max"}), ("4:memory:/\n", V1, {"v1": V1_NO_LIMIT})]
)
def test_with_no_limit_nothing_is_refused(proc, layout):
    if layout:
        lay_out(proc, *layout)
    memory.require(2**50, "This", "")
    assert load_settings().cache_size == 512 * MIB


class Container:
    def __init__(self, server):
        self.server, self.used, self.peak = server, 0, 0
        self.stopped = threading.Event()

    def account(self):
        while not self.stopped.wait(0.01):
            with suppress(psutil.NoSuchProcess):
                family = [self.server.process, *self.server.children()]
                sizes = [psutil.Process(process.pid).memory_info() for process in family]
                self.used = sum(size.rss - size.shared for size in sizes)
                self.peak = max(self.peak, self.used)
                self._write("memory.stat", f"anon {self.used}\nshmem 0\n")

    def resize(self, limit):
        self._write("memory.max", str(limit))

    def _write(self, name, text):
        (draft := self.server.folder / name).write_text(text)
        draft.replace(self.server.folder / "v2" / name)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("container")
    lay_out(folder, "0::/\n", V2, {"v2": 2000 * MIB})
    (folder / "sitecustomize.py").write_text(IN_THE_CONTAINER)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        server = Server(folder)
    with server, ThreadPoolExecutor(1) as thread:
        container = Container(server)
        thread.submit(container.account)
        yield container
        container.stopped.set()


@pytest.fixture
def container(running):
    yield running
    running.resize(2000 * MIB)
    running.server.fit(**LINE)


def with_levels(n_levels):
    """Ridge writes the levels out as a square matrix, which least squares does not."""
    rows = range(3 * n_levels)
    data = {"g": [f"g{i % n_levels}" for i in rows], "y": [i % 7 for i in rows]}
    return {"data": data, "formula": "y ~ C(g)", "solver": "ridge", "alpha": 1}


def test_a_fit_too_large_for_the_limit_is_refused_before_it_takes_the_memory(container, tmp_path):
    http, limit = container.server.http, 600 * MIB
    container.resize(limit)
    zeros = pl.DataFrame({f"x{i}": np.zeros(4_000_000, np.int8) for i in range(20)})
    zeros.write_parquet(tmp_path / "zeros")
    text = ",".join(zeros.columns).encode() + b"\n" + (b"0," * 19 + b"0\n") * 3_000_000

    def upload(content):
        return http.post("/fit", files={"file": ("a", content)}, data={"target": "x0"})

    for step, answer in [
        ("Fitting 4,000 coefficients", http.post("/fit", json=with_levels(4000))),
        ("Reading this JSON", http.post("/fit", content=b'{"X": [' + b"0," * 2 * 10**7 + b"0]}")),
        ("Reading this file", upload((tmp_path / "zeros").read_bytes())),
        ("Reading this file", upload(gzip.compress(text, 1))),
    ]:
        detail = problem(answer, 413, "out_of_memory")
        assert detail.startswith(step)
        assert "limit of 600 MiB" in detail
    assert container.peak < limit
    container.server.fit(**with_levels(500))


@contextmanager
def hog(server):
    """A fit that holds 400 MiB. Gives its connection, and what it and the server hold."""

    def largest():
        return max((memory.held_by(child.pid) for child in server.children()), default=0)

    with start_fit(server, {**LINE, "name": "a-hog"}) as connection:
        wait_until((server.folder / "hogging").exists, 120)
        (server.folder / "hogging").unlink()
        yield connection, largest() + memory.held_by(server.process.pid)


def test_work_that_reaches_the_limit_unforeseen_is_stopped_alone(container):
    with hog(container.server) as (connection, used):
        container.resize(used)
        assert "was stopped" in problem(answer_to(connection), 413, "out_of_memory")


def test_a_fit_waits_for_the_memory_that_another_holds(container):
    server, refused = container.server, container.server.folder / "refused"
    refused.unlink(missing_ok=True)
    with hog(server) as (connection, used):
        container.resize(used + 280 * MIB)
        with start_fit(server, with_levels(1800)) as waiting:
            wait_until(refused.exists, 120)
            connection.close()
            assert answer_to(waiting).status_code == 201

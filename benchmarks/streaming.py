"""Speed and memory of streamed fits, in one process and on Dask workers on loopback.

    python -m benchmarks.streaming [--rows 5000000 50000000] [--workers 1 2]

Writes synthetic Parquet files of 20 features to a temporary folder, which needs 170 bytes for each
row, and prints the table of docs/large-data.md. Exits with 1 if a fit misses the planted
coefficients, differs from the local one, or takes 1 GB.
"""

import argparse
import multiprocessing
import os
import resource
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from fitline.contract.options import FitOptions
from fitline.operations.fit_source import fit_with
from fitline.streams.cluster import connect
from fitline.streams.files import find_in_folder
from fitline.streams.reader import LocalRunner

FEATURES = 20
FILE_ROWS = 1_000_000
SLOPES = np.linspace(-1, 1, FEATURES)
MOST_BYTES = 10**9
HEADER = """\
| Rows | Run on | Seconds | Rows a second | Peak memory | Peak of a worker | Bytes for each partition |
|---:|---|---:|---:|---:|---:|---|"""  # noqa: E501


@dataclass(frozen=True)
class Run:
    seconds: float
    spent: str  # what they went on
    peak: int
    estimates: np.ndarray
    traffic: list[tuple[int, int]]


def write_files(folder: Path, n_rows: int) -> None:
    """Adds files until there are this many rows, in whole millions."""
    for number in range(len(list(folder.iterdir())), n_rows // FILE_ROWS):
        generator = np.random.default_rng(number)
        x = generator.normal(size=(FEATURES, FILE_ROWS))
        columns = {f"x{at + 1}": column for at, column in enumerate(x)}
        frame = pl.DataFrame(columns | {"y": 3 + SLOPES @ x + generator.normal(size=FILE_ROWS)})
        path = folder / f"part-{number}.parquet"
        frame.write_parquet(path, compression="snappy", row_group_size=FILE_ROWS)
    os.sync()  # or the first fit would share the machine with the writing


def peak_memory(pid: int | str = "self") -> int:
    """The most that was ever resident, by Linux's own count."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM"))


def clocks() -> np.ndarray:
    """Seconds in all, in the program, in the kernel and queuing for a core; bytes from disk."""
    used = resource.getrusage(resource.RUSAGE_SELF)
    queued = int(Path("/proc/self/schedstat").read_text().split()[1]) / 1e9
    return np.array(
        [time.perf_counter(), used.ru_utime, used.ru_stime, queued, 512 * used.ru_inblock]
    )


def fit(folder: Path, scheduler: str | None) -> Run:
    with connect(scheduler) if scheduler else nullcontext(LocalRunner()) as runner:
        started = clocks()
        model = fit_with(runner, find_in_folder(["*.parquet"], folder), FitOptions(target="y"))
        seconds, user, system, queued, from_disk = clocks() - started
    waiting = max(0, seconds - user - system - queued)
    spent = (
        f"user {user:.1f}, system {system:.1f}, waiting {queued:.1f} for a core "
        f"and {waiting:.1f} for {from_disk / 1e9:.1f} GB from disk"
    )
    estimates = np.array([row.estimate for row in model.summary.coefficients])
    return Run(seconds, spent, peak_memory(), estimates, getattr(runner, "traffic", []))


def fit_in_a_fresh_process(folder: Path, scheduler: str | None = None) -> Run:
    for path in folder.iterdir():  # so that no fit pays for the disk on behalf of the others
        with path.open("rb", buffering=0) as file:
            while file.read(2**20):
                pass
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(fit, folder, scheduler).result()


def print_row(n_rows: int, where: str, run: Run, worker_peak: int | None = None) -> None:
    worker = moved = ""
    if worker_peak:
        by_pass = np.reshape(run.traffic, (-1, n_rows // FILE_ROWS, 2)).mean(axis=1) / 1e3
        moved = "; ".join(f"{out:,.0f} kB out, {back:,.0f} kB back" for out, back in by_pass)
        worker = f"{worker_peak / 1e6:,.0f} MB"
    spent = "" if worker_peak else f" ({run.spent})"
    speed = f"{run.seconds:.1f}{spent} | {n_rows / run.seconds / 1e6:.2f} million"
    cells = [f"{n_rows:,}", where, speed, f"{run.peak / 1e6:,.0f} MB", worker, moved]
    print(f"| {' | '.join(cells)} |", flush=True)


def measure(scratch: Path, n_rows: int, worker_counts: list[int]) -> bool:
    from tests.support.dask import Cluster  # Here, to keep Dask out of the local fit's memory.

    write_files(folder := scratch / "data", n_rows)
    local = fit_in_a_fresh_process(folder)
    print_row(n_rows, "one process", local)
    planted = np.allclose(local.estimates, [3, *SLOPES], rtol=0, atol=6 / np.sqrt(n_rows))
    print_row(n_rows, "one process, again", fit_in_a_fresh_process(folder))
    checks = [planted, local.peak < MOST_BYTES]
    for count in worker_counts:
        with Cluster(scratch) as cluster:
            cluster.scale(count)
            run = fit_in_a_fresh_process(folder, cluster.address)
            worker_peak = max(peak_memory(worker.pid) for worker in cluster.workers)
        print_row(n_rows, f"{count} worker{'s' * (count > 1)}", run, worker_peak)
        checks.append(np.allclose(run.estimates, local.estimates, rtol=1e-10, atol=0))
        checks.append(max(run.peak, worker_peak) < MOST_BYTES)
    return all(checks)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[5_000_000, 50_000_000])
    parser.add_argument("--workers", type=int, nargs="*", default=[1, 2])
    arguments = parser.parse_args()
    if any(n_rows <= 0 or n_rows % FILE_ROWS for n_rows in arguments.rows):
        parser.error("--rows takes whole millions")
    needed = max(arguments.rows) * (FEATURES + 1) * 9
    if shutil.disk_usage(tempfile.gettempdir()).free < needed:
        parser.error(f"the files need {needed / 1e9:.1f} GB in TMPDIR")
    with tempfile.TemporaryDirectory(prefix="fitline-streaming-") as name:
        (Path(name) / "data").mkdir()
        print(HEADER)
        met = [measure(Path(name), n_rows, arguments.workers) for n_rows in sorted(arguments.rows)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())

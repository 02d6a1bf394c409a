"""Timing, synthetic data and the tables that the sections print."""

import os
import platform
import re
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from threadpoolctl import threadpool_info

_BRIEF = 0.1


@dataclass(frozen=True)
class Row:
    cells: list[str]
    met: bool = True


def synthetic(n_rows: int, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """Row-major, as numpy makes it and as scikit-learn's users hold it."""
    generator = np.random.default_rng(0)
    x = generator.normal(size=(n_rows, n_features))
    return x, 3 + x @ generator.normal(size=n_features) + generator.normal(size=n_rows)


def as_frame(x: np.ndarray, y: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame(x, schema=[f"x{j + 1}" for j in range(x.shape[1])]).with_columns(y=y)


def race(
    runners: Mapping[str, Callable[[], object]], rounds: int, *, primed: bool = False
) -> dict[str, float]:
    """Median seconds. Runners take turns, after a warm-up, so that drift hits them all alike.
    `primed` has each run once more just before it is timed, as on a busy service."""
    times = {name: [] for name in runners}
    for _ in range(rounds + 1):
        for name, run in runners.items():
            if primed:
                run()
            started = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - started)
            if (seconds := times[name][-1]) < _BRIEF:
                time.sleep(seconds)
            else:
                settle()
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def settle() -> None:
    """Waits for an idle machine, so that no runner pays for the one before it. BLAS threads spin
    for a while after their work, and Java goes on compiling and collecting."""
    for _ in range(50):
        if psutil.cpu_percent(interval=0.3) * psutil.cpu_count() < 20:
            return


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.1 else f"{seconds:.3g} s"


def against(work: str, ours: str, peer: str, ratio: float, target: float | None) -> Row:
    met = target is None or ratio >= target
    goal = "" if target is None else f"{target:g}×{'' if met else ' **missed**'}"
    times = f"{ratio:.3g}×" if ratio >= 1 else f"**{ratio:.2g}×**"
    return Row([work, ours, peer, times, goal], met)


def timed_rows(work: str, times: Mapping[str, float], targets: Mapping[str, float | None]):
    """One row for each peer; the ratio is how many times as fast Fitline is."""
    ours = times["Fitline"]
    for number, (peer, target) in enumerate(targets.items()):
        own = (work, duration(ours)) if number == 0 else ("", "")
        yield against(*own, f"{peer} {duration(times[peer])}", times[peer] / ours, target)


def print_table(header: list[str], rows: Iterable[Row]) -> bool:
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    met = True
    for row in rows:
        print("|", " | ".join(row.cells), "|", flush=True)
        met &= row.met
    print()
    return met


def describe_machine() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    blas = next(pool for pool in threadpool_info() if pool["user_api"] == "blas")
    kernel = f"{blas['internal_api']} ({blas.get('architecture')})"
    return f"{os.cpu_count()} cores of {named[1] if named else platform.processor()}, {kernel}"

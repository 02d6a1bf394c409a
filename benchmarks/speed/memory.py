"""The peak resident memory of a Parquet fit, over the idle service. Linux only."""

import re
import time
from pathlib import Path

from benchmarks.speed import services
from benchmarks.speed.measuring import Row, as_frame, synthetic

MOST = 2.5


def rows():
    frame = as_frame(*synthetic(1_000_000, 20))
    with services.ours() as server:

        def fit(table):
            table.write_parquet(path := server.folder / "fit.parquet")
            services.curl(f"{server.url}/fit", "-F", f"file=@{path}", "-F", "target=y")

        fit(frame.head(100))
        time.sleep(5)  # for the spare worker to start
        processes = [Path(f"/proc/{p.pid}") for p in (server.process, *server.children())]
        for process in processes:
            (process / "clear_refs").write_text("5")  # resets the high-water mark
        idle = _total(processes, "VmRSS")
        fit(frame)
        extra = _total(processes, "VmHWM") - idle
    size = frame.height * frame.width * 8
    cells = ["Peak memory of a Parquet fit, 1,000,000 × 20", f"{extra / 1e6:.0f} MB"]
    goal = f"at most {MOST}×{'' if extra <= MOST * size else ' **missed**'}"
    yield Row(
        [*cells, f"the table {size / 1e6:.0f} MB", f"{extra / size:.2f}×", goal],
        extra <= MOST * size,
    )


def _total(processes, field):
    texts = ((process / "status").read_text() for process in processes)
    return sum(int(re.search(rf"{field}:\s*(\d+) kB", text)[1]) * 1024 for text in texts)

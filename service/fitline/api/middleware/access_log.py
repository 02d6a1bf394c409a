"""One line a request, written in batches: `logging` would cost a fifth of a small prediction."""

import asyncio
import sys
from contextlib import suppress
from datetime import UTC, datetime

import orjson

_FLUSH_SECONDS = 0.05


class AccessLog:
    def __init__(self) -> None:
        self._lines: list[bytes] = []

    def write(self, fields: dict[str, object]) -> None:
        if not self._lines:
            asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self.flush)
        line = {"time": datetime.now(UTC), "level": "info", "message": "request", **fields}
        self._lines.append(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))

    def flush(self) -> None:
        lines, self._lines = self._lines, []
        # A log that cannot be written, on a full disk say, must not stop the answers.
        with suppress(OSError):
            # A pipe keeps a write whole only up to 4 KiB, and other processes share this one.
            for start in range(0, len(lines), 8):
                sys.stderr.buffer.write(b"".join(lines[start : start + 8]))
                sys.stderr.buffer.flush()

"""Holds a body as it arrives: in memory while it is small, then in a file that a worker opens."""

import asyncio
import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fitline.errors import UnavailableError

_PREFIX = "fitline-upload-"
_BATCH = 2**21


class Spool:
    def __init__(self) -> None:
        self.size = 0
        self._pending: list[bytes | memoryview] = []
        self._spilled = 0
        self._file: BinaryIO | None = None
        self._path: Path | None = None
        self._writing: asyncio.Future[None] | None = None

    def append(self, chunk: bytes | memoryview) -> None:
        self._pending.append(chunk)
        self.size += len(chunk)

    async def spill(self) -> None:
        """Starts to move what is pending to disk, once there is enough to be worth a thread.
        The next batch arrives meanwhile."""
        if self.size - self._spilled >= _BATCH:
            with _as_disk_full():
                await self._written()
                self._start_writing()

    async def finish(self) -> bytes | Path:
        if self._path is None:
            return b"".join(self._pending)
        with _as_disk_full():
            await self._written()
            self._start_writing()
            await self._written()
        return self._path

    def discard(self) -> None:
        if self._file and self._path:
            if self._writing:
                self._writing.cancel()
            # Freeing a large file takes long enough to be felt by other requests.
            asyncio.get_running_loop().run_in_executor(None, _remove, self._file, self._path)

    def _start_writing(self) -> None:
        chunks, self._pending, self._spilled = self._pending, [], self.size
        if self._file is None:
            handle, name = tempfile.mkstemp(prefix=_PREFIX)
            self._file, self._path = os.fdopen(handle, "wb"), Path(name)
            _lock(self._file)
        loop = asyncio.get_running_loop()
        self._writing = loop.run_in_executor(None, _write, self._file, chunks)

    async def _written(self) -> None:
        if self._writing:
            await self._writing


@contextmanager
def _as_disk_full() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnavailableError(
            "disk_full",
            f"The service could not hold this upload on disk ({error.strerror}). Try again "
            "shortly.",
        ) from None


def remove_orphans() -> None:
    """Deletes the uploads that a killed server left behind. A live server's are locked."""
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            # An empty file may be so new that its owner has yet to lock it.
            if path.is_file() and path.stat().st_size:
                with path.open("rb") as file:
                    _lock(file)
                path.unlink()


def _lock(file: BinaryIO) -> None:
    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _write(file: BinaryIO, chunks: list[bytes | memoryview]) -> None:
    file.writelines(chunks)
    file.flush()


def _remove(file: BinaryIO, path: Path) -> None:
    with suppress(OSError):
        file.close()
    path.unlink(missing_ok=True)

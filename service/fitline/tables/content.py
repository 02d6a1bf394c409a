"""A file's bytes: counting in them, and how large they may grow when they are unpacked."""

from mmap import mmap

import numpy as np
from numpy.typing import NDArray

from fitline import memory
from fitline.errors import TooLargeError
from fitline.parallel import MOST_THREADS, in_threads

# A file's bytes, in memory or mapped from disk.
Content = bytes | mmap
# How workbooks start.
ZIP, OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

# Columnar files compress well, so their decoded size may be this multiple of `max_bytes`.
DECODED_MULTIPLE = 4
CELL_BYTES = 8
BLOCK = 2**18  # Small enough to stay in the processor's cache.


def check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise TooLargeError(
            "file_too_large",
            f"{what} is over the limit of {limit:,} bytes. Send fewer rows or columns.",
        )


def check_decoded(size: int, max_bytes: int) -> None:
    check_size(size, DECODED_MULTIPLE * max_bytes, "Once decoded, the table")


def require_room(size: int) -> None:
    """Called just before a table takes so many bytes."""
    mend = "Send fewer rows or columns, or fit from a `source`, which is streamed."
    memory.require(size, "Reading this file", mend)


def count_byte(content: Content, byte: int, start: int = 0, end: int | None = None) -> int:
    """Block by block, so that no temporary array is as long as the content."""

    def count_in(part: NDArray[np.uint8]) -> int:
        blocks = (part[at : at + BLOCK] for at in range(0, len(part), BLOCK))
        return sum(int(np.count_nonzero(block == byte)) for block in blocks)

    span = np.frombuffer(content, np.uint8)[start:end]
    return sum(in_threads(count_in, np.array_split(span, MOST_THREADS), len(span) // 8))

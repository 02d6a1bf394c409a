"""Counts a byte in a large text, with no array as long as the text."""

import numpy as np
from numpy.typing import NDArray

from fitline.parallel import MOST_THREADS, in_threads
from fitline.tables.limits import Content

BLOCK = 2**18  # Small enough to stay in the processor's cache.


def count_byte(content: Content, byte: int, start: int = 0, end: int | None = None) -> int:
    def count_in(part: NDArray[np.uint8]) -> int:
        blocks = (part[at : at + BLOCK] for at in range(0, len(part), BLOCK))
        return sum(int(np.count_nonzero(block == byte)) for block in blocks)

    span = np.frombuffer(content, np.uint8)[start:end]
    return sum(in_threads(count_in, np.array_split(span, MOST_THREADS), len(span) // 8))

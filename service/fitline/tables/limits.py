"""How large a file may grow when it is unpacked. Each limit follows from `max_bytes`."""

from mmap import mmap

from fitline.errors import TooLargeError

# A file's bytes, in memory or mapped from disk.
Content = bytes | mmap

# Columnar files compress well, so their decoded size may be this multiple of `max_bytes`.
DECODED_MULTIPLE = 4
CELL_BYTES = 8


def check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise TooLargeError(
            "file_too_large",
            f"{what} is over the limit of {limit:,} bytes. Send fewer rows or columns.",
        )


def check_decoded(size: int, max_bytes: int) -> None:
    check_size(size, DECODED_MULTIPLE * max_bytes, "Once decoded, the table")

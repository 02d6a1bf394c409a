"""Bodies with a Content-Encoding."""

import zlib
from collections.abc import Iterator

from fitline.errors import UnreadableError, UnsupportedMediaError
from fitline.wording import quote

_INFLATED_CHUNK = 2**18


class Inflater:
    def __init__(self) -> None:
        self._stream = zlib.decompressobj(zlib.MAX_WBITS | 32)  # A gzip or a zlib header.

    def inflate(self, chunk: bytes) -> Iterator[bytes]:
        """In bounded pieces, so that a small chunk cannot fill the memory."""
        try:
            while piece := self._stream.decompress(chunk, _INFLATED_CHUNK):
                yield piece
                chunk = self._stream.unconsumed_tail
        except zlib.error:
            raise self._damaged() from None
        if self._stream.unused_data:
            raise self._damaged()

    def finish(self) -> None:
        if not self._stream.eof:
            raise self._damaged()

    def _damaged(self) -> UnreadableError:
        return UnreadableError(
            "invalid_encoding", "The body is not one whole stream in its Content-Encoding."
        )


def inflater_for(encoding: bytes) -> Inflater | None:
    if encoding == b"identity":
        return None
    if encoding in (b"gzip", b"deflate"):
        return Inflater()
    raise UnsupportedMediaError(
        "unsupported_encoding",
        f"Content-Encoding {quote(encoding.decode('latin-1'))} is not read. Use gzip, or none.",
    )

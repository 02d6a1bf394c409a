"""The decoded size that a Parquet or Arrow file declares, read without decoding any of it.

polars offers no limit on what it inflates, and does not report these sizes.
"""

import struct
from collections.abc import Iterator
from typing import Any

from fitline.tables.content import CELL_BYTES, Content

HEADER_FAULTS = (
    LookupError,
    TypeError,
    ValueError,
    OverflowError,
    RecursionError,
    AttributeError,
    struct.error,
)


def parquet_sizes(content: Content) -> Iterator[int]:
    """Ever larger lower bounds on the size. Numbers in brackets are fields of parquet.thrift."""
    (footer_length,) = struct.unpack("<I", content[-8:-4])
    footer = _Thrift(content, len(content) - 8 - footer_length).record()
    inflated = cells = 0
    for row_group in footer[4]:
        for chunk in (column[3] for column in row_group[1]):
            cells += max(chunk[5], row_group[3], 0)
            yield max(cells, footer[3]) * CELL_BYTES
            # The pages' own headers say what will be allocated, whatever the footer claims.
            start = min(offset for offset in (chunk[9], chunk.get(11), len(content)) if offset)
            pages = _Thrift(content, start)
            while chunk[5] and pages.at < start + chunk[7]:
                page = pages.record()
                pages.skip(page[3])
                _check_counts(page, chunk[5])
                inflated += page[2]
                yield inflated


def _check_counts(page: dict[int, Any], chunk_values: int) -> None:
    """polars allocates for a page's count of values unchecked, and a wild one ends the process."""
    # Data pages of either version, and a dictionary page, whose entries take a byte at least.
    for field, most in ((5, chunk_values), (8, chunk_values), (7, page[2])):
        if page[2] < 0 or (field in page and not 0 <= page[field][1] <= most):
            raise ValueError("count out of range")


class _Thrift:
    """Thrift's compact protocol, keeping only integers, lists and records."""

    def __init__(self, content: Content, at: int) -> None:
        self.content, self.at = content, 0
        self.skip(at)

    def skip(self, length: int) -> None:
        if not 0 <= length <= len(self.content) - self.at:
            raise ValueError("length out of range")
        self.at += length

    def record(self) -> dict[int, Any]:
        fields, field = {}, 0
        while tag := self._byte():
            field = field + (tag >> 4) if tag >> 4 else self._value(4)
            fields[field] = None if tag & 15 in (1, 2) else self._value(tag & 15)
        return fields

    def _value(self, kind: int) -> Any:
        if kind in (4, 5, 6):
            zigzag = self._varint()
            return (zigzag >> 1) ^ -(zigzag & 1)
        if kind == 12:
            return self.record()
        if kind in (9, 10):
            tag = self._byte()
            length = self._varint() if tag >> 4 == 15 else tag >> 4
            return [self._value(tag & 15) for _ in range(length)]
        self.skip(self._varint() if kind == 8 else {1: 1, 2: 1, 3: 1, 7: 8}[kind])
        return None

    def _byte(self) -> int:
        self.at += 1
        return self.content[self.at - 1]

    def _varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self._byte()
            value |= (byte & 127) << shift
            if byte < 128:
                return value
        raise ValueError("integer too long")


def arrow_sizes(content: Content, *, is_stream: bool) -> Iterator[int]:
    """Ever larger lower bounds. Field numbers are those of Arrow's Message.fbs and File.fbs."""
    inflated = cells = 0
    for message, body in _stream_messages(content) if is_stream else _file_messages(content):
        kind = message.number(1, "<B")
        if kind not in (2, 3):  # Neither a dictionary nor a batch of rows.
            continue
        batch = message.child(2).child(1) if kind == 2 else message.child(2)
        for length, _ in batch.structs(1, "<QQ"):
            cells += max(length, batch.number(0, "<Q"))
        for offset, length in batch.structs(2, "<QQ"):
            if body + offset + length > len(content):
                raise ValueError("buffer out of range")
            if length and batch.field(3):  # A compressed buffer starts with its full length.
                length = max(length, struct.unpack_from("<q", content, body + offset)[0])
            inflated += length
        yield max(cells * CELL_BYTES, inflated)


class _FlatTable:
    """A table in a FlatBuffers message, reached through the pointer at `at`."""

    def __init__(self, content: Content, at: int) -> None:
        self.content = content
        self.at = at + self._read("<I", at)
        self.fields = self.at - self._read("<i", self.at)

    def field(self, index: int) -> int:
        """Where the field is, or 0 if it is absent."""
        slot = 4 + 2 * index
        offset = self._read("<H", self.fields + slot) if slot < self._read("<H", self.fields) else 0
        return offset and self.at + offset

    def number(self, index: int, layout: str) -> int:
        return self.field(index) and self._read(layout, self.field(index))

    def child(self, index: int) -> "_FlatTable":
        return _FlatTable(self.content, self.field(index))

    def structs(self, index: int, layout: str) -> Iterator[tuple[int, ...]]:
        if at := self.field(index):
            start = at + self._read("<I", at)
            for item in range(self._read("<I", start)):
                yield struct.unpack_from(
                    layout, self.content, start + 4 + item * struct.calcsize(layout)
                )

    def _read(self, layout: str, at: int) -> int:
        return int(struct.unpack_from(layout, self.content, at)[0])


def _message(content: Content, at: int) -> tuple[_FlatTable, int] | None:
    """The message that starts here and where its body starts, or None at the end of a stream."""
    if content[at : at + 4] == b"\xff\xff\xff\xff":
        at += 4
    (length,) = struct.unpack_from("<I", content, at)
    return (_FlatTable(content, at + 4), at + 4 + length) if length else None


def _stream_messages(content: Content) -> Iterator[tuple[_FlatTable, int]]:
    at = 0
    while at != len(content) and (found := _message(content, at)):
        yield found
        at = found[1] + found[0].number(3, "<Q")


def _file_messages(content: Content) -> Iterator[tuple[_FlatTable, int]]:
    (footer_length,) = struct.unpack("<I", content[-10:-6])
    footer = _FlatTable(content, len(content) - 10 - footer_length)
    for blocks in (2, 3):
        for offset, header_length, _ in footer.structs(blocks, "<QI4xQ"):
            if found := _message(content, offset):
                yield found[0], offset + header_length

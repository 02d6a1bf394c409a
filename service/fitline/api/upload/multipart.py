"""A multipart form, parsed as it streams in, with its file written once to a spool."""

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from fitline.api.upload.spool import Spool
from fitline.errors import InvalidError, TooLargeError, UnreadableError
from fitline.wording import quote

MAX_FIELDS = 10_000
MAX_FIELD_BYTES = 2**22
_LONGEST_PATH = 256


class FormParser:
    def __init__(self, content_type: str, spool: Spool) -> None:
        self.fields: list[tuple[str, str]] = []
        self.has_file = False
        self._spool = spool
        self._parts = self._field_bytes = 0
        self._header = bytearray()
        self._disposition: dict[bytes, bytes] = {}
        self._value = bytearray()
        self._in_file = self._complete = False
        try:
            self._parser = MultipartParser(
                parse_options_header(content_type)[1][b"boundary"],
                {
                    "on_part_begin": self._begin_part,
                    "on_header_field": self._add_to_header,
                    "on_header_value": self._add_to_header,
                    "on_header_end": self._end_header,
                    "on_headers_finished": self._begin_value,
                    "on_part_data": self._add_to_value,
                    "on_part_end": self._end_part,
                    "on_end": self._end,
                },
            )
        except (KeyError, ValueError):
            raise _unreadable("its Content-Type gives no usable boundary") from None

    def feed(self, chunk: bytes) -> None:
        try:
            self._parser.write(chunk)
        except FormParserError:
            raise _unreadable("it is not laid out as its boundary says") from None

    def finish(self) -> None:
        # A file cut short would otherwise fit quietly on its first rows.
        if not self._complete:
            raise _unreadable("it ends before its closing boundary")

    def _begin_part(self) -> None:
        self._parts += 1
        if self._parts > MAX_FIELDS:
            raise TooLargeError(
                "form_too_large", f"The form has over {MAX_FIELDS:,} fields. Use a `formula`."
            )
        self._disposition, self._value = {}, bytearray()

    def _add_to_header(self, data: bytes, start: int, end: int) -> None:
        self._count(end - start)
        self._header += data[start:end]

    def _end_header(self) -> None:
        name = b"content-disposition"
        if self._header.lower().startswith(name):
            self._disposition = parse_options_header(bytes(self._header[len(name) :]))[1]
        self._header.clear()

    def _begin_value(self) -> None:
        if b"name" not in self._disposition:
            raise _unreadable("one of its parts has no name")
        self._in_file = self._disposition[b"name"] == b"file"
        if self._in_file and self.has_file:
            raise InvalidError("invalid_request", "The form has two files. Send one table.")

    def _add_to_value(self, data: bytes, start: int, end: int) -> None:
        if self._in_file:
            self._spool.append(memoryview(data)[start:end])
            self._value += data[start : min(end, start + _LONGEST_PATH - len(self._value))]
        else:
            self._count(end - start)
            self._value += data[start:end]

    def _end_part(self) -> None:
        if self._in_file:
            # One short line is a path sent by mistake, or a browser's part when no file was picked.
            is_line = len(self._value) < _LONGEST_PATH and len(self._value.splitlines()) < 2
            self.has_file = bool(self._disposition.get(b"filename")) or not is_line
            if not self.has_file:
                self.fields.append(("file", self._value.decode(errors="replace")))
            return
        name = self._disposition.get(b"name", b"").decode(errors="replace")
        if self._disposition.get(b"filename") and name in ("data", "X", "files", "upload"):
            raise InvalidError(
                "invalid_request", f"A file came as {quote(name)}. Upload it as `file`."
            )
        try:
            self.fields.append((name, self._value.decode()))
        except UnicodeDecodeError:
            raise _unreadable(f"its field {quote(name)} is not UTF-8 text") from None

    def _end(self) -> None:
        self._complete = True

    def _count(self, size: int) -> None:
        self._field_bytes += size
        if self._field_bytes > MAX_FIELD_BYTES:
            raise TooLargeError(
                "form_too_large",
                f"The form's fields take over {MAX_FIELD_BYTES:,} bytes. Upload the rows as a "
                "file named `file`.",
            )


def _unreadable(reason: str) -> UnreadableError:
    return UnreadableError(
        "invalid_form",
        f"The form cannot be read: {reason}. Let your HTTP client build it and set its "
        "Content-Type, as curl -F does.",
    )

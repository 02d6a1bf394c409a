"""A request's body once it has arrived, in the form that travels to a worker."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Form:
    fields: Sequence[tuple[str, str]]
    has_file: bool
    max_file_size: int


@dataclass(frozen=True, slots=True)
class Body:
    # JSON text or, with `form`, the uploaded file. What is large is on disk.
    content: bytes | Path
    form: Form | None = None

    def read(self) -> bytes:
        return self.content if isinstance(self.content, bytes) else self.content.read_bytes()

    def digest(self) -> str:
        """The same for a retry, although a form's boundary changes each time."""
        fields = sorted(self.form.fields, key=lambda field: field[0]) if self.form else None
        digest = hashlib.sha256(ascii(fields).encode())
        if isinstance(self.content, bytes):
            digest.update(self.content)
        else:
            with self.content.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()

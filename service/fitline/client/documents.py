"""Reports, plots and exports: things to save, or to show in a notebook."""

import json
import os
import secrets
import shutil
from base64 import b64encode
from dataclasses import dataclass
from html import escape
from pathlib import Path

from fitline.contract.base import Notice


@dataclass(frozen=True, repr=False)
class Document:
    content: bytes
    media_type: str

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically(Path(path).expanduser(), self.content)

    def __repr__(self) -> str:
        return f"<fitline.Document: {self.media_type}, {len(self.content):,} bytes>"

    def _repr_html_(self) -> str | None:
        """As an image or in a sandbox, so that neither styles nor scripts reach the notebook."""
        if self.media_type.startswith("image/"):
            source = f"data:{self.media_type};base64,{b64encode(self.content).decode()}"
            return f'<img alt="A plot of the model" src="{escape(source)}">'
        if self.media_type == "text/html":
            return (
                '<iframe sandbox title="The report" style="width:100%;height:45em;border:0" '
                f'srcdoc="{escape(self.content.decode())}"></iframe>'
            )
        return None

    def _repr_markdown_(self) -> str | None:
        return self.content.decode() if self.media_type == "text/markdown" else None


def export_warnings(export: bytes) -> list[Notice]:
    """They come first, which spares reading a large export that has none."""
    has_some = export.startswith(b'{"warnings"')
    return [Notice(**notice) for notice in json.loads(export)["warnings"]] if has_some else []


def write_atomically(path: Path, content: bytes) -> None:
    """Whatever fails, the file is either as it was or whole. Links and permissions are kept."""
    if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
        path.write_bytes(content)
        return
    path = path.resolve()
    draft = path.with_name(f".fitline-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

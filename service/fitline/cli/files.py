"""The files that a command reads and writes. All are checked before the work starts."""

import os
import stat
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from fitline.errors import FitlineError

STANDARD_STREAM = "-"
_STDIN, _STDOUT = 0, 1


def open_input(name: str) -> bytes | Path:
    """A regular file stays on disk. A pipe can be read only once, so it is read here."""
    with _file_errors("read", name):
        if name == STANDARD_STREAM:
            return sys.stdin.buffer.read() if sys.stdin else b""
        with open(name, "rb") as file:
            is_regular = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
            return Path(name) if is_regular else file.read()


def check_outputs(outputs: Mapping[str, str | None], inputs: Sequence[str]) -> None:
    """`outputs` holds file names by flag. Each must be writable, and no other file in use."""
    taken = {_identity(_STDIN if n == STANDARD_STREAM else n): "the input" for n in inputs}
    taken.pop(None, None)
    if (stdout := _identity(_STDOUT)) in taken:
        raise FitlineError(
            "same_file", "The output is redirected to the input. Choose another file."
        )
    taken[stdout] = "the redirected output"
    for flag, name in outputs.items():
        if name is None:
            continue
        if name in ("", STANDARD_STREAM):
            raise FitlineError("unwritable", f"{flag} needs a file's name.")
        _check_writable(name)
        identity = _identity(name) if os.path.exists(name) else os.path.realpath(name)
        if identity is not None and identity in taken:
            detail = f'{flag} "{name}" would overwrite {taken[identity]}. Choose another name.'
            raise FitlineError("same_file", detail)
        taken[identity] = f"the file of {flag}"


def write_output(name: str, content: bytes) -> None:
    from fitline.client.documents import write_atomically

    with _file_errors("write", name):
        write_atomically(Path(name), content)


def _identity(file: str | int) -> object:
    """The same for every name and link of a regular file; None for anything else."""
    with suppress(OSError):
        status = os.stat(file)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def _check_writable(name: str) -> None:
    with _file_errors("write", name):
        if name.endswith(("/", os.sep)) or os.path.isdir(name):
            raise FitlineError("unwritable", f'"{name}" is a folder. Give a file\'s name.')
        with suppress(FileNotFoundError):
            if not stat.S_ISREG(os.stat(name).st_mode):
                return
            os.close(os.open(name, os.O_WRONLY))
        folder = Path(name).resolve().parent
        if not folder.is_dir():
            raise FitlineError("unwritable", f'Cannot write "{name}": its folder does not exist.')
        tempfile.TemporaryFile(dir=folder).close()


@contextmanager
def _file_errors(verb: str, name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FitlineError(f"cannot_{verb}", f'Cannot {verb} "{name}": {error.strerror}.') from None

"""Everything that the commands print, and how they end."""

import errno
import functools
import json
import os
import sys
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from typing import Annotated, Any, NoReturn

import typer
from pydantic import BaseModel
from rich.cells import cell_len

from fitline.cli.flags import Command, flag, in_flag_terms
from fitline.contract.base import Notice
from fitline.errors import FitlineError
from fitline.formatting.text import visible

AsJson = Annotated[bool, typer.Option("--json", help="Print the API's answer instead.")]

# As a shell reports a program that SIGINT or SIGPIPE ended.
INTERRUPTED, PIPE_CLOSED = 130, 141
_PIPED_WIDTH, _NARROWEST, _WIDEST = 80, 40, 100


def is_terminal() -> bool:
    return sys.stdout is not None and sys.stdout.isatty()


def width() -> int:
    columns = os.get_terminal_size().columns if is_terminal() else 0
    return min(max(columns or _PIPED_WIDTH, _NARROWEST), _WIDEST)


def bold(text: str) -> str:
    plain = not is_terminal() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return text if plain else f"\x1b[1m{text}\x1b[0m"


def table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], numbers: Container[int]
) -> list[str]:
    """The columns at the places in `numbers` are aligned on the right."""
    lines = [list(map(visible, cells)) for cells in (headings, *rows)]
    for at in range(len(headings)):
        widest = max(cell_len(cells[at]) for cells in lines)
        for cells in lines:
            padding = " " * (widest - cell_len(cells[at]))
            cells[at] = padding + cells[at] if at in numbers else cells[at] + padding
    return ["  ".join(cells).rstrip() for cells in lines]


def as_json(answer: BaseModel) -> bytes:
    """In ASCII, so that no control character is left for a terminal to obey."""
    fields = answer.model_dump(mode="json") | (answer.model_extra or {})
    return json.dumps(fields, indent=2).encode() + b"\n"


def show(content: str | bytes) -> None:
    """Writes to stdout and flushes, so that a failure is raised here and not at exit."""
    if sys.stdout is None:
        raise BrokenPipeError
    if isinstance(content, str):
        content = f"{content}\n".encode(sys.stdout.encoding, "backslashreplace")
    try:
        with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
            stream.write(content)
    except OSError as error:
        if error.errno == errno.EPIPE:
            raise
        raise FitlineError("unwritable", f"Cannot write the output: {error.strerror}.") from None


def tell(message: str) -> None:
    """One line to stderr."""
    if sys.stderr is not None:
        with suppress(OSError), open(sys.stderr.fileno(), "wb", closefd=False) as stream:
            stream.write(f"{visible(message)}\n".encode(sys.stderr.encoding, "backslashreplace"))


def warn(notices: Iterable[Notice]) -> None:
    for notice in notices:
        tell(f"Warning: {in_flag_terms(notice.message)}")


def exit_on_error(command: Command) -> Command:
    """Turns any exception into one line on stderr and an exit status."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            command(**arguments)
        except FitlineError as error:
            # A syntax error ends in two more lines: the formula, and a caret under the fault.
            is_drawn = "position" in error.extra
            sentence, *picture = error.detail.rsplit("\n", 2) if is_drawn else [error.detail]
            _end(in_flag_terms(sentence) + _comma_hint(error, arguments), below=picture)
        except KeyboardInterrupt as interruption:
            _end(" ".join(["Interrupted.", *getattr(interruption, "__notes__", [])]), INTERRUPTED)
        except BrokenPipeError:
            _end("The output was closed before all of it was written.", PIPE_CLOSED)
        except MemoryError:
            _end("Out of memory. Use fewer rows or columns.")
        except Exception as error:
            if os.environ.get("FITLINE_TRACEBACK"):
                raise
            _end(f"Failed with {type(error).__name__}: {error}. FITLINE_TRACEBACK=1 shows where.")

    return run


def _comma_hint(error: FitlineError, arguments: dict[str, Any]) -> str:
    """Lists are not split at commas, since a column's name may hold one."""
    for name, value in arguments.items():
        if error.code == "unknown_column" and isinstance(value, list) and "," in "".join(value):
            return f" To name several columns, repeat {flag(name)} for each."
    return ""


def _end(sentence: str, status: int = 1, below: Sequence[str] = ()) -> NoReturn:
    for line in (f"fitline: {sentence}", *below):
        tell(line)
    sys.exit(status)

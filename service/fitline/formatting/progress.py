"""Progress for someone who is watching, on a terminal or in a notebook."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from html import escape
from typing import Any

from fitline.formatting.text import visible

# Called with the stage, the count so far, and the most that it can come to if that is known.
Progress = Callable[[str, int, int | None], Any]


def progress_display(progress: Progress | bool = True) -> AbstractContextManager[Progress]:
    """True shows progress wherever a person can see it, and False nowhere."""
    if not isinstance(progress, bool):
        return nullcontext(progress)
    # Several threads' lines would overwrite each other.
    if progress and threading.current_thread() is threading.main_thread():
        ipython = sys.modules.get("IPython")
        if ipython and hasattr(ipython.get_ipython(), "kernel"):
            return _in_notebook(ipython.display)
        if sys.stderr is not None and sys.stderr.isatty():
            return _on_terminal()
    return nullcontext(lambda *_: None)


@contextmanager
def _on_terminal() -> Iterator[Progress]:
    """A line on stderr that is wiped at the end."""
    from rich import progress as bars
    from rich.console import Console

    columns = [
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(20),
        bars.TimeElapsedColumn(),
    ]
    console = Console(stderr=True)
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        task = display.add_task("Starting", total=None)

        def report(stage: str, done: int, total: int | None) -> None:
            display.update(task, description=_words(stage, done, total), completed=done)
            # `update` cannot take a total back, and stops the clock once it is reached.
            display.tasks[0].total = total and total + 1

        yield report


@contextmanager
def _in_notebook(display: Any) -> Iterator[Progress]:
    handle = display.display({"text/plain": ""}, raw=True, display_id=True)

    def report(stage: str, done: int, total: int | None) -> None:
        text, extent = _words(stage, done, total), f' value="{done}" max="{total}"' if total else ""
        html = f"<progress{extent}></progress> {escape(text)}"
        handle.update({"text/plain": text, "text/html": html}, raw=True)

    try:
        yield report
    finally:
        handle.update({"text/plain": ""}, raw=True)


def _words(stage: str, done: int, total: int | None) -> str:
    counted = f"{done:,} of {total:,} " if total else f"{done:,} " if done else ""
    return counted + visible(stage)

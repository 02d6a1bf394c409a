"""The files that `fitline fit` is given, and whether and where they are streamed."""

import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fitline.contract.options import FitOptions
from fitline.errors import InvalidError
from fitline.formatting.progress import Progress
from fitline.platforms import require_linux_or_macos
from fitline.streams.files import File, find_anywhere, find_in_folder

if TYPE_CHECKING:
    from fitline.model import Model

_PANEL = "Large data"
Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...",
        help="CSV, a workbook, Parquet, Arrow, Stata or SPSS; - reads stdin. "
        "Several files, or a glob in quotes, "
        "are streamed.",
    ),
]
Stream = Annotated[
    bool,
    typer.Option(
        "--stream",
        help="Read even one file in batches. With --url, from the server's data folder.",
        rich_help_panel=_PANEL,
    ),
]
DataDir = Annotated[
    str | None,
    typer.Option(
        metavar="FOLDER",
        help="Stream the files from this folder, as a server would. Default: FITLINE_DATA_DIR, "
        "if none of them is here.",
        rich_help_panel=_PANEL,
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="Stream on this Dask cluster. Default for streamed fits: FITLINE_DASK_SCHEDULER.",
        rich_help_panel=_PANEL,
    ),
]


@dataclass(frozen=True)
class InputFiles:
    patterns: Sequence[str]
    stream: bool = False
    data_dir: str | None = None
    scheduler: str | None = None

    def is_streamed(self) -> bool:
        first, *others = self.patterns
        is_glob = glob.has_magic(first) and not os.path.lexists(first)
        return any([others, is_glob, self.stream, self._folder, self.scheduler])

    def check_for_server(self) -> None:
        """Refuses flags that make no sense for files in a server's data folder."""
        if self.data_dir or self.scheduler:
            detail = (
                "A server has its own data folder and scheduler. Leave out either flag, or --url."
            )
            raise InvalidError("invalid_request", detail)
        if not self.stream:
            raise InvalidError(
                "invalid_request",
                "Only one file on this machine can be uploaded. To name files in the server's "
                "data folder, add --stream, and put globs in quotes.",
            )

    def paths(self) -> list[str]:
        return [os.path.join(file.root, *file.parts) for file in self._files]

    def fit(self, options: FitOptions, progress: Progress) -> "Model":
        from fitline.operations.fit_source import fit_source

        scheduler = self.scheduler or os.environ.get("FITLINE_DASK_SCHEDULER") or None
        return fit_source(self._files, options, scheduler, progress)

    def arguments(self) -> list[str]:
        """The words that name the same files on a command line."""
        words = [f"./{name}" if name[:1] == "-" and name != "-" else name for name in self.patterns]
        words += ["--stream"] * self.stream
        for flag, value in (("--data-dir", self.data_dir), ("--scheduler", self.scheduler)):
            words += [flag, value] if value else []
        return words

    @cached_property
    def _folder(self) -> str | None:
        if self.data_dir or not (folder := os.environ.get("FITLINE_DATA_DIR")):
            return self.data_dir
        return None if any(map(_is_here, self.patterns)) else folder

    @cached_property
    def _files(self) -> list[File]:
        require_linux_or_macos("A streamed fit")
        if "-" in self.patterns:
            raise InvalidError("invalid_source", "stdin can be read only once. Stream a file.")
        if self._folder:
            return find_in_folder(self.patterns, Path(self._folder))
        return find_anywhere(self.patterns)


def _is_here(pattern: str) -> bool:
    named = pattern == "-" or os.path.isabs(pattern) or os.path.lexists(pattern)
    return named or any(glob.iglob(pattern, recursive=True))

"""Finds the files that a fit names, and opens them without ever leaving their folder.

No library is given a path: each gets an open file or its bytes, so none can glob or fetch.
"""

import errno
import glob
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import BinaryIO

from fitline.errors import ConflictError, FitlineError, InvalidError, TooLargeError
from fitline.wording import quote

MAX_FILES = 100_000
# Such as .crc, _SUCCESS and _temporary/, which writers leave beside their output.
_BOOKKEEPING = (".", "_")
_DIGITS = re.compile("([0-9]+)")

Parts = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class File:
    name: str  # as the caller knows it; no message may hold `root`
    root: str
    parts: Parts
    stamp: tuple[int, ...]

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Refuses a file that is not as it was found, both before and after the reading."""
        try:
            stream = os.fdopen(_descend(self.root, self.parts), "rb")
        except OSError as error:
            raise _unreadable(self.name, error) from None
        with stream:
            self._check(stream)
            try:
                yield stream
            except Exception:
                self._check(stream)  # A change explains whatever went wrong.
                raise
            self._check(stream)

    @contextmanager
    def named(self) -> Iterator[None]:
        """Adds the file's name to errors from code that does not know it."""
        try:
            yield
        except FitlineError as error:
            if quote(self.name) in error.detail:
                raise
            kind = InvalidError if error.status == 400 else type(error)  # The body was readable.
            raise kind(error.code, f"In {quote(self.name)}: {error.detail}", error.extra) from None

    def _check(self, stream: BinaryIO) -> None:
        if _stamp(os.fstat(stream.fileno())) != self.stamp:
            raise ConflictError(
                "source_changed",
                f"{quote(self.name)} changed during the fit. Fit again once it is fully written.",
            )


def find_in_folder(patterns: Sequence[str], folder: Path) -> list[File]:
    """For callers of the service. Links are never followed, wherever they lead."""
    root = os.path.realpath(folder)

    def matches(pattern: str) -> Iterator[File]:
        for parts in _walk(root, _parts_of(pattern)):
            yield _found("/".join(parts), root, parts)

    return _in_order(patterns, matches)


def find_anywhere(patterns: Sequence[str]) -> list[File]:
    """For the command line, whose user may read whatever the system lets them."""

    def matches(pattern: str) -> Iterator[File]:
        exact = os.path.lexists(pattern)
        magic = not exact and glob.has_magic(pattern)
        for name in glob.iglob(pattern, recursive=True) if magic else [pattern]:
            if not magic or not (os.path.isdir(name) or _is_bookkeeping(name, pattern)):
                root, *parts = Path(os.path.realpath(name)).parts
                yield _found(name, root, tuple(parts))

    return _in_order(patterns, matches)


def _is_bookkeeping(name: str, pattern: str) -> bool:
    asked = [part for part in Path(pattern).parts if part.startswith(_BOOKKEEPING)]
    hidden = (part for part in Path(name).parts if part.startswith(_BOOKKEEPING))
    return not all(any(fnmatchcase(part, one) for one in asked) for part in hidden)


def _in_order(patterns: Sequence[str], matches: Callable[[str], Iterable[File]]) -> list[File]:
    """Pattern by pattern, each in natural order. A file that matches twice counts once."""
    files: dict[Parts, File] = {}
    for pattern in patterns:
        found = []
        for file in matches(pattern):
            found.append(file)
            if len(found) + len(files) > MAX_FILES:
                detail = f"The source is over the limit of {MAX_FILES:,} files. Merge small ones."
                raise TooLargeError("too_many_files", detail)
        if not found:
            raise InvalidError("source_not_found", f"No file matches {quote(pattern)}.")
        for file in sorted(found, key=_natural):
            files.setdefault(file.parts, file)
    return list(files.values())


def _natural(file: File) -> tuple[list[list[int | str]], str]:
    """Folder by folder, with part-2 before part-10."""
    pieces = (enumerate(_DIGITS.split(part)) for part in file.name.split("/"))
    return [[int(text) if at % 2 else text for at, text in part] for part in pieces], file.name


def _parts_of(pattern: str) -> Parts:
    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    outside = pattern.startswith("/") or "://" in pattern or ".." in parts
    if outside or not parts or not pattern.isprintable():
        raise InvalidError(
            "invalid_source",
            f"`source` holds {quote(pattern)}. Give a path or glob inside the data folder, such "
            "as `sales/*.parquet`: not a URL, and with no leading / or `..`.",
        )
    return (*parts, "*") if parts[-1] == "**" else tuple(parts)


def _walk(root: str, pattern: Parts) -> Iterator[Parts]:
    # Each folder is listed once, for all the places in the pattern that have reached it.
    pending: list[tuple[Parts, set[int]]] = [((), {0})]
    while pending:
        folder, places = pending.pop()
        for at in range(len(pattern)):
            places |= {at + 1} if at in places and pattern[at] == "**" else set()
        for name, is_folder, is_link in _entries(root, folder):
            fitting = {at for at in places if _fits(name, pattern[at])}
            deeper = {at + (pattern[at] != "**") for at in fitting} - {len(pattern)}
            if fitting and is_link:
                raise _link("/".join((*folder, name)))
            if is_folder and deeper:
                pending.append(((*folder, name), deeper))
            elif len(pattern) - 1 in fitting and (not is_folder or name == pattern[-1]):
                yield (*folder, name)


def _fits(name: str, part: str) -> bool:
    if name.startswith(_BOOKKEEPING) and name[0] != part[0]:
        return False
    return name == part or fnmatchcase(name, part)


def _entries(root: str, folder: Parts) -> list[tuple[str, bool, bool]]:
    try:
        with ExitStack() as stack:
            descriptor = _descend(root, folder)
            stack.callback(os.close, descriptor)
            entries = stack.enter_context(os.scandir(descriptor))
            return [(e.name, e.is_dir(follow_symlinks=False), e.is_symlink()) for e in entries]
    except OSError as error:
        raise _unreadable("/".join(folder), error) from None


def _descend(root: str, parts: Parts) -> int:
    """A step at a time, so that a link swapped in after the search is not followed either."""
    # Opening a named pipe would otherwise wait for a writer.
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    passing = getattr(os, "O_PATH", os.O_RDONLY) | os.O_NOFOLLOW | os.O_DIRECTORY
    descriptor = os.open(root, passing if parts else flags)
    for depth, part in enumerate(parts, 1):
        try:
            inner = os.open(part, flags if depth == len(parts) else passing, dir_fd=descriptor)
        finally:
            os.close(descriptor)
        descriptor = inner
    return descriptor


def _found(name: str, root: str, parts: Parts) -> File:
    name = name.encode(errors="replace").decode()  # A name on disk need not be valid UTF-8.
    try:
        descriptor = _descend(root, parts)
    except OSError as error:
        raise _unreadable(name, error) from None
    status = os.fstat(descriptor)
    os.close(descriptor)
    if stat.S_ISDIR(status.st_mode):
        example = quote(f"{name.rstrip('/')}/*.parquet")
        detail = f"{quote(name)} is a folder. Name the files in it, as in {example}."
        raise InvalidError("invalid_source", detail)
    if not stat.S_ISREG(status.st_mode):
        detail = f"{quote(name)} is not a regular file, so it cannot be read more than once."
        raise InvalidError("invalid_source", detail)
    return File(name, root, parts, _stamp(status))


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    # A writer can put the time of modification back, but not the time of change.
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _link(name: str) -> InvalidError:
    return InvalidError(
        "invalid_source",
        f"{quote(name)} is a symbolic link, and links in the data folder are never followed. "
        "Name the file itself, or use a pattern that passes it by.",
    )


def _unreadable(name: str, error: OSError) -> InvalidError:
    if error.errno == errno.ELOOP:
        return _link(name)
    what = quote(name) if name else "the data folder"
    return InvalidError("source_unreadable", f"Cannot read {what}: {error.strerror}.")

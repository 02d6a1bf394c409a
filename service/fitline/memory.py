"""The memory limit of the container or systemd unit that this process runs in.

Past it the kernel kills, and under cgroup v2 it may kill every process in the container.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from fitline.errors import TooLargeError

PROC = Path("/proc/self")
# Left free for the kernel, the programs' own code, and what is allocated between two looks.
_RESERVE_SHARE, _LEAST_RESERVE = 0.05, 2**26
_NOT_WORTH_A_LOOK = 2**23
_UNLIMITED = 2**62
# By file system: the file with the limit, and what in `memory.stat` the kernel cannot take back.
_VERSIONS = {
    "cgroup2": ("memory.max", ("anon", "shmem")),
    "cgroup": ("memory.limit_in_bytes", ("total_rss", "total_shmem")),
}


class OutOfMemoryError(TooLargeError):
    """`extra` has `bytes_short`: the least that must be freed for another try to be worth it."""


@dataclass(frozen=True, slots=True)
class Cgroup:
    folder: Path
    version: str

    def limit(self) -> int:
        """Read each time, since a running container can be resized."""
        try:
            return int((self.folder / _VERSIONS[self.version][0]).read_text())
        except (OSError, ValueError):  # No such controller here, or "max".
            return _UNLIMITED

    def free(self) -> int:
        limit = self.limit()
        words = (self.folder / "memory.stat").read_text().split()
        counts = dict(zip(words[::2], words[1::2], strict=True))
        used = sum(int(counts.get(name, 0)) for name in _VERSIONS[self.version][1])
        return limit - used - max(int(limit * _RESERVE_SHARE), _LEAST_RESERVE)


@cache
def limiting_cgroup() -> Cgroup | None:
    """Of this process's groups and those above them, the innermost with the lowest limit."""
    with suppress(OSError):  # Only Linux has them.
        limited = [group for group in _cgroups() if group.limit() < _UNLIMITED]
        if group := min(limited, key=Cgroup.limit, default=None):
            group.free()  # Some sandboxes show a limit, but not what is in use.
        return group
    return None


def require(size: int, purpose: str, mend: str) -> None:
    """Refuses work that is about to take `size` more bytes than the limit leaves room for."""
    if size < _NOT_WORTH_A_LOOK or (group := limiting_cgroup()) is None:
        return
    if size > (free := group.free()):
        raise OutOfMemoryError(
            "out_of_memory",
            f"{purpose} needs about {in_mib(size)} more, and the memory limit of "
            f"{in_mib(group.limit())} leaves {in_mib(max(free, 0))}. {mend}",
            {"bytes_short": size - free},
        )


def held_by(pid: int) -> int:
    """The bytes that ending this process would free."""
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{pid}/status").read_text()
        return int(status.partition("RssAnon:")[2].split()[0]) * 1024
    return 0


def in_mib(size: int) -> str:
    return f"{size / 2**20:,.0f} MiB"


def _cgroups() -> Iterator[Cgroup]:
    paths = {}
    for line in (PROC / "cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in (PROC / "mountinfo").read_text(errors="replace").splitlines():
        mount, _, described = line.partition(" - ")
        version, (root, point) = described.split()[0], mount.split()[3:5]
        # A container's mount may show only its own part of the tree.
        if version in paths and paths[version].is_relative_to(root):
            inner = paths[version].relative_to(root)
            yield from (Cgroup(point / part, version) for part in (inner, *inner.parents))

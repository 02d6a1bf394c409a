"""Fitline beside its peers, in one run. Prints Markdown, and exits with 1 on a missed target.

    python -m benchmarks.speed [SECTION ...] [--nist FOLDER] [--kernel NAME]

`make bench` installs the peers and runs it. Use an idle machine.
"""

import argparse
import logging
import os
import platform
import sys
from importlib import import_module
from pathlib import Path

SECTIONS = (
    "engine",
    "solvers",
    "families",
    "robust",
    "absorbed",
    "groups",
    "effects",
    "levels",
    "http",
    "predict",
    "real_tables",
    "files",
    "features",
    "terminal",
    "memory",
    "scaling",
    "digits",
)
# Some machines pin OpenBLAS to an old kernel, which would slow the peers and us alike.
PINS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"default: {', '.join(SECTIONS)}")
    parser.add_argument("--nist", type=Path, default=Path("../shared/data/nist"))
    parser.add_argument("--kernel", help="of OpenBLAS, such as Haswell; default: the processor's")
    arguments = parser.parse_args()
    for name in PINS:
        os.environ.pop(name, None)  # before numpy loads
    if arguments.kernel:
        os.environ["OPENBLAS_CORETYPE"] = arguments.kernel
    logging.getLogger("httpx").setLevel(logging.WARNING)  # A peer turns every library's log on.
    from benchmarks.speed.measuring import describe_machine, print_table

    print(f"{describe_machine()}, Python {platform.python_version()}\n")
    chosen, met = arguments.sections or SECTIONS, True
    compared = [name for name in SECTIONS[:-2] if name in chosen]
    if compared:
        rows = (row for name in compared for row in _section(name).rows())
        met &= print_table(["Work", "Fitline", "Peer", "Ratio", "Target"], rows)
    if "scaling" in chosen:
        met &= _section("scaling").report()
    if "digits" in chosen:
        met &= _section("digits").report(arguments.nist)
    return int(not met)


def _section(name: str):
    return import_module(f"benchmarks.speed.{name}")


if __name__ == "__main__":
    sys.exit(main())

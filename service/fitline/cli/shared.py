"""What `fit` and `predict` have in common."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from fitline.errors import UnauthorizedError

if TYPE_CHECKING:
    from fitline.client import Client

_SERVER = "Server"
Rows = Annotated[
    str, typer.Argument(metavar="FILE", help="CSV, TSV, xlsx, Parquet or Arrow; - reads stdin.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the API's answer instead.")]
Url = Annotated[
    str | None,
    typer.Option(
        "--url", metavar="URL", help="Use this server, not this machine.", rich_help_panel=_SERVER
    ),
]
ApiKey = Annotated[
    str | None,
    typer.Option(
        metavar="KEY",
        help="The server's key. Prefer FITLINE_API_KEY, which other users cannot see in `ps`.",
        rich_help_panel=_SERVER,
    ),
]
Name = Annotated[
    str | None,
    typer.Option(
        "--name",
        metavar="NAME",
        help="Store the model as this name's next version.",
        rich_help_panel=_SERVER,
    ),
]


def compute_as_a_server_does() -> None:
    """With the same BLAS threads, the last digits agree too. Call it before numpy loads."""
    from fitline.workers.protocol import ONE_BLAS_THREAD

    os.environ.update(ONE_BLAS_THREAD | dict(os.environ))


@contextmanager
def connected(url: str, api_key: str | None) -> Iterator["Client"]:
    from fitline.client import Client, FitlineWarning

    with Client(url, api_key=api_key) as client, warnings.catch_warnings():
        warnings.simplefilter("ignore", FitlineWarning)  # The commands print them.
        try:
            yield client
        except UnauthorizedError as error:
            fault = "needs a key" if error.code == "missing_key" else "does not accept this key"
            detail = f"{client.url} {fault}. Set FITLINE_API_KEY to one of its keys."
            raise UnauthorizedError(error.code, detail) from None

"""The flags and the connection of a command that uses a server."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from fitline.cli.loading import loading
from fitline.errors import UnauthorizedError

if TYPE_CHECKING:
    from fitline.client.client import Client

_SERVER = "Server"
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


@contextmanager
def connected(url: str, api_key: str | None) -> Iterator["Client"]:
    with loading():
        from fitline.client.client import Client
        from fitline.client.errors import FitlineWarning

    with Client(url, api_key=api_key) as client, warnings.catch_warnings():
        warnings.simplefilter("ignore", FitlineWarning)  # The commands print them.
        try:
            yield client
        except UnauthorizedError as error:
            fault = "needs a key" if error.code == "missing_key" else "does not accept this key"
            detail = f"{client.url} {fault}. Set FITLINE_API_KEY to one of its keys."
            raise UnauthorizedError(error.code, detail) from None

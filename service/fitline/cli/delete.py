"""`fitline delete`."""

from typing import Annotated

import typer

from fitline.cli import remote, terminal
from fitline.errors import ConflictError

Reference = Annotated[
    str, typer.Argument(metavar="MODEL", help="An ID, name@3, or a name that has one version.")
]
Url = Annotated[str, typer.Option("--url", metavar="URL", help="The server that holds it.")]
All = Annotated[bool, typer.Option("--all", help="Delete every version of the name.")]
UpTo = Annotated[
    int | None,
    typer.Option(metavar="VERSION", help="Delete this version of the name and every earlier one."),
]


@terminal.exit_on_error
def delete(
    model: Reference,
    url: Url,
    all_versions: All = False,
    up_to: UpTo = None,
    api_key: remote.ApiKey = None,
) -> None:
    """Delete a model, or versions of a name, from a server."""
    with remote.connected(url, api_key) as client:
        try:
            client.delete(model, all_versions=all_versions, up_to=up_to)
        except ConflictError as error:
            raise ConflictError(error.code, error.detail.replace("?up_to=", "--up-to ")) from None

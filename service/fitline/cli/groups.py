"""`fitline groups`."""

from typing import Annotated

import typer

from fitline.cli import remote, terminal
from fitline.cli.files import STANDARD_STREAM, check_outputs
from fitline.cli.predict import Output, Reference, deliver, saved_model
from fitline.contract.groups import SORT_HELP

Sort = Annotated[str, typer.Option(metavar="FIELD", help=SORT_HELP.replace("`", ""))]
Limit = Annotated[
    int | None, typer.Option(metavar="N", min=1, max=1000, help="List only the first so many.")
]


@terminal.exit_on_error
def groups(
    model: Reference,
    sort: Sort = "key",
    limit: Limit = None,
    output: Output = None,
    url: remote.Url = None,
    api_key: remote.ApiKey = None,
) -> None:
    """List the groups of a model that was fitted with --by, as CSV on stdout."""
    output = None if output == STANDARD_STREAM else output
    check_outputs({"--output": output}, [model])
    if url is None:
        from fitline.model.storage import load
        from fitline.requests.groups import groups_as_csv

        content = groups_as_csv(load(saved_model(model)), sort, 0, limit).content
    else:
        with remote.connected(url, api_key) as client:
            content = client.model(model).groups_csv(sort=sort, limit=limit).content
    deliver(content, output)

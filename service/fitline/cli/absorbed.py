"""`fitline absorbed`."""

from typing import Annotated, Any

import typer

from fitline.cli import remote, terminal
from fitline.cli.files import STANDARD_STREAM, check_outputs
from fitline.cli.flags import given_options, with_flags
from fitline.cli.predict import Output, Reference, deliver, saved_model
from fitline.contract.absorbed import MOST_ON_A_PAGE, LevelChoice

Limit = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, max=MOST_ON_A_PAGE, help="List only the first so many."),
]


@with_flags(LevelChoice)
@terminal.exit_on_error
def absorbed(
    model: Reference,
    limit: Limit = None,
    output: Output = None,
    url: remote.Url = None,
    api_key: remote.ApiKey = None,
    **flags: Any,
) -> None:
    """List the effects of the factors after a formula's |, as CSV on stdout."""
    from fitline.requests.validation import validate

    choice = validate(LevelChoice, given_options(flags))
    output = None if output == STANDARD_STREAM else output
    check_outputs({"--output": output}, [model])
    if url is None:
        from fitline.model.storage import load
        from fitline.requests.absorbed import list_levels

        content = list_levels(load(saved_model(model, None)), choice, None, limit, csv=True).content
    else:
        with remote.connected(url, api_key) as client:
            content = client.model(model).absorbed_csv(**dict(choice), limit=limit).content
    deliver(content, output)

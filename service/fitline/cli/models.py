"""`fitline models`."""

import json
from itertools import islice
from typing import Annotated

import typer

from fitline.cli import remote, terminal
from fitline.contract.models import ModelSummary
from fitline.formatting.numbers import plain, r_squared
from fitline.formatting.text import shorten

Url = Annotated[str, typer.Option("--url", metavar="URL", help="The server that holds them.")]
Name = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="Only the versions of this name.")
]
Prefix = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Only the names that start with this.")
]
Limit = Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the newest so many.")]


@terminal.exit_on_error
def models(
    url: Url,
    name: Name = None,
    prefix: Prefix = None,
    limit: Limit = None,
    as_json: terminal.AsJson = False,
    api_key: remote.ApiKey = None,
) -> None:
    """List a server's models, newest first, each with the address of its report."""
    with remote.connected(url, api_key) as client:
        found = list(islice(client.models(name, prefix=prefix), limit))
    if as_json:
        terminal.show(json.dumps([model.model_dump(mode="json") for model in found], indent=2))
    elif found:
        rows = [[*_cells(model), f"{client.url}/models/{model.model_id}/report"] for model in found]
        headings = ["Model", "Aliases", "Fitted (UTC)", "Rows", "R-squared", "Formula", "Report"]
        terminal.show("\n".join(terminal.table(headings, rows, numbers=(3, 4))))
    else:
        terminal.tell("No model matches.")


def _cells(model: ModelSummary) -> list[str]:
    return [
        f"{model.name}@{model.version}" if model.name else model.model_id,
        ",".join(model.aliases),
        f"{model.created_at:%Y-%m-%d %H:%M}",
        str(model.n_obs),
        "" if model.r2 is None else plain(r_squared(model.r2)),
        shorten(model.formula, 32),
    ]

"""The entry point. Commands import what is heavy when they run, so that --help is quick."""

import sys

import typer

from fitline.cli.fit import fit
from fitline.cli.predict import predict
from fitline.cli.serve import serve
from fitline.errors import FitlineError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(fit)
app.command()(predict)
app.command()(serve)


@app.callback()
def fitline() -> None:
    """Linear regression that says when a model should not be trusted."""


def main() -> None:
    try:
        app()
    except FitlineError as error:
        sys.exit(f"fitline: {error.detail}")

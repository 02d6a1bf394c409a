"""The commands. They import what is heavy when they run, so that --help is quick."""

import os

import typer

from fitline.cli.absorbed import absorbed
from fitline.cli.compare import compare
from fitline.cli.delete import delete
from fitline.cli.effects import effects
from fitline.cli.fit import fit
from fitline.cli.groups import groups
from fitline.cli.models import models
from fitline.cli.predict import predict
from fitline.cli.serve import serve
from fitline.workers.protocol import ONE_BLAS_THREAD

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(fit)
app.command()(predict)
app.command()(effects)
app.command()(compare)
app.command()(groups)
app.command()(absorbed)
app.command()(models)
app.command()(delete)
app.command()(serve)


@app.callback()
def fitline() -> None:
    """Linear regression that says when a model should not be trusted."""
    # Before numpy loads. With a server's BLAS threads, local fits agree to the last digit.
    os.environ.update(ONE_BLAS_THREAD | dict(os.environ))

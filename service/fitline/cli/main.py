"""The commands. They import what is heavy when they run, so that --help is quick."""

import os
from collections.abc import Sequence
from importlib import import_module

import typer

from fitline.workers.protocol import ONE_BLAS_THREAD

# Each is the function of that name in the module of that name.
COMMANDS = (
    *("fit", "predict", "columns", "effects", "compare", "drift", "sql", "groups", "absorbed"),
    *("models", "delete", "serve"),
)


def application(arguments: Sequence[str]) -> typer.Typer:
    """With only the command that the arguments name, if they name one."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(fitline)
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        app.command()(getattr(import_module(f"fitline.cli.{name}"), name))
    return app


def fitline() -> None:
    """Linear regression that says when a model should not be trusted."""
    # Before numpy loads. With a server's BLAS threads, local fits agree to the last digit.
    os.environ.update(ONE_BLAS_THREAD | dict(os.environ))

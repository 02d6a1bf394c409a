"""`fitline serve`."""

import os
import tempfile
from contextlib import ExitStack
from functools import partial
from typing import Annotated

import typer

from fitline.platforms import require_linux_or_macos


def serve(
    host: Annotated[
        str | None, typer.Option(help="Address to listen on.", show_default="127.0.0.1")
    ] = None,
    port: Annotated[
        int | None, typer.Option(help="Port to listen on.", show_default="8000")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(help="Server processes, sharing the store.", show_default="1")
    ] = None,
    store: Annotated[
        str | None,
        typer.Option(
            help="'memory', a SQLite file or a postgresql:// URL.",
            show_default="a SQLite file in your data directory",
        ),
    ] = None,
    data_dir: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="Let `source` name the files in this folder."),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Read a `source` on this Dask cluster."),
    ] = None,
    root_path: Annotated[
        str | None, typer.Option(metavar="PATH", help="The prefix that a proxy serves it under.")
    ] = None,
    trusted_proxies: Annotated[
        str | None,
        typer.Option(metavar="ADDRESSES", help="Believe the X-Forwarded- headers of these."),
    ] = None,
    cors_origins: Annotated[
        str | None, typer.Option(metavar="ORIGINS", help="Let these sites' pages call it.")
    ] = None,
) -> None:
    """Run the REST service. Every setting is also an environment variable, like FITLINE_PORT."""
    require_linux_or_macos("The service")

    import uvicorn

    from fitline.api.connection import Connection
    from fitline.logs import configure_logging
    from fitline.registry.database import Database
    from fitline.settings import load_settings

    given = {"host": host, "port": port, "workers": workers, "store": store}
    given |= {"data_dir": data_dir, "dask_scheduler": scheduler, "root_path": root_path}
    given |= {"trusted_proxies": trusted_proxies, "cors_origins": cors_origins}
    # Server processes read their settings from the environment.
    for name, value in given.items():
        if value is not None:
            os.environ[f"FITLINE_{name.upper()}"] = str(value)
    settings = load_settings()
    # A store that cannot be opened gives one message here, not a traceback in each process.
    database = Database(settings.store)
    database.open()
    database.close()
    with ExitStack() as stack:
        if settings.workers > 1 and "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="fitline-telemetry-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        configure_logging(settings.log_level)
        uvicorn.run(
            "fitline.api.app:app_from_environment",
            factory=True,
            host=settings.host,
            port=settings.port,
            workers=settings.workers,
            http=partial(Connection, settings),  # type: ignore[arg-type]
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            # Longer than the idle time of common load balancers, which would otherwise see resets.
            timeout_keep_alive=75,
            timeout_graceful_shutdown=settings.drain_seconds,
            timeout_worker_healthcheck=30,
        )

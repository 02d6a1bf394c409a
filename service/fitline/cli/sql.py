"""`fitline sql`."""

from typing import Any

from fitline.cli import remote, terminal
from fitline.cli.files import STANDARD_STREAM, check_outputs
from fitline.cli.flags import given_options, with_flags
from fitline.cli.loading import loading
from fitline.cli.predict import Output, Reference, deliver, opened_model, saved_model
from fitline.contract.sql import SqlOptions


@with_flags(
    SqlOptions,
    scale="As for `fitline predict`.",
    unseen="As for `fitline predict`, where error and skip both give NULL.",
)
@terminal.exit_on_error
def sql(
    model: Reference,
    output: Output = None,
    url: remote.Url = None,
    api_key: remote.ApiKey = None,
    **flags: Any,
) -> None:
    """Write a model as one query that predicts a table's rows. Give --dialect and --table."""
    from fitline.requests.validation import validate

    options = validate(SqlOptions, given_options(flags))
    output = None if output == STANDARD_STREAM else output
    check_outputs({"--output": output}, [model])
    if url is None:
        saved = saved_model(model)
        with loading():
            from fitline.operations.sql import to_sql

        query = to_sql(opened_model(saved), options)
    else:
        with remote.connected(url, api_key) as client:
            query = client.model(model).to_sql(**options.model_dump(exclude_defaults=True))
    deliver(query.encode(), output)

"""The client itself: one method for each thing that a server does."""

import operator
import os
import re
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self
from urllib import parse

from fitline.client.bodies import JSON, Naming, Source, body_to_fit, body_to_stream
from fitline.client.documents import Document
from fitline.client.errors import warn
from fitline.client.model import Model, ask_about_rows
from fitline.client.options import to_fields
from fitline.client.transport import Transport
from fitline.contract.base import Notice
from fitline.contract.compare import Comparison
from fitline.contract.fit import FitResult
from fitline.contract.models import Alias, ModelList, ModelSummary
from fitline.contract.predict import Predictions
from fitline.errors import InvalidError
from fitline.wording import listing, quote

KEY_VARIABLE = "FITLINE_API_KEY"
# A server on default settings gives a fit ten minutes, after its wait in the queue.
DEFAULT_TIMEOUT = 900


class Client:
    """A connection to a Fitline server. Threads may share one.

    `api_key` defaults to the environment's FITLINE_API_KEY. `timeout` is the longest silence to
    wait through, in seconds. `retries` counts the tries after the first.
    """

    def __init__(
        self,
        url: str,
        *,
        api_key: str | None = None,
        timeout: float | None = DEFAULT_TIMEOUT,
        retries: int = 3,
    ) -> None:
        key = os.environ.get(KEY_VARIABLE) if api_key is None else api_key
        self._transport = Transport(url, key, timeout, retries)

    @property
    def url(self) -> str:
        return self._transport.address

    def fit(
        self,
        data: Any = None,
        y: Any = None,
        *,
        source: Source | None = None,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Model:
        """Fits a frame, array, list, dict or file. Options are those of `POST /fit`.

        Name what to predict with `target="price"` or `formula="log(price) ~ area"`, or pass its
        values as `y`. Calls with the same `idempotency_key` and rows make one model between them.
        In place of `data`, `source` names files in the server's data folder, by path or glob.
        """
        fields = to_fields(options)
        if (data is None) == (source is None) or (data is None and y is not None):
            detail = "Pass either rows as `data`, or files on the server as `source`."
            raise InvalidError("invalid_request", detail)
        body = body_to_fit(data, y, fields) if source is None else body_to_stream(source, fields)
        with body.opened(_once(idempotency_key)) as request:
            result = self._transport.ask(FitResult, "POST", "/fit", **request)
        warn([*result.warnings, *_findings_notice(result)])
        return Model(self._transport, result, body.naming)

    def predict(self, model: Model | str, data: Any, **options: Any) -> Predictions:
        """Looks `model` up on each call, so it follows an alias. A predict-only key will do."""
        fields = to_fields(options) | {"model_id": _reference(model)}
        return ask_about_rows(
            self._transport, Predictions, "/predict", data, None, fields, Naming()
        )

    def model(self, reference: str) -> Model:
        """The model that an ID, `name`, `name@3` or `name@live` stands for at this moment."""
        result = self._transport.ask(FitResult, "GET", f"/models/{_segment(reference)}")
        warn(result.warnings)
        return Model(self._transport, result, Naming())

    def models(self, name: str | None = None) -> Iterator[ModelSummary]:
        """Every stored model, or every version of one name, newest first."""
        query: dict[str, str | int] = {} if name is None else {"name": name}
        while True:
            page = self._transport.ask(ModelList, "GET", "/models", params=query)
            yield from page.models
            if page.next_cursor is None:
                return
            query["cursor"] = page.next_cursor

    def compare(self, *models: Model | str) -> Comparison:
        """Ranks models that were fitted on the same rows."""
        ids = [_reference(model) for model in models]
        answer = self._transport.ask(Comparison, "POST", "/compare", json={"model_ids": ids})
        warn(answer.warnings)
        return answer

    def import_model(
        self, export: Document | bytes | str | os.PathLike[str], *, name: str | None = None
    ) -> Model:
        """Stores what `Model.export` or `fitline fit --save` made, under a new ID."""
        content = export.content if isinstance(export, Document) else export
        result = self._transport.ask(
            FitResult,
            "POST",
            "/models/import",
            params={} if name is None else {"name": name},
            content=content if isinstance(content, bytes) else Path(content).read_bytes(),
            headers=JSON | _once(None),
        )
        warn(result.warnings)
        return Model(self._transport, result, Naming())

    def set_alias(self, name: str, alias: str, version: int) -> Alias:
        """Points `name@alias` at a version."""
        path = f"/models/{_segment(name)}/aliases/{_segment(alias)}"
        # A repeat would report the new version as the one to roll back to.
        return self._transport.ask(
            Alias, "PUT", path, json={"version": operator.index(version)}, repeatable=False
        )

    def delete_alias(self, name: str, alias: str) -> None:
        path = f"/models/{_segment(name)}/aliases/{_segment(alias)}"
        self._transport.send("DELETE", path, repeatable=False)

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"fitline.Client({self.url!r})"


def _reference(model: Model | str) -> str:
    return model.model_id if isinstance(model, Model) else model


def _once(key: str | None) -> dict[str, str]:
    return {"Idempotency-Key": parse.quote(key or secrets.token_hex(16))}


def _segment(word: str) -> str:
    """Anything else, such as `..` or `a/b`, would send the request to another route."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._@-]*", word):
        raise InvalidError(
            "invalid_request",
            f"{quote(word)} is not a model's ID, name or alias. They hold only letters, digits, "
            "dots, hyphens and underscores.",
        )
    return word


def _findings_notice(result: FitResult) -> list[Notice]:
    message = f"The fit shows {listing(result.findings)}. print(model.summary()) explains."
    return [Notice(code="findings", message=message)] if result.findings else []

"""`Client`, with one method for each thing that a server does, and the jobs that it starts."""

import operator
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from fitline.client.documents import Document
from fitline.client.errors import warn
from fitline.client.job import JobHandle, fit_and_wait, idempotency_header
from fitline.client.model import Model, ask, ask_for_csv, names_of, new_model
from fitline.client.options import Fields, to_fields
from fitline.client.payloads import (
    JSON,
    ColumnNames,
    Payload,
    Source,
    payload_for_model,
    payload_to_fit,
)
from fitline.client.transport import Transport
from fitline.contract.columns import Columns
from fitline.contract.compare import Comparison, TableFormat
from fitline.contract.fit import StoredFit
from fitline.contract.jobs import JobList, JobState, JobStatus
from fitline.contract.models import Alias, ModelList, ModelSummary
from fitline.contract.predict import Predictions
from fitline.errors import InvalidError
from fitline.formatting.progress import Progress
from fitline.wording import quote

P = TypeVar("P", ModelList, JobList)

KEY_VARIABLE = "FITLINE_API_KEY"
# A server on default settings gives a request ten minutes, after its wait in the queue.
DEFAULT_TIMEOUT = 900


class Job(JobHandle):
    """A fit that is running on a server. `status` is the server's whole answer, as last seen."""

    def __init__(self, transport: Transport, status: JobStatus, names: ColumnNames) -> None:
        super().__init__(transport, status)
        self._names = names

    def wait(self, progress: Progress | bool = True, *, timeout: float | None = None) -> Model:
        """The job's model, or its problem raised. `progress` may be a `(stage, done, total)` call.

        After `timeout` seconds it raises `TimeoutError`. Neither that nor Ctrl-C cancels the job.
        """
        return new_model(self._transport, self._result(progress, timeout), self._names)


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
        progress: Progress | bool = True,
        **options: Any,
    ) -> Model:
        """Fits a frame, array, list, dict or file. Options are those of `POST /fit`.

        Name what to predict with `target="price"` or `formula="log(price) ~ area"`, or pass its
        values as `y`. Calls with the same `idempotency_key` and rows make one model between them.
        In place of `data`, `source` names files in the server's data folder, by path or glob.
        A long fit shows its progress, or gives it to `progress(stage, done, total)`.
        """
        payload = payload_to_fit(data, y, source, to_fields(options))
        result = fit_and_wait(self._transport, "/fit", payload, idempotency_key, progress)
        return new_model(self._transport, result, payload.names)

    def submit(
        self,
        data: Any = None,
        y: Any = None,
        *,
        source: Source | None = None,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Job:
        """As `fit`, but returns as soon as the server has the rows."""
        payload = payload_to_fit(data, y, source, to_fields(options))
        headers = idempotency_header(idempotency_key)
        response = payload.post(self._transport, "/fit", Prefer="respond-async", **headers)
        return Job(self._transport, self._transport.read(JobStatus, response), payload.names)

    def job(self, job_id: str) -> Job:
        status = self._transport.ask(JobStatus, "GET", f"/jobs/{_segment(job_id)}")
        return Job(self._transport, status, ColumnNames())

    def jobs(self, state: JobState | None = None) -> Iterator[Job]:
        """Every job that the server remembers, or those in one state, newest first."""
        for page in self._pages(JobList, "/jobs", {"state": state} if state else {}):
            yield from (Job(self._transport, status, ColumnNames()) for status in page.jobs)

    def predict(self, model: Model | str, data: Any, **options: Any) -> Predictions:
        """Looks `model` up on each call, so it follows an alias. A predict-only key will do."""
        return ask(self._transport, Predictions, "/predict", _to_predict(model, data, options))

    def predict_csv(self, model: Model | str, data: Any, **options: Any) -> Document:
        """The same as CSV. `keep="*"` gives the rows back, with their predictions added."""
        return ask_for_csv(self._transport, "/predict", _to_predict(model, data, options))

    def model(self, reference: str) -> Model:
        """The model that an ID, `name`, `name@3` or `name@live` stands for at this moment."""
        return self._stored_model("GET", f"/models/{_segment(reference)}")

    def models(
        self, name: str | None = None, *, prefix: str | None = None
    ) -> Iterator[ModelSummary]:
        """Newest first: all, the versions of one name, or those of the names with a prefix."""
        query = to_fields({"name": name, "prefix": prefix or None})
        for page in self._pages(ModelList, "/models", query):
            yield from page.models

    def columns(self, data: Any, **options: Any) -> Columns:
        """How a fit would read each column of a frame or a file. Nothing is stored."""
        response = payload_to_fit(data, None, None, to_fields(options)).post(
            self._transport, "/columns"
        )
        answer = self._transport.read(Columns, response)
        warn(answer.warnings)
        return answer

    def compare(
        self, *models: Model | str, data: Any = None, y: Any = None, **options: Any
    ) -> Comparison:
        """Ranks models that were fitted on the same rows.

        With labelled rows as `data`, it scores any models of one target on those, and says whether
        one really beats the first. Options are those of `POST /compare`.
        """
        fields = to_fields(options) | {"model_ids": [_reference(model) for model in models]}
        if data is None and y is not None:
            raise InvalidError("invalid_request", "`y` came without rows. Pass them as `data`.")
        payload = Payload(fields)
        if data is not None and models:
            # The first model names `y` and the columns of an array.
            first = models[0] if isinstance(models[0], Model) else self._fetched(models[0])
            payload = payload_for_model(data, y, fields, names_of(first))
        answer = self._transport.read(Comparison, payload.post(self._transport, "/compare"))
        warn(answer.warnings)
        return answer

    def table(
        self,
        *models: Model | str,
        format: TableFormat = "html",
        labels: Sequence[str] | None = None,
    ) -> Document:
        """The models' coefficients side by side, as a paper prints them."""
        ids = [_reference(model) for model in models]
        body = {"model_ids": ids, "format": format, "labels": labels and list(labels)}
        return Document(
            self._transport.send("POST", "/compare", json=body).content, f"text/{format}"
        )

    def import_model(
        self, export: Document | bytes | str | os.PathLike[str], *, name: str | None = None
    ) -> Model:
        """Stores what `Model.export` or `fitline fit --save` made, under a new ID."""
        content = export.content if isinstance(export, Document) else export
        return self._stored_model(
            "POST",
            "/models/import",
            params={} if name is None else {"name": name},
            content=content if isinstance(content, bytes) else Path(content).read_bytes(),
            headers=JSON | idempotency_header(None),
        )

    def delete(
        self, model: Model | str, *, all_versions: bool = False, up_to: int | None = None
    ) -> None:
        """One model. A name with several versions needs `all_versions`, or the last as `up_to`."""
        reference = _segment(_reference(model))
        if all_versions and up_to is None:
            # By number, so that a version which arrives meanwhile is spared.
            newest = next(self.models(reference.partition("@")[0]), None)
            up_to = newest.version if newest else 1
        query = {} if up_to is None else {"up_to": operator.index(up_to)}
        # A repeat would do no harm, but would report that there is no such model.
        self._transport.send("DELETE", f"/models/{reference}", params=query, repeatable=False)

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

    def _fetched(self, reference: str) -> Model:
        """Without the warnings of its fit."""
        result = self._transport.ask(StoredFit, "GET", f"/models/{_segment(reference)}")
        return Model(self._transport, result, ColumnNames())

    def _stored_model(self, method: str, path: str, **request: Any) -> Model:
        result = self._transport.ask(StoredFit, method, path, **request)
        warn(result.warnings)
        return Model(self._transport, result, ColumnNames())

    def _pages(self, kind: type[P], path: str, query: dict[str, str | int]) -> Iterator[P]:
        while True:
            page = self._transport.ask(kind, "GET", path, params=query)
            yield page
            if page.next_cursor is None:
                return
            query["cursor"] = page.next_cursor


def _to_predict(model: Model | str, data: Any, options: Fields) -> Payload:
    fields = to_fields(options) | {"model_id": _reference(model)}
    return payload_for_model(data, None, fields, ColumnNames())


def _reference(model: Model | str) -> str:
    return model.model_id if isinstance(model, Model) else model


def _segment(word: str) -> str:
    """Checks one segment of a path, since `..` or `a/b` would reach another route."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._@-]*", word):
        raise InvalidError(
            "invalid_request",
            f"{quote(word)} is not an ID, a name or an alias. They hold only letters, digits, "
            "dots, hyphens and underscores.",
        )
    return word

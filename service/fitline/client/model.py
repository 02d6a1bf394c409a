"""A model on a server."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, TypeVar
from urllib.parse import quote

from fitline.client.documents import Document, export_warnings
from fitline.client.errors import warn
from fitline.client.job import fit_and_wait
from fitline.client.notebook import render_html
from fitline.client.options import Fields, target_in, to_fields
from fitline.client.payloads import ColumnNames, Payload, payload_for_model
from fitline.client.summary import Style, render_summary
from fitline.client.transport import Transport
from fitline.contract.absorbed import MOST_ON_A_PAGE, AbsorbedLevel, AbsorbedLevels
from fitline.contract.base import ModelAnswer, Notice
from fitline.contract.columns import Features
from fitline.contract.diagnostics import Correlation, Diagnostics, RowDiagnostics
from fitline.contract.drift import Drift
from fitline.contract.effects import Effects
from fitline.contract.fit import Coefficient, Links, StoredFit
from fitline.contract.groups import Group, GroupList
from fitline.contract.metrics import Metrics, Score, TrainingMetrics
from fitline.contract.predict import Predictions
from fitline.contract.sql import Dialect
from fitline.contract.verdict import Verdict
from fitline.errors import FitlineError
from fitline.formatting.progress import Progress
from fitline.formatting.text import shorten, visible
from fitline.wording import listing

A = TypeVar("A", bound=ModelAnswer)


class Model:
    """One fitted model, which never changes. `result` is the fit's whole answer."""

    def __init__(self, transport: Transport, result: StoredFit, names: ColumnNames) -> None:
        self.result = result
        self._transport = transport
        target = target_in(result.formula, result.features)
        self._names = replace(names, features=result.features, target=target)
        self._path = f"/models/{quote(result.model_id, safe='')}"

    @property
    def model_id(self) -> str:
        return self.result.model_id

    @property
    def name(self) -> str | None:
        return self.result.name

    @property
    def version(self) -> int | None:
        return self.result.version

    @property
    def features(self) -> list[str]:
        return self.result.features

    @property
    def coefficients(self) -> dict[str, Coefficient]:
        """By term. Should two terms be spelt alike, the later has its position added: `a #3`."""
        by_term: dict[str, Coefficient] = {}
        for position, row in enumerate(self.result.coefficients):
            by_term[f"{row.term} #{position}" if row.term in by_term else row.term] = row
        return by_term

    @property
    def metrics(self) -> Metrics:
        return self.result.metrics

    @property
    def verdict(self) -> Verdict:
        return self.result.verdict

    @property
    def warnings(self) -> list[Notice]:
        return self.result.warnings

    @property
    def links(self) -> Links:
        return self.result.links

    @property
    def url(self) -> str:
        return f"{self._transport.address}{self._path}"

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """Findings, collinearity, residual tests and influential rows. Fetched once."""
        answer = self._diagnostics
        warn(notice for notice in answer.warnings if notice not in self.warnings)
        return answer

    def correlation(self, max_correlated: int = 500) -> Correlation:
        """Between more terms than `diagnostics` shows."""
        query = {"model_id": self.model_id, "max_correlated": max_correlated}
        answer = self._transport.ask(Diagnostics, "GET", "/diagnostics", params=query)
        return answer.collinearity.correlation

    def predict(self, data: Any, **options: Any) -> Predictions:
        """One prediction for each row, in order. Options are those of `POST /predict`."""
        return self._ask(Predictions, "/predict", data, None, options)

    def predict_csv(self, data: Any, **options: Any) -> Document:
        """The same as CSV. `keep="*"` gives the rows back, with their predictions added."""
        return ask_for_csv(self._transport, "/predict", self._payload(data, None, options))

    def score(self, data: Any, y: Any = None, **options: Any) -> Score:
        """The errors on rows whose target is known. It is a column of `data`, or `y`."""
        return self._ask(Score, "/metrics", data, y, options)

    def diagnose_rows(self, data: Any, y: Any = None, **options: Any) -> RowDiagnostics:
        """Each labelled row's fitted value, residual and influence."""
        return self._ask(RowDiagnostics, "/diagnostics", data, y, options)

    def drift(self, data: Any, y: Any = None, **options: Any) -> Drift:
        """How these rows differ from the training rows. With their target, its errors too."""
        return self._ask(Drift, "/drift", data, y, options)

    def describe_features(self) -> Features:
        """What a new row needs: each feature's kind, range or levels, and a typical value."""
        return self._transport.ask(Features, "GET", f"{self._path}/features")

    def effects(self, variable: str | None = None, data: Any = None, **options: Any) -> Effects:
        """A number's slopes or a category's means, averaged over `data` if there is any.

        Options are those of `POST /effects`, such as `by`, `at`, or `hypotheses` for `variable`.
        """
        options["variable"] = variable
        if data is not None:
            return self._ask(Effects, "/effects", data, None, options)
        fields = to_fields(options) | {"model_id": self.model_id}
        return ask(self._transport, Effects, "/effects", Payload(fields))

    def append(
        self,
        data: Any,
        y: Any = None,
        *,
        to_newest: bool = False,
        idempotency_key: str | None = None,
        progress: Progress | bool = True,
        **options: Any,
    ) -> "Model":
        """A new model, as if fitted on this one's rows and these. Options say how to read them.

        A named model gets its next version. If it has a later one already, this raises
        `ConflictError`, unless `to_newest` adds the rows to whichever version is the newest.
        """
        path = f"/models/{self.name}" if to_newest and self.name else self._path
        payload = payload_for_model(data, y, to_fields(options), self._names)
        result = fit_and_wait(self._transport, f"{path}/append", payload, idempotency_key, progress)
        return new_model(self._transport, result, self._names)

    def groups(self, *, sort: str = "key") -> Iterator[Group]:
        """With `by`: each group's coefficients, metrics and verdict. `-verdict` is worst first."""
        query: dict[str, str | int] = {"sort": sort, "limit": 1000}
        while True:
            page = self._transport.ask(GroupList, "GET", f"{self._path}/groups", params=query)
            yield from page.groups
            if page.next_cursor is None:
                return
            query["cursor"] = page.next_cursor

    def groups_csv(self, *, sort: str = "key", limit: int | None = None) -> Document:
        """The same, with one line for each group."""
        query = {"sort": sort} | ({} if limit is None else {"limit": str(limit)})
        accept = {"Accept": "text/csv"}
        response = self._transport.send("GET", f"{self._path}/groups", params=query, headers=accept)
        return Document(response.content, "text/csv")

    def group_metrics(self, *key: object) -> TrainingMetrics:
        """`key` is the group's value of each column of `by`."""
        return self._about_group(TrainingMetrics, "/metrics", key)

    def group_diagnostics(self, *key: object) -> Diagnostics:
        return self._about_group(Diagnostics, "/diagnostics", key)

    def absorbed(self, *, factor: str | None = None, sort: str = "level") -> list[AbsorbedLevel]:
        """The effect of each level after the formula's `|`. `-effect` sorts the largest first."""
        query, levels = to_fields({"factor": factor, "sort": sort, "limit": MOST_ON_A_PAGE}), []
        while True:
            page = self._transport.ask(
                AbsorbedLevels, "GET", f"{self._path}/absorbed", params=query
            )
            levels += page.levels
            if page.next_cursor is None:
                return levels
            query["cursor"] = page.next_cursor

    def absorbed_csv(self, **query: str | int | None) -> Document:
        """The same, with a line for each level. It takes `factor`, `sort` and `limit`."""
        path, accept = f"{self._path}/absorbed", {"Accept": "text/csv"}
        response = self._transport.send("GET", path, params=to_fields(query), headers=accept)
        return Document(response.content, "text/csv")

    def summary(self, *, width: int = 80, all_terms: bool = False) -> str:
        """The coefficient table, metrics, warnings, findings and verdict, as text to print."""
        return render_summary(self.result, self._diagnostics, Style(width, all_terms))

    def report(self, *key: object) -> Document:
        """A self-contained HTML page; with a `key`, of that group."""
        return self._document("report", group=list(map(str, key)))

    def plot(self, kind: str = "fit", *, format: Literal["svg", "png"] = "svg") -> Document:
        return self._document(f"plots/{quote(kind, safe='')}", format=format)

    def export(self, *, sums: bool | None = None) -> Document:
        """The model as JSON with no training rows, for `import_model` and `fitline predict`.

        By default it has the rows' sums only if no row can be worked out from them.
        """
        document = self._document("export", **({} if sums is None else {"sums": str(sums)}))
        if sums is not False:
            warn(export_warnings(document.content))
        return document

    def to_sql(self, dialect: Dialect, table: str, **options: Any) -> str:
        """One query that adds `prediction` to the table's rows.

        It takes `keep`, `lower_names`, `scale` and `unseen`."""
        query = to_fields(options | {"format": "sql", "dialect": dialect, "table": table})
        return self._document("export", **query).content.decode()

    def delete(self) -> None:
        self._transport.send("DELETE", self._path, repeatable=False)

    def __repr__(self) -> str:
        result = self.result
        label = f"{result.name}@{result.version}" if result.name else result.model_id
        findings = f"; findings: {', '.join(result.findings)}" if result.findings else ""
        return visible(f"<fitline.Model {label}: {shorten(result.formula, 60)}{findings}>")

    def _repr_html_(self) -> str:
        # A notebook calls this unasked, so it shows what it has if the server is gone.
        diagnostics = None
        with suppress(FitlineError):
            diagnostics = self._diagnostics
        return render_html(self.result, diagnostics)

    @cached_property
    def _diagnostics(self) -> Diagnostics:
        query = {"model_id": self.model_id}
        return self._transport.ask(Diagnostics, "GET", "/diagnostics", params=query)

    def _about_group(self, kind: type[A], path: str, key: tuple[object, ...]) -> A:
        if not key:
            raise TypeError("Give the group's value of each column of `by`.")
        query = {"model_id": self.model_id, "group": list(map(str, key))}
        return self._transport.ask(kind, "GET", path, params=query)

    def _ask(self, kind: type[A], path: str, data: Any, y: Any, options: Fields) -> A:
        return ask(self._transport, kind, path, self._payload(data, y, options))

    def _payload(self, data: Any, y: Any, options: Fields) -> Payload:
        fields = to_fields(options) | {"model_id": self.model_id}
        return payload_for_model(data, y, fields, self._names.solving_for(fields.get("solve_for")))

    def _document(self, part: str, **query: str | list[str]) -> Document:
        response = self._transport.send("GET", f"{self._path}/{part}", params=query)
        media_type = response.headers.get("Content-Type", "").partition(";")[0]
        return Document(response.content, media_type)


def names_of(model: Model) -> ColumnNames:
    return model._names


def new_model(transport: Transport, result: StoredFit, names: ColumnNames) -> Model:
    """A model that has just been made, with its warnings issued."""
    message = f"The fit shows {listing(result.findings)}. print(model.summary()) explains."
    findings = [Notice(code="findings", message=message)] if result.findings else []
    warn([*result.warnings, *findings])
    return Model(transport, result, names)


def ask(transport: Transport, kind: type[A], path: str, payload: Payload) -> A:
    """A model's answer about some rows, with its warnings issued."""
    answer = transport.read(kind, payload.post(transport, path))
    warn(answer.warnings)
    return answer


def ask_for_csv(transport: Transport, path: str, payload: Payload) -> Document:
    response = payload.post(transport, path, Accept="text/csv")
    codes = filter(None, response.headers.get("Fitline-Warnings", "").split(", "))
    warn(Notice(code=code, message="predict() gives this warning in full.") for code in codes)
    return Document(response.content, "text/csv")

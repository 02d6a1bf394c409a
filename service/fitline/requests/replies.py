"""Answers as bytes, made where the work was done so that the server only passes them on."""

import codecs
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from fitline.contract.base import ModelAnswer
from fitline.contract.diagnostics import RowDiagnostics
from fitline.contract.effects import Effects, Estimate
from fitline.contract.fit import FitResult, Links, StoredFit


@dataclass(frozen=True, slots=True)
class Reply:
    content: bytes
    media_type: str = "application/json"
    headers: Mapping[str, str] | None = None


def as_json(answer: BaseModel) -> Reply:
    return Reply(answer.__pydantic_serializer__.to_json(answer))


def fit_as_json(result: FitResult, root_path: str) -> Reply:
    links = Links(
        report=f"{root_path}/models/{result.model_id}/report",
        diagnostics=f"{root_path}/diagnostics?model_id={result.model_id}",
    )
    return as_json(StoredFit.model_construct(**dict(result), links=links))


def row_diagnostics_as_csv(answer: RowDiagnostics) -> Reply:
    names = [name for name in RowDiagnostics.model_fields if name not in ModelAnswer.model_fields]
    return _as_csv(answer, {name: getattr(answer, name) for name in names}, {})


def effects_as_csv(answer: Effects) -> Reply:
    kinds, entries = zip(*((k, e) for k, own in answer.tables.items() for e in own), strict=True)
    columns: dict[str, Sequence[Any] | None] = {"table": kinds}
    for name in ("label", *Estimate.model_fields, *["n_rows"] * bool(entries[0].n_rows)):
        columns[name] = [getattr(entry, name) for entry in entries]
    for name in Estimate.model_fields if answer.ratio_of else ():
        columns[f"ratio:{name}"] = [getattr(entry.ratio, name, None) for entry in entries]
    for name in entries[0].at or ():
        columns[f"at:{name}"] = [(entry.at or {})[name] for entry in entries]
    if joint := answer.joint:
        last = {"table": "joint", "p_value": joint.p_value}
        columns = {name: [*(cells or ()), last.get(name)] for name, cells in columns.items()}
    return _as_csv(answer, columns, {"Fitline-Scale": answer.scale})


def warning_codes(answer: ModelAnswer) -> str:
    return ", ".join(dict.fromkeys(warning.code for warning in answer.warnings))


def _as_csv(
    answer: ModelAnswer, columns: Mapping[str, Sequence[Any] | None], headers: dict[str, str]
) -> Reply:
    headers |= csv_headers(answer)
    content = write_csv({name: values for name, values in columns.items() if values is not None})
    return Reply(content, "text/csv", headers)


def csv_headers(answer: ModelAnswer) -> dict[str, str]:
    headers = {"Fitline-Model-Id": answer.model_id}
    if answer.version is not None:
        headers["Fitline-Model-Version"] = str(answer.version)
    if answer.warnings:
        headers["Fitline-Warnings"] = warning_codes(answer)
    return headers


def write_csv(
    columns: Mapping[str, Sequence[Any]],
    separator: str = ",",
    decimal: str = ".",
    marked: bool = False,
    sent: Container[str] = (),
) -> bytes:
    """UTF-8. Numbers take the fewest digits that read back exactly; None and NaN are empty.

    Unless it is `marked` as UTF-8, Excel reads it in the machine's own code page. In the columns
    that were `sent`, text that spells a number is a number, and so no formula.
    """
    from fitline.requests.csv_writing import write  # Keeps polars out of the server process.

    return codecs.BOM_UTF8 * marked + write(columns, separator, decimal, sent)

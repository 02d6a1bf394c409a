"""A model on its way into the registry. Workers import this, so it imports no SQL."""

from dataclasses import dataclass

import orjson

from fitline.model import Model
from fitline.model.storage import FORMAT_VERSION, dump
from fitline.registry.cache import Entry


@dataclass(frozen=True, slots=True)
class Record:
    model_id: str
    name: str | None
    summary: str
    document: bytes
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True, slots=True)
class Candidate:
    """A model that is ready to be stored. Making one is slow work, for a worker."""

    entry: Entry
    record: Record

    @classmethod
    def of(cls, model: Model, name: str | None) -> "Candidate":
        result = model.result()
        summary = {
            "created_at": result.created_at,
            "solver": result.solver,
            "target": result.target,
            "formula": result.formula if len(result.formula) <= 200 else result.formula[:199] + "…",
            "n_obs": result.n_obs,
            "r2": result.metrics.r2,
        }
        record = Record(model.model_id, name, orjson.dumps(summary).decode(), dump(model))
        return cls(Entry.of(model), record)

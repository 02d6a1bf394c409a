"""A model that is ready to be stored. Workers import this, so it imports no SQL."""

import json
from dataclasses import dataclass

import orjson

from fitline.model import Model
from fitline.model.storage import FORMAT_VERSION, dump
from fitline.registry.entry import Entry
from fitline.wording import truncate


def ascii_json(value: object) -> str:
    """For a text column, whatever the database's encoding."""
    return json.dumps(orjson.loads(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)))


@dataclass(frozen=True, slots=True)
class Record:
    model_id: str
    name: str | None
    summary: str
    document: bytes
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True, slots=True)
class Candidate:
    """Slow to make, so a worker makes it."""

    entry: Entry
    record: Record

    @classmethod
    def of(cls, model: Model, name: str | None) -> "Candidate":
        result = model.result()
        summary = {
            "created_at": result.created_at,
            "solver": result.solver,
            "target": result.target,
            "formula": truncate(result.formula, 200),
            "n_obs": result.n_obs,
            "r2": result.metrics.r2,
        }
        record = Record(model.model_id, name, ascii_json(summary), dump(model))
        return cls(Entry.of(model, record.document), record)

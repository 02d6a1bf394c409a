"""Predictions as CSV, after the columns that are kept."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from fitline.contract.options import PredictOptions
from fitline.contract.predict import Predictions
from fitline.operations.keep import Kept, kept_columns
from fitline.requests.replies import write_csv
from fitline.tables.base import SourceTable
from fitline.tables.table import Table


def without_sheet(options: PredictOptions) -> PredictOptions:
    return options.model_copy(update={"keep": None, "spreadsheet": False})


@dataclass(frozen=True, slots=True)
class Sheet:
    """What a CSV answer takes from the rows that were sent."""

    kept: Mapping[str, Kept] = field(default_factory=dict)
    separator: str = ","
    decimal: str = "."
    marked: bool = False

    @classmethod
    def of(cls, table: Table, options: PredictOptions) -> Self:
        kept = kept_columns(table, options.keep) if options.keep else {}
        if not options.spreadsheet:
            return cls(kept)
        own = (table.separator, table.decimal) if isinstance(table, SourceTable) else (None, None)
        # Semicolons and decimal commas go together, where the rows show only one of them.
        decimal = options.decimal or own[1] or ("," if own[0] == ";" else ".")
        separator = own[0] if own[0] in (";", "\t") else ";" if decimal == "," else ","
        return cls(kept, separator, decimal, marked=True)

    def with_answer(self, answer: Predictions, contributions: Mapping[str, Any]) -> bytes:
        ends = {"prediction": answer.predictions, "lower": answer.lower, "upper": answer.upper}
        added: dict[str, Any] = {name: one for name, one in ends.items() if one is not None}
        added |= {f"contribution:{term}": values for term, values in contributions.items()}
        kept: dict[str, Any] = {}
        for name, cells in self.kept.items():
            heading = name
            while heading in added or heading in kept or (heading != name and heading in self.kept):
                heading = f"kept:{heading}"
            kept[heading] = cells
        return write_csv(kept | added, self.separator, self.decimal, self.marked, sent=kept)

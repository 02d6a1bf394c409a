"""What a worker runs to list a model's absorbed effects."""

from fitline.contract.absorbed import LevelChoice
from fitline.contract.base import ModelAnswer
from fitline.model import Model
from fitline.operations.absorbed_levels import absorbed_levels, level_table
from fitline.requests.replies import Reply, as_json, csv_headers, write_csv


def list_levels(
    model: Model, choice: LevelChoice, cursor: int | None, limit: int | None, csv: bool
) -> Reply:
    if not csv:
        return as_json(absorbed_levels(model, choice, cursor, limit))
    answer = ModelAnswer(**model.identity, warnings=model.warnings_with("disconnected_sets"))
    table = level_table(model, choice, cursor, limit)[0]
    return Reply(write_csv(table), "text/csv", csv_headers(answer))

"""Values of a model's features, spelt as a request would spell them."""

from fitline.contract.options import PredictOptions
from fitline.contract.predict import Predictions
from fitline.design.spec import DesignSpec, Input
from fitline.design.terms import OF_A_COLUMN
from fitline.design.terms.category import MISSING, OTHER, Category
from fitline.model import Model
from fitline.operations.predict import predict
from fitline.tables.json_table import table_from_json
from fitline.tables.labels import label

Cell = float | str | bool | None


def categories(spec: DesignSpec) -> dict[str, Category]:
    """By column. Those that are worked out from one, such as `month(d)`, are left out."""
    return {
        one.expression.name: one for one in spec.categories.values() if type(one) in OF_A_COLUMN
    }


def number_cell(column: Input, value: float) -> Cell:
    if column.kind == "boolean":
        return value > 0.5
    if column.kind == "date":
        return label(value, "date")
    return int(value) if value.is_integer() and abs(value) < 1e15 else value


def level_cell(column: Input, variable: Category, level: str) -> Cell:
    if level == MISSING:
        return None
    if level == OTHER and variable.n_pooled:  # Any value that is no level stands for it.
        spare = (label(at, column.kind) for at in range(len(variable.levels) + 1))
        level = next((one for one in spare if variable.listed_code(one) < 0), level)
    if column.kind == "number":
        return number_cell(column, float(level))
    return level == "true" if column.kind == "boolean" else level


def predict_cells(
    model: Model, columns: dict[str, list[Cell]], options: PredictOptions
) -> Predictions:
    return predict(model, table_from_json(columns, options), options)

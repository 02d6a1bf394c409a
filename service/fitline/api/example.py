"""Models of synthetic flats, for the examples in /docs to point at."""

from random import Random
from typing import Any

from fitline.contract.models import EXAMPLE_ID, EXAMPLE_IDS
from fitline.contract.options import FitOptions
from fitline.operations.fit import fit
from fitline.registry.candidate import Candidate
from fitline.tables.json_table import table_from_json


def synthetic_flats(n_rows: int) -> list[dict[str, Any]]:
    """Rent is 300 + 11·area − 4·age, plus noise. `Random.random` is the same in every Python."""
    random = Random(7).random
    flats = []
    for _ in range(n_rows):
        area, age = round(30 + 90 * random()), round(60 * random())
        noise = 40 * (sum(random() for _ in range(12)) - 6)
        flats.append({"area": area, "age": age, "rent": round(300 + 11 * area - 4 * age + noise)})
    return flats


def fit_examples() -> list[Candidate]:
    return list(map(_fit_example, EXAMPLE_IDS, ("rent ~ area + age", "rent ~ area")))


def _fit_example(model_id: str, formula: str) -> Candidate:
    options = FitOptions(formula=formula)
    model = fit(table_from_json(synthetic_flats(200), options), options)
    return Candidate.of(model.model_copy(update={"model_id": model_id}), model_id)


_UNSEEN_FLATS = synthetic_flats(206)[200:]
LABELLED_EXAMPLES = {
    "A table of records": {"model_id": EXAMPLE_ID, "data": _UNSEEN_FLATS},
    "Arrays": {
        "model_id": EXAMPLE_ID,
        "X": [[flat["area"], flat["age"]] for flat in _UNSEEN_FLATS],
        "y": [flat["rent"] for flat in _UNSEEN_FLATS],
    },
}

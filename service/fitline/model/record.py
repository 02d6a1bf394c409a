"""The base of a model's parts, and the array types that they hold."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from fitline.engine.linalg import Matrix, Vector


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def _array(dimensions: int, *, gaps: bool = False) -> PlainValidator:
    def validate(value: Any) -> Vector:
        try:
            array = np.ascontiguousarray(value, dtype=np.float64)
        except (TypeError, OverflowError) as error:
            raise ValueError("expected an array of numbers") from error
        if array.ndim != dimensions or not isinstance(value, list | np.ndarray):
            raise ValueError(f"expected an array of {dimensions} dimensions")
        if np.isinf(array).any() or (not gaps and np.isnan(array).any()):
            raise ValueError("expected finite numbers")
        return array

    return PlainValidator(validate)


_AS_IS = PlainSerializer(lambda array: array)

StoredVector = Annotated[Vector, _array(1), _AS_IS]
StoredMatrix = Annotated[Matrix, _array(2), _AS_IS]
# NaN, stored as null, marks an undefined entry.
GappyVector = Annotated[Vector, _array(1, gaps=True), _AS_IS]

"""The Open Inference Protocol's input tensors, in JSON or binary, as rows."""

import math
import struct
from collections.abc import Sequence
from itertools import chain
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from fitline.errors import InvalidError, UnreadableError
from fitline.model import Model
from fitline.requests.arrays import checked_numbers
from fitline.requests.narrow_floats import NARROW_TYPES, restore
from fitline.tables.labels import EXACT_INTEGERS
from fitline.tables.table import Arrays
from fitline.wording import count, quote, quoted

Datatype = Literal[
    "BOOL",
    "UINT8",
    "UINT16",
    "UINT32",
    "UINT64",
    "INT8",
    "INT16",
    "INT32",
    "INT64",
    "FP16",
    "FP32",
    "FP64",
    "BYTES",
]
_LENGTH = struct.Struct("<I")
_NUMPY_TYPES = {
    "BOOL": "?",
    **{f"UINT{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": f"<f{size}" for size in (2, 4, 8)},
}

# Numbers are float64, with NaN for a gap. Text, booleans and long integers are objects.
Values = NDArray[Any]


class V2Message(BaseModel):
    # Clients add parameters of their own, so unknown ones are ignored.
    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)


class InputParameters(V2Message):
    binary_data_size: int | None = Field(
        None, ge=0, description="In place of `data`: this tensor's bytes after the JSON header."
    )


class InputTensor(V2Message):
    name: str = Field(description="A feature or, for a single tensor of rows, anything.")
    shape: list[Annotated[int, Field(ge=0, le=2**40)]] = Field(
        min_length=1, max_length=2, description="[rows, features], or [rows] for one feature."
    )
    datatype: Datatype = Field(description="BYTES for text.")
    parameters: InputParameters | None = Field(None, description="For binary data.")
    data: list[Any] | None = Field(
        None, description="Row by row, flat or nested; null or NaN is missing."
    )


def rows_from_tensors(
    model: Model, tensors: Sequence[InputTensor], binary: memoryview
) -> Arrays | dict[str, list[Any]]:
    """A matrix of numbers, or else the cells of each column."""
    arrays = _read_all(tensors, binary)
    features = model.features
    if len(arrays) == 1 and (len(features) == 1 or tensors[0].name not in features):
        matrix = _as_matrix(tensors[0], arrays[0], features)
        if tensors[0].datatype in NARROW_TYPES:
            restore(model.design, dict(zip(features, matrix.T, strict=False)), tensors[0].datatype)
        if model.numeric_features and (matrix.dtype != object or tensors[0].datatype == "BOOL"):
            return Arrays(matrix.astype(np.float64, copy=False))
        columns = dict(zip(features, matrix.T, strict=True))
    else:
        columns = _as_columns(tensors, arrays)
        for datatype in NARROW_TYPES:
            if narrow := {t.name: columns[t.name] for t in tensors if t.datatype == datatype}:
                restore(model.design, narrow, datatype)
    return {name: values.tolist() for name, values in columns.items()}


def _as_matrix(tensor: InputTensor, values: Values, features: Sequence[str]) -> Values:
    width = len(features)
    if tensor.shape[-1] != width and not (width == 1 and len(tensor.shape) == 1):
        raise InvalidError(
            "invalid_tensor",
            f"Tensor {quote(tensor.name)} has shape {tensor.shape}, but this model needs "
            f"[rows, {width}]: {quoted(features)}.",
        )
    return values.reshape(tensor.shape if len(tensor.shape) == 2 else (-1, max(width, 1)))


def _as_columns(tensors: Sequence[InputTensor], arrays: Sequence[Values]) -> dict[str, Values]:
    columns: dict[str, Values] = {}
    for tensor, values in zip(tensors, arrays, strict=True):
        if tensor.name in columns:
            raise _invalid(tensor, "came twice. Send each feature once")
        if tensor.shape[1:] not in ([], [1]):
            raise _invalid(
                tensor, f"has shape {tensor.shape}, but a feature is [rows] or [rows, 1]"
            )
        if len(values) != len(arrays[0]):
            first = f"{quote(tensors[0].name)} has {len(arrays[0]):,}"
            raise _invalid(tensor, f"has {count(len(values), 'row')}, but {first}")
        columns[tensor.name] = values
    return columns


def _read_all(tensors: Sequence[InputTensor], binary: memoryview) -> list[Values]:
    sizes = [t.parameters.binary_data_size if t.parameters else None for t in tensors]
    declared = sum(size or 0 for size in sizes)
    if declared != len(binary):
        raise UnreadableError(
            "invalid_tensor",
            f"The tensors' `binary_data_size` adds up to {count(declared, 'byte')}, but "
            f"{len(binary):,} follow the JSON header.",
        )
    arrays, start = [], 0
    for tensor, size in zip(tensors, sizes, strict=True):
        if (size is None) == (tensor.data is None):
            raise _invalid(tensor, "needs either `data` or `binary_data_size`")
        end = start + (size or 0)
        values = _from_json(tensor) if size is None else _from_binary(tensor, binary[start:end])
        if len(values) != math.prod(tensor.shape):
            raise _invalid(tensor, f"has shape {tensor.shape} but {count(len(values), 'value')}")
        arrays.append(values)
        start = end
    return arrays


def _from_json(tensor: InputTensor) -> Values:
    cells = tensor.data or []
    if cells and type(cells[0]) is list:
        width = tensor.shape[-1] if len(tensor.shape) == 2 else 1
        for i, row in enumerate(cells):
            if type(row) is not list or len(row) != width:
                raise _invalid(tensor, f"has shape {tensor.shape}, which row {i} does not fit")
        cells = list(chain.from_iterable(cells))
    wanted = {"BYTES": str, "BOOL": bool}.get(tensor.datatype)
    if wanted is None:
        values = checked_numbers(cells, lambda i: f"Element {i} of tensor {quote(tensor.name)}")
        is_long = tensor.datatype not in NARROW_TYPES and _has_long_integers(values)
        return np.array(cells, object) if is_long else values
    for i, cell in enumerate(cells):
        if cell is not None and type(cell) is not wanted and cell == cell:  # NaN is a gap.
            raise _invalid(tensor, f"is {tensor.datatype}, but its element {i} is not")
    return np.array(cells, object)


def _from_binary(tensor: InputTensor, content: memoryview) -> Values:
    if tensor.datatype == "BYTES":
        return np.array(_strings(tensor, content), object)
    dtype = np.dtype(_NUMPY_TYPES[tensor.datatype])
    if len(content) % dtype.itemsize:
        raise _invalid(tensor, f"has {len(content):,} bytes, which is no whole {tensor.datatype}s")
    raw = np.frombuffer(content, dtype)
    if tensor.datatype == "BOOL":
        return raw.astype(object)
    if (infinite := np.flatnonzero(np.isinf(raw))).size:
        raise _invalid(tensor, f"is infinite at element {infinite[0]}. Send NaN for a gap")
    values = raw.astype(np.float64)
    return raw.astype(object) if dtype.kind != "f" and _has_long_integers(values) else values


def _has_long_integers(values: Values) -> bool:
    """Those may be IDs, which as doubles would merge with their neighbours."""
    return bool(np.count_nonzero(np.abs(values) >= EXACT_INTEGERS))


def _strings(tensor: InputTensor, content: memoryview) -> list[str]:
    """Each is its length in four bytes, then that much UTF-8."""
    strings: list[str] = []
    start = 0
    try:
        while start < len(content):
            end = start + _LENGTH.size + _LENGTH.unpack_from(content, start)[0]
            if end > len(content):
                raise struct.error
            strings.append(str(content[start + _LENGTH.size : end], "utf-8"))
            start = end
    except (struct.error, UnicodeDecodeError):
        raise _invalid(tensor, f"has no whole UTF-8 text at element {len(strings)}") from None
    return strings


def _invalid(tensor: InputTensor, fault: str) -> InvalidError:
    return InvalidError("invalid_tensor", f"Tensor {quote(tensor.name)} {fault}.")

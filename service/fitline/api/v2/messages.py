"""The protocol's messages. Clients add parameters of their own, so unknown ones are ignored."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from fitline.contract.base import Answer
from fitline.contract.options import ConfidenceLevel, Scale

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
OutputName = Literal["predictions", "lower", "upper"]


class _Message(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)


class InputParameters(_Message):
    binary_data_size: int | None = Field(
        None, ge=0, description="In place of `data`: this tensor's bytes after the JSON header."
    )


class InputTensor(_Message):
    name: str = Field(description="A feature or, for a single tensor of rows, anything.")
    shape: list[Annotated[int, Field(ge=0, le=2**40)]] = Field(
        min_length=1, max_length=2, description="[rows, features], or [rows] for one feature."
    )
    datatype: Datatype = Field(description="BYTES for text.")
    parameters: InputParameters | None = Field(None, description="For binary data.")
    data: list[Any] | None = Field(None, description="Row by row, flat or nested; null is missing.")


class OutputParameters(_Message):
    binary_data: bool | None = Field(None, description="Sends this output as binary.")


class RequestedOutput(_Message):
    name: OutputName = Field(description="`lower` and `upper` bound the `interval`.")
    parameters: OutputParameters | None = Field(None, description="For binary data.")


class InferenceParameters(_Message):
    binary_data_output: bool = Field(False, description="Sends every output as binary.")
    interval: Literal["confidence", "prediction"] | None = Field(
        None, description="As for /predict. Asking for `lower` or `upper` implies `prediction`."
    )
    level: ConfidenceLevel | None = Field(None, description="As for /predict.")
    scale: Scale = Field("model", description="As for /predict.")
    unseen: Literal["error", "skip"] = Field("error", description="As for /predict.")


class InferenceRequest(_Message):
    id: str | None = Field(None, description="Returned as it is.")
    parameters: InferenceParameters | None = Field(None, description="Options.")
    inputs: list[InputTensor] = Field(min_length=1, description="The rows.")
    outputs: list[RequestedOutput] | None = Field(
        None, max_length=3, description="Default: `predictions`, and any interval asked for."
    )


class TensorMetadata(Answer):
    name: str = Field(description="The tensor's name.")
    datatype: Datatype = Field(description="The type of its elements.")
    shape: list[int] = Field(description="Its dimensions; −1 stands for any number of rows.")


class OutputTensor(TensorMetadata):
    data: list[float | None] = Field(description="Null, or NaN in binary, for a row with a gap.")


class InferenceResponse(BaseModel):
    model_name: str = Field(description="The model's name, or else its ID.")
    model_version: str | None = Field(None, description="The version that answered.")
    id: str | None = Field(None, description="The request's `id`.")
    parameters: dict[str, str] = Field(description="`model_id`, `scale` and any `warnings`' codes.")
    outputs: list[OutputTensor] = Field(description="One value for each row sent.")


class ModelMetadata(Answer):
    name: str = Field(description="The model's name, or else its ID.")
    versions: list[str] = Field(description="The version described, if the model has a name.")
    platform: str = Field(description="Always `fitline`.")
    inputs: list[TensorMetadata] = Field(description="The features, in a single tensor's order.")
    outputs: list[TensorMetadata] = Field(description="What can be asked for.")


class ServerMetadata(Answer):
    name: str = Field(description="Always `fitline`.")
    version: str = Field(description="Fitline's version.")
    extensions: list[str] = Field(description="The protocol's extensions that are supported.")


class Live(Answer):
    live: bool = Field(description="Always true.")


class Ready(Answer):
    ready: bool = Field(description="Anything else is an error answer.")


class ModelReady(Ready):
    name: str = Field(description="The model's name, or else its ID.")


class InferenceError(Answer):
    error: str = Field(description="The cause, the place, and how to mend it.")

"""The protocol's answers."""

from pydantic import BaseModel, Field

from fitline.contract.base import Answer
from fitline.requests.tensors import Datatype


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
    versions: list[str] = Field(description="Every version of the model's name, oldest first.")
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

"""An Open Inference Protocol request into a prediction, and that into its response."""

from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

import numpy as np
import orjson
from pydantic import Field

from fitline.contract.options import (
    ConfidenceLevel,
    IntervalMethod,
    PredictOptions,
    Scale,
    Unseen,
)
from fitline.contract.predict import Predictions
from fitline.engine.linalg import finite_list
from fitline.errors import UnreadableError
from fitline.model import Model
from fitline.operations.predict import predict_apart
from fitline.requests.replies import Reply, warning_codes
from fitline.requests.tensors import InputTensor, V2Message, rows_from_tensors
from fitline.requests.validation import parse_object, validate
from fitline.tables.json_table import table_from_json
from fitline.tables.table import Arrays

HEADER_LENGTH = "Inference-Header-Content-Length"
OutputName = Literal["predictions", "lower", "upper"]
OUTPUTS = get_args(OutputName)


class OutputParameters(V2Message):
    binary_data: bool | None = Field(None, description="Sends this output as binary.")


class RequestedOutput(V2Message):
    name: OutputName = Field(description="`lower` and `upper` bound the `interval`.")
    parameters: OutputParameters | None = Field(None, description="For binary data.")


class InferenceParameters(V2Message):
    binary_data_output: bool = Field(False, description="Sends every output as binary.")
    interval: Literal["confidence", "prediction"] | None = Field(
        None, description="As for /predict. Asking for `lower` or `upper` implies `prediction`."
    )
    interval_method: IntervalMethod | None = Field(None, description="As for /predict.")
    level: ConfidenceLevel | None = Field(None, description="As for /predict.")
    scale: Scale | None = Field(None, description="As for /predict.")
    unseen: Unseen | None = Field(None, description="As for /predict.")
    decimal: Literal[".", ","] | None = Field(None, description="As for /predict.")
    date_order: Literal["dmy", "mdy"] | None = Field(None, description="As for /predict.")
    explain: bool = Field(False, description="Adds an output `contribution:<term>` for each term.")


class InferenceRequest(V2Message):
    id: str | None = Field(None, description="Returned as it is.")
    parameters: InferenceParameters | None = Field(None, description="Options.")
    inputs: list[InputTensor] = Field(min_length=1, description="The rows.")
    outputs: list[RequestedOutput] | None = Field(
        None, max_length=3, description="Default: `predictions`, and any interval asked for."
    )


@dataclass(frozen=True, slots=True)
class ParsedInference:
    """A request that is ready to run, on the event loop or in a worker."""

    model: Model
    rows: Arrays | dict[str, list[Any]]
    options: PredictOptions
    request_id: str | None
    # output → whether it goes as binary
    outputs: dict[str, bool]
    binary_by_default: bool

    @classmethod
    def parse(cls, model: Model, content: bytes, header_length: str | None) -> Self:
        split = _json_length(content, header_length)
        request = validate(InferenceRequest, parse_object(content[:split]))
        rows = rows_from_tensors(model, request.inputs, memoryview(content)[split:])
        given = request.parameters or InferenceParameters()
        outputs = _outputs(request, given)
        interval = given.interval or ("prediction" if outputs.keys() - {"predictions"} else None)
        chosen = given.model_dump(exclude={"binary_data_output"}, exclude_none=True)
        options = validate(PredictOptions, chosen | {"interval": interval})
        return cls(model, rows, options, request.id, outputs, given.binary_data_output)

    @property
    def n_rows(self) -> int:
        rows = self.rows
        return len(rows.x if isinstance(rows, Arrays) else next(iter(rows.values()), ()))

    def run(self) -> Reply:
        rows = self.rows
        table = rows if isinstance(rows, Arrays) else table_from_json(rows, self.options)
        answer, contributions = predict_apart(self.model, table, self.options)
        n_rows = len(answer.predictions)
        tensors, blocks = [], []
        outputs = {name: getattr(answer, name) or [None] * n_rows for name in self.outputs}
        for term, parts in contributions.by_term().items() if contributions else ():
            outputs[f"contribution:{term}"] = finite_list(parts)
        for name, values in outputs.items():
            tensor: dict[str, Any] = {"name": name, "datatype": "FP64", "shape": [n_rows]}
            if self.outputs.get(name, self.binary_by_default):
                blocks.append(np.array(values, "<f8").tobytes())
                tensor["parameters"] = {"binary_data_size": len(blocks[-1])}
            else:
                tensor["data"] = values
            tensors.append(tensor)
        header = orjson.dumps(self._envelope(answer) | {"outputs": tensors})
        if not blocks:
            return Reply(header)
        headers = {HEADER_LENGTH: str(len(header))}
        return Reply(b"".join([header, *blocks]), "application/octet-stream", headers)

    def _envelope(self, answer: Predictions) -> dict[str, Any]:
        parameters = {"model_id": answer.model_id, "scale": answer.scale}
        if answer.interval_method:
            parameters["interval_method"] = answer.interval_method
        if answer.warnings:
            parameters["warnings"] = warning_codes(answer)
        envelope = {
            "model_name": answer.name or answer.model_id,
            "model_version": answer.version and str(answer.version),
            "id": self.request_id,
            "parameters": parameters,
        }
        return {name: value for name, value in envelope.items() if value is not None}


def _json_length(content: bytes, header_length: str | None) -> int:
    if header_length is None:
        return len(content)
    is_number = header_length.isdecimal() and len(header_length) < 12
    if not is_number or int(header_length) > len(content):
        raise UnreadableError(
            "invalid_tensor",
            f"{HEADER_LENGTH} must be the size of the JSON that opens the body.",
        )
    return int(header_length)


def _outputs(request: InferenceRequest, given: InferenceParameters) -> dict[str, bool]:
    if not request.outputs:
        return dict.fromkeys(OUTPUTS if given.interval else OUTPUTS[:1], given.binary_data_output)
    chosen = {
        output.name: output.parameters.binary_data if output.parameters else None
        for output in request.outputs
    }
    return {
        name: given.binary_data_output if binary is None else binary
        for name, binary in chosen.items()
    }

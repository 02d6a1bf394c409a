"""A v2 request into a prediction, and the prediction into a v2 response."""

from dataclasses import dataclass
from typing import Any, Self, get_args

import numpy as np
import orjson

from fitline.api.body import Body
from fitline.api.replies import Reply
from fitline.api.v2.messages import (
    InferenceParameters,
    InferenceRequest,
    ModelMetadata,
    OutputName,
    TensorMetadata,
)
from fitline.api.v2.tensors import rows_from_tensors
from fitline.api.validation import parse_object, validate
from fitline.contract.options import PredictOptions
from fitline.contract.predict import Predictions
from fitline.errors import UnreadableError
from fitline.model import Model
from fitline.operations.predict import predict
from fitline.operations.rows import Rows

HEADER_LENGTH = "Inference-Header-Content-Length"
_OUTPUTS = get_args(OutputName)


@dataclass(frozen=True, slots=True)
class Inference:
    model: Model
    rows: Rows
    options: PredictOptions
    request_id: str | None
    # output → whether it goes as binary
    outputs: dict[str, bool]

    @classmethod
    def decode(cls, model: Model, content: bytes, header_length: str | None) -> Self:
        split = _split(content, header_length)
        request = validate(InferenceRequest, parse_object(content[:split]))
        rows = rows_from_tensors(model, request.inputs, memoryview(content)[split:])
        given = request.parameters or InferenceParameters()
        outputs = _outputs(request, given)
        interval = given.interval or ("prediction" if outputs.keys() - {"predictions"} else None)
        options = PredictOptions(
            interval=interval, level=given.level, scale=given.scale, unseen=given.unseen
        )
        return cls(model, rows, options, request.id, outputs)

    def run(self) -> Reply:
        answer = predict(self.model, self.rows, self.options)
        n_rows = len(answer.predictions)
        tensors, blocks = [], []
        for name, binary in self.outputs.items():
            values = getattr(answer, name) or [None] * n_rows
            tensor: dict[str, Any] = {"name": name, "datatype": "FP64", "shape": [n_rows]}
            if binary:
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
        if answer.warnings:
            parameters["warnings"] = ", ".join(dict.fromkeys(w.code for w in answer.warnings))
        envelope = {
            "model_name": answer.name or answer.model_id,
            "model_version": answer.version and str(answer.version),
            "id": self.request_id,
            "parameters": parameters,
        }
        return {name: value for name, value in envelope.items() if value is not None}


def infer_body(model: Model, header_length: str | None, body: Body) -> Reply:
    return Inference.decode(model, body.read(), header_length).run()


def model_metadata(model: Model) -> ModelMetadata:
    text = {name for name in model.features if model.design.input[name].kind in ("text", "date")}
    return ModelMetadata(
        name=model.name or model.model_id,
        versions=[str(model.version)] if model.version else [],
        platform="fitline",
        inputs=[
            TensorMetadata(name=name, datatype="BYTES" if name in text else "FP64", shape=[-1])
            for name in model.features
        ],
        outputs=[TensorMetadata(name=name, datatype="FP64", shape=[-1]) for name in _OUTPUTS],
    )


def _split(content: bytes, header_length: str | None) -> int:
    if header_length is None:
        return len(content)
    if not (header_length.isdecimal() and len(header_length) < 12) or int(header_length) > len(
        content
    ):
        raise UnreadableError(
            "invalid_tensor",
            f"{HEADER_LENGTH} must be the size of the JSON that opens the body.",
        )
    return int(header_length)


def _outputs(request: InferenceRequest, given: InferenceParameters) -> dict[str, bool]:
    if not request.outputs:
        return dict.fromkeys(_OUTPUTS if given.interval else _OUTPUTS[:1], given.binary_data_output)
    chosen = {
        output.name: output.parameters.binary_data if output.parameters else None
        for output in request.outputs
    }
    return {
        name: given.binary_data_output if binary is None else binary
        for name, binary in chosen.items()
    }

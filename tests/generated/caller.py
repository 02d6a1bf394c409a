"""Run in the generator's environment, beside the package `generated`."""

import importlib
import io
import json
import pkgutil
import sys

import generated
from generated import Client, models
from generated.api.fit import fit
from generated.api.predict import predict
from generated.types import File

for module in pkgutil.walk_packages(generated.__path__, "generated."):
    importlib.import_module(module.name)

client = Client(sys.argv[1], httpx_args={"trust_env": False})
model = fit.sync(client=client, body=models.FitRequest(x=[[1], [2], [3], [4]], y=[2, 5, 4, 9]))
bodies = [
    models.PredictRequest(model_id=model.model_id, x=[5]),
    models.PredictRequest.from_dict({"model_id": model.model_id, "data": [{"x1": 6}]}),
    models.PredictFilesBody(model_id=model.model_id, file=File(io.BytesIO(b"x1\n7\n"))),
]
print(json.dumps([predict.sync(client=client, body=body).predictions[0] for body in bodies]))

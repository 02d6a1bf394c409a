"""The command line as a whole process, large answers to /predict, and the Python client."""

import io
import json
import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

import fitline
from benchmarks.speed import services
from benchmarks.speed.measuring import Row, as_frame, race, synthetic, timed_rows
from fitline.contract.options import FitOptions, PredictOptions
from fitline.operations.fit import fit
from fitline.requests.predictions import predict_as_csv, predict_as_json
from fitline.tables.files import read_file
from fitline.tables.table import Arrays
from tests.support.server import FITLINE

INSURANCE = Path("../shared/data/real/insurance.csv").resolve()
IN_R = {
    "fit": 'm <- lm(charges ~ ., read.csv("{rows}")); print(summary(m))',
    "save": 'saveRDS(lm(charges ~ ., read.csv("{rows}")), "model.rds")',
    "predict": 'write.csv(predict(readRDS("model.rds"), read.csv("{rows}")), row.names = FALSE)',
}
IN_PYTHON = """import pandas as pd, statsmodels.formula.api as smf
rows = pd.read_csv("{rows}")
print(smf.ols("charges ~ " + " + ".join(rows.columns[:-1]), rows).fit().summary())"""
# The least that the command could take, under the settings that it gives itself.
LIBRARIES = """import gc, os
gc.disable(); os.environ["OPENBLAS_NUM_THREADS"] = "1"
import polars, pydantic.main, scipy.linalg, scipy.sparse, scipy.special, typer
gc.freeze()"""


def rows():
    yield from commands()
    yield from large_answers()
    yield from client()


def commands(rounds=7):
    if not INSURANCE.exists():
        yield Row(["`fitline fit insurance.csv`", "skipped: no ../shared/data", "", "", ""])
        return
    with tempfile.TemporaryDirectory() as folder:
        # With bytecode, as pip installs it, even where this checkout may not keep any.
        env = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
        env.setdefault("PYTHONPYCACHEPREFIX", folder)

        def run(*command):
            done = partial(subprocess.run, cwd=folder, env=env, check=True, capture_output=True)
            return lambda: done(command).stdout

        in_r = {k: run("Rscript", "-e", code.format(rows=INSURANCE)) for k, code in IN_R.items()}
        fits = {
            "Fitline": run(FITLINE, "fit", INSURANCE, "--target", "charges"),
            "Rscript": in_r["fit"],
            "statsmodels": run(sys.executable, "-c", IN_PYTHON.format(rows=INSURANCE)),
            "importing its libraries": run(sys.executable, "-c", LIBRARIES),
        }
        targets = dict.fromkeys(list(fits)[1:]) | {"Rscript": 0.33}
        yield from timed_rows("`fitline fit insurance.csv`", race(fits, rounds), targets)

        run(FITLINE, "fit", INSURANCE, "--target", "charges", "--save", "model.json")()
        in_r["save"]()
        both = {
            "Fitline": run(FITLINE, "predict", "model.json", INSURANCE),
            "Rscript": in_r["predict"],
        }
        np.testing.assert_allclose(*(pd.read_csv(io.BytesIO(one())) for one in both.values()))
        yield from timed_rows(
            "`fitline predict`, the same rows", race(both, rounds), {"Rscript": None}
        )


def large_answers(rounds=3):
    """In process, from the rows to the answer's bytes."""
    x, y = synthetic(200_000, 22)
    model = fit(Arrays(x[:5000], y[:5000]), FitOptions())
    intercept, *slopes = (row.estimate for row in model.result().coefficients)

    def explained():
        parts = pd.DataFrame(x * slopes, columns=model.features).assign(Intercept=intercept)
        return parts.to_json(orient="records", double_precision=15)

    def ours():
        return predict_as_json(model, Arrays(x), PredictOptions(explain=True)).content

    last = [
        json.loads(text[text.rindex("{") :].rstrip("]}") + "}")
        for text in (ours().decode(), explained())
    ]
    np.testing.assert_allclose(*([row[term] for term in last[0]] for row in last), atol=1e-12)
    times = race({"Fitline": ours, "pandas": explained}, rounds)
    yield from timed_rows("`explain`, 200,000 × 22, as JSON", times, {"pandas": None})

    x, y = synthetic(1_000_000, 6)
    model = fit(Arrays(x[:5000], y[:5000]), FitOptions())
    intercept, *slopes = (row.estimate for row in model.result().coefficients)
    file = (
        as_frame(x.round(3), np.char.zfill(np.arange(len(x)).astype(str), 8)).write_csv().encode()
    )
    options = PredictOptions(keep=["*"])

    def added():
        frame = pd.read_csv(io.BytesIO(file), dtype={"y": str})
        return frame.assign(prediction=intercept + frame[model.features] @ slopes).to_csv(
            index=False
        )

    runners = {
        "Fitline": lambda: predict_as_csv(model, read_file(file, options), options),
        "pandas": added,
    }
    yield from timed_rows(
        "`keep=*`, a CSV file of 1,000,000 × 7", race(runners, rounds), {"pandas": 2}
    )


def client(sizes=((500, 30), (200_000, 3))):
    """Beside httpx and the stock service, from a frame to the parsed answer."""
    with (
        services.ours() as server,
        services.stock() as stock,
        fitline.Client(server.url) as ours,
        httpx.Client(base_url=stock, timeout=None, trust_env=False) as http,
        warnings.catch_warnings(action="ignore"),
    ):

        def stock_fit(frame):
            text = (
                frame.to_csv(index=False) if isinstance(frame, pd.DataFrame) else frame.write_csv()
            )
            return http.post(
                "/fit/file", files={"file": text.encode()}, data={"target": "y"}
            ).json()

        def stock_predict(model_id, frame):
            body = {"model_id": model_id, "X": frame.to_numpy().tolist()}
            return http.post("/predict", json=body).json()["predictions"]

        for n_rows, rounds in sizes:
            polars = as_frame(*synthetic(n_rows, 10))
            for library, frame in (("pandas", polars.to_pandas()), ("polars", polars)):
                fits = {
                    "Fitline": partial(ours.fit, frame, target="y"),
                    "stock": partial(stock_fit, frame),
                }
                work = f"Client, {library}: fit {n_rows:,} × 10"
                yield from timed_rows(work, race(fits, rounds), {"stock": None})
                model, theirs = (one() for one in fits.values())
                for new in (frame[model.features].head(n) for n in (1, n_rows)[n_rows > 500 :]):
                    both = {
                        "Fitline": lambda model=model, new=new: model.predict(new).predictions,
                        "stock": partial(stock_predict, theirs["model_id"], new),
                    }
                    np.testing.assert_allclose(*(one() for one in both.values()), atol=1e-9)
                    work = f"Client, {library}: predict {len(new):,} × 10"
                    yield from timed_rows(work, race(both, rounds), {"stock": None})

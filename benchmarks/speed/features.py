"""Each family, kind of term and route over HTTP, on a synthetic table of customers.

Fitline and `feature_peers.py` get the same request, and must agree on one figure of the answer.
Where a case has several peers, the fastest is shown.
"""

import io
import re
import time
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from pathlib import Path

import httpx
import numpy as np
import orjson
import polars as pl
from scipy import special

from benchmarks.speed import services
from benchmarks.speed.measuring import Row, duration, race, timed_rows

SMALL, LARGE = 1000, 200_000
INSURANCE = Path("../shared/data/real/insurance.csv")
NUMBERS = "age + income + score + tenure + visits"
PLAIN = f"{NUMBERS} + region + plan"
LIBRARIES = {"glum": "glum", "splines": "scikit-learn", "boosting": "boosting", "move": "pickle"}
LIBRARIES |= {"infer": "numpy"}
MODELS = {
    "linear": {"formula": f"spend ~ {PLAIN}"},
    "numbers": {"formula": f"spend ~ {NUMBERS}"},
    "logistic": {"formula": f"left ~ {PLAIN}", "family": "binomial"},
    "curved": {"formula": "spend ~ ns(age, 4) + income * plan + month(day)"},
    "shops": {"formula": f"spend ~ {NUMBERS} + shop"},
    "absorbed": {"formula": f"spend ~ {NUMBERS} | shop"},
    "smooth": {"formula": "spend ~ s(age) + income + region"},
    "groups": {"formula": f"spend ~ {NUMBERS}", "by": "region"},
}
MANY_LEVELS = ("shops", "absorbed")  # statsmodels would write out every level's column


@dataclass
class Case:
    work: str
    route: str
    fields: dict
    peers: list[str]  # functions in `feature_peers.py`
    figure: str  # its path in the answer
    sizes: tuple[int, ...] = (SMALL, LARGE)
    sent: str = "file"  # or `csv` to be answered in CSV too, `json`, `tensor` or `nothing`
    within: float = 1e-5


def fit(work, formula, peers=("fit_statsmodels", "fit_glum"), *, within=1e-5, **options):
    figure = "metrics.deviance" if "family" in options else "metrics.rss"
    sizes = options.pop("sizes", (SMALL, LARGE))
    return Case(work, "/fit", {"formula": formula, **options}, peers, figure, sizes, "file", within)


def predict(work, model, sizes, sent, within=1e-5, **options):
    peers = ["predict"] if options else ["predict_glum", "predict"][: 2 - (model in MANY_LEVELS)]
    # No two ways to calibrate give the same ends.
    figure = "upper" if options and options != CALIBRATED else "predictions"
    fields = {"model_id": model, **options}
    return Case(f"`/predict`, {work}", "/predict", fields, peers, figure, sizes, sent, within)


GLUM, BOTH, BATCH = ["fit_glum"], (SMALL, LARGE), (LARGE,)
LINEAR, LOGISTIC = {"model_id": "linear"}, {"model_id": "logistic"}
CLASSICAL = {"interval": "prediction", "interval_method": "classical"}
CALIBRATED = {"interval": "prediction", "interval_method": "calibrated"}
RIDGE, LASSO = {"solver": "ridge", "alpha": 0.01}, {"solver": "lasso", "within": 0.01}
CASES = [
    fit("Logistic", f"left ~ {PLAIN}", family="binomial"),
    fit("Poisson", f"claims ~ {PLAIN}", family="poisson"),
    fit("Gamma", f"cost ~ {PLAIN}", family="gamma"),
    fit("Poisson, 300 levels", f"claims ~ {PLAIN} + shop", GLUM, family="poisson", sizes=BATCH),
    fit("Poisson ridge", f"claims ~ {PLAIN}", GLUM, family="poisson", within=1e-3, **RIDGE),
    fit("Tuned logistic lasso", f"left ~ {PLAIN}", GLUM, family="binomial", sizes=(5000,), **LASSO),
    fit("`poly`", "spend ~ poly(age, 3) + income + region"),
    fit("`ns`", "spend ~ ns(age, 4) + income + region", within=1e-3),
    fit("`s()`", "spend ~ s(age) + s(income) + s(score) + region", ["fit_splines"], within=0.03),
    fit("Interactions", "spend ~ (age + income + score) * region + region * plan"),
    fit("Dates", "spend ~ age + year(day) + month(day) + weekday(day)"),
    fit("300 levels", f"spend ~ {PLAIN} + shop", GLUM, sizes=BATCH),
    Case("`auto`", "/fit", {"target": "spend", "auto": True, "test_size": 0.2}, ["fit_boosting"],
         "test_metrics.rmse", (5000, LARGE), within=0.1),
    predict("JSON", "linear", (1, *BOTH), "json"),
    predict("CSV", "linear", BOTH, "csv"),
    predict("CSV, confidence", "linear", BATCH, "csv", interval="confidence"),
    predict("JSON, classical interval", "linear", (1, *BOTH), "json", **CLASSICAL),
    predict("JSON, calibrated interval", "linear", (1, *BOTH), "json", **CALIBRATED),
    predict("logistic, confidence", "logistic", (1, LARGE), "json", interval="confidence"),
    predict("spline and date", "curved", (1, LARGE), "json", within=0.01),
    predict("300 levels", "shops", (1, LARGE), "json"),
    predict("absorbed effects", "absorbed", (1,), "json"),
    predict("`s()`", "smooth", (1,), "json", within=0.01),
    predict("`by`", "groups", (1, LARGE), "json"),
    Case("`POST /metrics`", "/metrics", LINEAR, ["score"], "mae"),
    Case("`POST /metrics`, logistic", "/metrics", LOGISTIC, ["score"], "auc", within=1e-4),
    Case("`POST /diagnostics`", "/diagnostics", LINEAR, ["diagnose_rows"], "cooks_distance",
         (20_000,)),
    Case("`GET /diagnostics`, asked again", "/diagnostics?", LINEAR, ["diagnose"],
         "residuals.durbin_watson", (0,), "nothing"),
    Case("`/effects`, an average slope", "/effects", LOGISTIC | {"variable": "age"}, ["effects"],
         "slopes.0.std_error", (20_000,), within=1e-3),
    Case("`/compare`", "/compare", {"model_ids": ["numbers", "linear"]}, ["compare"],
         "f_tests.0.f_statistic", (0,), "nothing"),
    Case("Append", "/models/{id}/append", LINEAR, ["append"], "metrics.rss"),
    Case("Export and import", "/models/{id}/export", LINEAR, ["move"], "coefficients.0.estimate",
         (0,), "nothing"),
    Case("v2, a JSON tensor", "/v2/models/{id}/infer", {"model_id": "numbers"}, ["infer"],
         "outputs.0.data", (1, LARGE), "tensor"),
]  # fmt: skip
TRAINED_ON = 20_000


@cache
def customers(n: int) -> pl.DataFrame:
    """Skewed and correlated numbers, uneven categories, and a curve that a line misses."""
    draw = np.random.default_rng(n)
    age, score = draw.uniform(18, 80, n).round(2), draw.normal(size=n).round(3)
    income = (np.exp(draw.normal(3 + age / 100, 0.4))).round(2)
    region, plan = draw.choice(6, n, p=[0.3, 0.25, 0.2, 0.1, 0.1, 0.05]), draw.integers(3, size=n)
    shop, days = (300 * draw.random(n) ** 2).astype(int), draw.integers(1100, size=n)
    signal = np.sin(age / 15) / 2 + income / 100 + score / 4 + region / 10 - plan / 5
    signal += np.sin(shop) / 10
    columns = {"age": age, "income": income, "score": score, "tenure": draw.integers(120, size=n)}
    columns |= {"visits": draw.poisson(4, n), "day": np.datetime64("2022-01-01") + days}
    for name, codes in {"region": region, "plan": plan, "shop": shop}.items():
        columns[name] = np.char.add(name[0], np.char.zfill(codes.astype(str), 3))
    return pl.DataFrame(columns).with_columns(
        spend=(100 + 20 * signal + draw.normal(0, 8, n)).round(2),
        left=draw.binomial(1, special.expit(signal - 1)),
        claims=draw.poisson(np.exp(signal - 0.5)),
        cost=(draw.gamma(3, np.exp(signal) * 40) + 0.01).round(2),
    )


def encoded(case: Case, n: int, fields: dict) -> dict:
    """The body and the headers, made before the clock starts. It has only the columns needed."""
    model = MODELS.get(case.fields.get("model_id"), MODELS["linear"] | case.fields)
    target, *names = re.findall(r"\w+", f"{model['formula']} {model.get('by', '')}")
    names += [target] * (case.route != "/predict" and case.sent != "tensor")
    rows = customers(max(n, SMALL)).head(n)
    rows = rows.select(name for name in rows.columns if name in names)
    if case.sent in ("file", "csv"):
        sent = {"data": fields, "files": {"file": ("rows.csv", rows.write_csv().encode())}}
    elif case.sent == "tensor":
        cells = {"shape": rows.shape, "data": rows.to_numpy().ravel().tolist()}
        sent = {"json": fields | {"inputs": [{"name": "X", "datatype": "FP64", **cells}]}}
    elif case.sent == "json":
        cells = rows.cast({pl.Date: pl.String}).to_dict(as_series=False)
        sent = {"json": fields | {"data": cells}}
    else:
        sent = {"json": fields}
    request = httpx.Request("POST", "http://unused", **sent)
    accept = "text/csv" if case.sent == "csv" else "application/json"
    headers = {"Content-Type": request.headers["content-type"], "Accept": accept}
    return {"content": request.read(), "headers": headers}


def our_call(case: Case, n: int, http: httpx.Client, ids: dict[str, str]):
    """Replies about a model are kept, so no such question is asked twice."""
    model_id = ids.get(case.fields.get("model_id"))
    path = case.route.format(id=model_id)
    if path.endswith("?"):
        asked = ({"model_id": model_id, "max_correlated": most} for most in count(50))
        return lambda: http.get(path, params=next(asked))
    if path.endswith("/export"):

        def move():
            nonlocal model_id
            exported = http.get(f"/models/{model_id}/export").content
            imported = http.post("/models/import", content=exported)
            model_id = imported.json()["model_id"]
            return imported

        return move
    return partial(http.post, path, **encoded(case, n, {} if "{id}" in case.route else case.fields))


def figure_of(case: Case, response: httpx.Response):
    assert response.is_success, response.text
    if case.sent == "csv":
        return pl.read_csv(io.BytesIO(response.content))[:, -1]
    found = orjson.loads(response.content)
    for key in case.figure.split("."):
        found = found[int(key) if key.isdigit() else key]
    return found


def contenders(case: Case, n: int, ours: httpx.Client, theirs: httpx.Client, ids: dict[str, str]):
    """Fitline and its fastest peer, once all are seen to agree."""
    call, body = our_call(case, n, ours, ids), encoded(case, n, case.fields)
    expected, seconds = figure_of(case, call()), {}
    for peer in case.peers:
        for _ in range(1 if n == LARGE else 3):
            started = time.perf_counter()
            response = theirs.post(f"/{peer}", **body)
            seconds[peer] = time.perf_counter() - started
        np.testing.assert_allclose(figure_of(case, response), expected, case.within, 1e-12)
    best = min(seconds, key=seconds.get)
    library = LIBRARIES.get(best.rpartition("_")[2], "statsmodels")
    return {"Fitline": call, library: partial(theirs.post, f"/{best}", **body)}


def train(ours: httpx.Client, theirs: httpx.Client) -> dict[str, str]:
    """Fitline's models go by name, but an append or an import must not move the name."""
    ids = {}
    for name, fields in MODELS.items():
        case = fit(name, **fields)
        body = encoded(case, TRAINED_ON, fields | {"name": name})
        for http, path in ((ours, "/fit"), (theirs, "/fit_glum"), (theirs, "/fit_statsmodels")):
            if name not in MANY_LEVELS or path != "/fit_statsmodels":
                http.post(path, **body).raise_for_status()
        ids[name] = ours.post("/fit", **encoded(case, TRAINED_ON, fields)).json()["model_id"]
    return ids


def rows(cases=CASES):
    with (
        services.ours() as server,
        services.stock("feature_peers") as url,
        httpx.Client(base_url=url, timeout=None, trust_env=False) as theirs,
    ):
        ids = train(server.http, theirs)
        for case in cases:
            for n in case.sizes:
                runners = contenders(case, n, server.http, theirs, ids)
                work = case.work + (f", {n:,} row{'s' * (n > 1)}" if n else "")
                times = race(runners, 3 if n > SMALL else 11)
                yield from timed_rows(work, times, {list(runners)[1]: None})
        if INSURANCE.exists():
            yield report(server.http)


def report(http: httpx.Client) -> Row:
    sent = {"data": {"target": "charges"}, "files": {"file": INSURANCE.read_bytes()}}
    paths = [http.post("/fit", **sent).json()["links"]["report"] for _ in range(6)]
    first, again = (
        race({"": lambda left=left: http.get(next(left)).raise_for_status()}, 5)[""]
        for left in (iter(paths), iter(paths))
    )
    met, shown = first <= 0.4, f"{duration(first)}; asked again, {duration(again)}"
    return Row(
        ["The report of `insurance.csv`", shown, "", "", f"0.4 s{' **missed**' * (not met)}"], met
    )

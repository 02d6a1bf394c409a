"""Synthetic requests for models of every shape."""

from datetime import date, timedelta
from functools import cache
from xml.etree import ElementTree

import numpy as np

from fitline.contract.options import FitOptions
from fitline.operations.fit import fit
from fitline.tables.json_table import table_from_json

AWKWARD_NAMES = [
    "<script>alert(1)</script>",
    r"$\frac$",
    'it\'s "$(touch made)" `touch made`',
    "bell\x07\x1b[31m\u202eline\nJSON\nend",
    "W" * 300,
    "価格と面積",
]

_random = np.random.default_rng(7)
N = 120
X, Z, NOISE = _random.uniform(1, 9, N), _random.normal(size=N), _random.normal(size=N)
Y = 3 + 2 * X + NOISE
GROUP = np.resize(["a", "b", "_c"], N)
DAYS = [str(date(2021, 1, 1) + timedelta(days=9 * row)) for row in range(N)]
_WALKS = _random.normal(size=(40, 401)).cumsum(axis=1)
_MANY = _random.normal(size=(2, 3000))


def request(formula=None, options=None, **columns):
    data = {name: np.asarray(cells).tolist() for name, cells in columns.items()}
    return {
        "data": data,
        **({"formula": formula} if formula else {"target": "y"}),
        **(options or {}),
    }


SHAPES = {
    "line": request(x=X, y=Y),
    "plane": request(x=X, z=Z, y=Y + Z, options={"test_size": 0.2, "cv": 5}),
    "groups": request("y ~ x * g", x=X, g=GROUP, y=Y + 9 * (GROUP == "b")),
    "coded groups": request("y ~ x + C(k) + C(b)", x=X, k=np.resize([4, 6, 8], N), b=Z > 0, y=Y),
    "pooled groups": request(
        "y ~ x + C(k)", {"min_level_count": 5}, x=X, k=[7, 9, *np.resize([1, 2], N - 2)], y=Y
    ),
    "categories only": request(g=GROUP, y=Y),
    "boolean": request(b=X > 5, y=Y),
    "no intercept": request("y ~ 0 + x", x=X, y=Y),
    "intercept only": request("y ~ 1", y=Y),
    "aliased": request(x=X, twice=2 * X, z=Z, y=Y),
    "constant feature": request(x=np.full(N, 2.0), y=Y),
    "exact": request(x=X, y=1 + 2 * X),
    "constant target": request(x=X, y=np.full(N, 5.0)),
    "two rows": request(x=[1, 2], y=[3, 5]),
    "four rows": request(x=[1, 2, 3, 4], y=[3, 5, 6, 9]),
    "log target": request("log(y) ~ log(x)", x=X, y=X**2 * np.exp(NOISE / 9)),
    "pole": request("y ~ I(1/x)", x=[-2, -1, 1, 2] * 5, y=Y[:20]),
    "gap in the domain": request("y ~ sqrt(x^2 - 1)", x=[-3, -2, 2, 3] * 5, y=Y[:20]),
    "weights": request("y ~ x", {"weights": "w"}, x=X, w=1 / X, y=Y),
    "dates": request(day=DAYS, y=np.arange(N) + NOISE),
    "date target": request(x=np.arange(N) + NOISE, y=DAYS),
    "last date": request(day=[*DAYS[1:], "9999-12-31"], y=Y),
    "huge and tiny": request(x=1e-30 * X, z=1.7e9 + Z, y=1e40 * Y),
    "sgd": request(x=X, z=Z, y=Y, options={"solver": "sgd"}),
    "exact descent": request(x=X, y=2 * X, options={"solver": "batch"}),
    "unconverged": request(
        x=X, z=Z, y=Y, options={"solver": "batch", "learning_rate": 1e-3, "max_epochs": 5}
    ),
    "lasso": request(x=X, z=Z, y=Y, options={"solver": "lasso"}),
    "no rows": request(x=X, y=Y, options={"keep_sample": False}),
    "no rows, two features": request(x=X, z=Z, y=Y, options={"keep_sample": False}),
    "1,000 levels": request(
        g=[f"shop {row % 1000}" for row in range(3000)], x=_MANY[0], y=_MANY.sum(axis=0)
    ),
    "20 columns": request(
        **{f"measurement {j}": _WALKS[:, 20 * j] for j in range(20)}, y=_WALKS[:, 9]
    ),
    "401 columns": request(
        **{f"{900 + 2 * j} nm": column for j, column in enumerate(_WALKS.T)},
        y=_WALKS[:, 200] + NOISE[:40],
        options={"solver": "pls"},
    ),
    "smooth": request("y ~ s(x)", x=X, y=np.sin(X) + NOISE / 4),
    "smooths": request(
        "y ~ s(x, z) + s(x):g + s(C(k)) + s(g, C(k)) + s(day) + month(day)",
        **{"x": X, "z": Z, "g": GROUP, "k": np.resize([1, 2, 3, 4], N), "day": DAYS},
        y=np.sin(X) * Z + Y,
    ),
    "idle smooths": request("y ~ s(c) + s(b) + s(g)", c=np.ones(N), b=X > 5, g=GROUP, y=np.ones(N)),
    "smooth ridge": request("log(y) ~ s(x * z) + x", {"solver": "ridge"}, x=X, z=Z, y=Y),
    "awkward smooths": request("y ~ s(x, g)", x=X, g=AWKWARD_NAMES * (N // 6), y=Y),
    "awkward features": request(
        **dict(zip(AWKWARD_NAMES, _random.normal(size=(6, N)), strict=True)), y=Y
    ),
    "awkward levels": {
        "data": {
            AWKWARD_NAMES[0]: Y.tolist(),
            AWKWARD_NAMES[1]: X.tolist(),
            AWKWARD_NAMES[2]: AWKWARD_NAMES * (N // 6),
        },
        "target": AWKWARD_NAMES[0],
    },
}


def fitted(body):
    options = FitOptions(**{name: value for name, value in body.items() if name != "data"})
    return fit(table_from_json(body["data"], options), options)


@cache
def shape(name):
    return fitted(SHAPES[name])


def texts(svg):
    """All that an SVG has written on it."""
    return [text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")]

"""Every kind of term and model, in every database, on ordinary rows and on hostile ones."""

import gzip
import itertools
import json
import math
import typing
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from fitline.contract.options import SOLVERS
from fitline.contract.sql import SqlOptions
from fitline.design.expression import Expression, Operation
from fitline.design.terms import KINDS
from fitline.design.terms.basis import VALUE, Basis
from fitline.engine.families.family import FAMILIES
from fitline.errors import InvalidError
from fitline.model import storage
from fitline.operations.sql import to_sql
from tests.fitting.test_seams import Hinge
from tests.sql.databases import check, listed
from tests.support.fitting import fit

N = 400
STORED = Path(__file__).resolve().parents[1] / "model"


def synthetic_rows(n, seed):
    draw = np.random.default_rng(seed)
    x, z = draw.uniform(0.5, 9, n), draw.normal(size=n)
    g, shop = draw.choice(["north", "South", "east end"], n), draw.integers(60, size=n)
    signal = 0.2 * x + np.sin(x) * z / 3 + (g == "north") + shop % 7 / 10
    start = datetime(2022, 1, 1)
    times = [start + timedelta(minutes=int(one)) for one in draw.integers(1_500_000, size=n)]
    return listed(
        {
            "x": x,
            "z": z,
            "k": draw.integers(1, 6, n),
            "g": g,
            "shop": [f"shop {one}" for one in shop],
            "flag": draw.random(n) < 0.4,
            "d": [one.isoformat() for one in times],
            "y": np.exp(signal / 2 + draw.normal(0, 0.1, n)),
            "count": draw.poisson(np.exp(signal / 2)),
            "won": draw.logistic(size=n) < signal - 1.5,
        }
    )


TRAINING = synthetic_rows(N, 0)
GAPPY = {
    name: [None if at % 17 == place and place < 7 else cell for at, cell in enumerate(cells)]
    for place, (name, cells) in enumerate(TRAINING.items())
}
EXTREMES = [0.0, -1.0, -2.5, 1e-12, 5.0, 1000.0, -1000.0, 1e30, 2e100, 1e300, math.inf, None]
ODD = {
    "x": [*EXTREMES, 5e-324, -1e-170, math.nan],
    "z": [*EXTREMES, 1e-140],
    "k": [0, 7, -3, None],
    "g": [" north ", "NORTH", "south.", "East \t End", "west", "", "NA", None],
    "shop": ["SHOP 3", "shop 99", None],
    "flag": [None],
    "d": ["2024-02-29", "1969-12-31T23:59:59", "2023-02-29", "2023-01-01 24:00", "soon", None],
}


def new_rows(model):
    """Fresh ones, and then each feature's odd values in turn."""
    fresh = synthetic_rows(25, 1)
    rows = {name: fresh[name] for name in model.features or ["x"]}
    for name in model.features:
        for at, value in enumerate(ODD[name]):
            for other, cells in rows.items():
                cells.append(value if other == name else cells[at])
    return rows


FORMULAS = [
    "y ~ 1",
    "y ~ x + z + k + g + flag + d",
    "y ~ 0 + g + x:I(z > 0)",
    "y ~ poly(x, 4) + I(z^2) + I((x - 3)^3) + scale(k) + scale(z, scale = FALSE):k",
    "y ~ log(x) + log1p(z^2) + sqrt(x) + exp(z) + abs(z) + sin(2 * pi * x) + cos(-z)",
    "y ~ log1p(x) + I(log2(k) >= 2) + I(log10(x) >= 3) + log10(k)",
    "y ~ I(1/k) + I(k/2) + I(z/x) + I(1/3 * x - z) + I((k > 2)/((k > 1) + 1))",
    "y ~ I(x^z) + I(2^z) + I(x^-1.5) + I((k - 3)^k)",
    'y ~ I(x > 5 | z < 0) + I(k == 2 & z >= 0) + I(!flag) + I(k != 3) + I(g != "south" & x <= 4)',
    'y ~ I(g %in% c("north", "east end")) + I(k %in% c(1, 5)) + I((x - 5) * (x > 5)) + I(k & z)',
    "y ~ x + offset(log(k)) + offset(z)",
    "y ~ year(d) + quarter(d) + weekday(d) + hour(d) + sin(hour(d))",
    'y ~ relevel(month(d), ref = "Jul") + C(year(d)) + I(d >= "2023-03-31 14:00")',
    "y ~ cut(x, c(0, 2, 5, 10, 2000)) + cut(z, c(-Inf, 0, Inf), right = FALSE)",
    "y ~ cut(k, c(1, 3, 5), include.lowest = TRUE) + cut(x, c(0, 5, 1000), right = FALSE)",
    'y ~ C(k) + C(g, "north"):C(flag) + C(x > 5)',
    "y ~ C(log(k)) + x",
    "y ~ ns(x, 4) * g + ns(z, knots = c(0, 0, 1))",
    "y ~ s(x) + s(z, k=60) + s(g)",
    "y ~ s(x):g + g + s(x, z)",
    "y ~ s(x, shop) + s(z):k",
    "y ~ x * g * C(k) + poly(z, 2):g",
    "y ~ shop * x + g",
    "y ~ x | shop + k",
    "y ~ ns(x, 2) + g | flag^k + shop",
]


@cache
def model_of(formula):
    return fit(TRAINING, formula)


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_formula(databases, formula):
    model = model_of(formula)
    check(databases, model, new_rows(model))


def test_the_formulas_hold_every_kind_of_term_and_every_operation():
    specs = [model_of(formula).design for formula in FORMULAS]
    variables = [variable for spec in specs for variable in spec.used_variables.values()]
    assert {type(variable) for variable in variables} == set(KINDS.values())
    used = {part.operation for variable in variables for part in variable.expression.parts()}
    assert used == set(typing.get_args(Operation))


def test_no_mix_of_extremes_ends_the_query(databases):
    sizes = [5e-324, 1e-300, 1e-160, 1e-120, 1e-9, 1.0, 720.0, 1e99, 1e160, 1.79e308, math.inf]
    x, z = zip(*itertools.product([0.0, *sizes, *(-one for one in sizes)], repeat=2), strict=True)
    models = [model for model in map(model_of, FORMULAS) if {"x", "z"} <= set(model.features)]
    models.append(fit(TRAINING, "log1p(y) ~ I(x * z * x / z + z) + x:z", scale="original"))
    models.append(fit(TRAINING, "1/y ~ 0 + log1p(x) + offset(z/x)"))
    models.append(fit(TRAINING, "count ~ x + log2(abs(z))", family="poisson"))
    usual = {name: cells[:1] * len(x) for name, cells in TRAINING.items()}
    for database in databases:
        database.load(usual | {"x": x, "z": z})
        for model in models:
            assert all(one is None or math.isfinite(one) for one in database.predictions(model))


MIXED = 'y ~ log(x) + z * g + C(k) + flag + month(d) + I(shop == "shop 3") + cut(x, c(0, 5, 10))'


@pytest.mark.parametrize(
    ("rows", "formula", "fitted", "asked"),
    [
        (GAPPY, MIXED, {"missing": "fill"}, {}),
        (GAPPY, "y ~ d + s(g) + I(hour(d) > 9) + C(flag)", {"missing": "fill"}, {}),
        (TRAINING, MIXED, {"missing": "fill"}, {}),
        (TRAINING, MIXED, {}, {"unseen": "average"}),
        (TRAINING, "y ~ shop:x + g:C(k)", {"missing": "fill"}, {"unseen": "average"}),
        (TRAINING, "y ~ s(shop) + x", {}, {"unseen": "skip"}),
        (TRAINING, "y ~ shop + C(k) + hour(d)", {"min_level_count": 8}, {}),
        (TRAINING, "y ~ log(x) + d + C(k)", {"clip": {"x": [1, 8], "k": [None, 4]}}, {}),
        (TRAINING, "y ~ year(d)", {"clip": {"d": ["2023-01-01", None]}}, {}),
        (
            TRAINING,
            "y ~ x + k + g",
            {"na_values": {"k": ["-3"], "g": ["west"]}, "missing": "fill"},
            {},
        ),
        (TRAINING, "y ~ x + z + k + I(2 * x)", {"select": "bic", "weights": "count"}, {}),
        (TRAINING, "log(y) ~ x + g", {"scale": "original_mean"}, {}),
        (TRAINING, "log(y) ~ x + g", {"scale": "original_mean"}, {"scale": "model"}),
        (TRAINING, "log10(2 * y + 1) ~ x + offset(z)", {}, {"scale": "original"}),
        (TRAINING, "log1p(y) ~ 0 + x", {}, {"scale": "original"}),
        (TRAINING, "log2(y) ~ x", {}, {"scale": "original_mean"}),
        (TRAINING, "sqrt(y) ~ x", {}, {"scale": "original"}),
        (TRAINING, "sqrt(y) ~ x", {}, {"scale": "original_mean"}),
        (TRAINING, "1/y ~ x", {}, {"scale": "original"}),
        (TRAINING, "exp(y) ~ x", {}, {"scale": "original"}),
        (TRAINING, "scale(y) ~ x", {}, {"scale": "original_mean"}),
        (TRAINING, "won ~ s(x) + g", {"family": "binomial"}, {}),
        (TRAINING, "won ~ x + g", {"family": "binomial"}, {"scale": "link"}),
        (TRAINING, "count ~ x + offset(log(k))", {"family": "poisson", "solver": "lasso"}, {}),
        (TRAINING, "y ~ ns(x, 3)", {"family": "gamma"}, {}),
        (TRAINING, None, {"auto": True, "features": ["x", "z", "g", "shop", "d"]}, {}),
        (TRAINING, "y ~ x + g", {"by": ["shop"]}, {}),
        (TRAINING, "y ~ ns(x, 2)", {"by": ["g", "k"], "solver": "ridge"}, {"unseen": "average"}),
        (TRAINING, "log(y) ~ x", {"by": ["shop"], "scale": "original_mean"}, {"unseen": "average"}),
        (TRAINING, "sqrt(y) ~ x", {"by": ["flag"], "missing": "fill"}, {"scale": "original_mean"}),
        (GAPPY, "y ~ x", {"by": ["g", "k"], "missing": "fill"}, {}),
        (GAPPY, "y ~ x | g^k + shop", {"missing": "fill"}, {"unseen": "average"}),
        (TRAINING, "y ~ x | g^k + shop", {"missing": "fill"}, {}),
    ],
)
def test_an_option(databases, rows, formula, fitted, asked):
    model = fit(rows, formula, **fitted)
    check(databases, model, new_rows(model), **asked)


def test_every_family_has_one_of_the_links_that_are_tested():
    assert {family.link_name for family in FAMILIES.values()} == {"log", "logit"}


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_solver(databases, solver):
    model = fit(TRAINING, "y ~ x + z + C(k)", solver=solver)
    check(databases, model, new_rows(model))


@pytest.mark.parametrize("unseen", ["error", "average"])
def test_levels_that_training_never_connected(databases, unseen):
    half = [int(shop.split()[1]) % 2 for shop in TRAINING["shop"]]
    rows = TRAINING | {
        "k": [k % 2 + 1 + 2 * side for k, side in zip(TRAINING["k"], half, strict=True)]
    }
    model = fit(rows, "y ~ x | shop + k + g")
    new = {"x": [1.0] * 4, "shop": ["shop 0"] * 4, "k": [1, 3, 9, 4], "g": ["north"] * 3 + ["new"]}
    found = check(databases, model, new, unseen=unseen)
    assert (found[1] is None) == (unseen == "error")


def test_terms_that_cancel_round_as_in_predict(databases):
    years = np.linspace(1990, 2025, 80)
    model = fit({"x": years, "y": np.sin(years / 5)}, "y ~ poly(x, 4)")
    check(databases, model, {"x": years + 0.25})


def test_the_deepest_formula_and_the_highest_power(databases):
    nested = "x"
    for function in ["log1p", "sqrt", "exp"] * 7:
        nested = f"{function}({nested})"
    model = fit(TRAINING, f"y ~ {nested} + I(z^20) + I({' * '.join(['cos(x)'] * 25)})")
    check(databases, model, new_rows(model))


@pytest.mark.parametrize("name", ["components", "descent", "rich", "wide"])
def test_a_model_of_format_1(databases, name):
    model = storage.load((STORED / "format_1" / f"{name}.json").read_bytes())
    recorded = json.loads((STORED / "format_1" / "answers.json").read_text())
    rows = recorded["rows"]
    check(databases, model, {name: [row[name] for row in rows] for name in model.features})


def test_imported_models_of_format_2(databases):
    recorded = json.loads(gzip.decompress((STORED / "format_2" / "kinds.json.gz").read_bytes()))
    for kind in recorded["kinds"].values():
        check(databases, storage.load(kind["export"].encode()), recorded["rows"])


@pytest.mark.parametrize(
    ("formula", "fitted"),
    [("1/y ~ s(x) + shop", {"min_level_count": 6}), ("y ~ x | shop", {}), ("y ~ x", {"by": ["g"]})],
)
def test_a_query_says_no_more_than_an_export_without_its_sums(formula, fitted):
    model = fit(GAPPY, formula, missing="fill", scale="original", **fitted)
    options = SqlOptions(dialect="sqlite", table="rows", unseen="average")
    assert to_sql(storage.load(storage.export(model, False)), options) == to_sql(model, options)


@dataclass(frozen=True)
class WrittenHinge(Hinge):
    def basis(self, choices):
        above = Expression("sum", (VALUE, Expression("number", number=-self.knot)))
        positive = Expression(">", (above, Expression("number")))
        return Basis((Expression("*", (above, positive)),))


def test_a_new_kind_of_term_needs_only_its_basis(databases, monkeypatch):
    monkeypatch.setitem(KINDS, "hinge", Hinge)
    with pytest.raises(InvalidError, match=r"hinge\(x\).* cannot be written in SQL"):
        to_sql(fit(TRAINING, "y ~ hinge(x)"), SqlOptions(dialect="sqlite", table="rows"))
    monkeypatch.setitem(KINDS, "hinge", WrittenHinge)
    model = fit(TRAINING, "y ~ x + hinge(x) * g")
    check(databases, model, new_rows(model))

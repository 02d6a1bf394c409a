"""Tiny, degenerate and extreme tables under every option: an answer, or a refusal with cause.

The causes are worked out here from the request alone, by the rules of docs/models.md.
"""

import json
import math
from collections import Counter
from functools import partial

import numpy as np
import pytest

from fitline.errors import InvalidError
from fitline.model import storage
from fitline.operations.compare import compare
from fitline.operations.diagnose import diagnose
from fitline.operations.score import training_metrics
from tests.support.fitting import DESCENT, SHRINKING, fit, predict, row_diagnostics, scored

# The columns that each formula reads, the numeric columns that each of its terms multiplies, and
# its number of coefficients, given how many levels `g` and `b` have.
FORMULAS = {
    "y ~ a": ("a", ["a"], lambda g, b: 2),
    "y ~ 1": ("", [], lambda g, b: 1),
    "y ~ a + b": ("ab", ["a", "b"], lambda g, b: 3),
    "y ~ 0 + a + b": ("ab", ["a", "b"], lambda g, b: 2),
    "y ~ a * g": ("ag", ["a"], lambda g, b: 2 * g),
    "y ~ 0 + g + a": ("ag", ["a"], lambda g, b: g + 1),
    "y ~ g": ("g", [], lambda g, b: g),
    "log1p(y) ~ poly(a, 2) + b": ("ab", ["a", "aa", "b"], lambda g, b: 4),
    "y ~ C(b) + a": ("ab", ["a"], lambda g, b: b + 1),
    "y ~ a:b + g:b": ("abg", ["ab", "b"], lambda g, b: g + 2),
    "sqrt(y) ~ .": ("abgw", ["a", "b", "w"], lambda g, b: g + 3),
}
SEEDS_A_TEST = 250


def a_column(generator, n):
    noise = generator.normal(size=n)
    shapes = [noise, np.exp(3 * noise), np.arange(n), noise > 0, np.ones(n), np.zeros(n)]
    shapes += [np.arange(n) == 0, np.round(np.abs(noise) * 30), np.arange(n) ** 2, 1.7e9 + noise]
    unit = generator.choice([1, 1e-99, 1e-30, 1e30, 1e90], p=[0.8, *[0.05] * 4])
    return shapes[generator.integers(len(shapes))] * unit


def a_request(seed):
    generator = np.random.default_rng(seed)

    def pick(*choices):
        return choices[generator.integers(len(choices))]

    n = pick(1, 2, 3, 4, 5, 8, 20, 40, 150)
    data = {name: a_column(generator, n).tolist() for name in "aby"}
    data["g"] = [f"level {k}" for k in generator.integers(0, pick(1, 2, 3, 40), n)]
    data["w"] = np.abs(a_column(generator, n)).tolist()
    for name in pick("", "", "", "a", "gy"):
        data[name][generator.integers(n)] = None
    solver = pick("ols", "ols", "ols", "ols", *DESCENT, *SHRINKING)
    options = {"formula": pick(*FORMULAS), "solver": solver, "weights": pick(None, None, "w")}
    options |= {"cv": pick(None, None, 2, 3), "test_size": pick(None, None, None, 0.3)}
    options |= {"missing": pick(None, "fill"), "min_level_count": pick(None, None, 2)}
    if solver != "ols":
        options["standardize"] = pick(None, None, False)
    if solver in DESCENT:
        options |= {"max_epochs": 30, "learning_rate": pick(None, None, 0.01, 1e300, 1e-300)}
    if solver in ("ridge", "lasso", "elastic_net"):
        options["alpha"] = pick(None, 0.1, 1e-300, 1e100)
    if solver in ("pcr", "pls"):
        options["n_components"] = pick(None, 1, 9)
    if solver not in SHRINKING:
        options["select"] = pick(None, None, None, "vif", "aic")
        options["covariance"] = pick(None, None, "hc3", "hac", "cluster")
        options["cluster"] = "g" if options["covariance"] == "cluster" else None
    new = data | {"a": a_column(generator, n).tolist(), "b": a_column(generator, n).tolist()}
    return data, options, new


def usable_rows(data, options):
    needed = {"y", options.get("cluster") or "y"}
    if options["missing"] != "fill":
        needed |= set(FORMULAS[options["formula"]][0])
    if options["formula"].endswith(".") and data["a"] == [None]:
        needed.discard("a")  # A dot leaves out an empty column.
    rows = [dict(zip(data, cells, strict=True)) for cells in zip(*data.values(), strict=True)]
    weighted = [row for row in rows if not options["weights"] or row["w"] > 0]
    return [row for row in weighted if all(row[name] is not None for name in needed)]


def count_levels(rows, name, options):
    sizes = Counter(row[name] for row in rows).values()
    common = sum(size >= (options["min_level_count"] or 1) for size in sizes)
    return common + (common < len(sizes))


def sizes_in(cells):
    return sorted(abs(cell) for cell in cells if cell is not None)


def causes_in_values(data, options):
    """The refusals that these cells warrant, in a fit or afterwards."""
    formula = options["formula"]
    largest = {name: max(sizes_in(data[name]), default=0) for name in "abwy"}
    weights = data["w"] if options["weights"] else []
    lowest_y = min((y for y in data["y"] if y is not None), default=0)
    causes = {
        "value_out_of_range": any(
            math.prod(map(largest.get, term)) > 1e100 for term in [*FORMULAS[formula][1], "y"]
        ),
        "outside_domain": (formula.startswith("sqrt") and lowest_y < 0)
        or (formula.startswith("log1p") and lowest_y <= -1),
        "invalid_weight": any(w and not 1e-50 <= w <= 1e50 for w in weights),
    }
    return {code for code, holds in causes.items() if holds}


def causes_in_a_fit(data, options):
    """The seed decides which rows `test_size` holds out, so the worst choice is allowed for."""
    columns, terms, width = FORMULAS[options["formula"]]
    rows = usable_rows(data, options)
    n_held = math.ceil(round((options["test_size"] or 0) * len(rows), 9))
    n = len(rows) - n_held
    # A category of one level still gets a coefficient, as a constant column does.
    levels = [max(min(count_levels(rows, name, options), n), 2) for name in "gb"]
    has_weight = not options["weights"] or any(data["w"])
    rate = options.get("learning_rate")
    # A robust fit needs two rows to spare, in each fold.
    spare = (width(*levels) + 2) * (2 if options["cv"] else 1) * (options["solver"] == "robust")
    sizes = Counter(row["g"] for row in rows)
    whole = options.get("cluster") and ("g" not in columns or options["formula"].endswith("."))
    clusters_needed = (options["cv"] or 2) + bool(n_held)
    if whole and n_held and rows:  # Whole clusters are held out, and may leave only the smallest.
        n = min(n, *sizes.values())

    def log_largest(name):
        """The least that the column's largest training value can be, other than zero."""
        sizes = sizes_in(row[name] for row in rows)
        return next((math.log10(size) for size in sizes[-n_held - 1 :] if size), math.inf)

    causes = {
        "no_rows": not has_weight,
        "too_many_missing": (has_weight and not rows)
        or ("a" in columns and 0 < n <= sum(row["a"] is None for row in rows)),
        "too_few_rows": rows and n < (options["cv"] or 1) + spare,
        "more_terms_than_rows": options["solver"] not in SHRINKING and 0 < n < width(*levels),
        "too_few_clusters": options.get("cluster")
        and rows
        and (0 < n <= max(sizes.values()) or (whole and len(sizes) < clusters_needed)),
        "value_out_of_range": any(sum(map(log_largest, term)) < -100 for term in [*terms, "y"]),
        "diverged": rate == 1e300 or (rate == 0.01 and options["standardize"] is False),
    }
    return {code for code, holds in causes.items() if holds} | causes_in_values(data, options)


def answer_or_none(call, causes):
    try:
        return call()
    except InvalidError as refusal:
        if refusal.code not in causes:
            raise
        return None


def a_robust_request(seed):
    data, options, new = a_request(seed)
    shared = ("formula", "weights", "cv", "test_size", "missing", "min_level_count")
    return data, {name: options[name] for name in shared} | {"solver": "robust"}, new


def is_answered(seed, request=a_request):
    """Fails on a refusal without cause, and on an answer that JSON cannot hold."""
    data, options, new = request(seed)
    model = answer_or_none(partial(fit, data, **options), causes_in_a_fit(data, options))
    if model is None:
        return False
    model = storage.load(storage.dump(model))
    twin = model.model_copy(update={"model_id": "twin"})
    answers = [model.result(), training_metrics(model), diagnose(model)]
    answers += [] if model.robust_fit else [compare([model, twin])]
    for rows in (data, new):
        causes = causes_in_values(rows, options)
        for call in (
            partial(predict, interval="prediction", explain=True),
            partial(predict, interval="confidence", scale="original_mean"),
            partial(scored, scale="original"),
            row_diagnostics,
        ):
            answers.append(answer_or_none(partial(call, model, rows, unseen="skip"), causes))
    for answer in filter(None, answers):
        json.dumps(answer.model_dump(), default=str, allow_nan=False)
    return True


@pytest.mark.parametrize("first", range(0, 4 * SEEDS_A_TEST, SEEDS_A_TEST))
def test_an_answer_or_a_refusal(first):
    answered = Counter()
    for seed in range(first, first + SEEDS_A_TEST):
        try:
            answered[a_request(seed)[1]["solver"]] += is_answered(seed)
        except Exception as error:
            error.add_note(f"Seed {seed}: {a_request(seed)[1]}")
            raise
    assert answered.total() > SEEDS_A_TEST / 2
    assert set(+answered) == {"ols", *DESCENT, *SHRINKING}


def test_a_robust_answer_or_a_refusal():
    assert sum(is_answered(seed, a_robust_request) for seed in range(150)) > 50

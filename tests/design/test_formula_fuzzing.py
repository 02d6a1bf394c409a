"""Any formula fits, and then replays, or is refused with a 422."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitline.contract.options import PredictOptions
from fitline.errors import FitlineError
from fitline.model.storage import export, load
from fitline.operations.predict_one import predict_one
from tests.support.fitting import fit, predict

GENERATOR = np.random.default_rng(0)
DATA = {name: GENERATOR.uniform(1, 2, 60).tolist() for name in ("y", "a", "unit price")}
DATA |= {
    "b": [None if row == 7 else row % 4 for row in range(60)],
    "g": [None if row == 9 else "uvw"[row % 3] for row in range(60)],
    "flag": [row % 5 < 2 for row in range(60)],
    "d": [f"{datetime(2023, 11, 1) + timedelta(hours=54 * row)}+09:00" for row in range(60)],
}


def grown(leaves, signs, wrappers, most):
    def larger(parts):
        joined = st.builds("{}{}{}".format, parts, st.sampled_from(signs), parts)
        return joined | st.builds(str.format, st.sampled_from(wrappers), parts)

    return st.recursive(leaves, larger, max_leaves=most)


VALUES = [
    "a",
    "a",
    "b",
    "b",
    "`unit price`",
    "flag",
    "d",
    "g",
    "0",
    "2",
    "1.5",
    "1e300",
    "pi",
    "TRUE",
]
VALUES += ['(g == "u")', '(g %in% c("V", "w"))', '(d > "2024-01-01")', "hour(d)", "year(d)", '"u"']
CALLS = ["", "-", "!", "log", "log10", "abs", "sin", "exp", "sqrt", "scale", "I"]
ARITHMETIC = grown(
    st.sampled_from(VALUES),
    [*"+-*/^&|<>", "==", "!=", "<=", "%in%"],
    [*(f"{name}({{}})" for name in CALLS), "scale({}, scale = FALSE)"],
    most=4,
)
MAKERS = ["I({})", "I({})", "({})", "C({})", "poly({}, 2)", "ns({}, 3)", "ns({}, knots = 1.5)"]
MAKERS += ["offset({})", "cut({}, c(-Inf, 1.5, Inf))", "cut({}, c(0, 1, 3), right = F)"]
MAKERS += ["month({})", "relevel(factor({}), ref = 1)"]
TERMS = grown(
    st.sampled_from(["a", "b", "g", ".", "0", "1", "weekday(d)", "quarter(d)"])
    | st.builds(str.format, st.sampled_from(MAKERS), ARITHMETIC),
    "+++-*:/",
    ["({})", "({})^2", "-{}"],
    most=4,
)
PIECES = [*"abdg.+-*:/^()~,=01 `'!&|<>%", "y", "2", "1e999", '"u"', "==", "%in%", "Inf", "df="]
PIECES += [f"{name}(" for name in ("log", "I", "poly", "C", "c", "ns", "cut", "scale", "offset")]
NONSENSE = st.text(max_size=20) | st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
TARGETS = st.just("y") | st.builds(str.format, st.sampled_from(["{}", "y/({})"]), ARITHMETIC)
OPTIONS = st.fixed_dictionaries(
    {},
    optional={"missing": st.just("fill"), "weights": st.none() | st.just("1/a^2") | ARITHMETIC},
)


def check(formula, options):
    try:
        model = fit(DATA, formula, **options)
    except FitlineError as error:
        status = error.status
    else:
        status, again = 422, fit(DATA, model.summary.formula, **options)
        assert again.summary.metrics.rss == pytest.approx(model.summary.metrics.rss, rel=1e-6)
        row = {name: cells[1] for name, cells in DATA.items()}
        if alone := predict_one(load(export(model)), row, PredictOptions()):
            assert alone.predictions == predict(model, [row]).predictions
    assert status == 422


@settings(max_examples=400)
@given(TARGETS, TERMS, OPTIONS)
def test_any_formula(target, terms, options):
    check(f"{target} ~ {terms}", options)


@settings(max_examples=300)
@given(NONSENSE)
def test_any_text(text):
    check(f"y ~ {text}", {})
    check("y ~ a", {"weights": text})

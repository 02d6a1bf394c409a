"""Effects of a fitted model, as JSON, beside R's emmeans and statsmodels' `get_margeff`."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import statsmodels.api as sm

from benchmarks.speed.measuring import race, synthetic, timed_rows
from fitline.contract.effects import EffectsOptions
from fitline.contract.options import FitOptions, ReadOptions
from fitline.operations.effects import effects
from fitline.operations.fit import fit
from fitline.requests.replies import as_json
from fitline.tables.files import read_file
from fitline.tables.table import Arrays

ROUNDS = 5
OTHERS = [f"c{number}" for number in range(1, 11)]
PAIRS = 'e <- emmeans(m, "{}"{}); summary(e, infer = TRUE); p <- contrast(e, "revpairwise")'
# The work, the formula, our request, and R's, which leaves its last table in `p`.
CASES = [
    ("4 means and their pairs", "y ~ x*g + z", {"variable": "g"}, PAIRS.format("g", "")),
    ("50 means and their pairs", "y ~ x + many", {"variable": "many"}, PAIRS.format("many", "")),
    (
        "4 means and their pairs, over 10 other categories",
        f"y ~ g + {' + '.join(OTHERS)}",
        {"variable": "g"},
        PAIRS.format("g", ', non.nuisance = "g"'),
    ),
    (
        "A slope for each of 4 levels",
        "y ~ x*g + z",
        {"variable": "x", "by": "g"},
        'p <- emtrends(m, "g", var = "x")',
    ),
]
IN_R = """suppressMessages(library(emmeans)); m <- lm({formula}, read.csv("{path}"))
run <- function() suppressMessages({{ {request}; summary(p, infer = TRUE) }})
errors <- run()$SE
seconds <- median(replicate({rounds}, system.time(run())[["elapsed"]]))
cat(jsonlite::toJSON(list(errors = errors, seconds = seconds), digits = NA, auto_unbox = TRUE))"""


def rows():
    generator, n = np.random.default_rng(0), 10_000
    sizes = {"g": 4, "many": 50} | dict.fromkeys(OTHERS, 4)
    columns = {name: generator.normal(size=n) for name in "xyz"}
    columns |= {c: [f"l{at:02}" for at in generator.integers(k, size=n)] for c, k in sizes.items()}
    with tempfile.TemporaryDirectory() as folder:
        pl.DataFrame(columns).write_csv(path := Path(folder) / "rows.csv")
        for work, formula, asked, request in CASES:
            model = fit(read_file(path, ReadOptions()), FitOptions(formula=formula))
            script = IN_R.format(formula=formula, path=path, request=request, rounds=ROUNDS)
            theirs = json.loads(subprocess.check_output(["Rscript", "-e", script]))
            answer, seconds = _timed(model, None, asked)
            ours = [entry.std_error for entry in answer.slopes or answer.contrasts]
            np.testing.assert_allclose(sorted(ours), sorted(theirs["errors"]), rtol=1e-8)
            times = {"Fitline": seconds["Fitline"], "emmeans": theirs["seconds"]}
            yield from timed_rows(f"`/effects`: {work}", times, {"emmeans": 2})
    yield from _average_slopes()


def _timed(model, rows, asked):
    def run():
        return effects(model, rows, EffectsOptions(**asked))

    return run(), race({"Fitline": lambda: as_json(run())}, ROUNDS)


def _average_slopes():
    """statsmodels answers for every feature at once, so Fitline is asked ten times."""
    x, y = synthetic(100_000, 10)
    won = (y > 3).astype(float)
    model = fit(Arrays(x, won), FitOptions(family="binomial"))
    peer = sm.Logit(won, sm.add_constant(x)).fit(disp=False)

    def ours():
        asked = (EffectsOptions(variable=name) for name in model.features)
        return [effects(model, Arrays(x), one).slopes[0].std_error for one in asked]

    np.testing.assert_allclose(ours(), peer.get_margeff().margeff_se, rtol=1e-6)
    times = race({"Fitline": ours, "statsmodels": peer.get_margeff}, ROUNDS)
    work = "`/effects`: 10 logistic slopes, averaged over 100,000 rows"
    yield from timed_rows(work, times, {"statsmodels": 2})

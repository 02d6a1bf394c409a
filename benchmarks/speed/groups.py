"""10,000 groups of 100 rows by 5 features, against polars-ols's coefficients alone."""

import numpy as np
import polars as pl
import polars_ols  # noqa: F401  It registers `least_squares`.

from benchmarks.speed import services
from benchmarks.speed.measuring import as_frame, race, synthetic, timed_rows
from fitline.contract.options import FitOptions
from fitline.operations.fit import fit
from fitline.tables.table import Arrays

GROUPS, ROWS, FEATURES = 10_000, 1_000_000, ["x1", "x2", "x3", "x4", "x5"]


def keys(even):
    """Shuffled. Uneven sizes are log-normal, from one row to many thousands."""
    random = np.random.default_rng(1)
    shares = np.ones(GROUPS) if even else random.lognormal(0, 1.8, GROUPS)
    sizes = 1 + (shares / shares.sum() * (ROWS - GROUPS)).round().astype(int)
    return random.permutation(np.resize(np.repeat(np.arange(GROUPS), sizes), ROWS))


def polars_ols_fit(frame):
    columns = map(pl.col, FEATURES)
    fits = pl.col("y").least_squares.ols(*columns, add_intercept=True, mode="coefficients")
    return frame.group_by("g").agg(fits)


def rows():
    with services.ours() as server:
        for even in (True, False):
            yield from _fits(server, even)


def _fits(server, even):
    (x, y), g = synthetic(ROWS, len(FEATURES)), keys(even)
    y, options = y + g % 7, FitOptions(by=["g"])
    frame, arrays = as_frame(x, y).with_columns(g=g), Arrays(np.c_[x, g], y, [*FEATURES, "g"])
    runners = {
        "Fitline": lambda: (model := fit(arrays, options), model.result())[0],
        "polars-ols": lambda: polars_ols_fit(frame),
    }
    groups, largest = runners["Fitline"]().groups, np.bincount(g).argmax()
    *slopes, intercept = polars_ols_fit(frame.filter(g=largest)).unnest("coefficients").row(0)[1:]
    ours = groups.lines.coefficients[groups.keys.find_one([str(largest)])]
    np.testing.assert_allclose(ours, [intercept, *slopes], rtol=1e-8)
    work = f"`by`, 10,000 {'even' if even else 'very uneven'} groups, 1,000,000 × 5"
    yield from timed_rows(work, race(runners, 5), {"polars-ols": 5})

    frame.write_parquet(path := server.folder / "groups.parquet")
    form = ["-F", f"file=@{path}", "-F", "target=y", "-F", "by=g"]
    runners = {
        "Fitline": lambda: services.curl(f"{server.url}/fit", *form),
        "polars-ols": lambda: polars_ols_fit(pl.read_parquet(path)),
    }
    yield from timed_rows("The same by `/fit`, from Parquet", race(runners, 5), {"polars-ols": 2})

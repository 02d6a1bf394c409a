"""Synthetic files, and the comparison of a streamed fit with the fit of the same rows in memory."""

from itertools import pairwise, zip_longest

import numpy as np
import polars as pl
import pytest

from fitline.contract.options import FitOptions
from fitline.errors import FitlineError
from fitline.operations.fit import fit
from fitline.operations.fit_source import fit_source
from fitline.streams.files import find_in_folder
from fitline.tables.files import read_file
from tests.support.fitting import everything


def sales(n=2400):
    generator = np.random.default_rng(0)
    x, z, noise = generator.normal(size=(3, n))
    shop, rows = generator.integers(0, 45, n), np.arange(n)
    # Some levels first appear in the last file, and one sorts before all the others.
    region = np.where(rows > 0.9 * n, "alps", generator.choice(["east", "north", "west"], n))
    y = np.exp(0.3 * x + shop / 50 + 0.2 * noise * (1 + (z > 0)))
    columns = {"x": x, "z": z, "shop": shop, "region": region, "firm": rows // 70, "y": y}
    gappy = pl.Series(np.where(rows % 41 == 7, np.nan, z + noise), nan_to_null=True)
    return pl.DataFrame(columns).with_columns(w=shop % 3, gappy=gappy)


def write_parts(folder, frame, kind, cuts=(0.001, 0.4, 0.4)):
    """Uneven files, one of them empty, whose columns come in changing order."""
    ends = [0, *(int(cut * len(frame)) for cut in cuts), len(frame)]
    for number, (start, end) in enumerate(pairwise(ends), 8):
        part = frame[start:end].select(frame.columns[:: 1 if number % 2 == 0 else -1])
        if kind == "csv":
            part.write_csv(folder / f"part-{number}.csv")
        else:
            part.write_parquet(folder / f"part-{number}.parquet", row_group_size=230)


def streamed(folder, pattern="*", scheduler=None, progress=None, **options):
    return fit_source(find_in_folder([pattern], folder), FitOptions(**options), scheduler, progress)


def in_memory(content, **options):
    if isinstance(content, pl.DataFrame):
        content = content.write_csv().encode()
    chosen = FitOptions(**options)
    return fit(read_file(content, chosen), chosen)


def refusal(work, *arguments, **options):
    with pytest.raises(FitlineError) as caught:
        work(*arguments, **options)
    return caught.value


def leaves(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple | np.ndarray):
        return [leaf for part in value for leaf in leaves(part)]
    return [value]


def assert_same_model(found, expected, rtol=1e-8):
    words, numbers = [], []
    for model in (found, expected):
        held = leaves([everything(model), model.state.rows_sent])
        words.append([leaf for leaf in held if not isinstance(leaf, float)])
        numbers.append([leaf for leaf in held if isinstance(leaf, float)])
    unlike = [pair for pair in zip_longest(*words) if pair[0] != pair[1]]
    assert not unlike, unlike[:3]
    np.testing.assert_allclose(*numbers, rtol=rtol, atol=rtol / 100)


def estimates(model):
    return {row.term: row.estimate for row in model.summary.coefficients}


def warning(model, code):
    """The message, or None."""
    return next((notice.message for notice in model.warnings if notice.code == code), None)

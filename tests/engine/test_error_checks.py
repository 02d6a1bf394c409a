"""The check of the errors' spread."""

import numpy as np
import pytest

from fitline.engine.blocks import Block
from fitline.engine.diagnostics.assessment import fit_sample
from fitline.engine.diagnostics.error_checks import check_spread


def test_rows_with_one_fitted_value_share_a_bin():
    generator = np.random.default_rng(0)
    x = generator.integers(2, size=(2, 1000)).astype(float)
    level = x.sum(axis=0)
    y = x[0] + 1.1 * x[1] + (0.1 + level) * generator.normal(size=1000)
    fit = fit_sample(Block(np.arange(1000), x, y, None), intercept=True)

    spread = check_spread(fit, fit.series)

    sizes = np.abs(fit.studentized)
    assert (spread.series, spread.widest) == (None, "high")
    assert spread.ratio == pytest.approx(sizes[level == 2].mean() / sizes[level == 0].mean())

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitline.design import medians


class Pieces:
    def __init__(self, values):
        self.pieces, self.passes = np.array_split(values, 3), 0

    def map(self, step):
        self.step = step
        return self

    def run(self, start):
        self.passes += 1
        whole = start()
        for piece in self.pieces:
            gathered = start()
            gathered.add(self.step(SimpleNamespace(numbers=lambda _, v=piece: v)))
            whole.merge(gathered)
        return whole


def median_of(values, most_held):
    pieces, ranges = Pieces(values), {"x": (np.nanmin(values), np.nanmax(values))}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(medians, "MOST_HELD_VALUES", most_held)
        return medians.medians(pieces, ranges, ["x"], len(values))["x"], pieces.passes


NUMBERS = st.floats(-1e300, 1e300, allow_subnormal=False) | st.sampled_from([0.0, -0.0, 1.0, 2.5])


@given(st.lists(NUMBERS, min_size=1, max_size=40), st.sampled_from([0, 4, 1000]))
def test_the_median_is_exact_however_few_values_may_be_held(values, most_held):
    found, _ = median_of(np.array([np.nan, *values]), most_held)
    assert found == pytest.approx(np.median(values), rel=0, abs=1e-320)


def test_it_takes_few_passes():
    generator = np.random.default_rng(0)
    spread, tied = (
        np.sinh(20 * generator.normal(size=100_001) + 5),
        generator.integers(0, 90, 10**5),
    )
    found, passes = median_of(spread, 1000)
    assert (found, passes <= 3) == (np.median(spread), True)
    assert median_of(tied * 1.0, 1000) == (np.median(tied), 1)

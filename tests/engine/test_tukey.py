import numpy as np
import pytest
from scipy import stats

from fitline.engine.inference import tukey


@pytest.mark.parametrize("df", [1, 2, 7, 60, 5000])
@pytest.mark.parametrize("n_means", [3, 12, 100])
def test_p_values_are_scipys(n_means, df):
    t = np.array([0.0, 0.4, -2.0, 3.5, 9.0])
    expected = stats.studentized_range.sf(np.abs(t) * np.sqrt(2), n_means, df)
    assert tukey.p_values(t, n_means, df) == pytest.approx(expected, rel=1e-9, abs=2e-10)


@pytest.mark.parametrize("df", [200, 10**6, 2**53])
def test_a_tiny_p_value_keeps_its_digits(df):
    """So far out, two pairs hardly ever pass together, and Bonferroni's bound is the answer."""
    t = np.array([25.0])
    bound = 6 * 2 * stats.t.sf(t, df)
    assert tukey.p_values(t, 4, df) == pytest.approx(bound, rel=1e-7, abs=0)


@pytest.mark.parametrize(("level", "n_means", "df"), [(0.95, 3, 68), (0.5, 40, 3), (0.999, 5, 1)])
def test_the_critical_value_leaves_the_rest_of_the_level(level, n_means, df):
    q = tukey.critical_t(level, n_means, df) * np.sqrt(2)
    assert stats.studentized_range.cdf(q, n_means, df) == pytest.approx(level, abs=1e-9)

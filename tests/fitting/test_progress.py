import numpy as np

from fitline.contract.options import FitOptions
from fitline.operations.fit import fit
from fitline.tables.table import Arrays


def test_a_fit_in_memory_counts_its_rows_and_is_unchanged_by_that():
    n, reports = 300_000, []
    generator = np.random.default_rng(0)
    rows = Arrays(generator.normal(size=(n, 5)), generator.normal(size=n))
    counted = fit(rows, FitOptions(), lambda *report: reports.append(report))
    assert counted.summary.coefficients == fit(rows, FitOptions()).summary.coefficients
    for stage in ("rows read in pass 1", "rows read in pass 2"):
        done = [done for name, done, total in reports if (name, total) == (stage, n)]
        assert (done[0], done[-1], len(done) > 2) == (0, n, True)
        assert done == sorted(done)

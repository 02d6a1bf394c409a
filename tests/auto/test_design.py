"""A trial's design gives the same products whether its columns are written out or sparse."""

from dataclasses import replace

import numpy as np
import pytest

from fitline.engine.search import design
from fitline.engine.search.design import Design
from fitline.engine.search.folds import Dealer
from fitline.engine.search.terms import Feature, Term

N = 200


def written_out(one):
    parts = []
    for block in one.blocks.values():
        plain = np.zeros((N, len(block.basis)))
        np.add.at(plain, (np.arange(N)[:, None], block.positions), block.values)
        parts.append(plain @ block.basis)
    return np.hstack(parts)


# The middle limit is crossed when the terms are added, and again when they are taken out.
@pytest.mark.parametrize("few_cells", [0, 10 * N, 1000 * N])
def test_products_are_those_of_the_plain_matrix(monkeypatch, few_cells):
    monkeypatch.setattr(design, "_FEW_CELLS", few_cells)
    monkeypatch.setattr(design, "_CELLS_A_VALUE", 0)
    generator = np.random.default_rng(0)
    x, z = (Feature(name, generator.normal(size=N)) for name in "xz")
    group = Feature("g", generator.integers(4, size=N), 4)
    dealer = Dealer(generator.normal(size=N), generator.random(N), np.arange(N), None, None, 0)
    rows = dealer.for_search(generator.random(N) < 0.8)
    plain = [Term("plain", (one,)) for one in (x, group, z)]
    smooth = [Term("smooth", (x,), 10), Term("smooth", (z, group), 5)]

    start = Design.of(rows, plain)
    grown = start.changed(plain[:1], smooth, ridge=False)
    shrunk = grown.changed(smooth, plain[:1], ridge=False)
    reweighted = grown.on(replace(rows, weights=rows.weights * generator.random(N)))

    for one in (start, grown, shrunk, reweighted):
        columns, folds = written_out(one), one.rows.folds
        weights = one.rows.weights * (folds == np.arange(5)[:, None])
        expected = np.einsum("kn,ni,nj->kij", weights, columns, columns)
        np.testing.assert_allclose(one.products, expected, atol=1e-11)
        np.testing.assert_allclose(one.moments(rows.y), weights * rows.y @ columns, atol=1e-11)
        beta = generator.normal(size=(5, columns.shape[1]))
        np.testing.assert_allclose(one.times(beta), beta @ columns.T, atol=1e-11)
        np.testing.assert_allclose(one.by_fold(beta), np.vecdot(columns, beta[folds]), atol=1e-11)

"""A family's tests of its terms, against refits by statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special

from fitline.contract.options import FitOptions
from fitline.operations.fit import fit
from fitline.tables.table import Arrays

PEERS = {
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}


@pytest.mark.parametrize("family", PEERS)
@pytest.mark.parametrize("strength", [0.0, 0.5, 6.0])
def test_each_term_gains_what_a_refit_without_it_loses(family, strength):
    draw = np.random.default_rng(0)
    x = draw.uniform(-1, 1, (400, 3)) + draw.uniform(-0.5, 0.5, (400, 1))
    eta = x @ [strength, 0.3, 0.0]
    y = {
        "binomial": draw.binomial(1, special.expit(2 * eta)),
        "poisson": draw.poisson(np.exp(eta)),
        "gamma": draw.gamma(3, np.exp(eta)),
    }[family].astype(float)

    def deviance(columns):
        model = sm.GLM(y, sm.add_constant(columns), PEERS[family])
        return model.fit(tol=1e-13, maxiter=300).deviance

    expected = [deviance(np.delete(x, at, axis=1)) - deviance(x) for at in range(3)]
    anova = fit(Arrays(x, y), FitOptions(family=family)).checks.anova
    assert [row.sum_sq for row in anova] == pytest.approx(expected, rel=1e-7, abs=1e-8)

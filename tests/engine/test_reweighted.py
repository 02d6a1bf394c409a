import pickle
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitline.engine.blocks import Block, run_pass
from fitline.engine.factor import factorise
from fitline.engine.reweighted import Reweighted, linear_predictor
from fitline.engine.solution import Line
from fitline.engine.summary import summarise


@dataclass
class OnAnotherMachine:
    blocks: list

    def run(self, start):
        first, *rest = (run_pass(pickle.loads(pickle.dumps(start)), [b]) for b in self.blocks)
        for later in rest:
            first.merge(later)
        return first


def by_nearness(line, block):
    weights = 1 / (1 + np.square(block.y - linear_predictor(block, line)))
    return replace(block, weights=weights).take(block.rows >= 10)


def test_a_pass_over_reweighted_rows_is_weighted_least_squares():
    x, y = np.random.default_rng(0).normal(size=(2, 40))
    whole = Block(np.arange(40), [x], y, weights=np.full(40, 9.0))
    source = OnAnotherMachine([whole.take(slice(at, at + 10)) for at in range(0, 40, 10)])
    line = Line.of(np.array([1.0, 0.5]), np.array([1.0, 2.0]))
    summary = summarise(Reweighted(source, partial(by_nearness, line)))
    fitted = Line.of(summary.shift, factorise(summary, True).solve())
    roots = (1 + np.square(y - (2 * x - 0.5))) ** -0.5
    expected = np.polyfit(x[10:], y[10:], 1, w=roots[10:])[::-1]
    np.testing.assert_allclose(fitted.coefficients, expected, rtol=1e-12)

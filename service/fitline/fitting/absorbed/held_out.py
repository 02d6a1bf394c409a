"""Scores on rows that the slopes and the effects never saw."""

from dataclasses import replace

import numpy as np

from fitline.design.splits import Split
from fitline.engine.absorb.effects import AVERAGED
from fitline.engine.absorb.panel import Panel
from fitline.engine.absorb.prediction import AbsorbedLine
from fitline.errors import InvalidError
from fitline.fitting.absorbed.within_fit import WithinFit
from fitline.fitting.estimation import Estimate
from fitline.fitting.preparation import Prepared
from fitline.fitting.validation import Scored, score_folds, score_test_rows


def test_scores(fit: WithinFit, found: Estimate, prepared: Prepared) -> Scored:
    if prepared.held_out is None:
        return None, []
    solution = replace(found.solution, line=AbsorbedLine(**vars(fit.line), effects=fit.effects))
    return score_test_rows(
        replace(found, solution=solution), prepared.held_out, prepared.n_held_out
    )


def cv_scores(fit: WithinFit, found: Estimate, prepared: Prepared) -> Scored:
    split, lots = prepared.split, fit.sent.folds
    if found.options.cv is None or lots is None:
        return None, []
    folds = split.fold_of(lots)
    if not np.bincount(folds[folds >= 0], minlength=split.cv).all():
        detail = f"`cv` asks for {split.cv} folds, but there are too few rows to fill them all."
        raise InvalidError("too_few_rows", f"{detail} Lower it.")
    lines = [_refitted(fit, split, fold) for fold in range(split.cv)]
    return score_folds(found, prepared.rows, split, lines, int((folds >= 0).sum()))


def _refitted(fit: WithinFit, split: Split, fold: int) -> AbsorbedLine:
    assert fit.sent.folds is not None
    rows = replace(fit.sent, clusters=None, second_clusters=None)
    rows, places = rows.where(split.trains(fit.sent.folds, fold)), []
    for codes, size in zip(rows.absorbed.values(), fit.panel.sizes, strict=True):
        present = np.bincount(codes, minlength=size) > 0
        places.append(np.where(present, np.cumsum(present) - 1, AVERAGED))
    own = [
        of_levels[codes] for of_levels, codes in zip(places, rows.absorbed.values(), strict=True)
    ]
    sizes = [int(of_levels.max()) + 1 for of_levels in places]
    panel = Panel(own, sizes, rows.weights, drops_singletons=False)
    refit = WithinFit.of(rows, panel, fit.found.options, None)
    return AbsorbedLine(**vars(refit.line), effects=refit.effects, places=places)

"""Earlier releases could shift the indicators of any category but the largest. Loading undoes it,
since coded columns have no shift."""

from dataclasses import replace

import numpy as np

from fitline.engine.bordered import dense
from fitline.engine.linalg import Matrix
from fitline.fitting.state import Robust
from fitline.model.model import Model


def without_shifted_levels(model: Model) -> Model:
    equation, state, is_coded = model.equation, model.state, np.zeros(len(model.state.shift), bool)
    for one in model.design.layout:
        is_coded[one.columns] = True
    if not (equation.shift[is_coded].any() or state.shift[is_coded].any()):
        return model
    moves = np.where(is_coded, equation.shift, 0.0)

    def moved(by_position: Matrix) -> Matrix:
        return np.concatenate([[by_position[0] - moves[:-1] @ by_position[1:]], by_position[1:]])

    if (inference := equation.inference) and (robust := inference.robust):
        inference = replace(inference, robust=Robust(moved(robust.factor), moved(robust.blind)))
    equation = replace(
        equation,
        shift=equation.shift - moves,
        theta=moved(equation.theta),
        dependencies=moved(equation.dependencies),
        hat=None if equation.hat is None else moved(dense(equation.hat)),
        inference=inference,
    )
    shift = np.where(is_coded, 0.0, state.shift)
    r = state.r if state.left_out else state.summary.shifted_to(shift).root
    state = replace(state, r=r, shift=shift)
    return Model(**model.parts | {"equation": equation, "state": state})

"""Quadratic penalties on a term's columns, each in a basis that makes it diagonal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from fitline.engine.linalg import Indices, Mask, Matrix, Vector
from fitline.engine.splines import bends

_LEAST_ROUGHNESS = 1e-12


@dataclass(frozen=True)
class Margin:
    """One variable of a penalised term."""

    basis: Matrix  # from free coefficients to those of its columns
    roughness: Vector  # of each free coefficient; zero for a straight line, and for levels
    is_curve: bool


@dataclass(frozen=True)
class Penalty:
    """θ[columns] = basis·β, at a cost of Σⱼ strengthⱼ · diagonals[j]·β²."""

    columns: Indices
    basis: Matrix
    diagonals: Matrix

    @property
    def is_free(self) -> Mask:
        return np.asarray(~self.diagonals.any(axis=0))


def curve(knots: Vector, shares: Vector) -> Margin:
    """The curves whose mean over the rows is zero: the straight one, then the bent ones."""
    line = (knots - knots[0]) / (knots[-1] - knots[0])
    line -= shares @ line
    line /= math.sqrt(line @ line)
    reflectors = np.zeros((len(knots), len(knots)), order="F")
    reflectors[:, :2], scales = lapack.dgeqrf(np.array([shares, line]).T)[:2]
    bent = lapack.dorgqr(reflectors, scales)[0][:, 2:]  # at right angles to both
    _, values, rotation = np.linalg.svd(bends(knots) @ bent)
    roughness = np.maximum(np.square(values / values.max(initial=0.0)), _LEAST_ROUGHNESS)
    basis = np.concatenate([line[:, None], bent @ rotation.T], axis=1)
    return Margin(basis, np.concatenate([[0.0], roughness]), True)


def levels(count: int) -> Margin:
    return Margin(np.eye(count), np.zeros(count), False)


def penalty(columns: Sequence[int], margins: Sequence[Margin]) -> Penalty:
    """Of the margins' product, in which the first varies fastest. Each curve has a strength for
    its bends. What does not bend has one too, unless it is a lone curve's straight line."""
    basis, diagonals = margins[0].basis, margins[0].roughness[None]
    for margin in margins[1:]:
        slower = margin.roughness.repeat(basis.shape[1])
        diagonals = np.vstack([np.tile(diagonals, len(margin.roughness)), slower])
        product = margin.basis[:, None, :, None] * basis[:, None]  # Kronecker's
        basis = product.reshape(len(margin.basis) * len(basis), -1)
    if len(margins) > 1 or not margins[0].is_curve:
        diagonals = np.vstack([diagonals, ~diagonals.any(axis=0)])
    return Penalty(np.array(columns, dtype=np.intp), basis, diagonals[diagonals.any(axis=1)])


def term_penalties(columns: Sequence[int], margins: Sequence[Margin]) -> list[Penalty]:
    """A plain variable after the margins, as in s(x):g, gets a penalty for each of its columns."""
    width = math.prod(len(margin.basis) for margin in margins)
    return [penalty(columns[at : at + width], margins) for at in range(0, len(columns), width)]


def unpenalised(n_columns: int, penalties: Sequence[Penalty]) -> Indices:
    """The design columns that belong to no penalised term."""
    is_plain = np.ones(n_columns, dtype=bool)
    for one in penalties:
        is_plain[one.columns] = False
    return np.flatnonzero(is_plain)

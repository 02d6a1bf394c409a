"""Chooses the strengths of diagonal penalties by restricted maximum likelihood (Wood, 2011)."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.linalg import lapack

from fitline.engine.linalg import Matrix, Vector

_MOST_STEPS = 100
_MOST_HALVINGS = 12
_LONGEST_STEP = 5.0
# A penalised sum of squares below this share of the target's is rounding.
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Tuned:
    log_strengths: Vector
    beta: Vector
    rss: float
    edf: Vector  # of each coefficient
    score: float  # −2 × the restricted log-likelihood, less a constant
    inverse: Matrix  # of ZᵀZ + penalty


def tune(
    gram: Matrix,
    n: int,
    diagonals: Matrix,
    start: Vector | None = None,
    tolerance: float = 1e-5,
    variance: float | None = None,
) -> Tuned:
    """Newton's method on the log strengths. `gram` is of [Z y], and those columns of Z that no
    diagonal touches must have full rank. A NaN in `start` is guessed. `variance` is the
    errors', if it is known."""
    fit_at = partial(_Fit, gram, n, diagonals, variance)
    guess, lowest, highest = _scales(gram, diagonals)
    logs = guess if start is None else np.where(np.isnan(start), guess, start).clip(lowest, highest)
    fit = fit_at(logs)
    if fit.failed:
        fit = fit_at(highest)
    for _ in range(_MOST_STEPS):
        gradient = fit.gradient
        stuck = np.where(gradient > 0, fit.logs <= lowest, fit.logs >= highest)
        moving = ~stuck & (np.abs(gradient) > tolerance / 100)
        if not (np.abs(gradient[moving]) > tolerance).any():
            break
        step = np.zeros(len(logs))
        step[moving] = _newton_step(gradient[moving], fit.hessian()[moving][:, moving])
        for halving in range(_MOST_HALVINGS):
            trial = fit_at((fit.logs + step / 2**halving).clip(lowest, highest))
            if trial.score < fit.score:
                break
        else:
            break
        fit = trial
    inverse = fit.inverse()
    rss = max(0.0, fit.loss - float(fit.precision @ np.square(fit.beta)))
    edf = 1 - fit.precision * inverse.diagonal()
    return Tuned(fit.logs, fit.beta, rss, edf, fit.score, inverse)


def _scales(gram: Matrix, diagonals: Matrix) -> tuple[Vector, Vector, Vector]:
    """Log strengths that shrink a term somewhat, not at all, and to nothing."""
    information = gram.diagonal()[:-1]
    known = (diagonals > 0) & (information > 0)
    # For each coefficient, the log strength that would halve it.
    halving = np.log(np.where(known, information, 1.0)) - np.log(np.where(known, diagonals, 1.0))
    highest = np.where(known.any(axis=1), np.where(known, halving, -np.inf).max(axis=1), 0.0)
    below = known * np.minimum(highest[:, None] - halving, 30.0)
    typical = highest - below.sum(axis=1) / np.maximum(known.sum(axis=1), 1)
    return typical - 1, typical - 21, highest + 16


def _newton_step(gradient: Vector, hessian: Matrix) -> Vector:
    values, vectors = np.linalg.eigh(hessian)
    along = vectors.T @ gradient
    # Each direction is held to the longest step alone, so that a flat one does not slow the rest.
    curvature = np.maximum(np.abs(values), np.abs(along) / _LONGEST_STEP + 1e-300)
    step: Vector = -vectors @ (along / curvature)
    # The score of a term that is fading out falls as 1/strength, where Newton only creeps.
    fading = (gradient > -0.05) & (np.abs(hessian.diagonal() + gradient) < -0.1 * gradient)
    step[fading] = _LONGEST_STEP
    return step


class _Fit:
    """The penalised fit at given strengths."""

    def __init__(
        self, gram: Matrix, n: int, diagonals: Matrix, variance: float | None, logs: Vector
    ) -> None:
        self.variance = variance
        self.logs, self.parts = logs, diagonals * np.exp(logs)[:, None]
        self.precision = self.parts.sum(axis=0)
        self.penalised = self.precision > 0
        self.df = n - len(self.penalised) + int(np.count_nonzero(self.penalised))
        system = np.array(gram[:-1, :-1], order="F")
        system.reshape(-1, order="F")[:: len(system) + 1] += self.precision
        self.root, self.failed = lapack.dpotrf(system, overwrite_a=True)
        self.score = math.inf
        self._inverse: Matrix | None = None
        if not self.failed:
            self.beta: Vector = lapack.dpotrs(self.root, gram[:-1, -1])[0]
            loss = max(0.0, gram[-1, -1] - gram[:-1, -1] @ self.beta)
            self.loss = float(loss + _ROUNDING * gram[-1, -1]) or 1.0
            log_ratio = 2 * np.log(self.root.diagonal()).sum()
            log_ratio -= np.log(self.precision[self.penalised]).sum()
            misfit = self.loss / variance if variance else self.df * math.log(self.loss)
            self.score = misfit + float(log_ratio)

    def inverse(self) -> Matrix:
        if self._inverse is None:
            upper = lapack.dpotri(self.root)[0]
            self._inverse = upper + upper.T
            np.fill_diagonal(self._inverse, upper.diagonal())
        return self._inverse

    @cached_property
    def _terms(self) -> tuple[Matrix, Vector, Matrix, float]:
        pulls = self.parts * (self.beta / math.sqrt(self.loss))
        costs = pulls @ self.beta / math.sqrt(self.loss)
        shares = self.parts / np.where(self.penalised, self.precision, 1.0)
        return pulls, costs, shares, self.loss / self.variance if self.variance else self.df

    @cached_property
    def gradient(self) -> Vector:
        _, costs, shares, df = self._terms
        return np.asarray(df * costs + self.parts @ self.inverse().diagonal() - shares.sum(axis=1))

    def hessian(self) -> Matrix:
        (pulls, costs, shares, df), inverse = self._terms, self.inverse()
        roots = np.sqrt(self.precision)
        overlap = np.square(roots * inverse * roots[:, None])  # at most 1, whatever the units
        hessian = np.diag(self.gradient) + (shares - shares @ overlap) @ shares.T
        profiled = 0.0 if self.variance else costs * costs[:, None]
        return np.asarray(hessian - df * (2 * pulls @ inverse @ pulls.T + profiled))

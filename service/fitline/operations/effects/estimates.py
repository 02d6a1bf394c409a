"""Functions of the coefficients, with their errors, tests and intervals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.effects import Effect, Estimate
from fitline.engine.inference import tukey
from fitline.engine.inference.covariance import Covariance
from fitline.engine.linalg import Mask, Matrix, Vector, finite_list, norms
from fitline.model import Model
from fitline.operations.intervals import Intervals
from fitline.wording import quoted


@dataclass(frozen=True)
class Estimates:
    values: Vector
    covariance: Covariance | None
    # For each value and each of the design's dependencies: how far it lies along it, which must
    # be no more than rounding, or the rows cannot tell that value.
    breaches: Matrix
    roundings: Matrix

    @classmethod
    def of(cls, model: Model, values: Vector, gradients: Matrix) -> Self:
        """`gradients` has a row for each value: its derivatives with respect to θ."""
        dependencies, summary = model.equation.dependencies, model.state.summary
        if not dependencies.size and (constant := model.equation.unestimated):
            # A solver that shrinks gives every column a coefficient, unless it is constant.
            dependencies = np.equal.outer(np.arange(gradients.shape[1]) - 1, constant) + 0.0
        roundings = 1e-7 * np.abs(gradients) @ np.abs(dependencies)
        if dependencies.size:
            sizes = np.append(1.0, summary.sizes[:-1] / np.sqrt(summary.weight_sum))
            in_sizes = gradients / np.where(sizes > 0, sizes, np.inf)
            reaches = norms(in_sizes, axis=1), norms(dependencies * sizes[:, None], axis=0)
            roundings += 1e-12 * np.outer(*reaches)
        covariance = None if model.state.left_out else model.covariance()
        covariance = covariance.of(gradients) if covariance else None
        return cls(values, covariance, gradients @ dependencies, roundings)

    def combined(self, weights: Matrix) -> Self:
        covariance = self.covariance.of(weights) if self.covariance else None
        parts = weights @ self.breaches, np.abs(weights) @ self.roundings
        return type(self)(weights @ self.values, covariance, *parts)

    @property
    def inestimable(self) -> Mask:
        return np.asarray((np.abs(self.breaches) > self.roundings).any(axis=1))

    def table(self, level: float, n_means: int = 2) -> "Table":
        """With more than two means, the values are differences among them."""
        values = np.where(self.inestimable, np.nan, self.values)
        errors, p_values, margins = np.full((3, len(values)), np.nan)
        if covariance := self.covariance:
            errors = np.where(np.isfinite(values), covariance.std_errors, np.nan)
            p_values = tukey.p_values(values / errors, n_means, covariance.df)
            margins = errors * tukey.critical_t(level, n_means, covariance.df)
        return Table(values, errors, p_values, values - margins, values + margins)


@dataclass(frozen=True)
class Table:
    estimate: Vector
    std_error: Vector
    p_value: Vector
    ci_low: Vector
    ci_high: Vector

    def through(self, function: Callable[[Vector], tuple[Vector, ...]]) -> "Table":
        """`function` is monotone, and gives its values and then its slopes."""
        values, slopes, *_ = function(self.estimate)
        low, high, falls = function(self.ci_low)[0], function(self.ci_high)[0], slopes < 0
        ends = np.where(falls, high, low), np.where(falls, low, high)
        return Table(values, self.std_error * np.abs(slopes), self.p_value, *ends)

    def rows(self) -> Iterator[dict[str, Any]]:
        columns = vars(self)
        for row in zip(*map(finite_list, columns.values()), strict=True):
            yield dict(zip(columns, row, strict=True))


def notices(model: Model, entries: Sequence[Effect], inestimable: Sequence[str]) -> list[Notice]:
    """Why values are null, and why the others may be off."""
    found, has_errors = {}, model.equation.inference is not None
    if inestimable:
        lost = [model.design.column_names[column] for column in model.equation.unestimated]
        found["not_estimable"] = (
            f"The training rows cannot tell {quoted(inestimable, 5)}: some combination of values "
            f"never occurred, so {quoted(lost, 5)} got no coefficient. Ask about "
            "those that did, with `at`, `by` or rows, or fit with fewer terms."
        )
    if not has_errors:
        found["no_standard_errors"] = (
            "Errors, tests and intervals are null: this model has no standard errors. Its own "
            "warnings say why."
        )
    promised, explained = list(Estimate.model_fields)[: None if has_errors else 1], set(inestimable)
    if undefined := [
        entry.label
        for entry in entries
        if entry.label not in explained
        and any(getattr(one, f) is None for one in (entry, entry.ratio) if one for f in promised)
    ]:
        found["undefined_effect"] = (
            f"A value is null for {quoted(undefined, 5)}: it overflows, has no counterpart on this "
            "scale, is the test of an effect that the model fixes, or rests on a training row of "
            "leverage 1, which robust errors cannot judge."
        )
    own = [Notice(code=code, message=message) for code, message in found.items()]
    own += model.warnings_with("not_converged", "sums_left_out")
    if has_errors:
        intervals = Intervals(model, False, model.statistics.level, "classical", "classical")
        own += intervals.warnings(has_weights=True)
    return own

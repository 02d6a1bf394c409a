"""One model's QR factor, taken from a summary, with its aliased columns removed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline.engine.bordered import (
    Bordered,
    Root,
    column_norms,
    row_norms,
    scaled_rows,
    spread_rows,
    take_rows,
)
from fitline.engine.dependencies import from_the_right
from fitline.engine.linalg import (
    EPSILON,
    Indices,
    Mask,
    Matrix,
    Vector,
    invert_upper,
    norms,
    sum_of_squares,
)
from fitline.engine.summary import Summary
from fitline.engine.triangles import (
    centred,
    halves,
    in_order,
    invert,
    last_column,
    restricted,
    solve,
    square,
)

# A column is aliased when its residual on the earlier ones is within this many rounding
# errors. No fixed threshold on the pivot works: a degree-10 polynomial's 6e-8 is sound, while
# the 2e-7 of a duration beside its two timestamps is noise.
ALIAS_ROUNDINGS = 100.0
# The same measure for the target, which is stricter because a real but tiny error must survive.
EXACT_ROUNDINGS = 4.0
# A summary from a Gram matrix cannot tell a residual below this share of a column from zero.
_ROUGH = 3e-7


@dataclass(frozen=True)
class Factor:
    """Positions count the ones column as 0, so design column j is position j + 1."""

    summary: Summary  # at shift zero when there is no intercept
    intercept: bool
    kept: Indices
    aliased: Indices
    r: Root  # of the kept columns
    projection: Vector  # Qᵀy
    least_rss: float
    dependencies: Matrix  # for each aliased column, a combination of columns that is always zero

    @property
    def size(self) -> int:
        return len(self.summary.shift)

    @property
    def rank(self) -> int:
        return len(self.kept)

    @property
    def df_resid(self) -> int:
        return self.summary.n - self.rank

    @cached_property
    def tss(self) -> float:
        """About the mean with an intercept, about zero without; 0 for a constant target."""
        size = float(self.summary.sizes[-1])
        spread = float(self.summary.lengths(self.intercept)[-1])
        return 0.0 if spread <= EXACT_ROUNDINGS * EPSILON * size else spread**2

    @cached_property
    def inverse(self) -> Root:
        """R⁻¹, with a row of zeros for each position that is not kept."""
        return spread_rows(invert(self.r), self.kept, self.size)

    @cached_property
    def conditioning(self) -> float:
        """Roughly the condition number once the columns have unit length."""
        scaled = scaled_rows(take_rows(self.inverse, self.kept), column_norms(self.r))
        return float(row_norms(scaled).max(initial=1.0))

    @property
    def explained(self) -> float:
        """`tss` less the least RSS, without cancellation."""
        projection = self.projection
        return sum_of_squares(centred(self.r, projection) if self.intercept else projection)

    def expand(self, over_kept: Matrix) -> Matrix:
        full = np.zeros((self.size, *over_kept.shape[1:]))
        full[self.kept] = over_kept
        return full

    def solve(self) -> Vector:
        return self.expand(solve(self.r, self.projection))

    def excess_rss(self, theta: Vector) -> float:
        """How much more than the least RSS these coefficients leave, without cancellation."""
        return sum_of_squares(self.r @ theta[self.kept] - self.projection)

    def residual_roundings(self, theta: Vector, rss: float) -> float:
        """The residual's size, in units of the rounding error that the inputs carry."""
        sizes = self.summary.sizes
        rounding = EPSILON * float(sizes[-1] + np.abs(theta[1:]) @ sizes[:-1])
        return float(np.sqrt(rss)) / rounding if rounding > 0 else 0.0

    def rss_above(self, roundings: float) -> float:
        """The least RSS, or 0 if the residual is within so many rounding errors."""
        exact = self.residual_roundings(self.solve(), self.least_rss) <= roundings
        return 0.0 if exact or self.tss == 0 else self.least_rss


def factorise(
    summary: Summary, intercept: bool, columns: Sequence[int] | None = None, *, rough: bool = False
) -> Factor:
    """The factor of the model on `columns` (default: all), aliasing from left to right."""
    summary = summary.for_model(intercept)
    size = len(summary.shift)
    slopes = np.arange(1, size) if columns is None else np.asarray(columns, dtype=np.intp) + 1
    wanted = np.concatenate([np.zeros(int(intercept), dtype=np.intp), slopes])
    root = summary.r if rough else summary.root
    root = root if columns is None and intercept else restricted(root, np.append(wanted, size))
    sizes = np.append(0.0, (rough_sizes(summary) if rough else summary.sizes)[:-1])[wanted]
    found = _by_levels(root, sizes) if isinstance(root, Bordered) else None
    r, keep, combinations = found or _in_order(in_order(root), sizes)
    rank, target = int(keep.sum()), last_column(r)
    dependencies = np.zeros((size, combinations.shape[1]))
    dependencies[wanted] = combinations
    return Factor(
        summary=summary,
        intercept=intercept,
        kept=wanted[keep],
        aliased=wanted[~keep],
        r=square(r, rank),
        projection=target[:rank].copy(),
        least_rss=sum_of_squares(target[rank:]) if summary.n > rank else 0.0,
        dependencies=dependencies,
    )


def inverse_of_kept(summary: Summary, intercept: bool, aliased: Sequence[int]) -> Root:
    """`Factor.inverse`, when it is known which design columns are aliased."""
    size = len(summary.shift)
    if intercept and not aliased:
        return invert(square(summary.root, size))
    kept = np.setdiff1d(np.arange(1 - intercept, size), np.add(aliased, 1))
    return spread_rows(invert(restricted(summary.for_model(intercept).root, kept)), kept, size)


def rough_sizes(summary: Summary) -> Vector:
    """Stand in for `Summary.sizes` where the summary may have come from a Gram matrix."""
    return summary.sizes + summary.spreads * (_ROUGH / (ALIAS_ROUNDINGS * EPSILON))


def independent_columns(r: Matrix, sizes: Vector) -> tuple[Matrix, Mask, Matrix]:
    """`r` triangular in the columns kept, which those are, and how each other follows from them."""
    inverse = _leading_inverse(r, sizes)
    if len(inverse) == len(sizes):
        return r, np.ones(len(sizes), dtype=bool), np.zeros((len(sizes), 0))
    return _eliminate(r, sizes, inverse)


def _in_order(r: Matrix, sizes: Vector) -> tuple[Root, Mask, Matrix]:
    """As `independent_columns`, but with only the kept columns and the target."""
    r, keep, combinations = independent_columns(r, sizes)
    return r if keep.all() else r[:, np.append(keep, True)], keep, combinations


def _by_levels(r: Bordered, sizes: Vector) -> tuple[Root, Mask, Matrix] | None:
    """The same, with the levels eliminated first. None if rounding leaves any doubt that it names
    the columns that `_in_order` would."""
    keep = np.ones(len(sizes), dtype=bool)
    keep[r.columns[r.diagonal == 0]] = False  # levels with no rows
    dependencies = np.zeros((len(sizes), int((~keep).sum())))
    dependencies[~keep, np.arange(dependencies.shape[1])] = 1.0
    own, combinations = _null_space(r, sizes)
    if len(own):
        lengths = column_norms(r)[:-1]
        rounding = ALIAS_ROUNDINGS * EPSILON * np.maximum(sizes, lengths)
        if (found := from_the_right(combinations, own, lengths, rounding)) is None:
            return None
        ends, combinations = found
        left = norms(r @ np.pad(combinations, ((0, 1), (0, 0))), axis=0)
        if (left > rounding @ np.abs(combinations)).any():
            return None
        order = np.argsort(np.append(np.flatnonzero(~keep), ends))
        keep[ends], dependencies = False, np.hstack([dependencies, combinations])[:, order]
    kept = r if keep.all() else restricted(r, np.flatnonzero(np.append(keep, True)))
    if len(own) and not (isinstance(kept, Bordered) and not len(_null_space(kept, sizes[keep])[0])):
        return None
    return kept, keep, dependencies


def _null_space(r: Bordered, sizes: Vector) -> tuple[Indices, Matrix]:
    """The border's columns that follow from the levels and earlier ones, and how each does."""
    (top, within), others = halves(r), r.others[:-1]
    # A column's regression on the levels brings their rounding error too.
    _, keep, inner = independent_columns(within, sizes[others] + np.abs(top[:, :-1]).sum(axis=0))
    combinations = np.zeros((len(sizes), inner.shape[1]))
    combinations[others] = inner
    divisors = np.where(r.diagonal == 0, np.inf, -r.diagonal)
    combinations[r.columns] = top[:, :-1] @ inner / divisors[:, None]
    return others[~keep], combinations


def _leading_inverse(r: Matrix, sizes: Vector) -> Matrix:
    """R⁻¹ of the columns before the first aliased one."""
    width = _leading(r.diagonal()[: len(sizes)] != 0)
    # Column j of R⁻¹ is (−b, 1) / R_jj, where b regresses column j on those before it.
    with np.errstate(over="ignore", invalid="ignore"):
        inverse = invert_upper(r[:width, :width])
        rank = _leading(sizes[:width] @ np.abs(inverse) * (ALIAS_ROUNDINGS * EPSILON) < 1)
    return inverse[:rank, :rank]


def _leading(holds: Mask) -> int:
    return len(holds) if holds.all() else int(holds.argmin())


def _eliminate(r: Matrix, sizes: Vector, leading: Matrix) -> tuple[Matrix, Mask, Matrix]:
    """Householder QR that skips aliased columns. It starts after those that `leading` inverts."""
    r, width, rank = r.copy(), len(sizes), len(leading)
    keep = np.arange(width) < rank
    inverse = np.zeros((min(width, len(r)),) * 2)
    inverse[:rank, :rank] = leading
    regressions = np.zeros((len(inverse), width))
    for column in range(rank, width):
        if rank == len(r):  # No row is left, so all the rest follow from those kept.
            regressions[:, column:] = inverse @ r[:, column:width]
            break
        regression = inverse[:rank, :rank] @ r[:rank, column]
        below = r[rank : column + 1, column]
        length = float(norms(below[:, None], axis=0)[0])
        if length <= ALIAS_ROUNDINGS * EPSILON * (sizes[column] + np.abs(regression) @ sizes[keep]):
            regressions[:rank, column] = regression
            continue
        _reflect(r[rank : column + 1, column:], length)
        inverse[:rank, rank] = -regression / r[rank, column]
        inverse[rank, rank] = 1 / r[rank, column]
        keep[column] = True
        rank += 1
    combinations = np.zeros((width, width - rank))
    combinations[keep] = -regressions[:rank, ~keep]
    combinations[~keep, np.arange(width - rank)] = 1.0
    return r, keep, combinations


def _reflect(rows: Matrix, length: float) -> None:
    """Zeroes the first column below its first entry, in place."""
    if len(rows) > 1:
        normal = rows[:, 0] / length
        normal[0] += np.copysign(1.0, normal[0])
        rows -= np.outer(normal, (normal @ rows) / abs(normal[0]))
        rows[1:, 0] = 0.0

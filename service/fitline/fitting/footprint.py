"""The memory that a fit will take beyond its table. `benchmarks/fit_memory.py` checks it."""

from fitline import memory
from fitline.design.spec import DesignSpec
from fitline.fitting.estimators import Estimator
from fitline.wording import count

_NUMBER_BYTES = 8
# Matrices of coefficients × coefficients: factors, their inverses, and the stored model.
_SQUARES, _ROBUST_SQUARES, _FOLD_SQUARES = 10, 3, 1.5
# The diagnostics work on copies of a sample of the rows.
_SAMPLED_ROWS, _SAMPLE_COPIES = 6_000, 9
_NUMBERS_A_ROW = 2.5
# Its name, its recipe and its row of the answer.
_NUMBERS_A_COEFFICIENT = 1000


def require_room_to_split(n_rows: int, n_columns: int) -> None:
    """Training and test rows are copies of the table's."""
    size = _NUMBER_BYTES * n_rows * (n_columns + 2)
    memory.require(size, "Holding rows out", "Send fewer rows, or use `cv` for `test_size`.")


def require_room_to_solve(
    spec: DesignSpec, n: int, folds: int, estimator: Estimator, in_memory: bool
) -> None:
    width = len(spec.column_names) + spec.intercept
    is_robust = estimator.options.covariance not in (None, "classical")
    # Least squares, and a family's passes of it, hold the largest category as a diagonal.
    is_plain = not estimator.shrinks and (not estimator.needs_rows or spec.family != "gaussian")
    is_dense = is_robust or not is_plain or estimator.options.select or estimator.options.by
    across = width if is_dense else min(width, spec.border_width)
    numbers: float = (_SQUARES + is_robust * _ROBUST_SQUARES) * width * across
    numbers += _SAMPLE_COPIES * min(n, max(_SAMPLED_ROWS, 6 * width)) * len(spec.row_recipes)
    numbers += _NUMBERS_A_COEFFICIENT * width
    if folds > 1:
        numbers += _FOLD_SQUARES * min(n, folds * width) * across
    if in_memory:
        numbers += n * (_NUMBERS_A_ROW + estimator.holds_rows * width)
    memory.require(
        int(_NUMBER_BYTES * numbers),
        f"Fitting {count(width, 'coefficient')} to {count(n, 'row')}",
        "Use fewer terms, levels, folds or rows, or raise the limit.",
    )

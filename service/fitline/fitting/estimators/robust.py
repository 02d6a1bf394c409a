"""The MM-estimate, which sets aside the rows that are far from the fit of the others."""

from collections.abc import Iterator, Sequence

from fitline.design.spec import DesignSpec
from fitline.engine.blocks import RowSource
from fitline.engine.factor import Factor
from fitline.engine.mm import solve as mm
from fitline.engine.solution import Solution
from fitline.engine.summary import Summary
from fitline.errors import InvalidError, TooLargeError
from fitline.fitting.caveats import Caveat, caveat
from fitline.fitting.design_rows import DesignRows
from fitline.fitting.estimators.estimator import Estimator
from fitline.limits import MAX_ROBUST_COEFFICIENTS
from fitline.wording import count

# With fewer rows for each coefficient, sound rows are set aside and the errors come out too small.
ROWS_A_COEFFICIENT = 10


class RobustRegression(Estimator):
    # Its standard errors are its own, and the checks are of the rows kept: see fitting/robust.py.
    inference = frozenset({"degrees_of_freedom", "residual_checks"})

    def rows_needed(self, width: int) -> int:
        if width > MAX_ROBUST_COEFFICIENTS:
            raise TooLargeError(
                "design_too_large",
                f"The model has {count(width, 'coefficient')}, and `solver: robust` takes up to "
                f"{MAX_ROBUST_COEFFICIENTS}. Use fewer terms, or pool levels with "
                "`min_level_count`.",
            )
        return width

    def solve(self, factor: Factor, rows: RowSource | None, folds: Sequence[Summary]) -> Solution:
        assert isinstance(rows, DesignRows)
        if factor.df_resid < 2:
            raise InvalidError(
                "too_few_rows",
                f"With {count(factor.summary.n, 'row')} for {count(factor.rank, 'coefficient')}, "
                "`solver: robust` cannot tell which are wrong. Send more rows, or use `ols`.",
            )
        return mm.solve(factor, rows, _indicators(rows.spec), self.options.seed)

    def caveats(self, solution: Solution) -> Iterator[Caveat]:
        assert isinstance(solution, mm.RobustSolution)
        fit, kept = solution.fit, solution.kept.n
        n, rank = kept + fit.n_set_aside, solution.hat.shape[1]
        if fit.n_set_aside:
            yield caveat("rows_set_aside", rows=list(fit.set_aside[:5]), total=fit.n_set_aside, n=n)
        if fit.n_set_aside and fit.exact:
            yield caveat("exact_majority", rows=kept, n=n)
        if not fit.converged or not (fit.exact or solution.covariance):
            yield caveat("robust_not_converged")
        if solution.covariance and solution.covariance.blind.size:
            yield caveat("unsupported_coefficients")
        if n < ROWS_A_COEFFICIENT * rank and not fit.exact:
            yield caveat("few_rows_for_robust", wanted=ROWS_A_COEFFICIENT)


def _indicators(spec: DesignSpec) -> list[int]:
    """The design's columns that only mark levels, or hold a feature of zeros and ones."""

    def marks(number: int) -> bool:
        inputs = (spec.input[name] for name in spec.variables[number].expression.columns())
        return number in spec.categories or all((one.low, one.high) == (0, 1) for one in inputs)

    terms = zip(spec.terms, spec.engine_terms, strict=True)
    return [c for term, placed in terms if all(map(marks, term.variables)) for c in placed.columns]

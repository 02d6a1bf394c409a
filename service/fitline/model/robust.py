"""What a robust fit answers of itself, and what that does to its verdict."""

from collections.abc import Iterator

from fitline.contract import fit
from fitline.engine.mm.solve import RobustFit
from fitline.fitting.findings.check import Doubt
from fitline.fitting.state import Fitted
from fitline.wording import count

# With more than this share set aside, the coefficients speak for a part of the table only.
_MANY = 0.1


def answer(stored: RobustFit) -> fit.RobustFit:
    return fit.RobustFit(
        scale=0.0 if stored.exact else stored.scale,
        r2=stored.r2,
        n_set_aside=stored.n_set_aside,
        rows_set_aside=list(stored.set_aside),
        converged=stored.converged,
    )


def doubts(model: Fitted, *, calibrated: bool) -> Iterator[Doubt]:
    if (stored := model.robust_fit) is None:
        return
    n, aside = model.state.n, stored.n_set_aside
    if aside:
        rows = f"{aside:,} of {count(n, 'row')}"
        yield "predictions", "care", f"They miss rows like those set aside ({rows}) by far more."
    if aside and not calibrated:
        yield "prediction intervals", "care", "They do not cover rows like those set aside."
    if aside > _MANY * n:
        yield "coefficients", "care", f"They describe only the {1 - aside / n:.0%} of rows kept."
    if any(fault.code == "non_normal_residuals" for fault in model.faults):
        yield "predictions", "care", "If the errors are skewed, they are typical values, not means."

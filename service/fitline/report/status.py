"""The badge over a plot: what the checks made of the fault that it would show."""

from typing import NamedTuple

from fitline.fitting.findings import CHECKS
from fitline.fitting.findings.check import Grade
from fitline.fitting.findings.influence import DF_TO_JUDGE_INFLUENCE
from fitline.model import Model
from fitline.model.verdict import why_unchecked
from fitline.report.plots import PlotKind

# The finding that each plot illustrates, and what else it looks at than the plot can show.
_FINDINGS: dict[PlotKind, tuple[str, str]] = {
    "residuals": ("nonlinearity", ", which also looks along each feature"),
    "scale_location": ("heteroscedasticity", ", which also looks along each feature"),
    "qq": ("non_normal_residuals", ""),
    "influence": ("influential_rows", ", which also looks at rows in groups"),
    "vif": ("multicollinearity", ""),
}


class Status(NamedTuple):
    grade: Grade
    badge: str
    meaning: str = ""  # follows the plot's own caption


def status_of(model: Model, kind: PlotKind) -> Status | None:
    if kind == "cost" and (training := model.summary.training):
        converged = training.converged
        return Status("sound", "Converged") if converged else Status("unsound", "Not converged")
    if kind not in _FINDINGS:
        return None
    code, reach = _FINDINGS[kind]
    if code in model.summary.findings:
        return Status("care", "Fault found", f"See the finding “{CHECKS[code].title}”{reach}.")
    if kind == "vif" and model.checks.aliased:
        return Status("care", "Terms repeat")
    if kind == "vif" and "degrees_of_freedom" not in model.statistics.theories:
        return Status("unchecked", "Met by shrinking" if model.shrinkage else "Not checked")
    if kind == "influence" and model.equation.influence.df_resid < DF_TO_JUDGE_INFLUENCE:
        return Status("unchecked", "Not checked")
    if kind not in ("vif", "influence") and why_unchecked(model):
        return Status("unchecked", "Not checked")
    # These are judged as if the missing pattern were fitted, so the plot may look worse.
    if kind in ("scale_location", "qq") and "nonlinearity" in model.summary.findings:
        return Status("unchecked", "Mend linearity first", "The missed pattern may be the cause.")
    return Status("sound", "No fault found", "Nothing here is large enough to matter.")

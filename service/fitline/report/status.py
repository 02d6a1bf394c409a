"""The badge over a plot: what the checks made of the fault that it would show."""

from typing import NamedTuple

from fitline.engine.diagnostics.assessment import MIN_DF
from fitline.engine.diagnostics.sample_fit import FALSE_ALARM_RATE
from fitline.fitting.findings import CHECKS
from fitline.fitting.findings.check import Grade
from fitline.fitting.findings.influence import DF_TO_JUDGE_INFLUENCE
from fitline.fitting.state import TESTS
from fitline.model import Model
from fitline.model.verdict import why_unchecked
from fitline.report.plots import PlotKind

# The finding that each plot illustrates, and what else it looks at than the plot can show.
_FINDINGS: dict[PlotKind, tuple[str, str]] = {
    "calibration": ("poor_calibration", ""),
    "residuals": ("nonlinearity", ", which also looks along each feature"),
    "scale_location": ("heteroscedasticity", ", which also looks along each feature"),
    "qq": ("non_normal_residuals", ""),
    "influence": ("influential_rows", ", which also looks at rows in groups"),
    "vif": ("multicollinearity", ""),
}
_TESTS: dict[PlotKind, tuple[str, str]] = {
    "residuals": ("reset", "RESET"),
    "scale_location": ("breusch_pagan", "Breusch-Pagan"),
    "qq": ("jarque_bera", "Jarque-Bera"),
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
    if kind in ("scale_location", "qq") and model.equation.influence.df_resid < MIN_DF:
        return Status("unchecked", "Too few rows", "Only a gross fault would show.")
    # These are judged as if the missing pattern were fitted, so the plot may look worse.
    if kind in ("scale_location", "qq") and "nonlinearity" in model.summary.findings:
        return Status("unchecked", "Mend linearity first", "The missed pattern may be the cause.")
    if kind == "calibration" and "nonlinearity" in model.summary.findings:
        return Status("unchecked", "Mend linearity first", "The model misses a pattern even so.")
    test = _TESTS.get(kind)
    if test and model.diagnostics.tests[TESTS.index(test[0]), 1] < FALSE_ALARM_RATE:
        return Status("care", "Slight fault", f"The {test[1]} test sees a fault, but a small one.")
    return Status("sound", "No fault found", "Nothing here is large enough to matter.")

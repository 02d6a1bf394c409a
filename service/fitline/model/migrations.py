"""Opens models of earlier formats."""

import math
from typing import Any

import numpy as np

from fitline.engine.inference.coefficients import standard_errors
from fitline.engine.linalg import Matrix, norms
from fitline.fitting.state import TESTS
from fitline.model.consistency import require
from fitline.model.model import Model

Json = dict[str, Any]

_KINDS = {"plain": "numeric", "power": "power", "poly": "polynomial", "category": "category"}
_VIF_BY_LEVEL = {"ok": 1.0, "watch": 5.0, "high": 10.0, "severe": math.inf}


def from_format_1(old: Json) -> Json:
    """Format 1 held the answers themselves. Their numbers are kept, and so are their words."""
    summary, options, codes = old["summary"], old["options"], [w["code"] for w in old["warnings"]]
    metrics, sample = summary["metrics"], old["sample"]
    rows = summary["coefficients"]
    if not old["design"]["intercept"]:
        rows = [{"estimate": 0.0, "std_error": None}, *rows]
    slopes, inference = rows[1:], old["equation"]["inference"]
    at_optimum = "not_converged" not in codes and "loose_tolerance" not in codes
    theories = ["residual_checks"]
    if not summary["regularization"]:
        theories = ["degrees_of_freedom", *["least_squares"] * at_optimum, *theories]
    if inference and inference["robust"]:
        inference = inference | {"robust": _with_arrays(inference["robust"])}
    if training := summary["training"]:
        costs = [(point["epoch"], point["cost"]) for point in training["cost_history"]]
        training = _without(training, "cost_history") | {"costs": costs, "at_optimum": at_optimum}
    return {
        **{name: old[name] for name in ("model_id", "name", "version", "seconds")},
        "created_at": summary["created_at"],
        "request": {name: value for name, value in options.items() if value is not None},
        "design": old["design"] | {"variables": map(_variable, old["design"]["variables"])},
        "equation": _with_arrays(old["equation"])
        | {
            "inference": inference,
            "unestimated": [at for at, row in enumerate(slopes) if row["estimate"] is None],
        },
        "state": _with_arrays(_without(old["state"], "hashes"))
        | {
            "hashes": old["state"]["hashes"],
            "rows_dropped": summary["rows_dropped"],
            "hold_out_seed": None if options["test_size"] is None else options["seed"],
        },
        "statistics": {
            **{name: summary[name] for name in ("solver", "level", "covariance")},
            **{name: metrics[name] for name in ("tss", "ess", "mae", "f_statistic")},
            "theories": theories,
            "rank": None if summary["regularization"] else metrics["n_obs"] - metrics["df_resid"],
            "std_errors": _table(rows, "std_error")[:, 0] if inference else None,
        },
        "diagnostics": _diagnostics(old["checks"], [row["term"] for row in slopes]),
        "caveats": _caveats(old["warnings"]),
        "faults": [
            _without(one, "message") | {"wording": one["message"]}
            for one in old["checks"]["findings"]
        ],
        "sample": sample and _with_arrays(sample) | {"rows": sample["rows"]},
        "test_scores": summary["test_metrics"] and _scores(summary["test_metrics"]),
        "cv_scores": summary["cv_metrics"] and _scores(summary["cv_metrics"]),
        "descent": training,
        "shrinkage": summary["regularization"] and _shrinkage(summary["regularization"]),
        "selection": summary["selection"] and _selection(summary["selection"]),
    }


@np.errstate(all="ignore")
def check_format_1(old: Json, model: Model) -> None:
    """It has no digest. But it holds many numbers twice, and an edit shows as a disagreement."""
    reported, equation = old["summary"], model.equation
    found, rows = model.summary.coefficients, reported["coefficients"]
    require([c.term for c in found] == [r["term"] for r in rows], "the terms were changed")
    same = [c.estimate for c in found] == [r["estimate"] for r in rows]
    require(same, "the estimates were changed")
    require(model.state.n == reported["n_obs"], "`n_obs` does not match `state`")
    summary = model.state.summary.shifted_to(equation.shift)
    left = norms(summary.root @ np.append(equation.theta, -1.0)[:, None], axis=0)[0]
    rounding = 1e-6 * (summary.sizes @ np.abs(np.append(equation.theta[1:], 1.0)))
    require(abs(left - math.sqrt(equation.influence.rss)) <= rounding, "the sums were changed")
    if (covariance := model.covariance()) and (stored := model.statistics.std_errors) is not None:
        errors, known = standard_errors(equation.line, covariance), np.isfinite(stored)
        agree = np.allclose(errors[known], stored[known], rtol=1e-4, atol=0)
        variance = equation.influence.rss / equation.influence.df_resid
        agree &= math.isclose(old["equation"]["inference"]["error_variance"], variance)
        require(agree, "the errors' variance or the covariance was changed")


def _without(record: Json, name: str) -> Json:
    return {key: value for key, value in record.items() if key != name}


def _with_arrays(record: Json) -> Json:
    return {k: np.array(v, dtype=float) if isinstance(v, list) else v for k, v in record.items()}


def _table(rows: list[Json], names: str) -> Matrix:
    cells = [[row[name] for name in names.split()] for row in rows]
    return np.array(cells, dtype=float).reshape(len(rows), len(names.split()))


def _variable(old: Json) -> Json:
    kept = ("baseline", "levels", "pooled") if old["form"] == "category" else ("powers",)
    return {"kind": _KINDS[old["form"]], **{name: old[name] for name in ("expression", *kept)}}


def _caveats(warnings: list[Json]) -> list[Json]:
    return [{"kind": warning["code"], "wording": warning["message"]} for warning in warnings]


def _diagnostics(checks: Json, columns: list[str]) -> Json:
    residuals, anova = checks["residuals"], checks["anova"]
    quantiles = residuals["quantiles"]
    # Only its level was kept of the VIF per degree of freedom, and only that is reported.
    vifs = [row | {"per_df": _VIF_BY_LEVEL[row["level"]]} for row in checks["vif"]]
    return {
        "vif": _table(vifs, "vif df per_df"),
        "tests": _table([residuals[name] for name in TESTS], "statistic p_value"),
        "influence": _table(
            checks["influence"], "row leverage studentized_residual cooks_distance"
        ),
        "condition_number": checks["condition_number"],
        "aliased": [columns.index(name) for name in checks["aliased"]],
        "quantiles": quantiles and _table([quantiles], "min q1 median q3 max")[0],
        "durbin_watson": residuals["durbin_watson"],
        "anova": None if anova is None else _table(anova, "df sum_sq f_statistic p_value"),
        "caveats": _caveats(checks["warnings"]),
    }


def _scores(metrics: Json) -> Json:
    sums = {name: metrics[name] for name in ("rss", "tss", "mae")}
    return {"n": metrics["n_obs"], "skipped": metrics["rows_skipped"], **sums}


def _shrinkage(old: Json) -> Json:
    parameter = "n_components" if old["alpha"] is None else "alpha"
    explained, tuning = old["explained_variance"], old["tuning"]
    if tuning:
        strengths, rmse = _table(tuning["curve"], "value rmse").T
        tuning = {"strengths": strengths, "rmse": rmse, "folds": tuning["folds"]}
    return {
        "parameter": parameter,
        "strength": old[parameter],
        "effective_df": old["effective_df"],
        "l1_ratio": old["l1_ratio"],
        "explained": None if explained is None else _table(explained, "features target"),
        "tuning": tuning,
    }


def _selection(old: Json) -> Json:
    moves = [(step["action"], step["term"]) for step in old["steps"]]
    figures = _table(old["steps"], "vif r2 r2_change aic bic")
    return {"method": old["method"], "dropped": old["dropped"], "moves": moves, "figures": figures}

"""Adds rows to a model, in time that depends only on the new rows."""

from collections.abc import Iterator
from dataclasses import replace

from fitline.contract.options import FitOptions
from fitline.design.dataset import TableDataset
from fitline.design.formula.expansion import Formula
from fitline.design.plan import Plan
from fitline.design.spec import DesignSpec
from fitline.errors import InvalidError
from fitline.fitting import pipeline
from fitline.fitting.caveats import Caveat, caveat
from fitline.fitting.estimators import estimator_for, for_design
from fitline.fitting.pairings import features_of, refuse_pairings
from fitline.model import Model
from fitline.operations.fit import new_model
from fitline.operations.rows import Rows, read_rows
from fitline.wording import quoted

_NEED_EARLIER_ROWS = ("select", "max_vif", "cv", "test_size")
_INHERITED = ("post_selection_inference", "settings_frozen", "rows_excluded")


def append(model: Model, rows: Rows) -> Model:
    """A new model, equal to one fit on the earlier rows and these."""
    options = model.options
    refuse_pairings({*features_of(options), "an append"})
    kept = options.model_copy(update=dict.fromkeys(_NEED_EARLIER_ROWS))
    estimator = for_design(estimator_for(kept), model.design).for_append(model.shrinkage)
    inherited = [one for one in model.caveats if one.code in _INHERITED]
    fresh = _caveats(model, options, estimator.options)
    caveats = list({one.code: one for one in [*inherited, *fresh]}.values())
    return new_model(lambda: pipeline.append(model, _dataset(model, rows), estimator, caveats))


def _dataset(model: Model, rows: Rows) -> TableDataset:
    spec = model.design
    frame = read_rows(spec, rows, labelled=True, weighted=True)
    if spec.weights is not None and spec.weights not in frame.columns:
        columns = f"column{'s' * (len(spec.weight_columns) > 1)} {quoted(spec.weight_columns)}"
        detail = f"The model is weighted, so the new rows need the {columns}."
        raise InvalidError("unknown_column", detail)
    markers = {name: spec.input[name].na_values for name in frame.columns if name in spec.input}
    plan = Plan(
        _formula(spec),
        spec.weights,
        None,
        model.options.missing,
        markers,
        warnings=frame.table.warnings,
        weighting=spec.weighting,
        clip=spec.clip,
        by=spec.by,
    )
    return TableDataset(plan, replace(frame, offset=model.state.rows_sent))


def _formula(spec: DesignSpec) -> Formula:
    variables = tuple(spec.used_variables.values())
    return Formula(spec.target, variables, (), spec.intercept, spec.offsets)


def _caveats(model: Model, options: FitOptions, now: FitOptions) -> Iterator[Caveat]:
    spec, shrinkage = model.design, model.shrinkage
    scores = {"test_metrics": model.test_scores, "cv_metrics": model.cv_scores}
    yield caveat(
        "needs_earlier_rows",
        covariance=None if options.covariance == "classical" else options.covariance,
        metrics=[name for name, held in scores.items() if held],
    )
    is_tuned = (shrinkage and shrinkage.tuning) or model.warnings_with("alpha_shared")
    frozen = [
        *["select"] * (options.select is not None),
        *([shrinkage.parameter] if shrinkage and is_tuned else []),
        *["clip"] * bool(spec.clip),
        *["fills"] * (options.missing == "fill"),
        *["pooled"] * any(category.n_pooled for category in spec.categories.values()),
        *["terms"] * _formula(spec).learns,
        *["test_size"] * (options.test_size is not None),
    ]
    if frozen:
        yield caveat("settings_frozen", settings=frozen)
    if model.equation.smearing:
        yield caveat("approximate_mean")
    if now.solver != options.solver:
        yield caveat("solver_changed")

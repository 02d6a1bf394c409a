"""Adds rows to a model, in time that depends only on the new rows."""

from collections.abc import Iterator
from dataclasses import replace
from time import perf_counter

from fitline.contract.base import Notice
from fitline.contract.options import DESCENT_SOLVERS, OPTION_NEEDS, FitOptions
from fitline.design.encoding import encode
from fitline.design.frame import Frame
from fitline.design.gaps import Gaps, usable_rows
from fitline.design.growth import restated, widened
from fitline.design.learning import level_notices, take_census
from fitline.design.levels import level_codes
from fitline.design.replay import read_for
from fitline.engine.accuracy import expected_digits
from fitline.engine.hashing import Fingerprint
from fitline.engine.solvers.ols import WELL_CONDITIONED
from fitline.engine.summary import summarise
from fitline.errors import InvalidError
from fitline.model import Model
from fitline.operations.assembly import Provenance, assemble
from fitline.operations.estimation import Estimate, check_size, estimate, unshifted_where_wide
from fitline.operations.rows import Rows, table_for
from fitline.parallel import one_blas_thread
from fitline.wording import listing, quote

_PROMISED_DIGITS = 10
_INHERITED_WARNINGS = ("post_selection_inference", "settings_frozen")


@one_blas_thread()
def append(model: Model, rows: Rows) -> Model:
    """A new model, equal to one fit on the earlier rows and these."""
    started, old = perf_counter(), model.design
    frame, gaps = _new_rows(model, rows)
    census = take_census([old.variables[number] for number in old.used_variables], frame)
    spec = widened(old, census, pooling=(model.options.min_level_count or 1) > 1)
    options = _options_without_rows(model)
    check_size(spec, model.state.n + len(frame), options, in_memory=False)
    encoded = encode(spec, frame, level_codes(spec, frame))
    earlier = unshifted_where_wide(restated(model.state.summary, old, spec), spec)
    found = estimate(spec, earlier.merged(summarise(encoded)), options)
    notices = {n.code: n for n in model.warnings if n.code in _INHERITED_WARNINGS}
    notices |= {code: Notice(code=code, message=text) for code, text in _caveats(model, found)}
    origin = Provenance(
        options=options,
        started=started,
        rows_sent=model.state.rows_sent + frame.table.n_rows,
        rows_dropped=model.summary.rows_dropped + gaps.dropped + gaps.weightless,
        fingerprint=sum(map(Fingerprint.of, encoded.blocks()), model.state.fingerprint),
        notices=[*gaps.notices(), *level_notices(spec), *notices.values()],
    )
    return assemble(found, None, origin)


def _new_rows(model: Model, rows: Rows) -> tuple[Frame, Gaps]:
    spec, missing = model.design, model.options.missing
    frame = read_for(spec, table_for(spec, rows, labelled=True), labelled=True, weighted=True)
    if spec.weights is not None and spec.weights not in frame.columns:
        detail = f"The model is weighted, so the new rows need the column {quote(spec.weights)}."
        raise InvalidError("unknown_column", detail)
    fillable = set(spec.features) - {*spec.target.columns(), spec.weights}
    frame, gaps = usable_rows(frame, spec.weights, fillable, missing)
    gaps.enforce(missing)
    return replace(frame, offset=model.state.rows_sent), gaps


def _options_without_rows(model: Model) -> FitOptions:
    """The same fit, less whatever would have to read the earlier rows."""
    changes: dict[str, object] = dict.fromkeys(["select", "max_vif", "cv", "test_size"])
    if model.options.solver in DESCENT_SOLVERS:
        descent_only = (name for name, (_, uses) in OPTION_NEEDS.items() if "minibatch" in uses)
        changes |= {name: None for name in descent_only if "ols" not in OPTION_NEEDS[name][1]}
        changes["solver"] = "ols"
    if chosen := model.summary.regularization:
        components = chosen.n_components
        changes |= {"alpha": chosen.alpha, "n_components": components if components != 0 else 1}
    return model.options.model_copy(update=changes)


def _caveats(model: Model, found: Estimate) -> Iterator[tuple[str, str]]:
    options = model.options
    lost = ["`mae`", "residual tests", "influence", "findings about the errors", "plots of points"]
    if options.covariance not in (None, "classical"):
        lost.insert(0, f"`{options.covariance}` standard errors with their tests and intervals")
    lost += [f"`{name}`" for name in ("test_metrics", "cv_metrics") if getattr(model.summary, name)]
    yield (
        "needs_earlier_rows",
        f"A model does not keep its rows, so after an append these are null or absent: "
        f"{listing(lost)}. Fit all the rows together to get them.",
    )
    tuning = model.summary.regularization and model.summary.regularization.tuning
    frozen = [
        *["the selected terms"] * (options.select is not None),
        *([f"`{tuning.parameter}`"] if tuning else []),
        *["the medians that fill gaps"] * (options.missing == "fill"),
        *["the pooled levels"] * any(v.pooled for v in model.design.variables),
        *["the rows held out"] * (options.test_size is not None),
    ]
    if frozen:
        yield "settings_frozen", f"Kept as the first fit chose them: {listing(frozen)}."
    if options.solver in DESCENT_SOLVERS:
        yield "solver_changed", "Descent needs all the rows, so `ols` found the exact optimum."
    factor = found.factor
    if found.solution.shrinkage is None and factor.tss and factor.amplification > WELL_CONDITIONED:
        digits = expected_digits(factor, found.solution)
        if digits < _PROMISED_DIGITS:
            yield (
                "reduced_precision",
                "The terms are ill-conditioned, and refinement needs the earlier rows. Expect "
                f"about {digits} correct digits in the coefficients, or a few more. "
                "One fit on all the rows has about 13.",
            )

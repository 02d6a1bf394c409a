"""From a table in memory to the rows that a fit learns from."""

from dataclasses import dataclass, replace

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.options import FitOptions
from fitline.design.encoding import Encoded, encode
from fitline.design.frame import Frame
from fitline.design.gaps import Gaps, usable_rows
from fitline.design.learning import freeze, level_notices, medians, take_census
from fitline.design.levels import distinct, level_codes
from fitline.design.plan import Plan, make_plan
from fitline.design.splits import split
from fitline.errors import InvalidError
from fitline.tables.table import Table


@dataclass(frozen=True)
class TrainingRows:
    encoded: Encoded
    held_out: Frame | None
    n_clusters: int
    rows_sent: int
    rows_dropped: int
    notices: list[Notice]


def prepare(table: Table, options: FitOptions, positions: tuple[str, ...] = ()) -> TrainingRows:
    if table.n_rows == len(table.empty_rows):
        raise InvalidError("no_rows", "There are no rows to fit. Send at least one.")
    plan, columns = make_plan(table, options)
    usable, gaps = training_frame(plan, Frame.of(table, columns), options)
    gaps.enforce(options.missing)
    frame, held_out = split(usable, options.test_size, options.seed)
    fills = medians(plan, frame) if options.missing == "fill" else {}
    spec = freeze(plan, take_census(plan.formula.variables, frame), options.min_level_count, fills)
    spec = replace(spec, positions=positions)
    encoded = encode(spec, frame, level_codes(spec, frame), training=True)
    n_clusters = 0
    if plan.cluster is not None:
        groups, clusters = np.unique(distinct(frame.columns[plan.cluster])[1], return_inverse=True)
        encoded, n_clusters = replace(encoded, clusters=clusters), len(groups)
    notices = [*plan.notices, *gaps.notices(), *level_notices(spec)]
    dropped = gaps.dropped + gaps.weightless
    return TrainingRows(encoded, held_out, n_clusters, table.n_rows, dropped, notices)


def training_frame(plan: Plan, frame: Frame, options: FitOptions) -> tuple[Frame, Gaps]:
    fillable = set(plan.features) - set(plan.never_filled)
    return usable_rows(frame, plan.weights, fillable, options.missing)

"""The section `profile`: what /drift needs of the training rows, and the rest of a model lacks."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from fitline.design.encoding import Encoded
from fitline.design.growth import mixing
from fitline.design.spec import DesignSpec
from fitline.engine import histograms
from fitline.engine.linalg import Matrix, Vector, sum_of_squares
from fitline.engine.shifted import ShiftedBlock
from fitline.engine.summary import Summary
from fitline.engine.validation import held_out_predictions
from fitline.fitting.groups.rows import Grouped, groups_of
from fitline.fitting.preparation import Prepared
from fitline.fitting.profile_sample import Drawn
from fitline.fitting.state import Fitted, Profile
from fitline.fitting.units import Units

# Once appended rows are this share of all, they choose the edges.
_SHARE_TO_START_AGAIN = 0.9


def text_variables(spec: DesignSpec) -> dict[int, str]:
    """Those such as I(g == "a"), by number: nothing else shows how their columns are spread."""
    return {
        number: variable.label
        for number, variable in (spec.used_variables.items() if spec.text_tests else ())
        if number not in spec.categories
        and all(spec.input[name].kind == "text" for name in variable.expression.columns())
    }


def series_names(spec: DesignSpec) -> tuple[str, ...]:
    return (*spec.numeric_features, *text_variables(spec).values(), next(spec.target.columns()))


def with_profile(fitted: Fitted, prepared: Prepared, optimism: float | None = None) -> Fitted:
    if prepared.n < histograms.FEWEST_ROWS:  # It would say nothing, and be close to the rows.
        return fitted
    return fitted.model_copy(update={"profile": _profile(fitted, prepared, optimism=optimism)})


@np.errstate(all="ignore")
def _profile(
    fitted: Fitted, prepared: Prepared, edges: Matrix | None = None, optimism: float | None = None
) -> Profile:
    spec, drawn, gaps = fitted.design, prepared.sample(), prepared.gaps
    rows = drawn.encoded if drawn.encoded.spec is spec else replace(drawn.encoded, spec=spec)
    names, numbers = series_names(spec), [rows.inputs[name] for name in spec.numeric_features]
    series = np.array([*numbers, *map(rows.numbers.get, text_variables(spec)), rows.raw_target])
    falls = np.asarray((series[:, 1:] < series[:, :-1]).any(axis=1))
    series.sort(axis=1)
    edges = histograms.edges_of(series) if edges is None else edges
    return Profile(
        n=float(len(rows)),
        names=names,
        edges=edges,
        below=histograms.shares_below(series, edges),
        moments=histograms.moments_of(series),
        rows=gaps.rows,
        gaps=tuple(sorted((gaps.dropping + gaps.filling).items())),
        rising=tuple(name for name, fell in zip(names, falls, strict=True) if not fell),
        means=column_means(rows) if spec.weights else None,
        shares=_level_shares(rows) if spec.weights else None,
        prediction=_prediction(fitted, replace(drawn, encoded=rows)),
        optimism=optimism,
    )


def column_means(rows: Encoded) -> Vector:
    """Of the design, without weights."""
    shift = np.zeros(len(rows.spec.column_names) + 1)
    plain = (ShiftedBlock(replace(block, weights=None), shift) for block in rows.blocks())
    sums = np.sum([one.sums(np.ones((1, len(one.y))))[0] for one in plain], axis=0)
    return np.asarray(sums[1:] / len(rows))


def _level_shares(rows: Encoded) -> Vector:
    categories = rows.spec.categories.items()
    counts = (np.bincount(rows.codes[n], minlength=len(one.levels)) for n, one in categories)
    return np.asarray(np.concatenate([np.zeros(0), *counts]) / len(rows))


def _prediction(fitted: Fitted, drawn: Drawn) -> Vector | None:
    spec, rows, units, groups = fitted.design, drawn.encoded, Units.of(fitted), None
    if units.is_linear and not spec.offsets and not (spec.weights and spec.by):
        return None
    if fitted.groups:
        groups = np.concatenate([groups_of(part, spec, fitted.groups.keys) for part in drawn.keys])
        eta = Grouped(rows, groups).predict(fitted.groups.lines.coefficients)
    else:
        eta = held_out_predictions(rows, fitted.equation.line)
    if absorbed := fitted.equation.absorbed:
        (keys,) = drawn.keys
        eta = eta + sum(absorbed.effects.parts([factor.codes(keys) for factor in spec.absorbed]))
    eta = rows.with_offset(eta)
    return np.append(units(eta, groups).sum() / len(eta), histograms.moments_of(eta[None]))


@np.errstate(all="ignore")
def with_grown_profile(
    fitted: Fitted, prepared: Prepared, earlier: Fitted, before: Summary
) -> Fitted:
    """After an append. `before` is the earlier rows' summary in the new design's columns."""
    share, old = prepared.n / fitted.state.n, earlier.profile
    afresh = share >= _SHARE_TO_START_AGAIN
    if old is None:
        return with_profile(fitted, prepared) if afresh else fitted
    new = _profile(fitted, prepared, None if afresh else old.edges)
    below = old.below
    if afresh:
        known = zip(new.edges, old.edges, old.below, strict=True)
        below = np.array([np.interp(*one, left=0.0, right=1.0) for one in known])

    def mixed(first: Matrix, second: Matrix) -> Matrix:
        return first + share * (second - first)

    gaps = Counter(dict(old.gaps)) + Counter(dict(new.gaps))
    grown = replace(
        new,
        n=1 / ((1 - share) ** 2 / old.n + share**2 / new.n),
        below=mixed(below, new.below),
        moments=histograms.mixed_moments(old.moments, new.moments, share),
        rows=old.rows + new.rows,
        gaps=tuple(sorted(gaps.items())),
        rising=tuple(name for name in old.rising if name in new.rising),
    )
    if old.means is not None and new.means is not None and new.shares is not None:
        means = np.append(1.0, old.means) @ mixing(earlier.design, fitted.design)
        shares = _restated_shares(old, earlier.design, fitted.design)
        grown = replace(grown, means=mixed(means, new.means), shares=mixed(shares, new.shares))
    if old.prediction is not None and new.prediction is not None:
        then, now = _restated_prediction(old.prediction, earlier, fitted, before), new.prediction
        moments = histograms.mixed_moments(then[1:], now[1:], share)
        grown = replace(grown, prediction=np.append(mixed(then[:1], now[:1]), moments))
    return fitted.model_copy(update={"profile": grown})


def level_shares(profile: Profile, spec: DesignSpec) -> dict[int, Vector]:
    """By category, for a weighted model."""
    assert profile.shares is not None
    ends = np.cumsum([len(one.levels) for one in spec.categories.values()], dtype=np.intp)
    return dict(zip(spec.categories, np.split(profile.shares, ends), strict=False))


def _restated_shares(profile: Profile, old: DesignSpec, new: DesignSpec) -> Vector:
    shares = []
    for number, own in level_shares(profile, old).items():
        known = dict(zip(old.categories[number].levels, own.tolist(), strict=True))
        shares += [known.get(level, 0.0) for level in new.categories[number].levels]
    return np.array(shares)


def _restated_prediction(stored: Vector, earlier: Fitted, now: Fitted, before: Summary) -> Vector:
    """The earlier rows under the new coefficients, by how the summary says that they move."""
    was, becomes = predictor_moments(earlier, earlier.state.summary), predictor_moments(now, before)
    mean = stored[1] + becomes[0] - was[0]
    spread = math.sqrt(max(stored[2] ** 2 + becomes[1] ** 2 - was[1] ** 2, 0.0))
    move = Units.of(now).rough_mean(mean, spread) - Units.of(earlier).rough_mean(*stored[1:])
    return np.array([stored[0] + move, mean, spread])


def predictor_moments(fitted: Fitted, rows: Summary) -> tuple[float, float]:
    """The weighted mean and standard deviation of the fit's terms, added up, in these rows."""
    line = fitted.equation.line
    mean = line.shift[-1] + line.theta[0] + (rows.means - line.shift)[:-1] @ line.theta[1:]
    deviations = rows.deviations_of(np.concatenate([[0.0], line.theta[1:], [0.0]])[:, None])
    return float(mean), math.sqrt(sum_of_squares(deviations[:, 0]) / rows.weight_sum)


def is_valid(profile: Profile, spec: DesignSpec) -> bool:
    """Whether a profile that came from outside can be used."""
    size, n_levels = len(profile.names), sum(len(one.levels) for one in spec.categories.values())
    shapes = [
        *((part, (size, histograms.N_EDGES)) for part in (profile.edges, profile.below)),
        (profile.moments, (size, 2)),
        (profile.means, (len(spec.column_names),)),
        (profile.shares, (n_levels,)),
        (profile.prediction, (3,)),
    ]
    if any(part is not None and part.shape != shape for part, shape in shapes):
        return False
    shares = np.append(profile.below, [] if profile.shares is None else profile.shares)
    ascending = (profile.edges[:, 1:] >= profile.edges[:, :-1]).all()
    ascending &= (np.diff(profile.below) > -1e-9).all()
    counted = all(n <= profile.rows for _, n in profile.gaps) and profile.n <= 2**53
    whole = (profile.means is None) == (profile.shares is None) == (spec.weights is None)
    in_range = (np.abs(shares - 0.5) < 0.5 + 1e-9).all()
    return bool(
        profile.names == series_names(spec) and ascending and counted and whole and in_range
    )

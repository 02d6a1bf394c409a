"""Prediction intervals from the errors made on left-out rows, whatever their shape.

An error is modelled as centre(ŷ) + spread(ŷ, x)·score. Each row's score is left out of the fits of
the centre and the spread too, so a new row's score is one more draw from the same distribution,
and the scores' quantiles bound it. Those models only decide how narrow an interval can be.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from fitline.engine.linalg import Indices, Mask, Matrix, Vector

FEWEST_ROWS = 3
_MOST_KNOTS = 10
_GRID_POINTS = 61
# In standard deviations: further out, a driver stops changing the spread.
_CLIP = 3.0
_USUAL_RANGE = 8.0
# Each prior is worth this many rows.
_CENTRE_PRIOR, _CURVE_PRIOR, _SLOPE_PRIOR, _SHAPE_PRIOR = 2.0, 5.0, 30.0, 150.0
_REWEIGHTINGS = 8
_CHECKED_LEVEL = 0.95
# The mean of a column that few rows share would give those rows away.
_FEWEST_NONZERO = 10


@dataclass(frozen=True)
class Predicted:
    """What is known of rows before their targets are."""

    fitted: Vector
    leverage: Vector  # at a weight of one, under a fit that did not see the row
    weights: Vector
    columns: Matrix  # those of the design that the spread may follow, one in each row

    @property
    def unit(self) -> Vector:
        """The error's size if the weights are right and the spread is even."""
        return np.sqrt(1 / self.weights + self.leverage)

    @property
    def drivers(self) -> Matrix:
        """One in each row."""
        drivers = np.empty((len(self.columns) + 2, len(self.fitted)))
        drivers[0], drivers[1], drivers[2:] = self.fitted, np.log(self.weights), self.columns
        return drivers

    def take(self, chosen: Mask) -> "Predicted":
        parts = (self.fitted, self.leverage, self.weights, self.columns)
        return Predicted(*(part[..., chosen] for part in parts))


@dataclass(frozen=True)
class Groups:
    """Rows that may err together: those of one cluster, or of one stretch of time."""

    members: Indices  # each row's group
    folds: Indices  # each holds whole groups

    def each_fold(self) -> list[Mask]:
        return [self.folds == fold for fold in np.unique(self.folds)]

    def design_effect(self, errors: Vector) -> float:
        """Kish's, with the correlation squared, since two rows' tails meet less than they do."""
        sizes, sums = np.bincount(self.members), np.bincount(self.members, errors)
        pairs, squares = float(sizes @ (sizes - 1)), float(errors @ errors)
        if not pairs * squares > 0:
            return 1.0
        correlation = (float(sums @ sums) / squares - 1) * len(errors) / pairs
        return 1 + pairs / len(errors) * min(max(correlation, 0.0), 1.0) ** 2


@dataclass(frozen=True)
class ErrorModel:
    columns: tuple[int, ...]  # of the design. They follow ŷ and the log weight among the drivers.
    # For each driver: its mean and spread, and its rounded range in units of that spread.
    means: Vector
    scales: Vector
    low: Vector
    high: Vector
    knots: Vector  # of the standardised ŷ. The next two are straight between them.
    centres: Vector
    log_spreads: Vector
    slopes: Vector  # of the log spread: on each driver, and then on its size
    reach: Vector  # for each driver: how much one unit outside its range counts

    def at(self, rows: Predicted) -> tuple[Vector, Vector, Vector, Vector]:
        """The standardised ŷ, the centre, the spread, and the distance outside the known range."""
        # With each row's values side by side, its sums do not depend on the rows around it.
        z = np.subtract(rows.drivers.T, self.means, order="C") / self.scales
        place = z[:, 0]
        log_spread = np.interp(place, self.knots, self.log_spreads)
        log_spread += np.vecdot(_spread_features(z, axis=1), self.slopes)
        outside = np.maximum(z - self.high, self.low - z) * self.reach
        centre = np.interp(place, self.knots, self.centres)
        return place, centre, np.exp(log_spread) * rows.unit, outside.max(axis=1, initial=0.0)

    def bounded_by(self, columns: Indices) -> "ErrorModel":
        """Of the design's columns, only these say how far outside a row is."""
        counted = np.append([True, True], np.isin(self.columns, columns))
        return replace(self, reach=self.reach * counted)


@dataclass(frozen=True)
class Calibration:
    errors: ErrorModel
    n: int  # how many scores there were
    quantiles: Matrix  # of the scores: a row for each of `_probabilities(n)`, a column a knot
    coverage: Vector  # of the interval that ends at each row of those, and starts at its mirror
    worst_coverage: float  # of 95% intervals, in the worst fifth of the scored rows by ŷ
    usual_leverage: float
    related: float | None = None  # if groups were left out: how many rows tell as much as one
    by_default: bool = True  # False where the classical interval was not found wanting

    @property
    def highest_level(self) -> float:
        return (self.n - 1) / (self.n + 1)

    def margins(self, rows: Predicted, level: float) -> tuple[Vector, Vector]:
        """What to add to ŷ for each end. No row's bits depend on the rows around it."""
        below, above, outside = self.unwidened(rows, level)
        # Beyond the training rows nothing shows that the model still holds.
        widening = (above - below) / 2 * outside
        return below - widening, above + widening

    def unwidened(self, rows: Predicted, level: float) -> tuple[Vector, Vector, Vector]:
        """The two margins, and how far each row lies outside the training rows."""
        place, centre, spread, outside = self.errors.at(rows)
        return *self._ends(level, place, centre, spread), outside

    def _ends(
        self, level: float, place: Vector, centre: Vector, spread: Vector
    ) -> tuple[Vector, Vector]:
        last = len(self.coverage) - 1
        row = min(max(int(np.searchsorted(self.coverage, level)), 1), last)
        before, after = self.coverage[row - 1 : row + 1].tolist()
        part = min(max((level - before) / (after - before), 0.0), 1.0) if after > before else 1.0
        low, high = (
            np.interp(place, self.errors.knots, table[row - 1] * (1 - part) + table[row] * part)
            for table in (self.quantiles[::-1], self.quantiles)
        )
        return np.minimum(centre + spread * low, 0.0), np.maximum(centre + spread * high, 0.0)

    def is_valid(self, n_columns: int) -> bool:
        """Whether state that came from outside can be used."""
        model, width = self.errors, len(self.errors.columns) + 2
        shapes = [
            *((part, (width,)) for part in (model.means, model.scales, model.reach)),
            *((part, (width,)) for part in (model.low, model.high)),
            *((part, (model.knots.size,)) for part in (model.centres, model.log_spreads)),
            (model.knots, (max(model.knots.size, 1),)),
            (model.slopes, (2 * width,)),
            (self.quantiles, (_GRID_POINTS, model.knots.size)),
            (self.coverage, (_GRID_POINTS,)),
        ]
        whole = all(part.shape == shape and np.isfinite(part).all() for part, shape in shapes)
        known = all(0 <= column < n_columns for column in model.columns)
        sized = FEWEST_ROWS <= self.n <= 2**53 and 0 <= self.usual_leverage < math.inf
        sized = sized and (self.related or 1) >= 1
        return whole and known and sized and bool(model.scales.min() > 0)


def rows_needed(level: float) -> int:
    """A new score falls between the least and the greatest of n with chance (n − 1)/(n + 1)."""
    return max(FEWEST_ROWS, math.ceil((1 + level) / (1 - level) * (1 - 1e-12)))


def calibrate(
    rows: Predicted,
    errors: Vector,
    columns: Indices,
    groups: Groups | None = None,
    usual: Mask | None = None,
) -> Calibration:
    """`columns` numbers those of `rows` within the design. Given `usual`, only those rows shape the
    centre and the spread, though every row has a score."""
    common = np.count_nonzero(rows.columns, axis=1) >= _FEWEST_NONZERO
    rows, kept = replace(rows, columns=rows.columns[common]), tuple(columns[common].tolist())
    n, related = len(errors), groups.design_effect(errors / rows.unit) if groups else 1.0
    if usual is None:
        model, place, centre, spread = _fit_errors(rows, errors, kept, related)
    else:
        model, _, *left_out = _fit_errors(rows.take(usual), errors[usual], kept, related)
        place, centre, spread, _ = model.at(rows)
        centre[usual], spread[usual] = left_out
    # The rest of its group would give away a row that was left out alone.
    for here in groups.each_fold() if groups else ():
        others = _fit_errors(rows.take(~here), errors[~here], kept, related)[0]
        _, centre[here], spread[here], _ = others.at(rows.take(here))
    basis, scores = _hat_basis(place, model.knots), (errors - centre) / spread
    quantiles = _local_quantiles(scores, basis, related)
    coverage = _coverage(scores, -centre / spread, basis, quantiles)
    calibration = Calibration(model, n, quantiles, coverage, 1.0, float(rows.leverage.mean()))
    below, above = calibration._ends(_CHECKED_LEVEL, place, centre, spread)
    covered = ((below <= errors) & (errors <= above))[np.argsort(place, kind="stable")]
    worst = min(float(fifth.mean()) for fifth in np.array_split(covered, min(5, n)))
    return replace(calibration, worst_coverage=worst, related=related if groups else None)


def with_more_rows(
    earlier: Calibration, rows: Predicted, errors: Vector, share: float
) -> Calibration:
    """Keeps the error model, and mixes in these rows' scores as `share` of the whole."""
    place, centre, spread, outside = earlier.errors.at(rows)
    scores = (errors - centre) / (spread * (1 + outside))
    basis, before = _hat_basis(place, earlier.errors.knots), _probabilities(earlier.n)
    n = earlier.n + min(len(scores), math.ceil(earlier.n * share / (1 - share)))
    order, columns = np.argsort(scores, kind="stable"), []
    for weights, known in zip(
        _local_weights(basis.take(order, axis=1)), earlier.quantiles.T, strict=True
    ):
        values = np.union1d(known, scores)
        mixed = (1 - share) * np.interp(values, known, before)
        mixed += share * np.interp(values, scores[order], _plotting_positions(weights))
        columns.append(np.interp(_probabilities(n), mixed, values))
    extra = np.interp(_probabilities(n), before, earlier.coverage - (2 * before - 1))
    coverage = np.maximum.accumulate(2 * _probabilities(n) - 1 + extra)
    return replace(earlier, n=n, quantiles=np.column_stack(columns), coverage=coverage)


def _fit_errors(
    rows: Predicted, errors: Vector, columns: tuple[int, ...], related: float
) -> tuple[ErrorModel, Vector, Vector, Vector]:
    """The model, and each row's place, centre and spread when it is left out of that."""
    z, unit = rows.drivers, rows.unit
    means = z.mean(axis=1)
    z -= means[:, None]
    scales = np.sqrt(np.vecdot(z, z) / len(unit))
    # What varies only by rounding is given a scale that makes it vanish.
    scales = np.where(scales > 1e-12 * np.abs(means), scales, np.abs(means) + 1.0)
    z /= scales[:, None]
    place = z[0]
    count = min(_MOST_KNOTS, max(3, round(math.sqrt(len(place)) / 4)))
    knots = np.unique(np.quantile(place, np.linspace(0.005, 0.995, count)).round(2))
    basis, features = _hat_basis(place, knots), _spread_features(z, axis=0)
    typical = features.mean(axis=1)
    features -= typical[:, None]
    spread_fit = _SpreadFit(basis, features, related)
    spread = unit
    for _ in range(2):  # The second centre is weighted by the first spread.
        weights = (spread.min() / spread) ** 2
        centres, centre = _fit_centre(basis, errors, weights / (weights.mean() * related))
        log_spreads, slopes, left_out = spread_fit.of(np.abs(errors - centre) / unit)
        spread = left_out * unit
    low, high = np.floor(4 * z.min(axis=1)) / 4, np.ceil(4 * z.max(axis=1)) / 4
    # A column that is mostly zero has a tiny spread, so its range measures distance better.
    reach = _USUAL_RANGE / np.maximum(high - low, _USUAL_RANGE)
    reach[1] = 0.0  # A new weight is no new kind of row.
    model = ErrorModel(
        columns,
        means,
        scales,
        low,
        high,
        knots=knots,
        centres=centres,
        log_spreads=log_spreads - typical @ slopes,
        slopes=slopes,
        reach=reach,
    )
    return model, place, centre, spread


def _spread_features(z: Matrix, axis: int) -> Matrix:
    clipped = z.clip(-_CLIP, _CLIP)
    return np.concatenate([clipped, np.abs(clipped)], axis=axis)


def _hat_basis(place: Vector, knots: Vector) -> Matrix:
    """One row for each knot."""
    peaks = np.arange(len(knots), dtype=np.float64)
    distances: Matrix = np.abs(np.interp(place, knots, peaks) - peaks[:, None])
    return (1 - distances).clip(0.0, 1.0)


def _fit_centre(basis: Matrix, errors: Vector, weights: Vector) -> tuple[Vector, Vector]:
    """The centre at each knot, and each row's when it is left out."""
    weighted = basis * weights
    smoother = np.linalg.inv(weighted @ basis.T + _CENTRE_PRIOR * np.eye(len(basis))) @ weighted
    centres, leverage = smoother @ errors, np.einsum("ij,ij->j", smoother, basis)
    return centres, errors - (errors - centres @ basis) / (1 - leverage)


class _SpreadFit:
    """A ridged gamma regression of the errors' sizes. Under a log link its weights never change."""

    def __init__(self, basis: Matrix, features: Matrix, related: float) -> None:
        self.knots, self.design = len(basis), np.concatenate([basis, features])
        steps = np.diff(np.eye(self.knots), axis=0)
        # Many features share one allowance, so that together they overfit no more than a few.
        penalty = np.eye(len(self.design)) * max(_SLOPE_PRIOR, len(features))
        penalty[: self.knots, : self.knots] = _CURVE_PRIOR * steps.T @ steps
        self.inverse = np.linalg.inv(self.design @ self.design.T + related * penalty)
        self.leverage = np.einsum("ij,ij->j", self.inverse @ self.design, self.design)
        self.log_spread = np.zeros(basis.shape[1])

    def of(self, sizes: Vector) -> tuple[Vector, Vector, Vector]:
        """The log spread at each knot, the slopes, and each row's spread when it is left out."""
        mean = float(sizes.mean())
        sizes = np.maximum(sizes / mean, 1e-3)
        for _ in range(_REWEIGHTINGS):
            # The cap keeps one wild error from setting its neighbours' spread.
            working = self.log_spread + np.minimum(sizes * np.exp(-self.log_spread) - 1, 6.0)
            coefficients = self.inverse @ (self.design @ working)
            self.log_spread = coefficients @ self.design
        left_out = working - (working - self.log_spread) / (1 - self.leverage)
        at_knots, slopes = coefficients[: self.knots], coefficients[self.knots :]
        return at_knots + math.log(mean), slopes, np.exp(left_out) * mean


def _probabilities(n: int) -> Vector:
    """Dense in the tails, and out to the least and the greatest of n values."""
    reach = -special.ndtri(1 / (n + 1))
    return np.asarray(special.ndtr(np.linspace(-reach, reach, _GRID_POINTS)))


def _local_weights(basis: Matrix, related: float = 1.0) -> Matrix:
    """For each knot: the rows near it, and a little of all the others."""
    return basis + related * _SHAPE_PRIOR / len(basis.T)


def _plotting_positions(weights: Matrix, related: float = 1.0) -> Matrix:
    """The chance that a new value is below each sorted one: i/(n + 1) under equal weights."""
    totals = weights.cumsum(axis=-1)
    total = totals[..., -1:]
    n = total**2 / np.vecdot(weights, weights)[..., None] / related
    return np.asarray((totals - weights / 2) * (n / total / (n + 1)) + 0.5 / (n + 1))


def _local_quantiles(scores: Vector, basis: Matrix, related: float) -> Matrix:
    order = np.argsort(scores)
    ordered, wanted = scores[order], _probabilities(len(scores))
    positions = _plotting_positions(_local_weights(basis.take(order, axis=1), related), related)
    return np.column_stack([np.interp(wanted, known, ordered) for known in positions])


def _coverage(scores: Vector, of_prediction: Vector, basis: Matrix, quantiles: Matrix) -> Vector:
    """An interval is stretched to hold its prediction, which catches rows that it would miss."""
    under = scores <= of_prediction
    caught = (quantiles @ basis.compress(under, axis=1) < scores[under]).sum(axis=1)
    caught += (quantiles @ basis.compress(~under, axis=1) > scores[~under]).sum(axis=1)[::-1]
    return np.maximum.accumulate(2 * _probabilities(len(scores)) - 1 + caught / len(scores))

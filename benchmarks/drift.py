"""False alarms and detections of /drift, its time, and the coverage of /compare's intervals.

    python -m benchmarks.drift alarms [--tables tuned|untouched|synthetic] [--rows 1000000 --fits 2]
    python -m benchmarks.drift planted [--tables …] [--rows …]
    python -m benchmarks.drift compare
    python -m benchmarks.drift time

A table stands for a population. Each model is fitted on a random part of it, and fresh rows are
drawn from the rest or, where that is too small, from all of it with replacement.
"""

import argparse
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import signal, stats

from benchmarks.accuracy.tables import Case, reference_cases, untouched_cases
from fitline.contract.compare import CompareOptions
from fitline.contract.options import FitOptions, PredictOptions
from fitline.errors import InvalidError
from fitline.fitting import pipeline
from fitline.model import Model
from fitline.model.storage import dump
from fitline.operations.challenge import challenge
from fitline.operations.drift import drift
from fitline.operations.fit import fit
from fitline.operations.predict import predict
from fitline.tables.table import Arrays

TUNED = (
    "diamonds",
    "insurance",
    "housing",
    "white wine",
    "CPS1988",
    "SLID",
    "CreditCard",
    "boston",
)
TUNED_YES_OR_NO = {"Default": ("ISLR", "default", []), "credit_data": ("modeldata", "Status", [])}
# Chosen before any result was seen. Nothing may be tuned on these.
UNTOUCHED = {
    "Computers": ("Ecdat", "price", []),
    "College": ("ISLR", "Grad.Rate", []),
    "concrete": ("modeldata", "compressive_strength", []),
    "Sacramento": ("modeldata", "price", []),
    "NMES1988": ("AER", "visits", ["nvisits", "ovisits", "novisits", "emergency"]),
    "HMDA": ("AER", "deny", []),
    "mlc_churn": ("modeldata", "churn", []),
    "Wage": ("ISLR", "wage", ["logwage", "region"]),
    "CollegeDistance": ("AER", "score", []),
    "DoctorVisits": ("AER", "visits", []),
}
COUNTS = ("NMES1988", "DoctorVisits")
TRAINING_SIZES = (300, 1000, 10_000)
_LARGE = 10_000

Columns = dict[str, np.ndarray]
Draw = Callable[[int], Columns]


@dataclass(frozen=True)
class Population:
    name: str
    # From a generator and a size: the training rows, and what draws fresh ones. The target is `y`.
    split: Callable[[np.random.Generator, int], tuple[Columns, Draw]]
    categories: list[str]
    options: list[dict]  # taken in turn


def real(case: Case) -> Population:
    """Categories become their codes, so that a million rows need no parsing."""
    frame = case.frame.rename(columns={case.target: "y"})
    text = [name for name in frame if frame[name].dtype == "category"]
    columns = {n: np.asarray(frame[n].cat.codes if n in text else frame[n], float) for n in frame}

    def split(generator: np.random.Generator, n: int) -> tuple[Columns, Draw]:
        training, rest = np.split(generator.permutation(len(frame)), [min(n, len(frame) * 2 // 3)])

        def draw(size: int) -> Columns:
            is_small = size <= len(rest)
            rows = generator.choice(rest if is_small else len(frame), size, replace=not is_small)
            return {name: values[rows] for name, values in columns.items()}

        return {name: values[training] for name, values in columns.items()}, draw

    family = "binomial" if "y" in text else "poisson" if case.name in COUNTS else None
    options = [{"family": family}, {"family": family, "auto": True}]
    options += [{"family": family, "solver": "ridge" if family else "lasso"}]
    options += [] if family else [{"solver": "robust"}]
    return Population(case.name, split, [name for name in text if name != "y"], options)


def synthetic() -> Iterator[Population]:
    def rows(generator: np.random.Generator, kind: str, n: int) -> Columns:
        x = generator.normal(size=(30 if kind == "wide" else 4, n))
        x[1:] += 0.7 * x[0]
        x, noise = (
            (np.exp(x), generator.standard_t(3, n)) if kind == "long tails" else (x + 5, None)
        )
        noise = generator.normal(size=n) if noise is None else noise
        g = np.minimum(generator.geometric(0.3 if kind != "panel" else 0.02, n), 200) * 1.0
        y = x[0] + x[1] * x[2] / 5 + np.sin(g) + noise
        columns = {f"x{j}": one for j, one in enumerate(x)} | {"g": g}
        if kind == "gaps":
            columns["x1"] = np.where(generator.random(n) < 0.2, np.nan, x[1])
        if kind == "weights":
            columns["w"], y = x[0] ** 2, y - noise + 5 * noise / x[0]
        return columns | {"y": np.exp(y / 4) if kind == "amounts" else y}

    def split(kind: str, generator: np.random.Generator, n: int) -> tuple[Columns, Draw]:
        return rows(generator, kind, n), partial(rows, generator, kind)

    terms = "x0 + x1*x2 + x3"
    for kind, options in {
        "wide": [{}, {"solver": "lasso"}],
        "long tails": [{}, {"solver": "robust"}],
        "gaps": [{"missing": "fill"}, {"missing": "drop"}],
        "weights": [{"weights": "w"}],
        "amounts": [{"formula": f"log(y) ~ {terms} + g"}, {"family": "gamma"}],
        "panel": [{"formula": f"y ~ {terms} | g"}],
        "groups": [
            {"formula": f"y ~ {terms}", "by": ["g"]},
            {"formula": "y ~ s(x0) + s(x1, x2) + s(g)"},
        ],
    }.items():
        yield Population(kind, partial(split, kind), ["g"], options)


def populations(which: str) -> Iterator[Population]:
    if which == "synthetic":
        return synthetic()
    if which == "untouched":
        return map(real, untouched_cases(UNTOUCHED))
    tuned = [case for case in reference_cases() if case.name in TUNED]
    return map(real, [*tuned, *untouched_cases(TUNED_YES_OR_NO)])


def as_arrays(columns: Columns, labelled: bool = True) -> Arrays:
    names = [name for name in columns if name != "y"]
    x = np.array([columns[name] for name in names]).T
    return Arrays(x, columns["y"] if labelled else None, names)


def models(population: Population, fits: int, seed: int) -> Iterator[tuple[Model, Columns, Draw]]:
    generator = np.random.default_rng([seed, *population.name.encode()])
    for turn in range(fits):
        training, draw = population.split(generator, TRAINING_SIZES[turn % len(TRAINING_SIZES)])
        options = population.options[turn % len(population.options)]
        if "by" not in options and "|" not in options.get("formula", ""):
            options = options | {"categorical": population.categories or None}
        try:
            yield fit(as_arrays(training), FitOptions(**options)), training, draw
        except InvalidError as error:  # such as separation in a small sample
            print(f"  {population.name}: no model from {options}: {error.code}")


def alarms(which: str, n: int, fits: int, seed: int) -> None:
    totals, causes = Counter[str](), Counter[str]()
    for population in populations(which):
        own = Counter[str]()
        for model, _, draw in models(population, fits, seed):
            for rows in (draw(n) for _ in range(1 if n > _LARGE else 10)):
                own["samples"] += 1
                for kind in ("unlabelled", "labelled"):
                    answer = drift(model, as_arrays(rows, kind == "labelled"))
                    own[kind] += bool(answer.drifted)
                    own[f"{kind}, no verdict"] += answer.drifted is None
                causes.update(
                    {f"{population.name}: {f.code}" for f in answer.findings if f.drifted}
                )
        print(f"{population.name:16}", dict(own))
        totals.update(own)
    for kind in ("unlabelled", "labelled", "unlabelled, no verdict", "labelled, no verdict"):
        print(
            f"{kind}: {totals[kind]} of {totals['samples']}, {totals[kind] / totals['samples']:.1%}"
        )
    print(dict(causes.most_common(12)))


def changes(name: str, training: Columns, is_category: bool) -> dict[str, Callable]:
    known, generator = training[name][~np.isnan(training[name])], np.random.default_rng(0)
    levels, counts = np.unique(known, return_counts=True)

    def some(share: float, value: float, x: np.ndarray) -> np.ndarray:
        return np.where(generator.random(len(x)) < share, value, x)

    planted = {"a third become gaps": partial(some, 1 / 3, np.nan)}
    if len(levels) == 1:
        return planted
    if is_category or len(levels) == 2:
        second = levels[np.argsort(-counts, kind="stable")[1]]
        planted["half move to the second commonest level"] = partial(some, 0.5, second)
        return planted | (
            {"a fifth get a new level": partial(some, 0.2, 999)} if is_category else {}
        )
    return planted | {
        "mean up 1 sd": lambda x: x + known.std(),
        "mean down 0.5 sd": lambda x: x - known.std() / 2,
        "spread doubled": lambda x: 2 * x - known.mean(),
        "times 5": lambda x: 5 * x,
        "times 100": lambda x: 100 * x,
    }


def planted(which: str, n: int, fits: int, seed: int) -> None:
    """Right means that the planted feature is named, and first; alone, that no other is."""
    tally: dict[str, Counter[str]] = defaultdict(Counter)
    generator = np.random.default_rng(seed)
    for population in populations(which):
        for model, training, draw in models(population, fits, seed):
            names = [name for name in model.features if name != "year"]
            for name in generator.permutation(names)[: 1 if n > _LARGE else 4].tolist():
                rows = draw(n)
                for kind, change in changes(name, training, name in population.categories).items():
                    answer = drift(model, as_arrays(rows | {name: change(rows[name])}, False))
                    named = [one.name for one in answer.features if one.drifted]
                    is_unit = any(one.code == "unit_changed" for one in answer.findings)
                    for own in (tally[kind], tally["all"]):
                        own.update(
                            n=1, right=named[:1] == [name], alone=named == [name], unit=is_unit
                        )
    print(f"{'':42}{'cases':>6}{'right':>8}{'alone':>8}{'a unit':>8}")
    for kind, own in sorted(tally.items(), key=lambda pair: pair[0] == "all"):
        shares = "".join(f"{own[part] / own['n']:8.1%}" for part in ("right", "alone", "unit"))
        print(f"{kind:42}{own['n']:6}{shares}")


def compare(repeats: int = 1000) -> None:
    """Two fixed models, whose true difference in squared error follows from their coefficients."""
    generator = np.random.default_rng(0)

    def rows(kind: str, n: int) -> Columns:
        parts, keys = generator.normal(size=(3, n + 100)), np.arange(n, dtype=float)
        if kind.startswith("serial"):
            rho = float(kind.split()[1])
            parts = signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], parts)
        parts = parts[:, 100:]
        if kind == "clusters":  # about 30, of unequal sizes
            keys = np.minimum(generator.geometric(0.08, n), 40) * 1.0
            parts = (parts + generator.normal(size=(3, 41))[:, keys.astype(int)]) / np.sqrt(2)
        noise = generator.standard_t(3, n) if kind == "long tails" else parts[2]
        return {"x": parts[0], "z": parts[1], "key": keys, "y": parts[0] + 0.3 * parts[1] + noise}

    def expected_loss(model: Model) -> float:
        fitted = {row.term: row.estimate for row in model.summary.coefficients}
        return fitted["Intercept"] ** 2 + (fitted["x"] - 1) ** 2 + (fitted.get("z", 0) - 0.3) ** 2

    print(f"{'rows':22}{'covers':>8}{'scipy':>8}  largest gap between their ends")
    for kind, n, options in [
        *(("unrelated", n, {}) for n in (30, 100, 1000)),
        ("long tails", 100, {}),
        ("clusters", 500, {"cluster": "key"}),
        *((f"serial {rho}", 500, {"order_by": "key"}) for rho in (0.5, 0.9)),
    ]:
        training = as_arrays(rows(kind, 500))
        pair = [fit(training, FitOptions(formula=f, **options)) for f in ("y ~ x", "y ~ x + z")]
        truth, covered, gap = expected_loss(pair[1]) - expected_loss(pair[0]), np.zeros(2), 0.0
        for _ in range(repeats):
            fresh = as_arrays(rows(kind, n))
            (found,) = challenge(pair, fresh, CompareOptions(model_ids=["a", "b"])).differences
            errors = [fresh.y - predict(one, fresh, PredictOptions()).predictions for one in pair]
            low, high = stats.ttest_rel(errors[1] ** 2, errors[0] ** 2).confidence_interval()
            covered += [found.ci_low <= truth <= found.ci_high, low <= truth <= high]
            gap = max(gap, abs(found.ci_low - low), abs(found.ci_high - high))
        shares = "".join(f"{one / repeats:8.1%}" for one in covered)
        print(f"{f'{n} {kind}':22}{shares}  {'' if options else f'{gap:.0e}'}")


def timings() -> None:
    """Processor time in one process, on ten numbers and a category."""
    generator, spent, profiled = np.random.default_rng(0), [], pipeline.with_profile

    def rows(n: int) -> Columns:
        columns = {f"x{j}": generator.normal(size=n) for j in range(10)}
        columns["g"] = generator.integers(5, size=n) * 1.0
        return columns | {"y": sum(columns.values()) + generator.normal(size=n)}

    def seconds(work: Callable[[], object], repeats: int = 1) -> float:
        times = []
        for _ in range(repeats):
            start, _ = time.process_time(), work()
            times.append(time.process_time() - start)
        return float(np.median(times))

    def timed_profile(*arguments: object) -> object:
        start, fitted = time.process_time(), profiled(*arguments)
        spent.append(time.process_time() - start)
        return fitted

    pipeline.with_profile, options = timed_profile, FitOptions(categorical=["g"])
    for n in (100, 1000, 10_000, 1_000_000):
        spent.clear()
        whole = seconds(partial(fit, as_arrays(rows(n)), options), 3 if n > _LARGE else 31)
        print(f"fit of {n:,}: {1e3 * whole:.1f} ms, the profile {np.median(spent) / whole:.1%}")
    model, other = (fit(as_arrays(rows(10_000)), options) for _ in range(2))
    print(
        f"profile: {len(dump(model)) - len(dump(model.model_copy(update={'profile': None})))} bytes"
    )
    for n in (100, 1_000_000):
        bare, labelled = (as_arrays(fresh := rows(n), False), as_arrays(fresh))
        for name, work in {
            "predict": partial(predict, model, bare, PredictOptions()),
            "drift": partial(drift, model, bare),
            "drift with labels": partial(drift, model, labelled),
            "compare": partial(
                challenge, [model, other], labelled, CompareOptions(model_ids=["a", "b"])
            ),
        }.items():
            print(f"{name}, {n:,} rows: {1e3 * seconds(work, 3 if n > _LARGE else 31):.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["alarms", "planted", "compare", "time"])
    parser.add_argument(
        "--tables", choices=["tuned", "untouched", "synthetic"], default="synthetic"
    )
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--fits", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if given.what in ("compare", "time"):
        (compare if given.what == "compare" else timings)()
    else:
        run = alarms if given.what == "alarms" else planted
        run(given.tables, given.rows, given.fits, given.seed)


if __name__ == "__main__":
    main()

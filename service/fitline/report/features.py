"""What a form needs to know of a model, to ask for one row."""

from fitline.contract.columns import MOST_LEVELS, Feature, Features
from fitline.design.terms.category import MISSING, OTHER
from fitline.model import Model
from fitline.operations.columns import shown, unit_of
from fitline.report.cells import categories
from fitline.report.command import prediction_options, typical_row


def describe_features(model: Model) -> Features:
    levels, features = _levels(model), []
    for name, typical in typical_row(model).items():
        column, own = model.design.input[name], levels.get(name)
        feature = Feature(
            name=name,
            kind=column.kind,
            unit=unit_of(column.kind, column.convention),
            low=shown(column.low, column.kind),
            high=shown(column.high, column.kind),
            levels=None if own is None else own[:MOST_LEVELS],
            n_levels=None if own is None else len(own),
            typical=typical,
        )
        features.append(feature)
    options = prediction_options(model)
    return Features(**model.identity, features=features, options=options, warnings=[])


def _levels(model: Model) -> dict[str, list[str]]:
    spec = model.design
    found = {name: list(variable.levels) for name, variable in categories(spec).items()}
    mixes = [factor.parts_of(level) for factor in spec.absorbed for level in factor.levels]
    if groups := model.groups:
        keys = map(groups.keys.labels, range(len(groups.keys)))
        mixes += (dict(zip(spec.by, key, strict=True)) for key in keys)
    for mix in mixes:
        for name, level in mix.items():
            found.setdefault(name, []).append(level)
    return {
        name: [level for level in dict.fromkeys(own) if level not in (MISSING, OTHER)]
        for name, own in found.items()
    }

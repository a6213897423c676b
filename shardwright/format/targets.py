"""What a model is to predict from a record, by the kinds of a manifest's features."""

from shardwright.format.feature import Features, kinds_of

TargetNames = str | dict[str, str]  # the name of one feature, or several under the keys that Keras gives them


def target(features: Features) -> TargetNames:
    names = {kind.target_key: kind.name for kind in kinds_of(features) if kind.target_key}
    if len(names) > 1:
        return names
    return next(iter(names.values()), "label")

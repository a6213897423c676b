"""What a model is to predict from a record, by the kinds of a manifest's features."""

from collections.abc import Mapping

from shardwright.format.feature import Feature

Target = str | dict[str, str]  # the name of a feature, or such names under the keys that Keras gives them


def target(features: Mapping[str, Feature]) -> Target:
    names = {feature.kind: name for name, feature in features.items()}
    if "boxes" in names:
        return {"boxes": names["boxes"], "labels": names["labels"]}
    return names.get("class_mask") or names.get("label_set") or names.get("number") or "label"

"""What a check against the previous version sees, and which differences the user's own recipe explains."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from shardwright.format.manifest import Manifest
from shardwright.options.base import Options
from shardwright.options.source import SourceOptions
from shardwright.planning.draft import Corrected
from shardwright.validation.options import ValidationOptions, same_options
from shardwright.validation.statistics.describe import Statistics
from shardwright.validation.statistics.summary import Summary

FEW = 3  # so many changed images are a person's edits, however small the dataset


@dataclass(frozen=True)
class Change:
    old: Manifest
    new: Manifest
    before: Statistics  # empty if the previous version's file is lost; then only the manifests are compared
    after: Statistics
    options: ValidationOptions
    summary: Summary  # with what `comparison.compare` found
    corrected: Corrected
    abandoned: Sequence[str] = ()  # how the recipe is again that of a version that was rolled back

    def same(self, *options: type[Options] | str) -> bool:
        """Whether the recipes agree on these options and groups of options."""
        names = (name for item in options for name in ([item] if isinstance(item, str) else item.model_fields))
        return same_options(names, self.old, self.new)

    @property
    def same_reading(self) -> bool:
        return self.same(SourceOptions)

    @property
    def same_choice(self) -> bool:
        """Whether both recipes choose the same inputs, but for those that are excluded by name."""
        return self.same_reading and self.same("dedupe", "min_per_class", "drop")

    @property
    def same_selection(self) -> bool:
        """Whether they choose the same inputs, and give them the same classes."""
        corrected = self.corrected.newly_excluded or self.corrected.newly_relabelled
        return self.same_choice and self.same("classes", "class_map", "sample", "relabel") and not corrected

    def keys(self, topic: str) -> list[str]:
        return [key for key, _ in self.summary.ranked(topic)]

    def causes(self, topic: str) -> list[str]:
        return [f"{key}: {detail}" for key, detail in self.summary.ranked(topic)]


def class_totals(statistics: Statistics) -> Counter[str]:
    """The images of each class before balancing, over all splits, without the empty classes."""
    classes = statistics.get("classes", {"names": [], "before": {}})
    sums = map(sum, zip(*classes["before"].values(), strict=True))
    return Counter({name: total for name, total in zip(classes["names"], sums, strict=False) if total})

"""The checks that had nothing to go on. Their silence is no pass, so it is reported, and blocks under --fail-on."""

from collections.abc import Iterator, Mapping

from shardwright.labels.tasks import TASKS
from shardwright.validation.checks.change import Change
from shardwright.validation.checks.content import Observations
from shardwright.validation.checks.ungraded import UngradedAnomaly
from shardwright.validation.options import ValidationOptions


def reasons(observed: Observations, change: Change | None) -> dict[str, str]:
    """By kind, why its check could not run. A first version has no change to check, and so lacks nothing."""
    splits, found = observed.draft.manifest.splits, dict[str, str]()
    if not observed.summary.counts["patterned"]:
        found |= dict.fromkeys(("near_leak", "near_duplicate"), "no image has a pattern to compare")
    if len(splits) == 1:
        found |= dict.fromkeys(("leak", "near_leak"), f"there is only the split {next(iter(splits))}")
    if not TASKS[observed.draft.manifest.task].one_class:
        found["label_signal"] = "it needs one class an image"
    elif not any(any(split.class_counts) for split in splits.values()):
        found |= dict.fromkeys(("label_conflict", "label_signal"), "no image has a class")
    elif (observed.statistics.get("label_signal") or {}).get("verdict", "unknown") == "unknown":
        found["label_signal"] = "there are too few images or classes to tell"
    if change and not change.before:
        found["drift"] = "the previous version's statistics.json is lost"
    return found if splits else {}


def asked_for(unchecked: Mapping[str, str], options: ValidationOptions) -> Iterator[UngradedAnomaly]:
    for kind in options.fail_on:
        if kind in unchecked:
            message = f"This check could not run: {unchecked[kind]}. Change that, or take {kind} out of --fail-on."
            yield UngradedAnomaly(kind, message)

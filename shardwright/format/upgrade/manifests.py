"""An older manifest as today's, when it is read. The file stays as it is."""

import copy
from typing import Any

# Each recorded option that the first release lacked, with the value that does what Shardwright did without it.
# A new option needs an entry here, and the entry stays as it is when the option's default changes.
_LATER_OPTIONS: dict[str, Any] = {
    "annotations_follow": None,
    "arrays": [],
    "class_map": None,
    "drop": [],
    "instance_masks": False,
    "keep_shards": False,
    "mask_255": None,
    "masks": None,
    "max_label_change": 0.2,
    "multi_label": None,
    "relabel": None,
    "reviewed": None,
    "sample": None,
    "target": None,
}
# Formats 1 and 2 stored an --accept of these changes, which holds for one run.
_ACCEPTED_ONCE = ("shrink", "schema", "drift")
_RENAMED_KINDS = {"mask": "class_mask", "masks": "object_masks"}


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """`format_version` stays as it was stored, since the version's other files are still in that format."""
    manifest: dict[str, Any] = stored | {"recipe": upgraded_recipe(stored["recipe"])}
    manifest["annotations"] = {
        name: feature | {"kind": _RENAMED_KINDS.get(feature["kind"], feature["kind"])}
        for name, feature in stored.get("annotations", {}).items()
    }
    if stored["format_version"] < 3:
        listed = stored.get("reports", [])
        manifest["repeats"] = [name for name in listed if name.startswith("repeats/")]
        manifest["reports"] = [name for name in listed if not name.startswith("repeats/")]
        manifest["has_looks"] = False
        manifest["has_sorted_captions"] = False
    return manifest


def upgraded_recipe(stored: dict[str, Any]) -> dict[str, Any]:
    """The recipe of a manifest or of a run's result, with every option that a recipe records today."""
    recipe = stored | {name: copy.copy(value) for name, value in _LATER_OPTIONS.items() if name not in stored}
    recipe["accept"] = [kind for kind in recipe.get("accept", ()) if kind not in _ACCEPTED_ONCE]
    return recipe

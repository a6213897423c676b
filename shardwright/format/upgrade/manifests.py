"""An older manifest as today's, when it is read. The file stays as it is."""

from typing import Any

_RENAMED_KINDS = {"mask": "class_mask", "masks": "object_masks"}


def upgraded(document: dict[str, Any]) -> dict[str, Any]:
    for feature in document.get("annotations", {}).values():
        feature["kind"] = _RENAMED_KINDS.get(feature["kind"], feature["kind"])
    return document

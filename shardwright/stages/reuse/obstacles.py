"""Why a build cannot reuse the previous version's payloads."""

from shardwright.format.manifest import Manifest
from shardwright.images.preparing.method import RULES, TRANSFORM
from shardwright.options.image import ImageOptions
from shardwright.options.recipe import changed

# A manifest's `libraries` has these too, and no payload depends on them.
_BYSTANDERS = ("shardwright", "python", "apache-beam", "pyarrow")


def differences(parent: Manifest | None, manifest: Manifest) -> list[str]:
    """What has changed since `parent` that decides payloads, as clauses for a message."""
    if parent is None or parent.preparation == manifest.preparation:
        return []
    before, now, method = parent.recipe, manifest.recipe, manifest.libraries
    found = [changed(name, before[name], now[name]) for name in ImageOptions.model_fields if before[name] != now[name]]
    if parent.libraries.get(RULES) != method[RULES]:
        found.append("this version of Shardwright has new rules for decoding")
    for name in sorted({*parent.libraries, *method} - {*_BYSTANDERS, RULES}):
        old, new = parent.libraries.get(name), method.get(name)
        if old == new:
            continue
        if name == TRANSFORM:
            if before["transform"] == now["transform"]:
                found.append("the code of --transform, or code that it imports, has changed")
        elif old and new:
            found.append(f"{name} was {old} and is {new}")
        elif not found:  # otherwise the new option or the new rules explain why a library came or went
            found.append(f"{name} was {'installed' if new else 'removed'}")
    return found or ["this version of Shardwright prepares images in another way"]

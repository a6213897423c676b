"""Why a build cannot reuse the previous version's payloads."""

from shardwright.format.manifest import Manifest
from shardwright.images.preparing.method import RULES, TRANSFORM
from shardwright.options.image import ImageOptions
from shardwright.options.recipe import flag, typed

# A manifest's `libraries` has these too, and no payload depends on them.
_BYSTANDERS = ("shardwright", "python", "apache-beam", "pyarrow")


def differences(parent: Manifest | None, manifest: Manifest) -> list[str]:
    """What has changed since `parent` that decides payloads, as clauses for a message."""
    if parent is None or parent.preparation == manifest.preparation:
        return []
    defaults, method = ImageOptions().model_dump(mode="json"), manifest.libraries
    before, now = ({name: m.recipe.get(name, value) for name, value in defaults.items()} for m in (parent, manifest))
    found = [
        f"{flag(name)} was {typed(name, before[name])} and is {typed(name, value)}"
        for name, value in now.items()
        if before[name] != value
    ]
    if parent.libraries.get(RULES) != method[RULES]:
        found.append("this version of Shardwright has new rules for decoding")
    for name in sorted({*parent.libraries, *method} - {*_BYSTANDERS, RULES}):
        old, new = parent.libraries.get(name), method.get(name)
        if old == new:
            continue
        if name == TRANSFORM:
            found += ["the code of --transform, or code that it imports, has changed"] * (
                before["transform"] == now["transform"]
            )
        elif old and new:
            found.append(f"{name} was {old} and is {new}")
        elif not found:  # a new option or new rules bring their libraries along
            found.append(f"{name} was {'installed' if new else 'removed'}")
    return found or ["this version of Shardwright prepares images in another way"]

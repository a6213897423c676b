"""Classes that are probably one, spelt in two ways."""

import shlex
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from shardwright.errors import shortened
from shardwright.options.plan import class_map_text


def lookalikes(classes: Iterable[str]) -> list[str]:
    """A warning if some differ only in case, spaces, the width of their letters or a last full stop."""
    alike = defaultdict[str, set[str]](set)
    for name in classes:
        alike["".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")].add(name)
    if not (sets := sorted(sorted(spellings) for spellings in alike.values() if len(spellings) > 1)):
        return []
    listed = ", ".join(shortened(" and ".join(map(repr, spellings))) for spellings in sets[:4]) + ", ..." * bool(
        sets[4:]
    )
    plainest = [min(spellings, key=lambda name: (len(name), not name.islower())) for spellings in sets]
    merges = {old: new for spellings, new in zip(sets, plainest, strict=True) for old in spellings if old != new}
    return [
        f"Some classes differ only in case, spaces or punctuation, and are kept apart: {listed}. To merge them, give "
        f"--class-map {shlex.quote(class_map_text(merges))}."
    ]

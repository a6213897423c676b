"""Which images the lines of --relabel and --exclude-from mean today.

A line names its image by key once. From then on the content decides, as it does for a split: the correction goes with
the image to a new key and to its new copies, and does not pass to another known image that takes over the key.
"""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shardwright.format.corrections import Binding, Line

WITNESSES = 16  # files that are remembered of a folder or a pattern


class Image(NamedTuple):
    """An input that a correction may concern."""

    key: str
    content: bytes | None = None
    stamp: str | None = None
    usable: bool = True  # it was read, and so no line has excluded it by key
    class_name: str | None = None  # the source's


class Lost(NamedTuple):
    """An image that an earlier version corrected, and that this one would not."""

    key: str
    line: Line


@dataclass
class Followed:
    images: dict[Line, list[Image]] = field(default_factory=dict)  # of each line that names single images
    bindings: list[Binding] = field(default_factory=list)
    unmatched: list[Line] = field(default_factory=list)
    lost: list[Lost] = field(default_factory=list)
    vanished: list[Lost] = field(default_factory=list)  # corrected images whose bytes are no longer in the source
    rewritten: list[Lost] = field(default_factory=list)  # those of them whose names new bytes have taken


def stem(key: str) -> str:
    """The file's name without its ending, which is all that a conversion and a move of the root both leave."""
    return posixpath.splitext(posixpath.basename(key))[0]


def _from_the_end(key: str) -> list[str]:
    return key.split("/")[::-1]


class _Search:
    """Where the images of earlier bindings are now. `former` has the keys of contents in the previous version."""

    def __init__(
        self, earlier: Sequence[Binding], images: Mapping[str, Image], former: Mapping[bytes, Collection[str]]
    ) -> None:
        self._images = images
        self._keys_before = defaultdict[bytes, set[str]](set, {content: {*keys} for content, keys in former.items()})
        self._effects = defaultdict[tuple[bytes, str], set[str | None]](set)
        for binding in earlier:
            if binding.content and binding.key:
                self._keys_before[binding.content].add(binding.key)
                self._effects[binding.content, binding.key].add(binding.line.label)
        self._keys_now = defaultdict[bytes, set[str]](set)
        self._new_by_stem = defaultdict[str, list[Image]](list)
        for image in images.values():
            if self.is_new(image):
                self._new_by_stem[stem(image.key)].append(image)
            elif image.content:
                self._keys_now[image.content].add(image.key)
        self._heirs: dict[bytes, dict[str, list[str]]] = {}
        self.doubtful: set[str] = set()  # keys that may or may not be a corrected image's

    def is_new(self, image: Image) -> bool:
        return image.content is not None and image.content not in self._keys_before

    def by_content(self, binding: Binding) -> list[Image]:
        """Under its own key too, unless that is known to hold something else."""
        own = self._images.get(binding.key or "")
        found = [own] if own and (None in (own.content, binding.content) or own.content == binding.content) else []
        if binding.content:
            if binding.content not in self._heirs:
                self._heirs[binding.content] = self._inherit(binding.content)
            found += [self._images[key] for key in self._heirs[binding.content].get(binding.key or "", ())]
        return found

    def _inherit(self, content: bytes) -> dict[str, list[str]]:
        """For each key that had this content, the new keys that take over its corrections.

        Copies may be corrected differently, as when one of two is excluded. If they all move, their order tells.
        """
        before, now = self._keys_before[content], self._keys_now[content]
        departed, arrived = (sorted(keys, key=_from_the_end) for keys in (before - now, now - before))
        if len(departed) == len(arrived):
            return {old: [new] for old, new in zip(departed, arrived, strict=True)}
        origins = departed or sorted(before)
        if len({frozenset(self._effects[content, key]) for key in origins}) == 1:
            return {origins[0]: arrived}
        self.doubtful.update(arrived if departed else ())
        return {}

    def copies(self, binding: Binding) -> list[str]:
        return sorted(self._keys_now[binding.content]) if binding.content else []

    def by_name(self, binding: Binding) -> list[Image]:
        """A new image under its key, with any ending. If it was never hashed, also under a root that has moved."""

        def is_it(image: Image) -> bool:
            shorter, longer = sorted((f"/{posixpath.splitext(k)[0]}" for k in (str(binding.key), image.key)), key=len)
            return longer == shorter or (binding.content is None and longer.endswith(shorter))

        return list(filter(is_it, self._new_by_stem.get(stem(str(binding.key)), [])))


def follow(
    lines: Sequence[Line],
    named: Mapping[Line, Image],
    witnesses: Mapping[Line, Sequence[str]],
    earlier: Sequence[Binding],
    images: Mapping[str, Image],
    former: Mapping[bytes, Collection[str]],
) -> Followed:
    """`named` has the image under each line's own key, and `witnesses` some keys of each folder and pattern."""
    search, result, listed = _Search(earlier, images, former), Followed(), {line.name for line in lines}
    bound = defaultdict[tuple[bool, str], list[Binding]](list)
    located: dict[Binding, list[Image]] = {}
    for binding in (binding for binding in earlier if binding.key):
        bound[binding.line.name].append(binding)
        if not binding.witness:
            same = search.by_content(binding)
            located[binding] = same or search.by_name(binding)
            if binding.content and not same and binding.line.name in listed:
                result.vanished.append(Lost(str(binding.key), binding.line))
                result.rewritten += [Lost(image.key, binding.line) for image in located[binding]]

    fresh = set[Line]()
    for line in lines:
        own, before = named.get(line), [binding for binding in bound[line.name] if not binding.witness]
        found = [image for binding in before for image in located[binding]]
        if own and (not before or before[0].line.label != line.label):
            found = [own]
            fresh.add(line)
        elif own and search.is_new(own) and not (found and own.usable):
            found.append(own)
        result.images[line] = list(dict.fromkeys(found))
    _give_way(result.images, fresh, named)

    def is_away(old: Binding, line: Line, now: list[Binding]) -> bool:
        if old.witness:
            return not now
        return not located[old] and line not in fresh

    for line in lines:
        now = [Binding(line, image.key, image.content, image.stamp) for image in result.images[line]]
        now += [Binding(line, key, witness=True) for key in witnesses.get(line, ())]
        if not now:
            result.unmatched.append(line)
        # An image that is away for a night is still known when it comes back.
        away = [old._replace(line=line) for old in bound[line.name] if is_away(old, line, now)]
        result.bindings += [*_with_contents(now, bound[line.name]), *away] or [Binding(line)]
    matched = {line.name for line in witnesses}
    astray = [bindings for name, bindings in bound.items() if name not in matched]
    result.lost = sorted({*_lost_images(result.images, located, search, images), *_lost_groups(astray, search, images)})
    return result


def _with_contents(now: list[Binding], before: Sequence[Binding]) -> list[Binding]:
    """An image that was not read in this run is taken to be what it was."""
    known = {binding.key: binding.content for binding in before}
    return [binding._replace(content=binding.content or known.get(binding.key)) for binding in now]


def _give_way(images: dict[Line, list[Image]], fresh: set[Line], named: Mapping[Line, Image]) -> None:
    """A line that is new, or has a new class, takes its image from a line that had followed it there.

    If both say the same, the user has rewritten the lines for the new keys, so the old one means its own key again.
    """
    followers = defaultdict[tuple[bool, str], list[Line]](list)
    for line, found in images.items():
        for image in found:
            if line not in fresh and image != named.get(line):
                followers[line.label is None, image.key].append(line)
    waiting = sorted(fresh, key=str)
    while waiting:
        line = waiting.pop()
        for other in followers.pop((line.label is None, named[line].key), ()):
            images[other] = [image for image in images[other] if image != named[line]]
            if not images[other] and other.label == line.label and other in named:
                images[other] = [named[other]]
                waiting.append(other)


def _lost_images(
    corrected: Mapping[Line, list[Image]],
    located: Mapping[Binding, list[Image]],
    search: _Search,
    images: Mapping[str, Image],
) -> Iterable[Lost]:
    excluded = {image.key for line, found in corrected.items() if line.label is None for image in found}
    relabelled = {image.key for line, found in corrected.items() if line.label is not None for image in found}
    for binding, found in located.items():
        label, doubtful = binding.line.label, (images[k] for k in search.copies(binding) if k in search.doubtful)
        for image in (*found, *doubtful):
            holds = label is not None and (image.key in relabelled or image.class_name == label)
            if image.usable and image.key not in excluded and not holds:
                yield Lost(image.key, binding.line)


def _lost_groups(groups: Iterable[Sequence[Binding]], search: _Search, images: Mapping[str, Image]) -> Iterable[Lost]:
    """For folders and patterns that no longer match: their files are back, under their keys or a root that has moved.

    Files that were moved to other folders are not lost. That is how people empty a folder of unsorted images.
    """
    for binding in (binding for bindings in groups for binding in bindings if binding.witness):
        own = images.get(str(binding.key))
        back = [own] if own else search.by_name(binding)
        yield from (Lost(image.key, binding.line) for image in back if image.usable)

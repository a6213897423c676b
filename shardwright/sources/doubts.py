"""A warning about how a source is read. Code decides by its fields, and its text is only for people."""

import shlex
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from shardwright.options.plan import class_map_text
from shardwright.sources.files import names

_READING_FLAGS = (
    *("--layout", "--labels", "--label-column", "--label-pattern", "--multi-label"),
    *("--format", "--exclude", "--files", "--channel-axis"),
)


@dataclass(frozen=True)
class Doubt:
    text: str
    flags: tuple[str, ...] = ()  # those that it advises. --format comes with its value
    remedy: str = ""  # the end of the text, kept apart where a caller may offer another remedy
    # Where many files may raise the same doubt, a name for that doubt, and the file or the like that raised this one.
    kind: str = ""
    subject: str = ""
    merges: tuple[tuple[str, str], ...] = ()  # the pairs of classes that it advises merging

    def __str__(self) -> str:
        return names.as_unicode(f"{self.text} {self.remedy}" if self.remedy else self.text)

    @property
    def offers_another_reading(self) -> bool:
        return any(flag.startswith(_READING_FLAGS) for flag in self.flags)


def merged(doubts: Iterable[Doubt]) -> list[Doubt]:
    """The doubts without repeats, and with one in the place of three or more of a kind."""
    alike: dict[str | Doubt, list[Doubt]] = {}
    for doubt in dict.fromkeys(doubts):
        alike.setdefault(doubt.kind or doubt, []).append(doubt)
    result = []
    for first, *rest in alike.values():
        if len(rest) < 2:
            result += [first, *rest]
        else:
            more = f"The same holds for {len(rest):,} more: {names.some(other.subject for other in rest)}."
            result.append(replace(first, text=str(first), remedy=more))
    return result


def lookalikes(classes: Iterable[str]) -> list[Doubt]:
    """A doubt if some classes differ only in case, spaces, the width of their letters or a last full stop."""
    alike: dict[str, set[str]] = {}
    for name in classes:
        alike.setdefault("".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip("."), set()).add(name)
    sets = sorted(sorted(spellings) for spellings in alike.values() if len(spellings) > 1)
    if not sets:
        return []
    listed = names.some(" and ".join(map(repr, spellings)) for spellings in sets)
    plainest = [min(spellings, key=lambda name: (len(name), not name.islower())) for spellings in sets]
    merges = {old: new for spellings, new in zip(sets, plainest, strict=True) for old in spellings if old != new}
    text = f"Some classes differ only in case, spaces or punctuation, and are kept apart: {listed}."
    remedy = f"To merge them, give --class-map {shlex.quote(class_map_text(merges))}."
    return [Doubt(text, ("--class-map",), remedy, merges=tuple(merges.items()))]


def unanswered(doubts: Iterable[Doubt], class_map: Mapping[str, str]) -> list[Doubt]:
    """The doubts, without one whose classes the class map already merges, in whichever direction."""

    def final(name: str) -> str:
        return class_map.get(unicodedata.normalize("NFC", name), name)

    return [doubt for doubt in doubts if not doubt.merges or any(final(a) != final(b) for a, b in doubt.merges)]

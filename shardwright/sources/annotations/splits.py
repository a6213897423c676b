"""The split of an annotated image: from lists such as ImageSets/Main/val.txt, or else from its folder."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from shardwright.format.splits import TRAIN
from shardwright.sources.doubts import Doubt
from shardwright.sources.files import names
from shardwright.sources.layouts.split_folders import affixed_splits, split_like

UNLISTED = "in none of the split lists"
OUTSIDE = "outside the split folders"


def most_held_out(splits: Iterable[str]) -> str:
    """Where an image goes that several splits have: to test before validation, and to train last."""
    return min(splits, key=lambda split: ({"test": 0, "validation": 1, TRAIN: 3}.get(split, 2), split))


class SplitList(NamedTuple):
    path: str
    split: str
    entries: list[str]


def merge_lists(lists: Iterable[SplitList]) -> tuple[dict[str, str], list[Doubt]]:
    """Each entry's split, and a warning if some are in several."""
    splits: dict[str, str] = {}
    twice: dict[str, None] = {}
    for _, split, entries in lists:
        for entry in entries:
            if splits.setdefault(entry, split) != split:
                splits[entry], twice[entry] = most_held_out([splits[entry], split]), None
    text = (
        f"The lists of the splits overlap in {len(twice):,} of their entries: {names.some(twice, 2)}. Such an image "
        "goes to test before validation, and to train last."
    )
    return splits, [Doubt(text, kind="overlapping lists", subject=next(iter(twice)))] if twice else []


def folder_splits(folders: Iterable[str]) -> Mapping[str, str | None]:
    """For folders of images, without a last slash, the split that the deepest such step of each names.

    It is None for one that names none. Where another is train, that one is left out: it never joins train unasked.
    """
    steps = {folder: folder.split("/") for folder in folders}
    siblings: dict[tuple[str, ...], set[str]] = {}
    for own in steps.values():
        for depth, step in enumerate(own):
            siblings.setdefault(tuple(own[:depth]), set()).add(step)
    named = {
        parent: {step: names.split_in(step) for step in found if split_like(step)} | affixed_splits(sorted(found))
        for parent, found in siblings.items()
    }
    splits = {
        folder: next(filter(None, (named[tuple(own[:at])].get(own[at]) for at in reversed(range(len(own))))), None)
        for folder, own in steps.items()
    }
    has_train = TRAIN in splits.values()
    return {folder: split for folder, split in splits.items() if split or not has_train}

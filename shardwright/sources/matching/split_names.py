"""The one rule for the splits that the names of folders and files stand for."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from shardwright.format.splits import KNOWN_SPLITS, TRAIN, split_name
from shardwright.sources.files import names
from shardwright.sources.files.label_files import LabelFile

_USUAL = KNOWN_SPLITS | {"trainval": TRAIN}
_WEAK = ("eval", "evaluation", "holdout")  # they name a split only beside another one
# Words that say nothing of which images are meant.
_FILLER = re.compile(
    r"\d+|[vxy]|of|(data)?sets?|data|im(age|g)s?|splits?|files|lists?|labels?|annot(ation)?s?|instances|b?box(es)?"
    r"|coco|metadata|classes|shards?|part|batch|idx|ubyte|index|offsets|tar|gz|xz|bz|tfrecords?|records?"
)
_GLUED = re.compile(
    r"(?i)(?<![a-z])(train(?:ing)?|val(?:id)?|test(?:ing)?)(list|set|im(?:age|g)s|files|labels|data|annot)"
)
# What tells the shards of one split apart: a number after "part", and all that follows a padded one.
_SHARD = re.compile(r"(?i)(part|shard|batch|chunk)[-_ ]?\d+|(?<=[-_.])0\d\d+-of-.*|(?<![a-z\d])[\da-f-]{16,}")
_HUB = re.compile(r"(.*/)?(\w+)-\d{5}-of-\d{5}[^/]*\.parquet")  # as Hugging Face names a split's shards


def words(name: str) -> list[str]:
    spaced = _GLUED.sub(r"\1 \2", name)
    return [word.lower() for word in re.findall(r"t10k|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W_]+", spaced)]


class _Name(NamedTuple):
    split: str | None
    others: frozenset[str]  # the words that qualify it, as in test-dev and unlabeled_train
    words: Sequence[str]


def _parted(name: str) -> _Name:
    own = words(_SHARD.sub(" ", name))
    found = [_USUAL[word] for word in own if word in _USUAL] or [word for word in own if word in _WEAK]
    # The word for validation yields to another: train_val is for training, and test-dev a test set.
    split = next(reversed([split for split in found if split != "validation"] or found), None)
    others = frozenset(word for word in own if _USUAL.get(word, word) != split and not _FILLER.fullmatch(word))
    return _Name(split, others, own)


def usual(path: str) -> str | None:
    """Train, validation or test, if a step of the path has a word for it. The deepest counts."""
    splits = (_parted(step).split for step in reversed(path.split("/")))
    return next((split for split in splits if split and split not in _WEAK), None)


def is_bare(name: str) -> bool:
    """Whether it is a usual split's name with at most fillers, such as test_images."""
    return bool(usual(name)) and not _parted(name).others


def family(name: str) -> tuple[str, ...]:
    """What train1.txt and test1.txt have in common."""
    return tuple(word for word in words(name) if word not in _USUAL)


def _affixes(parted: Iterable[_Name]) -> dict[frozenset[str], set[str]]:
    """The qualifiers that names of several splits share, with those splits."""
    found = defaultdict[frozenset[str], set[str]](set)
    for name in parted:
        found[name.others] |= {name.split} if name.split else set()
    return {affix: splits for affix, splits in found.items() if len(splits) > 1}


def are_parts(siblings: Iterable[str]) -> bool:
    """Whether each of several things has the same splits, as in day_train, day_test, night_train and night_test."""
    splits = list(_affixes(map(_parted, siblings)).values())
    return len(splits) > 1 and all(own == splits[0] for own in splits)


def _resolved(parted: dict[str, _Name], numbers_differ: bool) -> dict[str, str]:
    """Each name's usual split, unless two differ. Then the qualified one keeps its name, so that they stay apart."""
    common = frozenset.intersection(*(name.others for name in parted.values())) if parted else frozenset[str]()
    silent = common.union(*_affixes(parted.values())) if are_parts(parted) else common
    variants = defaultdict[str, dict[str, tuple[str, ...]]](dict)
    for text, name in parted.items():
        numbered = numbers_differ and name.split != TRAIN  # test2015 is not test2017, but all training data add up
        telling = (
            w for w in name.words if (numbered if w.isdecimal() else w not in silent and not _FILLER.fullmatch(w))
        )
        variants[str(name.split)][text] = tuple(word if word == "dev" else _USUAL.get(word, word) for word in telling)
    splits = {}
    for split, found in variants.items():
        shared = {word for word in set.intersection(*map(set, found.values())) if word.isdecimal()}
        for text, telling_words in found.items():
            own = "_".join(word for word in telling_words if word not in shared)
            splits[text] = split if len(set(found.values())) == 1 else _as_split("dev_set" if own == "dev" else own)
    return splits


def _as_split(name: str) -> str:
    return split_name(re.sub(r"[^a-z0-9_-]", "", name).lstrip("_-")[:64] or "other")


def of_siblings(folders: Iterable[str]) -> dict[str, str]:
    """The split of each folder that is one. `seg_train` is one beside `seg_test`, and `bullet_train` is not."""
    parted = {folder: _parted(folder) for folder in folders}
    named = {folder: name for folder, name in parted.items() if name.split}
    affixes = list(_affixes(named.values()))
    if len({name.split for name in named.values()}) > 1:
        common = frozenset.intersection(*(name.others for name in named.values()))
        affixes += [common] if common or any(map(is_bare, named)) else []
    splits = {f: name for f, name in named.items() if is_bare(f) or any(affix <= name.others for affix in affixes)}
    found = _resolved(splits, numbers_differ=True)
    for folder, name in parted.items():  # seg_pred, beside seg_train and seg_test
        if not name.split and (own := [name.others - affix for affix in affixes if affix and affix < name.others]):
            found |= {folder: _as_split(min(own[0]))} if len(own[0]) == 1 else {}
    return found


def of_folders(folders: Iterable[str]) -> dict[str, str | None]:
    """For folders at any depth, the split that the deepest such step of each names."""
    steps = {folder: folder.split("/") for folder in folders}
    siblings = defaultdict[tuple[str, ...], set[str]](set)
    for own in steps.values():
        for depth, step in enumerate(own):
            siblings[tuple(own[:depth])].add(step)
    named = {parent: of_siblings(found) for parent, found in siblings.items()}
    return {
        folder: next(filter(None, (named[tuple(own[:at])].get(own[at]) for at in reversed(range(len(own))))), None)
        for folder, own in steps.items()
    }


def own(path: str) -> str | None:
    """The split that a path names, under a usual name or its own."""
    rest = (word for word in reversed(words(_SHARD.sub(" ", path.partition(".")[0]))) if not _FILLER.fullmatch(word))
    return usual(path) or next(map(_as_split, rest), None)


def of_files(paths: Sequence[str], *, shards: bool = False, others: Iterable[str | None] = ()) -> list[str | None]:
    """Each file's split, from its name or else its folder's. `others` are the splits that further files have.

    Beside another split, extra.json is a split of its own: it never joins train unasked.
    """
    hub = [match for path in paths if (match := _HUB.fullmatch(path))]
    is_hub = all(match[1] == "data/" for match in hub) or any(usual(match[2]) for match in hub)
    if is_hub and len(hub) == len(paths) and len({match[2] for match in hub}) > 1:
        return [_as_split(match[2].lower()) for match in hub]
    steps = {path: [names.stem(path), *(path.split("/")[-2::-1] if shards else ())] for path in paths}
    telling = {path: step for path, found in steps.items() if (step := next(filter(usual, found), None))}
    by_name = _resolved({step: _parted(step) for step in telling.values()}, numbers_differ=not shards)
    by_folder = of_folders(map(names.folder, paths))
    splits = [by_name[telling[path]] if path in telling else by_folder[names.folder(path)] for path in paths]
    if not (named := {*splits, *others} - {None}):
        return splits
    unnamed = "other" if TRAIN in named else None
    return [split or own(path) or unnamed for path, split in zip(paths, splits, strict=True)]


def of_label_files(files: Sequence[LabelFile]) -> list[str | None]:
    """Each one's split: from SPLIT=, or else from its path. A folder that holds all of those outside names none."""
    outside = [file.path for file in files if names.leaves_source(file.path)]
    shared = len(names.folder(posixpath.commonprefix(outside))) + 1
    paths = [file.path[shared if file.path in outside else 0 :] for file in files if not file.split]
    named = iter(of_files(paths, others=[file.split for file in files]))
    return [file.split or next(named) for file in files]

"""Which folders are splits. `train` is one anywhere, while `training_set` depends on its neighbours."""

import re
from collections.abc import Sequence

from shardwright.format.splits import KNOWN_SPLITS, split_name

# Words that name a split only beside another split's folder.
_SPLIT_WORDS = KNOWN_SPLITS | {word: word for word in ("eval", "evaluation", "holdout")}
# Words that say nothing of what a folder's images show.
_FILLER = re.compile(r"\d+|v|(data)?sets?|data|images?|imgs?|split|files")


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"t10k|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W_]+", name)]


def is_split(name: str) -> bool:
    return name.strip().lower() in KNOWN_SPLITS


def _parted(name: str) -> tuple[str, tuple[str, ...]] | None:
    """The one split in a name, and its affix: the other words, without fillers."""
    words = _words(name)
    if len(splits := {_SPLIT_WORDS[word] for word in words if word in _SPLIT_WORDS}) != 1:
        return None
    return splits.pop(), tuple(word for word in words if word not in _SPLIT_WORDS and not _FILLER.fullmatch(word))


def split_like(name: str) -> bool:
    """Whether it is a split's name with at most fillers, such as test_images."""
    return bool((parted := _parted(name)) and not parted[1])


def affixed_splits(siblings: Sequence[str]) -> dict[str, str]:
    """The split of each folder that has an affix. They count where two different splits share that affix."""
    by_affix: dict[tuple[str, ...], dict[str, str]] = {}
    for name in siblings:
        if parted := _parted(name):
            by_affix.setdefault(parted[1], {})[name] = parted[0]
    shared = [affix for affix, splits in by_affix.items() if len(set(splits.values())) > 1]
    if len(shared) != 1:  # in cats_train, cats_test, dogs_train and dogs_test, the affixes are classes
        return {}
    (affix,), found = shared, by_affix[shared[0]]
    for name in siblings if affix else ():  # seg_pred, beside seg_train and seg_test
        words = [word for word in _words(name) if not _FILLER.fullmatch(word)]
        rest = [word for word in words if word not in affix]
        if name not in found and len(words) - 1 == len(affix) and len(rest) == 1 and can_name_a_split(rest[0]):
            found[name] = split_name(rest[0])
    return {name: split for name, split in found.items() if not is_split(name)}


def hidden_splits(siblings: Sequence[str]) -> list[str]:
    """The folders, if most are named for several splits in a way that `affixed_splits` does not accept."""
    parted = {name: found for name in siblings if (found := _parted(name))}
    splits, affixes = {split for split, _ in parted.values()}, {affix for _, affix in parted.values()}
    related = len(parted) == len(siblings) or (len(affixes) < len(parted) and 2 * len(parted) > len(siblings))
    return list(parted) if len(splits) > 1 and related else []


def can_name_a_split(word: str) -> bool:
    try:
        return bool(split_name(word))
    except ValueError:
        return False

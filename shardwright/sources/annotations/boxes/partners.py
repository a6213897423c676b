"""Pairing images with the files that are named after them."""

import functools
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from shardwright.sources.annotations.boxes.image_names import ROLE, folder_of, stem_of
from shardwright.sources.files import names

_OF_IMAGES = re.compile(r"image|img", re.IGNORECASE)


class _Closeness(NamedTuple):
    """How well a file fits an image of its stem. The fields decide in this order."""

    in_usual_folder: bool
    mirrored: bool  # as labels/ is by images/
    beside: bool


def _place(folder: str) -> tuple[str, ...]:
    """What images/train and labels/train have in common, or train_images and train_labels."""
    words = re.findall(r"[^\W_]+", folder.lower())
    return tuple(names.split_in(word) or word if word.isalpha() else word for word in words if not ROLE.fullmatch(word))


def _fits(image: str, side: str) -> bool:
    """1.jpg.xml is not for 1.png."""
    inner = posixpath.splitext(side)[0].lower()
    return inner.endswith(posixpath.splitext(image)[1].lower()) or not names.named_as_image(inner)


def _candidates(images: list[str], sides: Iterable[str]) -> dict[str, list[str]]:
    """For each image, the files of its stem: beside it, in a mirrored folder, or else the only one anywhere."""
    place, placed = functools.cache(_place), defaultdict[tuple[tuple[str, ...], str], list[str]](list)
    for side in sides:
        placed[place(folder_of(side)), stem_of(side)].append(side)
    paired = {image: placed.get((place(folder_of(image)), stem_of(image)), []) for image in images}
    mirrored = {folder_of(side) for found in paired.values() for side in found}
    strays = defaultdict[str, list[str]](list)
    for (_, stem), found in placed.items():
        strays[stem] += (side for side in found if folder_of(side) not in mirrored)
    single = Counter(stem_of(image) for image in images if not paired[image])
    for image in images:
        if not paired[image] and single[stem := stem_of(image)] == len(found := strays.get(stem, [])) == 1:
            splits = {names.split_in(folder_of(path)) for path in (image, *found)} - {None}
            paired[image] = found if len(splits) < 2 else []
    return {image: [side for side in found if _fits(image, side)] for image, found in paired.items()}


def partners(images: Iterable[str], sides: Iterable[str], usual: str) -> dict[str, list[str]]:
    """The best files for each image that has any. Only where nothing decides does one have two, or share one.

    `usual` is the name of the folder in which the format keeps them.
    """

    def rank(image: str, side: str) -> _Closeness:
        at_home = usual in folder_of(side).lower().split("/")
        mirrored = at_home and bool(_OF_IMAGES.search(folder_of(image)))
        return _Closeness(at_home, mirrored, beside=folder_of(side) == folder_of(image))

    ranked = {
        image: {side: rank(image, side) for side in found}
        for image, found in _candidates(list(images), sides).items()
        if found
    }
    closest: dict[str, _Closeness] = {}
    for found in ranked.values():
        closest.update((side, max(own, closest.get(side, own))) for side, own in found.items())
    best = {
        image: [side for side, own in found.items() if own == max(found.values()) == closest[side]]
        for image, found in ranked.items()
    }
    return {image: found for image, found in best.items() if found}

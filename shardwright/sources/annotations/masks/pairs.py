"""Which image each mask belongs to, going by names alone.

A mask's image lies in the same folder, or in one that stands where the mask's stands: a/images/b/ for a/masks/b/. The
two names have a common core, and what surrounds it is learnt from each folder, so a near miss never pairs.
"""

import contextlib
import difflib
import fnmatch
import functools
import posixpath
import re
import shlex
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from shardwright.errors import ShardwrightError
from shardwright.sources.files import names
from shardwright.sources.layouts.masks import MASK_IN_NAME, MASK_WORD, identity
from shardwright.sources.layouts.survey import spread

Steps = tuple[str, ...]

_TOKENS = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)
_LEARNT_FROM = 60  # masks of a folder
# Kinds of masks that are read only where there is no better one, the worst first.
_LESSER = (re.compile(r"inst|object|panoptic"), re.compile(r"colou?r|rgb|vis|viz|overlay"))


class Role(NamedTuple):
    """A mask's folder in three parts, of which the middle says that it holds masks."""

    above: Steps
    own: Steps
    below: Steps


class _Affixes(NamedTuple):
    image: tuple[str, str]
    mask: tuple[str, str]

    def image_name(self, mask: str) -> str | None:
        before, after = self.mask
        fits = mask.startswith(before) and mask[len(before) :].endswith(after)
        return mask[len(before) : len(mask) - len(after)].join(self.image) if fits else None


class Pairs(NamedTuple):
    masks: dict[str, str]  # by image
    passed_over: set[str]  # masks of a lesser kind


def roles(paths: Iterable[str], globs: Sequence[str]) -> dict[str, Role]:
    """The role of each path that is a mask. A glob is for a file or a folder, at any depth."""
    pattern = re.compile("|".join(fnmatch.translate(f"{start}{glob}") for glob in globs for start in ("", "*/")))

    @functools.cache
    def of_folder(steps: Steps) -> Role | None:
        at = next((n for n in range(len(steps)) if pattern.match("/".join(steps[: n + 1]))), None)
        if at is None:
            return None
        named = [at, *(n for n, step in enumerate(steps) if MASK_WORD.search(step) and abs(n - at) <= 2)]
        return Role(steps[:at], steps[at : max(named) + 1], steps[max(named) + 1 :])

    found = {}
    for path in paths if globs else ():
        if role := of_folder(_folder(path)) or (Role(_folder(path), (), ()) if pattern.match(path) else None):
            found[path] = role
    return found


def _folder(path: str) -> Steps:
    return tuple(path.split("/")[:-1])


def _name(path: str) -> str:
    """Without its ending, or the two of a.jpg.png, and without what file systems ignore."""
    stem = names.stem(path)
    return unicodedata.normalize("NFC", posixpath.splitext(stem)[0] if names.named_as_image(stem) else stem).casefold()


def _split(steps: Steps) -> str | None:
    return names.split_in(MASK_WORD.sub(" ", re.sub(r"(?i)im(age|g)s?", " ", "/".join(steps))))


def _affixes(image: str, mask: str) -> _Affixes:
    if image in mask:
        before, _, after = mask.partition(image) if mask.startswith(image) else mask.rpartition(image)
        return _Affixes(("", ""), (before, after))
    ours, theirs = _TOKENS.findall(image), _TOKENS.findall(mask)
    a, b, size = difflib.SequenceMatcher(None, ours, theirs, autojunk=False).find_longest_match()
    return _Affixes(("".join(ours[:a]), "".join(ours[a + size :])), ("".join(theirs[:b]), "".join(theirs[b + size :])))


class _Images:
    """The images in some folders, by name."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.by_name: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            self.by_name[_name(path)].append(path)

    @functools.cached_property
    def _by_identity(self) -> dict[tuple[str, ...], list[str]]:
        found = defaultdict(list)
        for name in self.by_name:
            found[identity(name)].append(name)
        return found

    def _likely(self, mask: str) -> Iterator[str]:
        starts = (mask[: token.end()] for token in reversed(list(_TOKENS.finditer(mask))))
        yield from (name for name in (mask, MASK_IN_NAME.sub("", mask), *starts) if name in self.by_name)
        numbers = identity(mask)
        alike = self._by_identity.get(numbers) or self._by_identity.get(numbers[:-1]) or []
        yield from difflib.get_close_matches(mask, alike[:200], 1, 0)
        yield from self.by_name if len(self.by_name) == 1 and not re.search(r"\d", mask) else ()

    def learn(self, masks: Sequence[str]) -> list[_Affixes]:
        """The commonest way in which these names follow from the images', and any that is nearly as common."""
        some = spread(masks, _LEARNT_FROM // 2) + list(masks[: _LEARNT_FROM // 2])
        guesses = {_affixes(image, mask) for mask in some if (image := next(self._likely(mask), None))}
        counts = Counter({guess: sum(guess.image_name(mask) in self.by_name for mask in masks) for guess in guesses})
        # A guess that fits one name alone, in a folder of many, is a chance likeness.
        least = max(max(counts.values(), default=0) * 0.6, 1 if len(masks) <= 4 else 2)
        fair = [
            guess for guess, count in counts.items() if count >= (1 if guess.image == ("", "") == guess.mask else least)
        ]
        return sorted(fair, key=lambda guess: (-counts[guess], guess))


def _likeliest(mask: str, images: list[str]) -> str:
    """Of namesakes, the image whose path has most words in common with the mask's."""
    if len(images) == 1:
        return images[0]

    def likeness(image: str) -> int:
        ours, theirs = ({*re.findall(r"[^\W_]+", path.rpartition("/")[0].casefold())} for path in (image, mask))
        return 2 * len(ours & theirs) + bool(ours & {"image", "images", "img", "imgs", "jpegimages"})

    first, second = sorted(images, key=likeness, reverse=True)[:2]
    if likeness(first) == likeness(second):
        raise ShardwrightError(f"{mask} may be the mask of {first} or of {second}. Leave one out with --exclude.")
    return first


def _matches(images: Iterable[str], masks: dict[str, Role]) -> Iterator[tuple[str, str, str]]:
    """Each mask that has an image: the image, the mask, and the words that tell its kind."""
    in_folder: dict[Steps, list[str]] = defaultdict(list)
    for path in images:
        in_folder[_folder(path)].append(path)
    around: dict[tuple[Steps, Steps], dict[Steps, None]] = defaultdict(dict)  # folders, by each start and end
    for steps in in_folder:
        for start in range(len(steps) + 1):
            for end in range(start, len(steps) + 1):
                around[steps[:start], steps[end:]][steps] = None
    by_role: dict[Role, list[str]] = defaultdict(list)
    for path, role in masks.items():
        by_role[role].append(path)

    @functools.lru_cache(maxsize=4)
    def among(*folders: Steps) -> _Images:
        return _Images(path for folder in folders for path in in_folder.get(folder, ()))

    for (above, own, below), paths in by_role.items():
        # Where the folders do not mirror each other, the search widens, a level at a time.
        places = [(above, below), *((above[:depth], ()) for depth in range(len(above), -1, -1))] if own else []
        split, named = _split((*above, *own, *below)), [_name(path) for path in paths]
        wider = ([f for f in around.get(place, ()) if not split or _split(f) in (None, split)] for place in places)
        found = among(*next(filter(None, wider), [above]))
        ways = found.learn(sorted(named))
        for path, name in zip(paths, named, strict=True):
            if way := next((way for way in ways if way.image_name(name) in found.by_name), None):
                image = _likeliest(path, found.by_name[str(way.image_name(name))])
                yield image, path, " ".join([*own, *way.mask]).lower()


def _rivals(image: str, one: str, other: str, masks: dict[str, Role]) -> ShardwrightError:
    def glob(path: str, rival: str) -> str:
        if masks[path].own != masks[rival].own:
            return "/".join(masks[path].own)
        shared = posixpath.commonprefix([path, rival])
        return f"*{path[len(shared.rstrip('abcdefghijklmnopqrstuvwxyz')) :]}"

    flags = " or ".join(f"--masks {shlex.quote(glob(a, b))}" for a, b in ((one, other), (other, one)))
    return ShardwrightError(f"Both {one} and {other} are masks of {image}. Choose a kind with {flags}.")


def pair(images: Iterable[str], masks: dict[str, Role]) -> Pairs:
    """Raises ShardwrightError where an image has two masks, or a mask two images."""
    matches = list(_matches(images, masks))
    ranks = {kind: [bool(words.search(kind)) for words in _LESSER] for *_, kind in matches}
    best, pairs = min(ranks.values(), default=[]), Pairs({}, set())
    for image, mask, kind in matches:
        if ranks[kind] > best:
            pairs.passed_over.add(mask)
        elif (other := pairs.masks.setdefault(image, mask)) != mask:
            raise _rivals(image, other, mask, masks)
    return pairs


def partnered(images: Iterable[str], masks: dict[str, Role]) -> set[str]:
    """The masks that have one of these images."""
    found = set()
    with contextlib.suppress(ShardwrightError):
        for _, mask, _ in _matches(images, masks):
            found.add(mask)
    return found

"""Finding the image that an annotation or a list means by a name."""

import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from shardwright.sources.files import names

_FEW = 8  # images of one name, which are all compared
# Words in a folder's name that say what kind of file it holds, and not which images.
ROLE = re.compile(r"(jpeg|png)?(images?|imgs?)|labels?|annotations?|annots?|anns?|xmls?|txts?|yolo|voc")


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def stem_of(path: str) -> str:
    """The name without its ending, and without an image's ending before that one, as in 1.jpg.xml."""
    stem = posixpath.splitext(unicodedata.normalize("NFC", path.rpartition("/")[2]))[0]
    return posixpath.splitext(stem)[0] if names.named_as_image(stem) and not names.named_as_image(path) else stem


def _steps(name: str) -> list[str]:
    return posixpath.normpath(unicodedata.normalize("NFC", name).replace("\\", "/")).split("/")


def _identity(name: str) -> str:
    """Without its ending, its case and its leading zeros, which converters, file systems and spreadsheets change."""
    stem = (posixpath.splitext(name)[0] if names.named_as_image(name) else name).casefold()
    return stem.lstrip("0") if stem.isdecimal() else stem


class _Rank(NamedTuple):
    """How well an image fits a name in a file of annotations. The fields decide in this order, and more is better."""

    shared_folders: int  # at the ends of the name and the image's path
    spelt_alike: bool  # even in case and leading zeros
    nearness: int  # the folders that the image and the file have in common, from the top
    in_own_split: bool
    wanted: bool  # --exclude leaves it in
    named_folders: int  # those of the image's folders that are a word of the file's name
    neighbours: int  # how often the file's names may mean an image in the same folder


class ImageNames:
    """Annotations name images by a path from somewhere else, by a bare name or by an id."""

    def __init__(self, paths: Iterable[str], left_out: Callable[[str], bool]) -> None:
        self._left_out, self._by_identity = left_out, defaultdict[str, list[str]](list)
        self._paths, self._groups = set(paths), dict[tuple[str, ...], dict[str, list[str]]]()
        folders = set()
        for path in sorted(self._paths):
            self._by_identity[_identity(_steps(path)[-1])].append(path)
            folders.add(folder_of(path))
        self._folder_names = {step for folder in folders for step in _steps(folder)}

    def _namesakes(self, name: str, origin: str) -> list[str]:
        """Each of a thousand videos has a frame 1.jpg. Narrowing those by their folders keeps the search linear."""
        *folders, last = _steps(name)
        found = self._by_identity.get(_identity(last), [])
        if len(found) > _FEW and (beside := posixpath.join(folder_of(origin), name)) in self._paths:
            return [beside]
        key: tuple[str, ...] = (_identity(last),)
        for step in reversed(folders) if len(found) > _FEW else ():
            if key not in self._groups:
                self._groups[key] = {}
                for path in found:
                    self._groups[key].setdefault("".join(_steps(path)[-len(key) - 1 : -len(key)]), []).append(path)
            if step not in self._groups[key]:
                break
            found, key = self._groups[key][step], (*key, step)
        return found

    def _fitting(self, name: str, origin: str, any_ending: bool) -> dict[str, int]:
        """The images that it may mean, each with the number of folders in common."""
        *folders, last = _steps(name)
        found = {}
        for path in self._namesakes(name, origin):
            *own, own_last = _steps(path)
            same_ending = posixpath.splitext(last)[1].lower() == posixpath.splitext(own_last)[1].lower()
            if names.named_as_image(last) and not (same_ending or any_ending):
                continue
            shared = len(posixpath.commonprefix([folders[::-1], own[::-1]]))
            # Where the paths part, oak/1.png is not ash/1.png if there is an oak/.
            elsewhere = folders and own and folders[-1] in self._folder_names and not ROLE.fullmatch(folders[-1])
            if shared or not elsewhere:
                found[path] = shared
        return found

    def find(self, given: Sequence[str], origin: str, split: str | None) -> list[list[str]]:
        """The best images for each name in the file at `origin`. More than one is left only where nothing decides."""
        distinct = {name: self._fitting(name, origin, False) for name in set(given)}
        if not any(distinct.values()):  # the images were converted to another kind since
            distinct = {name: self._fitting(name, origin, True) for name in distinct}
        votes = Counter(folder_of(path) for found in distinct.values() for path in found)
        splits = {folder: names.split_in(folder) for folder in votes}
        # Each split may have a 1.jpg. So where some images are in its own split's folder, none is in another's.
        has_own = split is not None and split in splits.values()
        words = set(re.findall(r"[^\W_]+", origin.rpartition("/")[2]))

        def rank(name: str, path: str, shared: int) -> _Rank:
            folder, own_name = folder_of(path), _steps(path)[-1]
            return _Rank(
                shared_folders=shared,
                spelt_alike=_steps(name)[-1] in (own_name, posixpath.splitext(own_name)[0]),
                nearness=len(posixpath.commonprefix([folder.split("/"), folder_of(origin).split("/")])),
                in_own_split=has_own and splits[folder] == split,
                wanted=not self._left_out(path),
                named_folders=len(words.intersection(folder.split("/"))),
                neighbours=votes[folder],
            )

        closest: dict[str, int] = {}  # an image goes to the name that shares most folders with it
        best: dict[str, list[str]] = {}
        for name, found in distinct.items():
            paths = [path for path in found if found[path] or not has_own or splits[folder_of(path)] in (None, split)]
            closest.update((path, max(found[path], closest.get(path, 0))) for path in paths)
            if len(paths) > 1:
                ranks = {path: rank(name, path, found[path]) for path in paths}
                top = max(ranks.values())
                paths = sorted(path for path in paths if ranks[path] == top)
            best[name] = paths
        return [[path for path in best[name] if distinct[name][path] == closest[path]] for name in given]

"""Finding the image that an annotation or a list means by a name."""

import functools
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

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

    def _fitting(self, name: str, origin: str, any_ending: bool) -> dict[str, tuple[int, bool, bool]]:
        """The images that it may mean, each with the number of folders in common and how alike the names are."""
        *folders, last = _steps(name)
        found = {}
        for path in self._namesakes(name, origin):
            *own, own_last = _steps(path)
            same_ending = posixpath.splitext(last)[1].lower() == posixpath.splitext(own_last)[1].lower()
            if names.named_as_image(last) and not (same_ending or any_ending):
                continue
            shared = len(posixpath.commonprefix([folders[::-1], own[::-1]]))
            # Where the paths part, oak/1.png is not ash/1.png if there is an oak/.
            if shared or not (
                folders and own and folders[-1] in self._folder_names and not ROLE.fullmatch(folders[-1])
            ):
                found[path] = shared, last in (own_last, posixpath.splitext(own_last)[0]), not self._left_out(path)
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

        @functools.cache
        def nearness(folder: str) -> tuple[int, bool, int, int]:
            common = len(posixpath.commonprefix([folder.split("/"), folder_of(origin).split("/")]))
            return common, has_own and splits[folder] == split, len(words & {*folder.split("/")}), votes[folder]

        ranked = {
            name: {
                path: (*fit[:2], *nearness(folder_of(path))[:2], fit[2], *nearness(folder_of(path))[2:])
                for path, fit in found.items()
                if fit[0] or not has_own or splits[folder_of(path)] in (None, split)
            }
            for name, found in distinct.items()
        }
        closest: dict[str, int] = {}  # an image goes to the name that shares most folders with it
        for found in ranked.values():
            closest.update((path, max(rank[0], closest.get(path, 0))) for path, rank in found.items())
        best = {
            name: sorted(path for path, rank in found.items() if rank == top and rank[0] == closest[path])
            for name, found in ranked.items()
            for top in [max(found.values(), default=None)]
        }
        return [best[name] for name in given]

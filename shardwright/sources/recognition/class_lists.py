"""Which of the files that name the classes of YOLO or of masks hold, where a source has several."""

import glob
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeVar

from shardwright.errors import ShardwrightError
from shardwright.options.labels import NONE, label_tables
from shardwright.sources.files import names
from shardwright.sources.files.label_files import LabelFile, paths_of
from shardwright.sources.formats.paired import nearest
from shardwright.sources.questions import Choice, choice
from shardwright.sources.recognition.look import Look

Content = TypeVar("Content")
Meanings = Mapping[str, object]  # by a list's path, something that is equal for lists that say the same
Reader = Callable[[Sequence[LabelFile]], Meanings]

_FEW = 4  # lists that a choice names one by one


def read_found(look: Look, file: LabelFile, read: Callable[[LabelFile], Content]) -> Content:
    """A list that was found by its name and cannot be read never counts as absent unasked."""
    try:
        return read(file)
    except ShardwrightError as error:
        if file.path in look.known_files("labels") or names.leaves_source(file.path):
            raise
        look.stop(str(error), choice(f"Read the annotations without {file.path}", exclude=look.keys([file.path])))


def _one_of_each(meanings: Meanings) -> list[str]:
    """For each meaning, the list that lies highest."""
    first: dict[str, str] = {}
    for path in sorted(meanings, key=lambda path: (path.count("/"), path)):
        first.setdefault(repr(meanings[path]), path)
    return list(first.values())


def _excluding(look: Look, paths: Sequence[str]) -> list[str]:
    """Values of --exclude. A list that --labels names is read even if one of them matches it."""
    if len(paths) <= _FEW:
        return look.keys(paths)
    in_folders = {f"*/{glob.escape(names.name(path))}" for path in paths if "/" in path}
    return [*look.keys(path for path in paths if "/" not in path), *sorted(in_folders)]


def _for_all(look: Look, path: str, meanings: Meanings) -> Choice:
    options: dict[str, object] = {"labels": look.spelled([path])}
    namesakes = [other for other in meanings if names.name(other) == names.name(path)]
    if rivals := [other for other in namesakes if meanings[other] != meanings[path]]:
        options["exclude"] = _excluding(look, rivals)
    return Choice(f"{path} is right for all", options)


def _check_found(look: Look, meanings: Meanings, annotations: Collection[str]) -> None:
    """Lists that differ are read folder by folder, if each annotation lies under just one."""
    if len(distinct := _one_of_each(meanings)) < 2:
        return
    by_folder = {names.folder(path): path for path in meanings}
    one_to_a_folder = all(meanings[by_folder[names.folder(path)]] == own for path, own in meanings.items())
    covers = one_to_a_folder and 2 * sum(bool(nearest(path, by_folder)) for path in annotations) > len(annotations)
    outer = {path: nearest(names.folder(path), by_folder) for path in meanings if "/" in path}
    is_nested = any(above and meanings[above] != meanings[path] for path, above in outer.items())
    if covers and not is_nested:
        return
    choices = [choice("Each folder has its own list", labels=look.spelled(sorted(meanings)))] if covers else []
    choices += [_for_all(look, path, meanings) for path in distinct[:_FEW]]
    look.stop(f"{names.some(distinct)} give the class numbers different names.", *choices)


def _check_given(look: Look, files: Sequence[LabelFile], read: Reader, annotations: Collection[str]) -> None:
    """One folder's list never names the classes of a folder whose own list, of the same name, says otherwise."""
    given = {file.path for file in files}
    own_names = set(map(names.name, given))
    namesakes = [path for path in look.tree.files if names.name(path) in own_names and look.tree.is_wanted(path)]
    by_folder = {names.folder(path): path for path in (*namesakes, *given)}
    in_use = {nearest(path, by_folder) for path in annotations}
    unread = [path for path in namesakes if path in in_use and path not in given]
    if not unread:
        return
    inside = [file for file in files if not names.leaves_source(file.path)]  # one from elsewhere may rename them all
    try:
        meanings = read([*inside, *filter(None, map(look.label_file, unread))])
    except ShardwrightError as error:
        look.stop(str(error), choice("Read only the lists that are given", exclude=_excluding(look, unread)))
    if len(distinct := _one_of_each(meanings)) > 1:
        look.stop(
            f"{names.some(distinct)} give the class numbers different names, and --labels names only "
            f"{names.some(sorted(given))}.",
            choice("Each folder has its own list", labels=look.spelled(namesakes)),
            choice("What --labels names is right for all", exclude=_excluding(look, unread)),
        )


def _check_gone(look: Look, files: Sequence[LabelFile], annotations: Collection[str]) -> None:
    """A folder whose own list is missing tonight must not be read by another folder's."""
    stored = (path for _, given in label_tables(look.reading.labels) for path in paths_of(look.tree, given))
    homes = {folder for path in annotations for folder in names.above(path)} - {names.folder(f.path) for f in files}
    if files and (gone := [path for path in stored if names.folder(path) in homes and not look.label_file(path)]):
        others = choice("The other lists hold there too", labels=look.spelled([file.path for file in files]))
        look.stop(f"{names.some(gone)} named the classes of its folder, and is gone. Restore it.", others)


def take(look: Look, files: Sequence[LabelFile], read: Reader, annotations: Collection[str]) -> None:
    """Asks unless it is plain which list names the classes of each annotation. `files` were given or found."""
    if look.answered("labels"):
        _check_given(look, files, read, annotations)
        return
    _check_gone(look, files, annotations)
    _check_found(look, meanings := read(files), annotations)
    if files and look.reading.labels == NONE:  # a first list only names the numbers, which needs no question
        look.put(labels=None)
    look.take_files("labels", (file.path for file in files), one_by_one=len(_one_of_each(meanings)) > 1)

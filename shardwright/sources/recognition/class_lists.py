"""Which of the files that name the classes of YOLO or of masks hold, where a source has several."""

from collections.abc import Collection, Mapping

from shardwright.sources.files import names
from shardwright.sources.formats.paired import nearest
from shardwright.sources.questions import choice
from shardwright.sources.recognition.look import Look


def check(look: Look, meanings: Mapping[str, object], annotations: Collection[str]) -> None:
    """Lists that differ are read folder by folder, if each annotation lies under just one. Otherwise it is a question."""
    by_folder = {names.folder(path): path for path in meanings}
    one_each = all(meanings[by_folder[names.folder(path)]] == own for path, own in meanings.items())
    covers = one_each and 2 * sum(bool(nearest(path, by_folder)) for path in annotations) > len(annotations)
    outer = {path: nearest(names.folder(path), by_folder) for path in meanings if "/" in path}
    is_nested = any(above and meanings[above] != meanings[path] for path, above in outer.items())
    distinct = {repr(own): path for path, own in sorted(meanings.items(), key=lambda item: -item[0].count("/"))}
    if len(distinct) > 1 and (is_nested or not covers) and not look.answered("labels"):
        look.stop(
            f"{names.some(distinct.values())} give the class numbers different names.",
            *[choice("Each folder has its own list", labels=look.spelled(sorted(meanings)))] * covers,
            *(choice(f"{path} is right for all", labels=look.spelled([path])) for path in list(distinct.values())[:4]),
        )

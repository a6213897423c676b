"""Finding the files in a source that look like labels, from a few of its folders."""

import re

from natsort import natsorted

from shardwright.errors import ShardwrightError
from shardwright.sources.columns import plain
from shardwright.sources.files import Tree, names

_DEEPEST = 4  # levels of folders
_MOST_FOLDERS = 100
_MANY = 12  # folders side by side, which are then classes or batches, and alike
_MOST_UNPACKED = 4  # files
_HEAD = 2**16  # bytes

_MAY_BE_TABLE = re.compile(r"\.(txt|json|lst|list|mat|xml)$", re.IGNORECASE)
_ABOUT_LABELS = re.compile(r"label|anno|truth|split|meta|list|sets|(?<![a-z])gt(?![a-z])", re.IGNORECASE)
_COCO = re.compile(r'"(licenses|categories|images)"\s*:\s*\[\s*\{')  # which `layouts.companions` mentions
_NEVER_LABELS = re.compile(r"readme|licen[sc]e|submission|checksum|(md5|sha\d+)sum|^~\$", re.IGNORECASE)


def _named_as_labels(path: str) -> bool:
    return bool(names.TABLE_NAMES.search(path) or _ABOUT_LABELS.search(path) or names.split_in(names.stem(path)))


def _looks_like_labels(tree: Tree, path: str, stems: set[str], folders: set[str]) -> bool:
    """By its ending, its name or the images that it names. A list of the class folders adds nothing to them."""
    try:
        blob = tree.lookup(path)
        lines = blob.head(_HEAD).decode(errors="replace").splitlines() if blob else []
    except (OSError, ShardwrightError, RuntimeError):  # the build names an unreadable file, with the remedy
        return False
    if _COCO.search("".join(lines)):
        return False
    if len(folders & set(map(plain, lines))) * 2 > len(lines) or not lines:
        return False
    if _named_as_labels(path):
        return True
    words = [word for line in lines for word in re.split(r"[\s,;|\"']+", line) if word]
    naming = sum(names.named_as_image(word) or (names.stem(word) in stems and not word.isdecimal()) for word in words)
    return naming > 1 and 2 * naming >= min(len(lines), 100)


def find_label_files(tree: Tree) -> list[str]:
    """Their paths under the source. A file that goes with one image is left to `layouts.companions`."""
    side: list[str] = []
    stems: set[str] = set()
    seen: set[str] = set()
    pending = [""]
    for folder in pending:
        files, inner = tree.children(folder)
        paths = [file.path for file in files if not (names.is_clutter(file.path) or tree.left_out(file.path))]
        stems.update(names.stem(path) for path in paths if names.named_as_image(path))
        side += [path for path in paths if names.TABLE_NAMES.search(path) or _MAY_BE_TABLE.search(path)]
        seen.update(map(plain, inner))
        inner = [name for name in inner if not (names.is_clutter(name) or tree.left_out(folder + name))]
        if len(inner) > _MANY:
            inner = (
                inner[:2] + [name for name in inner[2:] if _ABOUT_LABELS.match(name) or names.split_in(name)][:_MANY]
            )
        if folder.count("/") < _DEEPEST:
            pending += [f"{folder}{name}/" for name in inner][: max(0, _MOST_FOLDERS - len(pending))]
    side = [path for path in side if not _NEVER_LABELS.search(path.rpartition("/")[2])]
    sidecars = [
        path
        for path in side
        if {names.stem(path), names.stem(names.stem(path))} & stems and not names.TABLE_NAMES.search(path)
    ]
    rest = natsorted(set(side) - set(sidecars), key=lambda path: (path.count("/"), path))[:_MOST_FOLDERS]
    if not tree.seekable and rest[_MOST_UNPACKED:]:  # each look would unpack the archive from its start
        return [path for path in rest if _named_as_labels(path)]
    return [path for path in rest if _looks_like_labels(tree, path, stems, seen)]

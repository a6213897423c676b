"""Finding the files that go with masks: the table of their classes, and the lists of their splits."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Sequence

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.format.splits import KNOWN_SPLITS, TRAIN
from shardwright.labels.annotation import VOID
from shardwright.options.labels import Labels, label_tables
from shardwright.sources.annotations.masks.class_table import FILE_NAME, ClassTable, read_class_table
from shardwright.sources.annotations.splits import SplitList, merge_lists
from shardwright.sources.doubts import Doubt
from shardwright.sources.files import Blob, File, Tree, names

_MOST_TABLES = 8
_LIST = re.compile(rf"(.*/)?({'|'.join(KNOWN_SPLITS)}|trainval)([-_]?list)?\.txt", re.IGNORECASE)
_OTHER_TASKS = re.compile(r"(^|/)ImageSets/(Main|Layout|Action)/", re.IGNORECASE)


def given_table(tree: Tree, labels: Labels) -> Blob:
    (_, path), *more = label_tables(labels)
    if more:
        raise ShardwrightError("With masks, --labels is the one table of their classes. Give it once.")
    if path.startswith(f"{tree.path}/") and (blob := tree.lookup(path.removeprefix(f"{tree.path}/"))):
        return blob
    if not (entry := storage.stat(path)):
        raise ShardwrightError(f"--labels: there is no file {path}.")
    return Blob.of(entry, storage.name(path))


def is_about_images(blob: Blob) -> bool:
    """Whether a file such as labels.csv has a row for each image, and not for each class."""
    head = blob.head(2**16).decode(errors="replace")
    too_long = head.count("\n") > 2 * VOID and not blob.path.lower().endswith(".json")
    return too_long or any(map(names.named_as_image, re.split(r"[\s,;|\"']+", head)))


def find_class_table(tree: Tree, files: Iterable[File]) -> ClassTable | None:
    """Several must agree. One with colours beats a mere list of names."""
    named = [file for file in files if FILE_NAME.fullmatch(posixpath.basename(file.path))][:_MOST_TABLES]
    tables = [read_class_table(blob) for blob in tree.blobs(named) if not is_about_images(blob)]
    if not tables:
        return None
    first, *others = [table for table in tables if table.colours] or tables
    for other in others:
        if other.meaning != first.meaning:
            flags = " or ".join(f"--labels {shlex.quote(storage.join(tree.path, t.path))}" for t in (first, other))
            raise ShardwrightError(f"{first.path} and {other.path} name the masks' classes differently. Give {flags}.")
    return first


def _spellings(image: str) -> list[str]:
    """The ways in which a list may name the image, the longest first."""
    steps = posixpath.splitext(image)[0].split("/")
    return ["/".join(steps[start:]) for start in range(len(steps))]


def _entry(line: str, known: set[str]) -> str | None:
    """A line names an image, perhaps by a path from elsewhere, and may go on with its mask or its class."""
    for text in (line, re.split(r"[\s,;]", line)[0]):
        path = text.replace("\\", "/")
        spelt = _spellings(path if names.named_as_image(path) else f"{path}.png")
        if found := next((spelling for spelling in spelt if spelling in known), None):
            return found
    return None


def listed_splits(
    tree: Tree, files: Iterable[File], images: Sequence[str]
) -> tuple[dict[str, str], list[str], list[Doubt]]:
    """The split of each image that a list names, the paths of those lists, and warnings."""
    found = [file for file in files if _LIST.fullmatch(file.path) and not _OTHER_TASKS.search(file.path)]
    by_spelling: dict[str, list[str]] = {}
    for image in images if found else ():
        for spelling in _spellings(image):
            by_spelling.setdefault(spelling, []).append(image)
    known, lists, both = set(by_spelling), list[SplitList](), list[SplitList]()
    for blob in tree.blobs(found):
        entries = filter(None, (_entry(line, known) for line in blob.lines()))
        word = str(_LIST.findall(blob.path)[0][1]).lower()
        if named := [image for entry in entries for image in by_spelling[entry]]:
            (both if word == "trainval" else lists).append(SplitList(blob.path, KNOWN_SPLITS.get(word, TRAIN), named))
    splits, warnings = merge_lists(lists)
    splits = {image: TRAIN for listed in both for image in listed.entries} | splits
    return splits, [listed.path for listed in (*lists, *both)], warnings

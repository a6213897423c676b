"""The files that an option such as --labels names: in the source, in the archive that it is, or anywhere else."""

import fnmatch
from typing import NamedTuple

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.options.labels import Labels, label_tables
from shardwright.sources.files import names
from shardwright.sources.files.blobs import Blob
from shardwright.sources.files.trees import Tree


class LabelFile(NamedTuple):
    path: str  # under the source, or whole if it lies elsewhere
    blob: Blob
    split: str | None = None  # from SPLIT=


def paths_of(tree: Tree, given: str) -> list[str]:
    """The path itself, or those in the source that match it as a glob. `**/` stands for any folders, or none."""
    path = given.removeprefix(f"{tree.path}/")
    if "*" not in path or path == given or tree.lookup(path):
        return [path]
    globs = {path, path.replace("**/", "")}
    return sorted(p for p in tree.files if any(fnmatch.fnmatchcase(p, glob) for glob in globs) and tree.is_wanted(p))


def blob_of(tree: Tree, path: str) -> Blob | None:
    if not names.leaves_source(path):
        return tree.lookup(path)
    return (entry := storage.stat(path)) and Blob.of(entry, names.as_unicode(names.name(path)))


def label_files(tree: Tree, value: Labels, flag: str = "--labels") -> list[LabelFile]:
    found: dict[str, LabelFile] = {}
    for split, given in label_tables(value):
        for path in paths_of(tree, given) or [given]:
            if not (blob := blob_of(tree, path)):
                raise ShardwrightError(f"{flag}: there is no file {given}.", f"Check the path, or give {flag} none.")
            if found.setdefault(path, LabelFile(path, blob, split)).split != split:
                raise ShardwrightError(f"{flag} gives {given} twice.", "Give each file once.")
    return list(found.values())

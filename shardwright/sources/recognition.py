"""Telling a source's format from the names of its files, or else from their first bytes."""

import fnmatch
import importlib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from shardwright import storage
from shardwright.dataset import Dataset
from shardwright.errors import ShardwrightError
from shardwright.format import releases
from shardwright.options.source import SourceOptions
from shardwright.sources import names
from shardwright.sources.archives import ARCHIVE_NAMES, Archive, open_archive
from shardwright.sources.base import Source
from shardwright.sources.blobs import Blob
from shardwright.sources.containers import Format, Found
from shardwright.sources.folders import NamedFiles
from shardwright.sources.trees import File, Folder, Tree

FOLDERS = "folders"

_COLUMNS = {"key_column", "label_column", "split_column", "group_column", "keep_columns"}
_ENOUGH_PICTURES = 20  # more than the previews that come with a container
_ENOUGH_STRANGERS = 1000


@dataclass
class _Sample:
    """A tree's files, up to where it is plainly one of pictures."""

    claimed: dict[str, list[File]] = field(default_factory=dict)  # by format
    pictures: list[str] = field(default_factory=list)
    strangers: list[File] = field(default_factory=list)  # whose names say nothing
    others: list[str] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)  # other than images

    @property
    def mostly_pictures(self) -> bool:
        folders = {path.rpartition("/")[0] for path in self.pictures} - {""}
        return len(self.pictures) >= _ENOUGH_PICTURES or len(folders) > 1


def _sample(tree: Tree, formats: Mapping[str, Format], options: SourceOptions) -> _Sample:
    sample = _Sample()
    for file in tree.listing():
        if names.is_clutter(file.path) or (options.files and not _chosen(file.path, options.files)):
            continue
        if names.named_as_picture(file.path):
            sample.pictures.append(file.path)
        elif tree.excludes(file.path):
            sample.excluded.append(file.path)
        elif claimants := [name for name, format in formats.items() if format.claims(file.path)]:
            for name in claimants:
                sample.claimed.setdefault(name, []).append(file)
        elif names.named_as_side_file(file.path):
            sample.others.append(file.path)
        else:
            sample.strangers.append(file)
        enough = sample.mostly_pictures or len(sample.strangers) >= _ENOUGH_STRANGERS
        if enough and options.format in (None, FOLDERS):
            break
    return sample


def _chosen(path: str, glob: str) -> bool:
    return fnmatch.fnmatchcase(path, glob) or fnmatch.fnmatchcase(path, f"*/{glob}")


def _refuse_unused(options: SourceOptions, usable: Iterable[str], what: str) -> None:
    # --dtype also says how pictures are stored, so it is never idle.
    for name, declared in SourceOptions.model_fields.items():
        if name not in (*usable, "format", "dtype") and getattr(options, name) != declared.default:
            raise ShardwrightError(f"--{name.replace('_', '-')} has no meaning for {what}. Drop it, or check --format.")


def _pictures(tree: Tree, options: SourceOptions) -> Source:
    if options.labels:
        from shardwright.sources.tabled import TabledFiles

        _refuse_unused(options, {"labels", "layout", "allow_outside", *_COLUMNS}, "pictures with a label table")
        return TabledFiles(tree, options)
    usable = {"layout", "label_pattern", *(["allow_outside"] if isinstance(tree, Archive) else [])}
    _refuse_unused(options, usable, "picture files without --labels")
    return NamedFiles(tree, options)


def _containers(
    tree: Tree, name: str, format: Format, claimed: list[Blob], options: SourceOptions, excluded: Iterable[str] = ()
) -> Source:
    listed = {file.path: file for file in tree.listing()} if isinstance(tree, Archive) else None

    def lookup(path: str) -> Blob | None:
        file = File(path) if listed is None else listed.get(path)
        return file and tree.blob(file)

    usable = {"files", *format.options, *(["allow_outside"] if listed else [])}
    _refuse_unused(options, usable, f"the {name} format")
    found = Found(tree.path, claimed, lookup, sorted(filter(format.claims, excluded)))
    source = format.open(found, options)
    source.excluded = found.excluded
    return source


def _blobs(tree: Tree, files: Iterable[File]) -> list[Blob]:
    blobs = []
    for file in sorted(files, key=lambda file: file.path):
        if not (blob := tree.blob(file)):
            raise ShardwrightError(f"{storage.join(tree.path, file.path)} is a broken link. Restore it or remove it.")
        blobs.append(blob)
    return blobs


def _only_archive(tree: Folder, sample: _Sample, options: SourceOptions) -> Blob | None:
    """The archive in a folder that holds nothing else to read."""
    files = [file for files in (*sample.claimed.values(), sample.strangers) for file in files]
    archives = [file for file in files if re.fullmatch(ARCHIVE_NAMES, file.path, re.IGNORECASE)]
    alone = len(archives) == 1 and not (sample.pictures or sample.claimed.keys() - {"webdataset"} or options.files)
    if not alone or not all(file.fate for file in tree.describe(sample.strangers)):
        return None
    return _blobs(tree, archives)[0]


def _from_tree(tree: Tree, options: SourceOptions, formats: Mapping[str, Format]) -> Source:
    sample = _sample(tree, formats, options)
    if isinstance(tree, Folder) and (download := _only_archive(tree, sample, options)):
        return _from_file(download, tree, options, formats)
    if options.format and options.format in formats:
        format = formats[options.format]
        claimed = _blobs(tree, sample.claimed.get(options.format, []))
        claimed += [blob for blob in _blobs(tree, sample.strangers) if format.starts and format.starts(blob)]
        if claimed:
            return _containers(tree, options.format, format, claimed, options, sample.excluded)
        sample.pictures.clear()
    else:
        sample.pictures += [file.path for file in tree.describe(sample.strangers) if not file.fate]
        asked = options.format or options.labels or options.label_pattern or options.layout
        if options.labels or (sample.pictures and (asked or sample.mostly_pictures or not sample.claimed)):
            source = _pictures(tree, options)
            if not asked:
                source.warnings = [*source.warnings, *_unread(sample)]
            return source
        if sample.claimed and not options.format:
            name = _decide(tree, sample, formats)
            return _containers(tree, name, formats[name], _blobs(tree, sample.claimed[name]), options, sample.excluded)
    seen = [*(file.path for files in (*sample.claimed.values(), sample.strangers) for file in files), *sample.others]
    wanted = f"{options.format} files" if options.format in formats else "pictures, and no dataset in a known format"
    matching = f" that match --files {options.files!r}" if options.files else ""
    matching += " besides what --exclude leaves out" if sample.excluded else ""
    hint = f"It has {names.some(seen)}. Give an archive itself as SOURCE, or check --format." if seen else ""
    raise ShardwrightError(f"{tree.path} holds no {wanted}{matching}. {hint or 'Check the path.'}")


def _unread(sample: _Sample) -> list[str]:
    tables = [path for path in sample.others if "/" not in path and path.lower().endswith((".csv", ".tsv", ".jsonl"))]
    return [
        *(f"{names.some(tables)} is not read. If it holds the labels, give it as --labels." for _ in tables[:1]),
        *(
            f"The pictures are read, and not {names.some(file.path for file in files)}. For that, give --format {name}."
            for name, files in sample.claimed.items()
        ),
    ]


def _decide(tree: Tree, sample: _Sample, formats: Iterable[str]) -> str:
    claims = {name: [file.path for file in files] for name, files in sample.claimed.items()}
    # Where names are shared, such as train.bin, the format that explains more of them is meant.
    explained: set[str] = set()
    for name in sorted(formats, key=lambda name: -len(claims.get(name, []))):
        if explained.issuperset(claims.get(name, [])):
            claims.pop(name, None)
        explained.update(claims.get(name, []))
    if len(claims) > 1 and all(re.fullmatch(ARCHIVE_NAMES, path) for path in claims.get("webdataset", [""])):
        del claims["webdataset"]  # the download, beside what was unpacked from it
    if sample.pictures:
        claims[FOLDERS] = sample.pictures
    if len(claims) > 1:
        readings = " or ".join(f"--format {name} ({names.some(paths, 2)})" for name, paths in claims.items())
        raise ShardwrightError(f"{tree.path} can be read in several ways. Give {readings}.")
    return next(iter(claims))


def _from_file(blob: Blob, folder: Folder, options: SourceOptions, formats: Mapping[str, Format]) -> Source:
    file_name = storage.name(blob.entry.path)
    possible = {name: format for name, format in formats.items() if options.format in (None, name)}
    named = [name for name, format in possible.items() if format.claims(file_name)]
    if options.files and not re.fullmatch(ARCHIVE_NAMES, file_name, re.IGNORECASE):
        raise ShardwrightError(f"--files chooses among the files of a folder or archive, and {blob.name} is neither.")
    if not named or re.fullmatch(ARCHIVE_NAMES, file_name, re.IGNORECASE):
        forced = named if options.format else []
        named = forced or [name for name, format in possible.items() if format.starts and format.starts(blob)]
        if not named and (archive := open_archive(blob, options.allow_outside)):
            return _from_tree(archive, options, formats)
    if named or options.format in formats:
        name = named[0] if named else str(options.format)
        return _containers(folder, name, formats[name], [blob], options)
    if names.starts_as_picture(blob.head(names.HEAD)):
        raise blob.error("is one picture. Give the folder that holds the pictures.")
    if file_name.lower().endswith((".csv", ".tsv", ".jsonl")):
        raise blob.error("looks like a label table. Give the pictures' folder as SOURCE, and this file as --labels.")
    raise blob.mislabelled(f"a zip or tar archive, or one of {', '.join(formats)}")


def recognise(
    path: str, options: SourceOptions, modules: Mapping[str, str], excluded: Callable[[str], bool] | None
) -> Source:
    formats = {name: importlib.import_module(f"{__package__}.{module}").FORMAT for name, module in modules.items()}
    if options.format not in (None, FOLDERS, *formats):
        raise ShardwrightError(f"--format {options.format!r}: it must be one of {', '.join([FOLDERS, *formats])}.")
    if entry := storage.stat(path):
        folder, _, file_name = path.rpartition("/")
        return _from_file(Blob.of(entry, names.printable(file_name)), Folder(folder or "/"), options, formats)
    if not storage.is_remote(path) and not os.path.isdir(path):
        hint = "Give the folder, and choose among its files with --files." if "*" in path else "Check the path."
        raise ShardwrightError(f"The source {path} does not exist. {hint}")
    if options.format in (None, "tfrecord") and releases.numbers(path):
        # One of our own datasets: only its current version, and only the shards.
        dataset = Dataset.open(path)
        shards = [shard for split in dataset.counts for shard in dataset.files(split)]
        version = Folder(shards[0].rsplit("/", 2)[0])
        files = [File(name) for s in shards if _chosen(name := s[len(version.path) + 1 :], options.files or "*")]
        if files:
            return _containers(version, "tfrecord", formats["tfrecord"], _blobs(version, files), options)
    return _from_tree(Folder(path, excluded), options, formats)

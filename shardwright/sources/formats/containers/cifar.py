"""CIFAR-10 and CIFAR-100, binary and python."""

import io
import pickle
import pickletools
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.errors import ShardwrightError
from shardwright.options.source import SourceOptions
from shardwright.sources.files import Blob, names, read_exactly
from shardwright.sources.formats.containers.container import ContainerFiles, ContainerFormat, checked_classes, glob_of
from shardwright.sources.formats.containers.stacks import Stack, StackSource
from shardwright.sources.limits import CHUNK_ARRAYS, MAX_PICKLE_BYTES
from shardwright.sources.matching import split_names
from shardwright.sources.tables import columns

_SHAPE, _AXES, _BYTES = (3, 32, 32), (1, 2, 0), 3072
_LEVELS = {"label": 10, "coarse": 20, "fine": 100}  # kinds of label, and how many classes each has


class _RecordedCall:
    """Takes the place of NumPy's constructors and only records its arguments, so that a pickle runs no code."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        in_numpy = module.partition(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype")
        if in_numpy or (module, name) == ("_codecs", "encode"):
            return _RecordedCall
        raise pickle.UnpicklingError(f"it would run {module}.{name}, and only lists and NumPy arrays are allowed")


def _plain(value: Any) -> Any:
    """The bytes or integer array that a recorded call stands for, or else the value itself."""
    match value:
        case _RecordedCall(arguments=(str(text), "latin1")):
            return text.encode("latin1")
        case _RecordedCall(state=(_, shape, dtype, False, data)) | _RecordedCall(arguments=(data, dtype, shape, "C")):
            code = _text(dtype.state[1]) + _text(dtype.arguments[0])
            if re.fullmatch(r"[<>|][iu][1248]", code):
                return np.frombuffer(_plain(data), code).reshape(shape)
            raise ValueError(f"it holds an array of {code}, not of integers")
    return value


def _text(value: Any) -> str:
    value = _plain(value)
    return value if isinstance(value, str) else str(value, "latin1")


def _unpickle(blob: Blob, key: str) -> Any:
    """One entry of a pickled dictionary: the images, or a list of labels or of names."""
    content = blob.whole(MAX_PICKLE_BYTES)
    if content[:1] not in (b"\x80", b"(", b"}"):
        raise blob.mislabelled("a CIFAR batch")
    try:
        # The unpickler allocates whatever a length or a memo index asks for. genops refuses a length beyond the end.
        for count, (opcode, argument, _) in enumerate(pickletools.genops(content)):
            if opcode.name.endswith("PUT") and int(argument or 0) > count:
                raise ValueError("a memo index is out of range")
        entries = _Unpickler(io.BytesIO(content), encoding="bytes").load()
        value = _plain({_text(name): value for name, value in entries.items()}[key])
        if key.endswith("names"):
            return [_text(name) for name in value]
        if key == "data" and value.dtype == np.uint8 and value.shape[1:] == (_BYTES,):
            return value
        if key != "data" and all(isinstance(label, int | np.integer) for label in value):
            return np.array(value, np.int64)
        raise ValueError(f"its {key!r} is of the wrong kind")
    except Exception as error:  # noqa: BLE001 - a bad pickle may raise anything, and no I/O happens here
        cause = f"it has no {error}" if isinstance(error, KeyError) else names.as_unicode(ascii(str(error))[1:-1])
        raise blob.error(f"is cut off, damaged or not CIFAR ({cause}). Download it again.") from None


class _Pickled(Stack):
    @property
    def chunk_rows(self) -> int:
        return max(self.count, 1)

    def stored(self, at: NDArray[np.int64]) -> Iterator[NDArray[Any]]:
        images = _unpickle(self.blob, "data")
        return (images[run] for run in self.runs(at))


def _labels(blob: Blob, level: str) -> NDArray[Any]:
    if blob.path.endswith(".bin"):
        step, pieces = _BYTES + (1 if level == "label" else 2), [b""]
        place = 1 if level == "fine" else 0  # in a record, where the coarse label comes first
        with blob.open() as stream:
            for left in range(blob.length(), 0, -step * CHUNK_ARRAYS):
                pieces.append(read_exactly(stream, min(left, step * CHUNK_ARRAYS))[place::step])
        labels: NDArray[Any] = np.frombuffer(b"".join(pieces), np.uint8)
    else:
        labels = _unpickle(blob, "labels" if level == "label" else f"{level}_labels")
    if len(wrong := labels[(labels < 0) | (labels >= _LEVELS[level])]):
        raise blob.error(f"has the label {wrong[0]}, outside 0 to {_LEVELS[level] - 1}. It is damaged, or not CIFAR.")
    return labels


def _level(name: str, flag: str) -> str:
    level = re.sub(r"_labels?$", "", name.lower())
    if level not in ("fine", "coarse"):
        raise ShardwrightError(f"{flag} {name!r}: CIFAR-100 has the columns fine and coarse.")
    return level


def _classes(found: ContainerFiles, blob: Blob, level: str) -> list[str] | None:
    key = "label_names" if level == "label" else f"{level}_label_names"
    if blob.path.endswith(".bin"):
        meta = found.beside(blob, "batches.meta.txt" if level == "label" else f"{key}.txt")
        return checked_classes(meta, meta.lines()) if meta else None
    meta = found.beside(blob, "batches.meta" if level == "label" else "meta")
    return checked_classes(meta, _unpickle(meta, key)) if meta else None


def _open(found: ContainerFiles, options: SourceOptions) -> StackSource:
    first = found.claimed[0]
    kinds = {(names.folder(blob.path), "*.bin" if blob.path.endswith(".bin") else "*[!.]???") for blob in found.claimed}
    found.one_set({glob_of(*kind).replace("[!.]???", ""): glob_of(*kind) for kind in kinds})
    if meta := found.beside(first, posixpath.basename(first.path).removesuffix(".bin") + "_meta.bin"):
        raise first.error(f"lies beside {meta.name}, so it is not CIFAR's own format. Give --format planar.")
    ten = "batch" in posixpath.basename(first.path)
    group = None if options.group_column == "none" else options.group_column
    if ten and (options.label_column or options.keep_columns or group):
        flags = "--label-column, --group-column and --keep-columns"
        raise first.error(f"is CIFAR-10, which has one kind of label. Drop {flags}.")
    level = "label" if ten else _level(options.label_column or "fine", "--label-column")
    stacks = []
    for blob in found.claimed:
        if blob.path.endswith(".bin"):
            lead = 1 if ten else 2
            stack = Stack(blob, blob.records(lead + _BYTES), _SHAPE, _AXES, lead=lead)
        else:
            stack = _Pickled(blob, len(_unpickle(blob, "data")), _SHAPE, _AXES)
        kept = {name: partial(_labels, blob, _level(name, "--keep-columns")) for name in options.keep_columns}
        groups = partial(_labels, blob, _level(group, "--group-column")) if group else None
        split = split_names.usual(posixpath.basename(blob.path)) or "train"
        stacks.append(replace(stack, split=split, labels=partial(_labels, blob, level), kept=kept, groups=groups))
    source = StackSource(stacks, _classes(found, first, level), dict.fromkeys(options.keep_columns, "int64"))
    batches = {match[1] for blob in found.claimed if (match := re.search(r"data_batch_(\d)", blob.path))}
    if batches and (absent := sorted(set("12345") - batches)):
        source.remarks.warnings = [f"CIFAR-10 has five training batches. Not among those read: {', '.join(absent)}."]
    return source


FORMAT = ContainerFormat(
    "cifar", r"(data_batch_\d+|test_batch|train|test)(\.bin)?", _open, ("label_column", *columns.OPTIONS)
)

"""Preparing the (key, label, image) elements of a user's own pipeline."""

import numbers
import re
from typing import Any

import numpy as np
import pyarrow as pa

from shardwright.errors import ShardwrightError
from shardwright.format import rows
from shardwright.sources.base import Content
from shardwright.stages.prepare.chunking import to_decode
from shardwright.stages.prepare.decoding import give_fates
from shardwright.stages.prepare.preparer import Preparer
from shardwright.stages.prepare.staging import stage
from shardwright.stages.scan.selection import Selection, select

Element = tuple[str, str | None, bool, Content]  # key, class name, whether that is a label number, content


def check(element: Any) -> Element:
    if not isinstance(element, tuple | list) or len(element) != 3:
        raise ShardwrightError(f"WriteDataset takes (key, label, image), not {element!r:.80}.")
    key, label, image = element
    if not isinstance(key, str) or not key or re.search(r"//\d+$", key):
        raise ShardwrightError(
            f"WriteDataset: the key {key!r:.80} must be text, and not end as oversampled copies do, in //2 or //3."
        )
    return key, *_label(key, label), _content(key, image)


def _label(key: str, label: Any) -> tuple[str | None, bool]:
    numbered = isinstance(label, numbers.Integral)
    if label is None or (numbered and label == -1):
        return None, False
    if numbered and label >= 0:
        return str(int(label)), True
    if isinstance(label, str) and label:
        return label, False
    raise ShardwrightError(f"WriteDataset: {key} has the label {label!r:.80}. Give a name, a number from 0, or None.")


def _content(key: str, image: Any) -> Content:
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if isinstance(image, np.ndarray) and image.ndim in (2, 3) and image.size and image.dtype.kind in "uif":
        return np.array(np.atleast_3d(image), image.dtype.newbyteorder("="), order="C")
    found = f"an array of {image.dtype}, {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
    raise ShardwrightError(f"WriteDataset: {key} is {found}. Give a file's bytes, or a numeric H×W or H×W×C array.")


def size(element: Element) -> int:
    content = element[3]
    return len(content) if isinstance(content, bytes) else content.nbytes


def prepare_elements(elements: list[Element], selection: Selection, preparer: Preparer) -> list[pa.Table]:
    keys, names, numbered, contents = zip(*elements, strict=True)
    sizes = [size(element) for element in elements]
    references = rows.make(rows.REFERENCE, key=keys, class_name=names, numbered=numbered, size=sizes)
    selected = select(references, selection)
    wanted, table = to_decode(selected), rows.conform(selected, rows.ROW)
    staged = stage(table.filter(wanted), [[contents[i] for i in np.flatnonzero(wanted)]], preparer)
    return [rows.put(give_fates(part), pending=False) for part in (table.filter(~wanted), *staged) if len(part)]

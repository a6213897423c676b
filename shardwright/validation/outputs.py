"""The files that a build and `shardwright validate` both leave."""

import json
from collections.abc import Mapping, Sequence
from typing import Protocol

from shardwright.format.manifest import REPORT, Anomaly
from shardwright.validation.statistics import STATISTICS, Statistics
from shardwright.validation.summary import Picture

_GALLERY = 240  # pictures, shared among the classes
_A_CLASS = (3, 12)

Graded = Sequence[tuple[Anomaly, list[list[Picture]]]]  # each anomaly, with its examples


class Contents(Protocol):
    """What the records are meant to hold. A Manifest is one."""

    @property
    def shape(self) -> tuple[int | None, int | None, int | None]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def encoding(self) -> str: ...
    @property
    def features(self) -> Mapping[str, str]: ...


def gallery(queues: Mapping[str, list[Picture]]) -> dict[str, list[Picture]]:
    each = min(max(_GALLERY // max(1, len(queues)), _A_CLASS[0]), _A_CLASS[1])
    return {name: queue[:each] for name, queue in queues.items()}


def outputs(
    name: str,
    contents: Contents,
    statistics: Statistics,
    graded: Graded,
    grid: Mapping[str, list[Picture]],
    thumbnails: Mapping[Picture, bytes],
    rejects: Sequence[Picture] | None,
) -> dict[str, bytes]:
    """By file name. `rejects` is None for records that were read back, not built."""
    from shardwright.validation import protos, report  # protobuf and Jinja load only where a verdict is made

    return {
        REPORT: report.render(name, contents, statistics, graded, grid, thumbnails, rejects).encode(),
        STATISTICS: json.dumps(statistics, ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode(),
        **protos.files(contents, statistics, [anomaly for anomaly, _ in graded]),
    }

"""The graph of `shardwright validate`. A file is the unit of reading, and only keys are exchanged."""

import itertools
from collections.abc import Iterable
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter

from shardwright.transforms.tables import Step, Work
from shardwright.transforms.tables.exchange import Meet
from shardwright.validation.records import conclude, keys, scan
from shardwright.validation.records.target import Target
from shardwright.validation.statistics.summary import Summary, merge

_PARTITION_BYTES = 1 << 28  # of records, whose keys one worker holds: 300,000 of the smallest pictures
_MAX_PARTITIONS = 1024


def _member(scanned: tuple[Any, ...], at: int) -> Any:
    return scanned[at]


def _conclude(_: bytes, scanned: Iterable[Summary], repeated: Iterable[Summary], target: Target, folder: str) -> None:
    conclude.conclude(merge(itertools.chain(scanned, repeated)), target, folder)


class ValidateRecords(beam.PTransform):
    def __init__(self, target: Target, folder: str) -> None:
        self._target, self._folder = target, folder

    def expand(self, root: beam.Pipeline) -> beam.PCollection:
        target = self._target
        parts = min(1 + sum(file.size for file in target.files) // _PARTITION_BYTES, _MAX_PARTITIONS)
        scanned = root | beam.Create(target.files).with_output_types(Any) | Work(scan.scan, target.expected, output=Any)
        summaries = scanned | "Summaries" >> Step(_member, 0, output=Summary)
        found = scanned | "Keys" >> Step(_member, 1)
        repeated = (found,) | Meet([(keys.by_key, parts)], keys.repeated_keys)
        repeated.element_type = Summary
        return root | beam.Impulse() | Step(_conclude, AsIter(summaries), AsIter(repeated), target, self._folder)

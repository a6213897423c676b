"""The graph of `shardwright validate`. A file is the unit of reading, and only keys are exchanged."""

import itertools
from collections.abc import Iterable
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter

from shardwright.transforms.operations.exchange import Join, Reduce
from shardwright.transforms.operations.maps import Apply, Forward, Member
from shardwright.transforms.operations.routing import Route
from shardwright.validation.records import conclude, keys, scan
from shardwright.validation.records.target import Target
from shardwright.validation.statistics.summary import Summary, merge

_PARTITION_BYTES = 1 << 28  # of records, whose keys one worker holds: 300,000 of the smallest images
_MAX_PARTITIONS = 1024


def _conclude(scanned: Iterable[Summary], repeated: Iterable[Summary], target: Target, folder: str) -> None:
    conclude.conclude(merge(itertools.chain(scanned, repeated)), target, folder)


class ValidateRecords(beam.PTransform):
    def __init__(self, target: Target, folder: str) -> None:
        self._target, self._folder = target, folder

    def expand(self, root: beam.Pipeline) -> beam.PCollection:
        target = self._target
        parts = min(1 + sum(file.size for file in target.files) // _PARTITION_BYTES, _MAX_PARTITIONS)
        files = root | beam.Create(target.files).with_output_types(Any)
        scanned = files | Apply(scan.scan, target.expected, output=Any, pool=True)
        summaries = scanned | "Summaries" >> Member(0, output=Summary)
        found = scanned | "Keys" >> Forward(lambda pair: [pair[1]] if pair[1] else [])
        repeated = (found,) | Join([Route(keys.by_key, (parts,))], keys.repeated_keys, output=Summary)
        return summaries | Reduce(_conclude, AsIter(repeated), target, self._folder, output=object)

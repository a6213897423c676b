"""Prepare: decoding what is new."""

import functools
import sys
from collections.abc import Iterator

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.pvalue import AsSingleton

from shardwright.planning.order import shuffle_hash
from shardwright.stages.prepare import checks, chunking, decoding, streams
from shardwright.stages.prepare.preparer import Preparer
from shardwright.stages.run import disk_space
from shardwright.stages.run.disk_space import DiskSpace, Workload
from shardwright.transforms.operations import engine
from shardwright.transforms.operations.exchange import (
    Join,
    Park,
    ParkTogether,
    Reduce,
    by_hash,
    counted,
    partition_count,
    redistribute,
)
from shardwright.transforms.operations.maps import Apply, Generate, report


def _cut(table: pa.Table, workload: Workload, preparer: Preparer) -> Iterator[pa.Table]:
    running = engine.current()
    table = counted(table, partition_count([workload.inputs]))
    for chunk in chunking.chunks(table, chunking.chunk_limit(workload.to_decode, running.least_chunks)):
        yield streams.marked(chunk, preparer, workload.to_decode, running.cores or 1)


def _new(chunk: pa.Table) -> Iterator[pa.Table]:
    if chunking.to_decode(chunk).any():
        yield chunk


def _others(chunk: pa.Table, preparer: Preparer) -> Iterator[pa.Table]:
    if not chunking.to_decode(chunk).any():
        yield decoding.pass_on(chunk, preparer)


def _reading_work(chunk: pa.Table) -> int:
    """A shared chunk counts as long, whatever its rows, so that several streams may be unpacked at once."""
    return sys.maxsize if streams.is_shared(chunk) else 0


def _decoded_count(table: pa.Table) -> int:
    return int(pc.sum(table["decoded"], min_count=0).as_py())


def _partition(*sides: pa.Table | None) -> pa.Table:
    partition = pa.concat_tables(side for side in sides if side is not None).combine_chunks()
    checks.check_keys(partition)
    return partition


class Prepare(beam.PTransform):
    """References to parked partitions of `rows.ROW`, which are ranges of the shuffle hash.

    Payloads go to staging files.
    """

    def __init__(self, preparer: Preparer, space: DiskSpace) -> None:
        self._preparer, self._space = preparer, space

    def expand(self, references: beam.PCollection) -> beam.PCollection:
        preparer, space, folder = self._preparer, self._space, self._preparer.output.staging_folder
        workloads = references | Apply(disk_space.measure, space, output=Workload)
        workload = workloads | Reduce(disk_space.check_staging, space, merge=disk_space.total, output=Workload)
        report(workload, "to decode", lambda workload: workload.to_decode)

        # The references wait for the workload, so no decoding begins before the disk has been checked.
        chunks = references | ParkTogether(folder) | Generate(_cut, AsSingleton(workload), preparer)
        new = redistribute(chunks | Generate(_new), "Deal chunks")
        portions = new | Generate(streams.portions, preparer, output=object, length=_reading_work)
        decoded = portions | Generate(decoding.decode, preparer, pool=True)
        others = chunks | Generate(_others, preparer)  # most of a rebuild's rows, which are not worth dealing out
        report(decoded, "decoded", _decoded_count)
        report(others, "decoded", _decoded_count, label="Report others")  # Reuse decodes a bucket's new files

        route = by_hash(functools.partial(shuffle_hash, seed=preparer.seed))
        return redistribute((decoded, others) | Join([route, route], _partition) | Park(folder), "Deal partitions")

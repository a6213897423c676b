"""Prepare: decoding what is new."""

import functools
from collections.abc import Iterator

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.pvalue import AsSingleton

from shardwright.planning.order import shuffle_hash
from shardwright.stages.prepare import chunking, hand_out
from shardwright.stages.prepare.staging import Preparer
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
from shardwright.transforms.operations.overlapping import LARGE_ROWS


def _deal(table: pa.Table, workload: Workload, spread: bool) -> Iterator[pa.Table]:
    table = counted(table, partition_count([workload.inputs]))
    return chunking.chunks(table, chunking.chunk_limit(workload.to_decode) if spread else len(table))


def _deal_streams(table: pa.Table, workload: Workload, workers: int) -> Iterator[pa.Table]:
    return (hand_out.marked(chunk, workload.to_decode, workers) for chunk in _deal(table, workload, False))


def _reading_work(chunk: pa.Table) -> int:
    """Enough for a thread of its own if the chunk is handed out, so that several streams are unpacked at once."""
    return LARGE_ROWS * hand_out.is_shared(chunk)


def _those(chunk: pa.Table, to_decode: bool) -> Iterator[pa.Table]:
    if chunking.to_decode(chunk).any() == to_decode:
        yield chunk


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
        parked, known, local = references | ParkTogether(folder), AsSingleton(workload), engine.current()
        if local and local.pool and preparer.source and preparer.source.streamed:
            chunks = parked | Generate(_deal_streams, known, local.workers)
            shares = chunks | Generate(hand_out.shares, preparer, output=object, length=_reading_work)
            prepared = shares | Generate(hand_out.prepare_share, preparer, pool=True)
        elif local:
            prepared = parked | Generate(_deal, known, False) | Generate(chunking.prepare_chunk, preparer, pool=True)
        else:  # most of a rebuild's rows need no decoding, and so no dealing out
            chunks = parked | Generate(_deal, known, True)
            new = redistribute(chunks | "New" >> Generate(_those, True), "Deal chunks")
            settled = chunks | "Settled" >> Generate(_those, False)
            prepared = (
                new | Generate(chunking.prepare_chunk, preparer),
                settled | "Settle" >> Generate(chunking.prepare_chunk, preparer),
            ) | beam.Flatten()
        report(prepared, "decoded", lambda table: pc.sum(table["decoded"], min_count=0).as_py())
        if preparer.keeps_all_classes:
            _ = prepared | Apply(chunking.check_sizes, output=object)
        route = by_hash(functools.partial(shuffle_hash, seed=preparer.seed))
        return redistribute((prepared,) | Join([route], chunking.check_keys) | Park(folder), "Deal partitions")

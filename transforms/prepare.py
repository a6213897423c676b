"""Prepare: decoding what is new."""

import functools
from collections.abc import Iterable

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
from shardwright.transforms.operations.coder import Rows
from shardwright.transforms.operations.exchange import Join, Park, ParkTogether, Reduce, redistribute
from shardwright.transforms.operations.maps import Apply, Forward, Generate, Stream, report
from shardwright.transforms.operations.routing import by_hash, partition_count
from shardwright.transforms.operations.steps import loaded

_CHUNK = tuple[str, Rows]


def _cutting(workload: Workload) -> chunking.Cutting:
    running = engine.current()
    limit = chunking.chunk_limit(workload.to_decode, running.least_chunks)
    return chunking.Cutting(limit, partition_count([workload.inputs]), workload.to_decode / (running.cores or 1))


def _new(chunk: chunking.Chunk) -> list[chunking.Chunk]:
    return [] if chunk[0] == "finished" else [chunk]


def _others(chunk: chunking.Chunk) -> list[pa.Table]:
    return [chunk[1]] if chunk[0] == "finished" else []


def _portions(chunk: chunking.Chunk, preparer: Preparer) -> Iterable[decoding.Portion]:
    need, table = chunk
    return streams.portions(loaded(table), preparer) if need == "stream" else [(table, None)]


def _decoded_count(table: pa.Table) -> int:
    return int(pc.sum(table["decoded"], min_count=0).as_py())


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
        cutting = AsSingleton(workload | Apply(_cutting, output=chunking.Cutting))
        chunks = references | ParkTogether(folder) | Generate(chunking.cut, cutting, preparer, output=_CHUNK)
        new = redistribute(chunks | Forward(_new, output=_CHUNK), "Deal chunks")
        decoded = new | Stream(_portions, preparer, output=object) | Generate(decoding.decode, preparer, pool=True)
        others = chunks | Forward(_others)  # most of a rebuild's rows, which are not worth dealing out
        report(decoded, "decoded", _decoded_count, columns=["decoded"])
        report(others, "decoded", _decoded_count, "Report others", ["decoded"])  # Reuse decodes a bucket's new files

        route = by_hash(functools.partial(shuffle_hash, seed=preparer.seed))
        return redistribute(
            (decoded, others) | Join([route, route], checks.partition) | Park(folder), "Deal partitions"
        )

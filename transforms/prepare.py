"""Prepare: decoding what is new."""

import functools

import apache_beam as beam
import pyarrow.compute as pc
from apache_beam.pvalue import AsSingleton

from shardwright.planning.order import shuffle_hash
from shardwright.stages import disk_space, prepare
from shardwright.stages.disk_space import DiskSpace, Workload
from shardwright.stages.staging import Preparer
from shardwright.transforms.tables.exchange import Join, Reduce, by_hash, partition_count
from shardwright.transforms.tables.maps import FlatMap, Map, report


class Prepare(beam.PTransform):
    """Chunks to partitions of `rows.ROW`, which are ranges of the shuffle hash. Payloads go to staging files."""

    def __init__(self, preparer: Preparer, space: DiskSpace) -> None:
        self._preparer, self._space = preparer, space

    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        preparer, space = self._preparer, self._space
        workloads = chunks | Map(disk_space.measure, space, output=Workload)
        workload = workloads | Reduce(disk_space.check_staging, space, output=Workload)
        report(workload, "to decode", lambda workload: workload.to_decode)
        count = workload | "Count" >> Map(lambda workload: partition_count([workload.inputs]), output=int)

        # The workload is a side input so that no decoding begins before the disk has been checked.
        prepared = chunks | FlatMap(prepare.prepare_chunk, preparer, AsSingleton(workload), pool=True)
        report(prepared, "decoded", lambda table: pc.sum(table["decoded"], min_count=0).as_py())
        if preparer.keeps_all_classes:
            _ = prepared | Map(prepare.check_sizes, output=object)
        route = by_hash(functools.partial(shuffle_hash, seed=preparer.seed), AsSingleton(count))
        return (prepared,) | Join([route], prepare.check_keys)

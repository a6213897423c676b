"""How a global batch is divided among the replicas of a cluster."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from shardwright.reader.permutation import Integers

# `numpy`, or an object that has the same functions for tensors. An argument of this type is called `xp`.
ArrayLibrary = Any


class Grid(NamedTuple):
    """Arrays that broadcast to [batches, rows]. There is a batch for each step and each local replica."""

    step: Integers  # [batches, 1]
    replica: Integers  # [batches, 1]
    row: Integers  # [rows], within a replica's batch


@dataclass(frozen=True)
class Replicas:
    """The replicas that one input pipeline feeds. A PyTorch rank is a pipeline with one replica."""

    total: int  # in the whole cluster
    first: int
    local: int
    batch_size: int  # of one replica

    @classmethod
    def of(cls, global_batch_size: int, total: int, pipelines: int, pipeline: int) -> Self:
        local = total // pipelines
        return cls(total, pipeline * local, local, global_batch_size // total)

    def grid(self, xp: ArrayLibrary, first_step: Integers, stop_step: Integers) -> Grid:
        batch = xp.arange(first_step * self.local, stop_step * self.local)[:, None]
        return Grid(batch // self.local, self.first + batch % self.local, xp.arange(self.batch_size))

    def slots(self, held: Integers, replica: Integers) -> tuple[Integers, Integers]:
        """A replica's first slot, and how many it has, in a global batch of `held` records.

        A short batch is spread evenly, so a replica goes empty only when there are fewer records than replicas.
        """
        first = replica * held // self.total
        return first, (replica + 1) * held // self.total - first

"""What the samplers have in common."""

import abc
from typing import Literal, NamedTuple

from shardwright.errors import ShardwrightError
from shardwright.reader import arguments
from shardwright.reader.permutation import Integers, mix, root_key
from shardwright.reader.records import Records
from shardwright.reader.samplers.replicas import ArrayLibrary, Replicas

Remainder = Literal["keep", "pad", "drop"]

NUMBER = "number"  # the name under which an adaptive sampler's records carry their numbers
_NO_END = 2**40  # a step beyond arguments.MAX_STEP, which no run reaches


class Window(NamedTuple):
    """Consecutive steps whose records are fetched together, with a row for each batch of each local replica."""

    numbers: Integers  # [batches, batch size] of records
    keys: Integers  # [batches, batch size] of hashes, which seed augmentation
    real: Integers  # [batches]: how many records of each batch are real; the rest is padding
    skip: Integers = 0  # leading batches that a resumed run has seen


class Sampler(abc.ABC):
    """The global batches of a run, from `start_step` on. Making one checks its arguments."""

    remainder: Remainder = "drop"  # what becomes of a short batch, which only epochs have
    # Whether the training loop steers the sampler. If so, it is told each record's number, and little is read ahead.
    adaptive = False

    def __init__(self, records: Records, batch_size: int, seed: int, start_step: int, steps: int | None) -> None:
        self.records = records
        self.batch_size = arguments.whole("batch_size", batch_size, 1, arguments.MAX_BATCH)
        self.seed = arguments.whole("seed", seed)
        self.start_step = arguments.whole("start_step", start_step, 0, arguments.MAX_STEP)
        self.steps_left: int | None = None  # None if the run has no end
        if steps is not None:
            self.steps_left = arguments.whole("steps", steps, self.start_step, arguments.MAX_STEP) - self.start_step

    @abc.abstractmethod
    def windows(self) -> range:
        """The indices of the windows that are left."""

    @abc.abstractmethod
    def window(self, xp: ArrayLibrary, replicas: Replicas, index: Integers) -> Window:
        """These replicas' part of a window. It needs no earlier window, which is what lets a run resume at once."""

    def replicas(self, total: int, pipelines: int, pipeline: int) -> Replicas:
        """The replicas of one input pipeline, after checking that the run can be divided among them."""
        if self.batch_size % total:
            raise ShardwrightError(
                f"A global batch of {self.batch_size} cannot be divided among {total} replicas. "
                f"Use a multiple of {total}."
            )
        version = self.records.version
        if version and not version.named and (self.start_step or pipelines > 1):
            raise ShardwrightError(
                f"{'A resumed run' if self.start_step else 'A run in several processes'} must name its version, so "
                f"that a new build cannot change the data under it. Give version={version.number} where you open or "
                "load the dataset."
            )
        return Replicas.of(self.batch_size, total, pipelines, pipeline)

    @property
    def _stop_step(self) -> int:
        return _NO_END if self.steps_left is None else self.start_step + self.steps_left

    def _hash(self, purpose: str, first: Integers, second: Integers) -> Integers:
        return mix(mix(root_key(self.seed, purpose), first), second)


class SlotSampler(Sampler):
    """Fills each slot of each global batch by itself, so a run has no epochs and every batch is full."""

    window_steps = 1

    @abc.abstractmethod
    def choose(self, xp: ArrayLibrary, step: Integers, slot: Integers) -> Integers:
        """The number of the record in each slot."""

    def windows(self) -> range:
        return range(-(-(self._stop_step - self.start_step) // self.window_steps))

    def window(self, xp: ArrayLibrary, replicas: Replicas, index: Integers) -> Window:
        first = self.start_step + index * self.window_steps
        step, replica, row = replicas.grid(xp, first, xp.minimum(first + self.window_steps, self._stop_step))
        slot = replica * replicas.batch_size + row
        real = xp.ones_like(step[:, 0]) * replicas.batch_size
        return Window(self.choose(xp, step, slot), self._hash("augment", step, slot), real)

"""`Dataset.sampler`: the record numbers of `load`'s batches, for loaders that fetch records themselves."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from shardwright.errors import ShardwrightError
from shardwright.format.version import Splits, Version
from shardwright.reader import arguments
from shardwright.reader.order import Share, held, positions
from shardwright.reader.records import Records
from shardwright.reader.schedule import Epochs, Remainder, Run, Schedule


class Numbering(NamedTuple):
    """The records that numbers count through."""

    splits: tuple[str, ...]
    total: int

    @classmethod
    def of(cls, records: Records) -> Self:
        return cls(records.splits, records.count)

    def __str__(self) -> str:
        return f"{' + '.join(self.splits)} ({self.total:,} records)"


class Drawn(int):
    """A record's number from a sampler. A loader passes on only numbers, so they carry what the records must know."""

    numbering: Numbering
    weight: float | None  # under remainder="pad"

    @classmethod
    def of(cls, number: int, numbering: Numbering, weight: float | None) -> Self:
        drawn = cls(number)
        drawn.numbering, drawn.weight = numbering, weight
        return drawn


@dataclass(frozen=True)
class Sampler:
    """One rank's batches, as lists of numbers in `Dataset.records`. Iterating again repeats them."""

    schedule: Schedule
    run: Run
    share: Share
    numbering: Numbering

    @classmethod
    def checked(
        cls,
        version: Version,
        split: Splits,
        *,
        batch_size: int,
        shuffle: bool,
        seed: int,
        epochs: Epochs,
        start_step: int,
        remainder: Remainder,
        rank: int,
        world_size: int,
    ) -> Self:
        schedule = Schedule.checked(batch_size, shuffle, seed, epochs, start_step, remainder)
        records = Records.of(version, split)
        run = schedule.over(records)
        world_size = arguments.whole("world_size", world_size, 1)
        rank = arguments.whole("rank", rank, 0, world_size - 1)
        if batch_size % world_size:
            raise ShardwrightError(
                f"A global batch of {batch_size} cannot be divided among {world_size} ranks. "
                f"Use a multiple of {world_size}."
            )
        if not version.named and (start_step or world_size > 1):
            raise ShardwrightError(
                f"{'A resumed run' if start_step else 'A run on several ranks'} must name its version, so that a new "
                f"build cannot change the data under it. Open it with Dataset.open(path, version={version.number})."
            )
        if remainder == "keep" and 0 < (last := records.count % batch_size) < world_size:
            warnings.warn(
                f"An epoch's last batch has {last} records for {world_size} ranks, so some ranks get an empty list, "
                "which PyTorch's default collate_fn refuses. Give remainder='pad' or 'drop', or handle that batch.",
                stacklevel=3,
            )
        return cls(schedule, run, Share.of(schedule.batch_size, world_size, world_size, rank), Numbering.of(records))

    def __len__(self) -> int:
        if self.run.length is None:
            raise TypeError("A sampler with epochs=None has no end, and so no length.")
        return self.run.length

    def __iter__(self) -> Iterator[list[int]]:
        schedule, run, order, share = self.schedule, self.run, self.run.order, self.share
        epoch, first = divmod(schedule.start_step, run.steps)
        while schedule.epochs is None or epoch < schedule.epochs:
            window = order.window_of(first)
            stop = min(order.window_start(window + 1), run.steps)
            steps, rows = np.arange(first, stop)[:, None], np.arange(share.batch_size)
            numbers = order.records(np, epoch, window, positions(np, order, share, steps, share.first, rows))
            _, counts = share.slots(held(np, order, steps[:, 0]), share.first)
            for batch, real in zip(numbers.tolist(), counts.tolist(), strict=True):
                if schedule.remainder == "pad":
                    yield [Drawn.of(number, self.numbering, float(at < real)) for at, number in enumerate(batch)]
                else:
                    yield [Drawn.of(number, self.numbering, None) for number in batch[:real]]
            epoch, first = (epoch + 1, 0) if stop == run.steps else (epoch, stop)

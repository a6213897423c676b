"""The steps of a run, from the arguments that `load` and `Dataset.sampler` have in common."""

from dataclasses import dataclass
from typing import Literal, Self

from shardwright.errors import ShardwrightError
from shardwright.reader import arguments
from shardwright.reader.order import Order
from shardwright.reader.records import Records

Remainder = Literal["keep", "pad", "drop"]
Epochs = int | Literal["once"] | None


@dataclass(frozen=True)
class Schedule:
    """What was asked for. It is checked before any file is opened."""

    batch_size: int
    shuffle: bool
    seed: int
    epochs: int | None
    start_step: int
    remainder: Remainder

    @classmethod
    def checked(
        cls, batch_size: int, shuffle: bool, seed: int, epochs: Epochs, start_step: int, remainder: Remainder
    ) -> Self:
        batch_size = arguments.whole("batch_size", batch_size, 1, arguments.MAX_BATCH)
        start_step = arguments.whole("start_step", start_step, 0, arguments.MAX_STEP)
        seed = arguments.whole("seed", seed)
        arguments.one_of("remainder", remainder, Remainder)
        if shuffle and epochs == "once":
            raise ShardwrightError(
                "shuffle=True needs epochs=, since iterating again repeats the same order. Give the whole run's, as in "
                "epochs=10, and iterate once. For Keras give epochs=None here, and "
                "steps_per_epoch=dataset.steps(...) to fit."
            )
        if epochs is not None:
            epochs = arguments.whole("epochs", 1 if epochs == "once" else epochs, 1, arguments.MAX_EPOCHS)
        return cls(batch_size, shuffle, seed, epochs, start_step, remainder)

    def over(self, records: Records) -> "Run":
        seed = self.seed if self.shuffle else None
        order = Order(records.count, self.batch_size, records.record_bytes, seed, records.stratified)
        steps = records.count // self.batch_size if self.remainder == "drop" else order.steps
        if not steps:
            raise ShardwrightError(
                f"remainder='drop' would leave nothing of {records.count} records at batch_size={self.batch_size}. "
                "Use a smaller batch, or remainder='pad'."
            )
        if self.epochs is None:
            return Run(order, steps, None)
        if self.start_step > (total := self.epochs * steps):
            raise ShardwrightError(
                f"start_step={self.start_step} is past the end: {self.epochs} epochs are {total} steps. "
                "`epochs` counts from step 0, so give the whole run's."
            )
        return Run(order, steps, total - self.start_step)


@dataclass(frozen=True)
class Run:
    """A schedule over some records."""

    order: Order
    steps: int  # in an epoch, without a dropped batch
    length: int | None  # the steps that are left, or None for no end

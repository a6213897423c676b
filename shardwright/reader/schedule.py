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
    order: Order
    steps: int  # in an epoch, without a dropped batch
    epochs: int | None
    start_step: int
    remainder: Remainder

    @classmethod
    def checked(
        cls,
        records: Records,
        batch_size: int,
        shuffle: bool,
        seed: int,
        epochs: Epochs,
        start_step: int,
        remainder: Remainder,
    ) -> Self:
        batch_size = arguments.whole("batch_size", batch_size, 1, arguments.MAX_BATCH)
        start_step = arguments.whole("start_step", start_step, 0, arguments.MAX_STEP)
        seed = arguments.whole("seed", seed)
        arguments.one_of("remainder", remainder, Remainder)
        if shuffle and epochs == "once":
            raise ShardwrightError(
                "shuffle=True needs epochs=, since iterating again repeats the same order. Give the whole run's, or "
                "for Keras give epochs=None here and steps_per_epoch=dataset.steps(...) to fit."
            )
        if epochs is not None:
            epochs = arguments.whole("epochs", 1 if epochs == "once" else epochs, 1, arguments.MAX_EPOCHS)
        order = Order(records.count, batch_size, records.record_bytes, seed if shuffle else None)
        steps = records.count // batch_size if remainder == "drop" else order.steps
        if not steps:
            raise ShardwrightError(
                f"remainder='drop' would leave nothing of {records.count} records at batch_size={batch_size}. "
                "Use a smaller batch, or remainder='pad'."
            )
        if epochs is not None and start_step > epochs * steps:
            raise ShardwrightError(
                f"start_step={start_step} is past the end: {epochs} epochs are {epochs * steps} steps. "
                "`epochs` counts from step 0, so give the whole run's."
            )
        return cls(order, steps, epochs, start_step, remainder)

    @property
    def length(self) -> int | None:
        """The steps that are left."""
        return None if self.epochs is None else self.epochs * self.steps - self.start_step

"""Batches of P classes × K images, for metric learning."""

import math
import warnings

import numpy as np

from shardwright.errors import ShardwrightError
from shardwright.reader import arguments, index
from shardwright.reader.permutation import Integers, mix, permute, root_key
from shardwright.reader.records import Records
from shardwright.reader.samplers.order import window_steps
from shardwright.reader.samplers.replicas import ArrayLibrary
from shardwright.reader.samplers.sampler import SlotSampler

_WINDOW_RECORDS = 1024  # each record is read on its own, so a longer window would only delay the first batch


class BalancedSampler(SlotSampler):
    """Classes take turns, in a new order each round. A class's images are chosen anew at each of its turns."""

    def __init__(
        self,
        records: Records,
        classes_per_batch: int,
        images_per_class: int,
        *,
        seed: int,
        steps: int | None,
        start_step: int,
    ) -> None:
        classes = arguments.whole("classes_per_batch", classes_per_batch, 1, arguments.MAX_BATCH)
        images = arguments.whole("images_per_class", images_per_class, 1, arguments.MAX_BATCH // classes)
        super().__init__(records, classes * images, seed, start_step, steps)
        self._classes, self._images = classes, images
        self.window_steps = min(
            window_steps(self.batch_size, records.record_bytes), -(-_WINDOW_RECORDS // self.batch_size)
        )
        numbers, labels = index.labelled_records(records)
        sizes = np.bincount(labels)
        enough = sizes >= images
        if enough.sum() < classes:
            raise ShardwrightError(
                f"classes_per_batch={classes}, but only {enough.sum()} classes have images_per_class={images} "
                "different images. Lower one of them."
            )
        if small := np.count_nonzero(sizes[~enough]):
            noun = "class" if small == 1 else "classes"
            warnings.warn(f"Left out, with fewer than {images} images: {small} {noun}.", stacklevel=3)
        by_class = np.lexsort((numbers, labels))
        # The records of the classes that are large enough, class after class, and the sizes of those classes.
        self._members = numbers[by_class][enough[labels[by_class]]]
        self._sizes = sizes[enough]
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._sides = np.sqrt(self._sizes).astype(np.int64)  # for `permute`

    def choose(self, xp: ArrayLibrary, step: Integers, slot: Integers) -> Integers:
        count = len(self._sizes)
        round_steps = count // self._classes
        place = slot // self._images  # of the slot's class, among those of the batch
        round_key = mix(root_key(self.seed, "classes"), step // round_steps)
        chosen = permute(step % round_steps * self._classes + place, count, math.isqrt(count), round_key)
        size, side = xp.take(self._sizes, chosen), xp.take(self._sides, chosen)
        member = permute(slot % self._images, size, side, self._hash("images", step, place))
        return xp.take(self._members, xp.take(self._starts, chosen) + member)

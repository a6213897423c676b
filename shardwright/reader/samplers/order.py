"""Which record stands in each slot of each global batch of an epoch. Nothing here does I/O."""

import math
from dataclasses import dataclass

from shardwright.reader.permutation import Integers, mix, permute, root_key
from shardwright.reader.samplers.replicas import ArrayLibrary, Grid, Replicas

WINDOW_BYTES = 128 << 20  # what all workers together fetch at a time, or one batch if that is more
_WINDOW_RECORDS = 1 << 17  # the most in a window, since a tiny record costs more in bookkeeping than in bytes
_MIN_WINDOWS = 8  # windows in an epoch, so that neither starting nor resuming reads much of a small dataset
_BLOCK_BYTES = 1 << 20  # starting a read costs about as much as reading a third of this
_MIN_BLOCKS = 64  # blocks in a window, so that its records come from many places in the split
_MIN_UNSTRATIFIED_BLOCKS = 1024  # the same, where a block may hold a single class and the window must even that out


def window_steps(batch_size: int, record_bytes: int) -> int:
    """How many batches may be held at a time."""
    return max(1, min(WINDOW_BYTES // record_bytes, _WINDOW_RECORDS) // batch_size)


@dataclass(frozen=True)
class Order:
    """The global batches of every epoch. Records are numbered as they lie in the split's shards.

    A shuffled epoch cuts the records into blocks, from a random start, and permutes the blocks. That sequence is cut
    into windows of whole steps. Each slot of the batch owns a contiguous run of its window and takes from it in a
    random order. So a batch comes from the whole window, while any range of slots is a few long reads.
    """

    count: int
    batch_size: int
    record_bytes: int
    seed: int | None  # None: the order on disk
    stratified: bool = True  # every stretch of the records has the split's class mix

    @property
    def steps(self) -> int:
        """An epoch's, with its short last batch."""
        return -(-self.count // self.batch_size)

    @property
    def windows(self) -> int:
        return max(-(-self.steps // window_steps(self.batch_size, self.record_bytes)), min(self.steps, _MIN_WINDOWS))

    def window_start(self, window: Integers) -> Integers:
        """The first step of a window. Windows differ by at most one step."""
        return window * self.steps // self.windows

    def window_of(self, step: Integers) -> Integers:
        return ((step + 1) * self.windows - 1) // self.steps

    def positions(self, xp: ArrayLibrary, replicas: Replicas, grid: Grid) -> tuple[Integers, Integers]:
        """The position of each row of each replica's batch, and how many of a batch's rows are real.

        The rows beyond the real ones repeat a record of the same step.
        """
        held = xp.minimum(self.count - grid.step * self.batch_size, self.batch_size)
        first, real = replicas.slots(held, grid.replica)
        return grid.step * self.batch_size + first + grid.row % xp.maximum(real, 1), real

    def records(self, xp: ArrayLibrary, epoch: Integers, window: Integers, positions: Integers) -> Integers:
        """The record at each position, which is step * batch_size + slot, for steps of one window."""
        if self.seed is None:
            return positions
        key = mix(root_key(self.seed, "order"), epoch)
        first = self.window_start(window) * self.batch_size
        held = xp.minimum(self.window_start(window + 1) * self.batch_size - first, self.count - first)
        row, slot = (positions - first) // self.batch_size, positions % self.batch_size
        rows, longer = held // self.batch_size, held % self.batch_size  # the first `longer` slots have one more row
        side = math.isqrt(max(1, self.steps // self.windows - 1))
        row = permute(row, rows + xp.minimum(xp.maximum(longer - slot, 0), 1), side, mix(key, first + slot))
        return self._scattered(xp, key, first + slot * rows + xp.minimum(slot, longer) + row)

    def _scattered(self, xp: ArrayLibrary, key: Integers, places: Integers) -> Integers:
        """The record at each place of the epoch's sequence of permuted blocks."""
        fewest = _MIN_BLOCKS if self.stratified else _MIN_UNSTRATIFIED_BLOCKS
        length = max(1, min(self.count // self.windows // fewest, _BLOCK_BYTES // self.record_bytes))
        blocks = self.count // length
        block = places // length
        moved = permute(block % blocks, blocks, math.isqrt(blocks), mix(key, -1)) * length + places % length
        return (xp.where(block < blocks, moved, places) + mix(key, -2)) % self.count

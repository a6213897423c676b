"""Records sampled in proportion to weights that the training loop updates."""

from collections.abc import Callable
from typing import Any

from shardwright.reader.permutation import HASH_RANGE, Integers
from shardwright.reader.records import Records
from shardwright.reader.samplers.replicas import ArrayLibrary
from shardwright.reader.samplers.sampler import SlotSampler

UNUSABLE = "weights must be finite and at least 0, and not all 0."
_FINE = 2**21  # what a second hash adds to the 31 bits of the first, which would be coarse for millions of records


class WeightedSampler(SlotSampler):
    """Samples with replacement. `read_weights` gives the weights as they are at each step, as checked float64."""

    adaptive = True

    def __init__(
        self,
        records: Records,
        read_weights: Callable[[], Any],
        batch_size: int,
        *,
        seed: int,
        steps: int | None,
        start_step: int,
    ) -> None:
        super().__init__(records, batch_size, seed, start_step, steps)
        self._read_weights = read_weights

    def choose(self, xp: ArrayLibrary, step: Integers, slot: Integers) -> Integers:
        bits = self._hash("coarse", step, slot) * _FINE + self._hash("fine", step, slot) % _FINE
        uniform = xp.float64(bits) / (HASH_RANGE * _FINE)
        ends = xp.cumsum(self._read_weights())
        return xp.searchsorted(ends, uniform * ends[-1], side="right")


def usable(xp: ArrayLibrary, weights: Any) -> Any:
    """Whether records can be sampled by these weights."""
    total = xp.sum(weights)
    return xp.all(weights >= 0) & (total > 0) & xp.isfinite(total)

"""The rate of any reader, taken in the same way in every environment."""

import time
from collections.abc import Callable, Iterable


def rate(batches: Iterable, batch: int, steps: int, clock: Callable[[], float] = time.perf_counter) -> float:
    """Images a second, after a fifth as many steps again have used up what was read ahead at the start."""
    iterator = iter(batches)
    for _ in range(2 + steps // 10 * 2):  # an even number, since two workers deliver in pairs
        next(iterator)
    start = clock()
    for _ in range(steps):
        next(iterator)
    return steps * batch / (clock() - start)

"""Working on several large tables at once in a local build, whose one Beam worker would take them in turn.

Threads are enough, since Arrow and NumPy release Python's lock for nearly all of that work. Unlike processes, they
need no copy of the tables.
"""

import concurrent.futures
import itertools
from collections.abc import Iterator
from typing import Any

from apache_beam.transforms.window import GlobalWindows

from shardwright.transforms.beam_internals import PlainDoFn
from shardwright.transforms.operations import engine

LARGE_ROWS = 8192  # work on a smaller table is mostly Python, for which threads only take turns


def _advance(outputs: Iterator[Any], count: int) -> tuple[list[Any], Iterator[Any]]:
    return list(itertools.islice(outputs, count)), outputs


class Overlapping(PlainDoFn):
    """A DoFn that may give an element's outputs later in the bundle, and in any order."""

    at_a_time = 2  # outputs that a thread makes. Most calls have one, and asking for a second shows that it is the last

    def start_bundle(self) -> None:
        self._advancing: set[concurrent.futures.Future[Any]] = set()

    def overlapped(self, outputs: Iterator[Any], length: int) -> Iterator[Any]:
        """What is ready of these and of earlier outputs. They come from a generator, which works on `length` rows."""
        local = engine.current()
        if local is None or local.threads is None or length < LARGE_ROWS:
            return outputs
        self._advancing.add(local.threads.submit(_advance, outputs, self.at_a_time))
        return self._ready(leaving=local.thread_count)

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._ready(leaving=0))

    def _ready(self, leaving: int) -> Iterator[Any]:
        local = engine.current()
        while local and local.threads:
            patience = None if len(self._advancing) > leaving else 0
            done, self._advancing = concurrent.futures.wait(self._advancing, patience, "FIRST_COMPLETED")
            if not done:
                return
            while done:
                ready, outputs = done.pop().result()
                if len(ready) == self.at_a_time:
                    self._advancing.add(local.threads.submit(_advance, outputs, self.at_a_time))
                yield from ready

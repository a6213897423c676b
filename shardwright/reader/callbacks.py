"""Python functions inside a tf.data graph, and letting the process exit while an iterator still calls them.

An iterator works ahead on TensorFlow's threads, and its destructor waits for them. Once Python has begun to shut down
no other thread gets the interpreter again, so a call that is under way never returns, and the process hangs. That is so
for any `tf.numpy_function`. An iterator cannot be stopped from outside, but it rests once its buffers are full, so the
exit waits for that.
"""

import atexit
import functools
import threading
import time
from collections.abc import Callable
from typing import Any

import tensorflow as tf

_QUIET_SECONDS = 0.5  # after this long without a call, the iterators count as resting
_PATIENCE_SECONDS = 60  # the longest wait, since a daemon thread may go on taking batches for ever


class _Calls:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._running = 0

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self._count(1)
        try:
            return function(*arguments)
        finally:
            self._count(-1)

    def _count(self, more: int) -> None:
        with self._changed:
            self._running += more
            self._changed.notify_all()

    def wait_for_rest(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        with self._changed:
            while (self._changed.wait(_QUIET_SECONDS) or self._running) and time.monotonic() < deadline:
                pass


@functools.cache
def _calls() -> _Calls:
    """Made on first use, so that a process whose graphs call no Python gets no exit handler."""
    calls = _Calls()
    atexit.register(calls.wait_for_rest)
    return calls


def numpy_function(function: Callable[..., Any], inputs: Any, dtypes: Any) -> Any:
    """`tf.numpy_function`, for a function without state."""
    return tf.numpy_function(functools.partial(_calls().run, function), inputs, dtypes, stateful=False)

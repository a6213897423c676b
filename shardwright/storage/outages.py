"""Waiting for a bucket that has stopped working.

obstore's own retries are for a single bad answer. They cannot be made to wait well: Ctrl-C does not reach them, they
treat a mistyped address as an outage, and they skip a listing that is cut off, a bulk delete and a token's renewal.
"""

import logging
import random
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

PATIENCE = 150.0  # seconds from a request's first failure until its last attempt
FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 5.0

_LOG = logging.getLogger(__name__)

Out = TypeVar("Out")


class Unavailable(OSError):
    """A failure that may pass. The message is the cause alone, with no path."""


class Unreachable(Unavailable):
    """No answer came. That is an outage if the bucket has answered before, and otherwise likely a wrong address."""


# Buckets go by their URLs, and times are monotonic.
_reached: set[str] = set()
_warned_at: dict[str, float] = {}
_given_up_at: dict[str, float] = {}
_stopping = False


def reached() -> frozenset[str]:
    """The buckets that have answered this process."""
    return frozenset(_reached)


def trust(buckets: Iterable[str]) -> None:
    """Tells a worker what its launcher has `reached`, so that it also waits if its first request meets an outage."""
    _reached.update(buckets)


def stop_waiting() -> None:
    """For a process that is about to exit, which its waiting threads would hold up. A signal handler may call it."""
    global _stopping
    _stopping = True


def outlast(bucket: str, path: str, attempt: Callable[[], Out]) -> Out:
    """Calls `attempt` until it raises no `Unavailable`, or until it is time to raise an OSError about `path`."""
    deadline, pause = None, FIRST_PAUSE
    while True:
        try:
            result = attempt()
        except Unavailable as error:
            if isinstance(error, Unreachable) and bucket not in _reached:
                raise OSError(f"{path}: {error}. Check the address and the network.") from error
            _reached.add(bucket)
            now = time.monotonic()
            deadline = deadline or now + PATIENCE
            # What follows a request that gave up is clearing up, and each of its steps would wait as long again.
            if _stopping or _is_recent(_given_up_at.get(bucket)):
                raise OSError(f"{path}: {error}.") from error
            if now >= deadline:
                _given_up_at[bucket] = now
                raise OSError(f"{path}: {error}. It was tried for {PATIENCE:.0f} seconds.") from error
            if not _is_recent(_warned_at.get(bucket)):
                _warned_at[bucket] = now
                _LOG.warning("%s: %s. Trying again for up to %.0f seconds.", bucket, error, PATIENCE)
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, _LONGEST_PAUSE)
        except OSError:  # a refusal, or a missing object, is an answer too
            _answered(bucket)
            raise
        else:
            _answered(bucket)
            return result


def _answered(bucket: str) -> None:
    _reached.add(bucket)
    _given_up_at.pop(bucket, None)


def _is_recent(moment: float | None) -> bool:
    return moment is not None and time.monotonic() - moment < PATIENCE

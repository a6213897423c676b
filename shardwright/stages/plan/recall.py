"""What Recall sends to its search. Nothing is sent when no image is new or has moved."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardwright.format import rows
from shardwright.planning.recall import candidates
from shardwright.stages.reuse import stored_looks
from shardwright.stages.run.previous import Previous

COLUMNS = (*candidates.COLUMNS, *stored_looks.COLUMNS)  # that `present_tokens` reads
Need = Counter[str]


def count_seekers(table: pa.Table, previous: Previous) -> Need:
    return Counter(seekers=int(candidates.is_seeker(table, previous.past.newest).sum()))


def count_stored(memory: pa.Table) -> Need:
    """The remembered images whose looks were taken from a shard."""
    from_shard = rows.mask(memory["looks"].is_valid()) & rows.mask(memory["source_format"].is_null())
    return Counter(stored=int(from_shard.sum()))


def merge(needs: Iterable[Need]) -> Need:
    return sum(needs, Counter())


def remembered_tokens(memory: pa.Table, need: Need, count: int) -> Iterator[pa.Table]:
    if need["seekers"]:
        yield candidates.of_remembered(memory, count)


def present_tokens(table: pa.Table, need: Need, count: int, previous: Previous) -> Iterator[pa.Table]:
    """A shard may hold only the middle of an image. So if any looks came from one, seekers send their middles too."""
    if not need["seekers"]:
        return
    seekers = table.filter(candidates.is_seeker(table, previous.past.newest))
    yield candidates.of_seekers(seekers, count)
    if need["stored"]:
        reshaped = seekers.filter(_is_reshaped(seekers) & rows.mask(seekers["store"].is_valid()))
        yield candidates.of_other_looks(reshaped, stored_looks.of_payloads(reshaped, previous.root), count)
    familiar = rows.put(table, version=previous.number).filter(table["used_in"].is_valid())
    yield candidates.of_remembered(familiar, count, present=True)


def _is_reshaped(table: pa.Table) -> NDArray[np.bool_]:
    names = ("height", "width", "source_height", "source_width")
    height, width, source_height, source_width = (rows.array(table[name], 0).astype(np.int64) for name in names)
    return np.asarray(height * source_width != width * source_height)

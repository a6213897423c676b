"""One night of Recall without Beam, on images in memory."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from shardwright.format import hashing, rows
from shardwright.images.measures import looks
from shardwright.planning.recall import candidates, claims, decision

CURRENT = 2  # the version that the night builds on


class Shot(NamedTuple):
    key: str
    pixels: np.ndarray  # H×W×C
    split: str | None = None
    format: str = "PNG"


def as_rows(shots, version=None):
    collector = looks.LooksCollector()
    for shot in shots:
        collector.add(looks.Whole(shot.pixels, *shot.pixels.shape[:2]))
    return rows.make(
        pa.schema([*rows.MEMORY, rows.ROW.field("fate")]),
        key=[shot.key for shot in shots],
        content_hash=[xxhash.xxh3_128_digest(shot.key.encode() + shot.pixels.tobytes()) for shot in shots],
        pixel_hash=[xxhash.xxh3_128_digest(shot.pixels.tobytes()) for shot in shots],
        previous_split=[shot.split for shot in shots],
        version=version,
        used_in=version,
        looks=collector.column(),
        source_format=[shot.format for shot in shots],
        source_height=[shot.pixels.shape[0] for shot in shots],
        source_width=[shot.pixels.shape[1] for shot in shots],
    )


def _parted(tables, numbers, parts):
    table = pa.concat_tables(tables)
    cut = ((part, table.filter(numbers(table) == part)) for part in range(parts))
    return {part: rows.put(some, partition=part, partition_count=parts) for part, some in cut if len(some)}


def night(new, *, staying=(), left_tonight=(), left_earlier=(), parts=1):
    """For the key of each `new` shot, its previous split and the key under which it was held out."""
    present = [as_rows(new), as_rows(staying, CURRENT)]
    partitions = _parted(present, lambda table: hashing.part_of(hashing.of_text(table["key"]), parts), parts)
    sent = [candidates.of_remembered(as_rows(*gone), parts) for gone in ((left_tonight, CURRENT), (left_earlier, 1))]
    for table in partitions.values():
        seeks = candidates.is_seeker(table, CURRENT)
        sent += [candidates.of_seekers(table.filter(seeks), parts)]
        sent += [candidates.of_remembered(table.filter(~seeks), parts, present=True)]
    found = map(candidates.find, _parted(sent, lambda table: rows.array(table["destination"]), parts).values())
    found = _parted(found, lambda table: hashing.part_of(claims.image_hash(table), parts), parts)
    judged = [claims.judge(table, CURRENT) for table in found.values()]
    back = _parted(judged, lambda table: rows.array(table["origin"]), parts) if judged else {}
    decided = pa.concat_tables(decision.decide(table, back.get(part), CURRENT) for part, table in partitions.items())
    decided = decided.filter(decided["used_in"].is_null()).select(["key", "previous_split", "held_as"])
    return {row["key"]: (row["previous_split"], row["held_as"]) for row in decided.to_pylist()}

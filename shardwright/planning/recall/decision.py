"""Which of its candidates a seeker is, and what follows from that.

Equal content or pixels are proof. Looks are enough only if nothing suggests a mere look-alike, such as the next frame
of a video: the two must be close enough, and no other image that is still there may be nearly as close.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.format import rows
from shardwright.format.splits import TRAIN
from shardwright.planning.grouping import look_up, total_by
from shardwright.planning.recall import candidates
from shardwright.planning.recall.candidates import CANDIDATE, By
from shardwright.planning.recall.claims import with_noise

Mask = NDArray[np.bool_]

# Photos lie within about 0.03 of their JPEG copies. Different garments of Fashion-MNIST are at least 0.07 apart.
_CLOSE = 0.06
_ROUNDING = 0.01  # all that may part two copies of one size, when neither was compressed with loss
_CROWDED = 3  # another image within this many times the distance makes both of them look-alikes
_TIED = 1.15  # distances within this factor of each other do not say which image is nearer
_JUDGED = pa.schema([*CANDIDATE, ("replaced", pa.bool_())])


def _least(pairs: pa.Table, values: NDArray[np.floating], among: Mask) -> NDArray[np.float64]:
    """For each pair, the least of the values `among` the pairs of its row."""
    row = rows.array(pairs["row"])
    least = np.full(row.max(initial=0) + 1, np.inf)
    np.minimum.at(least, row[among], values[among])
    return np.asarray(least[row])


def _is_crowded(pairs: pa.Table) -> Mask:
    """Whether the pair's row is nearly as close to another image, which was published and is still there."""
    distance = rows.array(pairs["distance"])
    rivals = (rows.array(pairs["by"]) == By.LOOKS) & rows.array(pairs["present"]) & (rows.array(pairs["used_in"]) > 0)
    nearest = look_up(pairs["row"], pairs.filter(rivals).sort_by("distance"), "row")["image"]
    is_nearest = rows.mask(pc.equal(pairs["image"], nearest))
    rival = np.where(is_nearest, _least(pairs, distance, rivals & ~is_nearest), _least(pairs, distance, rivals))
    return np.asarray(rival <= _CROWDED * distance + _ROUNDING)


def _is_same(pairs: pa.Table) -> Mask:
    """Whether the seeker is the candidate, or a copy of it."""
    by, distance, replaced = (rows.array(pairs[name]) for name in ("by", "distance", "replaced"))
    by_looks = np.where(
        rows.array(pairs["same_form"]),
        distance <= np.where(replaced, _CLOSE, _ROUNDING),
        replaced | (distance <= _CLOSE),
    )
    in_its_place = replaced & rows.array(pairs["same_name"])
    same = (by < By.LOOKS) | ((by == By.LOOKS) & (in_its_place | (by_looks & ~_is_crowded(pairs))))
    # An image that nothing else explains, under the name of one that is gone, is that one after an edit.
    unknown = np.isinf(_least(pairs, distance, same))
    return np.asarray(same | (unknown & (by == By.NAME) & replaced))


def _best_first(pairs: pa.Table) -> pa.Table:
    """Of the images that a seeker is about equally like, its namesake comes first."""
    by, distance = rows.array(pairs["by"]), rows.array(pairs["distance"])
    near = distance <= _TIED * _least(pairs, distance, by == By.LOOKS)
    ranks = rows.put(
        pairs,
        # For equal content, Reuse has weighed the key already.
        stranger=~(rows.array(pairs["same_name"]) & near & (by != By.CONTENT)),
        moves=pc.not_equal(pairs["previous_split"], pairs["own_split"]).fill_null(True),
        age=pc.negate(pairs["version"]),
        trained_on=pc.equal(pairs["previous_split"], TRAIN),
    )
    order = ("by", "stranger", "distance", "moves", "age", "trained_on", "previous_split", "key")
    return pairs.take(pc.sort_indices(ranks, [(name, "ascending") for name in order]))


def _held_out(pairs: pa.Table) -> pa.Table:
    """The pairs whose seeker is an image that was held out, and has not been trained on since or at the same time.

    If it has, a person accepted that, or the source had it in both splits when it was first held out.
    """
    trained_on, used = pc.equal(pairs["previous_split"], TRAIN), pc.greater(pairs["used_in"], 0)
    pairs = rows.put(pairs, pair=np.arange(len(pairs)))
    held = pairs.filter(rows.array(pairs["same"]) & rows.array(used) & ~rows.array(trained_on))
    trained = pairs.filter(pc.and_(trained_on, used)).select(["row", "by", "distance", "used_in"])
    both = held.join(trained, "row", join_type="inner", right_suffix="_train", use_threads=False)
    by, by_train = rows.array(both["by"]), rows.array(both["by_train"])
    as_near = rows.array(both["distance_train"]) <= with_noise(rows.array(both["distance"]))
    as_sure = (by_train <= np.maximum(by, By.PIXELS)) & (as_near | (by == By.NAME))
    since = rows.array(both["used_in_train"]) >= rows.array(both["used_in"])
    return held.filter(~np.isin(rows.array(held["pair"]), rows.array(both["pair"])[as_sure & since]))


def _pairs(table: pa.Table, found: pa.Table, newest: int) -> pa.Table:
    """Each seeker's `row` with each of its candidates, the best first."""
    at = np.flatnonzero(candidates.is_seeker(table, newest))
    sent = candidates.tokens(table.take(at))
    sent = pa.table({"token": sent["token"], "row": at[rows.array(sent["row"])]})
    found = total_by(found, _JUDGED.names)  # several buckets may have given one
    pairs = sent.join(found, "token", join_type="inner", use_threads=False)
    same_name = candidates.names(pairs["key"]) == candidates.names(table["key"].take(pairs["row"]))
    pairs = _best_first(rows.put(pairs, same_name=same_name, own_split=table["previous_split"].take(pairs["row"])))
    return rows.put(pairs, same=_is_same(pairs))


def decide(table: pa.Table, found: pa.Table | None, newest: int) -> pa.Table:
    """Gives the seekers their `previous_split`, and those that must stay out of train the columns of `rows.HELD`."""
    pairs = _pairs(table, _JUDGED.empty_table() if found is None else found, newest)
    every = pa.chunked_array([np.arange(len(table))])
    by, gone = rows.array(pairs["by"]), ~rows.array(pairs["present"])

    def best(among: Mask) -> pa.ChunkedArray:
        return look_up(every, pairs.select(["row", "previous_split"]).filter(among), "row")["previous_split"]

    held = look_up(every, _held_out(pairs).sort_by("pair").select(["row", "key", "previous_split", "used_in"]), "row")
    surely = best(rows.array(pairs["same"]) & (by != By.NAME))
    # An image that is in two held-out splits stays in its own.
    may_train = pc.equal(surely, TRAIN)
    surely = pc.coalesce(pc.if_else(may_train, held["previous_split"], None), surely)
    # What is only like an absent image joins that, as it would join a present one, unless it has a group to join.
    distance = rows.array(pairs["distance"])
    is_nearest = (by == By.LOOKS) & (distance == _least(pairs, distance, by == By.LOOKS))
    alike = pc.if_else(table["group"].is_null(), best(is_nearest & gone), None)
    split = pc.coalesce(surely, table["previous_split"], best((by == By.NAME) & gone), alike)
    marks = {"held_as": held["key"], "held_split": held["previous_split"], "held_in": held["used_in"]}
    stays_out = pc.and_(pc.greater(table["used_in"], 0), pc.not_equal(table["previous_split"], TRAIN))
    own = {"held_as": table["key"], "held_split": table["previous_split"], "held_in": table["used_in"]}
    return rows.put_where(rows.put(table, previous_split=split, **marks), stays_out, **own)

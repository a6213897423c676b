"""The planner's promises, over random inputs cut into random numbers of partitions."""

import hashlib
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardwright import ShardwrightError
from shardwright.format import hashing, rows
from shardwright.options.plan import BalanceOptions
from shardwright.planning import classes, duplicates, grouping, order, splits


def cut(table, hashes, parts):
    where = hashing.part_of(hashes, parts)
    return [rows.put(table.filter(where == part), part=int(part)) for part in np.unique(where)]


def consult(partitions, parts, ask, topic, answer, apply, *args):
    """What transforms.exchange.Consult does, in memory. test_runners.py has the real one agree on any partitioning."""
    questions = pa.concat_tables(rows.put(ask(p, *args), asker=p["part"][0].as_py()) for p in partitions)
    replies = [reply for reply in answer(cut(questions, topic(questions), parts)) if len(reply)]
    done = []
    for partition in partitions:
        mine = [reply.filter(rows.array(reply["asker"]) == partition["part"][0].as_py()) for reply in replies]
        done.append(apply(partition, pa.concat_tables(mine) if any(map(len, mine)) else None, *args))
    return done


def each(function, *args):
    return lambda tables: [function(table, *args) for table in tables]


def inputs(sizes, **columns):
    names = [f"c{label}" for label, size in enumerate(sizes) for _ in range(size)]
    keys = [f"{name}/{i}" for i, name in enumerate(names)]
    pictures = [hashlib.md5(str(picture).encode()).digest() for picture in columns.pop("picture", keys)]
    return rows.make(rows.ROW, key=keys, class_name=names, pixel_hash=pictures, deferred=False, **columns)


def plan(table, parts=1, seed=0, shares=None, by_class=False, dedupe=False, shards=1, **balance):
    """The planned rows, and the records of each split in order."""
    shares = shares and splits.Shares(("train", "test", "validation")[: len(shares)], shares, seed)
    table = table if shares else rows.put(table, split=table["split"].fill_null("train"))
    tables = cut(table, order.shuffle_hash(table, seed), parts)
    if dedupe:
        tables = consult(
            tables, parts, duplicates.ask, duplicates.by_picture, each(duplicates.answer), duplicates.apply
        )
    if shares and not by_class:
        inner = (splits.ask_classes, grouping.by_stratum, each(splits.answer_classes, shares), splits.apply_classes)

        def place(units):
            return consult(units, parts, *inner, shares) if units else []

        tables = consult(tables, parts, splits.ask_units, splits.by_unit, place, splits.apply_units, shares)
    rules = classes.ClassRules(shares=shares, by_class=by_class)
    counted = classes.decide(classes.merge_counts(map(classes.count, tables)), rules, BalanceOptions(**balance))
    tables = [classes.label(table, counted) for table in tables]
    ranks = (order.ask_ranks, grouping.by_stratum, each(grouping.offsets), order.apply_ranks)
    tables = consult(tables, parts, *ranks, counted, seed)

    ordered = defaultdict(list)
    if batches := [batch for table in tables for batch in order.records(table, counted, seed)]:
        records = pa.concat_tables(batches)
        totals = {split: int(counts.sum()) for split, counts in counted.records.items()}
        counts = {split: order.shard_count(total, 0, shards) for split, total in totals.items()}
        layout = order.Layout(totals, counts, Counter(records["bucket"].to_pylist()))
        placed = [layout.place(records.filter(rows.array(records["bucket"]) == b)) for b in layout.bucket_sizes]
        shown = ["key", "copy", "split", "class_name", "position", "target"]
        for record in pa.concat_tables(placed).select(shown).sort_by("position").to_pylist():
            ordered[record["split"]].append(record)
    shown = ["key", "class_name", "label", "split", "fate", "copies", "group", "pixel_hash"]
    return pa.concat_tables(tables).select(shown).sort_by("key").to_pylist(), dict(ordered)


sizes = st.lists(st.integers(1, 40), min_size=1, max_size=6)
parts = st.integers(1, 4)
seeds = st.integers(0, 2**40)
shares = st.lists(st.integers(1, 20), min_size=2, max_size=3).map(lambda w: tuple(x / sum(w) for x in w))
NAMES = ("train", "test", "validation")
few = settings(max_examples=30)


@few
@given(sizes, shares, parts, seeds)
def test_each_class_is_within_one_picture_of_its_share(sizes, shares, parts, seed):
    planned, _ = plan(inputs(sizes), parts, seed, shares)
    got = Counter((row["class_name"], row["split"]) for row in planned)
    for label, size in enumerate(sizes):
        assert got[f"c{label}", "train"] >= 1
        for name, share in zip(NAMES, shares, strict=False):
            assert abs(got[f"c{label}", name] - share * size) < 1 + 1e-6


def test_many_small_classes_keep_the_overall_shares():
    planned, _ = plan(inputs([3] * 2000), 2, shares=(0.8, 0.1, 0.1))
    got = Counter(row["split"] for row in planned)
    assert all(abs(got[name] / 6000 - share) < 0.012 for name, share in zip(NAMES, (0.8, 0.1, 0.1), strict=True))


@few
@given(sizes, shares, st.integers(2, 4), seeds, st.sampled_from(["group", "picture"]), st.randoms())
def test_units_are_never_parted_and_partitions_decide_nothing(sizes, shares, parts, seed, kind, random):
    table = inputs(sizes, **{kind: [f"u{random.randrange(25)}" for _ in range(sum(sizes))]})
    planned, ordered = plan(table, parts, seed, shares)
    homes = defaultdict(set)
    for row in planned:
        homes[row["group"] or row["pixel_hash"]].add(row["split"])
    assert all(len(found) == 1 for found in homes.values())
    assert (planned, ordered) == plan(table.take(random.sample(range(len(table)), len(table))), 1, seed, shares)


def test_groups_come_close_to_the_shares():
    groups = np.random.default_rng(0).integers(0, 100, 2000) + np.repeat([0, 100], 1000)
    planned, _ = plan(inputs([1000, 1000], group=groups.astype(str)), 3, shares=(0.8, 0.2))
    got = Counter((row["class_name"], row["split"]) for row in planned)
    assert abs(got["c0", "test"] - 200) <= 10 and abs(got["c1", "test"] - 200) <= 10


@few
@given(sizes, shares, parts, seeds, st.randoms())
def test_pictures_keep_their_splits_and_new_ones_fill_what_lacks(sizes, shares, parts, seed, random):
    table = inputs(sizes)
    before = [random.choice([None, None, *NAMES[: len(shares)]]) for _ in range(len(table))]
    previous = dict(zip(table["key"].to_pylist(), before, strict=True))
    planned, _ = plan(rows.put(table, previous_split=before), parts, seed, shares)
    got = Counter((row["class_name"], row["split"]) for row in planned)
    for row in planned:
        if previous[row["key"]]:
            assert row["split"] == previous[row["key"]]
        else:
            assert got[row["class_name"], row["split"]] < shares[NAMES.index(row["split"])] * sizes[row["label"]] + 1.01


@few
@given(st.integers(1, 30), shares, parts, seeds)
def test_by_class_keeps_classes_whole_with_train_ids_first(count, shares, parts, seed):
    planned, _ = plan(inputs([2] * count), parts, seed, shares, by_class=True)
    homes = {(row["label"], row["split"]) for row in planned}
    assert len(homes) == count
    got = Counter(split for _, split in homes)
    assert all(abs(got[name] - share * count) < 1 + 1e-6 for name, share in zip(NAMES, shares, strict=False))
    assert sorted(label for label, split in homes if split == "train") == list(range(got["train"]))


@few
@given(sizes, parts, seeds, st.sampled_from(["none", "undersample", "oversample", 7]), st.sampled_from([None, 9]))
def test_balance_is_exact_even_and_for_train_only(sizes, parts, seed, balance, cap):
    planned, ordered = plan(inputs(sizes), parts, seed, (0.75, 0.25), balance=balance, max_per_class=cap)
    pictures = Counter(row["class_name"] for row in planned if row["split"] == "train")
    target = {"undersample": min(pictures.values()), "oversample": max(pictures.values()), 7: 7}.get(balance)
    wanted = {name: min(target or count, cap or 999) for name, count in pictures.items()}
    assert Counter(record["class_name"] for record in ordered["train"]) == wanted
    assert all(row["copies"] == 1 for row in planned if row["split"] == "test")
    assert all((row["fate"] == "balanced_out") == (row["copies"] == 0) for row in planned)
    for name in pictures:
        copies = [row["copies"] for row in planned if (row["class_name"], row["split"]) == (name, "train")]
        assert max(copies) - min(copies) <= 1
    assert len({(record["key"], record["copy"]) for record in ordered["train"]}) == len(ordered["train"])


@few
@given(sizes, parts, seeds, st.integers(1, 12), st.sampled_from([7, 100_000]))
def test_shards_are_even_and_each_has_the_class_mix(sizes, parts, seed, shards, bucket):
    order.BUCKET_RECORDS, usual = bucket, order.BUCKET_RECORDS
    try:
        records = plan(inputs(sizes), parts, seed, shards=shards)[1]["train"]
    finally:
        order.BUCKET_RECORDS = usual
    assert records == plan(inputs(sizes), 1, seed, shards=shards)[1]["train"]
    assert [record["position"] for record in records] == list(range(sum(sizes)))
    lengths = Counter(record["target"] for record in records)
    assert len(lengths) == min(shards, sum(sizes)) and max(lengths.values()) - min(lengths.values()) <= 1
    mix = Counter((record["target"], record["class_name"]) for record in records)
    for shard, length in lengths.items():
        for label, size in enumerate(sizes):
            # Each end of a shard is off by under one record of every class.
            assert abs(mix[shard, f"c{label}"] - length * size / sum(sizes)) <= 2 + 2 * len(sizes) * size / sum(sizes)


def test_the_order_is_unrelated_to_the_keys_and_to_other_seeds():
    first, second = ([int(r["key"][3:]) for r in plan(inputs([2000]), seed=seed)[1]["train"]] for seed in (0, 1))
    assert abs(np.corrcoef(first, np.arange(2000))[0, 1]) < 0.08
    assert abs(np.corrcoef(np.argsort(first), np.argsort(second))[0, 1]) < 0.08


@few
@given(sizes, parts, st.randoms())
def test_dedupe_keeps_a_held_out_copy_then_the_lowest_key_and_none_in_conflict(sizes, parts, random):
    count = sum(sizes)
    given_splits = [random.choice(["train", "train", "test"]) for _ in range(count)]
    table = inputs(sizes, picture=[random.randrange(count) for _ in range(count)], split=given_splits)
    copies = defaultdict(list)
    for row in plan(table, parts, dedupe=True)[0]:
        copies[row["pixel_hash"]].append(row)
    for same in copies.values():
        best = min(same, key=lambda row: (row["split"] == "train", row["key"]))
        agree = len({row["class_name"] for row in same}) == 1
        assert [row for row in same if row["fate"] != "duplicate"] == ([best] if agree else [])


@pytest.mark.parametrize(
    ("present", "numbered", "rules", "expected"),
    [
        (["b10", "B2", "a"], False, {}, ["a", "B2", "b10"]),
        (["a", "c"], False, {"previous": ("c", "gone")}, ["c", "gone", "a"]),
        (["3", "1"], True, {}, ["0", "1", "2", "3"]),
        (["y"], True, {"declared": ("x", "y"), "binding": True, "previous": ("0", "1")}, ["x", "y"]),
        (["1"], True, {"previous": ("x", "y")}, "Give the same --classes as before"),
        (["x"], False, {"declared": ("y", "x"), "binding": True, "previous": ("x", "y")}, "label ids never move"),
        (["99999999999"], True, {}, "is above"),
    ],
)
def test_label_ids(present, numbered, rules, expected):
    census = classes.count(rows.make(rows.ROW, class_name=present, numbered=numbered, split="train"))
    if isinstance(expected, str):
        with pytest.raises(ShardwrightError, match=expected):
            classes.decide(census, classes.ClassRules(**rules), BalanceOptions())
    else:
        assert classes.decide(census, classes.ClassRules(**rules), BalanceOptions()).names == expected

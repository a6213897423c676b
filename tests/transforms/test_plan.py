"""The planner's promises, over random inputs cut into random numbers of partitions."""

import functools
import hashlib
import sys
import tempfile
from collections import Counter, defaultdict

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from apache_beam.pvalue import AsSingleton
from hypothesis import given, settings
from hypothesis import strategies as st

from shardwright import ShardwrightError
from shardwright.format import lists, rows
from shardwright.options.plan import BalanceOptions, PlanOptions
from shardwright.pipelines.running import runners
from shardwright.planning import classes, order
from shardwright.stages.plan.drafting import PlanSettings
from shardwright.stages.run.output import Output
from shardwright.stages.run.previous import Previous
from shardwright.stages.scan.selection import Naming
from shardwright.stages.write import pieces, writing
from shardwright.transforms.correct import Correct
from shardwright.transforms.operations.exchange import Park, Repartition, Send
from shardwright.transforms.operations.maps import Apply, Generate
from shardwright.transforms.operations.routing import by_hash
from shardwright.transforms.plan import Plan
from shardwright.transforms.write import BY_RANGE, SortIntoShards


def inputs(sizes, **columns):
    names = [f"c{label}" for label, size in enumerate(sizes) for _ in range(size)]
    keys = [f"{name}/{i}" for i, name in enumerate(names)]
    images = [hashlib.md5(str(image).encode()).digest() for image in columns.pop("image", keys)]
    columns = rows.one_class(pa.array(names, pa.string())) | columns
    return rows.make(rows.ROW, key=keys, pixel_hash=images, deferred=False, payload_size=1, store="x", **columns)


GATHERED = defaultdict(list)


def gather(table, name):
    sys.modules[__name__].GATHERED[name].append(table)


def plan(table, parts=1, seed=0, shares=None, by_class=False, dedupe=False, shards=1, **balance):
    """The planned rows, and the records of each split in order, from the build's own transforms on Beam."""
    split = shares and dict(zip(NAMES, shares, strict=False))
    table = table if shares else rows.put(table, split=table["split"].fill_null("train"))
    split_by = "class" if by_class else "image"
    options = PlanOptions(seed=seed, split=split, split_by=split_by, dedupe=dedupe, shards=shards, **balance)
    known = {"id": "", "created": "", "recipe": {}, "libraries": {}, "preparation": ""}
    settings = PlanSettings(options, Naming((), False, ()), Output("", "", 1, "", ""), known=known)

    def graph(root):
        route = by_hash(functools.partial(order.shuffle_hash, seed=seed), parts)
        partitions = root | beam.Impulse() | Apply(lambda _: table) | Repartition(route) | Park("")
        corrected = (partitions | Correct(None, None))[1]
        planned = (partitions, (), corrected) | Plan(settings, Previous(""), originals=None)
        records = planned.rows | Send(writing.records, BY_RANGE, "published", AsSingleton(planned.classes), seed)
        sharding = planned.draft | "Sharding" >> Apply(lambda draft: draft.sharding, output=order.Sharding)
        _ = planned.rows | "Rows" >> Apply(gather, "rows", output=object)
        shards = (records, sharding) | SortIntoShards(output) | Generate(pieces.in_order, output)
        _ = shards | Apply(gather, "records", output=object)

    GATHERED.clear()
    with tempfile.TemporaryDirectory() as folder, runners.engine([], 1):
        output = Output(folder, "run", 1, folder, "")  # a shard's records wait in its staging files
        runners.run(graph, [], [])
    planned, placed = pa.concat_tables(GATHERED["rows"]), pa.concat_tables(GATHERED["records"])
    assert (set(planned.schema), set(placed.schema)) == (set(rows.RANKED), set(rows.PLACED))
    planned, placed = (rows.put(table, class_name=lists.joined(table["class_names"])) for table in (planned, placed))
    ordered = defaultdict(list)
    shown = ["key", "copy", "split", "class_name", "position", "shard_number"]
    for record in placed.select(shown).sort_by("position").to_pylist():
        ordered[record["split"]].append(record)
    shown = ["key", "class_name", "label", "split", "fate", "copies", "group", "pixel_hash"]
    return planned.select(shown).sort_by("key").to_pylist(), dict(ordered)


sizes = st.lists(st.integers(1, 40), min_size=1, max_size=6)
parts = st.integers(1, 4)
seeds = st.integers(0, 2**40)
shares = st.lists(st.integers(1, 20), min_size=2, max_size=3).map(lambda w: tuple(x / sum(w) for x in w))
NAMES = ("train", "test", "validation")
few = settings(max_examples=10)


@few
@given(sizes, shares, parts, seeds)
def test_each_class_is_within_one_image_of_its_share(sizes, shares, parts, seed):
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
@given(sizes, shares, st.integers(2, 4), seeds, st.sampled_from(["group", "image"]), st.randoms())
@pytest.mark.slow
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
def test_images_keep_their_splits_and_new_ones_fill_what_lacks(sizes, shares, parts, seed, random):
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
    images = Counter(row["class_name"] for row in planned if row["split"] == "train")
    target = {"undersample": min(images.values()), "oversample": max(images.values()), 7: 7}.get(balance)
    wanted = {name: min(target or count, cap or 999) for name, count in images.items()}
    assert Counter(record["class_name"] for record in ordered["train"]) == wanted
    assert all(row["copies"] == 1 for row in planned if row["split"] == "test")
    assert all((row["fate"] == "balanced_out") == (row["copies"] == 0) for row in planned)
    for name in images:
        copies = [row["copies"] for row in planned if (row["class_name"], row["split"]) == (name, "train")]
        assert max(copies) - min(copies) <= 1
    assert len({(record["key"], record["copy"]) for record in ordered["train"]}) == len(ordered["train"])


@few
@given(sizes, parts, seeds, st.integers(1, 12), st.sampled_from([7, 100_000]))
@pytest.mark.slow
def test_shards_are_even_and_each_has_the_class_mix(sizes, parts, seed, shards, range_records):
    order.RANGE_RECORDS, usual = range_records, order.RANGE_RECORDS
    try:
        records = plan(inputs(sizes), parts, seed, shards=shards)[1]["train"]
    finally:
        order.RANGE_RECORDS = usual
    assert records == plan(inputs(sizes), 1, seed, shards=shards)[1]["train"]
    assert [record["position"] for record in records] == list(range(sum(sizes)))
    lengths = Counter(record["shard_number"] for record in records)
    assert len(lengths) == min(shards, sum(sizes)) and max(lengths.values()) - min(lengths.values()) <= 1
    mix = Counter((record["shard_number"], record["class_name"]) for record in records)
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
    table = inputs(sizes, image=[random.randrange(count) for _ in range(count)], split=given_splits)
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
    census = classes.count(rows.make(rows.ROW, **rows.one_class(pa.array(present)), numbered=numbered, split="train"))
    if isinstance(expected, str):
        with pytest.raises(ShardwrightError, match=expected):
            classes.decide(census, classes.ClassRules(**rules), BalanceOptions())
    else:
        assert classes.decide(census, classes.ClassRules(**rules), BalanceOptions()).names == expected

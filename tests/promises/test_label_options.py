"""The options that go by classes work alike for every task that has classes."""

import json
import os
from collections import Counter

import numpy as np
import pytest

from shardwright import Dataset, ShardwrightError
from shardwright.format.version import Version
from shardwright.history import diff
from shardwright.history.verify import problems
from shardwright.labels.annotation import VOID
from support.builds import build, index, noise, save, shard_bytes
from support.sources import png

pytestmark = pytest.mark.rebuilds

NAMES = ("bird", "cat", "dog")
SEVERAL = ("multi-label", "boxes", "masks")
# 3 birds, of which one is alone; 22 cats; 8 dogs; and an image of nothing.
MIXED = [("bird",), ("bird", "cat"), ("bird", "dog"), *[("cat",)] * 18, *[("cat", "dog")] * 3, *[("dog",)] * 4, ()]
APART = [("bird",)] * 3 + [("cat",)] * 12 + [("dog",)] * 6


def key(number):
    return f"images/{number:02d}.png"


def write(root, task, classes):
    """A source in which each image has these classes, in columns of their own, and the options that read it."""
    for number in range(len(classes)):
        if not (root / key(number)).exists():
            save(root / key(number), noise(key(number)))
    if task == "boxes":
        images = [{"id": at, "file_name": key(at), "height": 10, "width": 12} for at in range(len(classes))]
        places = [(at, NAMES.index(name)) for at, names in enumerate(classes) for name in names]
        objects = [
            {
                "id": number,
                "image_id": at,
                "category_id": label + 1,
                "bbox": [4 * label, 0, 4, 10],
                "iscrowd": label % 2,
            }
            | {"segmentation": [[4 * label, 0, 4 * label + 4, 0, 4 * label + 4, 10, 4 * label, 10]]}
            for number, (at, label) in enumerate(places)
        ]
        categories = [{"id": at + 1, "name": name} for at, name in enumerate(NAMES)]
        document = {"images": images, "annotations": objects, "categories": categories}
        (root / "instances.json").write_text(json.dumps(document))
        return {"instance_masks": True}
    if task == "masks":
        (root / "masks").mkdir(exist_ok=True)
        (root / "classes.txt").write_text("\n".join(NAMES))
        for number, names in enumerate(classes):
            columns = np.repeat([label if name in names else VOID for label, name in enumerate(NAMES)], 4)
            (root / f"masks/{number:02d}.png").write_bytes(png(np.tile(columns.astype(np.uint8), (10, 1))))
        return {"mask_255": "void"}
    lines = [f"{key(number)},{'|'.join(names)}\n" for number, names in enumerate(classes)]
    (root / "labels.csv").write_text("".join(["file,label\n", *lines]))
    return {"labels": root / "labels.csv"} | {"multi-label": {"multi_label": "|"}, "classes": {}}[task]


def stored(output):
    """Each record's image number and classes. A box, its flag and its mask must all be those of its class."""
    data, found = Dataset.open(output), []
    for record in data.records("train"):
        if "mask" in record:
            labels = np.unique(record["mask"][record["mask"] != VOID])
        else:
            labels = record.get("box_labels", record.get("labels", [record["label"]]))
        names = [data.classes[label] for label in labels]
        if "boxes" in record:
            places = [NAMES.index(name) for name in names]
            assert (record["boxes"][:, 1] * 3).round().tolist() == places
            assert record["box_ignore"].tolist() == [place % 2 for place in places]
            assert [int(mask[5].argmax()) // 4 for mask in record["box_masks"]] == places
        found.append((int(record["key"][7:9]), tuple(sorted(names))))
    assert list(problems(Version.open(output))) == []
    return sorted(found)


def sizes(records):
    return Counter(name for _, names in records for name in names)


def listed_sizes(output):
    manifest = Version.open(output).manifest
    return {name: n for name, n in zip(manifest.classes, manifest.splits["train"].class_counts, strict=True) if n}


@pytest.mark.parametrize("task", SEVERAL)
def test_a_rare_class_leaves_the_annotations_and_comes_back_once_it_has_grown(tmp_path, task):
    source, output = tmp_path / "in", tmp_path / "out"
    options = write(source, task, MIXED) | {"min_per_class": 4}
    assert build(source, output, **options).status == "published"
    without_birds = [(number, tuple(name for name in names if name != "bird")) for number, names in enumerate(MIXED)]
    assert stored(output) == without_birds[1:]
    assert index(output)[key(0)]["reason"] == "rare class: --min-per-class"
    assert listed_sizes(output) == {"cat": 22, "dog": 8}
    assert build(source, output, **options).status == "unchanged"

    write(source, task, [*MIXED, ("bird", "cat")])
    assert build(source, output, **options).status == "published"
    assert stored(output) == list(enumerate([*MIXED, ("bird", "cat")]))


@pytest.mark.parametrize("task", ["classes", *SEVERAL])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"balance": "undersample"}, (3, 3, 3)),
        ({"max_per_class": 5}, (3, 5, 5)),
        ({"balance": 7}, (7, 7, 7)),
    ],
    ids=["undersample", "at most", "a number"],
)
def test_balance_is_exact_where_no_image_has_two_classes(tmp_path, task, options, expected):
    build(tmp_path / "in", tmp_path / "out", **write(tmp_path / "in", task, APART), **options)
    records = stored(tmp_path / "out")
    assert sizes(records) == listed_sizes(tmp_path / "out") == dict(zip(NAMES, expected, strict=True))
    assert all(names == APART[number] for number, names in records)


def test_undersampling_keeps_every_image_of_the_rarest_class_and_those_of_nothing(tmp_path):
    options = write(tmp_path / "in", "boxes", MIXED)
    result = build(tmp_path / "in", tmp_path / "out", balance="undersample", **options)
    records = stored(tmp_path / "out")
    assert {0, 1, 2, len(MIXED) - 1} <= {number for number, _ in records}
    assert len(records) <= 3 * 3 + 1 and min(sizes(records).values()) == 3
    assert result.fates["balanced_out"] == len(MIXED) - len(records)
    assert any("Balancing is approximate" in anomaly.message for anomaly in result.anomalies)


def test_the_number_of_partitions_decides_nothing(tmp_path, monkeypatch):
    options = write(tmp_path / "in", "multi-label", MIXED) | {"balance": 5, "min_per_class": 4, "shards": 2}
    build(tmp_path / "in", tmp_path / "one", **options)
    monkeypatch.setattr("shardwright.transforms.operations.routing.PARTITION_ROWS", 8)
    build(tmp_path / "in", tmp_path / "four", **options)
    assert shard_bytes(tmp_path / "one") == shard_bytes(tmp_path / "four")


def test_new_images_displace_none_that_kept_shards_hold(tmp_path):
    source, output = tmp_path / "in", tmp_path / "out"
    options = write(source, "boxes", MIXED) | {"max_per_class": 6, "keep_shards": True, "shards": 4}
    build(source, output, **options)
    write(source, "boxes", [*MIXED, ("bird",), *[("cat",)] * 20])
    result = build(source, output, **options)
    assert (result.status, result.kept_shards, result.new_shards) == ("published", 4, 1)
    assert [record for record in stored(output) if record[0] >= len(MIXED)] == [(len(MIXED), ("bird",))]


def test_classes_that_are_left_out_do_not_bend_the_splits(tmp_path):
    classes = [(name, f"tag{number // 2}") for name in ("cat", "dog") for number in range(30)]
    options = write(tmp_path / "in", "multi-label", classes) | {"split": "train=0.8,test=0.2", "min_per_class": 5}
    result = build(tmp_path / "in", tmp_path / "out", **options)
    assert Dataset.open(tmp_path / "out").class_counts("test") == [6, 6]
    assert "split" not in [anomaly.kind for anomaly in result.anomalies]


def test_splits_that_are_off_their_shares_are_reported_beside_a_rare_class(tmp_path):
    options = write(tmp_path / "in", "multi-label", [("ant", "cat"), *[("cat",)] * 19])
    options |= {"split": "train=0.8,test=0.2", "min_per_class": 2, "group_by": r"/(\d)"}
    result = build(tmp_path / "in", tmp_path / "out", **options)
    assert "train 50.0%, test 50.0%" in str(result)


def test_diff_lists_the_records_that_lost_a_rare_class(tmp_path):
    options = write(tmp_path / "in", "multi-label", MIXED)
    build(tmp_path / "in", tmp_path / "out", **options)
    build(tmp_path / "in", tmp_path / "out", min_per_class=4, **options)
    changes = diff.images(Version.open(tmp_path / "out", 1), Version.open(tmp_path / "out", 2))
    assert changes["reannotated"]["key"].to_pylist() == [key(1), key(2)]


def aged(root):
    for path in root.rglob("*"):
        os.utime(path, (1e9, 1e9))


@pytest.mark.parametrize("more_birds", [0, 1])
def test_a_deferred_image_keeps_the_record_that_lacks_a_rare_class(tmp_path, more_birds):
    source, output = tmp_path / "in", tmp_path / "out"
    options = write(source, "boxes", MIXED) | {"min_per_class": 4, "min_age": "10m"}
    aged(source)
    build(source, output, **options)
    before, grown = stored(output), [*MIXED, *[("bird",)] * more_birds]
    write(source, "boxes", grown)
    aged(source)
    save(source / key(1), noise("another"))
    assert build(source, output, **options).status == "published"
    assert dict(stored(output))[1] == ("cat",) and listed_sizes(output) == sizes(stored(output))
    assert (stored(output) == before) == (not more_birds)

    aged(source)
    build(source, output, **options)
    assert dict(stored(output))[1] == (("bird", "cat") if more_birds else ("cat",))


@pytest.mark.parametrize("task", ["multi-label", "boxes"])
def test_relabel_applies_at_once_beside_a_young_file_unless_that_changes_the_image(tmp_path, task):
    source, output, fixes = tmp_path / "in", tmp_path / "out", tmp_path / "fixes.csv"
    options = write(source, task, MIXED) | {"min_age": "10m"}
    aged(source)
    build(source, output, **options)
    write(source, task, [*MIXED[:4], ("bird",), *MIXED[5:]])
    fixes.write_text(f"key,class\n{key(3)},dog\n{key(4)},dog\n")

    def third_and_fourth():
        assert build(source, output, relabel=fixes, **options).status == "published"
        data = Dataset.open(output)
        records = map(data.record, (key(3), key(4)))
        return [data.classes[label] for record in records for label in record.get("labels", record.get("box_labels"))]

    assert third_and_fourth() == ["dog", "cat"]
    aged(source)
    assert third_and_fourth() == ["dog", "dog"]


def test_relabel_goes_by_the_names_that_the_dataset_has(tmp_path):
    """The classes are named 1, 2 and 3, and the last is merged into the first."""
    source, fixes = tmp_path / "in", tmp_path / "fixes.csv"
    (source / "labels").mkdir(parents=True)
    (source / "classes.txt").write_text("1\n2\n3\n")
    for number, labels in enumerate([(0, 2), (1,), (0,)]):
        save(source / key(number), noise(key(number)))
        (source / f"labels/{number:02d}.txt").write_text("".join(f"{label} 0.5 0.5 0.2 0.2\n" for label in labels))
    fixes.write_text(f"key,class\n{key(0)},2\n{key(1)},3\n")
    build(source, tmp_path / "out", relabel=fixes, class_map="3=1")
    data = Dataset.open(tmp_path / "out")
    found = [[data.classes[label] for label in data.record(key(number))["box_labels"]] for number in range(3)]
    assert found == [["2", "2"], ["1"], ["1"]]


@pytest.mark.parametrize(
    ("task", "number", "line", "expected"),
    [
        ("multi-label", 1, "dog|cat", ("cat", "dog")),
        ("multi-label", len(MIXED) - 1, "dog", ("dog",)),
        ("boxes", 0, "dog", ("dog",)),
    ],
)
def test_relabel_gives_an_image_its_classes_until_the_line_is_gone(tmp_path, task, number, line, expected):
    source, output, fixes = tmp_path / "in", tmp_path / "out", tmp_path / "fixes.csv"
    options = write(source, task, MIXED) | {"relabel": fixes}
    fixes.write_text(f"key,class\n{key(number)},{line}\n{key(4)},cat\n")
    assert build(source, output, **options).status == "published"
    data = Dataset.open(output)
    record = data.record(key(number))
    assert tuple(sorted(data.classes[label] for label in record.get("labels", record.get("box_labels")))) == expected
    assert index(output)[key(number)]["relabelled_from"] == ", ".join(MIXED[number])

    fixes.write_text(f"key,class\n{key(4)},cat\n")
    assert build(source, output, **options).status == "published"
    assert stored(output) == list(enumerate(MIXED))


def numbers(root):
    options = write(root, "classes", [(str(number),) for number in range(8)])
    return options | {"target": "label"}


def test_relabel_gives_an_image_its_target(tmp_path):
    (tmp_path / "fixes.csv").write_text(f"key,target\n{key(2)},2.5\n")
    build(tmp_path / "in", tmp_path / "out", relabel=tmp_path / "fixes.csv", **numbers(tmp_path / "in"))
    targets = sorted(record["target"] for record in Dataset.open(tmp_path / "out").records("train"))
    assert targets == [0, 1, 2.5, 3, 4, 5, 6, 7]
    assert index(tmp_path / "out")[key(2)]["relabelled_from"] == "2"


@pytest.mark.parametrize(
    ("task", "line", "message"),
    [
        ("boxes", "dog", r"images/01.png: --relabel cannot tell which boxes are 'dog'.*\(bird, cat\)"),
        ("masks", "dog", "means nothing in the task masks"),
        ("regression", "dog", "'dog' as a target, which must be one number"),
    ],
)
def test_a_relabel_that_has_no_meaning_is_refused(tmp_path, task, line, message):
    options = numbers(tmp_path / "in") if task == "regression" else write(tmp_path / "in", task, MIXED)
    (tmp_path / "fixes.csv").write_text(f"key,class\n{key(1)},{line}\n")
    with pytest.raises(ShardwrightError, match=message):
        build(tmp_path / "in", tmp_path / "out", relabel=tmp_path / "fixes.csv", **options)


@pytest.mark.parametrize("option", [{"balance": "undersample"}, {"max_per_class": 2}, {"min_per_class": 2}])
def test_numbers_have_no_classes_to_balance(tmp_path, option):
    with pytest.raises(ShardwrightError, match="needs classes, and the task regression has none"):
        build(tmp_path / "in", tmp_path / "out", **numbers(tmp_path / "in"), **option)

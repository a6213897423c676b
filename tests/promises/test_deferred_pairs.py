"""An image and its annotation are deferred together, so a record never mixes two nights."""

import io
import os
import time

import numpy as np
import pandas as pd
import pytest

from shardwright import Dataset
from shardwright.sources.files import Folder, side_files
from shardwright.stages.scan import listing
from shardwright.transforms.operations import routing
from support import boxes
from support import sources as make
from support.builds import build, index, noise, shard_bytes, unseal

pytestmark = pytest.mark.slow  # `make test-nights` runs them

STEMS = "abcd"
OPTIONS = {"encoding": "raw", "min_age": "1h"}


def pixels(stem, night):
    return noise(f"{stem}{night}", boxes.HEIGHT, boxes.WIDTH)


def objects(nights):
    return {stem: [(boxes.CLASSES[night], 1, 2, 10 + night, 12)] for stem, night in nights.items()}


def npy(values):
    np.save(file := io.BytesIO(), np.array(values))
    return file.getvalue()


def table(column, cells):
    def files(nights):
        return {"labels.csv": f"file,{column}\n" + "".join(f"{s}.png,{cells[n]}\n" for s, n in nights.items())}

    return files


def each(name, content):
    return lambda nights: {name.format(stem): content(stem, night) for stem, night in nights.items()}


# By kind: the annotation's files for the night of each image, the options, and the night of a record's annotation.
KINDS = {
    "yolo": (
        each("labels/{}.txt", lambda stem, night: boxes.rows(objects({stem: night})[stem])),
        {},
        lambda record: record["box_labels"][0],
    ),
    "voc": (
        each("Annotations/{}.xml", lambda stem, night: boxes.xml(objects({stem: night})[stem])),
        {},
        lambda record: round(record["boxes"][0, 3] * boxes.WIDTH) - 10,
    ),
    "coco": (lambda nights: {"set.json": boxes.coco(objects(nights))}, {}, lambda record: record["box_labels"][0]),
    "boxes": (
        lambda nights: {"set.csv": boxes.table(objects(nights))},
        {"format": "boxes"},
        lambda record: round(record["boxes"][0, 3] * boxes.WIDTH) - 10,
    ),
    "masks": (
        each("masks/{}.png", lambda _, night: make.png(np.uint8(np.tri(boxes.HEIGHT, boxes.WIDTH) * (2 + night)))),
        {},
        lambda record: record["mask"].max() - 2,
    ),
    "arrays": (
        each("images/{}.npy", lambda _, night: npy([night])),
        {"arrays": "z={stem}.npy", "layout": "none"},
        lambda record: record["z"][0],
    ),
    "classes": (table("label", ["ant", "bee"]), {"labels": "labels.csv"}, lambda record: record["label"]),
    "multi-label": (
        table("tags", ["ant", "ant|bee"]),
        {"labels": "labels.csv", "multi_label": "|"},
        lambda record: len(record["labels"]) - 1,
    ),
    "regression": (table("age", [0.5, 1.5]), {"labels": "labels.csv", "target": "age"}, lambda r: int(r["target"])),
}


class Night:
    """A built dataset of four pairs, all of night 0, and the means to edit its source."""

    def __init__(self, root, kind, **options):
        self.source, self.output = root / "in", root / "out"
        self._files, given, self._night_of = KINDS[kind]
        self.options = OPTIONS | given | options
        if "labels" in given:
            self.options["labels"] = self.source / given["labels"]
        self._written, self._annotated = {}, {}
        self.edit(images=dict.fromkeys(STEMS, 0), annotations=dict.fromkeys(STEMS, 0), old=True)
        self.build()

    def edit(self, images=(), annotations=(), old=False):
        self._annotated.update(annotations)
        files = {f"images/{stem}.png": make.png(pixels(stem, night)) for stem, night in dict(images).items()}
        files |= self._files({stem: night for stem, night in self._annotated.items() if night is not None})
        files = {name: content for name, content in files.items() if self._written.get(name) != content}
        self._written |= files
        (boxes.write if old else make.write)(self.source, files)

    def age(self):
        for name in self._written:
            os.utime(self.source / name, (1e9, 1e9))

    def build(self, **options):
        return build(self.source, self.output, **self.options | options)

    def nights(self):
        """By stem, the night of each record's pixels and that of its annotation."""
        found, data = {}, Dataset.open(self.output)
        for record in (record for split in data.counts for record in data.records(split)):
            stem = record["key"][-5]
            (night,) = (night for night in (0, 1) if np.array_equal(record["data"], pixels(stem, night)))
            found[stem] = night, int(self._night_of(record))
        return found

    def deferred(self):
        return {key[-5]: row["reason"] for key, row in index(self.output).items() if row["fate"] == "deferred"}


FIRST = dict.fromkeys(STEMS, (0, 0))


@pytest.mark.parametrize("kind", KINDS)
def test_whichever_is_young_the_pair_keeps_its_record(tmp_path, kind):
    night = Night(tmp_path, kind)
    first = shard_bytes(night.output)
    night.edit(annotations={"a": 1}, images={"b": 1, "e": 1}, old=True)
    night.edit(images={"a": 1}, annotations={"b": 1, "c": 1, "e": 1})
    assert night.build().decoded == 0 and night.nights() == FIRST and shard_bytes(night.output) == first
    of_annotation = dict.fromkeys("bce", "its annotation is younger than --min-age")
    assert night.deferred() == {"a": "younger than --min-age", **of_annotation}

    night.age()
    night.build(accept="drift")
    assert night.nights() == {"a": (1, 1), "b": (1, 1), "c": (0, 1), "d": (0, 0), "e": (1, 1)}


@pytest.mark.parametrize("kind", ["classes", "coco"])
def test_a_young_image_waits_with_its_row_of_an_old_table(tmp_path, kind):
    night = Night(tmp_path, kind)
    night.edit(annotations={"a": 1, "b": 1}, old=True)
    night.edit(images={"a": 1})
    night.build(accept="drift")
    assert night.nights() == FIRST | {"b": (0, 1)}


@pytest.mark.parametrize("kind", ["classes", "coco"])
def test_images_that_a_half_written_file_lacks_keep_their_records_and_splits(tmp_path, kind):
    night = Night(tmp_path, kind, split="train=0.5,test=0.5")
    first = shard_bytes(night.output)
    night.edit(annotations=dict.fromkeys("bcd"))
    night.build()
    assert shard_bytes(night.output) == first and night.deferred().keys() == {*"bcd"}
    assert night.build().status == "unchanged"


@pytest.mark.parametrize("how", [{"beam_options": ["--direct_num_workers=2"]}, {"keep_shards": True}], ids=str)
def test_pairs_wait_in_a_clusters_partitions_and_in_kept_shards(tmp_path, monkeypatch, how):
    night = Night(tmp_path, "masks")
    first = shard_bytes(night.output)
    monkeypatch.setattr(routing, "PARTITION_ROWS", 3)
    night.edit(images={"a": 1}, annotations={"a": 1, "b": 1})
    night.build(**how)
    assert shard_bytes(night.output) == first and night.deferred().keys() == {*"ab"}


def test_a_label_file_that_was_just_emptied_or_cut_keeps_its_objects_and_a_touched_one_is_no_news(tmp_path):
    night = Night(tmp_path, "yolo")
    (night.source / "labels/d.txt").touch()
    assert night.build().status == "unchanged"
    make.write(night.source, {"labels/a.txt": "", "labels/b.txt": "1 0.5"})
    assert night.build().rejected == 0 and night.nights() == FIRST and night.deferred().keys() == {*"ab"}


def test_a_young_image_whose_mask_has_not_come_keeps_its_record(tmp_path):
    night = Night(tmp_path, "masks")
    night.edit(images={"a": 1})
    (night.source / "masks/a.png").unlink()
    night.build()
    assert night.nights() == FIRST


def before_first_call(monkeypatch, owner, name, edit):
    original, edits = getattr(owner, name), [edit]

    def call(*arguments):
        while edits:
            edits.pop()()
        return original(*arguments)

    monkeypatch.setattr(owner, name, call)


def test_an_annotation_that_changes_during_the_read_takes_its_decoded_image_back(tmp_path, monkeypatch):
    night = Night(tmp_path, "yolo", min_age=0)
    night.edit(images={"a": 1}, annotations={"a": 1}, old=True)
    before_first_call(monkeypatch, side_files, "read", lambda: (night.source / "labels/a.txt").write_text(""))
    assert night.build().decoded == 1 and night.nights() == FIRST
    assert night.deferred() == {"a": "changed while being read: labels/a.txt"}


def test_an_image_that_changes_during_the_read_keeps_its_annotation(tmp_path, monkeypatch):
    night = Night(tmp_path, "yolo", min_age=0)
    night.edit(images={"a": 1}, annotations={"a": 1}, old=True)
    before_first_call(monkeypatch, Folder, "read", (night.source / "images/a.png").touch)
    night.build()
    assert night.nights() == FIRST and night.deferred() == {"a": "changed while being read"}


@pytest.mark.parametrize("kind", ["coco", "classes"])
def test_a_pair_that_is_replaced_after_the_table_was_read_waits(tmp_path, monkeypatch, kind):
    night = Night(tmp_path, kind, min_age=0)
    original = listing.scan
    unseal(night.output)  # or the launcher would list first, and the job then read a whole new pair

    def scan_with_an_edit(*arguments):
        before_first_call(monkeypatch, Folder, "describe", lambda: night.edit({"a": 1}, {"a": 1}))
        return original(*arguments)

    monkeypatch.setattr(listing, "scan", scan_with_an_edit)
    night.build()
    assert night.nights() == FIRST and night.deferred() == {"a": "its annotation changed while being read"}


@pytest.mark.parametrize("young", ["x.npy", pytest.param("y.npy", marks=pytest.mark.slow)])
def test_a_container_waits_with_its_labels(tmp_path, young):
    def files(night):
        return {"x.npy": npy([pixels(stem, night) for stem in STEMS]), "y.npy": npy(np.roll([0, 1, 0, 1], night))}

    source, output = boxes.write(tmp_path / "in", files(0)), tmp_path / "out"
    build(source, output, **OPTIONS)
    first = shard_bytes(output)
    os.utime(boxes.write(source, files(1)) / young, (time.time(),) * 2)
    assert build(source, output, **OPTIONS).fates["deferred"] == 4 and shard_bytes(output) == first


def test_a_record_that_other_options_made_is_not_kept(tmp_path):
    night = Night(tmp_path, "coco")
    night.edit(images={"a": 1})
    night.build(instance_masks=True, accept="shrink,schema")
    assert night.nights().keys() == {*"bcd"} and night.deferred().keys() == {"a"}


def test_a_class_that_was_only_a_number_does_not_outlive_its_naming(tmp_path):
    night = Night(tmp_path, "yolo")
    night.edit(images={"a": 1})
    boxes.write(night.source, {"classes.txt": "dog\ncat\n"})
    night.build(accept="shrink,schema")
    assert Dataset.open(night.output).classes == ["dog", "cat"] and night.nights().keys() == {*"bcd"}


def test_a_correction_reaches_a_deferred_record(tmp_path):
    night = Night(tmp_path, "classes")
    night.edit(images={"a": 1})
    make.write(tmp_path, {"fixes.csv": "key,class\nimages/a.png,bee\n"})
    night.build(relabel=tmp_path / "fixes.csv", accept="drift")
    assert night.nights() == FIRST | {"a": (0, 1)} and index(night.output)["images/a.png"]["relabelled_from"] == "ant"


def test_a_data_frame_is_never_young(tmp_path):
    source = boxes.write(tmp_path / "in", boxes.images())
    labels = pd.DataFrame({"file": ["a.png", "b.png", "c.png"], "label": ["ant", "bee", "ant"]})
    assert build(source, tmp_path / "out", labels=labels, **OPTIONS).fates["written"] == 3

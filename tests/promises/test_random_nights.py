"""Seeded nights for every task, with nothing accepted: the bad ones are blocked, and the others equal a model."""

import io
import os
import random
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

from shardwright import Dataset
from shardwright.transforms.operations import routing
from support import nights
from support.builds import build, index
from support.history import run
from support.nights import errors, typed
from support.validation import scene

SHAPE = (48, 64)


class Photo(NamedTuple):
    look: int
    label: int | None
    mirrored: bool = False

    def pixels(self):
        return np.ascontiguousarray(scene(self.look)[:, :: -1 if self.mirrored else 1])

    def encoded(self, key):
        Image.fromarray(self.pixels()).save(file := io.BytesIO(), "PNG" if key.endswith(".png") else "JPEG", quality=92)
        return file.getvalue()


def stored_label(task, record, classes):
    if task == "classes":
        return classes[record["label"]]
    if task == "multi-label":
        return "|".join(classes[label] for label in record["labels"])
    if task == "regression":
        return f"{record['target']:.0f}"
    if task == "masks":
        return record["mask"].tolist()
    boxes = zip(record["box_labels"], np.rint(record["boxes"] * (*SHAPE, *SHAPE)).tolist(), strict=True)
    return [(classes[label], box) for label, box in boxes]


def true_label(task, n):
    if task == "masks":
        return nights.mask_of(n, SHAPE).tolist()
    if task in ("coco", "yolo"):
        return [] if n is None else [(nights.NAMES[n % 2], [2, n % 7, 6, n % 7 + 4])]
    return nights.cell_of(task, n)


class Model:
    """A source with a train and a test folder, and the dataset that is built from it."""

    def __init__(self, folder, task, seed):
        self.root, self.output, self.listed = folder / "in", folder / "out", folder / "exclude.txt"
        self.task, self.chance, self.made = task, random.Random(f"{task} {seed}"), 0
        self.photos, self.splits, self.classes = {}, {}, []
        for split in ["train"] * 32 + ["test"] * 8:
            self.add(split)
        self.listed.write_text(junk := next(iter(self.photos)))
        self.junk = self.photos[junk].look
        self.options = {"split": "train=0.75,validation=0.25", "exclude_from": self.listed, "encoding": "raw"}
        self.publishes()

    def new_key(self, split):
        self.made += 1
        return f"{split}/images/{self.made:03d}.png"

    def add(self, split="train"):
        key = self.new_key(split)
        self.photos[key] = Photo(self.made, self.made)

    def some(self, count, split=""):
        keys = [key for key, photo in self.photos.items() if key.startswith(split) and photo.look != self.junk]
        return self.chance.sample(keys, count)

    def build(self, **options):
        for path in self.root.rglob("images/*"):
            if str(path.relative_to(self.root)) not in self.photos:
                path.unlink()
        for key, photo in self.photos.items():
            nights.put(self.root / key, photo.encoded(key))
        labels = {key: photo.label for key, photo in self.photos.items()}
        given = self.options | nights.write_labels(self.root, self.task, labels, SHAPE) | options
        return build(self.root, self.output, **{name: value for name, value in given.items() if value is not None})

    def check(self, photos):
        """The records are these photos, each in the split that it has always had, and no label id has moved."""
        data = Dataset.open(self.output)
        assert data.classes[: len(self.classes)] == self.classes
        self.classes, found = data.classes, {}
        for split in data.counts:
            for record in data.records(split):
                photo = found[record["key"]] = photos[record["key"]]
                assert np.abs(record["data"].astype(int) - photo.pixels()).mean() < 4
                assert stored_label(self.task, record, data.classes) == true_label(self.task, photo.label)
                assert self.splits.setdefault(photo.look, split) == split, record["key"]
        assert found == {key: photo for key, photo in photos.items() if photo.look != self.junk}

    def publishes(self, **options):
        result = self.build(**options)
        assert result.status in ("published", "unchanged"), str(result)
        self.check(self.photos)

    def blocks(self, kind, photos, **options):
        """With these photos, which are then put right again."""
        before, self.photos, version = self.photos, photos, Dataset.open(self.output).version
        result = self.build(**options)
        assert kind in errors(result) and Dataset.open(self.output).version == version, str(result)
        self.photos = before
        return result

    def relabelled(self, change):
        return {key: photo._replace(label=change(photo.label)) for key, photo in self.photos.items()}


def ordinary_edits(model):
    gone, renamed, mended = model.some(3, "train")
    del model.photos[gone]
    model.photos[model.new_key("train")] = model.photos.pop(renamed)
    model.photos[mended] = model.photos[mended]._replace(label=model.photos[mended].label + 1)
    model.add()
    model.add()
    model.publishes()


def mirrored_copies(model):
    for key in model.some(3, "train"):
        model.photos[model.new_key("train")] = model.photos[key]._replace(mirrored=not model.photos[key].mirrored)
    model.publishes()


def shifted_numbers(model):
    for ending in (".png", ".jpg"):
        keys = [key for key in model.photos if key.startswith("train") and key.endswith(ending)]
        model.photos |= {new: model.photos[old] for old, new in zip(keys, keys[1:] + keys[:1], strict=True)}
    model.publishes()


def conversion(model):
    """To JPEG or back, under other numbers."""
    keys = [key for key, photo in model.photos.items() if key.startswith("train") and photo.look != model.junk]
    ending = ".png" if keys[0].endswith(".jpg") else ".jpg"
    for photo in [model.photos.pop(key) for key in reversed(keys)]:
        model.photos[model.new_key("train")[:-4] + ending] = photo
    model.publishes()


def young_pair(model):
    """An image is replaced, and its label with it, within --min-age."""
    for path in model.root.rglob("*"):
        os.utime(path, (1e9, 1e9))
    before, (key,) = dict(model.photos), model.some(1, "train")
    model.photos[key] = Photo(1000 + model.made, before[key].label + 1)
    model.made += 1
    assert model.build(min_age="1h").status == "published"
    model.check(before)
    model.publishes()


def emptied_labels(model):
    kept = {model.photos[key].label for key in model.some(2, "train")}
    model.blocks("shrink", model.relabelled(lambda n: n if n in kept else None))


def other_labels(model):
    model.blocks("label_change", model.relabelled(lambda n: n * 1000 if model.task == "regression" else n + 1))


def slow_loss(model):
    """Each night alone is under the threshold. The loss is then accepted, for that run."""
    for _ in range(3):
        for key in model.some(len(model.photos) // 9, "train"):
            del model.photos[key]
        if (result := model.build()).status == "blocked":
            break
    assert errors(result) == ["shrink"] and typed(result.anomalies[0].fix)["status"] == "published"
    model.check(model.photos)
    model.blocks("shrink", model.photos, sample=0.5)
    for _ in range(12):
        model.add()
    model.publishes()


def undone_rollback(model):
    before = dict(model.photos)
    model.add()
    model.publishes()
    run("rollback", model.output)
    run("prune", model.output, "--keep", 1, "--older-than", 0)
    abandoned, model.photos = model.photos, before
    model.blocks("rollback", abandoned)
    model.publishes()


def forgotten_exclusions(model):
    model.blocks("corrections", model.photos, exclude_from=None)


def held_out_image_moved(model):
    """--split divides it with the rest of train/. It may be drawn for validation, and is blocked from train."""
    before, (old,), new = dict(model.photos), model.some(1, "test"), model.new_key("train")
    model.photos[new] = model.photos.pop(old)
    if (result := model.build()).status == "published":
        assert index(model.output)[new]["split"] == "validation"
    else:
        assert errors(result) == ["held_out"]
    model.photos = before
    model.publishes()


NIGHTS = [
    *(ordinary_edits, mirrored_copies, shifted_numbers, conversion, young_pair, emptied_labels, other_labels),
    *(slow_loss, undone_rollback, forgotten_exclusions, held_out_image_moved),
]


@pytest.mark.parametrize("task", nights.TASKS)
@pytest.mark.parametrize(("seed", "partition_rows"), [(0, routing.PARTITION_ROWS), (1, 15)])
@pytest.mark.slow
def test_every_kind_of_night_in_any_order(tmp_path, monkeypatch, task, seed, partition_rows):
    monkeypatch.setattr(routing, "PARTITION_ROWS", partition_rows)
    model = Model(tmp_path, task, seed)
    for night in model.chance.sample(NIGHTS, len(NIGHTS)):
        night(model)
    model.publishes()

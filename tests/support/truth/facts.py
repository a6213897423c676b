"""The truth about a small dataset, and the variations that many formats share."""

import csv
import dataclasses
import io
import posixpath
import random
from collections import Counter
from typing import NamedTuple

import numpy as np
from PIL import Image

HEIGHT, WIDTH = 24, 32
ANIMALS = ("cat", "dog", "bird", "horse", "fox")

# Variations, in the groups that formats take them in.
OF_SPLITS = ("split spellings", "two test sets")
OF_FILES = (
    *OF_SPLITS,
    "many folders",
    "namesakes",
    "dotted names",
    "capital endings",
    "deleted image",
    "zip",
    "clutter",
)
OF_TEXT = ("crlf", "byte order mark")
OF_PATHS = ("unix paths", "windows paths", "backslashes", "letter case")
OF_SIDE_FILES = ("double endings", "missing annotation", "empty annotation")

_SPELLINGS = {
    "train": ("train", "training", "Train", "train2017"),
    "validation": ("val", "valid", "Val", "val2017"),
    "test": ("test-dev", "testing", "Test", "test2017"),
}


class Box(NamedTuple):
    """In pixels."""

    label: str
    left: int
    top: int
    right: int
    bottom: int

    def numbers(self, form):
        """`form` is xyxy, yxyx, xywh or center_xywh, with rel_ in front for shares of the image."""
        across, down = (WIDTH, HEIGHT) if form.startswith("rel_") else (1, 1)
        left, top, right, bottom = self.left / across, self.top / down, self.right / across, self.bottom / down
        numbers = {
            "xyxy": (left, top, right, bottom),
            "yxyx": (top, left, bottom, right),
            "xywh": (left, top, right - left, bottom - top),
            "center_xywh": ((left + right) / 2, (top + bottom) / 2, right - left, bottom - top),
        }[form.removeprefix("rel_")]
        return [int(number) if number % 1 == 0 else round(number, 6) for number in numbers]


class Fact(NamedTuple):
    """What a dataset says about one image."""

    split: str
    target: object


@dataclasses.dataclass(eq=False)
class Sample:
    """It has a target for every task, and a writer takes the one that it needs."""

    pixels: np.ndarray
    split: str
    site: str  # its folder within the split, if there are many
    stem: str
    label: str
    labels: list[str]
    number: float
    boxes: list[Box]
    mask: np.ndarray  # positions in the list of classes


def png(pixels, palette=None):
    image, buffer = Image.fromarray(pixels), io.BytesIO()
    if palette:
        image.putpalette(palette)
    image.save(buffer, "PNG", compress_level=0)
    return buffer.getvalue()


def join(*steps):
    return "/".join(step for step in steps if step)


def regions(names):
    """A mask, given as a class name for each pixel, as the places that each class covers."""
    return {str(name): np.packbits(names == name).tobytes().hex() for name in np.unique(names)}


def grouped(samples, key):
    groups = {}
    for sample in samples:
        groups.setdefault(key(sample), []).append(sample)
    return groups


class Draft:
    """A source while it is written: the samples, the files so far, and what those say about each image."""

    def __init__(self, seed, variations, needs_splits=False):
        self.random, self._noise = random.Random(seed), np.random.default_rng(seed)
        self.variations = frozenset(variations)
        self.classes = self.random.sample(ANIMALS, self.random.randint(3, 4))
        self.ending = ".PNG" if self.has("capital endings") else ".png"
        self.spelt = self._split_names(needs_splits)
        self.samples = self._samples()
        # Two different samples of train, which is large enough to keep every class without them.
        train = [sample for sample in self.samples if sample.split == "train"]
        deleted, self.victim = self.random.sample(train, 2)
        self.deleted = deleted if self.has("deleted image") else None
        if self.has("leak"):  # a further train image, which is a copy of a test image
            self.samples.append(dataclasses.replace(self.samples[-1], split="train", site=train[0].site, stem="copy"))

        self.files = {}
        self.truth = {}  # by the bytes of an image's pixels
        self.names = {}  # the same images' paths, for messages
        self.flags = []  # that the documentation asks for. {source} stands for the source's path
        self.later = {}  # files that are added or replaced after the first build
        self.is_damaged = False

    def has(self, variation):
        return variation in self.variations

    def _split_names(self, needs_splits):
        """How the source spells each split. A source without splits has only train, and no name for it."""
        if self.has("two test sets"):
            return {"train": "train", "test": "test", "test_dev": "test-dev"}
        if self.has("split spellings"):
            style = self.random.randrange(4)
            return {split: spellings[style] for split, spellings in _SPELLINGS.items()}
        usual = [{"train": "train", "test": "test"}, {"train": "train", "validation": "val", "test": "test"}]
        return self.random.choice(usual if needs_splits or self.has("namesakes") else [*usual, {"train": ""}])

    def _samples(self):
        site_count = self.random.choice([14, 14, 14, 30, 110]) if self.has("many folders") else 0
        pattern = self.random.choice(["img_{:04d}", "{:06d}", "{}", "IMG{:03d}"])
        if self.has("dotted names"):
            pattern = self.random.choice(["{}.jpg", "photo_{}_jpg.rf.9f3a", "2021.06.{}"])
        samples, in_folder = [], Counter()
        for split in self.spelt:
            sites = site_count if split == "train" else min(site_count, 2)
            count = max(3 * len(self.classes), 2 * sites) if split == "train" else len(self.classes)
            for at in range(count):
                site = f"site_{chr(97 + at % sites // 26)}{chr(97 + at % sites % 26)}" if sites else ""
                in_folder[split, site] += 1
                number = in_folder[split, site] if self.has("namesakes") else len(samples) + 1
                samples.append(self.sample(split, site, pattern.format(number), self.classes[at % len(self.classes)]))
        return samples

    def sample(self, split, site, stem, label):
        others = [name for name in self.classes if name != label]
        labels = [label, *self.random.sample(others, self.random.choice([0, 1, 1, 2]))]
        boxes, mask = [], np.zeros((HEIGHT, WIDTH), np.uint8)
        for name in labels:
            left, top = self.random.randint(1, WIDTH - 8), self.random.randint(1, HEIGHT - 8)
            right, bottom = self.random.randint(left + 3, WIDTH - 1), self.random.randint(top + 3, HEIGHT - 1)
            boxes.append(Box(name, left, top, right, bottom))
        for box in reversed(boxes):
            mask[box.top : box.bottom, box.left : box.right] = self.classes.index(box.label) + 1
        pixels = self._noise.integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
        return Sample(pixels, split, site, stem, label, labels, self.random.randint(40, 4000) / 8, boxes, mask)

    def newcomers(self):
        """A few samples for `later`, whose names sort before and after those of the others."""
        first = self.samples[0]
        return [self.sample("train", first.site, stem, self.classes[0]) for stem in ("0000000_new", "zz_new")]

    def folder(self, sample):
        return join(self.spelt[sample.split], sample.site)

    def name(self, sample):
        return sample.stem + self.ending

    def side_name(self, sample, ending):
        """The name of the file that annotates one image."""
        return (self.name(sample) if self.has("double endings") else sample.stem) + ending

    def expect(self, sample, name, target):
        self.truth[sample.pixels.tobytes()] = Fact(sample.split, target)
        self.names[sample.pixels.tobytes()] = name

    def add_image(self, sample, path, target):
        """A `target` of None says that nothing annotates the image, so that it is no part of the dataset."""
        if sample is self.deleted:
            return
        self.files[path] = png(sample.pixels)
        self.names[sample.pixels.tobytes()] = path
        if target is not None:
            self.expect(sample, path, target)

    def add_side_file(self, sample, path, content):
        """Returns whether the annotation is there."""
        if sample is self.victim and self.has("missing annotation"):
            return False
        is_empty = sample is self.victim and self.has("empty annotation")
        self.files[path] = b"" if is_empty else content
        return not is_empty

    def mention(self, path, usual=None):
        """How a table or list names the image at `path`. It is `usual` unless the paths are varied."""
        if self.has("unix paths"):
            text = f"/home/ana/datasets/zoo/{path}"
        elif self.has("windows paths"):
            text = "C:\\Users\\Ana\\zoo\\" + path.replace("/", "\\")
        elif self.has("backslashes"):
            text = path.replace("/", "\\")
        else:
            text = usual or path
        stem, ending = posixpath.splitext(text)
        return stem + ending.swapcase() if self.has("letter case") and ending == self.ending else text

    def text(self, lines):
        ending = "\r\n" if self.has("crlf") else "\n"
        return "".join(line + ending for line in lines).encode("utf-8-sig" if self.has("byte order mark") else "utf-8")

    def table(self, rows, separator=","):
        """Dictionaries as CSV."""
        buffer = io.StringIO()
        writer = csv.DictWriter(buffer, list(rows[0]), delimiter=separator)
        writer.writeheader()
        writer.writerows(rows)
        return self.text(buffer.getvalue().splitlines())

    def class_order(self, is_odd_one):
        """The list of classes of one folder or file."""
        return [*self.classes[1:], self.classes[0]] if is_odd_one and self.has("another order") else self.classes

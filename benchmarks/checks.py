"""How often each check is right, on planted faults and on clean data.

Every figure comes from whole builds, but for those of the label signal on many subsets.

python benchmarks/checks.py FLOWERS [FASHION_MNIST] [--images NAME=FOLDER...] [--trials N] [--only PART...]
"""

import argparse
import gzip
import itertools
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

import shardwright
from shardwright.options.validation import DROPPABLE
from shardwright.validation.statistics import label_signal

Row = tuple[str, str, str]
Change = Callable[[Image.Image], Image.Image]

PARTS = ("exact", "near", "precision", "quality", "signal", "subsets", "drift", "clean")
PLANTED = 50
SUBSETS = 40
COPIES: dict[str, tuple[Change, int]] = {
    "half-size": (lambda photo: photo.resize((photo.width // 2, photo.height // 2)), 90),
    "quality-70": (lambda photo: photo, 70),
    "mirrored": (ImageOps.mirror, 90),
    "half-size and quality-70": (lambda photo: photo.resize((photo.width // 2, photo.height // 2)), 70),
}
POOR: dict[str, Change] = {
    "blank": lambda photo: Image.new("RGB", photo.size, photo.getpixel((0, 0))),
    "very dark": lambda photo: ImageEnhance.Brightness(photo).enhance(0.08),
    "washed out": lambda photo: Image.blend(photo, Image.new("RGB", photo.size, "white"), 0.9),
    "tiny": lambda photo: photo.resize((24, 18)),
    "oddly wide": lambda photo: photo.resize((800, 100)),
}


class Bench:
    def __init__(self, scratch: Path, flowers: Path, fashion: Path, trials: int, others: dict[str, Path]) -> None:
        self.others = others
        self.scratch, self.flowers, self.fashion, self.trials = scratch, flowers, fashion, trials
        self.numbers = itertools.count()
        # One photo is in two classes.
        self.photos = list({path.read_bytes(): path for path in sorted(flowers.glob("*/*.jpg"))}.values())
        self.garments, self.labels = (
            np.frombuffer(gzip.decompress((fashion / f"train-{name}-ubyte.gz").read_bytes()), np.uint8, offset=offset)
            for name, offset in (("images-idx3", 16), ("labels-idx1", 8))
        )
        self.garments = self.garments.reshape(-1, 28, 28)

    def folder(self) -> Path:
        return self.scratch / str(next(self.numbers))

    def build(self, source: Path, output: Path | None = None, **options: Any) -> shardwright.BuildResult:
        return shardwright.build(source, output or self.folder(), workers=1, **options)

    def arrays(self, **arrays: Any) -> Path:
        np.savez(path := self.folder().with_suffix(".npz"), **arrays)
        return path

    def linked(self, photos: list[Path], below: str = "", classes: list[str] | None = None) -> Path:
        source = self.folder()
        for photo, name in zip(photos, classes or [photo.parent.name for photo in photos], strict=True):
            (source / below / name).mkdir(parents=True, exist_ok=True)
            shutil.copy(photo, source / below / name)
        return source

    def exact(self) -> Iterator[Row]:
        n, x, y = PLANTED, self.garments[:6000].copy(), self.labels[:6000].copy()
        x[1000:][:n], y[1000:][:n] = x[:n], y[:n]
        x[2000:][:n], y[2000:][:n] = x[100:][:n], (y[100:][:n] + 1) % 10
        x[5000:][:n], y[5000:][:n] = x[200:][:n], y[200:][:n]
        result = self.build(self.arrays(x_train=x[:5000], y_train=y[:5000], x_test=x[5000:], y_test=y[5000:]))
        for kind, planted in (("duplicate", 3 * n), ("leak", n), ("label_conflict", n)):
            yield kind, f"{planted} planted among 6,000 garments", f"{count(result, kind)} found"

    def near(self) -> Iterator[Row]:
        for name, (change, quality) in COPIES.items():
            source = self.linked(self.photos, "train")
            for photo in self.photos:
                (folder := source / "test" / photo.parent.name).mkdir(parents=True, exist_ok=True)
                change(Image.open(photo)).save(folder / photo.name, quality=quality)
            results = [self.build(source), self.build(source, size=64)]
            found = " and ".join(str(len(copies(result, "near_leak")[0])) for result in results)
            yield "near_leak", f"{name} copies of {len(self.photos)} flowers, as they are and at `--size 64`", found
        both = f"{len(self.photos)} flowers and those last copies"
        (source / "train").rename(source / "large")
        (source / "test").rename(source / "small")
        result = self.build(source, size=64, layout="class/class")
        right, other = copies(result, "near_duplicate")
        yield (
            "near_duplicate",
            f"{both}, in one split",
            f"{len(right)}, and also {', '.join(sorted(other)) or 'no other'}",
        )
        result = self.build(source, size=64, layout="class/class", split="train=0.8,test=0.2")
        yield "near_leak", f"{both}, split 80/20", str(count(result, "near_leak"))
        x, y = self.garments[:6000].copy(), self.labels[:6000].copy()
        for i in range(1000):
            Image.fromarray(x[i]).save(path := self.scratch / "garment.jpg", quality=70)
            x[5000 + i], y[5000 + i] = np.asarray(Image.open(path)), y[i]
        result = self.build(self.arrays(x_train=x[:5000], y_train=y[:5000], x_test=x[5000:], y_test=y[5000:]))
        yield "near_leak", "quality-70 copies of 1,000 garments of 28×28", str(count(result, "near_leak"))

    def precision(self) -> Iterator[Row]:
        """Each folder's images as they are and letterboxed, and one of them as a form that is filled in many ways."""
        for name, folder in self.others.items():
            images = list({path.read_bytes(): opened(path) for path in sorted(folder.iterdir())}.values())
            yield self.half_copied(f"{len(images)} {name}", images)
            yield self.half_copied("the same, letterboxed", [ImageOps.pad(image, (640, 640)) for image in images])
            if name == "documents":
                forms = [filled(images[len(images) // 2], 137 * number) for number in range(24)]
                yield self.half_copied("24 prints of one page, each with another number", forms)

    def half_copied(self, what: str, images: list[Image.Image]) -> Row:
        """Every second image has a copy in test, of each kind in turn. Any other pair counts as false."""
        source, output = self.folder(), self.folder()
        for split in ("train", "test"):
            (source / split / "a").mkdir(parents=True)
        for i, image in enumerate(images):
            image.save(source / f"train/a/{i}.png", compress_level=1)
        planted = range(0, len(images), 2)
        for i, (change, quality) in zip(planted, itertools.cycle(COPIES.values())):
            change(images[i]).save(source / f"test/a/{i}.png", "JPEG", quality=quality)
        options = {"size": 512, "fit": "pad", "accept": "shrink,dropped"}
        right, wrong = copies(warned := self.build(source, output, **options), "near_leak")
        wrong |= copies(warned, "near_duplicate")[1]
        result = self.build(source, output, drop="near_leak,near_duplicate", **options)
        index = pq.read_table(Path(str(result.report)).with_name("index"), columns=["key", "fate"]).to_pylist()
        dropped = {row["key"] for row in index if row["fate"] == "excluded"}
        spare = {f"train/a/{i}.png" for i in planted}
        found = f"{len(right)} found and {len(wrong)} other pairs"
        gone = f"{len(dropped & spare)} dropped and {len(dropped - spare)} others"
        return "near copies", f"{what}, with {len(planted)} copies", f"{found}; {gone}"

    def quality(self) -> Iterator[Row]:
        source = self.linked(self.photos)
        for i, (name, change) in enumerate(POOR.items()):
            for photo in self.photos[i :: len(self.photos) // 5][:5]:
                change(Image.open(photo)).save(source / photo.parent.name / f"{name} {photo.name}")
        poor = [anomaly for anomaly in self.build(source, size=64).anomalies if anomaly.kind == "quality"]
        named = {Path(key).name for anomaly in poor for key in anomaly.examples}
        planted = sum(name.startswith(tuple(POOR)) for name in named)
        yield "quality", f"5 flowers each made {', '.join(POOR)}", f"{planted} of 25, and {len(named) - planted} other"

    def repeated(self, kind: str, what: str, trial: Callable[[np.random.Generator], shardwright.BuildResult]) -> Row:
        results = (trial(np.random.default_rng(seed)) for seed in range(self.trials))
        return kind, what, f"flagged in {sum(kind in kinds(result) for result in results)} of {self.trials}"

    def signal(self) -> Iterator[Row]:
        def garments(random: np.random.Generator, shuffle: bool) -> shardwright.BuildResult:
            some = random.permutation(len(self.labels))[:3000]
            labels = self.labels[random.permutation(some) if shuffle else some]
            return self.build(self.arrays(x_train=self.garments[some], y_train=labels))

        def flowers(random: np.random.Generator) -> shardwright.BuildResult:
            classes = random.permutation([photo.parent.name for photo in self.photos]).tolist()
            return self.build(self.linked(self.photos, classes=classes), size=64)

        yield self.repeated("label_signal", "3,000 random garments, labels shuffled", lambda r: garments(r, True))
        yield self.repeated("label_signal", "3,000 random garments, true labels", lambda r: garments(r, False))
        yield self.repeated("label_signal", "the flowers, labels shuffled", flowers)

    def subsets(self) -> Iterator[Row]:
        def grid(image: Image.Image) -> Any:
            return np.atleast_3d(ImageOps.fit(image, (64, 64)).resize((32, 32), Image.Resampling.NEAREST))

        photos = np.array([grid(Image.open(photo)) for photo in self.photos], float)
        names = np.unique([photo.parent.name for photo in self.photos], return_inverse=True)[1]
        garments = np.array([grid(Image.fromarray(image)) for image in self.garments[:6000]], float)
        labels = self.labels[:6000].astype(int)
        tops = np.isin(labels, (4, 6))
        for what, grids, true, counts in (
            ("flowers", photos, names, (161, 250, 350)),
            ("flowers in gray", photos.mean(axis=3, keepdims=True), names, (350,)),
            ("coats and shirts", garments[tops], (labels[tops] == 6).astype(int), (600,)),
            ("garments", garments, labels, (400,)),
        ):
            for size in counts:
                alarms = np.sum([alarmed(grids, true, size, seed) for seed in range(SUBSETS)], axis=0)
                data = f"{SUBSETS} subsets of {size} {what}: true labels, nine in ten right, shuffled"
                yield "label_signal", data, "flagged in {}, {} and {}".format(*alarms)

    def drift(self) -> Iterator[Row]:
        def garments(random: np.random.Generator, gain: float = 1) -> shardwright.BuildResult:
            output = self.folder()
            for half, factor in zip(np.split(random.permutation(len(self.labels))[:6000], 2), (1, gain), strict=True):
                images = (self.garments[half] * factor).astype(np.uint8)
                result = self.build(self.arrays(x_train=images, y_train=self.labels[half]), output)
            return result

        def flowers(random: np.random.Generator) -> shardwright.BuildResult:
            output = self.folder()
            for half in np.array_split(random.permutation(len(self.photos)), 2):
                result = self.build(self.linked([self.photos[i] for i in half]), output, size=64)
            return result

        yield self.repeated("drift", "two random halves of 6,000 garments", garments)
        yield self.repeated("drift", "the same, with the second half 15% darker", lambda r: garments(r, 0.85))
        yield self.repeated("drift", "two random halves of the flowers", flowers)

    def clean(self) -> Iterator[Row]:
        for what, result in (
            ("the flowers, split 80/20", self.build(self.flowers, size=128, split="train=0.8,test=0.2")),
            ("all of Fashion-MNIST", self.build(self.fashion)),
            ("the same, with `--drop` of every kind", self.build(self.fashion, drop=DROPPABLE)),
        ):
            yield "all", what, ", ".join(f"`{kind}` {count(result, kind)}" for kind in kinds(result)) or "nothing"


def opened(path: Path) -> Image.Image:
    image = Image.open(path).convert("RGB")
    image.thumbnail((1024, 1024))
    return image


def filled(page: Image.Image, number: int) -> Image.Image:
    page = page.copy()
    ImageDraw.Draw(page).text((page.width // 2, page.height - 60), f"No. {number}", "black", font_size=20)
    return page


def alarmed(grids: Any, true: Any, size: int, seed: int) -> list[bool]:
    """For one random subset, whether its true labels are flagged, those with a tenth wrong, and shuffled ones."""
    random, classes = np.random.default_rng(seed), true.max() + 1
    some = random.permutation(len(true))[:size]
    noisy = (true[some] + random.integers(1, classes, size) * (np.arange(size) % 10 == 0)) % classes
    scores = (
        label_signal.score(grids[some], labels, seed) for labels in (true[some], noisy, random.permutation(noisy))
    )
    return [score is not None and score["verdict"] == "unrelated" for score in scores]


def kinds(result: shardwright.BuildResult) -> list[str]:
    return list(dict.fromkeys(anomaly.kind for anomaly in result.anomalies))


def count(result: shardwright.BuildResult, kind: str) -> int:
    return sum(anomaly.count for anomaly in result.anomalies if anomaly.kind == kind)


def copies(result: shardwright.BuildResult, kind: str) -> tuple[set[str], set[str]]:
    """The photos that are listed with their own copy, and the pairs of different photos that are listed."""
    found = pq.read_table(Path(str(result.report)).with_name("findings")).to_pylist()
    pairs = [sorted(Path(row[side]).name for side in ("key", "other_key")) for row in found if row["kind"] == kind]
    return {a for a, b in pairs if a == b}, {f"{a.split('_')[0]} with {b.split('_')[0]}" for a, b in pairs if a != b}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flowers", type=Path, help="a folder of TensorFlow's flower photos, in class folders")
    parser.add_argument("fashion", type=Path, nargs="?", default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--images", nargs="+", default=[], metavar="NAME=FOLDER", help="folders of different images")
    parser.add_argument("--trials", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    print("| Check | Data | Result |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        others = {name: Path(folder) for name, folder in (given.split("=", 1) for given in arguments.images)}
        bench = Bench(Path(scratch), arguments.flowers, arguments.fashion, arguments.trials, others)
        for part in arguments.only:
            for row in getattr(bench, part)():
                print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main()

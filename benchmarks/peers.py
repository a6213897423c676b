"""Shardwright against other tools, against the bare library calls that are its limit, and against a release."""

import argparse
import functools
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import environments
import harness
import inputs
import outputs
import revisions
from contenders import OTHERS
from harness import Contender, Run, cpu, median, megabytes, peak, target, timing
from revisions import OURS

PACKED = "packed"  # Shardwright again, on the same photos in a .tar.gz

_FOR_COPYING = ["copy-pool", "bare-copy", "tfds", "litdata", "webdataset"]
_FOR_RESIZING = ["tfds", "beam", "img2dataset", "litdata", "pillow"]
_BEAMS = ["beam", "solo-beam", "usual-beam"]
_FOR_ARRAYS = ["numpy", "tfds", *_BEAMS, "litdata"]


class Goal(NamedTuple):
    """Shardwright takes at most `most` times as long as the fastest of `others`."""

    others: Sequence[str]
    most: float

    def verdict(self, ratio: float) -> str:
        if self.most < 1:
            return target(f"ours is {1 / ratio:.2f}× as fast, at least {1 / self.most:g}×", ratio <= self.most)
        return target(f"ours takes {ratio:.2f}× as long, at most {self.most:g}×", ratio <= self.most)


class Row(NamedTuple):
    title: str
    source: Path
    others: Sequence[str]
    check_ours: Callable[[Path, Run], None]
    check_others: outputs.Check
    flags: Sequence[object] = ()  # for Shardwright
    work: Sequence[object] = ()  # the same, for the others' scripts
    goals: Sequence[Goal] = ()
    packed: Callable[[], Path] | None = None


def _of_shards(check: outputs.Check) -> Callable[[Path, Run], None]:
    return lambda output, _: check(outputs.tfrecords(output))


def _copying(title: str, source: Path) -> Row:
    check = functools.partial(outputs.check_copies, source=source)
    goals = [Goal(["copy-pool"], 1.5), Goal(["tfds"], 1)]
    return Row(f"{title}, with no --size", source, _FOR_COPYING, _of_shards(check), check, work=["copy"], goals=goals)


def _resizing(title: str, source: Path, count: int, side: int, decibels: tuple[int, int] = (30, 22)) -> Row:
    # JPEG's own loss is in these figures. OpenCV, in img2dataset, has another filter and rounds the crop.
    ours, others = (
        functools.partial(outputs.check_photos, source=source, count=count, side=side, decibels=least)
        for least in decibels
    )
    names, goals = (["resize-pool", "bare-resize"], [Goal(["resize-pool"], 1.3)]) if side == 256 else (["draft"], [])
    title, flags = f"{title} to {side}×{side} JPEG", ["--size", side, "--encoding", "jpeg", "--quality", 95]
    return Row(title, source, [*names, *_FOR_RESIZING], _of_shards(ours), others, flags, [side], goals)


def _annotated(title: str, source: Path, count: int, check: Callable[[Path, Path], None]) -> Row:
    def check_ours(output: Path, run: Run) -> None:
        outputs.check_build(output, run, status="published", written=count)
        check(output, source)

    return Row(title, source, ["copy-pool"], check_ours, functools.partial(outputs.check_copies, source=source))


def default(asked: argparse.Namespace) -> Row:
    count = max(1, 12_000 // asked.shrink)
    return _copying(f"{count:,} JPEGs of about 500×375", inputs.photos(count))


def start(_: argparse.Namespace) -> Row:
    """What a build costs whatever its size."""
    return _copying("24 JPEGs", inputs.photos(24))._replace(goals=())


def default_real(asked: argparse.Namespace) -> Row:
    count = max(1, 12_000 // asked.shrink)
    return _copying(f"{count:,} copies of real photos", inputs.real_photos(asked.photos.resolve(), count))


def default_camera(asked: argparse.Namespace) -> Row:
    count = max(1, 400 // asked.shrink)
    return _copying(f"{count:,} JPEGs of 12 megapixels", inputs.camera_photos(count))


def photos(asked: argparse.Namespace) -> Row:
    count = max(1, 12_000 // asked.shrink)
    row = _resizing(f"{count:,} JPEGs of about 500×375", inputs.photos(count), count, 256)
    return row._replace(packed=lambda: inputs.packed_photos(count))


def real(asked: argparse.Namespace) -> Row:
    source = inputs.real_photos(asked.photos.resolve(), count := max(1, 12_000 // asked.shrink))
    decibels = (24, 18)  # with more detail and colour, they lose more
    return _resizing(f"{count:,} copies of real photos", source, count, 256, decibels)


def camera(asked: argparse.Namespace) -> Row:
    count = max(1, 400 // asked.shrink)
    return _resizing(f"{count:,} JPEGs of 12 megapixels", inputs.camera_photos(count), count, 224)


def fashion(asked: argparse.Namespace) -> Row:
    title = f"Fashion-MNIST, {70_000 // asked.shrink:,} images, IDX to raw shards"
    check = functools.partial(outputs.check_fashion, shrink=asked.shrink)
    return Row(title, inputs.fashion(asked.shrink), _FOR_ARRAYS, _of_shards(check), check)


def small(asked: argparse.Namespace) -> Row:
    def check(records: Iterable[outputs.Record]) -> None:
        outputs.check_arrays(records, inputs.garment_arrays(count).values())

    count = max(70, 700_000 // asked.shrink)
    title, goals = f"{count:,} images of 28×28, IDX to raw shards", [Goal(_BEAMS, 1 / 3.5)]
    return Row(title, inputs.garments(count), _FOR_ARRAYS, _of_shards(check), check, goals=goals)


def boxes(asked: argparse.Namespace) -> Row:
    count = max(10, 3_000 // asked.shrink)
    return _annotated(f"{count:,} JPEGs with boxes in COCO JSON", inputs.boxes(count), count, outputs.check_boxes)


def masks(asked: argparse.Namespace) -> Row:
    count = max(10, 3_000 // asked.shrink)
    return _annotated(f"{count:,} JPEGs with PNG class masks", inputs.masks(count), count, outputs.check_masks)


def _contenders(row: Row, versions: Mapping[str, Mapping[str, str]], chosen: set[str]) -> dict[str, Contender]:
    def build(source: Path, env: Mapping[str, str]) -> Contender:
        return Contender(lambda output: harness.build(source, output, *row.flags), row.check_ours, env)

    contenders = {title: build(row.source, env) for title, env in versions.items()}
    if row.packed and PACKED in chosen:
        harness.warm((archive := row.packed()).parent)
        contenders[f"{OURS}, from a .tar.gz"] = build(archive, versions[OURS])
    for other in (OTHERS[name] for name in row.others if name in chosen):
        if other.environment == "resizer" and not environments.has_resizer():
            print(f"`{other.title}` is left out, since pip got no wheel of cykooz.resizer for this machine.")
        else:
            contenders[other.title] = other.contender(row.source, row.work, row.check_others)
    return contenders


def compare(row: Row, contenders: Mapping[str, Contender], runs: int) -> None:
    results = harness.race(contenders, runs, row.source)
    ratios = {title: median(times) / median(results[OURS]) for title, times in results.items()}
    verdicts = {}
    for goal in row.goals:
        if timed := ratios.keys() & {OTHERS[name].title for name in goal.others}:
            fastest = min(timed, key=ratios.get)
            verdicts[fastest] = goal.verdict(1 / ratios[fastest])
    harness.table(
        row.title,
        ["", "Time", "CPU", "Peak memory", "Time ÷ ours", "Target"],
        (
            [title, timing(t), f"{cpu(t):.1f} s", megabytes(peak(t)), f"{ratios[title]:.2f}", verdicts.get(title, "")]
            for title, t in results.items()
        ),
    )


def main() -> None:
    makers = (default, start, default_real, default_camera, photos, real, camera, fashion, small, boxes, masks)
    rows, names = {make.__name__.replace("_", "-"): make for make in makers}, [*OTHERS, PACKED]
    choice = {"choices": names, "metavar": "OTHER"}
    asked = harness.arguments(
        __doc__,
        rows,
        photos={"type": Path, "metavar": "FOLDER", "help": "for the real rows: JPEGs in a folder for each class"},
        beside=revisions.BESIDE,
        only={"nargs": "*", "default": names, "help": "time only these others, or none, of: %(choices)s", **choice},
        without={"nargs": "+", "default": [], "help": "others to leave out", **choice},
    )
    versions, chosen = revisions.versions(asked.beside), set(asked.only) - set(asked.without)
    for name in asked.rows:
        if rows[name] in (default_real, real) and asked.photos is None:
            print(f"The row `{name}` is left out, since it needs --photos.", file=sys.stderr)
        else:
            row = rows[name](asked)
            compare(row, _contenders(row, versions, chosen), asked.runs)


if __name__ == "__main__":
    main()
